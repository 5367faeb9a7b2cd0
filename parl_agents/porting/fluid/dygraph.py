"""fluid's dygraph. Its variables are today's tensors, and its layers keep their old arguments."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from parl_agents.files import atomic
from parl_agents.nn.tensors import tensor
from parl_agents.porting.fluid import layers, weights
from parl_agents.porting.fluid.graph import current, setting


class Layer(paddle.nn.Layer):
    def create_parameter(
        self, shape: Any, attr: Any = None, dtype: Any = "float32", *arguments: Any, **options: Any
    ) -> Tensor:
        return weights.create_parameter(shape, dtype, None, attr, *arguments, **options)

    def eval(self) -> Any:
        """This turns off every dropout call in the process, until some Layer's `train` is called."""
        current.is_test = True
        return super().eval()

    def train(self) -> Any:
        current.is_test = False
        return super().train()


class Linear(Layer):
    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        param_attr: Any = None,
        bias_attr: Any = None,
        act: str | None = None,
        dtype: str = "float32",
    ) -> None:
        super().__init__()
        self.weight, self.bias = layers.linear_weights(input_dim, output_dim, param_attr, bias_attr)
        self._act = act

    def forward(self, input: Tensor) -> Tensor:
        return layers.linear(input.astype("float32"), self.weight, self.bias, self._act, input.ndim - 1)


class Conv2D(Layer):
    def __init__(
        self,
        num_channels: int,
        num_filters: int,
        filter_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
    ) -> None:
        super().__init__()
        self.weight, self.bias = layers.conv_weights(
            num_channels, num_filters, filter_size, groups, param_attr, bias_attr
        )
        self._settings = act, stride, padding, dilation, groups or 1

    def forward(self, input: Tensor) -> Tensor:
        return layers.convolve(input, self.weight, self.bias, *self._settings)


class BatchNorm(Layer):
    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        parts = layers.batch_norm_weights(num_channels, param_attr, bias_attr)
        self.weight, self.bias, self._mean, self._variance = parts
        self._act = act
        self._momentum = momentum
        self._epsilon = epsilon

    def forward(self, input: Tensor) -> Tensor:
        moving = [self._mean, self._variance]
        if self.training:
            layers.update_moving_moments(input, moving, self._momentum)
        with setting(is_test=not self.training):
            return layers.normalize(input, [self.weight, self.bias, *moving], False, self._epsilon, self._act)


class Pool2D(Layer):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__()
        self._arguments, self._options = arguments, options

    def forward(self, input: Tensor) -> Tensor:
        return layers.pool2d(input, *self._arguments, **self._options)


class Dropout(Layer):
    def __init__(self, p: float = 0.5, **options: Any) -> None:
        super().__init__()
        self._drop = functools.partial(layers.dropout, dropout_prob=p, **options)

    def forward(self, input: Tensor) -> Tensor:
        with setting(is_test=not self.training):
            return self._drop(input)


def to_variable(value: Any, name: str | None = None, zero_copy: bool | None = None) -> Tensor:
    return value if isinstance(value, Tensor) else tensor(np.atleast_1d(value), np.asarray(value).dtype)


def backward(original: Callable[..., None], loss: Tensor, *strategy: Any, **options: Any) -> None:
    """Paddle 1.8 replaced earlier gradients, and Paddle 3 adds to them. Old scripts may never clear them."""
    earlier = [
        (each, each.grad.clone()) for each in weights.dynamic_parameters.values() if each.grad is not None
    ]
    for each, _ in earlier:
        each.clear_gradient(False)
    original(loss, retain_graph=options.get("retain_graph", False))
    for each, gradient in earlier:
        if each.grad is None:
            each.grad = gradient


def save_dygraph(state_dict: dict[str, Any], model_path: str) -> None:
    with atomic(f"{model_path}.pdparams") as draft:
        paddle.save(state_dict, str(draft))


def load_dygraph(model_path: str) -> tuple[dict[str, Any], None]:
    """The launcher's `paddle.load` runs no code from the file."""
    return paddle.load(os.fspath(model_path).removesuffix(".pdparams") + ".pdparams"), None


def enable_dygraph(place: Any = None) -> None:
    current.is_dynamic = True


def disable_dygraph() -> None:
    current.is_dynamic = False


NAMES = {
    "Layer": Layer,
    "Linear": Linear,
    "Conv2D": Conv2D,
    "BatchNorm": BatchNorm,
    "Pool2D": Pool2D,
    "Dropout": Dropout,
    "Sequential": paddle.nn.Sequential,
    "LayerList": paddle.nn.LayerList,
    "guard": lambda place=None: setting(is_dynamic=True),
    "no_grad": lambda func=None: paddle.no_grad()(func) if func else paddle.no_grad(),
    "to_variable": to_variable,
    "save_dygraph": save_dygraph,
    "load_dygraph": load_dygraph,
    "enable_dygraph": enable_dygraph,
    "disable_dygraph": disable_dygraph,
}
