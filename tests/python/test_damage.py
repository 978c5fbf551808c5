"""Files that lie, and files with flipped and missing bytes."""

import gzip
import json
import random
import shutil
import subprocess
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import zarr
from helpers import EXECUTABLE, cli, outcomes, profile, recipe, rows, save, write

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")


def test_a_declared_petabyte_is_refused_from_the_metadata():
    shape = (10**5, 10**5, 10**5)
    with h5py.File("in/a.h5", "w") as file:
        file.create_dataset("x", shape, "u1", chunks=(1, 1, 10))
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createVariable("x", "u1", [file.createDimension(name, 10**5) for name in "abc"], chunksizes=(1, 1, 10))
    zarr.create_array("in/a.zarr", shape=shape, dtype="u1", chunks=(1, 1, 10))

    capped = ["sh", "-c", f'ulimit -v {2 << 20}; exec "$@"', "sh", EXECUTABLE]
    done = subprocess.run([*capped, "run", save(recipe()), "--json", "--jobs=2"], capture_output=True)
    errors = [file["error"] for file in json.loads(done.stdout)["steps"][0]["files"]]
    assert [(error["kind"], "read.split: {" in error["hint"]) for error in errors] == [("too_large", True)] * 3


def damaged(content, rng):
    if rng.random() < 0.3:
        return content[: rng.randrange(len(content))]
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        content[rng.randrange(len(content))] ^= rng.randint(1, 255)
    return bytes(content)


def test_every_damaged_file_is_accounted_for():
    dataset, rng = profile(1, NAME=("depth", list("abcd"))), random.Random(1)
    write(dataset, "good/classic.nc", format="NETCDF3_CLASSIC")
    write(profile(1), "good/modern.nc", encoding={"TEMP": {"zlib": True}})
    Path("good/packed.nc.gz").write_bytes(gzip.compress(Path("good/classic.nc").read_bytes(), mtime=0))
    with h5py.File("good/plain.h5", "w") as file:
        file.create_dataset("g/x", data=np.arange(9), compression="gzip").attrs["note"] = "text"
    for version in [2, 3]:
        profile(1).to_zarr(f"good/v{version}.zarr", zarr_format=version, consolidated=False)
    shutil.make_archive("good/store", "zip", "good/v3.zarr")
    for good in sorted(Path("good").iterdir()):
        for number in range(40):
            copy = Path(f"in/{number}-{good.name}")
            (shutil.copytree if good.is_dir() else shutil.copy)(good, copy)
            victim = rng.choice([copy] if copy.is_file() else sorted(p for p in copy.rglob("*") if p.is_file()))
            victim.write_bytes(damaged(victim.read_bytes(), rng))
    report = ndkeep.run(recipe(table={"casting": "rescue"}, read={"timeout": "10s", "max_dataset_size": "10MiB"}))
    found = outcomes(report)
    assert (report.status, set(found)) == ("files_failed", {path.name for path in Path("in").iterdir()})
    assert set(rows()) == {name for name, outcome in found.items() if outcome == "added"}
    cli("verify", "t.lance")
