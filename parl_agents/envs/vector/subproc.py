"""A VecEnv whose environments are shared out among subprocesses, which are replaced if they die."""

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parl_agents.envs.actions import Action, Actions
from parl_agents.envs.vector.base import Options, Step, Traits, VecEnv
from parl_agents.envs.vector.worker import CLOSING_SECONDS, Worker
from parl_agents.errors import EnvCrash, InputError
from parl_agents.types import Fields, State


class SubprocVecEnv:
    """Behaves like one VecEnv of the same size. Each of `makers` makes the environments for its `rows`."""

    def __init__(
        self, makers: Sequence[Callable[[], VecEnv]], rows: Sequence[slice], options: Options
    ) -> None:
        self.size = rows[-1].stop
        self.actions = Actions(options.spaces)
        self._options = options
        self.obs: Fields = {}
        self._workers: list[Worker] = []
        try:
            self._workers.extend(Worker(n, make, rows[n], options) for n, make in enumerate(makers))
            self._ask("rejoin")  # waits until all have made their environments
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Sequence[int]) -> Fields:
        # A worker whose rows stay idle needs a seed too, or it would have no observations to give.
        self.obs = _joined(self._ask("reset", lambda rows: (seeds[rows] or seeds[:1],)))
        return self.obs

    def step(self, action: Action, active: np.ndarray | None = None) -> Step:
        steps = self._ask(
            "step", lambda rows: (_rows(action, rows), None if active is None else active[rows])
        )
        self.obs = final_obs = _joined([step.obs for step in steps])
        if any(step.obs is not step.final_obs for step in steps):
            final_obs = _joined([step.final_obs for step in steps])
        reward, terminated, truncated, valid = (
            np.concatenate([getattr(step, name) for step in steps])
            for name in ("reward", "terminated", "truncated", "valid")
        )
        episodes = {
            worker.rows.start + index: statistics
            for worker, step in zip(self._workers, steps, strict=True)
            for index, statistics in step.episodes.items()
        }
        return Step(self.obs, reward, terminated, truncated, final_obs, valid, episodes)

    def call(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        answers = self._ask("call", lambda rows: (function, *arguments))
        return [result for results in answers for result in results]

    def traits(self) -> Traits:
        return self._ask("traits")[0]

    def rejoin(self) -> bool:
        return True

    def state_dict(self) -> State:
        states = self._ask("state_dict")
        if len(states) == 1:
            return states[0]
        lists = {key: [item for state in states for item in state[key]] for key in ("starts", "actions")}
        return lists | {"obs": self.obs}

    def restore(self, state: State) -> bool:
        self.obs = state["obs"]
        if len(self._workers) == 1:
            return self._ask("restore", lambda rows: (state,))[0]
        return "starts" in state and all(self._ask("restore", lambda rows: (_rows(state, rows),)))

    def close(self) -> None:
        is_waiting = any(worker.is_busy for worker in self._workers)
        deadline = time.monotonic() + (CLOSING_SECONDS if is_waiting else 10 * CLOSING_SECONDS)
        for worker in self._workers:
            worker.send(("close", ()))
        while self._workers:
            self._workers.pop().end(deadline)

    def _ask(self, method: str, arguments: Callable[[slice], tuple[Any, ...]] = lambda rows: ()) -> list[Any]:
        for worker in self._workers:
            worker.send((method, arguments(worker.rows)))
        answers = [worker.answer() for worker in self._workers]
        for worker, answer in zip(self._workers, answers, strict=True):
            for message in answer.warnings:
                warnings.warn(message, stacklevel=1)
            for description in answer.errors:
                self._options.errors.spend(EnvCrash(description))
            if isinstance(answer.failure, InputError):
                raise answer.failure
            if answer.failure:
                raise EnvCrash(
                    f"the environment in worker {worker.number} raised the exception above"
                ) from answer.failure
        return [answer.result for answer in answers]


def _rows(values: Any, rows: slice) -> Any:
    if isinstance(values, dict):
        return {name: _rows(part, rows) for name, part in values.items()}
    return values[rows]


def _joined(parts: Sequence[Fields]) -> Fields:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
