#!/usr/bin/env python3
"""Times exports and cubes against xarray."""

import argparse
import sys
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
from measuring import measure, ndkeep, remove, size, summary, write_recipe

LOOP = """import sys, ndkeep
for number, row in enumerate(ndkeep.open(sys.argv[1]).scan(limit=int(sys.argv[3]))):
    row.to_xarray().to_netcdf(f"{sys.argv[2]}/{number}.nc")"""
OPEN = """import sys, time, dask.array, xarray as xr, ndkeep
started = time.perf_counter()
if sys.argv[1].endswith(".lance"):
    ndkeep.open(sys.argv[1]).to_xarray("time", chunks={})
else:
    xr.open_mfdataset(sys.argv[1] + "/*.nc")
open(sys.argv[2], "w").write(str(time.perf_counter() - started))"""
MEAN = """import sys, ndkeep
cube = ndkeep.open(sys.argv[1]).to_xarray("time", chunks={})
cube.map(lambda variable: variable.mean("time")).compute()"""


def load(folder, scratch, **more):
    ndkeep("run", write_recipe(scratch / "recipe.yaml", folder, scratch / "t.lance", **more))
    return scratch / "t.lance"


def write_grids(path, days, height, width):
    rng = np.random.default_rng(days[0])
    with netCDF4.Dataset(path, "w") as file:
        for name, values in {"time": days, "lat": range(height), "lon": range(width)}.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = np.array(values)
        file["time"].units = "days since 2000-01-01"
        sst = file.createVariable("sst", "f4", ("time", "lat", "lon"))
        for step in range(len(days)):
            sst[step] = rng.random((height, width), "f4")


def exports(table, scratch, runs):
    costs = []
    for _ in range(runs):
        remove(scratch / "out")
        costs.append(ndkeep("export", table, scratch / "out"))
    print(f"export   {summary(costs)}   {size(scratch / 'out') / 1e6:,.0f} MB")
    return summary(costs)


def export(scratch):
    ours = exports(table := load(arguments.folder, scratch), scratch, runs=3)
    print(f"again    {ndkeep('export', table, scratch / 'out')}")
    (scratch / "loop").mkdir()
    # The loop takes minutes, so it gets a tenth of the files.
    tenth = sum(path.is_file() for path in arguments.folder.rglob("*")) // 10
    theirs = 10 * measure(sys.executable, "-c", LOOP, table, scratch / "loop", tenth).seconds
    print(f"the loop {theirs:.0f} s: ndkeep is {theirs / ours.seconds:.0f} times as fast")


def split(scratch):
    (folder := scratch / "in").mkdir()
    write_grids(folder / "large.nc", range(1000), 1000, 1000)
    exports(table := load(folder, scratch, read={"split": {"time": 10}}), scratch, runs=1)
    print(f"mean     {measure(sys.executable, '-c', MEAN, table)}")


def cube(scratch):
    (folder := scratch / "in").mkdir()
    for day in range(3650):
        write_grids(folder / f"{day}.nc", [day], 18, 36)

    def seconds(place):
        measure(sys.executable, "-c", OPEN, place, scratch / "seconds")
        return float((scratch / "seconds").read_text())

    table = load(folder, scratch)
    ours, theirs = np.median([seconds(table) for _ in range(5)]), seconds(folder)
    print(f"ndkeep {ours:.3f} s, open_mfdataset {theirs:.1f} s: {theirs / ours:.0f} times as fast")


cases = {case.__name__: case for case in [export, split, cube]}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("case", choices=cases)
parser.add_argument("folder", type=Path, nargs="?", help="the files for `export`")
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as temporary:
    cases[arguments.case](Path(temporary))
