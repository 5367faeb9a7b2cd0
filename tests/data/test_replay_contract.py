"""What every kind of replay does with rollouts, against returns that are summed step by step."""

import numpy as np
import pytest

from parl_agents.data.replay.n_step import NStepReplay
from parl_agents.data.specs import ArraySpec

GAMMA, TIME, NUM_ENVS = 0.5, 24, 3
KINDS = {
    "uniform": ((5,), {}),
    "prioritised": ((5,), {"priority_exponent": 0.6}),
    "frames": ((2, 4, 4), {}),
    "pictures in a row": ((20,), {"pictures": [(slice(4, 20), 16)]}),
}
pytestmark = pytest.mark.parametrize("kind", KINDS)


def make(kind, n_step, capacity=1000):
    shape, options = KINDS[kind]
    spec = {"obs": ArraySpec(shape, "float32"), "action": ArraySpec((), "int64")}
    return NStepReplay(spec, capacity, n_step, GAMMA, seed=0, **options)


def rollout(kind, seed):
    """Each observation is filled with its step's number, which is the action too."""
    rng, shape = np.random.default_rng(seed), KINDS[kind][0]
    numbers = np.arange((TIME + 1) * NUM_ENVS).reshape(-1, NUM_ENVS)
    obs = np.multiply.outer(numbers, np.ones(shape)).astype(np.float32)
    valid = rng.random((TIME, NUM_ENVS)) > 0.2
    terminated, truncated = (rng.random((2, TIME, NUM_ENVS)) < 0.15) & valid
    reward = (rng.integers(1, 9, valid.shape) * valid).astype(np.float32)
    flags = {"terminated": terminated, "truncated": truncated, "valid": valid}
    return {"obs": obs[:-1], "action": numbers[:-1], "reward": reward, "next_obs": obs[1:]} | flags


def add(replay, steps, start, stop, piece=5):
    for at in range(start, stop, piece):
        replay.add({name: values[at : min(at + piece, stop)].copy() for name, values in steps.items()})


def by_hand(steps, n_step):
    transitions = set()
    for start, row in zip(*np.nonzero(steps["valid"][: TIME - n_step + 1]), strict=True):
        total, discount = 0, 1
        for last in range(start, start + n_step):
            total += discount * steps["reward"][last, row]
            discount *= 0 if steps["terminated"][last, row] else GAMMA
            is_before_gap = last + 1 < TIME and not steps["valid"][last + 1, row]
            if not discount or steps["truncated"][last, row] or is_before_gap:
                break
        number = steps["action"][start, row]
        transitions.add((number, number, total, steps["action"][last, row] + NUM_ENVS, discount))
    return transitions


def drawn(replay, size=3000):
    batch = next(replay.batches(size))
    names = "obs", "action", "reward", "next_obs", "discount"
    return list(zip(*(batch[name].reshape(size, -1).mean(axis=1).tolist() for name in names), strict=True))


@pytest.mark.parametrize(("n_step", "piece"), [(1, 5), (3, 1), (3, 5), (4, TIME)])
def test_it_holds_every_valid_step_and_no_return_crosses_a_gap(kind, n_step, piece):
    steps, replay = rollout(kind, seed=n_step), make(kind, n_step)
    add(replay, steps, 0, TIME, piece)
    assert set(drawn(replay)) == by_hand(steps, n_step)
    assert len(replay) == len(by_hand(steps, n_step))


def test_when_it_is_full_the_oldest_go(kind):
    steps, replay = rollout(kind, seed=0), make(kind, 2, capacity=10)
    add(replay, steps, 0, TIME)
    assert set(drawn(replay)) == set(sorted(by_hand(steps, 2))[-10:])


def test_a_restored_one_goes_on_as_the_original_does(kind):
    steps, original, restored = rollout(kind, seed=1), make(kind, 3), make(kind, 3)
    add(original, steps, 0, 11)
    drawn(original)
    restored.load_state_dict(original.state_dict())
    for replay in (original, restored):
        add(replay, steps, 11, TIME)
    assert drawn(restored, 50) == drawn(original, 50)
