"""Microseconds per add and per sample, beside Stable-Baselines3's ReplayBuffer.

Each side runs in its own environment, in turn, on a full buffer, and is timed in CPU time. Both samples
end as NumPy arrays: SB3's conversion to tensors is switched off.
"""

import json
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable

import numpy as np
from common import print_table, sb3_python

ROUNDS = 5
# Observation shape and dtype, environments, steps of each, sample size.
CASES = {
    "4 floats, 1 env": ((4,), "float32", 1, 50_000, 64),
    "4 floats, 16 envs": ((4,), "float32", 16, 10_000, 256),
    "4x84x84 bytes, 1 env": ((4, 84, 84), "uint8", 1, 5_000, 32),
}

Calls = tuple[Callable[[], object], Callable[[], object]]


def ours(step: dict[str, np.ndarray], num_envs: int, length: int, sample_size: int) -> Calls:
    from parl_agents.data import UniformReplayBuffer
    from parl_agents.data.specs import ArraySpec

    spec = {name: ArraySpec(value.shape[1:], value.dtype) for name, value in step.items()}
    buffer = UniformReplayBuffer(spec, num_envs, length, seed=0)
    return lambda: buffer.add_batch(step), lambda: buffer.sample(sample_size)


def sb3(step: dict[str, np.ndarray], num_envs: int, length: int, sample_size: int) -> Calls:
    from gymnasium.spaces import Box, Discrete
    from stable_baselines3.common.buffers import ReplayBuffer

    space = Box(0, 255, step["obs"].shape[1:], step["obs"].dtype.type)
    buffer = ReplayBuffer(num_envs * length, space, Discrete(2), device="cpu", n_envs=num_envs)
    buffer.to_torch = lambda array: array
    arguments = [step[name] for name in ("obs", "next_obs", "action", "reward", "terminated")]
    infos: list[dict] = [{} for _ in range(num_envs)]
    return lambda: buffer.add(*arguments, infos), lambda: buffer.sample(sample_size)


def measure(build: Callable[..., Calls]) -> dict[str, float]:
    microseconds = {}
    for case, (shape, dtype, num_envs, length, sample_size) in CASES.items():
        step = {name: np.ones((num_envs, *shape), dtype) for name in ("obs", "next_obs")}
        step |= {"action": np.ones(num_envs, np.int64), "reward": np.ones(num_envs, np.float32)}
        step |= {name: np.zeros(num_envs, bool) for name in ("terminated", "truncated")}
        add, sample = build(step, num_envs, length, sample_size)
        timeit.timeit(add, number=length)
        for name, call, number in [("add", add, length), (f"sample {sample_size}", sample, length // 5)]:
            seconds = timeit.timeit(call, timer=time.process_time, number=number)
            microseconds[f"{case}: {name}"] = 1e6 * seconds / number
    return microseconds


def main() -> None:
    pythons = {"ours": sys.executable, "sb3": sb3_python()}
    runs: dict[str, list[dict[str, float]]] = {side: [] for side in pythons}
    for _ in range(ROUNDS):
        for side, python in pythons.items():
            runs[side].append(json.loads(subprocess.check_output([python, __file__, side])))
    rows = []
    for name in runs["ours"][0]:
        mine, theirs = (statistics.median(run[name] for run in runs[side]) for side in pythons)
        rows.append([name, f"{mine:.1f}", f"{theirs:.1f}", f"{theirs / mine:.2f}"])
    print_table(["Replay", "parl-agents (µs)", "SB3 (µs)", "Times faster"], rows)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(json.dumps(measure({"ours": ours, "sb3": sb3}[sys.argv[1]])))
