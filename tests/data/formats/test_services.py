"""s3fs and huggingface_hub against imitations of their servers on loopback."""

import importlib
import json
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote

import numpy as np
import pytest

from parl_agents.data import load, save
from parl_agents.data.formats import FORMATS, url
from tests.data.formats.samples import assert_same, needs, random_episodes

pytest.importorskip("aiohttp")


class Files(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.server.sent += len(body)
            self.wfile.write(body)

    def send_file(self, path):
        if not path.is_file():
            return self.answer(404, headers=[("X-Error-Code", "EntryNotFound")])
        data, span = path.read_bytes(), re.findall(r"\d+", self.headers.get("Range", ""))
        if span and self.server.pauses:
            return self.answer(429, headers=[("Retry-After", self.server.pauses.pop())])
        self.answer(*((206, data[int(span[0]) : int(span[1]) + 1]) if span else (200, data)))

    def do_GET(self):
        self.send_file(Path(unquote(self.path[1:])))

    def do_HEAD(self):
        self.do_GET()


class Bucket(Files):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        if "list-type" not in query:
            return self.send_file(Path(unquote(path.removeprefix("/lab/"))))
        prefix = parse_qs(query).get("prefix", [""])[0]
        entries = [
            f"<CommonPrefixes><Prefix>{item}/</Prefix></CommonPrefixes>"
            if item.is_dir()
            else f"<Contents><Key>{item}</Key><Size>{item.stat().st_size}</Size></Contents>"
            for item in Path().glob(f"{prefix}*")
        ]
        listing = f"<KeyCount>{len(entries)}</KeyCount>{''.join(entries)}"
        self.answer(200, f"<ListBucketResult>{listing}</ListBucketResult>".encode())


class Hub(Files):
    """Each commit is a folder."""

    def do_GET(self):
        pattern = r".*?/lab/demos(?:/(\w+)/([^/]+)/?(.*))?"
        kind, revision, rest = re.match(pattern, unquote(self.path.partition("?")[0])).groups()
        commit = Path(self.server.head if revision in (None, "main") else revision)
        if kind == "resolve":
            self.send_file(commit / rest)
        elif kind != "tree":
            self.answer(200, json.dumps({"id": "lab/demos", "sha": commit.name}).encode())
        elif not (commit / rest).is_dir():
            self.answer(404, headers=[("X-Error-Code", "EntryNotFound")])
        else:
            entries = [
                {"type": "file" if item.is_file() else "directory", "size": item.stat().st_size, "oid": "0"}
                | {"path": item.relative_to(commit).as_posix()}
                for item in (commit / rest).iterdir()
            ]
            self.answer(200, json.dumps(entries).encode())


@pytest.fixture
def serve(workdir):
    servers = []

    def start(handler):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), handler))
        vars(server).update(sent=0, pauses=[], address=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize("format", [pytest.param(format, marks=needs(format)) for format in FORMATS])
@pytest.mark.thorough
def test_every_layout_opens_from_s3(format, serve, monkeypatch):
    pytest.importorskip("s3fs").S3FileSystem.clear_instance_cache()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    given = {"ENDPOINT_URL": serve(Bucket).address, "EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "here"}
    for name, value in (given | {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    save(random_episodes(3), "set", format, warn=False)
    assert_same(load("s3://lab/set"), load("set"))


@pytest.fixture
def hub(serve):
    """The client reads its address from the environment when it is imported."""
    constants, server = pytest.importorskip("huggingface_hub.constants"), serve(Hub)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ENDPOINT", server.address)
        for name in ("XET", "TELEMETRY", "IMPLICIT_TOKEN"):
            patch.setenv(f"HF_HUB_DISABLE_{name}", "1")
        importlib.reload(constants)
        yield server
    importlib.reload(constants)


@needs("lerobot")
@pytest.mark.thorough
def test_a_stream_from_the_hub_stays_at_its_commit_and_fetches_each_byte_about_once(hub):
    for commit in (1, 2):
        frames = np.random.default_rng(commit).integers(0, 256, (6, 60, 64, 64, 3), np.uint8)
        episodes = [{"obs/top": top, "action": np.full((60, 1), commit)} for top in frames]
        save(episodes, str(commit) * 40, "lerobot", video=True, warn=False)
    hub.head = "1" * 40
    streamed = load("hf://datasets/lab/demos")
    hub.head = "2" * 40
    assert_same(streamed, load("1" * 40))
    assert hub.sent < 2 * sum(file.stat().st_size for file in Path("1" * 40).rglob("*.*"))


@needs("rlds")
def test_a_server_gets_the_pause_that_it_asks_for(serve, monkeypatch):
    save(random_episodes(3), "set", "rlds", warn=False)
    server, slept = serve(Files), []
    monkeypatch.setattr(url.time, "sleep", slept.append)
    server.pauses = [time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime(time.time() + 200)), "7"]
    assert_same(load(f"{server.address}/set"), load("set"))
    assert slept == [7, pytest.approx(170, abs=30)]
    server.pauses = ["86400"]
    with pytest.raises(ConnectionError, match="86,400 s"):
        load(f"{server.address}/set").lengths.sum()
