//! `--prune`: skips the datasets whose minimum and maximum rule a match out. In doubt, a dataset stays.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};
use lance_table::format::Fragment;
use ndkeep_decode::dataset::numbers::Number;
use ndkeep_decode::dataset::{time, type_name};
use ndkeep_decode::failure::Warning;

use super::snapshot::{BatchLimits, Projection, Snapshot};
use super::{decode, sql};
use crate::error::{Error, Result};
use crate::table::layout::names::{DIM_SIZES, VALUES};
use crate::table::layout::{Column, Layout, names};

enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// Some value of the column lies in one of the intervals.
    Within(Column, Vec<Interval>),
    /// The stats cannot tell, so it is enough that the dataset has the column.
    Present(Column),
}

/// The lower and the upper end, each with whether it is included.
type Interval = [Option<(Literal, bool)>; 2];

#[derive(Clone)]
enum Literal {
    Number(Number),
    /// With its nanoseconds, if it reads as a time.
    Text(String, Option<i128>),
    Flag,
}

pub struct Pruner {
    condition: Condition,
    projection: Projection,
}

fn unsupported(expr: &Expr) -> Error {
    Error::usage(format!("the stats cannot decide `{expr}`"))
        .hint("compare VARIABLE.values with a constant, using >, >=, <, <=, =, BETWEEN, IN, AND and OR; a filter takes the rest")
}

impl Pruner {
    /// `None` for a table without stats.
    pub fn new(snapshot: &Snapshot, text: &str, warnings: &mut Vec<Warning>) -> Result<Option<Self>> {
        let layout = &snapshot.layout;
        let condition = Condition::of(&sql::parse(text, |name| !layout.columns.positions(name).is_empty())?, layout)?;
        if !layout.stats {
            warnings.push(Warning::new("no_stats", "the table has no stats, so pruning keeps every dataset"));
            return Ok(None);
        }
        let mut needed = Vec::new();
        condition.collect_columns(&mut needed);
        let projection = snapshot.project(|path| {
            needed.iter().any(|name| name == path[0]) && (!names::is_variable(path[0]) || path[1] == DIM_SIZES)
        });
        Ok(Some(Self { condition, projection }))
    }

    pub fn apply(&self, snapshot: &Snapshot, fragment: &Fragment, rows: &[u32]) -> Result<Vec<u32>> {
        let mut kept = Vec::new();
        let stored = |name: &str| {
            let ids = snapshot
                .dataset
                .schema()
                .fields
                .iter()
                .filter(|field| field.name == name)
                .flat_map(|field| field.child(DIM_SIZES));
            ids.flat_map(|list| &list.children)
                .any(|leaf| fragment.files.iter().any(|file| file.fields.contains(&leaf.id)))
        };
        snapshot.read_stored(fragment, &self.projection, rows, BatchLimits::default(), |rows, batch| {
            kept.extend(self.condition.may_match(&batch, &stored)?.set_indices().map(|index| rows[index]));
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
            columns.push(
                layout
                    .columns
                    .all
                    .iter()
                    .find(|column| column.field == name)
                    .ok_or_else(|| layout.unknown_variable(name))?,
            );
        }
        let suits =
            |column: &Column| intervals.iter().flatten().flatten().all(|(literal, _)| literal.suits(column.kind()));
        if !columns.iter().any(|column| suits(column)) {
            let message = format!("{name} holds {}, and the constant is of another kind", type_name(columns[0].kind()));
            return Err(
                Error::usage(message).hint("write numbers bare, text as 'text' and times as '2026-07-01 12:00'")
            );
        }
        let condition = |column: &Column| match column.has_stats && suits(column) {
            true => Self::Within(column.clone(), intervals.clone()),
            false => Self::Present(column.clone()),
        };
        Ok(Self::Any(columns.into_iter().map(condition).collect()))
    }

    fn collect_columns(&self, into: &mut Vec<String>) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.collect_columns(into)),
            Self::Within(column, _) => into.push(names::of_stats(&column.field)),
            Self::Present(column) => into.push(column.field.clone()),
        }
    }

    /// `stored` says whether the fragment has a variable's column at all.
    fn may_match(&self, batch: &RecordBatch, stored: &impl Fn(&str) -> bool) -> Result<BooleanBuffer> {
        let everywhere = |answer| BooleanBuffer::collect_bool(batch.num_rows(), |_| answer);
        Ok(match self {
            Self::All(parts) => parts
                .iter()
                .try_fold(everywhere(true), |all, part| part.may_match(batch, stored).map(|next| &all & &next))?,
            Self::Any(parts) => parts
                .iter()
                .try_fold(everywhere(false), |any, part| part.may_match(batch, stored).map(|next| &any | &next))?,
            Self::Present(column) => match batch.column_by_name(&column.field) {
                Some(found) => BooleanBuffer::collect_bool(found.len(), |row| found.is_valid(row)),
                None => everywhere(false),
            },
            Self::Within(column, intervals) => {
                let Some(stats) = batch.column_by_name(&names::of_stats(&column.field)) else {
                    return Ok(everywhere(stored(&column.field)));
                };
                let [least, greatest] = [0, 1].map(|end| Bounds::of(stats.as_struct().column(end)));
                let (least, greatest) = (least?, greatest?);
                BooleanBuffer::collect_bool(stats.len(), |row| {
                    let overlaps = |[low, high]: &Interval| {
                        greatest.reaches(row, low, Ordering::Greater) && least.reaches(row, high, Ordering::Less)
                    };
                    stats.is_valid(row) && least.values.is_valid(row) && intervals.iter().any(overlaps)
                })
            }
        })
    }
}

struct Bounds {
    values: ArrayRef,
    /// For times, which are held as their ticks.
    nanos_per_tick: Option<i128>,
}

impl Bounds {
    fn of(values: &ArrayRef) -> Result<Self> {
        let values = decode::plain(values)?;
        let nanos_per_tick = time::unit_of(values.data_type()).map(time::nanos_per);
        Ok(Self {
            values: if nanos_per_tick.is_some() { std::sync::Arc::new(time::ticks(&values)) } else { values },
            nanos_per_tick,
        })
    }

    /// Whether the bound lies on this side of the end, compared exactly or with the rounding that SQL would apply.
    fn reaches(&self, row: usize, end: &Option<(Literal, bool)>, side: Ordering) -> bool {
        let Some((literal, included)) = end else { return true };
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
            Some(Literal::Text(text.clone(), ndkeep_decode::cf::parse_instant(text)))
        }
        Value::Boolean(_) => Some(Literal::Flag),
        _ => None,
    }
}
