import importlib.util

import pytest

from tests.porting.old_scripts import CORRIDOR
from tests.porting.support import passes


def needs(*modules):
    return pytest.mark.skipif(not all(map(importlib.util.find_spec, modules)), reason=f"needs {modules}")


def test_the_old_api_plays_gymnasiums_own_episodes(workdir):
    source = """
        import copy, pickle, gym, gymnasium, numpy as np
        env, real = gym.make("Pendulum-v0"), gymnasium.make("Pendulum-v1")
        env.seed(3)
        assert np.array_equal(env.reset(), real.reset(seed=3)[0])
        for step in range(1, 201):
            obs, reward, done, info = env.step([[0.5]])
            expected = real.step(np.array([0.5]))
            assert np.array_equal(obs, expected[0]) and reward == expected[1] and done == (step == 200)
        assert info == {"TimeLimit.truncated": True} and gym.__version__ < "0.26"
        assert np.array_equal(env.reset(), real.reset()[0])

        env = gym.make("CartPole-v0")
        assert (env._max_episode_steps, env.x_threshold, type(env.action_space.n)) == (200, 2.4, int)
        assert isinstance(env.action_space, gym.spaces.Discrete) and isinstance(env.unwrapped, gym.Env)
        env = env.unwrapped
        env.reset()
        env.state = np.array([2.4, 1, 0, 0])
        for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env):
            assert twin.step(1)[2:] == (True, {})
        assert env.render(mode="rgb_array").shape == (400, 600, 3)
        env.render()
        env.close()

        from gym.envs.toy_text.frozen_lake import FrozenLakeEnv
        assert FrozenLakeEnv().reset() == 0
        gym.register("Lake-v0", entry_point="gym.envs.toy_text:FrozenLakeEnv", kwargs={"is_slippery": False})
        lake = gym.make("Lake-v0")
        lake.reset()
        assert lake.step(2)[:3] == (1, 0, False)
        lake.render()
    """
    done = passes(workdir, source)
    assert "`Pendulum-v0` is now `Pendulum-v1`" in done.stderr and "FHFH" in done.stdout


@pytest.mark.thorough
def test_gym_0_26_is_chosen_by_the_script_or_by_the_flag(workdir):
    source = """
        import gym, numpy as np
        from parl.env import CompatWrapper
        from play import first_step
        env = gym.make("CartPole-v1", render_mode="rgb_array", max_episode_steps=1)
        assert gym.__version__ >= "0.26" and first_step(env) == (False, True)
        assert env.render().shape == (400, 600, 3)
        env = CompatWrapper(env)
        env.seed(1)
        assert not np.array_equal(env.reset(), env.reset())
        obs, reward, done, info = env.step(0)
        assert done
    """
    play = """
        def first_step(env):
            env.reset(seed=0)
            obs, reward, terminated, truncated, info = env.step(0)
            return terminated, truncated
    """
    assert "step" not in passes(workdir, source, play=play).notes
    passes(workdir, "import gym; assert len(gym.make('Acrobot-v1').reset()) == 2", before=["--gym", "0.26"])


def test_an_old_environment_with_its_registration_wrappers_and_drawing(workdir):
    source = """
        import pathlib, gym, numpy as np, corridor
        from PIL import Image
        class Doubled(gym.ObservationWrapper):
            def observation(self, obs):
                return 2 * obs
        class Flipped(gym.ActionWrapper):
            def action(self, action):
                return 1 - action
        env = Flipped(Doubled(gym.make("Corridor-v0")))
        lucks = [(env.seed(seed), env.reset(), env.luck)[2] for seed in (1, 1, 2)]
        assert lucks[0] == lucks[1] != lucks[2] and env.spec.id == "Corridor-v0"
        assert [env.step(0)[:3] for _ in range(2)] == [([2], -1, False), ([4], -1, True)]
        frame = env.render("rgb_array")
        assert frame[-1, 25].tolist() == [255, 0, 0] and frame[-1, 5].min() == frame[0, 25].min() == 255
        env.reset()
        assert [env.step(1)[2] for _ in range(3)] == [False, False, True]
        assert env.observation_space.contains(np.array([3.0]))
        assert np.array([-1.0]) not in env.observation_space

        from gym.wrappers.frame_stack import FrameStack
        env = gym.wrappers.RecordEpisodeStatistics(FrameStack(gym.make("Corridor-v0"), 2))
        assert env.reset().shape == (2, 1) and isinstance(env.env, FrameStack)
        env.step(1)
        obs, reward, done, info = env.step(1)
        assert obs.tolist() == [[1], [2]] and done and info["episode"]["r"] == -2

        env = gym.wrappers.Monitor(gym.make("Corridor-v0"), "videos", force=True)
        for _ in range(3):
            env.reset()
            env.step(1)
        env.close()
        assert [Image.open(path).n_frames for path in pathlib.Path("videos").iterdir()] == [2, 2]

        for asynchronous in (False, True):
            envs = gym.vector.make("Corridor-v0", 2, asynchronous)
            envs.reset()
            envs.step([1, 0])
            obs, rewards, dones, infos = envs.step([1, 1])
            assert obs.tolist() == [[0], [1]] and dones.tolist() == [True, False]
            assert infos[0]["terminal_observation"] == 2 and infos[1] == {}
            envs.close()
    """
    assert passes(workdir, source, corridor=CORRIDOR).notes["old-env-class"] == "corridor.py:7"


@needs("ale_py", "cv2")
@pytest.mark.thorough
def test_parls_atari_wrappers(workdir):
    source = """
        import gym
        from parl.env.atari_wrappers import wrap_deepmind
        env = wrap_deepmind(gym.make("PongNoFrameskip-v4"), obs_format="NCHW")
        env.seed(0)
        assert env.reset().shape == (4, 84, 84)
        before = env.unwrapped.ale.getEpisodeFrameNumber()
        obs, reward, done, info = env.step(0)
        assert env.unwrapped.ale.getEpisodeFrameNumber() == before + 4
        env = gym.make("Pong-ramDeterministic-v4")
        assert env.reset().shape == (128,) and env.step(0)[3]["episode_frame_number"] == 4
    """
    passes(workdir, source)


@needs("mujoco", "Box2D")
@pytest.mark.thorough
def test_retired_ids_and_parls_mujoco_wrappers(workdir):
    source = """
        import gym
        from parl.env.mujoco_wrappers import wrap_rms
        env = wrap_rms(gym.make("HalfCheetah-v2"), gamma=0.99)
        assert env.reset().shape == (17,)
        for _ in range(1000):
            obs, reward, done, info = env.step([0] * 6)
        assert done and info["bad_transition"] and info["episode"]["l"] == 1000
        assert gym.make("LunarLander-v2").reset().shape == (8,)
    """
    assert "`HalfCheetah-v2` is now `HalfCheetah-v4`" in passes(workdir, source).stderr
