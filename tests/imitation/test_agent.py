"""What bc and diffusion both promise."""

import shutil

import numpy as np
import pytest
from PIL import Image

import parl_agents
from parl_agents import load_agent, train
from parl_agents.algorithms.bc.config import Config
from parl_agents.data import save
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.factory import EnvFactory
from parl_agents.imitation.agent import ImitationAgent
from parl_agents.imitation.frames import Frame
from parl_agents.nn.tensors import tensor
from parl_agents.storage import checkpoint
from tests.toys.demonstrated import Beacon, Fork, demonstrate, store
from tests.toys.problems import Orders

SMALL = {
    "hidden": [16],
    "batch_size": 8,
    "obs_horizon": 2,
    "pred_horizon": 4,
    "action_horizon": 2,
    "quiet": True,
}
both = pytest.mark.parametrize("algo", ["bc", "diffusion"])


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    monkeypatch.setattr("parl_agents.runtime.logger.draw_curve", lambda *arguments: None)


@pytest.fixture(scope="module")
def forks(tmp_path_factory):
    return store(demonstrate(Fork, 10), tmp_path_factory.mktemp("fork"))


class Scripted(ImitationAgent):
    """Row r of its n-th plan is 10 n + r."""

    def window(self, obs, noise):
        self.seen.append(obs[0].numpy()[0, ::2].tolist())
        return tensor(np.arange(5.0).reshape(1, 5, 1) + 10 * len(self.seen))


def test_it_acts_from_the_present_row_and_forgets_between_episodes():
    from parl_agents.compat import parl

    config = Config(obs_horizon=3, pred_horizon=5, action_horizon=2)
    agent = Scripted(parl.Algorithm(parl.Model()), config, Encoder(EnvFactory(Fork).spaces), Frame())
    agent.seen = []

    def play(*places):
        return [agent.predict(np.array([[x, 0.0]])).item() for x in places]

    assert play(1, 2, 3, 4, 5) == [12, 13, 22, 23, 32]
    agent.reset()
    assert play(9) == [42]
    assert agent.seen == [[1, 1, 1], [1, 2, 3], [3, 4, 5], [9, 9, 9]]


@both
@pytest.mark.parametrize("task", [Fork, Beacon])
@pytest.mark.thorough
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, algo, task):
    dataset = store(demonstrate(task, 6), tmp_path)
    settings = SMALL | {"dataset": dataset, "decay_steps": 10, "eval_episodes": 2}
    parl_agents.train(algo, task, steps=12, output=tmp_path / "whole", **settings)
    parl_agents.train(algo, task, steps=5, eval_every=2, output=tmp_path / "parts", **settings)
    moved = shutil.move(dataset, tmp_path / "moved.zarr")
    parl_agents.train(env=task, resume=tmp_path / "parts", steps=12, dataset=moved, quiet=True)
    whole, parts = (checkpoint.read(tmp_path / name / "last.safetensors") for name in ("whole", "parts"))
    assert whole["agent"]["updates"] == 12
    np.testing.assert_equal(parts["agent"], whole["agent"])


def test_resuming_on_other_demonstrations_is_refused(tmp_path, forks):
    parl_agents.train("bc", dataset=forks, steps=1, output=tmp_path / "run", **SMALL)
    with pytest.raises(ValueError, match="not the demonstrations that the run began with"):
        parl_agents.train(resume=tmp_path / "run", steps=2, dataset=store(demonstrate(Fork, 9), tmp_path))


@both
def test_a_run_without_an_environment_validates_and_later_plays(tmp_path, algo):
    episodes = demonstrate(Fork, 10)
    dataset, run = store(episodes, tmp_path), tmp_path / "run"
    result = parl_agents.train(algo, dataset=dataset, steps=60, eval_every=20, lr=0.01, output=run, **SMALL)
    losses = np.genfromtxt(run / "metrics.csv", delimiter=",", names=True)["val_loss"]
    assert result.score is None and result.val_loss == losses.min() < losses[0]

    shutil.rmtree(dataset)  # the statistics are in the checkpoint
    agent = parl_agents.load_agent(run)
    assert agent.agent.normalizer.high["action"] - agent.agent.normalizer.low["action"] == pytest.approx(
        1, abs=0.01
    )
    assert agent.predict(episodes[0]["obs"][0]).shape == (1,)
    assert agent.predict(episodes[0]["obs"]).shape == (8, 1)
    played = parl_agents.evaluate(run, Fork, video=tmp_path / "fork.gif")
    with Image.open(tmp_path / "fork.gif") as video:
        assert video.n_frames == played.lengths[0] + 1
    with pytest.raises(ValueError, match="does not fit CartPole-v1"):
        parl_agents.evaluate(run, "CartPole-v1")


def test_an_episode_has_the_same_noise_alone_as_in_a_batch(tmp_path, forks):
    parl_agents.train("diffusion", dataset=forks, steps=1, output=tmp_path / "run", **SMALL)
    agent = parl_agents.load_agent(tmp_path / "run").agent
    agent.reset(7)
    together = agent.predict(np.zeros((3, 2)))
    agent.reset(9)
    np.testing.assert_allclose(agent.predict(np.zeros((1, 2)))[0], together[2], atol=1e-5)
    assert len(np.unique(together)) == 3


@pytest.mark.thorough
def test_diffusion_keeps_both_ways_round_where_regression_walks_between_them(tmp_path):
    dataset = store(demonstrate(Fork, 100), tmp_path)
    horizons = {"obs_horizon": 1, "pred_horizon": 4, "action_horizon": 4}
    settings = horizons | {"hidden": [64, 64], "lr": 0.01, "steps": 800, "decay_steps": 800}
    first, passed = {}, {}
    for algo in ("bc", "diffusion"):
        parl_agents.train(algo, Fork, dataset=dataset, output=tmp_path / algo, quiet=True, **settings)
        first[algo] = parl_agents.load_agent(tmp_path / algo).predict(np.zeros((200, 2)))
        passed[algo] = parl_agents.evaluate(tmp_path / algo, Fork).mean
    assert np.mean(first["diffusion"] < -0.3) > 0.35 and np.mean(first["diffusion"] > 0.3) > 0.35
    assert abs(first["bc"]).max() < 0.2
    assert passed["diffusion"] > 0.9 and passed["bc"] < 0.2


@pytest.mark.slow
@both
def test_it_learns_from_images(tmp_path, algo):
    dataset = store(demonstrate(Beacon, 300), tmp_path)
    horizons = {"obs_horizon": 1, "pred_horizon": 2, "action_horizon": 1}
    settings = horizons | {"dataset": dataset, "steps": 1500, "decay_steps": 1500, "lr": 0.003, "quiet": True}
    scores = {}
    for name, observe in {"sighted": (), "blind": "obs/place"}.items():
        parl_agents.train(algo, Beacon, observe=observe, output=tmp_path / name, **settings)
        scores[name] = parl_agents.evaluate(tmp_path / name, Beacon).mean
    assert scores["sighted"] > 3.5 and scores["blind"] < 0.5


@both
@pytest.mark.parametrize("shape", [(9, 11), (100, 203, 3)])
def test_an_image_alone_of_any_size_is_enough(tmp_path, algo, shape):
    frames = np.random.default_rng(0).integers(256, size=(3, *shape), dtype=np.uint8)
    dataset = store([{"obs": frames, "action": [0.0, 0.5, 1]}] * 2, tmp_path)
    parl_agents.train(algo, dataset=dataset, steps=1, output=tmp_path / "run", **SMALL)
    assert 0 <= parl_agents.load_agent(tmp_path / "run").predict(frames[0]).item() <= 1


@pytest.mark.parametrize("has_env", [True, False])
def test_a_cloned_box_of_integers_gets_whole_numbers(workdir, no_curve, has_env):
    pytest.importorskip("zarr")
    signs = np.arange(40) % 2
    episode = {"obs": np.eye(2, dtype="float32")[signs], "action": np.int32([[110, 139], [130, 101]])[signs]}
    save([episode] * 4, "demos.zarr", "zarr", warn=False)
    env = Orders if has_env else None
    train(
        "bc",
        env,
        dataset="demos.zarr",
        steps=400,
        hidden=16,
        lr=0.01,
        batch_size=32,
        output="run",
        quiet=True,
    )
    action = load_agent("run").predict(np.eye(2))
    assert (action.dtype.kind, action.tolist()) == ("i", [[110, 139], [130, 101]])
