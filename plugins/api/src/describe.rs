//! Telling ndkeep what a file holds.

use crate::abi::{self, Text};
use crate::{Type, Values};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// Empty when the file gives none.
    pub name: String,
    pub size: u64,
}

impl Dimension {
    pub fn unnamed(size: u64) -> Self {
        Self { name: String::new(), size }
    }
}

/// What an attribute or a warning belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(usize);

impl Owner {
    pub const GLOBAL: Self = Self(abi::GLOBAL);
}

pub struct Describer<'a> {
    pub(crate) host: &'a abi::Host,
    pub(crate) variables: usize,
}

impl Describer<'_> {
    pub fn variable(&mut self, name: &str, kind: Type, dimensions: &[Dimension]) -> Owner {
        self.variable_along(name, kind, dimensions.iter())
    }

    /// The same for dimensions that several variables share.
    #[doc(hidden)]
    pub fn variable_along<'d>(
        &mut self,
        name: &str,
        kind: Type,
        dimensions: impl Iterator<Item = &'d Dimension>,
    ) -> Owner {
        let dimensions: Vec<_> =
            dimensions.map(|d| abi::Dimension { name: Text::of(d.name.as_bytes()), size: d.size }).collect();
        let name = Text::of(name.as_bytes());
        // SAFETY: the host's function with the host's context; the arguments outlive the call.
        unsafe { (self.host.variable)(self.host.context, name, kind as u32, dimensions.as_ptr(), dimensions.len()) };
        self.variables += 1;
        Owner(self.variables - 1)
    }

    /// An attribute of any type. Characters count as one text.
    pub fn attribute(&mut self, owner: Owner, name: &str, values: &Values) {
        match values.kind().width() {
            Some(_) => self.send(owner, name.as_bytes(), values.kind(), values.bytes().as_ptr().cast(), values.len()),
            None => {
                let texts: Vec<_> = values.texts().map(Text::of).collect();
                self.send(owner, name.as_bytes(), values.kind(), texts.as_ptr().cast(), texts.len());
            }
        }
    }

    /// An attribute that holds one text.
    pub fn text_attribute(&mut self, owner: Owner, name: &str, text: &[u8]) {
        self.send(owner, name.as_bytes(), Type::Char, text.as_ptr().cast(), text.len());
    }

    /// An attribute of a fixed width, straight from a file's bytes. They are in the machine's order, and need no
    /// alignment.
    #[doc(hidden)]
    pub fn raw_attribute(&mut self, owner: Owner, name: &[u8], kind: Type, values: &[u8]) {
        let count = values.len() / kind.width().expect("a fixed width");
        self.send(owner, name, kind, values.as_ptr().cast(), count);
    }

    /// Names a variable that cannot be stored. `reason` completes "it is left out because ...".
    ///
    /// An empty one gives no warning, for content that is no data. The file is still not safe to delete.
    pub fn omit(&mut self, name: &str, reason: &str) {
        // SAFETY: as in `variable`.
        unsafe { (self.host.omit)(self.host.context, Text::of(name.as_bytes()), Text::of(reason.as_bytes())) }
    }

    pub fn warn(&mut self, owner: Owner, message: &str) {
        // SAFETY: as in `variable`.
        unsafe { (self.host.warn)(self.host.context, owner.0, Text::of(message.as_bytes())) }
    }

    /// Says how many bytes each text of a variable takes, where the metadata tells, so that the size limit counts them.
    pub fn text_size(&mut self, variable: Owner, bytes: u64) {
        // SAFETY: the host's function with the host's context.
        unsafe { (self.host.text_size)(self.host.context, variable.0, bytes) }
    }

    /// Says that a variable's writer may never have chosen a fill. If 0, or the highest value of an unsigned type, is
    /// then taken for one, the user gets a warning.
    pub fn doubt_fill(&mut self, variable: Owner) {
        // SAFETY: the host's function with the host's context.
        unsafe { (self.host.doubt_fill)(self.host.context, variable.0) }
    }

    /// Declares a dimension for exports, in the file's order, whether or not a variable uses it.
    pub fn dimension(&mut self, dimension: &Dimension, is_unlimited: bool) {
        let name = Text::of(dimension.name.as_bytes());
        // SAFETY: as in `variable`.
        unsafe { (self.host.dimension)(self.host.context, name, dimension.size, is_unlimited.into()) }
    }

    /// Tells exports something about a NetCDF file. `ndkeep_decode::encoding::Structure` lists the topics.
    #[doc(hidden)]
    pub fn note(&mut self, topic: &str, text: &str) {
        // SAFETY: as in `variable`.
        unsafe { (self.host.note)(self.host.context, Text::of(topic.as_bytes()), Text::of(text.as_bytes())) }
    }

    fn send(&mut self, owner: Owner, name: &[u8], kind: Type, values: *const std::ffi::c_void, count: usize) {
        let name = Text::of(name);
        // SAFETY: as in `variable`; each caller passes `count` values of `kind`.
        unsafe { (self.host.attribute)(self.host.context, owner.0, name, kind as u32, values, count) }
    }
}
