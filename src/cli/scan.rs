//! `scan`.

use std::io::Write;
use std::path::PathBuf;

use arrow::array::Array;
use clap::{Args, ValueEnum};
use ndkeep::error::{Error, Result};
use ndkeep::query::output::{Format as AnswerFormat, datasets};
use ndkeep::query::points_of;
use ndkeep::report::text::printable;
use ndkeep::table::{self, Detail};
use ndkeep::workers::protocol;
use ndkeep_decode::dataset::{Attribute, Dataset, SOURCE_FILE, Values, find, flat, json};

use super::TableArgument;
use super::choosing::Choosing;
use super::destination::{self, Destination};
use super::output::{self, shorten};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A line per dataset, for people
    Table,
    /// A JSON object per dataset
    Jsonl,
    /// A line per point
    Csv,
    /// An Arrow IPC stream in the nd layout
    Arrow,
    /// The points of `csv`, as Parquet
    Parquet,
    /// The points of `csv` as an Arrow stream.
    #[value(hide = true)]
    Points,
    /// Frames of flat datasets.
    #[value(hide = true)]
    Flat,
}

/// The global attribute in which Python gets a line for each of a dataset's fixes.
const SOURCE_FIXES: &str = "source_fixes";

#[derive(Args)]
pub struct Scan {
    #[command(flatten)]
    table: TableArgument,
    #[command(flatten)]
    choosing: Choosing,
    /// With --format csv or parquet, keep the points that match this SQL, as in "PRES < 100"
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    condition: Option<String>,
    /// [default: that of the extension of --output, or table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file, which appears whole or not at all
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Format {
    /// How it writes points, if it has them and not datasets.
    fn of_points(self) -> Option<AnswerFormat> {
        match self {
            Self::Csv => Some(AnswerFormat::Csv),
            Self::Parquet => Some(AnswerFormat::Parquet),
            Self::Points => Some(AnswerFormat::Arrow),
            Self::Table | Self::Jsonl | Self::Arrow | Self::Flat => None,
        }
    }
}

impl Scan {
    fn format(&self) -> Result<Format> {
        let given = self.json.then_some(Format::Jsonl).or(self.format);
        let Some(path) = self.output.as_ref().filter(|_| given.is_none()) else {
            return Ok(given.unwrap_or(Format::Table));
        };
        match destination::format_of(path)? {
            AnswerFormat::Table => Ok(Format::Table),
            AnswerFormat::Csv => Ok(Format::Csv),
            AnswerFormat::Jsonl => Ok(Format::Jsonl),
            AnswerFormat::Arrow => Ok(Format::Arrow),
            AnswerFormat::Parquet => Ok(Format::Parquet),
            AnswerFormat::Netcdf => {
                Err(Error::usage("a scan does not write NetCDF").hint("`ndkeep sql` writes points as NetCDF"))
            }
        }
    }

    pub fn run(self) -> Result<()> {
        let format = self.format()?;
        if self.condition.is_some() && format.of_points().is_none() {
            return Err(Error::usage("--where chooses points, which only --format csv and parquet give")
                .hint("--filter chooses whole datasets"));
        }
        let snapshot = self.table.snapshot(self.choosing.version.as_deref())?;
        let query = self.choosing.query(&snapshot);
        let scan = table::Scan::new(&snapshot, &query)?;
        output::warn(&scan.warnings);
        let destination = Destination::open(self.output.as_deref(), format == Format::Parquet, &snapshot)?;
        if let Some(format) = format.of_points() {
            let mut points = points_of(&scan, self.condition.as_deref(), format.labels())?;
            destination.write(|on_terminal, out| format.write(&mut points, on_terminal, out))?;
            output::warn(&points.warnings()?);
            return Ok(());
        }
        destination.write(|_, out| match format {
            Format::Table if query.project.is_none() => {
                scan.for_each_dataset(Detail::Outline, |dataset| write_line(&dataset, false, out))
            }
            Format::Table => scan.for_each_dataset(Detail::Everything, |dataset| write_line(&dataset, true, out)),
            Format::Jsonl => datasets::write_jsonl(&scan, out),
            Format::Arrow => datasets::write_arrow(&scan, out),
            Format::Csv | Format::Parquet | Format::Points => unreachable!("points have been written"),
            Format::Flat => scan.for_each_with_origin(|mut dataset, origin| {
                let fixes = origin.iter().flat_map(|origin| origin.source.applied_fixes());
                let lines: Vec<String> = fixes.map(ToString::to_string).collect();
                if !lines.is_empty() {
                    ndkeep_decode::dataset::set(
                        &mut dataset.attributes,
                        SOURCE_FIXES,
                        Attribute::text(lines.join("\n")),
                    );
                }
                let mut frame = Vec::new();
                protocol::put_frame(protocol::PART, &mut frame, |frame| flat::encode(&dataset, frame))?;
                Ok(out.write_all(&frame)?)
            }),
        })
    }
}

fn write_line(dataset: &Dataset, with_values: bool, out: &mut dyn Write) -> Result<()> {
    let plain = |value| json::plain(&json::attribute(value));
    let sizes: indexmap::IndexMap<_, _> =
        dataset.variables.iter().flat_map(|variable| variable.header.dimensions.iter().zip(&variable.shape)).collect();
    let sizes: Vec<String> = sizes.iter().map(|(name, size)| format!("{name}={size}")).collect();
    let mut cells = vec![format!("{:24}", find(&dataset.attributes, SOURCE_FILE).map_or("-".into(), plain))];
    cells.extend((!sizes.is_empty()).then(|| format!("({})", shorten(&sizes.join(", "), 60))));
    cells.extend((!with_values).then(|| format!("{} variables", dataset.variables.len())));
    for variable in dataset.variables.iter().filter(|_| with_values) {
        cells.push(format!("{}={}", variable.name(), preview(&variable.values, 3)?));
    }
    let attributes = dataset.attributes.iter().filter(|(name, _)| name != SOURCE_FILE);
    cells.push(shorten(
        &attributes.map(|(name, value)| format!("{name}={}", plain(value))).collect::<Vec<_>>().join(", "),
        60,
    ));
    Ok(writeln!(out, "{}", printable(cells.join("  ").trim_end()))?)
}

/// The first few values.
pub fn preview(values: &Values, count: usize) -> std::io::Result<String> {
    let values = &values.first(count + 1)?;
    let text =
        |at| if values.is_null(at) { "null".into() } else { shorten(&json::plain(&json::value(values, at)), 30) };
    let shown: Vec<String> =
        (0..values.len().min(count)).map(text).chain((values.len() > count).then(|| "…".into())).collect();
    Ok(if values.len() == 1 { shown.concat() } else { format!("[{}]", shown.join(", ")) })
}
