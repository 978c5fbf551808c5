//! One expression in the language of `datasets` or `points`, over values that the caller supplies.
//!
//! A recipe's fixes and expectations are made of these. Each dotted `name` becomes a stand-in, and the expression is
//! planned once for each combination of their types. `stored` gives the values that a table has for such names.
//! `on_text` is the same language for the columns of an index.

mod name;
mod on_text;
mod planning;
mod stored;

use std::ops::ControlFlow;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::Volatility;
use datafusion::sql::sqlparser::ast::{Expr, visit_expressions};
use datafusion::sql::sqlparser::tokenizer::Token;
pub use name::{Name, Part, Relation};
use ndkeep_decode::dataset::type_name;
pub use on_text::TextCondition;
use planning::{Plan, SESSION, stand_in};
use rustc_hash::FxHashMap;
pub use stored::{StoredValues, for_each_stored};

use super::columns::fold;
use super::sql::parse;
use super::text::Text;
use crate::error::{Error, Result};
use crate::table::{dialect, sql};

/// An expression that has been parsed.
pub struct Expression {
    /// Each once. Its methods take an array for each, in this order, and one of the type null for a name that is
    /// lacking.
    pub names: Vec<Name>,
    /// Its words, whatever blanks and comments were between them.
    pub wording: String,
    /// A function in it whose result differs from run to run.
    pub unsteady_function: Option<String>,
    tree: Expr,
    plans: FxHashMap<Vec<DataType>, Result<Plan>>,
}

impl Expression {
    /// Refuses what is wrong with it for any file.
    pub fn parse(typed: &str, relation: Relation) -> Result<Self> {
        let typed = typed.trim_start_matches('\u{feff}');
        let text = Text::new("SQL", typed);
        let tokens = text.tokens()?;
        let words = tokens.iter().map(|token| &token.token).filter(|token| !matches!(token, Token::Whitespace(_)));
        let wording = words.map(Token::to_string).collect::<Vec<_>>().join(" ");
        let mut tree = parse::condition(&text, tokens)?;
        let references = sql::references(typed, &tree);
        dialect::respell_condition(&mut tree);
        let unsteady_function = check_parts(&tree, &text)?;

        let mut names: Vec<Name> = Vec::new();
        let mut stand_ins = Vec::new();
        for reference in &references {
            let name = Name::of(reference, relation).map_err(|error| text.at_name(error, &reference.parts[0]))?;
            stand_ins.push(stand_in(names.iter().position(|known| *known == name).unwrap_or_else(|| {
                names.push(name);
                names.len() - 1
            })));
        }
        let rewritten = Text::new("SQL", &sql::with_stand_ins(typed, &references, &stand_ins));
        let mut tree = parse::condition(&rewritten, rewritten.tokens()?)?;
        dialect::respell_condition(&mut tree);
        Ok(Self { names, wording, unsteady_function, tree, plans: FxHashMap::default() })
    }

    /// Its value in each of `rows` rows. NaN counts as null, on the way in and out.
    pub fn evaluate(&mut self, inputs: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let types: Vec<DataType> = inputs.iter().map(|input| input.data_type().clone()).collect();
        let plan = self.plans.entry(types).or_insert_with_key(|types| Plan::new(&self.tree, types));
        let inputs = inputs.iter().cloned().map(fold::for_sql).collect();
        let result = plan.as_ref().map_err(Error::clone).and_then(|plan| plan.evaluate(inputs, rows));
        result.map(fold::for_sql).map_err(|mut error| {
            for (position, name) in self.names.iter().enumerate() {
                error.message = error.message.replace(&stand_in(position), &name.to_string());
            }
            error
        })
    }

    /// As [`Self::evaluate`], for a condition.
    pub fn test(&mut self, inputs: &[ArrayRef], rows: usize) -> Result<BooleanArray> {
        let result = self.evaluate(inputs, rows)?;
        match result.data_type() {
            DataType::Boolean => Ok(result.as_boolean().clone()),
            DataType::Null => Ok(BooleanArray::new_null(rows)),
            other => Err(Error::usage(format!("it gives {}, not true or false", type_name(other)))),
        }
    }
}

/// Refuses what has no meaning for one file or one point. Returns a function that is not steady, if it has one.
fn check_parts(tree: &Expr, text: &Text) -> Result<Option<String>> {
    let mut unsteady = None;
    let search = visit_expressions(tree, |expr| match expr {
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => {
            let error = Error::usage("it sees one file, and so cannot have a query within it");
            ControlFlow::Break(text.at_word(error.hint("a `check` step with `sql` sees the whole table"), "SELECT"))
        }
        Expr::Value(literal) if matches!(literal.value, datafusion::sql::sqlparser::ast::Value::Placeholder(_)) => {
            let error = Error::usage(format!("nothing fills in `{literal}`")).hint("write '{{ name }}' for a variable");
            ControlFlow::Break(text.at(error, literal.span.start))
        }
        Expr::Function(call) => {
            let name = call.name.to_string().to_lowercase();
            let Some(function) = SESSION.scalar_functions().get(&name) else {
                return ControlFlow::Break(text.at_word(no_such_function(&name), &name));
            };
            if function.signature().volatility != Volatility::Immutable {
                unsteady = Some(name);
            }
            ControlFlow::Continue(())
        }
        _ => ControlFlow::Continue(()),
    });
    search.break_value().map_or(Ok(unsteady), Err)
}

fn no_such_function(name: &str) -> Error {
    if SESSION.aggregate_functions().contains_key(name) || SESSION.window_functions().contains_key(name) {
        return Error::usage(format!("`{name}` takes many rows, and this sees one file or one point"))
            .hint("a file's extremes are TEMP.min and TEMP.max; a `check` step with `sql` can compute anything");
    }
    let known = SESSION.scalar_functions().keys().map(String::as_str);
    Error::usage(format!("there is no function `{name}`")).hint("docs/sql.md has the language").suggest(name, known)
}
