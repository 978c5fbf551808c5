//! Makes one row of `datasets` from the rows of a split file.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, RecordBatch, RecordBatchOptions, StructArray, UInt64Array,
    make_comparator,
};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{Int64Type, SchemaRef};
use indexmap::IndexMap;

use super::summary::{DIMS, MAX, MIN, SHAPE};
use crate::error::Result;
use crate::query::columns::Offsets;
use crate::table::Portion;

/// Rows that are parts of files.
#[derive(Default)]
pub struct SplitRows {
    batches: Vec<RecordBatch>,
    /// For each row of the batches.
    keys: Vec<String>,
    offsets: Vec<Vec<(String, i64)>>,
}

impl SplitRows {
    /// The rows of a portion's batch that `is_split` marks.
    pub fn of(batch: &RecordBatch, is_split: &BooleanArray, portion: &Portion, offsets: &Offsets) -> Result<Self> {
        let rows = || is_split.values().set_indices();
        let owned = |row| offsets.of_row(row).map(|(dimension, offset)| (dimension.into(), offset)).collect();
        Ok(Self {
            batches: vec![arrow::compute::filter_record_batch(batch, is_split)?],
            keys: portion.part(rows()).labels()?,
            offsets: rows().map(owned).collect(),
        })
    }

    pub fn extend(&mut self, more: Self) {
        self.batches.extend(more.batches);
        self.keys.extend(more.keys);
        self.offsets.extend(more.offsets);
    }

    /// A row for each file. Only the summaries of variables differ between the rows of one.
    pub fn join(&self, schema: &SchemaRef, is_summary: &[bool]) -> Result<RecordBatch> {
        let mut files: IndexMap<&str, Vec<usize>> = IndexMap::new();
        for (row, key) in self.keys.iter().enumerate() {
            files.entry(key).or_default().push(row);
        }
        let files: Vec<Vec<usize>> = files.into_values().collect();
        let all = arrow::compute::concat_batches(schema, &self.batches)?;
        let columns = all.columns().iter().zip(is_summary).map(|(column, is_summary)| match is_summary {
            true => self.join_summaries(column.as_struct(), &files),
            false => pick(column, &files, |rows| rows[0]),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(files.len()));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?)
    }

    fn join_summaries(&self, summaries: &StructArray, files: &[Vec<usize>]) -> Result<ArrayRef> {
        let part = |(name, part): (&str, &ArrayRef)| match name {
            MIN | MAX => {
                let order = make_comparator(part, part, SortOptions { descending: name == MAX, nulls_first: false })?;
                pick(part, files, |rows| rows.iter().copied().min_by(|&left, &right| order(left, right)).unwrap_or(0))
            }
            SHAPE => {
                let shapes = files.iter().map(|rows| self.whole_shape(summaries, rows));
                Ok(Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(shapes)) as ArrayRef)
            }
            _ => pick(part, files, |rows| rows[0]),
        };
        let parts = summaries.column_names().into_iter().zip(summaries.columns()).map(part).collect::<Result<_>>()?;
        let present = files.iter().map(|rows| summaries.is_valid(rows[0])).collect();
        Ok(Arc::new(StructArray::try_new(summaries.fields().clone(), parts, Some(present))?))
    }

    fn whole_shape(&self, summaries: &StructArray, rows: &[usize]) -> Option<Vec<Option<i64>>> {
        let list = |name, row| Some(summaries.column_by_name(name)?.as_list::<i32>().value(row));
        let dimensions = list(DIMS, rows[0]).filter(|_| summaries.is_valid(rows[0]))?;
        let size_along = |(axis, dimension): (usize, Option<&str>)| {
            let start = |row: usize| {
                self.offsets[row].iter().find(|(split, _)| Some(split.as_str()) == dimension).map_or(0, |at| at.1)
            };
            let size = |row: usize| list(SHAPE, row)?.as_primitive::<Int64Type>().values().get(axis).copied();
            let end = rows.iter().filter_map(|&row| Some(start(row) + size(row)?)).max()?;
            Some(end - rows.iter().map(|&row| start(row)).min()?)
        };
        Some(dimensions.as_string::<i32>().iter().enumerate().map(size_along).collect())
    }
}

/// The value of one row of each file.
fn pick(values: &ArrayRef, files: &[Vec<usize>], choose: impl Fn(&[usize]) -> usize) -> Result<ArrayRef> {
    Ok(take(values, &UInt64Array::from_iter_values(files.iter().map(|rows| choose(rows) as u64)), None)?)
}
