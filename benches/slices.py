#!/usr/bin/env python3
"""Slices daily grids as cubes of rows and of tiles, beside `open_mfdataset` and a Zarr copy. The answers must agree."""

import argparse
import statistics
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from measuring import ndkeep, size, write_recipe

from ndkeep._cube.backend import Backend

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="NetCDF files with sst(time, lat, lon) on a global grid")
parser.add_argument("--runs", type=int, default=9)
arguments = parser.parse_args()
warnings.simplefilter("ignore")

SLICES = {
    "a point's series": lambda sst: sst.sel(lat=40, lon=310, method="nearest"),
    "a region's mean": lambda sst: sst.sel(lat=slice(30, 50), lon=slice(300, 340)).mean(["lat", "lon"]),
    "one map": lambda sst: sst.isel(time=5),
    "the global mean": lambda sst: sst.mean(["lat", "lon"]),
}
BOX = "SELECT avg(sst) FROM points WHERE lat BETWEEN 30 AND 50 AND lon BETWEEN 300 AND 340"
TABLES = {
    "rows": {},
    "tiles": {"layout": "tiles"},
    "tiles of 60": {"layout": "tiles", "tile_shape": {"time": 1, "lat": 60, "lon": 60}},
    "tiles of 720": {"layout": "tiles", "tile_shape": {"time": 1, "lat": 720, "lon": 720}},
}


def load(scratch, name):
    """Gives a function that opens the cube."""
    table = scratch / f"{name}.lance"
    settings = {"uri": str(table), **TABLES[name]}
    cost = ndkeep("run", write_recipe(scratch / "recipe.yaml", arguments.folder, settings))
    print(f"{name:12} load {cost}  {size(table) / size(arguments.folder):.3f} of the sources")
    print(f"{name:12} box  {ndkeep('sql', table, BOX)}")
    return partial(xr.open_dataset, table, engine=Backend, concat_dim="time")


with tempfile.TemporaryDirectory() as scratch:
    files, copy = sorted(arguments.folder.glob("*.nc")), Path(scratch, "copy.zarr")
    xr.open_mfdataset(files).chunk(time=2, lat=180, lon=180).to_zarr(copy, zarr_format=3)
    openers = {"files": partial(xr.open_mfdataset, files), "zarr": partial(xr.open_zarr, copy, chunks=None)}
    openers |= {name: load(Path(scratch), name) for name in TABLES}
    for title, take in SLICES.items():
        seconds = {name: [] for name in openers}
        for _ in range(arguments.runs):
            answers = []
            for name, opener in openers.items():
                started = time.perf_counter()
                answers.append(take(opener().sst).values)
                seconds[name].append(time.perf_counter() - started)
                np.testing.assert_allclose(answers[-1], answers[0], rtol=1e-4)
        print(
            f"{title:17}", *(f"{name} {statistics.median(each):.3f} s " for name, each in seconds.items()), flush=True
        )
