"""Finding everything that an agent and its algorithm hold, so that none of it is left out of a checkpoint."""

import enum
import functools
import logging
import os
import re
import types
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle.nn import Layer
from paddle.optimizer import Optimizer
from paddle.optimizer.lr import LRScheduler

from parl_agents.generators import GENERATORS
from parl_agents.nn import private
from parl_agents.nn.modes import Modes
from parl_agents.transforms.fields import Transform
from parl_agents.types import Stateful

MAX_DEPTH = 12
# A checkpoint cannot store these types, so an agent must keep the values that it was built with.
_CONSTANTS = (types.FunctionType, types.BuiltinFunctionType, type, enum.Enum, range, slice, bytes, frozenset)
# These do not change as an agent learns, or the run saves them itself.
_INERT = (
    types.MethodType, types.ModuleType, np.ufunc, np.dtype, re.Pattern, os.PathLike, logging.Logger,
    functools.partial, Transform, Modes,
)  # fmt: skip


class Value(NamedTuple):
    """An attribute that holds plain data or a random generator: its value `now`, and a setter, `put`."""

    now: Any
    put: Callable[[Any], object]


class AgentState:
    """An agent's networks, optimisers and values, keyed by path, such as "critics.0" or "agent.epsilon".

    A path starts at the algorithm, unless it begins with "agent". The search goes through lists, dicts and
    plain objects. It skips the attributes that a class lists in `unsaved`.
    """

    def __init__(self, agent: Any) -> None:
        self.networks: dict[str, Layer] = {}
        self.weights: dict[str, paddle.Tensor] = {}  # trainable tensors that belong to no network
        self.optimizers: dict[str, Optimizer] = {}
        self.parts: dict[str, Stateful] = {}
        self.values: dict[str, Value] = {}
        self.holders: dict[str, Any] = {}  # the objects searched, on which loading may set new attributes
        self.constants: dict[str, Any] = {}
        self.unknown: dict[str, Any] = {}
        self._seen = {id(agent), id(agent.alg)}
        # Breadth first, so that an object that is reachable twice is named by its shortest path.
        self._queue: deque[tuple[str, Any, Any, Any]] = deque()
        self._look_into("", agent.alg)
        self._look_into("agent", agent)
        while self._queue:
            self._classify(*self._queue.popleft())
        for path, optimizer in self.optimizers.items():
            for index, weight in enumerate(private.weights_of(optimizer)):
                self._add_weight(f"{path}.weight{index}", weight)

    def layers(self) -> list[Layer]:
        return [layer for network in self.networks.values() for layer in network.sublayers(include_self=True)]

    def trained_networks(self) -> list[Layer]:
        stepped = {id(w) for optimizer in self.optimizers.values() for w in private.weights_of(optimizer)}
        networks = list(self.networks.values())
        return [net for net in networks if stepped & set(map(id, net.parameters()))] or networks

    def _classify(self, path: str, item: Any, holder: Any, key: Any) -> None:
        if _is_weight(item):
            self._add_weight(path, item)
        elif _is_plain(item) or isinstance(item, GENERATORS):
            self.values[path] = Value(item, functools.partial(place, holder, key))
        elif isinstance(item, _CONSTANTS):
            self.constants[path] = getattr(item, "__qualname__", item)
        elif id(item) not in self._seen and not isinstance(item, _INERT):
            self._seen.add(id(item))
            self._classify_object(path, item)

    def _classify_object(self, path: str, item: Any) -> None:
        if isinstance(item, Layer):
            self._add_network(path, item)
        elif isinstance(item, paddle.optimizer.LBFGS) or path.count(".") > MAX_DEPTH:
            self.unknown[path] = item
        elif isinstance(item, Optimizer):
            self.optimizers[path] = item
            rate = private.learning_rate_of(item)
            if isinstance(rate, LRScheduler):
                # Search its attributes, because several schedulers leave counters out of their state_dict.
                self._enqueue(path, item, [("lr", rate)])
            else:
                self.values[f"{path}.lr"] = Value(rate, item.set_lr)
        elif isinstance(item, Stateful):
            self.parts[path] = item
        elif isinstance(item, dict | list | tuple | deque):
            self._enqueue(path, item, item.items() if isinstance(item, dict) else enumerate(item))
        elif isinstance(item, LRScheduler) or not type(item).__module__.startswith("paddle."):
            self._look_into(path, item)

    def _look_into(self, path: str, item: Any) -> None:
        owner: type = type(item)
        slots = _slot_names(owner)
        if not (slots or hasattr(item, "__dict__")):  # written in C, such as a lock or an iterator
            self.unknown[path] = item
            return
        attributes = (
            private.own_attributes(item) if isinstance(item, Layer) else getattr(item, "__dict__", {})
        )
        attributes = attributes | {name: getattr(item, name) for name in slots if hasattr(item, name)}
        skipped = {name for kind in owner.__mro__ for name in vars(kind).get("unsaved", ())}
        self.holders[path] = item
        self._enqueue(path, item, [pair for pair in attributes.items() if pair[0] not in skipped])

    def _enqueue(self, path: str, holder: Any, members: Iterable[tuple[Any, Any]]) -> None:
        self._queue.extend((f"{path}.{key}" if path else key, item, holder, key) for key, item in members)

    def _add_network(self, path: str, network: Layer) -> None:
        self.networks[path] = network
        self._seen.update(map(id, network.state_dict().values()))
        for name, layer in network.named_sublayers(prefix=path, include_self=True):
            self._seen.add(id(layer))
            self._look_into(name, layer)
        for name, weight in network.named_parameters(prefix=path):
            self.values[f"{name}.stop_gradient"] = Value(
                weight.stop_gradient, functools.partial(setattr, weight, "stop_gradient")
            )

    def _add_weight(self, path: str, weight: paddle.Tensor) -> None:
        if id(weight) not in self._seen:
            self._seen.add(id(weight))
            self.weights[path] = weight


def place(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, dict | list | deque):
        holder[key] = value
    elif not isinstance(holder, tuple):
        setattr(holder, key, value)


@functools.cache
def _slot_names(kind: type) -> list[str]:
    """The attributes that a class declares in `__slots__`, which `vars` does not show."""
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]


def _is_weight(item: Any) -> bool:
    return isinstance(item, paddle.Tensor) and (
        private.is_parameter(item) or (item.is_leaf and not item.stop_gradient)
    )


def _is_plain(item: Any, depth: int = 0) -> bool:
    if isinstance(item, dict):
        item = list(item.items())
    if type(item) in (list, tuple, deque, set):
        return depth < MAX_DEPTH and all(_is_plain(member, depth + 1) for member in item)
    if isinstance(item, np.ndarray | np.number | np.bool_):
        return item.dtype.kind in "biuf"
    if isinstance(item, paddle.Tensor):
        return not _is_weight(item)
    return item is None or type(item) in (bool, int, float, str)
