"""Datasets behind a web server on loopback, which counts the bytes that it sends."""

import functools
import os
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from parl_agents.data import Episodes, load, save
from parl_agents.data.formats import url
from parl_agents.errors import InputError
from tests.data.formats.samples import assert_refused, assert_same, needs, random_episodes

pytest.importorskip("aiohttp")
pytest.importorskip("fsspec")

streamed = pytest.mark.parametrize(
    ("format", "name"),
    [
        pytest.param(format, name, marks=needs(format))
        for format, name in [("lerobot", "数据 #1"), ("zarr", "set"), ("zarr", "set.zip"), ("rlds", "set")]
    ],
)


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def list_directory(self, path):
        return super().list_directory(path) if self.server.lists else self.send_error(404)

    def do_GET(self):
        path, server = self.translate_path(self.path), self.server
        if not os.path.isfile(path):
            return super().do_GET()
        span = server.ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        with open(path, "rb") as file:
            data = file.read()
        data = data[int(span[1]) : int(span[2]) + 1] if span else data
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        is_dropped, server.drops = server.drops > 0, server.drops - 1
        server.sent += len(data)
        self.wfile.write(data[: len(data) // 2] if is_dropped else data)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(url, "PAUSES", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        vars(server).update(sent=0, drops=0, lists=False, ranges=True)
        server.address = lambda name: f"http://127.0.0.1:{server.server_port}/{url.quote(name)}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@needs("zarr")
def test_the_secrets_of_an_address_are_used_and_never_shown_or_stored(server, tmp_path, command):
    episodes = [{"obs": np.zeros((4, 1), "f4"), "action": np.arange(4) % 2}] * 4
    save(episodes, tmp_path / "set.zip", "zarr")
    good, missing = (server.address(name).replace("//", "//li:hunter2@") for name in ("set.zip", "gone.zip"))
    said = [
        command("data", "info", good),
        command("data", "info", f"{missing}?signature=swordfish"),
        command("train", "--algo", "bc", "--dataset", good, "--steps", 2, "--output", "run"),
        command("train", "--resume", "run", "--steps", 4),
        command("train", "--resume", "run", "--steps", 4, "--dataset", good),
    ]
    assert [each.status for each in said] == [0, 2, 0, 2, 0]
    assert "give --dataset again" in said[3].err
    texts = [(each.out + each.err).encode() for each in said] + [
        f.read_bytes() for f in Path("run").iterdir()
    ]
    assert not any(b"hunter2" in text or b"swordfish" in text for text in texts)


def noise(count=16):
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (count, 30, 96, 96, 3), np.uint8)
    return Episodes([{"obs/top": top, "action": rng.normal(size=(30, 2))} for top in frames])


@streamed
@pytest.mark.parametrize("is_simple", [False, True], ids=["ranges", "listings"])
def test_a_url_gives_what_the_files_give(format, name, is_simple, server, tmp_path):
    server.lists, server.ranges = is_simple, not is_simple
    save(episodes := random_episodes(3), tmp_path / name, format, warn=False)
    assert_same(load(server.address(name)), episodes)


@streamed
@pytest.mark.parametrize("video", [False, True])
@pytest.mark.thorough
def test_only_what_is_read_is_fetched(format, name, video, server, tmp_path):
    if video and format != "lerobot":
        pytest.skip("only LeRobot has videos")
    save(noise(), tmp_path / name, format, video=video, warn=False)
    size = sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
    np.testing.assert_equal(load(server.address(name))[9], load(tmp_path / name)[9])
    assert server.sent < size / 5
    if format != "rlds":  # whose record has all fields
        server.sent = 0
        assert len(list(load(server.address(name), fields=["action"]))) == 16
        assert server.sent < size / 25


@streamed
def test_a_dropped_connection_is_retried_and_then_reported(format, name, server, tmp_path):
    save(noise(4), tmp_path / name, format, video=True, warn=False)
    episodes, expected = load(server.address(name)), load(tmp_path / name)
    server.drops = 2
    np.testing.assert_equal(episodes[1], expected[1])
    server.drops = 1000
    with pytest.raises(ConnectionError, match=r"127\.0\.0\.1.*3 tries"):
        episodes[3]
    server.drops = 0
    np.testing.assert_equal(episodes[3], expected[3])


@pytest.mark.parametrize(
    ("format", "pattern"),
    [
        pytest.param(format, pattern, marks=needs(format))
        for format, pattern in [
            ("lerobot", "*.mp4"),
            ("lerobot", "data/*/*"),
            ("zarr", "1.0.0.0"),
            ("rlds", "*-of-*"),
        ]
    ],
)
def test_a_missing_file_is_named(format, pattern, server, tmp_path):
    save(noise(2), tmp_path / "set", format, video=True, warn=False)
    (file := next((tmp_path / "set").rglob(pattern))).unlink()
    assert_refused(server.address("set"), f"{file.name} is missing")


@pytest.mark.parametrize("version", [2, 3])
def test_another_tools_zarr_needs_a_listing_or_consolidated_metadata(version, server, tmp_path):
    zarr = pytest.importorskip("zarr", minversion="3")
    root = zarr.open_group(tmp_path / "set", mode="w", zarr_format=version)
    root.create_array("data/arm/q", data=np.arange(1.0, 8), chunks=(2,))
    root.create_array("meta/episode_ends", data=np.array([3, 7]))
    assert_refused(server.address("set"), "consolidate_metadata")
    server.lists = True
    assert load(server.address("set"))[1]["obs/arm/q"].tolist() == [4, 5, 6, 7]
    server.lists = False
    with pytest.warns() if version == 3 else np.errstate():
        zarr.consolidate_metadata(tmp_path / "set")
    assert load(server.address("set"))[1]["obs/arm/q"].tolist() == [4, 5, 6, 7]


def test_what_does_not_stream_is_fetched_whole(server, tmp_path):
    (tmp_path / "logs").mkdir()
    save(noise(2), tmp_path / "logs/demos.npz", "npz")
    server.lists = True
    for name in ("logs/demos.npz", "logs"):
        assert_same(load(server.address(name)), noise(2))


def test_what_is_not_there_is_refused(server):
    assert_refused(server.address("demos.hdf5"), "Check the address")
    assert_refused("nonesuch://bucket/set", "nonesuch")
    with pytest.raises(InputError, match="only read"):
        save(noise(1), server.address("set"), "npz")
