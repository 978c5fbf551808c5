"""Odd names in a bucket, and damage and races in a table there."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import zarr
from helpers import EXECUTABLE, PROJECT, cli, profile, recipe, rows, save, wait_until, write, write_profiles
from s3 import proxy

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")


def from_bucket(bucket, files, options=None, **settings):
    return recipe(files, **settings) | {"root": bucket.uri, "storage_options": options or bucket.options()}


def into_bucket(bucket, name="t.lance", options=None, **settings):
    return recipe(uri=f"{bucket.uri}/{name}", table={"storage_options": options or bucket.options()}, **settings)


def test_a_table_uri_is_taken_whole_or_refused_and_nothing_beside_it_is_removed(bucket):
    write_profiles(1)
    bucket.put("one/notes.txt", b"unrelated")
    for name in ["one#2/t.lance", "one?2/t.lance", "one\t/t.lance"]:
        cli("run", save(into_bucket(bucket, name)), "--rebuild", code=2)
        cli("info", f"{bucket.uri}/{name}", env=bucket.environment(), code=2)
    for name in ["one%232/t.lance", "one 2/t.lance", "one"]:
        for arguments in [[], ["--rebuild"]]:
            cli("run", save(into_bucket(bucket, name)), *arguments)
        assert list(rows(f"{bucket.uri}/{name}", env=bucket.environment())) == ["00.nc"]
    assert {key.split("/")[0] for key in bucket.contents()} == {"one", "one#2", "one 2"}
    assert bucket.contents()["one/notes.txt"] == b"unrelated"


@pytest.mark.parametrize("name", ["a#b/t.lance", "a?b/t.lance", "a%20b/t.lance", "a b/t.lance"])
def test_a_path_on_a_disk_is_taken_whole(name):
    write_profiles(1)
    job = recipe(uri=name)
    job["steps"].append({"cleanup": {"older_than": "0s"}})
    for arguments in [[], ["--rebuild"]]:
        cli("run", save(job), *arguments)
    assert list(rows(name)) == ["00.nc"]
    assert set(os.listdir()) == {"in", "recipe.yaml", name.split("/")[0]}


@pytest.mark.parametrize("files", ["data/**/*.nc", "data/*/*.nc"])
def test_an_odd_key_fails_if_it_is_asked_for_and_hides_no_other(bucket, files):
    write_profiles(6)
    bucket.upload("in", "data/a")
    bucket.put("data/z/last.nc", Path("in/00.nc").read_bytes())
    for key in ["data//x.txt", "data/a//x.txt", "data/a/02.nc\t.txt", "data/a/03\t.nc", "data/logs//old.txt"]:
        bucket.put(key, b"x")
    report = ndkeep.run(from_bucket(bucket, files))
    assert str(report.counts) == "7 added, 1 failed"
    assert [file.path for file in report.steps[0].files if file.error] == ["data/a/03\t.nc"]


@pytest.mark.parametrize("files", ["data/**/*", "data/*/*"])
def test_a_folder_marker_is_no_file_but_an_empty_object_is(bucket, files):
    for key in ["data/", "data/2026/", "data/2026/01/", "data/2026/empty.nc"]:
        bucket.put(key, b"")
    report = ndkeep.run(from_bucket(bucket, files))
    assert [(file.path, file.outcome) for file in report.steps[0].files] == [("data/2026/empty.nc", "failed")]


def test_a_slow_digest_does_not_count_against_the_timeout(bucket):
    group = zarr.create_group("a.zarr")
    group.create_array("wanted", data=np.arange(3))
    group.create_array("bulk", data=np.arange(1, 61), chunks=(1,))
    bucket.upload("a.zarr", "in/a.zarr")
    with proxy(bucket, lambda _, path: time.sleep(0.1) if "/bulk/c/" in path else None) as slow:
        report = ndkeep.run(from_bucket(bucket, "in/*", slow.options, read={"drop": "bulk", "timeout": "5s"}))
    assert str(report.counts) == "1 added"


def test_a_store_that_a_plugin_keeps_fails_once_its_file_is_closed(bucket):
    os.mkdir("plugins")
    include, source = PROJECT / "plugins/api/include", PROJECT / "tests/fixtures/keeper.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-I", include, source, "-o", "plugins/keeper.so"], check=True)
    for name in "ab":
        bucket.put(f"in/{name}.zarr/zarr.json", b"{}")
    cli("run", save(from_bucket(bucket, "in/*")), "--plugin-dir=plugins", "--jobs=1")
    assert {name: row["attrs"]["kept"] for name, row in rows().items()} == {"a.zarr": 0, "b.zarr": 1}


def test_a_damaged_table_is_repaired(bucket):
    write_profiles(4)
    uri, job = f"{bucket.uri}/t.lance", save(into_bucket(bucket, commit_every=2))
    cli("run", job)
    truth, objects = rows(uri, env=bucket.environment()), bucket.contents()
    for prefix in ["t.lance/data/", "t.lance/_versions/"]:
        key = min(key for key in objects if key.startswith(prefix))
        bucket.put(key, objects[key][:99] + bytes([objects[key][99] ^ 1]) + objects[key][100:])
    cli("verify", uri, "--recipe", job, code=1)
    result = json.loads(cli("verify", uri, "--recipe", job, "--repair", "--json").stdout)
    assert (len(result["mended"]), result["repaired"]) == (1, ["00.nc", "01.nc"])
    assert rows(uri, env=bucket.environment()) == truth


@pytest.mark.parametrize(("first", "stage"), [("restore", "manifest-written"), ("cleanup", "versions-claimed")])
def test_a_restore_and_a_cleanup_meet_without_a_lock(bucket, first, stage, folder):
    uri, settings = f"{bucket.uri}/t.lance", bucket.environment()
    for number in range(2):
        write(profile(number), "in/a.nc")
        ndkeep.run(into_bucket(bucket))
    save(into_bucket(bucket) | {"steps": [{"cleanup": {"older_than": "0s"}}]})
    commands = {"restore": ["restore", uri, "1"], "cleanup": ["run", "recipe.yaml"]}
    pause = {"NDKEEP_PAUSE": f"{stage}:{folder}/paused"}
    with subprocess.Popen([EXECUTABLE, *commands.pop(first)], env=settings | pause) as held:
        wait_until(Path("paused").exists)
        second = cli(*commands.popitem()[1], env=settings, code=None)
        os.remove("paused")
    assert (held.returncode, second.returncode) == (0, 0 if first == "restore" else 1)
    cli("run", "recipe.yaml")
    assert rows(uri, env=settings)["a.nc"]["attrs"]["station"] == ("S0" if first == "restore" else "S1")
    assert len([key for key in bucket.contents() if "/data/" in key or "/writers/" in key]) == 1
