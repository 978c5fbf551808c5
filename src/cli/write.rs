//! The other end of the Python package's writer: takes flat datasets, and answers each with a JSON line.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use clap::{Args, ValueEnum};
use ndkeep::error::Result;
use ndkeep::table::{Compression, Import, ImportMode, TableFormat, TableOptions};
use ndkeep::workers::protocol;
use ndkeep_decode::dataset::flat::Decoder;
use ndkeep_decode::tiles::Tiling;
use serde_json::json;

use super::{TableArgument, output};

/// The tag of the frame that ends the datasets.
const COMMIT: u64 = 1;

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    Create,
    Overwrite,
    Append,
}

#[derive(Args)]
pub struct Write {
    #[command(flatten)]
    table: TableArgument,
    #[arg(long, value_enum)]
    mode: Mode,
    #[arg(long)]
    no_stats: bool,
    #[arg(long, default_value = "zstd", value_parser = ndkeep::recipe::compression)]
    compression: Compression,
    #[arg(long, value_parser = ndkeep::recipe::layout)]
    layout: Option<TableFormat>,
    /// A JSON object of dimensions and their steps.
    #[arg(long, value_parser = |json: &str| serde_json::from_str::<BTreeMap<String, NonZeroU64>>(json))]
    tile_shape: Option<BTreeMap<String, NonZeroU64>>,
    #[arg(long)]
    tile_threshold: Option<NonZeroU64>,
}

impl Write {
    /// Commits only when it is told to. Input that ends in any other way commits nothing.
    pub fn run(self) -> Result<()> {
        let mode = match self.mode {
            Mode::Create => ImportMode::Create,
            Mode::Overwrite => ImportMode::Overwrite,
            Mode::Append => ImportMode::Append,
        };
        let tiling = Tiling {
            threshold: self.tile_threshold.map_or(Tiling::default().threshold, u64::from),
            shape: self.tile_shape.into_iter().flatten().map(|(name, steps)| (name, steps.get())).collect(),
            compression: self.compression,
        };
        let (stats, compression, format) = (!self.no_stats, self.compression, self.layout);
        let options = TableOptions { stats, compression, format, tiling, ..TableOptions::default() };
        let mut import = Import::begin(self.table.store()?, mode, &options)?;
        let answer = |value| output::print(|out| output::json_line(&value, out));
        answer(json!({}))?;

        let mut input = std::io::stdin().lock();
        let decoder = Decoder::default();
        loop {
            match protocol::read_head(&mut input) {
                Ok((protocol::PART, length)) => {
                    let dataset = decoder.decode(&protocol::read_payload(&mut input, length)?)?;
                    answer(json!({"failure": import.add(dataset)?.err()}))?;
                }
                Ok((COMMIT, _)) => return answer(json!({"version": import.commit()?})),
                _ => return Ok(()),
            }
        }
    }
}
