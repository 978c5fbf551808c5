"""Files to load, and the executable."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import xarray as xr

PROJECT = Path(__file__).resolve().parents[2]
EXECUTABLE = os.environ["NDKEEP_EXECUTABLE"]

# What every recipe has under `table`. The fixture `layout` sets it.
TABLE_KEYS = {}


def cli(*arguments, code=0, text=True, **options):
    done = subprocess.run([EXECUTABLE, *map(str, arguments)], capture_output=True, text=text, **options)
    assert code is None or done.returncode == code, done.stdout + done.stderr
    return done


def recipe(files="in/*", step="sync", table=None, uri="t.lance", read=None, **options):
    return {
        "version": 1,
        "table": {"uri": str(uri), **TABLE_KEYS, **(table or {})},
        "read": read or {},
        "steps": [{step: {"files": files, **options}}],
    }


def save(content, path="recipe.yaml"):
    Path(path).write_text(json.dumps(content))
    return path


def outcomes(report):
    return {Path(f.path).name: f.error.kind if f.error else f.outcome for step in report.steps for f in step.files}


def rows(uri="t.lance", *arguments, **options):
    """Each row by its file's name. None may be there twice."""
    found = [json.loads(line) for line in cli("scan", uri, "--json", *arguments, **options).stdout.splitlines()]
    by_name = {row["attrs"]["source_file"]: row for row in found}
    assert len(by_name) == len(found)
    return by_name


def values(row):
    return {name: variable["values"] for name, variable in row["variables"].items()}


def profile(number=0, **extra):
    depth = np.arange(3 + number % 4) * 10.0
    return xr.Dataset(
        {
            "TEMP": ("depth", number + depth / 100, {"units": "degC"}),
            "LATITUDE": 50.0 + number,
            "LONGITUDE": 4.0,
            "TIME": np.datetime64("2026-06-01", "ns") + np.timedelta64(number, "D"),
            **extra,
        },
        coords={"depth": depth},
        attrs={"station": f"S{number}"},
    )


def write(dataset, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.to_netcdf(path, **options)


def write_profiles(count, folder="in"):
    for number in range(count):
        write(profile(number), f"{folder}/{number:02}.nc")


def wait_until(condition):
    """The test's timeout ends a wait that never does."""
    while not condition():
        time.sleep(0.02)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state != "" and "Z" not in state


def processes(word):
    """Our executables that have this word among their arguments."""
    found = subprocess.run(["pgrep", "-f", f"^{EXECUTABLE} .*{word}"], capture_output=True, text=True)
    return [int(pid) for pid in found.stdout.split()]


def inspect(path, **environment):
    """A file as it would be stored, with its warnings."""
    return json.loads(cli("inspect", path, "--json", env=os.environ | environment).stdout)


def warning_kinds(inspected):
    return [warning["kind"] for warning in inspected["warnings"]]
