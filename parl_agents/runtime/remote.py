"""Actors in Ray workers. Weights go out and batches come back."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import paddle
from numpy.typing import ArrayLike

from parl_agents.core import Batch, Row, State
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.insides import GENERATORS, reseed
from parl_agents.envs.task import Task
from parl_agents.envs.wrappers.normalization import RunningMeanStd
from parl_agents.errors import EnvCrash, InputError
from parl_agents.nn import state as states
from parl_agents.nn.device import select_device
from parl_agents.nn.holdings import Holdings
from parl_agents.nn.values import fingerprint
from parl_agents.runtime.actor import Actor
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.cluster import connect
from parl_agents.runtime.episodes import join_episodes, join_lanes, pad

START_SECONDS = 300
MAX_DEATHS = 3  # of one worker, for one batch


class TappedStatistics(RunningMeanStd):
    """Also keeps the moments of what this worker alone has seen, for the learner to merge."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(0, shape)
        self.fresh = RunningMeanStd(0, shape)

    def update(self, batch: ArrayLike) -> None:
        super().update(batch)
        self.fresh.update(batch)


class Played(NamedTuple):
    batch: Batch
    tally: tuple[int, list[Row]]
    moments: dict[str, RunningMeanStd]
    counters: State  # single numbers that `sample` changed on the agent, such as a decaying epsilon
    others: list[str]  # what else it changed
    recorded: Row
    warnings: list[str]


class Worker:
    """An ordinary Actor, with its own copy of the agent."""

    def __init__(
        self, task: Task, encoder: Encoder, build_agent: Callable[[], BaseAgent], raw: bool, lanes: int
    ) -> None:
        select_device("cpu")
        self.agent, self.encoder = build_agent(), encoder
        self.actor = Actor(
            task, self.agent.sample, lanes, encoder=encoder, raw=raw, remember=self.agent.remember
        )

    def call(self, shared: State, seed: int, play: Callable[[Actor], Batch]) -> Played:
        self.agent.load_state_dict(shared["agent"])
        tapped = {name: TappedStatistics(stats.mean.shape) for name, stats in self.encoder.statistics.items()}
        self.encoder.statistics = dict(tapped)
        self.encoder.load_state_dict(shared["encoder"])
        self.agent.rng, self.actor.rng, seeds = np.random.default_rng(seed).spawn(3)
        paddle.seed(int(seeds.integers(2**32)))
        holdings = Holdings(self.agent)
        for value in holdings.values.values():
            if isinstance(value.now, GENERATORS):  # or every worker would draw the same, in every round
                reseed(value.now, seeds)

        before = {path: fingerprint(value) for path, value in _values(holdings).items()}
        with warnings.catch_warnings(record=True) as said:
            batch = play(self.actor)
        after = _values(Holdings(self.agent))
        changed = {path: now for path, now in after.items() if before.get(path) != fingerprint(now)}
        counters = {path: now for path, now in changed.items() if isinstance(now, int | float | np.number)}
        moments = {name: stats.fresh for name, stats in tapped.items()}
        recorded = {name: value for name, value in self.agent.take_numbers().items() if name != "lr"}
        others = sorted(changed.keys() - counters.keys())
        return Played(
            batch,
            self.actor.take_tally(),
            moments,
            counters,
            others,
            recorded,
            [str(warning.message) for warning in said],
        )


def _values(holdings: Holdings) -> State:
    values = {path: v.now for path, v in holdings.values.items() if not isinstance(v.now, GENERATORS)}
    return values | {path: part.state_dict() for path, part in holdings.parts.items()}


class RemoteActors:
    """Stands in for one Actor with `num_envs` lanes, which it divides among the workers.

    A call returns only whole results. What a dead worker was playing is dropped and played anew.
    """

    def __init__(
        self,
        task: Task,
        agent: BaseAgent,
        encoder: Encoder,
        build_agent: Callable[[], BaseAgent],
        num_envs: int,
        seed: int,
        raw: bool = False,
        finish: Callable[[Batch], Batch] = dict,
    ) -> None:
        self.agent, self.encoder, self.num_envs = agent, encoder, num_envs
        self._recipe, self._finish = (task, encoder, build_agent, raw), finish
        self.rng = np.random.default_rng([seed, 1])
        self._cleanup = ExitStack()
        self._steps, self._episodes = 0, list[Row]()

    def start(self, actors: int, address: str | None) -> None:
        self.ray = ray = connect(actors, address, self._cleanup)
        # Nearly no CPU is reserved, so a replacement finds room on whatever nodes are left.
        self._remote = ray.remote(num_cpus=0.01, scheduling_strategy="SPREAD")(Worker)
        self._lanes = [len(share) for share in np.array_split(np.arange(self.num_envs), actors)]
        self.workers = [self._remote.remote(*self._recipe, lanes) for lanes in self._lanes]
        self._cleanup.callback(lambda: [ray.kill(worker) for worker in self.workers])
        greetings = [worker.__ray_ready__.remote() for worker in self.workers]
        if ray.wait(greetings, num_returns=actors, timeout=START_SECONDS)[1]:
            raise TimeoutError(f"Ray started no worker in {START_SECONDS} s; has the cluster a free CPU?")

    def collect(self, steps: int, **options: Any) -> Batch:
        return self._finish(join_lanes(self._gather(methodcaller("collect", steps, **options))))

    def play_episodes(self, padded: bool = True) -> Batch:
        episodes = self._finish(join_episodes(self._gather(methodcaller("play_episodes", padded=False))))
        return pad(episodes) if padded else episodes

    def take_tally(self) -> tuple[int, list[Row]]:
        tally = self._steps, self._episodes
        self._steps, self._episodes = 0, []
        return tally

    take_progress = Actor.take_progress

    def state_dict(self) -> State:
        """Only the seeds: a resumed run starts new episodes, so it may have any number of actors."""
        return {"random": self.rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state = state["random"]

    def close(self) -> None:
        self._cleanup.close()

    def _gather(self, play: Callable[[Actor], Batch]) -> list[Batch]:
        shared = {"agent": states.for_acting(self.agent.state_dict()), "encoder": self.encoder.state_dict()}
        seeds = self.rng.integers(2**63, size=len(self.workers))
        results = self._call_all([(shared, seed, play) for seed in seeds])
        for played in results:
            self._steps += played.tally[0]
            self._episodes += played.tally[1]
            self.agent.record(**played.recorded)
            for message in played.warnings:
                warnings.warn(message, stacklevel=1)
            for name, fresh in played.moments.items():
                self.encoder.statistics[name].merge(fresh.mean, fresh.var, fresh.count)
        if results[0].counters:
            states.put_values(Holdings(self.agent), results[0].counters)
        if results[0].others:
            raise InputError(
                f"the agent's sample changes {', '.join(results[0].others)} in the remote actors, where "
                "neither learning nor a checkpoint sees it. Update it in learn or in the loop; or, if they "
                'need not, name it in its owner\'s class: unsaved = ("NAME",)'
            )
        return [dict(played.batch) for played in results]

    def _call_all(self, calls: list[tuple[Any, ...]]) -> list[Played]:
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
