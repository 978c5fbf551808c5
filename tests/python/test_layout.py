"""The table as pylance sees it, and tables that others wrote."""

from pathlib import Path

import blake3
import lance
import pyarrow as pa
import pytest
from helpers import cli, outcomes, profile, recipe, rows, save, values, write

import ndkeep


def stored():
    return lance.dataset("t.lance").to_table()


def test_pylance_reads_the_documented_layout():
    write(profile().drop_vars("LONGITUDE"), "in/a.nc")
    write(profile(1, **{"a.b": 1}).assign(LATITUDE=((), 1.0, {"units": "deg"})), "in/b.nc")
    ndkeep.run(recipe(commit_every=1)).raise_for_status()
    table = stored()
    assert lance.dataset("t.lance").data_storage_version == "2.2"
    assert table.schema.metadata == {b"lance_nd:format": b"1", b"lance_nd:stats": b"2", b"ndkeep:format": b"1"}
    extension = {b"ARROW:extension:name": b"nd_arrow.array", b"ARROW:extension:metadata": b'{"version":1}'}
    assert table.schema.field("a%2Eb").metadata == extension | {b"ndkeep:name": b"a.b"}
    assert table.schema.field("__global_attrs__").metadata[b"ARROW:extension:name"] == b"nd_arrow.global_attributes"
    temperature = table.schema.field("TEMP").type
    assert [(child.name, child.nullable) for child in temperature] == [
        (name, False) for name in ["values", "dim_names", "dim_sizes", "attrs"]
    ]
    assert temperature["values"].type.value_field.metadata[b"lance-encoding:compression"] == b"zstd"
    first, second = table.drop_columns("__stats__source").to_pylist()
    assert first["TEMP"] == {
        "values": [0, 0.1, 0.2],
        "dim_names": ["depth"],
        "dim_sizes": [3],
        "attrs": {"units": "degC"},
    }
    assert (first["__stats__:TEMP"], first["LONGITUDE"], second["LONGITUDE"]["values"]) == (
        {"min": 0, "max": 0.2},
        None,
        [4],
    )
    assert [row["LATITUDE"]["values"] for row in (first, second)] == [[50], [1]]
    source = table["__stats__source"][0]
    assert [source[name].as_py() for name in ["key", "path", "rank", "corrected", "part"]] == [
        "a.nc",
        "in/a.nc",
        0,
        False,
        0,
    ]
    assert source["digest"].as_py() == blake3.blake3(Path("in/a.nc").read_bytes()).hexdigest()
    assert source["modified"].value == Path("in/a.nc").stat().st_mtime_ns


@pytest.mark.parametrize("batch", [1, 9])
def test_pylance_reads_attributes_that_come_and_go(batch):
    for number, attrs in enumerate([{"a": 1}, {}, {"b": 2}, {"a": 3, "b": 4}]):
        write(profile(X=((), number, attrs), Y=((), 0, {"late": 1} if number == 3 else {})), f"in/{number}.nc")
    ndkeep.run(recipe(commit_every=batch)).raise_for_status()
    for _ in ["before", "after compaction"]:
        assert [(row["attrs"] or {}).get("a") for row in stored()["X"].to_pylist()] == [1, None, None, 3]
        assert lance.dataset("t.lance").count_rows("X.attrs.b > 0 AND X.values[1] < 3 AND Y IS NOT NULL") == 1
        assert not pa.table(ndkeep.open("t.lance")).schema.field("X").type["attrs"].nullable
        ndkeep.open("t.lance").compact()


def write_as_lance_nd(metadata=None):
    def variable(name, kind):
        lists = {"values": pa.list_(kind), "dim_names": pa.list_(pa.field("item", pa.utf8(), False))}
        lists["dim_sizes"] = pa.list_(pa.field("item", pa.uint32(), False))
        children = [pa.field(child, kind, False) for child, kind in lists.items()]
        extension = {"ARROW:extension:name": "nd_arrow.array", "ARROW:extension:metadata": '{"version":1}'}
        bounds = pa.struct({"min": kind, "max": kind})
        return [pa.field(name, pa.struct(children), metadata=extension), pa.field(f"__stats__:{name}", bounds)]

    attributes = pa.field("__global_attrs__", pa.struct({"source_file": pa.utf8(), "gain": pa.float32()}))
    fields = [*variable("TIME", pa.timestamp("ns")), attributes, pa.field("__stats__memory", pa.uint64())]
    schema = pa.schema(fields, metadata or {"lance_nd:format": "1", "lance_nd:stats": "2"})
    for number, name in enumerate(["a.nc", "b.nc"], start=1):
        row = {"TIME": {"values": [number], "dim_names": [], "dim_sizes": []}, "__stats__memory": 8}
        row |= {
            "__stats__:TIME": {"min": number, "max": number},
            "__global_attrs__": {"source_file": name, "gain": 0.5},
        }
        table = pa.Table.from_pylist([row], schema)
        lance.write_dataset(table, "t.lance", mode="append" if number > 1 else "create", data_storage_version="2.2")


def test_a_table_of_lance_nd_can_be_scanned_corrected_and_compacted():
    write_as_lance_nd()
    untouched = rows()["b.nc"]
    assert (values(untouched), untouched["attrs"]["gain"]) == ({"TIME": ["1970-01-01T00:00:00.000000002"]}, 0.5)
    write(profile().assign_attrs(gain=0.1), "in/a.nc")
    assert ndkeep.run(recipe(step="ingest")).counts.unchanged == 1
    assert "--rebuild" in ndkeep.run(recipe(read={"key": "{{ file.stem }}"})).error.hint
    assert outcomes(ndkeep.run(recipe(step="correct"))) == {"a.nc": "replaced"}
    assert ndkeep.open("t.lance").compact()["fragments_removed"] == 2
    after = rows()
    assert after["b.nc"] == untouched
    assert (values(after["a.nc"])["TIME"], after["a.nc"]["attrs"]["gain"]) == (["2026-06-01T00:00:00"], 0.1)
    assert list(rows("t.lance", "--prune", "TIME.values > '2000-01-01'")) == ["a.nc"]
    assert stored().num_rows == 2
    assert "--force" in ndkeep.run(recipe(), rebuild=True).error.hint
    cli("verify", "t.lance")


def test_values_that_another_writer_stored_without_stats_are_never_skipped():
    write_as_lance_nd()
    without_stats = stored().slice(1).drop_columns("__stats__:TIME")
    lance.write_dataset(without_stats, "t.lance", mode="append")
    for _ in ["before", "after compaction"]:
        table = ndkeep.open("t.lance")
        assert len(pa.table(table.scan(prune="TIME.values > '1970-01-01'"))) == 3
        assert len(table.sql("SELECT TIME FROM points WHERE TIME > '1970-01-01'").to_pandas()) == 3
        assert table.sql("SELECT count(TIME.max) AS n FROM datasets").to_pandas().n[0] == 3
        table.compact()


@pytest.mark.parametrize(
    ("metadata", "said"),
    [({"other": "1"}, "another kind"), ({"lance_nd:format": "1", "ndkeep:format": "2"}, "`ndkeep:format` = 2")],
)
def test_any_other_table_is_refused_and_left_alone(metadata, said):
    write_as_lance_nd(metadata)
    write(profile(), "in/a.nc")
    before = sorted(Path("t.lance").rglob("*"))
    job = save(recipe())
    for arguments in [
        ["run", job],
        ["run", job, "--rebuild", "--force"],
        ["scan", "t.lance"],
        ["restore", "t.lance", 1],
    ]:
        assert said in cli(*arguments, code=1).stderr
    with pytest.raises(ndkeep.NdkeepError, match=said):
        ndkeep.create("t.lance", "overwrite")
    assert sorted(Path("t.lance").rglob("*")) == before
