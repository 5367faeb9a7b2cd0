"""What holds for one agent holds for several: resume, workers, check, export and sweeps."""

import json
import shutil

import numpy as np
import paddle
import pytest
from gymnasium.spaces import Text
from PIL import Image

from parl_agents import check, evaluate, export, load_agent, train
from parl_agents.errors import InputError
from tests.support import ROOT, assert_same_arrays, log_rows
from tests.toys import games

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (games.WithState, {}),
        (games.Shifts, {"policies": "separate"}),
        (games.Plant, {}),
        (games.Doors, {"recurrent": True}),
        (games.Bids, {}),
        (games.Bids, {"recurrent": True, "policies": "separate"}),
        pytest.param("pettingzoo.classic:tictactoe_v3", {"workers": 2}, marks=pytest.mark.thorough),
        pytest.param("mpe2:simple_speaker_listener_v4", {"workers": 2}, marks=pytest.mark.thorough),
    ],
)
@pytest.mark.thorough
def test_a_stop_and_a_resume_equal_a_straight_run(env, settings):
    settings = settings | {"rollout_steps": 7, "eval_every": 56}
    games.small_run("straight", env, steps=168, **settings | {"workers": 0})
    games.small_run("stopped", env, steps=84, **settings)
    train("ppo", env, resume="stopped", steps=168, quiet=True, device="cpu")
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
    assert log_rows("straight") == log_rows("stopped")


@pytest.mark.parametrize(
    "env",
    [
        games.Contrary,
        games.Doors,
        pytest.param("pettingzoo.classic:tictactoe_v3", marks=pytest.mark.slow),
        "mpe2:simple_spread_v3",
    ],
)
@pytest.mark.thorough
def test_check_passes_a_sound_environment(env):
    assert check(env).problems == []


def test_an_id_from_pettingzoos_registry_takes_arguments(monkeypatch):
    pettingzoo = pytest.importorskip("pettingzoo", minversion="1.28")
    spec = pettingzoo.EnvSpec("Coins-v0", lambda length: faulty(length=length)())
    monkeypatch.setitem(pettingzoo.parallel_registry, spec.id, spec)
    assert evaluate(lambda obs: obs, "Coins_v0", env_args={"length": 7}, episodes=1).returns == [7]


def test_check_reports_what_pettingzoos_own_test_finds():
    class NewSpaces(games.Together):
        def action_space(self, agent):
            return self.spaces_of(agent)[1]

    [problem] = check(NewSpaces).problems
    assert "PettingZoo's API test says" in problem and "same space object" in problem


def faulty(**methods):
    return type("Faulty", (games.Together,), methods)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (faulty(reward=lambda self, agent, _: np.nan if agent == "right" else 0), "gave right a NaN"),
        (faulty(reward=lambda self, agent, _: [0, 1]), "reward of left"),
        (faulty(see=lambda self, agent: [0, 1] if agent == "right" else 0), "right"),
        (faulty(see=lambda self, agent: 5 if agent == "right" else 0), "right"),
        (faulty(see=lambda self, agent: np.nan if agent == "right" else 0), "right"),
        (faulty(see=lambda self, agent: None), "left is in `agents` but has no observation"),
        (faulty(info=lambda self, agent: {"action_mask": [agent == "left", 0]}), "right"),
        (faulty(info=lambda self, agent: {"action_mask": [1] * len(agent)}), "left"),
        (faulty(spaces_of=lambda self, agent: (Text(3), Text(3))), "for the agent left"),
        (faulty(names=(1, "1")), "'1' in possible_agents"),
    ],
)
def test_a_fault_is_named_with_its_agent(env, message):
    with pytest.raises(InputError, match=message):
        games.small_run("run", env)


@pytest.mark.parametrize(
    ("algo", "env", "settings", "message"),
    [
        ("dqn", games.Together, {}, "several agents, which dqn cannot play; use --algo auto or ppo"),
        ("pg", games.Bids, {}, "which pg cannot play"),
        ("ppo", games.Together, {"actors": 2}, "--actors"),
        ("ppo", games.Together, {"wrap": ["FrameStack:2"]}, "only ObsNorm"),
        ("ppo", games.Bids, {"score": "max_reward"}, "leave out --score max_reward"),
        ("ppo", "CartPole-v1", {"policies": "separate"}, "--policies is for several agents"),
    ],
)
def test_what_cannot_work_is_refused_by_name(workdir, algo, env, settings, message):
    with pytest.raises(InputError, match=message):
        train(algo, env, output="run", quiet=True, **settings)
    assert not (workdir / "run").exists()


def test_evaluation_refuses_what_does_not_fit():
    games.small_run("run", games.Together)
    for env, options, message in [
        (games.Plant, {}, "left"),
        ("CartPole-v1", {}, "agent"),
        (games.Together, {"record": "demos", "format": "npz"}, "leave out --record"),
        (games.Together, {"opponent": "nobody"}, "--opponent takes random"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate("run", env, **options)


def test_a_shared_policys_export_is_told_which_agent_acts():
    games.learn(games.Contrary, 1500)
    export("run", "paddle", "policy")
    obs, agent = paddle.to_tensor([0, 1, 0, 1]), paddle.to_tensor([0, 0, 1, 1])
    assert paddle.jit.load("policy")(obs, agent).argmax(1).tolist() == [0, 1, 1, 0]


@pytest.mark.thorough
def test_each_policy_gets_an_export_of_its_own():
    runtime = pytest.importorskip("onnxruntime")
    games.small_run("run", games.Plant)
    files = export("run", "onnx", "plant.onnx")
    assert [file.name for file in files] == ["plant-valve.onnx", "plant-pump_1_2.onnx"]
    obs = np.float32([[101_000], [101_500]])
    [flow] = runtime.InferenceSession(files[0]).run(None, {"obs": obs})
    np.testing.assert_allclose(flow, load_agent("run").predict(obs, agent="valve"), rtol=1e-5)


@pytest.mark.thorough
def test_a_game_is_swept_compared_and_shown(command):
    pytest.importorskip("pettingzoo", minversion="1.28")
    words = "--algo", "ppo", "--env", "classic/tictactoe-v3", "--steps", 1, "--eval-episodes", 4
    swept = command("sweep", *words, "--vary", "policies=shared,separate", "--seeds", 1, "--output", "sweep")
    assert swept.status == 0, swept.err
    compared = command("compare", "sweep", "--json")
    assert "separate" in json.dumps(compared.json)
    assert command("train", *words, "--output", "run").status == 0
    [moves] = command("evaluate", "run", "--video", "game.gif", "--json").json["lengths"]
    assert Image.open("game.gif").n_frames == moves + 1


@pytest.mark.slow
def test_the_example_team_learns(command):
    shutil.copy(ROOT / "examples" / "porters.py", ".")
    assert command("check", "porters:Porters").status == 0
    result = command("train", "--algo", "auto", "--env", "porters:Porters", "--steps", 30_000, "--json").json
    assert result["score"] > -50  # standing still earns -120
