//! From the text of a statement to its answer.
//!
//! `parse` makes a tree of it, with the `parameters` filled in, and clear of `pitfalls`. `names` finds what it uses of
//! each relation, and `relations` makes those with just that. The `engine` plans and runs it, after we have mended its
//! `meaning`. `errors` puts DataFusion's complaints in our words. `scan` does all this for the points of a scan.

pub(super) mod complaints;
mod engine;
pub(super) mod errors;
mod lineage;
pub(super) mod meaning;
mod names;
mod origins;
mod parameters;
pub(super) mod parse;
mod pitfalls;
mod relations;
mod scan;
mod stars;
mod titles;

use std::collections::BTreeMap;
use std::sync::Arc;

use engine::Engine;
use ndkeep_decode::dataset::SOURCE_FILE;
use ndkeep_decode::warning::{Warning, WarningKind};
pub use parameters::Parameter;
use relations::Relations;
pub use scan::points_of;

use super::answer::Answer;
use super::columns::{Labels, Units, Variable};
use super::text::Text;
use crate::error::Result;
use crate::table::{Query, Scan, Snapshot};

/// What sorts, groups and joins may hold in memory, unless a statement says otherwise.
pub const DEFAULT_MEMORY_BYTES: usize = 2 << 30;

/// A name as a query writes it, whatever characters it has.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A query in SQL.
pub struct Statement {
    pub text: String,
    /// The values of `$name`.
    pub parameters: BTreeMap<String, Parameter>,
    pub memory_bytes: usize,
}

impl Statement {
    /// Refuses a text that is no query, without a look at any table.
    pub fn check_syntax(text: &str) -> Result<()> {
        let text = Text::new("query", text);
        parse::statement(&text, parameters::fill_in(&text, &BTreeMap::new())?).map(drop)
    }

    /// Starts the query on one version.
    pub fn run(&self, snapshot: &Snapshot, labels: Labels) -> Result<Answer> {
        let text = Arc::new(Text::new("query", &self.text));
        let mut statement = parse::statement(&text, parameters::fill_in(&text, &self.parameters)?)?;
        let titles = titles::find(&mut statement);
        pitfalls::avoid(&mut statement, &text)?;
        let uses = names::find_uses(&mut statement, &text)?;
        let mut relations = Relations::new(&Scan::new(snapshot, &Query::default())?, &text)?;
        relations.units = Arc::new(Units::new(labels));
        let named = relations.variables_named(&uses);
        let engine = Engine::new(self.memory_bytes, &text)?;
        for each in &uses {
            engine.register(&each.name, relations.make(each, &named)?)?;
        }
        stars::hide(&mut statement, &relations.not_in_star);

        let running = engine.start(statement, relations.known_names())?;
        let schema = Arc::new(titles::apply(&running.schema, &titles));
        let mut answer = Answer::start(snapshot.version(), schema, running.batches)?;
        answer.origins = running.origins;
        answer.units = relations.units;
        if Variable::exists(snapshot, SOURCE_FILE)
            && uses.iter().any(|each| each.wanted.parts.contains_key(SOURCE_FILE))
        {
            let message = format!("in this table {SOURCE_FILE} is a variable; the file's name is {SOURCE_FILE}_");
            answer.warnings.push(Warning::new(WarningKind::ShadowedName, message));
        }
        Ok(answer)
    }
}
