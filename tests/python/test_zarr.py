import json
import shutil
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from helpers import outcomes, profile, recipe, rows, values

import ndkeep

pytestmark = pytest.mark.filterwarnings("ignore::Warning:zarr", "ignore:Consolidated metadata")
DATA = np.arange(12, dtype="i4").reshape(3, 4)


def load(**options):
    ndkeep.run(recipe(**options)).raise_for_status()
    return rows()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("consolidated", [False, True])
def test_a_store_that_xarray_wrote_reads_as_in_xarray(version, consolidated):
    dataset = profile(1, NAME=("depth", list("abcé")), PACKED=("depth", [0.5, np.nan, 1, 2]), OK=True, ZERO=0)
    dataset["GAP"] = ("depth", [1, -9, np.nan, 0])
    encoding = {"PACKED": {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}, "GAP": {"_FillValue": -9.0}}
    dataset.to_zarr("in/a.zarr", zarr_format=version, consolidated=consolidated, encoding=encoding)
    load()
    expected = xr.open_zarr("in/a.zarr", consolidated=consolidated, chunks=None).assign_attrs(source_file="a.zarr")
    xr.testing.assert_identical(ndkeep.open("t.lance").read("a.zarr"), expected)


def test_bare_arrays_with_every_codec():
    old = {name: numcodecs.get_codec({"id": name}) for name in ["blosc", "gzip", "zlib", "zstd", "bz2"]}
    checks = {name: numcodecs.get_codec({"id": name}) for name in ["adler32", "fletcher32"]}
    new = [zarr.codecs.BloscCodec(), zarr.codecs.GzipCodec(), zarr.codecs.ZstdCodec(), zarr.codecs.Crc32cCodec()]
    cases = {name: {"zarr_format": 2, "compressors": codec} for name, codec in (old | checks).items()}
    cases |= {type(codec).__name__: {"compressors": codec} for codec in new}
    cases |= {"sharded": {"shards": (4, 4)}, "fortran": {"zarr_format": 2, "order": "F"}}
    for name, options in cases.items():
        zarr.create_array(f"in/{name}", shape=DATA.shape, dtype=DATA.dtype, chunks=(2, 2), **options)[:] = DATA
    assert {name: values(row) for name, row in load().items()} == {name: {"data": list(range(12))} for name in cases}


@pytest.mark.parametrize("version", [2, 3])
def test_strings_times_and_fill_values(version):
    group = zarr.open_group("in/a.zarr", zarr_format=version, attributes={"nested": {"a": [1]}})
    group.create_array("when", data=np.array(["2026-01-02", "NaT"], "M8[D]"))
    group.create_array("span", data=np.array([90, "NaT"], "m8[s]"))
    group.create_array("fixed", data=np.array(["é", "bc"]))
    group.create_array("varying", shape=2, dtype=str)[:] = ["é", "bc"]
    group.create_array("g/unwritten", shape=2, dtype="i2", fill_value=7)
    group.create_array("complex", data=np.array([1 + 2j]), fill_value=None)
    row = load()["a.zarr"]
    assert values(row) == {
        "complex/r": [1],
        "complex/i": [2],
        "when": ["2026-01-02T00:00:00", None],
        "span": ["PT90S", None],
        "fixed": ["é", "bc"],
        "varying": ["é", "bc"],
        "g/unwritten": [7, 7],
    }
    assert json.loads(row["attrs"]["nested"]) == {"a": [1]}


@pytest.mark.parametrize("version", [2, 3])
def test_zips_with_the_store_at_the_top_or_one_folder_down(version):
    profile().to_zarr("in/a.zarr", zarr_format=version)
    shutil.make_archive("in/top", "zip", "in/a.zarr")
    shutil.make_archive("in/down", "zip", "in", "a.zarr")
    found = load()
    assert found["top.zip"]["variables"] == found["down.zip"]["variables"] == found["a.zarr"]["variables"]


def test_a_store_is_one_file_and_a_changed_chunk_changes_it():
    array = zarr.create_array("in/x/a.zarr", data=DATA, chunks=(2, 2), compressors=None)
    assert outcomes(ndkeep.run(recipe("in/**/*"))) == {"a.zarr": "added"}
    array[0, 0] = 99
    assert values(load(files="in/**/*")["a.zarr"])["data"][0] == 99


def test_other_codecs_are_named():
    zarr.create_array("in/a", data=DATA, zarr_format=2)
    metadata = json.loads(Path("in/a/.zarray").read_text())
    Path("in/a/.zarray").write_text(json.dumps(metadata | {"compressor": {"id": "zfpy"}}))
    report = ndkeep.run(recipe())
    assert outcomes(report) == {"a": "unsupported"}
    assert "codec zfpy" in report.failures.message[0]


@pytest.mark.parametrize("value", [1.5, 5.5], ids=["in a whole chunk", "at the edge"])
def test_a_bad_checksum_fails(value):
    cases = {
        "adler32": {"zarr_format": 2, "compressors": numcodecs.Adler32()},
        "fletcher32": {"zarr_format": 2, "compressors": numcodecs.Fletcher32()},
        "crc32": {"zarr_format": 2, "compressors": numcodecs.CRC32()},
        "jenkins": {"zarr_format": 2, "compressors": numcodecs.JenkinsLookup3()},
        "crc32c": {"compressors": zarr.codecs.Crc32cCodec()},
        "sharded": {"compressors": zarr.codecs.Crc32cCodec(), "shards": (8,)},
    }
    for name, options in cases.items():
        zarr.create_array(f"in/{name}", data=np.arange(6) + 0.5, chunks=(4,), **options)
    with zarr.storage.ZipStore("in/stored.zip", mode="w") as store:
        zarr.create_array(store, data=np.arange(6) + 0.5, chunks=(4,), compressors=None)
    before = load()
    assert [values(row)["data"][5] for row in before.values()] == [5.5] * 7
    for path in filter(Path.is_file, Path("in").rglob("*")):
        path.write_bytes(path.read_bytes().replace(np.float64(value).tobytes(), np.float64(99).tobytes()))
    assert outcomes(ndkeep.run(recipe())) == dict.fromkeys(before, "corrupt")
    assert rows() == before


@pytest.mark.parametrize("version", [2, 3])
def test_arrays_that_only_the_consolidated_metadata_has_are_missed(version):
    xr.Dataset({"a": 1, "b": 2}).to_zarr("in/a.zarr", zarr_format=version, consolidated=True)
    shutil.rmtree("in/a.zarr/a")
    [warning] = ndkeep.run(recipe()).steps[0].files[0].warnings
    assert warning.message.startswith("a is left out")
    shutil.rmtree("in/a.zarr/b")
    assert outcomes(ndkeep.run(recipe())) == {"a.zarr": "unsupported"}
    assert values(rows()["a.zarr"]) == {"b": [2]}
