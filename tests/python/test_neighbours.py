"""A worker reuses what it has decided for files with the same header. No file may get anything of another's."""

import json
import random

import netCDF4
import numpy as np
import pytest
from helpers import cli, recipe, rows, save

USUAL = {
    "levels": 5,
    "width": 8,
    "units": "degC",
    "scale": 0.5,
    "fill": -1,
    "epoch": "days since 2020-01-01",
    "kind": "i2",
    "dimension": "level",
    "title": "cast",
    "has_salt": True,
}
OTHERS = {
    "levels": [0, 1, 8, 3000],
    "width": [1, 5, 64],
    "units": ["degK", "K", "°C"],
    "scale": [0.25],
    "fill": [2],
    "epoch": ["days since 2021-01-01", "days since the flood"],
    "kind": ["i4", "i1"],
    "dimension": ["depth"],
    "title": ["cost", "x" * 2000],
    "has_salt": [False],
}
FIX = {
    "name": "kelvin",
    "why": "A test.",
    "when": "TEMP.attrs.units = 'K'",
    "set": {"TEMP": "TEMP - 273"},
    "attributes": {"TEMP": {"units": "degC", "was": "K"}},
}


def write_cast(path, form, number, *, levels, width, units, scale, fill, epoch, kind, dimension, title, has_salt):
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.title = title
        file.createDimension(dimension, levels)
        file.createDimension("characters", width)
        temperature = file.createVariable("TEMP", kind, (dimension,), fill_value=fill)
        temperature.setncatts({"units": units, "scale_factor": scale})
        file.createVariable("TIME", "f8").units = epoch
        file.createVariable("SHIP", "S1", ("characters",))
        file.createVariable("FLAG", "S1", (dimension,), fill_value=b" ")
        if has_salt:
            file.createVariable("SALT", "f4", (dimension,))[:] = np.full(levels, number)
        file.set_auto_maskandscale(False)
        temperature[:] = (np.arange(levels) + number) % 5 - 1
        file["TIME"][...] = number
        file["SHIP"][:] = np.frombuffer(f"S{number}".encode().ljust(width, b"\0")[:width], "S1")
        file["FLAG"][:] = np.frombuffer((b"1 4" * levels)[:levels], "S1")


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("read", [{}, {"fixes": [FIX]}, {"drop": ["SALT"]}], ids=["plain", "fixed", "dropped"])
def test_a_file_among_neighbours_is_stored_as_it_is_alone(form, read):
    changes = [{name: other} for name, others in OTHERS.items() for other in others]
    casts = [USUAL | change for change in [{}, *changes] * 3]
    random.Random(1).shuffle(casts)
    for number, cast in enumerate(casts):
        write_cast(f"in/{number:02}.nc", form, number, **cast)
    save(recipe(read=read, table={"casting": "rescue"}))
    report = json.loads(cli("run", "recipe.yaml", "--jobs", 1, "--json").stdout)
    warnings = {file["path"]: [each["kind"] for each in file["warnings"]] for file in report["steps"][0]["files"]}
    stored = rows()

    last_of_its_kind = {str(cast): number for number, cast in enumerate(casts)}
    for number in last_of_its_kind.values():
        alone = json.loads(cli("inspect", f"in/{number:02}.nc", "--recipe", "recipe.yaml", "--json").stdout)
        assert stored[f"{number:02}.nc"]["variables"] == alone["variables"]
        assert stored[f"{number:02}.nc"]["attrs"] == alone["attrs"]
        assert {each["kind"] for each in alone["warnings"]} <= set(warnings[f"in/{number:02}.nc"])
    cli("verify", "t.lance", "--recipe", "recipe.yaml")
