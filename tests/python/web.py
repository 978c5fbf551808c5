"""A web server on loopback that has folder pages and THREDDS catalogs, and misbehaves on request."""

import contextlib
import email.utils
import gzip
import hashlib
import html
import http.server
import itertools
import json
import os
import threading
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from helpers import cli, profile, recipe, save, write

CATALOGS, FILE_SERVICE = "/thredds/catalog", "/thredds/fileServer"
LOGIN_PAGE = b"<!DOCTYPE html><html><title>Sign in</title><form><input type=password></form></html>"
ODD_NAMES = ["a b.nc", "100%.nc", "%41.nc", "x+y.nc", "no#1.nc", "what?.nc", "é&<'>.nc", "c:d;e.nc", "s p/%2e%2e/in.nc"]
QUICK = {"client_max_retries": 2}
_past_minutes = itertools.count(1_700_000_000, 60)


class Request(NamedTuple):
    method: str
    path: str
    query: str
    headers: dict
    time: float


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        self.place = unquote(url.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.place, url.query, headers, time.monotonic())
        with server.lock:
            server.seen.append(request)
            fault = server.fault(request)
        with contextlib.suppress(ConnectionError):
            fault(self) if fault else self.answer(*self.proper_reply())

    do_HEAD = do_GET

    def log_message(self, *_):
        pass

    def answer(self, status, headers=None, body=b"", sent=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[:sent])

    def proper_reply(self):
        place, folder = self.place, self.server.folder
        if place.startswith(CATALOGS):
            inside = folder / place.removeprefix(CATALOGS).removesuffix("catalog.xml").strip("/")
            is_catalog = place.endswith("/catalog.xml") and inside.is_dir()
            return (200, {}, catalog(inside, folder)) if is_catalog else (404, {}, b"")
        path = folder / place.removeprefix(FILE_SERVICE).strip("/")
        if path.is_dir() and self.server.has_pages:
            return 200, {"Content-Type": "text/html"}, page(path, place)
        return self.file_reply(path) if path.is_file() else (404, {}, b"<html>Not here</html>")

    def file_reply(self, path):
        body = path.read_bytes()
        etag = f'"{hashlib.sha256(body).hexdigest()[:12]}"'
        every = {"ETag": etag, "Last-Modified": email.utils.formatdate(path.stat().st_mtime, usegmt=True)}
        headers = {name: every[name] for name in self.server.validators}
        if self.headers.get("If-None-Match", self.headers.get("If-Modified-Since")) in headers.values():
            return 304, headers | {"Content-Length": None}, b""
        if self.headers.get("If-Range") == etag:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            return 206, headers | {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}, body[start:]
        return 200, headers, body


def page(folder, place):
    """As Apache makes it, with a rounded size."""
    lines = []
    for path in sorted(folder.iterdir()):
        name, found = path.name + "/" * path.is_dir(), path.stat()
        when = time.strftime("%Y-%m-%d %H:%M", time.gmtime(found.st_mtime))
        size = "-" if path.is_dir() else f"{found.st_size / 1024:.0f}K"
        link = f'<a href="./{quote(name)}">{html.escape(name)}</a>'
        lines.append(f"<tr><td>{link}</td><td align=right>{when}  </td><td>{size}</td></tr>")
    top = '<tr><th><a href="?C=N;O=D">Name</a></th></tr><tr><td><a href="../">Parent Directory</a></td></tr>'
    return f"<html><title>Index of {html.escape(place)}</title><table>{top}{''.join(lines)}</table></html>".encode()


def catalog(folder, top):
    """As a THREDDS server makes it for a folder that it scans."""
    lines = []
    for path in sorted(folder.iterdir()):
        name, found = html.escape(path.name), path.stat()
        if path.is_dir():
            lines.append(f'<catalogRef xlink:href="{quote(path.name)}/catalog.xml" xlink:title="{name}" name=""/>')
            continue
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(found.st_mtime))
        lines.append(
            f'<dataset name="{name}" urlPath="{html.escape(str(path.relative_to(top)))}">'
            f'<dataSize units="Kbytes">{found.st_size / 1000:.1f}</dataSize><date type="modified">{when}</date>'
            "</dataset>"
        )
    return catalog_of("\n".join(lines))


def catalog_of(datasets):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<catalog xmlns="http://www.unidata.ucar.edu/namespaces/thredds/InvCatalog/v1.0"
    xmlns:xlink="http://www.w3.org/1999/xlink">
  <service name="all" serviceType="Compound" base="">
    <service name="dap" serviceType="OpenDAP" base="/thredds/dodsC/"/>
    <service name="http" serviceType="HTTPServer" base="{FILE_SERVICE}/"/>
  </service>
  <service name="latest" serviceType="Resolver" base=""/>
  <dataset name="Files">
    <metadata inherited="true"><serviceName>all</serviceName></metadata>
    <dataset name="latest.xml" urlPath="latest.xml"><serviceName>latest</serviceName></dataset>
    {datasets}
  </dataset>
</catalog>""".encode()


class Server(http.server.ThreadingHTTPServer):
    """`fault` takes a request, and gives one of the faults below or None."""

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = Path(folder).resolve(), f"http://127.0.0.1:{self.server_port}"
        self.fault, self.validators, self.has_pages = lambda _: None, ["ETag", "Last-Modified"], True
        self.seen, self.lock, self.closing = [], threading.Lock(), threading.Event()

    def handle_error(self, *_):
        """A client that is killed drops its connections."""

    def requests(self):
        """Those since the last call."""
        with self.lock:
            seen, self.seen = self.seen, []
        return seen

    def asked_for(self, ending=".nc"):
        return sorted(Path(request.path).name for request in self.requests() if request.path.endswith(ending))

    def spoil(self, ending, fault, times=None):
        """Answers the first few requests for such a path with a fault, or all of them."""
        count = itertools.count()

        def choose(request):
            return fault if request.path.endswith(ending) and (times is None or next(count) < times) else None

        self.fault = choose

    def mend(self):
        self.fault = lambda _: None


@contextlib.contextmanager
def serving(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


def reply(status, body=b"", **headers):
    return lambda handler: handler.answer(status, {name.replace("_", "-"): v for name, v in headers.items()}, body)


def redirect(to):
    """`to` may have {} for the path that was asked for."""
    return lambda handler: handler.answer(302, {"Location": to.format(handler.path)})


def cut(handler):
    status, headers, body = handler.proper_reply()
    handler.answer(status, headers, body, sent=(len(body) + 1) // 2)
    handler.close_connection = True


def cut_without_length(handler):
    status, headers, body = handler.proper_reply()
    handler.answer(status, headers | {"Content-Length": None}, body, sent=len(body) * 2 // 3)
    handler.close_connection = True


def stall(handler):
    cut(handler)
    handler.server.closing.wait()


def hang_up(handler):
    handler.close_connection = True


login = reply(200, LOGIN_PAGE, Content_Type="text/html")


def age(path):
    """Gives a file a time long past, and a minute later than the last one given."""
    os.utime(path, (moment := next(_past_minutes), moment))


def publish(number, path):
    write(profile(number), path, format="NETCDF3_CLASSIC")
    age(path)


def write_index(rows, path="in/index.csv", header="file,updated"):
    text = "".join(f"{line}\n" for line in ["# Title : Files, for a test", header, *rows]).encode()
    Path(path).write_bytes(gzip.compress(text) if str(path).endswith(".gz") else text)
    age(path)


def index_at(uri, **more):
    return {"uri": str(uri), "path": "file", "version": "updated", **more}


def web_recipe(root, files="**/*.nc", options=None, **more):
    return recipe(files, **more) | {"root": str(root), "storage_options": QUICK | (options or {})}


def run(job, *flags, code=0, **environment):
    """Gives the report."""
    done = cli("run", save(job), "--json", *flags, code=code, env=os.environ | environment)
    return json.loads(done.stdout)


def counts(report):
    return {outcome: count for outcome, count in report["steps"][0]["counts"].items() if count}


def failures(report):
    return {file["path"]: file["error"] for step in report["steps"] for file in step["files"] if file.get("error")}


def stations(uri="t.lance"):
    """The number of the profile that each stored path has. None may be there twice."""
    lines = cli("sql", uri, "SELECT source.path AS path, attrs.station AS station FROM datasets", "--json").stdout
    found = [(row["path"], int(row["station"][1:])) for row in map(json.loads, lines.splitlines())]
    assert len(dict(found)) == len(found)
    return dict(found)
