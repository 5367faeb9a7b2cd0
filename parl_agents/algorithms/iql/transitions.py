"""A dataset's transitions. They refer to observations by step index, so that none is stored twice."""

import hashlib
from typing import Any

import numpy as np

from parl_agents.algorithms.iql.config import Config
from parl_agents.data.episodes import Episodes
from parl_agents.data.source import FLAGS, TEXT
from parl_agents.errors import InputError
from parl_agents.imitation.demonstrations import Demonstrations
from parl_agents.types import Batch, State

TYPICAL_RETURN = 3  # rewards are scaled to give returns of this size, which a new network can soon reach


def read_outcomes(episodes: Episodes, config: Config) -> list[Batch]:
    """Each episode's rewards and flags."""
    _ = episodes.lengths  # first, because the fields are final only once every episode has been seen
    fields = episodes.fields
    if "reward" not in fields or fields["reward"].dtype == TEXT:
        raise InputError(
            f"iql learns from rewards, and the dataset has none; it has {', '.join(fields)}. Name them with "
            "data convert --rename, or imitate with --algo bc"
        )
    flags = [name for name in FLAGS if name in fields]
    if config.endings is None and not {"terminated", "truncated"} & {*flags}:
        has = "only 'done', which may be either" if flags else "no flags"
        raise InputError(
            f"iql must know whether an episode ends because the task is over or because time is up, and the "
            f"dataset has {has}. Say which with --endings terminated or --endings truncated"
        )
    outcomes = [episodes.read(index, ["reward", *flags]) for index in range(len(episodes))]
    for index, outcome in enumerate(outcomes):
        if not np.isfinite(outcome["reward"]).all():
            raise InputError(
                f"'reward' holds NaN or infinity in episode {episodes.number(index)}; mend or exclude it"
            )
        if config.endings:
            is_last = np.arange(len(outcome["reward"])) == len(outcome["reward"]) - 1
            ends = np.any([outcome.pop(name).ravel() for name in flags] or [is_last], axis=0)
            outcome[config.endings] = ends
    return outcomes


class TransitionDataset:
    """Samples n-step transitions with scaled rewards. Its state is a hash, by which resuming checks them."""

    def __init__(self, outcomes: list[Batch], demonstrations: Demonstrations, config: Config) -> None:
        self._demonstrations = demonstrations
        windows = demonstrations.windows
        self._next = "next_" if any(name.startswith("next_") for name in windows.fields) else ""
        starts = np.cumsum([0, *(len(outcome["reward"]) for outcome in outcomes)])
        used = []  # the training episodes, with step indices in place of observations
        for index in windows.episode_indices:
            steps = np.arange(starts[index], starts[index + 1])
            used.append(outcomes[index] | {"obs": steps} | ({"next_obs": steps} if self._next else {}))
        self._rows = rows = Episodes(used).transitions(config.n_step, config.gamma)
        if not len(rows["obs"]):
            raise InputError(
                "no step of the dataset says where it led: its episodes have one step, and no next_obs"
            )
        if np.ptp(rows["reward"]) == 0 and not (rows["reward"].any() and rows["terminated"].any()):
            raise InputError(
                f"every reward is {outcomes[0]['reward'].flat[0]:g} and nothing else tells "
                "episodes apart, so iql has nothing to prefer; imitate with --algo bc"
            )
        rows["reward"] = rows["reward"] * (TYPICAL_RETURN / _return_size(used, config.gamma))

    def sample(self, batch_size: int, rng: np.random.Generator) -> dict[str, Any]:
        chosen = rng.integers(len(self._rows["obs"]), size=batch_size)
        now, later = (self._rows[name][chosen, None] for name in ("obs", "next_obs"))
        return {
            **self._demonstrations.batch(now, rng),
            **{name: self._rows[name][chosen] for name in ("reward", "discount")},
            "next": self._demonstrations.observed(later, rng, self._next),
        }

    def state_dict(self) -> State:
        numbers = np.concatenate([self._rows["reward"], self._rows["discount"]], dtype=np.float32)
        return {"fingerprint": hashlib.sha256(numbers.tobytes()).hexdigest()}

    def load_state_dict(self, state: State) -> None:
        if state != self.state_dict():
            raise InputError("these are not the rewards and endings that the run began with; start a new run")


def _return_size(episodes: list[Batch], gamma: float) -> float:
    """The root mean square of the discounted returns, from every step."""
    from scipy.signal import lfilter

    returns = [
        lfilter([1], [1, -gamma], episode["reward"].ravel()[::-1].astype(float)) for episode in episodes
    ]
    return float(np.sqrt(np.mean(np.square(np.concatenate(returns)))))
