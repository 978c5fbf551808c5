//! Finds each variable and attribute of a dataset its field, and grows the layout where there is none.

use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::{DataType, FieldRef};
use ndkeep_decode::dataset::{Attribute, Attributes, Dataset, Header, Variable, type_name};
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::{Warning, WarningKind};
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::table::layout;
use crate::table::layout::casting::Span;
use crate::table::layout::options::{Casting, TableOptions};
use crate::table::layout::{AttributeFields, Column, Layout, casting, names, stats};
use crate::table::read::snapshot::Snapshot;

const MAX_REMEMBERED_HEADERS: usize = 20_000;

/// Where a dataset goes: positions in the layout, in the order of its variables and attributes.
pub struct Placement {
    pub globals: Vec<u32>,
    /// For each variable its column, and the positions of its attributes there.
    pub variables: Vec<(usize, Arc<[u32]>)>,
}

/// Whether a dataset fits the table's types: with these warnings, or not at all for this reason.
pub type FitResult = Result<Vec<Warning>, Failure>;

/// Whose attributes are meant.
#[derive(Clone, Copy)]
enum Owner {
    Dataset,
    /// The variable in the column at this position.
    Column(usize),
}

type PlacedHeader = (Arc<Header>, Arc<[u32]>);

/// One change to the layout, with what it takes to undo it.
enum Growth {
    Column,
    Attribute(Owner),
    Widened { column: usize, old_item: FieldRef },
}

/// The layout that a table would have with the datasets so far.
pub struct Fitter {
    /// Shared with the threads that are writing rows, which keep the state that they started with.
    pub layout: Arc<Layout>,
    /// The version that the layout started from.
    base: Option<Snapshot>,
    options: TableOptions,
    leaves: usize,
    growth: Vec<Growth>,
    /// The latest ticket, and the length of `growth` before its first row.
    latest_ticket: Option<(usize, usize)>,
    /// The span of the new values in each column of integers, since any may be widened to 64 bits and then further.
    new_spans: FxHashMap<usize, Span>,
    /// The span of the values in `base`, for the columns that it has been read for.
    stored_spans: FxHashMap<usize, Span>,
    /// By column and address of the header, which is held so that the address stays its own.
    known_headers: FxHashMap<(usize, usize), PlacedHeader>,
}

/// As [`FitResult`], and with the dataset's place.
pub type PlacementResult = Result<(Placement, Vec<Warning>), Failure>;

impl Fitter {
    /// Starts from the layout of a version, or from an empty one.
    pub fn new(base: Option<&Snapshot>, options: &TableOptions) -> Self {
        let layout = match base {
            Some(base) => base.layout.clone(),
            None => Arc::new(Layout {
                stats: options.stats,
                format: options.format.unwrap_or_default(),
                ..Layout::default()
            }),
        };
        Self {
            leaves: layout.leaves(),
            layout,
            base: base.cloned(),
            options: options.clone(),
            growth: Vec::new(),
            latest_ticket: None,
            new_spans: FxHashMap::default(),
            stored_spans: FxHashMap::default(),
            known_headers: FxHashMap::default(),
        }
    }

    /// The version that the layout started from.
    pub fn base_version(&self) -> Option<u64> {
        self.base.as_ref().map(Snapshot::version)
    }

    /// As [`Self::fit`], for a row of the file with this ticket. The rows of one file come together.
    pub fn fit_for(&mut self, ticket: usize, dataset: &Dataset) -> Result<PlacementResult> {
        if self.latest_ticket.is_none_or(|(latest, _)| latest != ticket) {
            self.latest_ticket = Some((ticket, self.mark()));
        }
        self.fit(dataset)
    }

    /// Takes back the fields that a file has brought, if it was the latest. Returns whether it was.
    pub fn withdraw(&mut self, ticket: usize) -> bool {
        let Some((_, mark)) = self.latest_ticket.take_if(|(latest, _)| *latest == ticket) else { return false };
        self.undo(mark);
        true
    }

    /// Makes the fields so far final, so that [`Self::withdraw`] leaves them.
    pub fn keep_fields(&mut self) {
        self.latest_ticket = None;
    }

    /// A state that `undo` can return to.
    fn mark(&self) -> usize {
        self.growth.len()
    }

    fn undo(&mut self, mark: usize) {
        if mark >= self.growth.len() {
            return;
        }
        let layout = Arc::make_mut(&mut self.layout);
        for growth in self.growth.drain(mark..).rev() {
            match growth {
                Growth::Column => layout.columns.pop(|column| &column.name),
                Growth::Attribute(owner) => attributes_of(layout, owner).pop(|field| names::real(field)),
                Growth::Widened { column, old_item } => layout.columns.all[column].item = old_item,
            }
        }
        self.new_spans.retain(|position, _| *position < layout.columns.all.len());
        self.leaves = layout.leaves();
        self.known_headers.clear();
    }

    /// Finds a dataset its place. One that does not fit leaves the layout as it was.
    pub fn fit(&mut self, dataset: &Dataset) -> Result<PlacementResult> {
        let mark = self.mark();
        let leaves_before = self.leaves;
        let mut placement =
            Placement { globals: self.place_attributes(Owner::Dataset, &dataset.attributes), variables: Vec::new() };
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
            let added = self.leaves - leaves_before;
            let limit = self.options.max_fields;
            self.undo(mark);
            let message =
                format!("it would add {added} fields to the table's {leaves_before}, and the limit is {limit}");
            let hint = "raise `table.max_fields`, or choose variables with `read.variables`";
            return Ok(Err(Failure::new(FailureKind::TooLarge, message).hint(hint)));
        }
        for (variable, &(column, _)) in dataset.variables.iter().zip(&placement.variables) {
            if self.layout.columns.all[column].kind().is_integer() {
                let span = self.new_spans.entry(column).or_default();
                *span = stats::widen_span(*span, &variable.values.with_same_bounds()?);
            }
        }
        Ok(Ok((placement, warnings)))
    }

    /// Finds a variable its column, by the rules of `table.casting` in their order.
    fn place_values(&mut self, variable: &Variable, warnings: &mut Vec<Warning>) -> Result<Result<usize, Failure>> {
        let name = variable.name();
        let in_file = casting::column_type(variable.values.data_type());
        let Some(&main) = self.layout.columns.positions(name).first() else {
            return Ok(Ok(self.add_column(names::of_variable(name), name, in_file)));
        };
        let in_table = self.layout.columns.all[main].kind().clone();
        let rule = self.options.casting;

        let are_timestamps = matches!((&in_file, &in_table), (DataType::Timestamp(..), DataType::Timestamp(..)));
        let may_cast = in_file == in_table || are_timestamps || rule >= Casting::Safe;
        // The types mostly tell, and then no tile is decoded.
        if may_cast && casting::contains(&in_table, variable.values.data_type()) {
            return Ok(Ok(main));
        }
        let values = &variable.values.whole()?;
        if may_cast && casting::holds(&in_table, values) {
            return Ok(Ok(main));
        }
        let are_numbers = in_table.is_numeric() && in_file.is_numeric();
        if rule >= Casting::Widen && are_numbers && self.try_to_widen(main, values)? {
            return Ok(Ok(main));
        }
        let conflict =
            format!("{name} is {} in the file and {} in the table", type_name(&in_file), type_name(&in_table));
        if rule == Casting::Rescue {
            return Ok(self.place_in_sibling(name, values, in_file, conflict, warnings));
        }
        let hint = format!(
            "set `table.casting: {}`, or use `read.drop` or `read.rename` on the variable; if the table has its \
             type from a faulty file, mend or exclude that one and run with --rebuild",
            if rule < Casting::Widen && are_numbers { "widen" } else { "rescue" }
        );
        Ok(Err(Failure::new(FailureKind::TypeConflict, conflict).hint(hint)))
    }

    /// Gives a column a type that also holds these values. Returns whether there is one.
    fn try_to_widen(&mut self, column: usize, values: &dyn Array) -> Result<bool> {
        let old = self.layout.columns.all[column].kind().clone();
        let span = if casting::is_widest_integer(&old) { Some(self.span(column)?) } else { None };
        let Some(wider) = casting::widened(&old, span, values) else { return Ok(false) };
        let item = &mut Arc::make_mut(&mut self.layout).columns.all[column].item;
        let old_item = std::mem::replace(item, layout::item_field(wider, self.options.compression));
        self.growth.push(Growth::Widened { column, old_item });
        Ok(true)
    }

    fn place_in_sibling(
        &mut self,
        name: &str,
        values: &dyn Array,
        kind: DataType,
        conflict: String,
        warnings: &mut Vec<Warning>,
    ) -> Result<usize, Failure> {
        let field = names::of_sibling(&names::of_variable(name), &kind);
        warnings.push(Warning::new(WarningKind::Sibling, format!("{conflict}, so it is stored in the column {field}")));
        match self.find_column(name, &field) {
            Some(sibling) if casting::holds(self.layout.columns.all[sibling].kind(), values) => Ok(sibling),
            Some(_) => Err(Failure::new(FailureKind::TypeConflict, conflict).hint("use `read.drop` or `read.rename`")),
            None => Ok(self.add_column(field, name, kind)),
        }
    }

    fn find_column(&self, name: &str, field: &str) -> Option<usize> {
        let columns = &self.layout.columns;
        columns.positions(name).iter().copied().find(|&position| columns.all[position].field == field)
    }

    /// The least and greatest value in a column of the widest integers, stored or new.
    fn span(&mut self, position: usize) -> Result<Span> {
        if !self.stored_spans.contains_key(&position)
            && let Some(base) = &self.base
            && let Some(column) = base.layout.columns.all.get(position)
        {
            self.stored_spans.insert(position, base.integer_span(column)?);
        }
        let stored = self.stored_spans.get(&position).copied().unwrap_or_default();
        let new = self.new_spans.get(&position).copied().unwrap_or_default();
        Ok((stored.0.min(new.0), stored.1.max(new.1)))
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
        let places: Arc<[u32]> = self.place_attributes(Owner::Column(column), &header.attributes).into();
        self.known_headers.insert(identity, (header.clone(), places.clone()));
        places
    }

    fn attributes(&self, owner: Owner) -> &AttributeFields {
        match owner {
            Owner::Dataset => &self.layout.globals,
            Owner::Column(column) => &self.layout.columns.all[column].attributes,
        }
    }

    /// An attribute always finds a place: a value that no field of its name holds gets a sibling.
    fn place_attributes(&mut self, owner: Owner, attributes: &Attributes) -> Vec<u32> {
        attributes.iter().map(|(name, value)| self.place_attribute(owner, name, value) as u32).collect()
    }

    fn place_attribute(&mut self, owner: Owner, name: &str, value: &Attribute) -> usize {
        let known = self.attributes(owner);
        let candidates = known.positions(name);
        let holds = |position: &&usize| casting::holds_attribute(known.all[**position].data_type(), value);
        if let Some(&position) = candidates.iter().find(holds) {
            return position;
        }
        let kind = casting::attribute_type(value);
        let main_field = names::of_attribute(name);
        let field = if candidates.is_empty() { main_field } else { names::of_sibling(&main_field, &kind) };
        self.push_attribute(owner, names::field(&field, name, kind).into())
    }

    fn push_attribute(&mut self, owner: Owner, field: FieldRef) -> usize {
        self.leaves += 1;
        self.growth.push(Growth::Attribute(owner));
        attributes_of(Arc::make_mut(&mut self.layout), owner).push(names::real(&field), field.clone())
    }

    /// Takes on the fields of rows that are already written. Returns false, and changes nothing, if one is known with
    /// another type.
    pub fn adopt(&mut self, written: &Layout) -> bool {
        let mark = self.mark();
        let limit = self.options.max_fields.max(self.leaves);
        let agrees = (written.stats, written.format) == (self.layout.stats, self.layout.format)
            && self.adopt_attributes(Owner::Dataset, &written.globals)
            && written.columns.all.iter().all(|column| self.adopt_column(column))
            && self.leaves <= limit;
        if !agrees {
            self.undo(mark);
        }
        agrees
    }

    fn adopt_column(&mut self, column: &Column) -> bool {
        let known = &self.layout.columns;
        match self.find_column(&column.name, &column.field) {
            Some(position) => {
                known.all[position].kind() == column.kind()
                    && known.all[position].has_stats == column.has_stats
                    && self.adopt_attributes(Owner::Column(position), &column.attributes)
            }
            // A sibling must not come before the column that it is a sibling of.
            None if known.positions(&column.name).is_empty() && names::is_sibling(&column.field) => false,
            None => {
                self.push_column(column.clone());
                true
            }
        }
    }

    fn adopt_attributes(&mut self, owner: Owner, written: &AttributeFields) -> bool {
        for field in &written.all {
            let known = self.attributes(owner).called(names::real(field)).find(|known| known.name() == field.name());
            match known {
                Some(known) if known.data_type().equals_datatype(field.data_type()) => {}
                Some(_) => return false,
                None => {
                    self.push_attribute(owner, field.clone());
                }
            }
        }
        true
    }
}

fn attributes_of(layout: &mut Layout, owner: Owner) -> &mut AttributeFields {
    match owner {
        Owner::Dataset => &mut layout.globals,
        Owner::Column(column) => &mut layout.columns.all[column].attributes,
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;
    use arrow::datatypes::DataType::{Float32, Float64, Int8, Int16, Int32, Int64, UInt8, Utf8};

    use super::*;

    fn scalar(name: &str, kind: &DataType, value: &str) -> Dataset {
        let values = arrow::compute::cast(&StringArray::from(vec![value]), kind).unwrap();
        let header = Arc::new(Header { name: name.into(), dimensions: Vec::new(), attributes: Vec::new() });
        Dataset { variables: vec![Variable { header, shape: Vec::new(), values: values.into() }], ..Dataset::default() }
    }

    fn column_types(fitter: &Fitter) -> Vec<DataType> {
        fitter.layout.columns.all.iter().map(|column| column.kind().clone()).collect()
    }

    #[test]
    fn each_rule_gives_the_columns_that_keep_every_value() {
        // No types stand for a failure.
        for (casting, old, new, types) in [
            (Casting::Exact, (Float64, "1.5"), (Float32, "2.5"), vec![]),
            (Casting::Safe, (Float64, "1.5"), (Float32, "2.5"), vec![Float64]),
            (Casting::Safe, (Int16, "1"), (Int32, "2"), vec![Int16]),
            (Casting::Safe, (Int16, "1"), (Int32, "70000"), vec![]),
            (Casting::Widen, (Int16, "1"), (Int32, "70000"), vec![Int32]),
            (Casting::Widen, (Float32, "1.5"), (Float64, "0.1"), vec![Float64]),
            (Casting::Widen, (Int32, "16777217"), (Float32, "2.5"), vec![Float64]),
            (Casting::Widen, (UInt8, "200"), (Int8, "-1"), vec![Int16]),
            (Casting::Widen, (Int64, "3"), (Float64, "2.5"), vec![Float64]),
            (Casting::Widen, (Int64, "9007199254740993"), (Float64, "2.5"), vec![]),
            (Casting::Widen, (Int32, "1"), (Utf8, "a"), vec![]),
            (Casting::Rescue, (Int32, "1"), (Utf8, "a"), vec![Int32, Utf8]),
            (Casting::Rescue, (Int64, "9007199254740993"), (Float64, "2.5"), vec![Int64, Float64]),
        ] {
            let case = format!("{casting:?} {old:?} {new:?}");
            let mut fitter = Fitter::new(None, &TableOptions { casting, ..TableOptions::default() });
            assert!(fitter.fit(&scalar("x", &old.0, old.1)).unwrap().is_ok(), "{case}");
            match fitter.fit(&scalar("x", &new.0, new.1)).unwrap() {
                Ok((_, warnings)) => {
                    assert_eq!(column_types(&fitter), types, "{case}");
                    assert_eq!(warnings.len(), types.len() - 1, "{case}");
                }
                Err(failure) => {
                    assert_eq!((failure.kind, types), (FailureKind::TypeConflict, vec![]), "{case}");
                    assert_eq!(column_types(&fitter), [old.0], "{case}");
                }
            }
        }
    }

    #[test]
    fn withdrawing_the_latest_file_takes_back_its_columns_and_its_widening() {
        let mut fitter = Fitter::new(None, &TableOptions::default());
        for (ticket, dataset) in
            [(0, scalar("x", &Int16, "1")), (1, scalar("x", &Int32, "70000")), (1, scalar("y", &Utf8, "a"))]
        {
            assert!(fitter.fit_for(ticket, &dataset).unwrap().is_ok());
        }
        assert!(!fitter.withdraw(0));
        assert_eq!(column_types(&fitter), [Int32, Utf8]);
        assert!(fitter.withdraw(1));
        assert_eq!(column_types(&fitter), [Int16]);
    }
}
