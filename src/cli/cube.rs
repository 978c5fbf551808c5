//! The other end of the Python package's cubes: answers requests on one version, until its input ends.

use std::io::{BufRead, Write};

use clap::Args;
use ndkeep::error::{Error, Result};
use ndkeep::query::cube::{Outline, Reader, Selection};
use ndkeep::table::Query;
use ndkeep::workers::protocol;
use ndkeep_decode::dataset::flat;
use serde::Deserialize;

use super::{TableArgument, output};

#[derive(Args)]
pub struct Cube {
    #[command(flatten)]
    table: TableArgument,
    #[arg(long)]
    version: Option<String>,
    /// What the version was when the cube was opened.
    #[arg(long)]
    identity: Option<String>,
}

/// One line of JSON. The answer is a `MESSAGE` frame and a `PART` frame.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    /// Gives an `Outline`, and its agreed attributes as a flat dataset.
    Outline {
        project: Option<Vec<String>>,
        filter: Option<String>,
        prune: Option<String>,
        along: String,
        drop: Vec<String>,
    },
    /// Gives the texts that the values are positions in, and the values.
    Read(Selection),
}

impl Cube {
    pub fn run(self) -> Result<()> {
        let snapshot = self.table.snapshot(self.version.as_deref())?;
        if self.identity.is_some_and(|identity| identity != snapshot.identity()) {
            return Err(Error::stopped("another table is now at the cube's place").hint("open the cube again"));
        }
        let mut reader = Reader::new(&snapshot);
        for line in std::io::stdin().lock().lines() {
            let (mut message, mut part) = (Vec::new(), Vec::new());
            match serde_json::from_str(&line?)? {
                Request::Outline { project, filter, prune, along, drop } => {
                    let query = Query { project, filter, prune, ..Query::default() };
                    let outline = Outline::of(&snapshot, query, &along, &drop)?;
                    protocol::put_message(&outline, &mut message);
                    flat::encode(&outline.agreed, &mut part)?;
                }
                Request::Read(selection) => {
                    let texts;
                    (part, texts) = reader.read(&selection)?;
                    protocol::put_message(&texts, &mut message);
                }
            }
            message.extend([protocol::PART, part.len() as u64].map(u64::to_ne_bytes).as_flattened());
            output::print(|out| Ok([message, part].iter().try_for_each(|bytes| out.write_all(bytes))?))?;
        }
        Ok(())
    }
}
