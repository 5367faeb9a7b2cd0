"""Actors in Ray workers. Weights go out and batches come back."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import paddle

from parl_agents.data.replay.frames import FrameStore
from parl_agents.data.replay.n_step import OBSERVATIONS, cut_before_gaps
from parl_agents.envs.factory import EnvFactory
from parl_agents.errors import EnvCrash, InputError
from parl_agents.generators import GENERATORS, reseed, seed_globals
from parl_agents.nn import state as states
from parl_agents.nn.agent_state import AgentState
from parl_agents.nn.device import select_device
from parl_agents.nn.values import fingerprint
from parl_agents.runtime.actor import Actor
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.batches import join_columns, join_episodes, pad
from parl_agents.runtime.cluster import connect
from parl_agents.runtime.noise import Noise, Repeats
from parl_agents.runtime.progress import Played
from parl_agents.transforms.normalization import RunningMeanStd
from parl_agents.types import Batch, Row, State

START_SECONDS = 300
MAX_DEATHS = 3  # of one worker, for one batch


class Answer(NamedTuple):
    batch: Batch
    frames: FrameStore | None  # for images; the batch's observations are then indices into it
    steps: int
    episodes: list[Row]
    errors: list[str]  # failures of the environment, each of which lost an episode
    moments: dict[str, RunningMeanStd]
    counters: State  # single numbers that `sample` changed on the agent, such as a decaying epsilon
    others: list[str]  # the names of any other attributes that `sample` changed
    recorded: Row
    warnings: list[str]


class Worker:
    """An ordinary Actor, with its own copy of the agent."""

    def __init__(
        self, task: EnvFactory, size: int, build_agent: Callable[[], BaseAgent], settings: dict[str, Any]
    ) -> None:
        select_device("cpu")
        self.agent = build_agent()
        self.encoder = settings["encoder"]
        self.actor = Actor(task, self.agent.sample, size, remember=self.agent.next_memory, **settings)

    def call(self, shared: State, seed: int, play: Callable[[Actor], Batch]) -> Answer:
        self.agent.load_state_dict(shared["agent"])
        self.encoder.load_state_dict(shared["encoder"])
        for stats in self.encoder.statistics.values():
            stats.recent = RunningMeanStd(0, stats.mean.shape)
        for name, value in shared["attributes"].items():
            if fingerprint(value) != fingerprint(self.actor.task.attributes.get(name, ...)):
                self.actor.set_attr(name, value)
        self.agent.rng, self.actor.rng, seeds = np.random.default_rng(seed).spawn(3)
        paddle.seed(int(seeds.integers(2**32)))
        seed_globals(seed)
        held = AgentState(self.agent)
        for value in held.values.values():
            if isinstance(value.now, GENERATORS):  # or every worker would draw the same, in every round
                reseed(value.now, seeds)

        before = {path: fingerprint(value) for path, value in _values(held).items()}
        errors: list[str] = []
        with warnings.catch_warnings(record=True) as caught, self.actor.task.errors.forwarding(errors):
            batch = play(self.actor)
        after = _values(AgentState(self.agent))
        changed = {path: now for path, now in after.items() if before.get(path) != fingerprint(now)}
        counters = {path: now for path, now in changed.items() if isinstance(now, int | float | np.number)}
        moments = {name: stats.recent for name, stats in self.encoder.statistics.items() if stats.recent}
        recorded = {name: value for name, value in self.agent.take_numbers().items() if name != "lr"}
        others = sorted(changed.keys() - counters.keys())
        return Answer(
            *_packed(batch, self.encoder.shape),
            *self.actor.played.take(),
            errors,
            moments,
            counters,
            others,
            recorded,
            [str(warning.message) for warning in caught],
        )


def _packed(batch: Batch, obs_shape: tuple[int, ...]) -> tuple[Batch, FrameStore | None]:
    """Store each distinct frame once, as bytes. An Atari step then takes 7 kB instead of 226 kB."""
    if len(obs_shape) == 1:
        return batch, None
    frames = FrameStore(obs_shape[1:])
    return batch | {name: frames.add(batch[name], 0) for name in OBSERVATIONS if name in batch}, frames


def _unpacked(batch: Batch, frames: FrameStore | None) -> Batch:
    return batch | {name: frames.get(batch[name]) for name in OBSERVATIONS if frames and name in batch}


def _values(held: AgentState) -> State:
    """Return the agent's state, without the generators and exploration noise that are each actor's own."""
    own = tuple(f"{path}." for path, holder in held.holders.items() if isinstance(holder, Noise | Repeats))
    values = {
        path: value.now
        for path, value in held.values.items()
        if not (isinstance(value.now, GENERATORS) or path.startswith(own))
    }
    return values | {path: part.state_dict() for path, part in held.parts.items()}


class RemoteActors:
    """Replaces one Actor with `num_envs` environments, which it divides among the workers.

    If a worker dies, its unfinished batch is dropped and a new worker collects it again.
    """

    def __init__(
        self,
        task: EnvFactory,
        agent: BaseAgent,
        build_agent: Callable[[], BaseAgent],
        num_envs: int,
        finish: Callable[[Batch], Batch] = dict,
        **settings: Any,
    ) -> None:
        """`settings` go to each worker's Actor, and must hold `encoder` and `seed`."""
        self.task = task
        self.agent = agent
        self.encoder = settings["encoder"]
        self.num_envs = num_envs
        self._build_agent = build_agent
        self._settings = settings
        self._finish = finish
        self.rng = np.random.default_rng([settings["seed"], 1])
        self.played = Played()
        self._cleanup = ExitStack()

    def start(self, actors: int, address: str | None) -> None:
        self.ray = ray = connect(actors, address, self._cleanup)
        # Nearly no CPU is reserved, so a replacement finds room on whatever nodes are left.
        self._remote = ray.remote(num_cpus=0.01, scheduling_strategy="SPREAD")(Worker)
        self._worker_args = [
            (part, rows.stop - rows.start, self._build_agent, self._settings)
            for part, rows in self.task.split(self.num_envs, actors)
        ]
        self.workers = [self._remote.remote(*arguments) for arguments in self._worker_args]
        self._cleanup.callback(lambda: [ray.kill(worker) for worker in self.workers])
        ready_checks = [worker.__ray_ready__.remote() for worker in self.workers]
        if ray.wait(ready_checks, num_returns=actors, timeout=START_SECONDS)[1]:
            raise TimeoutError(f"Ray started no worker in {START_SECONDS} s; has the cluster a free CPU?")

    def collect(self, steps: int, **options: Any) -> Batch:
        rollout = join_columns(self._gather(methodcaller("collect", steps, **options)))
        return self._finish(cut_before_gaps(rollout) if "valid" in rollout else rollout)

    def play_episodes(self, padded: bool = True) -> Batch:
        episodes = self._finish(join_episodes(self._gather(methodcaller("play_episodes", padded=False))))
        return pad(episodes) if padded else episodes

    def set_attr(self, name: str, value: Any) -> None:
        self.task.attributes[name] = value

    def state_dict(self) -> State:
        """Unfinished episodes are not saved, so a resumed run may have any number of actors."""
        return {"random": self.rng.bit_generator.state, "attributes": self.task.attributes}

    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state = state["random"]
        self.task.attributes.update(state.get("attributes", {}))

    def close(self) -> None:
        self._cleanup.close()

    def _gather(self, play: Callable[[Actor], Batch]) -> list[Batch]:
        shared = {"agent": states.for_acting(self.agent.state_dict()), "encoder": self.encoder.state_dict()}
        shared["attributes"] = self.task.attributes
        seeds = self.rng.integers(2**63, size=len(self.workers))
        results = self._call_all([(shared, seed, play) for seed in seeds])
        for answer in results:
            self.played.steps += answer.steps
            self.played.episodes += answer.episodes
            for description in answer.errors:
                self.task.errors.spend(EnvCrash(description))
            self.agent.record(**answer.recorded)
            for message in answer.warnings:
                warnings.warn(message, stacklevel=1)
            for name, fresh in answer.moments.items():
                self.encoder.statistics[name].merge(fresh.mean, fresh.var, fresh.count)
                self.encoder.statistics[name].widen(fresh.low, fresh.high)
        if results[0].counters:
            states.put_values(AgentState(self.agent), results[0].counters)
        if results[0].others:
            raise InputError(
                f"the agent's sample changes {', '.join(results[0].others)} in the remote actors, where "
                "neither learning nor a checkpoint sees it. Update it in learn or in the loop; or, if they "
                'need not, name it in its owner\'s class: unsaved = ("NAME",)'
            )
        return [_unpacked(answer.batch, answer.frames) for answer in results]

    def _call_all(self, calls: list[tuple[Any, ...]]) -> list[Answer]:
        """Each worker's answer to its call, in the workers' order, replacing those that die."""
        results: list[Any] = [None] * len(calls)
        ray = self.ray
        deaths = [0] * len(calls)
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
                self.workers[index] = self._remote.remote(*self._worker_args[index])
                pending[self.workers[index].call.remote(*calls[index])] = index
        return results
