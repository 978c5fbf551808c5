"""A zipped Zarr store gives its folder's values, or fails."""

import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from helpers import cli, outcomes, recipe, rows, save, values

import ndkeep

pytestmark = pytest.mark.filterwarnings("ignore::Warning:zarr")


def pack(store, target, method, **options):
    with zipfile.ZipFile(target, "w", method) as archive:
        for path in sorted(Path(store).rglob("*")):
            if path.is_file():
                with archive.open(str(path.relative_to(store)), "w", **options) as member:
                    member.write(path.read_bytes())


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_chunks_of_any_size_give_their_values(method):
    rng, written = np.random.default_rng(1), {}
    layouts = [{"zarr_format": 2, "compressors": None}, {"zarr_format": 2}, {"compressors": None}, {"sharded": True}]
    for length in [1, 4095, 4097, 8193, 33_000, 400_000]:
        for layout in map(dict, layouts):
            name, data = f"{len(written)}.zip", np.round(rng.normal(10, 1, 2 * length + 1), 2)
            shards = (2 * length,) if layout.pop("sharded", False) else None
            zarr.create_array(f"stores/{name}", data=data, chunks=(length,), shards=shards, **layout)
            pack(f"stores/{name}", f"in/{name}", method, force_zip64=len(written) % 3 == 0)
            written[name] = data
    ndkeep.run(recipe()).raise_for_status()
    datasets = [row.to_xarray() for row in ndkeep.open("t.lance").scan()]
    found = {dataset.attrs["source_file"]: dataset["data"].values for dataset in datasets}
    assert found.keys() == written.keys()
    for name, data in written.items():
        np.testing.assert_array_equal(found[name], data, name)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_no_flipped_bit_changes_a_value_or_hangs(method):
    zarr.create_array("store", data=np.arange(1, 7), chunks=(2,), compressors=None, zarr_format=2, attributes={"a": 1})
    pack("store", "in/sound.zip", method)
    sound, rng = Path("in/sound.zip").read_bytes(), random.Random(1)
    for position in range(len(sound)):
        damaged = bytearray(sound)
        damaged[position] ^= 1 << rng.randrange(8)
        Path(f"in/{position}.zip").write_bytes(damaged)
    found = outcomes(ndkeep.run(recipe()))
    assert {"added", "corrupt"} <= set(found.values()) <= {"added", "corrupt", "unknown_format", "unsupported"}
    stored = rows()
    assert values(stored["sound.zip"]) == {"data": [1, 2, 3, 4, 5, 6]}
    assert all(row["variables"] == stored["sound.zip"]["variables"] for row in stored.values())


def test_a_member_that_cannot_be_read_is_unsupported():
    zarr.create_array("store", data=np.arange(6))
    pack("store", "in/bzip2.zip", zipfile.ZIP_BZIP2)
    pack("store", "in/lzma.zip", zipfile.ZIP_LZMA)
    pack("store", "in/link.zip", zipfile.ZIP_STORED)
    with zipfile.ZipFile("in/link.zip", "a") as archive:
        link = zipfile.ZipInfo("c/1")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, "0")
    report = ndkeep.run(recipe())
    assert outcomes(report) == dict.fromkeys(["bzip2.zip", "lzma.zip", "link.zip"], "unsupported")
    assert all("unzip the store" in file.error.message for file in report.steps[0].files)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_backslashes_separate_folders_and_the_last_member_of_a_name_counts():
    zarr.create_array("store", data=np.array([1, 2], "u1"), compressors=None)
    with zipfile.ZipFile("in/a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("store/zarr.json", "a.zarr\\zarr.json")
        archive.writestr("a.zarr\\c\\0", b"\1\2")
        archive.writestr("a.zarr\\c\\0", b"\3\4")
    ndkeep.run(recipe()).raise_for_status()
    assert values(rows()["a.zip"]) == {"data": [3, 4]}


def test_a_store_with_other_files_loads_without_a_warning_but_is_not_safe_to_delete():
    for name in ["plain", "mixed"]:
        zarr.create_group(f"in/{name}.zarr").create_array("v", data=np.arange(3))
        Path(f"in/{name}.zarr/.DS_Store").write_text("x")
    Path("in/mixed.zarr/raw.nc").write_text("x")
    for name, extra in {"inside": "s.zarr/README", "beside": "raw.nc", "mac": "__MACOSX/s.zarr/._zarr.json"}.items():
        with zipfile.ZipFile(f"in/{name}.zip", "w") as archive:
            for path in Path("in/plain.zarr").rglob("*"):
                archive.write(path, Path("s.zarr", path.relative_to("in/plain.zarr")))
            archive.writestr(extra, "x", zipfile.ZIP_BZIP2)
    cli("run", save(recipe(step="ingest", read={"strict": True})), "--done-list=done.txt")
    assert [Path(line).name for line in Path("done.txt").read_text().splitlines()] == ["mac.zip", "plain.zarr"]
