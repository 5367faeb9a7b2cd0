"""The agents' base class. It adds random state, network modes, metrics and full saves to `parl.Agent`."""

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
    """Decorate a method of an agent, so that it runs with the networks in evaluation mode.

    Args:
        method: A method of a `BaseAgent` subclass.
    """
    return _in_mode(method, lambda modes: modes.acting)


def learning(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a method of an agent, so that it runs with the trained networks in training mode.

    Args:
        method: A method of a `BaseAgent` subclass.
    """
    return _in_mode(method, lambda modes: modes.learning)


def _in_mode(method: Callable[..., Any], flags: Callable[[Modes], list[bool]]) -> Callable[..., Any]:
    @functools.wraps(method)
    def switched(self: "BaseAgent", *arguments: Any, **options: Any) -> Any:
        modes = self._modes
        outer = self._modes.current
        wanted = flags(modes)
        if wanted is outer:  # called from another method in this mode
            return method(self, *arguments, **options)
        before = modes.switch(wanted)
        modes.current = wanted
        try:
            return method(self, *arguments, **options)
        finally:
            modes.switch(before)
            modes.current = outer

    return switched


class BaseAgent(parl.Agent):
    """The base class of an algorithm's agent. A subclass adds `sample`, `predict` and `learn`.

    `sample`, `predict` and `probabilities` are decorated with `acting` automatically, and `learn` with
    `learning`. A checkpoint saves every attribute of the agent and of its algorithm, except those in
    `unsaved`.

    Args:
        algorithm: The `parl.Algorithm`, which the agent keeps as `alg`.
        seed: The seed of `rng`.

    Attributes:
        rng: A NumPy generator for exploration and sampling. Its state is saved with the agent.
        unsaved: The names of this class's attributes that a checkpoint leaves out.
        outputs_values: Whether the Model outputs action values rather than probabilities.
    """

    unsaved: ClassVar[tuple[str, ...]] = ("training", "rng", "_as_built", "_recorded", "_first_optimizer")
    outputs_values: ClassVar[bool] = False  # whether the Model gives action values, not probabilities

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        modes = {"sample": acting, "predict": acting, "probabilities": acting, "learn": learning}
        for name, mode in modes.items():
            owner = next(kind for kind in cls.__mro__ if name in vars(kind))
            if owner is cls or not issubclass(owner, BaseAgent):  # defined here or by a mixin
                setattr(cls, name, mode(getattr(cls, name)))

    def __init__(self, algorithm: Any, seed: int | None = None) -> None:
        super().__init__(algorithm)
        self.rng = np.random.default_rng(seed)
        self._recorded = Means()
        self.mark_as_built()

    def mark_as_built(self) -> None:
        """Record the agent's current state as its initial one. A run calls this after `build_agent`."""
        held = AgentState(self)
        self._as_built = states.Baseline(held)
        trained = held.trained_networks()
        self._modes = Modes(trained, [net for net in held.networks.values() if net not in trained])
        self._first_optimizer = next(iter(held.optimizers.values()), None)

    def unsaveable(self) -> list[str]:
        """Describe each attribute that a checkpoint could not restore."""
        return self._as_built.unsaveable(AgentState(self))

    def reset(self, seed: int | None = None) -> None:
        """Clear what the agent remembers of the last episode. The default does nothing.

        Args:
            seed: A seed for any noise that the agent draws while it acts.
        """

    def reset_rows(self, rows: np.ndarray) -> None:
        """Do as `reset` does, for some rows of a batch. A subclass that overrides `reset` needs this too.

        Args:
            rows: A boolean for each row, which is true where a new episode begins.
        """
        if rows.all():
            self.reset()
        elif rows.any() and type(self).reset is not BaseAgent.reset:
            raise InputError(
                f"{type(self).__name__} can only forget all rows at once; give it reset_rows(rows)"
            )

    def next_memory(self, obs: np.ndarray) -> np.ndarray:
        """Return a recurrent policy's hidden state after this step, as [batch, memory]."""
        raise InputError(f"the encoder has a memory, so {type(self).__name__} needs next_memory(obs)")

    def probabilities(self, obs: Any) -> np.ndarray:
        """Return the probability of each discrete action. A subclass overrides this if it has them."""
        raise InputError("this agent has no action probabilities; use predict")

    def policy_network(self) -> paddle.nn.Layer:
        """Return the layer to export, which maps observations to probabilities or to continuous actions."""
        return Greedy(self.alg.model) if self.outputs_values else self.alg.model

    def record(self, **numbers: Any) -> None:
        """Record metrics. Each row of the log gets the mean of each metric since the previous row.

        Args:
            **numbers: The value of each metric by its column's name, as a number or a one-element tensor.
        """
        self._recorded.add(numbers)

    def take_numbers(self) -> Row:
        """Return each metric's mean since the last call, and the first optimiser's learning rate as `lr`."""
        rate = {"lr": float(self._first_optimizer.get_lr())} if self._first_optimizer else {}
        return rate | self._recorded.take()

    def save(self, save_path: StrPath) -> None:
        """Write the weights, the optimisers and the random state to one safetensors file.

        Args:
            save_path: The file to write.
        """
        kind = type(self.alg.model)
        # A user's class must not pass for a built-in one of the same name.
        name = kind.__name__ if kind.__module__.startswith("parl_agents.") else name_of(kind)
        checkpoint.write(save_path, {"model": name, "agent": self.state_dict()})

    def restore(self, save_path: StrPath) -> None:
        """Load a checkpoint, or weights that PARL itself saved. Weights that do not fit raise an error.

        Args:
            save_path: The file to read.
        """
        self.load_state_dict(checkpoint.read(save_path, skip=["parts"])["agent"])

    def start_from(self, state: State) -> None:
        """Take the weights of another agent, for `--init`. Extend this to take anything that they depend on.

        Args:
            state: The other agent's `state_dict`.
        """
        states.take_weights(AgentState(self), state)

    def state_dict(self) -> State:
        """Return the state that `save` writes, as nested dicts of arrays and plain values."""
        return {**states.capture(AgentState(self), self._as_built), "random": self.rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        """Restore the weights, the optimisers, the random state and the other saved attributes.

        Args:
            state: What `state_dict` returned.
        """
        states.restore(AgentState(self), state)
        if "random" in state:
            self.rng.bit_generator.state = state["random"]


class PlanningAgent(BaseAgent):
    """An agent that chooses a chunk of actions at once, from its last `observed_steps` observations."""

    observed_steps: int

    def plan(self, history: np.ndarray, noise: Any = None) -> np.ndarray:
        """From [batch, observed steps, encoded values] to [batch, actions, ...]."""
        raise NotImplementedError
