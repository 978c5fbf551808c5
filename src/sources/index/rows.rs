//! Reads the rows of an index in batches, and refuses one that is broken or cut short.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use csv::ByteRecord;
use flate2::bufread::MultiGzDecoder;

use crate::error::{Error, Result};

/// Packed or unpacked. Argo's index has 0.3 GiB.
pub const MAX_BYTES: u64 = 16 << 30;
const MAX_ROW_BYTES: u64 = 1 << 20;
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;
const BUFFER_BYTES: usize = 64 << 10;
const NAMED_COLUMNS: usize = 30;
const MEND: &str = "the index may be cut short or damaged; run again later, or have it mended";

/// An index that is being read.
pub struct Rows<'a> {
    shown_name: &'a str,
    reader: csv::Reader<BufReader<Measured>>,
    /// How many lines came before the reader's first.
    skipped_lines: u64,
    header: Vec<String>,
    /// The first `filled` of these are the current batch. They are reused, since millions of rows pass through.
    batch: Vec<ByteRecord>,
    filled: usize,
    /// How many rows have been read.
    pub count: u64,
    ending: Ending,
}

/// What tells whether the last row stops in the middle of its last field.
#[derive(Default)]
struct Ending {
    last_width: usize,
    last_line: u64,
    /// The narrowest and the widest last field of the rows before it.
    earlier_widths: Option<(usize, usize)>,
}

/// Keeps the limits, and remembers the last byte.
struct Measured {
    text: Box<dyn Read>,
    bytes: u64,
    row_start: u64,
    last_byte: u8,
}

impl Read for Measured {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.bytes > MAX_BYTES || self.bytes - self.row_start > MAX_ROW_BYTES {
            return Err(io::Error::other("an index may have 16 GiB, and a row 1 MiB"));
        }
        // The decoder starts with three bytes, and the first buffer should have the whole header.
        let mut count = self.text.read(into)?;
        if self.bytes == 0 {
            count += self.text.read(&mut into[count..])?;
        }
        self.bytes += count as u64;
        self.last_byte = into[..count].last().copied().unwrap_or(self.last_byte);
        Ok(count)
    }
}

fn unpacked(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
    let is_gzipped = file.fill_buf()?.starts_with(b"\x1f\x8b");
    let bytes: Box<dyn Read> = if is_gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(Box::new(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

/// A comment is no CSV, and may have any quotes. Returns the number of lines.
fn skip_comments(text: &mut impl BufRead) -> io::Result<u64> {
    let (mut lines, mut is_in_comment) = (0, false);
    while let Some(&byte) = text.fill_buf()?.first() {
        match byte {
            b'\n' | b'\r' => is_in_comment = false,
            _ if is_in_comment || byte == b'#' => is_in_comment = true,
            _ => break,
        }
        lines += u64::from(byte == b'\n');
        text.consume(1);
    }
    Ok(lines)
}

/// Spreadsheets also save with semicolons or tabs. The header tells by the one that it has most of.
fn delimiter_of(start: &[u8]) -> u8 {
    let header = start.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
    let count = |delimiter: &u8| header.iter().filter(|byte| *byte == delimiter).count();
    [b'\t', b';', b','].into_iter().max_by_key(count).expect("three")
}

fn is_blank(row: &ByteRecord) -> bool {
    row.as_slice().trim_ascii().is_empty()
}

impl<'a> Rows<'a> {
    /// Reads as far as the header. Errors call the file `shown_name`.
    pub fn open(path: &Path, shown_name: &'a str) -> Result<Self> {
        let unreadable = |error| Error::stopped(format!("{shown_name} cannot be read: {error}")).hint("check the path");
        let text = Measured { text: unpacked(path).map_err(unreadable)?, bytes: 0, row_start: 0, last_byte: b'\n' };
        let mut text = BufReader::with_capacity(BUFFER_BYTES, text);
        let skipped_lines =
            skip_comments(&mut text).map_err(|error| Error::stopped(error).hint(MEND).context(shown_name))?;
        let mut format = csv::ReaderBuilder::new();
        format.delimiter(delimiter_of(text.buffer()));
        let reader = format.has_headers(false).flexible(true).buffer_capacity(BUFFER_BYTES).from_reader(text);
        let (header, batch, ending) = Default::default();
        let mut rows = Self { shown_name, reader, skipped_lines, header, batch, filled: 0, count: 0, ending };

        let mut line = ByteRecord::new();
        while rows.read_line(&mut line)? {
            // A spreadsheet may have put a comment in quotes.
            if !is_blank(&line) && !line[0].trim_ascii().starts_with(b"#") {
                rows.header = line.iter().map(|name| String::from_utf8_lossy(name).trim().into()).collect();
                return Ok(rows);
            }
        }
        Err(Error::stopped(format!("{shown_name} has no header")).hint(MEND))
    }

    /// The position of the column that a key of the recipe names. Letter case counts only where it must.
    pub fn column(&self, name: &str, key: &str) -> Result<usize> {
        let positions = |is_meant: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.header.len()).filter(|&column| is_meant(&self.header[column])).collect()
        };
        let exact = positions(&|found| found == name);
        let found = if exact.is_empty() { positions(&|found| found.eq_ignore_ascii_case(name)) } else { exact };
        let error = |how_many| Error::stopped(format!("`{key}`: {} has {how_many} `{name}`", self.shown_name));
        match found[..] {
            [only] => Ok(only),
            [] => {
                let shown = self
                    .header
                    .iter()
                    .take(NAMED_COLUMNS)
                    .map(|name| format!("`{:.80}`", name.escape_debug().to_string()));
                let hint = format!("the header has {}", shown.collect::<Vec<_>>().join(", "));
                Err(error("no column").hint(hint).suggest(name, self.header.iter().map(String::as_str)))
            }
            _ => Err(error("several columns called").hint("give each its own name")),
        }
    }

    /// Replaces the batch with the next rows. Returns whether there are any.
    pub fn read_batch(&mut self) -> Result<bool> {
        let mut batch = std::mem::take(&mut self.batch);
        let (mut filled, mut bytes) = (0, 0);
        while filled < BATCH_ROWS && bytes < BATCH_BYTES {
            if batch.len() == filled {
                batch.push(ByteRecord::new());
            }
            let row = &mut batch[filled];
            if !self.read_line(row)? {
                self.check_ending()?;
                break;
            }
            if !is_blank(row) {
                self.check_row(row)?;
                bytes += row.as_slice().len();
                filled += 1;
            }
        }
        (self.batch, self.filled) = (batch, filled);
        Ok(filled > 0)
    }

    /// The number of rows in the batch.
    pub fn len(&self) -> usize {
        self.filled
    }

    /// A field of the batch, without blanks around it.
    pub fn field(&self, row: usize, column: usize) -> &[u8] {
        self.batch[row][column].trim_ascii()
    }

    /// The same, for one that must be text.
    pub fn text(&self, row: usize, column: usize) -> Result<&str> {
        let not_text = |_| self.about(Some(row), Error::stopped("this is not UTF-8 text").hint("save it as UTF-8"));
        str::from_utf8(self.field(row, column)).map_err(not_text)
    }

    /// Says which file an error is about, and which row of the batch.
    pub fn about(&self, row: Option<usize>, error: Error) -> Error {
        match row {
            Some(row) => self.at_line(line_of(&self.batch[row]), error),
            None => error.context(self.shown_name),
        }
    }

    fn at_line(&self, line: u64, error: Error) -> Error {
        error.context(format_args!("{}:{}", self.shown_name, self.skipped_lines + line))
    }

    fn read_line(&mut self, into: &mut ByteRecord) -> Result<bool> {
        let text = self.reader.get_mut().get_mut();
        text.row_start = text.bytes;
        let outcome = self.reader.read_byte_record(into);
        outcome.map_err(|error| self.at_line(self.reader.position().line(), Error::stopped(error).hint(MEND)))
    }

    fn check_row(&mut self, row: &ByteRecord) -> Result<()> {
        let broken = |cause: String| Err(self.at_line(line_of(row), Error::stopped(cause).hint(MEND)));
        if row.len() != self.header.len() {
            return broken(format!("the row has {} field(s), and the header {}", row.len(), self.header.len()));
        }
        // An open quote would swallow the rows after it, and their datasets would seem withdrawn.
        if row.as_slice().contains(&b'\n') || row.as_slice().contains(&b'\r') {
            return broken("a quote is not closed in its line".into());
        }
        let Ending { last_width, last_line, earlier_widths } = &mut self.ending;
        if self.count > 0 {
            let (narrowest, widest) = earlier_widths.unwrap_or((*last_width, *last_width));
            *earlier_widths = Some((narrowest.min(*last_width), widest.max(*last_width)));
        }
        (*last_width, *last_line) = (row[row.len() - 1].len(), line_of(row));
        self.count += 1;
        Ok(())
    }

    /// People often leave out the last line break, so it takes a last field of unusual shortness as well.
    fn check_ending(&self) -> Result<()> {
        let Ending { last_width, last_line, earlier_widths } = self.ending;
        let is_short = earlier_widths.is_some_and(|(narrowest, widest)| narrowest == widest && last_width < narrowest);
        if is_short && !matches!(self.reader.get_ref().get_ref().last_byte, b'\n' | b'\r') {
            let error = Error::stopped("the index seems to stop in the middle of its last field");
            return Err(
                self.at_line(last_line, error.hint("run again later; if it is whole, end it with a line break"))
            );
        }
        Ok(())
    }
}

fn line_of(row: &ByteRecord) -> u64 {
    row.position().map_or(0, csv::Position::line)
}
