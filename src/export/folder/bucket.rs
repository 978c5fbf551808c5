//! A folder in an object store. An object appears whole, and a Zarr store once its metadata does, which goes up last.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};
use ndkeep_decode::failure::{Failure, FailureKind};
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutResult, WriteMultipart};

use super::{Drafts, Finished, Folder, Published, Replacing, foreign_file, not_written};
use crate::error::{Error, Result};
use crate::export::Target;
use crate::report::Outcome;
use crate::runtime::{block_on, stage};
use crate::storage::{Bucket, Depth, disk_error};

const FILES_AT_ONCE: usize = 4;
const REQUESTS_AT_ONCE: usize = 4;
const PART_BYTES: u64 = 8 << 20;
/// S3 takes no more for one object.
const MAX_PARTS: u64 = 10_000;
const ZARR_METADATA: &str = "zarr.json";

pub struct Prefix {
    location: String,
    bucket: Bucket,
    /// Within the bucket.
    base: String,
    /// The ETag of each object that was there at the start, by its path within the folder.
    objects: BTreeMap<String, String>,
    drafts: OnceCell<Drafts>,
}

/// A stamp for the objects of a file or store, in any order.
fn stamp_of<'a>(objects: impl Iterator<Item = (&'a String, &'a String)>) -> Option<String> {
    let mut lines: Vec<String> = objects.map(|(path, etag)| format!("{path} {}", etag.trim_matches('"'))).collect();
    lines.sort();
    (!lines.is_empty()).then(|| blake3::hash(lines.join("\n").as_bytes()).to_hex()[..32].into())
}

impl Prefix {
    /// With `only`, it looks at that one file.
    pub fn list(target: &Target, only: Option<&str>) -> Result<Self> {
        let location = target.location.clone();
        let authority = location.find("://").map_or(0, |end| end + 3);
        let (uri, base) =
            location.split_at(location[authority..].find('/').map_or(location.len(), |at| authority + at));
        let bucket = Bucket::connect(uri, &target.storage_options)?;
        let base = base.trim_matches('/').to_string();
        let mut prefix = Self { location, bucket, base, objects: BTreeMap::new(), drafts: OnceCell::new() };
        let key = prefix
            .key(only.unwrap_or(""))
            .map_err(|failure| Error::usage(failure.message).context(&prefix.location))?;
        let listed = match only {
            None => block_on(prefix.bucket.list(&key, Depth::Everything)).map(|listed| listed.objects),
            Some(_) => match block_on(prefix.bucket.store.head(&key)) {
                Err(object_store::Error::NotFound { .. }) => Ok(Vec::new()),
                found => found.map(|object| vec![object]),
            },
        };
        for object in listed.map_err(|error| Error::from(error).context(&prefix.location))? {
            let path = object.location.as_ref()[prefix.base.len()..].trim_start_matches('/');
            prefix.objects.insert(path.into(), object.e_tag.unwrap_or_default());
        }
        Ok(prefix)
    }

    fn key(&self, path: &str) -> Result<Path, Failure> {
        Path::parse(format!("{}/{path}", self.base).trim_matches('/'))
            .map_err(|error| Failure::new(FailureKind::Unwritable, error).hint("export it to a disk"))
    }

    /// The objects of the file or store at a path.
    fn objects_at(&self, path: &str) -> impl Iterator<Item = (&String, &String)> {
        self.objects.get_key_value(path).into_iter().chain(self.objects.range(format!("{path}/")..format!("{path}0")))
    }

    async fn upload(&self, file: &std::path::Path, key: &Path) -> Result<PutResult> {
        let mut file = std::fs::File::open(file)?;
        let part_bytes = PART_BYTES.max(file.metadata()?.len().div_ceil(MAX_PARTS));
        let mut next_part = || {
            let mut part = Vec::new();
            (&mut file).take(part_bytes).read_to_end(&mut part).map(|_| part)
        };
        let mut part = next_part()?;
        if (part.len() as u64) < part_bytes {
            return Ok(self.bucket.store.put(key, part.into()).await?);
        }
        let mut upload =
            WriteMultipart::new_with_chunk_size(self.bucket.store.put_multipart(key).await?, part_bytes as usize);
        while !part.is_empty() {
            upload.wait_for_capacity(REQUESTS_AT_ONCE).await?;
            upload.put(part.into());
            part = next_part()?;
        }
        Ok(upload.finish().await?)
    }

    async fn remove(&self, path: &str) -> Result<(), Failure> {
        self.bucket.store.delete(&self.key(path)?).await.map_err(|error| not_written(Error::from(error)))
    }

    async fn publish_one(&self, file: &Finished<'_>) -> Published {
        if file.replacing == Replacing::OnlyItsEqual {
            return Err(foreign_file());
        }
        let old: Vec<&str> = self.objects_at(file.path).map(|(path, _)| path.as_str()).collect();
        let outcome = if old.is_empty() { Outcome::Added } else { Outcome::Replaced };
        let stage_of = |path: &str| {
            usize::from(path.ends_with(ZARR_METADATA)) + usize::from(path == format!("{}/{ZARR_METADATA}", file.path))
        };
        // The old store stops being one before any chunk goes, and the new one starts when all have come.
        for turn in (0..3).rev().filter(|_| file.draft.is_dir()) {
            let removals = old.iter().filter(|path| stage_of(path) == turn).map(|path| self.remove(path));
            stream::iter(removals).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        }
        let mut new: Vec<(String, PathBuf)> = Vec::new();
        for entry in walkdir::WalkDir::new(&file.draft) {
            let local = entry.map_err(not_written)?.into_path();
            let within = local.strip_prefix(&file.draft).unwrap_or(&local).to_string_lossy();
            let path = format!("{}/{within}", file.path).trim_end_matches('/').to_string();
            new.extend(local.is_file().then(|| (path, local.clone())));
        }
        let mut etags: Vec<(String, String)> = Vec::new();
        for turn in 0..3 {
            let uploads = new.iter().filter(|(path, _)| stage_of(path) == turn).map(|(path, local)| async move {
                let stored = self.upload(local, &self.key(path)?).await.map_err(not_written)?;
                Ok::<_, Failure>((path.clone(), stored.e_tag.unwrap_or_default()))
            });
            etags.extend(stream::iter(uploads).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<Vec<_>>().await?);
            stage("export-published");
        }
        Ok((outcome, stamp_of(etags.iter().map(|(path, etag)| (path, etag))).unwrap_or_default()))
    }
}

impl Folder for Prefix {
    fn location(&self, path: &str) -> String {
        format!("{}/{path}", self.location).trim_end_matches('/').into()
    }

    fn resolve(&self, path: &str) -> Result<String, Failure> {
        self.key(path).map(|_| self.location(path))
    }

    fn stamp(&self, path: &str) -> Result<Option<String>, Failure> {
        Ok(stamp_of(self.objects_at(path)))
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(key) = self.key(path).ok().filter(|_| self.objects.contains_key(path)) else { return Ok(None) };
        Ok(Some(block_on(async { self.bucket.store.get(&key).await?.bytes().await })?.into()))
    }

    fn begin_writing(&mut self) -> Result<()> {
        Drafts::remove_abandoned(&std::env::temp_dir());
        Ok(())
    }

    fn drafts(&self) -> Result<&Drafts> {
        if let Some(drafts) = self.drafts.get() {
            return Ok(drafts);
        }
        let folder = std::env::temp_dir();
        let drafts = Drafts::new(&folder).map_err(|error| disk_error(&folder, error))?;
        Ok(self.drafts.get_or_init(|| drafts))
    }

    fn write(&self, path: &str, content: Vec<u8>) -> Result<()> {
        let key = self.key(path).map_err(|failure| Error::stopped(failure.message))?;
        let stored = block_on(self.bucket.store.put(&key, content.into()));
        stored.map(drop).map_err(|error| Error::from(error).context(&self.location))
    }

    fn publish(&self, files: &[Finished]) -> Result<Vec<Published>> {
        let uploads = stream::iter(files).map(|file| self.publish_one(file)).buffered(FILES_AT_ONCE);
        let published = block_on(uploads.collect());
        files.iter().for_each(|file| Drafts::discard(&file.draft));
        Ok(published)
    }
}
