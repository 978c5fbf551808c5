//! The functions through which a plugin describes a file or says why it cannot.

use std::ffi::c_void;

use encoding_rs::Encoding;
use ndkeep_plugin::{Type, abi};

use crate::cf;
use crate::dataset::stored::{Description, StoredVariable};
use crate::dataset::{Attribute, Item};
use crate::failure::{Failure, FailureKind};
use crate::warning::{Warning, WarningKind};

const MAX_VARIABLES: usize = 100_000;
const MAX_RANK: usize = 64;

/// Collects what a plugin says during one call.
pub struct Listener {
    pub description: Description,
    pub failure: Option<Failure>,
    encoding: &'static Encoding,
}

impl Listener {
    /// Runs a plugin's function with a host that listens to it.
    pub fn during<T>(encoding: &'static Encoding, call: impl FnOnce(&abi::Host) -> T) -> (T, Self) {
        let mut listener = Self { description: Description::default(), failure: None, encoding };
        let context = (&raw mut listener).cast();
        let host = abi::Host { context, fail, variable, attribute, omit, warn, text_size, doubt_fill, dimension, note };
        (call(&host), listener)
    }

    /// The failure of a call that has reported one.
    pub fn into_failure(self) -> Failure {
        self.failure.unwrap_or_else(|| Failure::new(FailureKind::Corrupt, "the plugin failed without saying why"))
    }

    fn refuse(&mut self, kind: FailureKind, message: String) {
        self.failure.get_or_insert_with(|| Failure::new(kind, message));
    }
}

// SAFETY, for every function below: the context is the listener of `during`, which nothing else touches
// meanwhile, and the interface lends the other arguments for the call, with the stated lengths.

unsafe fn string(text: abi::Text) -> String {
    String::from_utf8_lossy(unsafe { text.bytes() }).into_owned()
}

unsafe extern "C" fn fail(context: *mut c_void, kind: u32, message: abi::Text) {
    let (listener, message) = unsafe { (&mut *context.cast::<Listener>(), string(message)) };
    let kind = match kind {
        1 => FailureKind::Unreadable,
        2 => FailureKind::Truncated,
        4 => FailureKind::Unsupported,
        5 => FailureKind::TooLarge,
        6 => FailureKind::Crashed,
        _ => FailureKind::Corrupt,
    };
    listener.refuse(kind, message);
}

unsafe extern "C" fn variable(
    context: *mut c_void,
    name: abi::Text,
    kind: u32,
    dimensions: *const abi::Dimension,
    rank: usize,
) {
    let (listener, name) = unsafe { (&mut *context.cast::<Listener>(), string(name)) };
    let Some(kind) = Type::from_code(kind) else {
        return listener.refuse(FailureKind::Crashed, format!("the plugin gave {name} the unknown type {kind}"));
    };
    if rank > MAX_RANK || listener.description.variables.len() >= MAX_VARIABLES {
        let message =
            format!("it has more than {MAX_VARIABLES} variables, or one with more than {MAX_RANK} dimensions");
        return listener.refuse(FailureKind::TooLarge, message);
    }
    let dimensions = unsafe { abi::slice(dimensions, rank).iter().map(|d| (string(d.name), d.size)).collect() };
    let attributes = Vec::with_capacity(8);
    let variable = StoredVariable {
        name,
        kind,
        dimensions,
        attributes,
        attribute_types: Vec::with_capacity(8),
        wide_packing: false,
        text_bytes: 0,
        has_doubtful_fill: false,
    };
    listener.description.variables.push(variable);
}

unsafe fn numbers<T: Copy>(values: *const c_void, count: usize, item: impl Fn(T) -> Item) -> Attribute {
    let at = |index| item(unsafe { values.cast::<T>().add(index).read_unaligned() });
    if count == 1 { Attribute::One(at(0)) } else { Attribute::Many((0..count).map(at).collect()) }
}

unsafe extern "C" fn attribute(
    context: *mut c_void,
    owner: usize,
    name: abi::Text,
    kind: u32,
    values: *const c_void,
    count: usize,
) {
    let (listener, name) = unsafe { (&mut *context.cast::<Listener>(), string(name)) };
    let Some(kind) = Type::from_code(kind) else {
        return listener.refuse(FailureKind::Crashed, format!("the plugin gave {name} an unknown type"));
    };
    let encoding = if kind == Type::Utf8 { encoding_rs::UTF_8 } else { listener.encoding };
    let misencoded = std::cell::Cell::new(false);
    let text = |bytes: &[u8]| {
        let (text, replaced) = cf::to_text(bytes, encoding);
        misencoded.set(misencoded.get() | replaced);
        Item::Text(if bytes.contains(&0) { text.replace('\0', "") } else { text.into_owned() })
    };
    let value = unsafe {
        match kind {
            Type::Int8 => numbers(values, count, |value: i8| Item::Int(value.into())),
            Type::Int16 => numbers(values, count, |value: i16| Item::Int(value.into())),
            Type::Int32 => numbers(values, count, |value: i32| Item::Int(value.into())),
            Type::UInt8 => numbers(values, count, |value: u8| Item::Int(value.into())),
            Type::UInt16 => numbers(values, count, |value: u16| Item::Int(value.into())),
            Type::UInt32 => numbers(values, count, |value: u32| Item::Int(value.into())),
            Type::UInt64 => numbers(values, count, Item::unsigned),
            Type::Float32 => numbers(values, count, |value: f32| Item::Float(value.into())),
            Type::Float64 => numbers(values, count, Item::Float),
            Type::Bool => numbers(values, count, |value: u8| Item::Bool(value != 0)),
            Type::Char => Attribute::One(text(abi::slice(values.cast(), count))),
            Type::Bytes | Type::Utf8 => numbers(values, count, |value: abi::Text| text(value.bytes())),
            _ => numbers(values, count, Item::Int),
        }
    };
    let description = &mut listener.description;
    let variable = description.variables.get_mut(owner);
    if misencoded.get() {
        let what = format!("the attribute {}:{name}", variable.as_ref().map_or("", |variable| &variable.name));
        description.warnings.push((variable.as_ref().map(|_| owner), Warning::misencoded(&what, encoding)));
    }
    match variable {
        Some(variable) => {
            variable.wide_packing |= (name == "scale_factor" || name == "add_offset") && kind != Type::Float32;
            variable.attributes.push((name, value));
            variable.attribute_types.push(kind);
        }
        None if owner == abi::GLOBAL => {
            description.attributes.push((name, value));
            description.attribute_types.push(kind);
        }
        None => {
            listener.refuse(FailureKind::Crashed, format!("the plugin gave {name} to a variable that is not there"))
        }
    }
}

unsafe extern "C" fn omit(context: *mut c_void, name: abi::Text, reason: abi::Text) {
    unsafe { (*context.cast::<Listener>()).description.omitted.push((string(name), string(reason))) }
}

unsafe extern "C" fn warn(context: *mut c_void, owner: usize, message: abi::Text) {
    let (description, message) = unsafe { (&mut (*context.cast::<Listener>()).description, string(message)) };
    description.warnings.push(match description.variables.get(owner) {
        Some(variable) => (Some(owner), Warning::new(WarningKind::LeftOut, format!("{}: {message}", variable.name))),
        None => (None, Warning::new(WarningKind::LeftOut, message)),
    });
}

unsafe extern "C" fn text_size(context: *mut c_void, variable: usize, bytes: u64) {
    let description = unsafe { &mut (*context.cast::<Listener>()).description };
    if let Some(variable) = description.variables.get_mut(variable) {
        variable.text_bytes = bytes;
    }
}

unsafe extern "C" fn dimension(context: *mut c_void, name: abi::Text, size: u64, is_unlimited: i32) {
    unsafe { (*context.cast::<Listener>()).description.dimensions.push((string(name), size, is_unlimited != 0)) }
}

unsafe extern "C" fn note(context: *mut c_void, topic: abi::Text, text: abi::Text) {
    unsafe { (*context.cast::<Listener>()).description.notes.push((string(topic), string(text))) }
}

unsafe extern "C" fn doubt_fill(context: *mut c_void, variable: usize) {
    let description = unsafe { &mut (*context.cast::<Listener>()).description };
    if let Some(variable) = description.variables.get_mut(variable) {
        variable.has_doubtful_fill = true;
    }
}
