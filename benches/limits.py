#!/usr/bin/env python3
"""Time and memory at the extremes. Each case makes its own input in a temporary folder; the largest takes 12 GB."""

import argparse
import os
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
import zarr
from measuring import ndkeep, remove, size, summary, write_recipe

import ndkeep as package

STEPS, SIDE = 80, 3536  # 50 MB of float32 a step, and 4 GB in all.


def field(step):
    return np.random.default_rng(step).random((SIDE, SIDE), "f4")


def write_netcdf(path):
    with netCDF4.Dataset(path, "w") as file:
        axes = [file.createDimension(*axis) for axis in [("time", STEPS), ("y", SIDE), ("x", SIDE)]]
        variable = file.createVariable("v", "f4", axes, chunksizes=(1, 884, 884))
        for step in range(STEPS):
            variable[step] = field(step)


def write_zarr(path):
    shape, names = (STEPS, SIDE, SIDE), ["time", "y", "x"]
    array = zarr.open_group(path).create_array(
        "v", shape=shape, dtype="f4", chunks=(1, 884, 884), dimension_names=names
    )
    for step in range(STEPS):
        array[step] = field(step)


def large(scratch):
    """A file of 4 GB is split into rows of 50 MB, which are compared with it, scanned and compacted."""
    table, folder = scratch / "table.lance", scratch / "in"
    for name, write in [("a.nc", write_netcdf), ("a.zarr", write_zarr)]:
        remove(table)
        folder.mkdir()
        write(folder / name)
        recipe = write_recipe(scratch / "recipe.yaml", folder, table, read={"split": {"time": 1}})
        print(f"load {name:7}", ndkeep("run", recipe), f"  the table takes {size(table) / 1e9:.1f} GB")
        remove(folder)
        rows = (row.to_xarray() for row in package.open(table).scan())
        print("  equal rows:", sum(np.array_equal(row.v[0], field(step)) for step, row in enumerate(rows)), "of", STEPS)
    print("scan        ", ndkeep("scan", table, "--format=arrow"))
    write_recipe(recipe, scratch, table, {"compact": {"target_fragment_size": "1GiB"}})
    print("compact     ", ndkeep("run", recipe))


def satellite(scratch):
    """A file of 15 packed variables of 4,500 by 6,000 goes into tiles whole, in small chunks and in one each."""
    table, folder = scratch / "table.lance", scratch / "in"
    folder.mkdir()
    recipe = write_recipe(scratch / "recipe.yaml", folder, {"uri": str(table), "layout": "tiles"})
    shape, rng = (1, 4500, 6000), np.random.default_rng(0)
    for chunks in [(1, 900, 1200), shape]:
        remove(table)
        with netCDF4.Dataset(folder / "a.nc", "w") as file:
            axes = [file.createDimension(*axis) for axis in zip(["time", "lat", "lon"], shape, strict=True)]
            for number in range(15):
                variable = file.createVariable(f"v{number}", "i2", axes, zlib=True, complevel=1, chunksizes=chunks)
                variable[:] = rng.integers(0, 4000, shape, "i2")
                variable.scale_factor = np.float32(0.01)
        print(f"load {chunks}", ndkeep("run", recipe), f"  {size(table) / size(folder):.2f} of the source")
    print("verify ", ndkeep("verify", table))
    print("sql    ", ndkeep("sql", table, "SELECT avg(v0 + v14) FROM points"))
    print("export ", ndkeep("export", table, scratch / "out", "--format=zarr"))


def wide(scratch):
    """A day's ten files reach a table of 500 variables and 6,000 leaf fields, with and without a new attribute."""
    folder, table = scratch / "in", scratch / "table.lance"
    folder.mkdir()
    recipe = write_recipe(scratch / "recipe.yaml", folder, table)

    def day(name, count, extra):
        with netCDF4.Dataset(model := scratch / "model.nc", "w", format="NETCDF3_CLASSIC") as file:
            file.createDimension("n", 20)
            for variable in (file.createVariable(f"v{index}", "f4", "n") for index in range(500)):
                variable.setncatts({f"a{index}": "text" for index in range(7)})
            file["v0"].setncatts(extra)
            for variable in file.variables.values():
                variable[:] = np.arange(20)
        for number in range(count):
            (folder / f"{name}-{number}.nc").write_bytes(model.read_bytes())
        return ndkeep("run", recipe)

    print("first 200 files  ", day("first", 200, {}))
    days = [(day(f"plain{n}", 10, {}), day(f"new{n}", 10, {f"new{n}": n})) for n in range(5)]
    plain, growing = (summary(list(costs)) for costs in zip(*days, strict=True))
    print(f"no new attribute  {plain}\none new attribute {growing}   {growing.seconds / plain.seconds:.2f} times")


def million(scratch):
    """A plan of a million files against a million rows."""
    folder = scratch / "in"
    for float_number in range(1900000, 1902000):
        (profiles := folder / f"aoml/{float_number}/profiles").mkdir(parents=True)
        with netCDF4.Dataset(first := profiles / f"R{float_number}_000.nc", "w", format="NETCDF3_CLASSIC") as file:
            file.createVariable("x", "i4")[...] = float_number
        for cycle in range(1, 500):
            os.link(first, profiles / f"R{float_number}_{cycle:03}.nc")
    recipe = write_recipe(scratch / "recipe.yaml", folder, scratch / "table.lance", {"sync": {"files": "**/*.nc"}})
    print("load", ndkeep("run", recipe))
    print("plan", ndkeep("plan", recipe))


cases = {case.__name__: case for case in [large, satellite, wide, million]}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("case", choices=cases)
case = cases[parser.parse_args().case]
print(case.__doc__)
with tempfile.TemporaryDirectory() as scratch:
    case(Path(scratch))
