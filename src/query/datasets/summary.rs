//! What `datasets` tells of one variable.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Builder, ListBuilder, StringBuilder, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Fields};

use crate::error::Result;
use crate::query::columns::{Detail, Units, Variable, Wanted, fold};
use crate::query::text::Text;
use crate::table::{Leaf, Outline, Portion, Shapes};

pub const MIN: &str = "min";
pub const MAX: &str = "max";
pub const SHAPE: &str = "shape";
pub const DIMS: &str = "dims";
const ATTRS: &str = "attrs";
/// The parts of a variable's struct.
pub const PARTS: [&str; 5] = [MIN, MAX, SHAPE, DIMS, ATTRS];

/// A variable's struct. It has the shape and the dimensions, and the other parts if they are wanted.
#[derive(Clone)]
pub struct Summary {
    pub variable: Variable,
    pub fields: Fields,
    /// The type of the minimum and the maximum.
    bounds: Option<DataType>,
    are_bounds_named: bool,
    attributes: Option<Detail>,
}

impl Summary {
    pub fn new(variable: Variable, wanted: &Wanted, text: &Text) -> Result<Self> {
        wanted.check(&variable.name, &PARTS, text)?;
        let are_bounds_named = wanted.parts.contains_key(MIN) || wanted.parts.contains_key(MAX);
        let bounds = match are_bounds_named {
            true => Some(variable.require_common_type().map_err(|error| text.at_name(error, &variable.name))?),
            false => wanted.is_whole.then(|| variable.common_type().unwrap_or(DataType::Utf8)),
        };
        let attributes = wanted.part(ATTRS).map(|wanted| {
            let leaves = variable.columns.iter().flat_map(Leaf::attributes_of).collect();
            Detail::group(&format!("{}.{ATTRS}", variable.name), leaves, &wanted, text)
        });
        let attributes = attributes.transpose()?;

        let mut fields = Vec::new();
        fields.extend(bounds.iter().flat_map(|kind| [MIN, MAX].map(|name| Field::new(name, kind.clone(), true))));
        fields.push(Field::new(SHAPE, DataType::new_list(DataType::Int64, true), true));
        fields.push(Field::new(DIMS, DataType::new_list(DataType::Utf8, true), true));
        fields.extend(attributes.iter().map(|attributes| Field::new(ATTRS, attributes.kind(), true)));
        Ok(Self { variable, fields: fields.into(), bounds, are_bounds_named, attributes })
    }

    /// What an outline must have for [`Self::read`], beside the variable's shapes.
    pub fn leaves(&self, units: &Units) -> Vec<Leaf> {
        let units = if self.are_bounds_named { units.leaves(&self.variable) } else { Vec::new() };
        self.attributes.iter().flat_map(Detail::leaves).cloned().chain(units).collect()
    }

    /// The struct of each row. Where it is null its parts are too, since DataFusion looks at those alone.
    pub fn read(&self, portion: &Portion, outline: &Outline, units: &Units) -> Result<ArrayRef> {
        let rows = portion.len();
        let mut parts: Vec<ArrayRef> = Vec::new();
        if let Some(kind) = &self.bounds {
            let bounds = self.variable.columns.iter().map(|column| portion.bounds(column).map(<(_, _)>::from));
            let (least, greatest) = bounds.collect::<Result<_>>()?;
            for siblings in [least, greatest] {
                parts.push(fold::for_sql(fold::fold(&self.variable.name, siblings, kind, rows)?));
            }
        }
        if self.are_bounds_named {
            units.note(&self.variable, portion, outline, 0..rows)?;
        }

        let siblings: Vec<Shapes> = self.variable.columns.iter().map(|column| outline.shapes(column)).collect();
        let shapes_of = |row| siblings.iter().find(|shapes| shapes.has(row));
        let mut sizes = ListBuilder::new(Int64Builder::new());
        let mut names = ListBuilder::new(StringBuilder::new());
        for row in 0..rows {
            let shapes = shapes_of(row);
            sizes.append_option(shapes.map(|shapes| shapes.sizes(row).iter().map(|&size| Some(i64::from(size)))));
            names.append_option(shapes.map(|shapes| shapes.names(row).map(Some)));
        }
        parts.push(Arc::new(sizes.finish()));
        parts.push(Arc::new(names.finish()));

        if let Some(attributes) = &self.attributes {
            parts.push(attributes.read(outline, rows)?);
        }
        let present: NullBuffer = (0..rows).map(|row| shapes_of(row).is_some()).collect();
        Ok(Arc::new(StructArray::try_new(self.fields.clone(), parts, Some(present))?))
    }
}
