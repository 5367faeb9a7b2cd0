from collections.abc import Sequence

import paddle
from paddle.nn.functional import cross_entropy, mse_loss

from parl_agents.compat import parl
from parl_agents.nn.optim import FusedAdam
from parl_agents.nn.two_cores import on_two_cores


class BehaviourCloning(parl.Algorithm):
    """Behaviour cloning (Pomerleau, 1988, "ALVINN: An Autonomous Land Vehicle in a Neural Network").

    The loss is the cross-entropy for discrete actions, of shape [N, steps], and the mean squared error for
    continuous actions, of shape [N, steps, act_dim].

    Args:
        model: A Model that maps observations to continuous actions, or to the logits of discrete ones.
        lr: Adam's learning rate.
        discrete: Whether the actions are discrete.
    """

    def __init__(self, model: parl.Model, lr: float, discrete: bool) -> None:
        super().__init__(model)
        self.discrete = discrete
        self.optimizer = FusedAdam(float(lr), parameters=model.parameters())

    def predict(self, obs: Sequence[paddle.Tensor]) -> paddle.Tensor:
        """The probability of each discrete action, or the continuous action."""
        output = self.model(obs)
        return paddle.nn.functional.softmax(output) if self.discrete else output

    def loss(self, obs: Sequence[paddle.Tensor], action: paddle.Tensor) -> paddle.Tensor:
        output = self.model(obs)
        return cross_entropy(output, action) if self.discrete else mse_loss(output, action)

    @on_two_cores()
    def learn(self, obs: Sequence[paddle.Tensor], action: paddle.Tensor) -> paddle.Tensor:
        loss = self.loss(obs, action)
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad(set_to_zero=False)
        return loss
