"""Policies in forms that run without this package."""

import importlib.util
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import paddle

from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import holds_bytes
from parl_agents.envs.wrappers.normalization import OBS_CLIP, is_warm
from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.files import atomic, refuse_existing
from parl_agents.runtime.trained import TrainedAgent

SUFFIXES = {"paddle": [".json", ".pdiparams"], "onnx": [""], "pdparams": [""]}
# The default optimize_tool pip-installs packages at run time.
TO_ONNX = """
import sys, paddle2onnx
prefix = sys.argv[1]
paddle2onnx.export(prefix + ".json", prefix + ".pdiparams", prefix, opset_version=13, optimize_tool="None")
"""


class Deployed(paddle.nn.Layer):
    """The Encoder's work and the policy as one graph: observations in, probabilities or actions out."""

    def __init__(self, agent: TrainedAgent) -> None:
        super().__init__()
        encoder = self.encoder = agent.encoder
        self.model, self.outputs_values = agent.alg.model, getattr(agent.agent, "outputs_values", False)
        constants: dict[str, Any] = {}
        if holds_bytes(encoder.spaces.observation):
            constants["full_scale"] = [255]
        if (stats := encoder.statistics.get("obs")) and is_warm(stats):
            # In float32 the mean alone would be too coarse for a small spread far from zero.
            mean = stats.mean.astype("float32")
            constants |= {"mean": mean, "mean_remainder": stats.mean - mean, "std": stats.std}
        if not encoder.discrete:
            space: Any = encoder.spaces.action
            constants |= {"low": space.low, "high": space.high}
        self.constants = set(constants)
        for name, value in constants.items():
            self.register_buffer(name, paddle.to_tensor(value, "float32"))

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        encoder = self.encoder
        if "full_scale" in self.constants:
            obs = obs / self.full_scale
        if "mean" in self.constants:
            obs = paddle.clip((obs - self.mean - self.mean_remainder) / self.std, -OBS_CLIP, OBS_CLIP)
        if encoder.axes:
            obs = obs.transpose(list(encoder.axes))
        output = self.model(obs.reshape([-1, *encoder.shape]))
        if self.outputs_values:
            return paddle.nn.functional.one_hot(output.argmax(1), encoder.act_dim)
        if encoder.discrete:
            return output
        return paddle.minimum(paddle.maximum(output.reshape([-1, *self.low.shape]), self.low), self.high)


def export_agent(agent: TrainedAgent, format: str, output: Path, overwrite: bool) -> list[Path]:
    if format not in SUFFIXES:
        raise InputError(f"unknown format {format!r}; choose one of {', '.join(SUFFIXES)}")
    if not isinstance(agent.encoder, Encoder):
        raise InputError(
            f"export takes pg, ppo and dqn policies; load a {agent.header['algo']} one with load_agent"
        )
    if output.is_dir():
        raise IsADirectoryError(f"{output} is a folder; name a file in it, such as {output / 'policy'}")
    files = {suffix: output.with_name(output.name + suffix) for suffix in SUFFIXES[format]}
    for file in files.values():
        refuse_existing(file, overwrite)

    with tempfile.TemporaryDirectory() as scratch:
        prefix = str(Path(scratch, "policy"))
        if format == "pdparams":
            _save_weights(agent, prefix)
        else:
            _save_graph(agent, prefix)
            if format == "onnx":
                _convert_to_onnx(prefix)
        for suffix, file in files.items():
            with atomic(file, overwrite) as draft:
                draft.write_bytes(Path(prefix + suffix).read_bytes())
    return list(files.values())


def _save_weights(agent: TrainedAgent, path: str) -> None:
    if "obs" in agent.encoder.statistics:
        raise InputError(
            "this policy needs its ObsNorm statistics, which a file of weights cannot hold; "
            "use --format paddle or --format onnx"
        )
    paddle.save(agent.alg.model.state_dict(), path)


def _save_graph(agent: TrainedAgent, prefix: str) -> None:
    spec = paddle.static.InputSpec([None, *agent.encoder.input_shape], "float32", "obs")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about Paddle's own internals
        paddle.jit.save(Deployed(agent), prefix, [spec])


def _convert_to_onnx(prefix: str) -> None:
    """In a process of its own, because paddle2onnx exits when it meets an operator that it does not know."""
    if sys.version_info >= (3, 13) and not importlib.util.find_spec("paddle2onnx"):
        raise InputError("paddle2onnx has no build for this Python; export to ONNX from Python 3.10 to 3.12")
    require("paddle2onnx", "onnx")
    done = subprocess.run([sys.executable, "-c", TO_ONNX, prefix], capture_output=True, text=True)
    if done.returncode:
        raise InputError(
            f"paddle2onnx could not convert this model; try --format paddle\n{done.stdout}{done.stderr}"
        )
