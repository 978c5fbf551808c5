"""An S3 server on loopback, and a proxy in front of it that misbehaves on request."""

import contextlib
import http.client
import http.server
import json
import os
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import boto3
import pytest

KEY, SECRET = "AKIAEXAMPLEKEY", "a-very-private-secret"

# moto checks a condition and then writes, without a lock. S3 does both at once.
SERVER = """
import logging, threading
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

logging.disable()
moto, lock = DomainDispatcherApplication(create_backend_app), threading.Lock()

def one_at_a_time(environ, start):
    with lock:
        return list(moto(environ, start))

server = make_server("127.0.0.1", 0, one_at_a_time, threaded=True)
print(server.port, flush=True)
server.serve_forever()
"""


@contextlib.contextmanager
def serving():
    """Gives the port."""
    settings = {**os.environ, "AWS_EC2_METADATA_DISABLED": "true"}
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE, env=settings) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()


class Bucket:
    def __init__(self, port):
        self.port, self.name = port, f"b{uuid.uuid4().hex}"
        self.uri = f"s3://{self.name}"
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{port}",
            region_name="us-east-1",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
        )
        self.client.create_bucket(Bucket=self.name)

    def options(self, port=None):
        return {
            "aws_endpoint": f"http://127.0.0.1:{port or self.port}",
            "aws_region": "us-east-1",
            "aws_access_key_id": KEY,
            "aws_secret_access_key": SECRET,
            "allow_http": "true",
        }

    def environment(self):
        return {**os.environ, "NDKEEP_STORAGE_OPTIONS": json.dumps(self.options())}

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def upload(self, folder, prefix):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())

    def contents(self):
        listed = self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        return {
            item["Key"]: self.client.get_object(Bucket=self.name, Key=item["Key"])["Body"].read() for item in listed
        }


@pytest.fixture(scope="session")
def s3_server():
    with serving() as port:
        yield port


@pytest.fixture
def bucket(s3_server):
    return Bucket(s3_server)


class _Relay(http.server.BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            self.server.requests.append((self.command, self.path))
            fault = self.server.fault(self.command, self.path)
        if isinstance(fault, int):
            # A careless server, which repeats the credentials.
            return self.answer(fault, [], f"<Error><Message>{KEY} {SECRET}</Message></Error>".encode())
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            content = reply.read()
        with self.server.lock:
            self.server.body_bytes += len(content)
        if fault != "drop":
            self.answer(reply.status, reply.getheaders(), content[: len(content) // 2] if fault == "cut" else content)

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers or [("Content-Length", len(content))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class _Proxy(http.server.ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def proxy(bucket, fault=lambda method, path: None):
    """`fault` gives a status to answer with, "cut" for half the body, "drop" for no reply, or None."""
    with _Proxy(("127.0.0.1", 0), _Relay) as server:
        server.upstream, server.fault, server.requests, server.lock = bucket.port, fault, [], threading.Lock()
        server.body_bytes = 0
        server.options = bucket.options(server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Weather:
    """Answers every 11th request with 503, cuts every 7th download, and drops the first reply to each commit."""

    def __init__(self):
        self.count, self.commits, self.faults = 0, set(), []

    def __call__(self, method, path):
        self.count += 1
        if method == "PUT" and path.endswith(".manifest") and path not in self.commits:
            self.commits.add(path)
            self.faults.append("drop")
        elif self.count % 11 == 0:
            self.faults.append(503)
        elif self.count % 7 == 0 and method == "GET":
            self.faults.append("cut")
        else:
            return None
        return self.faults[-1]
