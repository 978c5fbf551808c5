#!/usr/bin/env python3
"""What a large table of Argo core profiles costs after its first load: idle runs, small changes and queries."""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import xarray as xr
from measuring import ndkeep, remove, summary, timed, write_recipe

import ndkeep as package

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--region", default="LATITUDE.values BETWEEN 0 AND 5 AND LONGITUDE.values BETWEEN -28 AND -23")
arguments = parser.parse_args()
files = sorted(arguments.folder.glob("*.nc"))

with tempfile.TemporaryDirectory() as scratch:
    table, new, corrected = (Path(scratch, name) for name in ["table.lance", "new", "corrected"])
    steps = [{"ingest": {"files": ["*.nc", f"{new}/*"]}}, {"correct": {"files": f"{corrected}/*"}}]
    recipe = write_recipe(Path(scratch, "recipe.yaml"), arguments.folder, table, *steps)
    new.mkdir()
    corrected.mkdir()
    ndkeep("run", recipe)  # Brings the files into the page cache.
    remove(table)
    first = ndkeep("run", recipe)
    print(f"first run, {len(files)} files {first}")

    def report(label, costs, whole=first):
        print(f"{label:24} {summary(costs)} {summary(costs).seconds / whole.seconds:7.1%}")
        return summary(costs)

    def compact_a_copy():
        shutil.copytree(table, copy := Path(scratch, "copy.lance"))
        cost = ndkeep("run", write_recipe(Path(scratch, "compact.yaml"), arguments.folder, copy, "compact"))
        remove(copy)
        return cost

    report("compact, of a copy", [compact_a_copy() for _ in range(3)])
    report("nothing to do", [ndkeep("run", recipe) for _ in range(5)])

    scan = ["scan", table, "--project=PRES,TEMP", "--format=arrow"]
    opened = package.open(table)
    kept = len(list(opened.scan([], prune=arguments.region))) / len(files)

    def compare_scans():
        whole = summary([ndkeep(*scan) for _ in range(5)])
        print(f"{'scan':24} {whole}")
        report(f"pruned to {kept:.2%}", [ndkeep(*scan, "--prune", arguments.region) for _ in range(5)], whole)

    compare_scans()

    sample = files[:: len(files) // 300]
    ours = statistics.median(timed(lambda: opened.to_pandas(["PRES", "TEMP"])) for _ in range(3)) / len(files)

    def read_with_xarray(path):
        with xr.open_dataset(path, decode_timedelta=False) as dataset:
            dataset[["PRES", "TEMP"]].load()

    theirs = statistics.median(timed(lambda path=path: read_with_xarray(path)) for path in sample)
    print(f"to_pandas {ours * 1e6:.1f} us a dataset, xarray {theirs * 1e3:.1f} ms: {theirs / ours:.0f} times")

    days = []
    for day in range(3):
        for number, path in enumerate(sample[:100]):
            shutil.copyfile(path, new / f"{day}-{number}.nc")
        for path in sample[10 * day : 10 * day + 10]:
            shutil.copyfile(sample[-1], corrected / path.name)
        days.append(ndkeep("run", recipe))
    report("100 new, 10 corrected", days)

    print(f"{'compact':24}", ndkeep("run", write_recipe(recipe, arguments.folder, table, "compact")))
    compare_scans()
