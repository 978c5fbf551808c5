"""What an export gives back."""

import json
import os
import shutil
from pathlib import Path

import lance
import netCDF4
import numpy as np
import pytest
import xarray as xr
from helpers import PROJECT, cli, outcomes, profile, recipe, rows, write, write_profiles
from round_trip import assert_comes_back, differences, stored, write_granule

import ndkeep

pytestmark = [
    pytest.mark.usefixtures("layout"),
    pytest.mark.filterwarnings("ignore::xarray.SerializationWarning", "ignore:Duplicate dimension"),
]
FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]


def load(**options):
    ndkeep.run(recipe(**options)).raise_for_status()
    return ndkeep.open("t.lance")


def export(table, *arguments, **options):
    report = table.export("out", *arguments, **options)
    report.raise_for_status()
    return {file.path: [warning.kind for warning in file.warnings] for file in report.steps[0].files}


@pytest.mark.parametrize("fast_read", "01")
def test_every_kind_of_netcdf_comes_back_bit_for_bit_and_loads_as_before(fast_read, monkeypatch):
    monkeypatch.setenv("NDKEEP_FAST_READ", fast_read)
    for seed, format in enumerate(FORMATS):
        write_granule(f"in/{format}.nc", format, seed=seed)
    assert export(load()) == {f"in/{format}.nc": [] for format in FORMATS}
    for format in FORMATS:
        assert_comes_back(f"in/{format}.nc", f"out/in/{format}.nc")
    ndkeep.run(recipe("out/in/*", uri="again.lance")).raise_for_status()
    assert rows("again.lance") == rows()


@pytest.mark.parametrize("seed", range(6))
def test_split_files_of_any_size_are_joined(seed):
    rng = np.random.default_rng(seed)
    steps, width = rng.choice([1, 7, 300]), rng.choice([1, 33, 2049])
    write_granule("in/a.nc", rng.choice(FORMATS), steps, seed=seed, width=width)
    split = {"time": int(rng.integers(steps // 4, steps) + 1), "x": int(rng.integers(width // 3, width) + 1)}
    job = recipe(read={"split": dict(list(split.items())[: 1 + seed % 2])})
    job["steps"].append("compact")
    ndkeep.run(job).raise_for_status()
    assert export(ndkeep.open("t.lance")) == {"in/a.nc": []}
    assert_comes_back("in/a.nc", "out/in/a.nc")


@pytest.mark.parametrize("casting", ["widen", "rescue"])
def test_a_file_keeps_its_type_in_a_column_that_another_has_changed(casting):
    kinds = {"a": np.int16(-5), "b": np.int32(70_000), "c": np.float32(0.1), "d": 0.1}
    kinds |= {"e": "text"} if casting == "rescue" else {}
    for name, value in kinds.items():
        write(xr.Dataset({"v": ("x", [value], {"limit": value})}, attrs={"mark": value}), f"in/{name}.nc")
        table = load(table={"casting": casting})
    table.compact()
    assert export(table) == {f"in/{name}.nc": [] for name in kinds}
    for name in kinds:
        assert_comes_back(f"in/{name}.nc", f"out/in/{name}.nc")


def test_undecoded_rows_come_back_and_the_recipes_attributes_stay_out():
    write_granule("in/a.nc")
    read = {"decode": {"mask_and_scale": False, "times": False}, "attributes": {"added": "by the recipe"}}
    assert export(load(read=read)) == {"in/a.nc": []}
    assert_comes_back("in/a.nc", "out/in/a.nc")


@pytest.mark.parametrize("fast_read", "01")
def test_values_that_were_never_written_come_back_so(fast_read, monkeypatch):
    monkeypatch.setenv("NDKEEP_FAST_READ", fast_read)
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("time", None)
        file.createVariable("time", "f8", "time")[:] = [1, 2, 3]
        for name, (kind, fill) in {"f": ("f4", None), "d": ("f8", np.nan), "i": ("i2", None), "j": ("i2", 7)}.items():
            file.createVariable(name, kind, "time", fill_value=fill)[0] = 1
        file["i"].missing_value = np.int16(-1)
    assert export(load()) == {"in/a.nc": []}
    assert_comes_back("in/a.nc", "out/in/a.nc")


@pytest.mark.parametrize("format", FORMATS[:3])
def test_a_fill_of_the_wrong_type_or_length_comes_back(format):
    fills = {"narrow": np.float32(99999), "twice": np.array([8.0, 9.0])}
    with netCDF4.Dataset("in/a.nc", "w", format=format) as file:
        file.createDimension("time", None)
        for name in fills:
            file.createVariable(name, "f8", "time")[:] = [1, 2, 3]
        for name, fill in fills.items():
            file[name].setncattr("NotYetFill", fill)
    Path("in/a.nc").write_bytes(Path("in/a.nc").read_bytes().replace(b"NotYetFill", b"_FillValue"))
    assert export(load()) == {"in/a.nc": []}
    assert_comes_back("in/a.nc", "out/in/a.nc")


def test_times_of_which_all_are_missing_can_be_saved():
    attrs = {"units": "days since 1950-01-01", "calendar": "gregorian"}
    write(xr.Dataset({"when": ("n", [np.nan], attrs)}), "in/a.nc")
    table = load()
    for dataset in [table.read("a.nc"), table.to_xarray("n", chunks={})]:
        dataset.to_netcdf("saved.nc")
        assert xr.load_dataset("saved.nc")["when"].isnull().all()


def test_what_a_table_cannot_hold_is_reported():
    write_granule("in/a.nc")
    with netCDF4.Dataset("in/a.nc", "a") as file:
        file.createVariable("ragged", file.createVLType("i4", "ragged_t"), "x")
    assert set(export(load())["in/a.nc"]) == {"not_as_source"}
    assert all("ragged" in name or "members" in name for name in differences("in/a.nc", "out/in/a.nc"))


def test_a_projection_brings_its_coordinates_and_a_filter_takes_split_files_whole():
    for day in range(3):
        write_granule(f"in/{day}.nc", day=day)
    table = load(read={"split": {"time": 2}})
    assert list(export(table, ["sst"], "model.values[1] = 7")) == ["in/1.nc"]
    exported, source = xr.load_dataset("out/in/1.nc"), xr.load_dataset("in/1.nc")
    xr.testing.assert_identical(exported, source[["sst", "bnds"]])
    assert stored("out/in/1.nc")["/ sst values"] == stored("in/1.nc")["/ sst values"]


def test_zarr_has_the_same_values_and_packing():
    write_granule("in/a.nc", steps=40)
    assert list(export(load(read={"split": {"time": 16}}), format="zarr")) == ["in/a.zarr"]
    ours, theirs = xr.load_dataset("out/in/a.zarr", engine="zarr", consolidated=False), xr.load_dataset("in/a.nc")
    for name in ["time", "bnds", "x", "count", "seen", "model", "depth", "big", "note", "sky"]:
        np.testing.assert_array_equal(ours[name], theirs[name], name)
    np.testing.assert_allclose(ours.sst, theirs.sst, rtol=1e-6)
    assert (ours.sst.encoding["dtype"], ours.title, ours.platform.item()) == ("int16", "Überfahrt", "69012")
    assert xr.load_dataset("out/in/a.zarr", engine="zarr", group="inner", consolidated=False).gain.max() == 3.5
    ndkeep.run(recipe("out/in/a.zarr", uri="again.lance")).raise_for_status()
    again = ndkeep.open("again.lance").read("a.zarr")
    xr.testing.assert_allclose(again, ndkeep.open("t.lance").read("a.nc"))


@pytest.mark.parametrize("format", ["netcdf", "zarr"])
def test_rows_without_a_record_get_plain_types(format):
    gaps = {"when": ("n", np.array(["2026-01-01T00:00:00.000001", "NaT"], "M8[ns]")), "v": ("n", [0.5, np.nan])}
    others = {"is_on": ("n", [True, False]), "name": ("n", ["é", ""]), "count": ("n", np.array([-32767, 3], "i2"))}
    dataset = profile(**gaps, **others, span=np.timedelta64(90, "m").astype("m8[ns]"))
    with ndkeep.create("t.lance") as writer:
        writer.write(dataset)
    [(path, warnings)] = export(ndkeep.open("t.lance"), format=format).items()
    assert (Path(path).stem, warnings) == ("dataset-1", ["no_encoding"])
    options = {"engine": "zarr", "consolidated": False} if format == "zarr" else {}
    xr.testing.assert_identical(xr.load_dataset(Path("out", path), **options), dataset)


def test_the_first_releases_rows_are_exported_beside_new_ones(folder):
    shutil.copytree(PROJECT / "tests/fixtures/format-1", folder, dirs_exist_ok=True)
    write(profile(7), "in/new.nc")
    cli("run", "recipe.yaml")
    warnings = export(ndkeep.open("table"))
    assert (warnings["in/b.nc"], warnings["in/new.nc"]) == (["no_encoding"], [])
    assert_comes_back("in/new.nc", "out/in/new.nc")
    xr.testing.assert_equal(xr.load_dataset("out/in/b.nc"), xr.load_dataset("in/b.nc"))


def test_the_record_shows_in_no_scan_and_pylance_reads_the_table(layout):
    write_granule("in/a.nc", "NETCDF3_CLASSIC")
    table = load()
    assert rows()["a.nc"]["variables"]["sst"]["attrs"].keys() == {"units", "valid_range"}
    assert not any("encoding" in name for name in [*table.variables(), *table.sql("FROM datasets").to_pandas()])
    assert b"__stats__" not in cli("scan", "t.lance", "--format=arrow", text=False).stdout
    assert len(lance.dataset("t.lance").to_table()["sst"][0]["values"]) == (35 if layout == "rows" else 0)


@pytest.mark.parametrize("split", [{}, {"time": 2}])
def test_to_xarray_has_the_encoding_and_saves_as_its_source(split):
    write_granule("in/a.nc", "NETCDF4_CLASSIC")
    ours, theirs = load(read={"split": split}).read("a.nc"), xr.load_dataset("in/a.nc")
    for name in ["time", "sst", "count", "seen", "model", "depth"]:
        for key in ["dtype", "scale_factor", "add_offset", "_FillValue", "_Unsigned", "units", "calendar"]:
            assert ours[name].encoding.get(key) == theirs[name].encoding.get(key), (name, key)
    assert ours.encoding["unlimited_dims"] == {"time"}
    ours.to_netcdf("saved.nc")
    saved, source = stored("saved.nc"), stored("in/a.nc")
    for name in ["sst", "count", "seen", "model"]:
        assert saved[f"/ {name} values"] == source[f"/ {name} values"], name
    assert saved["/ sst attributes"] == source["/ sst attributes"]


@pytest.mark.parametrize(
    "units",
    ["days since 31-JAN-2000", "weeks since 2000-01-01", "days since 2006-01-23 05:25:00 0:00", "days since 1-1-1"],
)
def test_times_that_xarray_would_misread_are_saved_as_the_same_instants(units):
    with netCDF4.Dataset("in/a.nc", "w") as file:
        file.createDimension("n", 3)
        file.createVariable("when", "i4", "n")[:2] = np.array([0, 3]) + (730_000 if units.endswith("1-1-1") else 0)
        file["when"].units = units
    ours = load().read("a.nc")
    ours.to_netcdf("in/saved.nc")
    assert np.isnat(ours["when"].values).tolist() == [False, False, True]
    xr.testing.assert_equal(load().read("saved.nc"), ours)


def test_the_report_is_that_of_a_run_and_the_manifest_names_the_version():
    write_profiles(3)
    table = load()
    done = cli("export", "t.lance", "out", "--limit=2", "--json", "--report=report.xml")
    report = json.loads(done.stdout)
    assert report["steps"][0]["counts"]["added"] == 2 and "2 added" in Path("report.xml").read_text()
    assert "writing 2 file(s)" in done.stderr
    manifest = json.loads(Path("out/.ndkeep-export.json").read_text())
    assert (manifest["version"], manifest["complete"]) == (table.version, True)
    assert outcomes(table.export("out")) == {"02.nc": "added"}
    assert sorted(os.listdir("out")) == [".ndkeep-export.json", "in"]


def test_paths_that_would_be_one_are_told_apart():
    write(profile(1), "in/a.nc")
    write(profile(2), "in/a.h5", engine="netcdf4")
    assert export(load()) == {"in/a.nc": [], "in/a~2.nc": ["not_as_source"]}
    assert_comes_back("in/a.h5", "out/in/a~2.nc")
