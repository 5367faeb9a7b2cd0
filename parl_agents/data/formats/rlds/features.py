"""The features of TensorFlow Datasets: how features.json describes an array, and how a record holds it."""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parl_agents.data.formats import images
from parl_agents.data.formats.guards import Damaged, stored_spec
from parl_agents.data.formats.reading import text_array
from parl_agents.data.formats.rlds.example import BYTES, FLOATS, INTEGERS, Example, header, pack_integers
from parl_agents.data.source import TEXT
from parl_agents.data.specs import ArraySpec, step_bytes

PACKAGE = "tensorflow_datasets.core.features"
DTYPES = {"string": TEXT, "str": TEXT, "object": TEXT, "bool_": np.dtype(bool)} | {
    name: np.dtype(name)
    for name in ["bool", "float16", "float32", "float64"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
}


@dataclass(frozen=True)
class Feature:
    """One array. A size of -1 is unknown. The encoding is none, bytes, zlib or image."""

    key: str
    shape: tuple[int, ...]
    dtype: np.dtype
    encoding: str = "none"

    @property
    def spec(self) -> ArraySpec:
        return stored_spec(self.shape, self.dtype)

    @property
    def kind(self) -> int:
        if self.encoding != "none" or self.dtype == TEXT:
            return BYTES
        return FLOATS if self.dtype.kind == "f" else INTEGERS

    def items(self, example: Example) -> Any:
        """The stored numbers, or where each stored string lies; nothing is decompressed yet."""
        if self.kind == BYTES:
            return example.spans(self.key, BYTES)
        return example.floats(self.key) if self.kind == FLOATS else example.integers(self.key, self.dtype)

    @property
    def items_per_row(self) -> int:
        return math.prod(self.shape) if self.encoding == "none" else 1

    def decode(self, example: Example, items: Any) -> np.ndarray:
        """Rows from a run of `items`."""
        if self.kind != BYTES:
            return items.astype(self.dtype).reshape(-1, *self.shape)
        strings = map(example.take, items)
        if self.dtype == TEXT:
            return text_array(list(strings)).reshape(-1, *self.shape)
        if self.encoding == "image" and self.dtype == np.float32:
            # TFDS keeps the four bytes of each float as the channels of a PNG.
            channels = ArraySpec((*self.shape[:2], 4), np.uint8)
            return images.decode_all(strings, len(items), channels).view("<f4")
        if self.encoding == "image":
            return images.decode_all(strings, len(items), self.spec)
        size, values = step_bytes(self.spec), np.empty((len(items), *self.shape), self.dtype)
        for row, data in enumerate(strings):
            data = zlib.decompressobj().decompress(data, size + 1) if self.encoding == "zlib" else data
            if len(data) != size:
                raise Damaged(f"a step of {self.key!r} does not have the {size} bytes of {self.shape}")
            values[row] = np.frombuffer(data, self.dtype).reshape(self.shape)
        return values

    def encode(self, rows: np.ndarray) -> Iterator[bytes]:
        if self.kind == FLOATS:
            yield rows.astype("<f4").tobytes()
        elif self.kind == INTEGERS:
            yield from pack_integers(rows)
        else:
            encode: Any = images.encode_png if self.encoding == "image" else lambda row: row.tobytes()
            for data in map(str.encode, rows.flat) if self.dtype == TEXT else map(encode, rows):
                yield header(1, len(data)) + data

    def describe(self) -> dict[str, Any]:
        array = {
            "dtype": "string" if self.dtype == TEXT else self.dtype.name,
            "shape": {"dimensions": list(map(str, self.shape))} if self.shape else {},
        }
        if self.encoding == "image":
            return _node("image_feature.Image", image=array | {"encodingFormat": "png"})
        if self.dtype == TEXT and not self.shape:
            return _node("text_feature.Text", text={})
        return _node("tensor_feature.Tensor", tensor=array | {"encoding": self.encoding})


def choose(key: str, spec: ArraySpec) -> Feature:
    """Choose the simplest lossless feature. Float lists hold only float32, and long lists are wasteful."""
    if spec.dtype == np.uint8 and images.is_camera(spec):
        return Feature(key, spec.shape, spec.dtype, "image")
    small_integers = spec.dtype.kind in "biu" and spec.dtype != np.uint64 and math.prod(spec.shape) <= 1024
    listed = small_integers or spec.dtype in (TEXT, np.float32)
    return Feature(key, spec.shape, spec.dtype, "none" if listed else "bytes")


def _node(class_name: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"{PACKAGE}.{class_name}", **content}


def describe(features: Mapping[str, Feature], top: bool = True) -> dict[str, Any]:
    """The content of features.json, for features by their paths."""
    members = {}
    for name in dict.fromkeys(path.partition("/")[0] for path in features):
        if name in features:
            members[name] = features[name].describe()
            continue
        inner = {
            path[len(name) + 1 :]: item for path, item in features.items() if path.startswith(f"{name}/")
        }
        members[name] = describe(inner, top=False)
        if top and name == "steps":
            members[name] = _node(
                "dataset_feature.Dataset", sequence={"feature": members[name], "length": "-1"}
            )
    return _node("features_dict.FeaturesDict", featuresDict={"features": members})


def parse(node: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, Feature | None]]:
    """Each array that features.json describes, by its path; None for a kind that has no array form."""
    if "featuresDict" in node:
        for name, member in node["featuresDict"].get("features", {}).items():
            yield from parse(member, f"{path}/{name}" if path else name)
    elif "sequence" in node and path == "steps":
        yield from parse(node["sequence"]["feature"], path)
    elif "sequence" in node:
        length = int(node["sequence"].get("length", -1))
        for name, feature in parse(node["sequence"]["feature"], path):
            if feature and feature.encoding == "none" and feature.key == name and -1 not in feature.shape:
                key = f"{name}/ragged_flat_values" if path.startswith("steps/") else name
                yield name, replace(feature, key=key, shape=(length, *feature.shape))
            else:
                yield name, None
    elif "text" in node:
        yield path, Feature(path, (), TEXT)
    elif "classLabel" in node:
        yield path, Feature(path, (), np.dtype(np.int64))
    elif array := node.get("tensor") or node.get("image"):
        shape = tuple(map(int, array.get("shape", {}).get("dimensions", [])))
        encoding = "image" if "image" in node else (array.get("encoding") or "none").lower()
        dtype = DTYPES.get(array["dtype"])
        # Pillow would cut 16-bit colour to 8 bits.
        deep_colour = encoding == "image" and dtype != np.uint8 and shape[-1] != 1
        if dtype is None or deep_colour or encoding not in ("none", "bytes", "zlib", "image"):
            yield path, None
        else:
            yield path, Feature(path, shape, dtype, encoding)
    else:
        yield path, None
