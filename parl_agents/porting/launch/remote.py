"""`parl.remote_class` and `parl.connect` on Ray: each object lives in a process of its own."""

import atexit
import functools
import importlib
import os
import pickle
import sys
import threading
import traceback
from contextlib import ExitStack
from typing import Any

import cloudpickle

from parl_agents.porting import notes
from parl_agents.porting.launch.start import Inheritance
from parl_agents.runtime import cluster

_SENT_CODE = "<dynamic-code>"  # what cloudpickle puts in place of the script's name
_connecting = threading.Lock()
_is_worker = False


def connect(master_address: str = "", distributed_files: Any = (), recursive_watch: bool = False) -> None:
    if not _is_worker:
        notes.note("xparl")
        _ray()


def remote_class(*arguments: Any, wait: bool = True, n_gpu: int = 0, max_memory: Any = None) -> Any:
    def decorate(kind: type) -> Any:
        if _is_worker:  # as in xparl, a remote object's own remote objects are local
            return kind
        notes.note("xparl")
        return _RemoteClass(kind, wait, n_gpu)

    return decorate(arguments[0]) if arguments and callable(arguments[0]) else decorate


def _ray() -> Any:
    with _connecting:
        return _started()


@functools.cache
def _started() -> Any:
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    return cluster.connect(1, None, cleanup, show_output=True)


def _errors() -> Any:
    return importlib.import_module("parl.remote.exceptions")


class _RemoteClass:
    def __init__(self, kind: type, wait: bool, gpus: int) -> None:
        self._original = kind
        self._wait = wait
        self._gpus = gpus

    def __call__(self, *arguments: Any, **options: Any) -> "_Proxy":
        return _Proxy(_Channel(self, arguments, options))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (self._original,)

    def __reduce__(self) -> Any:
        """A worker gets the plain class: from its module, or by value if it is the script's own."""
        kind = self._original
        if kind.__module__ == "__main__" or "." in kind.__qualname__:
            return _same, (kind,)
        return _import, (kind.__module__, kind.__name__)


def _same(kind: type) -> type:
    return kind


def _import(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


class _Future:
    def __init__(self, name: str, reference: Any) -> None:
        self._name = name
        self._reference = reference

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if not self._ready(timeout if block else 0):
            raise _errors().FutureObjectEmpty
        return pickle.loads(self.checked())

    def get_nowait(self) -> Any:
        return self.get(block=False)

    def empty(self) -> bool:
        return not self._ready(0)

    def checked(self) -> bytes:
        result, failure, adaptations = _ray().get(self._reference)
        script = getattr(sys.modules["__main__"], "__file__", _SENT_CODE)
        for adaptation in adaptations:
            notes.report(adaptation._replace(file=adaptation.file.replace(_SENT_CODE, script)))
        if failure:
            raise _errors().RemoteError(self._name, failure.replace(_SENT_CODE, script))
        return result

    def _ready(self, seconds: float | None) -> bool:
        return seconds is None or bool(_ray().wait([self._reference], timeout=seconds)[0])


class _Channel:
    """The calls to one remote object, in order."""

    def __init__(self, kind: _RemoteClass, arguments: Any, options: Any) -> None:
        self.kind = kind
        self._lock = threading.Lock()
        # With no processors reserved, a script can have more objects than this machine has cores.
        actor = _ray().remote(_Host).options(num_cpus=0, num_gpus=kind._gpus)
        self.host = actor.remote(os.getcwd(), sys.path, sys.argv, pickle.dumps(Inheritance()))
        self._last: _Future | None = None
        self.send("__init__", _Host.build, kind, arguments, options, wait=kind._wait)

    def send(self, name: str, action: Any, *arguments: Any, wait: bool) -> Any:
        # As bytes, since Ray would hand over arrays that cannot be written to.
        message = cloudpickle.dumps(arguments)
        with self._lock:
            last, self._last = self._last, None
            if last:  # as in xparl, one call at a time; so an error that nobody fetched is raised here
                last.checked()
            future = _Future(name, self.host.perform.remote(action.__name__, message))
            self._last = None if wait else future
        return future.get() if wait else future


class _Proxy:
    _xparl: _Channel

    def __init__(self, channel: _Channel) -> None:
        vars(self)["_xparl"] = channel

    def __getattr__(self, name: str) -> Any:
        channel, kind = self._xparl, self._xparl.kind
        if callable(getattr(kind._original, name, None)):
            return lambda *arguments, **options: channel.send(
                name, _Host.call, name, arguments, options, wait=kind._wait
            )
        if name == "destroy":
            return lambda: _ray().kill(channel.host)
        for value in channel.send(name, _Host.read, name, wait=True):
            return value
        raise AttributeError(f"{kind._original.__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        self._xparl.send(name, _Host.write, name, value, wait=self._xparl.kind._wait)


class _Host:
    """The Ray actor that holds the user's object and performs the calls on it."""

    def __init__(self, folder: str, path: list[str], argv: list[str], inheritance: bytes) -> None:
        os.chdir(folder)
        sys.path[:] = path
        sys.argv[:] = argv
        self._notes: list[notes.Note] = []
        notes.listener = self._notes.append
        vars(sys.modules[__name__])["_is_worker"] = True  # Ray may run a copy of this class
        pickle.loads(inheritance)

    def perform(self, action: str, message: bytes) -> tuple[bytes, str, list[notes.Note]]:
        result, failure = b"", ""
        try:
            result = cloudpickle.dumps(getattr(self, action)(*pickle.loads(message)))
        except Exception:
            failure = traceback.format_exc()
        adaptations = list(self._notes)
        self._notes.clear()
        return result, failure, adaptations

    def build(self, kind: type, arguments: Any, options: Any) -> None:
        self._object = kind(*arguments, **options)

    def call(self, name: str, arguments: Any, options: Any) -> Any:
        return getattr(self._object, name)(*arguments, **options)

    def read(self, name: str) -> list[Any]:
        """The attribute in a list, which is empty if the object has no such attribute."""
        return [getattr(self._object, name)] if hasattr(self._object, name) else []

    def write(self, name: str, value: Any) -> None:
        setattr(self._object, name, value)
