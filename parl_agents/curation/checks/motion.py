"""Episodes that begin by standing still, or whose units or rate are not those of the others."""

import warnings
from collections import Counter
from collections.abc import Iterator

import numpy as np

from parl_agents.curation.checks.general import EpisodeCheck, Problem
from parl_agents.data.episodes import Episodes
from parl_agents.data.trajectories import Trajectories
from parl_agents.transforms.units import sizes, unit_factor
from parl_agents.types import Batch

IDLE_SHARE = 0.1  # an idle start is reported if it is at least this share of the episode


class MotionCheck(EpisodeCheck):
    def __init__(self, episodes: Episodes, trajectories: Trajectories) -> None:
        super().__init__(episodes)
        self._episodes, self._trajectories = episodes, trajectories
        self._sizes: dict[str, dict[int, np.ndarray]] = {
            name: {} for name in trajectories.states + trajectories.actions
        }

    def measure(self, block: Batch, start: int) -> Batch:
        return {name: block[name].reshape(len(block[name]), -1) for name in self._sizes}

    def examine(self, episode: int, measured: Batch) -> None:
        for name, values in measured.items():
            self._sizes[name][episode] = sizes(values.astype(float))
        if not (motion := self._trajectories.motion):
            return
        states, actions = self._trajectories.split(measured)
        if (idle := motion.idle_steps(states, actions)) >= IDLE_SHARE * len(actions):
            text = f"idle for its first {idle:,} of {len(actions):,} steps, which training leaves out"
            self.found.append(Problem(episode, None, text))

    def problems(self) -> Iterator[Problem]:
        yield from self.found
        for name, each in self._sizes.items() if any(self._sizes.values()) else ():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about columns that move in no episode
                usual = np.nanquantile(list(each.values()), 0.5, axis=0, method="lower")
            for episode, own in each.items():
                if factor := unit_factor(own, usual):
                    yield Problem(episode, name, f"{factor:.3g} times the usual size, as if in other units")
        rates = [self._episodes.rate(index) for index in range(len(self._episodes))]
        for usual_rate, _ in Counter(filter(None, rates)).most_common(1):
            for episode, rate in enumerate(rates):
                if rate and rate != usual_rate:
                    yield Problem(episode, None, f"{rate:g} steps a second, where most have {usual_rate:g}")
