import shutil
import sys
from pathlib import Path

import pytest
import yaml

from parl_agents import train
from parl_agents.api.sources import gather
from parl_agents.errors import InputError
from parl_agents.storage import checkpoint, settings_file
from tests.support import A2C, ROOT, assert_same_arrays, log_rows, tiny_run

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


def read(text, **given):
    Path("s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return gather(given, "s.yaml").options


@pytest.mark.parametrize("algo", ["pg", "ppo", "dqn", "sac", "td3", A2C])
@pytest.mark.thorough
def test_a_runs_own_file_repeats_it_bit_for_bit(command, algo):
    env = {"env": "Pendulum-v1", "env_args": {"g": 3.5}} if algo in ("sac", "td3") else {}
    tiny_run(algo, "first", seed=7, lr=1 / 300, wrap=["ObsNorm"], max_episode_steps=30, **env)
    named = ["--algo", algo] * (algo == A2C)
    assert command("train", "--config", "first/settings.yaml", "--output", "again", *named).status == 0
    assert_same_arrays("first/last.safetensors", "again/last.safetensors")
    assert log_rows("first") == log_rows("again")
    stored = yaml.safe_load(Path("again/settings.yaml").read_text())
    assert (stored["seed"], stored["versions"]["gymnasium"]) == (7, sys.modules["gymnasium"].__version__)


def test_flags_win_over_the_file_and_one_budget_replaces_the_other(command):
    tiny_run("pg", "first", lr=0.5)
    command("train", "--config", "first", "--lr", 0.25, "--episodes", 8, "--output", "second")
    config = checkpoint.read("second/last.safetensors")["config"]
    assert [config[name] for name in ("lr", "episodes", "steps", "num_envs")] == [0.25, 8, None, 4]


@pytest.mark.parametrize(
    "text",
    [
        "algo: ppo\nlr: 0.001\nsteps: 100000\nhidden: [8, 4]\nearly_stop: false\n",
        "\ufeffalgo: ppo\r\nlr: 1e-3  # 学习率\r\nsteps: 1e5\r\nhidden: 8,4\r\nearly-stop: no\r\n",
        "---\n--algo: ppo\nlr: '1E-3'\nsteps: 100_000\nhidden:\n  - 8\n  - 4\nearly_stop: False\ntarget:\n",
        '{"algo": "ppo", "lr": 1e-3, "steps": 1.0e+5, "hidden": [8, 4], "early_stop": false}',
        "algo: ppo\nlr: .001\nsteps: 0100000\nhidden: (8, 4)\nearly_stop: off".encode("utf-16"),
    ],
)
def test_a_file_reads_as_people_type_it(text):
    assert read(text) == {"algo": "ppo", "lr": 0.001, "steps": 100_000, "hidden": [8, 4], "early_stop": False}


def test_an_environments_arguments_come_back_as_they_were():
    arguments = {
        "texts": ["1e-3", "no", "None", "12:30", "2024-01-01", "", " a", "(1, 2)", "数据: x", "a\nb", "~"],
        "numbers": [1e-7, 1e22, -0.0, 3, float("inf"), ".inf"],
        "pair": (1, (2.5, "x")), "by_id": {1: None, "k": True},
    }  # fmt: skip
    header = {"algo": "pg", "model": None, "config": {"env_args": arguments}}
    assert repr(read(settings_file.as_text(header))["env_args"]) == repr(arguments)
    typed = "env-args: {size: 1e3, wall-cells: [(1, 2), (3, 4)], at: 12:30, name: '5'}"
    assert read(typed, env_args={"size": 2})["env_args"] == {
        "size": 2, "wall_cells": [(1, 2), (3, 4)], "at": "12:30", "name": "5",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ngama: 0.9", "line 2: gama is not a setting of pg; did you mean gamma"),
        ("learning_rate: 0.1", "did you mean lr"),
        ("lr: 0,001", "line 1: --lr must be a finite number above 0, not '0,001'"),
        ("steps: 1.5", "--steps must be a whole number"),
        ("eval_every: 1\neval-every: 2", "line 2, sets eval_every again"),
        ("lr:0.1", "holds no settings"),
        ("lr：0.1", "holds no settings"),
        ("", "holds no settings"),
        ("lr: 0.1\n\tseed: 2", "line 2, is not YAML"),
        ("lr: 0.1\n---\nseed: 2", "is not YAML"),
        ("lr: 0.1 # 学习率".encode("gbk"), "not text in UTF-8"),
        ("resume: run", "give --resume as a flag"),
        ("format_version: 2", "upgrade parl-agents"),
        ("lr: !!python/object/apply:os.mkdir [made]", "write plain values only"),
        ("env_args: &a {a: *a}", "too many for settings"),
        pytest.param("#" * (1 << 20) + "\nlr: 1", "is over 1 MiB", id="large"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
    assert not Path("made").exists()


@pytest.mark.parametrize("key", ["algo", "model", "env", "eval_env", "wrap"])
def test_a_module_that_only_the_file_names_is_not_imported(command, key):
    Path("stranger.py").write_text("open('imported', 'w')")
    Path("s.yaml").write_text(f"{key}: stranger:Thing")
    for words in (["train"], ["train", "--help"], ["sweep"]):
        result = command(*words, "--config", "s.yaml")
        assert "--help" in words or (result.status, "stranger:Thing" in result.err) == (2, True)
    assert not Path("imported").exists()


def test_own_code_is_named_again_and_keeps_its_place_among_the_wrappers(command):
    shutil.copy(ROOT / "tests" / "plugins.py", "my_parts.py")
    tiny_run("pg", "first", model="my_parts:Relu", wrap=["my_parts:Bonus:2", "ObsNorm"])
    named = ["--model", "my_parts:Relu", "--wrap", "my_parts:Bonus:2"]
    assert command("train", "--config", "first", *named, "--output", "again").status == 0
    assert_same_arrays("first/last.safetensors", "again/last.safetensors")


def test_another_environment_does_not_get_the_first_ones_target():
    with pytest.warns(UserWarning, match="is for CartPole-v1, so this is left out: target"):
        assert read("env: CartPole-v1\ntarget: 9\nlr: 1", env="Acrobot-v1") == {"env": "Acrobot-v1", "lr": 1}


def test_other_versions_are_noted():
    with pytest.warns(UserWarning, match="written with numpy 1.0; with other versions"):
        read("versions: {numpy: '1.0'}\nlr: 1")


@pytest.mark.thorough
def test_resuming_updates_the_file_and_keeps_an_edited_one():
    tiny_run("ppo", "run")
    train(resume="run", steps=400, quiet=True)
    assert [path.name for path in Path("run").glob("*.yaml")] == ["settings.yaml"]
    edited = Path("run/settings.yaml").read_text() + "# my notes\n"
    assert "steps: 400" in edited
    Path("run/settings.yaml").write_text(edited)
    train(resume="run", steps=600, quiet=True)
    assert Path("run/settings-earlier.yaml").read_text() == edited


def test_a_preset_names_its_algorithm_in_a_file_and_beside_one(command):
    Path("own.yaml").write_text("preset: pusht-state\nnoise_levels: 50\n")
    Path("bare.yaml").write_text("noise_levels: 50\n")
    assert gather({}, "own.yaml").options["noise_levels"] == 50
    assert gather({"preset": "pusht-state"}, "bare.yaml").options["noise_levels"] == 50
    refused = command("sweep", "--preset", "pusht-state", "--vary", "noise_levels=0,50")
    assert "--noise-levels must be" in refused.err
