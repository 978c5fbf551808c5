//! `info`.

use std::io::Write;

use clap::Args;
use ndkeep::error::Result;
use ndkeep::table::{Overview, Range, TableFormat};
use ndkeep_decode::dataset::json::plain;
use serde_json::json;

use super::output::{self, Out, shorten};
use super::{JsonFlag, TableArgument};

const SHOWN_ROWS: usize = 200;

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

/// Each spelling of the variables that have several.
fn write_mixed_units(overview: &Overview, out: &mut Out) -> std::io::Result<()> {
    let mut rows = Vec::new();
    for variable in overview.variables.iter().filter(|variable| variable.unit_counts.len() > 1) {
        let row = |(units, count): (&String, &usize)| vec![variable.name.clone(), units.clone(), count.to_string()];
        rows.extend(variable.unit_counts.iter().map(row));
    }
    write_list(["units differ", "units", "datasets"], rows, out)
}

fn write_holds(overview: &Overview, out: &mut Out) -> std::io::Result<()> {
    let holds = overview.holds.iter();
    let rows = holds.map(|hold| vec![hold.key.to_string(), hold.run.chars().take(8).collect(), hold.path.to_string()]);
    write_list(["held", "undone run", "file"], rows.collect(), out)
}

fn write_list(titles: [&str; 3], mut rows: Vec<Vec<String>>, out: &mut Out) -> std::io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let rest = rows.len().saturating_sub(SHOWN_ROWS);
    rows.truncate(SHOWN_ROWS);
    rows.insert(0, titles.map(String::from).to_vec());
    writeln!(out)?;
    output::columns(&rows, out)?;
    if rest > 0 { writeln!(out, "and {rest} more, which --json lists") } else { Ok(()) }
}

impl Info {
    pub fn run(self) -> Result<()> {
        let snapshot = self.table.snapshot(self.version.as_deref())?;
        if self.brief {
            let datasets = snapshot.count_rows()?;
            let brief = json!({"version": snapshot.version(), "datasets": datasets, "variables": snapshot.variables()});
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
            output::columns(&rows, out)?;
            write_mixed_units(&overview, out)?;
            write_holds(&overview, out)
        })
    }
}
