import gymnasium
import numpy as np
import pytest

from parl_agents.tasks import FRAMES

PUSHT = FRAMES["pusht"]


def test_an_action_is_an_offset_from_the_pusher_turned_with_the_block():
    state = np.array([[[0, 0, 0, 0, 0], [100, 200, 300, 300, np.pi / 2]]])
    action = np.array([[[100.0, 210], [130, 200]]])
    offsets = PUSHT.from_world(state, action)
    np.testing.assert_allclose(offsets, [[[10, 0], [0, -30]]], atol=1e-9)
    np.testing.assert_allclose(PUSHT.to_world(state, offsets), action)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_features_do_not_jump_where_the_angle_wraps(steps):
    state = np.random.default_rng(0).uniform(0, 512, (4, steps, 5))
    wrapped = state.copy()
    wrapped[:, -1, 4] -= 2 * np.pi
    np.testing.assert_allclose(PUSHT.features(wrapped), PUSHT.features(state), atol=1e-6)


def test_the_mirror_is_a_symmetry_of_the_simulator():
    pytest.importorskip("gym_pusht")
    env = gymnasium.make("gym_pusht/PushT-v0").unwrapped

    def play(state, actions):
        env.reset(seed=0)
        env.block.angle = state[4]  # first, because it turns about the centre of mass
        env.block.position, env.agent.position = tuple(state[2:4]), tuple(state[:2])
        obs, rewards, *_ = zip(*(env.step(action) for action in actions), strict=True)
        return np.array(obs), rewards

    start = np.array([150.0, 290, 230, 250, 0.3])
    actions = np.linspace([160, 290], [250, 300], 10)
    states, rewards = play(start, actions)
    assert abs(states[-1, 2:4] - start[2:4]).max() > 10 and min(rewards) > 0

    copies = np.tile(np.vstack([start, states]), (20, 1, 1)), np.tile(actions, (20, 1, 1))
    varied_states, varied_actions = PUSHT.augment(*copies, np.random.default_rng(0))
    flipped = np.flatnonzero(varied_actions[:, 0, 0] != actions[0, 0])
    assert 0 < len(flipped) < 20
    mirrored, mirrored_rewards = play(varied_states[flipped[0], 0], varied_actions[flipped[0]])
    np.testing.assert_allclose(mirrored_rewards, rewards, atol=1e-3)
    np.testing.assert_allclose(
        PUSHT.features(mirrored[None]), PUSHT.features(varied_states[flipped[:1], 1:]), atol=0.1
    )
