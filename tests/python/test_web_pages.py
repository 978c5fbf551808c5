"""Following an archive by its folder pages, and by lists of URLs."""

import contextlib
import functools
import http.server
import json
import os
import threading
from pathlib import Path
from urllib.parse import quote

import nginx
import pytest
import web
from helpers import cli, recipe, rows, save
from web import ODD_NAMES, age, counts, failures, publish, run, stations, web_recipe

ALL_STATIONS = "SELECT array_agg(CAST(substr(attrs.station, 2) AS INT)) AS numbers FROM datasets"
BY_PATH = {"key": "{{ file.path }}"}


@contextlib.contextmanager
def pythons_server(folder):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, code="-", size="-"):
            server.statuses.append((self.path, int(code)))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.statuses, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["nginx", "apache", "python", "thredds"])
def root(request):
    with {"nginx": nginx.serving, "python": pythons_server}.get(request.param, web.serving)("in") as server:
        yield server.url + web.CATALOGS * (request.param == "thredds")


def test_a_sync_gives_the_table_from_disk_whatever_the_names_and_follows_each_change(root):
    for number, name in enumerate(ODD_NAMES):
        publish(number, f"in/{name}")
    job = web_recipe(root, read=BY_PATH)
    assert counts(run(job)) == {"added": 9}
    run(web_recipe("in", read=BY_PATH, uri="disk.lance"))
    assert rows() == rows("disk.lance")
    details = "SELECT source.path, source.size, source.modified, source.digest FROM datasets ORDER BY 1"
    assert cli("sql", "t.lance", details).stdout == cli("sql", "disk.lance", details).stdout

    publish(20, "in/a b.nc")
    publish(21, "in/new/deep/n.nc")
    age("in/x+y.nc")
    os.remove("in/no#1.nc")
    os.renames("in/s p", "elsewhere")
    assert counts(run(job)) == {"added": 1, "replaced": 1, "removed": 2, "unchanged": 6}
    kept = {name: number for number, name in enumerate(ODD_NAMES[:-1]) if name != "no#1.nc"}
    assert stations() == kept | {"a b.nc": 20, "new/deep/n.nc": 21}
    assert counts(run(job)) == {"unchanged": 8}
    cli("verify", "t.lance", "--recipe", "recipe.yaml")


def test_over_tls_a_new_file_costs_one_request_on_a_kept_connection_and_an_unchanged_one_none():
    for number in range(30):
        publish(number, f"in/{number % 2}/{number}.nc")
    with nginx.serving("in", tls=True) as server:
        job = web_recipe(server.url, options={"connections": 3})
        assert "not trusted" in run(job, code=1)["error"]["message"]
        trust = {"SSL_CERT_FILE": str(server.certificate)}
        assert counts(run(job, **trust)) == {"added": 30}
        requests = server.requests()
        assert len(requests) == 33 and len({request.connection for request in requests}) < 10

        age("in/0/0.nc")
        publish(44, "in/0/4.nc")
        assert counts(run(job, **trust)) == {"replaced": 1, "unchanged": 29}
        assert sorted(request.path for request in server.requests()) == ["/", "/0/", "/0/0.nc", "/0/4.nc", "/1/"]
        assert counts(run(job, **trust)) == {"unchanged": 30}
        assert len(server.requests()) == 3


def test_a_file_that_is_written_twice_within_the_time_that_its_page_shows_is_not_missed(root):
    for number in [0, 4, 8]:  # Of one size.
        publish(number, "in/a.nc")
        os.utime("in/a.nc")
        run(web_recipe(root))
        assert stations() == {"a.nc": number}


@pytest.mark.parametrize("read", [{}, {"key": "{{ attrs.station }}"}])
@pytest.mark.parametrize("validators", [["ETag"], ["Last-Modified"], []])
def test_a_listed_url_costs_one_request_which_is_conditional_if_it_can_be(server, validators, read):
    server.validators = validators
    for number in range(3):
        publish(number, f"in/{number}.nc")
    Path("list.txt").write_text("".join(f"{server.url}/{number}.nc\n" for number in range(3)))
    job = recipe(None, "correct", files_from="list.txt", read=read)

    def conditions():
        requests = server.requests()
        assert sorted(request.path for request in requests) == ["/0.nc", "/1.nc", "/2.nc"]
        return sum("if-none-match" in request.headers or "if-modified-since" in request.headers for request in requests)

    assert (counts(run(job)), conditions()) == ({"added": 3}, 0)
    age("in/0.nc")
    for _ in range(2):
        assert (counts(run(job)), conditions()) == ({"unchanged": 3}, 3 * len(validators))
    publish(5, "in/1.nc")
    assert (counts(run(job))["unchanged"], conditions()) == (2, 3 * len(validators))
    assert 5 in json.loads(cli("sql", "t.lance", ALL_STATIONS, "--json").stdout)["numbers"]


def test_pythons_pages_have_no_times_so_each_file_is_asked_whether_it_has_changed():
    publish(0, "in/a.nc")
    with pythons_server("in") as server:
        for _ in range(2):
            run(web_recipe(server.url))
        assert server.statuses == [("/", 200), ("/a.nc", 200), ("/", 200), ("/a.nc", 304)]


def test_only_folders_that_the_pattern_can_match_are_read_and_only_links_below_count(server):
    for number, path in enumerate(["top.nc", "d/a/p/1.nc", "d/a/q/2.nc", "d/old/p/3.nc", "d/a/p/x/4.nc"]):
        publish(number, f"in/{path}")
    with web.serving("in") as other:
        links = [
            "../top.nc",
            "/top.nc",
            "%2e%2e/top.nc",
            "..%2ftop.nc",
            f"{other.url}/d/a/",
            "",
            "./",
            "#x",
            "a/",
            "a/",
        ]
        page = "<title>Index of /d</title>" + "".join(f'<a href="{link}">x</a>' for link in [*links, "/d/old/"])
        server.spoil("/d/", web.reply(200, f"{page}</html>".encode()))
        run(web_recipe(".", [f"{server.url}/d/*/p/*.nc", f"{server.url}/d/*.nc"], exclude=f"{server.url}/d/old"))
        assert other.requests() == []
    assert stations() == {f"{server.url}/d/a/p/1.nc": 1}
    assert sorted(request.path for request in server.requests()) == ["/d/", "/d/", "/d/a/", "/d/a/p/", "/d/a/p/1.nc"]


def test_a_loop_of_links_on_the_servers_disk_doubles_nothing(root):
    publish(0, "in/a.nc")
    publish(1, "in/x/x/x/b.nc")
    os.symlink(".", "in/again")
    os.symlink("..", "in/x/x/up")
    report = run(web_recipe(root, read=BY_PATH))
    assert stations() == {"a.nc": 0, "x/x/x/b.nc": 1}
    assert [warning["kind"] for warning in report["steps"][0]["warnings"]] == ["link_loop"] * 2


def test_links_that_never_end_stop_the_run(server):
    def endless(handler):
        handler.answer(200, {}, f"<h1>Index of</h1><a href={len(handler.path)}/>x</a></html>".encode())

    server.fault = lambda _: endless
    assert "do not end" in run(web_recipe(server.url), code=1)["error"]["message"]


def test_one_name_needs_no_folder_page_and_may_be_optional(server):
    server.has_pages = False
    publish(0, "in/a b.nc")
    job = web_recipe(".", [f"{server.url}/a%20b.nc", f"{server.url}/none.nc"], step="ingest")
    assert [error["kind"] for error in failures(run(job, code=3)).values()] == ["unreadable"]
    job["steps"][0]["ingest"]["optional"] = True
    assert counts(run(job)) == {"unchanged": 1}
    assert "needs `index`" in run(web_recipe(server.url), code=1)["error"]["hint"]
    assert counts(run(web_recipe(server.url, step="ingest", optional=True))) == {}


def test_a_list_on_the_web_names_urls_in_either_spelling_but_no_local_file(server, folder):
    for number, name in enumerate(ODD_NAMES):
        publish(number, f"in/{name}")
    lines = [f"{server.url}/{quote(name)}" for name in ODD_NAMES] + ODD_NAMES + [f"{server.url}/a b.nc"]
    Path("in/list.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    job = web_recipe(server.url, None, step="ingest", files_from=f"{server.url}/list.txt")
    assert counts(run(job)) == {"added": 9}
    Path("in/list.txt").write_text(f"{folder}/in/a b.nc")
    assert "list.txt:1: " in run(job, code=1)["error"]["message"]


def test_a_file_waits_until_its_download_shows_that_it_is_old_enough(server):
    publish(0, "in/old.nc")
    Path("in/arriving.nc").write_bytes(Path("in/old.nc").read_bytes()[:100])
    job = web_recipe(server.url, min_age="1h")
    assert counts(run(job)) == {"added": 1, "waiting": 1}
    publish(1, "in/arriving.nc")
    publish(2, "in/old.nc")
    os.utime("in/old.nc")
    assert counts(run(job)) == {"added": 1, "waiting": 1}
    assert stations() == {"old.nc": 0, "arriving.nc": 1}


def test_a_file_whose_server_gives_no_time_does_not_wait(server):
    server.validators = ["ETag"]
    publish(0, "in/a.nc")
    assert counts(run(web_recipe(server.url, min_age="1h"))) == {"added": 1}


def test_what_one_root_has_said_about_a_path_is_not_asked_of_another():
    publish(4, "in/older/a.nc")
    publish(0, "in/newer/a.nc")
    with pythons_server("in") as server:
        for root in ["newer", "newer", "older"]:
            web.age("in/newer/a.nc")
            run(web_recipe(f"{server.url}/{root}"))
    assert stations() == {"a.nc": 4}


def test_a_table_from_a_local_mirror_goes_on_from_the_web_and_a_correction_stays(server):
    for number in range(3):
        publish(number, f"in/{number}.nc")
    publish(9, "fixed/1.nc")
    correction = {"correct": {"files": str(Path("fixed/*").absolute())}}
    for root, fetched in [("in", []), (server.url, ["0.nc", "1.nc", "2.nc"]), (server.url, [])]:
        job = web_recipe(root)
        run(job | {"steps": [*job["steps"], correction]})
        assert (server.asked_for(), sorted(stations().values())) == (fetched, [0, 2, 9])
    os.remove("in/2.nc")
    assert counts(run(job))["removed"] == 1


def test_the_other_commands_take_urls(root):
    publish(0, "in/a b/x#1.nc")
    Path("in/a b/about.html").write_text("<html>About</html>")
    assert json.loads(cli("inspect", f"{root}/a%20b/x%231.nc", "--json").stdout)["attrs"]["station"] == "S0"
    assert "404" in cli("inspect", f"{root}/none.nc", code=1).stderr
    cli("init", f"{root}/a%20b/" + "catalog.html" * root.endswith("catalog"))
    assert "1 added" in cli("plan", "recipe.yaml", "--read").stdout.replace("to add", "added")
    first = json.loads(cli("run", "recipe.yaml", "--json", "--done-list", "done.txt").stdout)
    assert Path("done.txt").read_text() == ""
    cli("run", "recipe.yaml", "--rebuild")
    assert stations("collection.lance") == {"x#1.nc": 0} and first["warnings"][0]["kind"] == "not_done"


def test_undo_takes_a_dataset_out_only_while_the_server_has_its_file(root):
    publish(0, "in/a.nc")
    run(web_recipe(root))
    publish(1, "in/b.nc")
    second = run(web_recipe(root))["run_id"]
    os.rename("in/b.nc", "b.nc")
    assert "last copy" in cli("undo", "t.lance", second, code=1).stderr
    os.rename("b.nc", "in/b.nc")
    cli("undo", "t.lance", second)
    assert counts(run(web_recipe(root))) == {"unchanged": 1, "held": 1}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"table": {"uri": "https://127.0.0.1:1/t.lance"}}, "only source files"),
        ({"root": "https://"}, "is not a URL"),
        ({"steps": [{"sync": {"files": "https://*/a.nc"}}]}, "on one server"),
        ({"storage_options": {"connections": 0}}, "from 1 up"),
        ({"storage_options": {"headers": "X: y"}}, "takes a map"),
        ({"storage_options": {"headers": {"a b": "c"}}}, "not a header's name"),
    ],
)
def test_a_wrong_recipe_is_refused_before_any_request(change, cause):
    assert cause in cli("run", save(recipe() | change), code=2).stderr
