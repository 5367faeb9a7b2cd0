import json
from pathlib import Path

import numpy as np
import pytest

import parl_agents
from parl_agents import load_agent, train
from parl_agents.algorithms.diffusion.algorithm import DiffusionPolicy, cosine_schedule
from parl_agents.algorithms.diffusion.model import Denoiser
from parl_agents.cli import main
from parl_agents.compat import paddle, parl
from parl_agents.nn.tensors import tensor
from parl_agents.nn.vision import FeatureExtractor
from tests.toys.demonstrated import store

PUSHT = Path(__file__).parents[3] / "shared" / "data" / "public" / "pusht_lowdim.zarr.zip"


class Exact(parl.Model):
    """The best possible denoiser when actions are Gaussian, with the observation as their mean."""

    def __init__(self, std, levels):
        super().__init__()
        self.std, self.kept, self.calls = std, cosine_schedule(levels), 0
        self.observer, self.unused = FeatureExtractor(1), self.create_parameter([1])

    def forward(self, noisy, level, mean):
        self.calls += 1
        share = np.arctan2(level[:, 0].numpy(), level[:, 4].numpy()) / (np.pi / 2)
        kept = self.kept[np.rint(share * len(self.kept)).astype(int)][:, None]
        signal, spread, noisy, mean = np.sqrt(kept), np.sqrt(1 - kept), noisy.numpy(), mean.numpy()
        action = mean + signal * self.std**2 / (kept * self.std**2 + 1 - kept) * (noisy - signal * mean)
        return tensor((signal * noisy - action) / spread)


def test_the_schedule_is_a_squared_cosine_with_its_last_step_capped():
    kept = cosine_schedule(100)
    assert kept[[0, 49]] == pytest.approx([0.9993687, 0.4938436], abs=1e-7)
    assert kept[99] == pytest.approx(kept[98] / 1000)


def test_the_exact_denoiser_has_no_loss_at_any_level():
    action, noise = tensor(np.full((100, 1), 2)), tensor(np.random.default_rng(0).normal(size=(100, 1)))
    policy, level = DiffusionPolicy(Exact(0, 100), 1), paddle.arange(100)
    assert policy.loss([action], action, level, noise).item() < 1e-9
    assert policy.loss([action + 1], action, level, noise).item() > 1


@pytest.mark.parametrize(("levels", "steps", "error"), [(100, 100, 0.04), (100, 10, 0.25), (7, 7, 0.3)])
def test_sampling_carries_noise_to_the_demonstrated_gaussian(levels, steps, error):
    policy = DiffusionPolicy(Exact(0.5, levels), 1, levels, steps)
    actions = policy.predict([tensor([[3]] * 3)], tensor([[-2], [0], [2]])).numpy()
    np.testing.assert_allclose(actions[:, 0], [2, 3, 4], atol=error)
    assert (policy.ema_model.calls, policy.model.calls) == (steps, 0)


def test_the_average_follows_the_weights_without_changing_them():
    policy = DiffusionPolicy(Denoiser(FeatureExtractor(1), 2, [4]), 0.1)
    before = policy.model.get_weights()
    policy.learn([paddle.ones([3, 1])], paddle.ones([3, 2]), paddle.arange(3), paddle.ones([3, 2]))
    after = policy.model.get_weights()
    policy.update_average(0.75)
    assert not np.array_equal(before["head.weight"], after["head.weight"])
    np.testing.assert_equal(policy.model.get_weights(), after)
    for name, average in policy.ema_model.get_weights().items():
        np.testing.assert_allclose(average, 0.75 * before[name] + 0.25 * after[name], atol=1e-6)


def test_the_pusht_commands_run_and_give_each_episodes_best_reward(tmp_path, capsys):
    pytest.importorskip("gym_pusht")
    rng, run = np.random.default_rng(0), str(tmp_path / "run")
    episode = {"obs/state": rng.uniform(9, 500, (20, 5)), "action": rng.uniform(9, 500, (20, 2))}
    dataset = store([episode | {"obs/keypoint": np.zeros((20, 9, 2))}], tmp_path)
    command = (
        "train --algo diffusion --env gym_pusht/PushT-v0 --steps 2 --eval-episodes 1 --max-episode-steps 9"
    )
    assert main([*command.split(), "--dataset", str(dataset), "--output", run]) == 0
    capsys.readouterr()
    assert main(["evaluate", run, "--episodes", "3", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert len(result["max_rewards"]) == 3
    assert all(
        0 <= best <= min(total, 1)
        for best, total in zip(result["max_rewards"], result["returns"], strict=True)
    )


@pytest.mark.slow
def test_it_learns_pusht_from_the_real_demonstrations(tmp_path):
    pytest.importorskip("gym_pusht")
    pytest.importorskip("zarr")
    if not PUSHT.exists():
        pytest.skip("the public Push-T data is not beside this checkout")
    parl_agents.train("diffusion", "gym_pusht/PushT-v0", dataset=PUSHT, output=tmp_path / "run", quiet=True)
    assert np.mean(parl_agents.evaluate(tmp_path / "run", episodes=50, seed=1000).max_rewards) >= 0.9


def test_the_network_grows_with_the_plan_and_a_narrow_one_is_warned_of(workdir, no_curve):
    episodes = [{"obs": np.zeros((9, 1)), "action": np.arange(9 * 14.0).reshape(9, 14)}] * 2
    brief = {"dataset": episodes, "steps": 1, "batch_size": 2, "quiet": True}
    assert load_agent(train("diffusion", **brief).output).alg.model.head.weight.shape == [448, 224]
    with pytest.warns(UserWarning, match="224 values"):
        train("diffusion", hidden=[192], **brief)
