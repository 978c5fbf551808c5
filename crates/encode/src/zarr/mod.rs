//! Writes a blueprint and its rows as a Zarr v3 store. Numbers keep their stored type, and all text becomes strings.
//!
//! No two rows share a chunk, so each is written once and never read.

mod metadata;

use std::path::{Path, PathBuf};

use arrow::array::Array;
use ndkeep_decode::encoding::Codec;
use ndkeep_decode::failure::{Failure, FailureKind};
use ndkeep_decode::warning::Warning;
use ndkeep_plugin::Slab;

use crate::attributes::is_text;
use crate::blueprint::{Blueprint, Variable};
use crate::row::{Piece, Row};

const METADATA: &str = "zarr.json";
const ZSTD_LEVEL: i32 = 3;
/// What a string is taken to need.
const TEXT_BYTES: u64 = 32;

pub struct Writer {
    folder: PathBuf,
}

fn failed(error: std::io::Error) -> Failure {
    Failure::new(FailureKind::Unwritable, format!("it cannot be written: {error}"))
        .hint("check the folder's permissions and free space")
}

fn put(path: &Path, content: &[u8]) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(path, content)
}

fn chunk_shape(variable: &Variable) -> Vec<u64> {
    let width = variable.kind.width().filter(|_| !is_text(variable.kind));
    variable.chunk_shape(width.map_or(TEXT_BYTES, |width| width as u64))
}

impl Writer {
    pub fn create(folder: &Path, blueprint: &Blueprint, warnings: &mut Vec<Warning>) -> Result<Self, Failure> {
        for (path, node) in metadata::nodes(blueprint, warnings)? {
            put(&folder.join(path).join(METADATA), metadata::to_text(&node).as_bytes()).map_err(failed)?;
        }
        Ok(Self { folder: folder.into() })
    }

    pub fn write(&self, row: &Row) -> Result<(), Failure> {
        let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL).map_err(failed)?;
        compressor.include_checksum(true).map_err(failed)?;
        for piece in row.pieces.iter().flatten() {
            let shape = chunk_shape(piece.variable);
            let numbers = if is_text(piece.variable.kind) { Vec::new() } else { piece.bytes()? };
            for chunk in chunks(piece, &shape) {
                let content = match &piece.variable.codec {
                    Codec::Numbers(_) => chunk.numbers(&numbers, piece.variable.kind.width().unwrap_or(8)),
                    Codec::Text(codec) => chunk.strings(piece, &codec.gap)?,
                };
                let path = self.folder.join(&piece.variable.name).join(chunk.key(piece));
                put(&path, &compressor.compress(&content).map_err(failed)?).map_err(failed)?;
            }
        }
        Ok(())
    }
}

/// The part of a piece that goes into one chunk.
struct Chunk<'a> {
    shape: &'a [u64],
    piece_shape: &'a [u64],
    /// Within the piece.
    start: Vec<u64>,
    /// Less than `shape` at the array's end.
    count: Vec<u64>,
}

fn chunks<'a>(piece: &'a Piece, shape: &'a [u64]) -> impl Iterator<Item = Chunk<'a>> {
    let grid: Vec<u64> = piece.count.iter().zip(shape).map(|(count, size)| count.div_ceil(*size)).collect();
    (0..grid.iter().product()).map(move |mut number: u64| {
        let mut start = vec![0; grid.len()];
        for axis in (0..grid.len()).rev() {
            start[axis] = number % grid[axis] * shape[axis];
            number /= grid[axis];
        }
        let count = (0..grid.len()).map(|axis| shape[axis].min(piece.count[axis] - start[axis])).collect();
        Chunk { shape, piece_shape: &piece.count, start, count }
    })
}

impl Chunk<'_> {
    fn key(&self, piece: &Piece) -> String {
        let index = |axis: usize| format!("/{}", (piece.start[axis] + self.start[axis]) / self.shape[axis]);
        std::iter::once("c".into()).chain((0..self.shape.len()).map(index)).collect()
    }

    fn len(&self) -> usize {
        self.shape.iter().product::<u64>() as usize
    }

    /// Hands over the position of each value in the chunk, and in the piece.
    fn for_each_value(&self, mut each: impl FnMut(usize, usize)) {
        let origin = vec![0; self.shape.len()];
        let in_chunk = Slab { start: &origin, count: &self.count };
        let in_piece = Slab { start: &self.start, count: &self.count };
        let pairs = in_chunk.runs(self.shape).flatten().zip(in_piece.runs(self.piece_shape).flatten());
        pairs.for_each(|(to, from)| each(to as usize, from as usize));
    }

    fn numbers(&self, values: &[u8], width: usize) -> Vec<u8> {
        let mut content = Vec::with_capacity(self.len() * width);
        if self.count == self.shape {
            let runs = Slab { start: &self.start, count: &self.count };
            runs.runs(self.piece_shape)
                .for_each(|run| content.extend(&values[run.start as usize * width..run.end as usize * width]));
        } else {
            content.resize(self.len() * width, 0);
            self.for_each_value(|to, from| {
                content[to * width..][..width].copy_from_slice(&values[from * width..][..width])
            });
        }
        content
    }

    /// In the layout of `vlen-utf8`: their number, and then each one's length and bytes.
    fn strings(&self, piece: &Piece, gap: &str) -> Result<Vec<u8>, Failure> {
        let texts = piece.texts()?;
        let mut strings = vec![""; self.len()];
        self.for_each_value(|to, from| strings[to] = if texts.is_valid(from) { texts.value(from) } else { gap });
        let mut content = Vec::from((strings.len() as u32).to_le_bytes());
        for text in strings {
            content.extend((text.len() as u32).to_le_bytes());
            content.extend(text.as_bytes());
        }
        Ok(content)
    }
}
