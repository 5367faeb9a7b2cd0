"""Exports of the policies that learn from datasets."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from parl_agents import evaluate, export, load_agent, train
from parl_agents.compat import paddle
from parl_agents.errors import InputError
from tests.support import ROOT
from tests.toys.demonstrated import Beacon, Echo, demonstrate

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
SMALL = {
    "hidden": [16],
    "batch_size": 4,
    "steps": 5,
    "lr": 0.1,
    "eval_episodes": 1,
    "output": "run",
    "quiet": True,
}
WINDOWS = {"obs_horizon": 2, "pred_horizon": 4, "action_horizon": 2}


def rewarded(task):
    episodes = demonstrate(task, 4)
    for number, episode in enumerate(episodes):
        steps = np.arange(len(episode["action"]))
        episode |= {
            "reward": steps * 1.0,
            "terminated": steps == steps[-1],
            "task": ["ab"[number % 2]] * len(steps),
        }
    return episodes


@pytest.mark.parametrize(
    ("algo", "task", "settings"),
    [
        (
            "diffusion",
            Beacon,
            WINDOWS
            | {"resolution": 11, "relative_to": "obs/place:1", "angles": "obs/place:0", "sampling_steps": 2},
        ),
        ("bc", Echo, WINDOWS),
        ("iql", Beacon, {"observe": "obs/camera"}),
    ],
)
@pytest.mark.thorough
def test_the_graph_gives_the_chunk_that_predict_follows(algo, task, settings):
    episodes = rewarded(task)
    train(algo, task, dataset=episodes, by_task=True, task="a", **SMALL, **settings)
    export("run", "paddle", "policy")
    about, agent = json.loads(Path("policy.json").read_text())["parl_agents"], load_agent("run")
    *ports, _ = about["inputs"]
    history = {
        port["name"]: episodes[0][port["name"]][: about["obs_horizon"]].astype(port["dtype"])
        for port in ports
    }
    inputs = [*(values[None] for values in history.values()), np.array([about["tasks"].index("b")])]
    chunk = paddle.jit.load("policy")(*map(paddle.to_tensor, inputs)).numpy()[0]
    assert [None, *chunk.shape] == about["outputs"][0]["shape"]
    np.testing.assert_allclose(chunk, agent.plan(history, task="b"), atol=1e-4)

    first = {name: values[0] for name, values in history.items()}
    agent.reset(0)
    followed = [agent.predict(first, task="b") for _ in range(about["action_horizon"])]
    np.testing.assert_allclose(agent.plan(first, task="b"), followed, atol=1e-5)
    np.testing.assert_allclose(agent.plan([first] * about["obs_horizon"], task="b"), followed, atol=1e-5)


def test_a_plan_needs_its_own_number_of_steps_and_weights_alone_are_refused():
    train("bc", Echo, dataset=demonstrate(Echo, 2), **SMALL, **WINDOWS)
    with pytest.raises(InputError, match="last 2 observations"):
        load_agent("run").plan([5, 6, 7])
    with pytest.raises(InputError, match="--format onnx"):
        export("run", "pdparams", "policy")


@pytest.mark.thorough
def test_the_example_plays_as_evaluate_does_without_this_package():
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("paddle2onnx")
    rng = np.random.default_rng(0)
    episodes = [{"obs": rng.normal(size=(9, 3)), "action": rng.uniform(-2, 2, (9, 1))}] * 2
    train("diffusion", "Pendulum-v1", dataset=episodes, sampling_steps=3, **SMALL, **WINDOWS)
    export("run", "onnx", "policy.onnx")
    barred = "import sys, runpy; sys.modules.update(paddle=None, parl_agents=None); sys.argv.pop(0); "
    script = [barred + "runpy.run_path(sys.argv[0], run_name='__main__')", ROOT / "examples/onnx_policy.py"]
    done = subprocess.run(
        [sys.executable, "-c", *script, "policy.onnx", "Pendulum-v1"], capture_output=True, check=True
    )
    assert json.loads(done.stdout) == pytest.approx(evaluate("run", episodes=5).returns, rel=1e-3)
    history = rng.normal(size=(3, 2, 3)).astype("f4")
    (without_noise,) = runtime.InferenceSession("policy.onnx").run(None, {"obs": history})
    np.testing.assert_allclose(without_noise, load_agent("run").plan(history), atol=1e-4)


class Leaky(paddle.nn.Layer):
    def __init__(self, shape):
        super().__init__()
        nn = paddle.nn
        self.layers = nn.Sequential(
            nn.Conv2D(3, 4, 4, 4), nn.GroupNorm(2, 4, 0.5), nn.LeakyReLU(0.3), nn.Softplus()
        )

    def forward(self, frames):
        return self.layers(frames)


@pytest.mark.thorough
def test_onnx_takes_bytes_and_keeps_the_constants_that_its_converter_misreads():
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("paddle2onnx")
    episodes = demonstrate(Beacon, 2)
    train("bc", dataset=episodes, encoder=Leaky, **SMALL | {"lr": 0.01})
    export("run", "onnx", "policy.onnx", encoder=Leaky)
    feed = {name: episodes[0][name][:, None] for name in ("obs/camera", "obs/place")}
    (chunks,) = runtime.InferenceSession("policy.onnx").run(None, feed)
    np.testing.assert_allclose(chunks, load_agent("run", encoder=Leaky).plan(feed), atol=1e-5)


def test_push_ts_own_frame_is_exported():
    rng = np.random.default_rng(0)
    episodes = [{"obs": rng.uniform(0, 500, (9, 5)), "action": rng.uniform(0, 500, (9, 2))}] * 2
    train("bc", dataset=episodes, frame="pusht", **SMALL, **WINDOWS)
    export("run", "paddle", "policy")
    history = episodes[0]["obs"][None, :2].astype("f4")
    chunk = paddle.jit.load("policy")(paddle.to_tensor(history))
    np.testing.assert_allclose(chunk.numpy(), load_agent("run").plan(history), atol=0.05)


@pytest.mark.thorough
def test_a_policy_that_learnt_by_playing_describes_itself_too():
    train(
        "ppo",
        "CartPole-v1",
        recurrent=True,
        memory_size=5,
        steps=64,
        rollout_steps=32,
        output="run",
        quiet=True,
    )
    export("run", "paddle", "policy")
    about = json.loads(Path("policy.json").read_text())["parl_agents"]
    shapes = [[(port["name"], port["shape"]) for port in about[side]] for side in ("inputs", "outputs")]
    assert shapes == [
        [("obs", [None, 4]), ("memory", [None, 5])],
        [("probabilities", [None, 2]), ("next_memory", [None, 5])],
    ]
    assert (about["action_horizon"], about["env"]) == (1, "CartPole-v1")
