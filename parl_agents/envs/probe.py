"""A few random steps before training: what the environment shows, and what would spoil a run."""

import functools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from parl_agents.data.images import is_image
from parl_agents.envs import insides
from parl_agents.envs.actions import first_option, option_counts
from parl_agents.envs.masks import offered_mask
from parl_agents.envs.pool import EnvPool
from parl_agents.envs.spaces import Fields
from parl_agents.envs.task import Task

SHORT_STEPS, LONG_STEPS = 16, 128
MOST_ROWS = 500
FIRST_SEED = 900_000  # neither evaluation's nor training's


@dataclass
class Sample:
    """`seen` has each field's values, a row for each step; of an image or a long play, the extremes."""

    seen: dict[str, list[np.ndarray]] = field(default_factory=dict)
    rewards: list[float] = field(default_factory=list)
    trace: np.ndarray | None = None  # a digest of the first steps, if they can be repeated
    problems: list[str] = field(default_factory=list)  # of seeds and lasting state


def probe(task: Task, pool: EnvPool, long: bool) -> Sample:
    """Play in a pool of one lane. A `long` sample is enough to judge the scale of observations by."""
    sample, shared = Sample(), _shared_generators()
    first, start = _play(task, pool, FIRST_SEED, SHORT_STEPS, sample)
    second, other_start = _play(task, pool, FIRST_SEED + 1, SHORT_STEPS, sample)
    for number, steps in enumerate([1] * 6 + [LONG_STEPS] if long else []):
        _play(task, pool, FIRST_SEED + 2 + number, steps, sample)
    repeats = np.array_equal(first, _play(task, pool, FIRST_SEED, SHORT_STEPS, Sample())[0])
    sample.trace = np.concatenate([first, second]) if repeats else None

    keepers = insides.running_statistics(pool.envs[0])
    if keepers:
        sample.problems.append(
            f"{' and '.join(keepers)}, inside the environment, keeps statistics that a checkpoint cannot "
            "hold, so an evaluation or a loaded policy would get other values than training did. Take it "
            "out, and use --wrap ObsNorm or --wrap RewardNorm"
        )
    elif not repeats:
        sample.problems.append(
            "the same seed does not repeat an episode, so runs and resumes will not repeat either. Call "
            "super().reset(seed=seed) and draw only from self.np_random. State that lasts between episodes "
            "is not saved, and each copy starts it anew; for a normaliser, use --wrap ObsNorm"
        )
    elif np.array_equal(first, second) and any(
        _same(state, other_start.get(name)) and not _same(state, shared.get(name))
        for name, state in start.items()
    ):
        sample.problems.append(
            "reset seeds its generator with a constant, so all copies play the same episode every time. Call "
            "super().reset(seed=seed) and draw from self.np_random"
        )
    elif unseeded := _unseeded_generators(task, pool):
        sample.problems.append(
            f"reset(seed) does not seed the environment's {unseeded}, so by itself it does not repeat a "
            "seed, and its copies can all play the same episodes. Runs seed it for you; to mend it, call "
            "super().reset(seed=seed) and draw from self.np_random"
        )
    return sample


def offers_mask(pool: EnvPool) -> bool:
    env = pool.envs[0]
    return bool(pool.actions.counts) and offered_mask(env, *env.reset(seed=FIRST_SEED)) is not None


def random_steps(pool: EnvPool, seed: int, rng: np.random.Generator) -> Iterator[tuple[Fields, float | None]]:
    """Each observation without end, with the reward that came with it, or None after a reset."""
    obs = pool.reset([seed])
    yield obs, None
    while True:
        action = pool.actions.random(rng, obs["mask"][0] if "mask" in obs else None)
        obs, reward, terminated, truncated = pool.step(action)
        yield obs, float(reward[0])
        if terminated[0] or truncated[0]:
            obs = pool.restart([0])
            yield obs, None


def add_step(task: Task, sample: Sample, obs: Fields, reward: float | None) -> None:
    sample.rewards += [] if reward is None else [reward]
    for name, space in task.spaces.fields.items():
        rows = sample.seen.setdefault(name, [])
        rows.append(obs[name][0])
        if len(rows) > (2 if is_image(space) else MOST_ROWS):
            rows[:] = np.min(rows, axis=0), np.max(rows, axis=0)


def value_problems(task: Task, sample: Sample) -> list[str]:
    problems = []
    for name, space in task.spaces.fields.items():
        values = np.array(sample.seen[name], np.float64)
        low, high = _bounds(space)
        slack = 1e-5 * np.maximum(abs(values), 1) * isinstance(space, Box)
        if (outside := values[(values < low - slack) | (values > high + slack)]).size:
            problems.append(
                f"the environment's {name} holds {outside[0]:g}, which is outside its declared space, "
                f"{space}. Mend the observation, or widen observation_space"
            )
        spread, size = np.ptp(values, axis=0), abs(values).max(axis=0)
        if ((size > 1e4) & (spread > 1e-12 * size) & (spread < 1e-6 * size)).any():
            problems.append(
                f"the environment's {name} varies too little for its size, as a timestamp does, and a "
                "network's float32 loses the changes. Subtract the constant part in the environment"
            )
    return problems


def digest(values: np.ndarray) -> float:
    """One number for an observation. Unlike a hash, it changes little when the values do."""
    return float(values.ravel() @ _weights(values.size))


@functools.cache
def _weights(size: int) -> np.ndarray:
    return 2 + np.cos(np.arange(size))


def _play(
    task: Task, pool: EnvPool, seed: int, steps: int, sample: Sample
) -> tuple[np.ndarray, dict[str, Any]]:
    """A digest of each step, and the state in which the reset left each generator."""
    digests, start = list[list[float]](), dict[str, Any]()
    rng = np.random.default_rng(0 if steps == SHORT_STEPS else seed)
    for obs, reward in islice(random_steps(pool, seed, rng), steps + 1):
        if not digests:
            own = insides.at_paths(pool.envs[0], insides.generator_paths(pool.envs[0]))
            start = {path: insides.state_of(generator) for path, generator in own.items()}
            start |= _shared_generators()
        add_step(task, sample, obs, reward)
        digests.append([reward or 0, *(digest(obs[name]) for name in sorted(task.spaces.fields))])
    pool.take_episodes()
    return np.array(digests), start


def _unseeded_generators(task: Task, pool: EnvPool) -> str:
    """The names of those that Monitor seeds, if the environment would not repeat itself without that."""
    monitor = pool.monitors[0]
    paths, monitor.unseeded = monitor.unseeded or [], []
    traces = [_play(task, pool, FIRST_SEED, SHORT_STEPS, Sample())[0] for _ in range(2 if paths else 0)]
    monitor.unseeded = paths
    if not paths or np.array_equal(traces[0], traces[1]):
        return ""
    names = [path.partition(".")[2].lstrip("_") for path in paths]
    return " and ".join([name for name in names if name != "np_random"] or names[:1])


def _shared_generators() -> dict[str, Any]:
    return {"numpy": np.random.get_state(legacy=False), "random": random.getstate()}


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[key], second[key]) for key in first)
    return np.array_equal(first, second) if isinstance(first, np.ndarray) else first == second


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, Box):
        return space.low, space.high
    counts = np.reshape(option_counts(space), space.shape)
    return first_option(space), first_option(space) + counts - 1
