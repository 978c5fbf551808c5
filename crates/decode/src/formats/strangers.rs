//! Says what a file is that no plugin has claimed.

use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::Input;
use crate::failure::{Failure, FailureKind};

const UNPACK: &str = "unpack it, or leave it out with `exclude`";
const CONVERT: &str = "convert it to NetCDF, add a plugin for its format, or leave it out with `exclude`";
const GZIP: &[u8] = b"\x1f\x8b";
const ZIP: &[u8] = b"PK\x03\x04";

/// Sound files of other kinds: where their mark is, the mark, what they are, and the remedy.
const KNOWN: [(usize, &[u8], &str, &str); 14] = [
    (0, b"PK\x05\x06", "an empty zip", "fetch it again, or leave it out with `exclude`"),
    (257, b"ustar", "a tar archive", UNPACK),
    (0, b"\x1f\x9d", "packed with Unix compress", UNPACK),
    (4, b"1AY&SY", "packed with bzip2", UNPACK),
    (0, b"\xfd7zXZ\0", "packed with xz", UNPACK),
    (0, b"\x28\xb5\x2f\xfd", "packed with zstd", UNPACK),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive", UNPACK),
    (0, b"\x0e\x03\x13\x01", "HDF4", CONVERT),
    (0, b"GRIB", "GRIB", CONVERT),
    (0, b"BUFR", "BUFR", CONVERT),
    (0, b"\xcd\xf3\x00\x01", "in NASA's Common Data Format, which is not NetCDF", CONVERT),
    (0, b"II*\0", "a TIFF image", CONVERT),
    (0, b"MM\0*", "a TIFF image", CONVERT),
    (0, b"PAR1", "Parquet", CONVERT),
];

/// The failure of such a file.
pub fn failure(input: &Input) -> Failure {
    let unsupported = |what: &str, hint| Failure::new(FailureKind::Unsupported, format!("it is {what}")).hint(hint);
    if input.head.starts_with(ZIP) {
        let example = first_member(&input.head).map(|name| format!(", such as {name}")).unwrap_or_default();
        return unsupported(&format!("a zip of files that make no Zarr store{example}"), UNPACK);
    }
    let is_gzipped = input.head.starts_with(GZIP);
    let mut unpacked = Vec::new();
    // The head may end in the middle of the stream, so an error is no sign of damage once there are bytes.
    if is_gzipped
        && MultiGzDecoder::new(&input.head[..]).take(512).read_to_end(&mut unpacked).is_err()
        && unpacked.is_empty()
    {
        return Failure::new(FailureKind::Corrupt, "it is gzipped, and its start cannot be unpacked");
    }
    let (head, packing) = if is_gzipped { (&unpacked, ", gzipped") } else { (&input.head, "") };
    match KNOWN.iter().find(|(at, mark, ..)| head.get(*at..).is_some_and(|rest| rest.starts_with(mark))) {
        Some((_, _, what, hint)) => unsupported(&format!("{what}{packing}"), hint),
        None => Failure::new(FailureKind::UnknownFormat, kind_of_junk(input, head)),
    }
}

/// The name in the header with which a zip starts.
fn first_member(head: &[u8]) -> Option<&str> {
    let length = u16::from_le_bytes(*head.get(26..)?.first_chunk()?);
    str::from_utf8(head.get(30..30 + usize::from(length))?).ok()
}

fn kind_of_junk(input: &Input, head: &[u8]) -> &'static str {
    let start = head.trim_ascii_start().to_ascii_lowercase();
    let start = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&start);
    match start {
        _ if input.is_folder => "it is a folder that no plugin recognises",
        _ if input.is_empty_file() => "the file is empty",
        [b'<', ..] => "it is an HTML or XML page, probably a server's error message",
        _ if start.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer; `git lfs pull` fetches the file"
        }
        _ => "no plugin recognises its content",
    }
}
