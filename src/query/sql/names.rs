//! Finds, in a statement's text, each use of a relation and the names that it asks of that.
//!
//! This fixes the rows of `points` before any optimisation can drop a variable.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, JoinConstraint, JoinOperator, ObjectName, Query, Select, SelectItem,
    SetExpr, Statement, TableAlias, TableFactor, TableFunctionArgs, TableWithJoins, Visit, VisitMut, VisitorMut,
    visit_expressions,
};
use datafusion::sql::sqlparser::tokenizer::{Location, Span};
use rustc_hash::FxHashSet;

use super::lineage::{Lineage, Output, QueryId, Source};
use super::stars;
use crate::error::{Error, Result};
use crate::query::columns::Wanted;
use crate::query::datasets::PARTS;
use crate::query::text::Text;
use crate::table::{dialect, sql};

const POINTS: &str = "points";
const DATASETS: &str = "datasets";
/// DataFusion's own table functions. Neither reads anything.
const SERIES: [&str; 2] = ["generate_series", "range"];

#[derive(PartialEq)]
pub enum Relation {
    /// With the variables in its brackets. Without any, they are those that the statement names.
    Points(Vec<String>),
    Datasets,
}

/// One place where a statement reads a relation.
pub struct Use {
    pub relation: Relation,
    /// The name that it now has in the statement, which no other use has.
    pub name: String,
    pub place: Location,
    pub wanted: Wanted,
    pub has_star: bool,
    /// The columns that the queries around it expect its `*` to hand on.
    pub handed_on: FxHashSet<String>,
}

/// Finds the uses, and gives each its own name in the statement.
pub fn find_uses(statement: &mut Statement, text: &Text) -> Result<Vec<Use>> {
    let (uses, scopes, indirect, lineage) = Default::default();
    let mut finder = Finder { text, uses, scopes, indirect, lineage, last_path: Span::empty() };
    if let ControlFlow::Break(error) = VisitMut::visit(statement, &mut finder) {
        return Err(error);
    }
    let Finder { mut uses, indirect, lineage, .. } = finder;
    for each in uses.iter_mut().filter(|each| each.has_star) {
        each.wanted.is_whole = each.relation == Relation::Datasets;
    }
    for (query, path, is_whole) in indirect {
        for position in lineage.origins(query, &path[0]) {
            uses[position].wanted.add(&path, is_whole);
            uses[position].handed_on.insert(path[0].clone());
        }
    }
    Ok(uses)
}

/// What the names in one query or `SELECT` can refer to.
#[derive(Default)]
struct Scope {
    /// The query, if it is the scope of one.
    query: Option<QueryId>,
    /// What it reads, by alias.
    sources: Vec<(String, Source)>,
    /// The names that only its own `AS` gives.
    aliases: FxHashSet<String>,
    /// The tables of its `WITH` that are defined so far, and those still to come.
    defined: Vec<(String, QueryId)>,
    undefined: VecDeque<(String, QueryId)>,
    has_one_select: bool,
}

struct Finder<'a> {
    text: &'a Text,
    uses: Vec<Use>,
    scopes: Vec<Scope>,
    /// The dotted names that are asked of subqueries, each with whether all of it is needed.
    indirect: Vec<(QueryId, Vec<String>, bool)>,
    lineage: Lineage,
    last_path: Span,
}

impl VisitorMut for Finder<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        let undefined: VecDeque<_> =
            tables.map(|table| (table.alias.name.value.clone(), QueryId::of(&table.query))).collect();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        let defined = if is_recursive { undefined.clone().into() } else { Vec::new() };
        let has_one_select = matches!(*query.body, SetExpr::Select(_));
        let id = QueryId::of(query);
        self.lineage.add(id, Output { starred: in_brackets(&query.body), ..Output::default() });
        self.scopes.push(Scope { query: Some(id), defined, undefined, has_one_select, ..Scope::default() });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.scopes.pop();
        // The first queries within a query are those of its `WITH`.
        if let Some(outer) = self.scopes.last_mut() {
            outer.defined.extend(outer.undefined.pop_front());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        self.enter(select).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Error> {
        // `ORDER BY` belongs to the query around the `SELECT`.
        if let (Some(select), Some(query)) = (self.scopes.pop(), self.scopes.last_mut()) {
            query.sources = if query.has_one_select { select.sources } else { Vec::new() };
            query.aliases = select.aliases;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let (expr, is_whole) = match &*expr {
            Expr::IsNull(tested) | Expr::IsNotNull(tested) => (tested.as_ref(), false),
            other => (other, true),
        };
        // The names within a path are visited again after it.
        if let Some((path, span)) = sql::path(expr)
            && !(self.last_path.start..self.last_path.end).contains(&span.start)
        {
            self.last_path = span;
            self.note(&path, is_whole);
        }
        ControlFlow::Continue(())
    }
}

impl Finder<'_> {
    fn enter(&mut self, select: &mut Select) -> Result<()> {
        select.selection.iter_mut().for_each(dialect::respell_condition);
        let mut scope = Scope { aliases: invented_names(select), ..Scope::default() };
        for tables in &mut select.from {
            self.add_sources(tables, &mut scope)?;
        }
        let mut output = Output { named: listed_names(select), starred: Vec::new() };
        for (alias, source) in &scope.sources {
            if select.projection.iter().any(|item| stars::covers(item, alias)) {
                output.starred.push(*source);
                if let Source::Use(position) = source {
                    self.uses[*position].has_star = true;
                }
            }
        }
        if let Some(query) = self.scopes.last().and_then(|scope| scope.query) {
            self.lineage.add(query, output);
        }
        self.scopes.push(scope);
        Ok(())
    }

    fn add_sources(&mut self, tables: &mut TableWithJoins, scope: &mut Scope) -> Result<()> {
        let first = scope.sources.len();
        self.add_source(&mut tables.relation, scope)?;
        for join in &mut tables.joins {
            self.add_source(&mut join.relation, scope)?;
            let joined = scope.sources[first..].iter().map(|(_, source)| *source);
            match constraint(&join.join_operator) {
                Some(JoinConstraint::Using(names)) => {
                    for name in names.iter().filter_map(|name| name.0.last()?.as_ident()) {
                        joined.clone().for_each(|source| self.ask(source, std::slice::from_ref(&name.value), true));
                    }
                }
                Some(JoinConstraint::Natural) => {
                    let Some(position) = joined.clone().find_map(Source::position) else { continue };
                    let error = Error::usage("a NATURAL JOIN does not say which variables it means")
                        .hint("name the columns, as in USING (source_file)");
                    return Err(self.text.at(error, self.uses[position].place));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_source(&mut self, table: &mut TableFactor, scope: &mut Scope) -> Result<()> {
        let (name, alias, args) = match table {
            TableFactor::Table { name, alias, args, .. } => (name, alias, args),
            TableFactor::NestedJoin { table_with_joins, .. } => return self.add_sources(table_with_joins, scope),
            TableFactor::Derived { alias, subquery, .. } => {
                let label = alias.as_ref().map(|alias| alias.name.value.clone()).unwrap_or_default();
                scope.sources.push((label, Source::Query(QueryId::of(subquery))));
                return Ok(());
            }
            _ => return Ok(()),
        };
        let Some(written) = name.0.first().and_then(|part| part.as_ident()).cloned() else { return Ok(()) };
        let label = alias.as_ref().map_or(&written.value, |alias| &alias.name.value).clone();
        let mut defined = self.scopes.iter().rev().flat_map(|scope| &scope.defined);
        if let Some((_, query)) = defined.find(|(name, _)| args.is_none() && *name == written.value) {
            scope.sources.push((label, Source::Query(*query)));
            return Ok(());
        }
        let relation = match written.value.to_lowercase().as_str() {
            lower if args.is_some() && SERIES.contains(&lower) => return Ok(()),
            POINTS if name.0.len() == 1 => variables_in(args.take()).map(Relation::Points),
            DATASETS if name.0.len() == 1 && args.is_none() => Ok(Relation::Datasets),
            _ => Err(Error::usage(format!("there is no relation `{name}`"))
                .hint("a query reads `points` or `datasets` of its table, and no other file")),
        };
        let place = written.span.start;
        let relation = relation.map_err(|error| self.text.at(error, place))?;
        if alias.as_ref().is_some_and(|alias| !alias.columns.is_empty()) {
            let error =
                Error::usage("its columns cannot be renamed by position").hint("rename them with SELECT ... AS");
            return Err(self.text.at(error, place));
        }
        let own_name = format!("{}#{}", written.value, self.uses.len() + 1);
        *name = ObjectName::from(Ident::with_quote('"', &own_name));
        alias.get_or_insert(TableAlias { explicit: true, name: written, columns: Vec::new(), at: None });
        scope.sources.push((label, Source::Use(self.uses.len())));
        let (wanted, handed_on) = Default::default();
        self.uses.push(Use { relation, name: own_name, place, wanted, has_star: false, handed_on });
        Ok(())
    }

    /// Asks a dotted name of whatever it may refer to.
    fn note(&mut self, path: &[String], is_whole: bool) {
        let mut in_reach = self.scopes.iter().rev().flat_map(|scope| &scope.sources);
        let (sources, path) = match in_reach.find(|(alias, _)| path.len() > 1 && *alias == path[0]) {
            Some((_, source)) => (vec![*source], &path[1..]),
            None => (self.sources_for(path), path),
        };
        sources.into_iter().for_each(|source| self.ask(source, path, is_whole));
    }

    fn ask(&mut self, source: Source, path: &[String], is_whole: bool) {
        match source {
            Source::Use(position) => self.uses[position].wanted.add(path, is_whole),
            Source::Query(query) => self.indirect.push((query, path.into(), is_whole)),
        }
    }

    fn sources_for(&self, path: &[String]) -> Vec<Source> {
        let Some(scope) = self.scopes.last().filter(|scope| !scope.aliases.contains(&path[0])) else {
            return Vec::new();
        };
        let mut sources: Vec<Source> = scope.sources.iter().map(|(_, source)| *source).collect();
        // In a join of both relations, `TEMP.max` is of the datasets and `TEMP` of the points.
        let is_summary = path.get(1).is_some_and(|part| PARTS.contains(&part.as_str()));
        let suits = |position: usize| (self.uses[position].relation == Relation::Datasets) == is_summary;
        if sources.iter().any(|source| source.position().is_some_and(suits)) {
            sources.retain(|source| source.position().is_none_or(suits));
        }
        sources
    }
}

/// The queries in brackets that a query's body consists of.
fn in_brackets(body: &SetExpr) -> Vec<Source> {
    match body {
        SetExpr::Query(inner) => vec![Source::Query(QueryId::of(inner))],
        SetExpr::SetOperation { left, right, .. } => [in_brackets(left), in_brackets(right)].concat(),
        _ => Vec::new(),
    }
}

fn listed_names(select: &Select) -> FxHashSet<String> {
    let name = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias: name, .. } | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
            Some(name.value.clone())
        }
        _ => None,
    };
    select.projection.iter().filter_map(name).collect()
}

/// The aliases of a `SELECT`, without those that it also reads under the same name.
fn invented_names(select: &Select) -> FxHashSet<String> {
    fn remove_used(part: &impl Visit, aliases: &mut FxHashSet<String>) {
        let _ = visit_expressions(part, |expr| {
            match expr {
                Expr::Identifier(name) => drop(aliases.remove(&name.value)),
                Expr::CompoundIdentifier(names) => drop(aliases.remove(&names[0].value)),
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
    }
    let aliases = select.projection.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
        _ => None,
    });
    let mut aliases = aliases.collect();
    remove_used(&select.projection, &mut aliases);
    remove_used(&select.from, &mut aliases);
    remove_used(&select.selection, &mut aliases);
    remove_used(&select.named_window, &mut aliases);
    aliases
}

fn variables_in(brackets: Option<TableFunctionArgs>) -> Result<Vec<String>> {
    let name = |argument: FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(value))) => value.into_string(),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(name))) => Some(name.value),
        _ => None,
    };
    let names: Option<Vec<String>> = brackets.into_iter().flat_map(|brackets| brackets.args).map(name).collect();
    names.ok_or_else(|| Error::usage("`points` takes the names of variables").hint("write points('TEMP', 'PRES')"))
}

fn constraint(join: &JoinOperator) -> Option<&JoinConstraint> {
    use JoinOperator::*;
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => Some(on),
        Semi(on) | LeftSemi(on) | RightSemi(on) | Anti(on) | LeftAnti(on) | RightAnti(on) => Some(on),
        _ => None,
    }
}
