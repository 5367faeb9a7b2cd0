"""Drive an environment from an exported bc, diffusion or IQL policy, with only onnxruntime and NumPy.

    parl-agents export RUN --format onnx --output policy.onnx
    python examples/onnx_policy.py policy.onnx gym_pusht:gym_pusht/PushT-v0 '{"obs_type": "pixels_agent_pos"}'

Gymnasium stands in for your robot. The returns are those of `evaluate`, as far as rounding allows.
"""

import json
import sys
from collections import deque
from typing import Any

import numpy as np
import onnxruntime

onnxruntime.set_default_logger_severity(3)  # it warns of any input that has a default

NOISE_STREAM = 3  # with an episode's seed, this gives the noise that `evaluate` draws


class Policy:
    """Call `act` about["fps"] times a second. about["names"] has the joint of each column."""

    def __init__(self, path: str, task: str | None = None, replan_every: int | None = None) -> None:
        self.session, self.task = onnxruntime.InferenceSession(path), task
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map["parl_agents"])
        self.replan_every = replan_every or self.about["action_horizon"]

    def reset(self, seed: int) -> None:
        self.history: deque[Any] = deque(maxlen=self.about["obs_horizon"])
        self.chunks: list[list[np.ndarray]] = []  # what is left of each, the newest first
        self.steps = 0
        self.rng = np.random.default_rng([seed, NOISE_STREAM])

    def act(self, obs: Any) -> np.ndarray:
        # Copies, as a camera may fill the same buffer again. An episode starts with its first step repeated.
        step = (
            {f"obs/{key}": np.array(obs[key]) for key in obs}
            if isinstance(obs, dict)
            else {"obs": np.array(obs)}
        )
        self.history.extend([step] * (1 if self.history else self.about["obs_horizon"]))
        if self.steps % self.replan_every == 0:
            feed = {
                port["name"]: np.array([self.value(port)], port["dtype"]) for port in self.about["inputs"]
            }
            self.chunks.insert(0, list(self.session.run(None, feed)[0][0]))
        self.steps += 1
        self.chunks = [chunk for chunk in self.chunks if chunk]
        left = np.array([len(chunk) for chunk in self.chunks])
        actions = np.array([chunk.pop(0) for chunk in self.chunks])
        return actions[0] if len(actions) == 1 else self.blend(actions, left)

    def blend(self, actions: np.ndarray, left: np.ndarray) -> np.ndarray:
        """The mean of what several chunks have for this step. Each chunk fades in and out."""
        rows = actions.reshape(len(actions), -1)
        fade = np.minimum(left, self.about["action_horizon"] + 1 - left)
        weights = fade[:, None].repeat(rows.shape[1], axis=1)
        for rotation in self.about["rotations"]:  # there is no averaging across the place where one wraps
            apart = np.abs(rows - rows[0])[:, rotation["columns"]].max(axis=1, keepdims=True)
            weights[:, rotation["columns"]] *= apart < rotation["flip"]
        return np.average(rows, axis=0, weights=weights).reshape(actions.shape[1:]).astype(actions.dtype)

    def value(self, port: dict[str, Any]) -> Any:
        if port["name"] == "noise":
            return self.rng.standard_normal(port["shape"][1:])
        if port["name"] == "task":
            return self.about["tasks"].index(self.task)
        return [step[port["name"]] for step in self.history]


def play(policy: Policy, env: Any, seed: int) -> float:
    (obs, _), total, done = env.reset(seed=seed), 0.0, False
    policy.reset(seed)
    while not done:
        obs, reward, terminated, truncated, _ = env.step(policy.act(obs))
        total, done = total + float(reward), terminated or truncated
    return total


if __name__ == "__main__":
    import gymnasium

    path, name, *arguments = sys.argv[1:]
    policy, env = Policy(path), gymnasium.make(name, **json.loads(arguments[0] if arguments else "{}"))
    print(json.dumps([play(policy, env, seed) for seed in range(5)]))
