"""A run in a process of its own, on this machine or on a node of a Ray cluster."""

import json
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from parl_agents.files import PARTIAL, replace, scratch_in, sync
from parl_agents.storage import tree
from parl_agents.storage.folder import LAST, LOCK

Event = dict[str, Any]  # as worker.py sends them; the last is {"exit": status}
CHUNK_BYTES = 1 << 24


class Job(Protocol):
    def poll(self) -> list[Event]:
        """What has happened since the last call."""

    def stop(self) -> None:
        """Ask the run to save and end."""

    def kill(self) -> None: ...


def log_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.log")


class LocalJob:
    def __init__(self, options: dict[str, Any], folder: Path, cores: int = 1) -> None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "parl_agents.study.worker", str(folder), str(cores)]
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with log_of(folder).open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches only the sweep.
            process: Any = subprocess.Popen(
                command, stderr=log, env=variables, start_new_session=True, **pipes
            )
        process.stdin.write(f"{tree.to_json(options)}\n".encode())
        self._process = process
        self._lines = queue.SimpleQueue[bytes]()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def poll(self) -> list[Event]:
        if (status := self._process.poll()) is not None:
            self.stop()
            self._reader.join(timeout=2)  # a simulator that it started may still hold the pipe
        events = [json.loads(self._lines.get()) for _ in range(self._lines.qsize())]
        return events if status is None else [*events, {"exit": status}]

    def stop(self) -> None:
        self._process.stdin.close()

    def kill(self) -> None:
        self.stop()
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        with self._process.stdout as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    self._lines.put(line)


class ClusterJob:
    """The run's folder is sent to a node and fetched when the run ends, so no shared disk is needed."""

    def __init__(self, ray: Any, options: dict[str, Any], folder: Path) -> None:
        self._ray, self._folder = ray, folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        device = options.get("device", "auto")
        # Reserve a GPU, or every run would use the first one.
        gpus = int(device.startswith("gpu") or (device == "auto" and "GPU" in ray.cluster_resources()))
        self._node = ray.remote(num_cpus=options.get("threads", 1), num_gpus=gpus)(_Node).remote(folder.name)
        sent = [self._node.put.remote(*part) for part in _parts(folder)]
        placed = {"device": "gpu"} if device.startswith("gpu") else {}
        self._waiting = [*sent, self._node.start.remote(options | placed)]
        self._is_placed = self._is_dropped = False

    def poll(self) -> list[Event]:
        if self._is_dropped:
            return [{"exit": 0}]
        if self._ray.wait(self._waiting, num_returns=len(self._waiting), timeout=0)[1]:
            return []
        try:
            events = self._ray.get(self._waiting)[-1] or []
            self._is_placed = True
            if events and "exit" in events[-1]:
                self._fetch()
                self.kill()
            else:
                self._waiting = [self._node.poll.remote()]
        except self._ray.exceptions.RayError as error:
            self.kill()
            return [{"error": f"its node failed ({str(error).strip().splitlines()[-1]})"}, {"exit": 1}]
        return events

    def stop(self) -> None:
        if self._is_placed:
            self._node.stop.remote()
        else:
            self.kill()

    def kill(self) -> None:
        self._is_dropped = True
        self._ray.kill(self._node)

    def _fetch(self) -> None:
        """Copy the run back file by file, so that files which the user has added meanwhile stay."""
        with scratch_in(self._folder.parent) as scratch:
            while part := self._ray.get(self._node.take.remote()):
                _append(scratch, *part)
            fetched = scratch / self._folder.name
            files = [path for path in fetched.rglob("*") if path.is_file()]
            # In case this is interrupted: a new folder gets its checkpoint first, so that it can be resumed.
            # An existing one gets it last, so that the checkpoint is never ahead of the other files.
            is_new = not (self._folder / LAST).exists()
            for file in sorted(files, key=lambda file: file.name == LAST, reverse=is_new):
                place = self._folder / file.relative_to(fetched)
                place.parent.mkdir(parents=True, exist_ok=True)
                sync(file)
                replace(place, file)
            with log_of(self._folder).open("ab") as log, suppress(FileNotFoundError):
                log.write(log_of(fetched).read_bytes())


class _Node:
    """The Ray actor that holds a copy of the run's folder, and trains in it."""

    def __init__(self, name: str) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="parl-agents-"), name)

    def put(self, name: str, data: bytes) -> None:
        _append(self._folder.parent, name, data)

    def start(self, options: dict[str, Any]) -> None:
        self._job = LocalJob(options, self._folder)
        self._left = _parts(self._folder, with_log=True)  # a generator: the files are listed at `take`

    def poll(self) -> list[Event]:
        return self._job.poll()

    def stop(self) -> None:
        self._job.stop()

    def take(self) -> tuple[str, bytes] | None:
        if (part := next(self._left, None)) is None:
            shutil.rmtree(self._folder.parent, ignore_errors=True)
        return part


def _parts(folder: Path, with_log: bool = False) -> Iterator[tuple[str, bytes]]:
    """The files of a run in chunks, each with its path relative to the run's parent folder."""
    paths = list(folder.rglob("*"))
    if with_log:
        paths.append(log_of(folder))
    for path in paths:
        name = path.relative_to(folder.parent).as_posix()
        if path.is_file() and path.name != LOCK and PARTIAL not in name:
            with path.open("rb") as file:
                while data := file.read(CHUNK_BYTES):
                    yield name, data


def _append(root: Path, name: str, data: bytes) -> None:
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    with (root / name).open("ab") as file:
        file.write(data)
