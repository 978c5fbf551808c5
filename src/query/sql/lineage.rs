//! Follows a name through the `*` of subqueries, down to the relations that must have it.

use datafusion::sql::sqlparser::ast::Query;
use rustc_hash::{FxHashMap, FxHashSet};

/// Tells a statement's queries apart by their addresses, which stay while the statement is visited.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct QueryId(*const Query);

impl QueryId {
    pub fn of(query: &Query) -> Self {
        Self(query)
    }
}

/// Something that a `SELECT` reads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    /// The use of `points` or `datasets` at this position.
    Use(usize),
    /// A subquery, or a table of `WITH`.
    Query(QueryId),
}

impl Source {
    /// Its position among the uses, if it is one.
    pub fn position(self) -> Option<usize> {
        match self {
            Self::Use(position) => Some(position),
            Self::Query(_) => None,
        }
    }
}

/// The columns of one `SELECT`.
#[derive(Default)]
pub struct Output {
    /// Those that it lists by name.
    pub named: FxHashSet<String>,
    /// What its `*` takes in.
    pub starred: Vec<Source>,
}

/// The outputs of each query. A `UNION` has several.
#[derive(Default)]
pub struct Lineage(FxHashMap<QueryId, Vec<Output>>);

impl Lineage {
    pub fn add(&mut self, query: QueryId, output: Output) {
        self.0.entry(query).or_default().push(output);
    }

    /// The uses from which a query would hand on a column of this name.
    pub fn origins(&self, query: QueryId, name: &str) -> Vec<usize> {
        let mut origins = Vec::new();
        let mut seen = FxHashSet::default();
        let mut waiting = vec![Source::Query(query)];
        while let Some(source) = waiting.pop() {
            match source {
                _ if !seen.insert(source) => {}
                Source::Use(position) => origins.push(position),
                Source::Query(query) => {
                    let outputs = self.0.get(&query).into_iter().flatten();
                    waiting.extend(
                        outputs.filter(|output| !output.named.contains(name)).flat_map(|output| &output.starred),
                    );
                }
            }
        }
        origins
    }
}
