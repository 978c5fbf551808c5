//! Judges the decoded size of rows by their shapes, because compressed sizes say little.

use arrow::array::{Array, AsArray};
use arrow::datatypes::UInt32Type;
use lance_core::datatypes::Field as LanceField;
use lance_table::format::Fragment;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Snapshot;
use super::data_file::Paging;
use super::names::{self, DIM_SIZES, VALUES};
use super::snapshot::{BatchLimits, Projection};
use crate::error::Result;

/// What a text is taken to need, as its length is not known before it is read.
const TEXT_BYTES: usize = 24;
const FIELD_BYTES: usize = 16;
/// Limits for rows that are encoded at once. Lance needs about 24 more bytes a value for the variable in hand.
const AT_ONCE_BYTES: usize = 512 << 20;
const AT_ONCE_VALUES: usize = 16 << 20;

/// What a set of rows holds.
#[derive(Clone, Default)]
pub struct Census {
    rows: usize,
    fields: FxHashSet<i32>,
    value_bytes: usize,
    variables: FxHashMap<String, Share>,
}

#[derive(Clone, Copy, Default)]
struct Share {
    rows: usize,
    values: usize,
}

impl Census {
    pub fn join(mut self, other: &Self) -> Self {
        self.rows += other.rows;
        self.fields.extend(&other.fields);
        self.value_bytes += other.value_bytes;
        for (name, more) in &other.variables {
            let share = self.variables.entry(name.clone()).or_default();
            (share.rows, share.values) = (share.rows + more.rows, share.values + more.values);
        }
        self
    }

    fn is_uneven(&self) -> bool {
        self.variables.values().any(|share| share.rows < self.rows)
    }

    fn bytes(&self) -> usize {
        self.value_bytes + FIELD_BYTES * self.fields.len() * self.rows
    }

    pub fn fits_one_file(&self) -> bool {
        !self.is_uneven()
            || self.bytes() <= AT_ONCE_BYTES && self.variables.values().all(|share| share.values <= AT_ONCE_VALUES)
    }

    /// Only another writer's fragment is far past the limit, and that one must not exhaust memory.
    pub fn paging(&self) -> Paging {
        if self.is_uneven() && self.bytes() <= 2 * AT_ONCE_BYTES { Paging::AtOnce } else { Paging::Streamed }
    }
}

impl Snapshot {
    pub(super) fn census(&self, fragment: &Fragment, projection: &Projection, rows: &[u32]) -> Result<Census> {
        let stored = projection.within([fragment]);
        let fields = stored.fields.fields_pre_order().map(|field| field.id).collect();
        let mut census = Census { rows: rows.len(), fields, ..Census::default() };
        self.for_each_variable(fragment, &stored, rows, |name, width, counts| {
            let values: usize = counts.iter().map(|(_, count)| count).sum();
            census.value_bytes += values * width;
            if !counts.is_empty() {
                census.variables.insert(name.into(), Share { rows: counts.len(), values });
            }
        })?;
        Ok(census)
    }

    pub(super) fn batch_lengths(
        &self,
        fragment: &Fragment,
        stored: &Projection,
        rows: &[u32],
        limits: BatchLimits,
    ) -> Result<Vec<usize>> {
        let mut bytes = vec![FIELD_BYTES * stored.fields.fields_pre_order().count(); rows.len()];
        if rows.len() > 1 {
            self.for_each_variable(fragment, stored, rows, |_, width, counts| {
                counts.iter().for_each(|&(row, count)| bytes[row] += count * width);
            })?;
        }
        let (mut lengths, mut filled) = (Vec::new(), 0);
        for row_bytes in bytes {
            filled += row_bytes;
            match lengths.last_mut() {
                Some(length) if *length < limits.rows && filled <= limits.bytes.min(1 << 30) => *length += 1,
                _ => {
                    lengths.push(1);
                    filled = row_bytes;
                }
            }
        }
        Ok(lengths)
    }

    /// Hands over a column's name, the bytes of one value, and the position and count of each row that has values.
    fn for_each_variable(
        &self,
        fragment: &Fragment,
        stored: &Projection,
        rows: &[u32],
        mut each: impl FnMut(&str, usize, &[(usize, usize)]),
    ) -> Result<()> {
        let width = |field: &LanceField| {
            let item = field.child(VALUES).filter(|_| names::is_variable(&field.name))?.children.first()?;
            Some((field.name.clone(), item.data_type().primitive_width().unwrap_or(TEXT_BYTES)))
        };
        let widths: FxHashMap<String, usize> = stored.fields.fields.iter().filter_map(width).collect();
        if widths.is_empty() || rows.is_empty() {
            return Ok(());
        }
        let shapes = self.project(|path| path.get(1) == Some(&DIM_SIZES) && widths.contains_key(path[0]));
        let shapes = self.take(fragment, &shapes.within([fragment]), rows)?;
        for (field, column) in shapes.schema_ref().fields().iter().zip(shapes.columns()) {
            let lists = column.as_struct().column(0).as_list::<i32>();
            let sizes = lists.values().as_primitive::<UInt32Type>().values();
            let present = lists.value_offsets().windows(2).enumerate().filter(|(row, _)| column.is_valid(*row));
            let count = |(row, ends): (usize, &[i32])| {
                // No list is longer than a u32, whatever a damaged shape says, so sums of these cannot overflow.
                let shape = &sizes[ends[0] as usize..ends[1] as usize];
                (row, shape.iter().fold(1u32, |all, &size| all.saturating_mul(size)) as usize)
            };
            each(field.name(), widths[field.name()], &present.map(count).collect::<Vec<_>>());
        }
        Ok(())
    }
}
