#!/usr/bin/env python3
"""Kills and races commands at random, and flips bits, while a reader queries. Exits 1 if data is lost or doubled."""

import argparse
import atexit
import contextlib
import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import netCDF4
from measuring import EXECUTABLE, remove, size, write_recipe

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/python"))
import nginx

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="at least 1,000 NetCDF files that have TEMP")
parser.add_argument("--kills", type=int, default=600)
parser.add_argument("--races", type=int, default=400)
parser.add_argument("--flips", type=int, default=50)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--layout", choices=["rows", "tiles"], default="rows")
parser.add_argument("--web", action="store_true", help="take the files from nginx on loopback")
arguments = parser.parse_args()
rng, pool, tally = random.Random(arguments.seed), sorted(arguments.folder.rglob("*.nc")), Counter()
scratch = Path(tempfile.mkdtemp())
print(f"After a failure, the table stays in {scratch}", flush=True)
folder, table = scratch / "in", scratch / "table.lance"
folder.mkdir()
atexit.register((servers := contextlib.ExitStack()).close)
root = servers.enter_context(nginx.serving(folder)).url if arguments.web else folder
settings = {"uri": str(table), "layout": arguments.layout, "tile_threshold": 20, "tile_shape": {"N_LEVELS": 32}}
mirror = {"sync": {"files": "*.nc", "commit_every": 5, "max_removed": 1000}}
steps = [mirror, {"compact": {"target_fragment_size": "2MiB"}}, {"cleanup": {"older_than": "5s"}}]
RUN = ["run", scratch / "recipe.yaml"]
CLEAN = ["run", write_recipe(scratch / "clean.yaml", folder, settings, {"cleanup": {"older_than": "0s"}})]
REBUILD = ["run", scratch / "rebuild.yaml", "--rebuild"]
COUNTS = "SELECT source_file, count(*) AS n FROM points('TEMP') GROUP BY 1"
answers = scratch / "answers"
answers.mkdir()
exported = scratch / "exported"
EXPORT = ["export", table, exported]
# These are replaced but never removed, so every version has them.
lasting = {f"lasting{number}.nc" for number in range(100)}
ever_loaded, checked_exports = set(), set()
# The reader waits while a bit is flipped.
undamaged = threading.Lock()
# The only ways in which a command may give up when it meets another.
FAIR_REFUSALS = ["has been cleaned up", "a cleanup is freeing", "another writer changed", "would lose or revert"]
UNDO_REFUSALS = [*FAIR_REFUSALS, "the last copy"]


def start(*words):
    return subprocess.Popen([EXECUTABLE, *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, refusals=()):
    """Gives the output, or None if the command was killed or gave up in one of these ways."""
    output, errors = process.communicate()
    if process.returncode == -9 or (process.returncode in (1, 2) and any(words in errors for words in refusals)):
        return None
    assert process.returncode == 0, f"{process.args}\n{output[-2000:]}{errors}"
    assert "is left out" not in errors, f"a version cannot be read: {errors}"
    return output


def call(*words):
    return finish(start(*words))


def versions():
    return [entry["version"] for entry in json.loads(call("history", table, "--json"))]


def newest():
    return json.loads(call("info", table, "--brief"))["version"]


def contents(version):
    """Each dataset's temperatures, or None if a cleanup has freed the version meanwhile."""
    scan = start("scan", table, "--project=TEMP", "--json", f"--version={version}")
    output, errors = scan.communicate()
    if scan.returncode != 0:
        assert isinstance(version, int) and version not in versions(), errors
        return None
    rows = [json.loads(line) for line in output.splitlines()]
    found = {row["attrs"]["source_file"]: row["variables"]["TEMP"]["values"] for row in rows}
    assert len(found) == len(rows), "a dataset is doubled"
    assert lasting <= set(found), "a dataset is missing"
    return found


def answered(version):
    """Whether SQL could count the version's temperatures before a cleanup freed it."""
    query = start("sql", table, COUNTS, "--json", f"--version={version}")
    output, errors = query.communicate()
    if query.returncode != 0:
        assert version not in versions(), errors
    elif expected := contents(version):
        counts = {line["source_file"]: line["n"] for line in map(json.loads, output.splitlines())}
        assert counts == {name: len(values) for name, values in expected.items() if values}, "SQL and a scan differ"
    return query.returncode == 0


def fingerprint(path):
    """Of a NetCDF file's stored values."""
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        own = [variable for name, variable in file.variables.items() if name != "FIXED"]
        return hashlib.sha256(b"".join(variable[...].tobytes() for variable in own)).digest()


def change_fix():
    """Gives a tenth of the files a fix, and takes it from the others. Applied twice, it would double its amount."""
    when, amount = f"source.key LIKE '%{rng.randrange(10)}.nc'", rng.randrange(1, 4)
    fix = {
        "name": "mark",
        "why": f"Draw {rng.randrange(2)}",
        "when": when,
        "set": {"FIXED": f"coalesce(FIXED, 0) + {amount}"},
    }
    write_recipe(RUN[1], root, settings, *steps, read={"fixes": [fix]})
    write_recipe(REBUILD[1], root, settings, {"sync": {"files": "*.nc"}}, read={"fixes": [fix]})


def latest_run():
    runs = [entry["run_id"] for entry in json.loads(call("history", table, "--json")) if entry["action"] == "sync"]
    return runs[-1] if runs else "none"


def release_holds():
    while holds := json.loads(call("info", table, "--json"))["holds"]:
        call("undo", table, "--release", holds[0]["run"])


def add_file(name):
    (folder / name).write_bytes(rng.choice(pool).read_bytes())
    ever_loaded.add((name, fingerprint(folder / name)))


def check_exported():
    """Each new file must be the whole of one that has had its name."""
    for path in exported.glob("*.nc"):
        if (stamp := (path.name, path.stat().st_mtime_ns)) not in checked_exports:
            assert (path.name, fingerprint(path)) in ever_loaded, f"{path} is not whole"
            checked_exports.add(stamp)


def change_files():
    if rng.random() < 0.3:
        change_fix()
    for path in rng.sample(passing := sorted(folder.glob("passing*")), len(passing) // 5):
        path.unlink()
    for name in [*rng.sample(sorted(lasting), 5), *(f"passing{rng.randrange(10**9)}.nc" for _ in range(10))]:
        add_file(name)


def catch_up():
    """Runs the recipe to its end, and compares the table with the files."""
    release_holds()
    call(*RUN)
    assert set(contents(newest())) == {path.name for path in folder.iterdir()}
    call("verify", table, "--recipe", RUN[1])
    call(*EXPORT)
    assert all(fingerprint(exported / path.name) == fingerprint(path) for path in folder.iterdir()), (
        "an export is stale"
    )
    tally["comparisons with the sources"] += 1


class Play:
    """Draws commands, and checks what each has promised once it has ended."""

    def __init__(self):
        self.tagged = None
        self.seconds = {}

    def draw(self, kind):
        """Gives a command, and a function to call if it succeeds."""
        if kind in ("restore", "tag"):
            version = rng.choice(versions())
            expected = contents(version)
            if kind == "tag":
                self.tagged = None
                return ["tag", table, "kept", "--move", f"--version={version}"], lambda _: self.keep(expected)
            return ["restore", table, version, "--json"], lambda output: self.compare(output, expected)
        if kind == "delete":
            doomed = f"__stats__source.key LIKE 'passing{rng.randrange(1, 10)}%'"
            return ["delete", table, "--filter", doomed], lambda _: None
        if kind == "undo":
            return ["undo", table, latest_run()], lambda _: None
        if kind == "sql":
            return ["sql", table, COUNTS, "--output", answers / "counts.jsonl"], lambda _: None
        return {"run": RUN, "cleanup": CLEAN, "rebuild": REBUILD, "export": EXPORT}[kind], lambda _: None

    def keep(self, expected):
        self.tagged = expected

    def remove_tag(self):
        self.tagged = None
        finish(start("tag", table, "kept", "--remove"), ["no tag"])

    def compare(self, output, expected):
        assert contents(json.loads(output)["version"]) in (expected, None), "a restore gave other datasets"

    def check(self):
        assert contents(newest()) is not None
        assert self.tagged is None or contents("kept") == self.tagged, "the tagged version has changed"
        for path in answers.iterdir():
            assert lasting <= {json.loads(line)["source_file"] for line in path.open()}, "an output is partial"
        check_exported()

    def prepare(self, kinds):
        # Without a change, a rebuild has nothing to lose and may be swapped in.
        if "rebuild" in kinds and rng.random() < 0.5:
            call(*RUN)
        else:
            change_files()
        if "export" in kinds or "undo" in kinds:
            call(*RUN)
        if "cleanup" in kinds and len(versions()) < 3:
            call(*RUN)

    def kill(self):
        kind = rng.choice(
            ["run"] * 5 + ["cleanup"] * 3 + ["restore", "tag", "delete", "rebuild", "sql"] + ["export", "undo"] * 2
        )
        self.prepare([kind])
        command, succeeded = self.draw(kind)
        started, process = time.monotonic(), start(*command)
        if kind == "cleanup":
            wait_for_claim(process)
            time.sleep(rng.uniform(0, 0.004))
            process.kill()
        elif kind in self.seconds and rng.random() < 0.95:
            time.sleep(rng.uniform(0, self.seconds[kind]))
            process.kill()
        output = finish(process, {"rebuild": FAIR_REFUSALS, "undo": UNDO_REFUSALS}.get(kind, ()))
        if process.returncode == -9:
            tally.update(["kills", f"kills of {kind}"])
        else:
            self.seconds[kind] = time.monotonic() - started
        if output is not None:
            succeeded(output)

    def race(self):
        first = rng.choice(["run", "restore", "undo", "tag", "delete", "rebuild", "export"])
        kinds = [first, rng.choice(["run", "cleanup", "cleanup"] + ["export"] * (first == "export"))]
        rng.shuffle(kinds)
        self.prepare(kinds)
        drawn, processes = [self.draw(kind) for kind in kinds], []
        for command, _ in drawn:
            processes.append(start(*command))
            time.sleep(rng.uniform(0, 0.02))
        fair = dict.fromkeys(["restore", "tag", "rebuild", "export"], FAIR_REFUSALS) | {"undo": UNDO_REFUSALS}
        may_refuse = [fair.get(kind, ()) for kind in kinds]
        outputs = [finish(process, refusals) for process, refusals in zip(processes, may_refuse, strict=True)]
        for kind, (_, succeeded), output in zip(kinds, drawn, outputs, strict=True):
            tally[f"raced {kind}, {'refused' if output is None else 'done'}"] += 1
            if output is not None:
                succeeded(output)
        tally["races"] += 1

    def flip(self):
        catch_up()
        expected = contents(newest())
        # The newest manifest has the least name, and names its files. Killed runs leave others that nothing reads.
        manifest = min((table / "_versions").iterdir())
        files = [*(table / "data").iterdir(), *(table / "_deletions").glob("*")]
        victim = rng.choice([manifest, *(path for path in files if path.name.encode() in manifest.read_bytes())])
        sound = victim.read_bytes()
        position = rng.randrange(len(sound))
        with undamaged:
            victim.write_bytes(
                sound[:position] + bytes([sound[position] ^ 1 << rng.randrange(8)]) + sound[position + 1 :]
            )
            is_found = finish(start("verify", table), ["--repair", "damaged", "torn"]) is None
            # Only the mark in front of a manifest's checksum is covered by none.
            assert is_found or (victim == manifest and position < 16), f"byte {position} of {victim} went unnoticed"
            if is_found:
                call("verify", table, "--recipe", RUN[1], "--repair")
            assert contents(newest()) == expected
            # Earlier versions share the file.
            victim.write_bytes(sound)
        tally.update(["flips", "flips found and repaired" if is_found else "harmless flips"])


def wait_for_claim(cleanup):
    """A cleanup says that it is about to remove versions, and is then at its most delicate."""
    writers = table / "_ndkeep/writers"
    earlier = set(os.listdir(writers))
    while cleanup.poll() is None and not any(".frees" in name for name in set(os.listdir(writers)) - earlier):
        time.sleep(0.0002)


def soak():
    play = Play()
    wanted = {play.kill: "kills", play.race: "races", play.flip: "flips"}
    while any(weights := [max(0, getattr(arguments, name) - tally[name]) for name in wanted.values()]):
        rng.choices(list(wanted), weights)[0]()
        play.check()
        if rng.random() < 0.1:
            catch_up()
    catch_up()
    play.remove_tag()


def read_until(finished):
    while not finished.wait(0.2):
        with undamaged:
            tally["queries" if answered(newest()) else "queries whose version was freed"] += 1


for name in sorted(lasting):
    add_file(name)
change_fix()
call(*REBUILD)
with ThreadPoolExecutor() as threads:
    reader = threads.submit(read_until, finished := threading.Event())
    try:
        soak()
    finally:
        finished.set()
    reader.result()
call(*CLEAN)
info = json.loads(call("info", table, "--json"))
tally.update({"versions": info["version"], "stray bytes after cleanup": size(table / "data") - info["bytes"]})
remove(scratch)
print(*(f"{tally[name]} {name}" for name in sorted(tally)), sep="\n")
