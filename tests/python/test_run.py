import json
import os
from datetime import timedelta
from pathlib import Path

import h5py
import jsonschema
import numpy as np
import pytest
import xarray as xr
import yaml
from helpers import PROJECT, cli, outcomes, profile, recipe, rows, save, values, write, write_profiles

import ndkeep

EXAMPLES = PROJECT / "recipes"


def test_a_report_is_typed_and_raises_on_request():
    write_profiles(2)
    Path("in/bad.nc").touch()
    job = recipe("{{ folder }}/*", min_age=timedelta(0)) | {"vars": {"folder": "elsewhere"}}
    assert ndkeep.plan(job, {"folder": Path("in")}, read=True).counts == ndkeep.Counts(added=2, failed=1)
    assert not Path("t.lance").exists()
    report = ndkeep.run(job, vars={"folder": "in"})
    assert report.failures[["path", "kind"]].values.tolist() == [["in/bad.nc", "unknown_format"]]
    with pytest.raises(ndkeep.RunError, match="the file is empty"):
        report.raise_for_status()
    assert "does not exist" in ndkeep.run(job).error.message


def test_a_wrong_recipe_raises():
    with pytest.raises(ndkeep.UsageError, match="did you mean `optional`"):
        ndkeep.run(save(recipe(optionl=True)))


def test_the_schema_takes_the_examples_and_refuses_mistakes():
    validator = jsonschema.Draft7Validator(json.loads(cli("schema").stdout))
    validator.check_schema(validator.schema)
    for path in EXAMPLES.iterdir():
        validator.validate(yaml.safe_load(path.read_text()))
    assert validator.is_valid(recipe(commit_every="{{ n }}"))
    assert not any(map(validator.is_valid, [recipe(optionl=True), recipe(step="load"), recipe(optional="maybe")]))


def run_example(name, **variables):
    report = ndkeep.run(EXAMPLES / name, variables or {"data": Path.cwd()})
    report.raise_for_status()
    return report


def test_the_daily_example():
    write_profiles(2, "archive")
    write(profile(9), "incoming/corrected/00.nc")
    assert str(run_example("daily.yaml").counts) == "2 added, 1 replaced"
    assert rows("profiles.lance")["00.nc"]["attrs"]["station"] == "S9"


def test_the_argo_example(folder):
    for name in ["R1_001", "D1_001", "R1_001D", "BR1_001", "SR1_001", "SD1_001", "1_meta"]:
        write(profile(), f"dac/aoml/1/profiles/{name}.nc")
    for kind, names in [({}, ["D1_001.nc", "R1_001D.nc"]), ({"kind": "synthetic"}, ["SD1_001.nc"])]:
        run_example("argo.yaml", dac=folder / "dac", table=folder / f"{len(names)}.lance", **kind)
        assert list(rows(f"{len(names)}.lance")) == names
    run_example("argo.yaml", dac=folder / "dac", table=folder / "t.lance", kind="all")
    assert {name: (row["attrs"]["kind"], row["attrs"]["direction"]) for name, row in rows().items()} == {
        "D1_001.nc": ("core", "ascending"),
        "R1_001D.nc": ("core", "descending"),
        "BR1_001.nc": ("bgc", "ascending"),
        "SD1_001.nc": ("synthetic", "ascending"),
    }


def test_the_gridded_example():
    for name in ["old", "new"]:
        write(xr.Dataset({"sst": ("time", np.arange(50.0))}, {"time": np.arange(50)}), f"output/{name}.nc")
    os.utime("output/old.nc", (0, 0))
    assert outcomes(run_example("gridded-series.yaml")) == {"old.nc": "added", "new.nc": "waiting"}
    assert [row.to_xarray().sizes["time"] for row in ndkeep.open("grids.lance").scan()] == [24, 24, 2]


def test_the_calendars_example():
    for calendar in ["standard", "noleap", "360_day"]:
        times = xr.date_range("2000-02-28", periods=3, calendar=calendar)
        write(xr.Dataset(coords={"time": times}), f"models/{calendar}/tas.nc")
    run_example("mixed-calendars.yaml")
    datasets = [row.to_xarray() for row in ndkeep.open("models.lance").scan()]
    days = {dataset.attrs["model"]: list(dataset.time.dt.day) for dataset in datasets}
    assert days == {"standard": [28, 29, 1], "noleap": [28, 1, 2], "360_day": [28, 29, 30]}


def test_the_hdf5_and_zarr_example():
    Path("scans").mkdir()
    with h5py.File("scans/a.h5", "w") as file:
        file["entry/counts"], file["calibration/dark"] = [1], [2]
    profile().to_zarr("stores/b.zarr", consolidated=False)
    run_example("hdf5-and-zarr.yaml")
    found = rows("instruments.lance")
    assert (values(found["a.h5"]), values(found["b.zarr"])["LATITUDE"]) == ({"entry/counts": [1]}, [50])


def test_the_log_reaches_stderr_and_a_step_has_its_times(monkeypatch, capsys):
    write_profiles(6)
    monkeypatch.setenv("NDKEEP_LOG", "debug")
    [step] = ndkeep.run(recipe()).steps
    assert "in/05.nc: read by netcdf" in capsys.readouterr().err
    assert len(step.slowest_files) == 5
    assert step.seconds > max(step.slowest_files.values())
