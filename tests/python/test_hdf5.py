from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import outcomes, recipe, rows, values

import ndkeep


def load(**read):
    report = ndkeep.run(recipe(read=read))
    report.raise_for_status()
    return rows()["a.h5"], " ".join(warning.message for warning in report.steps[0].files[0].warnings)


def test_every_numeric_type_in_both_byte_orders():
    kinds = [
        order + kind for order in "<>" for kind in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
    ]
    with h5py.File("in/a.h5", "w", userblock_size=1024) as file:
        for kind in kinds:
            file.create_dataset(kind, data=np.array([1, 100], kind), compression="lzf", fletcher32=True)
            file[kind].attrs["same"] = np.array(100, kind)
        file["flags"] = [True, False]
        file["complex"] = np.array([1 + 2j], "c8")
    row, _ = load()
    assert values(row) == {kind: [1, 100] for kind in kinds} | {
        "flags": [True, False],
        "complex/r": [1],
        "complex/i": [2],
    }
    assert [row["variables"][kind]["attrs"] for kind in kinds] == [{"same": 100}] * len(kinds)
    dataset = ndkeep.open("t.lance").read("a.h5")
    assert [str(dataset[name].dtype) for name in [">f2", "flags", ">u8"]] == ["float32", "bool", "uint64"]


def test_strings_enums_and_compounds():
    record = np.dtype([("id", ">i2"), ("name", "S4"), ("at", [("x", "f4")]), ("pair", "u1", (2,))])
    with h5py.File("in/a.h5", "w") as file:
        file["fixed"] = np.array([b"ab", b"c"], "S5")
        file["varying"] = np.array(["é", ""], h5py.string_dtype())
        file["sky"] = np.array([2, 0], h5py.enum_dtype({"clear": 0, "cloudy": 2}, "u1"))
        file["g/records"] = np.array([(1, b"one", (0.5,), (1, 2)), (2, b"two", (1.5,), (3, 4))], record)
        file["g"].attrs["names"] = ["a", "b"]
    row, _ = load()
    assert values(row) == {
        "fixed": ["ab", "c"],
        "varying": ["é", ""],
        "sky": [2, 0],
        "g/records/id": [1, 2],
        "g/records/name": ["one", "two"],
        "g/records/at/x": [0.5, 1.5],
        "g/records/pair": [1, 2, 3, 4],
    }
    assert row["variables"]["sky"]["attrs"] == {"flag_values": [0, 2], "flag_meanings": "clear cloudy"}
    assert row["attrs"]["g/names"] == ["a", "b"]


def test_dimension_scales_name_dimensions():
    with h5py.File("in/a.h5", "w") as file:
        file["time"], file["data"] = [1, 2], np.zeros((2, 3, 3))
        file["time"].make_scale()
        file["data"].dims[0].attach_scale(file["time"])
    row, warnings = load()
    assert (row["variables"]["data"]["dims"], warnings) == (["time", "dim_3", "dim_3_2"], "")


def test_no_other_file_is_read_and_links_do_not_loop():
    with h5py.File("other.h5", "w") as other:
        other["private"] = [42]
    Path("raw").write_bytes(b"\x2a")
    layout = h5py.VirtualLayout((1,), "i8")
    layout[:] = h5py.VirtualSource(Path("other.h5").absolute(), "private", (1,))
    with h5py.File("in/a.h5", "w") as file:
        file["g/x"] = [1]
        file["alias"], file["g/up"], file["dangling"] = map(h5py.SoftLink, ["/g/x", "/", "/nowhere"])
        file["linked"] = h5py.ExternalLink(Path("other.h5").absolute(), "private")
        file["outside"] = h5py.ExternalLink(Path("other.h5").absolute(), "/")
        file["indirect"] = h5py.SoftLink("/outside/private")
        file.create_dataset("stored", (1,), "u1", external=[(Path("raw").absolute(), 0, 1)])
        file.create_virtual_dataset("virtual", layout)
    row, warnings = load()
    assert values(row) == {"alias": [1], "g/x": [1]}
    for name in ["g/up", "dangling", "linked", "indirect", "stored", "virtual"]:
        assert f"{name} is left out" in warnings


@pytest.mark.parametrize("route", ["link", "storage"])
def test_a_netcdf_name_opens_no_way_to_another_file(route):
    Path("raw").write_bytes(b"\x2a")
    with h5py.File("other.h5", "w") as other:
        other["private"] = [42]
    with h5py.File("in/a.nc", "w") as file:
        if route == "link":
            file["x"] = h5py.ExternalLink(Path("other.h5").absolute(), "private")
        else:
            file.create_dataset("x", (1,), "u1", external=[(Path("raw").absolute(), 0, 1)])
    assert outcomes(ndkeep.run(recipe())) == {"a.nc": "unsupported"}


def test_a_missing_filter_is_named_and_its_variable_can_be_dropped():
    with h5py.File("in/a.h5", "w") as file:
        file["x"] = [1]
        packed = file.create_dataset("packed", (1,), "u1", compression=401, allow_unknown_filter=True)
        packed.id.write_direct_chunk((0,), b"????")
    report = ndkeep.run(recipe())
    assert outcomes(report) == {"a.h5": "unsupported"}
    assert "401" in report.failures.message[0]
    assert values(load(drop="packed")[0]) == {"x": [1]}


def test_what_libnetcdf_misreads_or_skips_is_read_as_hdf5():
    with h5py.File("in/a.h5", "w") as file:
        file["names"], file["name"] = np.array([b"ALPHA", b"BETA", b"GAMMA"]), np.bytes_(b"DELTA")
        file["long"] = np.array([1.5, 2.5], np.longdouble)
        file.attrs["checked"] = True
        file["names"].attrs.update(gain=1 + 2j, units="m")
    row, _ = load(format="netcdf")
    assert values(row) == {"names": ["ALPHA", "BETA", "GAMMA"], "name": ["DELTA"], "long": [1.5, 2.5]}
    assert row["attrs"]["checked"] is True
    assert row["variables"]["names"]["attrs"] == {"gain/r": 1, "gain/i": 2, "units": "m"}
