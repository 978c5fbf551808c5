//! Reads a whole table, and checks its files' checksums and the layout's rules.

use arrow::array::{Array, AsArray, RecordBatch};
use lance_table::format::Fragment;
use ndkeep_decode::dataset::{Dataset, SOURCE_FILE, find, json};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::runtime::block_on;
use crate::sources::Digest;
use crate::table::layout::names::VALUES;
use crate::table::layout::{names, records, source, stats};
use crate::table::read::damage::Fault;
use crate::table::read::projection::Projection;
use crate::table::read::snapshot::{Address, BatchLimits, Snapshot};
use crate::table::read::{decode, tiles};
use crate::table::store::guard::guarded_work;
use crate::table::store::manifests::Reading;
use crate::table::store::tags::{Tag, damaged_tag};
use crate::table::store::{Place, Store};

const NAMED_DATASETS: usize = 5;

/// One line of what `verify` has found.
#[derive(Serialize)]
pub struct Problem {
    /// A key, or else the part of the table that is at fault.
    pub dataset: String,
    pub message: String,
}

impl Problem {
    /// A problem with a dataset, or with the part of the table that `dataset` names.
    pub fn new(dataset: impl ToString, message: impl ToString) -> Self {
        Self { dataset: dataset.to_string(), message: message.to_string() }
    }

    fn of_error(dataset: impl ToString, error: Error) -> Self {
        Self::new(dataset, format!("{}; {}", error.message, error.hint.unwrap_or_default()))
    }
}

/// What is wrong with one version, in words and by row.
#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    /// The data and deletion files that other writers made, in which changed values cannot be found.
    pub files_without_checksum: usize,
    damaged_fragments: FxHashSet<u32>,
    /// Those damaged fragments of which no data file is left.
    lost_fragments: FxHashSet<u32>,
    damaged_rows: FxHashSet<Address>,
}

impl Findings {
    /// Whether a row cannot be read, or cannot be trusted.
    pub fn is_damaged(&self, row: &Address) -> bool {
        self.damaged_fragments.contains(&row.fragment) || self.damaged_rows.contains(row)
    }

    /// Whether nothing at all is left of a row.
    pub fn is_lost(&self, row: &Address) -> bool {
        self.lost_fragments.contains(&row.fragment)
    }
}

/// One of the rows that have a key.
struct Part {
    number: u32,
    /// `None` for a row without source details.
    digest: Option<Digest>,
    address: Address,
}

type Parts = FxHashMap<Box<str>, Vec<Part>>;

impl Store {
    /// Finds what is wrong outside any one version: with the newest manifest, and with tags.
    pub fn verify(&self) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        problems.extend(self.bad_newest_manifest()?.map(|bad| Problem::of_error("the table", bad.into())));
        let tags = self.all_tags()?;
        let manifests = self.manifests()?;
        for (name, tag) in tags {
            let problem = match tag {
                Tag::OnBranch(_) => continue,
                Tag::Damaged => Problem::of_error(format!("tag {name}"), damaged_tag(&name)),
                Tag::Version(version) => {
                    let file = manifests.iter().find(|(known, _)| *known == version);
                    let cause = match file.map(|(_, file)| block_on(self.read_manifest(file))).transpose()? {
                        Some(Reading::Sound(_)) => continue,
                        Some(Reading::Damaged(cause)) => cause,
                        Some(Reading::Gone) | None => "has no manifest",
                    };
                    let remedy = format!("`ndkeep tag TABLE {name} --remove` removes the tag");
                    Problem::new(format!("tag {name}"), format!("its version, {version}, {cause}; {remedy}"))
                }
            };
            problems.push(problem);
        }
        Ok(problems)
    }
}

impl Snapshot {
    /// Reads every row, and checks the checksum of every file and every tile.
    pub fn verify(&self) -> Result<Findings> {
        let everything = self.project(|_| true);
        let mut findings = Findings::default();
        let mut parts = Parts::default();
        for fragment in self.fragments() {
            let unrecorded = records::all_files(fragment).filter(|file| !self.records().contains_key(&file.path));
            findings.files_without_checksum += unrecorded.count();
            // A damaged file is not decoded: that could take any amount of time and memory.
            let checked = match self.first_damage(fragment)? {
                Some(damage) => Err(damage.into()),
                None => guarded_work(|| self.verify_rows(fragment, &everything, &mut parts, &mut findings)),
            };
            match checked {
                Err(error) if error.kind == ErrorKind::Stopped => self.note_damage(fragment, error, &mut findings),
                other => other?,
            }
        }
        // A file may have a part in the fragment that could not be read.
        if findings.damaged_fragments.is_empty() {
            verify_parts(parts, &mut findings);
        }
        Ok(findings)
    }

    fn verify_rows(
        &self,
        fragment: &Fragment,
        everything: &Projection,
        parts: &mut Parts,
        findings: &mut Findings,
    ) -> Result<()> {
        self.read_stored(fragment, everything, &self.live_rows(fragment)?, BatchLimits::default(), |rows, batch| {
            let origins = source::of_rows(&batch)?;
            let mut datasets = decode::datasets(&batch)?;
            tiles::attach(&batch, &mut datasets, &self.shard_files(fragment))?;
            let mut wrong_values = self.wrong_values(&batch, &datasets)?;
            for (index, (dataset, origin)) in datasets.iter().zip(origins).enumerate() {
                let address = Address { fragment: fragment.id as u32, row: rows[index] };
                let number = origin.as_ref().map_or(0, |origin| origin.part);
                let digest = origin.as_ref().map(|origin| origin.source.digest);
                let file =
                    find(&dataset.attributes, SOURCE_FILE).map(|name| json::plain(&json::attribute(name)).into());
                let key: Option<Box<str>> = origin.map(|origin| origin.key).or(file);
                let label = key.as_deref().map_or_else(|| address.to_string(), String::from);
                for fault in wrong_shapes(dataset).into_iter().chain(wrong_values[index].drain(..)) {
                    findings.problems.push(Problem::new(&label, fault));
                    findings.damaged_rows.insert(address);
                }
                if let Some(key) = key {
                    parts.entry(key).or_default().push(Part { number, digest, address });
                }
            }
            Ok(())
        })
    }

    fn note_damage(&self, fragment: &Fragment, cause: Error, findings: &mut Findings) {
        let id = fragment.id as u32;
        findings.damaged_fragments.insert(id);
        let is_missing =
            |file| self.damage_to(&file).is_ok_and(|damage| damage.is_some_and(|it| it.fault == Fault::Missing));
        // Without its folder, a file is more likely on a disk that is not mounted.
        let has_folder = match &self.store.place {
            Place::Disk(table) => table.join("data").is_dir(),
            Place::ObjectStore => true,
        };
        if has_folder && records::data_files(fragment).all(is_missing) {
            findings.lost_fragments.insert(id);
        }
        let mut message = format!("it cannot be read: {cause}");
        if let Some(keys) = self.store.spare_keys(fragment)
            && let Ok(rows) = self.live_rows(fragment)
        {
            let keys = rows.iter().filter_map(|&row| Some(&*keys[row as usize].as_ref()?.key));
            let named: Vec<&str> = keys.take(NAMED_DATASETS).collect();
            let more = if rows.len() > named.len() { ", ..." } else { "" };
            message += &format!("; it has {} row(s): {}{more}", rows.len(), named.join(", "));
        }
        findings.problems.push(Problem::new(format!("fragment {id}"), message));
    }

    /// For each row, a sentence about each variable whose tiles are damaged, or whose stats are not those of its values.
    fn wrong_values(&self, batch: &RecordBatch, datasets: &[Dataset]) -> Result<Vec<Vec<String>>> {
        let mut faults = vec![Vec::new(); batch.num_rows()];
        for column in &self.layout.columns.all {
            let Some(variable) = batch.column_by_name(&column.field).map(AsArray::as_struct) else { continue };
            let Some(lists) = variable.column_by_name(VALUES).map(|lists| lists.as_list::<i32>()) else { continue };
            let of_lists =
                column.has_stats.then(|| stats::bounds(lists.values(), lists.value_offsets())).transpose()?;
            let has_tiles = batch.column_by_name(&names::of_tiles(&column.field)[0]).is_some();
            let stored = batch.column_by_name(&names::of_stats(&column.field)).map(AsArray::as_struct);
            for row in (0..batch.num_rows()).filter(|&row| variable.is_valid(row)) {
                let own = has_tiles.then(|| datasets[row].variable(&column.name)).flatten();
                let expected = match own.map(|own| &own.values).filter(|values| values.tiles().is_some()) {
                    None => of_lists.as_ref().map(|bounds| bounds.each_ref().map(|ends| json::value(ends, row))),
                    Some(tiles) => match tiles.with_same_bounds().map_err(Error::from) {
                        Ok(ends) => Some([0, 1].map(|end| json::value(&ends, end))),
                        Err(error) if error.kind == ErrorKind::Stopped => {
                            faults[row].push(error.message);
                            continue;
                        }
                        Err(error) => return Err(error),
                    },
                };
                let stored = stored.map(|stored| [0, 1].map(|end| json::value(stored.column(end), row)));
                if column.has_stats && stored != expected {
                    faults[row].push(format!("the stats of {} are not those of its values", column.name));
                }
            }
        }
        Ok(faults)
    }
}

/// Checks that the rows of each key are the parts 0, 1, 2 and so on of one file.
fn verify_parts(parts: Parts, findings: &mut Findings) {
    let mut parts: Vec<_> = parts.into_iter().collect();
    parts.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    for (key, mut rows) in parts {
        // Rows from Python that only have a stored file's name are not its parts.
        let is_of_a_file = rows.iter().any(|part| part.digest.is_some());
        rows.retain(|part| part.digest.is_some() == is_of_a_file);
        rows.sort_unstable_by_key(|part| part.number);
        if rows.iter().zip(0..).all(|(part, expected)| part.number == expected && part.digest == rows[0].digest) {
            continue;
        }
        let message = format!(
            "its {} row(s) are not the parts of one file: the key is doubled, or a part is missing",
            rows.len()
        );
        findings.problems.push(Problem::new(key, message));
        if is_of_a_file {
            findings.damaged_rows.extend(rows.iter().map(|part| part.address));
        }
    }
}

fn wrong_shapes(dataset: &Dataset) -> Vec<String> {
    let mut faults = Vec::new();
    let mut sizes = FxHashMap::default();
    for variable in &dataset.variables {
        let name = variable.name();
        let dimensions = &variable.header.dimensions;
        let length = variable.shape.iter().fold(1usize, |all, &size| all.saturating_mul(size as usize));
        if dimensions.len() != variable.shape.len() || length != variable.values.len() {
            faults.push(format!(
                "{name} has {} values, the dimensions {dimensions:?} and the shape {:?}",
                variable.values.len(),
                variable.shape
            ));
        }
        for (axis, (dimension, size)) in dimensions.iter().zip(&variable.shape).enumerate() {
            if dimensions[..axis].contains(dimension) {
                faults.push(format!("{name} has the dimension {dimension} twice"));
            } else if *sizes.entry(dimension).or_insert(size) != size {
                faults.push(format!("the dimension {dimension} has two sizes"));
            }
        }
    }
    faults
}
