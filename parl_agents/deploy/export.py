"""Exporting a policy for Paddle Inference, as ONNX, or as bare weights. Each graph is checked first."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from parl_agents.deploy.folding import fold
from parl_agents.deploy.traced import Traced
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.files import atomic, refuse_existing, sync

SUFFIXES = {"paddle": [".json", ".pdiparams"], "onnx": [""], "pdparams": [""]}
METADATA = "parl_agents"  # its key in the metadata of an ONNX model, and in the JSON of a Paddle one
# Paddle 3.3 writes some attributes of GroupNorm, LeakyReLU and Softplus as doubles,
# which paddle2onnx 2.1 misreads.
MISREAD_DOUBLES = re.compile(rb'a_f64(","D":[^}]*},"N":"(?:epsilon|negative_slope|beta|threshold)")')
TO_ONNX = Path(__file__).with_name("to_onnx.py")


def export_graph(graph: Traced, format: str, output: Path, overwrite: bool) -> list[Path]:
    files = files_for(output, format, overwrite)
    with _staged(files, overwrite) as prefix:
        expected = graph.outputs_of(graph.layer)
        if not _agree(_save_graph(graph, prefix), expected):
            raise InputError(
                "the traced graph gives other outputs than the Model does. Keep its forward to Paddle's "
                "operators, with no NumPy or randomness; and check that the disk is not full"
            )
        about = graph.describe(has_defaults=format == "onnx")
        if format == "paddle":
            program = Path(f"{prefix}.json")
            text = program.read_text("utf-8")
            for place, port in enumerate(graph.outputs):  # Paddle has no option for the names of outputs
                text = text.replace(f'"fetch_name_{place}"', json.dumps(port.name))
            program.write_text(json.dumps(json.loads(text) | {METADATA: about}))
        elif not _agree(_convert_to_onnx(graph, about, prefix), expected):
            raise InputError(
                "paddle2onnx converted this model into one with other outputs; use --format paddle"
            )
    return list(files.values())


def export_weights(model: paddle.nn.Layer, encoder: Encoder, output: Path, overwrite: bool) -> list[Path]:
    if "obs" in encoder.statistics:
        raise InputError(
            "this policy needs its ObsNorm statistics, which a file of weights cannot hold; "
            "use --format paddle or --format onnx"
        )
    with _staged(files_for(output, "pdparams", overwrite), overwrite) as path:
        fold(model, encoder)
        paddle.save(model.state_dict(), path)
    return [output]


def files_for(output: Path, format: str, overwrite: bool) -> dict[str, Path]:
    """The files to write, by suffix. Raises if one of them may not be written."""
    if format not in SUFFIXES:
        raise InputError(f"unknown format {format!r}; choose one of {', '.join(SUFFIXES)}")
    if output.is_dir():
        raise IsADirectoryError(f"{output} is a folder; name a file in it, such as {output / 'policy'}")
    files = {suffix: output.with_name(output.name + suffix) for suffix in SUFFIXES[format]}
    for file in files.values():
        refuse_existing(file, overwrite)
    if format == "paddle" and files[".json"].exists() and not files[".pdiparams"].exists():
        raise FileExistsError(f"{files['.json']} exists and is not an export; choose another --output")
    return files


@contextmanager
def _staged(files: dict[str, Path], overwrite: bool) -> Iterator[str]:
    """Yield a temporary prefix to write to. The real files are replaced only once all are written."""
    folder = _ascii_folder(next(iter(files.values())))
    with tempfile.TemporaryDirectory(dir=folder) as scratch, ExitStack() as drafts:
        prefix = str(Path(scratch, "policy"))
        yield prefix
        for suffix, file in files.items():
            sync(shutil.copyfile(prefix + suffix, drafts.enter_context(atomic(file, overwrite))))


def _ascii_folder(output: Path) -> str | None:
    """A writable folder with an ASCII path. Paddle cannot open others if the system's paths are not UTF-8."""
    shared = [os.environ.get("PUBLIC"), os.environ.get("PROGRAMDATA"), "/tmp"]
    folders = filter(None, [tempfile.gettempdir(), os.path.abspath(output.parent), *shared])
    return next((folder for folder in folders if folder.isascii() and os.access(folder, os.W_OK)), None)


def _save_graph(graph: Traced, prefix: str) -> list[np.ndarray]:
    """Returns what the saved graph gives for the trial batch."""
    specs = [paddle.static.InputSpec([None, *port.shape], port.dtype, port.name) for port in graph.inputs]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about Paddle's own internals
        paddle.jit.save(graph.layer, prefix, [specs])
        try:  # Paddle does not notice a write that failed
            return graph.outputs_of(paddle.jit.load(prefix))
        except Exception as error:
            raise OSError(f"the export in {Path(prefix).parent} does not load; is that disk full?") from error


def _agree(found: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    return all(
        np.allclose(ours, theirs, rtol=1e-3, atol=1e-4 * max(1, np.abs(theirs).max()))
        for ours, theirs in zip(found, expected, strict=True)
    )


def _convert_to_onnx(graph: Traced, about: dict[str, object], prefix: str) -> list[np.ndarray]:
    """Returns what onnxruntime gives for the trial batch."""
    if sys.version_info >= (3, 13) and not importlib.util.find_spec("paddle2onnx"):
        raise InputError("paddle2onnx has no build for this Python; export to ONNX from Python 3.10 to 3.12")
    for package in ("paddle2onnx", "onnxruntime"):
        if not importlib.util.find_spec(package):
            require(package, "onnx")
    arrays: dict[str, Any] = {port.name: port.default for port in graph.inputs if port.default is not None}
    arrays |= {
        "optional": list(arrays),
        "inputs": [port.name for port in graph.inputs],
        "outputs": [port.name for port in graph.outputs],
        "about": json.dumps(about),
    }
    for place, (port, values) in enumerate(zip(graph.inputs, graph.trial, strict=True)):
        arrays[f"input{place}"] = values.astype(port.dtype)
    np.savez(f"{prefix}.npz", **arrays)
    program = Path(f"{prefix}.json")
    program.write_bytes(MISREAD_DOUBLES.sub(rb"a_f32\1", program.read_bytes()))
    done = subprocess.run([sys.executable, TO_ONNX, prefix, METADATA], capture_output=True, errors="replace")
    if done.returncode and "ImportError" in done.stderr:
        raise InputError(
            "paddle2onnx is installed, but does not load beside this build of Paddle. Use --format paddle, "
            f"or export the same checkpoint on Linux\n{done.stderr.strip().splitlines()[-1]}"
        )
    if done.returncode:
        raise InputError(
            "paddle2onnx could not convert this model, or the disk is full; try --format paddle\n"
            f"{done.stdout}{done.stderr}"
        )
    with np.load(f"{prefix}.npz") as outputs:
        return list(outputs.values())
