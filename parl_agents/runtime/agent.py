"""What every agent adds to `parl.Agent`: random state, modes, named numbers, and saves that are whole."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import paddle

from parl_agents.compat import parl
from parl_agents.errors import InputError
from parl_agents.files import StrPath
from parl_agents.naming import name_of
from parl_agents.nn import state as states
from parl_agents.nn.agent_state import AgentState
from parl_agents.nn.layers import Greedy
from parl_agents.nn.modes import Modes
from parl_agents.runtime.progress import Means
from parl_agents.storage import checkpoint
from parl_agents.types import Row, State


def acting(method: Callable[..., Any]) -> Callable[..., Any]:
    """Run a method of an agent with its networks in evaluation mode."""
    return _in_mode(method, lambda modes: modes.acting)


def learning(method: Callable[..., Any]) -> Callable[..., Any]:
    """Run a method of an agent with the networks that it trains in training mode."""
    return _in_mode(method, lambda modes: modes.learning)


def _in_mode(method: Callable[..., Any], flags: Callable[[Modes], list[bool]]) -> Callable[..., Any]:
    @functools.wraps(method)
    def switched(self: "BaseAgent", *arguments: Any, **options: Any) -> Any:
        modes, outer = self._modes, self._modes.current
        wanted = flags(modes)
        if wanted is outer:  # called from another method in this mode
            return method(self, *arguments, **options)
        before, modes.current = modes.switch(wanted), wanted
        try:
            return method(self, *arguments, **options)
        finally:
            modes.switch(before)
            modes.current = outer

    return switched


class BaseAgent(parl.Agent):
    """A subclass adds `sample`, `predict` and `learn`. The first two run `acting`, the last `learning`.

    All that the agent and its algorithm hold is saved, except for the attributes that their classes list in
    `unsaved`.
    """

    unsaved: ClassVar[tuple[str, ...]] = ("training", "rng", "_as_built", "_recorded", "_first_optimizer")
    outputs_values: ClassVar[bool] = False  # whether the Model gives action values, not probabilities

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        modes = {"sample": acting, "predict": acting, "probabilities": acting, "learn": learning}
        for name, mode in modes.items():
            owner = next(kind for kind in cls.__mro__ if name in vars(kind))
            if owner is cls or not issubclass(owner, BaseAgent):  # its own, or a mixin's
                setattr(cls, name, mode(getattr(cls, name)))

    def __init__(self, algorithm: Any, seed: int | None = None) -> None:
        super().__init__(algorithm)
        self.rng, self._recorded = np.random.default_rng(seed), Means()
        self.mark_as_built()

    def mark_as_built(self) -> None:
        """Take what the agent holds now as its start. A run calls this once `build_agent` has returned."""
        held = AgentState(self)
        self._as_built = states.Baseline(held)
        trained = held.trained_networks()
        self._modes = Modes(trained, [net for net in held.networks.values() if net not in trained])
        self._first_optimizer = next(iter(held.optimizers.values()), None)

    def unsaveable(self) -> list[str]:
        """What a checkpoint would not bring back, in words."""
        return self._as_built.unsaveable(AgentState(self))

    def reset(self, seed: int | None = None) -> None:
        """Forget the last episode. Only agents with a memory have anything to do."""

    def reset_rows(self, rows: np.ndarray) -> None:
        """The same for the rows of a batch whose flag is true. An agent that has a `reset` needs this too."""
        if rows.all():
            self.reset()
        elif rows.any() and type(self).reset is not BaseAgent.reset:
            raise InputError(
                f"{type(self).__name__} can only forget all rows at once; give it reset_rows(rows)"
            )

    def next_memory(self, obs: np.ndarray) -> np.ndarray:
        """For an encoder with a `memory`: its values after this step, as [batch, memory]."""
        raise InputError(f"the encoder has a memory, so {type(self).__name__} needs next_memory(obs)")

    def probabilities(self, obs: Any) -> np.ndarray:
        """Of each discrete action. A subclass defines it if it has them."""
        raise InputError("this agent has no action probabilities; use predict")

    def policy_network(self) -> paddle.nn.Layer:
        """What an export holds: a layer from observations to probabilities, or to continuous actions."""
        return Greedy(self.alg.model) if self.outputs_values else self.alg.model

    def record(self, **numbers: Any) -> None:
        """Note numbers, or tensors of one. The log gets the mean of each since its last row."""
        self._recorded.add(numbers)

    def take_numbers(self) -> Row:
        """The mean of each recorded number since the last call, and as `lr` the first optimiser's rate."""
        rate = {"lr": float(self._first_optimizer.get_lr())} if self._first_optimizer else {}
        return rate | self._recorded.take()

    def save(self, save_path: StrPath) -> None:
        """Write the weights, the optimisers and the random state to one safetensors file."""
        kind = type(self.alg.model)
        # A user's class must not pass for a built-in one of the same name.
        name = kind.__name__ if kind.__module__.startswith("parl_agents.") else name_of(kind)
        checkpoint.write(save_path, {"model": name, "agent": self.state_dict()})

    def restore(self, save_path: StrPath) -> None:
        """Load a checkpoint of ours, or weights from stock PARL. A mismatch is refused, not skipped."""
        self.load_state_dict(checkpoint.read(save_path, skip=["parts"])["agent"])

    def start_from(self, state: State) -> None:
        """For --init: take the weights in another agent's state. Add to this what else they depend on."""
        states.take_weights(AgentState(self), state)

    def state_dict(self) -> State:
        """What `save` writes, as a tree of arrays and plain values."""
        return {**states.capture(AgentState(self), self._as_built), "random": self.rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        """Take back what `state_dict` gave."""
        states.restore(AgentState(self), state)
        if "random" in state:
            self.rng.bit_generator.state = state["random"]


class PlanningAgent(BaseAgent):
    """One that chooses several actions at once, from its last `observed_steps` observations."""

    observed_steps: int

    def plan(self, history: np.ndarray, noise: Any = None) -> np.ndarray:
        """From [batch, observed steps, encoded values] to [batch, actions, ...]."""
        raise NotImplementedError
