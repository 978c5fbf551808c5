//! A table's schema in our terms: variables with a value type, and their attributes. `docs/table.md` has the format.
//!
//! [`Layout`] is that view of a schema. The modules hold the rules that go with it, and none of them touches a file.

pub mod casting;
pub mod conform;
pub mod encoding;
pub mod fixed;
pub mod holds;
pub mod long_text;
pub mod names;
pub mod note;
pub mod options;
pub mod records;
pub mod schema;
pub mod source;
pub mod stats;
pub mod tiles;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use names::{ATTRS, DIM_NAMES, DIM_SIZES, GLOBALS, VALUES};
use options::{Compression, TableFormat};
use rustc_hash::FxHashMap;

use crate::error::{Error, Result};

/// The remedy for every kind of damage to rows.
pub const REPAIR_HINT: &str = "`ndkeep verify TABLE --recipe RECIPE --repair` reads damaged datasets again";

const LAYOUT_KEY: &str = "lance_nd:format";
const STATS_KEY: &str = "lance_nd:stats";
const OUR_KEY: &str = "ndkeep:format";
const STATS_NUMBER: &str = "2";

/// Fields in order, found by real name. A name has several when it has siblings.
#[derive(Clone, Debug)]
pub struct Named<T> {
    pub all: Vec<T>,
    positions: FxHashMap<String, Vec<usize>>,
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self { all: Vec::new(), positions: FxHashMap::default() }
    }
}

impl<T> Named<T> {
    /// Where the fields with this real name are in `all`. The first is the main one, and the others are its siblings.
    pub fn positions(&self, name: &str) -> &[usize] {
        self.positions.get(name).map_or(&[], Vec::as_slice)
    }

    /// The fields with this real name, the main one first.
    pub fn called(&self, name: &str) -> impl Iterator<Item = &T> + Clone {
        self.positions(name).iter().map(|&position| &self.all[position])
    }

    /// Adds a field under its real name, and returns its position.
    pub fn push(&mut self, name: &str, item: T) -> usize {
        self.positions.entry(name.into()).or_default().push(self.all.len());
        self.all.push(item);
        self.all.len() - 1
    }

    /// Takes back the field that was added last. `name_of` gives its real name.
    pub fn pop(&mut self, name_of: impl Fn(&T) -> &str) {
        if let Some(last) = self.all.pop()
            && let Some(positions) = self.positions.get_mut(name_of(&last))
        {
            positions.pop();
        }
    }
}

/// The fields that hold the attributes of one variable, or the global ones.
pub type AttributeFields = Named<FieldRef>;

/// The column of one variable, or of one of its siblings.
#[derive(Clone, Debug)]
pub struct Column {
    /// The name in the schema, which may be escaped.
    pub field: String,
    /// The variable's real name.
    pub name: String,
    /// The field of one value, which carries the compression.
    pub item: FieldRef,
    pub attributes: AttributeFields,
    pub has_stats: bool,
}

/// The variables and attributes that a schema has fields for.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub columns: Named<Column>,
    pub globals: AttributeFields,
    /// Whether new columns get stats.
    pub stats: bool,
    pub format: TableFormat,
}

/// The fields of a struct type, and none for any other.
pub fn children(kind: &DataType) -> &[FieldRef] {
    if let DataType::Struct(children) = kind { children } else { &[] }
}

/// The field of this name within a struct field.
pub fn child<'a>(field: &'a Field, name: &str) -> Option<&'a FieldRef> {
    children(field.data_type()).iter().find(|child| child.name() == name)
}

fn attribute_fields(owner: Option<&FieldRef>) -> AttributeFields {
    let mut fields = AttributeFields::default();
    for field in owner.map_or(&[][..], |owner| children(owner.data_type())) {
        fields.push(names::real(field), field.clone());
    }
    fields
}

/// Refuses a table that is of another kind, or from a later release.
pub fn check_kind(metadata: &HashMap<String, String>) -> Result<()> {
    if !metadata.contains_key(LAYOUT_KEY) {
        return Err(Error::stopped(format!("it is a Lance table of another kind: its schema has no `{LAYOUT_KEY}`"))
            .hint("name a table that ndkeep or lance-nd made, or a new place"));
    }
    for (key, known) in schema_metadata(format_of(metadata), true) {
        if let Some(found) = metadata.get(&key).filter(|found| **found != known) {
            let known = if key == STATS_KEY { STATS_NUMBER } else { "1, and 2 in a table of its own tiles" };
            let message = format!("it has `{key}` = {found}, and this ndkeep knows only {known}");
            return Err(Error::stopped(message).hint("upgrade ndkeep"));
        }
    }
    Ok(())
}

fn format_number(format: TableFormat) -> &'static str {
    match format {
        TableFormat::Rows => "1",
        TableFormat::Tiles => "2",
    }
}

fn format_of(metadata: &HashMap<String, String>) -> TableFormat {
    let says_tiles = |key| metadata.get(key).is_some_and(|number| number == format_number(TableFormat::Tiles));
    if says_tiles(LAYOUT_KEY) && says_tiles(OUR_KEY) { TableFormat::Tiles } else { TableFormat::Rows }
}

/// The format numbers that a schema of ours carries. Tiles change lance-nd's too, as its readers would see no values.
pub fn schema_metadata(format: TableFormat, stats: bool) -> HashMap<String, String> {
    let numbers = [(LAYOUT_KEY, format_number(format)), (OUR_KEY, format_number(format))].into_iter();
    let numbers = numbers.chain(stats.then_some((STATS_KEY, STATS_NUMBER)));
    numbers.map(|(key, number)| (key.into(), number.into())).collect()
}

impl Layout {
    /// Reads the layout of a schema, and refuses a column that is not part of one.
    pub fn of(schema: &Schema) -> Result<Self> {
        let (stats, format) = (schema.metadata().contains_key(STATS_KEY), format_of(schema.metadata()));
        let mut layout = Self { stats, format, ..Self::default() };
        let by_name: FxHashMap<&str, &FieldRef> = schema.fields().iter().map(|f| (f.name().as_str(), f)).collect();
        layout.globals = attribute_fields(by_name.get(GLOBALS).copied());
        for field in schema.fields().iter().filter(|field| names::is_variable(field.name())) {
            let list = |name| match child(field, name).map(|list| list.data_type()) {
                Some(DataType::List(item)) => Some(item),
                _ => None,
            };
            let is = |name, kind: DataType| list(name).is_some_and(|item| *item.data_type() == kind);
            let item = list(VALUES).filter(|_| is(DIM_NAMES, DataType::Utf8) && is(DIM_SIZES, DataType::UInt32));
            let item = item.ok_or_else(|| {
                Error::stopped(format!("the column {} is not a variable of the nd layout", field.name()))
                    .hint("drop the column with the tool that added it")
            })?;
            let column = Column {
                field: field.name().clone(),
                name: names::real(field).into(),
                item: item.clone(),
                attributes: attribute_fields(child(field, ATTRS)),
                has_stats: by_name.contains_key(names::of_stats(field.name()).as_str()),
            };
            layout.columns.push(names::real(field), column);
        }
        Ok(layout)
    }

    /// The format numbers of its schema.
    pub fn metadata(&self) -> HashMap<String, String> {
        schema_metadata(self.format, self.stats)
    }

    /// The real names of the variables, each once.
    pub fn variables(&self) -> impl Iterator<Item = &str> + Clone {
        let first = |(position, column): &(usize, &Column)| self.columns.positions(&column.name)[0] == *position;
        self.columns.all.iter().enumerate().filter(first).map(|(_, column)| column.name.as_str())
    }

    /// The error for a name that the table lacks, with the nearest that it has.
    pub fn unknown_variable(&self, name: &str) -> Error {
        let error = Error::usage(format!("the table has no variable `{name}`"));
        error.hint("`ndkeep info` lists the variables").suggest(name, self.variables())
    }

    /// How many leaf fields count toward `max_fields`.
    pub fn leaves(&self) -> usize {
        source::LEAVES + self.globals.all.len() + self.columns.all.iter().map(Column::leaves).sum::<usize>()
    }
}

fn extension(name: &str, mut field: Field) -> Field {
    let pairs = [("ARROW:extension:name", name), ("ARROW:extension:metadata", r#"{"version":1}"#)];
    field.metadata_mut().extend(pairs.map(|(key, value)| (key.into(), value.into())));
    field
}

/// The column of the global attributes, with these of them.
pub fn globals_field(attributes: Fields) -> Field {
    extension("nd_arrow.global_attributes", Field::new(GLOBALS, DataType::Struct(attributes), true))
}

/// Marks a field so that Lance compresses it.
pub fn compressed(mut field: Field, compression: Compression) -> Field {
    let codec = match compression {
        Compression::Zstd => "zstd",
        Compression::Lz4 => "lz4",
        Compression::None => return field,
    };
    field.metadata_mut().insert("lance-encoding:compression".into(), codec.into());
    // Splitting values into byte streams shrinks float32, and makes float64 larger. After it, a higher level
    // than the first takes half as long again to gain 2%.
    if *field.data_type() == DataType::Float32 {
        field.metadata_mut().insert("lance-encoding:bss".into(), "on".into());
        field.metadata_mut().insert("lance-encoding:compression-level".into(), "1".into());
    }
    field
}

/// The field of one value in a new column.
pub fn item_field(kind: DataType, compression: Compression) -> FieldRef {
    Arc::new(compressed(Field::new_list_field(kind, true), compression))
}

impl Column {
    /// The type of its values.
    pub fn kind(&self) -> &DataType {
        self.item.data_type()
    }

    /// Its three lists, its attributes, and its minimum and maximum.
    pub fn leaves(&self) -> usize {
        3 + self.attributes.all.len() + 2 * usize::from(self.has_stats)
    }

    /// The column's field with these of its attributes.
    pub fn to_field(&self, attributes: Fields) -> Field {
        let list = |name, item: FieldRef| Field::new(name, DataType::List(item), false);
        let mut parts = vec![
            list(VALUES, self.item.clone()),
            list(DIM_NAMES, Field::new_list_field(DataType::Utf8, false).into()),
            list(DIM_SIZES, Field::new_list_field(DataType::UInt32, false).into()),
        ];
        parts.extend((!attributes.is_empty()).then(|| Field::new(ATTRS, DataType::Struct(attributes), false)));
        extension("nd_arrow.array", names::field(&self.field, &self.name, DataType::Struct(parts.into())))
    }

    /// The hidden column that holds its minimum and maximum.
    pub fn stats_field(&self) -> Field {
        let bounds = ["min", "max"].map(|name| Field::new(name, self.kind().clone(), true));
        Field::new_struct(names::of_stats(&self.field), bounds.to_vec(), true)
    }
}
