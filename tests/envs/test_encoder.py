import json

import numpy as np
import pytest
from gymnasium import spaces as gym_spaces
from gymnasium.spaces import Box, Discrete

from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Spaces
from tests.toys import NestedMatch

NESTED = Spaces(NestedMatch.observation_space, NestedMatch.action_space)


def test_nested_observations_flatten_as_in_gymnasium():
    NESTED.observation.seed(0)
    for _ in range(20):
        obs = NESTED.observation.sample()
        fields = {name: np.array([value]) for name, value in NESTED.split(obs).items()}
        np.testing.assert_array_equal(
            Encoder(NESTED).encode(fields)[0], gym_spaces.flatten(NESTED.observation, obs)
        )


def test_spaces_survive_json():
    mixed = Spaces(Box(np.float32([-np.inf, 0]), np.float32([1, np.inf])), Box(-2, 2, (2, 3), np.float64))
    for spaces in (NESTED, mixed):
        assert Spaces.from_json(json.loads(json.dumps(spaces.to_json()))) == spaces


@pytest.mark.parametrize(
    ("shape", "encoded"),
    [
        ((9, 12, 3), (3, 9, 12)),
        ((4, 9, 12), (4, 9, 12)),
        ((9, 12), (1, 9, 12)),
        ((2, 9, 12, 3), (6, 9, 12)),
        ((4, 2), (8,)),
        ((20, 8, 8), (20, 8, 8)),
        ((8, 8, 20), (20, 8, 8)),
        ((14, 10, 9), (14, 10, 9)),
        ((10, 9, 14), (14, 10, 9)),
        ((12, 30, 100), (12, 30, 100)),
    ],
)
def test_images_go_channel_first_and_bytes_to_one(shape, encoded):
    encoder = Encoder(Spaces(Box(0, 255, shape, np.uint8), Discrete(2)), images=True)
    obs = np.zeros((1, *shape), np.uint8)
    obs.flat[-1] = 255
    result = encoder.encode({"obs": obs})
    assert (result.shape, result.dtype, result.flat[-1], result.sum()) == ((1, *encoded), np.float32, 1, 1)


def test_statistics_learn_only_from_the_named_rows():
    encoder = Encoder(Spaces(Box(0, 999, (1,)), Discrete(2)))
    encoder.standardize()
    obs = np.float32([[99], [101]] * 20 + [[900]])
    encoder.encode({"obs": obs}, learn=np.arange(41) < 40)
    frozen = Encoder.from_state_dict(encoder.state_dict())
    assert frozen.encode({"obs": np.float32([[102], [900]])}).tolist() == [[2], [3]]
    assert frozen.statistics["obs"].count == 40


def test_actions_are_shifted_or_clipped_into_their_space():
    assert Encoder(NESTED).actions.decode(np.array([0, 1])).tolist() == [-7, -6]
    assert Encoder(Spaces(Discrete(2), Box(-1, 2, (2,)))).actions.decode(np.array([[-5, 0.5]])).tolist() == [
        [-1, 0.5]
    ]


def test_what_cannot_be_encoded_is_refused():
    with pytest.raises(ValueError, match="outside its space"):
        Encoder(Spaces(Discrete(3), Discrete(2))).encode({"obs": np.array([-1])})
    with pytest.raises(ValueError, match="too many to one-hot"):
        Encoder(Spaces(Discrete(10**9), Discrete(2)))
    with pytest.raises(ValueError, match="no fixed size"):
        Spaces(gym_spaces.Text(5), Discrete(2))
    with pytest.raises(ValueError, match="Box or Discrete actions"):
        Spaces(Discrete(2), gym_spaces.Text(5))
