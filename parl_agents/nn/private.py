"""Every use of Paddle's private attributes. After an upgrade of Paddle, look here first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle.optimizer import Optimizer

_LAYER_ATTRIBUTES = {*vars(paddle.nn.Layer())}


def fill(tensor: paddle.Tensor, array: np.ndarray) -> None:
    tensor.get_tensor().set(array, paddle.framework._current_expected_place())


def set_threads(count: int) -> None:
    paddle.base.core.set_num_threads(count)


def is_parameter(value: Any) -> bool:
    return isinstance(value, paddle.base.framework.EagerParamBase)


def own_attributes(layer: paddle.nn.Layer) -> dict[str, Any]:
    """What a layer holds that its `state_dict` leaves out, such as a tensor assigned to an attribute."""
    loose = {name: layer._buffers[name] for name in sorted(layer._non_persistable_buffer_names_set)}
    if type(layer).__module__.startswith("paddle."):
        return loose
    return loose | {name: value for name, value in vars(layer).items() if name not in _LAYER_ATTRIBUTES}


def weights_of(optimizer: Optimizer) -> list[paddle.Tensor]:
    groups = optimizer._param_groups
    return (
        [weight for group in groups for weight in group["params"]] if isinstance(groups[0], dict) else groups
    )


def learning_rate_of(optimizer: Optimizer) -> Any:
    """A float or a scheduler."""
    return optimizer._learning_rate


def create_moments(optimizer: Optimizer, weights: Sequence[paddle.Tensor]) -> None:
    """Make the optimiser's state for these weights, which would not exist before their first step."""
    optimizer._create_accumulators(paddle.base.default_main_program().global_block(), list(weights))


def moments_of(optimizer: Optimizer) -> dict[str, dict[str, paddle.Tensor]]:
    """By kind, such as "moment1", and then by the weight's `name`."""
    return optimizer._accumulators


class FusedAdam(paddle.optimizer.Adam):
    """Adam in one call for all weights.

    Paddle's own fused Adam pairs gradients with the weights of its first step, by position. So once a layer
    is frozen, thawed or left out of a loss, it would update the wrong ones.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, use_multi_tensor=True, **options)
        self._paired: dict[int, list[int]] = {}

    def _create_optimization_pass(self, parameters_and_grads: Any, param_group_idx: int = 0) -> Any:
        pairs = (
            parameters_and_grads["params"] if isinstance(parameters_and_grads, dict) else parameters_and_grads
        )
        stepped = [id(weight) for weight, _ in pairs]
        if stepped != self._paired.get(param_group_idx):
            self._paired[param_group_idx] = stepped
            tables = [self._param_dict, self._moment1_dict, self._moment2_dict, self._moment2_max_dict]
            for table in filter(None, [*tables, self._beta1_pow_acc_dict, self._beta2_pow_acc_dict]):
                for lists in table.values():
                    lists[param_group_idx].clear()
        return super()._create_optimization_pass(parameters_and_grads, param_group_idx)
