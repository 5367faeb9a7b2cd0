import subprocess
from pathlib import Path

import numpy as np
import paddle
import pytest
from gymnasium.spaces import Box, Dict

from parl_agents import evaluate, export, load_agent, train
from parl_agents.algorithms import config_class, recipe
from parl_agents.compat import parl
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Spaces
from parl_agents.nn.distributions import squashed_gaussian
from parl_agents.nn.tensors import tensor
from parl_agents.runtime.noise import Noise
from tests import toys
from tests.support import CONTROL, assert_same_arrays, log_rows, tiny_run

pytestmark = [pytest.mark.usefixtures("no_curve"), pytest.mark.filterwarnings("ignore:When training, we now")]
both = pytest.mark.parametrize("algo", CONTROL)
LEARNS = {"steps": 800, "learning_starts": 200, "hidden": 32, "batch_size": 32, "lr": 0.005, "gamma": 0.5}
# What Stable-Baselines3 2.9 gives in `four_updates`: the critics' losses, and a sum of actor weights.
SB3 = {
    "sac": [0.763962, 0.643985, 0.609209, 0.536259, 2.983040],
    "td3": [0.891995, 0.834114, 0.749807, 0.672750, 3.226361],
}


class Valve(toys.Match):
    """The right setting is 1,100 or 1,900, far from -1 to 1."""

    action_space = Box(1000, 2000, (1,))

    def earned(self, action):
        return 1 - abs(float(action[0]) - (1100 + 800 * self.sign)) / 800


class Screen(toys.PixelMatch, toys.ContinuousMatch):
    pass


class Levers(toys.Match):
    action_space = Dict(lift=Box(-0.5, 0.5, (1,)), stuck=Box(3, 3, (2,)))

    def earned(self, action):
        return 1 - abs(float(action["lift"][0]) - (self.sign - 0.5))


class Mine(parl.Model):
    """Laid out as PARL's own examples are."""

    def __init__(self, obs_shape, act_dim):
        super().__init__()
        nn, (width,) = paddle.nn, obs_shape
        self.actor = nn.Sequential(
            nn.Linear(width, 16), nn.BatchNorm1D(16), nn.ReLU(), nn.Linear(16, act_dim)
        )
        self.critics = nn.LayerList(
            [
                nn.Sequential(nn.Linear(width + act_dim, 16), nn.Dropout(0.1), nn.Linear(16, 1))
                for _ in range(2)
            ]
        )

    def policy(self, obs):
        mean = self.actor(obs)
        return mean, 0 * mean - 1

    def forward(self, obs):
        return paddle.tanh(self.actor(obs))

    def value(self, obs, action):
        return [critic(paddle.concat([obs, action], 1)) for critic in self.critics]

    def get_actor_params(self):
        return self.actor.parameters()

    def get_critic_params(self):
        return self.critics.parameters()


def four_updates(algo):
    """The arrays that they start from, and those that they end with."""
    encoder = Encoder(Spaces(Box(-9, 9, (3,)), Box(-1, 1, (2,))))
    config = config_class(algo)(hidden=8, lr=0.01, tau=0.1, **({"temperature": 0.2} if algo == "sac" else {}))
    alg = recipe(algo).build_agent(config, encoder).alg
    rng = np.random.RandomState(0)
    weights = {name: rng.randn(*old.shape).astype("f4") / 3 for name, old in alg.model.get_weights().items()}
    alg.model.set_weights(weights)
    alg.target_model.set_weights(weights)
    widths = {"obs": 3, "action": 2, "reward": 1, "next_obs": 3, "discount": 1}
    batch = {name: rng.uniform(-1, 1, (16, width)).astype("f4") for name, width in widths.items()}
    batch["discount"] = 0.9 * (batch["discount"] > -0.5).astype("f4")
    # TD3's must reach its clip. Such noise would saturate SAC's tanh, where 1 - a * a is all rounding.
    noise = (2 if algo == "td3" else 0.7) * rng.randn(8, 16, 2).astype("f4")
    each = noise.reshape(4, 2, 16, 2) if algo == "sac" else noise[:4, None]
    losses = [alg.learn(*map(tensor, [*batch.values(), *noises])).item() for noises in each]
    after = {
        "losses": losses,
        "target": alg.target_model.critic1[0].weight.numpy(),
        **alg.model.get_weights(),
    }
    after |= {"log_temperature": alg.log_temperature.numpy()} if algo == "sac" else {}
    return weights | batch | {"noise": noise}, after


@both
def test_updates_give_the_numbers_that_sb3_gave(algo):
    _, after = four_updates(algo)
    assert [*after["losses"], after["actor.0.weight"].sum()] == pytest.approx(SB3[algo], rel=1e-3)


@pytest.mark.slow
@both
def test_updates_equal_those_of_sb3_in_every_weight(workdir, algo):
    from benchmarks.common import sb3_python

    before, ours = four_updates(algo)
    np.savez("arrays.npz", **before)
    subprocess.run([sb3_python(), Path(__file__).with_name("sb3_updates.py"), algo, "arrays.npz"], check=True)
    theirs = np.load("arrays.npz")
    assert set(theirs) == set(ours)
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], atol=2e-5, rtol=1e-4, err_msg=name)


def test_the_squashed_density_integrates_to_one():
    noise = np.linspace(-5, 5, 2001)[:, None]
    action, log_prob = squashed_gaussian(tensor(0 * noise + 0.3), tensor(0 * noise - 0.5), tensor(noise))
    assert np.trapezoid(np.exp(log_prob.numpy()[:, 0]), action.numpy()[:, 0]) == pytest.approx(1, abs=1e-3)


def test_persistent_noise_keeps_its_size():
    noise, rng = Noise(), np.random.default_rng(0)
    *_, before, last = (noise.draw(rng, (20_000, 1), 0.9).ravel() for _ in range(20))
    assert (last.std(), np.corrcoef(before, last)[0, 1]) == pytest.approx((1, 0.9), abs=0.02)


@both
@pytest.mark.parametrize("env", [Valve, pytest.param(Screen, marks=pytest.mark.slow), Levers])
@pytest.mark.thorough
def test_it_learns_and_exports_in_the_environments_own_units(workdir, algo, env):
    slower = {"steps": 1600, "lr": 0.001, "gradient_steps": 8, "threads": 1} if env is Screen else {}
    output = train(algo, env, quiet=True, **LEARNS | slower).output
    assert evaluate(output, env, episodes=40).mean > 4.3
    agent, game = load_agent(output), env()
    obs, _ = game.reset(seed=0)
    assert game.action_space.contains(agent.sample(obs))
    export(output, "paddle", "policy")
    exported, chosen = paddle.jit.load("policy")(tensor(obs[None])), agent.predict(obs)
    exported, chosen = (exported[0], chosen["lift"]) if env is Levers else (exported, chosen)
    np.testing.assert_allclose(exported.numpy()[0], chosen, rtol=1e-4, atol=1e-5)


@both
@pytest.mark.parametrize(
    ("env", "more"),
    [
        ("Pendulum-v1", {"persistence": 0.8, "wrap": ["ObsNorm", "RewardNorm"]}),
        ("Pendulum-v1", {"model": Mine, "gradient_steps": 3}),
        (Screen, {}),
    ],
)
@pytest.mark.thorough
def test_a_stop_and_a_resume_equal_a_straight_run(workdir, algo, env, more):
    def sample(row, agent):
        agent.sample(agent.encoder.spaces.observation.sample())

    tiny_run(algo, "straight", env, steps=300, max_episode_steps=45, eval_every=1000, **more)
    tiny_run(algo, "stopped", env, steps=130, max_episode_steps=45, eval_every=1000, callbacks=sample, **more)
    train(algo, env, model=more.get("model"), resume="stopped", steps=300, quiet=True, device="cpu")
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
    assert log_rows("straight") == log_rows("stopped")
    named = {"q_mean", "policy_loss"} | ({"entropy", "temperature"} if algo == "sac" else set())
    assert all(np.isfinite(float(log_rows("stopped")[-1][name])) for name in named)


@both
def test_the_bounds_are_reached_and_a_users_model_gets_scaled_observations(workdir, algo):
    class Far(toys.OffsetMatch):
        action_space, earned = Box(-2, 2, (1,)), toys.ContinuousMatch.earned

    encoder = load_agent(tiny_run(algo, "run", Far, model=Mine).output, model=Mine).encoder
    assert encoder.actions.decode(np.float32([[-1], [1]])).tolist() == [[-2], [2]]
    assert abs(encoder.encode({"obs": np.float32([[100, 101]])})).max() < 3


@both
def test_what_does_not_fit_is_refused(workdir, algo):
    class Unbounded(toys.ContinuousMatch):
        action_space = Box(0, np.inf, (1,))

    class Raw(Mine):
        def forward(self, obs):
            return self.actor(obs)

    class Forgetful(Mine):
        def get_critic_params(self):
            return self.critics[0].parameters()

    for env, model, cause in [
        ("CartPole-v1", None, "needs continuous actions.*--algo dqn"),
        (Unbounded, None, "a bound on both sides"),
        ("Pendulum-v1", Raw, "end it with a tanh"),
        ("Pendulum-v1", Forgetful, "critics.1.0.weight must be in exactly one"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tiny_run(algo, "run", env, model=model)
    assert not Path("run").exists()
