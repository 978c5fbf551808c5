"""Text counts toward every limit on memory."""

import io
import shutil

import h5py
import lance
import netCDF4
import numpy as np
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from helpers import cli, outcomes, recipe, save, write

import ndkeep

MIB = 1 << 20


def batch_sizes(*arguments):
    done = cli("scan", "t.lance", *arguments, text=False)
    return [batch.nbytes for batch in pa.ipc.open_stream(io.BytesIO(done.stdout))]


def test_text_that_the_metadata_declares_is_refused_from_it():
    with h5py.File("in/fixed.h5", "w") as file:
        file.create_dataset("v", (4000,), "S2000000", chunks=(1,))
    with netCDF4.Dataset("in/fill.nc", "w") as file:
        file.createVariable("v", str, file.createDimension("x", 2_000_000), fill_value="x" * 10_000)
    zarr.create_array("in/fill.zarr", shape=(2_000_000,), chunks=(100_000,), dtype=str, fill_value="x" * 10_000)
    zarr.create_array("in/fixed.zarr", shape=(20_000,), chunks=(1,), dtype="U100000", zarr_format=2)
    errors = [file.error for file in ndkeep.run(recipe()).steps[0].files]
    assert [(error.kind, "read.split: {" in error.hint) for error in errors] == [("too_large", True)] * 4


def test_text_that_shows_only_as_it_is_read_is_refused_early():
    store = zarr.create_array("in/a.zarr", shape=(20_000,), chunks=(10,), dtype=str)
    store[:10] = ["x" * MIB] * 10
    for chunk in range(1, 2000):  # 20 GB in all
        shutil.copy("in/a.zarr/c/0", f"in/a.zarr/c/{chunk}")
    write(xr.Dataset({"v": 1}, attrs={"history": "x" * 2 * MIB}), "in/b.nc")
    write(xr.Dataset({"v": "short"}), "in/c.nc")
    report = ndkeep.run(recipe(read={"max_dataset_size": "1MiB"}), jobs=1)
    assert outcomes(report) == {"a.zarr": "too_large", "b.nc": "too_large", "c.nc": "added"}


@pytest.mark.parametrize("has_records", [True, False])
def test_compaction_and_scans_size_their_work_by_it(has_records):
    with ndkeep.create("t.lance") as writer:
        for number in range(54):  # 540 MiB in all
            long = [f"{number} {line} " + "x" * (MIB // 8) for line in range(80)]
            writer.write(
                xr.Dataset(
                    {"log": ("line", long)} if number % 3 else {},
                    attrs={"history": "" if number % 3 else "".join(long)},
                )
            )
    if not has_records:
        lance.dataset("t.lance").update_metadata({"ndkeep:files": None})
    table = ndkeep.open("t.lance")
    assert table.compact()["fragments_added"] == 2
    assert table.compact()["fragments_added"] == 0
    sizes = batch_sizes("--format=arrow")
    assert sum(sizes) > 540 * MIB and max(sizes) < 34 * MIB


def test_points_repeat_a_long_text_in_small_batches():
    write(xr.Dataset({"v": ("x", np.arange(200)), "note": "x" * MIB}), "in/a.nc")
    cli("run", save(recipe()))
    sizes = batch_sizes("--format=points")
    assert sum(sizes) > 200 * MIB and max(sizes) < 66 * MIB
