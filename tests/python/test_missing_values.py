"""A missing value is null by every route, and attributes follow their variable's decoding."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from helpers import inspect, recipe, rows, values, warning_kinds

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")

KINDS = ["i2", "i4", "i8", "u2", "u4", "u8"]


def write_with_gaps(path, form):
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.createDimension("x", 2)
        for kind in [*KINDS, "i1", "f4"]:
            file.createVariable(kind, kind, "x")[0] = 1
        file.createVariable("own", "i2", "x", fill_value=1)[:] = [1, -32767]
        file.createVariable("marked", "i4", "x")[0] = 1
        file["marked"].missing_value = np.int32(5)
        file.createVariable("double", "f8", "x")[:] = [1, 1e20]
        file["double"].setncattr("missing_value", np.float32(1e20))
        for name, attrs in [("packed", {"scale_factor": 0.5}), ("time", {"units": "seconds since 2000-01-01"})]:
            file.createVariable(name, "i4", "x")[0] = 1
            file[name].setncatts(attrs | {"valid_max": np.int32(10)})


WITH_GAPS = {kind: [1, None] for kind in [*KINDS, "f4", "marked", "double"]} | {
    "i1": [1, -127],
    "own": [None, -32767],
    "packed": [0.5, None],
    "time": ["2000-01-01T00:00:01", None],
}


@pytest.mark.parametrize("form", ["NETCDF3_64BIT_DATA", "NETCDF4"])
@pytest.mark.parametrize("fast", ["0", "only"])
def test_the_default_fill_in_netcdf(form, fast):
    write_with_gaps("a.nc", form)
    found = inspect("a.nc", NDKEEP_FAST_READ=fast)
    assert (values(found), found["warnings"]) == (WITH_GAPS, [])
    assert [found["variables"][name]["attrs"] for name in ["packed", "time"]] == [{"valid_max": 5}, {}]


@pytest.mark.parametrize("use_cftime", [False, True])
def test_the_writer_treats_a_dataset_from_a_file_as_a_recipe_does(use_cftime):
    times = xr.coders.CFDatetimeCoder(use_cftime=use_cftime)
    write_with_gaps("a.nc", "NETCDF4")
    with ndkeep.create("t.lance") as writer, xr.open_dataset("a.nc", decode_times=times) as dataset:
        writer.write(dataset.assign(made=("x", np.array([1, 65535], "u2"))).assign_attrs(source_file="a.nc"))
    row = rows()["a.nc"]
    assert values(row) == WITH_GAPS | {"made": [1, 65535]}
    assert [row["variables"][name]["attrs"] for name in ["packed", "time"]] == [{}, {}]


def test_outside_netcdf_the_highest_unsigned_value_is_null_with_a_warning():
    arrays = {"signed": np.array([1, -32767], "i2"), "counts": np.array([1, 65535], "u2")}
    group = zarr.open_group("in/a.zarr")
    with h5py.File("in/a.h5", "w") as file:
        for name, array in arrays.items():
            file[name] = array
            group.create_array(name, data=array)
    for path in ["in/a.h5", "in/a.zarr"]:
        found = inspect(path)
        assert (values(found), warning_kinds(found)) == ({name: [1, None] for name in arrays}, ["doubtful_fill"])
    ndkeep.run(recipe(read={"decode": {"mask_and_scale": False}})).raise_for_status()
    assert [values(row)["counts"] for row in rows().values()] == [[1, 65535]] * 2


@pytest.mark.filterwarnings("ignore::Warning:zarr")
def test_each_member_of_a_compound_has_its_own_fill():
    kind = np.dtype([("count", "i4"), ("value", "f8")])
    records, fill = np.array([(1, -1), (-1, -99)], kind), np.array((-1, -99), kind)
    for path in ["a.h5", "a.nc"]:
        with h5py.File(path, "w") as file:
            file["kind"] = kind
            file.create_dataset("obs", data=records, dtype=file["kind"]).attrs["_FillValue"] = fill
    options = {"data": records, "fill_value": fill[()], "attributes": {"_ARRAY_DIMENSIONS": ["x"]}}
    zarr.open_group("a.zarr", zarr_format=2).create_array("obs", **options)
    for path in ["a.h5", "a.nc", "a.zarr"]:
        found = inspect(path)
        assert values(found) == {"obs/count": [1, None], "obs/value": [-1, None]}, path
        assert [variable["attrs"] for variable in found["variables"].values()] == [{}, {}]


def test_a_saved_dataset_has_as_many_valid_values_as_its_source():
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("x", 4)
        for name, scale in {"single": np.float32(0.01), "double": 0.01, "reversed": -0.01}.items():
            file.createVariable(name, "i2", "x")[:] = [-101, -100, 333, 334]
            file[name].setncatts({"scale_factor": scale, "add_offset": type(scale)(273.15)})
            file[name].setncatts({"valid_min": np.int16(-100), "valid_max": np.int16(333)})
    ndkeep.run(recipe()).raise_for_status()
    ndkeep.open("t.lance").read("a.nc").to_netcdf("saved.nc")
    with netCDF4.Dataset("saved.nc") as saved:
        assert [variable[:].mask.tolist() for variable in saved.variables.values()] == [[True, False, False, True]] * 3
