//! Turns an open file into its rows.
//!
//! [`shaping`] chooses and renames the variables, `plans` keeps that for like files, and [`slabs`] divides them into rows. [`Extraction`] then reads one
//! row at a time, and leaves the variables that go into tiles to `tiler`. A [`glance`] comes before all that, where a
//! recipe goes by what is in a file.

pub mod glance;
pub mod memory_limit;
mod plans;
mod recorder;
pub mod shaping;
pub mod slabs;
mod tiler;

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::Buffer;
use bytesize::ByteSize;
use ndkeep_plugin::Slab;
use rustc_hash::FxHashMap;

use self::memory_limit::MemoryLimit;
use self::plans::Plan;
pub use self::recorder::affects_decoding;
use self::shaping::Selector;
use self::slabs::{Extent, Slabs};
use self::tiler::{Shards, Tiled, Tiler};
use crate::cf;
use crate::dataset::stored::Description;
use crate::dataset::{self, Attribute, Attributes, Dataset, Header, Item, SOURCE_FILE, SPLIT_OFFSET, Variable};
use crate::encoding::{Record, patches};
use crate::failure::{Failure, FailureKind};
use crate::formats::OpenFile;
use crate::tiles::Tiling;
use crate::warning::{Warning, WarningKind};

/// One slab of a variable.
#[derive(Clone)]
struct Decoded {
    variable: Variable,
    /// Its entry among the row's patches, if it has one.
    patch: Vec<u8>,
}

/// A file whose metadata has been read and accepted.
pub struct Extraction<'a> {
    file: OpenFile<'a>,
    attributes: Attributes,
    plan: Arc<Plan>,
    /// The plugin's indices of the variables that a fix gives new values, which the table then tiles.
    pub rewritten: Vec<usize>,
    /// By each variable's position, its latest slab and where that starts. The next part may need it again.
    latest: FxHashMap<usize, (Vec<u64>, Decoded)>,
    structure: Buffer,
    slabs: Slabs,
    tiling: Option<Tiling>,
    limit: u64,
    long_attribute_bytes: u64,
    is_netcdf: bool,
    /// Whether every variable is read, and no global attribute of the file is overwritten.
    takes_everything: bool,
    pub warnings: Vec<Warning>,
}

impl<'a> Extraction<'a> {
    /// Takes the metadata, and fails here if that is enough to refuse the file.
    pub fn plan(
        file: OpenFile<'a>,
        mut description: Description,
        selector: &mut Selector,
        name: &str,
        added: &Attributes,
    ) -> Result<Self, Failure> {
        let undecoded = selector.recorder.look_at(&description, added);
        let plan = selector.plan(&mut description)?;
        let shaping = &selector.shaping;
        let slabs = Slabs::new(&plan.selection.variables, shaping)?;
        let structure = selector.recorder.structure(undecoded, &description, &plan, &slabs, shaping);

        let is_netcdf = description.notes.iter().any(|(topic, _)| topic == "format");
        let mut attributes = description.attributes;
        if !shaping.rename.is_empty() {
            cf::rename_references(&mut attributes, &shaping.rename);
        }
        let mut warnings = plan.selection.warnings.clone();
        let overwrites = add_recipe_attributes(&mut attributes, added, name, &mut warnings);
        let takes_everything = plan.selection.is_everything && !overwrites;
        let long_attribute_bytes = plan.long_attribute_bytes + plans::long_attribute_bytes(&attributes);
        let limit = shaping.max_dataset_size;
        if long_attribute_bytes > limit {
            let message = format!("its attributes take more than {}", ByteSize(limit));
            return Err(Failure::new(FailureKind::TooLarge, message).hint("raise `read.max_dataset_size`"));
        }
        Ok(Self {
            file,
            attributes,
            plan,
            rewritten: Vec::new(),
            latest: FxHashMap::default(),
            structure,
            slabs,
            tiling: shaping.tiling.clone(),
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

    /// Reads and decodes the row with this number. The shards of its tiles, if it has any, are written to `shards`.
    pub fn read(&mut self, part: u64, shards: &mut dyn Write) -> Result<Dataset, Failure> {
        let slabs = self.slabs.clone();
        let offsets = slabs.offsets(part);
        let mut dataset = Dataset { attributes: self.attributes.clone(), ..Dataset::default() };
        dataset.variables.reserve(self.plan.selection.variables.len());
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
        let mut shards = Shards::new(shards);
        let is_split = !offsets.is_empty();
        let mut extent = Extent::default();
        for position in 0..self.plan.headers.len() {
            self.slabs.find_extent(&self.plan.selection.variables[position].1, &offsets, &mut extent);
            let slab = match self.latest.remove(&position).filter(|(start, _)| *start == extent.start) {
                Some((_, known)) => known,
                None => self.read_slab(position, &extent, &mut shards, &mut warnings)?,
            };
            all_patches.extend(&slab.patch);
            if slab.variable.values.tiles().is_none() {
                // The metadata gives neither the length of strings, nor whether tiles can hold a variable.
                if !self.will_be_tiled(position, &extent.count) {
                    bytes += slab.variable.values.bytes() as u64;
                }
                self.check_size(bytes, &slab.variable)?;
                if is_split {
                    self.latest.insert(position, (extent.start.clone(), slab.clone()));
                }
            }
            dataset.variables.push(slab.variable);
        }
        dataset.encoding = Some(Record { structure: self.structure.clone(), patches: all_patches.into() });
        for warning in warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        Ok(dataset)
    }

    fn will_be_tiled(&self, position: usize, count: &[u64]) -> bool {
        let (index, planned) = &self.plan.selection.variables[position];
        self.rewritten.contains(index)
            && self.tiling.as_ref().is_some_and(|tiling| planned.grid(count, tiling).is_some())
    }

    /// A row's decoded values of the variable with this index in the plugin, for a fix to compute with.
    pub fn decoded(&mut self, index: usize, part: u64, row: &Dataset) -> Result<Variable, Failure> {
        let position = self.plan.selection.variables.iter().position(|(own, _)| *own == index);
        if let Some(variable) = position.map(|at| &row.variables[at]).filter(|read| read.values.tiles().is_none()) {
            return Ok(variable.clone());
        }
        let mut all = self.plan.selection.variables.iter().chain(&self.plan.selection.dropped_by_fixes);
        let (_, planned) = all.find(|(own, _)| *own == index).expect("`read` keeps the variables that fixes see");
        let mut extent = Extent::default();
        self.slabs.find_extent(planned, &self.slabs.offsets(part), &mut extent);
        let Extent { start, count } = extent;
        let shape = &count[..planned.dimensions.len()];
        let values = shape.iter().fold(1, |all: u64, &size| all.saturating_mul(size));
        if values.saturating_mul(planned.decoder.width()) > self.limit || shape.iter().any(|&n| n > u32::MAX.into()) {
            let message = format!("{}, which a fix uses, takes more than {}", planned.name, ByteSize(self.limit));
            let failure = Failure::new(FailureKind::TooLarge, message);
            return Err(failure.hint("use `read.split`, or raise `read.max_dataset_size`"));
        }
        let _memory_limit = self.file.has_strings(index).then(|| MemoryLimit::for_text(self.limit));
        let stored = self.file.read(index, Slab { start: &start, count: &count });
        let stored = stored.map_err(|failure| unreadable_variable(&planned.name, failure))?;
        let values = planned.decoder.decode(&planned.name, stored, values as usize, &mut Vec::new())?;
        let dimensions = planned.dimensions.iter().map(|(name, _)| name.clone()).collect();
        let header = Header { name: planned.name.clone(), dimensions, attributes: Vec::new() };
        let shape = shape.iter().map(|&size| size as u32).collect();
        Ok(Variable { header: header.into(), shape, values: values.into() })
    }

    /// Whether the file's own type and packing hold new values of the variable with this index in the plugin.
    ///
    /// All rows of a split file must get the same answer, so there it goes by the type alone.
    pub fn can_store(&self, index: usize, values: &ArrayRef) -> bool {
        self.plan.selection.variables.iter().find(|(own, _)| *own == index).is_some_and(|(_, planned)| {
            match self.parts() {
                1 => planned.can_store(values),
                _ => planned.decoder.codec().is_none_or(|codec| codec.holds_any(values.data_type())),
            }
        })
    }

    /// The dimensions along which the file takes several rows.
    pub fn split_dimensions(&self) -> Vec<String> {
        self.slabs.cuts().filter(|(_, size, step)| size > step).map(|(name, ..)| name.into()).collect()
    }

    fn read_slab(
        &mut self,
        position: usize,
        Extent { start, count }: &Extent,
        shards: &mut Shards,
        warnings: &mut Vec<Warning>,
    ) -> Result<Decoded, Failure> {
        let (index, ref planned) = self.plan.selection.variables[position];
        let header = self.plan.headers[position].clone();
        let decoded = Slab { start, count: &count[..planned.dimensions.len()] };
        let shape = decoded.count.iter().map(|&size| size as u32).collect();

        if let Some(tiling) = &self.tiling
            && !self.rewritten.contains(&index)
            && let Some(grid) = planned.grid(decoded.count, tiling)
            && let (compression, is_netcdf) = (tiling.compression, self.is_netcdf)
            && let tiler = (Tiler { index, planned, start, grid, compression, is_netcdf })
            && let Some(Tiled { tiles, has_nulls }) = tiler.write(&mut self.file, shards, warnings)?
        {
            let patch = patches::entry_for_tiles(position, has_nulls && tiles.kind.is_integer());
            return Ok(Decoded { variable: Variable { header, shape, values: tiles.into() }, patch });
        }

        let memory_limit = self.file.has_strings(index).then(|| MemoryLimit::for_text(self.limit));
        let stored = self.file.read(index, Slab { start, count });
        drop(memory_limit);
        let stored = stored.map_err(|failure| unreadable_variable(&planned.name, failure))?;
        let values = planned.decoder.decode(&planned.name, stored.clone(), decoded.len(), warnings)?;
        let stored = if self.is_netcdf { planned.decoder.with_unwritten(stored) } else { stored };
        let patch = patches::entry(position, planned, &stored, &values);
        Ok(Decoded { variable: Variable { header, shape, values: values.into() }, patch })
    }

    /// Fails if a row has grown past its limit with this variable.
    fn check_size(&self, bytes: u64, latest: &Variable) -> Result<(), Failure> {
        if bytes <= self.limit {
            return Ok(());
        }
        let content = if latest.values.data_type().is_numeric() { "values" } else { "text" };
        let message =
            format!("with the {content} of {}, a row takes more than {}", latest.name(), ByteSize(self.limit));
        Err(Failure::new(FailureKind::TooLarge, message).hint("use `read.split`, or raise `read.max_dataset_size`"))
    }
}

/// Gives a file's global attributes those of the recipe, and its name. Returns whether one of its own is overwritten.
fn add_recipe_attributes(own: &mut Attributes, added: &Attributes, name: &str, warnings: &mut Vec<Warning>) -> bool {
    drop_repeats(own, "", warnings);
    if let Some(original) = dataset::find(own, SOURCE_FILE).cloned() {
        dataset::set(own, dataset::SOURCE_FILE_ORIGINAL, original);
    }
    let overwrites = added.iter().any(|(name, value)| dataset::find(own, name).is_some_and(|old| old != value));
    added.iter().for_each(|(name, value)| dataset::set(own, name, value.clone()));
    dataset::set(own, SOURCE_FILE, Attribute::text(name));
    overwrites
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
