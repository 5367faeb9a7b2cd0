"""An agent together with its encoder, so that it speaks the environment's own observations and actions."""

from typing import Any

import numpy as np

from parl_agents.compat import parl
from parl_agents.envs.spaces import Fields
from parl_agents.errors import InputError
from parl_agents.files import StrPath
from parl_agents.runtime import checkpoint
from parl_agents.runtime.checkpoint import State


class TrainedAgent(parl.Agent):
    """Takes one observation or a batch. The normalisation statistics are applied and never updated.

    `agent` is the algorithm's own agent, which takes encoded observations and can go on learning.
    """

    def __init__(self, agent: Any, encoder: Any, header: State) -> None:
        super().__init__(agent.alg)
        self.agent, self.encoder = agent, encoder
        self.header = header  # the algorithm, its settings and the name of a custom model

    def predict(self, obs: Any) -> Any:
        """The greedy action."""
        fields, single = self._batch(obs)
        return self._unbatch(self.act(fields), single)

    def sample(self, obs: Any) -> Any:
        """An action drawn as in training."""
        fields, single = self._batch(obs)
        return self._unbatch(self.encoder.decode(self.agent.sample(self.encoder.encode(fields))), single)

    def probabilities(self, obs: Any) -> np.ndarray:
        """The probability of each discrete action."""
        if not hasattr(self.agent, "probabilities"):
            raise InputError(f"a {self.header['algo']} agent has no action probabilities; use predict")
        fields, single = self._batch(obs)
        return self._unbatch(self.agent.probabilities(self.encoder.encode(fields)), single)

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        """One update of the algorithm's own agent, on encoded observations."""
        return self.agent.learn(*args, **kwargs)

    def reset(self, seed: int | None = None) -> None:
        """Call between episodes: a diffusion agent remembers observations and planned actions."""
        self.agent.reset(seed)

    def act(self, fields: Fields) -> np.ndarray:
        """`predict` for a batch that is already split into named fields."""
        return self.encoder.decode(self.agent.predict(self.encoder.encode(fields)))

    def state_dict(self) -> State:
        return {**self.header, "encoder": self.encoder.state_dict(), "agent": self.agent.state_dict()}

    def save(self, save_path: StrPath) -> None:
        checkpoint.write(save_path, self.state_dict())

    def restore(self, save_path: StrPath) -> None:
        state = checkpoint.read(save_path, skip=["parts"])
        with checkpoint.reading(save_path):
            self.agent.load_state_dict(state["agent"])
            if "encoder" in state:
                self.encoder = type(self.encoder).from_state_dict(state["encoder"])

    def _batch(self, obs: Any) -> tuple[Fields, bool]:
        spaces = self.encoder.spaces
        try:
            fields = {name: np.asarray(value) for name, value in spaces.split(obs).items()}
        except (LookupError, TypeError) as error:
            raise InputError(
                f"this agent takes observations of {spaces.describe()}; got {error!r}"
            ) from error
        single = all(fields[name].shape == space.shape for name, space in spaces.fields.items())
        for name, space in spaces.fields.items():
            value = fields[name] = fields[name][None] if single else fields[name]
            if value.ndim == 0 or value.shape[1:] != space.shape:
                raise InputError(
                    f"{name} has shape {value.shape}, but this agent takes {space.shape}, or a batch of them"
                )
            if not np.isfinite(value).all():
                raise InputError(f"{name} holds NaN or infinity")
        return fields, single

    @staticmethod
    def _unbatch(values: np.ndarray, single: bool) -> Any:
        if not single:
            return values
        return values[0].item() if values.ndim == 1 else values[0]
