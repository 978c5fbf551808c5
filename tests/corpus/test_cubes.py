"""Real series as cubes, against xarray's own combination of their files."""

import distributed
import numpy as np
import pytest
import xarray as xr
from corpus import CORPUS, PROFILES
from helpers import recipe
from test_to_xarray import assert_same_values, open_with_xarray

import ndkeep

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def load(folder, pattern):
    paths = sorted(folder.glob(pattern), key=lambda path: path.name)
    ndkeep.run(recipe(list(map(str, paths)), "ingest", table={"casting": "rescue"})).raise_for_status()
    return ndkeep.open("t.lance"), [open_with_xarray(path) for path in paths]


def combined(parts, dim):
    return xr.concat(parts, dim, data_vars="different", coords="different", compat="equals", join="exact")


def assert_same(cube, expected):
    cube = cube.drop_vars("source_file").compute()
    assert (set(cube.coords), set(cube.data_vars)) == (set(expected.coords), set(expected.data_vars))
    for name, variable in expected.variables.items():
        assert cube[name].dims == variable.dims, name
        assert_same_values(cube[name].values, variable.values)


def test_cmip_on_a_cluster():
    table, parts = load(CORPUS / "cmip", "tas_Amon_HadGEM2*")
    # Two of these files have December 2099, and two have December 2299.
    with pytest.raises(ndkeep.NdkeepError, match=r"208012-209912\.nc and .*209912-212411\.nc overlap"):
        table.to_xarray("time")
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster):
        assert_same(table.to_xarray("time", overlap="keep", chunks={}), combined(parts, "time"))
        for end in ["first", "last"]:
            expected = combined(parts, "time").drop_duplicates("time", keep=end)
            assert_same(table.to_xarray("time", overlap=end, chunks={}), expected)


@pytest.mark.parametrize(("group", "pattern"), [("arm-met", "sgpmetE13*"), ("arm-sonde", "twp*")])
def test_arm(group, pattern):
    table, parts = load(CORPUS / group, pattern)
    assert_same(table.to_xarray("time"), combined(parts, "time"))


def test_a_moorings_deployments():
    table, parts = load(CORPUS / "imos-moorings", "*FV01_NRSROT-1[89]*SBE39*")
    assert_same(table.to_xarray("TIME"), combined(parts, "TIME"))


def test_current_profilers_with_other_cells_are_refused_or_padded():
    table, parts = load(CORPUS / "imos-moorings", "*Workhorse-ADCP*")
    with pytest.raises(ndkeep.NdkeepError, match="HEIGHT_ABOVE_SENSOR has 23 values"):
        table.to_xarray("TIME")
    cells = "HEIGHT_ABOVE_SENSOR"
    by_position = [part[["UCUR"]].assign_coords({cells: np.arange(part.sizes[cells])}) for part in parts]
    expected = xr.concat(by_position, "TIME", join="outer", coords="different", compat="equals").drop_vars(cells)
    # xarray keeps every scalar coordinate, and a projection only those that its variables name.
    assert_same(table.to_xarray("TIME", "UCUR", drop_variables=cells), expected.drop_vars("NOMINAL_DEPTH"))


def test_argo():
    table, parts = load(PROFILES, "*/*/[RD]*.nc")
    names = ["PRES", "TEMP", "TEMP_QC", "PSAL", "JULD", "LATITUDE", "CYCLE_NUMBER"]
    parts = [part[[name for name in names if name in part]] for part in parts]
    by_position = [part.assign_coords(N_LEVELS=np.arange(part.sizes["N_LEVELS"])) for part in parts]
    expected = xr.concat(by_position, "N_PROF", join="outer").drop_vars("N_LEVELS")
    assert_same(table.to_xarray("N_PROF", names), expected)
