"""From episodes to batches: n-step transitions for offline RL, and a shuffled stream of steps."""

from collections.abc import Callable, Iterator

import numpy as np

from parl_agents.config import COUNT, FRACTION
from parl_agents.data.source import FLAGS, TEXT, Readable, within
from parl_agents.data.specs import spec_bytes
from parl_agents.errors import InputError
from parl_agents.types import Batch

BUFFER_BYTES = 256 << 20
PIECES_IN_BUFFER = 64  # at least, so that a batch mixes many episodes however long they are

Piece = Callable[[int, int, int], Batch]  # episode, start, stop


def n_step_returns(
    reward: np.ndarray, is_last: np.ndarray, count: int, n: int, gamma: float
) -> tuple[np.ndarray, np.ndarray]:
    """The n-step return from each of the first `count` steps, and the number of rewards in each.

    Time is the first axis. A sum stops early after a step for which `is_last` is true.
    """
    total = reward[:count].copy()
    taken, goes_on = np.ones(total.shape, np.int64), np.ones(total.shape, bool)
    for ahead in range(1, min(n, len(reward))):
        rows = min(count, len(reward) - ahead)
        goes_on = goes_on[:rows] & ~is_last[ahead - 1 : ahead - 1 + rows]
        if not np.count_nonzero(goes_on):
            break
        total[:rows] += np.where(goes_on, gamma**ahead * reward[ahead : ahead + rows], 0)
        taken[:rows] += goes_on
    return total, taken


class Transitions:
    """Makes the n-step transitions that begin in a range of one episode's steps."""

    def __init__(self, episodes: Readable, n_step: int, gamma: float) -> None:
        self._episodes = episodes
        self._n_step, self._gamma = COUNT.check("n_step", n_step), FRACTION.check("gamma", gamma)
        self._lengths, fields = episodes.lengths, episodes.fields
        self._observed = [name for name in fields if within(name, "obs")]
        if not self._observed or "reward" not in fields:
            raise InputError(
                f"transitions need 'obs' and 'reward', and the fields are {', '.join(fields)}; "
                "name them with load(path, rename={OLD: NEW}), or add them with map"
            )
        for name in {"reward", *FLAGS} & fields.keys():
            if fields[name].dtype == TEXT or np.prod(fields[name].shape) != 1:
                raise InputError(f"{name!r} must be one number a step, not {fields[name]}")
        self._has_final = all(f"next_{name}" in fields for name in self._observed)

    def __call__(self, index: int, start: int, stop: int) -> Batch:
        # One step more than the last window covers, for the observation that it reaches.
        steps = self._episodes.read(index, steps=slice(start, stop + self._n_step))
        rewards = steps["reward"].ravel()
        terminated, truncated = self._endings(steps, index)
        is_last = np.arange(len(rewards)) == len(rewards) - 1
        truncated |= is_last & ~terminated & (start + len(rewards) == self._lengths[index])
        ends = terminated | truncated | is_last

        # Without next_obs, a truncated step has no known successor, so transitions end one step before it.
        unknown = ends & ~terminated & (not self._has_final)
        before_unknown = np.append(unknown[1:], False) & ~ends
        first = np.flatnonzero(~unknown[: stop - start])
        count = min(stop - start, len(rewards))
        sums, taken = n_step_returns(
            rewards.astype(float), ends | before_unknown, count, self._n_step, self._gamma
        )
        total, last = sums[first], first + taken[first] - 1

        batch = {
            name: values[last if name.startswith("next_") else first]
            for name, values in steps.items()
            if name != "done"
        }
        if not self._has_final:  # after a termination the discount is 0, so any observation serves
            batch |= {f"next_{name}": steps[name][last + ~terminated[last]] for name in self._observed}
        dtype = np.result_type(rewards.dtype, np.float32)
        return batch | {
            "reward": total.astype(dtype),
            "terminated": terminated[last],
            "truncated": (truncated[last] | before_unknown[last] & truncated[last + before_unknown[last]]),
            "discount": np.where(terminated[last], 0, self._gamma ** (last - first + 1.0)).astype(dtype),
        }

    def _endings(self, steps: Batch, index: int) -> tuple[np.ndarray, np.ndarray]:
        unset = np.zeros(len(steps["reward"]))
        terminated, truncated, done = (steps.get(name, unset).ravel() != 0 for name in FLAGS)
        if "terminated" in steps:
            return terminated, truncated | done & ~terminated
        if "truncated" not in steps and done.any():
            raise InputError(
                f"episode {index} ends with 'done', which may be a termination or a time limit, and the two "
                "are learnt from differently. Say which: load(path, rename={'done': 'terminated'}), or "
                "{'done': 'truncated'}"
            )
        return done & ~truncated, truncated


def all_transitions(episodes: Readable, n_step: int, gamma: float) -> Batch:
    if not len(episodes):
        raise InputError("there are no episodes to take transitions from")
    piece = Transitions(episodes, n_step, gamma)
    parts = [piece(index, 0, length) for index, length in enumerate(episodes.lengths.tolist())]
    # A field at a time, so that the pieces are freed as the whole grows.
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def shuffled(
    episodes: Readable, piece: Piece, size: int, seed: int | None, buffer_bytes: int
) -> Iterator[Batch]:
    """Yield every row once. Pieces of episodes are read in random order, and mixed in a buffer."""
    random, lengths = np.random.default_rng(seed), episodes.lengths
    capacity = max(size, buffer_bytes // max(1, spec_bytes(episodes.fields)))
    run = max(1, capacity // PIECES_IN_BUFFER)
    firsts = np.concatenate([[0], np.cumsum(-(-lengths // run))])  # the number of each episode's first piece
    held: list[Batch] = []
    rows = 0
    for left, number in zip(range(firsts[-1])[::-1], random.permutation(firsts[-1]), strict=True):
        index = int(np.searchsorted(firsts, number, "right")) - 1
        start = int(number - firsts[index]) * run
        held.append(piece(index, start, min(start + run, int(lengths[index]))))
        rows += len(next(iter(held[-1].values())))
        if rows >= capacity or not left:
            buffer = {name: np.concatenate([part.pop(name) for part in held]) for name in list(held[0])}
            order = random.permutation(rows)
            given = rows - rows % size if left else rows
            for at in range(0, given, size):
                yield {name: values[order[at : at + size]] for name, values in buffer.items()}
            held, rows = [{name: values[order[given:]] for name, values in buffer.items()}], rows - given
            del buffer
