//! The other end of the Python package's writer: takes flat datasets, and answers each with a JSON line.

use clap::{Args, ValueEnum};
use ndkeep::error::{Error, Result};
use ndkeep::table::{Compression, Note, Table, TableOptions, Writer};
use ndkeep::workers::protocol;
use ndkeep_decode::dataset::flat::Decoder;
use serde_json::json;

use super::{TableArgument, output};

/// The tag of the frame that ends the datasets.
const COMMIT: u64 = 1;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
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
}

impl Write {
    /// Commits only when it is told to. Input that ends in any other way commits nothing.
    pub fn run(self) -> Result<()> {
        let mut table = if self.mode == Mode::Append { self.table.open()? } else { Table::open(self.table.store()?)? };
        self.refuse_existing(&table)?;
        let options = TableOptions { stats: !self.no_stats, compression: self.compression, ..TableOptions::default() };
        let mut writer = if self.mode == Mode::Append {
            Writer::new(&table, options, false)
        } else {
            Writer::afresh(&table, options)
        };
        let answer = |value| output::print(|out| output::json_line(&value, out));
        answer(json!({}))?;
        let (mut input, mut decoder, mut added) = (std::io::stdin().lock(), Decoder::default(), 0);
        loop {
            let Ok((tag, length)) = protocol::read_head(&mut input) else { return Ok(()) };
            match tag {
                protocol::PART => {}
                COMMIT => break,
                _ => return Ok(()),
            }
            let fitted = writer.add(added, decoder.decode(&protocol::read_payload(&mut input, length)?)?, None)?;
            added += usize::from(fitted.is_ok());
            answer(json!({"failure": fitted.err()}))?;
        }
        let note = Note::of("python").counting([("added", added)]);
        table.retrying(|table| Ok((writer.is_in(table) || self.commit(&mut writer, table, &note)?).then_some(())))?;
        answer(json!({"version": table.version()}))
    }

    fn refuse_existing(&self, table: &Table) -> Result<()> {
        if self.mode == Mode::Create && table.current.is_some() {
            return Err(Error::stopped(format!("there is a table at {} already", table.store.uri))
                .hint("append to it, or pass mode=\"overwrite\""));
        }
        Ok(())
    }

    fn commit(&self, writer: &mut Writer, table: &mut Table, note: &Note) -> Result<bool> {
        self.refuse_existing(table)?;
        if self.mode != Mode::Append {
            return writer.overwrite(table, note);
        }
        if let Some(failure) = writer.settle(table)?.into_iter().find_map(|(_, fitted)| fitted.err()) {
            return Err(Error::stopped(format!(
                "another writer changed the table, and nothing was committed: {}",
                failure.message
            )));
        }
        writer.commit(table, &[], note)
    }
}
