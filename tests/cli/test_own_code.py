"""--algo, --model and --wrap as module:Name, and the objects themselves."""

import os
import shlex
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from examples.own_algorithm import A2C, Agent, Model
from parl_agents import evaluate, export, load_agent, train
from parl_agents.compat import parl
from parl_agents.config import OnlineConfig
from tests import toys
from tests.plugins import Hoarding, Pay, Relu
from tests.support import ROOT, tiny_run

pytestmark = pytest.mark.usefixtures("no_curve")
SHORT = ["--steps", 20, "--eval-episodes", 1, "--output", "run"]


@pytest.fixture
def mine(workdir):
    Path("mine.py").write_text("from examples.own_algorithm import A2C, Model\nfrom tests.plugins import *")
    yield
    sys.modules.pop("mine", None)


def test_a_refusal_prints_the_command_that_names_all_the_code_again(command, mine):
    named = shlex.split("--algo mine:A2C --model mine:Model --wrap mine:Pay:0.5")
    assert command("train", *named, "--wrap", "FrameStack:2", *SHORT, "--max-episode-steps", 4).status == 0
    for words in (
        "evaluate run --episodes 2",
        "export run --output policy",
        "train --resume run --steps 300",
    ):
        del sys.modules["mine"]
        refusal = command(*words.split())
        assert (refusal.status, "mine" in sys.modules) == (2, False)
        mended = shlex.split(refusal.err.splitlines()[-1])
        assert command(*mended[1:]).status == 0, mended
    assert command("evaluate", "run", *named, "--json").json["info"] == {"pay": 0.5}
    assert "keeps its wrappers" in command("evaluate", "run", *named[:-1], "mine:Pay:2").err
    assert "not mine:Hoarding" in command("evaluate", "run", *named, "--algo", "mine:Hoarding").err


def test_objects_are_stored_by_the_names_that_find_them(command):
    train(A2C, toys.Counter, model=Model, wrap=[Pay], steps=20, output="run", quiet=True)
    assert evaluate("run", toys.Counter, algo=A2C, model=Model, wrap=Pay, episodes=1).info == {"pay": 1}
    refusal = command("evaluate", "run", "--env", "tests.toys:Counter").err
    assert (
        "--algo examples.own_algorithm:A2C --model examples.own_algorithm:Model --wrap tests.plugins:Pay"
        in refusal
    )


def test_a_wrapper_that_has_no_name_is_asked_for_in_python(workdir):
    wrap = ["ObsNorm", partial(Pay, amount=2)]
    assert tiny_run("pg", "run", toys.Counter, wrap=wrap, score="info/pay").score == 2
    with pytest.raises(ValueError, match=r"pass wrap=\[partial\]"):
        evaluate("run", toys.Counter)
    assert train(resume="run", env=toys.Counter, wrap=wrap, steps=300, quiet=True).steps >= 300


def test_two_algorithms_may_give_one_flag_different_types(command, mine):
    assert command("train", "--algo", "mine:Hoarding", "--momentum", "low", "--epochs", *SHORT).status == 0
    config = load_agent("run", algo=Hoarding).header["config"]
    assert (config["momentum"], config["epochs"]) == ("low", True)
    assert command("train", "--resume", "run", "--algo", "mine:Hoarding", "--momentum", "low").status == 0
    assert "--momentum MOMENTUM" in command("train", "--algo", "mine:Hoarding", "--help").out
    assert "invalid float value" in command("train", "--momentum", "low").err


def test_a_copied_folder_is_an_algorithm_with_presets_of_its_own(command):
    Path("copied").mkdir()
    for file in (ROOT / "parl_agents" / "algorithms" / "policy_gradient").glob("*.*"):
        text = file.read_text().replace("parl_agents.algorithms.policy_gradient", "copied")
        Path("copied", file.name).write_text(text.replace('"lr": 0.08', '"lr": 0.07'))
    assert "lr=0.07" in command("train", "--algo", "copied:train", *SHORT).err


def test_a_stock_checkpoint_takes_a_model_from_the_command_line(command, mine):
    parl.Agent(parl.Algorithm(Relu(4, 2))).save("model.ckpt")
    assert command("evaluate", "model.ckpt", "--env", "CartPole-v1", "--model", "mine:Relu").status == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--algo mine:A2c", "did you mean A2C"),
        ("--algo nowhere:A2C", "no module 'nowhere'"),
        ("--algo mine.py:A2C", "use --algo mine:Name"),
        ("--algo mine:Hoarder", "lacks Config, build_agent(config, encoder, model), train(config, run)"),
        ("--algo mine:Hoarding --model mine:Relu", "does not use the model Relu"),
        ("--algo mine:Counting", "no default budget"),
        ("--algo mine:A2C --rollout-steps 0", "--rollout-steps must be"),
        ("--model Relu", "--model takes module:Name"),
        ("--wrap mine:Drift", "cannot be called as Name(env)"),
        ("--wrap builtins:id", "must return a Gymnasium environment"),
        ("--wrap mine:3", "unknown wrapper 'mine'"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(command, mine, words, message):
    result = command("train", *words.split())
    assert (result.status, result.out, Path("models").exists()) == (2, "", False)
    assert message in result.err


class Undecorated(OnlineConfig):
    width: int = 3


@dataclass
class Untyped(OnlineConfig):
    lr = 0.5


@dataclass
class Clashing(OnlineConfig):
    device: str = "motor"


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"Config": Undecorated}, "needs the @dataclass"),
        ({"Config": Untyped}, "sets lr, but not as a field"),
        ({"Config": Clashing}, "train has that flag itself"),
        ({"train": lambda self, config, run: None}, "@staticmethod"),
        ({"train": staticmethod(lambda config, run: None)}, "without a `while run.keep_going"),
        ({"build_agent": staticmethod(lambda *given: parl.Agent(parl.Algorithm(Relu(4, 2))))}, "BaseAgent"),
    ],
)
def test_slips_in_an_algorithm_are_named(workdir, members, message):
    with pytest.raises(ValueError, match=message):
        train(type("Mine", (A2C,), members), steps=10)
    assert os.listdir() == []


def test_an_export_that_would_choose_otherwise_is_refused(workdir, monkeypatch):
    train(A2C, steps=20, output="run", quiet=True)
    monkeypatch.setattr(Agent, "predict", lambda self, obs: self.probabilities(obs).argmin(-1))
    with pytest.raises(ValueError, match="policy_network"):
        export("run", "paddle", "out/policy", algo=A2C)
    assert not Path("out").exists()
