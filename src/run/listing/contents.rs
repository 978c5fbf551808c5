//! Looks into the files of a step whose keys, ranks or attributes come from their content.
//!
//! A cache beside the table spares the next run from opening them again. Losing it costs only time.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::recipe::{Content, Load, Recipe, Step};
use crate::run::progress::{Activity, Progress, with_progress};
use crate::sources::{Archive, Digest, Fingerprint, SourceFile};
use crate::table::Store;
use crate::workers::{Ending, Pool};

/// What a look into one file has found, and its download if the listing had not measured it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seen(
    pub Digest,
    pub Content,
    #[serde(default, skip_serializing_if = "Option::is_none")] pub Option<Fingerprint>,
);

/// The means to look into files.
pub struct Looker<'a> {
    pub recipe: &'a Recipe,
    pub archive: &'a Archive,
    pub store: &'a Store,
    pub pool: &'a mut Pool,
    pub progress: &'a mut dyn Progress,
}

/// One step's cache.
pub struct Cache {
    file_name: String,
    /// Its next state, if that differs.
    new_bytes: Option<Vec<u8>>,
}

impl Cache {
    /// Leaves out the contents that reading has shown not to be there any more. A failure is ignored.
    pub fn save(&self, store: &Store, outdated: &FxHashSet<Digest>) {
        let mut bytes = self.new_bytes.clone();
        if !outdated.is_empty() {
            let current = bytes.or_else(|| Some(store.read_checked_side_file(&self.file_name)?.into()));
            let mut all: FxHashMap<String, Seen> =
                serde_json::from_slice(&current.unwrap_or_default()).unwrap_or_default();
            all.retain(|_, seen| !outdated.contains(&seen.0));
            bytes = serde_json::to_vec(&all).ok();
        }
        if let Some(bytes) = bytes {
            let _ = store.write_checked_side_file(&self.file_name, bytes);
        }
    }
}

/// What a look has found for each file, or else how it has ended.
type Looked = (Vec<Result<Seen, Ending>>, Option<Cache>);

impl Looker<'_> {
    /// Answers the step's question for each of these files.
    pub fn look(&mut self, step: &Step, load: &Load, files: &[&SourceFile]) -> Result<Looked> {
        let hash = |text: String| blake3::hash(text.as_bytes()).to_hex()[..32].to_string();
        let file_name = format!("contents/{}", hash(format!("{}\0{}\0{}", self.recipe.name, step.name, step.position)));
        let shaping = &load.read.shaping;
        let asked =
            (&load.read.question, &shaping.format, &shaping.rename, &shaping.decode, self.archive.root.as_str());
        let asked = hash(serde_json::to_string(&asked)?);
        let cache_key = |file: &&SourceFile| {
            let state = file.fingerprint.as_ref().ok().and_then(|now| Some(format!("{} {}", now.size?, now.state())));
            hash(format!("{asked}\0{}\0{}", file.path, state.unwrap_or_default()))
        };
        let keys: Vec<String> = files.iter().map(cache_key).collect();

        let stored = self.store.read_checked_side_file(&file_name).unwrap_or_default();
        let mut cached: FxHashMap<&str, Seen> = serde_json::from_slice(&stored).unwrap_or_default();
        let mut found: Vec<_> =
            keys.iter().map(|key| cached.remove(key.as_str()).ok_or(Ending::StillChanging)).collect();
        let earlier: Vec<_> = found.iter().map(|seen| seen.as_ref().ok()?.2.clone().map(Box::new)).collect();
        let has_news = self.revalidate(files, &mut found)?;
        let unknown: Vec<usize> = (0..files.len()).filter(|&file| found[file].is_err()).collect();
        let to_open: Vec<&SourceFile> = unknown.iter().map(|&file| files[file]).collect();
        with_progress(self.progress, &step.name, Activity::Identifying, unknown.len(), |progress| {
            self.pool.look_into_files(self.archive, &to_open, &load.read, |job, ending| {
                found[unknown[job]] = match ending {
                    Ending::Done { digest, content, .. } => {
                        let fetched = to_open[job].fetched().map(|now| now.after(earlier[unknown[job]].as_deref()));
                        Ok(Seen(digest, content, fetched))
                    }
                    other => Err(other),
                };
                progress.advance();
            })
        })?;

        if !has_news && unknown.iter().all(|&file| found[file].is_err()) {
            return Ok((found, Some(Cache { file_name, new_bytes: None })));
        }
        let known = keys.iter().zip(&found).filter_map(|(key, seen)| Some((key, seen.as_ref().ok()?)));
        let bytes = serde_json::to_vec(&known.collect::<FxHashMap<_, _>>())?;
        Ok((found, Some(Cache { file_name, new_bytes: Some(bytes) })))
    }

    /// Forgets what was seen in remote files that have changed. Returns whether others have new fingerprints.
    fn revalidate(&self, files: &[&SourceFile], found: &mut [Result<Seen, Ending>]) -> Result<bool> {
        let earlier = |file: usize| Some((file, (files[file], found[file].as_ref().ok()?.2.as_ref()?)));
        let (positions, asked): (Vec<usize>, Vec<_>) = (0..files.len()).filter_map(earlier).unzip();
        let mut has_news = false;
        for (file, confirmed) in positions.into_iter().zip(self.archive.revalidate(&asked)?) {
            match &mut found[file] {
                Ok(Seen(.., known)) if confirmed.is_some() => has_news |= std::mem::replace(known, confirmed) != *known,
                other => *other = Err(Ending::StillChanging),
            }
        }
        Ok(has_news)
    }
}
