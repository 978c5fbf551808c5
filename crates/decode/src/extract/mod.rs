//! Turns an open file into its rows.
//!
//! [`shaping`] chooses and renames the variables, and [`slabs`] divides them into rows. [`Extraction`] then reads one
//! row at a time.

pub mod memory_limit;
mod recorder;
pub mod shaping;
pub mod slabs;

use std::sync::Arc;

use arrow::buffer::Buffer;
use bytesize::ByteSize;
use ndkeep_plugin::Slab;

use self::memory_limit::MemoryLimit;
use self::shaping::{Selection, Selector};
use self::slabs::Slabs;
use crate::cf::Planned;
use crate::dataset::{self, Attribute, Attributes, Dataset, Header, Item, SOURCE_FILE, SPLIT_OFFSET, Variable};
use crate::encoding::{Record, patches};
use crate::failure::{Failure, FailureKind};
use crate::formats::OpenFile;
use crate::warning::{Warning, WarningKind};

/// Shorter attributes are what every file has, and do not count toward the size of a row.
const LONG_ATTRIBUTE_BYTES: usize = 1024;

/// One slab of a variable.
#[derive(Clone)]
struct Decoded {
    start: Vec<u64>,
    variable: Variable,
    /// Its entry among the row's patches, if it has one.
    patch: Vec<u8>,
}

/// A file whose metadata has been read and accepted.
pub struct Extraction<'a> {
    file: OpenFile<'a>,
    attributes: Attributes,
    variables: Vec<(usize, Planned)>,
    headers: Vec<Arc<Header>>,
    /// The latest slab of each variable, which the next part may need again.
    latest: Vec<Option<Decoded>>,
    structure: Buffer,
    slabs: Slabs,
    limit: u64,
    long_attribute_bytes: u64,
    is_netcdf: bool,
    /// Whether every variable is read, and no global attribute of the file is overwritten.
    takes_everything: bool,
    pub warnings: Vec<Warning>,
}

impl<'a> Extraction<'a> {
    /// Reads the metadata, and fails here if that is enough to refuse the file.
    pub fn plan(
        mut file: OpenFile<'a>,
        selector: &mut Selector,
        name: &str,
        added: &Attributes,
    ) -> Result<Self, Failure> {
        let mut description = file.describe(selector.shaping.decode.encoding())?;
        let undecoded = selector.recorder.look_at(&description, added);
        let Selection { mut variables, mut warnings, is_everything } = selector.select(&mut description)?;
        let shaping = &selector.shaping;
        let slabs = Slabs::new(&variables, &shaping.split, shaping.max_dataset_size)?;
        let structure = selector.recorder.structure(undecoded, &description, &variables, &slabs, shaping);

        let is_netcdf = description.notes.iter().any(|(topic, _)| topic == "format");
        let mut attributes = description.attributes;
        drop_repeats(&mut attributes, "", &mut warnings);
        if let Some(own) = dataset::find(&attributes, SOURCE_FILE).cloned() {
            dataset::set(&mut attributes, dataset::SOURCE_FILE_ORIGINAL, own);
        }
        let is_overwritten =
            |(name, value): &(String, Attribute)| dataset::find(&attributes, name).is_some_and(|own| own != value);
        let takes_everything = is_everything && !added.iter().any(is_overwritten);
        added.iter().for_each(|(name, value)| dataset::set(&mut attributes, name, value.clone()));
        dataset::set(&mut attributes, SOURCE_FILE, Attribute::text(name));
        let header = |(_, variable): &mut (usize, Planned)| {
            let mut attributes = std::mem::take(&mut variable.attributes);
            drop_repeats(&mut attributes, &variable.name, &mut warnings);
            let dimensions = variable.dimensions.iter().map(|(name, _)| name.clone()).collect();
            Arc::new(Header { name: variable.name.clone(), dimensions, attributes })
        };
        let headers: Vec<Arc<Header>> = variables.iter_mut().map(header).collect();
        let latest = vec![None; variables.len()];
        let all_attributes = headers.iter().flat_map(|header| &header.attributes).chain(&attributes);
        let attribute_bytes = all_attributes.map(|(_, value)| value.bytes());
        let long_attribute_bytes = attribute_bytes.filter(|&bytes| bytes > LONG_ATTRIBUTE_BYTES).sum::<usize>() as u64;
        let limit = shaping.max_dataset_size;
        if long_attribute_bytes > limit {
            let message = format!("its attributes take more than {}", ByteSize(limit));
            return Err(Failure::new(FailureKind::TooLarge, message).hint("raise `read.max_dataset_size`"));
        }
        Ok(Self {
            file,
            attributes,
            variables,
            headers,
            latest,
            structure,
            slabs,
            limit,
            long_attribute_bytes,
            is_netcdf,
            takes_everything,
            warnings,
        })
    }

    /// Whether the parts read so far hold all that the file has for them.
    pub fn is_complete(&self) -> bool {
        self.takes_everything && !self.warnings.iter().any(Warning::tells_of_loss)
    }

    /// How many rows the file gives. That is 1 unless it is split.
    pub fn parts(&self) -> u64 {
        self.slabs.count()
    }

    /// Reads and decodes the row with this number.
    pub fn read(&mut self, part: u64) -> Result<Dataset, Failure> {
        let offsets = self.slabs.offsets(part);
        let mut dataset = Dataset { attributes: self.attributes.clone(), ..Dataset::default() };
        dataset.variables.reserve(self.variables.len());
        for (dimension, offset) in &offsets {
            dataset::set(
                &mut dataset.attributes,
                &format!("{SPLIT_OFFSET}{dimension}"),
                Attribute::One(Item::unsigned(*offset)),
            );
        }
        let mut bytes = self.long_attribute_bytes;
        let mut warnings = Vec::new();
        let mut all_patches: Vec<u8> = Vec::new();
        for (position, ((index, planned), latest)) in self.variables.iter().zip(&mut self.latest).enumerate() {
            let (start, count) = self.slabs.slab(planned, &offsets);
            let slab = match latest.take().filter(|known| known.start == start) {
                Some(known) => known,
                None => {
                    let memory_limit = self.file.has_strings(*index).then(|| MemoryLimit::for_text(self.limit));
                    let stored = self.file.read(*index, Slab { start: &start, count: &count });
                    drop(memory_limit);
                    let stored = stored.map_err(|failure| unreadable_variable(&planned.name, failure))?;
                    let decoded = Slab { start: &start, count: &count[..planned.dimensions.len()] };
                    let values = planned.decoder.decode(&planned.name, stored.clone(), decoded.len(), &mut warnings)?;
                    let stored = if self.is_netcdf { planned.decoder.with_unwritten(stored) } else { stored };
                    let patch = patches::entry(position, planned, &stored, &values);
                    let shape = decoded.count.iter().map(|&size| size as u32).collect();
                    Decoded {
                        variable: Variable { header: self.headers[position].clone(), shape, values },
                        start,
                        patch,
                    }
                }
            };
            // The metadata does not give the length of strings.
            bytes += slab.variable.value_bytes() as u64;
            if bytes > self.limit {
                let message =
                    format!("with the text of {}, a row takes more than {}", planned.name, ByteSize(self.limit));
                return Err(Failure::new(FailureKind::TooLarge, message)
                    .hint("use `read.split`, or raise `read.max_dataset_size`"));
            }
            all_patches.extend(&slab.patch);
            *latest = (!offsets.is_empty()).then(|| slab.clone());
            dataset.variables.push(slab.variable);
        }
        dataset.encoding = Some(Record { structure: self.structure.clone(), patches: all_patches.into() });
        warnings.retain(|warning| !self.warnings.contains(warning));
        self.warnings.extend(warnings);
        Ok(dataset)
    }
}

fn unreadable_variable(name: &str, failure: Failure) -> Failure {
    let message = format!("{name} cannot be read: {}", failure.message);
    let hint = match failure.kind {
        FailureKind::Unsupported | FailureKind::Corrupt => {
            format!("list {name} in `read.drop` to store the rest; or {}", failure.hint)
        }
        _ => failure.hint,
    };
    Failure { message, hint, ..failure }
}

/// Keeps the last attribute of each name.
fn drop_repeats(attributes: &mut Attributes, owner: &str, warnings: &mut Vec<Warning>) {
    let mut names: Vec<&str> = attributes.iter().map(|(name, _)| name.as_str()).collect();
    names.sort_unstable();
    if names.windows(2).all(|pair| pair[0] != pair[1]) {
        return;
    }
    let mut unique = indexmap::IndexMap::new();
    for (name, value) in attributes.drain(..) {
        if unique.insert(name.clone(), value.clone()).is_some_and(|earlier| earlier != value) {
            warnings.push(Warning::new(
                WarningKind::LeftOut,
                format!("the attribute {owner}:{name} occurs twice; the first is left out"),
            ));
        }
    }
    attributes.extend(unique);
}
