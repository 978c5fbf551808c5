#!/usr/bin/env python3
"""Kills runs at random and races pairs of them, while a reader scans. Exits 1 if anything is lost or doubled."""

import argparse
import json
import random
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import EXECUTABLE, remove, size, write_recipe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="at least 1,000 NetCDF files that have TEMP")
parser.add_argument("--kills", type=int, default=200)
parser.add_argument("--races", type=int, default=50)
parser.add_argument("--seed", type=int, default=1)
arguments = parser.parse_args()
rng, pool, tally = random.Random(arguments.seed), sorted(arguments.folder.rglob("*.nc")), Counter()
scratch = Path(tempfile.mkdtemp())
print(f"After a failure, the table stays in {scratch}")
folder, table = scratch / "in", scratch / "table.lance"
folder.mkdir()
mirror = {"sync": {"files": "*.nc", "commit_every": 10, "max_removed": 1000}}
steps = [mirror, {"compact": {"target_fragment_size": "4MiB"}}, {"cleanup": {"older_than": "30s"}}]
recipe = write_recipe(scratch / "recipe.yaml", folder, table, *steps)
# These are replaced but never removed, so every version has them.
lasting = {f"lasting{number}.nc" for number in range(300)}


def call(*words):
    done = subprocess.run([EXECUTABLE, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout


def start():
    return subprocess.Popen([EXECUTABLE, "run", recipe], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def scan():
    lines = call("scan", table, "--project=TEMP", "--json").splitlines()
    names = [json.loads(line)["attrs"]["source_file"] for line in lines]
    assert len(names) == len(set(names)), "a dataset is doubled"
    assert lasting <= set(names), "a dataset is missing"
    return set(names)


def change_files():
    for path in rng.sample(passing := sorted(folder.glob("passing*")), len(passing) // 10):
        path.unlink()
    for name in [*rng.sample(sorted(lasting), 10), *(f"passing{rng.randrange(10**9)}.nc" for _ in range(20))]:
        (folder / name).write_bytes(rng.choice(pool).read_bytes())


def check():
    assert scan() == {path.name for path in folder.iterdir()}
    call("verify", table, "--recipe", recipe)
    tally["comparisons with the sources"] += 1


def read_until(finished):
    while not finished.is_set():
        scan()
        tally["scans"] += 1


def soak():
    while tally["kills"] < arguments.kills:
        change_files()
        started = time.monotonic()
        call("run", recipe)
        length = time.monotonic() - started
        check()
        for _ in range(min(10, arguments.kills - tally["kills"])):
            change_files()
            run = start()
            time.sleep(rng.uniform(0, length))
            run.kill()
            output = run.communicate()[0]
            assert run.returncode in (0, -9), output
            tally["kills" if run.returncode else "runs that ended before their kill"] += 1
    for _ in range(arguments.races):
        change_files()
        runs = [start(), time.sleep(rng.uniform(0, 0.1)) or start()]
        for run in runs:
            output = run.communicate()[0]
            assert run.returncode == 0, output
        tally["races"] += 1
        check()


for name in sorted(lasting):
    (folder / name).write_bytes(rng.choice(pool).read_bytes())
call("run", recipe)
with ThreadPoolExecutor() as threads:
    reader = threads.submit(read_until, finished := threading.Event())
    try:
        soak()
    finally:
        finished.set()
    reader.result()
    call("run", write_recipe(recipe, folder, table, {"cleanup": {"older_than": "0s"}}))
    info = json.loads(call("info", table, "--json"))
    tally.update({"versions": info["version"], "stray bytes after cleanup": size(table / "data") - info["bytes"]})
remove(scratch)
print(*(f"{count} {name}" for name, count in tally.items()), sep="\n")
