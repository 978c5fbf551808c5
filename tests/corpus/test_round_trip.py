"""Every NetCDF file of the corpus comes back from an export."""

import warnings
from pathlib import Path

import pytest
import xarray as xr
from corpus import CORPUS, GROUPS, netcdf_files, tolerant
from helpers import recipe, rows
from round_trip import differences

import ndkeep

# The files that differ from their source, and words of the warning that says so.
EXCEPTIONS = {}


def groups_in_xarray(path):
    with warnings.catch_warnings(action="ignore"):
        try:
            return {name: group.load() for name, group in xr.open_groups(path, engine="netcdf4").items()}
        except (ValueError, KeyError, TypeError, OverflowError, AttributeError):
            return {}


@pytest.mark.parametrize("group", GROUPS)
def test_a_group_comes_back_and_loads_as_the_same_rows(group):
    loaded = ndkeep.run(tolerant(group)).counts.added
    report = ndkeep.open("t.lance").export("out")
    report.raise_for_status()
    assert report.counts.added == loaded
    sources, faithful = netcdf_files(group), []
    for file in report.steps[0].files:
        if (name := Path(file.key).name) not in sources:
            continue
        source, exported, said = CORPUS / group / file.key, Path("out", file.path), str(file.warnings)
        if name in EXCEPTIONS:
            assert EXCEPTIONS[name] in said
            continue
        assert (differences(source, exported), file.warnings) == ([], ()), name
        ours = groups_in_xarray(exported)
        for path, theirs in groups_in_xarray(source).items():
            xr.testing.assert_identical(ours[path], theirs)
        faithful.append(name)
    assert len(faithful) == len(sources.keys() - EXCEPTIONS.keys())

    job = tolerant(group, uri=Path("again.lance").absolute()) | {"root": str(Path("out").absolute())}
    ndkeep.run(job).raise_for_status()
    first, again = rows(), rows("again.lance")
    assert [name for name in faithful if first[name] != again[name]] == []


@pytest.mark.parametrize("group", GROUPS)
def test_zarr_holds_the_same_values(group):
    ndkeep.run(tolerant(group))
    table = ndkeep.open("t.lance")
    report = table.export("out", format="zarr")
    report.raise_for_status()
    ndkeep.run(
        recipe("out/**/*.zarr", uri="again.lance", table={"casting": "rescue"}, read={"key": "{{ file.path }}"})
    ).raise_for_status()
    again = ndkeep.open("again.lance")
    for file in report.steps[0].files:
        with warnings.catch_warnings(action="ignore"):
            ours, theirs = again.read(f"out/{file.path}"), table.read(file.key)
        print(file.key)
        xr.testing.assert_allclose(ours.reset_coords(), theirs.reset_coords(), rtol=1e-6, atol=1e-4)
