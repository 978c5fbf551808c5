import json
import os

import numpy as np
import pytest
import xarray as xr
import zarr
from corpus import CORPUS, GROUPS, NETCDF_GROUPS, group_recipe, tolerant, tool
from helpers import cli, recipe, rows, save

import ndkeep

WITH_DEFAULTS = [
    *["argo-profiles", "argo-float-files", "arm-met", "arm-sonde", "cmip", "copernicus-insitu"],
    *["gliders", "imos-moorings", "ocean-casts"],
]
REFUSED = {
    "external_link.hdf5": "link to another file",
    "opaque_datasets_latest.hdf5": "opaque",
    "test_byteshuffle_compressed_datasets_latest.hdf5": "already open for write",
    "test_vlen_datasets_earliest.hdf5": "ragged",
    "test_vlen_datasets_latest.hdf5": "ragged",
    "sharded_array_write_read.zarr": "no plugin recognises",
}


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


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_a_store_with_many_codecs_equals_its_zips_and_what_zarr_reads(version):
    store = CORPUS / f"zarr-formats/zarrita_{version}.zarr"
    ndkeep.run(recipe([str(store), f"{store.parent}/zipped_{version}/*"])).raise_for_status()
    folder, *zips = rows().values()
    assert [row["variables"] for row in zips] == [folder["variables"]] * 2
    dataset = ndkeep.open("t.lance").read(store.name)
    numbers = {name: variable for name, variable in dataset.variables.items() if variable.dtype.kind in "biuf"}
    assert len(numbers) > 15
    for name, variable in numbers.items():
        if (store / name).exists():
            np.testing.assert_array_equal(variable, zarr.open_array(store / name, mode="r")[...], name)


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
