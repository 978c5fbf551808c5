//! `*` on `points` is variables alone, although the relation also has the other columns that the statement names.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, ObjectName, Select, SelectItem, SelectItemQualifiedWildcardKind, Statement, TableFactor,
    VisitMut, VisitorMut, WildcardAdditionalOptions,
};
use rustc_hash::FxHashMap;

fn last_part(name: &ObjectName) -> Option<&String> {
    Some(&name.0.last()?.as_ident()?.value)
}

/// Whether an item is a `*` that takes in the relation with this alias.
pub fn covers(item: &SelectItem, alias: &str) -> bool {
    match item {
        SelectItem::Wildcard(_) => true,
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
            last_part(name).is_some_and(|name| name == alias)
        }
        _ => false,
    }
}

/// Leaves columns out of each `*` on a relation, which is given by the name of its use.
pub fn hide(statement: &mut Statement, hidden: &FxHashMap<String, Vec<String>>) {
    let _ = statement.visit(&mut Hider(hidden));
}

struct Hider<'a>(&'a FxHashMap<String, Vec<String>>);

impl VisitorMut for Hider<'_> {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let joined = select.from.iter().flat_map(|from| from.joins.iter().map(|join| &join.relation));
        let tables: Vec<&TableFactor> = select.from.iter().map(|from| &from.relation).chain(joined).collect();
        for table in &tables {
            let TableFactor::Table { name, alias: Some(alias), .. } = table else { continue };
            let Some(hidden) = last_part(name).and_then(|name| self.0.get(name)) else { continue };
            for item in select.projection.iter_mut().filter(|item| covers(item, &alias.name.value)) {
                match item {
                    // On a join, `*` keeps the columns that it was joined by.
                    SelectItem::Wildcard(_) if tables.len() > 1 => {}
                    SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                        exclude(options, hidden)
                    }
                    _ => {}
                }
            }
        }
        ControlFlow::Continue(())
    }
}

fn exclude(options: &mut WildcardAdditionalOptions, hidden: &[String]) {
    let mut excluded = match options.opt_exclude.take() {
        None => Vec::new(),
        Some(ExcludeSelectItem::Single(name)) => vec![name],
        Some(ExcludeSelectItem::Multiple(names)) => names,
    };
    excluded.extend(hidden.iter().map(|name| ObjectName::from(Ident::with_quote('"', name))));
    options.opt_exclude = (!excluded.is_empty()).then_some(ExcludeSelectItem::Multiple(excluded));
}
