"""How datasets make a cube: a test for each row of the table in docs/cubes.md."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import profile, recipe, write

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")


def grid(days, name="sst", mark=0.0, lat=(0.1, 0.2), **others):
    days = np.atleast_1d(days)
    values = mark + days[:, None] + np.arange(len(lat)) / 8
    coords = {"time": pd.Timestamp("2026-01-01") + pd.to_timedelta(days, "D"), "lat": np.array(lat, "f4")}
    return xr.Dataset({name: (("time", "lat"), values, {"units": "K"}), **others}, coords).astype(float)


def load(read=None, **files):
    for name, dataset in files.items():
        write(dataset, f"in/{name}.nc")
    ndkeep.run(recipe(read=read, table={"casting": "rescue"})).raise_for_status()
    return ndkeep.open("t.lance")


def assert_equal(cube, expected):
    xr.testing.assert_equal(cube.drop_vars("source_file"), expected)


def refusal(table, dim="time"):
    """The message, after checking that it names both files, and that its filter helps."""
    with pytest.raises(ndkeep.NdkeepError) as raised:
        table.to_xarray(dim)
    message = str(raised.value)
    assert "a.nc" in message and "b.nc" in message
    filter = ast.literal_eval(re.search(r"filter=(.*)$", message)[1])
    assert len(set(table.to_xarray(dim, filter=filter).source_file.values)) == 1
    return message


def test_a_coordinate_gives_the_order():
    cube = load(a=grid([4, 5]), b=grid([0]), c=grid([1, 2, 3]), empty=grid(np.arange(0))).to_xarray("time")
    assert_equal(cube, grid(range(6)))
    assert list(cube.source_file.values) == ["b.nc", *["c.nc"] * 3, *["a.nc"] * 2]


def test_a_falling_coordinate_keeps_falling():
    assert_equal(load(a=grid([1, 0]), b=grid([3, 2])).to_xarray("time"), grid([3, 2, 1, 0]))


def test_a_scalar_coordinate_gives_the_order_and_becomes_a_dimension():
    files = {name: grid(day, land=("lat", [0, 1])).isel(time=0) for name, day in {"a": 2, "b": 0, "c": 1}.items()}
    assert_equal(load(**files).to_xarray("time"), xr.concat(files.values(), "time", data_vars="all").sortby("time"))


def test_a_missing_time_stays_in_its_file_and_a_file_without_any_comes_last():
    cube = load(a=grid([np.nan]), b=grid([2, np.nan, 3]), c=grid([1])).to_xarray("time")
    np.testing.assert_array_equal(cube.sst[:, 0], [1, 2, np.nan, 3, np.nan])
    assert list(cube.source_file.values) == ["c.nc", "b.nc", "b.nc", "b.nc", "a.nc"]


@pytest.mark.parametrize("dim", ["N_PROF", "new"])
def test_without_a_coordinate_keys_give_the_order_and_dimensions_are_padded(dim):
    def cast(values):
        dataset = xr.Dataset({"n": ("level", np.array(values, "i2")), "qc": ("level", list(map(str, values)))})
        return dataset if dim == "new" else dataset.expand_dims(dim)

    load(b=cast([1, 2, 3]))
    cube = load(a=cast([4])).to_xarray(dim)
    np.testing.assert_array_equal(cube.n, [[4, np.nan, np.nan], [1, 2, 3]])
    assert cube.n.dims == (dim, "level") and cube.qc.fillna("-").values.tolist() == [["4", "-", "-"], ["1", "2", "3"]]


def test_an_overlap_is_refused_unless_told_what_to_do():
    table = load(b=grid([0, 1, 2], mark=100), a=grid([2, 3]))
    assert "overlap in time" in refusal(table)
    for overlap, expected in {"first": [2], "last": [102], "keep": [2, 102]}.items():
        cube = table.to_xarray("time", overlap=overlap)
        assert cube.sst[:, 0].values.tolist() == [100, 101, *expected, 3]
        assert list(cube.source_file.values) == ["b.nc" if value >= 100 else "a.nc" for value in cube.sst[:, 0]]


def test_files_that_interleave_overlap_too():
    table = load(a=grid([0, 2, 2, 4]), b=grid([1, 3]))
    assert "overlap in time" in refusal(table)
    assert_equal(table.to_xarray("time", overlap="first"), grid([0, 1, 2, 2, 3, 4]))


def test_texts_overlap_only_where_they_are_equal():
    def stations(*names):
        return xr.Dataset({"v": ("station", [ord(name) for name in names])}, {"station": list(names)})

    assert_equal(load(a=stations("a", "z"), b=stations("m")).to_xarray("station"), stations("a", "m", "z"))
    with pytest.raises(ndkeep.NdkeepError, match=r"b\.nc and c\.nc overlap"):
        load(c=stations("m")).to_xarray("station")


def test_different_variables_for_the_same_steps_are_merged():
    shared = {"ps": ("time", [7.0, 8.0])}
    files = {"a": grid([0, 1], "tas", **shared), "b": grid([0, 1], "pr", 50, **shared), "c": grid([2], "pr", 50)}
    table = load(**files, mask=xr.Dataset({"land": ("lat", [0, 1])}, {"lat": grid(0).lat}))
    expected = xr.merge([*files.values(), xr.load_dataset("in/mask.nc")], join="outer", compat="no_conflicts")
    assert_equal(table.to_xarray("time"), expected)
    assert_equal(table.to_xarray("time", "pr", "pr IS NOT NULL"), expected[["pr"]])
    assert_equal(table.to_xarray("time", "pr"), expected[["pr"]])


def test_merged_files_must_agree_on_what_both_have():
    table = load(a=grid([0], "tas", ps=("time", [7.0])), b=grid([0], "pr", ps=("time", [8.0])))
    assert "their ps differs" in refusal(table)
    cube = table.to_xarray("time", overlap="last")
    assert (cube.ps.item(), cube.tas[0, 0].item()) == (8, 0)


def test_a_variable_that_a_dataset_lacks_is_missing_there():
    extra = {"n": ("time", [3]), "name": ("time", ["x"]), "seen": grid(9).time.variable, "height": 2}
    cube = load(a=grid([0]).assign(extra), b=grid([1])).to_xarray("time")
    for name in extra:
        assert cube[name].isnull().values.tolist() == [False, True], name


@pytest.mark.parametrize(("lat", "words"), [((0.1, 0.3), "value 2 is 0.2 in"), ((0.1,), "lat has 2 values in")])
def test_other_coordinates_must_agree(lat, words):
    table = load(a=grid([0]), b=grid([1], lat=lat))
    assert words in refusal(table)
    assert table.to_xarray("time", drop_variables="lat").sst.shape == (2, 2)


def test_units_must_agree():
    warm = grid([1])
    warm.sst.attrs["units"] = "de'g {0}"
    assert "sst has the units 'K' in" in refusal(load(a=grid([0]), b=warm))


def test_values_that_are_still_packed_must_be_packed_alike():
    files = {"a": grid([0]), "b": grid([1])}
    for scale, dataset in zip([0.5, 0.25], files.values(), strict=True):
        dataset.sst.encoding = {"dtype": "i2", "scale_factor": scale, "_FillValue": -1}
    assert "scale_factor = 0.25" in refusal(load({"decode": {"mask_and_scale": False}}, **files))


@pytest.mark.parametrize("attribute", ["units", "flag_meanings"])
def test_a_doubt_about_the_meaning_gives_a_warning(attribute):
    one, other = {"units": [{"units": "K"}, {}], "flag_meanings": [{attribute: "good bad"}, {attribute: "bad good"}]}[
        attribute
    ]
    table = load(a=grid([0]).assign(v=("time", [0], one)), b=grid([1]).assign(v=("time", [1], other)))
    with pytest.warns(ndkeep.NdkeepWarning, match=f"a.nc and b.nc do not give v the same {attribute}"):
        table.to_xarray("time")


def test_saving_changes_no_value_where_the_files_had_no_fill():
    extra = {"packed": ("time", np.array([255], "u1"), {"scale_factor": 0.5}), "on": ("time", [False])}
    extra |= {
        "byte": ("time", np.array([-127], "i1")),
        "unsigned": ("time", np.array([-2], "i1"), {"_Unsigned": "true"}),
    }
    table = load(a=grid([0]).assign(extra), b=grid([1]))
    for dataset in [table.to_xarray("time"), table.to_xarray("time", filter="byte IS NOT NULL"), table.read("a.nc")]:
        dataset.to_netcdf("saved.nc")
        assert [dataset[name][0].item() for name in extra] == [127.5, 0, -127, 254]
        xr.testing.assert_equal(xr.load_dataset("saved.nc"), dataset)


def test_saved_bounds_have_the_units_of_their_times():
    table = load(a=model([1], "days since 2000-01-01", "standard"), b=model([1], "hours since 2001-01-01", "standard"))
    table.to_xarray("time").to_netcdf("saved.nc")
    saved = xr.load_dataset("saved.nc", decode_times=False)
    assert "units" not in saved.bnds.attrs and saved.bnds[:, 0].values.tolist() == saved.time.values.tolist()


def model(days, units, calendar):
    attrs = {"units": units, "calendar": calendar, "bounds": "bnds"}
    return xr.Dataset(
        {"v": ("time", days), "bnds": (("time", "nv"), np.c_[days, days] + [0, 1])}, {"time": ("time", days, attrs)}
    )


@pytest.mark.parametrize("other", ["360_day", "standard"])
def test_calendars_must_agree(other):
    table = load(a=model([0], "days since 2000-01-01", "noleap"), b=model([9], "days since 2000-01-01", other))
    assert "noleap calendar" in refusal(table)


def test_model_times_may_count_from_different_dates():
    table = load(
        a=model([0, 59], "days since 2004-01-01", "noleap"), b=model([400], "days since 2000-01-01", "365_day")
    )
    expected = xr.concat([xr.load_dataset("in/b.nc"), xr.load_dataset("in/a.nc")], "time")
    assert_equal(cube := table.to_xarray("time"), expected)
    cube.to_netcdf("saved.nc")
    assert_equal(xr.load_dataset("saved.nc"), expected)


def test_text_and_numbers_do_not_mix():
    table = load(a=grid([0]).assign(qc=("time", [1])), b=grid([1]).assign(qc=("time", ["A"])))
    assert "qc holds numbers in" in refusal(table)


def test_a_variable_that_differs_between_files_gains_the_dimension():
    files = {"a": grid([0, 1], lon=4.0, depth=9.0, gap=np.nan), "b": grid([2], lon=4.5, depth=9.0, gap=np.nan)}
    cube = load(**{name: dataset.set_coords("lon") for name, dataset in files.items()}).to_xarray("time")
    assert (cube.coords["lon"].values.tolist(), cube.depth.dims, cube.gap.dims) == ([4, 4, 4.5], (), ())


def test_only_attributes_and_packing_on_which_all_agree_are_kept():
    files = {name: grid([day], v=("time", [day])).assign_attrs(title="T", day=day) for day, name in enumerate("ab")}
    for day, dataset in enumerate(files.values()):
        dataset.sst.attrs["peak"] = day
        dataset.sst.encoding = {"dtype": "i2", "scale_factor": 0.125, "_FillValue": -1}
        dataset.v.encoding = {"dtype": "i1", "add_offset": 1000.0 * day, "_FillValue": -1}
        dataset.v.values += 1000 * day
    cube = load(**files).to_xarray("time")
    assert (cube.attrs, cube.sst.attrs, cube.sst.encoding["scale_factor"]) == ({"title": "T"}, {"units": "K"}, 0.125)
    cube.to_netcdf("saved.nc")
    assert_equal(xr.load_dataset("saved.nc"), xr.concat(files.values(), "time"))


def test_types_hold_the_values_of_all_datasets():
    def one(day, number, time):
        return grid([day]).assign(n=("time", [number]), on=("time", [True]), when=("time", np.array([time], "M8[us]")))

    cube = load(a=one(0, np.int8(-3), "2000-01-01"), b=one(1, np.uint16(60_000), "2547-08-01")).to_xarray("time")
    assert (cube.n.values.tolist(), cube.n.dtype.kind, cube.on.dtype) == ([-3, 60_000], "i", bool)
    assert str(cube.when.values[1]).startswith("2547-08-01")


def test_rows_from_the_writer_make_a_cube():
    parts = [profile(0, on=True, span=np.timedelta64(5, "s")), profile(4, on=False, span=np.timedelta64(6, "s"))]
    with ndkeep.create("t.lance", stats=False) as writer:
        for part in reversed(parts):
            writer.write(part)
    expected = xr.concat([part.set_coords("TIME") for part in parts], "TIME", data_vars="all")
    assert_equal(ndkeep.open("t.lance").to_xarray("TIME"), expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dim": "sst"}, "concat_dim='time'"),
        ({"dim": "Time"}, "concat_dim='time'"),
        ({"dim": "time", "project": ["ssst"]}, "sst"),
        ({"dim": "time", "filter": "lat.values[1] > 9"}, "no dataset is chosen"),
        ({"dim": "time", "overlap": "newest"}, '"first", "last" or "keep"'),
        ({"dim": None}, "concat_dim="),
    ],
)
def test_a_wrong_argument_gets_its_remedy(options, words):
    with pytest.raises(ndkeep.NdkeepError, match=words):
        load(a=grid([0]), b=grid([1])).to_xarray(**options)
