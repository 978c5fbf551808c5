//! What a plugin has said about a file, as bytes that are quick to note down and to compare.

use encoding_rs::Encoding;
use ndkeep_plugin::{Type, abi};

use crate::cf;
use crate::dataset::stored::{Description, StoredVariable};
use crate::dataset::{Attribute, Item};
use crate::warning::{Warning, WarningKind};

/// The calls of one `describe`. Files from one source mostly differ in the first two parts only.
#[derive(Default)]
pub struct Transcript {
    /// Global attributes, declared dimensions and notes.
    pub about_file: Calls,
    /// Of each variable along each of its dimensions.
    pub sizes: Vec<u64>,
    /// All else.
    pub about_variables: Calls,
    pub variables: usize,
}

/// One thing that a plugin says.
#[derive(Clone, Copy)]
pub enum Call<'a> {
    Variable {
        name: &'a [u8],
        kind: Type,
    },
    /// The next dimension of the latest variable.
    Axis {
        name: &'a [u8],
    },
    /// The values are in the machine's byte order. Strings are each written by [`put_bytes`].
    Attribute {
        owner: usize,
        name: &'a [u8],
        kind: Type,
        values: &'a [u8],
    },
    Omit {
        name: &'a [u8],
        reason: &'a [u8],
    },
    Warn {
        owner: usize,
        message: &'a [u8],
    },
    TextSize {
        owner: usize,
        bytes: u64,
    },
    DoubtFill {
        owner: usize,
    },
    Dimension {
        name: &'a [u8],
        size: u64,
        is_unlimited: bool,
    },
    Note {
        topic: &'a [u8],
        text: &'a [u8],
    },
}

/// Calls, each as a tag and a type, an owner, and two byte strings.
#[derive(Default)]
pub struct Calls(pub Vec<u8>);

/// Appends bytes after their number.
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u64).to_ne_bytes());
    out.extend(bytes);
}

fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(rest)?;
    rest.split_off(..length as usize)
}

fn take_number(rest: &mut &[u8]) -> Option<u64> {
    rest.split_off(..8)?.try_into().ok().map(u64::from_ne_bytes)
}

impl Calls {
    /// Notes a call down.
    #[inline]
    pub fn push(&mut self, call: Call) {
        let mut put = |tag: u8, code: u8, number: u64, first: &[u8], second: &[u8]| {
            self.0.extend([tag, code]);
            self.0.extend(number.to_ne_bytes());
            put_bytes(first, &mut self.0);
            put_bytes(second, &mut self.0);
        };
        match call {
            Call::Variable { name, kind } => put(b'v', kind as u8, 0, name, &[]),
            Call::Axis { name } => put(b'x', 0, 0, name, &[]),
            Call::Attribute { owner, name, kind, values } => put(b'a', kind as u8, owner as u64, name, values),
            Call::Omit { name, reason } => put(b'o', 0, 0, name, reason),
            Call::Warn { owner, message } => put(b'w', 0, owner as u64, message, &[]),
            Call::TextSize { owner, bytes } => put(b's', 0, owner as u64, &bytes.to_ne_bytes(), &[]),
            Call::DoubtFill { owner } => put(b'f', 0, owner as u64, &[], &[]),
            Call::Dimension { name, size, is_unlimited } => put(b'd', is_unlimited.into(), size, name, &[]),
            Call::Note { topic, text } => put(b'n', 0, 0, topic, text),
        }
    }

    fn iter(&self) -> impl Iterator<Item = Call<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let [tag, code] = rest.split_off(..2)?.try_into().ok()?;
            let number = take_number(&mut rest)?;
            let (mut first, second) = (take_bytes(&mut rest)?, take_bytes(&mut rest)?);
            let (owner, kind) = (number as usize, Type::from_code(code.into()));
            Some(match tag {
                b'v' => Call::Variable { name: first, kind: kind? },
                b'x' => Call::Axis { name: first },
                b'a' => Call::Attribute { owner, name: first, kind: kind?, values: second },
                b'o' => Call::Omit { name: first, reason: second },
                b'w' => Call::Warn { owner, message: first },
                b's' => Call::TextSize { owner, bytes: take_number(&mut first)? },
                b'f' => Call::DoubtFill { owner },
                b'd' => Call::Dimension { name: first, size: number, is_unlimited: code != 0 },
                _ => Call::Note { topic: first, text: second },
            })
        })
    }

    /// Adds what the calls say to a description. `sizes` are those of their variables.
    pub fn replay(&self, sizes: &[u64], encoding: &'static Encoding, description: &mut Description) {
        let mut replay = Replay { description, variables: Vec::new(), sizes: sizes.iter(), encoding };
        self.iter().for_each(|call| replay.take(call));
        replay.description.variables.extend(replay.variables.into_iter().map(Into::into));
    }
}

struct Replay<'a> {
    description: &'a mut Description,
    variables: Vec<StoredVariable>,
    sizes: std::slice::Iter<'a, u64>,
    encoding: &'static Encoding,
}

fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Replay<'_> {
    fn take(&mut self, call: Call) {
        let Self { description, variables, .. } = self;
        match call {
            Call::Variable { name, kind } => variables.push(StoredVariable {
                name: string(name),
                kind,
                dimensions: Vec::new(),
                attributes: Vec::with_capacity(8),
                attribute_types: Vec::with_capacity(8),
                wide_packing: false,
                text_bytes: 0,
                has_doubtful_fill: false,
            }),
            Call::Axis { name } => {
                let size = *self.sizes.next().expect("a size for each axis");
                variables.last_mut().expect("its variable comes first").dimensions.push((string(name), size));
            }
            Call::Attribute { owner, name, kind, values } => self.attribute(owner, string(name), kind, values),
            Call::Omit { name, reason } => description.omitted.push((string(name), string(reason))),
            Call::Warn { owner, message } => {
                let left_out = |message: String| Warning::new(WarningKind::LeftOut, message);
                description.warnings.push(match variables.get(owner) {
                    Some(variable) => (Some(owner), left_out(format!("{}: {}", variable.name, string(message)))),
                    None => (None, left_out(string(message))),
                });
            }
            Call::TextSize { owner, bytes } => variables.get_mut(owner).into_iter().for_each(|v| v.text_bytes = bytes),
            Call::DoubtFill { owner } => variables.get_mut(owner).into_iter().for_each(|v| v.has_doubtful_fill = true),
            Call::Dimension { name, size, is_unlimited } => {
                description.dimensions.push((string(name), size, is_unlimited));
            }
            Call::Note { topic, text } => description.notes.push((string(topic), string(text))),
        }
    }

    fn attribute(&mut self, owner: usize, name: String, kind: Type, values: &[u8]) {
        let encoding = if kind == Type::Utf8 { encoding_rs::UTF_8 } else { self.encoding };
        let (value, is_misencoded) = attribute_value(kind, values, encoding);
        let variable = (owner != abi::GLOBAL).then(|| &mut self.variables[owner]);
        if is_misencoded {
            let what = format!("the attribute {}:{name}", variable.as_ref().map_or("", |variable| &variable.name));
            self.description.warnings.push((variable.as_ref().map(|_| owner), Warning::misencoded(&what, encoding)));
        }
        match variable {
            Some(variable) => {
                variable.wide_packing |= (name == "scale_factor" || name == "add_offset") && kind != Type::Float32;
                variable.attributes.push((name, value));
                variable.attribute_types.push(kind);
            }
            None => {
                self.description.attributes.push((name, value));
                self.description.attribute_types.push(kind);
            }
        }
    }
}

/// Also says whether some bytes did not fit the encoding.
fn attribute_value(kind: Type, mut values: &[u8], encoding: &'static Encoding) -> (Attribute, bool) {
    let mut is_misencoded = false;
    let mut text = |bytes: &[u8]| {
        let (text, replaced) = cf::to_text(bytes, encoding);
        is_misencoded |= replaced;
        Item::Text(if bytes.contains(&0) { text.replace('\0', "") } else { text.into_owned() })
    };
    let value = match kind {
        Type::Int8 => numbers(values, |bytes| Item::Int(i8::from_ne_bytes(bytes).into())),
        Type::Int16 => numbers(values, |bytes| Item::Int(i16::from_ne_bytes(bytes).into())),
        Type::Int32 => numbers(values, |bytes| Item::Int(i32::from_ne_bytes(bytes).into())),
        Type::UInt8 => numbers(values, |[byte]| Item::Int(byte.into())),
        Type::UInt16 => numbers(values, |bytes| Item::Int(u16::from_ne_bytes(bytes).into())),
        Type::UInt32 => numbers(values, |bytes| Item::Int(u32::from_ne_bytes(bytes).into())),
        Type::UInt64 => numbers(values, |bytes| Item::unsigned(u64::from_ne_bytes(bytes))),
        Type::Float32 => numbers(values, |bytes| Item::Float(f32::from_ne_bytes(bytes).into())),
        Type::Float64 => numbers(values, |bytes| Item::Float(f64::from_ne_bytes(bytes))),
        Type::Bool => numbers(values, |[byte]| Item::Bool(byte != 0)),
        Type::Char => Attribute::One(text(values)),
        Type::Bytes | Type::Utf8 => {
            let mut texts: Vec<Item> = std::iter::from_fn(|| take_bytes(&mut values)).map(text).collect();
            if texts.len() == 1 { Attribute::One(texts.remove(0)) } else { Attribute::Many(texts) }
        }
        _ => numbers(values, |bytes| Item::Int(i64::from_ne_bytes(bytes))),
    };
    (value, is_misencoded)
}

fn numbers<const WIDTH: usize>(values: &[u8], item: impl Fn([u8; WIDTH]) -> Item) -> Attribute {
    match values.as_chunks().0 {
        [one] => Attribute::One(item(*one)),
        all => Attribute::Many(all.iter().copied().map(item).collect()),
    }
}
