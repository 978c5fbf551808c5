//! `info`.

use std::io::Write;

use clap::Args;
use ndkeep::error::Result;
use ndkeep::table::{Range, TableFormat};
use ndkeep_decode::dataset::json::plain;
use serde_json::json;

use super::output::{self, shorten};
use super::{JsonFlag, TableArgument};

#[derive(Args)]
pub struct Info {
    #[command(flatten)]
    table: TableArgument,
    /// Describe this version [default: the newest]
    #[arg(long, value_name = "N_OR_TAG")]
    version: Option<String>,
    #[command(flatten)]
    json: JsonFlag,
    /// Only what the manifest tells, as JSON.
    #[arg(long, hide = true)]
    brief: bool,
    /// Each dataset's extent, as JSON lines.
    #[arg(long, hide = true)]
    coverage: bool,
}

fn span(range: &Range) -> String {
    match [&range.min, &range.max].map(|end| shorten(&plain(end), 26)) {
        [min, max] if min == max => min,
        [min, max] => format!("{min} to {max}"),
    }
}

impl Info {
    pub fn run(self) -> Result<()> {
        let snapshot = self.table.snapshot(self.version.as_deref())?;
        if self.brief {
            let brief = json!({"version": snapshot.version(), "datasets": snapshot.count_rows()?, "variables": snapshot.variables()});
            return output::print(|out| output::json_line(&brief, out));
        }
        let overview = snapshot.overview()?;
        if self.coverage {
            return output::print(|out| snapshot.for_each_extent(&overview, |extent| output::json_line(&extent, out)));
        }
        self.json.print(&overview, |out| {
            let size = bytesize::ByteSize(overview.bytes);
            let stats = if overview.stats { "" } else { ", no stats" };
            let tiles = if overview.layout == TableFormat::Tiles { ", in tiles" } else { "" };
            writeln!(
                out,
                "version {}: {} datasets in {} fragments, {size}{tiles}{stats}",
                overview.version, overview.datasets, overview.fragments
            )?;
            output::columns(
                &overview
                    .extent
                    .iter()
                    .map(|(axis, extent)| vec![axis.to_string(), span(&extent.range)])
                    .collect::<Vec<_>>(),
                out,
            )?;
            let mut rows = vec![["variable", "type", "datasets", "units", "range"].map(String::from).to_vec()];
            for variable in &overview.variables {
                let units = shorten(&variable.units.iter().cloned().collect::<Vec<_>>().join(", "), 30);
                rows.push(vec![
                    variable.name.clone(),
                    variable.kind.clone(),
                    variable.datasets.to_string(),
                    units,
                    span(&variable.range),
                ]);
            }
            writeln!(out)?;
            output::columns(&rows, out)
        })
    }
}
