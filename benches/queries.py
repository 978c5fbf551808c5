#!/usr/bin/env python3
"""Times four questions on a compacted table of Argo profiles, beside DuckDB on a Parquet file of the same points."""

import argparse
import statistics
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
from measuring import ndkeep, summary, timed, write_recipe

import ndkeep as package

QUESTIONS = {
    "surface map": "SELECT floor(LATITUDE) AS y, floor(LONGITUDE) AS x, avg(TEMP) AS temp FROM points "
    "WHERE PRES <= 10 AND TEMP_QC = '1' GROUP BY y, x ORDER BY y, x",
    "mean profile": "SELECT floor(PRES / 64) AS layer, avg(TEMP) AS temp, avg(PSAL) AS salt FROM points "
    "WHERE PRES IS NOT NULL GROUP BY layer ORDER BY layer",
    "one region": "SELECT count(TEMP) AS n, avg(TEMP) AS temp FROM points "
    "WHERE LATITUDE BETWEEN 40 AND 50 AND LONGITUDE BETWEEN -40 AND -20",
    "last report": "SELECT PLATFORM_NUMBER, max(JULD) AS latest FROM points GROUP BY 1 ORDER BY 1",
}
ALL_POINTS = "SELECT PLATFORM_NUMBER, JULD, LATITUDE, LONGITUDE, PRES, TEMP, PSAL, TEMP_QC FROM points"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="Argo core profiles")
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    table, ours, theirs = (Path(scratch, name) for name in ["table.lance", "ours.parquet", "theirs.parquet"])
    steps = [{"ingest": {"files": "**/*.nc"}}, "compact"]
    ndkeep("run", write_recipe(Path(scratch, "recipe.yaml"), arguments.folder, table, *steps))
    print(f"{'all points to Parquet':22}", ndkeep("sql", table, ALL_POINTS, "--output", ours))
    duckdb.read_parquet(str(ours)).write_parquet(str(theirs), compression="zstd")

    def ask_ndkeep(query):
        return package.open(table).sql(query).to_pandas()

    def ask_duckdb(query):
        return duckdb.connect().sql(query.replace("FROM points", f"FROM '{theirs}'")).df()

    def seconds(query):
        """The two take turns, so that a slow spell of the machine meets both."""
        pairs = [(timed(lambda: ask_ndkeep(query)), timed(lambda: ask_duckdb(query))) for _ in range(21)]
        return map(statistics.median, zip(*pairs, strict=True))

    for name, query in QUESTIONS.items():
        pd.testing.assert_frame_equal(ask_ndkeep(query), ask_duckdb(query), check_dtype=False)
        own, peer = seconds(query)
        shell = summary([ndkeep("sql", table, query) for _ in range(7)])
        print(f"{name:22} {shell}   from Python {own:.3f} s, DuckDB {peer:.3f} s, ratio {own / peer:.2f}")
