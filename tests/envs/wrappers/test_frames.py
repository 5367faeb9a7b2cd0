import gymnasium as gym
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.utils.env_checker import data_equivalence

from parl_agents.envs.wrappers import FrameStack, MaxAndSkip
from tests.toys.scripted import Game, Noise


def test_skip_sums_rewards_and_pools_the_last_two_frames_of_a_reused_buffer():
    env = MaxAndSkip(Game())
    env.reset()
    first, second = env.step(1), env.step(2)
    assert (first[0].tolist(), first[1]) == ([4, 252], 10)
    assert (second[0].tolist(), second[1]) == ([8, 248], 26)
    assert env.unwrapped.log == ["reset"] + [1] * 4 + [2] * 4


@pytest.mark.parametrize("end", ["terminated", "truncated"])
@pytest.mark.parametrize(("at", "frame", "reward"), [(5, [5, 250], 5), (6, [6, 250], 11), (7, [7, 249], 18)])
def test_an_early_end_gives_no_stale_frame(end, at, frame, reward):
    env = MaxAndSkip(Game({at: end}))
    env.reset()
    env.step(1)
    obs, *rest, _ = env.step(1)
    assert obs.tolist() == frame
    assert rest == [reward, end == "terminated", end == "truncated"]


def test_stack_is_oldest_first_and_survives_a_reused_buffer():
    env = FrameStack(Game(), 3)
    stacks = [env.reset()[0], *(env.step(0)[0] for _ in range(3)), env.reset()[0]]
    assert [stack[:, 0].tolist() for stack in stacks] == [
        [0, 0, 0],
        [0, 0, 1],
        [0, 1, 2],
        [1, 2, 3],
        [0, 0, 0],
    ]


@pytest.mark.parametrize(
    "space", [Box(-1, 1, (2, 3)), Discrete(5), Dict(a=Box(0, 1, (2,)), b=Tuple([Discrete(2), Discrete(3)]))]
)
def test_stack_agrees_with_gymnasium(space):
    def play(env):
        return [env.reset(seed=1)[0], *(env.step(0)[0] for _ in range(6))]

    ours, theirs = FrameStack(Noise(space)), gym.wrappers.FrameStackObservation(Noise(space), 4)
    assert ours.observation_space == theirs.observation_space
    assert data_equivalence(play(ours), play(theirs), exact=True)
