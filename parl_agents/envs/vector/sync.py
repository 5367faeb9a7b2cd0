"""Copies of an ordinary environment, stepped one after another in this process."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parl_agents.envs.actions import Action, Actions
from parl_agents.envs.observations import Observations
from parl_agents.envs.shared import Borrowed
from parl_agents.envs.vector.base import Options, Step, Traits
from parl_agents.envs.vector.copy import EnvCopy
from parl_agents.errors import ENV_FAILURES
from parl_agents.generators import derived_seed
from parl_agents.types import Fields, Row, State


class SyncVecEnv:
    """A VecEnv. `remake(index, seed)` gives the copy that replaces one which has failed."""

    def __init__(
        self,
        copies: list[EnvCopy],
        remake: Callable[[int, int], EnvCopy],
        options: Options,
    ) -> None:
        self.copies = copies
        self._remake = remake
        self._options = options
        self.size = len(copies)
        self.actions = Actions(options.spaces)
        self._latest = Observations(options.spaces, self.size)
        self._masks = np.ones((self.size, self.actions.options), bool)
        self.obs: Fields = {}

    def reset(self, seeds: Sequence[int]) -> Fields:
        for index, seed in enumerate(seeds):
            self._begin(index, {"seed": int(seed)})
        return self._observe()

    def step(self, action: Action, active: np.ndarray | None = None) -> Step:
        reward = np.zeros(self.size)
        terminated = np.zeros(self.size, bool)
        truncated = np.zeros(self.size, bool)
        valid = ~terminated if active is None else active.copy()
        rows = self.actions.rows(action)
        ended = []
        episodes = dict[int, Row]()
        for index in range(self.size) if active is None else np.flatnonzero(active).tolist():
            copy = self.copies[index]
            try:
                earned, is_terminal, is_cut, statistics = copy.step(rows[index], active is not None)
                self._store(index)
            except ENV_FAILURES as error:
                valid[index] = False
                self._begin(index, {}, error)
                continue
            reward[index] = earned
            if active is None:  # a whole episode is never resumed
                copy.taken.append(action)
            if is_terminal or is_cut:
                terminated[index], truncated[index] = is_terminal, is_cut
                ended.append(index)
                if statistics:
                    episodes[index] = statistics
        final_obs = self._observe()
        if ended and active is None:
            for index in ended:
                self._begin(index, self.copies[index].next_start())
            self._observe()
        return Step(self.obs, reward, terminated, truncated, final_obs, valid, episodes)

    def call(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [function(copy.env, *arguments) for copy in self.copies]

    def traits(self) -> Traits:
        return self.copies[0].traits()

    def rejoin(self) -> bool:
        env = self.copies[0].monitor.env
        if not (isinstance(env, Borrowed) and env.was_interrupted):
            return True
        return self._options.repeats and self.restore(self.state_dict())

    def state_dict(self) -> State:
        actions = []
        for index, copy in enumerate(self.copies):
            taken = {
                name: np.array([self.actions.named(batch)[name][index] for batch in copy.taken], part.dtype)
                for name, part in self.actions.parts.items()
            }
            actions.append(taken.get("action", taken))
        return {"starts": [copy.start for copy in self.copies], "actions": actions, "obs": self.obs}

    def restore(self, state: State) -> bool:
        """Replay the unfinished episodes, and return whether they reach the saved observations."""
        if len(state.get("starts", ())) != self.size:
            return False
        for index, (start, taken) in enumerate(zip(state["starts"], state["actions"], strict=True)):
            try:
                if not self._replay(index, start, self.actions.named(taken)):
                    return False
            except ENV_FAILURES as error:
                self._begin(index, {}, error)
                return False
        now = self._observe()
        return all(np.array_equal(now.get(name, ()), saved) for name, saved in state["obs"].items())

    def close(self) -> None:
        for copy in self.copies:
            copy.env.close()

    def _begin(self, index: int, start: State, failure: Exception | None = None) -> None:
        """Begin an episode in one copy. After a `failure`, a new copy with a new seed replaces it first."""
        while True:
            if failure:
                self._options.errors.spend(failure)
                failed = self.copies[index]
                start = {"seed": derived_seed(failed.start, start)}
                failed.abandon()
            try:
                if failure:
                    self.copies[index] = self._remake(index, start["seed"])
                self.copies[index].begin(start)
                self._store(index)
                return
            except ENV_FAILURES as error:
                failure = error

    def _replay(self, index: int, start: State, taken: Fields) -> bool:
        copy = self.copies[index]
        if "generators" in start and not copy.restore_generators(start):
            return False
        copy.begin(start)
        for step in range(len(next(iter(taken.values())))):
            row = {name: values[step : step + 1] for name, values in taken.items()}
            if not self._is_possible(row, copy.mask):
                return False
            copy.taken.append(
                {name: np.broadcast_to(v, (self.size, *v.shape[1:])) for name, v in row.items()}
            )
            if any(copy.step(self.actions.rows(row.get("action", row))[0], whole_game=False)[1:3]):
                return False
        self._store(index)
        return True

    def _is_possible(self, row: Fields, mask: np.ndarray | None) -> bool:
        boxes = self.actions.boxes.items()
        is_inside = all(((box.low <= row[name]) & (row[name] <= box.high)).all() for name, box in boxes)
        return is_inside and (mask is None or self.actions.are_allowed(row, mask[None])[0])

    def _store(self, index: int) -> None:
        copy = self.copies[index]
        self._latest.store(index, copy.obs)
        if copy.mask is not None:
            self._masks[index] = copy.mask
        if self._options.errors.limit:  # or else it is enough to check all rows at once
            self._latest.check(index)

    def _observe(self) -> Fields:
        self.obs = self._latest.copy()
        if self.copies[0].mask is not None:
            self.obs["mask"] = self._masks.copy()
        while frames := self.copies[0].monitor.new_frames:
            frame = frames.pop(0)
            for show in self._options.viewers:
                show(frame)
        return self.obs
