"""Fragments that are large enough for `compact` to copy their pages. pylance and SQL must read what results."""

import os
import shutil
import subprocess
from pathlib import Path

import lance
import numpy as np
import pytest
import xarray as xr
from helpers import EXECUTABLE, cli, save, wait_until

import ndkeep

# Text counts for more than numbers, so two rows of this length are too much to be joined with a neighbour's.
LENGTH = 400_000
NOISE = np.random.default_rng(1).random(LENGTH).astype("f4")


def dataset(name, *, values=NOISE, flags="14", **attributes):
    variables = {
        "v": ("cell", values, attributes),
        "flag": ("other", np.resize(np.array(list(flags)), LENGTH)),
        "scalar": len(name),
    }
    return xr.Dataset(variables, attrs={"source_file": name, "history": name * 100})


NEIGHBOURS = {
    "alike": lambda name: dataset(name),
    "with gaps": lambda name: dataset(name, values=np.where(NOISE < 0.1, np.nan, NOISE)),
    "constant": lambda name: dataset(name, values=np.ones(LENGTH, "f4"), flags="1"),
    "all missing": lambda name: dataset(name, values=np.full(LENGTH, np.nan, "f4")),
    "empty": lambda name: dataset(name, values=NOISE[:0]),
    "with an attribute": lambda name: dataset(name, units="m", range=[1, 2]),
    "without the variable": lambda name: dataset(name).drop_vars("v"),
    "with another variable": lambda name: dataset(name).assign(extra=("cell", NOISE, {"units": "s"})),
    "of a wider type": lambda name: dataset(name, values=NOISE.astype("f8") / 3),
}


def store(fragments, uri="t.lance", **options):
    for number, datasets in enumerate(fragments):
        with (ndkeep.append if number else ndkeep.create)(uri, **options) as writer:
            for each in datasets:
                writer.write(each)


def assert_compaction_changes_no_row():
    question = "SELECT source_file, count(v), min(v), max(v) FROM points GROUP BY 1 ORDER BY 1"
    answer = cli("sql", "t.lance", question).stdout
    table = ndkeep.open("t.lance")
    before = [row.to_xarray() for row in table.scan()]
    files = set(Path("t.lance/data").iterdir())
    assert table.compact()["fragments_added"] == 1

    assert len(set(Path("t.lance/data").iterdir()) - files) == 1
    assert cli("sql", "t.lance", question).stdout == answer
    for row, expected in zip(ndkeep.open("t.lance").scan(), before, strict=True):
        xr.testing.assert_identical(row.to_xarray(), expected)
    for row, expected in zip(lance.dataset("t.lance").to_table()["v"], before, strict=True):
        assert row.is_valid == ("v" in expected)
        if row.is_valid:
            np.testing.assert_array_equal(row["values"].values.to_numpy(zero_copy_only=False), expected.v)
    cli("verify", "t.lance")


@pytest.mark.parametrize("kind", NEIGHBOURS)
def test_a_fragment_between_others(kind):
    make = NEIGHBOURS[kind]
    store([[dataset("a"), NEIGHBOURS["with gaps"]("b")], [make("c"), make("d")], [dataset("e"), dataset("f")]])
    assert_compaction_changes_no_row()


def test_small_fragments_and_deleted_rows_among_large_ones():
    small = [[dataset(name).isel(cell=slice(9), other=slice(9))] for name in "cde"]
    store([[dataset("a"), dataset("b")], *small, [dataset("f"), dataset("g"), dataset("h")], [dataset("i")]])
    cli("delete", "t.lance", "--filter", "__global_attrs__.source_file = 'g'")
    assert_compaction_changes_no_row()


def test_a_merged_fragment_with_deleted_rows_is_written_in_pieces():
    store([[dataset(first), dataset(second)] for first, second in ["ab", "cd", "ef", "gh"]])
    ndkeep.open("t.lance").compact()
    cli("delete", "t.lance", "--filter", "__global_attrs__.source_file = 'c'")
    assert_compaction_changes_no_row()


def test_the_keys_of_a_merged_file_survive_its_loss():
    store([[dataset("a"), dataset("b")], [dataset("c"), dataset("d")]])
    ndkeep.open("t.lance").compact()
    shutil.rmtree("t.lance/data")
    assert "it has 4 row(s): a, b, c, d" in cli("verify", "t.lance", code=1).stdout


def test_a_damaged_fragment_is_not_copied():
    store([[dataset("a"), dataset("b")], [dataset("c"), dataset("d")]])
    files = set(Path("t.lance/data").iterdir())
    content = bytearray(min(files).read_bytes())
    content[len(content) // 2] ^= 1
    min(files).write_bytes(content)
    with pytest.raises(ndkeep.NdkeepError, match=min(files).name):
        ndkeep.open("t.lance").compact()
    assert set(Path("t.lance/data").iterdir()) == files


@pytest.mark.parametrize("is_killed", [True, False])
def test_a_cleanup_meets_the_temporary_files_of_a_merge(is_killed):
    store([[dataset("a"), dataset("b")], [dataset("c"), dataset("d")]])
    files = set(Path("t.lance/data").iterdir())
    save({"version": 1, "table": {"uri": "t.lance"}, "steps": [{"compact": {}}, {"cleanup": {"older_than": "0s"}}]})
    paused = os.environ | {"NDKEEP_PAUSE": "data-written:paused"}
    with subprocess.Popen([EXECUTABLE, "run", "recipe.yaml", "--only", "compact"], env=paused) as compaction:
        wait_until(Path("paused").exists)
        if is_killed:
            compaction.kill()
            compaction.wait()
        cli("run", "recipe.yaml", "--only", "cleanup")
        assert (set(Path("t.lance/data").iterdir()) == files) == is_killed
        Path("paused").unlink()
    assert compaction.returncode == (-9 if is_killed else 0)
    assert len(lance.dataset("t.lance").get_fragments()) == (2 if is_killed else 1)
    cli("verify", "t.lance")


@pytest.mark.parametrize("flags", ["14", "1"])
def test_in_an_object_store(bucket, flags):
    uri = f"{bucket.uri}/t.lance"
    fragments = [[dataset(name, flags=flags) for name in names] for names in ["ab", "cd", "ef"]]
    store(fragments, uri, storage_options=bucket.options())
    table = ndkeep.open(uri, storage_options=bucket.options())
    assert table.compact()["fragments_added"] == 1
    for row in ndkeep.open(uri, storage_options=bucket.options()).scan():
        np.testing.assert_array_equal(row.to_xarray().v, NOISE)
