//! The division of an array into boxes of one shape.

use std::ops::Range;

/// An array's shape and that of its tiles. There is at least one axis, and no size is 0. Tiles are numbered in C order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    pub shape: Vec<usize>,
    pub tile: Vec<usize>,
}

/// Values that are neighbours both in the array and in one tile.
#[derive(Clone, Copy, Default)]
pub struct Line {
    pub tile: usize,
    /// The position of its first value in the tile.
    pub offset: usize,
    pub length: usize,
}

fn product(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(1, usize::saturating_mul)
}

impl Grid {
    /// The number of values in the array.
    pub fn values(&self) -> usize {
        product(self.shape.iter().copied())
    }

    /// The number of values in a tile. One at an edge is padded to that.
    pub fn tile_values(&self) -> usize {
        product(self.tile.iter().copied())
    }

    /// The number of tiles along each axis.
    pub(super) fn counts(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        self.shape.iter().zip(&self.tile).map(|(size, step)| size.div_ceil(*step))
    }

    /// The number of tiles.
    pub fn tiles(&self) -> usize {
        product(self.counts())
    }

    /// The start and the size of each tile, without its padding.
    pub fn boxes(&self) -> impl Iterator<Item = (Vec<usize>, Vec<usize>)> {
        (0..self.tiles()).map(|mut number| {
            let mut start = vec![0; self.shape.len()];
            for (axis, count) in self.counts().enumerate().rev() {
                start[axis] = number % count * self.tile[axis];
                number /= count;
            }
            let size = (0..start.len()).map(|axis| self.tile[axis].min(self.shape[axis] - start[axis])).collect();
            (start, size)
        })
    }

    /// The number of the tile that has the value at this index.
    pub(super) fn tile_at(&self, index: impl Iterator<Item = usize>) -> usize {
        let axes = index.zip(&self.tile).zip(self.counts());
        axes.fold(0, |outer, ((index, step), count)| outer * count + index / step)
    }

    /// The division of the array into boxes of whole tiles, each as large as this many values allow.
    pub fn blocks(&self, most_values: usize) -> Self {
        let mut block = self.shape.clone();
        for axis in 0..block.len() {
            let others = product(block.iter().copied()) / block[axis];
            let tiles = (most_values / others / self.tile[axis]).max(1);
            block[axis] = block[axis].min(tiles * self.tile[axis]);
        }
        Self { shape: self.shape.clone(), tile: block }
    }

    /// The outermost axis along which a tile has several values.
    fn band_axis(&self) -> usize {
        self.tile.iter().position(|&step| step > 1).unwrap_or(0)
    }

    /// The shortest stretches of the flat values that share no tile.
    pub fn bands(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let axis = self.band_axis();
        let plane = product(self.shape[axis..].iter().copied());
        let band = plane / self.shape[axis] * self.tile[axis];
        (0..self.values()).step_by(plane).flat_map(move |first| {
            (first..first + plane).step_by(band).map(move |start| start..(start + band).min(first + plane))
        })
    }

    /// The number of tiles in each band.
    pub(super) fn tiles_per_band(&self) -> usize {
        product(self.counts().skip(self.band_axis() + 1))
    }

    /// The same division with fewer axes, and so with longer lines: inner axes that are not cut join the one before.
    pub(super) fn simplified(&self) -> Self {
        let Self { mut shape, mut tile } = self.clone();
        while let ([.., size, inner_size], [.., step, inner_step]) = (&mut shape[..], &mut tile[..])
            && inner_size == inner_step
        {
            *size *= *inner_size;
            *step *= *inner_step;
            shape.pop();
            tile.pop();
        }
        Self { shape, tile }
    }

    /// The longest line that starts at this position of the flat values.
    pub(super) fn line_at(&self, mut position: usize) -> Line {
        let mut line = Line::default();
        let (mut inner_tiles, mut inner_values) = (1, 1);
        for (&size, &step) in self.shape.iter().zip(&self.tile).rev() {
            let index = position % size;
            position /= size;
            if line.length == 0 {
                line.length = (step - index % step).min(size - index);
            }
            line.tile += index / step * inner_tiles;
            line.offset += index % step * inner_values;
            inner_tiles *= size.div_ceil(step);
            inner_values *= step;
        }
        line
    }
}
