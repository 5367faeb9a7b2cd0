import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from parl_agents import export, load_agent
from parl_agents.nn.tensors import tensor
from tests import toys
from tests.stored import tasks
from tests.support import ROOT, SHIPPED, tiny_run
from tests.toys import problems

pytestmark = pytest.mark.usefixtures("no_curve")
CASES = [
    ("pg", toys.OffsetMatch, ["ObsNorm"]),
    ("ppo", toys.PixelMatch, []),
    ("ppo", toys.ContinuousMatch, []),
    ("dqn", toys.OffsetMatch, ["FrameStack:2", "ObsNorm"]),
    ("dqn", toys.PixelMatch, ["FrameStack:2", "ObsNorm"]),
    ("ppo", tasks.Grid, []),
]
RUNNERS = {
    "paddle": "import paddle\nrun = lambda path, obs: paddle.jit.load(path)(paddle.to_tensor(obs)).numpy()",
    "onnx": "from onnxruntime import InferenceSession\n"
    "run = lambda path, obs: InferenceSession(path).run(None, {'obs': obs})[0]",
}
CHECK = """
import json, sys, numpy as np
for path, obs, expected in json.load(sys.stdin):
    for size in (1, 7):
        np.testing.assert_allclose(run(path, np.float32(obs[:size])), expected[:size], atol=1e-5, rtol=0)
assert "parl_agents" not in sys.modules
"""
# Stock PARL needs Paddle 2's `paddle.fluid` to find Paddle, and xparl's packages, to import.
STOCK = """
import os, sys, types, paddle
os.environ["PARL_BACKEND"] = "paddle"
sys.modules["parl.remote"] = types.SimpleNamespace(remote_class=None, connect=None)
import multiprocessing; multiprocessing.set_start_method("fork")
import parl
class Model(parl.Model):
    def __init__(self):
        super().__init__()
        self.fc1, self.fc2 = paddle.nn.Linear(4, 32), paddle.nn.Linear(32, 2)
    def forward(self, obs):
        return paddle.nn.functional.softmax(self.fc2(paddle.tanh(self.fc1(obs))))
def run(path, obs):
    agent = parl.Agent(parl.algorithms.PolicyGradient(Model(), lr=0.1))
    agent.restore(path)
    return agent.alg.predict(paddle.to_tensor(obs)).numpy()
"""


def check_elsewhere(runner, jobs):
    done = subprocess.run(
        [sys.executable, "-c", runner + CHECK], input=json.dumps(jobs), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("format", RUNNERS)
@pytest.mark.thorough
def test_an_export_runs_without_this_package(workdir, format):
    if format == "onnx":
        pytest.importorskip("paddle2onnx")
    jobs = []
    for index, (algo, env, wrap) in enumerate(CASES):
        run = tiny_run(algo, f"run{index}", env, wrap=wrap).output
        export(run, format, f"out/policy{index}")
        agent = load_agent(run)
        space = agent.encoder.spaces.observation
        space.seed(0)
        obs = np.array([space.sample() for _ in range(7)])
        obs = 100.5 + (obs - 100) / 10 if env is toys.OffsetMatch else obs
        expected = agent.predict(obs) if env is toys.ContinuousMatch else agent.probabilities(obs)
        jobs.append([f"out/policy{index}", obs.tolist(), expected.tolist()])
    check_elsewhere(RUNNERS[format], jobs)


@pytest.mark.skipif(sys.platform != "linux", reason="stock PARL's import needs fork")
@pytest.mark.thorough
def test_stock_restore_reads_exported_weights(command):
    assert command("export", SHIPPED, "--format", "pdparams", "--output", "model.ckpt").out == "model.ckpt\n"
    obs = np.random.default_rng(0).normal(0, 0.1, (7, 4)).astype("float32")
    check_elsewhere(STOCK, [["model.ckpt", obs.tolist(), load_agent(SHIPPED).probabilities(obs).tolist()]])
    assert "--overwrite" in command("export", SHIPPED, "--format", "pdparams", "--output", "model.ckpt").err


def test_bare_weights_are_refused_when_they_would_lose_the_statistics(workdir):
    with pytest.raises(ValueError, match="ObsNorm statistics"):
        export(tiny_run("pg", "run", wrap=["ObsNorm"]).output, "pdparams", "weights")


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
@pytest.mark.parametrize("format", ["paddle", "pdparams"])
def test_a_write_that_fails_leaves_the_old_export_whole(workdir, format):
    import resource

    files = export(SHIPPED, format, "out/policy")
    before = [file.read_bytes() for file in files]
    run, limits = tiny_run("pg", "run", hidden=[256, 256]).output, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError):
            export(run, format, "out/policy", overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in files] == before
    assert len(os.listdir("out")) == len(files)


def test_neither_file_is_replaced_if_the_second_does_not_fit(workdir, monkeypatch):
    files = export(SHIPPED, "paddle", "out/policy")
    before, copy = [file.read_bytes() for file in files], shutil.copyfile

    def fill_up(source, target):
        if source.endswith(".pdiparams"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return copy(source, target)

    monkeypatch.setattr(shutil, "copyfile", fill_up)
    with pytest.raises(OSError, match="No space"):
        export(tiny_run("pg", "run").output, "paddle", "out/policy", overwrite=True)
    assert [file.read_bytes() for file in files] == before


@pytest.mark.parametrize("name", ["ppo-box", "ppo-image", "ppo-grid", "ppo-dict", "dqn-grid", "dqn-dict"])
@pytest.mark.thorough
def test_a_stored_run_exports_what_it_predicts(workdir, name):
    task, run = tasks.RUNS[name], ROOT / "tests" / "stored" / "format-1" / name
    export(run, "paddle", "policy")
    agent, observations = load_agent(run), tasks.observations(task)
    parts = (
        [[obs[key] for obs in observations] for key in task.observation_space]
        if task is tasks.Rover
        else [observations]
    )
    inputs = [tensor(part, "int64" if np.ndim(part) == 1 else "float32") for part in parts]
    expected = list(map(agent.predict if task is tasks.Dial else agent.probabilities, observations))
    np.testing.assert_allclose(paddle.jit.load("policy")(*inputs).numpy(), expected, atol=1e-5)


class Cockpit(problems.GatedPanel):
    """Neither its observations nor its actions are in alphabetical order."""

    observation_space = Dict([("speed", Box(0, 900, (2,))), ("light", Discrete(3, start=1))])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.gauges(), {}

    def step(self, action):
        _, *rest = super().step(action)
        return self.gauges(), *rest

    def gauges(self):
        return {"speed": self.np_random.uniform(0, 900, 2).astype(np.float32), "light": 1 + self.sign}


def by_name_in_paddle(inputs):
    predictor = paddle.inference.create_predictor(paddle.inference.Config("policy.json", "policy.pdiparams"))
    for name, values in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(values)
    predictor.run()
    outputs = {name: predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()}
    return outputs, json.loads(Path("policy.json").read_text())["parl_agents"]


def by_name_in_onnx(inputs):
    session = pytest.importorskip("onnxruntime").InferenceSession("policy")
    outputs = dict(zip([port.name for port in session.get_outputs()], session.run(None, inputs), strict=True))
    return outputs, json.loads(session.get_modelmeta().custom_metadata_map["parl_agents"])


@pytest.mark.parametrize(("format", "run"), [("paddle", by_name_in_paddle), ("onnx", by_name_in_onnx)])
@pytest.mark.thorough
def test_a_runtime_finds_each_input_and_output_under_the_name_in_the_metadata(workdir, format, run):
    if format == "onnx":
        pytest.importorskip("paddle2onnx")
    export(tiny_run("ppo", "run", Cockpit).output, format, "policy")
    obs = {"speed": np.float32([[10, 800], [700, 20]]), "light": np.int64([3, 1])}
    # Two flags for each valve, three for the drive's turn, and two and four for the gears.
    mask = np.float32([[0, 1, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 0], [1, 0, 1, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0]])
    inputs = {"obs/speed": obs["speed"], "obs/light": obs["light"], "mask": mask}
    outputs, about = run(inputs)
    assert {port["name"]: port["dtype"] for port in about["inputs"]} == {
        name: values.dtype.name for name, values in inputs.items()
    }
    assert [port["name"] for port in about["outputs"]] == list(outputs)
    assert outputs["action/valves"].tolist() == [[1, 0], [0, 0]]
    assert outputs["action/drive/0"].tolist() == [1, -1]
    assert outputs["action/gears"].tolist() == [[1, 2], [2, 0]]
    heat = load_agent("run").predict(obs, mask)["drive"][1]
    np.testing.assert_allclose(outputs["action/drive/1"], heat, rtol=1e-5)
