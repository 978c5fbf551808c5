import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import pytest
from helpers import cli, outcomes, profile, recipe, rows, save, wait_until, write

import ndkeep

pytestmark = pytest.mark.usefixtures("layout")


@pytest.fixture
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def files():
    for number in range(12):
        write(profile(number, **{f"extra{number % 5}": number}), f"in/{number:02}.nc")
    ndkeep.run(recipe(uri="alone.lance")).raise_for_status()


def test_each_step_runs_in_its_place_and_the_reports_are_merged(client):
    Path("in/bad.nc").touch()
    write(profile(99), "fix/00.nc")
    job = recipe(allowed_failures="10%")
    job["steps"] += [{"check": {"min_datasets": 12}}, {"correct": {"files": "fix/*"}}, "compact", {"tag": {"tag": "a"}}]
    report = ndkeep.run(save(job), client=client, shards=4)
    assert [step.kind for step in report.steps] == ["sync", "check", "correct", "compact", "tag"]
    assert (report.status, str(report.counts)) == ("ok", "12 added, 1 replaced, 1 failed")
    assert outcomes(report)["bad.nc"] == "unknown_format"
    times = list(report.steps[0].slowest_files.values())
    assert len(times) == 5 and times == sorted(times, reverse=True)
    assert ndkeep.open("t.lance", "a").version == report.version_after
    assert rows()["00.nc"]["attrs"]["station"] == "S99"


def test_shards_count_their_fixes_and_are_undone_together(client):
    ndkeep.run(recipe()).raise_for_status()
    before = rows()
    fixes = [{"name": "up", "set": {"TEMP": "TEMP + 1"}}, {"name": "typo", "when": "attrs.no = 1", "drop": "TEMP"}]
    report = ndkeep.run(recipe(read={"fixes": fixes}), client=client, shards=3)
    assert [fix["datasets"] for fix in report.to_dict()["fixes"]] == [12, 0]
    assert [warning["kind"] for warning in report.to_dict()["warnings"]] == ["fix_unused"]
    cli("undo", "t.lance", report.run_id)
    assert (rows(), ndkeep.run(recipe(read={"fixes": fixes})).counts.held) == (before, 12)


def test_a_lost_workers_shard_is_run_again(client, folder):
    worker, pid = next(iter(client.run(os.getpid).items()))
    client.run(lambda: os.environ.update(NDKEEP_PAUSE=f"after-commit:{folder}/paused"), workers=[worker])
    with ThreadPoolExecutor() as threads:
        running = threads.submit(ndkeep.run, recipe(commit_every=1), client=client, shards=4)
        wait_until(Path("paused").exists)
        os.kill(pid, signal.SIGKILL)
        report = running.result()
    assert (report.status, report.counts.added + report.counts.unchanged) == ("ok", 12)
    assert rows() == rows("alone.lance")


def test_the_clients_own_time_reaches_the_workers(client, monkeypatch):
    monkeypatch.setenv("NDKEEP_NOW", "2020-01-31T06:00:00Z")
    ndkeep.run(recipe(read={"attributes": {"day": "{{ today }}"}}), client=client).raise_for_status()
    assert {row["attrs"]["day"] for row in rows().values()} == {"2020-01-31"}
