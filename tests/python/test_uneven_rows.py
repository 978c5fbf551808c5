"""Large fragments in which only some rows have a variable. Lance cannot read every way of paging those."""

import lance
import numpy as np
import pyarrow as pa
import pytest
import xarray as xr
from helpers import cli

import ndkeep

# With this many columns, Lance would end a page after each dataset's `v`.
SCALARS = {f"s{number}": number for number in range(100)}
LENGTH = 200_000


def dataset(number, length=LENGTH, kind="f4"):
    variables = {} if number is None else {"v": ("cell", (np.arange(length) % 100 + number).astype(kind))}
    return xr.Dataset(SCALARS | variables)


def append(*datasets):
    with ndkeep.append("t.lance") as writer:
        for each in datasets:
            writer.write(each)


def store(numbers, **options):
    with ndkeep.create("t.lance") as writer:
        writer.write(dataset(numbers[0], **options))
    for number in numbers[1:]:
        append(dataset(number, **options))


def first_values():
    """As pylance reads them, which must be as ndkeep does."""
    rows = lance.dataset("t.lance").to_table(columns=["v"])["v"]
    assert pa.table(ndkeep.open("t.lance").scan(["v"]))["v"].is_valid().equals(rows.is_valid())
    cli("verify", "t.lance")
    return [row["values"][0].as_py() if row.is_valid else None for row in rows]


def first_values_through_ndkeep():
    rows = [row.to_xarray() for row in ndkeep.open("t.lance").scan(["v"], batch_size_bytes=1 << 30)]
    return [row.v[0].item() if "v" in row else None for row in rows]


@pytest.mark.parametrize("numbers", [[None, 1, 2], [1, None, 2, 3], [1, 2, None]])
def test_compaction_leaves_them_readable(numbers):
    store(numbers)
    assert ndkeep.open("t.lance").compact()["fragments_added"] == 1
    assert first_values() == numbers


@pytest.mark.parametrize("layout", ["tiles"], indirect=True)
def test_rows_with_and_without_tiles_are_compacted_and_widened(layout):
    store([None, 1, None, 2])
    assert ndkeep.open("t.lance").compact()["fragments_added"] == 1
    append(dataset(0.1, kind="f8"))
    cli("verify", "t.lance")
    assert first_values_through_ndkeep() == [None, 1, None, 2, 0.1]


def test_widening_leaves_them_readable():
    store([None, 1, 2, 3], length=3_000_000)
    ndkeep.open("t.lance").compact()
    append(dataset(0.1, kind="f8"))
    assert first_values() == [None, 1, 2, 3, 0.1]


@pytest.mark.parametrize(("first", "fragments"), [(None, 2), (0, 1)])
def test_only_uneven_rows_limit_the_size_of_a_merge(first, fragments):
    store([first, 1, 2, 3], length=6_000_000, kind="i1")
    ndkeep.open("t.lance").compact()
    version = ndkeep.open("t.lance").version
    ndkeep.open("t.lance").compact()
    assert (len(lance.dataset("t.lance").get_fragments()), ndkeep.open("t.lance").version) == (fragments, version)
    assert set(first_values()) == {first, 1, 2, 3}


def test_the_pages_of_another_writer_are_read_and_mended():
    numbers = [1, 2, None, 3]
    store(numbers, length=2_500_000)
    source = lance.dataset("t.lance")
    batches = pa.RecordBatchReader.from_batches(source.schema, source.to_batches())
    lance.write_dataset(batches, "t.lance", mode="overwrite", data_storage_version="2.2")
    with pytest.raises(pa.ArrowInvalid, match="Incorrect number of nulls"):
        lance.dataset("t.lance").to_table(columns=["v"])
    assert first_values_through_ndkeep() == numbers
    append(dataset(4))
    ndkeep.open("t.lance").compact()
    assert first_values() == [*numbers, 4]
