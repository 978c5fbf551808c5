"""Writes random files with other libraries, loads them, and compares the table with the arrays that were written.

    python benches/differential --cases 10000

A case depends only on its number, so `--first N --cases 1 --keep FOLDER` gives a failing one to look at.
NDKEEP_EXECUTABLE names the build; the default is the one on PATH.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
from files import WRITERS

EXECUTABLE = os.environ.get("NDKEEP_EXECUTABLE", "ndkeep")
CASES_PER_TABLE = 200


def ndkeep(*arguments, **environment):
    done = subprocess.run([EXECUTABLE, *map(str, arguments)], capture_output=True, env=os.environ | environment)
    if done.returncode != 0:
        sys.exit(done.stderr.decode())
    return done.stdout


def difference(stored, expected):
    """How one variable of a row differs from what was written, if it does."""
    if (shape := tuple(stored["dim_sizes"].as_py())) != expected.shape:
        return f"has the shape {shape}, not {expected.shape}"
    got = stored["values"].values
    wanted = pa.array(np.ravel(expected.data), mask=np.ma.getmaskarray(expected).ravel())
    if got.cast(wanted.type).equals(wanted) and (got.type == wanted.type or expected.dtype == object):
        return None
    pairs = enumerate(zip(got, wanted, strict=True))
    first = next((at for at, (ours, theirs) in pairs if not ours.equals(theirs)), 0)
    return f"has {got[first]!r} at {first}, not {wanted[first]!r}"


def load(folder, fast_read):
    """The report of each file, and its variables by their real names."""
    recipe = {"version": 1, "table": {"uri": "t.lance", "casting": "exact"}}
    recipe["steps"] = [{"ingest": {"files": "in/*", "allowed_failures": "100%"}}]
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    report = json.loads(ndkeep("run", folder / "recipe.yaml", "--json", NDKEEP_FAST_READ=fast_read))
    rows = {}
    if (folder / "t.lance").exists():
        table = pa.ipc.open_stream(ndkeep("scan", folder / "t.lance", "--format", "arrow")).read_all()
        names = [(field.metadata or {}).get(b"ndkeep:name", field.name.encode()).decode() for field in table.schema]
        for at in range(len(table)):
            row = {name: column[at] for name, column in zip(names, table.columns, strict=True) if column[at].is_valid}
            rows[row.pop("__global_attrs__")["source_file"].as_py()] = row
    return {file["key"]: file for file in report["steps"][0]["files"]}, rows


def differences(folder, numbers):
    (folder / "in").mkdir(parents=True)
    written = {}
    for number in numbers:
        path, expected = WRITERS[number % len(WRITERS)](np.random.default_rng(number), folder / "in" / str(number))
        written[path.name] = expected
    # Every other table is read without the fast readers.
    reports, rows = load(folder, "10"[numbers[0] // CASES_PER_TABLE % 2])
    for file, variables in written.items():
        # Drawing 65535 in a file that declares no fill is a reason for this warning.
        said = [warning for warning in reports[file].get("warnings", []) if warning["kind"] != "doubtful_fill"]
        if said or rows.get(file, {}).keys() != variables.keys():
            yield f"{file} has {list(rows.get(file, []))}, and its report is {reports[file]}"
            continue
        for name, expected in variables.items():
            if found := difference(rows[file][name], expected):
                yield f"{file}: {name} {found}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="leave the files and tables in this folder")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    numbers, count = range(options.first, options.first + options.cases), 0
    for start in range(0, len(numbers), CASES_PER_TABLE):
        with tempfile.TemporaryDirectory() as temporary:
            folder = (options.keep or Path(temporary)) / str(numbers[start])
            for line in differences(folder, numbers[start : start + CASES_PER_TABLE]):
                print(line, flush=True)
                count += 1
    print(f"{len(numbers)} files, {count} differences")
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main())
