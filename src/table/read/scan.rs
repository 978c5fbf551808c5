//! Streams the datasets that a query chooses, in table order.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use indexmap::IndexSet;
use lance_table::format::Fragment;
use ndkeep_decode::cf::coordinates_of;
use ndkeep_decode::dataset::Dataset;
use ndkeep_decode::warning::Warning;
use rustc_hash::FxHashMap;

use super::filter::Filter;
use super::portion::Portion;
use super::projection::Projection;
use super::prune::Pruner;
use super::snapshot::{Address, BatchLimits, Snapshot};
use super::{decode, tiles};
use crate::error::{Error, Result};
use crate::runtime::STACK_BYTES;
use crate::table::layout::conform::conform;
use crate::table::layout::names;
use crate::table::layout::names::{ATTRS, DIM_NAMES, DIM_SIZES, ENCODING, GLOBALS, SOURCE, VALUES};
use crate::table::layout::options::TableFormat;
use crate::table::layout::source::{self, Origin};

const FRAGMENTS_AHEAD: usize = 4;

/// Takes datasets one by one, each with its source details if those are read.
type Receiver<'a> = &'a mut dyn FnMut(Dataset, Option<Origin>) -> Result<()>;

/// What to read of a table. By default, that is everything.
#[derive(Clone, Default)]
pub struct Query {
    /// The variables to read.
    pub project: Option<Vec<String>>,
    /// SQL that a dataset must match.
    pub filter: Option<String>,
    /// SQL that a dataset's stats must leave possible.
    pub prune: Option<String>,
    /// The most rows to give.
    pub limit: Option<usize>,
    pub batch_rows: Option<usize>,
    pub batch_bytes: Option<usize>,
}

/// How much of a dataset is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// All that a row has: also its source details.
    WithOrigin,
    /// Everything, and the encoding record.
    WithEncoding,
    Everything,
    /// All of `WithEncoding` but the values.
    Headers,
    /// Shapes and global attributes.
    Outline,
}

/// A query that has been checked against one version, and can be read any number of times.
pub struct Scan {
    snapshot: Snapshot,
    pruner: Option<Pruner>,
    filter: Option<Filter>,
    limit: usize,
    limits: BatchLimits,
    /// The real names of the variables to read.
    pub variables: Vec<String>,
    /// The rows of each fragment that were chosen in place of the query's.
    remembered: Option<Vec<(usize, Vec<u32>)>>,
    pub warnings: Vec<Warning>,
}

impl Scan {
    /// Checks the query's names and SQL. It reads no row yet.
    pub fn new(snapshot: &Snapshot, query: &Query) -> Result<Self> {
        let mut warnings = Vec::new();
        let pruner = match &query.prune {
            Some(text) => Pruner::new(snapshot, text, &mut warnings).map_err(|error| error.context("prune"))?,
            None => None,
        };
        let filter = match &query.filter {
            Some(text) => Some(Filter::new(snapshot, text, &mut warnings).map_err(|error| error.context("filter"))?),
            None => None,
        };
        let defaults = BatchLimits::default();
        let mut scan = Self {
            snapshot: snapshot.clone(),
            pruner,
            filter,
            limit: query.limit.unwrap_or(usize::MAX),
            limits: BatchLimits {
                rows: query.batch_rows.unwrap_or(defaults.rows),
                bytes: query.batch_bytes.unwrap_or(defaults.bytes),
            },
            variables: snapshot.layout.variables().map(String::from).collect(),
            remembered: None,
            warnings,
        };
        if let Some(project) = &query.project {
            for name in project {
                scan.require_variable(name)?;
            }
            let each_once: IndexSet<&String> = project.iter().collect();
            scan.variables = each_once.into_iter().cloned().collect();
        }
        Ok(scan)
    }

    /// The version that is read.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn has_variable(&self, name: &str) -> bool {
        !self.snapshot.layout.columns.positions(name).is_empty()
    }

    fn require_variable(&self, name: &str) -> Result<()> {
        if self.has_variable(name) {
            return Ok(());
        }
        match name.split_once('.') {
            Some((owner, _)) if owner == GLOBALS || self.has_variable(owner) => {
                Err(Error::usage(format!("`{name}` is a part of {owner}, and only whole variables can be chosen"))
                    .hint("name the variable; its attributes and the global ones always come along"))
            }
            _ => Err(self.snapshot.layout.unknown_variable(name)),
        }
    }

    /// The chosen rows in table order, as portions for several threads to read.
    pub fn portions(&self, most_rows: usize) -> Result<Vec<Portion>> {
        let mut portions = Vec::new();
        self.for_each_fragment(|position, _, rows| {
            portions.extend(Portion::divide(&self.snapshot, position, rows, most_rows.min(self.limits.rows))?);
            Ok(())
        })?;
        Ok(portions)
    }

    /// Chooses just these rows, in place of those that the query would.
    pub fn restrict_to(&mut self, addresses: impl Iterator<Item = Address>) {
        let mut by_fragment: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
        for address in addresses {
            by_fragment.entry(address.fragment).or_default().push(address.row);
        }
        let mut chosen = Vec::new();
        for (position, fragment) in self.snapshot.fragments().iter().enumerate() {
            if let Some(mut rows) = by_fragment.remove(&(fragment.id as u32)) {
                rows.sort_unstable();
                chosen.push((position, rows));
            }
        }
        self.remembered = Some(chosen);
    }

    fn for_each_fragment(&self, mut each: impl FnMut(usize, &Fragment, &[u32]) -> Result<()>) -> Result<()> {
        let fragments = self.snapshot.fragments();
        if let Some(remembered) = &self.remembered {
            return remembered.iter().try_for_each(|(position, rows)| each(*position, &fragments[*position], rows));
        }
        let (sender, chosen) = std::sync::mpsc::sync_channel(FRAGMENTS_AHEAD);
        let choose_all = move || {
            let mut remaining = self.limit;
            for fragment in fragments {
                let rows = self.choose(fragment, remaining);
                remaining -= rows.as_ref().map_or(remaining, Vec::len);
                if sender.send(rows).is_err() || remaining == 0 {
                    break;
                }
            }
        };
        // Rows are chosen on another thread, while those of earlier fragments are read.
        std::thread::scope(|scope| {
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, choose_all)?;
            chosen.into_iter().enumerate().try_for_each(|(position, rows)| match rows? {
                rows if rows.is_empty() => Ok(()),
                rows => each(position, &fragments[position], &rows),
            })
        })
    }

    fn choose(&self, fragment: &Fragment, limit: usize) -> Result<Vec<u32>> {
        if limit == 0 {
            return Ok(Vec::new());
        }
        let mut rows = self.snapshot.live_rows(fragment)?;
        if let Some(pruner) = &self.pruner {
            rows = pruner.apply(&self.snapshot, fragment, &rows)?;
        }
        if let Some(filter) = &self.filter {
            rows = filter.apply(&self.snapshot, fragment, &rows)?;
        }
        rows.truncate(limit);
        Ok(rows)
    }

    /// Where the chosen rows are, in table order.
    pub fn addresses(&self) -> Result<Vec<Address>> {
        let mut addresses = Vec::new();
        self.for_each_fragment(|_, fragment, rows| {
            addresses.extend(rows.iter().map(|&row| Address { fragment: fragment.id as u32, row }));
            Ok(())
        })?;
        Ok(addresses)
    }

    /// With `keeps_tiles`, tiles are not decoded into the batches.
    fn projection(&self, detail: Detail, keeps_tiles: bool) -> Projection {
        let has_values = matches!(detail, Detail::WithOrigin | Detail::WithEncoding | Detail::Everything);
        let columns = self.variables.iter().flat_map(|name| self.snapshot.layout.columns.called(name));
        let columns: rustc_hash::FxHashSet<&str> = columns.map(|column| column.field.as_str()).collect();
        self.snapshot.project(|path| match path {
            [GLOBALS, _, ..] => true,
            [SOURCE, _] => detail == Detail::WithOrigin,
            [column, DIM_NAMES | DIM_SIZES, ..] => columns.contains(column),
            [ENCODING, _] => matches!(detail, Detail::WithOrigin | Detail::WithEncoding | Detail::Headers),
            [column, ATTRS, ..] => detail != Detail::Outline && columns.contains(column),
            [column, VALUES, ..] => has_values && columns.contains(column),
            [hidden] => {
                keeps_tiles && has_values && names::owner_of_tiles(hidden).is_some_and(|of| columns.contains(of))
            }
            _ => false,
        })
    }

    /// Hands over each chosen row as a dataset, with its variables in the order of `variables`.
    pub fn for_each_dataset(&self, detail: Detail, mut each: impl FnMut(Dataset) -> Result<()>) -> Result<()> {
        let read = self.reader(detail);
        self.for_each_fragment(|_, fragment, rows| read(fragment, rows, &mut |dataset, _| each(dataset)))
    }

    /// As [`Self::for_each_dataset`], with all that each row has.
    pub fn for_each_with_origin(&self, mut each: impl FnMut(Dataset, Option<Origin>) -> Result<()>) -> Result<()> {
        let read = self.reader(Detail::WithOrigin);
        self.for_each_fragment(|_, fragment, rows| read(fragment, rows, &mut each))
    }

    /// As [`Self::for_each_dataset`], for the rows at these addresses in their order, whatever the query chooses.
    pub fn for_each_at(
        &self,
        addresses: &[Address],
        detail: Detail,
        mut each: impl FnMut(Dataset) -> Result<()>,
    ) -> Result<()> {
        self.read_at(addresses, detail, &mut |dataset, _| each(dataset))
    }

    pub(in crate::table) fn read_at(&self, addresses: &[Address], detail: Detail, each: Receiver) -> Result<()> {
        let read = self.reader(detail);
        for run in addresses.chunk_by(|one, next| one.fragment == next.fragment && one.row < next.row) {
            let fragment = self.snapshot.fragment(run[0].fragment).expect("the addresses are from this version");
            let rows: Vec<u32> = run.iter().map(|address| address.row).collect();
            read(fragment, &rows, each)?;
        }
        Ok(())
    }

    /// Gives a function that hands over some rows of a fragment as datasets.
    fn reader(&self, detail: Detail) -> impl Fn(&Fragment, &[u32], Receiver) -> Result<()> {
        let projection = self.projection(detail, true);
        let order: FxHashMap<&str, usize> = self.variables.iter().map(String::as_str).zip(0..).collect();
        let columns = self.snapshot.layout.columns.all.iter();
        let types: FxHashMap<&str, &DataType> = columns.map(|column| (column.field.as_str(), column.kind())).collect();
        move |fragment, rows, each| {
            self.snapshot.read_stored(fragment, &projection, rows, self.limits, |_, batch| {
                let mut columns: Vec<usize> = (0..batch.num_columns()).collect();
                columns.sort_by_key(|&column| order.get(names::real(batch.schema_ref().field(column))));
                let mut datasets =
                    decode::typed_datasets(&batch.project(&columns)?, |field| decode::plain_type(types[field]))?;
                tiles::attach(&batch, &mut datasets, &self.snapshot.shard_files(fragment))?;
                datasets.into_iter().zip(source::of_rows(&batch)?).try_for_each(|(row, origin)| each(row, origin))
            })
        }
    }

    /// Adds the variables that those of these rows have as their coordinates, bounds or grid mapping.
    pub(super) fn add_coordinates(&mut self, addresses: &[Address]) -> Result<()> {
        let mut all: IndexSet<String> = self.variables.iter().cloned().collect();
        while !self.variables.is_empty() {
            let known = all.len();
            self.for_each_at(addresses, Detail::Headers, |row| {
                let exists = |name: &str| self.has_variable(name);
                for header in row.variables.iter().map(|variable| &variable.header) {
                    all.extend(header.dimensions.iter().filter(|name| exists(name)).cloned());
                    all.extend(coordinates_of(&header.name, &header.attributes, exists));
                }
                all.extend(coordinates_of("", &row.attributes, exists));
                Ok(())
            })?;
            // A coordinate may have bounds of its own.
            self.variables = all.iter().skip(known).cloned().collect();
        }
        self.variables = all.into_iter().collect();
        Ok(())
    }

    /// The schema of [`Self::for_each_batch`]: format 1, without stats and source details.
    pub fn arrow_schema(&self) -> SchemaRef {
        let mut schema = self.projection(Detail::Everything, false).fields;
        schema.metadata = crate::table::layout::schema_metadata(TableFormat::Rows, false);
        for variable in schema.fields.iter_mut().filter(|field| names::is_variable(&field.name)) {
            if let Some(attrs) = variable.child_mut(ATTRS) {
                attrs.nullable = false;
            }
        }
        SchemaRef::new((&schema).into())
    }

    /// Hands over the chosen rows as Arrow batches.
    pub fn for_each_batch(&self, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let schema = self.arrow_schema();
        let projection = self.projection(Detail::Everything, false);
        self.for_each_fragment(|_, fragment, rows| {
            self.snapshot
                .read_stored(fragment, &projection, rows, self.limits, |_, batch| each(conform(&batch, &schema)?))
        })
    }
}
