"""What agents that learn from datasets do around their network: scale, remember, and follow a plan."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import paddle

from parl_agents.core import State
from parl_agents.data.images import shrink
from parl_agents.data.normalizer import Normalizer
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Fields
from parl_agents.errors import InputError
from parl_agents.imitation.cameras import shifted
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.frames import Frame
from parl_agents.imitation.observing import feature_width, split
from parl_agents.nn.distributions import draw
from parl_agents.nn.holdings import Holdings
from parl_agents.nn.observer import Observer
from parl_agents.nn.optim import zero_faded_moments
from parl_agents.nn.tensors import borrowed
from parl_agents.runtime.agent import PlanningAgent, acting

Inputs = list[paddle.Tensor]
ACTING_STREAM = 3  # keeps the noise apart from what an environment draws with the same seed


class ImitationAgent(PlanningAgent):
    """A subclass adds `window`, `_learn` and `_loss`, which work on scaled values in the chosen frame.

    `predict` and `sample` take one encoded step of a batch of episodes that advance together.
    """

    # `state_dict` adds the first two, and the rest last for one episode.
    unsaved = ("normalizer", "updates", "_history", "_planned", "_tasks", "_acting_seed", "_acting_rngs")

    def __init__(self, algorithm: Any, config: ImitationConfig, encoder: Encoder, frame: Frame) -> None:
        super().__init__(algorithm, config.seed)
        self.config, self.encoder, self.frame = config, encoder, frame
        self.discrete, self.act_dim, self.updates = encoder.discrete, encoder.act_dim, 0
        self.observed_steps = config.obs_horizon
        ones = {"features": np.ones(feature_width(config, encoder, frame))}
        if not self.discrete:
            ones["action"] = np.ones(encoder.act_dim)
        self.normalizer = Normalizer({name: -one for name, one in ones.items()}, ones)
        self.trained_on = np.empty(0, np.uint32)  # a checksum of each episode, to tell held-out ones by
        self.reset(config.seed)

    @property
    def noise_shape(self) -> tuple[int, ...]:
        """Of the standard normal noise that one plan starts from, if it takes any."""
        return ()

    def noise_scale(self, greedy: bool) -> float:
        return 1

    def window(self, obs: Inputs, noise: Any) -> paddle.Tensor:
        """For each step of a window, its scaled action or the probability of each discrete one."""
        raise NotImplementedError

    def networks(self) -> list[paddle.nn.Layer]:
        return list(Holdings(self).networks.values())

    def observers(self) -> list[Observer]:
        """The one that is trained, and then any copy of it."""
        return list(
            {id(layer): layer for layer in Holdings(self).layers() if isinstance(layer, Observer)}.values()
        )

    def freeze_cameras(self) -> None:
        """Where averaged weights do the acting, those are the ones to keep."""
        observers = self.observers()
        for observer in observers:
            if self.updates == self.config.freeze_after:
                observer.cameras.set_state_dict(observers[-1].cameras.state_dict())
            observer.freeze()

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
        loss = self._learn_from(batch)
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

    @paddle.no_grad()
    def probabilities(self, obs: np.ndarray) -> np.ndarray:
        """Of each discrete action, if `obs` came next. The history is left as it is."""
        if not self.discrete:
            raise InputError("continuous actions have no probabilities; use predict")
        inputs, _ = self._prepare(self._remember(split(self.encoder, obs)))
        return self.window(inputs, None).numpy()[:, self.config.obs_horizon - 1]

    @acting
    @paddle.no_grad()
    def plan(self, history: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """The greedy chunk after [batch, observed steps, ...]. Nothing is remembered."""
        fields = split(self.encoder, history.reshape(-1, history.shape[-1]))
        fields = {
            name: values.reshape(*history.shape[:2], *values.shape[1:]) for name, values in fields.items()
        }
        if noise is not None and (not self.noise_shape or np.shape(noise)[-2:] != self.noise_shape):
            wanted = f"noise of shape {self.noise_shape}" if self.noise_shape else "no noise"
            raise InputError(f"this policy takes {wanted}, and is given {np.shape(noise)}")
        noise = self.default_noise() if noise is None else np.asarray(noise)
        return self._chunk(fields, True, np.broadcast_to(noise, (len(history), *self.noise_shape)))

    def default_noise(self) -> np.ndarray:
        """One fixed draw. Zeros would aim between two ways of doing a task."""
        return np.random.default_rng([0, ACTING_STREAM]).standard_normal((1, *self.noise_shape))

    def predict(self, obs: np.ndarray) -> np.ndarray:
        return self._act(split(self.encoder, obs), greedy=True)

    def sample(self, obs: np.ndarray) -> np.ndarray:
        return self._act(split(self.encoder, obs), greedy=False)

    def reset(self, seed: int | None = None) -> None:
        """Forget the observations and the plan. A seed makes the coming episodes repeatable."""
        self._history: Fields = {}
        self._planned: list[np.ndarray] = []
        self._tasks = np.empty(0)
        if seed is not None:
            self._acting_seed = seed
            self._acting_rngs: list[np.random.Generator] = []

    def state_dict(self) -> State:
        return {**super().state_dict(), "normalizer": self.normalizer.state_dict(), "updates": self.updates}

    def load_state_dict(self, state: State) -> None:
        if "normalizer" not in state:
            raise InputError("this checkpoint has no statistics of a dataset; load one that learnt from one")
        normalizer = Normalizer.from_state_dict(state["normalizer"])
        super().load_state_dict(state)
        self.normalizer, self.updates = normalizer, state["updates"]
        self.reset()

    def start_from(self, state: State) -> None:
        super().start_from(state)
        self.normalizer = Normalizer.from_state_dict(state["normalizer"])

    def _learn_from(self, batch: Fields) -> paddle.Tensor:
        return self._learn(*self._prepare(batch, self.rng))

    def _learn(self, obs: Inputs, action: np.ndarray) -> paddle.Tensor:
        raise NotImplementedError

    def _loss(self, obs: Inputs, action: np.ndarray, rng: np.random.Generator) -> paddle.Tensor:
        raise NotImplementedError

    @paddle.no_grad()
    def _act(self, obs: Fields, greedy: bool) -> np.ndarray:
        if self._history and len(self._history["state"]) != len(obs["state"]):
            self.reset()  # another number of episodes cannot be the same episodes
        self._history, tasks = self._remember(obs), len(self.encoder.tasks)
        if tasks and not np.array_equal(self._tasks, self._tasks_in(obs)):
            self._history["state"][..., -tasks:], self._planned = self._tasks_in(obs)[:, None], []
            self._tasks = self._tasks_in(obs)
        if not self._planned:
            generators = self._generators(len(obs["state"])) if self.noise_shape else []
            noise = np.array([rng.standard_normal(self.noise_shape) for rng in generators])
            self._planned = list(self._chunk(self._history, greedy, noise).swapaxes(0, 1))
        return self._planned.pop(0)

    def _tasks_in(self, obs: Fields) -> np.ndarray:
        return obs["state"][:, -len(self.encoder.tasks) :]

    def _chunk(self, history: Fields, greedy: bool, noise: np.ndarray) -> np.ndarray:
        scaled = borrowed(self.noise_scale(greedy) * noise) if self.noise_shape else None
        plan = self.window(self._prepare(history)[0], scaled).numpy()
        if not self.discrete:
            plan = self.frame.to_world(
                history["state"], self.normalizer.unnormalize({"action": plan})["action"]
            )
        elif greedy:
            plan = plan.argmax(-1)
        else:
            plan = np.stack([draw(*lane) for lane in zip(plan, self._generators(len(plan)), strict=True)])
        now = self.config.obs_horizon - 1  # earlier rows belong to steps already taken
        return plan[:, now : now + self.config.action_horizon]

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
        cameras = [self._frames(batch[name], rng) for name in self.encoder.cameras]
        return [borrowed(values) for values in features + cameras], scaled.get("action")

    def _frames(self, frames: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        if frames.ndim == 2:  # a frozen encoder's features
            return frames
        frames = shrink(frames[:, -self.config.seen_steps :], self.config.resolution)
        frames = shifted(frames, self.config.shift, rng) if rng else frames
        return frames.reshape(len(frames), -1, *frames.shape[-2:])
