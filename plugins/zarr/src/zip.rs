//! The members of a zip. No byte of one is handed over before its checksum has been verified.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use flate2::read::DeflateDecoder;
use ndkeep_plugin::{Error, ErrorKind, Result};
use rawzip::{CompressionMethod, FileReader, RangeReader, ReaderAt, ZipArchive, ZipFileHeaderRecord};
use zarrs::storage::Bytes;

use crate::listed::Objects;

/// A header's name, extra field and comment may each take 64 KiB.
const HEADER_BYTES: usize = 256 << 10;
/// Deflate cannot pack more than this into a byte.
const MAX_DEFLATE_RATIO: u64 = 1032;
const BLOCK_BYTES: usize = 256 << 10;
/// A compressed member is inflated whole, however little of it is wanted.
const MAX_INFLATED_BYTES: u64 = 4 << 30;

pub struct Zip {
    file: FileReader,
    members: BTreeMap<String, Member>,
    /// The members that lie outside the store.
    pub outsiders: Vec<String>,
    /// The member that was inflated last. A shard is asked for piece by piece.
    inflated: Mutex<Option<(String, Bytes)>>,
}

struct Member {
    /// Where its bytes are in the zip.
    place: Range<u64>,
    size: u64,
    crc: u32,
    is_deflated: bool,
    /// Completes "NAME in the zip ...", for a sound member that we cannot read.
    obstacle: Option<String>,
    /// Whether the obstacle may hide other members, so that it counts even if this one is never asked for.
    may_hide_keys: bool,
    is_verified: AtomicBool,
}

fn damaged(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("{name} in the zip is damaged: {cause}"))
}

fn unopenable(error: rawzip::Error) -> Error {
    Error::corrupt(format!("the zip cannot be opened, and may be cut short: {error}"))
}

impl Zip {
    /// The directory has no checksum, and a member that it loses would read as fill. So it is compared with
    /// its own count, and with the header before each member.
    pub fn open(path: &Path) -> Result<Self> {
        let mut directory_buffer = vec![0; HEADER_BYTES];
        let mut header_buffer = vec![0; HEADER_BYTES];
        let archive = ZipArchive::from_file(File::open(path)?, &mut directory_buffer).map_err(unopenable)?;
        let mut members = BTreeMap::new();
        let mut found: u64 = 0;
        let mut records = archive.entries(&mut directory_buffer);
        while let Some(record) = records.next_entry().map_err(unopenable)? {
            found += 1;
            // Some Windows programs separate folders with backslashes.
            let name = String::from_utf8_lossy(record.file_path().as_bytes()).replace('\\', "/");
            let member = Member::of(&archive, &record, &mut header_buffer).map_err(|cause| damaged(&name, cause))?;
            if !name.ends_with('/') {
                // zarr-python appends a member again to change it, so the last of a name counts.
                members.insert(name.trim_start_matches("./").to_owned(), member);
            }
        }
        // Old programs let the count wrap at 16 bits.
        let promised = archive.entries_hint();
        if promised != found && promised != found % (1 << 16) {
            let message = format!("the zip's directory is damaged: it has {found} of {promised} members");
            return Err(Error::corrupt(message));
        }
        Ok(Self { file: archive.into_inner(), members, outsiders: Vec::new(), inflated: Mutex::default() })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    /// Keeps the members in a folder, under their names within it.
    pub fn within(self, folder: &str) -> Result<Self> {
        let mut members = BTreeMap::new();
        let mut outsiders = Vec::new();
        for (name, member) in self.members {
            let Some(key) = name.strip_prefix(folder) else {
                outsiders.push(name);
                continue;
            };
            if member.may_hide_keys {
                member.ensure_readable(&name)?;
            }
            members.insert(key.to_owned(), member);
        }
        Ok(Self { members, outsiders, ..self })
    }

    fn verify_stored(&self, key: &str, member: &Member) -> Result<()> {
        if member.is_verified.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut hasher = crc32fast::Hasher::new();
        for start in member.place.clone().step_by(BLOCK_BYTES) {
            let end = member.place.end.min(start + BLOCK_BYTES as u64);
            hasher.update(&self.bytes_at(start..end)?);
        }
        if hasher.finalize() != member.crc {
            return Err(damaged(key, "its checksum is wrong"));
        }
        member.is_verified.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn bytes_at(&self, place: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        self.file.read_exact_at(&mut bytes, place.start)?;
        Ok(bytes)
    }

    fn inflate(&self, key: &str, member: &Member) -> Result<Bytes> {
        if let Some((name, bytes)) = &*self.inflated.lock().expect("not poisoned")
            && name == key
        {
            return Ok(bytes.clone());
        }
        if member.size > MAX_INFLATED_BYTES {
            let message = format!("{key} in the zip inflates to more than 4 GiB; unzip the store");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let stream = DeflateDecoder::new(RangeReader::new(&self.file, member.place.clone()));
        let mut bytes = Vec::new();
        stream.take(member.size + 1).read_to_end(&mut bytes).map_err(|error| match error.raw_os_error() {
            Some(_) => error.into(),
            None => damaged(key, error),
        })?;
        if bytes.len() as u64 != member.size || crc32fast::hash(&bytes) != member.crc {
            return Err(damaged(key, "its checksum is wrong"));
        }
        let bytes = Bytes::from(bytes);
        *self.inflated.lock().expect("not poisoned") = Some((key.into(), bytes.clone()));
        Ok(bytes)
    }
}

impl Objects for Zip {
    fn sizes(&self) -> Result<BTreeMap<String, u64>> {
        Ok(self.members.iter().map(|(key, member)| (key.clone(), member.size)).collect())
    }

    fn fetch(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        let member = &self.members[key];
        member.ensure_readable(key)?;
        if member.is_deflated {
            return Ok(self.inflate(key, member)?.slice(range.start as usize..range.end as usize));
        }
        self.verify_stored(key, member)?;
        let start = member.place.start;
        Ok(self.bytes_at(start + range.start..start + range.end)?.into())
    }
}

impl Member {
    fn ensure_readable(&self, name: &str) -> Result<()> {
        match &self.obstacle {
            Some(obstacle) => Err(Error::unsupported(format!("{name} in the zip {obstacle}; unzip the store"))),
            None => Ok(()),
        }
    }

    /// The error says how the member is damaged.
    fn of(
        archive: &ZipArchive<FileReader>,
        record: &ZipFileHeaderRecord,
        buffer: &mut [u8],
    ) -> std::result::Result<Self, Box<dyn std::error::Error>> {
        let entry = archive.get_entry(record.wayfinder())?;
        let header = entry.local_header(buffer)?;
        let method = record.compression_method();
        if header.file_path().as_bytes() != record.file_path().as_bytes()
            || header.compression_method() != method
            || header.flags().is_encrypted() != record.flags().is_encrypted()
        {
            return Err("its header disagrees with the directory".into());
        }
        let (start, end) = entry.compressed_data_range();
        let size = record.uncompressed_size_hint();
        let obstacle = obstacle(record);
        let is_stored = method == CompressionMethod::STORE && obstacle.is_none();
        let is_deflated = method == CompressionMethod::DEFLATE;
        if end > archive.directory_offset()
            || is_stored && end - start != size
            || is_deflated && size / MAX_DEFLATE_RATIO > end - start
        {
            return Err("its size is wrong".into());
        }
        Ok(Self {
            place: start..end,
            size,
            crc: record.crc32(),
            is_deflated,
            obstacle,
            may_hide_keys: record.mode().is_symlink() || str::from_utf8(record.file_path().as_bytes()).is_err(),
            is_verified: AtomicBool::new(false),
        })
    }
}

fn obstacle(record: &ZipFileHeaderRecord) -> Option<String> {
    let method = record.compression_method();
    if record.flags().is_encrypted() {
        Some("is encrypted".into())
    } else if method != CompressionMethod::STORE && method != CompressionMethod::DEFLATE {
        Some(format!("is compressed with method {method}, and only deflate is read"))
    } else if record.mode().is_symlink() {
        Some("is a symbolic link".into())
    } else if str::from_utf8(record.file_path().as_bytes()).is_err() {
        Some("has a name that is not UTF-8".into())
    } else {
        None
    }
}
