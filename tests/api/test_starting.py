"""--init and --save-every."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

from parl_agents import evaluate, load_agent, train
from parl_agents.errors import InputError
from parl_agents.storage import checkpoint
from tests import toys
from tests.stored import tasks
from tests.support import A2C, ROOT, SHIPPED, assert_same_arrays, log_rows, tiny_run
from tests.toys.demonstrated import Echo, demonstrate, store

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


def first_answers(ask, **settings):
    """What `ask` gets from the agent of a new run, before it has learned anything."""
    answers = []
    train(**settings, callbacks=lambda row, agent: answers.append((row["steps"], ask(agent))), quiet=True)
    assert answers[0][0] == 0
    return answers[0][1]


@pytest.mark.parametrize("algo", ["pg", "ppo", "dqn", "sac", "td3", A2C])
@pytest.mark.thorough
def test_a_new_run_begins_with_the_weights_and_statistics(algo):
    env = "Pendulum-v1" if algo in ("sac", "td3") else "CartPole-v1"
    tiny_run(algo, "first", env, wrap="ObsNorm", lr=0.02, max_episode_steps=30, seed=5)
    seen = np.random.default_rng(0).normal(size=(40, 3 if env == "Pendulum-v1" else 4)).astype(np.float32)

    def ask(agent):
        return [agent.predict(obs) for obs in seen]

    found = first_answers(ask, algo=algo, init="first", lr=1e-4, output="second")
    np.testing.assert_array_equal(found, ask(load_agent("first", algo=algo)))
    config = checkpoint.read("second/last.safetensors")["config"]
    assert [config[name] for name in ("lr", "hidden", "wrap", "seed")] == [1e-4, [8], ["ObsNorm"], 0]

    train(algo, config="second", output="third", quiet=True)
    assert_same_arrays("second/last.safetensors", "third/last.safetensors")


@pytest.mark.filterwarnings("ignore:the budget ends within")
def test_the_target_network_starts_as_the_policy_and_replay_starts_empty():
    tiny_run("dqn", "first", lr=0.05, sync_every=10_000)
    train(init="first", steps=20, output="second", quiet=True)
    old, new = (checkpoint.read(f"{name}.safetensors") for name in ("first/best", "second/last"))
    copies = [
        part
        for part in new["agent"].values()
        if isinstance(part, dict) and part.keys() == old["agent"]["model"].keys()
    ]
    assert len(copies) == 2
    for name, values in old["agent"]["model"].items():
        assert all(np.array_equal(copy[name], values) for copy in copies)
    assert new["progress"]["steps"] == 20


@pytest.mark.thorough
def test_a_started_run_resumes_exactly_when_its_origin_is_gone():
    tiny_run("dqn", "first")
    train(init="first", steps=400, output="whole", quiet=True)
    train(init="first", steps=200, output="halves", quiet=True)
    Path("first").rename("gone")
    train(resume="halves", steps=400, quiet=True)
    assert_same_arrays("whole/last.safetensors", "halves/last.safetensors")
    assert log_rows("whole")[-1] == log_rows("halves")[-1]


def test_another_environment_of_the_same_spaces_and_a_released_policy(command):
    result = command("train", "--init", SHIPPED, "--env", "CartPole-v0", "--episodes", 1, "--output", "run")
    assert result.status == 0, result.err
    assert float(log_rows("run")[0]["eval_mean"]) == 200


@pytest.mark.filterwarnings("ignore:the budget ends within")
@pytest.mark.parametrize("name", [name for name in tasks.RUNS if not name.startswith("bc")])
@pytest.mark.thorough
def test_a_run_of_the_first_release_can_be_started_from(name):
    run, seen = ROOT / "tests/stored/format-1" / name, tasks.observations(tasks.RUNS[name])

    def ask(agent):
        return [agent.predict(obs) for obs in seen]

    found = first_answers(ask, init=run, env=tasks.RUNS[name], steps=1)
    np.testing.assert_allclose(found, ask(load_agent(run)), atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden": 16}, r"its network has --hidden \[8\], not \[16\]"),
        ({"activation": "relu"}, "its network has --activation tanh, not relu"),
        ({"env": "Acrobot-v1"}, "it was trained on .*4.*, and this run has .*6"),
        ({"wrap": "ObsNorm"}, "it was trained without --wrap ObsNorm"),
        ({"algo": "dqn"}, "a policy of ppo"),
        ({"recurrent": True}, "--init does not fit"),
    ],
)
@pytest.mark.filterwarnings("ignore:first is for")
@pytest.mark.thorough
def test_what_does_not_fit_is_refused_by_name(change, message):
    tiny_run("ppo", "first", steps=40)
    with pytest.raises(InputError, match=message):
        train(init="first", output="second", quiet=True, **change)
    assert not Path("second").exists()


class Dial(toys.Match):
    """In real units: the best action is 30 or 50, where the demonstrator turns to 33 or 47."""

    observation_space = gymnasium.spaces.Dict(
        noise=gymnasium.spaces.Box(-9, 9, (1,)), sign=gymnasium.spaces.Box(0, 900, (2,))
    )
    action_space = gymnasium.spaces.Box(0, 100, (1,))

    def show(self):
        return {
            "noise": self.np_random.uniform(-9, 9, 1).astype(np.float32),
            "sign": 500 + 100 * super().show(),
        }

    def earned(self, action):
        return -abs(float(action[0]) - (30, 50)[self.sign])

    def expert(self, episode):
        return np.array([(33, 47)[self.sign]], np.float32)


@pytest.mark.thorough
def test_ppo_begins_as_the_cloned_policy_and_surpasses_its_teacher(workdir):
    cloning = {"hidden": [16], "lr": 0.01, "steps": 200, "observe": "obs/sign", "quiet": True}
    train("bc", Dial, dataset=store(demonstrate(Dial, 20), workdir), output="clone", **cloning)
    seen = [Dial().reset(seed=seed)[0] for seed in range(8)]

    def ask(agent):
        return [agent.reset() or agent.predict(obs) for obs in seen]

    settings = {
        "steps": 4000,
        "num_envs": 4,
        "rollout_steps": 50,
        "batch_size": 100,
        "gamma": 0.1,
        "lr": 1e-3,
    }
    found = first_answers(ask, algo="ppo", env=Dial, init="clone", output="tuned", **settings)
    np.testing.assert_allclose(found, ask(load_agent("clone")), atol=1e-3)
    assert evaluate("clone", Dial).mean == pytest.approx(-15, abs=1)
    assert evaluate("tuned", Dial).mean > -5


def test_a_discrete_clone_fits_ppo_unless_it_sees_several_steps(workdir):
    cloning = {"dataset": store(demonstrate(Echo, 9), workdir), "hidden": [8], "steps": 30, "lr": 0.05}
    for steps in (1, 2):
        train("bc", Echo, obs_horizon=steps, pred_horizon=2, output=f"clone{steps}", quiet=True, **cloning)

    def ask(agent):
        return [agent.reset() or agent.probabilities(symbol) for symbol in (5, 6, 7)]

    found = first_answers(ask, algo="ppo", env=Echo, init="clone1", steps=8, rollout_steps=4)
    np.testing.assert_allclose(found, ask(load_agent("clone1")), atol=1e-5)
    with pytest.raises(InputError, match="sees several steps; clone with --obs-horizon 1"):
        train("ppo", Echo, init="clone2")


@pytest.mark.thorough
def test_numbered_policies_are_those_of_their_moment_and_serve_like_any_other(command):
    tiny_run("ppo", "run", steps=160, save_every=100)
    train(resume="run", steps=320, quiet=True)
    kept = sorted(Path("run/checkpoints").iterdir())
    assert [path.stem for path in kept] == ["steps-000000120", "steps-000000200", "steps-000000320"]
    tiny_run("ppo", "short", steps=200)
    ours, theirs = (checkpoint.read(path)["agent"]["model"] for path in (kept[1], "short/last.safetensors"))
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)

    assert command("evaluate", kept[1], "--json").json["mean"] == evaluate("short/last.safetensors").mean
    assert command("export", kept[1], "--output", "exported").status == 0
    assert command("train", "--init", kept[1], "--steps", 40).status == 0


def test_the_command_line_finds_the_algorithm_of_a_stable_baselines3_model(command, no_curve):
    model = ROOT / "tests" / "porting" / "sb3" / "sac.zip"
    words = ["--env", "Pendulum-v1", "--steps", 1, "--eval-episodes", 1, "--tau", 0.1, "--json"]
    assert command("train", "--init", model, *words).json["algo"] == "sac"
