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
    """The squared advantage, weighted by `expectile` where positive and by 1 - `expectile` elsewhere."""
    weight = (expectile - (advantage < 0).astype("float32")).abs()
    return (weight * advantage.square()).mean()


def advantage_weights(advantage: paddle.Tensor, beta: float) -> paddle.Tensor:
    """exp(beta * advantage), clipped, and scaled to a mean of 1.

    The advantages are first divided by their root mean square, so that one `beta` suits any reward scale.
    """
    rms = (advantage.square().mean() + 1e-12).sqrt()
    weights = (beta * advantage / rms).clip(min=-30, max=30).exp().clip(max=MAX_WEIGHT)
    return weights / weights.mean()


class IQL(parl.Algorithm):
    """IQL (Kostrikov, Nair and Levine, 2021, "Offline Reinforcement Learning with Implicit Q-Learning").

    It never evaluates an action that is not in the dataset. Each update minimises the sum of three losses:

        critic_loss = mean(sum_i (Q_i(obs, action) - (reward + discount * V(next_obs)))^2)
        advantage   = min_i Q_target_i(obs, action) - V(obs)
        value_loss  = mean(|expectile - (advantage < 0)| * advantage^2)
        policy_loss = mean(exp(beta * advantage) * -log pi(action | obs))

    For continuous actions, the squared error stands in for -log pi. Actions are [N, act_dim], one-hot if
    they are discrete. Rewards and discounts are [N, 1].

    Args:
        model: A Model with `observer`, `forward`, `value` and `action_values`, as in `OfflineModel`.
        config: The settings. This class reads `lr`, `tau`, `expectile` and `beta`.
        discrete: Whether the actions are discrete.
    """

    unsaved = ("numbers",)

    def __init__(self, model: parl.Model, config: Config, discrete: bool) -> None:
        super().__init__(model)
        self.config = config
        self.discrete = discrete
        # The target network shares the feature extractor instead of copying it.
        self.target_model = copy.deepcopy(model, {id(model.observer): model.observer})
        self.polyak = PolyakAverage(self.target_model, model, skipping=model.observer.state_dict().values())
        self.optimizer = FusedAdam(config.lr, model.parameters())
        self.numbers: Row = {}  # the last update's metrics, for the log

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
        """Update the critics, the value function and the policy once. Returns the critics' loss."""
        model = self.model
        features = model.observer(obs)
        with paddle.no_grad():
            target = reward + discount * model.value(model.observer(next_obs))
            target_q = paddle.minimum(*self.target_model.action_values(features, action))
        q1, q2 = model.action_values(features, action)
        critic_loss = ((q1 - target).square() + (q2 - target).square()).mean()

        advantage = target_q - model.value(features)
        value_loss = expectile_loss(advantage, self.config.expectile)

        output = model(features)
        if self.discrete:  # the cross-entropy, since `action` is one-hot
            cloning_loss = (output.logsumexp(1, keepdim=True) - output) * action
        else:
            cloning_loss = (output - action).square()
        weights = advantage_weights(advantage.detach(), self.config.beta)
        policy_loss = (weights * cloning_loss).sum(1).mean()

        (critic_loss + value_loss + policy_loss).backward()
        self.optimizer.step()
        self.optimizer.clear_grad(set_to_zero=False)
        self.polyak.update(1 - self.config.tau)
        self.numbers = {
            "q_mean": q1.mean().item(),
            "value_loss": value_loss.item(),
            "policy_loss": policy_loss.item(),
        }
        return critic_loss
