"""The formats of `sql` and `scan`, and the file of `--output`."""

import io
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from helpers import EXECUTABLE, cli, recipe, wait_until, write, write_profiles

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")

QUERY = "SELECT source_file, TIME, depth_index, nullif(TEMP, 0) AS TEMP FROM points"
READERS = {
    "csv": lambda path: pd.read_csv(path, parse_dates=["TIME"]),
    "jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True).astype({"TIME": "M8[us]"}),
    "arrow": lambda path: pa.ipc.open_stream(path).read_pandas(),
    "PARQUET": pd.read_parquet,
    "nc": lambda path: xr.load_dataset(path).to_dataframe().reset_index(drop=True),
}


@pytest.fixture(autouse=True)
def table(folder):
    write_profiles(3)
    ndkeep.run(recipe()).raise_for_status()
    return ndkeep.open("t.lance")


@pytest.fixture
def many_points():
    write(xr.Dataset({"x": ("n", np.arange(300_000))}), "in/long.nc")
    ndkeep.run(recipe()).raise_for_status()
    return "SELECT x FROM points"


@pytest.mark.parametrize("extension", READERS)
def test_each_format_holds_the_answer(table, extension):
    assert cli("sql", "t.lance", QUERY, "--output", f"out.{extension}").stdout == ""
    expected = table.sql(QUERY).to_pandas()
    assert len(expected) == 12
    pd.testing.assert_frame_equal(READERS[extension](f"out.{extension}"), expected, check_dtype=False)
    assert os.stat(f"out.{extension}").st_mode == os.stat("in/00.nc").st_mode


@pytest.mark.parametrize("extension", ["csv", "arrow", "PARQUET", "nc"])
def test_an_empty_answer_keeps_its_columns(extension):
    cli("sql", "t.lance", f"{QUERY} WHERE TEMP > 99", "-o", f"out.{extension}")
    assert READERS[extension](f"out.{extension}").shape == (0, 4)


def test_netcdf_keeps_gaps_and_durations():
    columns = "nullif(depth_index, 1) AS i, TIME - TIMESTAMP '2026-05-31' AS age, TEMP > 0 AS warm"
    columns += ", nullif(TIME, TIME) AS never"
    cli("sql", "t.lance", f"SELECT {columns} FROM points LIMIT 2", "-o", "out.nc")
    saved = xr.load_dataset("out.nc", decode_timedelta=True)
    np.testing.assert_array_equal(saved.i, [0, np.nan])
    assert (saved.age == np.timedelta64(1, "D")).all() and list(saved.warm) == [0, 1] and saved.never.isnull().all()
    assert "AS" in cli("sql", "t.lance", "SELECT TEMP / 2 FROM points", "-o", "bad.nc", code=2).stderr
    assert not Path("bad.nc").exists()


def test_text_stays_text():
    query = ["SELECT $a AS a, -1 AS b", "--param", "a==1+\x1b[2J"]
    assert cli("sql", "t.lance", *query, "--format=csv").stdout == "a,b\n'=1+\x1b[2J,-1\n"
    assert "\x1b" not in cli("sql", "t.lance", *query).stdout
    assert json.loads(cli("sql", "t.lance", *query, "--json").stdout) == {"a": "=1+\x1b[2J", "b": -1}


def test_the_table_format_lines_up():
    printed = cli("sql", "t.lance", "SELECT source_file, count(TEMP) FROM points GROUP BY 1 ORDER BY 1 LIMIT 2").stdout
    assert printed == "source_file  count(TEMP)\n00.nc                  3\n01.nc                  4\n"


def test_a_scan_writes_the_same_points_in_each_way(table):
    scan = ["scan", "t.lance", "--project=TEMP", "--where=depth > 0"]
    cli(*scan, "--output=out.parquet")
    cli(*scan, "--output=out.csv")
    assert Path("out.csv").read_text() == cli(*scan, "--format=csv").stdout
    expected = table.to_pandas(["TEMP"], where="depth > 0")
    piped = io.BytesIO(cli(*scan, "--format=parquet", text=False).stdout)
    for frame in [pd.read_parquet("out.parquet"), pd.read_parquet(piped), pd.read_csv("out.csv")]:
        pd.testing.assert_frame_equal(frame, expected, check_dtype=False)


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ("in/00.nc", "has a dataset from a file of that name"),
        ("link.nc", "has a dataset from a file of that name"),
        ("in/../t.lance/data/out.csv", "inside the table"),
        ("nowhere/out.csv", "a folder that exists"),
        ("out.xlsx", "names no format"),
        ("s3://bucket/out.csv", "local file"),
    ],
)
def test_an_output_spares_the_table_and_its_sources(place, cause):
    os.symlink("in/00.nc", "link.nc")
    source = Path("in/00.nc").read_bytes()
    assert cause in cli("sql", "t.lance", QUERY, "--output", place, code=2).stderr
    assert Path("in/00.nc").read_bytes() == source


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("command", [["sql", "t.lance", QUERY], ["scan", "t.lance", "--project=TEMP"]])
def test_an_interrupted_output_leaves_the_earlier_file(folder, command, ending):
    os.mkdir("out")
    Path("out/a.parquet").write_text("earlier")
    pause = os.environ | {"NDKEEP_PAUSE": f"output-written:{folder}/paused"}
    with subprocess.Popen([EXECUTABLE, *command, "--output=out/a.parquet"], env=pause) as process:
        wait_until(Path("paused").exists)
        process.send_signal(ending)
        time.sleep(0.5)
        Path("paused").unlink()
    assert process.returncode in (130, -ending)
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"a.parquet": "earlier"}


@pytest.mark.parametrize("extension", READERS)
def test_an_output_that_fails_halfway_leaves_nothing(many_points, extension):
    os.mkdir("out")
    output = f"--output=out/a.{extension}"
    cli("sql", "t.lance", "SELECT 1 / (x - 299999) AS y FROM points", output, code=1)

    command = ["prlimit", "--fsize=50000", EXECUTABLE, "sql", "t.lance", many_points, output]
    on_full_disk = subprocess.run(command, capture_output=True, text=True)
    assert on_full_disk.returncode == 1 and "free space" in on_full_disk.stderr
    assert os.listdir("out") == []


@pytest.mark.parametrize("kind", ["table", "csv", "jsonl", "arrow", "parquet", "netcdf"])
def test_a_closed_pipe_ends_a_query_quietly(many_points, kind):
    command = [EXECUTABLE, "sql", "t.lance", many_points, "--format", kind]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(1)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
