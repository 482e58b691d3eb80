"""Real servers and small fakes on loopback, for the tests of shipping."""

import contextlib
import http.client
import http.server
import json
import shutil
import socket
import subprocess
import threading
import time
import types
from pathlib import Path

import pytest

BIN = Path(__file__).resolve().parents[2] / ".deps/servers/bin"
SECRET = "hunter2hunter2"
# "me" and SECRET, with bcrypt at its lowest cost.
HTPASSWD = "me:$2b$04$GyuujVPrdIDUOL2tvsRPYOBv/prKhV.C72XCIJ/LSBzI4TP4gIBJa"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def status_of(port, method, path):
    try:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as link:
            link.request(method, path)
            return link.getresponse().status
    except OSError:
        return None


@contextlib.contextmanager
def running(command, directory, is_ready):
    log = directory / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=directory, env={}, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 300
        while not is_ready(log):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield
    finally:
        process.kill()
        process.wait()


def make_certificate(directory, name):
    """A certificate for 127.0.0.1 that is its own authority. Returns its file and its key's."""
    files = directory / f"{name}.crt", directory / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [*command, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True
    )
    return files


@contextlib.contextmanager
def registry(directory, certificate=None):
    """Yields host:port. With a certificate it speaks TLS, and wants a login."""
    [port] = free_ports(1)
    config = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(directory)}}}
    config["http"] = {"addr": f"127.0.0.1:{port}"}
    if certificate:
        (directory / "htpasswd").write_text(HTPASSWD)
        config["http"]["tls"] = {"certificate": str(certificate[0]), "key": str(certificate[1])}
        config["auth"] = {"htpasswd": {"realm": "tests", "path": "htpasswd"}}
    (directory / "config.yml").write_text(json.dumps(config))
    command = [BIN / "docker-registry", "serve", "config.yml"]
    with running(command, directory, lambda log: "listening on" in log.read_text()):
        yield f"127.0.0.1:{port}"


@contextlib.contextmanager
def s3_server(directory):
    """Yields the endpoint. The bucket `kernels` needs the key `me`, and `open` needs none."""
    if not (BIN / "weed").exists() and not shutil.which("micromamba"):
        pytest.skip("the S3 server comes from conda-forge, and this machine has no micromamba")
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = free_ports(len(names))
    identities = [
        {
            "name": "me",
            "credentials": [{"accessKey": "me", "secretKey": SECRET}],
            "actions": ["Admin"],
        },
        {"name": "anonymous", "actions": ["Read:open", "Write:open", "List:open"]},
    ]
    (directory / "s3.json").write_text(json.dumps({"identities": identities}))
    command = [
        BIN / "weed",
        "-logtostderr",
        "server",
        "-ip=127.0.0.1",
        "-dir=.",
        "-master.peers=none",
    ]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=30"]
    command += ["-volume.minFreeSpace=0", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += ["-s3.localSocket=s3.socket", "-filer.localSocket=filer.socket"]
    command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]

    def is_ready(_):
        filer = ports[names.index("filer.port")]
        made = [status_of(filer, "POST", f"/buckets/{name}/") for name in ("kernels", "open")]
        return all(made) and status_of(ports[0], "GET", "/open?list-type=2") == 200

    with running(command, directory, is_ready):
        yield f"http://127.0.0.1:{ports[0]}"


@contextlib.contextmanager
def fake(answer):
    """Yields the host:port of a web server, and the requests that it has seen.

    `answer(request)` returns the status, the headers and the body.
    """
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle(self):
            # Whoever tries TLS first is turned away at once.
            if self.rfile.peek(1)[:1] != b"\x16":
                super().handle()

        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(
                request := types.SimpleNamespace(
                    method=self.command, path=self.path, headers=self.headers, body=self.body
                )
            )
            status, headers, body = answer(request)
            self.send_response_only(status)
            headers = {"Content-Length": str(len(body))} | headers
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
            self.close_connection = self.command != "HEAD" and int(
                headers["Content-Length"]
            ) != len(body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def forward(request, place):
    """The answer of the server at host:port to the same request."""
    with contextlib.closing(http.client.HTTPConnection(place, timeout=60)) as link:
        link.request(request.method, request.path, request.body, dict(request.headers))
        response = link.getresponse()
        headers = {
            name: value for name, value in response.getheaders() if name != "Transfer-Encoding"
        }
        return response.status, headers, response.read()
