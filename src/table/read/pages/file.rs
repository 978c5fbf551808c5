//! A data file that is open for reading ranges of bytes.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use lance_file::reader::{CachedFileMetadata, FileReader};
use lance_io::scheduler::{FileScheduler, ScanScheduler, SchedulerConfig};
use lance_table::format::DataFile;

use crate::runtime::block_on;
use crate::table::store::{Place, Store};

pub struct OpenFile {
    pub metadata: CachedFileMetadata,
    source: Source,
}

enum Source {
    /// Lance would hand each read to another thread, which takes longer than a read from the page cache.
    Disk {
        file: File,
        size: u64,
    },
    ObjectStore(FileScheduler),
}

impl OpenFile {
    pub fn open(store: &Store, stored: &DataFile) -> lance::Result<Self> {
        let path = format!("data/{}", stored.path);
        let (scheduler, metadata) = block_on(async {
            let all = ScanScheduler::new(store.objects.clone(), SchedulerConfig::max_bandwidth(&store.objects));
            let scheduler = all.open_file(&store.path(&path), &stored.file_size_bytes).await?;
            FileReader::read_all_metadata(&scheduler).await.map(|metadata| (scheduler, metadata))
        })?;
        let source = match &store.place {
            Place::Disk(_) => {
                let file = File::open(lance_io::local::to_local_path(&store.path(&path)))?;
                Source::Disk { size: file.metadata()?.len(), file }
            }
            Place::ObjectStore => Source::ObjectStore(scheduler),
        };
        Ok(Self { metadata, source })
    }

    /// The bytes of each range. `None` if any cannot be read.
    pub fn fetch(&self, ranges: Vec<Range<u64>>) -> Option<Vec<Bytes>> {
        match &self.source {
            Source::Disk { file, size } => {
                let read = |range: Range<u64>| {
                    let length = range.end.checked_sub(range.start).filter(|_| range.end <= *size)?;
                    let mut bytes = vec![0; length as usize];
                    file.read_exact_at(&mut bytes, range.start).ok().map(|()| bytes.into())
                };
                ranges.into_iter().map(read).collect()
            }
            Source::ObjectStore(scheduler) => {
                // At an empty range, Lance may drop that one and all later ones from its answer.
                let wanted = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
                let mut fetched = block_on(async { scheduler.submit_request(wanted, 0).await }).ok()?.into_iter();
                ranges.iter().map(|range| if range.is_empty() { Some(Bytes::new()) } else { fetched.next() }).collect()
            }
        }
    }

    /// The bytes of one range.
    pub fn fetch_one(&self, range: Range<u64>) -> Option<Bytes> {
        self.fetch(vec![range])?.pop()
    }
}
