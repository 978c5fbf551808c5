//! Takes an HDF5 type apart into plain leaves: one for a number or text, several for a compound.

use std::ffi::{CStr, CString, c_char, c_void};

use hdf5_metno_sys::h5::H5free_memory;
use hdf5_metno_sys::h5i::hid_t;
use hdf5_metno_sys::h5t::{self, H5T_class_t as Class, *};
use ndkeep_plugin::{Error, ErrorKind, Result, Type, Values};

use crate::handle::{Id, check};

const MAX_NESTING: usize = 32;

enum Encoding {
    Native,
    /// Enums are read as stored: libhdf5's conversion spoils values that have no label.
    Stored {
        big_endian: bool,
    },
    FixedText {
        width: usize,
        padding: H5T_str_t,
    },
    VariableText,
}

pub struct Leaf {
    /// Empty, or `/member` and `/member/inner` in a compound.
    pub suffix: String,
    /// The sizes that array types add to the dataset's own.
    pub axes: Vec<u64>,
    pub kind: Type,
    /// An enum's values and labels.
    pub flags: Option<(Values, String)>,
    pub rounded: bool,
    /// Selects this leaf alone, densely packed.
    memory: Id,
    encoding: Encoding,
}

/// The leaves that can be stored, and the suffix and reason of those that cannot.
#[derive(Default)]
pub struct Leaves {
    pub usable: Vec<Leaf>,
    pub unusable: Vec<(String, &'static str)>,
}

impl Leaves {
    pub fn of(datatype: &Id) -> Result<Self> {
        Self::nested(datatype.0, 0)
    }

    fn unusable(reason: &'static str) -> Self {
        Self { usable: Vec::new(), unusable: vec![(String::new(), reason)] }
    }

    fn nested(datatype: hid_t, depth: usize) -> Result<Self> {
        // SAFETY: these take an open type and no pointer; the native types exist once a file is open.
        let leaf = unsafe {
            let width = H5Tget_size(datatype);
            let copy = |of: hid_t| Id::new(H5Tcopy(of));
            let by_width = |natives: [hid_t; 4]| copy(natives[width.next_power_of_two().ilog2() as usize]);
            let signed = || H5Tget_sign(datatype) == H5T_sign_t::H5T_SGN_2;
            match H5Tget_class(datatype) {
                _ if depth > MAX_NESTING => return Ok(Self::unusable("its type is nested more than 32 deep")),
                Class::H5T_COMPOUND => return Self::of_compound(datatype, depth),
                Class::H5T_ARRAY => return Self::of_array(datatype, depth),
                Class::H5T_INTEGER | Class::H5T_BITFIELD | Class::H5T_ENUM if width > 8 => {
                    return Ok(Self::unusable("its integers are wider than 64 bits"));
                }
                Class::H5T_INTEGER if signed() => {
                    let natives = [*H5T_NATIVE_INT8, *H5T_NATIVE_INT16, *H5T_NATIVE_INT32, *H5T_NATIVE_INT64];
                    Leaf::new(integer(width, true)?, by_width(natives)?, Encoding::Native)
                }
                Class::H5T_INTEGER => {
                    let natives = [*H5T_NATIVE_UINT8, *H5T_NATIVE_UINT16, *H5T_NATIVE_UINT32, *H5T_NATIVE_UINT64];
                    Leaf::new(integer(width, false)?, by_width(natives)?, Encoding::Native)
                }
                Class::H5T_BITFIELD => {
                    let natives = [*H5T_NATIVE_B8, *H5T_NATIVE_B16, *H5T_NATIVE_B32, *H5T_NATIVE_B64];
                    Leaf::new(integer(width, false)?, by_width(natives)?, Encoding::Native)
                }
                Class::H5T_FLOAT if width <= 4 => Leaf::new(Type::Float32, copy(*H5T_NATIVE_FLOAT)?, Encoding::Native),
                Class::H5T_FLOAT => {
                    Leaf { rounded: width > 8, ..Leaf::new(Type::Float64, copy(*H5T_NATIVE_DOUBLE)?, Encoding::Native) }
                }
                Class::H5T_ENUM if width.is_power_of_two() => Leaf::of_enum(datatype, width)?,
                Class::H5T_STRING if H5Tis_variable_str(datatype) > 0 => {
                    Leaf::new(Type::Bytes, copy(datatype)?, Encoding::VariableText)
                }
                Class::H5T_STRING if width > 0 => {
                    let padding = H5Tget_strpad(datatype);
                    Leaf::new(Type::Bytes, copy(datatype)?, Encoding::FixedText { width, padding })
                }
                Class::H5T_OPAQUE => return Ok(Self::unusable("its type is opaque")),
                Class::H5T_REFERENCE => return Ok(Self::unusable("it holds references")),
                Class::H5T_VLEN => return Ok(Self::unusable("its type is ragged")),
                _ => return Ok(Self::unusable("its type has no counterpart in a table")),
            }
        };
        Ok(Self { usable: vec![leaf], unusable: Vec::new() })
    }

    fn of_compound(datatype: hid_t, depth: usize) -> Result<Self> {
        let mut all = Self::default();
        // SAFETY: an open compound type, indices below its member count, and names that outlive the calls.
        unsafe {
            for index in 0..check(H5Tget_nmembers(datatype))? as u32 {
                let name = member_name(datatype, index);
                let inner = Self::nested(Id::new(H5Tget_member_type(datatype, index))?.0, depth + 1)?;
                let suffix = |rest: &str| format!("/{}{rest}", name.to_string_lossy());
                all.unusable.extend(inner.unusable.iter().map(|(rest, reason)| (suffix(rest), *reason)));
                for leaf in inner.usable {
                    let memory = Id::new(H5Tcreate(Class::H5T_COMPOUND, H5Tget_size(leaf.memory.0)))?;
                    check(H5Tinsert(memory.0, name.as_ptr(), 0, leaf.memory.0))?;
                    all.usable.push(Leaf { suffix: suffix(&leaf.suffix), memory, ..leaf });
                }
            }
        }
        Ok(all)
    }

    fn of_array(datatype: hid_t, depth: usize) -> Result<Self> {
        let mut sizes = [0; 32];
        // SAFETY: an open array type, which has at most 32 dimensions (H5S_MAX_RANK).
        unsafe {
            let rank = check(H5Tget_array_dims2(datatype, sizes.as_mut_ptr()))? as usize;
            let mut inner = Self::nested(Id::new(H5Tget_super(datatype))?.0, depth + 1)?;
            for leaf in &mut inner.usable {
                leaf.memory = Id::new(H5Tarray_create2(leaf.memory.0, rank as u32, sizes.as_ptr()))?;
                leaf.axes.splice(..0, sizes[..rank].iter().copied());
            }
            Ok(inner)
        }
    }
}

fn integer(width: usize, signed: bool) -> Result<Type> {
    Type::integer(width, signed).ok_or_else(|| Error::corrupt(format!("an integer type has {width} bytes")))
}

fn member_name(datatype: hid_t, index: u32) -> CString {
    // SAFETY: an open type; libhdf5 allocates the name for us.
    CString::new(unsafe { take_text(H5Tget_member_name(datatype, index)) }).unwrap_or_default()
}

/// Copies and frees a string from libhdf5. Null is the empty string.
unsafe fn take_text(pointer: *mut c_char) -> Vec<u8> {
    if pointer.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller hands over a NUL-terminated string that libhdf5 allocated.
    unsafe {
        let text = CStr::from_ptr(pointer).to_bytes().to_vec();
        H5free_memory(pointer.cast());
        text
    }
}

impl Leaf {
    fn new(kind: Type, memory: Id, encoding: Encoding) -> Self {
        Self { suffix: String::new(), axes: Vec::new(), kind, flags: None, rounded: false, memory, encoding }
    }

    fn of_enum(datatype: hid_t, width: usize) -> Result<Self> {
        // SAFETY: an open enum type, indices below its member count, and room for one value at a time.
        unsafe {
            let base = Id::new(H5Tget_super(datatype))?;
            let kind = integer(width, H5Tget_sign(base.0) == H5T_sign_t::H5T_SGN_2)?;
            let big_endian = H5Tget_order(base.0) == h5t::H5T_order_t::H5T_ORDER_BE;
            let mut values = vec![0u8; check(H5Tget_nmembers(datatype))? as usize * width];
            let mut labels = Vec::new();
            for (value, index) in values.chunks_mut(width).zip(0..) {
                check(H5Tget_member_value(datatype, index, value.as_mut_ptr().cast()))?;
                labels.push(member_name(datatype, index).to_string_lossy().replace(' ', "_"));
            }
            let leaf = Self::new(kind, Id::new(H5Tcopy(datatype))?, Encoding::Stored { big_endian });
            // This is how h5py writes a boolean.
            Ok(if labels == ["FALSE", "TRUE"] && values == [0, 1] {
                Self { kind: Type::Bool, ..leaf }
            } else {
                Self { flags: Some((Values::ordered(kind, values, big_endian), labels.join(" "))), ..leaf }
            })
        }
    }

    /// The bytes of a fixed-length string.
    pub fn text_width(&self) -> Option<usize> {
        if let Encoding::FixedText { width, .. } = self.encoding { Some(width) } else { None }
    }

    pub fn take_single_byte_for_character(&mut self) {
        if self.text_width() == Some(1) {
            self.kind = Type::Char;
            self.encoding = Encoding::Native;
        }
    }

    /// Reads `elements` of the dataset's type through `fill`, which gets the memory type and a buffer for them.
    pub fn read(&self, elements: usize, fill: impl FnOnce(hid_t, *mut c_void) -> Result<()>) -> Result<Values> {
        // SAFETY: an open type.
        let size = unsafe { H5Tget_size(self.memory.0) }.checked_mul(elements).filter(|&size| size < 1 << 34);
        let too_large = || Error::new(ErrorKind::TooLarge, "its stored values take more than 16 GiB");
        let mut bytes = vec![0u8; size.ok_or_else(too_large)?];
        if !bytes.is_empty() {
            fill(self.memory.0, bytes.as_mut_ptr().cast())?;
        }
        Ok(match self.encoding {
            Encoding::Native => Values::fixed(self.kind, bytes),
            Encoding::Stored { big_endian } => Values::ordered(self.kind, bytes, big_endian),
            Encoding::FixedText { width, padding } => {
                Values::text(self.kind, bytes.chunks(width).map(|text| unpadded(text, padding)))
            }
            Encoding::VariableText => {
                let pointers = bytes.as_chunks().0.iter().map(|&address| usize::from_ne_bytes(address) as *mut c_char);
                // SAFETY: libhdf5 has filled the buffer with strings that it allocated, or with null.
                Values::text(self.kind, pointers.map(|pointer| unsafe { take_text(pointer) }))
            }
        })
    }
}

fn unpadded(text: &[u8], padding: H5T_str_t) -> &[u8] {
    let without = |pad: &[u8]| &text[..text.iter().rposition(|byte| !pad.contains(byte)).map_or(0, |last| last + 1)];
    match padding {
        H5T_str_t::H5T_STR_NULLTERM => text.split(|&byte| byte == 0).next().unwrap_or(text),
        H5T_str_t::H5T_STR_SPACEPAD => without(b" \0"),
        _ => without(b"\0"),
    }
}
