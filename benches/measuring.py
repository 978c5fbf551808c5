"""Times whole processes. NDKEEP_EXECUTABLE names the build to measure; the default is the one on PATH."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

EXECUTABLE = os.environ.get("NDKEEP_EXECUTABLE", "ndkeep")

# A child starts with the peak memory of its parent, so a small process in between does the measuring.
_METER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Cost:
    seconds: float
    peak_mib: float  # Of the largest process.

    def __str__(self) -> str:
        return f"{self.seconds:8.3f} s {self.peak_mib:6.0f} MiB"


def measure(*command: object) -> Cost:
    done = subprocess.run([sys.executable, "-c", _METER, *map(str, command)], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command} ended with {done.returncode}\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def ndkeep(*arguments: object) -> Cost:
    return measure(EXECUTABLE, *arguments)


def summary(costs: list[Cost]) -> Cost:
    """The median time and the highest peak."""
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_mib for cost in costs))


def write_recipe(path: Path, root: Path | str, table: object, *steps: object, **more: object) -> Path:
    settings = table if isinstance(table, dict) else {"uri": str(table)}
    place = str(root.resolve()) if isinstance(root, Path) else root
    recipe = {"version": 1, "root": place, "table": settings, **more}
    path.write_text(json.dumps(recipe | {"steps": steps or [{"ingest": {"files": "**/*"}}]}))
    return path


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file() and "_ndkeep" not in path.parts)


def timed(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
