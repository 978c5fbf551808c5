#!/usr/bin/env python3
"""Loading from nginx on loopback beside loading from disk: at once, with a delay, and by a large index."""

import argparse
import gzip
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from measuring import ndkeep, remove, summary, write_recipe

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/python"))
import nginx

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="50,000 files that are older than a minute")
parser.add_argument("--files", type=int, default=5000, help="how many of them to load for the first two")
parser.add_argument("--index-rows", type=int, default=3_000_000)
parser.add_argument("--runs", type=int, default=3)
arguments = parser.parse_args()

DELAY, CONNECTIONS = 0.05, 8
ECHO_MODULE = "load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;"
DELAYED = f"location ~ ^/slow(/.*)$ {{ echo_sleep {DELAY}; echo_exec $1; }}"


def write_index(path, names):
    """In Argo's format. Only the named files are in the Atlantic north of 40 degrees."""
    draw = random.Random(1)

    def row(name, ocean, north):
        date = time.strftime("%Y%m%d%H%M%S", time.gmtime(draw.randrange(10**9, 18 * 10**8)))
        position = f"{north:.3f},{draw.uniform(-180, 180):.3f}" if north > 40 or draw.random() > 0.01 else ","
        return f"{name},{date},{position},{ocean},846,AO,20260301{draw.randrange(24):02}0000\n"

    rows = [row(name, "A", draw.uniform(41, 80)) for name in names]
    for number in range(arguments.index_rows - len(rows)):
        platform = 1_900_000 + number // 150
        name = f"coriolis/{platform}/profiles/R{platform}_{number % 150:03}.nc"
        rows.append(row(name, draw.choice("API"), draw.uniform(-70, 40)))
    with gzip.open(path, "wt", compresslevel=6) as index:
        index.write("# Title : Profiles\nfile,date,latitude,longitude,ocean,profiler_type,institution,date_update\n")
        index.writelines(sorted(rows))


with tempfile.TemporaryDirectory() as name:
    scratch, files = Path(name), sorted(arguments.folder.resolve().glob("*.nc"))
    table, served = scratch / "table.lance", scratch / "served"
    (served / "some").mkdir(parents=True)
    (served / "all").symlink_to(arguments.folder.resolve())
    for path in files[:: len(files) // arguments.files][: arguments.files]:
        (served / "some" / path.name).symlink_to(path)

    def run(root, **listing):
        return ndkeep("run", write_recipe(scratch / "recipe.yaml", root, table, {"sync": listing or {"files": "*"}}))

    def first_load(root, **listing):
        remove(table)
        return run(root, **listing)

    def report(label, costs, remark=""):
        print(f"{label:28} {summary(costs)}  {remark}", flush=True)

    def times(costs, others):
        return f"{summary(costs).seconds / summary(others).seconds:.2f} times the disk's"

    with (
        nginx.serving(served, more=DELAYED, modules=ECHO_MODULE) as plain,
        nginx.serving(served, tls=True) as secure,
    ):
        os.environ["SSL_CERT_FILE"] = str(secure.certificate)
        roots = [served / "some", f"{plain.url}/some", f"{secure.url}/some"]
        first_load(roots[0])  # Brings the files into the page cache.
        disk, *from_web = zip(*[[first_load(root) for root in roots] for _ in range(arguments.runs)], strict=True)
        report("from disk", disk)
        for label, costs in zip(["from nginx", "from nginx with TLS"], from_web, strict=True):
            report(label, costs, times(costs, disk))

        slow = first_load(f"{plain.url}/slow/some")
        allowed = arguments.files * DELAY / CONNECTIONS
        report("with 50 ms before each reply", [slow], f"{allowed / slow.seconds:.0%} of what 8 connections allow")

        first_load(served / "all")
        idle = [run(served / "all") for _ in range(5)]
        report("nothing to do, from disk", idle)
        write_index(served / "index.txt.gz", [path.name for path in files])
        index = {"uri": f"{plain.url}/index.txt.gz", "path": "file", "version": "date_update"}
        index["where"] = "ocean = 'A' AND latitude > 40"
        report("the first load by the index", [first_load(f"{plain.url}/all", index=index)])
        plain.requests()
        by_index = [run(f"{plain.url}/all", index=index) for _ in range(5)]
        report(
            "nothing to do, by the index", by_index, f"{times(by_index, idle)}, {len(plain.requests()) / 5} requests"
        )
