"""The base of agents that learn from datasets: normalisation, observation history and action chunks."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import paddle

from parl_agents.data.normalizer import Normalizer
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.imitation.cameras import augmented
from parl_agents.imitation.chunks import ChunkState
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.fine_tuning import fitted_state, kept_where_it_fits
from parl_agents.imitation.frames import Frame
from parl_agents.imitation.observing import action_width, feature_width, split
from parl_agents.imitation.profile import ProfiledFrame, profiled
from parl_agents.nn.agent_state import AgentState
from parl_agents.nn.distributions import draw
from parl_agents.nn.optim import zero_faded_moments
from parl_agents.nn.tensors import borrowed
from parl_agents.nn.vision import FeatureExtractor
from parl_agents.runtime.agent import PlanningAgent, acting
from parl_agents.transforms.arrays import as_float
from parl_agents.transforms.images import shrink
from parl_agents.types import Fields, State

Inputs = list[paddle.Tensor]
ACTING_STREAM = 3  # keeps the policy's noise independent of an environment that has the same seed


class ImitationAgent(PlanningAgent):
    """A subclass adds `window`, `_learn` and `_loss`, which work on normalised values in the chosen Frame.

    `predict` and `sample` take one encoded observation for each of a batch of episodes.
    """

    # `state_dict` saves the first three itself. The rest matter only while the policy is acting.
    unsaved = ("normalizer", "updates", "frame", "replan_every", "_rows", "_acting_seed", "_acting_rngs")

    def __init__(self, algorithm: Any, config: ImitationConfig, encoder: Encoder, frame: Frame) -> None:
        super().__init__(algorithm, config.seed)
        self.config = config
        self.encoder = encoder
        self.frame = frame
        self.discrete = encoder.discrete
        self.act_dim = action_width(encoder, frame)
        self.updates = 0
        self.replan_every = config.action_horizon
        self.observed_steps = config.obs_horizon
        ones = {"features": np.ones(feature_width(config, encoder, frame))}
        if not self.discrete:
            ones["action"] = np.ones(self.act_dim)
        self.normalizer = Normalizer({name: -one for name, one in ones.items()}, ones)
        self.trained_on = np.empty(0, np.uint32)  # a checksum of each training episode
        self.reset(config.seed)

    @property
    def noise_shape(self) -> tuple[int, ...]:
        """The shape of the standard normal noise that one chunk starts from, or () if there is none."""
        return ()

    def noise_scale(self, greedy: bool) -> float:
        return 1

    def window(self, obs: Inputs, noise: Any) -> paddle.Tensor:
        """Run the network: for each predicted step, a normalised action or discrete probabilities."""
        raise NotImplementedError

    def feature_rows(self) -> Mapping[str, int]:
        """For --init: each weight matrix that takes the state features, and the row where they start."""
        return {}

    def networks(self) -> list[paddle.nn.Layer]:
        return list(AgentState(self).networks.values())

    def observers(self) -> list[FeatureExtractor]:
        """The trained feature extractor, and then any copy of it, such as the moving average's."""
        layers = AgentState(self).layers()
        unique = {id(layer): layer for layer in layers if isinstance(layer, FeatureExtractor)}
        return list(unique.values())

    def freeze_cameras(self) -> None:
        """Freeze the image encoders. If the policy acts with averaged weights, all copies take those."""
        observers = self.observers()
        for observer in observers:
            if self.updates == self.config.freeze_after:
                observer.cameras.set_state_dict(observers[-1].cameras.state_dict())
            observer.freeze()

    def fit(self, batches: Iterable[Fields], is_trained: bool = False) -> None:
        """Fit the normaliser, to give each column a mean of 0 and a standard deviation of 1.

        Scaling by the extremes would leave ordinary actions far smaller than the diffusion noise.
        """
        rng = np.random.default_rng(0)
        windows = (self._in_frame(batch, rng) for batch in batches)
        pieces = [{"features": self.frame.features(w["state"]), "action": w["action"]} for w in windows]
        low, high = {}, {}
        for name in self.normalizer.low:
            values = np.concatenate([piece[name] for piece in pieces])
            axes = tuple(range(values.ndim - 1))
            mean, std = values.mean(axes, np.float64), values.std(axes, np.float64)
            low[name], high[name] = mean - std, mean + std
        fitted = Normalizer(low, high)
        self.normalizer = kept_where_it_fits(self.normalizer, fitted) if is_trained else fitted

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
        """The probability of each discrete action if `obs` came next. The history does not change."""
        if not self.discrete:
            raise InputError("continuous actions have no probabilities; use predict")
        fields, mask = split(self.encoder, obs)
        inputs = self.inputs(self._state_of(len(obs)).history_with(fields))
        probabilities = self.window(inputs, None).numpy()[:, self.config.obs_horizon - 1]
        return probabilities if mask is None else apply_mask(probabilities, mask)

    @acting
    @paddle.no_grad()
    def plan(self, history: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """The greedy chunk for `history`, [batch, observed steps, ...]. The agent's state does not change."""
        fields, mask = split(self.encoder, history.reshape(-1, history.shape[-1]))
        fields = {
            name: values.reshape(*history.shape[:2], *values.shape[1:]) for name, values in fields.items()
        }
        if noise is not None and (not self.noise_shape or np.shape(noise)[-2:] != self.noise_shape):
            wanted = f"noise of shape {self.noise_shape}" if self.noise_shape else "no noise"
            raise InputError(f"this policy takes {wanted}, and is given {np.shape(noise)}")
        noise = self.default_noise() if noise is None else np.asarray(noise)
        chunk = self._new_chunk(fields, True, np.broadcast_to(noise, (len(history), *self.noise_shape)))
        if mask is not None:
            chunk = apply_mask(chunk, mask.reshape(*history.shape[:2], -1)[:, -1:])
        return chunk.argmax(-1) if self.discrete else chunk

    def inputs(self, history: Fields, rng: np.random.Generator | None = None) -> Inputs:
        """The network's inputs for [batch, observed steps, ...]. An export runs this on tensors."""
        parts = [self._frames(history[name], rng) for name in self.encoder.cameras]
        if (scale := self.normalizer.affines["features"]).shift.size:
            parts.insert(0, scale.apply(self.frame.features(history["state"])))
        return [borrowed(part) if isinstance(part, np.ndarray) else part for part in parts]

    def chunk(self, window: Any, state: Any) -> Any:
        """The actions to take next, or their probabilities, from `window`. An export runs this too."""
        now = self.config.obs_horizon - 1  # earlier rows belong to steps already taken
        chunk = window[:, now : now + self.config.action_horizon]
        if self.discrete:
            return chunk
        chunk = self.frame.to_world(state, as_float(self.normalizer.affines["action"].invert(chunk)))
        return self.frame.limit(state, chunk)

    def default_noise(self) -> np.ndarray:
        """One fixed sample of noise. Zeros would give the average of two ways of doing a task."""
        return np.random.default_rng([0, ACTING_STREAM]).standard_normal((1, *self.noise_shape))

    def predict(self, obs: np.ndarray) -> np.ndarray:
        return self._act(obs, greedy=True)

    def sample(self, obs: np.ndarray) -> np.ndarray:
        return self._act(obs, greedy=False)

    def reset(self, seed: int | None = None) -> None:
        """Forget the observations and the plan. A seed makes the coming episodes repeatable."""
        self._rows: ChunkState | None = None
        if seed is not None:
            self._acting_seed = seed
            self._acting_rngs: list[np.random.Generator] = []

    def reset_rows(self, rows: np.ndarray) -> None:
        if self._rows:
            self._rows.reset(rows)

    def state_dict(self) -> State:
        state = {**super().state_dict(), "normalizer": self.normalizer.state_dict(), "updates": self.updates}
        if isinstance(self.frame, ProfiledFrame):
            state["profile"] = self.frame.profile.state_dict()
        return state

    def load_state_dict(self, state: State) -> None:
        if "normalizer" not in state:
            raise InputError("this checkpoint has no statistics of a dataset; load one that learnt from one")
        normalizer = Normalizer.from_state_dict(state["normalizer"])
        super().load_state_dict(state)
        self.normalizer, self.updates = normalizer, state["updates"]
        self.frame = profiled(self.frame, state.get("profile"))
        self.reset()

    def start_from(self, state: State) -> None:
        state, self.normalizer = fitted_state(self, state)
        super().start_from(state)

    def _learn_from(self, batch: Fields) -> paddle.Tensor:
        return self._learn(*self._prepare(batch, self.rng))

    def _learn(self, obs: Inputs, action: np.ndarray) -> paddle.Tensor:
        raise NotImplementedError

    def _loss(self, obs: Inputs, action: np.ndarray, rng: np.random.Generator) -> paddle.Tensor:
        raise NotImplementedError

    @paddle.no_grad()
    def _act(self, encoded: np.ndarray, greedy: bool) -> np.ndarray:
        fields, mask = split(self.encoder, encoded)
        rows = self._rows = self._state_of(len(encoded))
        num_tasks = len(self.encoder.tasks)
        if num_tasks and rows.history:  # a new task takes effect at once
            task = fields["state"][:, None, -num_tasks:]
            earlier_tasks = rows.history["state"][:, :, -num_tasks:]
            rows.drop_chunk((task != earlier_tasks).any(axis=(1, 2)))
            earlier_tasks[...] = task
        rows.observe(fields)
        generators = self._generators(len(encoded))
        due = rows.needs_chunk
        if due.any():
            noise = [
                generators[row].standard_normal(self.noise_shape)
                for row in np.flatnonzero(due)
                if self.noise_shape
            ]
            history = (
                rows.history if due.all() else {name: values[due] for name, values in rows.history.items()}
            )
            rows.set_chunk(due, self._new_chunk(history, greedy, np.array(noise)))
        if not self.discrete:
            return rows.take()
        probabilities = rows.take() if mask is None else apply_mask(rows.take(), mask)
        if greedy:
            return probabilities.argmax(-1)
        return np.array([draw(*row) for row in zip(probabilities, generators, strict=True)])

    def _state_of(self, size: int) -> ChunkState:
        """The state of a batch of `size` episodes. A new batch size means new episodes, so it starts anew."""
        if self._rows and self._rows.rows == size:
            return self._rows
        horizons = self.config.obs_horizon, self.config.action_horizon, self.replan_every
        return ChunkState(size, *horizons, self.frame.action_rotations)

    def _new_chunk(self, history: Fields, greedy: bool, noise: np.ndarray) -> np.ndarray:
        scaled = borrowed(self.noise_scale(greedy) * noise) if self.noise_shape else None
        return self.chunk(self.window(self.inputs(history), scaled).numpy(), history["state"])

    def _generators(self, count: int) -> list[np.random.Generator]:
        """Episode i draws from seed + i, so its noise is the same alone as in a batch."""
        for row in range(len(self._acting_rngs), count):
            self._acting_rngs.append(np.random.default_rng([self._acting_seed + row, ACTING_STREAM]))
        return self._acting_rngs[:count]

    def _in_frame(self, batch: Fields, rng: np.random.Generator | None) -> Fields:
        """Convert the batch's actions to the Frame's coordinates. With `rng`, augment the batch first."""
        if "action" not in batch:
            return batch
        state, action = batch["state"], batch["action"]
        if rng:
            state, action = self.frame.augment(state, action, rng)
        return batch | {"state": state, "action": self.frame.from_world(state, action)}

    def _prepare(self, batch: Fields, rng: np.random.Generator | None = None) -> tuple[Inputs, Any]:
        """The network's input, and the actions that it should give if the batch has any."""
        batch = self._in_frame(batch, rng)
        if "action" in batch and not self.discrete:
            batch = self.normalizer.affines["action"](batch)
        return self.inputs(batch, rng), batch.get("action")

    def _frames(self, frames: Any, rng: np.random.Generator | None) -> Any:
        if frames.ndim == 2:  # a frozen encoder's features
            return frames
        frames = shrink(frames[:, -self.config.seen_steps :], self.config.resolution)
        frames = augmented(frames, self.config, rng) if rng else frames
        return frames.reshape([-1, frames.shape[1] * frames.shape[2], *frames.shape[-2:]])


def apply_mask(probabilities: Any, mask: Any) -> Any:
    """Renormalise `probabilities` over the allowed actions, even if those have all rounded to 0."""
    weights = (probabilities + 1e-30) * mask
    return weights / weights.sum(-1)[..., None]
