"""Holds an exported file against its source, with netCDF4 and xarray alone."""

import warnings

import netCDF4
import numpy as np
import xarray as xr


def _plain(value):
    """With its type, and so that NaN equals itself."""
    array = np.asarray(value)
    if array.dtype.names:
        return {name: _plain(array[name]) for name in array.dtype.names}
    if array.dtype.kind in "OU":
        return array.shape, [item if isinstance(item, str) else _plain(item) for item in array.ravel().tolist()]
    array = array.astype(array.dtype.newbyteorder("="))
    return (
        array.dtype.str,
        array.shape,
        (np.where(np.isnan(array), np.nan, array) if array.dtype.kind == "f" else array).tobytes(),
    )


def _attributes(owner):
    return {name: _plain(owner.getncattr(name)) for name in owner.ncattrs()}


def _describe(group, found):
    found[f"{group.path} attributes"] = _attributes(group)
    found[f"{group.path} dimensions"] = [
        (name, len(each), each.isunlimited()) for name, each in group.dimensions.items()
    ]
    found[f"{group.path} members"] = [list(group.groups), list(group.variables)]
    for name, variable in group.variables.items():
        own_type = getattr(variable.datatype, "name", None), getattr(variable.datatype, "enum_dict", None)
        found[f"{group.path} {name} type"] = own_type, variable.dimensions
        found[f"{group.path} {name} attributes"] = _attributes(variable)
        found[f"{group.path} {name} values"] = _plain(variable[...])
    for inner in group.groups.values():
        _describe(inner, found)
    return found


def stored(path):
    """All that netCDF4 finds in a file, undecoded."""
    with warnings.catch_warnings(action="ignore"), netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        return _describe(file, {"format": file.data_model})


def differences(source, exported):
    ours, theirs = stored(exported), stored(source)
    return [name for name in theirs | ours if ours.get(name) != theirs.get(name)]


def assert_comes_back(source, exported):
    assert differences(source, exported) == []
    with warnings.catch_warnings(action="ignore"):
        xr.testing.assert_identical(xr.load_dataset(exported), xr.load_dataset(source))


def write_granule(path, format="NETCDF4", steps=5, day=0, seed=0, width=7):
    """A file with every kind of encoding that its format allows."""
    rng = np.random.default_rng(seed)
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts({"title": "Überfahrt", "orbit": np.int16(7), "gains": np.array([1.5, 2], "f4"), "empty": ""})
        for name, size in {"time": None, "x": width, "nv": 2, "STRING8": 8, "idle": 3}.items():
            file.createDimension(name, size)

        def add(name, kind, dimensions, values, fill=None, owner=file, **attrs):
            variable = owner.createVariable(name, kind, dimensions, fill_value=fill)
            variable.set_auto_maskandscale(False)
            variable.setncatts(attrs)
            variable[...] = values

        days = 27_000 + day + np.arange(steps) / steps + rng.random(steps) / (10 * steps)
        add("time", "f8", "time", days, units="days since 1950-01-01 00:00:00 UTC", bounds="bnds", valid_min=0.0)
        add("bnds", "f8", ("time", "nv"), days[:, None] + [0, 1e-3])
        add("x", "f4", "x", np.arange(width) / 10)
        packed = np.where(rng.random((steps, width)) < 0.2, -32768, rng.integers(-300, 4500, (steps, width)))
        packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(273.15)}
        add("sst", "i2", ("time", "x"), packed, -32768, units="K", valid_range=np.array([-300, 4000], "i2"), **packing)
        add("count", "i1", ("time", "x"), rng.integers(-128, 127, (steps, width)), -1, _Unsigned="true")
        add("wind", "f4", "time", rng.choice([1.5, -999, -9999, np.nan], steps), -999, missing_value=np.float32(-9999))
        add(
            "seen", "i4", "time", rng.choice([5, 99, -1], steps), -1, units="hours since 2000-1-1", calendar="gregorian"
        )
        add("model", "f8", "time", np.arange(steps) + day * steps, units="days since 0001-01-01", calendar="360_day")
        add("flag", "S1", ("time", "x"), rng.choice([b"1", b"4", b" "], (steps, width)), b" ")
        add("platform", "S1", "STRING8", np.array(list("69012   "), "S1"), b" ")
        add("depth", "i4", (), 12)
        if format == "NETCDF4":
            add("big", "u8", "time", np.full(steps, 2**63 + 1, "u8"))
            add("note", str, "time", np.array([f"é{step}" for step in range(steps)], object))
            inner = file.createGroup("inner")
            inner.createDimension("band", 2)
            inner.createGroup("nothing")
            add("gain", "u2", ("band", "x"), 7, owner=inner, scale_factor=0.5)
            sky = file.createEnumType("u1", "sky_t", {"clear": 0, "cloudy": 1})
            add("sky", sky, "x", np.arange(width, dtype="u1") % 2)
