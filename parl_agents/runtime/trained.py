"""An agent with its encoder, so that it takes the environment's own observations and returns its actions."""

from typing import Any

import numpy as np

from parl_agents.compat import parl
from parl_agents.envs.actions import Action
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.masks import KEY as MASK_KEY
from parl_agents.envs.masks import as_flags, as_rows
from parl_agents.envs.spaces import assemble
from parl_agents.errors import InputError
from parl_agents.files import StrPath
from parl_agents.runtime.agent import BaseAgent, PlanningAgent
from parl_agents.runtime.inputs import as_batch, as_histories, as_row_flags, one_hot_tasks, to_training_scale
from parl_agents.storage import checkpoint
from parl_agents.types import Fields, State


def stored_header(header: State) -> State:
    config = {name: list(v) if isinstance(v, tuple) else v for name, v in header["config"].items()}
    return header | {"config": config}


class TrainedAgent(parl.Agent):
    """What `load_agent` returns: a policy that takes the environment's observations and returns its actions.

    Its methods take one observation or a batch. The normalisation statistics are applied and never updated.

    Attributes:
        agent: The algorithm's own agent, which takes encoded observations and can continue to learn.
    """

    agent_index = 0  # its index in the encoder's `agents`, if several share the policy

    def __init__(self, agent: BaseAgent, encoder: Encoder, header: State) -> None:
        super().__init__(agent.alg)
        self.agent = agent
        self.encoder = encoder
        self.header = header  # the settings, and the names of the algorithm, the preset and a custom model
        self.task: str | None = None  # for observations that come without one
        self._memory: np.ndarray = np.empty((0, 0))  # a row for each episode under way

    def predict(self, obs: Any, mask: Any = None, task: Any = None) -> Any:
        """Return the greedy action, or one for each row of a batch.

        Args:
            obs: One observation as the environment gives it, or a batch of them.
            mask: A flag for each action, true if it is allowed; for a batch, one mask for each row. A policy
                that was trained with a mask needs this, unless `obs` holds the mask.
            task: For a policy that was trained on several tasks, the text of the task, or one for each row.
                By default it is `obs["task"]`, or else the task that the policy was loaded with.
        """
        fields, single = self._batch(obs, mask, task)
        return self._unbatch(self.act(fields), single)

    def sample(self, obs: Any, mask: Any = None, task: Any = None) -> Any:
        """Return an action that is sampled as in training, or one for each row of a batch.

        Args:
            obs: One observation, or a batch of them.
            mask: The allowed actions, as for `predict`.
            task: The text of the task, as for `predict`.
        """
        fields, single = self._batch(obs, mask, task)
        return self._unbatch(self.act(fields, sample=True), single)

    def probabilities(self, obs: Any, mask: Any = None, task: Any = None) -> np.ndarray:
        """Return the probability of each discrete action. A recurrent policy's hidden state does not advance.

        Args:
            obs: One observation, or a batch of them.
            mask: The allowed actions, as for `predict`.
            task: The text of the task, as for `predict`.
        """
        fields, single = self._batch(obs, mask, task)
        probabilities = self.agent.probabilities(self._encode(fields))
        return probabilities[0] if single else probabilities

    def plan(self, obs: Any, task: Any = None, noise: Any = None, mask: Any = None) -> np.ndarray:
        """Return a chunk of actions, `[action_horizon, ...]`, as an exported policy does.

        This is for policies that were trained by imitation. It keeps no state between calls.

        Args:
            obs: The last `obs_horizon` observations, oldest first, as a list or along a first axis; or a
                batch of such histories. A single observation is repeated, as at the start of an episode.
            task: The text of the task, as for `predict`.
            noise: The standard normal noise that a diffusion policy starts from. The default is a fixed draw.
            mask: The allowed actions, for the whole chunk. The default is the mask in the last observation.
        """
        if not isinstance(self.agent, PlanningAgent):
            raise InputError("this policy chooses one action at a time, so it has no plan; use predict")
        steps = self.agent.observed_steps
        fields, is_batch = as_histories(self.encoder.spaces, list(self.encoder.observed), obs, steps)
        rows = len(next(iter(fields.values()))) // steps
        conditions = {
            name: tasks.repeat(steps) if tasks.ndim else tasks
            for name, tasks in self._task(obs, task).items()
        }
        if self.encoder.masked:
            batch_size = rows if is_batch else None
            observed = fields.get(f"obs/{MASK_KEY}")
            if mask is None and observed is not None:
                mask = self._observed_mask(observed, batch_size)
            conditions["mask"] = self._mask(None, mask, batch_size)["mask"].repeat(steps, axis=0)
        chunks = self.agent.plan(self._encode(fields | conditions).reshape(rows, steps, -1), noise)
        actions: Any = self.encoder.actions.decode(chunks.reshape(-1, *chunks.shape[2:]))
        return actions.reshape(*chunks.shape[0 if is_batch else 1 : 2], *actions.shape[1:])

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        """Make one update with the algorithm's own agent. Observations must already be encoded.

        Args:
            *args: Positional arguments for that agent's `learn`.
            **kwargs: Keyword arguments for that agent's `learn`.
        """
        return self.agent.learn(*args, **kwargs)

    def reset(self, seed: int | None = None, *, rows: Any = None) -> None:
        """Clear the hidden state, the observation history and any planned actions. Call it between episodes.

        Args:
            seed: A seed that makes a diffusion policy's noise repeatable. It is not used with `rows`.
            rows: The rows of the last batch to clear, as booleans or indices. The default is all of them.
        """
        if rows is None:
            self._memory = self._memory[:0]
            self.agent.reset(seed)
        elif len(self._memory):  # otherwise it has not acted yet
            chosen = as_row_flags(rows, len(self._memory))
            self._memory = self._memory * ~chosen[:, None]
            self.agent.reset_rows(chosen)

    def act(self, fields: Fields, sample: bool = False) -> Action:
        """Do as `predict` or `sample` does, for a batch that is already split into named fields.

        If there is a field "acting", the rows where it is false keep their hidden state.
        """
        encoded = self._encode(fields)
        self._memory = self.agent.next_memory(encoded) if self.encoder.memory else np.empty((len(encoded), 0))
        if self.encoder.memory and "acting" in fields:
            self._memory = np.where(
                fields["acting"][:, None], self._memory, encoded[:, -self.encoder.memory :]
            )
        return self.encoder.actions.decode(
            self.agent.sample(encoded) if sample else self.agent.predict(encoded)
        )

    def fitted_to(self, task: EnvFactory) -> "TrainedAgent":
        """Return this policy for that environment, with its own hidden state. The spaces must match."""
        return TrainedAgent(self.agent, self.encoder.fitted_to(task), self.header).with_task(self.task)

    def with_task(self, task: str | None) -> "TrainedAgent":
        """Return this policy with `task` as its default task."""
        if task is None:
            return self
        one_hot_tasks(self._task(None, task)["task"], self.encoder.tasks, 1)
        copy = TrainedAgent(self.agent, self.encoder, self.header)
        copy.task = task
        return copy

    def state_dict(self) -> State:
        return stored_header(self.header) | {
            "encoder": self.encoder.state_dict(),
            "agent": self.agent.state_dict(),
        }

    def save(self, save_path: StrPath) -> None:
        """Write a checkpoint for `load_agent`, `evaluate` and `export`.

        Args:
            save_path: The file to write.
        """
        checkpoint.write(save_path, self.state_dict())

    def restore(self, save_path: StrPath) -> None:
        """Load the weights and statistics of a checkpoint. One that does not fit raises an error.

        Args:
            save_path: The checkpoint to read.
        """
        state = checkpoint.read(save_path, skip=["parts"])
        self.agent.load_state_dict(state["agent"])
        if "encoder" in state:
            self.encoder = Encoder.from_state_dict(state["encoder"])

    def _encode(self, fields: Fields) -> np.ndarray:
        if self.header["config"].get(
            "dataset"
        ):  # a robot's frames may be on another scale than the dataset's
            ranges = self.encoder.observed
            fields = fields | {
                name: to_training_scale(name, fields[name], ranges[name]) for name in self.encoder.cameras
            }
        rows = len(next(iter(fields.values())))
        encoder = self.encoder
        if encoder.memory:  # a batch of another size means new episodes, so the hidden state starts at zero
            fields = fields | {
                "memory": self._memory if len(self._memory) == rows else np.zeros((rows, encoder.memory))
            }
        if encoder.tasks:
            fields = fields | {"task": one_hot_tasks(fields.get("task", self.task), encoder.tasks, rows)}
        if encoder.is_shared:
            fields = {"agent": np.full(rows, self.agent_index)} | fields
        return encoder.encode(fields)

    def _batch(self, obs: Any, mask: Any, task: Any) -> tuple[Fields, bool]:
        fields, single = as_batch(self.encoder.spaces, list(self.encoder.observed), obs)
        rows = None if single else len(next(iter(fields.values())))
        return fields | self._mask(obs, mask, rows) | self._task(obs, task), single

    def _task(self, obs: Any, task: Any) -> Fields:
        if task is not None and not self.encoder.tasks:
            raise InputError(
                "this policy learnt one task, or several with --no-by-task, so it cannot be told one"
            )
        if task is None and self.encoder.tasks and isinstance(obs, dict):
            task = obs.get("task")
        return {} if task is None else {"task": np.array(task, object)}

    def _mask(self, obs: Any, mask: Any, rows: int | None) -> Fields:
        if not self.encoder.masked:
            if mask is not None:
                raise InputError(
                    "this policy was trained without a mask; load it with load_agent(..., mask=True)"
                )
            return {}
        if mask is None and isinstance(obs, dict):
            mask = self._observed_mask(obs.get(MASK_KEY, obs.get(f"obs/{MASK_KEY}")), rows)
        if mask is None:
            raise InputError(
                "this policy keeps to a mask; pass the allowed actions as mask=, or load it with mask=False"
            )
        actions = self.encoder.actions
        if rows is None:
            return {"mask": as_flags(mask, actions)[None]}
        return {"mask": as_rows(mask, actions, np.zeros(rows, bool))}

    def _observed_mask(self, mask: Any, rows: int | None) -> Any:
        """If the observation is a stack of frames, return the newest frame's mask."""
        if not isinstance(mask, np.ndarray) or mask.size % ((rows or 1) * self.encoder.actions.options):
            return mask
        newest = mask.reshape(rows or 1, -1)[:, -self.encoder.actions.options :]
        return newest[0] if rows is None else newest

    def _unbatch(self, action: Action, single: bool) -> Any:
        actions = self.encoder.actions
        if not single:
            return assemble(actions.space, actions.named(action), "action")
        (row,) = actions.rows(action)
        return row.item() if isinstance(row, np.ndarray) and not row.ndim else row
