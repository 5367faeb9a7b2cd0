"""Any Model, made to respect the mask that follows the observation in each encoded row."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle.nn import functional as F

from parl_agents.compat import parl
from parl_agents.nn.contract import has_method
from parl_agents.nn.distributions import NEVER


def masked(model: parl.Model, encoder: Any, probabilities: bool, shape: Sequence[int] = ()) -> parl.Model:
    """`model` itself unless the run has a mask. Its forward gives `probabilities`, or else logits or values.

    `shape` is what the model takes, if that is not the Encoder's `model_shape`.
    """
    if not encoder.masked:
        return model
    return Masked(model, shape or encoder.model_shape, encoder.actions.options, probabilities)


class Masked(parl.Model):
    """Its saved weights are the model's own, so they load with a mask or without."""

    def __init__(self, model: parl.Model, shape: Sequence[int], options: int, probabilities: bool) -> None:
        super().__init__()
        self.model, self.shape, self.options, self.probabilities = model, list(shape), options, probabilities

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
