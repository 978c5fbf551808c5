"""What is particular to tables of tiles. Most other tests run on both layouts, through the fixture `layout`."""

import json
import re
from pathlib import Path

import lance
import netCDF4
import numpy as np
import pytest
import xarray as xr
from both_layouts import assert_same_answers, load_both, printed
from helpers import PROJECT, cli, recipe, save, write, write_profiles
from s3 import proxy

import ndkeep

TILES = {"layout": "tiles"}
TENS = TILES | {"tile_threshold": 100, "tile_shape": {"time": 1, "lat": 10, "lon": 10}}


def write_grid(path, day=0, kind="i2", shape=(2, 40, 60), fill=-99, format="NETCDF4", **attributes):
    """Its first rows are land, which leaves whole tiles empty."""
    rng = np.random.default_rng(day)
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, size in zip(["time", "lat", "lon"], shape, strict=True):
            file.createDimension(name, size)
            file.createVariable(name, "f8", name)[:] = np.arange(size) + (day * size if name == "time" else 0)
        file["time"].units = "days since 2026-01-01"
        sst = file.createVariable("sst", kind, ["time", "lat", "lon"], fill_value=fill)
        stored = rng.integers(-90, 120, shape).astype(kind)
        stored[:, :11] = -99 if fill is None else fill
        sst[:] = stored
        sst.setncatts(attributes)


def load(table=TENS, **options):
    report = ndkeep.run(recipe(table=table, **options))
    report.raise_for_status()
    return report


def tiles_read(query, table="t.lance"):
    plan = cli("sql", table, f"EXPLAIN ANALYZE {query}", "--format=csv").stdout
    return tuple(map(int, re.search(r"tiles_read=(\d+), tiles_skipped=(\d+)", plan).groups()))


def shards(table="t.lance", name="sst"):
    dataset = lance.dataset(table)
    return [blob.read() for blob in dataset.take_blobs(f"__stats__tiles:{name}", indices=range(dataset.count_rows()))]


def damage_a_tile():
    """Flips a bit in the first tile that is stored, which has `lat` from 10 and `lon` from 0 at the first time."""
    shard = shards()[0]
    path = Path("t.lance/data", lance.dataset("t.lance").get_fragments()[0].data_files()[0].path)
    content = bytearray(path.read_bytes())
    content[content.index(shard) + 30] ^= 1
    path.write_bytes(content)


@pytest.mark.filterwarnings("ignore:sst has missing values", "ignore:the filter on sst")
@pytest.mark.parametrize(("stats", "decodes"), [(True, True), (False, True), (True, False)])
def test_files_that_differ_from_day_to_day_give_the_answers_of_rows(stats, decodes):
    single = {"scale_factor": np.float32(0.01), "add_offset": np.float32(273.15)}
    days = [
        single,
        single | {"scale_factor": np.float32(-0.3), "missing_value": np.int16(7)},
        {"kind": "i1", "_Unsigned": "true", "format": "NETCDF3_CLASSIC"},
        {"shape": (1, 3, 5)},  # Too small for tiles.
        {"scale_factor": 0.1},  # Widens the column.
        {"kind": "f4", "fill": np.nan},
        {"kind": "f4", "fill": np.inf, "scale_factor": np.float32(1e-3)},
        {"kind": "u8", "fill": 2**64 - 2},  # Goes to a sibling.
        {"scale_factor": np.nan},
        {"kind": "i4", "fill": None, "shape": (3, 13, 29)},
    ]
    for day, options in enumerate(days):
        write_grid(f"in/{day}.nc", day, **options)
    read = {"decode": {"mask_and_scale": decodes}}
    load_both(recipe(table={"casting": "rescue", "stats": stats}, read=read, commit_every=3), TENS)
    assert_same_answers()
    cli("verify", "tiles.lance", "--recipe", "tiles.yaml")
    assert printed("scan", "--json")[0] == printed("scan", "--project=sst")[0] == 0
    printed("scan", "--format=csv")
    for condition in ["sst.values[700] > 273", "array_max(sst.values) < 200", "array_length(sst.values) = 15"]:
        assert printed("scan", "--filter", condition)[0] == 0


@pytest.mark.parametrize("decodes", [True, False])
def test_values_that_were_never_written_stay_missing(decodes):
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("time")
        file.createDimension("lon", 60)
        file.createVariable("long", "f4", ["time", "lon"])[:30] = 1
        for kind, fill in [("i1", None), ("i2", None), ("i4", 5), ("f4", None), ("f8", np.nan)]:
            file.createVariable(f"short_{kind}", kind, ["time", "lon"], fill_value=fill)[:12] = np.arange(60)
        flags = file.createVariable("flags", "i2", ["time", "lon"])
        flags[:12], flags.flag_values = 3, np.int16([3, -32767])
        file["long"][3, :2] = np.uint32([0xFFC00000, 0x7FC00001]).view("f4")
    load_both(recipe(read={"decode": {"mask_and_scale": decodes}}), TENS)
    assert_same_answers()


def test_a_variable_of_real_size_goes_through_several_blocks_and_a_spool():
    field = np.random.default_rng(0).integers(0, 2**40, (3, 1700, 1700)).astype("f8")
    write(xr.Dataset({"v": (("time", "y", "x"), field)}), "in/a.nc")
    load(TILES)
    cube = ndkeep.open("t.lance").to_xarray("time")
    assert np.array_equal(cube.v[:, ::13, 7::11], field[:, ::13, 7::11])
    assert list(ndkeep.open("t.lance").sql("SELECT v.min, v.max FROM datasets").to_pandas().iloc[0]) == [
        field.min(),
        field.max(),
    ]
    failed = cli("run", save(recipe(table=TILES, uri="other.lance")), code=3, env={"TMPDIR": "/nowhere"})
    assert "its tiles cannot wait in /nowhere" in failed.stdout


def test_the_limit_holds_for_each_tiled_variable_and_not_for_their_sum():
    def outcome(layout, count, limit):
        variables = {f"v{number}": (("y", "x"), np.ones((200, 200), "f4")) for number in range(count)}
        write(xr.Dataset(variables), "in/a.nc")
        job = recipe(table={"layout": layout}, read={"max_dataset_size": limit})
        return cli("plan", save(job), "--read", code=None).stdout

    assert "a table with `table.layout: tiles` takes it as it is" in outcome("rows", 15, "200kB")
    assert "1 added" in outcome("tiles", 15, "200kB")
    assert "v0 would take 156.2 KiB decoded" in outcome("tiles", 15, "100kB")
    assert re.search(r"(?s)a row with its tiles would take.*`read.split: {y: 100}`", outcome("tiles", 65, "320kB"))


def test_sql_reads_only_the_tiles_that_meet_a_box():
    for day in range(3):
        write_grid(f"in/{day}.nc", day)
    load()
    everything = 3 * 2 * 4 * 6
    for condition, per_map in [
        ("true", 24),
        ("lat BETWEEN 12 AND 18 AND lon BETWEEN 25 AND 35", 2),
        ("sst > 0 AND lat BETWEEN 12 AND 28 AND (lon < 5 OR lon > 55)", 4),
        ("lat = lon", 4),
    ]:
        assert tiles_read(f"SELECT avg(sst) FROM points WHERE {condition}") == (6 * per_map, everything - 6 * per_map)


@pytest.mark.parametrize("table", [{}, TILES])
def test_random_boxes_give_the_points_that_numpy_finds(table):
    rng = np.random.default_rng(0)
    write_grid("in/a.nc", shape=(3, 90, 700))
    load(table)
    sst, opened = xr.load_dataset("in/a.nc").sst.values, ndkeep.open("t.lance")
    time, lat, lon = np.indices(sst.shape)
    for _ in range(12):
        (south, north), (west, east) = np.sort(rng.integers(0, 90, 2)), np.sort(rng.integers(0, 700, 2))
        conditions = [
            (f"lat BETWEEN {south} AND {north}", (lat >= south) & (lat <= north)),
            (f"lon >= {west} AND lon < {east}", (lon >= west) & (lon < east)),
            (f"lat + lon / 50 < {north}", lat + lon / 50 < north),
            (f"lon % 300 = {west % 300}", lon % 300 == west % 300),
            ("time_index <> 0", time != 0),
            ("sst > 50", sst > 50),
        ]
        texts, masks = zip(*(conditions[at] for at in rng.permutation(6)[:3]), strict=True)
        query = f"SELECT sst FROM points WHERE {' AND '.join(texts)} ORDER BY time, lat, lon"
        assert np.array_equal(opened.sql(query).to_pandas().sst.astype(float), sst[np.all(masks, 0)], equal_nan=True), (
            query
        )


def test_sql_reads_only_the_tiles_of_a_swath_that_meet_a_box():
    rows, columns = np.indices((40, 60), float)
    write(xr.Dataset({name: (("lat", "lon"), each) for name, each in [("y", rows), ("v", columns)]}), "in/a.nc")
    load()
    assert tiles_read("SELECT avg(v) FROM points WHERE y < 5") == (24 + 6, 18)


def test_a_damaged_tile_fails_only_what_needs_it_and_is_repaired():
    write_grid("in/a.nc")
    load()
    damage_a_tile()
    cube, source = ndkeep.open("t.lance").to_xarray("time"), xr.load_dataset("in/a.nc")
    assert np.array_equal(cube.sst[:, 20:], source.sst[:, 20:])
    with pytest.raises(ndkeep.NdkeepError, match=r"sst in data/.* the checksum of a tile is wrong"):
        cube.sst[0, 15, 5].load()
    cli("sql", "t.lance", "SELECT avg(sst) FROM points WHERE lon >= 10")
    for command in [["sql", "t.lance", "SELECT avg(sst) FROM points"], ["scan", "t.lance", "--json"]]:
        assert "--repair" in cli(*command, code=1).stderr
    assert "the checksum of a tile is wrong" in cli("export", "t.lance", "out", code=3).stdout
    cli("verify", "t.lance", code=1)
    cli("verify", "t.lance", "--recipe", save(recipe(table=TENS)), "--repair")
    xr.testing.assert_equal(ndkeep.open("t.lance").read("a.nc"), source)


def test_pylance_compacts_tiles_and_then_their_own_checksums_find_damage():
    for day in range(3):
        write_grid(f"in/{day}.nc", day)
    load(commit_every=1)
    before = cli("scan", "t.lance", "--json").stdout
    lance.dataset("t.lance").validate()
    lance.dataset("t.lance").optimize.compact_files()
    cli("run", save(recipe() | {"steps": [{"cleanup": {"older_than": "0s"}}]}))
    assert cli("scan", "t.lance", "--json").stdout == before
    damage_a_tile()
    problems = json.loads(cli("verify", "t.lance", "--json", code=1).stdout)["problems"]
    assert [(each["dataset"], "checksum of a tile" in each["message"]) for each in problems] == [("0.nc", True)]


def test_compaction_and_widening_decode_no_tile():
    for day in range(2):
        write_grid(f"in/{day}.nc", day)
    load(commit_every=1)
    # Files from pylance have no checksum, so only decoding would notice the damage.
    lance.dataset("t.lance").optimize.compact_files()
    damage_a_tile()
    before = shards()
    write_grid("in/2.nc", 2, scale_factor=0.1)
    job = recipe(table=TENS) | {"steps": [{"ingest": {"files": "in/*"}}, "compact"]}
    assert "sst goes from int16 to float64" in cli("run", save(job)).stdout
    assert len(lance.dataset("t.lance").get_fragments()) == 1 and shards()[:2] == before


def test_only_a_rebuild_changes_the_layout():
    def layout():
        return json.loads(cli("info", "t.lance", "--json").stdout)["layout"]

    write_grid("in/0.nc")
    load({})
    for command in ["run", "plan"]:
        done = cli(command, save(recipe(table=TENS)), code=1)
        assert "has the layout rows, and `table.layout` is tiles" in done.stderr and "--rebuild" in done.stderr
        assert "no table" not in done.stdout
    cli("run", "recipe.yaml", "--rebuild")
    assert "table.layout goes from rows to tiles" in cli("diff", "t.lance", "1", "2").stdout
    metadata = lance.dataset("t.lance").schema.metadata
    assert (layout(), metadata[b"ndkeep:format"], metadata[b"lance_nd:format"]) == ("tiles", b"2", b"2")

    write_grid("in/1.nc", 1, shape=(1, 200, 300))
    cli("run", save(recipe(table={"layout": "rows"})), code=1)
    load({})  # It names no layout, and so keeps the table's.
    assert len(shards()) == 2
    cli("restore", "t.lance", "1")
    assert layout() == "rows"


@pytest.mark.parametrize("layouts", [("rows", "tiles"), ("tiles", "rows")])
def test_a_writer_follows_a_layout_that_changes_under_it(layouts):
    grid = xr.Dataset({"v": (("y", "x"), np.arange(40_000.0).reshape(200, 200))})
    ndkeep.create("t.lance", layout=layouts[0]).finish()
    with ndkeep.append("t.lance") as slow:
        slow.write(grid)
        ndkeep.create("t.lance", "overwrite", layout=layouts[1]).finish()
    assert ("__stats__tiles:v" in lance.dataset("t.lance").schema.names) == (layouts[1] == "tiles")
    xr.testing.assert_identical(next(iter(ndkeep.open("t.lance").scan())).to_xarray(), grid)


def test_init_chooses_tiles_for_grids_and_a_run_of_rows_says_what_they_would_save():
    write_profiles(3, "profiles")
    assert "  # layout: tiles" in cli("init", "profiles", "--output=-").stdout
    write_grid("in/a.nc", shape=(2, 256, 256), scale_factor=np.float32(0.01))
    assert "\n  layout: tiles" in cli("init", "in", "--output=-").stdout
    said = cli("run", save(recipe())).stdout
    assert all(words in said for words in ["tiles_would_save", "512.0 KiB before", "as 256.0 KiB"])
    assert "tiles" not in cli("run", "recipe.yaml").stdout + cli("run", save(recipe(table=TILES, uri="u"))).stdout


def test_mistakes_in_the_keys_are_named():
    write_grid("in/a.nc")
    for table, words in [
        ({"layout": "tile"}, "did you mean `tiles`?"),
        ({"tile_shape": {"lat": 9}}, "add `layout: tiles`"),
        (TILES | {"tile_shape": {"lat": 0}}, "`lat`"),
        (TILES | {"tile_shape": [9, 9]}, "takes a map"),
    ]:
        assert words in cli("validate", save(recipe(table=table)), code=2).stderr
    said = cli("run", save(recipe(table=TENS | {"layout": "Tiles", "tile_shape": {"latitude": 9}}))).stdout
    assert "the dimension latitude of `table.tile_shape`" in said
    for options in [
        {"layout": "tile"},
        {"tile_threshold": 5},
        TILES | {"tile_shape": {"x": 0.5}},
        TILES | {"tile_shape": (9, 9)},
    ]:
        with pytest.raises(ndkeep.UsageError):
            ndkeep.create("u.lance", **options)


@pytest.mark.parametrize("compression", ["zstd", "lz4", "none"])
def test_the_manual_reads_a_variable_with_pylance_and_zarr_alone(compression):
    write_grid("in/a.nc", shape=(2, 190, 250), scale_factor=np.float32(0.01), add_offset=np.float32(273.15))
    load(TILES | {"compression": compression}, uri="sst.lance")
    (example,) = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/table.md").read_text(), re.S)
    assert "ndkeep" not in example
    exec(example, names := {})
    ours = ndkeep.open("sst.lance").read("a.nc").sst.values
    assert (names["values"].dtype, names["values"].tobytes()) == (ours.dtype, ours.tobytes())


def test_a_point_in_a_bucket_takes_two_small_requests_for_each_row(bucket):
    for day in range(3):
        write_grid(f"in/{day}.nc", day, shape=(1, 400, 600))
    uri = f"{bucket.uri}/t.lance"
    load(TILES | {"storage_options": bucket.options()}, uri=uri)
    with proxy(bucket) as relay:
        table = ndkeep.open(uri, storage_options=relay.options)
        cube = table.to_xarray("time")
        cube.sst[:, 20, 20].load()
        relay.requests.clear()
        relay.body_bytes = 0
        assert np.array_equal(
            cube.sst[:, 390, 590], [xr.load_dataset(f"in/{day}.nc").sst[0, 390, 590] for day in range(3)]
        )
        assert len(relay.requests) == 6 and relay.body_bytes < sum(map(len, bucket.contents().values())) / 5
        assert table.sql("SELECT count(sst) FROM points WHERE lat > 398").to_pandas().iloc[0, 0] == 1800
