#!/usr/bin/env python3
"""What fixes, expectations and keys from content cost on Argo core profiles."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from measuring import EXECUTABLE, ndkeep, remove, summary, write_recipe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="files whose names end in a serial number, as in D123_001_0000042.nc")
parser.add_argument("--runs", type=int, default=3)
arguments = parser.parse_args()

FIXES = [
    {
        "name": "offset",
        "when": "TEMP.attrs.units = 'degree_Celsius'",
        "set": {"TEMP": "TEMP - 0.002"},
        "attributes": {"TEMP": {"units": "degC"}},
    },
    {
        "name": "deep",
        "when": "PRES.max > 1000 AND PSAL.shape[1] > 0",
        "where": "PRES > 1000",
        "set": {"PSAL": "NULL", "PSAL_QC": "4"},
    },
    {"name": "west", "when": "LONGITUDE.min < 0", "set": {"LONGITUDE": "LONGITUDE + 360"}},
    {"name": "credit", "global_attributes": {"license": "CC-BY-4.0", "comment": None}},
    {"name": "delayed", "when": "source.path LIKE 'D%'", "drop": "HISTORY_STEP", "rename": {"JULD_QC": "TIME_QC"}},
]
EXPECTATIONS = [
    {"name": "celsius", "that": "TEMP.attrs.units IN ('degC', 'degree_Celsius')"},
    {"name": "plausible", "that": "TEMP.max < 100 AND TEMP.min > -100", "severity": "warn"},
    {"name": "on-earth", "that": "abs(LATITUDE.max) <= 90 AND LONGITUDE.max <= 360", "severity": "warn"},
    {"name": "past", "that": "JULD.max < now()"},
    {"name": "argo", "that": "attrs.\"Conventions\" LIKE '%Argo%' AND PRES.shape[1] > 0"},
]
RARE_FIX = {"name": "rare", "when": "source.path LIKE '%07.nc'", "set": {"PRES": "PRES + 0.1"}}
CURATED = {"fixes": FIXES, "expect": EXPECTATIONS}
# The files are copies of a few profiles, so the name has to tell them apart.
KEYED = CURATED | {"key": "{{ values.PLATFORM_NUMBER }}-{{ values.CYCLE_NUMBER }}-{{ file.stem }}"}
KEYED["rank"] = "{{ 1 if values.DATA_MODE == 'D' else 0 }}"

with tempfile.TemporaryDirectory() as scratch:
    table = Path(scratch, "table.lance")

    def recipe(read):
        return write_recipe(Path(scratch, "recipe.yaml"), arguments.folder, table, read=read)

    def first_load(read):
        remove(table)
        return ndkeep("run", recipe(read))

    def report(label, costs, whole):
        print(f"{label:36} {summary(costs)} {summary(costs).seconds / summary(whole).seconds:7.1%}", flush=True)

    first_load({})  # Brings the files into the page cache.
    plain, curated = zip(*[(first_load({}), first_load(CURATED)) for _ in range(arguments.runs)], strict=True)
    report("plain load", plain, plain)
    report("five fixes and five expectations", curated, plain)

    print("Compared with that load:")
    report("nothing to do", [ndkeep("run", recipe(CURATED)) for _ in range(5)], curated)
    added = []
    for _ in range(arguments.runs):
        added.append(ndkeep("run", recipe(CURATED | {"fixes": [*FIXES, RARE_FIX]})))
        last = json.loads(subprocess.check_output([EXECUTABLE, "report", table, "--json"]))
        ndkeep("run", recipe(CURATED))
    report(f"a new fix for {last['steps'][0]['counts']['replaced']} files", added, curated)

    report("the load with keys from content", [first_load(KEYED)], curated)
    report("nothing to do, with those", [ndkeep("run", recipe(KEYED)) for _ in range(5)], curated)
