//! `sql`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use ndkeep::error::{Error, Result};
use ndkeep::query::output::Format;
use ndkeep::query::{DEFAULT_MEMORY_BYTES, Parameter, Statement};
use ndkeep::sources::file_list::read_text;
use ndkeep::table::sql::MAX_BYTES;
use serde::Deserialize;

use super::destination::{self, Destination};
use super::{TableArgument, assignment, output, signals};

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Sql {
    #[command(flatten)]
    table: TableArgument,
    /// A query on `points` or `datasets`, or - to read it from standard input
    #[arg(allow_hyphen_values = true, required_unless_present = "request")]
    query: Option<String>,
    /// Give $NAME in the query a value: a number if it is written like one, and else a text
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    parameters: Vec<(String, String)>,
    /// Read this version [default: the newest]
    #[arg(long, value_name = "N_OR_TAG")]
    version: Option<String>,
    /// [default: that of the extension of --output, or table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write the answer to this file, which appears whole or not at all
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What sorts, groups and joins may hold before they spill to TMPDIR [default: 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = ndkeep::recipe::quantities::size)]
    memory: Option<u64>,
    /// Read a `Request` from standard input.
    #[arg(long, hide = true)]
    request: bool,
}

const EXAMPLES: &str = "Examples:
  ndkeep sql argo.lance \"SELECT floor(PRES / 100) AS layer, avg(TEMP) FROM points GROUP BY 1 ORDER BY 1\"
  ndkeep sql argo.lance \"SELECT source_file, TEMP.max FROM datasets WHERE TEMP.max > 30\" --output warm.csv";

/// A query from Python, whose parameters have types and may be too long for a command line.
#[derive(Deserialize)]
struct Request {
    query: String,
    parameters: BTreeMap<String, Parameter>,
}

impl Request {
    fn of(query: String) -> Self {
        Self { query, parameters: BTreeMap::new() }
    }
}

impl Sql {
    pub fn run(self) -> Result<()> {
        let format = match (self.json.then_some(Format::Jsonl).or(self.format), &self.output) {
            (Some(format), _) => format,
            (None, Some(path)) => destination::format_of(path)?,
            (None, None) => Format::Table,
        };
        let Request { query, parameters } = self.request()?;
        let memory_bytes = self.memory.map_or(DEFAULT_MEMORY_BYTES, |bytes| bytes as usize);
        let statement = Statement { text: query, parameters, memory_bytes };
        let snapshot = self.table.snapshot(self.version.as_deref())?;
        let is_binary = matches!(format, Format::Arrow | Format::Parquet | Format::Netcdf);
        let destination = Destination::open(self.output.as_deref(), is_binary, &snapshot)?;
        // A query may have spilled files to remove.
        signals::stop_gracefully()?;
        let mut answer = statement.run(&snapshot, format.labels())?;
        destination.write(|on_terminal, out| format.write(&mut answer, on_terminal, out))?;
        output::warn(&answer.warnings()?);
        Ok(())
    }

    fn request(&self) -> Result<Request> {
        let mut request = match self.query.as_deref() {
            None => serde_json::from_reader(std::io::stdin().lock())?,
            Some("-") => Request::of(
                read_text(Path::new("/dev/stdin"), MAX_BYTES as u64)
                    .map_err(|error| Error { kind: ndkeep::error::ErrorKind::Usage, ..error })?,
            ),
            Some(query) => Request::of(query.into()),
        };
        let typed = |(name, value): &(String, String)| (name.trim_start_matches('$').into(), Parameter::typed(value));
        request.parameters.extend(self.parameters.iter().map(typed));
        Ok(request)
    }
}
