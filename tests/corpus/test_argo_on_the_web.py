"""The regional recipe against real profiles, which nginx serves as a data centre does."""

import gzip
import shutil
from pathlib import Path

import nginx
import pandas as pd
import xarray as xr
from corpus import PROFILES
from helpers import PROJECT, cli, rows

import ndkeep

CORE = {path.name: path for path in PROFILES.rglob("[RD]*.nc")}
HEAD = "# Title : Profile directory file\n# Project : ARGO\n# Format version : 2.0\n"
HEADER = "file,date,latitude,longitude,ocean,profiler_type,institution,date_update\n"
RECIPE = PROJECT / "recipes/argo-region.yaml"
WORLD = {"south": -90, "north": 90, "west": -180, "east": 180, "since": "1990-01-01"}


def index_row(name):
    first = xr.load_dataset(CORE[name], decode_timedelta=False).isel(N_PROF=0)
    path = f"centre/{name[1:].split('_')[0]}/profiles/{name}"
    date = pd.Timestamp(first.JULD.item())
    position = [
        None if pd.isna(value) else round(value, 3) for value in [first.LATITUDE.item(), first.LONGITUDE.item()]
    ]
    return [
        path,
        None if pd.isna(date) else f"{date:%Y%m%d%H%M%S}",
        *position,
        "A",
        846,
        "AO",
        first.DATE_UPDATE.item().decode(),
    ]


def publish(index):
    shutil.rmtree("in/dac", ignore_errors=True)
    for name, (path, *_) in index.items():
        Path("in/dac", path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(CORE[name], f"in/dac/{path}")
    lines = [",".join("" if field is None else str(field) for field in row) + "\n" for row in index.values()]
    Path("in/ar_index_global_prof.txt.gz").write_bytes(gzip.compress("".join([HEAD, HEADER, *lines]).encode()))


def test_the_table_equals_that_from_disk_and_follows_the_index(folder, monkeypatch):
    every = {name: row for name in sorted(CORE) if None not in (row := index_row(name))}
    current = [name for name in every if name[0] == "D" or f"D{name[1:]}" not in every]
    delayed = next(name for name in current if name[0] == "D" and f"R{name[1:]}" in every)
    new, withdrawn = [name for name in current if name != delayed][:2]
    index = {name: every[name] for name in [*current, f"R{delayed[1:]}"] if name not in (new, delayed)}

    with nginx.serving("in", tls=True) as server:
        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))

        def follow(table="t.lance", **box):
            publish(index)
            report = ndkeep.run(RECIPE, {"server": server.url, "table": folder / table} | WORLD | box)
            assert (report.status, report.counts.failed) == ("ok", 0)
            return report.counts, sorted(Path(request.path).name for request in server.requests())

        def assert_as_from_disk():
            shutil.rmtree("disk.lance", ignore_errors=True)
            ndkeep.run(PROJECT / "recipes/argo.yaml", {"dac": folder / "in/dac", "table": folder / "disk.lance"})
            ours, theirs = rows(), rows("disk.lance")
            for row in theirs.values():
                del row["attrs"]["kind"], row["attrs"]["direction"]
            assert ours == theirs
            details = "SELECT source.key, source.path, source.size, source.digest FROM datasets ORDER BY 1"
            assert cli("sql", "t.lance", details, "--json").stdout == cli("sql", "disk.lance", details, "--json").stdout

        counts, requests = follow()
        assert counts.added == len(index) > 50 and len(requests) == len(index) + 1
        assert_as_from_disk()
        assert follow()[1] == ["ar_index_global_prof.txt.gz"]

        del index[withdrawn], index[f"R{delayed[1:]}"]
        index |= {new: every[new], delayed: every[delayed]}
        counts, requests = follow()
        assert (counts.added, counts.replaced, counts.removed) == (1, 1, 1)
        assert [name for name in requests if name.endswith(".nc")] == sorted([new, delayed])
        assert_as_from_disk()

        follow("pacific.lance", west=100, east=-70, south=-60, since="2005-06-01")
        inside = {
            name
            for name, (_, date, north, east, *_) in index.items()
            if date >= "20050601" and north >= -60 and not -70 < east < 100
        }
        assert set(rows("pacific.lance", "--project=")) == inside and 0 < len(inside) < len(index)
