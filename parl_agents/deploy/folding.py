"""Folds observation and action scaling into a Model's weights, for a format that holds weights only.

The layers that take the observation, and the one that outputs the action, are found by running a trial batch.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import paddle
from paddle import nn

from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.nn.contract import has_method
from parl_agents.nn.modes import Modes
from parl_agents.nn.tensors import tensor

ROWS = 4
COARSE_FROM = 1e5  # a mean this many standard deviations from zero is too much for float32
CANNOT_FOLD = (
    "this policy's observations or actions are scaled, and that cannot be folded into this Model's weights; "
    "use --format paddle or --format onnx"
)
Call = tuple[nn.Layer, np.ndarray, np.ndarray]  # a layer, its input and its output


def fold(model: Any, encoder: Encoder) -> None:
    """Make the Model take observations and give actions in their own units."""
    actions = encoder.actions
    rows = _trial_rows(encoder)
    affine = encoder.normalizer.affine() if encoder.normalizer else None
    if not (affine or actions.is_scaled):
        return
    results, calls = _watch(model, encoder, rows)
    if affine:
        divisor = np.where(affine.scale == 0, np.inf, affine.scale)  # a constant column is ignored
        if abs(affine.shift / divisor).max() > COARSE_FROM:
            raise InputError(
                "an observation lies so far from zero that bare float32 weights would lose its changes; use "
                "--format paddle or --format onnx"
            )
        entries = _input_layers(calls, rows[:, : encoder.width])
        if not _folds_exactly(model, encoder, entries, (affine.shift != 0) | (affine.scale != 1)):
            raise InputError(CANNOT_FOLD)
        _fold_input(entries, affine.shift, divisor)
    if actions.is_scaled:
        last = _output_layer(calls, results[0][:, actions.options :])
        if not last:
            raise InputError(CANNOT_FOLD)
        gain = np.concatenate([np.ones(actions.options), actions.scaling.scale])
        offset = np.concatenate([np.zeros(actions.options), actions.scaling.shift])
        _set(last.weight, last.weight.numpy() * gain)
        _set(last.bias, last.bias.numpy() * gain + offset)
        log_std = getattr(model, "log_std", None)
        if log_std is not None and log_std.size == gain.size:
            _set(log_std, log_std.numpy() + np.log(gain))


def _folds_exactly(
    model: Any, encoder: Encoder, entries: dict[nn.Layer, np.ndarray], touched: np.ndarray
) -> bool:
    """Whether the `touched` values of an observation go straight into those layers, and nowhere else."""
    rows = _trial_rows(encoder)
    shift = 0.5 * touched
    divisor = 1.0 + touched
    raw = rows.copy()
    raw[:, : encoder.width] = rows[:, : encoder.width] * divisor + shift
    with _restored(model):
        _fold_input(entries, shift, divisor)
        folded = _watch(model, encoder, raw)[0]
    expected, unfolded = (_watch(model, encoder, each)[0] for each in (rows, raw))
    is_reached = any(touched[places[places >= 0]].any() for places in entries.values())
    return is_reached and all(
        abs(ours - wanted).max() <= 1e-5 + 0.01 * abs(other - wanted).max()
        for ours, other, wanted in zip(folded, unfolded, expected, strict=True)
    )


def _trial_rows(encoder: Encoder) -> np.ndarray:
    values = np.random.default_rng(0).uniform(-1, 1, (ROWS, encoder.width))
    mask = np.ones((ROWS, encoder.actions.options if encoder.masked else 0))
    memory = np.zeros((ROWS, encoder.memory))
    return np.concatenate([values, mask, memory], axis=1, dtype=np.float32)


def _watch(model: Any, encoder: Encoder, rows: np.ndarray) -> tuple[list[np.ndarray], list[Call]]:
    """Run the Model. Returns its outputs, forward's first, and the calls of its Linear and Conv2D layers."""
    calls: list[Call] = []

    def note(layer: nn.Layer, inputs: Any, output: paddle.Tensor) -> None:
        calls.append((layer, inputs[0].numpy(), output.numpy()))

    with ExitStack() as stack, paddle.no_grad(), Modes([model]).evaluating():
        for layer in model.sublayers(include_self=True):
            if isinstance(layer, nn.Linear | nn.Conv2D):
                stack.callback(layer.register_forward_post_hook(note).remove)
        obs = tensor(rows.reshape(ROWS, *encoder.shape))
        results = [model(obs)]
        inner = getattr(model, "model", model) if encoder.masked else model
        if has_method(inner, "policy_and_value"):
            results += model.policy_and_value(obs)
        elif has_method(inner, "get_critic_params"):
            results += model.value(obs, results[0] * 0)
        return [result.numpy() for result in results], calls


def _input_layers(calls: list[Call], values: np.ndarray) -> dict[nn.Layer, np.ndarray]:
    """The layers that take the observation. For each of their inputs, the observation's column, or -1."""
    places = {column.tobytes(): place for place, column in enumerate(values.T)}
    entries = {}
    for layer, taken, _ in calls:
        taken = taken[:, :, 0, 0] if isinstance(layer, nn.Conv2D) else taken
        if taken.ndim != 2:
            continue
        found = np.array([places.get(column.tobytes(), -1) for column in taken.T])
        input_axis = 1 if isinstance(layer, nn.Conv2D) else 0  # of the layer's weight
        if (found >= 0).any() and layer.weight.shape[input_axis] == len(found):
            entries[layer] = found
    return entries


def _fold_input(entries: dict[nn.Layer, np.ndarray], shift: np.ndarray, divisor: np.ndarray) -> None:
    for layer, places in entries.items():
        gain = np.where(places < 0, 1, 1 / divisor[places])
        offset = np.where(places < 0, 0, shift[places])
        weight = layer.weight.numpy()
        if isinstance(layer, nn.Conv2D):
            weight = weight * gain[:, None, None]
            moved = weight.sum(axis=(2, 3)) @ offset
        else:
            weight = weight * gain[:, None]
            moved = offset @ weight
        _set(layer.weight, weight)
        if layer.bias is not None:
            _set(layer.bias, layer.bias.numpy() - moved)


def _output_layer(calls: list[Call], values: np.ndarray) -> Any:
    """The Linear layer whose last outputs are `values`, or None."""
    for layer, _, given in calls:
        is_plain = isinstance(layer, nn.Linear) and layer.bias is not None and given.ndim == 2
        if is_plain and np.array_equal(given[:, -values.shape[1] :], values):
            return layer
    return None


def _set(weight: paddle.Tensor, values: np.ndarray) -> None:
    weight.set_value(values.astype(weight.numpy().dtype))


@contextmanager
def _restored(model: Any) -> Iterator[None]:
    before = [(weight, weight.numpy()) for weight in model.parameters()]
    try:
        yield
    finally:
        for weight, values in before:
            weight.set_value(values)
