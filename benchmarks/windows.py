"""Batches of low-dimensional windows: WindowDataset.batch against Paddle's DataLoader.

The episodes are random numbers in the shape of Push-T. The DataLoader gives tensors, and `batch` arrays.
"""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from common import print_table

from parl_agents.compat import paddle
from parl_agents.data.windows import WindowDataset

REPEATS = 5


def whole_batches(windows: WindowDataset, batch_size: int, tensors: bool) -> Iterator[dict[str, Any]]:
    order = np.random.default_rng(0).permutation(len(windows))
    for start in range(0, len(order), batch_size):
        batch = windows.batch(order[start : start + batch_size])
        yield {name: paddle.Tensor(values) for name, values in batch.items()} if tensors else batch


def windows_per_second(epoch: Callable[[], Iterable[dict[str, Any]]]) -> float:
    start = time.perf_counter()
    return sum(batch["action"].shape[0] for batch in epoch()) / (time.perf_counter() - start)


def main() -> None:
    rng = np.random.default_rng(0)
    episodes = [{"obs": rng.random((125, 5)), "action": rng.random((125, 2))} for _ in range(206)]
    windows = WindowDataset(episodes, pred_horizon=16, obs_horizon=2, action_horizon=8)
    rows = []
    for batch_size in (64, 256):
        loader = partial(paddle.io.DataLoader, windows, batch_size=batch_size, shuffle=True)
        methods = {
            "DataLoader": loader,
            # A Paddle 3.3 worker can hang while it moves a batch to shared memory.
            "DataLoader, 2 workers": partial(loader, num_workers=2, use_shared_memory=False),
            "`WindowDataset.batch`": partial(whole_batches, windows, batch_size, False),
            "`WindowDataset.batch`, then tensors": partial(whole_batches, windows, batch_size, True),
        }
        # Interleaved, so that a change in the machine's load falls on every method alike.
        rounds = [[windows_per_second(epoch) for epoch in methods.values()] for _ in range(REPEATS)]
        rates = [statistics.median(column) for column in zip(*rounds, strict=True)]
        for name, rate in zip(methods, rates, strict=True):
            rows.append([batch_size, name, f"{rate:,.0f}", f"{rate / rates[0]:.1f}x"])
    print_table(["Batch", "Method", "Windows/s", "Against DataLoader"], rows)


if __name__ == "__main__":
    main()
