//! Makes zarrs verify the checksum of a chunk that is wanted only in part, as at the edge of an array.
//!
//! Its own partial decoders drop the checksum unseen. A codec without one has its chunks decoded whole.

use std::borrow::Cow;
use std::sync::{Arc, Once};

use zarrs::array::codec::api::{
    CodecRuntimePluginV2, CodecRuntimePluginV3, PartialDecoderCapability, PartialEncoderCapability, register_codec_v2,
    register_codec_v3,
};
use zarrs::array::codec::{Adler32Codec, Crc32cCodec, Fletcher32Codec};
use zarrs::array::{
    ArrayBytesRaw, BytesRepresentation, BytesToBytesCodecTraits, Codec, CodecError, CodecMetadataOptions, CodecOptions,
    CodecTraits, CodecTraitsV2, CodecTraitsV3, RecommendedConcurrency,
};
use zarrs::metadata::Configuration;
use zarrs::plugin::{ExtensionAliasesV2, ExtensionAliasesV3, ExtensionName, ZarrVersion};

pub fn always_verify() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        register::<Adler32Codec>();
        register::<Crc32cCodec>();
        register::<Fletcher32Codec>();
    });
}

fn register<C: CodecTraitsV2 + CodecTraitsV3 + ExtensionAliasesV2 + ExtensionAliasesV3 + 'static>() {
    let whole = |codec| match codec {
        Codec::BytesToBytes(checksum) => Codec::BytesToBytes(Arc::new(Whole(checksum))),
        other => other,
    };
    register_codec_v2(CodecRuntimePluginV2::new(C::matches_name_v2, move |metadata| {
        <C as CodecTraitsV2>::create(metadata).map(whole)
    }));
    register_codec_v3(CodecRuntimePluginV3::new(C::matches_name_v3, move |metadata| {
        <C as CodecTraitsV3>::create(metadata).map(whole)
    }));
}

#[derive(Debug)]
struct Whole(Arc<dyn BytesToBytesCodecTraits>);

impl ExtensionName for Whole {
    fn name(&self, version: ZarrVersion) -> Option<Cow<'static, str>> {
        self.0.name(version)
    }
}

impl CodecTraits for Whole {
    fn as_any(&self) -> &dyn std::any::Any {
        self
    }

    fn configuration(&self, version: ZarrVersion, options: &CodecMetadataOptions) -> Option<Configuration> {
        self.0.configuration(version, options)
    }

    fn partial_decoder_capability(&self) -> PartialDecoderCapability {
        PartialDecoderCapability { partial_read: false, partial_decode: false }
    }

    fn partial_encoder_capability(&self) -> PartialEncoderCapability {
        self.0.partial_encoder_capability()
    }
}

impl BytesToBytesCodecTraits for Whole {
    fn into_dyn(self: Arc<Self>) -> Arc<dyn BytesToBytesCodecTraits> {
        self
    }

    fn recommended_concurrency(&self, decoded: &BytesRepresentation) -> Result<RecommendedConcurrency, CodecError> {
        self.0.recommended_concurrency(decoded)
    }

    fn encoded_representation(&self, decoded: &BytesRepresentation) -> BytesRepresentation {
        self.0.encoded_representation(decoded)
    }

    fn encode<'a>(&self, bytes: ArrayBytesRaw<'a>, options: &CodecOptions) -> Result<ArrayBytesRaw<'a>, CodecError> {
        self.0.encode(bytes, options)
    }

    fn decode<'a>(
        &self,
        bytes: ArrayBytesRaw<'a>,
        decoded: &BytesRepresentation,
        options: &CodecOptions,
    ) -> Result<ArrayBytesRaw<'a>, CodecError> {
        self.0.decode(bytes, decoded, options)
    }
}
