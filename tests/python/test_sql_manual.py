"""Runs the queries of docs/sql.md, and the first screen of the README."""

import re
import shlex

import numpy as np
import xarray as xr
from helpers import PROJECT, cli, recipe, write

import ndkeep


def argo_profile(number):
    pressure = np.arange(5, 300, 20, dtype="f4")
    temperature = 20 + number - np.maximum(pressure - 50, 0) / 20
    temperature[-1] = 50 if number == 3 else temperature[-1]
    levels = {
        "PRES": pressure,
        "TEMP": temperature,
        "TEMP_ADJUSTED": temperature + 1,
        "TEMP_QC": np.where(temperature > 40, b"4", b"1"),
    }
    profile = {
        "PLATFORM_NUMBER": f"690000{number % 2}",
        "DATA_MODE": "RD"[number % 2],
        "JULD": np.datetime64("2026-05-21", "ns") + np.timedelta64(10 * number, "D"),
        "LATITUDE": 45.5 + number,
        "LONGITUDE": -30.5,
    }
    dataset = xr.Dataset(
        {name: (("N_PROF", "N_LEVELS"), [values]) for name, values in levels.items()}
        | {name: ("N_PROF", [value]) for name, value in profile.items()},
        attrs={"institution": "CORIOLIS"},
    )
    dataset.TEMP.attrs["units"] = "degree_Celsius"
    return dataset


def write_floats(folder):
    for number in range(4):
        write(argo_profile(number), f"{folder}/R{number}.nc")


def test_the_ten_queries():
    write_floats("in")
    ndkeep.run(recipe()).raise_for_status()
    [block] = re.findall(r"```sql\n(.*?)```", (PROJECT / "docs/sql.md").read_text(), re.DOTALL)
    table = ndkeep.open("t.lance")
    answers = [table.sql(query).to_pandas() for query in block.split("\n\n")]
    surface, box, layers, months, last, bad, mixed, anomalies, impossible, senders = answers
    assert sorted(surface.temp) == [20, 21, 22, 23]
    assert box.groupby("source_file").size().to_dict() == {"R2.nc": 15, "R3.nc": 14}
    assert list(layers.n) == [12, 8, 12, 8, 12, 8]
    assert list(months.temp) == [16.25, 18.25]
    assert sorted(last.LATITUDE) == [47.5, 48.5]
    assert list(bad.percent_bad) == [100 / 30, 0]
    assert list(mixed.mixed_layer) == [65] * 4
    assert sorted(anomalies.anomaly) == [-1.5, -0.5, 0.5, 1.5]
    assert impossible.values.tolist() == [["in/R3.nc", 12.25, 50]]
    assert senders.values[0, :3].tolist() == ["CORIOLIS", "degree_Celsius", 4]


def test_the_readme_goes_from_a_folder_to_an_answer():
    write_floats("profiles")
    block = re.findall(r"```sh\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[0]
    for command in re.split(r"^ndkeep ", block, flags=re.MULTILINE)[1:]:
        printed = cli(*shlex.split(command, comments=True)).stdout
    assert [line.split() for line in printed.splitlines()[1:]] == [[f"{45 + n}.0", f"{20 + n}.0"] for n in range(4)]
