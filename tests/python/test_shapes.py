"""Sound NetCDF-4 files with dimensions that libnetcdf would not have written."""

import subprocess

import h5py
import numpy as np
import pytest
from helpers import inspect, values, warning_kinds


def ncgen(cdl):
    subprocess.run(["ncgen", "-k", "nc4", "-o", "a.nc"], input=f"netcdf a {{ {cdl} }}", text=True, check=True)


def sibling_dimension():
    with h5py.File("a.nc", "w") as file:
        file["a/x"], file["b/v"] = [10, 20], [1, 2]
        file["a/x"].make_scale("x")
        file["b/v"].dims[0].attach_scale(file["a/x"])


def repeated_identifier(size=2):
    inner = f"group: g {{ dimensions: y={size}; variables: int b(y); data: b=1,2; }}"
    ncgen(f'dimensions: x=4; variables: int a(x); char c(x); a:units="m"; data: a=1,2,3,4; c="abcd"; {inner}')
    with h5py.File("a.nc", "a") as file:
        file["g/y"].attrs.modify("_Netcdf4Dimid", np.int32(0))
        for name in ["a", "c", "g/b"]:
            file[name].attrs.pop("_Netcdf4Coordinates", None)


def other_size(size=2):
    with h5py.File("a.nc", "w") as file:
        file["x"], file["a"] = [10, 20, 30], np.arange(size)
        file["x"].make_scale("x")
        file["a"].dims[0].attach_scale(file["x"])


def no_dataspace():
    ncgen("dimensions: t=UNLIMITED; variables: int t(t); int a(t); data: t=1,2,3; a=5,6,7;")
    with h5py.File("a.nc", "a") as file:
        file["empty"] = h5py.Empty("f4")
        file["a"].resize((1,))


def dimensions(inspected):
    return {name: variable["dims"] for name, variable in inspected["variables"].items()}


def test_a_dimension_of_a_sibling_group():
    sibling_dimension()
    found = inspect("a.nc")
    assert (values(found)["b/v"], dimensions(found)["b/v"], found["warnings"]) == ([1, 2], ["a/x"], [])


@pytest.mark.parametrize("size", [2, 4, 6])
def test_two_dimensions_with_one_identifier(size):
    repeated_identifier(size)
    found = inspect("a.nc")
    assert values(found) == {"a": [1, 2, 3, 4], "c": list("abcd"), "g/b": [1, 2] + [None] * (size - 2)}
    assert dimensions(found) == {"a": ["x"], "c": ["x"], "g/b": ["g/y"]}
    assert (found["attrs"], found["variables"]["a"]["attrs"]) == ({"source_file": "a.nc"}, {"units": "m"})


@pytest.mark.parametrize("size", [2, 5])
def test_a_variable_keeps_its_size_and_the_coordinate_its_name(size):
    other_size(size)
    found = inspect("a.nc")
    assert values(found) == {"a": list(range(size)), "x": [10, 20, 30]}
    assert (dimensions(found), warning_kinds(found)) == ({"a": ["x_2"], "x": ["x"]}, ["dimension_renamed"])


def test_a_dataset_without_a_dataspace_is_left_out_and_records_are_still_padded():
    no_dataspace()
    found = inspect("a.nc")
    assert (values(found), warning_kinds(found)) == ({"t": [1, 2, 3], "a": [5, None, None]}, ["left_out"])


def test_a_scale_on_one_axis_of_two():
    with h5py.File("a.nc", "w") as file:
        file["x"], file["a"] = [10, 20], np.ones((2, 3))
        file["x"].make_scale("x")
        file["a"].dims[0].attach_scale(file["x"])
    assert dimensions(inspect("a.nc"))["a"] == ["x", "dim_3"]


@pytest.mark.parametrize("oddity", ["matrix attribute", "deleted scale", "matrix scale", "scalar scale"])
def test_other_things_that_h5py_writes(oddity):
    with h5py.File("a.nc", "w") as file:
        file["a"], file["x"] = [7], {"matrix scale": [[1]], "scalar scale": 1}.get(oddity, [1])
        file["x"].make_scale("x")
        file["a"].dims[0].attach_scale(file["x"])
        if oddity == "matrix attribute":
            file["a"].attrs["m"] = np.ones((2, 2))
        if oddity == "deleted scale":
            del file["x"]
    assert values(inspect("a.nc"))["a"] == [7]


def test_an_irregular_file_keeps_the_names_of_its_dimensions():
    ncgen("dimensions: x=1; n=2; variables: int x(x, n); int v(x); data: x=1,2; v=3;")
    with h5py.File("a.nc", "a") as file:
        file["empty"], file["g/alias"] = h5py.Empty("f4"), h5py.SoftLink("/x")
    found = dimensions(inspect("a.nc"))
    assert (found["x"], found["v"]) == (["x", "n"], ["x"])


@pytest.mark.parametrize(
    ("make", "right"),
    [(sibling_dimension, "v = 1, 2 ;"), (repeated_identifier, "a = 1, 2, 3, 4 ;"), (other_size, "a = 0, 1 ;")],
)
def test_libnetcdf_still_needs_the_workaround(make, right):
    """Once this fails for every file, `irregular.rs` can go."""
    make()
    assert right not in subprocess.run(["ncdump", "a.nc"], capture_output=True, text=True).stdout
