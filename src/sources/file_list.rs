//! Text files that people write: recipes, and lists with one path a line.

use std::io::Read;
use std::path::Path;

use super::fetching::Document;
use super::{Archive, Named};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::Medium;

const MAX_LIST_BYTES: u64 = 1 << 30;

/// Reads UTF-8, or what a byte order mark announces. Every kind of line end becomes a line feed.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    read_text_as(path, &path.display().to_string(), max_bytes)
}

fn read_text_as(path: &Path, shown: &str, max_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    read.map_err(|error| Error::stopped(format!("{shown} cannot be read: {error}")).hint("check the path"))?;
    if bytes.len() as u64 > max_bytes {
        let limit = bytesize::ByteSize(max_bytes);
        return Err(Error::stopped(format!("{shown} is larger than {limit}")).hint("divide it, or use globs"));
    }
    let (text, _, replaced) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(|character| character == '\0' || replaced && character == char::REPLACEMENT_CHARACTER) {
        None => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        Some(at) => {
            let line = text[..at].matches('\n').count() + 1;
            Err(Error::stopped(format!("{shown}:{line}: this is not UTF-8 text")).hint("save the file as UTF-8"))
        }
    }
}

/// The files in a list. Blank lines, `#` comments, and blanks or double quotes around a path do not count.
pub fn read(list: &Named, archive: &Archive, optional: bool) -> Result<Vec<Named>> {
    let text = match archive.document(list, None, MAX_LIST_BYTES)? {
        Document::Here(document) => read_text_as(&document.path, &list.location, MAX_LIST_BYTES)?,
        Document::Missing(error) if !optional => return Err(error),
        Document::Missing(_) | Document::AsBefore => return Ok(Vec::new()),
    };
    let file_in = |line: &str| {
        let path = line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(line);
        let file = Named::typed(path, &archive.root).map_err(|error| Error { kind: ErrorKind::Stopped, ..error })?;
        // Whoever writes a list on the web must not choose among this machine's files, or the user's buckets.
        let is_private = Medium::of(&file.location) != Medium::Web && !archive.root.holds(&file.location);
        if is_private && Medium::of(&list.location) == Medium::Web {
            return Err(Error::stopped(format!("{} is outside the root, and not on the web", path.escape_debug()))
                .hint("set `root` to the place above the listed files"));
        }
        Ok(file)
    };
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let at_line = |number: u64| move |error: Error| error.context(format_args!("{}:{number}", list.location));
    lines.map(|(number, line)| file_in(line).map_err(at_line(number))).collect()
}
