//! Finds each variable and attribute of a dataset its field, and grows the layout where there is none.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use ndkeep_decode::dataset::{Attributes, Dataset, Header, Variable, type_name};
use ndkeep_decode::failure::{Failure, FailureKind, Warning};
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::table::layout::casting::Span;
use crate::table::layout::{AttributeFields, Column, Layout, casting, names, stats};
use crate::table::read::snapshot::Snapshot;
use crate::table::{Casting, TableOptions, layout};

const MAX_REMEMBERED_HEADERS: usize = 20_000;

/// Positions in the layout, in the order of a dataset's variables and attributes.
pub struct Placement {
    pub globals: Vec<u32>,
    pub variables: Vec<(usize, Arc<[u32]>)>,
}

type PlacedHeader = (Arc<Header>, Arc<[u32]>);

enum Growth {
    Column,
    Attribute(Option<usize>),
    Widened(usize, FieldRef),
}

pub struct Fitter {
    /// Shared with the threads that are writing rows, which keep the state that they started with.
    pub layout: Arc<Layout>,
    base: Option<Snapshot>,
    options: TableOptions,
    leaves: usize,
    growth: Vec<Growth>,
    /// What the columns of integers have been given. Any may come to be of the widest.
    given: FxHashMap<usize, Span>,
    stored: FxHashMap<usize, Span>,
    /// By column and address of the header, which is held so that the address stays its own.
    known_headers: FxHashMap<(usize, usize), PlacedHeader>,
}

pub type Fitted = Result<(Placement, Vec<Warning>), Failure>;

impl Fitter {
    pub fn new(base: Option<&Snapshot>, options: TableOptions) -> Self {
        let layout = base
            .map_or_else(|| Layout { stats: options.stats, ..Layout::default() }.into(), |base| base.layout.clone());
        let (given, stored, known_headers) = Default::default();
        Self {
            leaves: layout.leaves(),
            layout,
            base: base.cloned(),
            options,
            growth: Vec::new(),
            given,
            stored,
            known_headers,
        }
    }

    pub fn base_version(&self) -> Option<u64> {
        self.base.as_ref().map(Snapshot::version)
    }

    /// A state that `undo` can return to.
    pub fn mark(&self) -> usize {
        self.growth.len()
    }

    pub fn undo(&mut self, mark: usize) {
        if mark >= self.growth.len() {
            return;
        }
        let layout = Arc::make_mut(&mut self.layout);
        for growth in self.growth.drain(mark..).rev() {
            match growth {
                Growth::Column => layout.columns.pop(|column| &column.name),
                Growth::Attribute(owner) => attributes_of(layout, owner).pop(|field| names::real(field)),
                Growth::Widened(position, item) => layout.columns.all[position].item = item,
            }
        }
        self.given.retain(|position, _| *position < layout.columns.all.len());
        self.leaves = layout.leaves();
        self.known_headers.clear();
    }

    /// A dataset that does not fit leaves the layout as it was.
    pub fn fit(&mut self, dataset: &Dataset) -> Result<Fitted> {
        let (mark, leaves_before) = (self.mark(), self.leaves);
        let mut placement =
            Placement { globals: self.place_attributes(None, &dataset.attributes), variables: Vec::new() };
        let mut warnings = Vec::new();
        for variable in &dataset.variables {
            match self.place_values(variable, &mut warnings)? {
                Ok(column) => placement.variables.push((column, self.place_header(column, &variable.header))),
                Err(failure) => {
                    self.undo(mark);
                    return Ok(Err(failure));
                }
            }
        }
        if self.leaves > self.options.max_fields.max(leaves_before) {
            let (added, limit) = (self.leaves - leaves_before, self.options.max_fields);
            self.undo(mark);
            let message =
                format!("it would add {added} fields to the table's {leaves_before}, and the limit is {limit}");
            let hint = "raise `table.max_fields`, or choose variables with `read.variables`";
            return Ok(Err(Failure::new(FailureKind::TooLarge, message).hint(hint)));
        }
        for (variable, &(column, _)) in dataset.variables.iter().zip(&placement.variables) {
            if self.layout.columns.all[column].kind().is_integer() {
                let given = self.given.entry(column).or_default();
                *given = stats::widen_span(*given, &variable.values);
            }
        }
        Ok(Ok((placement, warnings)))
    }

    fn place_values(&mut self, variable: &Variable, warnings: &mut Vec<Warning>) -> Result<Result<usize, Failure>> {
        let (name, values) = (variable.name(), variable.values.as_ref());
        let own = casting::column_type(values.data_type());
        let Some(&main) = self.layout.columns.positions(name).first() else {
            return Ok(Ok(self.add_column(names::of_variable(name), name, own)));
        };
        let (rule, kind) = (self.options.casting, self.layout.columns.all[main].kind().clone());
        let same = own == kind || matches!((&own, &kind), (DataType::Timestamp(..), DataType::Timestamp(..)));
        if (same || rule >= Casting::Safe) && casting::holds(&kind, values) {
            return Ok(Ok(main));
        }
        if rule >= Casting::Widen && kind.is_numeric() && own.is_numeric() {
            let span = if casting::is_widest_integer(&kind) { Some(self.span(main)?) } else { None };
            if let Some(wider) = casting::widened(&kind, span, values) {
                let item = &mut Arc::make_mut(&mut self.layout).columns.all[main].item;
                let old = std::mem::replace(item, layout::item_field(wider, self.options.compression));
                self.growth.push(Growth::Widened(main, old));
                return Ok(Ok(main));
            }
        }
        let conflict = format!("{name} is {} in the file and {} in the table", type_name(&own), type_name(&kind));
        if rule < Casting::Rescue {
            let may_widen = rule < Casting::Widen && kind.is_numeric() && own.is_numeric();
            let hint = format!(
                "set `table.casting: {}`, or use `read.drop` or `read.rename` on the variable; if the table has its \
                 type from a faulty file, mend or exclude that one and run with --rebuild",
                if may_widen { "widen" } else { "rescue" }
            );
            return Ok(Err(Failure::new(FailureKind::TypeConflict, conflict).hint(hint)));
        }
        let field = names::of_sibling(&names::of_variable(name), &own);
        warnings.push(Warning::new("sibling", format!("{conflict}, so it is stored in the column {field}")));
        let columns = &self.layout.columns;
        Ok(match columns.positions(name).iter().copied().find(|&position| columns.all[position].field == field) {
            Some(sibling) if casting::holds(columns.all[sibling].kind(), values) => Ok(sibling),
            Some(_) => Err(Failure::new(FailureKind::TypeConflict, conflict).hint("use `read.drop` or `read.rename`")),
            None => Ok(self.add_column(field, name, own)),
        })
    }

    /// What a column of the widest integers holds, stored and given.
    fn span(&mut self, position: usize) -> Result<Span> {
        if !self.stored.contains_key(&position)
            && let Some(base) = &self.base
            && let Some(column) = base.layout.columns.all.get(position)
        {
            self.stored.insert(position, base.integer_span(column)?);
        }
        let [stored, given] =
            [&self.stored, &self.given].map(|spans| spans.get(&position).copied().unwrap_or_default());
        Ok((stored.0.min(given.0), stored.1.max(given.1)))
    }

    fn add_column(&mut self, field: String, name: &str, kind: DataType) -> usize {
        let has_stats = self.layout.stats && stats::covers(&kind);
        let item = layout::item_field(kind, self.options.compression);
        self.push_column(Column { field, name: name.into(), item, attributes: Default::default(), has_stats })
    }

    fn push_column(&mut self, column: Column) -> usize {
        self.leaves += column.leaves();
        self.growth.push(Growth::Column);
        Arc::make_mut(&mut self.layout).columns.push(&column.name.clone(), column)
    }

    fn place_header(&mut self, column: usize, header: &Arc<Header>) -> Arc<[u32]> {
        let identity = (column, Arc::as_ptr(header) as usize);
        if let Some((_, places)) = self.known_headers.get(&identity) {
            return places.clone();
        }
        if self.known_headers.len() >= MAX_REMEMBERED_HEADERS {
            self.known_headers.clear();
        }
        let places: Arc<[u32]> = self.place_attributes(Some(column), &header.attributes).into();
        self.known_headers.insert(identity, (header.clone(), places.clone()));
        places
    }

    fn attributes(&self, owner: Option<usize>) -> &AttributeFields {
        owner.map_or(&self.layout.globals, |column| &self.layout.columns.all[column].attributes)
    }

    fn place_attributes(&mut self, owner: Option<usize>, attributes: &Attributes) -> Vec<u32> {
        let mut places = Vec::with_capacity(attributes.len());
        for (name, value) in attributes {
            let known = self.attributes(owner);
            let holds = |&position: &usize| casting::holds_attribute(known.all[position].data_type(), value);
            let (found, is_first) =
                (known.positions(name).iter().copied().find(holds), known.positions(name).is_empty());
            places.push(found.unwrap_or_else(|| {
                let (plain, kind) = (names::of_attribute(name), casting::attribute_type(value));
                let stored = if is_first { plain } else { names::of_sibling(&plain, &kind) };
                self.push_attribute(owner, names::field(&stored, name, kind).into())
            }) as u32);
        }
        places
    }

    fn push_attribute(&mut self, owner: Option<usize>, field: FieldRef) -> usize {
        self.leaves += 1;
        self.growth.push(Growth::Attribute(owner));
        attributes_of(Arc::make_mut(&mut self.layout), owner).push(names::real(&field), field.clone())
    }

    /// Takes on the fields of rows that are already written, unless one of them is known with another type.
    pub fn adopt(&mut self, written: &Layout) -> bool {
        let (mark, limit) = (self.mark(), self.options.max_fields.max(self.leaves));
        let agrees = written.stats == self.layout.stats
            && self.adopt_attributes(None, &written.globals)
            && written.columns.all.iter().all(|column| self.adopt_column(column))
            && self.leaves <= limit;
        if !agrees {
            self.undo(mark);
        }
        agrees
    }

    fn adopt_column(&mut self, column: &Column) -> bool {
        let known = &self.layout.columns;
        match known.positions(&column.name).iter().copied().find(|&position| known.all[position].field == column.field)
        {
            Some(position) => {
                (known.all[position].kind(), known.all[position].has_stats) == (column.kind(), column.has_stats)
                    && self.adopt_attributes(Some(position), &column.attributes)
            }
            // A sibling must not come before the column that it is a sibling of.
            None if known.positions(&column.name).is_empty() && column.field.contains("%:") => false,
            None => {
                self.push_column(column.clone());
                true
            }
        }
    }

    fn adopt_attributes(&mut self, owner: Option<usize>, written: &AttributeFields) -> bool {
        for field in &written.all {
            let known = self.attributes(owner).called(names::real(field)).find(|known| known.name() == field.name());
            match known.map(|known| known.data_type().equals_datatype(field.data_type())) {
                Some(false) => return false,
                Some(true) => {}
                None => drop(self.push_attribute(owner, field.clone())),
            }
        }
        true
    }
}

fn attributes_of(layout: &mut Layout, owner: Option<usize>) -> &mut AttributeFields {
    match owner {
        Some(column) => &mut layout.columns.all[column].attributes,
        None => &mut layout.globals,
    }
}
