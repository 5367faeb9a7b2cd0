"""Peak memory when training on two 480x640 cameras, and the time that one chunk of actions takes.

    python benchmarks/camera_policies.py [RUN...]

Each RUN gets a row of times too. They are medians, for one observation on one thread.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import print_table
from episode_formats import scene
from large_datasets import alone, peak_mb

from parl_agents.data import Episodes, save

EPISODES, STEPS = 50, 400


def write_demonstrations(path: Path) -> None:
    frames, rng = scene(STEPS, 480, 640) & 0xF0, np.random.default_rng(0)
    states = [
        {"obs/qpos": rng.normal(size=(STEPS, 14)), "action": rng.normal(size=(STEPS, 14))}
        for _ in range(EPISODES)
    ]
    save(
        Episodes(states).map(lambda episode: episode | {"obs/top": frames, "obs/wrist": frames[::-1]}),
        path,
        "zarr",
    )


def trained(dataset: Path, output: Path) -> list[object]:
    from parl_agents import train

    start = time.perf_counter()
    train("diffusion", dataset=dataset, steps=10, output=output, quiet=True)
    return [peak_mb(), f"{time.perf_counter() - start:.0f}"]


def milliseconds(call: Callable[[], object]) -> str:
    times = []
    for _ in range(50):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return f"{1000 * np.median(times):.2f}"


def latency(run: Path, folder: Path) -> list[object]:
    import onnxruntime

    from parl_agents import export, load_agent
    from parl_agents.compat import paddle

    (file,), options = export(run, "onnx", folder / f"{run.name}.onnx"), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, agent = onnxruntime.InferenceSession(file, options), load_agent(run)
    ports = json.loads(session.get_modelmeta().custom_metadata_map["parl_agents"])["inputs"]
    feed = {
        port["name"]: np.zeros([1, *port["shape"][1:]], port["dtype"])
        for port in ports
        if not port["optional"]
    }
    export(run, "paddle", folder / run.name)
    graph, tensors = paddle.jit.load(str(folder / run.name)), list(map(paddle.to_tensor, feed.values()))
    calls = [lambda: agent.plan(feed), lambda: graph(*tensors), lambda: session.run(None, feed)]
    return [run.name, *map(milliseconds, calls)]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        alone(write_demonstrations, folder / "set")
        runs = [*map(Path, sys.argv[1:]), folder / "runs" / "two-cameras"]
        print_table(
            ["Peak MB", "Loading, 10 updates and a validation (s)"],
            [alone(trained, folder / "set", runs[-1])],
        )
        header = ["Policy", "`agent.plan` (ms)", "`paddle.jit.load` (ms)", "onnxruntime (ms)"]
        print_table(header, [alone(latency, run, folder) for run in runs])


if __name__ == "__main__":
    main()
