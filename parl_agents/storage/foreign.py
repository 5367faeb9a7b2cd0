"""Recognising other tools' files, so that an error names them and does not call them damaged."""

import zipfile
from pathlib import Path

from parl_agents.storage import sb3

_BY_MEMBER = {
    sb3.MARK: "a Stable-Baselines3 model, which only evaluate, export, load_agent and --init take",
    "parameter_list": "a model of the first Stable Baselines, on TensorFlow",
    "data.pkl": "a PyTorch file",
    "model.weights.h5": "a Keras model",
    ".npy": "a NumPy archive",
    "": "a zip archive",
}
_BY_START = {
    b"\x89HDF": "an HDF5 file, such as a Keras model or a dataset",
    b"\x93NUMPY": "a NumPy array",
    b"\x80\x02\x8a\x0al\xfc\x9cF\xf9": "a PyTorch file",
    b"\x1f\x8b\x08": "a gzip archive",
    b"version https://git-lfs": "a Git LFS pointer, whose file `git lfs pull` fetches",
}
_BY_SUFFIX = {
    ".onnx": "an ONNX export",
    ".pdiparams": "a part of a Paddle export",
    ".pdmodel": "a part of a Paddle export",
    ".pb": "a TensorFlow graph",
}


def kind_of(path: Path) -> str | None:
    """What kind of file this is, in words, or None if the kind is unknown."""
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = [*archive.namelist(), ""]
        return next(kind for end, kind in _BY_MEMBER.items() if any(name.endswith(end) for name in names))
    if start.startswith(b"\x80") and sb3.is_statistics(path):
        return "VecNormalize's statistics, which go after their model, as MODEL.zip+FILE"
    return next(
        (kind for mark, kind in _BY_START.items() if start.startswith(mark)), _BY_SUFFIX.get(path.suffix)
    )
