//! The least and greatest value of each row of a column.

use arrow::array::Array;
use arrow::datatypes::DataType;
pub use ndkeep_decode::dataset::bounds::bounds;
use ndkeep_decode::dataset::numbers::Number;

use super::casting::Span;

/// Whether a column of this type gets stats.
pub fn covers(kind: &DataType) -> bool {
    kind.is_numeric() || kind.is_temporal() || *kind == DataType::Utf8
}

/// Stretches a span over these whole numbers.
pub fn widen_span(span: Span, values: &dyn Array) -> Span {
    let ends = bounds(values, &[0, values.len() as i32]).into_iter().flatten();
    let ends = ends.filter_map(|end| Number::at(&end, 0)?.whole());
    ends.fold(span, |(least, greatest), end| (least.min(end), greatest.max(end)))
}
