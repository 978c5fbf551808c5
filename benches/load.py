#!/usr/bin/env python3
"""Loads a folder with a default recipe, in turns with a peer, and prints medians, their ratio and peak memory."""

import argparse
import shlex
import tempfile
from pathlib import Path

from measuring import measure, ndkeep, remove, size, summary, write_recipe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--peer", type=shlex.split, help="a command, which is given the folder and a table to write")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--layout", choices=["rows", "tiles"], default="rows")
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    table = Path(scratch, "table.lance")
    recipe = write_recipe(
        Path(scratch, "recipe.yaml"), arguments.folder, {"uri": str(table), "layout": arguments.layout}
    )
    contenders = {"ndkeep": lambda: ndkeep("run", recipe)}
    if arguments.peer:
        contenders["peer"] = lambda: measure(*arguments.peer, arguments.folder, table)
    contenders["ndkeep"]()  # Brings the files into the page cache.
    costs, sizes = {name: [] for name in contenders}, {}
    for _ in range(arguments.runs):
        for name, contender in contenders.items():
            remove(table)
            costs[name].append(contender())
            sizes[name] = size(table)

sources = size(arguments.folder)
for name, runs in costs.items():
    each = ", ".join(f"{run.seconds:.2f}" for run in runs)
    print(f"{name:6} {summary(runs)}   table {sizes[name] / sources:.3f} of the sources   runs: {each}")
if arguments.peer:
    print(f"ndkeep is {summary(costs['peer']).seconds / summary(costs['ndkeep']).seconds:.1f} times as fast")
