from typing import Any

import numpy as np
import paddle

from parl_agents.algorithms.iql.model import OfflineModel
from parl_agents.imitation.agent import ImitationAgent, Inputs
from parl_agents.nn.tensors import tensor


class OfflineAgent(ImitationAgent):
    """`learn` takes one-step windows, with "reward", "discount", and the next observation under "next"."""

    def window(self, obs: Inputs, noise: Any) -> paddle.Tensor:
        return self.alg.predict(obs).unsqueeze(1)

    def feature_rows(self) -> dict[str, int]:
        first_layers = [f"{network}.0.weight" for network in ("actor", "state_critic", "critic1", "critic2")]
        return dict.fromkeys(first_layers, 0) if type(self.alg.model) is OfflineModel else {}

    def _learn_from(self, batch: dict[str, Any]) -> paddle.Tensor:
        obs, action = self._prepare(batch, self.rng)
        next_obs, _ = self._prepare(batch["next"], self.rng)
        # The critics take an action as a vector, so a discrete one becomes one-hot.
        rows = (action == np.arange(self.act_dim)) if self.discrete else action[:, 0]
        reward, discount = (tensor(batch[name][:, None]) for name in ("reward", "discount"))
        loss = self.alg.learn(obs, tensor(rows), reward, next_obs, discount)
        self.record(**self.alg.numbers)
        return loss
