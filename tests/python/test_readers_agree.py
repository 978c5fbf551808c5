"""The same files give the same table by every route."""

import json
import os
import shutil
from pathlib import Path

import cftime
import h5py
import netCDF4
import numpy as np
import pytest
from helpers import EXECUTABLE, cli, profile, recipe, rows, save, values, write

import ndkeep


def test_bundled_plugins_give_the_same_table_linked_in_and_loaded(folder):
    write(profile(), "in/a.nc")
    write(profile(), "in/b.nc", format="NETCDF3_CLASSIC")
    profile().to_zarr("in/c.zarr", consolidated=False)
    with h5py.File("in/d.h5", "w") as file:
        file["g/x"] = ["text"]
    Path("plugins").mkdir()
    for library in Path(EXECUTABLE).parent.glob("examples/lib*_plugin.*"):
        if library.suffix in [".so", ".dylib"]:
            shutil.copy(library, "plugins")
    listed = json.loads(cli("plugins", "--json", "--plugin-dir", "plugins").stdout)
    assert [bool(plugin["library"]) for plugin in listed] == [True] * 3
    cli("run", save(recipe(uri="loaded.lance")), "--plugin-dir", "plugins")
    cli("run", save(recipe()))
    assert rows("loaded.lance") == rows()


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"])
@pytest.mark.parametrize("split", [{}, {"t": 2, "x": 2}])
def test_our_netcdf_readers_equal_libnetcdf(kind, split):
    rng = np.random.default_rng(7)
    types = ["i1", "i2", "i4", "f4", "f8", "S1"] + ["u1", "u2", "u4", "i8", "u8"] * kind.endswith(("DATA", "F4"))
    # The first 25 files may have empty, unwritten or oddly named variables, which libnetcdf gets in NetCDF-4.
    plain = range(25, 50)
    for number in range(50):
        with netCDF4.Dataset(f"in/{number}.nc", "w", format=kind) as file:
            sizes = {"t": int(rng.integers(int(number in plain), 4)), "x": 3, "y": 2}
            for name, size in sizes.items():
                file.createDimension(name, None if name == "t" and number % 2 else size)
            file.setncatts({"title": "é" * (number % 3), "numbers": np.arange(number % 3 + 1, dtype="f4")})
            for name in rng.permutation(["a", "b", "c", "x", "y"])[: rng.integers(1, 6)]:
                code, dimensions = rng.choice(types), [axis for axis in sizes if rng.random() < 0.5]
                if number in plain and name in sizes:
                    dimensions = [name]
                options = {"zlib": rng.random() < 0.3, "fill_value": np.array(3, code) if rng.random() < 0.3 else None}
                variable = file.createVariable(name, code, dimensions, **options)
                variable.setncatts({"note": name, "one": np.array(1, code)})
                if number in plain or rng.random() < 0.9:
                    variable[...] = rng.integers(0, 9, [sizes[axis] for axis in dimensions]).astype(code)
    scans = {}
    for switch, allowed in [("0", 0), ("1", 0), ("only", "100%")]:
        options = {"table": {"casting": "rescue"}, "read": {"split": split}, "allowed_failures": allowed}
        cli("run", save(recipe(uri=f"{switch}.lance", **options)), env=os.environ | {"NDKEEP_FAST_READ": switch})
        scans[switch] = [json.loads(line) for line in cli("scan", f"{switch}.lance", "--json").stdout.splitlines()]
    assert scans["0"] == scans["1"]
    # Or the two tables would agree because libnetcdf has read both.
    read_fast = {row["attrs"]["source_file"] for row in scans["only"]}
    assert read_fast >= {f"{number}.nc" for number in (plain if kind == "NETCDF4" else range(50))}


def test_times_equal_cftime():
    rng, expected = np.random.default_rng(3), {}
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("n", 5)
        for number in range(100):
            unit, per_day = [("days", 1), ("hours", 24), ("minutes", 1440), ("seconds", 86400)][number % 4]
            origin = f"{rng.integers(1, 2400)}-{rng.integers(1, 13)}-{rng.integers(15, 29)} {rng.integers(24)}:30:00"
            variable = file.createVariable(f"t{number}", "f8", "n")
            variable.units, variable.calendar = (
                f"{unit} since {origin}",
                ["standard", "proleptic_gregorian"][number % 3 % 2],
            )
            variable[:] = counts = rng.integers(0, 800_000 * per_day * 4, 5) / 4
            dates = cftime.num2date(counts, variable.units, variable.calendar)
            micros = cftime.date2num(dates, "microseconds since 1970-01-01", variable.calendar)
            expected[f"t{number}"] = list(micros.astype("M8[us]"))
    ndkeep.run(recipe()).raise_for_status()
    assert {name: list(np.array(texts, "M8[us]")) for name, texts in values(rows()["a.nc"]).items()} == expected
