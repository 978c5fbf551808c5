"""A table that the first release wrote."""

import json
import shutil
from pathlib import Path

import lance
import pytest
import zarr
from helpers import PROJECT, cli, profile, rows, values, write


@pytest.fixture(autouse=True)
def old_table(folder):
    shutil.copytree(PROJECT / "tests/fixtures/format-1", folder, dirs_exist_ok=True)


def marks(*arguments):
    return {name: values(row)["TEMP"][0] for name, row in rows("table", *arguments).items() if name.endswith(".nc")}


def verify(*arguments, code=0):
    return json.loads(cli("verify", "table", "--json", *arguments, code=code).stdout)


def test_it_opens_whole():
    assert marks() == {"a.nc": 70_000, "b.nc": 2, "c.nc": 3}
    assert marks("--version=first") == {"a.nc": 1, "b.nc": 2, "c.nc": 3}
    assert [entry["version"] for entry in json.loads(cli("history", "table", "--json").stdout)] == [1, 2, 3, 4, 5, 6]
    assert verify()["files_without_checksum"] == 8
    assert "stays at version 6" in cli("run", "recipe.yaml").stdout
    cli("restore", "table", "first")
    assert marks() == {"a.nc": 1, "b.nc": 2, "c.nc": 3}


def test_new_rows_join_the_old_ones_and_pylance_reads_both():
    write(profile(7), "in/new.nc")
    cli("run", "recipe.yaml")
    expected = rows("table")
    Path("tidy.yaml").write_text("{version: 1, table: {uri: table}, steps: [compact, cleanup: {older_than: 0s}]}")
    for _ in range(2):
        sources = lance.dataset("table").to_table()["__stats__source"].to_pylist()
        assert {source["key"] for source in sources if source["root"] and source["complete"]} == {"new.nc"}
        assert rows("table") == expected
        cli("run", "tidy.yaml")
    assert verify()["files_without_checksum"] == 0
    assert marks("--version=first") == {"a.nc": 1, "b.nc": 2, "c.nc": 3}


def test_the_upgrade_step_mends_a_misread_zip_and_the_done_list_waits_for_it():
    def done():
        cli("run", "recipe.yaml", "--done-list", "done.txt")
        return [Path(line).name for line in Path("done.txt").read_text().splitlines()]

    with zarr.storage.ZipStore("in/z.zarr.zip") as store:
        truth = zarr.open_array(store, mode="r")[:].tolist()
    assert values(rows("table")["z.zarr.zip"])["data"] != truth
    assert done() == ["a.nc", "b.nc", "c.nc"]
    assert verify("--recipe=recipe.yaml", "--repair")["repaired"] == ["z.zarr.zip"]
    assert values(rows("table")["z.zarr.zip"])["data"] == truth
    assert done() == ["a.nc", "b.nc", "c.nc", "z.zarr.zip"]


def test_sync_removes_its_rows_once_a_file_shows_whose_archive_this_is():
    Path("sync.yaml").write_text("{version: 1, root: other, table: {uri: table}, steps: [sync: {files: 'in/*'}]}")
    write(profile(7), "other/in/new.nc")
    assert "not_known_gone" in cli("run", "sync.yaml").stdout
    Path("sync.yaml").write_text("{version: 1, table: {uri: table}, steps: [sync: {files: 'in/*'}]}")
    Path("in/b.nc").unlink()
    cli("run", "sync.yaml")
    assert set(marks()) == {"a.nc", "c.nc", "new.nc"}


@pytest.mark.parametrize("victim", ["data", "_versions"])
def test_a_rebuild_mends_it(victim):
    for path in Path("table", victim).iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    cli("verify", "table", code=1)
    assert "--force" in cli("run", "recipe.yaml", "--rebuild", code=1).stderr
    cli("run", "recipe.yaml", "--rebuild", "--force")
    assert marks() == {"a.nc": 70_000, "b.nc": 2, "c.nc": 3}
