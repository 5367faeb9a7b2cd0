"""An agent together with its encoder, so that it speaks the environment's own observations and actions."""

from typing import Any

import numpy as np

from parl_agents.compat import parl
from parl_agents.core import State
from parl_agents.data.fields import check_finite, check_shape
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Fields
from parl_agents.errors import InputError
from parl_agents.files import StrPath
from parl_agents.runtime.agent import BaseAgent
from parl_agents.storage import checkpoint


class TrainedAgent(parl.Agent):
    """Takes one observation or a batch. The normalisation statistics are applied and never updated.

    `agent` is the algorithm's own agent, which takes encoded observations and can go on learning.
    """

    def __init__(self, agent: BaseAgent, encoder: Encoder, header: State) -> None:
        super().__init__(agent.alg)
        self.agent, self.encoder = agent, encoder
        self.header = header  # the settings, and the names of the algorithm, the preset and a custom model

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
        config = {name: list(v) if isinstance(v, tuple) else v for name, v in self.header["config"].items()}
        return {
            **self.header,
            "config": config,
            "encoder": self.encoder.state_dict(),
            "agent": self.agent.state_dict(),
        }

    def save(self, save_path: StrPath) -> None:
        checkpoint.write(save_path, self.state_dict())

    def restore(self, save_path: StrPath) -> None:
        state = checkpoint.read(save_path, skip=["parts"])
        self.agent.load_state_dict(state["agent"])
        if "encoder" in state:
            self.encoder = Encoder.from_state_dict(state["encoder"])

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
            value = fields[name]
            row = value.shape[1:] if value.ndim > len(space.shape) else value.shape
            check_shape(name, row, space.shape, "Give one observation or a batch.", "but this agent takes")
            check_finite(name, value, "Mend the observation.")
        if (
            not single
            and len(
                {value.shape[: value.ndim - len(spaces.fields[name].shape)] for name, value in fields.items()}
            )
            > 1
        ):
            raise InputError("the parts of a batch of observations must all have the same number of rows")
        return {name: value[None] if single else value for name, value in fields.items()}, single

    @staticmethod
    def _unbatch(values: np.ndarray, single: bool) -> Any:
        if not single:
            return values
        return values[0].item() if values.ndim == 1 else values[0]
