"""Files that an index lists, on the web, on disk and in an object store."""

import gzip
import json
import os
import random
import subprocess
from pathlib import Path

import pytest
import s3
import web
from helpers import EXECUTABLE, cli, recipe, save, wait_until
from web import ODD_NAMES, counts, failures, index_at, publish, run, stations, web_recipe, write_index

ROWS = [f"d/{number}.nc,20260301120000" for number in range(3)]
STORED = {f"d/{number}.nc": number for number in range(3)}


@pytest.fixture
def job(server):
    server.has_pages = False
    for path, number in STORED.items():
        publish(number, f"in/{path}")
    write_index(ROWS)
    return web_recipe(server.url, None, index=index_at(f"{server.url}/index.csv"))


def step_of(job):
    return job["steps"][0]["sync"]


@pytest.mark.parametrize("medium", ["web", "disk", "s3"])
def test_a_sync_follows_the_index_and_not_the_files(server, request, medium):
    root = {"web": server.url, "disk": "in"}.get(medium) or (bucket := request.getfixturevalue("bucket")).uri + "/in"
    index = index_at(f"{root}/index.gz", where="north > 40")
    job = web_recipe(root, None, bucket.options() if medium == "s3" else {}, index=index)

    def follow(listed, code=0):
        write_index(
            [f"{name},{north},{version}" for name, north, version in listed], "in/index.gz", "file,north,updated"
        )
        if medium == "s3":
            bucket.upload("in", "in")
        return run(job, code=code)

    names = ODD_NAMES[:5]
    for number, name in enumerate([*names, "south.nc", "nowhere.nc", "unlisted.nc"]):
        publish(number, f"in/{name}")
    first = [(name, 50.5, 1) for name in names] + [("south.nc", 5, 1), ("nowhere.nc", "", 1)]
    assert counts(follow(first)) == {"added": 5}
    assert counts(follow(first)) == {"unchanged": 5}

    publish(20, f"in/{names[0]}")
    later = [(names[0], 50, 2), (names[1], 50, 2), (names[2], 39, 1), (names[3], 50, ""), ("south.nc", 41, 1)]
    report = follow([*later, ("missing.nc", 50, 1)], code=3)
    assert counts(report) == {"added": 1, "replaced": 1, "unchanged": 2, "removed": 2, "failed": 1}
    assert failures(report)["missing.nc"]["kind"] == "unreadable"
    assert stations() == {names[0]: 20, names[1]: 1, names[3]: 3, "south.nc": 5}


def test_an_unchanged_file_costs_no_request_and_a_changed_one_a_single_download(server, job):
    run(job)
    assert len(server.requests()) == 4
    publish(7, "in/d/0.nc")
    web.age("in/d/1.nc")
    write_index(["d/0.nc,2", "d/1.nc,2", ROWS[2]])
    assert (counts(run(job)), server.asked_for()) == ({"replaced": 1, "unchanged": 2}, ["0.nc", "1.nc"])
    assert (counts(run(job)), server.asked_for("")) == ({"unchanged": 3}, ["index.csv"])


@pytest.mark.parametrize("read", [{}, {"key": "{{ file.name }}{{ attrs.station[0] }}"}])
def test_a_file_that_follows_its_index_late_is_not_missed(server, job, read):
    run(job := job | {"read": read})
    write_index(["d/0.nc,2", *ROWS[1:]])
    for _ in range(3):
        server.requests()
        assert counts(run(job)) == {"unchanged": 3}
    assert "if-modified-since" in server.requests()[-1].headers
    publish(4, "in/d/0.nc")
    assert (counts(run(job)), server.asked_for()) == ({"replaced": 1, "unchanged": 2}, ["0.nc"])
    assert (counts(run(job)), server.asked_for()) == ({"unchanged": 3}, [])


def test_a_second_row_for_a_path_counts_as_a_new_version(job):
    run(job)
    publish(4, "in/d/0.nc")
    write_index([*ROWS, "d/0.nc,1"])
    assert counts(run(job)) == {"replaced": 1, "unchanged": 2}


def test_a_key_is_never_from_other_content_than_its_row(server, job):
    job["read"] = {"key": "{{ attrs.station }}"}
    write_index(["d/0.nc,1"])
    run(job)
    cli("delete", "t.lance", "--filter", "true")
    publish(4, "in/d/0.nc")
    assert counts(run(job)) == {"waiting": 1}
    assert [file["key"] for file in run(job)["steps"][0]["files"]] == ["S4"]


def test_an_index_that_is_cut_on_its_way_without_a_length_removes_nothing(server, job):
    run(job)
    whole = Path("in/index.csv").read_bytes()

    def ending_at(end):
        def send(handler):
            handler.answer(200, handler.proper_reply()[1] | {"Content-Length": None}, whole[:end])
            handler.close_connection = True

        return send

    server.spoil("index.csv", ending_at(whole.index(b"\nd/2")))
    assert "stops within a line" in run(job, code=1)["error"]["message"]
    server.spoil("index.csv", ending_at(whole.index(b"d/2")), times=1)
    assert counts(run(job)) == {"unchanged": 2} and stations() == STORED


def test_an_unchanged_object_costs_no_request_either(job, bucket):
    bucket.upload("in", "in")
    with s3.proxy(bucket) as relay:
        job = web_recipe(f"{bucket.uri}/in", None, relay.options, index=index_at(f"{bucket.uri}/in/index.csv"))
        run(job)
        relay.requests.clear()
        assert counts(run(job)) == {"unchanged": 3} and len(relay.requests) == 1


def test_files_and_exclude_narrow_what_is_loaded_and_what_may_be_removed(job):
    run(job)
    write_index([ROWS[0], "other/x.nc,1", "d/skip.nc,1"])
    step_of(job).update(files="d/*.nc", exclude=["skip.nc", "2.nc"])
    assert counts(run(job)) == {"unchanged": 1, "removed": 1}
    assert list(stations()) == ["d/0.nc", "d/2.nc"]


def test_the_brake_holds_when_where_keeps_nothing(job):
    run(job)
    step_of(job)["index"]["where"] = "updated > '2027-01-01'"
    report = run(job, code=1)
    assert "no file matches" in report["error"]["message"] and stations() == STORED
    assert "keep none of the 3 row(s)" in report["steps"][0]["warnings"][0]["message"]


WHOLE = "".join(f"{line}\n" for line in ['# A comment,"with a quote', "file,updated", *ROWS])
SPELLINGS = {
    "BOM and CRLF": WHOLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": WHOLE.replace("\n", "\r").encode(),
    "UTF-16": WHOLE.encode("utf-16"),
    "no last line break": WHOLE.strip().encode(),
    "blanks": WHOLE.replace(",", " , ").replace("\n", "\n \n").encode(),
    "semicolons": WHOLE.replace(",", ";").encode(),
    "tabs, without a comment": WHOLE.replace(",", "\t").split("\n", 1)[1].encode(),
    "capitals": WHOLE.replace("file,updated", "FILE,Updated").encode(),
    "quotes and dots": WHOLE.replace("d/1.nc", '"./d//1.nc"').encode(),
    "a row twice": f"{WHOLE}{ROWS[0]}\n".encode(),
    "Latin-1 in a comment": b"# Ifremer, Plouzan\xe9\n" + WHOLE.encode(),
    "two gzip members": gzip.compress(WHOLE[:50].encode()) + gzip.compress(WHOLE[50:].encode()),
}


def test_each_spelling_of_an_index_lists_the_same_files(server, job):
    run(job)
    for spelling, content in SPELLINGS.items():
        server.requests()
        Path("in/index.csv").write_bytes(content)
        assert (counts(run(job)), server.asked_for()) == ({"unchanged": 3}, []), spelling


BROKEN = [
    (WHOLE[:-20].encode(), "index.csv:5: the row has 1 field(s)"),
    (WHOLE[:-5].encode(), "index.csv:5: the index seems to stop"),
    (gzip.compress(WHOLE.encode())[:-12], "index.csv:"),
    (gzip.compress(WHOLE.encode())[:-4], "index.csv:"),
    (WHOLE.replace("0.nc,", '0.nc,"').encode(), "index.csv:3: a quote is not closed"),
    (WHOLE.replace("d/1.nc", "").encode(), "index.csv:4: the row has no path"),
    (WHOLE.replace("d/1", "d/\xe9").encode("latin-1"), "index.csv:4: this is not UTF-8"),
    (WHOLE.replace(",", "|").encode(), "has no column `file`"),
    (WHOLE.replace("updated", "file").encode(), "several columns"),
    (b"", "has no header"),
    (web.LOGIN_PAGE, "HTML page"),
    (gzip.compress(WHOLE.encode() + bytes(3 << 20)), "a row 1 MiB"),
    *[
        (f"{WHOLE}{path},1\n".encode(), "leads outside the root")
        for path in ["../in/d/0.nc", "d/../../x.nc", "d\\..\\x.nc", "/etc/hostname", "http://127.0.0.1:1/x.nc"]
    ],
]


def test_a_broken_index_stops_the_run_and_even_force_removes_nothing(server, job):
    run(job)
    server.requests()
    for content, cause in BROKEN:
        Path("in/index.csv").write_bytes(content)
        error = run(job, "--force", code=1)["error"]
        assert cause in error["message"] and error["hint"], content[:200]
    write_index(ROWS)
    server.validators = []
    for fault in [web.cut, web.reply(503), web.reply(404)]:
        server.spoil("index.csv", fault)
        assert "index.csv: it cannot be fetched" in run(job, "--force", code=1)["error"]["message"]
    assert stations() == STORED and server.asked_for() == []


def test_escaped_dots_in_an_index_are_a_name(server, job):
    job["root"] += "/d"
    publish(9, "in/private.nc")
    write_index(["0.nc,1", "%2e%2e/private.nc,1", "..%2fprivate.nc,1"])
    assert counts(run(job, code=3)) == {"added": 1, "failed": 2}


def test_a_long_index_gives_the_rows_that_the_condition_names(job):
    draw = random.Random(18)
    # The first batches have no position at all.
    norths = [""] * 20_000 + [draw.choice(["", draw.randrange(-9000, 9000) / 100]) for _ in range(30_000)]
    write_index([f"{number}.nc,{north},1" for number, north in enumerate(norths)], header="file,north,updated")
    step_of(job)["index"]["where"] = "abs(north) > 89"
    report = json.loads(cli("plan", save(job), "--json").stdout)
    expected = {f"{number}.nc" for number, north in enumerate(norths) if north and abs(north) > 89}
    assert {file["path"] for file in report["steps"][0]["files"]} == expected and len(expected) > 100

    with open("in/index.csv", "a") as index:
        index.write("last.nc,n/a,1\n")
    assert "index.csv:50003: `where`: north is `n/a`" in run(job, code=1)["error"]["message"]


def test_a_run_with_an_older_index_leaves_what_a_later_run_has_stored(job, folder):
    run(job)
    publish(3, "in/d/3.nc")
    publish(4, "in/d/4.nc")
    write_index([*ROWS, "d/3.nc,1"])
    pause = {"NDKEEP_PAUSE": f"batch-read:{folder}/paused"}
    with subprocess.Popen([EXECUTABLE, "run", save(job)], env=os.environ | pause) as slow:
        wait_until(Path("paused").exists)
        write_index([*ROWS, "d/3.nc,1", "d/4.nc,1"])
        run(job)
        os.remove("paused")
    assert slow.returncode == 0 and sorted(stations().values()) == [0, 1, 2, 3, 4]


def test_a_run_with_an_older_index_does_not_put_a_lower_rank_back(job, folder):
    job["read"] = {"key": "{{ file.stem[-1] }}", "rank": "{{ 1 if file.name[0] == 'D' else 0 }}"}
    run(job)
    for number, name in [(2, "moved/2.nc"), (3, "d/R3.nc"), (4, "d/D3.nc")]:
        publish(number, f"in/{name}")
    # The move makes the slow run look at the index a second time, before the other run comes.
    write_index([*ROWS[:2], "moved/2.nc,1", "d/R3.nc,1"])
    pause = {"NDKEEP_PAUSE": f"batch-read:{folder}/paused"}
    with subprocess.Popen([EXECUTABLE, "run", save(job)], env=os.environ | pause):
        wait_until(Path("paused").exists)
        write_index([*ROWS[:2], "moved/2.nc,1", "d/D3.nc,1"])
        run(job)
        os.remove("paused")
    assert stations()["d/D3.nc"] == 4


@pytest.mark.parametrize(
    ("index", "more", "cause"),
    [
        ({"path": "file"}, {}, "`uri` is missing"),
        ({"uri": "i.csv"}, {}, "`path` is missing"),
        (index_at("i.csv", where="north >"), {}, "`where`: SQL"),
        (index_at("i.csv", where=None), {}, "`where` is empty"),
        (index_at("i.csv", were="x"), {}, "did you mean `where`"),
        (index_at("i.csv"), {"files_from": "list.txt"}, "not from both"),
    ],
)
def test_a_wrong_index_is_refused_with_the_recipe(index, more, cause):
    assert cause in cli("run", save(recipe(None, "ingest", index=index, **more)), code=2).stderr
