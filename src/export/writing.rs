//! Reads the rows of datasets, and makes a draft of each one's file.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use ndkeep_decode::dataset::{self, Attribute, Dataset, find, json};
use ndkeep_decode::encoding::Structure;
use ndkeep_decode::failure::Failure;
use ndkeep_decode::warning::{Warning, WarningKind};
use ndkeep_encode::{Blueprint, Draft, Extent, Survey, damaged};
use rustc_hash::FxHashMap;

use super::Format;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{STACK_BYTES, check_interrupt, stage};
use crate::storage::Drafts;
use crate::table::{Address, Detail, Scan, Source, StoredFile};

const HISTORY: &str = "history";
const REMEMBERED_STRUCTURES: usize = 64;
/// Rows are handed from the thread that reads to the one that writes in parcels of about this size.
const PARCEL_BYTES: usize = 8 << 20;

/// What came of one dataset.
pub struct Written {
    /// Its draft, and how that differs from its source.
    pub draft: Result<(PathBuf, Vec<Warning>), Failure>,
    /// About the size of its rows.
    pub bytes: usize,
    pub time: Duration,
}

pub struct Writing<'a> {
    pub scan: &'a Scan,
    pub format: Format,
    pub extent: Extent,
    pub drafts: &'a Drafts,
}

/// The rows of all datasets in order, or why each cannot be read.
type Rows = std::iter::Flatten<std::sync::mpsc::IntoIter<Vec<Result<Dataset>>>>;

impl Writing<'_> {
    /// Hands over the result for each dataset, with its position. An error from `each` ends it.
    pub fn write(&self, files: &[&StoredFile], mut each: impl FnMut(usize, Written) -> Result<()>) -> Result<()> {
        let addresses: Vec<Address> = files.iter().flat_map(|file| &file.rows).map(|row| row.address).collect();
        let mut structures = Structures::default();
        std::thread::scope(|scope| {
            let mut rows = read_ahead(scope, self.scan, &addresses)?.into_iter().flatten();
            for (position, file) in files.iter().enumerate() {
                each(position, self.write_one(file, &mut rows, &mut structures)?)?;
            }
            Ok(())
        })
    }

    /// Takes all rows of the dataset, also after it has failed.
    fn write_one(&self, file: &StoredFile, rows: &mut Rows, structures: &mut Structures) -> Result<Written> {
        let started = Instant::now();
        let path = self.drafts.next();
        let mut state: Result<Option<Draft>, Failure> = Ok(None);
        let mut bytes = 0;
        for _ in &file.rows {
            check_interrupt()?;
            let row = match rows.next().ok_or_else(|| Error::stopped("reading the table has ended early"))? {
                Err(error) if error.kind == ErrorKind::Interrupted => return Err(error),
                row => row.map_err(unreadable),
            };
            state = state.and_then(|draft| {
                let mut row = row?;
                add_history(&mut row, file);
                bytes += row.bytes();
                let mut draft = match draft {
                    Some(draft) => draft,
                    None => Draft::create(&path, self.format, self.blueprint(file, &row, structures)?)?,
                };
                draft.write(&row).map(|()| Some(draft))
            });
            stage("export-row-written");
        }
        check_interrupt()?;
        let finished = state.and_then(|draft| draft.expect("a dataset has a row").finish());
        let draft = finished.inspect_err(|_| Drafts::discard(&path)).map(|mut warnings| {
            if file.source.as_ref().is_some_and(|source| source.is_complete == Some(false)) {
                let message = "loading has left out or replaced a part of its source, which it may lack too";
                warnings.push(Warning::new(WarningKind::NotAsSource, message));
            }
            (path, warnings)
        });
        Ok(Written { draft, bytes, time: started.elapsed() })
    }

    fn blueprint(&self, file: &StoredFile, first: &Dataset, structures: &mut Structures) -> Result<Blueprint, Failure> {
        let structure = first.encoding.as_ref().map(|record| structures.get(&record.structure)).transpose()?;
        let mut survey = Survey::new(structure.as_deref(), file.rows.len() > 1);
        if file.rows.len() > 1 && (structure.is_none() || survey.is_needed_for(first)) {
            let addresses: Vec<Address> = file.rows.iter().map(|row| row.address).collect();
            let add = |row: Dataset| survey.add(&row).map_err(|failure| Error::stopped(failure.message));
            self.scan.for_each_at(&addresses, Detail::Everything, add).map_err(unreadable)?;
        } else {
            survey.add(first)?;
        }
        Blueprint::new(first, structure.as_deref(), &survey, self.extent)
    }
}

/// Gives `history` a line for each fix. It has no date, so that the same rows give the same file.
fn add_history(row: &mut Dataset, file: &StoredFile) {
    let fixes = file.source.as_ref().map(Source::applied_fixes).unwrap_or_default();
    if fixes.is_empty() {
        return;
    }
    let earlier = find(&row.attributes, HISTORY).map(Attribute::items).unwrap_or_default().iter();
    let earlier = earlier.map(|item| json::plain(&json::attribute(&Attribute::One(item.clone()))).trim_end().into());
    let lines = earlier.chain(fixes.iter().map(|fix| format!("ndkeep fix {fix}")));
    let history = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    dataset::set(&mut row.attributes, HISTORY, Attribute::text(history));
}

fn unreadable(error: Error) -> Failure {
    let failure = damaged(error.message);
    Failure { hint: error.hint.unwrap_or(failure.hint), ..failure }
}

/// Reads on another thread. Damage to a fragment fails only the rows that are read from it.
fn read_ahead<'scope>(
    scope: &'scope std::thread::Scope<'scope, '_>,
    scan: &'scope Scan,
    addresses: &'scope [Address],
) -> Result<Receiver<Vec<Result<Dataset>>>> {
    let (sender, parcels) = sync_channel(0);
    let read = move || -> Result<()> {
        let send = |parcel| sender.send(parcel).map_err(|_| Error::new(ErrorKind::OutputClosed, "writing has ended"));
        for in_fragment in addresses.chunk_by(|one, next| one.fragment == next.fragment) {
            let (mut parcel, mut bytes, mut count) = (Vec::new(), 0, 0);
            let outcome = scan.for_each_at(in_fragment, Detail::WithEncoding, |row| {
                count += 1;
                bytes += row.bytes();
                parcel.push(Ok(row));
                if bytes >= PARCEL_BYTES {
                    bytes = 0;
                    send(std::mem::take(&mut parcel))?;
                }
                Ok(())
            });
            parcel.extend(outcome.err().into_iter().flat_map(|error| vec![error; in_fragment.len() - count]).map(Err));
            send(parcel)?;
        }
        Ok(())
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, read)?;
    Ok(parcels)
}

/// The structures that have been parsed, since most datasets share theirs.
#[derive(Default)]
struct Structures(FxHashMap<Box<[u8]>, Arc<Structure>>);

impl Structures {
    fn get(&mut self, compressed: &[u8]) -> Result<Arc<Structure>, Failure> {
        if let Some(known) = self.0.get(compressed) {
            return Ok(known.clone());
        }
        let structure =
            Structure::inflate(compressed).map_err(|cause| damaged(format!("its encoding record: {cause}")))?;
        if self.0.len() >= REMEMBERED_STRUCTURES {
            self.0.clear();
        }
        Ok(self.0.entry(compressed.into()).or_insert(Arc::new(structure)).clone())
    }
}
