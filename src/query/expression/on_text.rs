//! A condition on the columns of a CSV file, whose fields are all text.
//!
//! Each use of a column is read as what it is compared with. So `date > 20260301000000`, `date > '2026-03-01'` and
//! `date LIKE '2026%'` all mean what they say.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Float64Array, NullArray, StringArray, TimestampMicrosecondArray};
use chrono::NaiveDate;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Value,
    visit_expressions_mut,
};
use regex::Regex;

use super::planning::stand_in;
use super::{Expression, Name, Part, check_parts};
use crate::error::{Error, Result};
use crate::query::sql::parse;
use crate::query::text::Text;
use crate::table::{dialect, sql};

/// The length of a time that is written as `20260301120000`.
const COMPACT_TIME_DIGITS: usize = 14;

/// A year and a month, and perhaps a day.
static DATE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\d{4}[-/]\d\d?([-/]\d)?").expect("valid"));
/// The functions that give one of their arguments.
const CHOOSING: [&str; 5] = ["greatest", "least", "coalesce", "nvl", "ifnull"];

/// What a column's fields are read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Text,
    Number,
    Time,
    /// It is ordered against digits in quotes, which may be a number, a date or the start of a text.
    BesideDigits,
}

/// A condition that has been parsed.
pub struct TextCondition {
    expression: Expression,
    inputs: Inputs,
}

/// The column and the kind of each stand-in. Where the condition gives no kind, the first fields do.
#[derive(Default)]
struct Inputs(Vec<(String, Option<Kind>)>);

/// An error, and the row that it is about, if any.
type RowError = (Option<usize>, Error);

impl TextCondition {
    /// Refuses what is wrong with it for any file.
    pub fn parse(typed: &str) -> Result<Self> {
        let text = Text::new("SQL", typed);
        let mut tree = parse::condition(&text, text.tokens()?)?;
        dialect::respell_condition(&mut tree);
        let unsteady_function = check_parts(&tree, &text)?;

        let mut inputs = Inputs::default();
        for_each_part(&mut tree, |part| inputs.replace_compared(part));
        for_each_part(&mut tree, |part| inputs.replace(part, None));
        let names = inputs.0.iter().map(|(column, _)| Name::Variable(column.clone(), Part::Itself)).collect();
        let expression =
            Expression { names, wording: typed.into(), unsteady_function, tree, plans: Default::default() };
        Ok(Self { expression, inputs })
    }

    /// The column of each input. One may come several times.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.inputs.0.iter().map(|(column, _)| column.as_str())
    }

    /// The rows for which it is true. `field` takes a row and the position of an input. An empty field is null.
    pub fn test<'a>(&mut self, rows: usize, field: impl Fn(usize, usize) -> &'a [u8]) -> Result<Vec<usize>, RowError> {
        let mut arrays = Vec::new();
        for (input, (column, kind)) in self.inputs.0.iter_mut().enumerate() {
            let fields = (0..rows).map(|row| Some(field(row, input)).filter(|field| !field.is_empty()));
            let fields: Vec<Option<Cow<str>>> = fields.map(|field| field.map(String::from_utf8_lossy)).collect();
            if matches!(kind, None | Some(Kind::BesideDigits)) {
                *kind = Kind::of_fields(&fields, kind.is_some()).or(*kind);
            }
            arrays.push(read(&fields, *kind, column)?);
        }
        let result = self.expression.test(&arrays, rows).map_err(|error| {
            (
                None,
                Error::stopped(error.message).hint(
                    error
                        .hint
                        .unwrap_or_else(|| "compare each column with a value, or give it a type with CAST".into()),
                ),
            )
        })?;
        Ok((0..rows).zip(&result).filter(|(_, is_kept)| *is_kept == Some(true)).map(|(row, _)| row).collect())
    }
}

fn for_each_part(tree: &mut Expr, mut change: impl FnMut(&mut Expr)) {
    let _ = visit_expressions_mut(tree, |part| {
        change(part);
        ControlFlow::<()>::Continue(())
    });
}

impl Inputs {
    /// Puts stand-ins in place of the operands whose kind this part of the tree tells.
    fn replace_compared(&mut self, part: &mut Expr) {
        use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        match part {
            Expr::BinaryOp { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right } => {
                let is_ordering = !matches!(op, Eq | NotEq);
                let kinds = [&right, &left].map(|other| Kind::of_value(other, is_ordering));
                self.replace(left, kinds[0]);
                self.replace(right, kinds[1]);
            }
            Expr::Between { expr, low, .. } => self.replace(expr, Kind::of_value(low, true)),
            Expr::InList { expr, list, .. } => self.replace(expr, list.iter().find_map(|x| Kind::of_value(x, false))),
            Expr::Cast {
                expr, data_type: DataType::Timestamp(..) | DataType::Date | DataType::Datetime(_), ..
            } => {
                self.replace(expr, Some(Kind::Time));
            }
            Expr::Cast { expr, .. }
            | Expr::Like { expr, .. }
            | Expr::ILike { expr, .. }
            | Expr::Substring { expr, .. }
            | Expr::IsNull(expr)
            | Expr::IsNotNull(expr) => self.replace(expr, Some(Kind::Text)),
            _ => {}
        }
    }

    /// Puts a stand-in in place of a column's name, and leaves anything else.
    fn replace(&mut self, operand: &mut Expr, kind: Option<Kind>) {
        match operand {
            Expr::Nested(inner) => self.replace(inner, kind),
            Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
                if CHOOSING.contains(&name.to_string().to_lowercase().as_str()) =>
            {
                for argument in &mut list.args {
                    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(inner)) = argument {
                        self.replace(inner, kind);
                    }
                }
            }
            // A name that we have made has no place in the text.
            Expr::Identifier(name) if name.span.start.line > 0 => {
                let input = (name.value.clone(), kind);
                let position = self.0.iter().position(|known| *known == input).unwrap_or_else(|| {
                    self.0.push(input);
                    self.0.len() - 1
                });
                *name = Ident::new(stand_in(position));
            }
            _ => {}
        }
    }
}

impl Kind {
    /// What a column is that is compared with this.
    fn of_value(value: &Expr, is_ordering: bool) -> Option<Self> {
        static COMPUTED_TIME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)\bnow\(|\bcurrent_(date|timestamp)|timestamp\b|\bdate '|(AS |::)date\b").expect("valid")
        });
        match value {
            Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => Self::of_value(inner, is_ordering),
            Expr::Value(literal) => match &literal.value {
                Value::Number(..) => Some(Self::Number),
                Value::SingleQuotedString(text) => match DATE.captures(text) {
                    // A month that is only looked for may be a name, as of a cruise.
                    Some(date) if is_ordering || date.get(1).is_some() && time(text).is_some() => Some(Self::Time),
                    // A variable of the recipe comes in quotes, even if it is a latitude.
                    _ if is_ordering && text.trim().parse::<f64>().is_ok() => Some(Self::BesideDigits),
                    _ => Some(Self::Text),
                },
                _ => None,
            },
            Expr::Identifier(_) => None,
            other => COMPUTED_TIME.is_match(&other.to_string()).then_some(Self::Time),
        }
    }

    /// `None` if all are empty. Compact times stay text, which sorts as they do and can be compared with a year.
    fn of_fields(fields: &[Option<Cow<str>>], is_beside_digits: bool) -> Option<Self> {
        let mut fields = fields.iter().flatten().peekable();
        if DATE.is_match(fields.peek()?) && is_beside_digits {
            return Some(Self::Time);
        }
        let is_number = |field: &Cow<str>| field.len() != COMPACT_TIME_DIGITS || field.contains('.');
        let are_numbers = fields.all(|field| is_number(field) && field.parse::<f64>().is_ok());
        Some(if are_numbers { Self::Number } else { Self::Text })
    }
}

fn read(fields: &[Option<Cow<str>>], kind: Option<Kind>, column: &str) -> Result<ArrayRef, RowError> {
    Ok(match kind {
        None | Some(Kind::BesideDigits) => Arc::new(NullArray::new(fields.len())),
        Some(Kind::Text) => Arc::new(fields.iter().map(Option::as_deref).collect::<StringArray>()),
        Some(Kind::Number) => Arc::new(Float64Array::from(parsed(fields, column, "number", |text| text.parse().ok())?)),
        Some(Kind::Time) => Arc::new(TimestampMicrosecondArray::from(parsed(fields, column, "time", time)?)),
    })
}

fn parsed<T>(
    fields: &[Option<Cow<str>>],
    column: &str,
    wanted: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<Option<T>>, RowError> {
    let value = |(row, field): (usize, &Option<Cow<str>>)| {
        let Some(text) = field else { return Ok(None) };
        parse(text).map(Some).ok_or_else(|| {
            let error =
                Error::stopped(format!("{column} is `{:.80}`, which is no {wanted}", text.escape_debug().to_string()));
            (
                Some(row),
                error.hint(format!("have it mended, or compare TRY_CAST({column} AS DOUBLE), which is null for it")),
            )
        })
    };
    fields.iter().enumerate().map(value).collect()
}

/// Microseconds since 1970.
fn time(text: &str) -> Option<i64> {
    if text.len() != COMPACT_TIME_DIGITS || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return i64::try_from(sql::instant(text)?.div_euclid(1000)).ok();
    }
    let number = |at: usize, digits: usize| text[at..at + digits].parse::<u32>().expect("digits");
    let day = NaiveDate::from_ymd_opt(number(0, 4) as i32, number(4, 2), number(6, 2))?;
    // Some writers count to 24:00:00, or to a second 60.
    let seconds = number(8, 2) * 3600 + number(10, 2) * 60 + number(12, 2);
    Some(day.and_hms_opt(0, 0, 0)?.and_utc().timestamp_micros() + i64::from(seconds) * 1_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: [&str; 5] = ["date", "iso", "latitude", "ocean", "kind"];
    const ROWS: [[&str; 5]; 3] = [
        ["20260115120000", "2026-01-15T12:00:00Z", "5.5", "A", "846"],
        ["20260301000000", "2026-03-01", "41", "P", "085"],
        ["", "", "", "", "846"],
    ];

    fn kept(text: &str) -> Result<Vec<usize>, RowError> {
        let mut condition = TextCondition::parse(text).unwrap();
        let columns: Vec<usize> =
            condition.columns().map(|name| HEADER.iter().position(|known| *known == name).unwrap()).collect();
        condition.test(ROWS.len(), |row, input| ROWS[row][columns[input]].as_bytes())
    }

    #[test]
    fn a_column_is_read_as_what_it_is_compared_with() {
        for (text, expected) in [
            ("latitude > 40", &[1][..]),
            ("40 < (latitude)", &[1]),
            ("latitude > '40'", &[1]),
            ("latitude BETWEEN -10 AND 10 AND ocean = 'A'", &[0]),
            ("abs(latitude - 50) < 10", &[1]),
            ("latitude IS NULL", &[2]),
            ("NOT latitude > 40", &[0]),
            ("kind = 85", &[1]),
            ("kind = '085'", &[1]),
            ("kind IN (846, 1)", &[0, 2]),
            ("ocean IN ('A', 'I')", &[0]),
            ("date >= 20260301000000", &[1]),
            ("date >= '20260301000000'", &[1]),
            ("date >= '202602'", &[1]),
            ("date >= '2026-02-01'", &[1]),
            ("date BETWEEN '2026-01-15T12:00:00Z' AND '2026-01-16'", &[0]),
            ("date = '2026-03-01'", &[1]),
            ("date > TIMESTAMP '2026-02-01 00:00:00'", &[1]),
            ("CAST(date AS DATE) = '2026-01-15'", &[0]),
            ("date > now() - INTERVAL '200 years' AND date LIKE '202601%'", &[0]),
            ("greatest(date, iso) < '2026-02-01'", &[0]),
            ("iso >= '20260201'", &[1]),
            ("iso >= '2026-02-01' AND starts_with(iso, '2026-')", &[1]),
            ("substr(date, 5, 2) = '03'", &[1]),
            ("TRY_CAST(ocean AS DOUBLE) > 1", &[]),
        ] {
            assert_eq!(kept(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_field_of_another_kind_names_its_row() {
        let (row, error) = kept("ocean > 3").unwrap_err();
        assert_eq!((row, error.message.as_str()), (Some(0), "ocean is `A`, which is no number"));
    }
}
