"""What pylance and Python's writer have put into a table is not lost."""

import json
import os

import lance
import pytest
from helpers import cli, profile, recipe, rows, save, write, write_profiles

import ndkeep

TIDY = recipe() | {"steps": ["compact", {"cleanup": {"older_than": "0s"}}]}


def names(dataset):
    return sorted(row["source_file"] for row in dataset.to_table()["__global_attrs__"].to_pylist())


@pytest.mark.parametrize("spelling", [str, os.path.abspath])
def test_cleanup_leaves_a_branch_whole(spelling):
    write_profiles(4)
    ndkeep.run(recipe(commit_every=2))
    cli("delete", "t.lance", "--filter", "__global_attrs__.source_file = '00.nc'")
    branch = lance.dataset(spelling("t.lance")).create_branch("trial")
    branch.delete("__global_attrs__.source_file = '03.nc'")
    branch.create_branch("further", ("trial", None))
    assert ndkeep.run(TIDY).steps[1].result["versions_removed"] == 2
    for name in ["trial", "further"]:
        assert names(lance.dataset("t.lance").checkout_version((name, None))) == ["01.nc", "02.nc"]
    for name in ["further", "trial"]:
        lance.dataset("t.lance").branches.delete(name)
    ndkeep.run(TIDY).raise_for_status()
    assert len(os.listdir("t.lance/data")) == 1


def test_a_tag_on_a_branch_never_stands_for_a_version_of_the_table():
    write_profiles(2)
    ndkeep.run(recipe(commit_every=1))
    table = lance.dataset(os.path.abspath("t.lance"))
    table.create_branch("trial")
    table.tags.create("vetted", ("trial", 2))
    for command in [["scan", "--version"], ["restore"], ["diff"], ["tag", "--move"], ["tag", "--remove"]]:
        assert "on the branch trial" in cli(command[0], "t.lance", *command[1:], "vetted", code=2).stderr
    assert "vetted" not in cli("history", "t.lance").stdout + cli("tag", "t.lance").stdout


def test_pylance_reads_and_moves_our_tags_and_keeps_our_checksums():
    write_profiles(3)
    ndkeep.run(recipe(commit_every=2))
    cli("tag", "t.lance", "ours", "--version=1")
    assert names(lance.dataset("t.lance", version="ours")) == ["00.nc", "01.nc"]
    table = lance.dataset("t.lance")
    table.tags.update("ours", 2)
    table.delete("__global_attrs__.source_file = '00.nc'")
    assert len(rows("t.lance", "--version=ours")) == 3
    # Only its deletion file has none.
    assert json.loads(cli("verify", "t.lance", "--json").stdout)["files_without_checksum"] == 1


def test_cleanup_frees_an_index_only_with_its_last_version():
    write_profiles(2)
    ndkeep.run(recipe())
    lance.dataset("t.lance").create_scalar_index("__global_attrs__.station", "BTREE", name="stations")
    ndkeep.open("t.lance").cleanup_old_versions("0s")
    assert lance.dataset("t.lance").count_rows("__global_attrs__.station = 'S1'") == 1
    lance.dataset("t.lance").drop_index("stations")
    ndkeep.open("t.lance").cleanup_old_versions("0s")
    assert not [name for _, _, files in os.walk("t.lance/_indices") for name in files]


def test_a_dataset_derived_from_a_stored_file_outlasts_that_files_rows():
    def derived_rows():
        return len(cli("scan", "t.lance", "--filter", "anomaly IS NOT NULL").stdout.splitlines())

    write_profiles(2)
    cli("run", save(recipe()))
    dataset = ndkeep.open("t.lance").read("00.nc")
    with ndkeep.append("t.lance") as writer:
        writer.write(dataset.assign(anomaly=dataset["TEMP"] - 1))
    cli("verify", "t.lance", "--recipe", "recipe.yaml")
    write(profile(9), "in/00.nc")
    assert str(ndkeep.run(recipe()).counts) == "1 replaced, 1 unchanged"
    assert derived_rows() == 1
    assert "--force" in cli("run", "recipe.yaml", "--rebuild", code=1).stderr
    os.remove("in/00.nc")
    assert (ndkeep.run(recipe()).counts.removed, derived_rows()) == (1, 1)
    # Now it has the key to itself, and a file with that key says what it replaces.
    write(profile(0), "in/00.nc")
    assert "replaces 1 dataset(s) from Python" in cli("run", "recipe.yaml").stdout
