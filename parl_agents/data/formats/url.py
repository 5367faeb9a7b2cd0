"""Files on a server, through fsspec, with as much of `Path`'s interface as the readers use."""

import errno
import io
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import IO, Any, TypeVar
from urllib.parse import quote, unquote

from parl_agents.errors import InputError
from parl_agents.extras import MissingExtra, require
from parl_agents.redaction import hide_secrets, safe_message

PAUSES = (0.1, 0.5, 2.0)  # seconds before each further try
LONGEST_WAIT = 300  # in seconds; a server that asks for more is not retried
BUFFER_BYTES, DOWNLOAD_BYTES = 128 << 10, 16 << 20
WHOLE_FILES_KEPT = 8

T = TypeVar("T")


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(re.match(r"(\w+::)*\w{2,}://", path))


class Server:
    """Makes requests to one remote file system, and retries all failures but "not found" and "forbidden"."""

    def __init__(self, address: str) -> None:
        self.is_web = bool(re.match(r"(\w+::)*https?://", address))
        try:
            self._system, self.root = require("fsspec", "stream").url_to_fs(address, use_listings_cache=False)
        except MissingExtra:
            raise
        except (ImportError, ValueError) as error:  # fsspec names the package that a service needs
            raise InputError(f"{address} cannot be opened: {error}") from None
        self._options: dict[str, Any] = {}
        self._sizes: dict[str, int] = {}
        self._whole: dict[str, IO[bytes]] = {}
        weakref.finalize(self, _close_all, self._whole)

    def pin(self, url: "Url") -> str:
        """Return the root path. On Hugging Face, it is pinned to the current commit against later pushes."""
        if self._system.protocol != "hf":
            return self.root
        self._options = {"cache_type": "none"}  # or else each read fetches 5 MiB more
        place = self._ask(url, lambda: self._system.resolve_path(self.root))
        if not hasattr(place, "repo_id"):  # a bucket
            return self.root
        hub = require("huggingface_hub", "hub").HfApi()
        info = self._ask(
            url, lambda: hub.repo_info(place.repo_id, revision=place.revision, repo_type=place.repo_type)
        )
        kind = "" if place.repo_type == "model" else f"{place.repo_type}s/"
        return f"{kind}{place.repo_id}@{info.sha}/{place.path_in_repo}".rstrip("/")

    def size(self, url: "Url") -> int:
        if url.key not in self._sizes:
            info = self._ask(url, lambda: self._system.info(url.key))
            if info.get("type") == "directory":
                raise FileNotFoundError(errno.ENOENT, "it is a folder", str(url))
            size = info.get("size")
            self._sizes[url.key] = self._keep(url, self.read_all(url)) if size is None else size
        return self._sizes[url.key]

    def read_all(self, url: "Url") -> bytes:
        return self._ask(url, lambda: self._system.cat_file(url.key))

    def read(self, url: "Url", start: int, stop: int) -> bytes:
        size = self.size(url)
        if (stop := min(stop, size)) <= start:
            return b""

        def request() -> bytes:
            data = self._system.cat_file(url.key, start=start, end=stop, **self._options)
            if len(data) not in (stop - start, size):
                raise ConnectionError(f"{len(data):,} bytes came of {stop - start:,}")
            return data

        if url.key not in self._whole:
            if len(data := self._ask(url, request)) == stop - start:
                return data
            self._keep(url, data)  # a simple server sends the whole file for any range
        self._whole[url.key].seek(start)
        return self._whole[url.key].read(stop - start)

    def names(self, url: "Url") -> list[str]:
        folder = url.key.rstrip("/") + "/"
        entries = self._ask(url, lambda: self._system.ls(folder, detail=False))
        names = (
            entry.rstrip("/").rpartition("/")[2] for entry in entries if entry.rstrip("/") != folder[:-1]
        )
        return sorted({unquote(name) if self.is_web else name for name in names if name[:1] != "?"} - {".."})

    def _keep(self, url: "Url", data: bytes) -> int:
        if len(self._whole) == WHOLE_FILES_KEPT:
            self._whole.pop(next(iter(self._whole))).close()
        self._whole[url.key] = tempfile.TemporaryFile()  # noqa: SIM115
        return self._whole[url.key].write(data)

    def _ask(self, url: "Url", request: Callable[[], T]) -> T:
        pauses = list(PAUSES)
        while True:
            try:
                return request()
            except Exception as error:  # each service has a library with errors of its own
                # For HTTP, fsspec reports whatever went wrong as a missing file, with the truth as its cause.
                cause = (error.__cause__ or error) if self.is_web else error
                # The causes are left out of the traceback, as they quote the address with its secrets.
                status, headers = _response(cause)
                said = safe_message(str(cause))
                wait = _retry_after(headers)
                if status in (404, 410) or isinstance(cause, FileNotFoundError | NotADirectoryError):
                    raise FileNotFoundError(errno.ENOENT, "there is no such file", str(url)) from None
                if status in (401, 403) or isinstance(cause, PermissionError):
                    raise PermissionError(f"{url} is refused ({said}); it may need a login") from None
                if wait > LONGEST_WAIT:
                    raise ConnectionError(
                        f"{url} asks for a pause of {wait:,.0f} s; try again then"
                    ) from None
                if not pauses:
                    raise ConnectionError(
                        f"{url} could not be fetched in {len(PAUSES) + 1} tries "
                        f"({type(cause).__name__}: {said}); check the address and the network"
                    ) from None
            time.sleep(max(pauses.pop(0), wait))


def _response(error: BaseException) -> tuple[int | None, Mapping[str, str]]:
    """The status and the headers, as aiohttp, the hub's client or S3's report them."""
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None) or error
    if isinstance(response, dict):
        about = response.get("ResponseMetadata", {})
        return about.get("HTTPStatusCode"), about.get("HTTPHeaders", {})
    status = getattr(response, "status_code", None) or getattr(response, "status", None)
    return status, getattr(response, "headers", None) or {}


def _retry_after(headers: Mapping[str, str]) -> float:
    """The seconds to wait, from a Retry-After header, which holds either seconds or a date."""
    text = headers.get("retry-after", "0")
    if date := parsedate_tz(text):
        return mktime_tz(date) - time.time()
    return float(text) if re.fullmatch(r"\d+(\.\d+)?", text) else 0


def _close_all(files: dict[str, IO[bytes]]) -> None:
    for file in files.values():
        file.close()


class Url:
    def __init__(self, address: str, server: Server | None = None, key: str = "") -> None:
        self._address, self.server = address, server or Server(address)
        self.key = key or self.server.pin(self)  # what the file system calls it

    def __str__(self) -> str:
        return str(hide_secrets(self._address))

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and other.key == self.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __truediv__(self, relative: str) -> "Url":
        def joined(base: str) -> str:
            if not self.server.is_web:
                return f"{base.rstrip('/')}/{relative}"
            folder, mark, query = base.partition("?")
            return f"{folder.rstrip('/')}/{quote(relative)}{mark}{query}"

        return Url(joined(self._address), self.server, joined(self.key))

    @property
    def name(self) -> str:
        name = PurePosixPath(str(self).partition("?")[0]).name
        return unquote(name) if self.server.is_web else name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def with_suffix(self, suffix: str) -> "Url":
        address, key = (re.sub(r"\.\w+(?=$|\?)", suffix, text, count=1) for text in (self._address, self.key))
        return Url(address, self.server, key)

    def download(self, path: Path, depth: int = 4) -> None:
        """A file, or a folder with what is in it down to that depth."""
        if self.is_file():
            with self.open(buffering=0) as source, path.open("wb") as file:
                shutil.copyfileobj(source, file, DOWNLOAD_BYTES)
        elif depth:
            path.mkdir()
            for member in self.iterdir():
                member.download(path / member.name, depth - 1)

    def exists(self) -> bool:
        """Whether this file exists. A bucket that cannot be listed answers "forbidden" for a missing one."""
        try:
            self.server.size(self)
        except (FileNotFoundError, PermissionError):
            return False
        return True

    def is_file(self) -> bool:
        """Whether this is a file, and not the HTML page that a web server may send for a folder."""
        return self.exists() and not self.server.read(self, 0, 64).lstrip().startswith(b"<")

    def iterdir(self) -> list["Url"]:
        """The folder's members, or an empty list if the server does not list folders."""
        try:
            return [self / name for name in self.server.names(self)]
        except (FileNotFoundError, PermissionError):
            return []

    def stat(self) -> Any:
        return SimpleNamespace(st_size=self.server.size(self))

    def read_bytes(self) -> bytes:
        return self.server.read_all(self)

    def open(self, mode: str = "rb", buffering: int = BUFFER_BYTES) -> Any:
        return io.BufferedReader(_Ranges(self), buffering) if buffering else _Ranges(self)


class _Ranges(io.RawIOBase):
    """Each read is one request for exactly those bytes."""

    def __init__(self, url: Url) -> None:
        self._url, self._size, self._position = url, url.server.size(url), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, "a place before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._url.server.read(self._url, self._position, self._position + len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position))


Location = Path | Url
