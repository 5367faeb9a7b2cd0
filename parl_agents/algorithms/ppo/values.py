"""Value normalisation: the critic learns returns near unit scale, whatever the rewards' unit and offset."""

import math

import numpy as np

from parl_agents.transforms.rewards import RewardScale
from parl_agents.types import Batch

MIN_RATE = 0.1  # the least weight that a new rollout's targets get in the running statistics


class ValueScale:
    """A value is `mean + std * output`, where the output is the critic's."""

    def __init__(self, is_on: bool) -> None:
        self.is_on = is_on
        self.mean, self.std = 0.0, 1.0
        self.rollouts = 0

    def start(self, rollout: Batch, gamma: float) -> None:
        """Start every state's value at the rewards' baseline, so a constant reward need not be learned."""
        if self.is_on and not self.rollouts:
            rewards, valid = RewardScale(gamma), rollout["valid"]
            rewards.update(rollout["reward"][valid], int(rollout["terminated"][valid].sum()))
            self.mean, self.std = rewards.baseline, 0.0

    def update(self, targets: np.ndarray) -> None:
        if not self.is_on:
            return
        self.rollouts += 1
        rate = max(1 / self.rollouts, MIN_RATE)
        change = float(targets.mean()) - self.mean
        variance = (1 - rate) * (self.std**2 + rate * change**2) + rate * float(targets.var())
        self.mean += rate * change
        self.std = math.sqrt(variance)

    def to_values(self, outputs: np.ndarray) -> np.ndarray:
        return self.mean + self.std * outputs.astype(np.float64)

    def to_outputs(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / (self.std or 1.0)
