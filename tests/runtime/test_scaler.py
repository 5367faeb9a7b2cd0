import numpy as np
import paddle
import pytest
from gymnasium.spaces import Box

from parl_agents import evaluate, export, load_agent, train
from parl_agents.algorithms.ppo.model import ActorCritic
from parl_agents.nn.tensors import tensor
from parl_agents.storage import checkpoint
from parl_agents.transforms.normalization import AutoScale
from parl_agents.transforms.rewards import RewardScale
from tests.plugins import Relu
from tests.support import LEARNER, ROOT, log_rows, tiny_run
from tests.toys import problems

pytestmark = pytest.mark.usefixtures("no_curve")
UNITS = {"gain": 300, "shift": 5000, "pay": 1e4}


def scaled(seen, values, groups=None):
    scale = AutoScale(np.arange(len(values)) if groups is None else np.array(groups))
    for row in seen:
        scale.update(np.array([row], float))
    return scale.apply(np.array([values], float))[0]


def test_each_value_is_standardised_whatever_its_size():
    np.testing.assert_allclose(
        scaled([[0, 1e5, -1e-9], [2, 3e5, 1e-9]], [3, 1e5, 1e-9]), [2, -1, 1], rtol=1e-6
    )


def test_a_rare_value_is_no_larger_than_five_and_one_that_never_changed_is_ignored():
    # Its mean is 0.001, and its deviation of 0.03 would make it 32.
    np.testing.assert_allclose(scaled([[0, 7]] * 999 + [[1, 7]], [1, 5000]), [5, 0], rtol=1e-6)


def test_a_group_shares_the_statistics_of_all_its_values():
    seen = np.random.default_rng(0).normal([1, 50, 9], [1, 3, 5], (40, 3))
    both = seen[:, [0, 2]]
    expected = [(4 - both.mean()) / both.std(), (4 - seen[:, 1].mean()) / seen[:, 1].std()]
    np.testing.assert_allclose(scaled(seen, [4, 4, 4], [7, 2, 7]), [*expected, expected[0]], rtol=1e-5)


def for_replay(rewards, terminated, gamma=0.9):
    scale = RewardScale(gamma)
    scale.update(np.array(rewards), sum(terminated))
    return scale.for_replay(np.array(rewards), gamma * (1 - np.array(terminated)))


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [([-5002, -5000], [-2, 0]), ([5000, 5002], [-1, 1]), ([-1e-6, -1e-6], [-1, -1]), ([0, 0], [0, 0])],
)
def test_replay_loses_a_fixed_part_and_keeps_steps_costly(rewards, expected):
    np.testing.assert_allclose(for_replay(rewards, [0, 0]), expected, atol=1e-5)


def test_replay_keeps_the_order_of_episodes_of_any_length():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 30, 20)
    rewards, ends = rng.normal(-40, 3, lengths.sum()), np.cumsum(lengths)
    changed = for_replay(rewards, np.isin(np.arange(1, len(rewards) + 1), ends).astype(int))
    before, after = (
        [part @ 0.9 ** np.arange(len(part)) for part in np.split(each, ends[:-1])]
        for each in (rewards, changed)
    )
    assert np.corrcoef(before, after)[0, 1] == pytest.approx(1, abs=1e-6)


class Costly(problems.Tuned):
    """It never terminates, so a fixed cost changes no best action."""

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, reward - 5000 * self.pay, False, terminated or truncated, info


class CostlyDial(Costly):
    action_space = Box(20, 30, (1,))

    def earned(self, action):
        return self.pay * (1 - abs(action[0] - (22 + 6 * self.sign)) / 6)


@pytest.mark.parametrize(
    ("algo", "env"), [("ppo", Costly), ("dqn", Costly), ("sac", CostlyDial), ("td3", CostlyDial)]
)
@pytest.mark.thorough
def test_units_and_a_fixed_cost_do_not_stop_learning(workdir, algo, env):
    units = {"gain": 0.02, "shift": 20, "pay": 1e-4}
    settings = LEARNER.get(algo, {"steps": 2400, "learning_starts": 200, "hidden": [32, 32], "gamma": 0.9})
    run = train(algo, env, env_args=units, quiet=True, **settings)
    assert evaluate(run.output, env).mean / units["pay"] + 5 * 5000 > 4.2


@pytest.mark.parametrize(
    ("env", "is_scaled"), [("Taxi-v4", False), (problems.GatedScreen, False), (problems.Depth, True)]
)
def test_one_hot_values_and_a_cameras_pixels_are_left_alone(workdir, env, is_scaled):
    assert bool(load_agent(tiny_run("ppo", "run", env, steps=1).output).encoder.normalizer) == is_scaled


def test_no_auto_scale_leaves_observations_and_actions_as_they_are(workdir):
    obs = {"obs": np.float32([[5000, 5300]])}
    on, off = (
        load_agent(tiny_run("ppo", str(scale), CostlyDial, env_args=UNITS, auto_scale=scale).output).encoder
        for scale in (True, False)
    )
    np.testing.assert_allclose(on.encode(obs), [[-1, 1]], atol=0.2)
    np.testing.assert_array_equal(off.encode(obs), obs["obs"])
    assert (on.actions.is_scaled, off.actions.is_scaled) == (True, False)


@pytest.mark.parametrize("auto_scale", [True, False])
@pytest.mark.thorough
def test_init_begins_as_its_policy_was_and_copes_with_larger_observations(workdir, auto_scale):
    first = tiny_run("ppo", "first", problems.Tuned, auto_scale=auto_scale, **LEARNER["ppo"])
    options = {"init": first.output, "env": problems.Tuned, "auto_scale": True, "quiet": True}
    train(output="same", steps=1, **options)
    assert float(log_rows("same")[0]["eval_mean"]) == 5
    second = train(env_args={"gain": 5000, "shift": 9000}, steps=4000, **options)
    assert second.score == 5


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
        assert state["auto_scale" if run == "obs" else "actions"] == {}
        assert export(run, "pdparams", f"{run}.pdparams", model=model)


def test_one_that_gives_real_units_without_saying_so_is_refused(workdir):
    with pytest.raises(ValueError, match="scales_actions = True"):
        tiny_run("ppo", "run", problems.Orders, model=InRealUnits)


@pytest.mark.parametrize(("env", "bounds"), [(problems.Orders, (100, 140)), ("Pendulum-v1", (-2, 2))])
def test_minus_one_and_one_are_the_bounds_for_any_other_model(workdir, env, bounds):
    actions = load_agent(tiny_run("ppo", "run", env, model=Squashed).output, model=Squashed).encoder.actions
    ends = actions.decode(np.repeat([[-0.999], [0.999]], actions.outputs, axis=1))
    np.testing.assert_allclose(ends[:, 0], bounds, atol=0.01)


def test_observations_that_outgrow_the_first_steps_stay_near_unit_scale(workdir):
    class Boom(problems.Tuned):
        steps = 0

        def show(self):
            self.steps += 1
            return super().show() * (1e4 if self.steps > 400 else 1)

    train("ppo", Boom, output="run", steps=512, num_envs=1, epochs=1, quiet=True)
    encoded = load_agent("run/last.safetensors").encoder.encode({"obs": np.float32([[1e4, 0]])})
    assert 1 < encoded[0, 0] <= 5
