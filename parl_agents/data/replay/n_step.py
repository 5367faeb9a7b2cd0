"""Replay of n-step transitions, with each image plane stored once."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from parl_agents.data.replay.frames import FrameStore, RowStore
from parl_agents.data.replay.prioritized import PrioritizedReplayBuffer
from parl_agents.data.replay.uniform import UniformReplayBuffer
from parl_agents.data.specs import ArraySpec
from parl_agents.data.transitions import n_step_returns
from parl_agents.types import Batch, State

OBSERVATIONS = ("obs", "next_obs")


class NStepReplay:
    """A replay buffer of n-step transitions: obs, action, reward, next_obs and discount.

    Transitions are completed before they are stored, so `num_envs` may change. `new_bytes_per_step` is
    the least that one step's images add, which lets a buffer that cannot fit in memory be refused at once.
    `pictures` locates the images in flat observations, as for a RowStore. With a `priority_exponent`, the
    buffer is prioritised.
    """

    def __init__(
        self,
        step_spec: Mapping[str, ArraySpec],
        capacity: int,
        n_step: int,
        gamma: float,
        seed: int | None = None,
        new_bytes_per_step: int = 0,
        pictures: Sequence[tuple[slice, int]] = (),
        priority_exponent: float | None = None,
    ) -> None:
        self.n_step, self.gamma = n_step, gamma
        self.raw = True  # false for replay from format 1, which held normalised steps
        self.frames: FrameStore | RowStore | None = None
        obs = step_spec["obs"]
        if len(obs.shape) > 1:
            self.frames = FrameStore(obs.shape[1:], capacity * new_bytes_per_step)
            obs = ArraySpec(obs.shape[:1], "int64")  # the number of each channel's frame
        elif pictures:
            self.frames = RowStore(obs.shape[0], pictures, capacity * new_bytes_per_step)
            obs = self.frames.spec
        number = ArraySpec((), "float32")
        spec = {
            "obs": obs,
            "action": step_spec["action"],
            "reward": number,
            "next_obs": obs,
            "discount": number,
        }
        self.buffer = (
            UniformReplayBuffer(spec, 1, capacity, seed)
            if priority_exponent is None
            else PrioritizedReplayBuffer(spec, 1, capacity, seed, priority_exponent)
        )
        self.waiting: Batch = {}  # the last n - 1 steps of each row, whose rewards are still to come
        self.stored = 0

    def __len__(self) -> int:
        return len(self.buffer)

    def add(self, steps: Batch) -> None:
        """Add consecutive steps, as [time, environments, ...]. Those that are not "valid" are left out.

        An n-step return stops before a step that is marked as "explored".
        """
        steps = _with_valid(steps)
        if self.frames:
            # By the time `stored` reaches this, these steps and the waiting ones are all in the buffer.
            due = self.stored + steps["reward"].size + self.n_step * steps["reward"].shape[1]
            steps = steps | {name: self.frames.add(steps[name], due) for name in OBSERVATIONS}
        if (
            self.waiting
            and len(self.waiting["obs"])
            and self.waiting["obs"].shape[1] == steps["obs"].shape[1]
        ):
            # If an environment was replaced, its observations do not connect, and its returns stop there.
            differs = self.waiting["next_obs"][-1] != steps["obs"][0]
            self.waiting["truncated"][-1] |= differs.any(axis=1)
            waiting = _with_valid(self.waiting)
            steps = {name: np.concatenate([waiting[name], values]) for name, values in steps.items()}
        ready = max(len(steps["obs"]) - self.n_step + 1, 0)
        self.waiting = {name: values[ready:].copy() for name, values in steps.items()}
        if ready:
            valid = steps["valid"][:ready]
            if "explored" in steps:
                is_last = np.roll(steps["explored"], -1, axis=0) & ~steps["terminated"]
                is_last[-1] = False
                steps = steps | {"truncated": steps["truncated"] | is_last}
            transitions = n_step_transitions(cut_before_gaps(steps), self.n_step, self.gamma)
            if count := int(np.count_nonzero(valid)):
                self.buffer.extend({name: values[valid] for name, values in transitions.items()})
                self.stored += count
        if self.frames:
            self.frames.drop_before(self.stored - self.buffer.max_length)

    def add_transitions(self, transitions: Batch) -> None:
        """Add transitions that are already complete, one in each row."""
        self.stored += len(transitions["obs"])
        if self.frames:
            stored = {name: self.frames.add(transitions[name], self.stored) for name in OBSERVATIONS}
            transitions = transitions | stored
            # The waiting steps now enter the buffer later, so their frames must be kept for longer.
            for name in OBSERVATIONS if self.waiting else ():
                for numbers in self.waiting[name]:
                    self.frames.add(self.frames.get(numbers), self.stored + self.waiting["reward"].size)
        self.buffer.extend(transitions)

    def batches(self, size: int) -> Iterator[Batch]:
        for batch in self.buffer.as_dataset(size):
            if self.frames:
                batch = batch | {name: self.frames.get(batch[name]) for name in OBSERVATIONS}
            yield batch

    def state_dict(self) -> State:
        state = {
            "buffer": self.buffer.state_dict(copy=False),
            "waiting": self.waiting,
            "stored": self.stored,
            "raw": self.raw,
        }
        return state | {"frames": self.frames.state_dict()} if self.frames else state

    def load_state_dict(self, state: State) -> None:
        self.buffer.load_state_dict(state["buffer"])
        self.waiting, self.stored, self.raw = state["waiting"], state["stored"], state["raw"]
        if self.frames:
            self.frames.load_state_dict(state["frames"])


def _with_valid(steps: Batch) -> Batch:
    return steps if "valid" in steps else steps | {"valid": np.ones(steps["reward"].shape, bool)}


def cut_before_gaps(steps: Batch) -> Batch:
    """Mark a step as truncated if the next one is not "valid"."""
    if steps["valid"].all():
        return dict(steps)
    truncated = steps["truncated"].copy()
    truncated[:-1] |= ~steps["valid"][1:] & ~steps["terminated"][:-1]
    return steps | {"truncated": truncated}


def n_step_transitions(steps: Batch, n: int, gamma: float) -> Batch:
    """The n-step transition from each step that has at least n - 1 more after it.

    `discount` multiplies the value of `next_obs`. It is 0 after a termination, but not after a time limit.
    """
    count, num_envs = len(steps["obs"]) - n + 1, steps["obs"].shape[1]
    reward, taken = n_step_returns(steps["reward"], steps["terminated"] | steps["truncated"], count, n, gamma)
    last = np.arange(count)[:, None] + taken - 1, np.arange(num_envs)
    return {
        "obs": steps["obs"][:count],
        "action": steps["action"][:count],
        "reward": reward,
        "next_obs": steps["next_obs"][last],
        "discount": (gamma**taken * ~steps["terminated"][last]).astype(np.float32),
    }
