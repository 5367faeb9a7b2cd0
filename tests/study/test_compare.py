import csv
import io
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from parl_agents import evaluate
from parl_agents.errors import EnvCrash
from parl_agents.study import compare, figure, tables
from parl_agents.study.scoring import Scored
from tests import toys
from tests.support import ROOT, log_rows, tiny_run

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


def group(settings, scores, waits=None):
    curve = [10, 20], [0, 1]
    runs = [
        Scored(Path(), seed, "Task", score, 20, 9, wait, wait / 10, curve)
        for seed, (score, wait) in enumerate(zip(scores, waits or [math.inf] * len(scores), strict=True))
    ]
    return compare.Group(settings, runs)


@pytest.mark.thorough
def test_runs_are_grouped_by_what_differs_and_scored_on_fresh_episodes(command):
    for lr in (0.1, 0.02):
        for seed in range(2):
            tiny_run("pg", f"runs/{lr}-{seed}", lr=lr, seed=seed, steps=600, verbose=bool(seed))
    found = command("compare", "runs", "--episodes", 7, "--target", 5, "--json").json
    assert [(each["settings"], each["runs"]) for each in found["groups"]] == [
        ({"lr": 0.02}, 2),
        ({"lr": 0.1}, 2),
    ]
    scores, last = [evaluate(f"runs/0.1-{seed}", episodes=7).mean for seed in range(2)], found["groups"][1]
    assert [last[name] for name in ("mean", "iqm", "low", "high")] == pytest.approx(
        [np.mean(scores), np.mean(scores), min(scores), max(scores)]
    )
    firsts = [
        next(int(row["steps"]) for row in log_rows(f"runs/0.1-{s}") if row["eval_mean"]) for s in range(2)
    ]
    assert (last["reached"], last["steps_to_target"]) == (2, np.mean(firsts))
    assert found["notes"][0].startswith("Too few runs to tell groups apart")

    files = ["a.png", "a.pdf", "a.svg", "a.md", "a.csv"]
    words = ["compare", "runs", "--episodes", 1, *[word for file in files for word in ("--output", file)]]
    assert command(*words).status == 0
    assert [Path(file).read_bytes()[:4] for file in files] == [b"\x89PNG", b"%PDF", b"<?xm", b"| lr", b"lr,r"]
    assert "lr=0.02" in Path("a.svg").read_text()
    assert "--overwrite" in command(*words).err


def test_a_copy_does_not_count_twice_and_a_stopped_run_stands_apart(command):
    tiny_run("pg", "runs/a")
    shutil.copytree("runs/a", "runs/copy")
    tiny_run("pg", "runs/stopped", seed=1, callbacks=lambda row, agent: True)
    result = command("compare", "runs", "--episodes", 1, "--json")
    assert "copy is left out" in result.err
    assert [(each["settings"], each["runs"]) for each in result.json["groups"]] == [
        ({"finished": False}, 1), ({"finished": True}, 1),
    ]  # fmt: skip


@pytest.mark.parametrize(("countdown", "has_policy"), [(5, False), (85, True)])
def test_a_run_that_crashed_counts_against_its_settings(command, monkeypatch, countdown, has_policy):
    tiny_run("pg", "runs/whole", toys.Faulty)
    monkeypatch.setattr(toys.Faulty, "plan", {"countdown": math.inf, "fault": "raise"})

    def start_countdown(row, agent):
        toys.Faulty.plan["countdown"] = min(toys.Faulty.plan["countdown"], countdown)

    with pytest.raises(EnvCrash):
        tiny_run("pg", "runs/crashed", toys.Faulty, seed=1, callbacks=start_countdown)
    toys.Faulty.plan["fault"] = None
    assert Path("runs/crashed/best.safetensors").exists() == has_policy
    found = command("compare", "runs", "--env", "tests.toys:Faulty", "--json").json
    (summary,) = found["groups"]
    assert (summary["runs"], summary["crashed"]) == (2, 1)
    crashed = evaluate("runs/crashed", toys.Faulty).mean if has_policy else 2.5
    assert 2 * summary["mean"] - evaluate("runs/whole", toys.Faulty).mean == pytest.approx(crashed, abs=0.3)
    assert found["notes"][0].startswith("1 of the 2 runs")


def test_own_environments_are_named_again_and_keep_their_arguments(command):
    for length in (2, 4):
        tiny_run("pg", f"runs/{length}", toys.Counter, env_args={"length": length}, steps=8)
    assert "--env module:Counter" in command("compare", "runs").err
    found = command("compare", "runs", "--env", "tests.toys:Counter", "--episodes", 2, "--json").json
    assert [each["mean"] for each in found["groups"]] == [2, 4]


def test_runs_of_the_first_release_can_be_compared(command):
    found = command("compare", *(ROOT / "tests/stored/format-1" / name for name in ("pg", "dqn")), "--json")
    assert sorted(each["settings"]["algo"] for each in found.json["groups"]) == ["dqn", "pg"]


def test_a_run_that_misses_the_target_counts_as_endless():
    assert group({}, [0] * 3, [10, 30, math.inf]).summary()["steps_to_target"] == 30
    assert group({}, [0] * 3, [10, math.inf, math.inf]).summary()["steps_to_target"] is None


def test_a_verdict_claims_only_what_the_runs_show():
    scores = {1: range(10, 18), 2: [11.5 + n for n in range(8)], 3: range(8)}
    assert compare.verdicts([group({"lr": lr}, list(each)) for lr, each in scores.items()]) == [
        "lr=2 scores higher than lr=3. In score, these runs are too few to tell lr=2 from lr=1."
    ]


def test_a_users_text_stays_text():
    groups = [group({"name": name}, [1, 2]) for name in ('=SUM(1,"2")', "a|b <i> $x^$")]
    rows = list(csv.DictReader(io.StringIO(tables.as_text(groups, "csv"))))
    assert [(row["name"], row["mean"]) for row in rows] == [('\'=SUM(1,"2")', "1.5"), ("a|b <i> $x^$", "1.5")]
    assert r"| a\|b \<i\> \$x^\$ |" in tables.as_text(groups, "markdown")
    figure.draw(groups, Path("a.svg"))
    assert "name=a|b &lt;i&gt; $x^$" in Path("a.svg").read_text()
