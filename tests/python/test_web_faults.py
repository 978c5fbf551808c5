"""Servers that fail, stall, lie or ask for a pause."""

import email.utils
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import web
from helpers import EXECUTABLE, cli, profile, save, wait_until, write
from web import counts, failures, publish, run, stations, web_recipe

PASSING = {"503": web.reply(503), "429": web.reply(429), "cut": web.cut, "stall": web.stall, "no reply": web.hang_up}
LASTING = {"404": web.reply(404), "403": web.reply(403), "login": web.login, "circle": web.redirect("{}")}
IMPATIENT = {"timeout": "1s", "client_max_retries": 1}
STORED = {"a.nc": 0, "sub/b.nc": 1, "sub/c.nc": 2}


@pytest.fixture
def job(server):
    for path, number in STORED.items():
        publish(number, f"in/{path}")
    return web_recipe(server.url, options=IMPATIENT)


@pytest.mark.parametrize("fault", PASSING)
def test_a_fault_that_passes_changes_nothing(server, job, fault):
    spoilt = set()

    def once_for_each(request):
        is_first = request.path not in spoilt
        spoilt.add(request.path)
        return PASSING[fault] if is_first else None

    server.fault = once_for_each
    job["storage_options"]["client_max_retries"] = 3
    assert counts(run(job)) == {"added": 3}
    assert stations() == STORED
    assert all(request.headers["user-agent"].startswith("ndkeep/0.") for request in server.requests())


@pytest.mark.parametrize("fault", [*PASSING, *LASTING])
def test_a_file_that_cannot_be_fetched_fails_and_keeps_its_row_until_it_can(server, job, fault):
    run(job)
    publish(7, "in/sub/b.nc")
    server.validators = []
    server.spoil("b.nc", (PASSING | LASTING)[fault])
    assert {path: error["kind"] for path, error in failures(run(job, code=3)).items()} == {"sub/b.nc": "unreadable"}
    assert stations() == STORED
    server.mend()
    assert counts(run(job)) == {"replaced": 1, "unchanged": 2}


@pytest.mark.parametrize("step", ["ingest", "sync"])
@pytest.mark.parametrize("fault", [web.reply(200, b'{"error": "quota"}'), web.cut_without_length])
def test_junk_in_place_of_a_file_is_not_remembered_as_that_file(server, job, step, fault):
    job["steps"] = [{step: {"files": "**/*.nc"}}]
    run(job)
    web.age("in/a.nc")
    server.spoil("a.nc", fault)
    assert list(failures(run(job, code=3))) == ["a.nc"]
    server.mend()
    assert (counts(run(job)), stations()) == ({"unchanged": 3}, STORED)


NO_LISTINGS = {
    "cut without length": web.cut_without_length,
    "empty": web.reply(200),
    "maintenance": web.reply(200, b"<html><h1>Back soon</h1><a href=status.nc>Status</a></html>"),
    "to the top": web.redirect("/"),
}


@pytest.mark.parametrize("catalogs", [False, True])
@pytest.mark.parametrize("fault", ["503", "cut", *LASTING, *NO_LISTINGS])
def test_a_folder_that_cannot_be_listed_stops_the_run_and_even_force_removes_nothing(server, job, fault, catalogs):
    job["root"] += web.CATALOGS * catalogs
    run(job)
    server.spoil(("/sub/", "/sub/catalog.xml"), (PASSING | LASTING | NO_LISTINGS)[fault])
    error = run(job, "--force", code=1)["error"]
    assert "/sub cannot be listed" in error["message"] and error["hint"]
    assert stations() == STORED


def test_a_dataset_stays_if_the_second_look_at_its_folder_fails_or_finds_the_file(server, job):
    run(job)
    listing = web.page(Path("in/sub"), "/sub/")
    os.remove("in/sub/b.nc")
    for second_reply in [web.reply(500), web.reply(200, listing)]:
        replies = iter([None, second_reply, second_reply])
        server.fault = lambda request, replies=replies: next(replies) if request.path == "/sub/" else None
        assert counts(run(job)) == {"unchanged": 2}


@pytest.mark.parametrize("as_date", [False, True])
def test_nothing_is_asked_of_a_server_before_its_retry_after(server, job, as_date):
    def too_many(handler):
        until = email.utils.formatdate(time.time() + 3, usegmt=True)
        web.reply(429, Retry_After=until if as_date else 2)(handler)

    server.spoil("a.nc", too_many, times=1)
    job["storage_options"]["connections"] = 1
    assert counts(run(job)) == {"added": 3}
    refused, *later = [request for request in server.requests() if request.path.endswith(".nc")]
    assert len(later) == 3 and all(request.time >= refused.time + 2 for request in later)


def test_a_server_that_wants_hours_of_quiet_is_left_alone(server, job):
    server.spoil(".nc", web.reply(429, Retry_After=86400))
    job["storage_options"]["connections"] = 1
    assert all("pause of 86400 s" in error["message"] for error in failures(run(job, code=3)).values())
    assert server.asked_for() == ["a.nc"]


def test_a_server_that_is_down_is_not_asked_for_every_file_and_each_is_accounted_for(server):
    web.write_index([f"{number}.nc,1" for number in range(1000)])
    server.spoil(".nc", web.reply(503))
    report = run(web_recipe(server.url, None, index=web.index_at("in/index.csv")), code=3)
    assert counts(report) == {"failed": 1000} and len(server.requests()) < 300


@pytest.mark.parametrize("changes", [False, True])
def test_a_large_file_goes_on_where_it_was_cut_unless_it_has_changed(server, changes):
    def large(number):
        write(profile(number, NOISE=("n", np.random.default_rng(number).random(500_000))), "in/a.nc")
        web.age("in/a.nc")

    def cut_and_change(handler):
        web.cut(handler)
        large(4)

    large(0)
    server.spoil("a.nc", cut_and_change if changes else web.cut, times=1 if changes else 6)
    job = web_recipe(server.url)
    run(job)
    ranges = [request.headers.get("range") for request in server.requests() if request.path == "/a.nc"]
    assert ranges[0] is None and len(set(ranges)) == (2 if changes else 7)
    assert stations() == {"a.nc": 4 * changes}
    cli("verify", "t.lance", "--recipe", save(job))


def test_as_many_requests_run_at_once_as_connections_allows_and_no_more(server):
    for number in range(12):
        publish(number, f"in/{number}.nc")
    together, running, most = threading.Barrier(4), set(), []

    def in_fours(handler):
        running.add(handler)
        together.wait()
        most.append(len(running))
        together.wait()
        running.remove(handler)
        handler.answer(*handler.proper_reply())

    server.spoil(".nc", in_fours)
    assert counts(run(web_recipe(server.url, options={"connections": 4}))) == {"added": 12}
    assert max(most) == 4


@pytest.mark.parametrize(("stalled", "sign"), [("a.nc", signal.SIGKILL), ("a.nc", signal.SIGINT), ("/", signal.SIGINT)])
def test_a_run_can_be_stopped_while_it_waits_and_the_next_frees_its_copies(server, job, folder, stalled, sign):
    (scratch := folder / "tmp").mkdir()
    server.spoil(stalled, web.stall)
    job["storage_options"]["timeout"] = "1h"
    with subprocess.Popen([EXECUTABLE, "run", save(job)], env=os.environ | {"TMPDIR": str(scratch)}) as process:
        wait_until(lambda: server.seen if stalled == "/" else len(list(scratch.rglob("*.nc"))) == 3)
        process.send_signal(sign)
    assert process.returncode == (-9 if sign == signal.SIGKILL else 130)
    assert bool(list(scratch.rglob("*.nc"))) == (sign == signal.SIGKILL)
    server.mend()
    assert counts(run(job, TMPDIR=str(scratch))) == {"added": 3}
    wait_until(lambda: not any(scratch.iterdir()))


def test_a_catalog_names_its_service_in_any_way_and_what_it_does_not_serve_fails(server, job):
    datasets = """
        <dataset name="By access"><access serviceName="dap" urlPath="x"/><access serviceName="http" urlPath="a.nc"/>
        </dataset>
        <dataset name="A group"><dataset name="By attribute" serviceName="http" urlPath="sub/b.nc"/></dataset>
        <dataset name="Aggregation" urlPath="all.nc"><metadata><serviceName>dap</serviceName></metadata></dataset>
        <dataset name="Outside" urlPath="../../private.nc"/>
        <dataset name="Twin" urlPath="x/twin.nc"/><dataset name="Twin" urlPath="y/twin.nc"/>
        <catalogRef xlink:href="more.xml"/><catalogRef xlink:href="../catalog.xml"/>"""
    more = '<dataset name="c" urlPath="sub/c.nc"/><catalogRef xlink:href="catalog.xml"/><catalogRef xlink:href=""/>'
    documents = {"/static/catalog.xml": web.catalog_of(datasets), "/static/more.xml": web.catalog_of(more)}
    server.fault = lambda request: request.path in documents and web.reply(200, documents[request.path])
    report = run(web_recipe(f"{server.url}/static", "*"), code=3)
    assert stations() == {"a.nc": 0, "b.nc": 1, "c.nc": 2}
    kinds = {path: error["kind"] for path, error in failures(report).items()}
    assert kinds == {"all.nc": "unreadable", "private.nc": "unreadable", "twin.nc": "duplicate_key"}
    assert server.asked_for() == ["a.nc", "b.nc", "c.nc"]
