//! The points of a scan. They are a query on `points`, so that `--where` takes whatever `WHERE` does.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::sql::sqlparser::ast::{Expr, Ident, Select, SelectItem, SetExpr, Statement};
use datafusion::sql::sqlparser::tokenizer::Token;
use indexmap::IndexSet;
use ndkeep_decode::dataset::SOURCE_FILE;
use ndkeep_decode::warning::{Warning, WarningKind};

use super::engine::Engine;
use super::relations::Relations;
use super::{DEFAULT_MEMORY_BYTES, names, parameters, parse, pitfalls, stars};
use crate::error::{ErrorKind, Result};
use crate::query::answer::{self, Answer};
use crate::query::columns::{Labels, OwnColumn, Units, Variable, Wanted};
use crate::query::points::{Content, Points, survey};
use crate::query::text::Text;
use crate::table::{Scan, Snapshot};

/// The points that meet a condition, in table order: the file's name, an index for each dimension, and the variables.
///
/// It reads the shapes first, so that the columns are known and nothing is refused halfway.
pub fn points_of(scan: &Scan, condition: Option<&str>, labels: Labels) -> Result<Answer> {
    let text = Arc::new(Text::new(if condition.is_some() { "where" } else { "points" }, condition.unwrap_or("")));
    let mut relations = Relations::new(scan, &text)?;
    relations.units = Arc::new(Units::new(labels));
    let parsed = condition.map(|_| parse_condition(scan, &text, &mut relations)).transpose()?;
    match start(scan, &text, &mut relations, parsed) {
        // Without a dataset there are no dimensions to check the condition's names against.
        Err(error) if error.kind == ErrorKind::Usage && relations.rows.is_empty() => {
            start(scan, &text, &mut relations, None)
        }
        started => started,
    }
}

/// Double quotes make a name as in SQL. Where there is no such name, they make a text as in Lance.
fn parse_condition(scan: &Scan, text: &Text, relations: &mut Relations) -> Result<Expr> {
    let snapshot = scan.snapshot();
    let mut tokens = parameters::fill_in(text, &Default::default())?;
    let mut index_columns = None;
    let mut follows_dot = false;
    for token in tokens.iter_mut().map(|token| &mut token.token) {
        if let Token::Word(word) = token
            && word.quote_style == Some('"')
            && !follows_dot
            && !Variable::exists(snapshot, &word.value)
            && OwnColumn::called(snapshot, &word.value).is_none()
            && word.value != file_column(snapshot)
        {
            if index_columns.is_none() {
                let variables = relations.variables(&scan.variables)?;
                index_columns = Some(relations.index_columns_for(&survey::dimensions(&relations.rows, &variables)?));
            }
            if !index_columns.as_ref().is_some_and(|columns| columns.contains_key(&word.value)) {
                *token = Token::SingleQuotedString(word.value.clone());
            }
        }
        follows_dot = *token == Token::Period;
    }
    parse::condition(text, tokens)
}

/// What a scan calls the column of the file's name.
fn file_column(snapshot: &Snapshot) -> String {
    let mut name = String::from(SOURCE_FILE);
    while Variable::exists(snapshot, &name) {
        name += "_name";
    }
    name
}

fn outer_select(statement: &mut Statement) -> &mut Select {
    match statement {
        Statement::Query(query) => match &mut *query.body {
            SetExpr::Select(select) => select,
            _ => unreachable!("our own query has one SELECT"),
        },
        _ => unreachable!("our own statement is a query"),
    }
}

fn start(scan: &Scan, text: &Arc<Text>, relations: &mut Relations, condition: Option<Expr>) -> Result<Answer> {
    let frame = Text::new("points", "SELECT 1 FROM points");
    let mut statement = parse::statement(&frame, frame.tokens()?)?;
    outer_select(&mut statement).selection = condition;
    pitfalls::avoid(&mut statement, text)?;
    let uses = names::find_uses(&mut statement, text)?;
    let named: IndexSet<String> = scan.variables.iter().cloned().chain(relations.variables_named(&uses)).collect();
    let (outer, subqueries) = uses.split_first().expect("our own statement reads the points");

    let mut points = relations.points(&named)?;
    points.units = Some(relations.units.clone()).filter(|units| units.labels == Labels::Wanted);
    let dimensions = points.checked_dimensions()?;
    let shown = shown_columns(scan, text, relations, &points, &dimensions)?;
    // The columns that are shown have names that no condition can clash with.
    let mut items = Vec::new();
    for (position, (field, content)) in shown.iter().enumerate() {
        let name = format!("\0{position}");
        points.add(&name, field.data_type().clone(), content.clone());
        items.push(SelectItem::UnnamedExpr(Expr::Identifier(Ident::with_quote('"', name))));
    }
    outer_select(&mut statement).projection = items;
    let (file_field, file_name) = &shown[0];
    points.add(file_field.name(), DataType::Utf8, file_name.clone());
    relations.add_named(&mut points, outer, Some(&dimensions))?;

    let engine = Engine::new(DEFAULT_MEMORY_BYTES, text)?.in_table_order();
    engine.register(&outer.name, Arc::new(points))?;
    for each in subqueries {
        engine.register(&each.name, relations.make(each, &named)?)?;
    }
    stars::hide(&mut statement, &relations.not_in_star);
    let running = engine.start(statement, relations.known_names())?;
    let fields: Vec<Field> = shown.iter().map(|(field, _)| field.clone()).collect();
    let mut answer = Answer::start(scan.snapshot().version(), Arc::new(Schema::new(fields)), running.batches)?;
    answer.origins = shown.iter().map(|(field, _)| Some(field.name().clone())).collect();
    answer.units = relations.units.clone();
    if file_field.name() != SOURCE_FILE && outer.wanted.parts.contains_key(SOURCE_FILE) {
        let message = format!(
            "in this table {SOURCE_FILE} is a variable, and the condition tests that; the file's name is {}",
            file_field.name()
        );
        answer.warnings.push(Warning::new(WarningKind::ShadowedName, message));
    }
    Ok(answer)
}

fn shown_columns(
    scan: &Scan,
    text: &Text,
    relations: &mut Relations,
    points: &Points,
    dimensions: &IndexSet<String>,
) -> Result<Vec<(Field, Content)>> {
    let file_name = OwnColumn::SourceFile.detail(scan.snapshot(), &Wanted::default(), text)?;
    let mut shown = vec![(Field::new(file_column(scan.snapshot()), DataType::Utf8, true), Content::Detail(file_name))];
    for (name, dimension) in relations.index_columns_for(dimensions) {
        shown.push((Field::new(name, DataType::Int64, true), Content::Index(dimension)));
    }
    for (position, variable) in points.spanning()[..scan.variables.len()].iter().enumerate() {
        let field = match variable.common_type().filter(|_| variable.columns.len() == 1) {
            Some(kind) => Field::new(&variable.name, kind, true),
            None => answer::mixed(Field::new(&variable.name, DataType::Utf8, true)),
        };
        shown.push((field, Content::StoredValues(position)));
    }
    Ok(shown)
}
