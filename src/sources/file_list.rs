//! Text files that people write: recipes, and lists with one path a line.

use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

const MAX_LIST_BYTES: u64 = 1 << 30;

/// Reads UTF-8, or what a byte order mark announces. Every kind of line end becomes a line feed.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    read.map_err(|error| Error::stopped(format!("{} cannot be read: {error}", path.display())).hint("check the path"))?;
    if bytes.len() as u64 > max_bytes {
        let limit = bytesize::ByteSize(max_bytes);
        return Err(
            Error::stopped(format!("{} is larger than {limit}", path.display())).hint("divide it, or use globs")
        );
    }
    let (text, _, replaced) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(|character| character == '\0' || replaced && character == char::REPLACEMENT_CHARACTER) {
        None => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        Some(at) => {
            let line = text[..at].matches('\n').count() + 1;
            Err(Error::stopped(format!("{}:{line}: this is not UTF-8 text", path.display()))
                .hint("save the file as UTF-8"))
        }
    }
}

/// The paths in a list. Blank lines, `#` comments, and blanks or double quotes around a path do not count.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let unquoted =
        |line: &str| line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(line).to_owned();
    let text = read_text(path, MAX_LIST_BYTES)?;
    Ok(text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).map(unquoted).collect())
}
