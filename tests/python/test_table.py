import io
from datetime import timedelta

import duckdb
import netCDF4
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import xarray as xr
from helpers import cli, processes, profile, recipe, save, write, write_profiles

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")


@pytest.fixture
def table():
    write_profiles(4)
    ndkeep.run(recipe(commit_every=2)).raise_for_status()
    return ndkeep.open("t.lance")


def test_to_xarray_gives_what_xarray_gives_for_the_file():
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("n", 2)
        file.createVariable("count", "i2", "n", fill_value=-1)[:] = [1, -1]
        file["count"].coordinates = "model"
        for name, units, calendar in [("n", "2000-01-01", "standard"), ("model", "2000-01-01", "noleap")]:
            file.createVariable(name, "f8", "n").setncatts({"units": f"days since {units}", "calendar": calendar})
            file[name][:] = [0.5, 59]
    ndkeep.run(recipe()).raise_for_status()
    dataset, expected = ndkeep.open("t.lance").read("a.nc"), xr.load_dataset("in/a.nc")
    xr.testing.assert_identical(dataset, expected.assign_attrs(source_file="a.nc"))
    assert [dataset[name].dtype for name in expected.variables] == [v.dtype for v in expected.variables.values()]


def test_a_split_file_is_read_back_as_one_dataset():
    grid = xr.Dataset({"v": (("t", "x"), np.arange(15).reshape(5, 3)), "s": 1}, {"t": np.arange(5), "x": [7, 8, 9]})
    write(grid, "in/it's.nc")
    ndkeep.run(recipe(read={"split": {"t": 2, "x": 2}})).raise_for_status()
    table = ndkeep.open("t.lance")
    assert table.count_rows() == 6
    xr.testing.assert_identical(table.read("it's.nc"), grid.assign_attrs(source_file="it's.nc"))


def test_to_pandas_has_the_points_of_the_csv(table):
    frame = table.to_pandas(["TIME", "TEMP"], prune="LATITUDE.values > 50", where="depth >= 30")
    arguments = ["--format=csv", "--project=TIME,TEMP", "--prune=LATITUDE.values > 50", "--where=depth >= 30"]
    expected = pd.read_csv(io.StringIO(cli("scan", "t.lance", *arguments).stdout), parse_dates=["TIME"])
    assert len(frame) == 6
    pd.testing.assert_frame_equal(frame, expected, check_dtype=False, check_categorical=False)


def test_arrow_libraries_take_a_scan(table):
    scan = table.scan(["TEMP"], filter="LATITUDE.values[1] > 50")
    assert pa.table(scan).column_names == ["TEMP", "__global_attrs__"]
    assert polars.DataFrame(scan).height == 3
    assert duckdb.sql("select max(TEMP.values[1]) from scan").fetchall() == [(3,)]


def test_a_wrong_query_raises_at_once(table):
    for query in [{"project": ["TEMP.attrs"]}, {"filter": "temp IS NULL"}, {"prune": "TEMP > 1"}]:
        with pytest.raises(ndkeep.LanceNdError):
            table.scan(**query)
    with pytest.raises(ndkeep.UsageError, match="did you mean `TEMP`"):
        table.to_pandas(["TEMP"], where="temp > 1")
    with pytest.raises(ndkeep.NdkeepError, match="no table"):
        ndkeep.open("nowhere")


def test_a_table_follows_its_own_changes_and_not_those_of_others(table):
    earlier = ndkeep.open("t.lance")
    assert table.delete("LATITUDE.values[1] = 50") == 1
    assert table.compact(target_fragment_bytes=1 << 20)["fragments_added"] == 1
    assert (table.version, table.count_rows(), len(list(earlier.scan()))) == (4, 3, 4)
    assert table.cleanup_old_versions(timedelta(days=1))["versions_removed"] == 0
    assert table.cleanup_old_versions(timedelta(0))["versions_removed"] == 3


def test_a_dropped_scan_leaves_no_process(folder):
    with ndkeep.create("t.lance") as writer:
        for _ in range(3):
            writer.write(xr.Dataset({"x": ("n", np.arange(100_000))}))
    scan = ndkeep.open("t.lance").scan(batch_size=1)
    for start in [iter, pa.RecordBatchReader.from_stream]:
        reading = start(scan)
        next(reading)
        assert len(processes(folder)) == 1
        del reading
        assert processes(folder) == []


def test_coverage_is_drawn_from_the_stats(table):
    where, when = table.plot_coverage().axes
    assert list(where.lines[0].get_ydata()) == [50, 51, 52, 53]
    assert sum(bar.get_height() for bar in when.patches) == 4


def test_text_stays_text_in_html():
    write(profile(**{"x<script>": ((), 1, {"units": "<script>"})}), "in/<script>.nc")
    open("in/<script>.bad", "w").close()
    for shown in [ndkeep.run(recipe()), ndkeep.open("t.lance")]:
        assert "&lt;script&gt;" in shown._repr_html_() and "<script>" not in shown._repr_html_()


def test_split_times_beyond_nanoseconds_are_joined_and_a_doubled_file_is_refused():
    times = np.array(["2000-01-01", "2547-08-01"], "M8[us]")
    write(xr.Dataset({"later": ("time", times)}, {"time": times}), "in/a.nc")
    ndkeep.run(recipe(read={"split": {"time": 1}})).raise_for_status()
    dataset = ndkeep.open("t.lance").read("a.nc")
    assert list(dataset.time.values) == list(dataset.later.values) == list(times)
    with ndkeep.append("t.lance") as writer:
        writer.write(dataset)
    with pytest.raises(ndkeep.UsageError, match="several"):
        ndkeep.open("t.lance").read("a.nc")


def test_a_split_file_stays_whole_when_compaction_reorders_its_rows(layout):
    write(profile(), "in/a.nc")
    field = np.zeros((2, 2_200_000))  # A fragment for each row, and the second is too large to be merged.
    field[0, 0] = 1  # Lance spends two bytes a value on a list that is constant.
    field[1, :100_000] = np.random.default_rng(0).random(100_000)
    write(xr.Dataset({"v": (("time", "cell"), field)}), "in/b.nc")
    job = recipe(read={"split": {"time": 1}}, commit_every=1)
    job["steps"].append({"compact": {"target_fragment_size": "1MiB"}})
    ndkeep.run(job).raise_for_status()
    table = ndkeep.open("t.lance")
    offsets = [row.to_xarray().attrs.get("split_offset_time") for row in table.scan([])]
    assert offsets == ([1, None, 0] if layout == "rows" else [None, 0, 1])
    assert np.array_equal(table.read("b.nc").v, field)
    cli("verify", "t.lance", "--recipe", save(job))
