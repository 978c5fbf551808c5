"""`to_xarray()` against xarray itself, apart from the differences that docs/formats.md lists."""

import netCDF4
import numpy as np
import pytest
import xarray as xr
from corpus import NETCDF_GROUPS, netcdf_files, tolerant

import ndkeep

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
NEVER_WRITTEN = 9.969209968386869e36
IN_STORED_UNITS = {"valid_range", "valid_min", "valid_max", "actual_range", "flag_values", "flag_masks"}
XARRAY_CANNOT_OPEN = {"ref_tst_xplatform2_1.nc"}


def open_with_xarray(path):
    raw = xr.load_dataset(path, decode_times=False, decode_timedelta=False, mask_and_scale=False)
    for variable in raw.variables.values():
        if variable.dtype.kind in "iu" and variable.dtype.itemsize > 1 and "_FillValue" not in variable.attrs:
            default = variable.dtype.type(netCDF4.default_fillvals[variable.dtype.str[1:]])
            # As a `_FillValue` of 64 bits, xarray would also mask its neighbours.
            if (unwritten := variable.values == default).any() and variable.dtype.itemsize == 8:
                variable.values = np.where(unwritten, np.nan, variable.values)
            elif unwritten.any():
                variable.attrs["_FillValue"] = default
        if (bounds := variable.attrs.get("climatology")) in raw.variables:
            raw.variables[bounds].attrs.setdefault("units", variable.attrs["units"])
        # In "2006-01-23 05:25:00 0:00", pandas takes the zone for the time of day.
        if str(units := variable.attrs.get("units")).endswith(":00 0:00"):
            variable.attrs["units"] = units.removesuffix(" 0:00")
    if "source_file" in raw.attrs:
        raw.attrs["source_file_original"] = raw.attrs.pop("source_file")
    return xr.decode_cf(raw, decode_timedelta=False, concat_characters=False).load()


def as_text(item):
    text = item.decode(errors="replace") if isinstance(item, bytes) else item if isinstance(item, str) else ""
    return text.rstrip("\0 ")


def assert_same_values(ours, theirs):
    if theirs.dtype.kind in "SU" or (theirs.dtype == object and not any(hasattr(x, "calendar") for x in theirs.flat)):
        assert list(map(as_text, ours.flat)) == list(map(as_text, theirs.flat))
    elif theirs.dtype.kind == "M":
        assert ours.dtype == theirs.dtype and (np.isnat(ours) == np.isnat(theirs)).all()
        assert not (abs(ours - theirs) > np.timedelta64(2, "us")).any()
    elif theirs.dtype.kind == "f":
        np.testing.assert_array_equal(ours, np.where(theirs == np.array(NEVER_WRITTEN, theirs.dtype), np.nan, theirs))
    else:
        np.testing.assert_array_equal(ours, theirs)


def without(names, attributes):
    return {name: value for name, value in attributes.items() if name not in names}


def assert_same(ours, theirs):
    assert (set(ours.coords), set(ours.data_vars)) == (set(theirs.coords), set(theirs.data_vars))
    np.testing.assert_equal(ours.attrs, theirs.attrs)
    for name, expected in theirs.variables.items():
        variable = ours.variables[name]
        assert variable.dims == expected.dims or len(set(expected.dims)) < expected.ndim, name
        assert_same_values(variable.values, expected.values)
        is_enum = "enum" in (np.dtype(expected.encoding.get("dtype")).metadata or {})
        is_decoded = expected.dtype.kind == "M" or {"scale_factor", "add_offset", "_Unsigned"} & {*expected.encoding}
        differing = IN_STORED_UNITS if is_decoded else {"flag_values", "flag_meanings"} if is_enum else set()
        np.testing.assert_equal(without(differing, variable.attrs), without(differing, expected.attrs), name)


@pytest.mark.parametrize("group", NETCDF_GROUPS)
def test_to_xarray_equals_xarray_and_can_be_saved(group):
    ndkeep.run(tolerant(group))
    files, compared = netcdf_files(group), 0
    for row in ndkeep.open("t.lance").scan():
        ours = row.to_xarray()
        name = ours.attrs.pop("source_file")
        has_groups = any("/" in text for text in [*ours.variables, *ours.attrs])
        if name in files.keys() - XARRAY_CANNOT_OPEN and not has_groups:
            print(name)
            assert_same(ours, open_with_xarray(files[name]))
            ours.to_netcdf("saved.nc")
            compared += 1
    assert compared > 0
