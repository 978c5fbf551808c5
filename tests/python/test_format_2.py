"""A table that the first release with tiles wrote."""

import shutil

import pytest
import xarray as xr
from helpers import PROJECT, cli, recipe, save
from round_trip import differences

import ndkeep


@pytest.fixture(autouse=True)
def old_table(folder):
    shutil.copytree(PROJECT / "tests/fixtures/format-2", folder, dirs_exist_ok=True)


def test_it_opens_whole_before_and_after_a_compaction():
    for round in ["before", "after"]:
        cli("verify", "table")
        cli("export", "table", round)
        for name in ["a.nc", "b.nc", "c.nc", "d.nc"]:
            xr.testing.assert_equal(ndkeep.open("table").read(name), xr.load_dataset(f"in/{name}"))
            assert differences(f"in/{name}", f"{round}/in/{name}") == []
        cli("run", save(recipe(uri="table") | {"steps": ["compact"]}))
    assert ndkeep.open("table", version=1).read("a.nc").sst.dtype == "float32"
