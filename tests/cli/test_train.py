import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import paddle
import pytest
from PIL import Image

from parl_agents import evaluate, load_agent, train
from tests.support import ROOT, start, tiny_run

WATCHED = """
import runpy, sys
sockets = []
sys.addaudithook(lambda event, details: event.startswith("socket.") and sockets.append(event))
sys.argv = sys.argv[1:]
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    heavy = ["paddle", "ray", "ale_py", "h5py", "zarr", "pyarrow", "av", "IPython", "optuna", "onnx"]
    heavy += ["tensorboardX", "visualdl", "mujoco", "Box2D", "minigrid", "pygame", "fsspec"]
    heavy += ["huggingface_hub"]
    ours = ["porting", "study", "data.recorder", "data.formats.reading", "deploy.export", "runtime.remote"]
    heavy += [f"parl_agents.{name}" for name in ours]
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
    assert names == ["best.safetensors", "curve.png", "last.safetensors", "metrics.csv", "settings.yaml"]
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
        ("--algo dqn --batch-size 1e9", "--batch-size must be at most"),
        ("--algo dqn --batch-size 1e8", "lower --batch-size"),
        ("--algo dqn --gradient-steps 1e9", "--gradient-steps must be at most"),
        ("--algo dqn --n-step 1e9", "--n-step must be at most"),
        ("--algo dqn --train-every 1e9", "--train-every must be at most"),
        ("--algo ppo --batch-size 1e9", "--batch-size must be at most"),
        ("--algo ppo --epochs 1e9", "--epochs must be at most"),
        ("--algo ppo --rollout-steps 1e9", "--rollout-steps must be at most"),
        ("--algo ppo --rollout-steps 1e7 --num-envs 4096", "lower --rollout-steps"),
        ("--eval-episodes 1e9", "--eval-episodes must be at most"),
        pytest.param("--hidden " + "8192 " * 9999, "give --hidden fewer", id="deep"),
        ("--steps 1.5", "--steps"),
        ("--steps 1e999999999", "--steps"),
        ("--algo sarsa", "or your own as module:Name"),
    ],
)
@pytest.mark.thorough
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


def test_counts_may_be_written_as_powers_and_the_settings_in_force_are_printed(command, no_curve):
    result = command("train", "--algo", "dqn", "--steps", "2.56e2", "--eval-episodes", 1, "--output", "run")
    assert "Given: steps=256 eval_episodes=1\n  Preset CartPole-v1: target=490.0 lr=0.01" in result.err
    result = command("train", "--resume", "run", "--steps", "5e2")
    assert "Given: steps=500\n  From the run, which began with preset CartPole-v1: env=" in result.err
    assert train(resume="run", steps=7.68e2, quiet=True).steps == 768
    plain = command("train", "--preset", "none", "--episodes", 1).err
    assert "Defaults, no preset: " in plain and " lr=0.01 " in plain


def test_far_more_threads_than_cores_are_capped(command, no_curve, monkeypatch):
    used = []
    monkeypatch.setattr("parl_agents.nn.private.set_threads", used.append)
    assert "far more than" in command("train", "--threads", 4096, "--episodes", 1).err
    assert 1 <= used[0] <= os.cpu_count()


@pytest.mark.parametrize("folder", ["-d", "./~me", "a 'b' $c"])
def test_the_printed_command_works_for_any_folder(command, no_curve, monkeypatch, folder):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    words = ["--episodes", 1, "--max-episode-steps", 3, f"--output={folder}"]
    printed = shlex.split(command("train", *words).out.partition("Watch it: ")[2])
    assert (printed[0], command(*printed[1:]).status) == ("parl-agents", 0)


def test_the_printed_command_works_for_an_environment_that_cannot_render(command, no_curve):
    printed = command("train", "--env", "tests.toys:Match", "--episodes", 1).out.partition("Evaluate it: ")[2]
    assert command(*shlex.split(printed)[1:]).status == 0


def test_every_path_expands_the_home_folder(command, no_curve, monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    for words in [
        "train --episodes 1 --max-episode-steps 3 --output ~/run",
        "train --resume ~/run --output ~/run --episodes 129",
        "evaluate ~/run --video ~/pole.gif",
        "export ~/run --format pdparams --output ~/weights",
        "plot ~/run --output ~/curves.png",
    ]:
        assert command(*words.split()).status == 0, words
    load_agent("~/run").save("~/agent")
    load_agent("~/run").restore("~/agent")
    # Matplotlib makes its hidden folders there, if this test is the first to import it.
    written = [path.name for path in (tmp_path / "home").glob("[!.]*")]
    assert sorted(written) == ["agent", "curves.png", "pole.gif", "run", "weights"]
    assert os.listdir() == []


NOISY = """
import atexit, ctypes, os
from tests.toys import Match
libc = ctypes.CDLL(None)
libc.puts(b"loading")
atexit.register(print, "leaving")
atexit.register(libc.puts, b"unloading")
class Noisy(Match):
    def reset(self, **options):
        libc.puts(b"from C"), os.write(1, b"raw"), os.system("echo child"), print("python")
        return super().reset(**options)
"""


@pytest.mark.skipif(os.name != "posix", reason="it calls the C library")
@pytest.mark.thorough
def test_with_json_nothing_that_an_environment_prints_reaches_standard_output(workdir):
    Path("noisy.py").write_text(NOISY)
    for script, words in [
        ("train.py", "--output run --num-envs 1 --eval-episodes 1"),
        ("evaluate.py", "run"),
    ]:
        words = [*words.split(), "--env", "noisy:Noisy", "--episodes", 1, "--json"]
        out, err = start(script, *words, env={**os.environ, "PYTHONPATH": str(ROOT)}).communicate()
        assert json.loads(out)["env"] == "noisy:Noisy"
        assert all(
            word in err for word in ["loading", "from C", "raw", "child", "python", "leaving", "unloading"]
        )


def test_a_pipe_gets_occasional_lines_of_progress(command, no_curve, monkeypatch):
    words = ["train", "--episodes", 12, "--num-envs", 4, "--eval-episodes", 1, "--no-early-stop"]
    assert re.findall(r"\d+/12 .*", command(*words).err) == ["12/12 episodes (100%)"]
    monkeypatch.setattr("parl_agents.console.LINE_EVERY_SECONDS", 0)
    assert "\n4/12 episodes (33%)\n8/12 episodes (67%)\n" in command(*words).err
