from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from parl_agents.config import (
    COUNT,
    FRACTION,
    MAX_REPEATS,
    MAX_STEPS_AT_ONCE,
    NATURAL,
    NON_NEGATIVE,
    POSITIVE,
    SWITCH,
    WIDTH,
    OnlineConfig,
    one_of,
    policies_setting,
    setting,
)
from parl_agents.envs.actions import Actions
from parl_agents.envs.multi_agent.roster import Roster

SHORTEST_ROLLOUT = 16
HORIZON_IN_GAMES = 2.5  # 1 / (1 - gamma) is this many times the length of a random game


@dataclass
class Config(OnlineConfig):
    """Defaults for any environment. presets.json has tuned settings."""

    scales_values: ClassVar[bool] = True
    plays_several_agents: ClassVar[bool] = True

    steps: int | None = 500_000
    eval_every: int | None = None
    num_envs: int = 8
    lr: float = 3e-3
    gamma: float = 0.995
    rollout_steps: int = setting(
        128, COUNT, "steps that each environment takes in a rollout", most=MAX_STEPS_AT_ONCE
    )
    batch_size: int = setting(256, COUNT, "steps in each minibatch", most=MAX_STEPS_AT_ONCE)
    epochs: int = setting(8, COUNT, "passes over each rollout", most=MAX_REPEATS)
    gae_lambda: float = setting(0.95, FRACTION, "lambda of GAE; lower means less variance and more bias")
    clip_range: float = setting(0.25, POSITIVE, "how far the probability ratio may move from 1")
    entropy_coef: float = setting(0.003, NON_NEGATIVE, "the weight of the entropy bonus")
    value_coef: float = setting(0.5, NON_NEGATIVE, "the weight of the value loss")
    max_grad_norm: float = setting(0.5, POSITIVE, "the limit on the norm of each optimiser's gradients")
    anneal_steps: int = setting(0, NATURAL, "lower the learning rate and clip range over this many steps")
    target_kl: float = setting(
        0.02,
        NON_NEGATIVE,
        "adapt the learning rate, up to --lr, to reach this KL divergence per rollout; 0 fixes the rate",
        before=0.0,
    )
    recurrent: bool = setting(
        False, SWITCH, "give the policy a GRU memory, for a partially observable task", shapes=True
    )
    memory_size: int = setting(64, WIDTH, "the size of the GRU's hidden state", shapes=True)
    sequence_steps: int = setting(32, COUNT, "steps of backpropagation through time, with --recurrent")
    activation: str = setting(
        "tanh", one_of("tanh", "relu"), "the hidden layers' activation: tanh or relu", shapes=True
    )
    policies: str = policies_setting()

    @classmethod
    def for_start(cls, start: Mapping[str, Any]) -> dict[str, Any]:
        if start["algo"] != "bc":
            return super().for_start(start)
        return {"preset": "none", "hidden": start["config"]["hidden"], "activation": "relu", "lr": 3e-4}

    def for_agents(self, roster: Roster) -> dict[str, Any]:
        """Defaults for a multi-agent task.

        The entropy bonus is larger, because agents that stop exploring overfit to each other's habits.
        """
        spaces = roster.spaces.values()
        defaults: dict[str, Any] = {"eval_episodes": 100 if roster.is_game else 32}
        if not any(Actions(each).boxes for each in spaces):  # a Gaussian's entropy can grow without limit
            defaults["entropy_coef"] = 0.2 if roster.is_game else 0.02
        if roster.is_game and roster.moves:
            # A later loss must count as better than an early one, or else the loser never learns to block.
            defaults["gamma"] = min(max(round(1 - 1 / (HORIZON_IN_GAMES * roster.moves), 3), 0.9), self.gamma)
        if any(each.has_images for each in spaces):
            return defaults
        defaults |= {"num_envs": 32, "rollout_steps": 64}
        if roster.is_game:
            network = {"hidden": (128, 128), "activation": "relu"}
            return defaults | network | {"epochs": 4, "gae_lambda": 0.8, "target_kl": 0.05}
        return defaults | {"batch_size": self.batch_size * len(spaces)}

    def for_num_envs(self, size: int) -> dict[str, Any]:
        """Defaults for `size` environments, which keep a rollout's total number of steps about the same.

        With very many environments the rollout must grow. The batch size and the step budget then grow with
        it, which keeps the number of updates about the same.
        """
        steps = max(self.rollout_steps * self.num_envs // size, min(self.rollout_steps, SHORTEST_ROLLOUT))
        growth = max(size * steps // (self.rollout_steps * self.num_envs), 1)
        larger = {"batch_size": self.batch_size * growth} if growth > 1 else {}
        if larger and self.steps:
            larger["steps"] = self.steps * growth
        return {"num_envs": size, "rollout_steps": steps} | larger
