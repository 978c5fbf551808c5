//! The options that choose datasets and variables.

use std::num::NonZeroUsize;

use clap::Args;
use ndkeep::table::{Query, Snapshot};

#[derive(Args)]
pub struct Choosing {
    /// Read only these variables; '' for none. Global attributes always come along
    #[arg(long, value_name = "A,B")]
    project: Option<Vec<String>>,
    /// Keep the datasets that match this SQL, as in "LATITUDE.values[1] > 55"
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Skip the datasets whose stats rule this out, as in "TEMP.values > 25"
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    prune: Option<String>,
    /// Stop after this many datasets
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Read this version [default: the newest]
    #[arg(long, value_name = "N_OR_TAG")]
    pub version: Option<String>,
    /// Read at most this many datasets at a time
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// Read about this much at a time [default: 32MiB]
    #[arg(long, value_name = "SIZE", value_parser = ndkeep::recipe::quantities::size)]
    batch_size_bytes: Option<u64>,
}

impl Choosing {
    pub fn query(&self, snapshot: &Snapshot) -> Query {
        let known = snapshot.variables();
        // A name may itself hold a comma or blanks.
        let split = |list: &String| match known.contains(&list.as_str()) {
            true => vec![list.clone()],
            false => list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect(),
        };
        Query {
            project: self.project.as_ref().map(|lists| lists.iter().flat_map(split).collect()),
            filter: self.filter.clone(),
            prune: self.prune.clone(),
            limit: self.limit,
            batch_rows: self.batch_size.map(usize::from),
            batch_bytes: self.batch_size_bytes.map(|bytes| bytes as usize),
        }
    }
}
