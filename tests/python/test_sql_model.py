"""Random queries on random tables. The right answer is DuckDB's on a plain broadcast of the files."""

import json
import random
import re

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from helpers import cli, recipe, write

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")

START = np.datetime64("2026-01-01", "us")
NUMBERS = ["LAT", "TEMP", "PSAL", "COUNT", "BITS", "HEIGHT", "z"]
TYPES = dict.fromkeys(NUMBERS, pa.float64()) | {"BITS": pa.int64(), "QC": pa.string(), "TIME": pa.timestamp("us")}


def dataset(rng, number, sizes):
    """Values are multiples of a quarter, so that sums are exact in any order and type."""
    centre = rng.integers(-20, 20)

    def numbers(dims, kind):
        values = (centre + rng.integers(-8, 8, [sizes[name] for name in dims]) / 4).astype(kind)
        return dims, np.where(rng.random(values.shape) < rng.choice([0, 0, 0.2, 1]), np.nan, values).astype(kind)

    shape = (sizes["p"], sizes["z"])
    times = START + rng.integers(0, 48, sizes["p"]).astype("m8[h]") + np.timedelta64(centre + 20, "D")
    variables = {
        "LAT": numbers(["p"], "f8"),
        "TIME": ("p", times),
        "z": ("z", np.arange(sizes["z"]) / 4),
        "HEIGHT": numbers([], "f4"),
        "PSAL": numbers(["z", "p"], "f4"),
        "QC": (["p", "z"], rng.choice(np.array([b"1", b"2", b"4"][: rng.integers(1, 4)]), shape)),
        "BITS": (["p", "z"], rng.integers(0, 8, shape, dtype="i2")),
        "TEMP": numbers(["p", "z"], "f4"),
        "COUNT": (["p", "z"], rng.integers(-20, 20, shape)),
    }
    # The second file widens one column. It gives another a sibling, because of an integer in the first.
    if number == 0:
        variables["COUNT"] = (["p", "z"], np.full(shape, 2**60 + 1))
    if number % 3 == 1:
        variables["COUNT"] = numbers(["p", "z"], "f8")
        variables["BITS"] = (["p", "z"], rng.integers(0, 8, shape, dtype="i4") + 70_000)
    kept = {name: each for name, each in variables.items() if number < 2 or rng.random() < 0.75}
    attributes = {"cruise": str(rng.choice(["a", "b"]))} if number < 2 or rng.random() < 0.8 else {}
    return xr.Dataset(kept | {"spanning": (["p", "z"], np.zeros(shape, "i1"))}, attrs=attributes)


def make_table(rng, large_sizes, *, stats, split, compact):
    sizes = [{"p": 2, "z": 3}] * 2 + [{"p": rng.integers(0, 6), "z": rng.integers(0, 90)} for _ in range(28)]
    sizes[9:9] = [{"p": p, "z": z} for p, z in large_sizes]
    files = {f"{number:02}.nc": dataset(rng, number, each) for number, each in enumerate(sizes)}
    for name, content in files.items():
        write(content, f"in/{name}")
    job = recipe(table={"casting": "rescue", "stats": stats}, read={"split": split} if split else None, commit_every=7)
    job["steps"] += ["compact"] * compact
    ndkeep.run(job).raise_for_status()
    for name in ["00.nc", "17.nc", "18.nc"]:
        cli("delete", "t.lance", "--filter", f"__global_attrs__.source_file = '{name}'")
        del files[name]
    assert re.findall(r"COUNT +(\w+)", cli("info", "t.lance").stdout) == ["int64", "float64"]
    return files


def plain_points(files, names):
    parts = []
    for file_name, content in files.items():
        present = {name: content.variables[name] for name in names if name in content.variables}
        if not present:
            continue
        sizes = {dim: content.sizes[dim] for dim in "pz" if any(dim in each.dims for each in present.values())}
        count = int(np.prod(list(sizes.values())))
        present["p"] = xr.Variable("p", np.arange(sizes["p"])) if "p" in sizes else None
        columns = {
            "source_file": pa.repeat(file_name, count),
            "cruise": pa.repeat(pa.scalar(content.attrs.get("cruise"), pa.string()), count),
        }
        for name, kind in ({name: TYPES[name] for name in names} | {"p": pa.int64()}).items():
            if (variable := present.get(name)) is None:
                columns[name] = pa.nulls(count, kind)
            else:
                columns[name] = pa.array(variable.set_dims(sizes).values.ravel(), from_pandas=True).cast(kind)
        parts.append(pa.table(columns))
    return pa.concat_tables(parts)


def comparison(rng):
    name, other = rng.sample(NUMBERS, 2)
    number, sign = rng.randint(-90, 90) / 4, rng.choice(["<", "<=", "=", "<>", ">=", ">"])
    perhaps_not = rng.choice(["", "NOT"])
    day = f"TIMESTAMP '{START.astype('M8[D]') + rng.randint(0, 42)}'"
    return rng.choice(
        [
            f"{name} {sign} {number}",
            f"{number} {sign} {name}",
            f"{name} {sign} {int(number)}",
            f"{name} {perhaps_not} BETWEEN {number} AND {number + rng.randint(0, 15)}",
            f"{name} {perhaps_not} IN ({number}, {number + 1}, {number + 2.5}, 0, {rng.choice(['3', 'NULL'])})",
            f"{rng.choice(list(TYPES))} IS {perhaps_not} NULL",
            f"{name} {sign} {other}",
            f"floor({name} / 4.0) {sign} {int(number / 4)}",
            f"coalesce({name}, {number}) {sign} 0",
            f"({name} IS {perhaps_not} DISTINCT FROM {number})",
            f"(({name} {sign} {number}) IS {perhaps_not} {rng.choice(['TRUE', 'FALSE'])})",
            f"CASE WHEN {name} > 0 THEN {other} ELSE 1 END {sign} {number}",
            f"QC {sign} '{rng.choice('1234')}'",
            f"QC {perhaps_not} IN ('1', '2')",
            f"(BITS & {rng.choice([1, 2, 4])}) = 0",
            f"TIME {sign} {day}",
            f"TIME + INTERVAL '3 days' {sign} {day}",
            f"attrs.cruise {sign} 'a'",
            f"attrs.cruise IS {perhaps_not} NULL",
            f"source_file {sign} '{rng.randint(0, 30):02}.nc'",
        ]
    )


def condition(rng, depth=2):
    if depth == 0 or rng.random() < 0.3:
        return comparison(rng)
    left, right = condition(rng, depth - 1), condition(rng, depth - 1)
    return rng.choice([f"({left} AND {right})", f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])


def query(rng, may_list):
    name, other = rng.sample(NUMBERS, 2)
    where = f"FROM points WHERE {condition(rng)}"
    if may_list and rng.random() < 0.3:
        return f"SELECT source_file, p, LAT, {name} AS a, {rng.choice(list(TYPES))} AS b {where}"
    group = rng.choice(
        ["source_file", "attrs.cruise", "QC", f"floor({other} / 8.0)", "date_trunc('day', TIME)", "'all'"]
    )
    aggregates = f"count(*) AS n, count({name}) AS a, sum({name}) AS b, min({name}) AS c, max({other}) AS d"
    return f"SELECT {group} AS g, {aggregates} {where} GROUP BY 1"


def in_order(table):
    frame = table.to_pandas()
    for name in frame.columns:
        kind = table.schema.field(name).type
        if pa.types.is_decimal(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind):
            frame[name] = frame[name].astype("f8")
        elif pa.types.is_temporal(kind):
            frame[name] = frame[name].astype("M8[us]")
    return frame.sort_values(list(frame.columns), ignore_index=True)


CASES = {
    "fragments": ([(3, 12_000)], 60, {"stats": True, "split": None, "compact": False}),
    "split and compacted": ([(700, 9)], 60, {"stats": True, "split": {"p": 2}, "compact": True}),
    "split twice, without stats": ([(5, 700)], 40, {"stats": False, "split": {"p": 3, "z": 40}, "compact": False}),
    "several pages and blocks": ([(300, 2_000), (900, 700)], 10, {"stats": True, "split": None, "compact": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_points_are_those_of_a_plain_broadcast(case):
    large_sizes, count, options = CASES[case]
    seed = list(CASES).index(case)
    files = make_table(np.random.default_rng(seed), large_sizes, **options)
    table, rng, answered = ndkeep.open("t.lance"), random.Random(seed), 0
    for _ in range(count):
        text = query(rng, may_list=count > 10)
        points = plain_points(files, [name for name in TYPES if re.search(rf"\b{name}\b", text)])
        expected = duckdb.from_arrow(points).query("points", text.replace("attrs.cruise", "cruise")).to_arrow_table()
        pd.testing.assert_frame_equal(
            in_order(pa.table(table.sql(text))), in_order(expected), check_dtype=False, check_exact=True, obj=text
        )
        answered += len(expected) > 0
    assert answered > count / 2


@pytest.mark.parametrize("stats", [True, False])
def test_datasets_sum_up_each_file(stats):
    files = make_table(np.random.default_rng(9), [], stats=stats, split={"p": 2, "z": 40}, compact=False)
    answer = cli("sql", "t.lance", "SELECT source_file, attrs.cruise, TEMP, PSAL, COUNT, LAT FROM datasets", "--json")
    lines = [json.loads(line) for line in answer.stdout.splitlines()]
    assert sorted(line["source_file"] for line in lines) == list(files)
    for line in lines:
        content = files[line["source_file"]]
        assert line["attrs.cruise"] == content.attrs.get("cruise")
        for name in ["TEMP", "PSAL", "COUNT", "LAT"]:
            if name not in content:
                assert line[name] is None
                continue
            values = pd.Series(content[name].values.ravel()).dropna()
            expected = [values.min(), values.max()] if len(values) else [None, None]
            assert [line[name]["min"], line[name]["max"]] == expected
            assert (line[name]["shape"], line[name]["dims"]) == (list(content[name].shape), list(content[name].dims))
