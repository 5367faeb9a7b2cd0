"""Action masking for any Model. The mask follows the observation in each encoded row."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle.nn import functional as F

from parl_agents.compat import parl
from parl_agents.nn.contract import has_method
from parl_agents.nn.distributions import NEVER


def masked(model: parl.Model, encoder: Any, probabilities: bool, shape: Sequence[int] = ()) -> parl.Model:
    """Wrap a Model so that it never chooses an illegal action. Without a mask, return it as it is.

    Args:
        model: A Model that takes observations without their masks.
        encoder: The run's `Encoder`, which says whether there is a mask.
        probabilities: True if the Model's `forward` returns probabilities, and False if it returns logits or
            action values.
        shape: The shape of one input of the Model. The default is the Encoder's `model_shape`.
    """
    if not encoder.masked:
        return model
    return Masked(model, shape or encoder.model_shape, encoder.actions.options, probabilities)


class Masked(parl.Model):
    """Adds a huge penalty to illegal actions. It saves the inner model's weights, which load either way."""

    def __init__(self, model: parl.Model, shape: Sequence[int], options: int, probabilities: bool) -> None:
        super().__init__()
        self.model = model
        self.shape = list(shape)
        self.options = options
        self.probabilities = probabilities

    @property
    def log_std(self) -> Any:
        return getattr(self.model, "log_std", None)

    def forward(self, rows: paddle.Tensor) -> paddle.Tensor:
        if self.probabilities:
            return F.softmax(self.logits(rows))
        return self._forbid(self.model(self._observation(rows)), rows)

    def logits(self, rows: paddle.Tensor) -> paddle.Tensor:
        obs = self._observation(rows)
        if has_method(self.model, "policy_and_value"):
            return self._forbid(self.model.policy_and_value(obs)[0], rows)
        if has_method(self.model, "logits"):
            return self._forbid(self.model.logits(obs), rows)
        return self._forbid(paddle.log(self.model(obs) + 1e-30), rows)

    def policy_and_value(self, rows: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        output, value = self.model.policy_and_value(self._observation(rows))
        return self._forbid(output, rows), value

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        return self.model.state_dict(*arguments, **options)

    def set_state_dict(self, *arguments: Any, **options: Any) -> Any:
        return self.model.set_state_dict(*arguments, **options)

    def _observation(self, rows: paddle.Tensor) -> paddle.Tensor:
        return rows[:, : -self.options].reshape([-1, *self.shape])

    def _forbid(self, output: paddle.Tensor, rows: paddle.Tensor) -> paddle.Tensor:
        penalty = (1 - rows[:, -self.options :]) * NEVER
        if output.shape[1] > self.options:  # the means of continuous parts follow
            penalty = paddle.concat([penalty, paddle.zeros_like(output[:, self.options :])], axis=1)
        return output + penalty
