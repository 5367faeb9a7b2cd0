import copy

import paddle
from paddle.nn.functional import smooth_l1_loss

from parl_agents.compat import parl
from parl_agents.nn.modes import Modes
from parl_agents.nn.optim import FusedAdam, PolyakAverage, gradient_step
from parl_agents.nn.two_cores import on_two_cores
from parl_agents.types import Row


class DQN(parl.Algorithm):
    """Deep Q-learning (Mnih et al., 2015, "Human-level control through deep reinforcement learning").

    The target is that of double DQN (van Hasselt et al., 2016, "Deep Reinforcement Learning with Double
    Q-learning"):

        best   = argmax_a Q(next_obs, a)
        target = reward + discount * Q_target(next_obs, best)
        loss   = mean(huber(Q(obs, action) - target))

    Args:
        model: A Model that maps a batch of observations to Q-values of shape [N, act_dim]. The target
            network starts as a copy of it.
        lr: Adam's learning rate.
        max_grad_norm: The gradients are clipped to this global norm.
    """

    unsaved = ("numbers", "errors")

    def __init__(self, model: parl.Model, lr: float, max_grad_norm: float = 10.0) -> None:
        super().__init__(model)
        self.target_model = copy.deepcopy(model)
        self.max_grad_norm = max_grad_norm
        self.optimizer = FusedAdam(float(lr), parameters=model.parameters())
        self.modes = Modes([model], [self.target_model])
        self.numbers: Row = {}  # the last update's metrics, for the log
        self.errors: paddle.Tensor | None = None  # the TD errors of the last update that had weights

    def predict(self, obs: paddle.Tensor) -> paddle.Tensor:
        """Return the Q-value of each action, as [N, act_dim].

        Args:
            obs: A batch of observations.
        """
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
        """Take one gradient step on the Huber loss of the TD errors, and return that loss.

        Args:
            obs: A batch of N observations.
            action: The actions taken, as int64 of shape [N, 1].
            reward: The rewards, or the discounted sums of n rewards, of shape [N, 1].
            next_obs: The observations to bootstrap from.
            discount: The factor on the value of `next_obs`, of shape [N, 1]. It is gamma, or gamma to the
                power of n for an n-step return, and 0 after termination.
            weight: The importance-sampling weights of prioritised replay, of shape [N, 1]. By default all
                transitions count equally.
        """
        q = paddle.index_sample(self.model(obs), action)
        target = self.target(reward, next_obs, discount)
        losses = smooth_l1_loss(q, target, "none")
        if weight is not None:
            losses = weight * losses
            self.errors = q.detach() - target
        loss = losses.mean()
        self.numbers = {"q_mean": float(q.numpy().sum()) / q.shape[0]}
        gradient_step(self.optimizer, loss, self.max_grad_norm)
        return loss

    def sync_target(self) -> None:
        """Copy the weights to the target network."""
        PolyakAverage(self.target_model, self.model).update()
