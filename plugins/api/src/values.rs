//! Flat values, and the slabs that they fill.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum Type {
    Int8 = 1,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float32,
    Float64,
    /// One byte a value; zero is false.
    Bool,
    /// One character of a NetCDF char array.
    Char,
    /// Text in the recipe's `text_encoding`.
    Bytes,
    /// Text known to be UTF-8.
    Utf8,
    /// For this and the two durations, `i64::MIN` is null.
    TimestampMicros,
    DurationMicros,
    DurationNanos,
}

impl Type {
    pub fn from_code(code: u32) -> Option<Self> {
        use Type::*;
        const ALL: [Type; 17] = [
            Int8,
            Int16,
            Int32,
            Int64,
            UInt8,
            UInt16,
            UInt32,
            UInt64,
            Float32,
            Float64,
            Bool,
            Char,
            Bytes,
            Utf8,
            TimestampMicros,
            DurationMicros,
            DurationNanos,
        ];
        ALL.get((code as usize).wrapping_sub(1)).copied()
    }

    /// The smallest integer type of at least `bytes` bytes.
    pub fn integer(bytes: usize, signed: bool) -> Option<Self> {
        let step = [1, 2, 4, 8].iter().position(|&width| width >= bytes)? as u32;
        Self::from_code(step + if signed { Self::Int8 } else { Self::UInt8 } as u32)
    }

    /// Bytes per value; `None` for text.
    pub fn width(self) -> Option<usize> {
        use Type::*;
        match self {
            Int8 | UInt8 | Bool | Char => Some(1),
            Int16 | UInt16 => Some(2),
            Int32 | UInt32 | Float32 => Some(4),
            Int64 | UInt64 | Float64 | TimestampMicros | DurationMicros | DurationNanos => Some(8),
            Bytes | Utf8 => None,
        }
    }
}

/// A box within an array. A scalar's slab has no entries.
#[derive(Clone, Copy, Debug)]
pub struct Slab<'a> {
    pub start: &'a [u64],
    pub count: &'a [u64],
}

impl Slab<'_> {
    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.count.iter().product::<u64>() as usize }
    }

    pub fn is_empty(&self) -> bool {
        self.count.contains(&0)
    }

    /// The slab as runs of neighbouring positions in a flat array of this shape.
    pub fn runs(&self, shape: &[u64]) -> impl Iterator<Item = Range<u64>> {
        let outer = (0..shape.len()).rposition(|axis| self.count[axis] != shape[axis]).unwrap_or(0);
        let inner = Slab { start: self.start, count: &self.count[outer..] }.len() as u64;
        let runs = if self.is_empty() { 0 } else { self.count[..outer].iter().product() };
        (0..runs).map(move |mut run| {
            let mut position = 0;
            let mut stride = 1;
            for axis in (0..shape.len()).rev() {
                let mut index = self.start[axis];
                if axis < outer {
                    index += run % self.count[axis];
                    run /= self.count[axis];
                }
                position += index * stride;
                stride *= shape[axis];
            }
            position..position + inner
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Values {
    kind: Type,
    pub(crate) data: Vec<u8>,
    /// For text, where each one starts in `data`, and where the last one ends.
    pub(crate) offsets: Vec<i64>,
    /// A bit per value, or empty when none is null.
    pub(crate) validity: Vec<u8>,
}

impl Values {
    /// Values of a fixed width, in the machine's byte order.
    pub fn fixed(kind: Type, data: Vec<u8>) -> Self {
        assert!(kind.width().is_some_and(|width| data.len().is_multiple_of(width)), "not whole values of {kind:?}");
        Self { kind, data, offsets: Vec::new(), validity: Vec::new() }
    }

    /// Values of a fixed width, in the given byte order.
    pub fn ordered(kind: Type, mut data: Vec<u8>, big_endian: bool) -> Self {
        fn reverse_each<const WIDTH: usize>(data: &mut [u8]) {
            data.as_chunks_mut::<WIDTH>().0.iter_mut().for_each(|value| value.reverse());
        }
        match kind.width().filter(|_| big_endian != cfg!(target_endian = "big")) {
            Some(2) => reverse_each::<2>(&mut data),
            Some(4) => reverse_each::<4>(&mut data),
            Some(8) => reverse_each::<8>(&mut data),
            _ => {}
        }
        Self::fixed(kind, data)
    }

    /// Values of [`Type::Bytes`] or [`Type::Utf8`].
    pub fn text(kind: Type, texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        assert!(kind.width().is_none(), "{kind:?} is not text");
        let mut data = Vec::new();
        let mut offsets = vec![0];
        for text in texts {
            data.extend_from_slice(text.as_ref());
            offsets.push(data.len() as i64);
        }
        Self { kind, data, offsets, validity: Vec::new() }
    }

    pub fn kind(&self) -> Type {
        self.kind
    }

    pub fn len(&self) -> usize {
        self.kind.width().map_or_else(|| self.offsets.len() - 1, |width| self.data.len() / width)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.offsets.windows(2).map(|ends| &self.data[ends[0] as usize..ends[1] as usize])
    }

    /// The slab of these values, which have the given shape.
    pub fn cropped(self, shape: &[u64], slab: Slab) -> Self {
        if shape == slab.count {
            return self;
        }
        self.pick(slab.runs(shape).flatten().map(Some))
    }

    /// These values of the given shape, followed by nulls along each axis up to the `full` shape.
    pub fn padded(self, shape: &[u64], full: &[u64]) -> Self {
        if shape == full {
            return self;
        }
        let origin = vec![0; full.len()];
        let stored = Slab { start: &origin, count: shape };
        let mut stored = stored.runs(full).flatten().zip(0..).peekable();
        let all = 0..Slab { start: &origin, count: full }.len() as u64;
        self.pick(all.map(|at| stored.next_if(|&(position, _)| position == at).map(|(_, index)| index)))
    }

    fn pick(&self, indices: impl Iterator<Item = Option<u64>>) -> Self {
        let mut picked = Self { data: Vec::new(), offsets: vec![0], validity: Vec::new(), kind: self.kind };
        for (position, index) in indices.enumerate() {
            if position % 8 == 0 {
                picked.validity.push(0);
            }
            picked.validity[position / 8] |= u8::from(index.is_some()) << (position % 8);
            match (index.map(|index| index as usize), self.kind.width()) {
                (Some(index), Some(width)) => picked.data.extend(&self.data[index * width..][..width]),
                (Some(index), None) => {
                    picked.data.extend(&self.data[self.offsets[index] as usize..self.offsets[index + 1] as usize]);
                }
                (None, width) => picked.data.resize(picked.data.len() + width.unwrap_or(0), 0),
            }
            if self.kind.width().is_none() {
                picked.offsets.push(picked.data.len() as i64);
            }
        }
        picked
    }
}
