"""Whatever loads can be read in Python, and nothing changes on the way without a warning."""

import gzip
import zipfile
from pathlib import Path

import cftime
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import cli, outcomes, recipe, write

import ndkeep

pytestmark = [pytest.mark.usefixtures("layout"), pytest.mark.filterwarnings("error::ndkeep.NdkeepWarning")]
LARGE = 95042027804193145


def load(**read):
    ndkeep.run(recipe(read=read)).raise_for_status()
    return ndkeep.open("t.lance")


@pytest.mark.parametrize("value", [3, [1.5, 2.5], ["a", "nothing"], "", "a a", "nothing", "/", "timedelta64[x]"])
def test_odd_attributes(value):
    odd = dict.fromkeys(["coordinates", "bounds", "climatology", "units", "calendar", "dtype"], value)
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("x", 2)
        file.setncatts(odd)
        for name, attrs in {"a": odd, "b": odd | {"units": "days"}}.items():
            file.createVariable(name, "i4", "x")[:] = [5, 6]
            file[name].setncatts(attrs)
    table = load()
    assert table.read("a.nc").a.values.tolist() == table.read("a.nc", ["a"]).a.values.tolist() == [5, 6]


def test_a_name_that_starts_with_a_slash():
    with ndkeep.create("t.lance") as writer:
        writer.write(xr.Dataset({"/a": ("x", [5], {"coordinates": "b"}), "b": ("x", [6])}, attrs={"source_file": "a"}))
    assert list(ndkeep.open("t.lance").read("a").coords) == ["b"]


def test_a_scalar_that_is_called_as_a_dimension():
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("n", 2)
        file.createVariable("a", "i4", "n")[:] = [5, 6]
        file.createVariable("n", "i4")[...] = 2
    with pytest.warns(ndkeep.NdkeepWarning, match="n_scalar"):
        dataset = load().read("a.nc")
    assert (dataset.a.dims, dataset.n_scalar.item()) == (("n",), 2)


def test_times_of_a_model_calendar_keep_their_gaps_and_bounds():
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("x", 2)
        file.createVariable("edges", "f8", "x")[:] = [59, 60]
        time = file.createVariable("g/t", "i4", "x", fill_value=-1)
        time.setncatts({"units": "days since 2000-01-01", "calendar": "noleap", "climatology": "../edges"})
        time[0] = 59
    dataset = load().read("a.nc")
    with ndkeep.create("again.lance") as writer:
        writer.write(dataset)
    for each in [dataset, ndkeep.open("again.lance").read("a.nc")]:
        assert each["g/t"].isnull().values.tolist() == [False, True]
        assert each["g/t"].values[0] == each.edges.values[0] == cftime.DatetimeNoLeap(2000, 3, 1)


@pytest.mark.parametrize(
    "attrs",
    [
        {"dtype": "bool"},
        {"dtype": "timedelta64[ns]", "units": "s"},
        {"calendar": "noleap", "units": "days since 15-01-2000"},
        {"calendar": "noleap", "units": "days since 2000-01-01 06:00:00 PM"},
    ],
)
def test_what_xarray_would_decode_wrongly_stays_numbers(attrs):
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("x", 2)
        file.createVariable("a", "i8", "x")[0] = 1
        file["a"].setncatts(attrs)
    np.testing.assert_array_equal(load().read("a.nc").a, [1, np.nan])


def test_the_writer_warns_of_julian_dates():
    with ndkeep.create("t.lance") as writer, pytest.warns(ndkeep.NdkeepWarning, match="Julian"):
        writer.write(xr.Dataset({"t": ("x", [cftime.DatetimeGregorian(1, 1, 1)])}))


def test_a_duration_with_a_gap_is_exact():
    lead = np.array([LARGE, "NaT"], "m8[ns]")
    write(xr.Dataset({"lead": ("x", lead)}), "in/a.nc")
    np.testing.assert_array_equal(load().read("a.nc").lead.values, lead)


@pytest.mark.parametrize("split", [{}, {"x": 1}])
def test_large_integers_with_a_gap_are_exact_or_warn(split):
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("x", 2)
        file.createVariable("id", "i8", "x")[0] = LARGE
        file.createVariable("small", "i8", "x")[0] = 5
    table = load(split=split)
    assert table.to_pandas(["id"]).id.tolist() == [LARGE, pd.NA]
    np.testing.assert_array_equal(table.read("a.nc", ["small"]).small, [5, np.nan])
    with pytest.warns(ndkeep.NdkeepWarning, match="rounded"):
        table.read("a.nc")


@pytest.mark.parametrize("split", [{}, {"lat": 2}])
def test_a_projection_keeps_its_coordinates(split):
    coordinates = {"lat": [-10.0, 0, 10], "zone": ("lat", list("abc")), "height": 2.0, "depth": [1, 2]}
    source = xr.Dataset({"sst": ("lat", [1.0, 2, 3]), "other": ("depth", [4, 5])}, coordinates)
    write(source, "in/a.nc")
    xr.testing.assert_equal(load(split=split).read("a.nc", ["sst"]), source[["sst"]])


def test_a_variable_called_source_file_gives_a_warning():
    write(xr.Dataset({"T": ("n", [1.0]), "source_file": ("n", ["other.nc"])}), "in/a.nc")
    table = load()
    with pytest.warns(ndkeep.NdkeepWarning, match="source_file_name"):
        assert table.to_pandas(["T"], where="source_file = 'a.nc'").empty
    assert len(table.to_pandas(["T"], where="source_file_name = 'a.nc'")) == 1


@pytest.mark.parametrize(
    "noon",
    [
        "'2020-01-01 12:00'",
        "'2020-1-1T12'",
        "'2020/01/01 13:00 +01'",
        "'1 Jan 2020 12:00'",
        "TIMESTAMP '2020-01-01 12:00'",
    ],
)
def test_a_time_is_spelled_alike_in_every_condition(noon):
    for hour in [11, 12]:
        write(xr.Dataset({"TIME": ("n", [np.datetime64(f"2020-01-01T{hour}", "ns")])}), f"in/{hour}.nc")
    load()
    for option, subject in {"--prune": "TIME.values", "--filter": "TIME.values[1]", "--where": "TIME"}.items():
        for test in [f">= {noon}", f"IN ({noon})", f"BETWEEN {noon} AND '2021'"]:
            lines = cli("scan", "t.lance", "--format", "csv", option, f"{subject} {test}").stdout.splitlines()
            assert lines[1:] == ["12.nc,0,2020-01-01T12:00:00"], (option, test)


def test_a_typed_time_is_found_in_a_list():
    write(xr.Dataset({"TIME": ("n", [np.datetime64("2020-01-01T12", "ns")])}), "in/a.nc")
    assert len(list(load().scan(filter="array_has(TIME.values, TIMESTAMP '2020-01-01 12:00')"))) == 1


def test_a_sound_file_of_another_kind_is_unsupported_and_named():
    with zipfile.ZipFile("in/era5.nc", "w") as archive:
        archive.writestr("instant.nc", b"CDF\x01")
    Path("in/forecast.nc").write_bytes(b"GRIB\0\0\0\2")
    Path("in/packed.gz").write_bytes(gzip.compress(b"GRIB\0\0\0\2"))
    Path("in/spoilt.gz").write_bytes(gzip.compress(b"CDF\1")[:10] + b"\xff" * 9)
    Path("in/junk.nc").write_bytes(b"nothing")
    report = ndkeep.run(recipe())
    sound = dict.fromkeys(["era5.nc", "forecast.nc", "packed.gz"], "unsupported")
    assert outcomes(report) == sound | {"junk.nc": "unknown_format", "spoilt.gz": "corrupt"}
    assert "zip of files that make no Zarr store, such as instant.nc" in report.failures.message[0]
    assert "GRIB" in report.failures.message[1]
