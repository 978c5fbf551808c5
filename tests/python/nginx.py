"""nginx on loopback, with folder pages, ETags, ranges and, if wanted, TLS."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

NGINX = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")

# One process keeps the user's rights, so it can read a private folder.
SETTINGS = """
{modules}
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 256; }}
http {{
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    log_format brief '$request_method $request_uri $status $body_bytes_sent $connection';
    access_log access.log brief;
    default_type application/octet-stream;
    sendfile on;
    server {{
        listen 127.0.0.1:{port} {ssl};
        root "{folder}";
        autoindex on;
        location = /logged {{ return 204; }}
        {more}
    }}
}}
"""


class Request(NamedTuple):
    method: str
    path: str
    status: str
    bytes: str
    connection: str


class Nginx:
    def __init__(self, home, port, has_tls):
        self.home, self.port, self.seen = home, port, 0
        self.url = f"{'https' if has_tls else 'http'}://127.0.0.1:{port}"
        self.certificate = home / "certificate.pem"

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def requests(self):
        """Those since the last call."""
        # nginx logs after it has replied, and in order. So all is logged once it has answered us.
        with socket.create_connection(("127.0.0.1", self.port)) as last:
            last.sendall(b"GET /logged HTTP/1.0\r\n\r\n")
            last.recv(1)
        lines = (self.home / "access.log").read_text().splitlines()
        new, self.seen = lines[self.seen :], len(lines)
        return [request for line in new if (request := Request(*line.split())).path not in ("/logged", "-")]


def make_certificate(home):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    about = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    command = ["openssl", "req", "-x509", *key, *about, "-days", "2", "-out", "certificate.pem"]
    subprocess.run(command, cwd=home, check=True, capture_output=True)
    return "ssl_certificate certificate.pem; ssl_certificate_key key.pem;"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(folder, tls=False, more="", modules=""):
    """`more` goes into the server's settings, and `modules` in front of all."""
    assert NGINX and shutil.which("openssl"), "Install nginx and openssl, which the tests of web sources need."
    with tempfile.TemporaryDirectory() as name:
        server = Nginx(home := Path(name), free_port(), tls)
        more += make_certificate(home) if tls else ""
        words = {"port": server.port, "ssl": "ssl" * tls, "folder": Path(folder).resolve()}
        (home / "nginx.conf").write_text(SETTINGS.format(more=more, modules=modules, **words))
        with subprocess.Popen([NGINX, "-p", home, "-c", "nginx.conf", "-e", "error.log"]) as process:
            try:
                while not server.is_listening():
                    assert process.poll() is None, (home / "error.log").read_text()
                    time.sleep(0.01)
                yield server
            finally:
                process.kill()
