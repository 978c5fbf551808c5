//! An export of a query's answer, as one file.
//!
//! The folder may be anybody's, so what was written last is noted beside the table.

use std::io::{BufWriter, Write};

use ndkeep_decode::failure::Failure;

use super::folder::{self, Finished, Folder, Replacing};
use super::guard::Guard;
use super::judging::{Judge, Verdict};
use super::manifest::Entry;
use super::{Permission, Target};
use crate::error::{Error, Result};
use crate::query::Statement;
use crate::query::output::Format;
use crate::report::{FileReport, Outcome, StepReport, StepResult};
use crate::runtime::{check_interrupt, stage};
use crate::storage::disk_error;
use crate::table::Snapshot;

/// A query, and the file that its answer goes to.
pub struct Product<'a> {
    pub snapshot: &'a Snapshot,
    pub statement: &'a Statement,
    pub format: Format,
    pub target: &'a Target,
}

impl Product<'_> {
    /// Reports what [`Self::write`] would do. It does not run the query.
    pub fn preview(&self, permission: Permission, report: &mut StepReport) -> Result<()> {
        let outcome = match self.judge(&*self.open(report)?, permission)? {
            Verdict::Unchanged => Outcome::Unchanged,
            Verdict::Write(Replacing::Nothing) => Outcome::Added,
            Verdict::Write(_) => Outcome::Replaced,
        };
        self.record(outcome, report);
        Ok(())
    }

    /// Writes the file, unless it is there from this query on this version.
    pub fn write(&self, permission: Permission, report: &mut StepReport) -> Result<()> {
        let mut folder = self.open(report)?;
        if let Verdict::Unchanged = self.judge(&*folder, permission)? {
            self.record(Outcome::Unchanged, report);
            return Ok(());
        }
        let mut answer = self.statement.run(self.snapshot, self.format.labels())?;
        folder.begin_writing()?;
        let draft = folder.drafts()?.next();
        let mut out = BufWriter::with_capacity(
            1 << 20,
            std::fs::File::create(&draft).map_err(|error| disk_error(&draft, error))?,
        );
        let written = self.format.write(&mut answer, false, &mut out).and_then(|()| Ok(out.flush()?));
        written.map_err(|error| error.context(&self.target.location))?;
        report.warnings.extend(answer.warnings()?);
        stage("export-row-written");
        check_interrupt()?;

        let finished = Finished { draft, path: self.split().1, replacing: Replacing::Anything };
        let (outcome, stamp) = folder.publish(&[finished])?.remove(0).map_err(|failure| self.refusal(failure))?;
        self.record(outcome, report);
        let entry = Entry { owner: String::new(), origin: Some(self.origin()), stamp: Some(stamp) };
        // Without the note, as beside a table that is only readable, the next run just writes the file again.
        let _ = self.snapshot.store().write_checked_side_file(&self.note_name(), serde_json::to_vec(&entry)?);
        Ok(())
    }

    /// The folder and the name.
    fn split(&self) -> (&str, &str) {
        let (folder, name) = self.target.location.rsplit_once('/').expect("the location is absolute");
        (if folder.is_empty() { "/" } else { folder }, name)
    }

    fn open(&self, report: &mut StepReport) -> Result<Box<dyn Folder>> {
        report.result = StepResult::Export { to: self.target.location.clone(), version: self.snapshot.version() };
        report.matched = 1;
        let (location, name) = self.split();
        folder::open(&Target { location: location.into(), ..self.target.clone() }, Some(name))
    }

    fn origin(&self) -> String {
        let origin = format!("{} {:?} {}", self.snapshot.identity(), self.format, self.statement.text);
        blake3::hash(origin.as_bytes()).to_string()
    }

    fn note_name(&self) -> String {
        format!("exports/{}", &blake3::hash(self.target.location.as_bytes()).to_hex()[..32])
    }

    fn judge(&self, folder: &dyn Folder, permission: Permission) -> Result<Verdict> {
        let note = self.snapshot.store().read_checked_side_file(&self.note_name());
        let known: Option<Entry> = note.and_then(|json| serde_json::from_slice(&json).ok());
        let name = self.split().1;
        let stamp = folder.stamp(name).map_err(|failure| self.refusal(failure))?;
        let may_be_a_source = stamp.is_some() && known.as_ref().is_none_or(|known| known.stamp != stamp);
        let files = if may_be_a_source { self.snapshot.files()? } else { Vec::new() };
        // The recipe names this very file, as `--output` does.
        let judge = Judge { folder, guard: &Guard::new(self.snapshot, &files, permission), force: true };
        judge.judge(name, &self.origin(), known.as_ref()).map_err(|failure| self.refusal(failure))
    }

    fn refusal(&self, failure: Failure) -> Error {
        Error::stopped(failure.message).context(&self.target.location).hint(failure.hint)
    }

    fn record(&self, outcome: Outcome, report: &mut StepReport) {
        report.record(FileReport::new(self.split().1.into(), None, outcome));
    }
}
