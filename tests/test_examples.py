import runpy
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

EXAMPLES = ROOT / "examples"


@pytest.mark.thorough
def test_custom_model(workdir, no_curve, capsys):
    runpy.run_path(EXAMPLES / "custom_model.py")
    assert float(capsys.readouterr().out.split("Mean return")[1]) > 400


def test_actor_learner(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["actor_learner.py", "1"])
    parts = runpy.run_path(EXAMPLES / "actor_learner.py")
    assert (parts["learner"].updates, len(parts["buffer"])) == (400, 1000)


def test_corridor(command, no_curve):
    shutil.copy(EXAMPLES / "corridor.py", ".")
    assert command("train", "--env", "corridor:Corridor-v0", "--json").json["solved"]
    watched = command("evaluate", "--env", "corridor:Corridor-v0", "--video", "walk.gif", "--json").json
    assert watched["lengths"] == [4]


@pytest.mark.thorough
def test_own_algorithm_solves_cartpole(command, no_curve):
    source = Path(shutil.copy(EXAMPLES / "own_algorithm.py", "."))
    assert len(source.read_text().splitlines()) < 130
    assert command("train", "--algo", "own_algorithm:A2C", "--output", "run", "--json").json["solved"]
    assert command("evaluate", "run", "--algo", "own_algorithm:A2C", "--json").json["mean"] >= 475


def test_inventory(command, no_curve):
    shutil.copy(EXAMPLES / "inventory.py", ".")
    words = ["--algo", "ppo", "--env", "inventory:Shop", "--mask", "--env-arg", "days=14", "--epochs", 1]
    assert command("train", *words, "--steps", 1, "--output", "run").status == 0
    played = command("evaluate", "run", "--env", "inventory:Shop", "--episodes", 2, "--json").json
    assert (played["lengths"], list(played["info"])) == ([14, 14], ["fill_rate", "trucks"])
    assert runpy.run_path("inventory.py")["profit_of_rule"]((1.5, 4.5), range(3)) > 20_000
