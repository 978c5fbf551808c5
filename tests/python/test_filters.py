"""The compression filters of HDF5 and NetCDF-4 files, which are read without any filter plugin."""

import subprocess

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import xarray as xr
from helpers import PROJECT, cli, inspect, outcomes, recipe, values

import ndkeep

# If netCDF4 was imported first, h5py has found the filters of that package, which do not work with it.
hdf5plugin.register(force=True)

SHUFFLES = [hdf5plugin.Blosc.NOSHUFFLE, hdf5plugin.Blosc.SHUFFLE, hdf5plugin.Blosc.BITSHUFFLE]
FILTERS = {
    "deflate": {"compression": "gzip", "shuffle": True},
    "lzf": {"compression": "lzf"},
    "szip": {"compression": "szip"},
    "szip-entropy": {"compression": "szip", "compression_opts": ("ec", 32)},
    "zstd": {**hdf5plugin.Zstd()},
    "zstd-checked": {**hdf5plugin.Zstd(), "shuffle": True, "fletcher32": True},
    "bzip2": {**hdf5plugin.BZip2()},
    "lz4": {**hdf5plugin.LZ4()},
    "lz4-blocks": {**hdf5plugin.LZ4(nbytes=10_000)},
} | {
    f"blosc-{name}": {**hdf5plugin.Blosc(name, shuffle=SHUFFLES[number % 3])}
    for number, name in enumerate(["blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd"])
}


@pytest.fixture(autouse=True)
def no_filter_plugins(folder, monkeypatch):
    monkeypatch.setenv("HDF5_PLUGIN_PATH", str(folder / "filters"))


def fields():
    """Their chunks are larger than any filter's blocks. Noise makes some blocks grow, which are then stored raw."""
    noise = np.random.default_rng(1).integers(-32_000, 32_000, (300, 1001), dtype="i2")
    smooth = np.arange(noise.size).reshape(noise.shape) // 7
    return {"floats": (smooth / 4).astype("f8"), "half_noise": np.where(smooth % 9000 < 4500, noise, 3).astype("i2")}


def assert_stored(name):
    stored = ndkeep.open("t.lance").read(name)
    for variable, expected in fields().items():
        np.testing.assert_array_equal(stored[variable], expected)


@pytest.mark.parametrize("reader", ["hdf5", "netcdf"])
@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_of_hdf5(name, reader):
    with h5py.File("in/a.h5", "w") as file:
        for variable, field in fields().items():
            stored = file.create_dataset(variable, data=field, chunks=(200, 1001), **FILTERS[name])
            assert stored.id.get_create_plist().get_nfilters() > 0
    ndkeep.run(recipe(read={"format": reader})).raise_for_status()
    assert_stored("a.h5")


@pytest.mark.parametrize("compression", ["zlib", "szip", "zstd", "bzip2", "blosc_lz4", "blosc_zstd"])
def test_a_filter_of_netcdf_is_read_and_its_file_is_given_back(compression):
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("y", 300)
        file.createDimension("x", 1001)
        for name, field in fields().items():
            file.createVariable(name, field.dtype, ("y", "x"), compression=compression, fill_value=False)[:] = field
    ndkeep.run(recipe()).raise_for_status()
    assert_stored("a.nc")
    cli("export", "t.lance", "back")
    xr.testing.assert_equal(xr.load_dataset("back/in/a.nc"), xr.load_dataset("in/a.nc"))


@pytest.mark.parametrize("name", ["zstd", "bzip2", "lz4", "blosc-zstd"])
def test_a_damaged_chunk_fails_its_file(name):
    with h5py.File("whole.h5", "w") as file:
        stored = file.create_dataset("x", data=np.arange(50_000), chunks=(50_000,), **FILTERS[name])
        _, chunk = stored.id.read_direct_chunk((0,))
    damaged = {"cut.h5": chunk[: len(chunk) // 2], "junk.h5": b"\xff" * 64, "tiny.h5": b"?"}
    for path, content in damaged.items():
        with h5py.File(f"in/{path}", "w") as file:
            stored = file.create_dataset("x", (50_000,), "i8", chunks=(50_000,), **FILTERS[name])
            stored.id.write_direct_chunk((0,), content)
    assert outcomes(ndkeep.run(recipe())) == dict.fromkeys(damaged, "corrupt")


def test_another_filter_is_loaded_from_the_plugin_path(folder):
    with h5py.File("in/a.h5", "w") as file:
        stored = file.create_dataset("x", (2,), "u1", compression=400, allow_unknown_filter=True)
        stored.id.write_direct_chunk((0,), bytes([254, 253]))
    assert outcomes(ndkeep.run(recipe())) == {"a.h5": "unsupported"}
    (folder / "filters").mkdir()
    source = PROJECT / "tests/fixtures/inverting_filter.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "filters/libinverting.so", source], check=True)
    assert values(inspect("in/a.h5")) == {"x": [1, 2]}
