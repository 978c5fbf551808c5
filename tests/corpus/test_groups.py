import json
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from corpus import CORPUS, GROUPS, NETCDF_SUFFIXES, group_recipe, tool
from helpers import cli, save

import ndkeep

WITH_DEFAULTS = [
    *["argo-profiles", "argo-float-files", "arm-met", "arm-sonde", "cmip", "copernicus-insitu"],
    *["gliders", "imos-moorings", "ocean-casts"],
]
REFUSED = {
    "external_link.hdf5": "link to another file",
    "lz4_datasets.hdf5": "filter lz4",
    "opaque_datasets_latest.hdf5": "opaque",
    "test_byteshuffle_compressed_datasets_latest.hdf5": "already open for write",
    "test_vlen_datasets_earliest.hdf5": "ragged",
    "test_vlen_datasets_latest.hdf5": "ragged",
    "sharded_array_write_read.zarr": "no plugin recognises",
    "zarrita_v2.zarr": "bitround",
    "zarrita_v3.zarr": "delta",
}


def tolerant(group, **options):
    return group_recipe(group, table={"casting": "rescue"}, read={"key": "{{ file.path }}"}, **options)


def count_datasets(folder):
    return sum(1 if path.is_file() or path.suffix == ".zarr" else count_datasets(path) for path in folder.iterdir())


@pytest.mark.parametrize("group", GROUPS)
def test_a_group_loads_once_and_equals_its_sources(group):
    job = group_recipe(group) if group in WITH_DEFAULTS else tolerant(group)
    report = ndkeep.run(job)
    for failure in report.failures.itertuples():
        assert REFUSED[failure.path] in failure.message
    assert report.counts.added + report.counts.failed == count_datasets(CORPUS / group)
    assert ", 0 different" in tool("compare_with_sources.py", "t.lance", CORPUS / group)
    assert ndkeep.run(job).version_after == report.version_after
    cli("verify", "t.lance")


def test_bare_arrays_equal_what_zarr_reads():
    ndkeep.run(tolerant("zarr-formats"))
    datasets = [row.to_xarray() for row in ndkeep.open("t.lance").scan()]
    bare = [dataset for dataset in datasets if list(dataset) == ["data"]]
    assert len(bare) >= 15
    for dataset in bare:
        expected = zarr.open_array(CORPUS / "zarr-formats" / dataset.source_file, mode="r")[...]
        texts = np.vectorize(lambda item: item.decode(errors="replace"))
        np.testing.assert_array_equal(dataset["data"], texts(expected) if expected.dtype.kind in "OS" else expected)


def netcdf_files(group):
    return {path.name: path for path in (CORPUS / group).rglob("*") if path.suffix in NETCDF_SUFFIXES}


NETCDF_GROUPS = [group for group in GROUPS if netcdf_files(group)]


@pytest.mark.parametrize("group", NETCDF_GROUPS)
@pytest.mark.parametrize("decode", [True, False])
def test_our_netcdf_readers_equal_libnetcdf(group, decode):
    results = []
    for switch in "01":
        job = tolerant(group, uri=f"{switch}.lance")
        job["read"]["decode"] = {"mask_and_scale": decode, "times": decode}
        done = cli("run", save(job), "--json", code=None, env=os.environ | {"NDKEEP_FAST_READ": switch})
        results.append((json.loads(done.stdout)["steps"][0]["files"], ndkeep.open(f"{switch}.lance").scan()))
    assert results[0][0] == results[1][0]
    for reference, fast in zip(results[0][1], results[1][1], strict=True):
        reference, fast = reference.to_xarray(), fast.to_xarray()
        xr.testing.assert_identical(reference, fast)
        assert {n: v.dtype for n, v in reference.variables.items()} == {n: v.dtype for n, v in fast.variables.items()}


def as_text(item):
    """Padding is gone, and text that is nothing but fill is missing."""
    text = item.decode(errors="replace") if isinstance(item, bytes) else item if isinstance(item, str) else ""
    return text.rstrip("\0 ")


def assert_same_values(ours, theirs):
    if theirs.dtype.kind in "SU" or any(isinstance(item, str | bytes) for item in [*theirs.flat[:9], *ours.flat[:9]]):
        assert list(map(as_text, ours.flat)) == list(map(as_text, theirs.flat))
    elif theirs.dtype.kind == "M":
        assert ours.dtype == theirs.dtype and (np.isnat(ours) == np.isnat(theirs)).all()
        assert not (abs(ours - theirs) > np.timedelta64(2, "us")).any()
    elif theirs.dtype.kind == "f":
        never_written = theirs == np.array(9.969209968386869e36, theirs.dtype)
        np.testing.assert_array_equal(ours, np.where(never_written, np.nan, theirs))
    else:
        np.testing.assert_array_equal(ours, theirs)


def assert_same_attributes(ours, theirs):
    assert set(ours) == set(theirs)
    for name, value in theirs.items():
        np.testing.assert_array_equal(ours[name], value, name)


@pytest.mark.parametrize("group", NETCDF_GROUPS)
def test_to_xarray_equals_xarray_and_can_be_saved(group):
    ndkeep.run(tolerant(group))
    files, compared, faults = netcdf_files(group), 0, []
    for row in ndkeep.open("t.lance").scan():
        ours = row.to_xarray()
        name = ours.attrs.pop("source_file")
        if name not in files or any("/" in text for text in [*ours.variables, *ours.attrs]):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                theirs = xr.load_dataset(files[name], decode_timedelta=False)
        except Exception as error:
            print("UNREAD", name, repr(error)[:200])
            continue
        if "source_file" in theirs.attrs:
            theirs.attrs["source_file_original"] = theirs.attrs.pop("source_file")
        def attempt(what, check):
            try:
                check()
            except Exception as error:
                faults.append(f"{name} {what} {' '.join(str(error).split())[:260]} {type(error).__name__}")
        attempt("coords", lambda: np.testing.assert_equal(set(ours.coords) ^ set(theirs.coords), set()))
        attempt("attrs", lambda: assert_same_attributes(ours.attrs, theirs.attrs))
        for variable_name, variable in theirs.variables.items():
            attempt(variable_name + " dims", lambda: np.testing.assert_equal(ours[variable_name].dims, variable.dims))
            attempt(variable_name + " values", lambda: assert_same_values(ours.variables[variable_name].values, variable.values))
            attempt(variable_name + " attrs", lambda: assert_same_attributes(ours.variables[variable_name].attrs, variable.attrs))
        attempt("save", lambda: ours.to_netcdf(Path("saved.nc")))
        compared += 1
    print(len(faults), *faults[:14], sep="\n")
    assert compared > 0 and not faults
