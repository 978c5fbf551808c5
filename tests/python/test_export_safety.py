"""An export that is killed, raced or aimed at the wrong place, and the step that runs unattended."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import s3
import xarray as xr
from helpers import EXECUTABLE, cli, outcomes, profile, recipe, save, wait_until, write, write_profiles
from round_trip import assert_comes_back, write_granule

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")

NAMES = ["00.nc", "01.nc", "02.nc"]


@pytest.fixture(autouse=True)
def table(folder):
    write_profiles(3)
    ndkeep.run(recipe(read={"split": {"depth": 2}})).raise_for_status()
    return ndkeep.open("t.lance")


def reload():
    ndkeep.run(recipe(read={"split": {"depth": 2}})).raise_for_status()
    return ndkeep.open("t.lance")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def with_step(**options):
    job = recipe(read={"split": {"depth": 2}})
    return job | {"steps": [*job["steps"], {"export": options}]}


@contextlib.contextmanager
def paused(stage, *arguments, environment=os.environ):
    settings = {**environment, "NDKEEP_PAUSE": f"{stage}:{Path('paused').absolute()}"}
    with subprocess.Popen([EXECUTABLE, *arguments], env=settings, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(Path("paused").exists)
            yield process
        finally:
            process.kill()
            Path("paused").unlink(missing_ok=True)


@pytest.mark.parametrize("format", ["netcdf", "zarr"])
@pytest.mark.parametrize("stage", ["export-claimed", "export-row-written", "export-published"])
def test_a_kill_leaves_only_whole_files_and_the_next_export_finishes(table, stage, format):
    table.export("out", format=format)
    before = contents("out/in")
    for number, name in enumerate(NAMES):
        write(profile(number + 10), f"in/{name}")
    reload().export("expected", format=format)
    with paused(stage, "export", "t.lance", "out", f"--format={format}"):
        pass
    for number in range(3):
        states = (before, contents("expected/in"), contents("out/in"))
        old, new, now = ({path: data for path, data in each.items() if path[1] == str(number)} for each in states)
        assert now in (old, new)
    assert not json.loads(Path("out/.ndkeep-export.json").read_text())["complete"]
    cli("export", "t.lance", "out", f"--format={format}")
    assert contents("out/in") == contents("expected/in")
    assert sorted(os.listdir("out")) == [".ndkeep-export.json", "in"]


def test_an_interrupt_leaves_no_draft():
    with paused("export-row-written", "export", "t.lance", "out") as process:
        process.send_signal(signal.SIGINT)
        Path("paused").unlink()
        assert process.wait() == 130
    assert not list(Path("out").glob(".ndkeep-drafts*"))


def test_a_second_export_waits_for_the_first():
    with paused("export-row-written", "export", "t.lance", "out") as first:
        second = subprocess.Popen([EXECUTABLE, "export", "t.lance", "out", "--json"], stdout=subprocess.PIPE)
        Path("paused").unlink()
        wait_until(lambda: Path("paused").unlink(missing_ok=True) or first.poll() is not None)
        assert json.loads(second.communicate()[0])["steps"][0]["counts"]["unchanged"] == 3
    assert first.returncode == second.returncode == 0


def test_no_source_is_written_over_and_nothing_goes_into_the_table(table):
    shutil.copytree("in", "moved/in")
    Path("linked").mkdir()
    Path("linked/in").symlink_to("../in")
    sources, stored = contents("in"), contents("t.lance")
    for folder in [".", "moved", "linked"]:
        assert set(outcomes(table.export(folder, force=True)).values()) == {"in_the_way"}, folder
    for folder in ["t.lance", "t.lance/data"]:
        assert "inside the table" in cli("export", "t.lance", folder, code=2).stderr
    assert (contents("in"), contents("moved/in"), contents("t.lance")) == (sources, sources, stored)


def test_a_file_that_somebody_has_changed_needs_force(table):
    table.export("out")
    Path("out/in/01.nc").write_text("my only copy")
    report = table.export("out")
    assert (report.status, outcomes(report)) == ("files_failed", {"01.nc": "in_the_way"})
    assert "--force" in report.failures.hint[0] and Path("out/in/01.nc").read_text() == "my only copy"
    assert outcomes(table.export("out", force=True)) == {"01.nc": "replaced"}
    assert_comes_back("in/01.nc", "out/in/01.nc")


def test_another_tables_files_need_force_and_a_moved_table_knows_its_own(table):
    table.export("out")
    write(profile(7), "in/01.nc")
    ndkeep.run(recipe("in/01.nc", uri="other.lance")).raise_for_status()
    report = ndkeep.open("other.lance").export("out")
    assert (outcomes(report), report.steps[0].warnings) == ({"01.nc": "in_the_way"}, ())
    Path("t.lance").rename("moved.lance")
    assert str(ndkeep.open("moved.lance").export("out").counts) == "3 unchanged"
    ndkeep.run(recipe(uri="moved.lance", read={"split": {"depth": 2}})).raise_for_status()
    assert outcomes(ndkeep.open("moved.lance").export("out")) == {"01.nc": "replaced"}


def test_a_dataset_that_cannot_be_written_fails_by_itself():
    with ndkeep.append("t.lance") as writer:
        writer.write(profile().assign_attrs(source_file="../escape.nc"))
        writer.write(profile(**{" odd\n": 1}).assign_attrs(source_file="odd.nc"))
    report = ndkeep.open("t.lance").export("deep/out")
    assert outcomes(report) == dict.fromkeys(NAMES, "added") | {"escape.nc": "unwritable", "odd.nc": "unwritable"}
    assert os.listdir("deep") == ["out"]
    cli("export", "t.lance", "deep/out", code=3)


@pytest.mark.parametrize("format", ["netcdf", "zarr"])
@pytest.mark.parametrize("source", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_full_disk_fails_the_large_file_alone(source, format):
    write_granule("in/0-large.nc", source, steps=300, width=1000)
    reload()

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = cli("export", "t.lance", "out", "--json", f"--format={format}", code=3, preexec_fn=limit_files)
    failures = [file for file in json.loads(done.stdout)["steps"][0]["files"] if file["outcome"] == "failed"]
    assert [(Path(file["path"]).stem, file["error"]["kind"]) for file in failures] == [("0-large", "unwritable")]
    assert sorted(path.stem for path in Path("out/in").iterdir()) == ["00", "01", "02"]


def test_the_step_writes_only_what_has_changed():
    job = with_step(to="out", filter="LATITUDE.values[1] > 50", project=["TEMP"])
    assert ndkeep.plan(job).steps[1].counts.added == 2 and not Path("out").exists()
    assert str(ndkeep.run(job).steps[1].counts) == "2 added"
    written = {path: path.stat().st_mtime_ns for path in Path("out").rglob("*")}
    ndkeep.open("t.lance").compact()
    assert str(ndkeep.run(job).steps[1].counts) == "2 unchanged"
    assert all(path.stat().st_mtime_ns == written[path] for path in Path("out/in").iterdir())
    write(profile(9), "in/01.nc")
    Path("out/in/02.nc").unlink()
    assert str(ndkeep.run(job).steps[1].counts) == "1 added, 1 replaced"
    xr.testing.assert_identical(xr.load_dataset("out/in/01.nc"), profile(9)[["TEMP"]])
    Path("in/01.nc").unlink()
    assert [warning.kind for warning in ndkeep.run(job).steps[1].warnings] == ["not_chosen"]
    assert Path("out/in/01.nc").exists()


def test_the_step_refuses_a_place_that_the_recipe_loads_from():
    job = with_step(to="in/back")
    job["steps"][0]["sync"]["files"] = "in/**/*.nc"
    assert set(ndkeep.run(job).failures.kind) == {"in_the_way"} and not Path("in/back/in").exists()


def test_an_answer_has_its_units_and_version_and_is_written_when_due():
    job = with_step(sql="SELECT depth, avg(TEMP) AS TEMP FROM points GROUP BY 1", to="products/mean.parquet")
    report = ndkeep.run(job)
    schema = pq.read_schema("products/mean.parquet")
    assert schema.field("TEMP").metadata[b"units"] == b"degC"
    assert schema.metadata[b"ndkeep_table_version"] == str(report.version_after).encode()
    assert str(ndkeep.run(job).steps[1].counts) == "1 unchanged"
    write(profile(3), "in/03.nc")
    with paused("export-row-written", "run", save(job)):
        pass
    assert len(pq.read_table("products/mean.parquet")) == 5
    assert str(ndkeep.run(job).steps[1].counts) == "1 replaced"
    assert len(pq.read_table("products/mean.parquet")) == 6 and os.listdir("products") == ["mean.parquet"]
    ndkeep.run(with_step(sql="SELECT TEMP FROM points", to="products/all.nc")).raise_for_status()
    assert xr.load_dataset("products/all.nc").TEMP.units == "degC"


@pytest.mark.parametrize("target", ["in/00.nc", "t.lance/answer.csv"])
def test_an_answer_spares_sources_and_the_table(target):
    before = contents("in")
    assert ndkeep.run(with_step(sql="SELECT TEMP FROM points", to=target), force=True).status == "stopped"
    assert contents("in") == before and not Path("t.lance/answer.csv").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"filter": "1 = 1"}, "`to`"),
        ({"to": "a.xyz", "sql": "SELECT 1"}, "names no format"),
        ({"to": "a.csv", "sql": "SELECT 1", "project": ["TEMP"]}, "cannot go with `sql`"),
        ({"to": "out", "format": "parquet"}, "netcdf or zarr"),
        ({"to": "out", "filter": "TEMP >"}, "filter"),
    ],
)
def test_a_wrong_step_is_refused_before_anything_runs(options, words):
    assert words in cli("run", save(with_step(**options)), code=2).stderr


@pytest.mark.parametrize("format", ["netcdf", "zarr"])
def test_an_object_store_gets_the_same_files_in_bad_weather(bucket, format):
    write(xr.Dataset({"noise": ("n", np.random.default_rng(1).random(1_500_000))}), "in/large.nc")
    table = reload()
    table.export("out", format=format)
    with s3.proxy(bucket, s3.Weather()) as proxy:
        report = table.export(f"{bucket.uri}/a b", format=format, storage_options=proxy.options)
    assert str(report.counts) == "4 added" and s3.SECRET not in str(report.to_dict())
    uploaded = {key.removeprefix("a b/in/"): data for key, data in bucket.contents().items() if "/in/" in key}
    assert uploaded == contents("out/in")
    assert (
        str(table.export(f"{bucket.uri}/a b", format=format, storage_options=bucket.options()).counts) == "4 unchanged"
    )


def test_a_store_in_a_bucket_has_no_metadata_until_it_is_whole(table, bucket):
    command = ["export", "t.lance", f"{bucket.uri}/out", "--format=zarr", "--limit=1"]
    with paused("export-published", *command, environment=bucket.environment()):
        pass
    assert any("/c/" in key for key in bucket.contents()) and not any("zarr.json" in key for key in bucket.contents())
    cli(*command, env=bucket.environment())
    table.export("out", format="zarr", limit=1)
    assert {key[7:]: data for key, data in bucket.contents().items() if "/in/" in key} == contents("out/in")


def test_the_step_writes_an_answer_to_a_bucket_once(bucket):
    job = with_step(
        sql="SELECT count(TEMP) AS n FROM points", to=f"{bucket.uri}/n.csv", storage_options=bucket.options()
    )
    assert [str(ndkeep.run(job).steps[1].counts) for _ in range(2)] == ["1 added", "1 unchanged"]
    assert bucket.contents() == {"n.csv": b"n\n12\n"}
