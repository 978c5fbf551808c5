//! Judges the decoded size of rows by their shapes and their long text, because compressed sizes say little.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, UInt32Type};
use lance_core::datatypes::Field as LanceField;
use lance_table::format::Fragment;
use rustc_hash::{FxHashMap, FxHashSet};

use super::projection::Projection;
use super::snapshot::{BatchLimits, Snapshot};
use crate::error::Result;
use crate::table::layout::long_text::{ORDINARY_BYTES, Stretch, bytes_per_row};
use crate::table::layout::names::{DIM_SIZES, VALUES};
use crate::table::layout::{names, records};

/// What a text is taken to need, as its length is not known before it is read.
const TEXT_BYTES: usize = 24;
const FIELD_BYTES: usize = 16;
/// Limits for rows that are encoded at once. Lance needs about 24 more bytes a value for the variable in hand.
const AT_ONCE_BYTES: usize = 512 << 20;
const AT_ONCE_VALUES: usize = 16 << 20;
/// Other readers may take a fragment as one batch, in which Arrow counts a field's values and text in 31 bits.
const MAX_FIELD_ITEMS: usize = 1 << 30;
const MAX_LONG_TEXT_BYTES: usize = 512 << 20;

/// About how much some rows take in memory. It decides which fragments may be merged, and how they are written.
#[derive(Clone, Default)]
pub struct DecodedSize {
    rows: usize,
    fields: FxHashSet<i32>,
    pub long_text_bytes: usize,
    variables: FxHashMap<String, VariableSize>,
}

/// How many of those rows have one variable, and how many values it has in them.
#[derive(Clone, Copy, Default)]
struct VariableSize {
    rows: usize,
    values: usize,
    bytes: usize,
    is_text: bool,
}

impl DecodedSize {
    /// The size of these rows and others together.
    pub fn join(mut self, other: &Self) -> Self {
        self.rows += other.rows;
        self.fields.extend(&other.fields);
        self.long_text_bytes += other.long_text_bytes;
        for (name, more) in &other.variables {
            let variable = self.variables.entry(name.clone()).or_default();
            variable.rows += more.rows;
            variable.values += more.values;
            variable.bytes += more.bytes;
            variable.is_text = more.is_text;
        }
        self
    }

    /// Whether some variable is absent from some of the rows.
    fn is_uneven(&self) -> bool {
        self.variables.values().any(|variable| variable.rows < self.rows)
    }

    /// The size of all fields together.
    pub fn bytes(&self) -> usize {
        let value_bytes: usize = self.variables.values().map(|variable| variable.bytes).sum();
        value_bytes + self.long_text_bytes + FIELD_BYTES * self.fields.len() * self.rows
    }

    /// The size of the leaf field at a path of stored names. Where the long text is, is not known, so each has a share.
    pub fn bytes_of_leaf(&self, path: &[&str]) -> usize {
        let variable = self.variables.get(path[0]).filter(|_| path.get(1) == Some(&VALUES));
        let long_text_bytes = self.long_text_bytes / self.fields.len().max(1);
        variable.map_or(0, |variable| variable.bytes) + long_text_bytes + FIELD_BYTES * self.rows
    }

    /// Whether the rows may become one fragment, which we can write and every reader can read.
    pub fn fits_one_file(&self) -> bool {
        let items =
            |variable: &VariableSize| if variable.is_text { variable.values * ORDINARY_BYTES } else { variable.values };
        let fits_one_batch = self.long_text_bytes <= MAX_LONG_TEXT_BYTES
            && self.variables.values().all(|variable| items(variable) <= MAX_FIELD_ITEMS);
        let fits_in_memory =
            self.bytes() <= AT_ONCE_BYTES && self.variables.values().all(|variable| variable.values <= AT_ONCE_VALUES);
        fits_one_batch && (fits_in_memory || !self.is_uneven())
    }

    /// Whether the rows must be encoded at once, so that Lance can read across their pages.
    ///
    /// Only another writer's fragment is far past the limit for that, and that one must not exhaust memory.
    pub fn needs_encoding_at_once(&self) -> bool {
        self.is_uneven() && self.bytes() <= 2 * AT_ONCE_BYTES
    }
}

fn value_width(kind: &DataType) -> Option<usize> {
    if *kind == DataType::Boolean { Some(1) } else { kind.primitive_width() }
}

/// The most long text that a row adds to a batch. A stretch counts whole, with the first of its rows.
fn long_text_joining(files: &[&[Stretch]], previous_row: Option<u32>, row: u32) -> usize {
    let in_file = |stretches: &&[Stretch]| {
        let position_of = |row| stretches.partition_point(|stretch| stretch.end <= row);
        let position = position_of(row);
        let is_counted = previous_row.map(position_of) == Some(position);
        stretches.get(position).filter(|_| !is_counted).map_or(0, |stretch| stretch.bytes)
    };
    files.iter().map(in_file).sum()
}

impl Snapshot {
    /// Estimates the size of some of a fragment's rows and fields, by reading only their shapes.
    pub(in crate::table) fn decoded_size(
        &self,
        fragment: &Fragment,
        projection: &Projection,
        rows: &[u32],
    ) -> Result<DecodedSize> {
        let stored = projection.within([fragment]);
        let fields = stored.fields.fields_pre_order().map(|field| field.id).collect();
        let long_text_bytes = self.long_text(fragment).into_iter().flatten().map(|stretch| stretch.bytes).sum();
        let mut size = DecodedSize { rows: rows.len(), fields, long_text_bytes, ..DecodedSize::default() };
        self.for_each_variable(fragment, &stored, rows, |name, width, counts| {
            let values: usize = counts.iter().map(|(_, count)| count).sum();
            let bytes = values * width.unwrap_or(TEXT_BYTES);
            if !counts.is_empty() {
                size.variables
                    .insert(name.into(), VariableSize { rows: counts.len(), values, bytes, is_text: width.is_none() });
            }
        })?;
        Ok(size)
    }

    /// Divides rows into batches that keep within the limits, and gives the number of rows in each.
    pub(in crate::table) fn batch_lengths(
        &self,
        fragment: &Fragment,
        stored: &Projection,
        rows: &[u32],
        limits: BatchLimits,
    ) -> Result<Vec<usize>> {
        let mut bytes = vec![FIELD_BYTES * stored.fields.fields_pre_order().count(); rows.len()];
        if rows.len() > 1 {
            self.for_each_variable(fragment, stored, rows, |_, width, counts| {
                for &(row, count) in counts {
                    bytes[row] += count * width.unwrap_or(TEXT_BYTES);
                }
            })?;
        }
        let long_text = self.long_text(fragment);
        let mut lengths = Vec::new();
        let mut filled = 0;
        let mut previous = None;
        for (&row, row_bytes) in rows.iter().zip(bytes) {
            filled += row_bytes + long_text_joining(&long_text, previous.replace(row), row);
            match lengths.last_mut() {
                Some(length) if *length < limits.rows && filled <= limits.bytes.min(1 << 30) => *length += 1,
                _ => {
                    lengths.push(1);
                    filled = row_bytes + long_text_joining(&long_text, None, row);
                }
            }
        }
        Ok(lengths)
    }

    /// The stretches of long text in each of a fragment's files that has a record.
    fn long_text(&self, fragment: &Fragment) -> Vec<&[Stretch]> {
        let known = records::data_files(fragment).filter_map(|file| self.records().get(&file.path));
        known.map(|record| record.long_text.as_slice()).collect()
    }

    /// Whether `decoded_size` counts a fragment's long text. For one from another writer, it cannot.
    pub(in crate::table) fn is_long_text_known(&self, fragment: &Fragment) -> bool {
        records::data_files(fragment).all(|file| self.records().contains_key(&file.path))
    }

    /// Finds the bytes of a fragment's long text by reading it.
    pub(in crate::table) fn measure_long_text(&self, fragment: &Fragment) -> Result<usize> {
        let columns = self.layout.columns.all.iter();
        let text_columns: Vec<_> = columns.filter(|column| column.kind().primitive_width().is_none()).collect();
        let projection = self.project(|path| {
            let is_values = names::is_variable(path[0]) && path.get(1) == Some(&VALUES);
            !is_values || text_columns.iter().any(|column| column.field == path[0])
        });
        let mut bytes = 0;
        self.read_stored(fragment, &projection, &self.live_rows(fragment)?, BatchLimits::default(), |_, batch| {
            bytes += bytes_per_row(&batch).iter().sum::<usize>();
            Ok(())
        })?;
        Ok(bytes)
    }

    /// Hands over a column's name, the bytes of one value unless it is text, and the position and count of each
    /// row that has values. Tiles count only where they will be decoded into the batch.
    fn for_each_variable(
        &self,
        fragment: &Fragment,
        stored: &Projection,
        rows: &[u32],
        mut each: impl FnMut(&str, Option<usize>, &[(usize, usize)]),
    ) -> Result<()> {
        let width = |field: &LanceField| {
            let item = field.child(VALUES).filter(|_| names::is_variable(&field.name))?.children.first()?;
            Some((field.name.clone(), value_width(&item.data_type())))
        };
        let widths: FxHashMap<String, Option<usize>> = stored.fields.fields.iter().filter_map(width).collect();
        if widths.is_empty() || rows.is_empty() {
            return Ok(());
        }
        let shapes = self.project(|path| path.get(1) == Some(&DIM_SIZES) && widths.contains_key(path[0]));
        let shapes = self.take(fragment, &shapes.within([fragment]), rows)?;
        let descriptions = self.descriptions(fragment, stored, rows)?;
        for (field, column) in shapes.schema_ref().fields().iter().zip(shapes.columns()) {
            let lists = column.as_struct().column(0).as_list::<i32>();
            let sizes = lists.values().as_primitive::<UInt32Type>().values();
            let present = lists.value_offsets().windows(2).enumerate().filter(|(row, _)| column.is_valid(*row));
            let tiled = descriptions.column_by_name(&names::of_tiles(field.name())[0]);
            let count = |(row, ends): (usize, &[i32])| {
                if tiled.is_some_and(|descriptions| descriptions.is_valid(row)) {
                    return (row, 0);
                }
                // No list is longer than a u32, whatever a damaged shape says, so sums of these cannot overflow.
                let shape = &sizes[ends[0] as usize..ends[1] as usize];
                (row, shape.iter().fold(1u32, |all, &size| all.saturating_mul(size)) as usize)
            };
            each(field.name(), widths[field.name()], &present.map(count).collect::<Vec<_>>());
        }
        Ok(())
    }
}
