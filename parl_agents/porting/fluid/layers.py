"""fluid's layers. Each learns the size of its input when it is applied, and makes its parameters then."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from parl_agents.porting import notes
from parl_agents.porting.fluid import weights
from parl_agents.porting.fluid.arithmetic import activated
from parl_agents.porting.fluid.executor import overwrite
from parl_agents.porting.fluid.graph import Step, current, operation, unique_name
from parl_agents.porting.fluid.weights import ParamAttr, constant, parameter, xavier


def linear_weights(inputs: int, size: int, param_attr: Any, bias_attr: Any) -> tuple[Any, Any]:
    layer = unique_name("fc")
    weight = parameter(param_attr, f"{layer}.w", [inputs, size], xavier())
    return weight, parameter(bias_attr, f"{layer}.b", [size], constant())


@operation
def linear(x: Tensor, weight: Tensor, bias: Tensor | None, act: str | None, kept_axes: int) -> Tensor:
    return activated(F.linear(x.reshape([*x.shape[:kept_axes], weight.shape[0]]), weight, bias), act)


def fc(
    input: Any,
    size: int,
    num_flatten_dims: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Any:
    inputs = math.prod(input.shape[num_flatten_dims:])
    weight, bias = linear_weights(inputs, size, param_attr, bias_attr)
    flattened = ", on a flattened input" if len(input.shape) > num_flatten_dims + 1 else ""
    _report_size(weight, f"`nn.Linear({inputs}, {size})`{flattened}")
    return linear(input, weight, bias, act, num_flatten_dims)


def conv_weights(
    channels: int, filters: int, size: Any, groups: int | None, param_attr: Any, bias_attr: Any
) -> tuple[Any, Any]:
    layer = unique_name("conv2d")
    window = np.broadcast_to(size, 2).tolist()
    default = weights.normal(0, math.sqrt(2 / (channels * math.prod(window))))
    weight = parameter(param_attr, f"{layer}.w", [filters, channels // (groups or 1), *window], default)
    return weight, parameter(bias_attr, f"{layer}.b", [filters], constant())


@operation
def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, act: str | None, *geometry: Any) -> Tensor:
    return activated(F.conv2d(x, weight, bias, *geometry), act)


def conv2d(
    input: Any,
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
    name: str | None = None,
) -> Any:
    weight, bias = conv_weights(input.shape[1], num_filters, filter_size, groups, param_attr, bias_attr)
    _report_size(
        weight, f"`nn.Conv2D({input.shape[1]}, {num_filters}, {filter_size}, {stride}, {padding!r})`"
    )
    return convolve(input, weight, bias, act, stride, padding, dilation, groups or 1)


@operation
def pool2d(
    input: Tensor,
    pool_size: Any = -1,
    pool_type: str = "max",
    pool_stride: Any = 1,
    pool_padding: Any = 0,
    global_pooling: bool = False,
    *,
    ceil_mode: bool = False,
) -> Tensor:
    pool = F.max_pool2d if pool_type == "max" else F.avg_pool2d
    if global_pooling:
        return pool(input, input.shape[2:])
    return pool(input, pool_size, pool_stride, pool_padding, ceil_mode=ceil_mode)


def batch_norm_weights(
    size: int, param_attr: Any, bias_attr: Any, mean_name: str | None = None, variance_name: str | None = None
) -> list[Any]:
    """The scale, the shift, the moving mean and the moving variance."""
    layer = unique_name("batch_norm")
    return [
        parameter(param_attr, f"{layer}.w", [size], constant(1)),
        parameter(bias_attr, f"{layer}.b", [size], constant(0)),
        parameter(ParamAttr(mean_name, trainable=False), f"{layer}.w", [size], constant(0)),
        parameter(ParamAttr(variance_name, trainable=False), f"{layer}.w", [size], constant(1)),
    ]


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    axes = [0, *range(2, x.ndim)]
    return x.mean(axes), (x - x.mean(axes, keepdim=True)).square().mean(axes)


@operation
def normalize(x: Tensor, parts: Sequence[Tensor], is_test: bool, epsilon: float, act: str | None) -> Tensor:
    moments = parts[2:] if is_test or current.is_test else _moments(x)
    scale, shift, mean, variance = (
        part.reshape([-1] + [1] * (x.ndim - 2)) for part in [*parts[:2], *moments]
    )
    return activated((x - mean) / (variance + epsilon).sqrt() * scale + shift, act)


def update_moving_moments(x: Tensor, moving: Sequence[Tensor], momentum: float) -> None:
    for kept, seen in zip(moving, _moments(x.detach()), strict=True):
        overwrite(kept, momentum * kept + (1 - momentum) * seen)


def batch_norm(
    input: Any,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    data_layout: str = "NCHW",
    *,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    use_global_stats: bool = False,
    **hints: Any,
) -> Any:
    if data_layout != "NCHW":
        raise ValueError("batch_norm is covered only with channels first; transpose its input")
    parts = batch_norm_weights(input.shape[1], param_attr, bias_attr, moving_mean_name, moving_variance_name)
    if not (is_test or use_global_stats):
        current.main.steps.append(
            Step(update_moving_moments, [input, parts[2:], momentum], {}, is_update=True)
        )
    return normalize(input, parts, is_test or use_global_stats, epsilon, act)


@operation
def look_up(indices: Tensor, table: Tensor) -> Tensor:
    return F.embedding(indices.astype("int64"), table)


def embedding(
    input: Any, size: Sequence[int], *, padding_idx: None = None, param_attr: Any = None, **hints: Any
) -> Any:
    if padding_idx is not None:
        raise ValueError("embedding is covered only without padding_idx")
    table = parameter(param_attr, unique_name("embedding") + ".w", size, xavier())
    return look_up(operation(paddle.squeeze)(input, -1), table)


@operation
def dropout(
    x: Tensor, dropout_prob: float, is_test: bool = False, *, dropout_implementation: str = ""
) -> Tensor:
    """By default fluid scales down at test time, while Paddle 3 scales up during training."""
    mode = "upscale_in_train" if dropout_implementation == "upscale_in_train" else "downscale_in_infer"
    return F.dropout(x, dropout_prob, training=not (is_test or current.is_test), mode=mode)


def _report_size(weight: Any, layer: str) -> None:
    file, line = weight.attr.place
    notes.report(notes.Note("layer-size", file, line, f"It is {layer}."))


CALLS = {
    "fc": fc,
    "conv2d": conv2d,
    "pool2d": pool2d,
    "batch_norm": batch_norm,
    "embedding": embedding,
    "dropout": dropout,
    "create_parameter": weights.create_parameter,
}
