import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import profile

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")


def stations(table):
    return [row.to_xarray().attrs["station"] for row in table.scan(project=[])]


def create(*datasets, **options):
    with ndkeep.create("t.lance", **options) as writer:
        for dataset in datasets:
            writer.write(dataset)
    return ndkeep.open("t.lance")


def test_a_dataset_comes_back_as_it_was_written_and_can_be_saved():
    dataset = profile(
        1,
        NAME=("depth", list("abcé")),
        GAP=("depth", np.array([1, np.nan, np.inf, 0], "f4")),
        WHEN=("depth", np.array(["2026-01-01", "NaT", "1950-01-01", "2026-01-01T00:00:00.000001"], "M8[ns]")),
        SPAN=np.timedelta64(5, "ns"),
        OK=("depth", [True, False, True, True]),
        GRID=(("y", "x"), np.arange(6, dtype=">u2").reshape(3, 2).T),
        EMPTY=("none", np.array([], "i1")),
        MODEL=("step", xr.date_range("2000-02-29", periods=2, calendar="360_day", use_cftime=True)),
    )
    dataset = dataset.set_coords("LATITUDE").assign_attrs(levels=np.array([1, 2]), gain=0.5, names=["a", "b"])
    [row] = create(dataset, column_defaults={"compression": "lz4"}).scan()
    xr.testing.assert_identical(row.to_xarray(), dataset)
    row.to_xarray().to_netcdf("saved.nc")
    xr.testing.assert_equal(xr.load_dataset("saved.nc", decode_timedelta=True), dataset)


@pytest.mark.parametrize("calendar", ["standard", "proleptic_gregorian"])
def test_cftime_dates_of_a_real_calendar_become_timestamps(calendar):
    dates = xr.date_range("2300-02-28", periods=2, calendar=calendar, use_cftime=True)
    [row] = create(xr.Dataset({"time": ("step", dates), "first": dates[0]})).scan()
    expected = np.array(["2300-02-28", "2300-03-01"], "datetime64[us]")
    xr.testing.assert_identical(row.to_xarray(), xr.Dataset({"time": ("step", expected), "first": expected[0]}))


def test_create_refuses_a_table_unless_it_overwrites():
    create(profile(0))
    with pytest.raises(ndkeep.LanceNdError, match="already"):
        create(profile(1))
    table = create(profile(2), mode="overwrite")
    assert (stations(table), stations(table.checkout(1)), table.version) == (["S2"], ["S0"], 2)


def test_a_dataset_that_does_not_fit_raises_and_the_writer_goes_on():
    create(profile(0))
    writer = ndkeep.append("t.lance")
    for misfit in [
        profile(1, NEW=1, LATITUDE="north"),
        profile(1, ODD=np.array({}, object)),
        profile(1).TEMP,
        xr.Dataset({"c": 1j, "c/r": 1}),
    ]:
        with pytest.raises(ndkeep.NdkeepError):
            writer.write(misfit)
    writer.write(profile(2))
    assert writer.finish() == 2
    table = ndkeep.open("t.lance")
    assert (stations(table), "NEW" in table.variables()) == (["S0", "S2"], False)


def test_an_exception_an_abort_or_no_dataset_makes_no_version():
    create(profile(0))
    with pytest.raises(KeyError), ndkeep.append("t.lance") as writer:
        writer.write(profile(1))
        raise KeyError
    with ndkeep.append("t.lance") as writer:
        writer.write(profile(1))
        writer.abort()
    with ndkeep.append("t.lance"):
        pass
    assert ndkeep.open("t.lance").version == 1


def test_two_writers_at_once_both_commit():
    assert create().count_rows() == 0
    with ndkeep.append("t.lance") as first, ndkeep.append("t.lance") as second:
        first.write(profile(1, DOXY=1.0))
        second.write(profile(2, PH=2.0))
    frame = ndkeep.open("t.lance").to_pandas(["DOXY", "PH"])
    assert frame[["DOXY", "PH"]].fillna(0).values.tolist() == [[0, 2], [1, 0]]


def test_a_time_with_a_zone_is_stored_in_utc():
    [row] = create(xr.Dataset({"t": ("n", pd.DatetimeIndex(["2026-01-01 01:00+01:00"]).array)})).scan()
    assert row.to_xarray().t.values[0] == np.datetime64("2026-01-01")
