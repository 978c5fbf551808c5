//! Char arrays and strings.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, StringArray, StringBuilder, UInt8Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::UInt8Type;
use encoding_rs::Encoding;
use ndkeep_plugin::Type;

use super::unpacking::bits;
use super::{Options, use_up};
use crate::dataset::stored::StoredVariable;
use crate::dataset::{Attribute, Item, find};
use crate::encoding::TextCodec;
use crate::failure::{Failure, FailureKind};
use crate::warning::{Warning, WarningKind};

/// The text, and whether some bytes did not fit the encoding.
pub fn to_text<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> (Cow<'a, str>, bool) {
    encoding.decode_without_bom_handling(bytes)
}

impl Warning {
    /// The warning that some bytes of `what` did not fit the encoding.
    pub fn misencoded(what: &str, encoding: &'static Encoding) -> Self {
        let name = encoding.name();
        let message =
            format!("{what} has bytes that are not {name} and became U+FFFD; set `read.decode.text_encoding`");
        Self::new(WarningKind::TextEncoding, message)
    }
}

/// How the characters or strings of one variable become text.
pub struct Rule {
    /// Characters per string, for a char array.
    characters: Option<usize>,
    /// What the metadata lets us expect of a string: its fixed width, or the fill that stands where none was written.
    declared_bytes: u64,
    /// Whole strings that mean null, and the character that does when a string has nothing else.
    fills: Vec<String>,
    fill_character: Option<char>,
    encoding: &'static Encoding,
    /// Whether the file has chosen the encoding, and not the recipe.
    is_own_encoding: bool,
}

/// The encoding that a variable's `_Encoding` names.
fn own_encoding(variable: &StoredVariable, warnings: &mut Vec<Warning>) -> Option<&'static Encoding> {
    let label = find(&variable.attributes, "_Encoding")?.as_text()?.trim().to_ascii_lowercase();
    // Writers call text ASCII without looking at it, and the other two mean "not decoded" to netCDF4.
    if ["ascii", "us-ascii", "none", "bytes"].contains(&label.as_str()) {
        return None;
    }
    // Python also takes spellings such as `utf_16_le` and `latin-1`.
    let hyphenated = label.replace('_', "-").replace("-16-", "-16");
    let spellings = [label.clone(), hyphenated, label.replace(['_', '-'], "")];
    let found = spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    if found.is_none() {
        let message = format!(
            "{}:_Encoding is not applied, because {label} is unknown; `read.decode.text_encoding` is used",
            variable.name
        );
        warnings.push(Warning::new(WarningKind::AttributeNotApplied, message));
    }
    found
}

impl Rule {
    /// Makes the rule from a variable's attributes. `width` is the characters per string, if it is a char array.
    pub fn new(variable: &mut StoredVariable, width: usize, options: &Options, warnings: &mut Vec<Warning>) -> Self {
        let mask = options.mask_and_scale;
        let characters = (variable.kind == Type::Char).then_some(width);
        let texts = |attribute: &Attribute| {
            let text = |item: &Item| if let Item::Text(text) = item { Some(text.clone()) } else { None };
            attribute.items().iter().map(text).collect::<Option<Vec<_>>>()
        };
        let fill = find(&variable.attributes, "_FillValue").and_then(Attribute::as_text);
        let declared_bytes = variable.text_bytes.max(fill.map_or(0, str::len) as u64);
        let mut take = |name| mask.then(|| use_up(&mut variable.attributes, name, texts)).flatten().unwrap_or_default();
        let mut fills = take("_FillValue");
        let fill_character = fills.first().and_then(|fill| fill.parse().ok()).or(Some('\0'));
        let fill_character = fill_character.filter(|&fill| mask && (characters.is_some() || fill == ' '));
        fills.extend(take("missing_value"));
        let own = if variable.kind == Type::Utf8 { Some(encoding_rs::UTF_8) } else { own_encoding(variable, warnings) };
        let encoding = own.unwrap_or_else(|| options.encoding());
        Self { characters, declared_bytes, fills, fill_character, encoding, is_own_encoding: own.is_some() }
    }

    /// About the bytes of one decoded string.
    pub fn width(&self) -> u64 {
        let string_bytes = self.declared_bytes.saturating_add(4).max(16);
        self.characters.map_or(string_bytes, |characters| characters as u64 + 4)
    }

    /// How to store the decoded text again.
    pub fn codec(&self) -> TextCodec {
        let fill = self.fills.first().filter(|fill| self.characters.is_none() || fill.len() == 1);
        TextCodec {
            encoding: self.encoding.name().into(),
            gap: fill.cloned().unwrap_or_default(),
            is_blank_padded: self.fill_character == Some(' '),
        }
    }

    /// Whether these characters are surely what [`Self::codec`] makes of their text.
    pub fn is_plain(&self, characters: &[u8]) -> bool {
        let has_one_kind_of_gap = match &self.fills[..] {
            [] => true,
            [fill] => fill.is_empty() || fill == " " && !characters.contains(&0),
            _ => false,
        };
        has_one_kind_of_gap && characters.is_ascii() && self.encoding.is_ascii_compatible()
    }

    /// A quick way for quality flags, which are most of the text in a profile: one ASCII character a value.
    fn flags(&self, stored: &UInt8Array) -> Option<StringArray> {
        let bytes = stored.values();
        let fill = u8::try_from(self.fill_character?).ok()?;
        let is_ascii = bytes.is_ascii() && self.encoding.is_ascii_compatible();
        if !is_ascii || stored.null_count() > 0 || self.fills.iter().any(|other| other.as_bytes() != [fill]) {
            return None;
        }
        let is_set = |byte: u8| (byte != 0) & (byte != fill);
        let set = NullBuffer::new(bits(bytes, is_set));
        if set.null_count() == 0 {
            let offsets = OffsetBuffer::from_repeated_length(1, bytes.len());
            return StringArray::try_new(offsets, bytes.inner().clone(), None).ok();
        }
        let mut offsets = vec![0; bytes.len() + 1];
        let mut text = vec![0; bytes.len()];
        let mut length = 0;
        for (&byte, end) in bytes.iter().zip(&mut offsets[1..]) {
            text[length] = byte;
            length += usize::from(is_set(byte));
            *end = length as i32;
        }
        text.truncate(length);
        StringArray::try_new(OffsetBuffer::new(offsets.into()), text.into(), Some(set)).ok()
    }

    /// A quick way for strings of ASCII characters, which need no decoding.
    fn ascii_strings(&self, stored: &UInt8Array, width: usize) -> Option<StringArray> {
        let bytes = stored.values();
        if width == 0 || stored.null_count() > 0 || !bytes.is_ascii() || !self.encoding.is_ascii_compatible() {
            return None;
        }
        let padding = if self.fill_character == Some(' ') { b' ' } else { 0 };
        let count = bytes.len() / width;
        let mut offsets = Vec::with_capacity(count + 1);
        let mut text: Vec<u8> = Vec::with_capacity(bytes.len());
        let mut is_set = NullBufferBuilder::new(count);
        offsets.push(0);
        for padded in bytes.chunks_exact(width) {
            let length = padded.iter().rposition(|&byte| byte != 0 && byte != padding).map_or(0, |last| last + 1);
            let string = &padded[..length];
            let is_fill = self.fill_character.is_some_and(|fill| string.iter().all(|&byte| char::from(byte) == fill))
                || self.fills.iter().any(|fill| fill.as_bytes() == string);
            if !is_fill {
                text.extend(string);
            }
            is_set.append(!is_fill);
            offsets.push(text.len() as i32);
        }
        StringArray::try_new(OffsetBuffer::new(offsets.into()), text.into(), is_set.finish()).ok()
    }

    /// Decodes the stored values that make `count` strings.
    pub fn apply(
        &self,
        name: &str,
        stored: &dyn Array,
        count: usize,
        warnings: &mut Vec<Warning>,
    ) -> Result<ArrayRef, Failure> {
        let characters = stored.as_primitive_opt::<UInt8Type>();
        let strings = stored.as_binary_opt::<i64>();
        let width = self.characters.unwrap_or(1);
        if let Some(characters) = characters.filter(|characters| characters.len() < i32::MAX as usize)
            && let flags = (width == 1).then(|| self.flags(characters)).flatten()
            && let Some(texts) = flags.or_else(|| self.ascii_strings(characters, width))
        {
            return Ok(Arc::new(texts));
        }
        let size = strings.map_or(stored.len(), |strings| strings.value_data().len());
        let mut texts = StringBuilder::with_capacity(count, size);
        let mut misencoded = false;
        for index in 0..count {
            let bytes = match (characters, strings) {
                _ if width > 0 && stored.is_null(index * width) => None,
                (Some(characters), _) => Some(&characters.values()[index * width..][..width]),
                (_, strings) => strings.map(|strings| strings.value(index)),
            };
            let Some(bytes) = bytes else {
                texts.append_null();
                continue;
            };
            let (text, replaced) = match self.encoding.is_ascii_compatible() {
                true => to_text(bytes, self.encoding),
                // In UTF-16, each string may start with the mark of its byte order.
                false => {
                    let (text, _, replaced) = self.encoding.decode(bytes);
                    (text, replaced)
                }
            };
            misencoded |= replaced;
            let text = text.trim_end_matches(|last| last == '\0' || last == ' ' && self.fill_character == Some(' '));
            let is_fill = self.fill_character.is_some_and(|fill| text.chars().all(|character| character == fill))
                || self.fills.iter().any(|fill| fill == text);
            if texts.values_slice().len() + text.len() > i32::MAX as usize {
                let message = format!("{name} holds more than 2 GiB of text");
                return Err(Failure::new(FailureKind::TooLarge, message).hint("use `read.split` or `read.drop`"));
            }
            texts.append_option((!is_fill).then_some(text));
        }
        if misencoded && self.is_own_encoding {
            let message =
                format!("{name} has bytes that are not {}, as it claims, and became U+FFFD", self.encoding.name());
            warnings.push(Warning::new(WarningKind::TextEncoding, message));
        } else if misencoded {
            warnings.push(Warning::misencoded(name, self.encoding));
        }
        Ok(Arc::new(texts.finish()))
    }
}
