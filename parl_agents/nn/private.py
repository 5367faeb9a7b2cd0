"""Every use of Paddle's private attributes. After an upgrade of Paddle, look here first."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import paddle
from paddle.optimizer import Optimizer

from parl_agents import compat  # noqa: F401  (refuses a Paddle on which these calls were not checked)

ops = paddle._C_ops  # the operators, without their Python wrappers
_paddle_dtype = functools.cache(paddle.base.framework.convert_np_dtype_to_dtype_)
_HAS_LINEAR_V2 = hasattr(ops, "linear_v2")  # since 3.3.1
_threads = 1
_LAYER_ATTRIBUTES = {*vars(paddle.nn.Layer())}


def new_tensor(array: np.ndarray, share: bool = False) -> paddle.Tensor:
    place = paddle.framework._current_expected_place()
    if share and isinstance(place, paddle.CPUPlace):
        return paddle.base.core.eager.Tensor(value=array, place=place, zero_copy=True, stop_gradient=True)
    result = ops.empty(array.shape, _paddle_dtype(array.dtype), place)
    result.get_tensor().set(array, place)
    return result


def weight_and_bias(layer: paddle.nn.Layer) -> tuple[Any, Any]:
    held = layer._parameters
    return (held["weight"], held.get("bias")) if "weight" in held else (layer.weight, layer.bias)


def statistics_of(batch_norm: paddle.nn.Layer) -> tuple[Any, Any]:
    return batch_norm._mean, batch_norm._variance


def linear(weight: paddle.Tensor, bias: Any, rows: paddle.Tensor) -> paddle.Tensor:
    """rows @ weight + bias. It avoids addmm, which crashes on a frozen bias and on a second derivative."""
    if _HAS_LINEAR_V2 and bias is not None and rows.ndim == 2 and rows.place.is_cpu_place():
        return ops.linear_v2(rows, weight, bias, False)
    return paddle.nn.functional.linear(rows, weight, bias)


def layers_of(stack: paddle.nn.Layer) -> Iterable[paddle.nn.Layer]:
    return stack._sub_layers.values()


def unhooked_layers(given: Iterable[paddle.nn.Layer], nested: type) -> list[Any] | None:
    """The layers, with each container of the class `nested` flattened. None if one of them has a hook."""
    layers = []
    for layer in given:
        if layer._forward_pre_hooks or layer._forward_post_hooks:
            return None
        inner = unhooked_layers(layers_of(layer), nested) if type(layer) is nested else None
        layers += [layer] if inner is None else inner
    return layers


def repeated_edges(layer: paddle.nn.Pad2D) -> Any:
    """The left, right, top and bottom padding of a layer that repeats the edges. None for any other."""
    is_plain = (layer._mode, layer._data_format) == ("replicate", "NCHW") and isinstance(layer.padding, list)
    return tuple(layer.padding) if is_plain and min(layer.padding) >= 0 else None


def plain_convolution(layer: paddle.nn.Conv2D) -> Any:
    """The kernel, stride and zero padding of a square convolution with no other options, or else None."""
    (kernel, width), (stride, across), padding = layer._kernel_size, layer._stride, layer._padding
    is_square = (kernel, stride) == (width, across) and isinstance(padding, int)
    options = layer._groups, list(layer._dilation), layer._data_format, layer._padding_mode
    return (kernel, stride, padding) if is_square and options == (1, [1, 1], "NCHW", "zeros") else None


def change_class(layer: paddle.nn.Layer, kind: type) -> None:
    object.__setattr__(layer, "__class__", kind)


def norm(tensors: Sequence[paddle.Tensor]) -> float:
    """The global L2 norm. It avoids NumPy, whose threads would keep spinning on the second core."""
    return math.sqrt(ops.add_n([ops.squared_l2_norm(tensor) for tensor in tensors]).item()) if tensors else 0


def scale_all(tensors: Sequence[paddle.Tensor], factor: float) -> None:
    with paddle.no_grad():
        for tensor in tensors:
            ops.scale_(tensor, factor, 0.0, True)


def blend(own: paddle.Tensor, other: paddle.Tensor, kept: float) -> None:
    """own = kept * own + (1 - kept) * other, in place."""
    ops.add_(ops.scale_(own, kept, 0.0, True), ops.scale(other, 1 - kept, 0.0, True))


def set_threads(count: int) -> None:
    global _threads
    _threads = count
    paddle.base.core.set_num_threads(count)


def threads() -> int:
    return _threads


def is_parameter(value: Any) -> bool:
    return isinstance(value, paddle.base.framework.EagerParamBase)


def own_attributes(layer: paddle.nn.Layer) -> dict[str, Any]:
    """What a layer holds that its `state_dict` leaves out, such as a tensor assigned to an attribute."""
    loose = {name: layer._buffers[name] for name in sorted(layer._non_persistable_buffer_names_set)}
    if type(layer).__module__.startswith(("paddle.", "parl_agents.nn.fused")):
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

    def __init__(
        self,
        learning_rate: Any,
        parameters: Sequence[paddle.Tensor],
        beta2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(learning_rate, beta2=beta2, epsilon=epsilon, parameters=parameters)
        self._stepped: list[int] = []  # the ids of the weights that the last step updated
        self._moments: list[list[paddle.Tensor]] = []  # of those weights; empty if they cannot be fused
        self._rate: tuple[float, Any] = (-1.0, None)  # the last learning rate, and the same as a tensor

    def step(self) -> None:
        pairs = [
            (w, grad) for w in self._parameter_list if not w.stop_gradient and (grad := w.grad) is not None
        ]
        weights, gradients = [weight for weight, _ in pairs], [grad for _, grad in pairs]
        if (stepped := list(map(id, weights))) != self._stepped:
            self._stepped, self._moments = stepped, []
            if all(map(_is_ordinary, weights, gradients)):
                create_moments(self, weights)
                kinds = "moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"
                self._moments = [[self._accumulators[kind][w.name] for w in weights] for kind in kinds]
        if not (weights and self._moments):
            super().step()
            return
        if (rate := self.get_lr()) != self._rate[0]:
            self._rate = rate, new_tensor(np.array(rate, np.float32))
        first, second, *powers = self._moments
        with paddle.no_grad():
            ops.merged_adam_(
                weights, gradients, [self._rate[1]] * len(weights), first, second, None, *powers, None,
                self._beta1, self._beta2, self._epsilon, False, False, False,
            )  # fmt: skip


def _is_ordinary(weight: paddle.Tensor, gradient: paddle.Tensor) -> bool:
    """Dense float32, with no rate or regulariser of its own."""
    has_own = is_parameter(weight) and (
        weight.regularizer or weight.optimize_attr.get("learning_rate", 1) != 1
    )
    return weight.dtype == paddle.float32 and gradient.is_dense() and not has_own
