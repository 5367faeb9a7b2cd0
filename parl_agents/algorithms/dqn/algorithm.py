import copy

import paddle
from paddle.nn.functional import smooth_l1_loss

from parl_agents.compat import parl
from parl_agents.nn.modes import Modes
from parl_agents.nn.optim import FusedAdam, PolyakAverage, gradient_step
from parl_agents.nn.two_cores import on_two_cores
from parl_agents.types import Row


class DQN(parl.Algorithm):
    """Everything given per step is a column, [N, 1], except observations."""

    unsaved = ("numbers", "errors")

    def __init__(self, model: parl.Model, lr: float, max_grad_norm: float = 10.0) -> None:
        super().__init__(model)
        self.target_model, self.max_grad_norm = copy.deepcopy(model), max_grad_norm
        self.optimizer = FusedAdam(float(lr), parameters=model.parameters())
        self.modes = Modes([model], [self.target_model])
        self.numbers: Row = {}  # of the last update, for the log
        self.errors: paddle.Tensor | None = None  # of each step of the last weighted one

    def predict(self, obs: paddle.Tensor) -> paddle.Tensor:
        """The value of each action."""
        return self.model(obs)

    def target(
        self, reward: paddle.Tensor, next_obs: paddle.Tensor, discount: paddle.Tensor
    ) -> paddle.Tensor:
        """Double Q: the online network picks the next action and the target network values it."""
        with paddle.no_grad(), self.modes.evaluating():
            best = self.model(next_obs).argmax(1, keepdim=True)
            return reward + discount * paddle.index_sample(self.target_model(next_obs), best)

    @on_two_cores()
    def learn(
        self,
        obs: paddle.Tensor,
        action: paddle.Tensor,
        reward: paddle.Tensor,
        next_obs: paddle.Tensor,
        discount: paddle.Tensor,
        weight: paddle.Tensor | None = None,
    ) -> paddle.Tensor:
        """One step down the Huber loss between the taken actions' values and their targets."""
        value = paddle.index_sample(self.model(obs), action)
        target = self.target(reward, next_obs, discount)
        losses = smooth_l1_loss(value, target, "none")
        if weight is not None:
            losses, self.errors = weight * losses, value.detach() - target
        loss = losses.mean()
        self.numbers = {"q_mean": float(value.numpy().sum()) / len(value)}
        gradient_step(self.optimizer, loss, self.max_grad_norm)
        return loss

    def sync_target(self) -> None:
        """Copy the weights to the target network."""
        PolyakAverage(self.target_model, self.model).update()
