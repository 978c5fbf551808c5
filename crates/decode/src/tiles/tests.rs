use std::ops::Range;
use std::sync::Mutex;

use arrow::array::{Array, Float32Array, Int16Array};

use super::*;
use crate::dataset::Values;

/// The same numbers on every run.
struct Random(u64);

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % end
    }
}

fn tiled(values: &ArrayRef, shape: &[usize], tile: &[usize]) -> Option<Tiles> {
    Tiles::of_decoded(values, Grid { shape: shape.into(), tile: tile.into() }, Compression::Zstd).unwrap()
}

fn bytes_of(tiles: &Tiles) -> Buffer {
    tiles.shard.read(std::slice::from_ref(&(0..tiles.shard.size))).unwrap().remove(0)
}

#[test]
fn any_ranges_of_any_grid_give_the_values_that_went_in() {
    let mut random = Random(1);
    for case in 0..300 {
        let longest = if case % 30 == 0 { [100_000, 600, 70, 22] } else { [40, 12, 7, 5] };
        let rank = 1 + random.below(4);
        let shape: Vec<usize> = (0..rank).map(|_| 1 + random.below(longest[rank - 1])).collect();
        let tile: Vec<usize> = shape.iter().map(|&size| 1 + random.below(size)).collect();
        let count: usize = shape.iter().product();
        // The second half is missing, so that some tiles are left out.
        let value = |at: usize| (at < count / 2 && at % 7 != 3).then_some(at as f32);
        let array: ArrayRef = Arc::new((0..count).map(value).collect::<Float32Array>());
        let values = Values::from(tiled(&array, &shape, &tile).unwrap());

        assert_eq!(&values.whole().unwrap(), &array, "{shape:?} in {tile:?}");
        let pieces: Vec<ArrayRef> = values.pieces().collect::<Result<_>>().unwrap();
        assert_eq!(&arrow::compute::concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap(), &array);
        let mut reader = values.tiles().unwrap().reader();
        for _ in 0..4 {
            let ends = |_| [random.below(count + 1), random.below(count + 1)];
            let ranges: Vec<Range<usize>> =
                (0..3).map(ends).map(|[one, other]| one.min(other)..one.max(other)).collect();
            assert_eq!(&reader.read(&ranges).unwrap(), &Values::from(array.clone()).at(&ranges).unwrap());
        }
    }
}

#[test]
fn blocks_in_any_size_give_the_same_values() {
    let grid = Grid { shape: vec![3, 50, 70], tile: vec![2, 8, 9] };
    let array: ArrayRef = Arc::new(Int16Array::from_iter_values(0..10_500));
    let whole = tiled(&array, &grid.shape, &grid.tile).unwrap();
    for most_values in [1, 300, 2000, 7000] {
        let mut bytes = Vec::new();
        let mut writer = ShardWriter::new(&whole.description, Compression::Lz4, &mut bytes);
        for (start, size) in grid.blocks(most_values).boxes() {
            assert!(size.iter().product::<usize>() <= most_values.max(grid.tile_values()));
            let points = Grid { shape: size.clone(), tile: vec![1; 3] };
            let value = |(at, _): (Vec<usize>, _)| ((start[0] + at[0]) * 50 + start[1] + at[1]) * 70 + start[2] + at[2];
            let stored: Vec<u8> = points.boxes().flat_map(|at| (value(at) as i16).to_le_bytes()).collect();
            writer.add_block(&start, &size, &stored).unwrap();
        }
        let size = writer.finish().unwrap();
        let shard = Shard { source: Arc::new(Buffer::from(bytes)), start: 0, size };
        assert_eq!(&Values::from(Tiles { shard, ..whole.clone() }).whole().unwrap(), &array);
    }
}

#[test]
fn every_flipped_bit_is_found() {
    let array: ArrayRef = Arc::new(Int16Array::from_iter_values(1..61));
    let sound = tiled(&array, &[6, 10], &[4, 6]).unwrap();
    let bytes = bytes_of(&sound);
    for bit in 0..8 * bytes.len() {
        let mut damaged = bytes.to_vec();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let shard = Shard { source: Arc::new(Buffer::from(damaged)), ..sound.shard.clone() };
        assert!(Values::from(Tiles { shard, ..sound.clone() }).whole().is_err(), "bit {bit}");
    }
    let json = sound.description.json.as_bytes();
    for bit in 0..8 * json.len() {
        let mut damaged = json.to_vec();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(Description::parse(&String::from_utf8_lossy(&damaged)).is_none(), "bit {bit}");
    }
}

#[test]
fn one_value_takes_the_index_and_one_tile() {
    struct Counting(Buffer, Mutex<Vec<Range<u64>>>);
    impl Source for Counting {
        fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Buffer>> {
            self.1.lock().unwrap().extend_from_slice(ranges);
            self.0.read(ranges)
        }
    }
    let array: ArrayRef = Arc::new(Float32Array::from_iter_values((0..10_000).map(|at| at as f32)));
    let tiles = tiled(&array, &[100, 100], &[10, 10]).unwrap();
    let source = Arc::new(Counting(bytes_of(&tiles), Mutex::default()));
    let mut reader = Tiles { shard: Shard { source: source.clone(), ..tiles.shard }, ..tiles }.reader();
    assert_eq!(&reader.read(std::slice::from_ref(&(5555..5556))).unwrap(), &array.slice(5555, 1));
    let sizes: Vec<u64> = source.1.lock().unwrap().iter().map(|range| range.end - range.start).collect();
    assert!(matches!(sizes[..], [1604, ..=420]), "{sizes:?}");
    assert_eq!(reader.tiles_read(), 1);
}

#[test]
fn values_that_tiles_would_change_are_not_tiled() {
    let with_nan_and_null: ArrayRef = Arc::new(Float32Array::from(vec![Some(f32::NAN), None]));
    let integers_with_null: ArrayRef = Arc::new(Int16Array::from(vec![Some(0), None]));
    assert!(tiled(&with_nan_and_null, &[2], &[1]).is_none() && tiled(&integers_with_null, &[2], &[1]).is_none());
    let with_nan: ArrayRef = Arc::new(Float32Array::from(vec![f32::NAN, -f32::NAN, -0.0]));
    let read = Values::from(tiled(&with_nan, &[3], &[1]).unwrap()).whole().unwrap();
    assert_eq!((read.null_count(), read.to_data().buffers()), (0, with_nan.to_data().buffers()));
}

#[test]
fn tiles_are_about_square_unless_the_recipe_says_otherwise() {
    let tile = |given: &[(&str, u64)], sizes: &[u64]| {
        let shape = given.iter().map(|&(name, steps)| (name.into(), steps)).collect();
        let dimensions: Vec<_> = ["a", "b", "c"].into_iter().zip(sizes.iter().copied()).collect();
        Tiling { shape, ..Tiling::default() }.grid_for("v", &dimensions).map(|grid| grid.tile)
    };
    assert_eq!(tile(&[], &[2, 720, 1440]), Some(vec![1, 180, 180]));
    assert_eq!(tile(&[], &[365, 73, 144]), Some(vec![3, 73, 144]));
    assert_eq!(tile(&[], &[1000, 1000, 3]), Some(vec![112, 100, 3]));
    assert_eq!(tile(&[], &[100_000]), Some(vec![33_334]));
    assert_eq!(tile(&[], &[100, 100]), None);
    assert_eq!(tile(&[("a", 999)], &[100, 720, 1440]), Some(vec![100, 19, 19]));
    assert_eq!(tile(&[("a", 1), ("b", 1)], &[2048, 2048]), Some(vec![1, 4]));
    assert_eq!(tile(&[("a", 8192), ("b", 8192)], &[8192, 8192]), Some(vec![2048, 8192]));
    assert_eq!(Tiling::default().grid_for("time", &[("time", 100_000)]), None);
}
