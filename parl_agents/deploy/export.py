"""Writing a policy for Paddle Inference, as ONNX, or as bare weights. A graph is tried out first."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from parl_agents.deploy.folding import fold
from parl_agents.deploy.graph import Deployed
from parl_agents.envs.actions import Action
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Fields
from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.files import atomic, refuse_existing, sync
from parl_agents.nn.tensors import tensor

SUFFIXES = {"paddle": [".json", ".pdiparams"], "onnx": [""], "pdparams": [""]}
TRIAL_ROWS = 16
# The default optimize_tool pip-installs packages at run time.
TO_ONNX = """
import sys, paddle2onnx, onnxruntime
prefix = sys.argv[1]
paddle2onnx.export(prefix + ".json", prefix + ".pdiparams", prefix, opset_version=13, optimize_tool="None")
onnxruntime.InferenceSession(prefix)
"""


def export_policy(
    policy: paddle.nn.Layer,
    model: paddle.nn.Layer,
    encoder: Encoder,
    act: Callable[[Fields], Action],
    format: str,
    output: Path,
    overwrite: bool,
) -> list[Path]:
    """`policy` is the network to trace, and must choose as `act` does. Bare weights are those of `model`."""
    if format not in SUFFIXES:
        raise InputError(f"unknown format {format!r}; choose one of {', '.join(SUFFIXES)}")
    if output.is_dir():
        raise IsADirectoryError(f"{output} is a folder; name a file in it, such as {output / 'policy'}")
    files = {suffix: output.with_name(output.name + suffix) for suffix in SUFFIXES[format]}
    for file in files.values():
        refuse_existing(file, overwrite)

    with tempfile.TemporaryDirectory(dir=_ascii_folder(output)) as scratch, ExitStack() as drafts:
        prefix = str(Path(scratch, "policy"))
        if format == "pdparams":
            _save_weights(model, encoder, prefix)
        else:
            _save_graph(Deployed(policy, encoder), encoder, act, prefix)
            if format == "onnx":
                _convert_to_onnx(prefix)
        # No file takes its place until all are on the disk.
        for suffix, file in files.items():
            sync(shutil.copyfile(prefix + suffix, drafts.enter_context(atomic(file, overwrite))))
    return list(files.values())


def _ascii_folder(output: Path) -> str | None:
    """Paddle gives the system its paths as UTF-8, so where the system's are not, only ASCII ones work."""
    shared = [os.environ.get("PUBLIC"), os.environ.get("PROGRAMDATA"), "/tmp"]
    folders = filter(None, [tempfile.gettempdir(), os.path.abspath(output.parent), *shared])
    return next((folder for folder in folders if folder.isascii() and os.access(folder, os.W_OK)), None)


def _save_weights(model: paddle.nn.Layer, encoder: Encoder, path: str) -> None:
    if "obs" in encoder.statistics:
        raise InputError(
            "this policy needs its ObsNorm statistics, which a file of weights cannot hold; "
            "use --format paddle or --format onnx"
        )
    fold(model, encoder)
    paddle.save(model.state_dict(), path)


def _save_graph(graph: Deployed, encoder: Encoder, act: Callable[[Fields], Action], prefix: str) -> None:
    fields, inputs = _trial_batch(encoder)
    chosen = act(fields)
    graph.eval()
    try:
        with paddle.no_grad():
            expected = _arrays(graph(*inputs))
        agrees = _agrees(expected, chosen, encoder)
    except (AttributeError, TypeError, ValueError):  # it gave a tuple, say
        agrees = False
    if not agrees:
        raise InputError(
            "the Model's forward does not give what this agent's predict chooses from: the probability of "
            "each discrete action, or the continuous action. Give the agent a policy_network() that "
            "returns a layer which does"
        )
    specs = [paddle.static.InputSpec([None, *shape], "float32", name) for name, shape in graph.inputs.items()]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about Paddle's own internals
        paddle.jit.save(graph, prefix, specs)
        try:  # Paddle does not notice a write that failed
            written = _arrays(paddle.jit.load(prefix)(*inputs))
        except Exception as error:
            raise OSError(f"the export in {Path(prefix).parent} does not load; is that disk full?") from error
    if not all(np.allclose(*pair, rtol=1e-3, atol=1e-4) for pair in zip(written, expected, strict=True)):
        raise InputError(
            "the traced graph gives other outputs than the Model does. Keep its forward to Paddle's "
            "operators, with no NumPy or randomness; and check that the disk is not full"
        )


def _trial_batch(encoder: Encoder) -> tuple[Fields, list[paddle.Tensor]]:
    """Observations by field, and the same as an export's inputs."""
    fields = {}
    for name, space in encoder.spaces.fields.items():
        space.seed(0)
        drawn = np.array([space.sample() for _ in range(TRIAL_ROWS)])
        fields[name] = drawn.clip(-1e4, 1e4) if drawn.dtype.kind == "f" else drawn  # "no bound" is often 3e38
    inputs = [fields["obs"] if encoder.spaces.is_one_array else encoder.join(fields, list(encoder.observed))]
    if encoder.masked:
        fields["mask"] = np.ones((TRIAL_ROWS, encoder.actions.options), bool)
        inputs.append(fields["mask"])
    inputs += [np.zeros((TRIAL_ROWS, encoder.memory))] if encoder.memory else []
    return fields, list(map(tensor, inputs))


def _arrays(outputs: Any) -> list[np.ndarray]:
    return [output.numpy() for output in (outputs if isinstance(outputs, list | tuple) else [outputs])]


def _agrees(outputs: list[np.ndarray], chosen: Any, encoder: Encoder) -> bool:
    if not encoder.discrete:
        pairs = zip(outputs, encoder.actions.named(chosen).values(), strict=False)
        return all(
            np.allclose(*pair, rtol=1e-3, atol=1e-3 * encoder.actions.radius.max(initial=1)) for pair in pairs
        )
    output = outputs[0]
    space: Any = encoder.spaces.action
    if output.shape != (len(chosen), encoder.act_dim) or not np.allclose(output.sum(1), 1, atol=1e-3):
        return False
    return np.allclose(output[np.arange(len(chosen)), chosen - space.start], output.max(1), atol=1e-3)


def _convert_to_onnx(prefix: str) -> None:
    """In a process of its own, because paddle2onnx exits when it meets an operator that it does not know."""
    if sys.version_info >= (3, 13) and not importlib.util.find_spec("paddle2onnx"):
        raise InputError("paddle2onnx has no build for this Python; export to ONNX from Python 3.10 to 3.12")
    for package in ("paddle2onnx", "onnxruntime"):
        if not importlib.util.find_spec(package):
            require(package, "onnx")
    done = subprocess.run([sys.executable, "-c", TO_ONNX, prefix], capture_output=True, errors="replace")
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
