import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.wrappers.utils import RunningMeanStd as GymnasiumStats

from parl_agents.envs.wrappers import ClipReward, ObsNorm, RewardNorm, RunningMeanStd
from parl_agents.errors import InputError
from parl_agents.transforms.normalization import Standardize
from parl_agents.transforms.rewards import ReturnScale
from tests.toys.scripted import Noise


def far_from_zero():
    return Noise(Box(-np.inf, np.inf, (3,), np.float64), lambda rng: rng.normal([100, -5, 7], [1e-3, 20, 0]))


def play(env, steps):
    """Yield each step's result, through as many episodes as that takes."""
    env.reset(seed=0)
    for _ in range(steps):
        result = env.step(0)
        yield result
        if result[3]:
            env.reset()


@pytest.mark.parametrize("seed", range(5))
def test_moments_match_gymnasium_and_without_a_prior_numpy(seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(1e4, 0.5, (200, 2, 3)).astype(np.float32)
    ours, bare = RunningMeanStd(shape=(2, 3)), RunningMeanStd(0, (2, 3))
    theirs = GymnasiumStats(shape=(2, 3))
    for batch in np.split(data, np.sort(rng.integers(200, size=30))):
        ours.update(batch)
        bare.update(batch)
        if len(batch):
            theirs.update(batch.astype(np.float64))
    np.testing.assert_allclose([ours.mean, ours.var], [theirs.mean, theirs.var], rtol=1e-10)
    exact = data.astype(np.float64)
    np.testing.assert_allclose([bare.mean, bare.std], [exact.mean(0), exact.std(0)], rtol=1e-10)
    assert (ours.count, bare.count) == (pytest.approx(200.0001), 200)


def test_samples_added_one_at_a_time():
    stats = RunningMeanStd(epsilon=0)
    for value in 4, 1, 7:
        stats.update([value])
    assert [stats.mean, stats.var, stats.low, stats.high] == pytest.approx([4, 6, 1, 7])


def test_merge_by_hand():
    stats = RunningMeanStd(epsilon=0)
    stats.merge(5, 5, 0)
    stats.update([1, 3])
    stats.merge(mean=8, var=0, count=1)
    assert (stats.mean, stats.var, stats.count) == (pytest.approx(4), pytest.approx(26 / 3), 3)


@pytest.mark.parametrize("batch", [[1.0, 2.0], [[1.0]], [[np.nan, 0]], [[np.inf, 0], [1, 0]], 3.0])
def test_a_bad_batch_is_refused_and_changes_nothing(batch):
    stats = RunningMeanStd(shape=(2,))
    with pytest.raises(InputError):
        stats.update(batch)
    assert (stats.mean.tolist(), stats.var.tolist(), stats.count) == ([0, 0], [1, 1], 1e-4)


@pytest.mark.parametrize("epsilon", [0, 1e-4])
def test_the_functions_warm_up_take_batches_and_do_not_update(epsilon):
    stats = RunningMeanStd(epsilon)
    stats.merge(0, 4, 30)
    values = np.array([1.0, 100, -100])
    assert (
        Standardize(stats).apply(values).tolist()
        == ReturnScale(0.9, stats).apply(values).tolist()
        == [1, 100, -100]
    )
    stats.merge(0, 4, 1)
    np.testing.assert_allclose(Standardize(stats).apply(values), [0.5, 3, -3], rtol=1e-5)
    np.testing.assert_allclose(ReturnScale(0.9, stats).apply(values), [0.5, 50, -50], rtol=1e-5)
    assert int(stats.count) == 31


def test_obs_norm_is_per_feature_across_episodes_and_resolves_a_small_spread():
    env, seen = ObsNorm(far_from_zero()), []
    for obs, *_ in play(env, 100):
        seen.append(raw := env.unwrapped.obs)
        expected = raw
        if len(seen) > 30:
            expected = np.clip((raw - np.mean(seen, 0)) / np.maximum(np.std(seen, 0), 1e-8), -3, 3)
        np.testing.assert_allclose(obs, expected, rtol=1e-6, atol=1e-6)
        assert obs.dtype == np.float32 and obs in env.observation_space


def test_reward_norm_divides_by_the_std_of_each_episode_s_discounted_return():
    env, returns, running = RewardNorm(far_from_zero(), 0.9), [], 0
    for _, reward, _, truncated, _ in play(env, 100):
        raw = env.unwrapped.reward
        returns.append(0.9 * running + raw)
        running = 0 if truncated else returns[-1]
        assert reward == pytest.approx(raw / np.std(returns) if len(returns) > 30 else raw, rel=1e-5)


@pytest.mark.parametrize(("wrapper", "part"), [(ObsNorm, 0), (RewardNorm, 1)])
def test_shared_statistics_are_used_at_once_and_can_be_frozen(wrapper, part):
    training = wrapper(far_from_zero())
    list(play(training, 50))
    evaluation = wrapper(far_from_zero(), stats=training.stats, frozen=True)
    (first,), (again,), (raw,) = play(evaluation, 1), play(evaluation, 1), play(far_from_zero(), 1)
    assert np.all(first[part] == again[part]) and np.all(first[part] != raw[part])
    assert int(training.stats.count) == 50
    evaluation.frozen = False
    evaluation.step(0)
    assert int(training.stats.count) == 51


def test_clip_reward_is_the_sign():
    env = ClipReward(gym.make("CartPole-v1"))
    assert [env.reward(reward) for reward in (-7, -0.01, 0, np.float32(0.2), 30)] == [-1, -1, 0, 1, 1]
