import numpy as np
import paddle

from parl_agents.errors import InputError
from parl_agents.imitation.agent import ImitationAgent, Inputs, split
from parl_agents.nn.distributions import draw
from parl_agents.nn.tensors import tensor


class CloningAgent(ImitationAgent):
    """`sample` draws a discrete action by its probability. For a continuous one it is `predict`."""

    @paddle.no_grad()
    def probabilities(self, obs: np.ndarray) -> np.ndarray:
        """Of each discrete action, if `obs` came next. The history is left as it is."""
        if not self.discrete:
            raise InputError("continuous actions have no probabilities; use predict")
        inputs, _ = self._prepare(self._remember(split(self.encoder, obs)))
        return self.alg.predict(inputs).numpy()[:, self.config.obs_horizon - 1]

    def _learn(self, obs: Inputs, action: np.ndarray) -> paddle.Tensor:
        return self.alg.learn(obs, tensor(action, action.dtype.name))

    def _loss(self, obs: Inputs, action: np.ndarray, rng: np.random.Generator) -> paddle.Tensor:
        return self.alg.loss(obs, tensor(action, action.dtype.name))

    def _plan(self, obs: Inputs, greedy: bool) -> np.ndarray:
        output = self.alg.predict(obs).numpy()
        if not self.discrete:
            return output
        if greedy:
            return output.argmax(-1)
        return np.stack(
            [draw(row, rng) for row, rng in zip(output, self._generators(len(output)), strict=True)]
        )
