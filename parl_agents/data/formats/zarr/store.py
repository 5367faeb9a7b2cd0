"""The files of a Zarr store: a folder or a zip, on disk or on a server."""

import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parl_agents.data.formats.guards import MAX_METADATA_BYTES, MAX_PIECE_BYTES, Damaged, blame, limit
from parl_agents.data.formats.url import Location, Url
from parl_agents.files import PARTIAL

ROOTS = (".zgroup", "zarr.json")
HEADERS = (".zarray", "zarr.json")
MAX_DEPTH = 8


class Store:
    """The files of a store. If `is_listed`, `keys` has all their paths; a remote folder is never listed."""

    def __init__(self, path: Location, walk: bool = True) -> None:
        self.path, self.prefix = path, ""
        self._zip: zipfile.ZipFile | None = None
        self.is_listed = walk and not (isinstance(path, Url) and path.suffix != ".zip")
        self._is_folder = self.is_listed and isinstance(path, Path) and path.is_dir()
        self.keys = set(self._walk(str(path), "") if self._is_folder else ())
        if not self._is_folder and self.is_listed:
            names = self._archive().namelist()
            # Zipping the folder itself puts its name before every entry.
            roots = [name for name in names if name.rpartition("/")[2] in ROOTS]
            self.prefix = "".join(
                min(roots, key=lambda name: name.count("/"), default="").rpartition("/")[:2]
            )
            self.keys = {name.removeprefix(self.prefix) for name in names if name.startswith(self.prefix)}

    def _walk(self, folder: str, prefix: str) -> Iterator[str]:
        for entry in list(os.scandir(folder)):
            if not entry.is_dir():
                yield prefix + entry.name
            elif entry.is_symlink():
                raise Damaged(f"{prefix}{entry.name} links to a folder outside the store; copy it in")
            elif not entry.name.startswith(PARTIAL):
                yield from self._walk(entry.path, f"{prefix}{entry.name}/")

    def _archive(self) -> zipfile.ZipFile:
        source = self.path
        self._zip = self._zip or zipfile.ZipFile(
            source.open(buffering=4096) if isinstance(source, Url) else source
        )
        return self._zip

    def get(self, key: str, most: int = MAX_PIECE_BYTES) -> bytes:
        if not self.is_listed:
            data = (self.path / key).read_bytes()
            return data[: limit(len(data), most, "the size in bytes")]
        if self._is_folder:
            with open(os.path.join(str(self.path), key), "rb") as file:
                return file.read(limit(os.fstat(file.fileno()).st_size, most, "the size in bytes"))
        entry = self._archive().getinfo(self.prefix + key)  # of repeated names, the last
        limit(entry.file_size, most, "the size in bytes")
        return self._archive().read(entry)

    def find(self, key: str) -> bytes | None:
        try:
            return self.get(key) if not self.is_listed or key in self.keys else None
        except FileNotFoundError:
            return None

    def has(self, key: str) -> bool:
        return key in self.keys if self.is_listed else (self.path / key).exists()

    def json(self, key: str) -> Any:
        with blame(self.path / key):
            return json.loads(self.get(key, MAX_METADATA_BYTES))

    def attributes(self) -> dict[str, Any]:
        if self.has(".zattrs"):
            return self.json(".zattrs")
        return self.json("zarr.json").get("attributes", {}) if self.has("zarr.json") else {}

    def headers(self, manifest: Any) -> dict[str, str]:
        """For each array, the name of the file that describes it."""
        found = {}
        for key in sorted(self.keys if self.is_listed else self._remote_headers(manifest)):
            name, _, header = key.rpartition("/")
            if name and header in HEADERS:
                with blame(self.path / key):
                    if header == ".zarray" or self.json(key)["node_type"] == "array":
                        found[name] = header
        # Chunks without a header are an array that would otherwise vanish unnoticed.
        for folder in {key.rpartition("/")[0] for key in self.keys if key[-1:].isdigit()} - set(found):
            if folder.startswith("data/") and not any(folder.startswith(f"{name}/") for name in found):
                raise Damaged(f"{folder} has chunks, but its .zarray or zarr.json is missing")
        return found

    def _remote_headers(self, manifest: Any) -> list[str]:
        """Find the arrays' headers from the server's listing, or else from a file that names the arrays."""
        header = ".zarray" if self.has(".zgroup") else "zarr.json"
        if listed := [key for top in ("data", "meta") for key in self._listed(top, header)]:
            return listed
        if self.has(".zmetadata"):
            return list(self.json(".zmetadata")["metadata"])
        if manifest:
            names = [f"data/{key}" for key in manifest["fields"]]
            names += [f"meta/{key}" for key in manifest.get("episode_columns", ["episode_ends"])]
            return [f"{name}/{header}" for name in names]
        if header == "zarr.json" and (gathered := self.json(header).get("consolidated_metadata")):
            return [f"{name}/{header}" for name in gathered["metadata"]]
        raise Damaged(
            "the server does not list its folders, so the arrays cannot be found; "
            "run zarr.consolidate_metadata on the store, or serve it as a zip"
        )

    def _listed(self, group: str, header: str) -> Iterator[str]:
        for member in (self.path / group).iterdir() if group.count("/") < MAX_DEPTH else ():
            name = f"{group}/{member.name}"
            if member.name.startswith(".") or member.name == header:
                continue
            is_array = self.has(f"{name}/{header}")
            if is_array and (header == ".zarray" or self.json(f"{name}/{header}")["node_type"] == "array"):
                yield f"{name}/{header}"
            else:
                yield from self._listed(name, header)

    def close(self) -> None:
        if self._zip:
            self._zip.close()
        self._zip = None
