import numpy as np
import paddle
import pytest
from gymnasium.spaces import Box

from parl_agents import export, load_agent, train
from parl_agents.algorithms.ppo.model import ActorCritic
from parl_agents.nn.tensors import tensor
from parl_agents.storage import checkpoint
from parl_agents.transforms.choosing import field_scale
from parl_agents.transforms.normalization import RewardScale, shared_divisors
from tests import problems
from tests.plugins import Relu
from tests.support import ROOT, tiny_run

pytestmark = pytest.mark.usefixtures("no_curve")
UNITS = {"gain": 300, "shift": 5000, "pay": 1e4}


def test_only_what_is_off_scale_is_followed():
    seen = np.array([[-1, 900, 20.0, 1e-4, 1, 0, 0, 1e-17], [2, 1100, 20.5, -1e-4, 1, 0, 0, 0]])
    high = np.array([np.inf] * 6 + [5000, np.inf])
    scale = field_scale("obs", Box(-high, high, dtype=float), seen)
    assert scale.follows.tolist() == [False, True, True, True, False, False, True, False]


def test_values_in_one_unit_keep_their_proportions_and_others_are_standardised():
    space, signs = Box(-np.inf, np.inf, (2,)), np.array([[-1.0], [1.0]])
    assert field_scale("obs", space, signs * [100, 400]).shares.tolist() == [True, True]
    assert field_scale("obs", space, signs * [100, 1e-4]).shares.tolist() == [False, False]
    spreads, groups = np.array([100, 400, 1e-4, 1, 100]), np.array([0, 0, 1, 2, 2])
    np.testing.assert_allclose(shared_divisors(spreads, groups), [200, 200, 1e-4, 5, 100 / 3])


def test_rewards_get_a_unit_when_they_first_come_and_keep_it():
    unit = RewardScale()
    for rewards, expected in [([0, 0], 1), ([0, 3e4, -3e4], 3e4), ([9e5], 3e4), ([1e12], 5e11)]:
        unit.update(np.array(rewards))
        assert unit.unit == expected


@pytest.mark.parametrize("env", ["CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCar-v0", "Taxi"])
def test_a_task_of_unit_scale_is_left_alone(workdir, env):
    encoder = load_agent(
        tiny_run("ppo", "run", env, steps=1, max_episode_steps=200, preset="none").output
    ).encoder
    assert (encoder.normalizer, encoder.actions.is_scaled, encoder.reward_scale.unit) == (
        None,
        env == "Pendulum-v1",
        1,
    )


def test_the_run_says_what_it_scaled_unless_told_not_to_scale(command):
    words = [
        "train",
        "--env",
        "tests.problems:Tuned",
        "--episodes",
        1,
        *(f"--env-arg={k}={v}" for k, v in UNITS.items()),
    ]
    said = command(*words, "--output", "on").err
    assert "obs, from 5000 to 5300, is brought to unit scale" in said
    assert "rewards are divided by 10000" in said
    assert "Scaling" not in command(*words, "--output", "off", "--no-auto-scale").err
    obs = {"obs": np.float32([[5000, 5300]])}
    np.testing.assert_allclose(load_agent("on").encoder.encode(obs), [[-1, 1]], atol=0.2)
    np.testing.assert_array_equal(load_agent("off").encoder.encode(obs), obs["obs"])


def test_a_stored_run_from_before_scaling_stays_unscaled():
    agent = load_agent(ROOT / "tests" / "stored" / "format-1" / "ppo-box")
    assert (agent.header["config"]["auto_scale"], agent.encoder.actions.is_scaled) == (False, False)


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [("pg", problems.Tuned, {"env_args": UNITS, "model": Relu}), ("dqn", problems.Tuned, {"env_args": UNITS}),
     ("ppo", problems.Orders, {}), ("ppo", problems.Depth, {}), ("ppo", problems.Codes, {}),
     ("ppo", problems.Rover, {"recurrent": True})],
)  # fmt: skip
def test_bare_weights_have_the_scaling_folded_in(workdir, algo, env, settings):
    model = settings.get("model")
    export(
        tiny_run(algo, "run", env, lr=0.01, steps=80, **settings).output, "pdparams", "weights", model=model
    )
    agent = load_agent("run", model=model)
    encoder, network = agent.encoder, agent.alg.model
    assert encoder.normalizer or encoder.actions.is_scaled
    fields = encoder.spaces.split(env(**settings.get("env_args", {})).reset(seed=0)[0])
    fields = {name: value[None] for name, value in fields.items()} | {"memory": np.zeros((1, encoder.memory))}
    raw = encoder.encode(fields, raw=True)
    expected = network(tensor(encoder.normalize(raw))).numpy()
    if encoder.actions.is_box:
        expected = expected * 20 + 120
    network.set_state_dict(paddle.load("weights"))
    np.testing.assert_allclose(network(tensor(raw)).numpy(), expected, atol=1e-4, rtol=1e-4)


class SelfScaling(Relu):
    scales_observations = True

    def forward(self, obs):
        return super().forward((obs - 5000) / 300)


class Squashed(ActorCritic):
    def policy_and_value(self, obs):
        return self(obs), self.critic(obs)

    def forward(self, obs):
        return paddle.tanh(self.actor(obs))


class InRealUnits(Squashed):
    def forward(self, obs):
        return 120 + 20 * super().forward(obs)


class Declared(InRealUnits):
    scales_actions = True


def test_a_model_that_declares_its_own_scaling_gets_none(workdir):
    tiny_run("pg", "obs", problems.Tuned, env_args=UNITS, model=SelfScaling)
    tiny_run("ppo", "actions", problems.Orders, model=Declared)
    for run, model in [("obs", SelfScaling), ("actions", Declared)]:
        state = checkpoint.read(f"{run}/best.safetensors")["encoder"]
        assert state["rescaling"] == state["actions"] == {}
        assert export(run, "pdparams", f"{run}.pdparams", model=model)


def test_one_that_gives_real_units_without_saying_so_is_refused(workdir):
    with pytest.raises(ValueError, match="scales_actions = True"):
        tiny_run("ppo", "run", problems.Orders, model=InRealUnits)


@pytest.mark.parametrize(("env", "bounds"), [(problems.Orders, (100, 140)), ("Pendulum-v1", (-2, 2))])
def test_minus_one_and_one_are_the_bounds_for_any_other_model(workdir, env, bounds):
    actions = load_agent(tiny_run("ppo", "run", env, model=Squashed).output, model=Squashed).encoder.actions
    ends = actions.decode(np.repeat([[-0.999], [0.999]], actions.outputs, axis=1))
    np.testing.assert_allclose(ends[:, 0], bounds, atol=0.01)


def test_observations_that_outgrow_the_first_steps_are_named(workdir):
    class Boom(problems.Tuned):
        steps = 0

        def show(self):
            self.steps += 1
            return super().show() * (1e4 if self.steps > 400 else 1)

    with pytest.warns(UserWarning, match=r"have grown to 1e\+04"):
        train("ppo", Boom, steps=512, num_envs=1, epochs=1, quiet=True)
