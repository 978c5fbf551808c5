"""A cube as a backend of xarray: indexing, laziness, threads, processes and Dask."""

import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import numpy as np
import pytest
import xarray as xr
from helpers import PROJECT, is_running, processes, recipe, wait_until, write

import ndkeep
from ndkeep._cube import array

pytestmark = pytest.mark.usefixtures("layout")


def whole(rng, steps, height, width):
    values = rng.random((steps, height, width), "f4")
    return xr.Dataset(
        {
            "v": (("time", "y", "x"), np.where(values < 0.1, np.nan, values)),
            "turned": (("x", "time"), rng.integers(0, 999, (width, steps), "i2")),
            "name": (("time", "y"), rng.choice(["a", "bé", ""], (steps, height))),
            "seen": ("time", np.datetime64("2026", "ns") + rng.integers(0, 999, steps).astype("m8[h]")),
            "land": (("y", "x"), rng.integers(0, 2, (height, width), "i1")),
        },
        {"time": np.arange(steps) * 6, "x": np.arange(width) / 4},
    )


def load_in_files(dataset, rng, files, **options):
    """The files are named in another order than that of their times."""
    pieces = np.split(
        np.arange(dataset.sizes["time"]), np.sort(rng.choice(np.arange(1, dataset.sizes["time"]), files - 1, False))
    )
    for name, piece in zip(rng.permutation(files), pieces, strict=True):
        write(dataset.isel(time=piece), f"in/{name}.nc")
    ndkeep.run(recipe(**options)).raise_for_status()
    return ndkeep.open(options.get("uri", "t.lance"), storage_options=options.get("table", {}).get("storage_options"))


def random_key(rng, size):
    def bound():
        return rng.choice([None, int(rng.integers(-size - 2, size + 2))])

    match rng.integers(5):
        case 0 if size:
            return int(rng.integers(-size, size))
        case 1 if size:
            return rng.integers(-size, size, rng.integers(0, 7))
        case 2:
            return rng.random(size) < rng.random()
        case 3:
            key = slice(bound(), bound(), rng.choice([1, 2, 5, -1, -3]))
            # xarray's own lazy indexing gets an empty slice that steps backwards wrong.
            return key if key.step > 0 or range(size)[key] else slice(0, 0)
    return slice(None)


@pytest.mark.parametrize("seed", range(8))
def test_any_indexing_gives_what_it_gives_in_memory(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    height, width = (130, 1025) if seed >= 6 else rng.integers(1, 9, 2)
    expected = whole(rng, 12 if seed >= 6 else 40, height, width)
    splits = [{}, {"time": 3}, {"x": int(width) // 2 + 1}, {"time": 2, "y": int(height) // 3 + 1}]
    table = load_in_files(expected, rng, 5, read={"split": splits[seed % 4]}, commit_every=2)
    if seed % 3 == 0:
        table.compact()
    monkeypatch.setattr(array, "REQUEST_BYTES", 200 if seed % 2 else array.REQUEST_BYTES)
    cube = table.to_xarray("time", drop_variables="source_file")
    for _ in range(8 if seed >= 6 else 30):
        ours, theirs = cube, expected
        for _ in range(rng.integers(1, 3)):
            keys = {name: random_key(rng, size) for name, size in theirs.sizes.items()}
            ours, theirs = ours.isel(keys), theirs.isel(keys)
        xr.testing.assert_identical(ours.compute(), theirs)
    points = {name: xr.Variable("point", rng.integers(0, size, 5)) for name, size in expected.sizes.items()}
    xr.testing.assert_identical(cube.isel(points).compute(), expected.isel(points))
    xr.testing.assert_identical(table.to_xarray("time", drop_variables="source_file", chunks={}).compute(), expected)


@pytest.fixture
def expected():
    return whole(np.random.default_rng(0), 12, 2, 3)


@pytest.fixture
def table(expected):
    return load_in_files(expected, np.random.default_rng(0), 12, commit_every=1)


def test_the_entry_point_makes_it_an_engine(table, expected):
    entry_points = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["entry-points"]
    Path("ndkeep-0.dist-info").mkdir()
    Path("ndkeep-0.dist-info/METADATA").write_text("Name: ndkeep\nVersion: 0\n")
    lines = [f"{name} = {target}" for name, target in entry_points["xarray.backends"].items()]
    Path("ndkeep-0.dist-info/entry_points.txt").write_text("\n".join(["[xarray.backends]", *lines]))
    script = """if True:
        import xarray as xr
        cube = xr.open_dataset("t.lance", engine="ndkeep", concat_dim="time", chunks={}, drop_variables=["land"])
        assert cube.v.chunks == ((1,) * 12, (2,), (3,)) and "land" not in cube
        xr.open_dataset("t.lance/", concat_dim="time", project="v").to_netcdf("saved.nc")"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": str(PROJECT / "python")})
    xr.testing.assert_equal(xr.load_dataset("saved.nc").drop_vars("source_file"), expected[["v"]])


def test_indexing_reads_only_the_rows_that_it_touches(table, expected):
    cube = table.to_xarray("time")
    cube.close()
    _, *others = sorted(Path("t.lance/data").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    for path in others:
        path.unlink()
    [step] = np.flatnonzero(cube.source_file.values == "0.nc")
    np.testing.assert_array_equal(cube.v[step], expected.v[step])
    with pytest.raises(ndkeep.NdkeepError, match=r"verify|missing"):
        cube.v.load()


def test_it_stays_at_its_version_and_knows_when_that_is_gone(table, expected):
    cube, later = table.to_xarray("time", chunks={}), table.to_xarray("time")
    table.delete("time.values[1] < 30")
    np.testing.assert_array_equal(cube.v, expected.v)
    assert table.to_xarray("time", chunks={}).v.data.name != cube.v.data.name
    shutil.rmtree("t.lance")
    load_in_files(expected, np.random.default_rng(1), 12, commit_every=1)
    later.close()
    with pytest.raises(ndkeep.NdkeepError, match="open the cube again"):
        later.v.load()


def test_chunks_share_a_process_which_ends_with_the_cube(table, expected, folder):
    cube = table.to_xarray("time", chunks={})
    [server] = processes(folder)
    pickle.loads(pickle.dumps(cube)).compute(scheduler="synchronous")
    assert processes(folder) == [server]
    os.kill(server, signal.SIGKILL)
    wait_until(lambda: not is_running(server))
    np.testing.assert_array_equal(cube.v, expected.v)
    del cube
    gc.collect()
    assert processes(folder) == []


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_do_not_mix_their_answers(table, expected):
    cube = table.to_xarray("time")
    steps = list(range(12)) * 10
    with ThreadPoolExecutor(8) as threads:
        np.testing.assert_array_equal(list(threads.map(lambda step: cube.v[step].values, steps)), expected.v[steps])
    with multiprocessing.get_context("fork").Pool(3) as pool:
        np.testing.assert_array_equal(pool.map(np.asarray, [cube.v[step] for step in steps]), expected.v[steps])
    np.testing.assert_array_equal(cube.v, expected.v)


def test_a_table_in_a_bucket_runs_on_a_cluster(expected, bucket):
    place = {"uri": f"{bucket.uri}/t.lance", "table": {"storage_options": bucket.options()}}
    cube = load_in_files(expected, np.random.default_rng(0), 4, **place).to_xarray("time", chunks={})
    settings = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster):
        xr.testing.assert_allclose(cube.v.mean("time").compute(), expected.v.mean("time"))
