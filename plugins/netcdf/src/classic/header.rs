//! The header of a classic file, as "The NetCDF File Format" in Unidata's user guide lays it out.

use std::ops::Range;

use ndkeep_plugin::{Dimension, Error, ErrorKind, Result, Type};

const DIMENSIONS: u64 = 10;
const VARIABLES: u64 = 11;
const ATTRIBUTES: u64 = 12;
/// libnetcdf's NC_MAX_NAME and NC_MAX_VAR_DIMS.
const MAX_NAME: u64 = 256;
const MAX_RANK: u64 = 1024;

/// The name and the values are positions in the file.
pub struct Attribute {
    pub name: Range<usize>,
    pub kind: Type,
    pub values: Range<usize>,
}

pub struct Variable {
    pub name: String,
    pub dimensions: Vec<usize>,
    pub attributes: Vec<Attribute>,
    pub kind: Type,
    pub width: u64,
    pub has_records: bool,
    pub begin: u64,
    /// Of all values, or of one record's.
    bytes: u64,
}

pub struct Header {
    /// 1, 2 or 5.
    pub version: u8,
    pub dimensions: Vec<Dimension>,
    /// The position of the unlimited dimension.
    pub unlimited: Option<usize>,
    pub attributes: Vec<Attribute>,
    pub variables: Vec<Variable>,
    pub record_bytes: u64,
    records: u64,
}

fn damaged(what: &str) -> Error {
    Error::corrupt(format!("its header is damaged: {what}"))
}

fn overflow() -> Error {
    damaged("a variable is larger than any file")
}

impl Header {
    pub fn parse(bytes: &[u8], file_size: u64) -> Result<Self> {
        let version = bytes.get(3).copied().unwrap_or(1);
        let mut cursor = Cursor { bytes, position: 4, version, file_size };
        let records = cursor.count()?;
        let mut dimensions =
            cursor.list(DIMENSIONS, |cursor| Ok(Dimension { name: cursor.text()?, size: cursor.count()? }))?;
        if dimensions.iter().filter(|dimension| dimension.size == 0).count() > 1 {
            return Err(damaged("it has two unlimited dimensions"));
        }
        let attributes = cursor.list(ATTRIBUTES, Cursor::attribute)?;
        let variables = cursor.list(VARIABLES, |cursor| cursor.variable(&dimensions))?;

        let (fixed, recorded): (Vec<_>, Vec<_>) = variables.iter().partition(|variable| !variable.has_records);
        let mut end = cursor.position as u64;
        for variable in fixed.iter().chain(&recorded) {
            if variable.begin < end {
                return Err(damaged(&format!("{} overlaps what is stored before it", variable.name)));
            }
            end = variable.begin.checked_add(variable.bytes).ok_or_else(overflow)?;
        }
        let record_bytes = match recorded[..] {
            // A lone record variable is not padded.
            [only] => only.bytes,
            _ => recorded.iter().fold(0u64, |sum, variable| sum.saturating_add(variable.bytes.next_multiple_of(4))),
        };
        let streaming = if version == 5 { u64::MAX } else { u32::MAX.into() };
        let records = match recorded.first() {
            Some(first) if records == streaming => file_size.saturating_sub(first.begin).div_ceil(record_bytes),
            _ => records,
        };
        let unlimited = dimensions.iter().position(|dimension| dimension.size == 0);
        if let Some(unlimited) = unlimited {
            dimensions[unlimited].size = records;
        }
        Ok(Self { version, dimensions, unlimited, attributes, variables, record_bytes, records })
    }

    /// Where the last value ends. The padding after it may be missing.
    pub fn end_of_values(&self) -> Result<u64> {
        self.variables.iter().try_fold(0, |last: u64, variable| {
            let earlier_records = match (variable.has_records, self.records) {
                (false, _) => Some(0),
                (true, 0) => return Ok(last),
                (true, records) => (records - 1).checked_mul(self.record_bytes),
            };
            let end = earlier_records.and_then(|bytes| bytes.checked_add(variable.begin + variable.bytes));
            Ok(last.max(end.ok_or_else(overflow)?))
        })
    }
}

struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
    version: u8,
    file_size: u64,
}

impl Cursor<'_> {
    /// Passes `length` bytes and their padding.
    #[inline]
    fn take(&mut self, length: u64) -> Result<Range<usize>> {
        if length > self.bytes.len().saturating_sub(self.position) as u64 {
            return Err(self.truncated());
        }
        let range = self.position..self.position + length as usize;
        self.position = range.end.next_multiple_of(4);
        Ok(range)
    }

    #[cold]
    fn truncated(&self) -> Error {
        Error::new(ErrorKind::Truncated, format!("the file ends in its header, after {} bytes", self.file_size))
    }

    #[inline]
    fn word(&mut self) -> Result<u64> {
        let range = self.take(4)?;
        Ok(u32::from_be_bytes(self.bytes[range].try_into().expect("four bytes")).into())
    }

    #[inline]
    fn number(&mut self, wide: bool) -> Result<u64> {
        let first = self.word()?;
        Ok(if wide { first << 32 | self.word()? } else { first })
    }

    #[inline]
    fn count(&mut self) -> Result<u64> {
        self.number(self.version == 5)
    }

    #[inline]
    fn name(&mut self) -> Result<Range<usize>> {
        match self.count()? {
            length if length > MAX_NAME => Err(damaged("a name is longer than 256 bytes")),
            length => {
                // libnetcdf treats names as C strings, and some writers count the final NUL.
                let name = self.take(length)?;
                let end = self.bytes[name.clone()].iter().position(|&byte| byte == 0);
                Ok(name.start..end.map_or(name.end, |end| name.start + end))
            }
        }
    }

    fn text(&mut self) -> Result<String> {
        let range = self.name()?;
        Ok(String::from_utf8_lossy(&self.bytes[range]).into_owned())
    }

    fn list<T>(&mut self, tag: u64, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        match (self.number(false)?, self.count()?) {
            (0, 0) => Ok(Vec::new()),
            (found, count) if found == tag => {
                // A damaged count must not reserve much.
                let mut items = Vec::with_capacity(count.min(256) as usize);
                for _ in 0..count {
                    items.push(item(self)?);
                }
                Ok(items)
            }
            _ => Err(damaged("a list has the wrong tag")),
        }
    }

    #[inline]
    fn kind(&mut self) -> Result<(Type, u64)> {
        let code = self.number(false)?;
        let known = code <= if self.version == 5 { 11 } else { 6 };
        let kind = crate::library::atomic_type(code as i32).filter(|_| known);
        kind.and_then(|kind| Some((kind, kind.width()? as u64))).ok_or_else(|| damaged(&format!("{code} is no type")))
    }

    fn attribute(&mut self) -> Result<Attribute> {
        let name = self.name()?;
        let (kind, width) = self.kind()?;
        let count = self.count()?;
        Ok(Attribute { name, kind, values: self.take(count.saturating_mul(width))? })
    }

    fn variable(&mut self, known: &[Dimension]) -> Result<Variable> {
        let name = self.text()?;
        let rank = self.count()?;
        if rank > MAX_RANK {
            return Err(damaged(&format!("{name} has {rank} dimensions")));
        }
        let dimensions = (0..rank).map(|axis| match self.count()? as usize {
            index if known.get(index).is_some_and(|dimension| dimension.size > 0 || axis == 0) => Ok(index),
            _ => Err(damaged(&format!("{name} has a dimension that it cannot have"))),
        });
        let dimensions: Vec<usize> = dimensions.collect::<Result<_>>()?;
        let attributes = self.list(ATTRIBUTES, Self::attribute)?;
        // The stored size is redundant, and wrong for large variables.
        let (kind, width) = self.kind()?;
        let _size = self.count()?;
        let begin = self.number(self.version != 1)?;
        let has_records = dimensions.first().is_some_and(|&first| known[first].size == 0);
        let bytes = dimensions.iter().try_fold(width, |bytes, &index| bytes.checked_mul(known[index].size.max(1)));
        let bytes = bytes.filter(|&bytes| bytes < 1 << 62).ok_or_else(overflow)?;
        Ok(Variable { name, dimensions, attributes, kind, width, has_records, begin, bytes })
    }
}
