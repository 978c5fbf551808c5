//! `--prune`: skips the datasets whose minimum and maximum rule a match out. In doubt, a dataset stays.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};
use lance_table::format::Fragment;
use ndkeep_decode::dataset::numbers::Number;
use ndkeep_decode::dataset::{time, type_name};
use ndkeep_decode::warning::{Warning, WarningKind};

use super::projection::Projection;
use super::snapshot::{BatchLimits, Snapshot};
use super::{decode, sql};
use crate::error::{Error, Result};
use crate::table::layout::names::VALUES;
use crate::table::layout::{Column, Layout, names};

/// A condition, reduced to what stats can answer.
pub(super) enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// Some value of the column lies in one of the intervals.
    Within(Column, Vec<Interval>),
    /// The stats cannot tell, so it is enough that the dataset has the column.
    Present(Column),
}

/// The lower and the upper end, each with whether it is included.
pub(super) type Interval = [Option<(Literal, bool)>; 2];

#[derive(Clone)]
pub(super) enum Literal {
    Number(Number),
    /// With its nanoseconds, if it reads as a time.
    Text(String, Option<i128>),
    Flag,
}

/// A compiled `--prune`, or what a query implies. It is applied fragment by fragment.
pub struct Pruner {
    condition: Condition,
    projection: Projection,
}

fn unsupported(expr: &Expr) -> Error {
    let hint = "compare VARIABLE.values with a constant, using >, >=, <, <=, =, BETWEEN, IN, AND and OR; \
                a filter takes the rest";
    Error::usage(format!("the stats cannot decide `{expr}`")).hint(hint)
}

impl Pruner {
    /// Compiles a condition for this version. A table without stats gives `None` and a warning.
    pub(super) fn new(snapshot: &Snapshot, text: &str, warnings: &mut Vec<Warning>) -> Result<Option<Self>> {
        let layout = &snapshot.layout;
        let condition = Condition::of(&sql::parse(text, |name| !layout.columns.positions(name).is_empty())?, layout)?;
        if !layout.stats {
            warnings.push(Warning::new(WarningKind::NoStats, "the table has no stats, so pruning keeps every dataset"));
            return Ok(None);
        }
        Ok(Some(Self::of(snapshot, condition)))
    }

    pub(super) fn of(snapshot: &Snapshot, condition: Condition) -> Self {
        let mut needed = Vec::new();
        condition.collect_stats(&mut needed);
        let projection = snapshot.project(|path| needed.iter().any(|name| name == path[0]));
        Self { condition, projection }
    }

    /// Gives those of a fragment's rows that may match.
    pub(super) fn apply(&self, snapshot: &Snapshot, fragment: &Fragment, rows: &[u32]) -> Result<Vec<u32>> {
        let mut kept = Vec::new();
        snapshot.read_stored(fragment, &self.projection, rows, BatchLimits::default(), |rows, batch| {
            let may_match = self.condition.may_match(&batch, &|column| snapshot.presence(fragment, column, rows))?;
            kept.extend(may_match.set_indices().map(|index| rows[index]));
            Ok(())
        })?;
        Ok(kept)
    }
}

impl Condition {
    fn of(expr: &Expr, layout: &Layout) -> Result<Self> {
        let end = |expr: &Expr, included| {
            literal(expr).map(|literal| Some((literal, included))).ok_or_else(|| unsupported(expr))
        };
        let (subject, intervals) = match expr {
            Expr::Nested(inner) => return Self::of(inner, layout),
            Expr::BinaryOp { left, op: op @ (BinaryOperator::And | BinaryOperator::Or), right } => {
                let both = vec![Self::of(left, layout)?, Self::of(right, layout)?];
                return Ok(if *op == BinaryOperator::And { Self::All(both) } else { Self::Any(both) });
            }
            Expr::Between { expr, negated: false, low, high } => (expr, vec![[end(low, true)?, end(high, true)?]]),
            Expr::InList { expr, list, negated: false } => {
                (expr, list.iter().map(|value| Ok([end(value, true)?, end(value, true)?])).collect::<Result<_>>()?)
            }
            Expr::BinaryOp { left, op, right } => {
                let mirrored = literal(left).is_some();
                let (subject, value) = if mirrored { (right, left) } else { (left, right) };
                let mut interval = match op {
                    BinaryOperator::Eq => [end(value, true)?, end(value, true)?],
                    BinaryOperator::Gt | BinaryOperator::GtEq => [end(value, *op == BinaryOperator::GtEq)?, None],
                    BinaryOperator::Lt | BinaryOperator::LtEq => [None, end(value, *op == BinaryOperator::LtEq)?],
                    _ => return Err(unsupported(expr)),
                };
                if mirrored {
                    interval.reverse();
                }
                (subject, vec![interval])
            }
            _ => return Err(unsupported(expr)),
        };
        let name = match (subject.as_ref(), sql::path(subject)) {
            (Expr::CompoundIdentifier(_), Some((parts, _))) if parts.len() == 2 && parts[1] == VALUES => {
                parts[0].clone()
            }
            _ => return Err(unsupported(subject)),
        };
        Self::on_variable(&name, intervals, layout)
    }

    fn on_variable(name: &str, intervals: Vec<Interval>, layout: &Layout) -> Result<Self> {
        let mut columns: Vec<&Column> = layout.columns.called(name).collect();
        if columns.is_empty() {
            // A sibling can be named by its field.
            let by_field = layout.columns.all.iter().find(|column| column.field == name);
            columns.push(by_field.ok_or_else(|| layout.unknown_variable(name))?);
        }
        if !columns.iter().any(|column| suit(&intervals, column)) {
            let message = format!("{name} holds {}, and the constant is of another kind", type_name(columns[0].kind()));
            return Err(
                Error::usage(message).hint("write numbers bare, text as 'text' and times as '2026-07-01 12:00'")
            );
        }
        Ok(Self::within(columns, &intervals))
    }

    /// Some value of one of these columns lies in one of the intervals.
    pub(super) fn within<'a>(columns: impl IntoIterator<Item = &'a Column>, intervals: &[Interval]) -> Self {
        let condition = |column: &Column| match column.has_stats && suit(intervals, column) {
            true => Self::Within(column.clone(), intervals.to_vec()),
            false => Self::Present(column.clone()),
        };
        Self::Any(columns.into_iter().map(condition).collect())
    }

    fn collect_stats(&self, into: &mut Vec<String>) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.collect_stats(into)),
            Self::Within(column, _) => into.push(names::of_stats(&column.field)),
            Self::Present(_) => {}
        }
    }

    /// Says for each row whether its stats leave a match possible. `presence` reads which rows have a column.
    fn may_match(
        &self,
        batch: &RecordBatch,
        presence: &impl Fn(&Column) -> Result<BooleanBuffer>,
    ) -> Result<BooleanBuffer> {
        let everywhere = |answer| BooleanBuffer::collect_bool(batch.num_rows(), |_| answer);
        match self {
            Self::All(parts) => {
                parts.iter().try_fold(everywhere(true), |all, part| Ok(&all & &part.may_match(batch, presence)?))
            }
            Self::Any(parts) => {
                parts.iter().try_fold(everywhere(false), |any, part| Ok(&any | &part.may_match(batch, presence)?))
            }
            Self::Present(column) => presence(column),
            // Another writer may have stored values without their stats.
            Self::Within(column, intervals) => {
                let Some(stats) = batch.column_by_name(&names::of_stats(&column.field)) else {
                    return presence(column);
                };
                let least = Bounds::of(stats.as_struct().column(0))?;
                let greatest = Bounds::of(stats.as_struct().column(1))?;
                let mut overlaps = everywhere(false);
                for [low, high] in intervals {
                    overlaps |= &(&greatest.reaching(low, Ordering::Greater) & &least.reaching(high, Ordering::Less));
                }
                if let Some(has_values) = least.values.nulls() {
                    overlaps &= has_values.inner();
                }
                Ok(match stats.nulls().filter(|has_stats| has_stats.null_count() > 0) {
                    Some(has_stats) => &(has_stats.inner() & &overlaps) | &(&!has_stats.inner() & &presence(column)?),
                    None => overlaps,
                })
            }
        }
    }
}

fn suit(intervals: &[Interval], column: &Column) -> bool {
    intervals.iter().flatten().flatten().all(|(literal, _)| literal.suits(column.kind()))
}

/// The minima, or the maxima, of a batch's rows.
struct Bounds {
    values: ArrayRef,
    /// For times, which are held as their ticks.
    nanos_per_tick: Option<i128>,
    /// For numbers. A bound that differs from a constant even as float32 lies on that side of it, however it is rounded.
    rough: Option<Vec<f32>>,
}

impl Bounds {
    fn of(values: &ArrayRef) -> Result<Self> {
        let values = decode::plain(values)?;
        let nanos_per_tick = time::unit_of(values.data_type()).map(time::nanos_per);
        let rough = match values.data_type().is_numeric() {
            true => {
                let rounded = arrow::compute::cast(&values, &DataType::Float64)?;
                Some(rounded.as_primitive::<Float64Type>().values().iter().map(|&bound| bound as f32).collect())
            }
            false => None,
        };
        Ok(Self {
            values: if nanos_per_tick.is_some() { std::sync::Arc::new(time::ticks(&values)) } else { values },
            nanos_per_tick,
            rough,
        })
    }

    /// Says for each row whether its bound lies on this side of an interval's end.
    fn reaching(&self, end: &Option<(Literal, bool)>, side: Ordering) -> BooleanBuffer {
        let rows = self.values.len();
        match (end, &self.rough) {
            (None, _) => BooleanBuffer::new_set(rows),
            (Some(end @ (Literal::Number(wanted), _)), Some(rough)) => {
                let wanted = wanted.rounded() as f32;
                BooleanBuffer::collect_bool(rows, |row| match rough[row].partial_cmp(&wanted) {
                    Some(Ordering::Equal) | None => self.reaches(row, end, side),
                    Some(order) => order == side,
                })
            }
            (Some(end), _) => BooleanBuffer::collect_bool(rows, |row| self.reaches(row, end, side)),
        }
    }

    /// Whether the bound lies on this side of the end, compared exactly or with the rounding that SQL would apply.
    fn reaches(&self, row: usize, (literal, included): &(Literal, bool), side: Ordering) -> bool {
        let passes = |order: Option<Ordering>| order.is_none_or(|order| order == side || *included && order.is_eq());
        match (literal, Number::at(&self.values, row), self.nanos_per_tick) {
            (Literal::Text(_, Some(nanos)), Some(Number::Whole(ticks)), Some(unit)) => {
                passes(Some((ticks * unit).cmp(nanos))) || passes(Some(ticks.cmp(&(nanos / unit))))
            }
            (Literal::Number(wanted), Some(bound), None) => {
                let is_float32 = *self.values.data_type() == DataType::Float32;
                passes(bound.compare(*wanted))
                    || passes(bound.rounded().partial_cmp(&wanted.rounded()))
                    || is_float32 && passes((bound.rounded() as f32).partial_cmp(&(wanted.rounded() as f32)))
            }
            (Literal::Text(text, _), None, None) => {
                passes(self.values.as_string_opt::<i32>().map(|texts| texts.value(row).cmp(text)))
            }
            _ => true,
        }
    }
}

impl Literal {
    fn suits(&self, kind: &DataType) -> bool {
        match (self, decode::plain_type(kind)) {
            (Self::Number(_), kind) => kind.is_numeric(),
            (Self::Text(_, instant), DataType::Timestamp(..)) => instant.is_some(),
            (Self::Text(..), kind) => kind == DataType::Utf8,
            (Self::Flag, kind) => kind == DataType::Boolean,
        }
    }
}

fn literal(expr: &Expr) -> Option<Literal> {
    let value = match expr {
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => return literal(inner),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
            return match literal(expr)? {
                Literal::Number(Number::Whole(value)) => Some(Literal::Number(Number::Whole(-value))),
                Literal::Number(Number::Real(value)) => Some(Literal::Number(Number::Real(-value))),
                _ => None,
            };
        }
        Expr::Value(value) => &value.value,
        Expr::TypedString(typed) => &typed.value.value,
        _ => return None,
    };
    match value {
        Value::Number(text, _) => {
            text.parse().map(Number::Whole).or_else(|_| text.parse().map(Number::Real)).ok().map(Literal::Number)
        }
        Value::SingleQuotedString(text) | Value::DoubleQuotedString(text) => {
            Some(Literal::Text(text.clone(), sql::instant(text)))
        }
        Value::Boolean(_) => Some(Literal::Flag),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{StringArray, StructArray};
    use ndkeep_decode::dataset::TIMESTAMP;

    use super::*;
    use crate::table::layout::options::Compression;
    use crate::table::layout::{children, item_field};

    /// Whether a row stays whose variable `x` has this minimum and maximum.
    fn keeps(kind: DataType, bounds: [Option<&str>; 2], text: &str) -> Result<bool> {
        let bounds = bounds.map(|bound| arrow::compute::cast(&StringArray::from(vec![bound]), &kind).unwrap());
        let item = item_field(kind, Compression::None);
        let column =
            Column { field: "x".into(), name: "x".into(), item, attributes: Default::default(), has_stats: true };
        let stats = StructArray::new(children(column.stats_field().data_type()).into(), bounds.into(), None);
        let batch = RecordBatch::try_from_iter([(names::of_stats("x"), Arc::new(stats) as ArrayRef)]).unwrap();
        let mut layout = Layout::default();
        layout.columns.push("x", column);
        let condition = Condition::of(&sql::parse(text, |_| false)?, &layout)?;
        Ok(condition.may_match(&batch, &|_| Ok(BooleanBuffer::new_set(1)))?.value(0))
    }

    #[test]
    fn a_row_stays_exactly_if_its_range_meets_the_condition() {
        for (text, stays) in [
            ("x.values > 20", false),
            ("x.values >= 20", true),
            ("x.values > 19.5", true),
            ("x.values < 10", false),
            ("10 >= x.values", true),
            ("20 < x.values", false),
            ("x.values = 15", true),
            ("x.values BETWEEN -5 AND 9", false),
            ("x.values IN (1, 20)", true),
            ("x.values IN (1, 21)", false),
            ("x.values > 15 AND x.values < 12", true),
            ("(x.values > 25 OR x.values < 5) AND x.values > 0", false),
        ] {
            assert_eq!(keeps(DataType::Int16, [Some("10"), Some("20")], text).unwrap(), stays, "{text}");
        }
    }

    #[test]
    fn a_row_stays_if_the_rounding_of_sql_could_match_it() {
        assert!(keeps(DataType::Float32, [Some("55.1"); 2], "x.values = 55.1").unwrap());
        assert!(!keeps(DataType::Float32, [Some("55.1"); 2], "x.values = 55.2").unwrap());
        assert!(keeps(DataType::Int64, [Some("9007199254740993"); 2], "x.values > 9007199254740992").unwrap());
        assert!(keeps(DataType::Int64, [Some("9007199254740993"); 2], "x.values = 9007199254740992.0").unwrap());
    }

    #[test]
    fn times_and_texts_are_compared_as_such() {
        let june = [Some("2026-06-01T00:00:00"), Some("2026-06-30T12:00:00")];
        assert!(keeps(TIMESTAMP, june, "x.values >= '2026-6-30 12:00'").unwrap());
        assert!(!keeps(TIMESTAMP, june, "x.values > TIMESTAMP '2026-06-30 12:00:00'").unwrap());
        assert!(keeps(DataType::Utf8, [Some("a"), Some("c")], "x.values = 'b'").unwrap());
        assert!(!keeps(DataType::Utf8, [Some("a"), Some("c")], "x.values = 'B'").unwrap());
    }

    #[test]
    fn a_row_with_only_nulls_goes() {
        assert!(!keeps(DataType::Int16, [None; 2], "x.values > 0").unwrap());
    }

    #[test]
    fn what_stats_cannot_decide_is_refused() {
        for text in ["x.values <> 1", "NOT x.values > 1", "x.values + 1 > 2", "x > 1", "x.values = 'a'", "y.values > 1"]
        {
            assert!(keeps(DataType::Int16, [Some("1"); 2], text).is_err(), "{text}");
        }
    }
}
