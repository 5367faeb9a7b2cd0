import gymnasium as gym
import pytest

from parl_agents.envs.wrappers import parse_wrappers, wrap
from parl_agents.errors import InputError
from tests.toys.scripted import Game


def test_any_spelling_gives_the_class_name_and_a_typed_argument():
    parsed = parse_wrappers(["FrameStack", "frame-stack:2", "frame_stack:3", "reward-norm:1", "Atari"])
    assert parsed == [
        ("FrameStack", None),
        ("FrameStack", 2),
        ("FrameStack", 3),
        ("RewardNorm", 1),
        ("atari", None),
    ]
    assert [type(argument) for _, argument in parsed[2:4]] == [int, float]


@pytest.mark.parametrize(
    ("specs", "reason"),
    [
        (["FrameStak"], "Did you mean FrameStack"),
        ([""], "The wrappers are: atari, NoopReset"),
        (["RunningMeanStd"], "behind ObsNorm"),
        (["FrameStack:"], "whole number"),
        (["FrameStack:0"], "whole number"),
        (["FrameStack:2.5"], "whole number"),
        (["FrameStack:4:4"], "whole number"),
        (["WarpFrame:100000"], "from 1 to 4096"),
        (["RewardNorm:nan"], "from 0 to 1"),
        (["ObsNorm:3"], "takes no argument"),
        (["ClipReward:4"], "takes no argument"),
        (["ObsNorm", "obs-norm"], "more than once"),
        ("FrameStack", "a list of names"),
        ([4], "a list of names"),
    ],
)
def test_bad_text_is_refused(specs, reason):
    with pytest.raises(InputError, match=reason):
        parse_wrappers(specs)


def test_the_first_is_innermost_and_evaluation_leaves_three_out():
    specs = ["EpisodicLife", "MaxAndSkip:2", "RewardNorm:0.5", "ClipReward", "FrameStack:3"]
    training = wrap(Game(), specs)
    assert str(training).startswith("<FrameStack<ClipReward<RewardNorm<MaxAndSkip<EpisodicLife<Game")
    assert [training.get_wrapper_attr(name) for name in ("skip", "reward_discount", "n_frames")] == [
        2,
        0.5,
        3,
    ]
    assert str(wrap(Game(), specs, training=False)).startswith("<FrameStack<MaxAndSkip<Game")


def test_evaluation_serves_after_a_lost_life_only_if_training_did():
    assert wrap(Game(), ["EpisodicLife", "FireReset"], training=False).on_life_loss
    assert not wrap(Game(), ["EpisodicLife", "FireReset"]).on_life_loss
    assert not wrap(Game(), ["FireReset"], training=False).on_life_loss


def test_atari_needs_an_atari_game():
    with pytest.raises(InputError, match=r"need an Atari game.*CartPoleEnv"):
        wrap(gym.make("CartPole-v1"), ["atari"])
