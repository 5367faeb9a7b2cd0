import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from parl_agents.envs.actions import Actions
from parl_agents.envs.masks import as_flags
from parl_agents.envs.spaces import Spaces
from tests.toys.problems import Panel


def actions_of(space):
    return Actions(Spaces(Discrete(2), space))


def test_a_row_becomes_each_part_in_its_own_numbers():
    actions = actions_of(Panel.action_space)
    actions.scaling = actions.unit_range()
    (action,) = actions.rows(actions.decode(np.float32([[0, 1, 3, 1, 0, 0.4]])))
    assert Panel.action_space.contains(action)
    assert (action["drive"], action["gears"].tolist(), action["valves"].tolist()) == (
        (-1, [23]),
        [2, 3],
        [1, 0],
    )
    assert (actions.counts, actions.outputs) == ([3, 2, 4, 2, 2], 14)


@pytest.mark.parametrize(
    ("low", "high", "centre", "radius"),
    [(16, 26, 21, 5), (-2, 2, 0, 2), (-400, 400, 0, 400), (0, 1e-3, 5e-4, 5e-4), (7, 7, 7, 1),
     (-np.inf, np.inf, 0, 1), (-3e38, 3e38, 0, 1), (50, np.inf, 51, 1), (-np.inf, -50, -51, 1),
     (-9, np.inf, 0, 1), (-np.inf, 9, 0, 1)],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:.*Box")
def test_a_box_has_its_own_range(low, high, centre, radius):
    unit = actions_of(Box(low, high, (1,))).unit_range()
    np.testing.assert_allclose([*unit.shift, *unit.scale], [centre, radius], 1e-6)


def test_a_box_of_integers_gets_the_nearest():
    action = actions_of(Box(-5, 5, (4,), np.int16)).decode(np.float32([[1.9, -1.9, 0.4, 70]]))
    assert (action.tolist(), action.dtype) == ([[2, -2, 0, 5]], np.int16)


@pytest.mark.parametrize(
    "space",
    [
        Panel.action_space,
        MultiBinary((2, 2)),
        MultiDiscrete([[2, 3], [4, 5]]),
        Box(3, 4, ()),
        Discrete(2, start=9),
    ],
)
def test_random_actions_lie_in_their_space(space):
    actions, rng = actions_of(space), np.random.default_rng(0)
    assert all(space.contains(actions.rows(actions.random(rng))[0]) for _ in range(20))


def test_a_mask_may_be_flat_in_pieces_or_by_name():
    for given in ([1, 0, 0, 1, 1], ([True, False], np.int8([0, 1, 1]))):
        assert as_flags(given, actions_of(MultiDiscrete([2, 3]))).tolist() == [1, 0, 0, 1, 1]
    unsorted = actions_of(Dict([("b", Discrete(2)), ("size", Box(0, 1)), ("a", Discrete(3))]))
    for given in ([0, 1, 1, 0, 1], {"a": [1, 0, 1], "b": [0, 1]}):
        assert as_flags(given, unsorted).tolist() == [1, 0, 1, 0, 1]
    assert as_flags({"b": [0, 1]}, unsorted).tolist() == [1, 1, 1, 0, 1]


@pytest.mark.parametrize(
    ("given", "message"),
    [([0, 2], "2 values where 3"), ([0, 1, 2], "the value 2"), ([0, -np.inf, 0], "the value -inf"),
     ([0, 0, 0], "allows no action"), (None, "got none"), ({0, 1}, "a set")],
)  # fmt: skip
def test_what_is_no_mask_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        as_flags(given, actions_of(Discrete(3)))


def test_nothing_need_be_allowed_after_the_last_step():
    assert as_flags([0, 0, 0, 1], actions_of(MultiDiscrete([2, 2])), at_end=True).tolist() == [1, 1, 0, 1]
