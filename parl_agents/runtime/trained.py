"""An agent together with its encoder, so that it speaks the environment's own observations and actions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from parl_agents.compat import parl
from parl_agents.core import State
from parl_agents.envs.actions import Action
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.masks import KEY as MASK_KEY
from parl_agents.envs.masks import as_flags
from parl_agents.envs.spaces import Fields, assemble
from parl_agents.envs.task import Task
from parl_agents.errors import InputError
from parl_agents.files import StrPath
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.inputs import as_batch, on_scale
from parl_agents.storage import checkpoint


class TrainedAgent(parl.Agent):
    """Takes one observation or a batch. The normalisation statistics are applied and never updated.

    `agent` is the algorithm's own agent, which takes encoded observations and can go on learning.
    """

    def __init__(self, agent: BaseAgent, encoder: Encoder, header: State) -> None:
        super().__init__(agent.alg)
        self.agent, self.encoder = agent, encoder
        self.header = header  # the settings, and the names of the algorithm, the preset and a custom model
        self._memory: np.ndarray | None = None

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action. A policy that was trained with a mask needs one, unless `obs` holds it."""
        fields, single = self._batch(obs, mask)
        return self._unbatch(self.act(fields), single)

    def sample(self, obs: Any, mask: Any = None) -> Any:
        """An action drawn as in training."""
        fields, single = self._batch(obs, mask)
        return self._unbatch(self._act(fields, self.agent.sample), single)

    def probabilities(self, obs: Any, mask: Any = None) -> np.ndarray:
        """The probability of each discrete action. A memory is read, and left as it is."""
        fields, single = self._batch(obs, mask)
        probabilities = self.agent.probabilities(self._encode(fields))
        return probabilities[0] if single else probabilities

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        """One update of the algorithm's own agent, on encoded observations."""
        return self.agent.learn(*args, **kwargs)

    def reset(self, seed: int | None = None) -> None:
        """Call between episodes, for a recurrent or a diffusion agent to forget the last."""
        self._memory = None
        self.agent.reset(seed)

    def act(self, fields: Fields) -> Action:
        """`predict` for a batch that is already split into named fields."""
        return self._act(fields, self.agent.predict)

    def fitted_to(self, task: Task) -> "TrainedAgent":
        """The same policy for that environment, with a memory of its own. Refused if the spaces differ."""
        return TrainedAgent(self.agent, self.encoder.fitted_to(task), self.header)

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

    def _act(self, fields: Fields, choose: Callable[[np.ndarray], np.ndarray]) -> Action:
        encoded = self._encode(fields)
        if self.encoder.memory:
            self._memory = self.agent.remember(encoded)
        return self.encoder.decode(choose(encoded))

    def _encode(self, fields: Fields) -> np.ndarray:
        if self.header["config"].get("dataset"):  # nothing binds a robot's frames to the scale of a dataset's
            ranges = self.encoder.observed
            fields = fields | {
                name: on_scale(name, fields[name], ranges[name]) for name in self.encoder.cameras
            }
        # Another number of rows cannot be the same episodes.
        if self._memory is not None and len(self._memory) == len(next(iter(fields.values()))):
            fields = fields | {"memory": self._memory}
        return self.encoder.encode(fields)

    def _batch(self, obs: Any, mask: Any) -> tuple[Fields, bool]:
        fields, single = as_batch(self.encoder.spaces, obs)
        return fields | self._mask(obs, mask, None if single else len(next(iter(fields.values())))), single

    def _mask(self, obs: Any, mask: Any, rows: int | None) -> Fields:
        if not self.encoder.masked:
            if mask is not None:
                raise InputError(
                    "this policy was trained without a mask; load it with load_agent(..., mask=True)"
                )
            return {}
        mask = obs.get(MASK_KEY) if mask is None and isinstance(obs, dict) else mask
        if mask is None:
            raise InputError("this policy was trained with a mask; pass the allowed actions as mask=")
        if rows is not None and isinstance(mask, dict):
            mask = [{key: part[row] for key, part in mask.items()} for row in range(rows)]
        if rows is not None and len(mask) != rows:
            raise InputError(f"a batch of {rows} observations needs {rows} masks, not {len(mask)}")
        return {
            "mask": np.array(
                [as_flags(row, self.encoder.actions) for row in ([mask] if rows is None else mask)]
            )
        }

    def _unbatch(self, action: Action, single: bool) -> Any:
        actions = self.encoder.actions
        if not single:
            return assemble(actions.space, actions.named(action), "action")
        (row,) = actions.rows(action)
        return row.item() if isinstance(row, np.ndarray) and not row.ndim else row
