"""Fixed values against NumPy, and as xarray and an export give them back."""

import re

import lance
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from helpers import PROJECT, cli, outcomes, recipe, save, write

import ndkeep


def mooring(station, day, units="degC"):
    time = pd.date_range(f"2024-03-{day:02}", periods=24, freq="h")
    temperature = 10 + np.arange(24, dtype="f4") / 8 + np.float32(273.15 if units == "K" else 0)
    variables = {
        "TEMP": ("TIME", temperature, {"units": units}),
        "PSAL": ("TIME", np.full(24, 35, "f4")),
        "PSAL_QC": ("TIME", np.ones(24, "i1")),
    }
    return xr.Dataset(variables, {"TIME": time}, {"station": station, "history": "made by a logger"})


def test_the_mooring_recipe(folder):
    for station, days in {"M1": [1, 2, 3, 4], "M2": [1, 2, 4]}.items():
        for day in days:
            write(mooring(station, day, "K" if (station, day) == ("M2", 2) else "degC"), f"moorings/{station}/{day}.nc")
    write(mooring("M2", 5, "degF"), "moorings/M2/5.nc")
    report = ndkeep.run(PROJECT / "recipes/mooring.yaml", {"data": folder})

    assert (str(report.counts), list(report.failures.kind)) == ("7 added, 1 failed", ["unexpected"])
    assert report.to_dict()["fixes"] == [{"name": "kelvin", "datasets": 1}, {"name": "fouled-sensor", "datasets": 4}]
    (gaps,) = report.steps[1].result["failures"]
    assert [[cell[:13] for cell in row[:3]] for row in gaps["rows"]] == [["M2", "2024-03-02T23", "2024-03-04T00"]]

    table = ndkeep.open("moorings.lance")
    points = table.sql("SELECT attrs.station AS station, TIME, TEMP, PSAL, PSAL_QC FROM points").to_pandas()
    is_fouled = (points.station == "M1") & points.TIME.between("2024-03-02", "2024-03-03 23:00")
    assert (points.PSAL.isna() == is_fouled).all() and (np.where(is_fouled, 4, 1) == points.PSAL_QC).all()
    np.testing.assert_allclose(points.TEMP, 10 + points.TIME.dt.hour / 8, atol=1e-4)

    (fixed,) = [row.to_xarray() for row in table.scan(filter="__stats__source.key = 'M2-20240302'")]
    line = "kelvin: Logger 7 reported kelvin until it was serviced."
    assert (fixed.attrs["source_fixes"], fixed.TEMP.units) == (line, "degC")
    table.export("out").raise_for_status()
    assert xr.load_dataset("out/moorings/M2/2.nc").history == f"made by a logger\nndkeep fix {line}"
    lance.dataset("moorings.lance").validate()


def test_the_manuals_examples_are_valid():
    blocks = re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs/correcting.md").read_text(), re.DOTALL)
    assert len(blocks) == 3
    for block in blocks:
        cli("validate", save(recipe() | yaml.safe_load(block)))


@pytest.mark.usefixtures("layout")
@pytest.mark.parametrize("split", [{}, {"time": 2}])
def test_a_packed_grid_of_real_size_is_fixed_as_numpy_would(split):
    rng = np.random.default_rng(17)
    sst = rng.uniform(271, 305, (3, 181, 360)).astype("f4")
    sst[rng.random(sst.shape) < 0.2] = np.nan
    grid = xr.Dataset(
        {
            "sst": (("time", "lat", "lon"), sst, {"units": "K"}),
            "ice": (("lon", "lat"), rng.integers(0, 100, (360, 181), "i1")),
            "count": (("time", "lat", "lon"), rng.integers(0, 9, sst.shape, "i1")),
        },
        {"time": pd.date_range("2026-01-01", periods=3), "lat": np.linspace(-90, 90, 181), "lon": np.arange(360.0)},
    )
    packing = {"dtype": "i2", "scale_factor": np.float32(0.001), "add_offset": np.float32(290), "_FillValue": -32768}
    write(grid, "in/grid.nc", encoding={"sst": packing})
    fixes = [
        {"name": "celsius", "when": "sst.max > 200", "set": {"sst": "sst - 273.15"}},
        {
            "name": "ice",
            "where": "ice > 80 AND time_index > 0",
            "set": {"sst": None, "count": None, "weight": "cos(radians(lat)) * sst"},
        },
    ]
    job = recipe(read={"fixes": fixes, "split": split})
    job["table"] |= {"tile_shape": {"lat": 50, "lon": 70}} if "layout" in job["table"] else {}
    ndkeep.run(save(job)).raise_for_status()

    source = xr.load_dataset("in/grid.nc")
    celsius = (source.sst.astype("f8") - 273.15).astype("f4")
    is_ice = (source.ice > 80) & (source.time > source.time[0])
    table = ndkeep.open("t.lance")
    table.export("out").raise_for_status()
    for fixed in [table.to_xarray("time"), xr.load_dataset("out/in/grid.nc")]:
        np.testing.assert_array_equal(fixed.sst, celsius.where(~is_ice))
        np.testing.assert_array_equal(fixed["count"], source["count"].where(~is_ice))
        np.testing.assert_allclose(fixed.weight, (celsius * np.cos(np.radians(source.lat))).where(is_ice), atol=1e-9)
    cli("verify", "t.lance", "--recipe", "recipe.yaml")


def test_an_export_keeps_the_stored_form_where_that_holds_the_fixed_values():
    with netCDF4.Dataset("in/a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("z", 3)
        file.createDimension("text", 4)
        packed = file.createVariable("TEMP", "i2", "z", fill_value=-1)
        packed.scale_factor = 0.5
        packed[:] = [1, 2, 3]
        file.createVariable("QC", "S1", "z", fill_value=b" ")[:] = list("111")
        file.createVariable("SHIP", "S1", "text")[:] = list("Argo")
    fixes = [{"name": "bad", "where": "TEMP > 1", "set": {"TEMP": "NULL", "QC": 4}}]
    ndkeep.run(recipe(read={"fixes": fixes})).raise_for_status()
    cli("export", "t.lance", "out")
    with netCDF4.Dataset("out/in/a.nc") as file:
        file.set_auto_maskandscale(False)
        assert (file.data_model, list(file["TEMP"][:]), file["QC"][:].tobytes()) == (
            "NETCDF3_CLASSIC",
            [2, -1, -1],
            b"144",
        )

    fixes.append({"name": "ship", "set": {"SHIP": "'Pelagia'", "TEMP": "TEMP / 3"}})
    report = ndkeep.run(recipe(read={"fixes": fixes}))
    assert (outcomes(report), report.steps[0].files[0].reason) == ({"a.nc": "replaced"}, "fix ship added")
    cli("export", "t.lance", "out")
    (row,) = ndkeep.open("t.lance").scan()
    row.to_xarray().to_netcdf("saved.nc")
    for path in ["out/in/a.nc", "saved.nc"]:
        again = xr.load_dataset(path)
        np.testing.assert_array_equal(again.TEMP, [1 / 3, np.nan, np.nan])
        assert again.SHIP.item() == "Pelagia"
