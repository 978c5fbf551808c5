//! Offers a [`Step`] to zarrs as a codec.
//!
//! It has no partial decoder, so a chunk is always decoded whole. The partial decoders of zarrs drop a checksum unseen.

use std::borrow::Cow;
use std::sync::{Arc, Once};

use serde_json::{Value, json};
use zarrs::array::codec::api::{
    CodecRuntimePluginV2, CodecRuntimePluginV3, PartialDecoderCapability, PartialEncoderCapability, register_codec_v2,
    register_codec_v3,
};
use zarrs::array::{
    ArrayBytesRaw, BytesRepresentation, BytesToBytesCodecTraits, Codec, CodecError, CodecMetadataOptions, CodecOptions,
    CodecTraits, RecommendedConcurrency,
};
use zarrs::metadata::Configuration;
use zarrs::plugin::{ExtensionName, PluginCreateError, ZarrVersion};

use super::{Named, Step};

/// The name that stands for any step in rewritten metadata.
pub const NAME: &str = "ndkeep";

/// Makes the name known to zarrs, once.
pub fn register() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        let is_ours = |name: &str| name == NAME;
        register_codec_v2(CodecRuntimePluginV2::new(is_ours, |metadata| create(json!(metadata.configuration()))));
        register_codec_v3(CodecRuntimePluginV3::new(is_ours, |metadata| create(json!(metadata.configuration()))));
    });
}

/// What zarrs hands back when it wants the step. A codec that makes no step is refused here.
pub(super) fn configuration(codec: &Named) -> ndkeep_plugin::Result<Value> {
    Step::new(codec)?;
    Ok(json!({"name": codec.name, "settings": codec.settings}))
}

fn create(mut configuration: Value) -> Result<Codec, PluginCreateError> {
    let name = configuration["name"].as_str().unwrap_or_default().into();
    let codec = Named { name, settings: configuration["settings"].take() };
    let step = Step::new(&codec).map_err(|error| PluginCreateError::Other(error.message))?;
    Ok(Codec::BytesToBytes(Arc::new(step)))
}

impl ExtensionName for Step {
    fn name(&self, _: ZarrVersion) -> Option<Cow<'static, str>> {
        Some(NAME.into())
    }
}

impl CodecTraits for Step {
    fn as_any(&self) -> &dyn std::any::Any {
        self
    }

    fn configuration(&self, _: ZarrVersion, _: &CodecMetadataOptions) -> Option<Configuration> {
        None
    }

    fn partial_decoder_capability(&self) -> PartialDecoderCapability {
        PartialDecoderCapability { partial_read: false, partial_decode: false }
    }

    fn partial_encoder_capability(&self) -> PartialEncoderCapability {
        PartialEncoderCapability { partial_encode: false }
    }
}

impl BytesToBytesCodecTraits for Step {
    fn into_dyn(self: Arc<Self>) -> Arc<dyn BytesToBytesCodecTraits> {
        self
    }

    fn recommended_concurrency(&self, _: &BytesRepresentation) -> Result<RecommendedConcurrency, CodecError> {
        Ok(RecommendedConcurrency::new_maximum(1))
    }

    fn encoded_representation(&self, _: &BytesRepresentation) -> BytesRepresentation {
        BytesRepresentation::UnboundedSize
    }

    fn encode<'a>(&self, _: ArrayBytesRaw<'a>, _: &CodecOptions) -> Result<ArrayBytesRaw<'a>, CodecError> {
        Err(CodecError::Other("stores are only read".into()))
    }

    fn decode<'a>(
        &self,
        bytes: ArrayBytesRaw<'a>,
        _: &BytesRepresentation,
        _: &CodecOptions,
    ) -> Result<ArrayBytesRaw<'a>, CodecError> {
        self.undo(&bytes).map(Cow::Owned).map_err(|error| CodecError::Other(error.message))
    }
}
