"""What an algorithm asks of a user's Model, checked before anything is trained."""

import inspect
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from parl_agents.compat import parl
from parl_agents.errors import InputError
from parl_agents.naming import name_of, short_name
from parl_agents.nn import fused, private
from parl_agents.nn.modes import Modes
from parl_agents.nn.tensors import tensor

ROWS = 3  # of the trial batch


class ModelFault(InputError, UserWarning):
    """A Model would learn wrongly. A new run raises it; a stored one only warns, so that it still opens."""


@dataclass(frozen=True)
class Output:
    """A tensor of [N, *shape] that a method returns. A size of None may be anything."""

    meaning: str
    shape: Sequence[int | None]
    sums_to_one: bool = False
    is_squashed: bool = False


@dataclass(frozen=True)
class Method:
    """A method's expected signature. `inputs` has each argument's row shape, or a list of them for a list."""

    inputs: Mapping[str, Any]
    outputs: Sequence[Output]
    optional: bool = False
    as_forward: Callable[[paddle.Tensor], paddle.Tensor] | None = (
        None  # turns its first output into forward's
    )


def has_method(model: Any, name: str) -> bool:
    """Not `hasattr`, which is also true of a layer of that name."""
    return callable(getattr(type(model), name, None))


def build_model(kind: Any, arguments: Mapping[str, Any], **methods: Method) -> Any:
    """Build `kind(*arguments.values())`, and check each of `methods` on a trial batch."""
    name = short_name(name_of(kind))
    call = f"{name}({', '.join(arguments)})"
    if isinstance(kind, paddle.nn.Layer) or not callable(kind):
        raise InputError(f"the model must be a class, or a function that builds one; it is called as {call}")
    try:
        inspect.signature(kind).bind(*arguments.values())
    except TypeError as error:
        raise InputError(f"the model is built as {call}, which it does not accept ({error})") from error
    model = kind(*arguments.values())
    if not isinstance(model, parl.Model):
        raise InputError(
            f"{call} must be a parl.Model: derive it from that, with `from parl_agents.compat import parl`"
        )
    if not any(not weight.stop_gradient for weight in model.parameters()):
        raise InputError(
            f"{name} has no weights to train. Layers in a plain list do not count; use nn.LayerList"
        )
    _warn_of_loose_layers(model, name)
    fused.fuse_layers(model)
    first = {
        key: check_method(model, key, method)
        for key, method in methods.items()
        if not method.optional or has_method(model, key)
    }
    for key, output in first.items():
        convert = methods[key].as_forward
        if not convert or _agree(convert(output), first["forward"]):
            continue
        # A forward that disagrees with itself is random, and then a difference means nothing.
        if _agree(check_method(model, "forward", methods["forward"]), first["forward"]):
            message = (
                f"{name}.{key} and {name}.forward describe different policies, so it would learn one and act "
                "by the other; compute forward from the same outputs"
            )
            warnings.warn(message, ModelFault, stacklevel=1)
    return model


def check_method(model: Any, method_name: str, method: Method) -> paddle.Tensor:
    """Call a method on a trial batch, and return its first output. Raises unless it matches `method`."""
    label = f"{type(model).__name__}.{method_name}({', '.join(method.inputs)})"
    call: Any = model if method_name == "forward" else getattr(model, method_name, None)
    is_inherited = (
        method_name == "forward" and getattr(model.forward, "__func__", None) is paddle.nn.Layer.forward
    )
    if not callable(call) or is_inherited:
        raise InputError(f"the model lacks the method {label}, which must return {_in_words(method)}")
    try:
        with paddle.no_grad(), Modes([model]).evaluating():
            result = call(*map(_trial, method.inputs.values()))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [
            f
            for f in frames
            if "paddle" not in f.filename and Path(f.filename).parent != Path(__file__).parent
        ]
        given = ", ".join(f"{name} {_shape_in_words(shape)}" for name, shape in method.inputs.items())
        raise InputError(
            f"{label} failed on a trial batch of {given}, at {own[-1].filename} line {own[-1].lineno}: "
            f"{type(error).__name__}: {error}"
        ) from error
    results = list(result) if isinstance(result, tuple | list) and len(method.outputs) > 1 else [result]
    got = [tuple(item.shape) if isinstance(item, paddle.Tensor) else type(item).__name__ for item in results]
    if len(got) != len(method.outputs) or not all(map(_fits, got, method.outputs)):
        shown = " and ".join(str(list(item)) if isinstance(item, tuple) else f"a {item}" for item in got)
        raise InputError(f"{label} must return {_in_words(method)}; for N = {ROWS} it returned {shown}")
    for output, item in zip(method.outputs, results, strict=True):
        values = item.numpy()
        if output.sums_to_one and (values.min() < 0 or abs(values.sum(-1) - 1).max() > 1e-3):
            raise InputError(
                f"{label} must return {output.meaning}, but a row is {values[0].round(3).tolist()[:5]}; "
                "end it with a softmax over the last axis"
            )
        if output.is_squashed and _largest_output(model, call, method) > 1 + 1e-3:
            raise InputError(f"{label} must return {output.meaning}; end it with a tanh")
    return results[0]


def _agree(first: paddle.Tensor, second: paddle.Tensor) -> bool:
    return np.allclose(first.numpy(), second.numpy(), atol=1e-4)


def _largest_output(model: Any, call: Any, method: Method) -> float:
    """The largest output for huge inputs. On ordinary ones, even an unsquashed output starts small."""
    with paddle.no_grad(), Modes([model]).evaluating():
        return float(abs(call(*(1e4 * _trial(shape) for shape in method.inputs.values())).numpy()).max())


def _fits(shape: tuple[int, ...] | str, output: Output) -> bool:
    wanted = (ROWS, *output.shape)
    return (
        isinstance(shape, tuple)
        and len(shape) == len(wanted)
        and all(b in (a, None) for a, b in zip(shape, wanted, strict=True))
    )


def _trial(shape: Any) -> Any:
    if isinstance(shape, list):
        return [_trial(member) for member in shape]
    return tensor(np.random.default_rng(0).random((ROWS, *shape)))


def _shape_in_words(shape: Any) -> str:
    if isinstance(shape, list):
        return f"[{', '.join(map(_shape_in_words, shape))}]"
    return f"[{', '.join(map(str, ['N', *shape]))}]"


def _in_words(method: Method) -> str:
    return " and ".join(
        f"{output.meaning} of {_shape_in_words(tuple(output.shape))}" for output in method.outputs
    )


def _warn_of_loose_layers(model: Any, name: str) -> None:
    layers = model.sublayers(include_self=True)
    known = {id(weight) for weight in model.parameters()}
    for layer in layers:
        for attribute, held in private.own_attributes(layer).items():
            if not isinstance(held, dict | list | tuple):
                continue
            members = held.values() if isinstance(held, dict) else held
            loose = [member for member in members if isinstance(member, paddle.nn.Layer)]
            weights = [weight for member in loose for weight in member.parameters()]
            if any(id(weight) not in known and not weight.stop_gradient for weight in weights):
                warnings.warn(
                    f"the layers in {name}'s {attribute} will not be trained, as Paddle does not look into a "
                    f"plain {type(held).__name__}; use nn.LayerList or nn.LayerDict",
                    ModelFault,
                    stacklevel=1,
                )
