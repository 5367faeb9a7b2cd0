import json
import subprocess
import sys

import numpy as np
import pytest

from parl_agents import export, load_agent
from tests import toys
from tests.support import SHIPPED, tiny_run

pytestmark = pytest.mark.usefixtures("no_curve")
CASES = [
    ("pg", toys.OffsetMatch, ["ObsNorm"]),
    ("ppo", toys.PixelMatch, []),
    ("ppo", toys.ContinuousMatch, []),
    ("dqn", toys.OffsetMatch, ["FrameStack:2", "ObsNorm"]),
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
def test_stock_restore_reads_exported_weights(command):
    assert command("export", SHIPPED, "--format", "pdparams", "--output", "model.ckpt").out == "model.ckpt\n"
    obs = np.random.default_rng(0).normal(0, 0.1, (7, 4)).astype("float32")
    check_elsewhere(STOCK, [["model.ckpt", obs.tolist(), load_agent(SHIPPED).probabilities(obs).tolist()]])
    assert "--overwrite" in command("export", SHIPPED, "--format", "pdparams", "--output", "model.ckpt").err


def test_bare_weights_are_refused_when_they_would_lose_the_statistics(workdir):
    with pytest.raises(ValueError, match="ObsNorm statistics"):
        export(tiny_run("pg", "run", wrap=["ObsNorm"]).output, "pdparams", "weights")
