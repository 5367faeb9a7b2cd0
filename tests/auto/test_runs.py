import os
import shlex
import signal
from pathlib import Path

import pytest

from parl_agents import evaluate, export, load_agent, train
from parl_agents.storage import checkpoint
from tests import toys
from tests.support import assert_same_arrays, log_rows

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
# DQN solves this at once, has nothing more to gain, and hands over to PPO.
OPTIONS = {"steps": 6000, "hidden": 8, "eval_every": 512, "log_every": 128, "eval_episodes": 4, "quiet": True}


def algorithm(path):
    return checkpoint.read_header(Path(path))["algo"]


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return train("auto", toys.Match, output=tmp_path_factory.mktemp("auto") / "run", **OPTIONS)


@pytest.mark.thorough
def test_another_algorithm_takes_over_the_folder_and_the_budget(straight):
    assert (algorithm(straight.output / "last.safetensors"), straight.score) == ("ppo", 5)
    assert straight.algo == algorithm(straight.output / "best.safetensors")
    rows = log_rows(straight.output)
    steps = [int(row["steps"]) for row in rows]
    assert steps == sorted(set(steps)) and 6000 <= steps[-1] == straight.steps < 7024
    assert rows[0]["epsilon"] and rows[-1]["approx_kl"]
    assert [path.name for path in straight.output.glob("*.yaml")] == ["settings.yaml"]
    assert load_agent(straight.output / "last.safetensors").header["config"]["hidden"] == (8,)


@pytest.mark.parametrize("when", ["before", "at", "after"])
@pytest.mark.thorough
def test_it_resumes_exactly_around_the_change(straight, when):
    change = max(int(row["steps"]) for row in log_rows(straight.output) if row["epsilon"])
    stop = {"before": change - 300, "at": change, "after": change + 1}[when]

    def interrupt(row, agent):
        if row["steps"] >= stop:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train("auto", toys.Match, output="run", callbacks=interrupt, **OPTIONS)
    train("auto", toys.Match, resume="run", **OPTIONS)
    assert_same_arrays("run/last.safetensors", straight.output / "last.safetensors")
    assert log_rows("run") == log_rows(straight.output)


def test_the_first_algorithms_policy_stays_if_the_second_does_worse(monkeypatch):
    monkeypatch.setattr(
        "parl_agents.algorithms.ppo.agent.PPOAgent.predict", lambda self, obs: 0 * obs.argmax(1)
    )
    result = train("auto", toys.Match, output="run", **OPTIONS)
    assert (result.algo, result.score, algorithm("run/last.safetensors")) == ("dqn", 5, "ppo")
    assert train(env=toys.Match, resume="run", steps=7000, quiet=True).algo == "dqn"
    assert evaluate("run", toys.Match).mean == 5 and export("run", "paddle", "policy")


@pytest.mark.thorough
def test_it_says_why_and_its_plain_command_learns_the_same(command):
    words = ["--env", "Pendulum-v1", "--steps", 1200, "--hidden", 8, "--eval-episodes", 1, "--no-early-stop"]
    said = command("train", "--algo", "auto", *words, "--output", "auto").err
    assert "Auto chose sac: there are few steps" in said
    (line,) = (line for line in said.splitlines() if line.startswith("Without auto"))
    command(*shlex.split(line[line.index("train --algo") :]), "--output", "plain")
    assert_same_arrays("auto/last.safetensors", "plain/last.safetensors")


def test_a_settings_file_may_name_it():
    Path("settings.yaml").write_text("algo: auto\nsteps: 1100\nhidden: 8\n")
    assert train(env=toys.Match, config="settings.yaml", preset="none", quiet=True).algo == "dqn"


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"model": "tests.plugins:Relu"}, "made for one algorithm"), ({"epochs": 3}, "not a setting of auto")],
)
def test_what_belongs_to_one_algorithm_is_refused(settings, said):
    with pytest.raises(ValueError, match=said):
        train("auto", **settings)
