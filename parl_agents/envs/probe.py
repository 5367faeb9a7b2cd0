"""A few random steps before training, to learn how the environment behaves and what would spoil a run."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from parl_agents.envs import goals
from parl_agents.envs.actions import first_option, option_counts
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.multi_agent.payoffs import probed_roster
from parl_agents.envs.outcomes import digest
from parl_agents.envs.spaces import Spaces
from parl_agents.envs.vector.base import Step, Traits, VecEnv, rollout
from parl_agents.errors import EnvCrash, EnvFault, InputError
from parl_agents.transforms.images import is_image
from parl_agents.types import Fields, Row

SHORT_STEPS, LONG_STEPS = 16, 128
MOST_ROWS = 500
TRIAL_GOALS = 11
FIRST_SEED = 900_000  # apart from the seeds of training and evaluation
# With no time limit, a random episode that ends by itself within this range shows that episodes are long.
LONG_EPISODE, LONGEST_EPISODE = 1000, 120_000
LONG_STEP_CAP = 1_000_000
TWIN_EPISODES = 3  # on which an id's ordinary and vector forms must agree
TWIN_STEPS = 1000  # within which each of those must end
SEEDING = "Call super().reset(seed=seed) and draw only from self.np_random"
SEEDING_OF_AGENTS = "In reset, make np.random.default_rng(seed), and draw only from that"


@dataclass
class Sample:
    """What random steps have shown.

    `seen` has a row of each field's values for each step. For an image, or after many steps, the rows are
    reduced to their minimum and maximum.
    """

    seen: dict[str, list[np.ndarray]] = field(default_factory=dict)
    rewards: list[float] = field(default_factory=list)
    trace: np.ndarray | None = None  # a digest of the first steps, if they can be repeated
    episodes: int = 0  # that ended
    traits: Traits = field(default_factory=Traits)
    problems: list[str] = field(default_factory=list)

    def add(self, spaces: Spaces, obs: Fields, reward: float | None) -> None:
        if reward is not None:
            self.rewards.append(reward)
        for name, space in spaces.fields.items():
            rows = self.seen.setdefault(name, [])
            rows.append(obs[name][0])
            if len(rows) > (2 if is_image(space) else MOST_ROWS):
                rows[:] = np.min(rows, axis=0), np.max(rows, axis=0)


def normalizer_problem(traits: Traits) -> str:
    return (
        f"{' and '.join(traits.normalizers)}, inside the environment, keeps statistics that a checkpoint "
        "cannot hold, so an evaluation or a loaded policy would get other values than training did. Take it "
        "out, and use --wrap ObsNorm or --wrap RewardNorm"
    )


def probe(factory: EnvFactory, long: bool = False) -> Sample:
    """Take random steps, and set the factory's attributes from them. A `long` sample can choose a scale."""
    sample = Sample()
    failures = len(factory.errors.spent)
    with one_env(factory) as envs:
        first, start = _play(factory, envs, FIRST_SEED, SHORT_STEPS, sample)
        factory.masked = "mask" in envs.obs
        second, other_start = _play(factory, envs, FIRST_SEED + 1, SHORT_STEPS, sample)
        if long:  # six more initial states, then one longer rollout
            for number, steps in enumerate([1] * 6 + [LONG_STEPS]):
                _play(factory, envs, FIRST_SEED + 2 + number, steps, sample)
        factory.repeats = np.array_equal(first, _play(factory, envs, FIRST_SEED, SHORT_STEPS, Sample())[0])
        sample.traits = envs.traits()
        factory.goal_problem = factory.goal_problem or _goal_problem(envs, sample.traits)
        if factory.roster:
            envs.reset([FIRST_SEED])
            factory.roster = probed_roster(
                factory.roster, envs, random_rollout(envs, np.random.default_rng(0))
            )
    factory.uses_shared_generators = sample.traits.uses_shared_generators
    sample.trace = np.concatenate([first, second]) if factory.repeats else None
    if not (factory.repeats or factory.fixed_size or factory.is_vector):
        factory.takes_turns = _who_takes_turns(factory)
    if not (factory.has_limit or sample.episodes) and _has_long_episodes(factory):
        factory.step_cap = LONG_STEP_CAP
    factory.vector_twin = _vector_twin(factory)
    seeding = SEEDING_OF_AGENTS if factory.roster else SEEDING
    if sample.traits.normalizers:
        sample.problems.append(normalizer_problem(sample.traits))
    elif factory.takes_turns:
        sample.problems.append(
            "it goes through a list of episodes, whatever the seed. Its copies share that list out by extra "
            "resets, and a resume begins it anew. To spare both, choose each episode with self.np_random"
        )
    elif not (factory.repeats or len(factory.errors.spent) > failures):
        sample.problems.append(
            "the same seed does not repeat an episode, so runs and resumes will not repeat either. "
            f"{seeding}. State that lasts between episodes is not saved, and each copy starts it anew; for a "
            "normaliser, use --wrap ObsNorm"
        )
    elif np.array_equal(first, second) and set(start.random_states) & set(other_start.random_states):
        sample.problems.append(
            "reset seeds its generator with a constant, so all copies play the same episode every time. "
            + seeding
        )
    return sample


def random_rollout(envs: VecEnv, rng: np.random.Generator, episodes: int | None = None) -> Iterator[Step]:
    steps = rollout(envs, lambda obs: envs.actions.random(rng, envs.size, obs.get("mask")), episodes)
    return (step for _, _, step in steps)


def first_row(envs: VecEnv, rng: np.random.Generator) -> Iterator[tuple[Fields, float | None, Row | None]]:
    """Step at random without end, and yield the first environment's observation, reward and ended episode.

    The reward is None for an observation that follows a reset.
    """
    yield envs.obs, None, None
    for step in random_rollout(envs, rng):
        if step.valid[0]:
            yield step.final_obs, float(step.reward[0]), step.episodes.get(0)
        has_restarted = step.obs is not step.final_obs and (step.terminated[0] or step.truncated[0])
        if not step.valid[0] or has_restarted:
            yield step.obs, None, None


def value_problems(spaces: Spaces, sample: Sample) -> list[str]:
    problems = []
    for name, space in spaces.fields.items():
        values = np.array(sample.seen[name], np.float64)
        low, high = _bounds(space)
        slack = 1e-5 * np.maximum(abs(values), 1) * isinstance(space, Box)
        outside = values[(values < low - slack) | (values > high + slack)]
        if outside.size:
            problems.append(
                f"the environment's {name} holds {outside[0]:g}, which is outside its declared space, "
                f"{space}. Mend the observation, or widen observation_space"
            )
        spread = np.ptp(values, axis=0)
        size = abs(values).max(axis=0)
        if ((size > 1e4) & (spread > 1e-12 * size) & (spread < 1e-6 * size)).any():
            problems.append(
                f"the environment's {name} varies too little for its size, as a timestamp does, and a "
                "network's float32 loses the changes. Subtract the constant part in the environment"
            )
    return problems


def side_by_side(envs: VecEnv, seeds: list[int], steps: int = SHORT_STEPS) -> np.ndarray:
    """Give every row the same random actions for one episode. Return each step's digest, as [row, ...]."""
    rng = np.random.default_rng(0)
    digests = []

    def act(obs: Fields) -> Any:
        allowed = obs["mask"][:1] if "mask" in obs else None
        one = envs.actions.named(envs.actions.random(rng, 1, allowed))
        same = {name: values.repeat(envs.size, axis=0) for name, values in one.items()}
        return same.get("action", same)

    obs, reward = envs.reset(seeds), np.zeros(envs.size)
    playing = (step for _, _, step in islice(rollout(envs, act, len(seeds)), steps))
    while True:
        digests.append([_digest(obs, reward[row], row) for row in range(len(seeds))])
        masks_differ = "mask" in obs and (obs["mask"] != obs["mask"][0]).any()
        step = None if masks_differ else next(playing, None)
        if step is None:
            return np.array(digests).swapaxes(0, 1)
        obs, reward = step.final_obs, step.reward


def one_env(factory: EnvFactory, training: bool = True) -> AbstractContextManager[VecEnv]:
    """Open one environment. It is in this process, unless the run has to survive its failures or hangs."""
    here = copy.copy(factory)
    here.workers = factory.workers if factory.errors.limit or factory.timeout else 0
    return closing(here.make(1, training))


def _play(
    factory: EnvFactory, envs: VecEnv, seed: int, steps: int, sample: Sample
) -> tuple[np.ndarray, Traits]:
    """A digest of each step, and the traits just after the reset."""
    envs.reset([seed])
    digests = []
    start = envs.traits() if steps == SHORT_STEPS else Traits()
    rng = np.random.default_rng(0 if steps == SHORT_STEPS else seed)
    for obs, reward, episode in islice(first_row(envs, rng), steps + 1):
        sample.add(factory.spaces, obs, reward)
        sample.episodes += bool(episode)
        digests.append(_digest({name: obs[name] for name in factory.spaces.fields}, reward or 0))
    return np.array(digests), start


def _digest(obs: Fields, reward: float, row: int = 0) -> list[float]:
    return [reward, *(digest(obs[name][row]) for name in sorted(obs))]


def _goal_problem(envs: VecEnv, traits: Traits) -> str | None:
    if traits.rewards_differ:
        return "a wrapper changes the rewards that its compute_reward gives"
    pairs = [envs.obs[name][:1].repeat(TRIAL_GOALS, axis=0) for name in (goals.ACHIEVED, goals.DESIRED)]
    try:
        envs.call(goals.outcomes, *pairs, {})
    except EnvFault as error:
        return f"its {error}"
    return None


def _who_takes_turns(factory: EnvFactory) -> str | None:
    """Detect an environment that ignores the seed and goes through a list of episodes.

    Return "copy" or "process", for what keeps the position in that list, or else None.
    """
    with one_env(factory, training=False) as envs:
        first, second = (side_by_side(envs, [FIRST_SEED]) for _ in range(2))
    with one_env(factory, training=False) as envs:
        envs.reset([FIRST_SEED])
        if not np.array_equal(first, second) and np.array_equal(second, side_by_side(envs, [FIRST_SEED])):
            return "copy"
    if factory.workers > 1 and not np.array_equal(first, second):
        with closing(factory.make(2, training=False)) as envs:
            return "process" if np.array_equal(*side_by_side(envs, [FIRST_SEED] * 2)) else None
    return None


def _has_long_episodes(factory: EnvFactory) -> bool:
    unlimited = copy.copy(factory)
    unlimited.step_cap = LONGEST_EPISODE
    with one_env(unlimited, training=False) as envs:
        seed = FIRST_SEED
        episodes = dict[int, Row]()
        while not episodes:  # again only if the simulator has failed
            seed += 1
            envs.reset([seed])
            for step in random_rollout(envs, np.random.default_rng(0), episodes=1):
                episodes = step.episodes
    return LONG_EPISODE < episodes[0]["episode_length"] < LONGEST_EPISODE


def _vector_twin(factory: EnvFactory) -> EnvFactory | None:
    """Return the id's vector form, if the same seeds give the same episodes as in the ordinary form."""
    has_extras = (
        factory.wrappers or factory.masked or factory.workers or factory.shared or factory.errors.limit
    )
    if has_extras or factory.is_vector or not getattr(factory.spec, "vector_entry_point", None):
        return None
    try:
        twin = factory.vector_form()
        if twin.spaces.describe() != factory.spaces.describe() or twin.fixed_size:
            return None
        (ours, our_episodes), (theirs, their_episodes) = map(_first_episodes, (factory, twin))
    except (InputError, EnvCrash):  # such as for an argument that only the ordinary form takes
        return None
    is_same = (
        len(our_episodes) == TWIN_EPISODES and our_episodes == their_episodes and ours.shape == theirs.shape
    )
    return twin if is_same and np.allclose(ours, theirs, rtol=1e-4, atol=1e-6) else None


def _first_episodes(factory: EnvFactory) -> tuple[np.ndarray, list[Row]]:
    digests = []
    episodes = list[Row]()
    with one_env(factory) as envs:
        for seed in range(FIRST_SEED, FIRST_SEED + TWIN_EPISODES):
            digests.append(_digest(envs.reset([seed]), 0))
            for step in islice(random_rollout(envs, np.random.default_rng(seed), episodes=1), TWIN_STEPS):
                digests.append(_digest(step.final_obs, step.reward[0] + 2 * step.terminated[0]))
                episodes += step.episodes.values()
    return np.array(digests), episodes


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, Box):
        return space.low, space.high
    counts = np.reshape(option_counts(space), space.shape)
    return first_option(space), first_option(space) + counts - 1
