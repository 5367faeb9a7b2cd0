"""Hindsight experience replay (Andrychowicz et al., 2017), with its "future" choice of goals."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from parl_agents.data.transitions import n_step_returns
from parl_agents.types import Batch, State

# Maps rows of achieved and desired goals to their rewards and terminations (None if those are unknown).
Outcomes = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray | None]]


class Hindsight:
    """Relabels each step `copies` times, with goals that its episode achieved at that step or later.

    `achieved` and `desired` are the goals' columns in an observation. The part of a reward or termination
    that does not depend on the goal, such as an action cost or a crash, is kept.
    """

    def __init__(
        self,
        achieved: slice,
        desired: slice,
        outcomes: Outcomes,
        copies: int,
        n_step: int,
        gamma: float,
        seed: int | None = None,
    ) -> None:
        self._achieved, self._desired, self._outcomes = achieved, desired, outcomes
        self._copies, self._n_step, self._gamma = copies, n_step, gamma
        self._rng = np.random.default_rng(seed)
        self._unfinished: list[list[Batch]] = []  # the steps of each environment's episode
        # The highest goal reward seen on a step that did not terminate, and on one that did.
        self._highest_ongoing = -math.inf
        self._highest_terminal = -math.inf

    def relabel(self, steps: Batch) -> Iterator[Batch]:
        """Take a rollout of [time, environments, ...], and yield the transitions of each finished episode."""
        for episode in self._finished_episodes(steps):
            if transitions := self._transitions(_stacked(episode)):
                yield transitions

    def state_dict(self) -> State:
        return {
            "random": self._rng.bit_generator.state,
            "unfinished": [_stacked(episode) if episode else {} for episode in self._unfinished],
            "highest": np.array([self._highest_ongoing, self._highest_terminal]).clip(
                min=np.finfo(float).min
            ),
        }

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state["random"]
        self._highest_ongoing, self._highest_terminal = state["highest"].tolist()
        self._unfinished = [
            [dict(zip(episode, step, strict=True)) for step in zip(*episode.values(), strict=True)]
            for episode in state["unfinished"]
        ]

    def _finished_episodes(self, steps: Batch) -> list[list[Batch]]:
        """Split a rollout into episodes. An invalid step or a replaced environment also ends one."""
        length, num_envs = steps["reward"].shape
        finished = []
        if len(self._unfinished) != num_envs:
            finished, self._unfinished = self._unfinished, [[] for _ in range(num_envs)]
        for row, episode in enumerate(self._unfinished):
            for time in range(length):
                step = {name: values[time, row] for name, values in steps.items()}
                is_valid = step.pop("valid", True)
                if episode and not (is_valid and np.array_equal(episode[-1]["next_obs"], step["obs"])):
                    finished.append(episode.copy())
                    episode.clear()
                if is_valid:
                    episode.append(step)
                if step["terminated"] or step["truncated"]:
                    finished.append(episode.copy())
                    episode.clear()
        return [episode for episode in finished if episode]

    def _transitions(self, episode: Batch) -> Batch | None:
        reached = episode["next_obs"][:, self._achieved]
        real_reward, real_end = self._outcomes(reached, episode["next_obs"][:, self._desired])
        self._note_terminations(real_reward, episode["terminated"])
        other_reward = episode["reward"] - real_reward
        other_end = episode["terminated"] & ~self._ends(real_reward, real_end)

        # `times` has a column for each copy and a row for each step of its return, which ends at its goal.
        starts = np.arange(len(reached)).repeat(self._copies)
        goal_times = self._rng.integers(starts, len(reached))
        times = starts + np.arange(min(self._n_step, len(reached)))[:, None]
        is_used = times <= goal_times
        used_times, used_copies = times[is_used], np.nonzero(is_used)[1]
        goals = reached[goal_times]
        goal_reward, goal_end = self._outcomes(reached[used_times], goals[used_copies])
        if np.ptp(np.concatenate([goal_reward, real_reward])) == 0:  # no reward depended on the goal
            return None

        reward, terminated = np.zeros(times.shape), np.zeros(times.shape, bool)
        reward[is_used] = goal_reward + other_reward[used_times]
        terminated[is_used] = self._ends(goal_reward, goal_end) | other_end[used_times]
        is_last = terminated | (times >= goal_times)
        (total,), (taken,) = n_step_returns(reward, is_last, 1, self._n_step, self._gamma)
        obs, next_obs = episode["obs"][starts], episode["next_obs"][starts + taken - 1]
        obs[:, self._desired] = next_obs[:, self._desired] = goals
        discount = self._gamma**taken * ~terminated[taken - 1, np.arange(len(starts))]
        return {
            "obs": obs,
            "action": episode["action"][starts],
            "reward": total.astype(np.float32),
            "next_obs": next_obs,
            "discount": discount.astype(np.float32),
        }

    def _note_terminations(self, reward: np.ndarray, terminated: np.ndarray) -> None:
        self._highest_ongoing = reward[~terminated].max(initial=self._highest_ongoing)
        self._highest_terminal = reward[terminated].max(initial=self._highest_terminal)

    def _ends(self, reward: np.ndarray, declared: np.ndarray | None) -> np.ndarray:
        """Whether each goal reward terminates. Unless declared, that is inferred from the real episodes."""
        if declared is not None:
            return declared
        return (reward > self._highest_ongoing) & (self._highest_terminal > self._highest_ongoing)


def _stacked(steps: list[Batch]) -> Batch:
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}
