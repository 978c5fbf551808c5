"""Every NetCDF file of the corpus comes back from an export."""

import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from corpus import GROUPS, netcdf_files, tolerant
from helpers import cli
from round_trip import differences

import ndkeep

# These come back with a warning: five have bytes that are not UTF-8, and one a ragged attribute.
NOT_UTF8 = {
    "IMOS_ANMN-AM_GST_20190419T100000Z_NRSMAI_FV01_NRSMAI-CO2-1904-delayed_END-20190531T020000Z_C-20200625T000000Z.nc",
    "nctest_netcdf4_classic.nc",
    "ref_nc_test_netcdf4_4_0.nc",
    "ref_nctest_64bit_offset.nc",
    "ref_nctest_classic.nc",
}
RAGGED = "ref_tst_xplatform2_1.nc"
NETCDF4_CANNOT_READ = "ref_tst_xplatform2_2.nc"
NO_NAME_FOR_NETCDF = "compound-dtype-complex.h5"
# Their files are alike, and each would make hundreds of files as Zarr.
SERIES = {"argo-profiles", "argo-float-files", "arm-met", "arm-sonde", "cmip", "gliders", "imos-moorings", "hdf5-radar"}


def groups_in_xarray(path):
    try:
        return {name: group.load() for name, group in xr.open_groups(path, engine="netcdf4").items()}
    except (ValueError, KeyError, TypeError, OverflowError, AttributeError):
        return {}


def assert_comes_back(source, exported):
    if source.name == NETCDF4_CANNOT_READ:
        assert subprocess.check_output(["ncdump", exported]) == subprocess.check_output(["ncdump", source])
        return
    assert differences(source, exported) == [], source
    with warnings.catch_warnings(action="ignore"):
        ours = groups_in_xarray(exported)
        for path, theirs in groups_in_xarray(source).items():
            xr.testing.assert_identical(ours[path], theirs)


def load_again(group):
    ndkeep.run(
        tolerant(group, uri=Path("again.lance").absolute()) | {"root": str(Path("out").absolute())}
    ).raise_for_status()


def lines(table):
    return sorted(cli("scan", table, "--json").stdout.splitlines())


@pytest.mark.parametrize("group", GROUPS)
def test_a_group_comes_back_and_loads_as_the_same_rows(group):
    loaded = ndkeep.run(tolerant(group)).counts.added
    files = {Path(file.key).name: file for file in ndkeep.open("t.lance").export("out").steps[0].files}
    assert {name for name, file in files.items() if file.error} <= {NO_NAME_FOR_NETCDF}
    assert sum(path.is_file() for path in Path("out").rglob("[!.]*")) == loaded - (NO_NAME_FOR_NETCDF in files)
    sources = netcdf_files(group)
    for name, source in sources.items():
        assert {warning.kind for warning in files[name].warnings} == (
            {"not_as_source"} if name in {*NOT_UTF8, RAGGED} else set()
        )
        if name != RAGGED:
            assert_comes_back(source, Path("out", files[name].path))
    load_again(group)
    first, again = ndkeep.open("t.lance"), ndkeep.open("again.lance")
    if len(sources) == loaded:
        assert lines("again.lance") == lines("t.lance")
    else:
        for name in sources:
            xr.testing.assert_identical(again.read(name), first.read(name))


@pytest.mark.filterwarnings("ignore::ndkeep.NdkeepWarning")
@pytest.mark.parametrize("group", GROUPS)
def test_zarr_holds_the_same_values(group):
    ndkeep.run(tolerant(group))
    table = ndkeep.open("t.lance")
    report = table.export("out", format="zarr", limit=1 if group in SERIES else None)
    report.raise_for_status()
    load_again(group)
    again = ndkeep.open("again.lance")
    for file in report.steps[0].files:
        ours, theirs = again.read(file.path), table.read(file.key)
        assert ours.variables.keys() == theirs.variables.keys(), file.key
        for name, variable in theirs.variables.items():
            if variable.dtype.kind == "f":  # A float32 scale unpacks to float64.
                np.testing.assert_allclose(ours[name], variable, rtol=1e-6, atol=1e-4, err_msg=file.key)
            else:
                assert xr.Variable(variable.dims, ours[name].values).equals(variable), (file.key, name)
