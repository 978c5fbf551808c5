"""Credentials go to the server that they are for, and nowhere else."""

import base64
import json
import os
from pathlib import Path

import nginx
import pytest
import web
from helpers import cli, save
from web import counts, failures, publish, run, stations, web_recipe

SECRET = "s3cr3t-t0ken"
HEADERS = {"headers": {"Authorization": "Bearer {{ env.TOKEN }}", "X-Key": "{{ env.TOKEN }}"}, "allow_http": True}


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    publish(0, "in/a.nc")


def authorizations(server):
    return {(request.headers.get("authorization"), request.headers.get("x-key")) for request in server.requests()}


def assert_untold(*outputs):
    stored = [path.read_bytes() for path in Path("t.lance").rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in content for content in stored)
    assert not any(SECRET in done.stdout + done.stderr for done in outputs)


@pytest.mark.parametrize("by_netrc", [False, True])
def test_another_port_gets_no_credentials_by_a_redirect(server, by_netrc):
    if by_netrc:
        Path("netrc").write_text(f"machine 127.0.0.1\r\n login me password {SECRET}\r\ndefault login me password all")
    basic = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    with web.serving("in") as other:
        server.spoil(".nc", web.redirect(other.url + "{}?hop=1"))
        other.fault = lambda request: request.query and web.redirect("/a.nc")
        done = cli("run", save(web_recipe(server.url, options={"allow_http": True} if by_netrc else HEADERS)), "-vv")
        assert authorizations(server) == {(basic, None) if by_netrc else (f"Bearer {SECRET}", SECRET)}
        assert authorizations(other) == {(None, None)}
    assert stations() == {"a.nc": 0}
    assert_untold(done)


def test_headers_are_for_the_roots_server_or_else_for_the_only_one(server):
    with web.serving("in") as other:
        files = [f"{server.url}/*.nc", f"{other.url}/*.nc"]
        assert "nothing says whether" in run(web_recipe(".", files, HEADERS), code=1)["error"]["message"]
        run(web_recipe(server.url, files, HEADERS))
        assert (authorizations(server), authorizations(other)) == ({(f"Bearer {SECRET}", SECRET)}, {(None, None)})
    options = json.dumps({"headers": {"X-Key": SECRET}, "allow_http": "true"})
    cli("inspect", f"{server.url}/a.nc", env=os.environ | {"NDKEEP_STORAGE_OPTIONS": options})
    assert authorizations(server) == {(None, SECRET)}


def test_without_tls_credentials_need_allow_http(server):
    error = run(web_recipe(server.url, options=HEADERS | {"allow_http": False}), code=1)["error"]
    assert "without TLS" in error["message"] and server.requests() == []
    Path("netrc").write_text(f"machine 127.0.0.1 login me password {SECRET}")
    server.spoil("", web.reply(401))
    assert "allow_http" in run(web_recipe(server.url), code=1)["error"]["hint"]
    assert authorizations(server) == {(None, None)}


def test_with_tls_they_need_nothing_and_a_redirect_may_not_leave_it(server):
    guard = f'if ($http_authorization != "Bearer {SECRET}") {{ return 401; }}'
    with nginx.serving("in", tls=True, more=f"{guard} location /out {{ return 302 {server.url}/a.nc; }}") as secure:
        job = web_recipe(secure.url, ["*.nc", "out.nc"], HEADERS | {"allow_http": False})
        report = run(job, code=3, SSL_CERT_FILE=str(secure.certificate))
    assert "has no TLS" in failures(report)["out.nc"]["message"] and server.requests() == []
    assert stations() == {"a.nc": 0}


def test_a_signed_url_is_sent_whole_and_its_query_is_neither_kept_nor_shown(server):
    query = f"expires=1&signature=a%2Fb+{SECRET}"
    Path("list.txt").write_text("".join(f"{server.url}/{name}?{query}\n" for name in ["a.nc", "gone.nc", "down.nc"]))
    server.spoil("down.nc", web.reply(503, SECRET.encode()))
    job = web_recipe(".", f"{server.url}/a.nc?{query}", step="ingest", files_from="list.txt")
    outputs = [cli("run", save(job), "-vv", *flags, code=3) for flags in [[], ["--json"]]]
    outputs += [cli("inspect", f"{server.url}/{name}?{query}", code=None) for name in ["a.nc", "gone.nc"]]
    assert {request.query for request in server.requests()} == {query}
    assert stations() == {f"{server.url}/a.nc": 0}
    for wrong in [{"root": f"{server.url}?{query}"}, {"root": f"http://me:{SECRET}@127.0.0.1:1"}, {"typo": 1}]:
        outputs.append(cli("run", save(job | wrong), code=2))
    assert_untold(*outputs)


def test_urls_that_differ_only_in_their_query_fail_and_none_is_dropped_silently(server):
    Path("list.txt").write_text(f"{server.url}/a.nc?day=1\n{server.url}/a.nc?day=2")
    report = run(web_recipe(server.url, None, step="ingest", files_from="list.txt"), code=3)
    assert "differ only in their query" in failures(report)["a.nc"]["message"]


def test_a_relative_url_may_be_signed_too_and_two_steps_keep_their_queries_apart(server):
    publish(1, "other.nc")
    server.fault = lambda request: request.query.endswith("2") and web.reply(200, Path("other.nc").read_bytes())
    Path("list.txt").write_text(f"a.nc?key={SECRET}2")
    job = web_recipe(server.url, f"a.nc?key={SECRET}1", step="ingest", read={"key": "{{ attrs.station }}"})
    job["steps"].append({"ingest": {"files_from": "list.txt"}})
    done = cli("run", save(job), "--json")
    assert cli("sql", "t.lance", "SELECT source.key AS k FROM datasets", "--format=csv").stdout.split() == [
        "k",
        "S0",
        "S1",
    ]
    assert_untold(done)


def test_a_list_on_the_web_cannot_have_the_default_login_sent_elsewhere(server):
    Path("netrc").write_text(f"default login me password {SECRET}")
    with web.serving("in") as other:
        Path("in/list.txt").write_text(f"{other.url}/a.nc")
        run(web_recipe(".", None, {"allow_http": True}, step="ingest", files_from=f"{server.url}/list.txt"))
        assert authorizations(other) == {(None, None)} != authorizations(server)


def test_a_broken_netrc_is_named_and_not_quoted(server):
    Path("netrc").write_text(f"machine 127.0.0.1 login me password my {SECRET}")
    done = cli("run", save(web_recipe(server.url)), code=1)
    assert "not a valid netrc" in done.stderr
    assert_untold(done)


def test_the_proxy_variables_are_honoured(server):
    with web.serving("in") as proxy:
        assert counts(run(web_recipe(server.url), http_proxy=proxy.url)) == {"added": 1}
        assert (len(proxy.requests()), len(server.requests())) == (2, 0)
        run(web_recipe(server.url), http_proxy=proxy.url, no_proxy="127.0.0.1")
        assert (len(proxy.requests()), len(server.requests())) == (0, 1)
