"""The Algorithm holds the loss and the optimiser. It sees only tensors."""

import paddle

from parl_agents.compat import parl
from parl_agents.errors import InputError
from parl_agents.nn.distributions import log_softmax


class PolicyGradient(parl.Algorithm):
    """REINFORCE (Williams, 1992, "Simple statistical gradient-following algorithms").

    `model` is any Model that gives action probabilities. `lr` and `momentum` are Adam's rate and beta1.
    """

    def __init__(self, model: parl.Model, lr: float, momentum: float = 0.9) -> None:
        super().__init__(model)
        self.optimizer = paddle.optimizer.Adam(float(lr), beta1=momentum, parameters=model.parameters())

    def predict(self, obs: paddle.Tensor) -> paddle.Tensor:
        """The probability of each action, for a batch of observations `obs`."""
        return self.model(obs)

    def learn(self, obs: paddle.Tensor, action: paddle.Tensor, reward: paddle.Tensor) -> paddle.Tensor:
        """One gradient step on mean(-log pi(action | obs) * reward). `action` and `reward` are [N, 1]."""
        log_prob = paddle.take_along_axis(self._log_probs(obs), action, axis=1)
        if reward.shape != log_prob.shape:  # [N] times [N, 1] would broadcast to [N, N]
            raise InputError(f"reward must be a column of shape {log_prob.shape}, not {reward.shape}")
        loss = paddle.mean(-log_prob * reward)

        self.optimizer.clear_grad()
        loss.backward()
        self.optimizer.step()
        return loss

    def _log_probs(self, obs: paddle.Tensor) -> paddle.Tensor:
        # A probability can round to 0; its logit keeps the loss finite and the gradient alive.
        if hasattr(type(self.model), "logits"):
            return log_softmax(self.model.logits(obs))
        return paddle.log(self.model(obs) + 1e-30)
