//! Reads the classic, 64-bit offset and CDF-5 formats directly.

mod header;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ndkeep_plugin::{Describer, Error, ErrorKind, Owner, Result, Slab, Type, Values};

use crate::Reader;
use header::{Attribute, Header};

/// Files up to this size are read in one call.
const FIRST_READ: u64 = 1 << 20;
const MAX_HEADER_BYTES: u64 = 256 << 20;

pub fn is_classic(head: &[u8]) -> bool {
    matches!(head, [b'C', b'D', b'F', 1 | 2 | 5, ..])
}

pub struct Classic {
    file: File,
    /// The start of the file, with at least the whole header.
    start: Vec<u8>,
    header: Header,
}

impl Classic {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut start = Vec::with_capacity(size.min(FIRST_READ) as usize);
        let header = loop {
            let wanted = FIRST_READ.max(start.len() as u64);
            let read = (&file).take(wanted).read_to_end(&mut start)? as u64;
            match Header::parse(&start, size) {
                Err(error) if error.kind == ErrorKind::Truncated && read == wanted => {
                    if start.len() as u64 >= MAX_HEADER_BYTES {
                        return Err(Error::new(ErrorKind::TooLarge, "its header is longer than 256 MiB"));
                    }
                }
                parsed => break parsed?,
            }
        };
        match header.end_of_values()? {
            end if end > size => Err(Error::truncated(size, end)),
            _ => Ok(Self { file, start, header }),
        }
    }

    fn append(&self, position: u64, length: usize, into: &mut Vec<u8>) -> Result<()> {
        match self.start.get(position as usize..position as usize + length) {
            Some(bytes) => into.extend_from_slice(bytes),
            None => {
                let filled = into.len();
                into.resize(filled + length, 0);
                self.file.read_exact_at(&mut into[filled..], position)?;
            }
        }
        Ok(())
    }

    fn describe_attributes(&self, attributes: &[Attribute], owner: Owner, out: &mut Describer) {
        for attribute in attributes {
            let name = &self.start[attribute.name.clone()];
            let bytes = &self.start[attribute.values.clone()];
            match attribute.kind {
                Type::Char => out.raw_attribute(owner, name, Type::Char, bytes),
                kind => out.raw_attribute(owner, name, kind, Values::ordered(kind, bytes.to_vec(), true).bytes()),
            }
        }
    }
}

impl Reader for Classic {
    fn describe(&mut self, out: &mut Describer) -> Result<()> {
        let format = match self.header.version {
            1 => "classic",
            2 => "offset64",
            _ => "cdf5",
        };
        out.note("format", format);
        for (position, dimension) in self.header.dimensions.iter().enumerate() {
            out.dimension(dimension, self.header.unlimited == Some(position));
        }
        self.describe_attributes(&self.header.attributes, Owner::GLOBAL, out);
        for variable in &self.header.variables {
            let dimensions = variable.dimensions.iter().map(|&index| &self.header.dimensions[index]);
            let owner = out.variable_along(&variable.name, variable.kind, dimensions);
            self.describe_attributes(&variable.attributes, owner, out);
        }
        Ok(())
    }

    fn read(&mut self, variable: usize, slab: Slab) -> Result<Values> {
        let variable = &self.header.variables[variable];
        let shape = variable.dimensions.iter().map(|&index| self.header.dimensions[index].size);
        let length = slab.len() * variable.width as usize;
        let mut bytes = Vec::with_capacity(length);
        if !variable.has_records && shape.clone().eq(slab.count.iter().copied()) {
            self.append(variable.begin, length, &mut bytes)?;
            return Ok(Values::ordered(variable.kind, bytes, true));
        }
        let shape: Vec<u64> = shape.collect();
        let (records, inner) = match variable.has_records {
            true => (slab.start[0]..slab.start[0] + slab.count[0], 1),
            false => (0..1, 0),
        };
        let within = Slab { start: &slab.start[inner..], count: &slab.count[inner..] };
        for record in records {
            let begin = variable.begin + record * self.header.record_bytes;
            for run in within.runs(&shape[inner..]) {
                let length = (run.end - run.start) * variable.width;
                self.append(begin + run.start * variable.width, length as usize, &mut bytes)?;
            }
        }
        Ok(Values::ordered(variable.kind, bytes, true))
    }
}
