"""On a line: an observation is [achieved, desired], and a step pays 0 at its goal and -1 elsewhere."""

import numpy as np
import pytest

from parl_agents.data.replay.hindsight import Hindsight


def outcomes(achieved, desired):
    return (achieved == desired)[:, 0] - 1.0, None


def declaring(achieved, desired):
    return outcomes(achieved, desired)[0], (achieved == desired)[:, 0]


def make(n_step=1, outcomes=outcomes):
    return Hindsight(slice(0, 1), slice(1, 2), outcomes, copies=60, n_step=n_step, gamma=0.5, seed=0)


def walk(places, goal=9, end="truncated", cost=0.0):
    obs = np.float32([[[place, goal]] for place in places])
    steps = {"obs": obs[:-1], "next_obs": obs[1:], "action": np.arange(len(places) - 1)[:, None]}
    steps["reward"] = (obs[1:, :, 0] == goal) - 1 - cost
    steps |= {name: np.zeros((len(places) - 1, 1), bool) for name in ("terminated", "truncated")}
    if end:
        steps[end][-1] = True
    return steps


def relabelled(hindsight, steps):
    """The distinct ones, as (place, goal, reward, next place, discount)."""
    found = set()
    for batch in hindsight.relabel(steps):
        np.testing.assert_array_equal(batch["obs"][:, 1], batch["next_obs"][:, 1])
        columns = *batch["obs"].T, batch["reward"], batch["next_obs"][:, 0], batch["discount"]
        found |= set(zip(*(column.tolist() for column in columns), strict=True))
    return found


def test_goals_are_the_next_achieved_ones_from_the_step_on():
    expected = {(0, 1, 0, 1, 0.5), (0, 2, -1, 1, 0.5), (1, 2, 0, 2, 0.5)}
    assert relabelled(make(), walk([0, 1, 2])) == expected


def test_returns_are_summed_under_the_new_goal_and_stop_at_it():
    from_start = {row for row in relabelled(make(2, declaring), walk([0, 1, 2, 3])) if row[0] == 0}
    assert from_start == {(0, 1, 0, 1, 0), (0, 2, -1, 2, 0), (0, 3, -1.5, 2, 0.25)}


def test_a_return_ends_where_its_goal_is_first_reached():
    assert (0, 1, 0, 1, 0) in (found := relabelled(make(3, declaring), walk([0, 1, 2, 1])))
    assert {row[2:] for row in found if row[:2] == (0, 1)} == {(0, 1, 0)}


def test_a_real_success_ends_nothing_under_another_goal_and_shows_that_successes_do():
    steps = walk([0, 1, 2], goal=2, end="terminated")
    assert relabelled(make(), steps) == {(0, 1, 0, 1, 0), (0, 2, -1, 1, 0.5), (1, 2, 0, 2, 0)}


def test_a_crash_and_a_cost_stay_under_every_goal():
    steps = walk([0, 1, 2], end="terminated", cost=0.25)
    assert relabelled(make(), steps) == {(0, 1, -0.25, 1, 0.5), (0, 2, -1.25, 1, 0.5), (1, 2, -0.25, 2, 0)}


def test_a_reward_that_ignores_its_goals_gives_no_copies():
    assert not relabelled(make(1, lambda achieved, desired: (np.zeros(len(achieved)), None)), walk([0, 1, 2]))


@pytest.mark.parametrize("cut", ["gap", "new environment"])
def test_no_goal_comes_from_beyond_a_cut(cut):
    hindsight, later = make(), walk([1, 1, 6] if cut == "gap" else [5, 6])
    assert not relabelled(hindsight, walk([0, 1], end=None))
    later["valid"] = (later["next_obs"] != later["obs"]).any(axis=2)
    assert {row[:2] for row in relabelled(hindsight, later)} == {(0, 1), (1 if cut == "gap" else 5, 6)}


def test_an_unfinished_episode_is_saved():
    first, restored = make(), make()
    relabelled(first, walk([0, 1], end=None))
    restored.load_state_dict(first.state_dict())
    assert relabelled(restored, walk([1, 2])) == relabelled(make(), walk([0, 1, 2]))
