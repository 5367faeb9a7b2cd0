import numpy as np
import paddle

from parl_agents.algorithms.bc.model import CloningModel
from parl_agents.imitation.agent import ImitationAgent, Inputs
from parl_agents.nn.tensors import tensor


class CloningAgent(ImitationAgent):
    """`sample` draws a discrete action from the policy. For continuous actions it equals `predict`."""

    def window(self, obs: Inputs, noise: paddle.Tensor | None) -> paddle.Tensor:
        return self.alg.predict(obs)

    def feature_rows(self) -> dict[str, int]:
        first = "body.0.weight" if self.config.hidden else "head.weight"
        return {first: 0} if type(self.alg.model) is CloningModel else {}

    def _learn(self, obs: Inputs, action: np.ndarray) -> paddle.Tensor:
        return self.alg.learn(obs, tensor(action, action.dtype.name))

    def _loss(self, obs: Inputs, action: np.ndarray, rng: np.random.Generator) -> paddle.Tensor:
        return self.alg.loss(obs, tensor(action, action.dtype.name))
