"""Each kind of problem is learned, resumed, loaded and exported by every algorithm that takes it."""

import gymnasium as gym
import numpy as np
import paddle
import pytest

from examples import own_algorithm
from parl_agents import evaluate, export, load_agent, train
from parl_agents.nn.tensors import tensor
from tests.support import A2C, LEARNER, assert_same_arrays, log_rows, tiny_run
from tests.toys import problems

pytestmark = pytest.mark.usefixtures("no_curve")
MEMORY = {"recurrent": True, "memory_size": 8, "sequence_steps": 8}
REAL_UNITS = {"env_args": {"gain": 300, "shift": 5000, "pay": 1e4}}
KINDS = [
    ("ppo", problems.Panel, {}),
    ("ppo", problems.Switches, {}),
    ("ppo", problems.Orders, {}),
    ("ppo", problems.GatedPanel, MEMORY),
    ("ppo", problems.Cue, MEMORY),
    ("ppo", problems.Rover, MEMORY),
    ("ppo", problems.Depth, {}),
    ("pg", problems.Gated, {}),
    ("pg", problems.Tuned, REAL_UNITS),
    ("dqn", problems.GatedScreen, {}),
    ("dqn", problems.Rover, {}),
    ("dqn", problems.Codes, {}),
    ("dqn", problems.Tuned, REAL_UNITS),
]


def each(cases):
    ids = ["-".join([algo[-3:], env.__name__, *list(settings)[:2]]) for algo, env, settings in cases]
    return pytest.mark.parametrize(("algo", "env", "settings"), cases, ids=ids)


@each(
    [
        ("ppo", problems.Panel, {"steps": 4800}),
        ("ppo", problems.Switches, {}),
        ("ppo", problems.Orders, {"steps": 6400}),
        ("ppo", problems.Cue, MEMORY | {"steps": 4800, "gamma": 0.99, "batch_size": 80}),
        ("ppo", problems.Rover, {"steps": 3200}),
        ("dqn", problems.Rover, {"steps": 1200}),
        ("ppo", problems.Codes, {"steps": 4800}),
        ("dqn", problems.Depth, {}),
        ("ppo", problems.GatedByObservation, {}),
        ("ppo", problems.Gated, {}),
        ("pg", problems.GatedByInfo, {}),
        ("dqn", problems.Gated, {"steps": 1200}),
    ]
)
@pytest.mark.thorough
def test_it_learns(workdir, algo, env, settings):
    result = train(algo, env, quiet=True, **LEARNER[algo] | {"hidden": 32, "gamma": 0.5} | settings)
    assert evaluate(result.output, env, episodes=40).mean > 4.4


@pytest.mark.parametrize("algo", LEARNER)
@pytest.mark.parametrize(
    "units", [{"gain": 300, "shift": 5000, "pay": 1e4}, {"gain": 1e-4, "pay": 1e-4}, {"shift": 20}], ids=str
)
@pytest.mark.thorough
def test_real_units_are_learned_and_scored_as_they_are(workdir, algo, units):
    result = train(algo, problems.Tuned, env_args=units, hidden=32, gamma=0.5, quiet=True, **LEARNER[algo])
    score = evaluate(result.output, problems.Tuned, algo=algo, episodes=40).mean
    assert 4.4 < score / units.get("pay", 1) <= 5.001


@each(KINDS)
@pytest.mark.thorough
def test_a_stop_and_a_resume_equal_a_straight_run(workdir, algo, env, settings):
    settings = (
        settings | {"pg": {}, "ppo": {"rollout_steps": 19, "epochs": 2}, "dqn": {"train_every": 18}}[algo]
    )
    tiny_run(algo, "straight", env, steps=300, **settings)
    tiny_run(algo, "stopped", env, steps=130, **settings)
    train(env=env, resume="stopped", steps=300, quiet=True, device="cpu")
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
    assert log_rows("straight") == log_rows("stopped")


def runner(format):
    if format == "paddle":
        graph = paddle.jit.load("policy")

        def run(inputs):
            outputs = graph(*map(tensor, inputs.values()))
            return [part.numpy() for part in (outputs if isinstance(outputs, list) else [outputs])]

        return run
    session = pytest.importorskip("onnxruntime").InferenceSession("policy")
    return lambda inputs: session.run(None, {name: np.float32(value) for name, value in inputs.items()})


def flat_mask(env):
    """In the order of the action space, which for the panel is not that of the alphabet."""
    mask = env.action_masks()
    if isinstance(mask, dict):
        mask = np.concatenate([[1] * 4, mask["drive"][0], *mask["gears"]])
    return np.asarray(mask)


def assert_export_plays_as_predict(format, env, agent):
    run, encoder = runner(format), agent.encoder
    obs, memory = env.reset(seed=0)[0], np.zeros((1, encoder.memory))
    for _ in range(4):
        inputs = (
            {f"obs/{key}": obs[key] for key in env.observation_space}
            if isinstance(obs, dict)
            else {"obs": obs}
        )
        mask = flat_mask(env) if encoder.masked else None
        inputs |= {"mask": mask} if encoder.masked else {}
        inputs |= {"memory": memory[0]} if encoder.memory else {}
        outputs = run({name: value[None] for name, value in inputs.items()})
        memory = outputs.pop() if encoder.memory else memory
        expected = [agent.probabilities(obs, mask)] if encoder.discrete else None
        action = agent.predict(obs, mask)
        if isinstance(action, dict):
            expected = [*action["drive"], action["gears"], action["valves"]]
        for output, wanted in zip(outputs, expected or [action], strict=True):
            np.testing.assert_allclose(output[0], wanted, atol=1e-4)
        obs = env.step(action)[0]


@each(KINDS)
@pytest.mark.thorough
def test_an_export_plays_as_predict_does(workdir, algo, env, settings):
    export(tiny_run(algo, "run", env, lr=0.01, steps=80, **settings).output, "paddle", "policy")
    assert_export_plays_as_predict("paddle", env(**settings.get("env_args", {})), load_agent("run"))


@each([KINDS[2], KINDS[3], KINDS[5], KINDS[9]])
@pytest.mark.slow
def test_onnx_does_too(workdir, algo, env, settings):
    pytest.importorskip("paddle2onnx")
    export(tiny_run(algo, "run", env, lr=0.01, steps=80, **settings).output, "onnx", "policy")
    assert_export_plays_as_predict("onnx", env(), load_agent("run"))


def test_a_mask_is_needed_by_predict_unless_the_observation_holds_it(workdir):
    agent, obs = load_agent(tiny_run("dqn", "run", problems.Gated).output), np.zeros((4, 2))
    assert agent.predict(obs, mask=np.eye(4)).tolist() == [0, 1, 2, 3]
    assert {agent.sample(obs[0], mask=[0, 1, 1, 0]) for _ in range(200)} == {1, 2}
    with pytest.raises(ValueError, match="pass the allowed actions as mask="):
        agent.predict(obs)
    agent = load_agent(tiny_run("pg", "other", problems.GatedByObservation).output)
    assert agent.predict({"sign": obs[0], "action_mask": np.eye(4)[2]}) == 2


class Lenient(problems.Gated):
    def earned(self, action):
        return float(self.allowed[action])


@pytest.mark.parametrize("algo", ["pg", "ppo", "dqn"])
@pytest.mark.thorough
def test_an_offered_mask_is_used_unless_that_is_turned_off(workdir, algo):
    assert tiny_run(algo, "masked", Lenient).score == evaluate("masked", Lenient).mean == 5
    assert evaluate("masked", Lenient, mask=False).mean < 4
    tiny_run(algo, "run", Lenient, mask=False)
    assert evaluate("run", Lenient).mean < 4
    assert (
        evaluate("run", Lenient, mask=True).mean == evaluate(load_agent("run"), Lenient, mask=True).mean == 5
    )


def test_dqns_target_takes_the_best_allowed_action(workdir):
    trained = load_agent(tiny_run("dqn", "run", problems.Gated).output)
    obs = np.float32([[1, 0]] * 4)
    values = trained.alg.target_model.model(tensor(trained.encoder.normalizer.apply(obs))).numpy()[0]
    rows = tensor(trained.encoder.encode({"obs": obs, "mask": np.eye(4)}))
    target = trained.alg.target(paddle.ones([4, 1]), rows, paddle.full([4, 1], 0.5))
    np.testing.assert_allclose(target.numpy()[:, 0], 1 + 0.5 * values, atol=1e-6)


class Unaware(own_algorithm.A2C):
    @staticmethod
    def build_agent(config, encoder, model=None):
        network = own_algorithm.Model(encoder.shape[0], encoder.act_dim)
        return own_algorithm.Agent(own_algorithm.ActorCritic(network, config), config.seed)


def test_an_outside_algorithm_cannot_play_a_forbidden_action(workdir):
    assert tiny_run(A2C, "aware", Lenient).score == 5
    with pytest.raises(ValueError, match=r"mask forbids.*--no-mask"):
        train(Unaware, problems.Gated, steps=100, quiet=True)


def test_predict_carries_the_memory_and_reset_clears_it(workdir):
    agent = load_agent(tiny_run("ppo", "run", problems.Cue, lr=0.01, **MEMORY).output)
    blank = np.zeros(2)
    fresh = agent.probabilities(blank)
    agent.predict(np.float32([1, 0]))
    after = agent.probabilities(blank)
    assert not np.allclose(after, fresh)
    np.testing.assert_array_equal(agent.probabilities(blank), after)
    agent.reset()
    np.testing.assert_array_equal(agent.probabilities(blank), fresh)


@pytest.mark.parametrize("size", [(8, 8), (10, 13), (36, 38), (43, 64), (96, 50)])
@pytest.mark.thorough
def test_every_row_and_column_reaches_the_network(workdir, size):
    space = gym.spaces.Box(0, 1, (*size, 1))

    def make():
        return gym.wrappers.TransformObservation(
            problems.Match(), lambda obs: np.full(space.shape, obs[0]), space
        )

    agent = load_agent(tiny_run("dqn", "run", make, steps=60, hidden=32).output)
    picture = paddle.to_tensor(
        np.random.default_rng(0).random((8, 1, *size), np.float32), stop_gradient=False
    )
    agent.alg.model(picture).sum().backward()
    reach = abs(picture.grad.numpy()).sum((0, 1))
    assert reach.any(axis=0).all() and reach.any(axis=1).all()


@pytest.mark.parametrize("algo", ["pg", "dqn", A2C])
def test_actions_of_several_parts_are_sent_to_ppo(workdir, algo):
    with pytest.raises(ValueError, match=r"several parts.*use --algo ppo"):
        tiny_run(algo, "run", problems.Switches)
