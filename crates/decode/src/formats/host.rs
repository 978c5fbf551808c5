//! The functions through which a plugin describes a file or says why it cannot.

use std::ffi::c_void;

use ndkeep_plugin::{Type, abi};

use super::transcript::{Call, Transcript, put_bytes};
use crate::failure::{Failure, FailureKind};

const MAX_VARIABLES: usize = 100_000;
const MAX_RANK: usize = 64;

/// Collects what a plugin says during one call.
#[derive(Default)]
pub struct Listener {
    pub transcript: Transcript,
    pub failure: Option<Failure>,
}

impl Listener {
    /// Runs a plugin's function with a host that listens to it.
    pub fn during<T>(&mut self, call: impl FnOnce(&abi::Host) -> T) -> T {
        let context = std::ptr::from_mut(self).cast();
        call(&abi::Host { context, fail, variable, attribute, omit, warn, text_size, doubt_fill, dimension, note })
    }

    /// The failure of a call that has reported one.
    pub fn into_failure(self) -> Failure {
        self.failure.unwrap_or_else(|| Failure::new(FailureKind::Corrupt, "the plugin failed without saying why"))
    }

    fn refuse(&mut self, kind: FailureKind, message: String) {
        self.failure.get_or_insert_with(|| Failure::new(kind, message));
    }

    /// Refuses a call that no sound plugin makes.
    fn refuse_gift(&mut self, name: &[u8], what: &str) {
        self.refuse(FailureKind::Crashed, format!("the plugin gave {} {what}", String::from_utf8_lossy(name)));
    }
}

// SAFETY, for every function below: the context is the listener of `during`, which nothing else touches
// meanwhile, and the interface lends the other arguments for the call, with the stated lengths.

unsafe fn transcript<'a>(context: *mut c_void) -> &'a mut Transcript {
    unsafe { &mut (*context.cast::<Listener>()).transcript }
}

unsafe extern "C" fn fail(context: *mut c_void, kind: u32, message: abi::Text) {
    let (listener, message) = unsafe { (&mut *context.cast::<Listener>(), message.bytes()) };
    let kind = match kind {
        1 => FailureKind::Unreadable,
        2 => FailureKind::Truncated,
        4 => FailureKind::Unsupported,
        5 => FailureKind::TooLarge,
        6 => FailureKind::Crashed,
        _ => FailureKind::Corrupt,
    };
    listener.refuse(kind, String::from_utf8_lossy(message).into_owned());
}

unsafe extern "C" fn variable(
    context: *mut c_void,
    name: abi::Text,
    kind: u32,
    dimensions: *const abi::Dimension,
    rank: usize,
) {
    let (listener, name) = unsafe { (&mut *context.cast::<Listener>(), name.bytes()) };
    let Some(kind) = Type::from_code(kind) else {
        return listener.refuse_gift(name, &format!("the unknown type {kind}"));
    };
    if rank > MAX_RANK || listener.transcript.variables >= MAX_VARIABLES {
        let message =
            format!("it has more than {MAX_VARIABLES} variables, or one with more than {MAX_RANK} dimensions");
        return listener.refuse(FailureKind::TooLarge, message);
    }
    let transcript = &mut listener.transcript;
    transcript.variables += 1;
    transcript.about_variables.push(Call::Variable { name, kind });
    for dimension in unsafe { abi::slice(dimensions, rank) } {
        transcript.about_variables.push(Call::Axis { name: unsafe { dimension.name.bytes() } });
        transcript.sizes.push(dimension.size);
    }
}

unsafe extern "C" fn attribute(
    context: *mut c_void,
    owner: usize,
    name: abi::Text,
    kind: u32,
    values: *const c_void,
    count: usize,
) {
    let (listener, name) = unsafe { (&mut *context.cast::<Listener>(), name.bytes()) };
    let Some(kind) = Type::from_code(kind) else { return listener.refuse_gift(name, "an unknown type") };
    let calls = match owner {
        abi::GLOBAL => &mut listener.transcript.about_file,
        _ if owner < listener.transcript.variables => &mut listener.transcript.about_variables,
        _ => return listener.refuse_gift(name, "to a variable that is not there"),
    };
    let mut strings = Vec::new();
    let values = match kind.width() {
        Some(width) => unsafe { abi::slice(values.cast::<u8>(), count * width) },
        None => {
            for index in 0..count {
                let text = unsafe { values.cast::<abi::Text>().add(index).read_unaligned() };
                put_bytes(unsafe { text.bytes() }, &mut strings);
            }
            &strings
        }
    };
    calls.push(Call::Attribute { owner, name, kind, values });
}

unsafe extern "C" fn omit(context: *mut c_void, name: abi::Text, reason: abi::Text) {
    unsafe { transcript(context).about_variables.push(Call::Omit { name: name.bytes(), reason: reason.bytes() }) }
}

unsafe extern "C" fn warn(context: *mut c_void, owner: usize, message: abi::Text) {
    unsafe { transcript(context).about_variables.push(Call::Warn { owner, message: message.bytes() }) }
}

unsafe extern "C" fn text_size(context: *mut c_void, owner: usize, bytes: u64) {
    unsafe { transcript(context) }.about_variables.push(Call::TextSize { owner, bytes });
}

unsafe extern "C" fn doubt_fill(context: *mut c_void, owner: usize) {
    unsafe { transcript(context) }.about_variables.push(Call::DoubtFill { owner });
}

unsafe extern "C" fn dimension(context: *mut c_void, name: abi::Text, size: u64, is_unlimited: i32) {
    let is_unlimited = is_unlimited != 0;
    unsafe { transcript(context).about_file.push(Call::Dimension { name: name.bytes(), size, is_unlimited }) }
}

unsafe extern "C" fn note(context: *mut c_void, topic: abi::Text, text: abi::Text) {
    unsafe { transcript(context).about_file.push(Call::Note { topic: topic.bytes(), text: text.bytes() }) }
}
