import copy

import paddle
from paddle.nn.functional import smooth_l1_loss

from parl_agents.compat import parl
from parl_agents.runtime.optim import descend


class DQN(parl.Algorithm):
    """Everything given per step is a column, [N, 1], except observations."""

    def __init__(self, model: parl.Model, lr: float, max_grad_norm: float = 10.0) -> None:
        super().__init__(model)
        self.target_model, self.max_grad_norm = copy.deepcopy(model), max_grad_norm
        self.optimizer = paddle.optimizer.Adam(
            float(lr), parameters=model.parameters(), use_multi_tensor=True
        )

    def predict(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.model(obs)

    def target(
        self, reward: paddle.Tensor, next_obs: paddle.Tensor, discount: paddle.Tensor
    ) -> paddle.Tensor:
        """Double Q: the online network picks the next action and the target network values it."""
        with paddle.no_grad():
            best = self.model(next_obs).argmax(1, keepdim=True)
            return reward + discount * paddle.index_sample(self.target_model(next_obs), best)

    def learn(
        self,
        obs: paddle.Tensor,
        action: paddle.Tensor,
        reward: paddle.Tensor,
        next_obs: paddle.Tensor,
        discount: paddle.Tensor,
    ) -> paddle.Tensor:
        value = paddle.index_sample(self.model(obs), action)
        loss = smooth_l1_loss(value, self.target(reward, next_obs, discount))
        descend(self.optimizer, loss, self.max_grad_norm)
        return loss

    def sync_target(self) -> None:
        self.model.sync_weights_to(self.target_model)
