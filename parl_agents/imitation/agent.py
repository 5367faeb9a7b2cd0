"""What both imitating agents do around their network: scale, remember observations, and follow a plan."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import paddle

from parl_agents.core import State
from parl_agents.data.images import channel_first
from parl_agents.data.normalizer import Normalizer
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Fields
from parl_agents.errors import InputError
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.frames import Frame
from parl_agents.nn.optim import zero_faded_moments
from parl_agents.nn.tensors import tensor
from parl_agents.runtime.agent import BaseAgent, acting

Inputs = list[paddle.Tensor]
ACTING_STREAM = 3  # keeps the noise apart from what an environment draws with the same seed


def input_shapes(
    config: ImitationConfig, encoder: Encoder, frame: Frame
) -> tuple[int, list[tuple[int, int, int]]]:
    """The arguments of an Observer. The observed steps of an image are stacked as channels."""
    steps, parts = config.obs_horizon, split(encoder, np.zeros((1, encoder.width), np.float32))
    state = parts.pop("state")
    frame.check(state.shape[1], None if encoder.discrete else encoder.act_dim)
    images = [
        (steps * channels, height, width) for _, channels, height, width in map(np.shape, parts.values())
    ]
    return frame.features(state[:, None].repeat(steps, 1)).shape[1], images


def split(encoder: Encoder, encoded: np.ndarray) -> Fields:
    """Encoded observations as "state", [batch, columns], and each camera, channel-first."""
    parts = {name: encoded[:, columns] for name, columns in encoder.columns().items()}
    cameras = {
        name: channel_first(parts.pop(name).reshape(-1, *encoder.spaces.fields[name].shape))
        for name in encoder.cameras
    }
    return {"state": np.concatenate([encoded[:, :0], *parts.values()], axis=1), **cameras}


class ImitationAgent(BaseAgent):
    """A subclass adds `_learn`, `_loss` and `_plan`, which work on scaled values in the chosen frame.

    `predict` and `sample` take one encoded step of a batch of episodes that advance together.
    """

    # `state_dict` adds the first two, and the rest last for one episode.
    unsaved = ("normalizer", "updates", "_history", "_planned", "_acting_seed", "_acting_rngs")

    def __init__(self, algorithm: Any, config: ImitationConfig, encoder: Encoder, frame: Frame) -> None:
        super().__init__(algorithm, config.seed)
        self.config, self.encoder, self.frame = config, encoder, frame
        self.discrete, self.act_dim, self.updates = encoder.discrete, encoder.act_dim, 0
        ones = {"features": np.ones(input_shapes(config, encoder, frame)[0])}
        if not self.discrete:
            ones["action"] = np.ones(encoder.act_dim)
        self.normalizer = Normalizer({name: -one for name, one in ones.items()}, ones)
        self.reset(config.seed)

    def fit(self, batches: Iterable[Fields]) -> None:
        """Take the statistics that give each column a mean of 0 and a standard deviation of 1.

        Scaling by the extremes would leave ordinary actions far smaller than the diffusion noise.
        """
        rng = np.random.default_rng(0)
        pieces = [self._in_frame(batch, rng) for batch in batches]
        low, high = {}, {}
        for name in self.normalizer.low:
            values = np.concatenate([piece[name] for piece in pieces])
            axes = tuple(range(values.ndim - 1))
            mean, std = values.mean(axes, np.float64), values.std(axes, np.float64)
            low[name], high[name] = mean - std, mean + std
        self.normalizer = Normalizer(low, high)

    def learn(self, batch: Fields) -> float:
        """One update on a batch of windows. Returns the loss."""
        self.alg.optimizer.set_lr(self.config.learning_rate(self.updates))
        loss = self._learn(*self._prepare(batch, self.rng))
        self.updates += 1
        if self.updates % 200 == 0:
            zero_faded_moments(self.alg.optimizer)
        return loss.item()

    @acting
    @paddle.no_grad()
    def validate(self, batches: Iterable[Fields]) -> float:
        """The mean loss on held-out windows. Its noise is the same each time, and training's is untouched."""
        rng = np.random.default_rng(0)
        losses = [(self._loss(*self._prepare(batch), rng).item(), len(batch["action"])) for batch in batches]
        return sum(loss * size for loss, size in losses) / sum(size for _, size in losses)

    def predict(self, obs: np.ndarray) -> np.ndarray:
        return self._act(split(self.encoder, obs), greedy=True)

    def sample(self, obs: np.ndarray) -> np.ndarray:
        return self._act(split(self.encoder, obs), greedy=False)

    def reset(self, seed: int | None = None) -> None:
        """Forget the observations and the plan. A seed makes the coming episodes repeatable."""
        self._history: Fields = {}
        self._planned: list[np.ndarray] = []
        if seed is not None:
            self._acting_seed = seed
            self._acting_rngs: list[np.random.Generator] = []

    def policy_network(self) -> paddle.nn.Layer:
        raise InputError("export does not take a policy learned from demonstrations; load it with load_agent")

    def state_dict(self) -> State:
        return {**super().state_dict(), "normalizer": self.normalizer.state_dict(), "updates": self.updates}

    def load_state_dict(self, state: State) -> None:
        if "normalizer" not in state:
            raise InputError(
                "this checkpoint has no statistics of a dataset; load one written by bc or diffusion"
            )
        normalizer = Normalizer.from_state_dict(state["normalizer"])
        super().load_state_dict(state)
        self.normalizer, self.updates = normalizer, state["updates"]
        self.reset()

    def start_from(self, state: State) -> None:
        super().start_from(state)
        self.normalizer = Normalizer.from_state_dict(state["normalizer"])

    def _learn(self, obs: Inputs, action: np.ndarray) -> paddle.Tensor:
        raise NotImplementedError

    def _loss(self, obs: Inputs, action: np.ndarray, rng: np.random.Generator) -> paddle.Tensor:
        raise NotImplementedError

    def _plan(self, obs: Inputs, greedy: bool) -> np.ndarray:
        """The actions of a whole window."""
        raise NotImplementedError

    @paddle.no_grad()
    def _act(self, obs: Fields, greedy: bool) -> np.ndarray:
        if self._history and len(self._history["state"]) != len(obs["state"]):
            self.reset()  # another number of episodes cannot be the same episodes
        self._history = self._remember(obs)
        if not self._planned:
            plan = self._plan(self._prepare(self._history)[0], greedy)
            if not self.discrete:
                plan = self.normalizer.unnormalize({"action": plan})["action"]
                plan = self.frame.to_world(self._history["state"], plan)
            now = self.config.obs_horizon - 1  # earlier rows belong to steps already taken
            self._planned = list(plan.swapaxes(0, 1)[now : now + self.config.action_horizon])
        return self._planned.pop(0)

    def _generators(self, count: int) -> list[np.random.Generator]:
        """Episode i draws from seed + i, so its noise is the same alone as in a batch."""
        for lane in range(len(self._acting_rngs), count):
            self._acting_rngs.append(np.random.default_rng([self._acting_seed + lane, ACTING_STREAM]))
        return self._acting_rngs[:count]

    def _remember(self, obs: Fields) -> Fields:
        """The history with `obs` as its newest step. It starts as repeats of the first observation."""
        step = {name: values[:, None] for name, values in obs.items()}
        if not self._history or len(self._history["state"]) != len(obs["state"]):
            return {name: values.repeat(self.config.obs_horizon, axis=1) for name, values in step.items()}
        return {name: np.concatenate([self._history[name][:, 1:], step[name]], axis=1) for name in step}

    def _in_frame(self, batch: Fields, rng: np.random.Generator | None) -> Fields:
        """With `rng`, the frame may also vary the windows."""
        state = batch["state"]
        if "action" not in batch:
            return {"features": self.frame.features(state)}
        state, action = self.frame.augment(state, batch["action"], rng) if rng else (state, batch["action"])
        return {"features": self.frame.features(state), "action": self.frame.from_world(state, action)}

    def _prepare(self, batch: Fields, rng: np.random.Generator | None = None) -> tuple[Inputs, Any]:
        """The network's input, and the actions that it should give if the batch has any."""
        scaled = self.normalizer.normalize(self._in_frame(batch, rng))
        features = [scaled["features"]] if scaled["features"].size else []
        images = [
            batch[name].reshape(len(batch[name]), -1, *batch[name].shape[-2:])
            for name in self.encoder.cameras
        ]
        return [tensor(values) for values in features + images], scaled.get("action")
