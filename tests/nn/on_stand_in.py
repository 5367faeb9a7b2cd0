"""Run by test_devices.py, in a process that has loaded the stand-in device."""

import sys

import numpy as np
import paddle
import pytest

from parl_agents import evaluate, export, load_agent, train
from parl_agents.data.formats import save
from parl_agents.errors import InputError
from tests.support import CONTROL, TINY

multiply = paddle.Tensor.__mul__


def multiply_with_both_gradients(left, right):
    """On a device without kernels, Paddle fails on the gradient of a product with a computed constant."""
    if isinstance(right, paddle.Tensor) and left.stop_gradient and not right.stop_gradient:
        left = left.detach()
        left.stop_gradient = False
    return multiply(left, right)


algo, *switches = sys.argv[1:]
if plays := (TINY | CONTROL).get(algo):
    env = "Pendulum-v1" if algo in CONTROL or "continuous" in switches else "CartPole-v1"
    settings = {"steps": 200, **plays, **{name: True for name in switches if name != "continuous"}}
else:
    env, rng = "Pendulum-v1", np.random.default_rng(0)
    shapes = {"obs": (20, 3), "action": (20, 1), "reward": (20,)}
    episodes = [{name: rng.random(shape, "f4") for name, shape in shapes.items()} for _ in range(8)]
    save(episodes, "demos.zarr", "zarr")
    settings = {"steps": 6, "dataset": "demos.zarr", "batch_size": 8, "hidden": 8}
    if algo == "iql":
        settings["endings"] = "truncated"
        paddle.Tensor.__mul__ = multiply_with_both_gradients
settings |= {"eval_episodes": 2, "max_episode_steps": 20, "quiet": True}

with pytest.raises(InputError, match="takes auto, cpu, npu:0, npu:1"):
    train(algo, env, device="npu:2", **settings)
assert train(algo, env, output="run", device="npu:1", **settings).device == "npu:1"
steps = settings["steps"]
for device in ("npu:1", "cpu", "npu"):
    steps *= 2
    assert train(resume="run", steps=steps, device=device, quiet=True).steps >= steps

scores = {}
for device in ("cpu", "npu:1"):
    agent = load_agent("run", device=device)
    assert {str(weight.place) for weight in agent.alg.model.parameters()} == {f"Place({device})"}
    scores[device] = evaluate(agent, episodes=2).mean
assert scores["npu:1"] == pytest.approx(scores["cpu"], rel=1e-3)

if plays:
    export("run", "paddle", "policy")
with pytest.raises(InputError):
    export("run", "no such format", "policy")
assert paddle.get_device() == "npu:1"
