//! Finds the tiles of rows. It is the only place where reading tells the two formats apart.
//!
//! In its row, a tiled variable has an empty list of values. Who projects its hidden columns too gets the row as it is
//! stored, and can [`attach`] tiles that are decoded when they are used. For all others, the list is filled.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use lance_table::format::Fragment;
use ndkeep_decode::dataset::{Dataset, Values};
use ndkeep_decode::tiles::{Description, Shard, Source, Tiles};

use super::projection::Projection;
use super::shards::ShardFile;
use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::table::layout::names::VALUES;
use crate::table::layout::options::TableFormat;
use crate::table::layout::{child, names, tiles};

/// Gives the data file with the shards of a variable's column.
pub type Locate<'a> = &'a dyn Fn(&Field) -> Result<Arc<dyn Source>>;

/// The shard that each row has in a variable's column.
pub fn shards(batch: &RecordBatch, column: &Field, locate: Locate) -> Result<Vec<Option<Shard>>> {
    let tiles = in_batch(batch, column, locate)?.unwrap_or_else(|| vec![None; batch.num_rows()]);
    Ok(tiles.into_iter().map(|tiles| Some(tiles?.shard)).collect())
}

/// The tiles that each row has in a variable's column. `None` if the batch has none.
fn in_batch(batch: &RecordBatch, column: &Field, locate: Locate) -> Result<Option<Vec<Option<Tiles>>>> {
    let [Some(texts), Some(places)] = names::of_tiles(column.name()).map(|name| batch.column_by_name(&name)) else {
        return Ok(None);
    };
    let Some(DataType::List(item)) = child(column, VALUES).map(|lists| lists.data_type()) else { return Ok(None) };
    if texts.null_count() == texts.len() {
        return Ok(None);
    }
    let source = locate(column)?;
    let mut all = Vec::with_capacity(batch.num_rows());
    let mut latest: Option<Arc<Description>> = None;
    for (row, text) in texts.as_string::<i32>().iter().enumerate() {
        let Some(text) = text else {
            all.push(None);
            continue;
        };
        let description = latest.filter(|known| known.json == text).or_else(|| Description::parse(text).map(Arc::new));
        let description = description.ok_or_else(|| source.damaged("the description of its tiles is wrong"))?;
        latest = Some(description.clone());
        let (start, size) =
            tiles::place_of(places, row).ok_or_else(|| source.damaged("its tiles are not in the file"))?;
        let shard = Shard { source: source.clone(), start, size };
        all.push(Some(Tiles { description, shard, kind: item.data_type().clone(), extremes: None }));
    }
    Ok(Some(all))
}

/// Gives the datasets of a batch their tiles.
pub fn attach(batch: &RecordBatch, datasets: &mut [Dataset], locate: Locate) -> Result<()> {
    let schema = batch.schema_ref();
    let tiled = schema.fields().iter().filter_map(|hidden| names::owner_of_shards(hidden.name()));
    for (_, column) in tiled.filter_map(|name| schema.column_with_name(name)) {
        for (dataset, tiles) in datasets.iter_mut().zip(in_batch(batch, column, locate)?.into_iter().flatten()) {
            let Some(tiles) = tiles else { continue };
            let is_its_shape =
                |shape: &[u32]| shape.iter().map(|&size| size as usize).eq(tiles.description.grid.shape.clone());
            match dataset.variables.iter_mut().find(|variable| variable.name() == names::real(column)) {
                Some(variable) if is_its_shape(&variable.shape) => variable.values = tiles.into(),
                _ => return Err(tiles.shard.source.damaged("its tiles do not have the shape that it states").into()),
            }
        }
    }
    Ok(())
}

impl Snapshot {
    /// Finds the data files with a fragment's shards.
    pub(in crate::table) fn shard_files(&self, fragment: &Fragment) -> impl Fn(&Field) -> Result<Arc<dyn Source>> {
        move |column| {
            let [_, shards] = names::of_tiles(column.name());
            let field = self.dataset.schema().fields.iter().find(|field| field.name == shards);
            let file = fragment.files.iter().find(|file| field.is_some_and(|field| file.fields.contains(&field.id)));
            let variable = names::real(column);
            let file = file.filter(|file| file.base_id.is_none()).ok_or_else(|| {
                Error::stopped(format!("the tiles of {variable} are in another table's folder, as in a clone"))
                    .hint("read that table")
            })?;
            let path = format!("data/{}", file.path);
            Ok(Arc::new(ShardFile { store: self.store.clone(), path, variable: variable.into() }))
        }
    }

    /// The tiles that these rows have in the column of this name. `None` if their fragment has none there.
    pub(super) fn tiles(&self, fragment: &Fragment, column: &str, rows: &[u32]) -> Result<Option<Vec<Option<Tiles>>>> {
        if self.layout.format == TableFormat::Rows {
            return Ok(None);
        }
        let hidden = self.project(|path| names::owner_of_tiles(path[0]) == Some(column)).within([fragment]);
        if hidden.is_empty() {
            return Ok(None);
        }
        let values = self.project(|path| path.starts_with(&[column, VALUES]));
        in_batch(&self.take(fragment, &hidden, rows)?, values.schema.field(0), &self.shard_files(fragment))
    }

    /// Those descriptions of these rows that are projected. A row without one has no tiles in that column.
    pub(super) fn descriptions(&self, fragment: &Fragment, stored: &Projection, rows: &[u32]) -> Result<RecordBatch> {
        let is_description =
            |name: &str| names::owner_of_tiles(name).is_some() && names::owner_of_shards(name).is_none();
        self.take(fragment, &Projection::select(&stored.fields, |path, _| is_description(path[0])), rows)
    }

    /// Decodes the tiles of these rows into their lists, unless the batch has their hidden columns.
    pub(super) fn fill_lists(&self, fragment: &Fragment, rows: &[u32], batch: RecordBatch) -> Result<RecordBatch> {
        if self.layout.format == TableFormat::Rows {
            return Ok(batch);
        }
        let mut columns = batch.columns().to_vec();
        for (field, column) in batch.schema_ref().fields().iter().zip(&mut columns) {
            let has_lists = names::is_variable(field.name()) && child(field, VALUES).is_some();
            if has_lists
                && batch.column_by_name(&names::of_tiles(field.name())[0]).is_none()
                && let Some(tiles) = self.tiles(fragment, field.name(), rows)?
            {
                *column = with_values(column.as_struct(), tiles)?;
            }
        }
        Ok(if columns.is_empty() { batch } else { RecordBatch::try_new(batch.schema(), columns)? })
    }
}

fn with_values(variable: &StructArray, tiles: Vec<Option<Tiles>>) -> Result<ArrayRef> {
    let (fields, mut parts, nulls) = variable.clone().into_parts();
    let (position, _) = fields.find(VALUES).expect("projected");
    let lists = parts[position].as_list::<i32>().clone();
    let of_row =
        |(row, tiles): (usize, Option<Tiles>)| tiles.map_or_else(|| lists.value(row).into(), Values::from).whole();
    let rows: Vec<ArrayRef> = tiles.into_iter().enumerate().map(of_row).collect::<std::io::Result<_>>()?;
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|values| values.len()));
    let values = arrow::compute::concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    let (item, _, _, list_nulls) = lists.into_parts();
    parts[position] = Arc::new(ListArray::try_new(item, offsets, values, list_nulls)?);
    Ok(Arc::new(StructArray::try_new(fields, parts, nulls)?))
}
