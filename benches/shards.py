#!/usr/bin/env python3
"""Starts 2, 8 and 32 shards together on a new table, and counts the commits that had to be tried again."""

import argparse
import json
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from measuring import EXECUTABLE, write_recipe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--under", help="where to make the tables, such as s3://bucket/bench; they are left there")
parser.add_argument("--commit-every", type=int, default=50)
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    for count in [2, 8, 32]:
        table = f"{arguments.under or scratch}/{uuid.uuid4().hex}.lance"
        step = {"ingest": {"files": "**/*", "commit_every": arguments.commit_every}}
        recipe = write_recipe(Path(scratch, "recipe.yaml"), arguments.folder, table, step)
        command, started = [EXECUTABLE, "run", recipe, "--json", "--jobs=1"], time.monotonic()
        shards = [
            subprocess.Popen(
                [*command, f"--shard={number + 1}/{count}"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            for number in range(count)
        ]
        reports = [json.loads(shard.communicate()[0]) for shard in shards]
        seconds, versions = time.monotonic() - started, max(report["version_after"] for report in reports)
        assert all(report["status"] == "ok" for report in reports), [report["error"] for report in reports]
        retries = [report["commit_retries"] for report in reports]
        print(
            f"{count:2} shards: {versions} versions in {seconds:.1f} s, {sum(retries)} retries, "
            f"{sum(retries) / versions:.2f} a version, at most {max(retries)} in one shard"
        )
