import copy
from collections.abc import Sequence

import paddle
from paddle.nn.functional import softmax

from parl_agents.algorithms.iql.config import Config
from parl_agents.compat import parl
from parl_agents.nn.optim import FusedAdam, PolyakAverage
from parl_agents.nn.two_cores import on_two_cores
from parl_agents.types import Row

MAX_WEIGHT = 100.0


def expectile_loss(advantage: paddle.Tensor, expectile: float) -> paddle.Tensor:
    """A squared error that weighs a value that is too low by `expectile`, and one too high by the rest."""
    return ((expectile - (advantage < 0).astype("float32")).abs() * advantage.square()).mean()


def advantage_weights(advantage: paddle.Tensor, beta: float) -> paddle.Tensor:
    """Advantages count in units of their own spread, so that one `beta` suits rewards of any size."""
    spread = (advantage.square().mean() + 1e-12).sqrt()
    weights = (beta * advantage / spread).clip(min=-30, max=30).exp().clip(max=MAX_WEIGHT)
    return weights / weights.mean()


class IQL(parl.Algorithm):
    """Actions are rows, one-hot if discrete. Rewards and discounts are columns, [N, 1]."""

    unsaved = ("numbers",)

    def __init__(self, model: parl.Model, config: Config, discrete: bool) -> None:
        super().__init__(model)
        self.config, self.discrete = config, discrete
        self.target_model = copy.deepcopy(model, {id(model.observer): model.observer})  # they share that
        self.polyak = PolyakAverage(self.target_model, model, skipping=model.observer.state_dict().values())
        self.optimizer = FusedAdam(config.lr, model.parameters())
        self.numbers: Row = {}  # of the last update, for the log

    def predict(self, obs: Sequence[paddle.Tensor]) -> paddle.Tensor:
        """The probability of each discrete action, or the continuous action."""
        output = self.model(self.model.observer(obs))
        return softmax(output) if self.discrete else output

    @on_two_cores()
    def learn(
        self,
        obs: Sequence[paddle.Tensor],
        action: paddle.Tensor,
        reward: paddle.Tensor,
        next_obs: Sequence[paddle.Tensor],
        discount: paddle.Tensor,
    ) -> paddle.Tensor:
        """One update of all three parts. Returns the loss of the action values."""
        model, seen = self.model, self.model.observer(obs)
        with paddle.no_grad():
            target = reward + discount * model.value(model.observer(next_obs))
            logged_value = paddle.minimum(*self.target_model.action_values(seen, action))
        first, second = model.action_values(seen, action)
        critic_loss = ((first - target).square() + (second - target).square()).mean()

        advantage = logged_value - model.value(seen)
        value_loss = expectile_loss(advantage, self.config.expectile)

        output = model(seen)
        misfit = (
            (output.logsumexp(1, keepdim=True) - output) * action
            if self.discrete
            else (output - action).square()
        )
        policy_loss = (advantage_weights(advantage.detach(), self.config.beta) * misfit).sum(1).mean()

        (critic_loss + value_loss + policy_loss).backward()
        self.optimizer.step()
        self.optimizer.clear_grad(set_to_zero=False)
        self.polyak.update(1 - self.config.tau)
        self.numbers = {
            "q_mean": first.mean().item(),
            "value_loss": value_loss.item(),
            "policy_loss": policy_loss.item(),
        }
        return critic_loss
