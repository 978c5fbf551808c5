"""Zarr stores on the web, which are read in place."""

import json
import os
from pathlib import Path

import nginx
import numpy as np
import pytest
import web
import xarray as xr
import zarr
from helpers import cli, rows, values
from web import counts, failures, run, web_recipe

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
KINDS = {
    "v2": (2, {}),
    "nested": (2, {"chunk_key_encoding": {"name": "v2", "separator": "/"}}),
    "v3": (3, {}),
    "shards": (3, {"shards": (4, 6)}),
}


def make_store(kind, path="in/sea level.zarr", **options):
    """One chunk is absent, since it has only fill."""
    height = np.arange(30.0).reshape(5, 6)
    height[:2, :3] = np.nan
    version, encoding = KINDS[kind]
    dataset = xr.Dataset({"height": (("y", "x"), height), "level": 3}, attrs={"missing": float("nan")})
    dataset.to_zarr(path, zarr_format=version, encoding={"height": {"chunks": (2, 3), **encoding}}, **options)
    for file in Path(path).rglob("*"):
        web.age(file)


def assert_as_from_disk():
    run(web_recipe("in", "*.zarr", uri="disk.lance"))
    assert rows() == rows("disk.lance")
    digest = "SELECT source.digest, source.size FROM datasets"
    assert cli("sql", "t.lance", digest).stdout == cli("sql", "disk.lance", digest).stdout


@pytest.mark.parametrize("kind", KINDS)
def test_a_store_gives_the_row_from_disk_and_a_changed_chunk_shows(kind):
    make_store(kind)
    with nginx.serving("in") as server:
        job = web_recipe(server.url, "**/*")
        assert counts(run(job)) == {"added": 1}
        assert "206" in {request.status for request in server.requests()}
        assert counts(run(job)) == {"unchanged": 1}
        assert_as_from_disk()
        zarr.open_array("in/sea level.zarr/height", mode="r+")[0, 0] = 7
        assert counts(run(job)) == {"replaced": 1}
        assert_as_from_disk()


def test_a_server_without_pages_ranges_validators_or_head_will_do(server):
    make_store("shards")
    server.has_pages, server.validators = False, []
    server.fault = lambda request: request.method == "HEAD" and web.reply(405)
    options = {"headers": {"X-Key": "a-private-key"}, "allow_http": True}
    run(web_recipe(server.url, "sea level.zarr", options))
    assert all(request.headers["x-key"] == "a-private-key" for request in server.requests())
    assert_as_from_disk()


def test_chunks_that_the_consolidated_metadata_would_miss_are_found(server):
    make_store("nested")
    array = zarr.open_array("in/sea level.zarr/height", mode="r+")
    array.resize((7, 6))
    array[6] = 99
    own = Path("in/sea level.zarr/height/.zarray")
    own.write_text(json.dumps({k: v for k, v in json.loads(own.read_text()).items() if k != "dimension_separator"}))
    run(web_recipe(server.url, "*.zarr"))
    assert values(rows()["sea level.zarr"])["height"][-1] == 99
    assert_as_from_disk()


@pytest.mark.parametrize("fault", [web.reply(403), web.reply(500), web.login])
def test_a_chunk_that_cannot_be_fetched_never_reads_as_fill(server, fault):
    make_store("v2")
    server.spoil("height/1.1", fault)
    assert failures(run(web_recipe(server.url, "*.zarr"), code=3))["sea level.zarr"]["kind"] == "unreadable"


def test_a_store_is_known_by_its_page_too_and_fails_without_consolidated_metadata(server):
    make_store("v3", "in/known")
    make_store("v3", "in/plain.zarr", consolidated=False)
    report = run(web_recipe(server.url, "*"), code=3)
    assert "consolidated metadata" in failures(report)["plain.zarr"]["message"] and list(rows()) == ["known"]
    os.rename("in/known", "in/known.zarr")
    assert "zarr" in cli("inspect", f"{server.url}/known.zarr/").stdout
