"""Every codec gives what zarr-python reads, also where it has rounded the values."""

import json
import lzma
import shutil
import subprocess
from pathlib import Path

import netCDF4
import numcodecs as nc
import numpy as np
import pytest
import xarray as xr
import zarr
import zarr.codecs.numcodecs as wrapped
from helpers import inspect, outcomes, recipe, values, warning_kinds

import ndkeep

pytestmark = pytest.mark.filterwarnings("ignore::Warning")
REALS = np.random.default_rng(1).normal(280, 10, (7, 9))
WHOLES = np.random.default_rng(2).integers(-100, 100, (7, 9))
WORDS = np.array(["ab", "é", "c"])[WHOLES % 3]
RAW_LZMA = [{"id": lzma.FILTER_DELTA, "dist": 4}, {"id": lzma.FILTER_LZMA2, "preset": 1}]
FILTERS = [
    ("BitRound", {"keepbits": 5}, REALS.astype("f4")),
    ("Delta", {"dtype": "<f4"}, REALS.astype("f4")),
    ("Delta", {"dtype": "<f2"}, REALS.astype("f2")),
    ("Delta", {"dtype": "<i8", "astype": "<i2"}, WHOLES),
    ("Delta", {"dtype": "|u1"}, WHOLES.astype("u1")),
    ("FixedScaleOffset", {"offset": 273.15, "scale": 1000, "dtype": "<f8", "astype": "<i4"}, REALS),
    ("FixedScaleOffset", {"offset": 200, "scale": 0.7, "dtype": "<f4", "astype": "|u1"}, REALS.astype("f4")),
    ("FixedScaleOffset", {"offset": 0.1, "scale": 3.3, "dtype": "<f4"}, REALS.astype("f4")),
    ("Quantize", {"digits": 2, "dtype": "<f8"}, REALS),
    ("AsType", {"encode_dtype": "<f4", "decode_dtype": "<f8"}, REALS),
    ("PackBits", {}, WHOLES > 0),
]


def create(name, data, **options):
    array = zarr.create_array(f"in/{name}", shape=data.shape, chunks=(3, 5), **({"dtype": data.dtype} | options))
    array[...] = data


def assert_all_read_as_by_zarr():
    ndkeep.run(recipe(table={"casting": "rescue"})).raise_for_status()
    table = ndkeep.open("t.lance")
    for path in Path("in").iterdir():
        expected = zarr.open_array(path)[...]
        assert table.read(path.name)["data"].values.tolist() == expected.tolist(), path.name


@pytest.mark.parametrize("version", [2, 3])
def test_filters_on_numbers(version):
    for number, (name, settings, data) in enumerate(FILTERS):
        create(number, data, zarr_format=version, filters=[getattr(nc if version == 2 else wrapped, name)(**settings)])
    assert_all_read_as_by_zarr()


def test_chains_and_rare_settings():
    scaled = {"offset": 250, "scale": 10, "dtype": "<f8", "astype": "<i2"}
    old = {
        "chain": (REALS, [nc.FixedScaleOffset(**scaled), nc.Delta("<i2"), nc.Shuffle(2), nc.CRC32()], nc.LZ4()),
        "raw_lzma": (WHOLES, None, nc.LZMA(format=lzma.FORMAT_RAW, filters=RAW_LZMA)),
        "base64": (WHOLES, None, nc.Base64()),
        "pcodec": (REALS, None, nc.PCodec()),
        "categories": (WORDS, [nc.Categorize(["é", "ab"], "<U2")], None),
        "odd_fletcher": (WHOLES.astype("i1"), None, nc.Fletcher32()),
    }
    for name, (data, filters, compressor) in old.items():
        create(name, data, zarr_format=2, filters=filters, compressors=compressor)
    create("strings_in_order_f", WORDS, zarr_format=2, dtype=str, order="F")
    create("v3_pcodec", WHOLES, serializer=wrapped.PCodec())
    create("v3_in_shards", REALS, shards=(6, 5), filters=[wrapped.FixedScaleOffset(**scaled)])
    assert_all_read_as_by_zarr()


def by_hand(files, attrs=None, **metadata):
    usual = {"zarr_format": 2, "shape": [2, 2], "chunks": [2, 2], "dtype": "<i2", "order": "C", "fill_value": 7}
    documents = {".zarray": usual | {"filters": None, "compressor": None} | metadata, ".zattrs": attrs or {}}
    shutil.rmtree("in/a", ignore_errors=True)
    for key, content in ({key: json.dumps(each).encode() for key, each in documents.items()} | files).items():
        Path("in/a", key).parent.mkdir(parents=True, exist_ok=True)
        Path("in/a", key).write_bytes(content)
    return "in/a"


def test_objects_as_json_and_as_categories():
    words = np.array([["ab", "é"], ["c", "ab"]], object)
    for codec in [nc.JSON(), nc.Categorize(["é", "ab", "c"], object)]:
        store = by_hand({"0.0": bytes(codec.encode(words))}, dtype="|O", fill_value=0, filters=[codec.get_config()])
        assert values(inspect(store)) == {"data": ["ab", "é", "c", "ab"]}


def test_numbers_that_are_written_as_text():
    chunk = nc.Zlib().encode(nc.Shuffle(2).encode(np.array([1, 2], "<i2")))
    codecs = {"filters": [{"id": "shuffle", "elementsize": "2"}], "compressor": {"id": "zlib", "level": "1"}}
    assert values(inspect(by_hand({"0.0": chunk}, chunks=[1, 2], fill_value="-9", **codecs))) == {
        "data": [1, 2, -9, -9]
    }


def test_chunks_are_found_under_any_separator():
    chunk = np.arange(4, dtype="<i2").tobytes()
    assert values(inspect(by_hand({"0/0": chunk}))) == {"data": [0, 1, 2, 3]}
    assert values(inspect(by_hand({"0.0": chunk}, dimension_separator="/"))) == {"data": [0, 1, 2, 3]}
    zarr.create_array("v3", data=np.arange(4).reshape(2, 2))
    Path("v3/c/0/0").rename("v3/c.0.0")
    assert values(inspect("v3")) == {"data": [0, 1, 2, 3]}
    by_hand({"0.0": chunk, "1/0": chunk}, shape=[4, 2])
    assert outcomes(ndkeep.run(recipe())) == {"a": "unsupported"}


@pytest.mark.parametrize(
    ("stored", "attrs", "expected", "warnings"),
    [
        ([0, 1, 2, 3], {}, [None, 1, 2, 3], ["doubtful_fill"]),
        ([4, 1, 2, 3], {}, [4, 1, 2, 3], []),
        ([0, 1, 2, 3], {"_FillValue": 0}, [None, 1, 2, 3], []),
        *[([0, 1, 2, 3], {"_FillValue": fill}, [0, 1, 2, None], []) for fill in [3, "3", [3]]],
        ([0, 1, 2, 3], {"_FillValue": [2, 3]}, [0, 1, None, None], []),
        ([0, 1, 2, 3], {"_FillValue": np.nan}, [0, 1, 2, 3], []),
    ],
)
def test_a_fill_value_of_zero_warns_if_nobody_chose_it(stored, attrs, expected, warnings):
    attrs = attrs | {"_ARRAY_DIMENSIONS": ["y", "x"]}
    found = inspect(by_hand({"0.0": np.array(stored, "<i2").tobytes()}, attrs, fill_value=0))
    assert (values(found)["data"], warning_kinds(found)) == (expected, warnings)


@pytest.mark.parametrize("mode", ["zarr", "nczarr"])
def test_stores_that_libnetcdf_writes(mode):
    with netCDF4.Dataset(f"file://{Path('a.zarr').absolute()}#mode={mode},file", "w") as file:
        file.createDimension("x", 3)
        file.createVariable("bytes", "i1", "x")[:] = [1, 2, -127]
        file.createVariable("packed", "f8", "x", zlib=True, fletcher32=True)[:] = [1, 2, 3]
        file.createVariable("gap", "i2", "x")[:2] = [1, 2]
        file.createVariable("scalar", "i4")[...] = 5
    found = inspect("a.zarr")
    assert values(found) == {"bytes": [1, 2, -127], "packed": [1, 2, 3], "gap": [1, 2, None], "scalar": [5]}
    assert [(each["dims"], each["attrs"]) for each in found["variables"].values()] == [(["x"], {})] * 3 + [([], {})]


def test_characters_that_ncgen_writes():
    cdl = 'netcdf a { dimensions: x=2; n=2; variables: char c(x, n); data: c="ab", "c"; }'
    place = f"file://{Path('a.zarr').absolute()}#mode=zarr,file"
    subprocess.run(["ncgen", "-4", "-o", place], input=cdl, text=True, check=True)
    assert values(inspect("a.zarr")) == {"c": ["ab", "c"]}


def test_what_could_be_misread_is_refused():
    create("shuffle", REALS, zarr_format=2, filters=[nc.Shuffle(0)])
    create("rounded", REALS, zarr_format=2, filters=[nc.BitRound(5)], compressors=nc.PCodec())
    assert outcomes(ndkeep.run(recipe())) == {"shuffle": "unsupported", "rounded": "unsupported"}


@pytest.mark.parametrize("version", [2, 3])
def test_a_group_shares_a_dimension_above_it_unless_it_has_its_own(version):
    groups = {
        "/": xr.Dataset(coords={"time": [1, 2]}),
        "shared/deep": xr.Dataset({"a": ("time", [1, 2])}),
        "own": xr.Dataset({"a": ("time", [1, 2])}, coords={"time": [3, 4]}),
        "longer": xr.Dataset({"a": ("time", [1, 2, 3])}),
    }
    for path, dataset in groups.items():
        dataset.to_zarr("a.zarr", group=path, mode="a", zarr_format=version, consolidated=False)
    found = {name: each["dims"] for name, each in inspect("a.zarr")["variables"].items() if name.endswith("/a")}
    assert found == {"shared/deep/a": ["time"], "own/a": ["own/time"], "longer/a": ["longer/time"]}
