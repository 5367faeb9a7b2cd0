"""What a user may hand to others: files, terminal output and tracebacks."""

import shutil
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

from parl_agents import evaluate, export, load_agent, train
from parl_agents.data import save
from parl_agents.storage import checkpoint
from tests import toys
from tests.support import ROOT, assert_same_arrays, tiny_run

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
SECRETS = {"password": "hunter2", "feed": "https://li:swordfish@feed.example/prices?sig=0a1b2c3d4e"}
FLAGS = [word for key, value in SECRETS.items() for word in ("--env-arg", f"{key}={value}")]
SHORT = ["--preset", "none", "--num-envs", 2, "--episodes", 4, "--eval-episodes", 1]
MARKET = """
from tests.toys import Match

class Market(Match):
    def __init__(self, password, feed, is_down=False):
        assert len(password) == 7 and "<" not in feed
        if is_down:
            raise ConnectionError(f"no answer from {feed} to {password}")
"""


@pytest.fixture
def market(workdir, monkeypatch):
    Path("market.py").write_text(MARKET)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    yield ["--env", "market:Market"]
    sys.modules.pop("market", None)


def assert_tells_nothing(*texts, words=("hunter2", "swordfish", "0a1b2c3d4e")):
    contents = {f"text {number}": text.encode() for number, text in enumerate(texts)}
    contents |= {
        str(path): str(path).encode() + path.read_bytes() for path in Path().rglob("*") if path.is_file()
    }
    assert [(name, word) for name in contents for word in words if word.encode() in contents[name]] == []


def test_secrets_go_nowhere_and_are_asked_for_again(command, market):
    said = [command("train", *market, *FLAGS, *SHORT, "--save-every", 2, "--output", "run")]
    for words in (["evaluate", "run", "--episodes", 1], ["train", "--resume", "run", "--episodes", 8]):
        refused, given = command(*words, *market), command(*words, *market, *FLAGS)
        assert (refused.status, "add --env-arg password=VALUE" in refused.err, given.status) == (2, True, 0)
        said += [given, command(*words, *FLAGS)]
    said.append(command("check", market[1], *FLAGS))
    said.append(command("export", "run", "--output", "policy"))
    said.append(
        command("evaluate", "run", *market, *FLAGS, "--episodes", 1, "--record", "set", "--format", "npz")
    )
    said.append(command("train", *market, *FLAGS, "--no-such-flag", "token=swordfish"))
    assert_tells_nothing(*(each.out + each.err for each in said))

    command("train", *market, *FLAGS, *SHORT, "--episodes", 8, "--output", "straight")
    assert_same_arrays("run/last.safetensors", "straight/last.safetensors")


def test_a_new_password_is_no_change_of_the_environment(market):
    tiny_run("dqn", "run", market[1], env_args=SECRETS)
    train(resume="run", env=market[1], env_args=SECRETS | {"password": "xk3n9qz"}, steps=240, quiet=True)
    assert checkpoint.read("run/last.safetensors")["parts"]["experience"]["stored"] > 200


def test_a_simulators_own_error_does_not_quote_them(market):
    with pytest.raises(Exception) as raised:
        train(env=market[1], env_args=SECRETS | {"is_down": True})
    text = "".join(traceback.format_exception(raised.value))
    assert "no answer from https://<hidden>@feed.example" in text
    program = [sys.executable, "-m", "parl_agents", "check", market[1], *FLAGS, "--env-arg", "is_down=true"]
    done = subprocess.run(program, capture_output=True, text=True)
    assert "no answer from" in done.stdout + done.stderr
    assert_tells_nothing(text, done.stdout, done.stderr)


@pytest.mark.thorough
def test_a_sweep_keeps_them_to_itself_and_goes_on_with_them(command, market):
    words = ["sweep", *market, *FLAGS, *SHORT, "--jobs", 2]
    said = [command(*words, "--seeds", seeds) for seeds in (1, 2)]
    assert [each.status for each in said] == [0, 0]
    (folder,) = Path("models").iterdir()
    said.append(command("compare", folder, *market, *FLAGS, "--episodes", 1))
    said.append(command("sweep", "--vary", "env-arg.password=hunter2,swordfish"))
    assert [each.status for each in said[2:]] == [0, 2]
    assert_tells_nothing(*(each.out + each.err for each in said))


class Priced(toys.Match):
    def __init__(self, table):
        self.pay = float(Path(table).read_text())

    def earned(self, action):
        return self.pay * super().earned(action)


def demonstrations():
    return [{"obs": np.full((5, 1), side, "f4"), "action": np.full(5, int(side > 0))} for side in (-1, 1) * 5]


def train_in(project):
    project.mkdir()
    (project / "pay.txt").write_text("2")
    save(demonstrations(), project / "demos.npz", "npz")
    tiny_run("pg", project / "first", Priced, env_args={"table": str(project / "pay.txt")}, save_every=8)
    train(env=Priced, init=project / "first", steps=40, output=project / "second", quiet=True)
    train("bc", dataset=project / "demos.npz", steps=2, hidden=[4], output=project / "clone", quiet=True)


@pytest.mark.parametrize("format", ["paddle", "pdparams", "onnx"])
@pytest.mark.thorough
def test_a_policy_or_export_holds_no_absolute_path(workdir, format):
    if format == "onnx":
        pytest.importorskip("paddle2onnx")
    train_in(project := workdir / "homeofli")
    assert evaluate(project / "first", Priced, episodes=1).lengths == [5]  # the run's folder knows the path
    for name in ("first", "second", "clone"):
        load_agent(project / name).save(f"{name}-saved.safetensors")
        shutil.copy(project / name / "best.safetensors", f"{name}.safetensors")
        if not (name == "clone" and format == "pdparams"):
            export(project / name, format, f"{name}-export")
    shutil.copytree(project / "first" / "checkpoints", "numbered")
    shutil.rmtree(project)
    assert_tells_nothing(words=["homeofli", workdir.parent.name, str(ROOT), sys.prefix])
    with pytest.raises(ValueError, match="add --env-arg table=VALUE"):
        evaluate("first.safetensors", Priced)


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
@pytest.mark.thorough
def test_a_project_resumes_on_its_own_files_wherever_it_is_taken(workdir, move):
    train_in(workdir / "before")
    move("before", "after")
    if Path("before").exists():
        Path("before/pay.txt").write_text("not the copy's")
        Path("before/demos.npz").write_text("not the copy's")
    assert train(resume="after/clone", steps=4, quiet=True).steps == 4
    for name in ("first", "second"):
        assert train(resume=f"after/{name}", env=Priced, steps=400, quiet=True).steps >= 400


def test_a_files_text_reaches_the_terminal_without_control_codes(command):
    title = "\x1b]0;title\x07"
    episode = {"obs": np.zeros((3, 1)), "action": np.zeros(3), "task": np.full(3, f"lift {title}")}
    save([episode], "set.npz", "npz", env_id=f"Arm{title}")
    Path("settings.yaml").write_text('"lr\\e[2J": 1')
    Path("table.csv").write_text(f"episode,obs,action,note{title}\n0,0,1,2\n")
    tiny_run("pg", "run")
    state = checkpoint.read("run/best.safetensors")
    checkpoint.write("policy", state | {"config": state["config"] | {"env": f"CartPole{title}"}})
    commands = ["data info set.npz", "train --config settings.yaml", "data info table.csv", "evaluate policy"]
    for words in commands:
        result = command(*words.split())
        assert "\x1b" not in result.out + result.err and "x1b" in result.out + result.err, words
