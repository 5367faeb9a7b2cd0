import json
import os
import subprocess
import sys
from pathlib import Path

import paddle
import pytest
from PIL import Image

from parl_agents import evaluate, load_agent
from tests.support import ROOT, tiny_run

WATCHED = """
import runpy, sys
sockets = []
sys.addaudithook(lambda event, details: event.startswith("socket.") and sockets.append(event))
sys.argv = sys.argv[1:]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    heavy = ["paddle", "ray", "ale_py", "h5py", "zarr", "pyarrow", "av"]
    print("sockets", sockets, "imported", [name for name in heavy if name in sys.modules])
"""


def watched(script, *words):
    command = [sys.executable, "-c", WATCHED, ROOT / script, *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout.splitlines(), done.stderr


def test_the_default_run_solves_cartpole_quietly(workdir):
    (summary, footprint), err = watched("train.py")
    (folder,) = Path("models").iterdir()
    assert summary.startswith("Solved CartPole-v1")
    assert summary.endswith(f"evaluate.py {folder} --render")
    assert footprint == "sockets [] imported ['paddle']"
    assert "%|" not in err and "\r" not in err, "a pipe gets no redrawn bar"
    assert "Preset CartPole-v1: episodes=25600 lr=0.08 " in err
    lines = [line for line in err.splitlines() if not line.startswith("  ")]
    assert lines[0].startswith("Training pg on CartPole-v1, device ")
    assert all(line.startswith("episodes ") for line in lines[1:]), err
    names = sorted(path.name for path in folder.glob("[!.]*"))
    assert names == ["best.safetensors", "curve.png", "last.safetensors", "metrics.csv"]
    assert Image.open(folder / "curve.png").size == (700, 400)
    assert evaluate(folder).mean >= 475


@pytest.mark.parametrize("script", ["train.py", "evaluate.py"])
def test_help_needs_no_paddle(script):
    lines, _ = watched(script, "--help")
    assert any("--episodes" in line for line in lines)
    assert lines[-1] == "sockets [] imported []"


def test_json_underscores_and_a_new_folder_for_each_run(command, no_curve):
    words = ["--max_episodes", 4, "--num_envs=2", "--hidden", "5,6", 7, "--eval-episodes", 1, "--json"]
    first, second = command("train", *words).json, command("train", *words).json
    assert (first["episodes"], first["solved"]) == (4, False)
    assert first["output"] != second["output"]
    assert load_agent(first["output"]).header["config"]["hidden"] == (5, 6, 7)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--env cartpole-v9", "did you mean CartPole-v"),
        ("--env Pendulum-v1", "use --algo ppo"),
        ("--algo dqn --env Pendulum-v1", "use --algo ppo"),
        ("--lr 0", "--lr must be"),
        ("--lr nan", "--lr must be"),
        ("--lr inf", "--lr must be"),
        ("--gamma 1.5", "--gamma must be"),
        ("--episodes -3", "--episodes must be"),
        ("--episodes 0", "--episodes must be"),
        ("--episodes 5 --steps 5", "not both"),
        ("--num-envs 0", "--num-envs must be"),
        ("--hidden 0", "--hidden must be"),
        ("--hidden wide", "takes numbers"),
        ("--seed -1", "--seed must be"),
        ("--actors 0", "--actors must be"),
        ("--preset fast", "its presets: tutorial"),
        ("--buffer-size 5", "not a setting of pg"),
        ("--wrap FrameStak", "FrameStack"),
        ("--wrap WarpFrame", "WarpFrame"),
        ("--resume nowhere", "not a run folder"),
        ("--algo dqn --buffer-size 1000000000000", "GB"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(command, words, message):
    result = command("train", *words.split())
    assert (result.status, result.out, os.listdir()) == (2, "", [])
    assert message in result.err


@pytest.mark.skipif(paddle.is_compiled_with_cuda(), reason="this is a GPU build")
def test_a_cpu_build_says_how_to_get_the_gpu_one(command):
    assert "paddlepaddle-gpu" in command("train", "--device", "gpu").err


def test_a_folder_with_files_is_left_alone(command):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    assert "already holds files" in command("train", "--output", "out").err
    assert os.listdir("out") == ["notes.txt"]


@pytest.mark.parametrize(
    "words", ["--lr 0.5", "--algo ppo", "--env Acrobot-v1", "--output other", "--seed 4"]
)
def test_a_resumed_run_keeps_its_settings(command, no_curve, words):
    tiny_run("pg", "run")
    before = Path("run/last.safetensors").read_bytes()
    result = command("train", "--resume", "run", "--steps", 999, *words.split())
    assert (result.status, words.split()[0] in result.err) == (2, True)
    assert Path("run/last.safetensors").read_bytes() == before


def test_a_checkpoint_never_imports_a_module(command, no_curve):
    Path("chatty.py").write_text("from tests.toys import Match\nprint('imported')")
    result = command("train", "--env", "chatty:Match", "--episodes", 1, "--output", "run", "--json")
    assert json.loads(result.out)["env"] == "chatty:Match"
    assert "cut at 10,000 steps" in result.err
    del sys.modules["chatty"]
    for words in (["evaluate", "run"], ["train", "--resume", "run"]):
        assert "add: --env chatty:Match" in command(*words).err
    load_agent("run")
    assert "chatty" not in sys.modules
    assert command("evaluate", "run", "--env", "chatty:Match").status == 0
