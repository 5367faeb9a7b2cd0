"""Actors in Ray workers. Weights go out and batches come back; this is the only module that uses Ray."""

import logging
import os
import socket
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import ArrayLike

from parl_agents.envs.encoder import Encoder
from parl_agents.envs.monitor import EnvCrash
from parl_agents.envs.task import Task
from parl_agents.envs.wrappers.normalization import RunningMeanStd
from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.runtime.actor import Actor, Batch
from parl_agents.runtime.device import select_device

CONNECT_SECONDS = 20
START_SECONDS = 300
MAX_DEATHS = 3  # of one worker, for one batch
OBJECT_STORE_BYTES = 2**30


class TappedStatistics(RunningMeanStd):
    """Also keeps the moments of what this worker alone has seen, for the learner to merge."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(0, shape)
        self.fresh = RunningMeanStd(0, shape)

    def update(self, batch: ArrayLike) -> None:
        super().update(batch)
        self.fresh.update(batch)


class Worker:
    """An ordinary Actor, with its own copy of the agent."""

    def __init__(self, task: Task, encoder: Encoder, build_agent: Callable[[], Any], lanes: int) -> None:
        select_device("cpu")
        self.agent, self.encoder = build_agent(), encoder
        self.actor = Actor(task, self.agent.sample, lanes, encoder=encoder)

    def call(self, shared: dict[str, Any], seed: int, method: str, arguments: dict[str, Any]) -> Any:
        for name, value in self.agent.alg.model.state_dict().items():
            value.set_value(np.array(shared["weights"][name]))
        tapped = {name: TappedStatistics(stats.mean.shape) for name, stats in self.encoder.statistics.items()}
        self.encoder.statistics = dict(tapped)
        self.encoder.load_state_dict(shared)
        self.agent.rng, self.actor.rng = np.random.default_rng(seed).spawn(2)
        batch = getattr(self.actor, method)(**arguments)
        return batch, self.actor.take_progress(), {name: stats.fresh for name, stats in tapped.items()}


class RemoteActors:
    """Stands in for one Actor with `num_envs` lanes, which it divides among the workers.

    A call returns only whole results. What a dead worker was playing is dropped and played anew.
    """

    def __init__(
        self,
        task: Task,
        agent: Any,
        encoder: Encoder,
        build_agent: Callable[[], Any],
        num_envs: int,
        seed: int,
    ) -> None:
        self.agent, self.encoder, self.num_envs = agent, encoder, num_envs
        self._recipe = task, encoder, build_agent
        self.rng = np.random.default_rng([seed, 1])
        self._cleanup = ExitStack()
        self._steps, self._returns = 0, list[float]()

    def start(self, actors: int, address: str | None) -> None:
        self.ray = ray = _connect(actors, address, self._cleanup)
        # Nearly no CPU is reserved, so a replacement finds room on whatever nodes are left.
        self._remote = ray.remote(num_cpus=0.01, scheduling_strategy="SPREAD")(Worker)
        self._lanes = [len(share) for share in np.array_split(np.arange(self.num_envs), actors)]
        self.workers = [self._remote.remote(*self._recipe, lanes) for lanes in self._lanes]
        self._cleanup.callback(lambda: [ray.kill(worker) for worker in self.workers])
        greetings = [worker.__ray_ready__.remote() for worker in self.workers]
        if ray.wait(greetings, num_returns=actors, timeout=START_SECONDS)[1]:
            raise TimeoutError(f"Ray started no worker in {START_SECONDS} s; has the cluster a free CPU?")

    def collect(self, steps: int, **options: Any) -> Batch:
        return self._gather("collect", {"steps": steps, **options})

    def play_episodes(self) -> Batch:
        return self._gather("play_episodes", {})

    def take_progress(self) -> tuple[int, list[float]]:
        progress = self._steps, self._returns
        self._steps, self._returns = 0, []
        return progress

    def state_dict(self) -> dict[str, Any]:
        """Only the seeds: a resumed run starts new episodes, so it may have any number of actors."""
        return {"random": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["random"]

    def close(self) -> None:
        self._cleanup.close()

    def _gather(self, method: str, arguments: dict[str, Any]) -> Batch:
        statistics = self.encoder.state_dict()["statistics"]
        shared = {"weights": dict(self.agent.alg.get_weights()), "statistics": statistics}
        seeds = self.rng.integers(2**63, size=len(self.workers))
        results = self._call_all([(shared, seed, method, arguments) for seed in seeds])
        for _, (steps, returns), moments in results:
            self._steps += steps
            self._returns += returns
            for name, fresh in moments.items():
                self.encoder.statistics[name].merge(fresh.mean, fresh.var, fresh.count)
        return join_lanes([batch for batch, _, _ in results])

    def _call_all(self, calls: list[tuple[Any, ...]]) -> list[Any]:
        """Each worker's answer to its call, in the workers' order, replacing those that die."""
        results: list[Any] = [None] * len(calls)
        ray, deaths = self.ray, [0] * len(calls)
        pending = {self.workers[index].call.remote(*call): index for index, call in enumerate(calls)}
        while pending:
            (ready,), _ = ray.wait(list(pending))
            index = pending.pop(ready)
            try:
                results[index] = ray.get(ready)
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, InputError):
                    raise error.cause from None
                raise EnvCrash("a remote actor raised the exception above") from error
            except ray.exceptions.RayError as error:
                deaths[index] += 1
                if deaths[index] == MAX_DEATHS:
                    raise EnvCrash(f"a remote actor died {MAX_DEATHS} times in one round") from error
                warnings.warn(f"remote actor {index} died and is being replaced", stacklevel=1)
                ray.kill(self.workers[index])
                self.workers[index] = self._remote.remote(*self._recipe, self._lanes[index])
                pending[self.workers[index].call.remote(*calls[index])] = index
        return results


def join_lanes(batches: list[Batch]) -> Batch:
    """Batches of [time, lanes] side by side. A shorter one is padded with zeros, which are not `live`."""
    length, joined = max(len(batch["obs"]) for batch in batches), {}
    lanes = np.cumsum([0] + [batch["obs"].shape[1] for batch in batches])
    for name, first in batches[0].items():
        joined[name] = np.zeros((length, lanes[-1], *first.shape[2:]), first.dtype)
        for index, batch in enumerate(batches):
            joined[name][: len(batch[name]), lanes[index] : lanes[index + 1]] = batch[name]
    return joined


def _connect(actors: int, address: str | None, cleanup: ExitStack) -> Any:
    require("ray", "ray")
    import ray

    if ray.is_initialized():  # the caller's own, which is theirs to stop
        return ray
    cleanup.enter_context(patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"))
    constants = ray._private.ray_constants
    # Under `uv run`, Ray would copy the whole folder and build a new environment for each worker.
    cleanup.enter_context(patch.object(constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address:
        _check_reachable(address)
        options["runtime_env"] = {"py_modules": _local_modules()}
    else:
        # Ray's switch for listening on the loopback interface alone; despite its name, it works on Linux.
        cleanup.enter_context(patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
        cleanup.enter_context(patch.object(constants, "ENABLE_RAY_CLUSTER", False))
        # By default workers yield to every other process, though the learner is waiting for them.
        cleanup.enter_context(patch.dict(os.environ, RAY_worker_niceness="0"))
        options |= {"num_cpus": actors, "include_dashboard": False, "object_store_memory": OBJECT_STORE_BYTES}
        options["runtime_env"] = {"env_vars": {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}}
    cleanup.callback(ray.shutdown)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # Ray's tips about its next release
        ray.init(address or "local", **options)
    return ray


def _check_reachable(address: str) -> None:
    """`ray.init` retries for minutes and cannot be cancelled, so try it in a process that can be."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    probe = [sys.executable, "-c", "import sys, ray; ray.init(sys.argv[1])", address]
    try:
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), timeout=4).close()
        subprocess.run(probe, capture_output=True, text=True, timeout=CONNECT_SECONDS, check=True)
        return
    except subprocess.TimeoutExpired:
        cause = f"no answer in {CONNECT_SECONDS} s"
    except subprocess.CalledProcessError as error:
        cause = error.stderr.strip().rpartition("\n")[2]
    except (OSError, ValueError, OverflowError) as error:
        cause = str(error)
    raise ConnectionError(
        f"cannot join a Ray cluster at {address} ({cause}). Give the HOST:PORT that `ray start --head` "
        "printed, and run this on one of the cluster's nodes"
    )


def _local_modules() -> list[str]:
    """The modules and packages imported from the current folder, such as the user's environment."""
    here, found = Path.cwd(), []
    for name, module in list(sys.modules.items()):
        file = Path(vars(module).get("__file__") or "") if hasattr(module, "__dict__") else None
        if name == "parl_agents" or "." in name:
            continue
        if file == here / f"{name}.py":
            found.append(str(file))
        elif file == here / name / "__init__.py":
            found.append(str(here / name))
    return found
