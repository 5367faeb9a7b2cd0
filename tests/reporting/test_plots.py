from pathlib import Path

import pytest

from parl_agents import train
from parl_agents.reporting import grouping, plots
from parl_agents.reporting.log import read_metrics
from parl_agents.reporting.table import COLUMNS
from parl_agents.storage import checkpoint
from tests.support import ROOT, log_rows, tiny_run
from tests.toys.problems import Tuned


def scored_run(name, points, **settings):
    tiny_run("pg", name, steps=1, **settings)
    rows = [f"1,{steps},0,,,{score},0," for steps, score in points]
    Path(name, "metrics.csv").write_text("\n".join([",".join(COLUMNS), *rows, "1,9"]))


def test_seeds_share_a_band_and_other_settings_get_their_own_line(command, no_curve, monkeypatch):
    scored_run("a", [(10, 0), (30, 40)], seed=1)
    scored_run("b", [(10, 10), (20, 50)], seed=2)
    scored_run("c", [(10, 1), (20, 2)], lr=0.5)
    drawn, save = [], plots._save
    monkeypatch.setattr(plots, "_save", lambda axes, *rest: drawn.append(axes) or save(axes, *rest))
    assert command("plot", "a", "b", "c", "--output", "图.png").status == 0

    both, single = drawn[0].lines
    assert both.get_xydata().tolist() == [[10, 5], [20, 35], [30, 45]]
    assert both.get_label().endswith("(2 runs)")
    assert single.get_label() == "pg CartPole-v1 lr=0.5"
    assert set(drawn[0].collections[0].get_paths()[0].vertices[:, 1]) == {0, 10, 20, 40, 50}
    assert Path("图.png").read_bytes().startswith(b"\x89PNG")
    assert command("plot", "a", "--output", "图.png").status == 2


@pytest.mark.parametrize("text", ["steps;eval_mean\n1;2", ",".join(COLUMNS) + "\n1,ten,0,,,1,0,"])
def test_an_edited_log_is_refused_by_line(command, no_curve, text):
    scored_run("a", [])
    Path("a/metrics.csv").write_text(text)
    assert "metrics.csv, line" in command("plot", "a").err


def test_any_column_can_be_drawn(command, no_curve, monkeypatch):
    tiny_run("pg", "run")
    drawn, save = [], plots._save
    monkeypatch.setattr(plots, "_save", lambda axes, *rest: drawn.append(axes) or save(axes, *rest))
    assert command("plot", "run", "--column", "entropy").status == 0
    logged = [[int(row["steps"]), float(row["entropy"])] for row in log_rows("run")]
    assert (drawn[0].lines[0].get_xydata().tolist(), drawn[0].get_ylabel()) == (logged, "entropy")
    assert "episode_length" in command("plot", "run", "--column", "length", "--output", "other.png").err


@pytest.mark.thorough
def test_failing_to_draw_the_curve_never_ends_a_run(workdir, monkeypatch):
    monkeypatch.setattr("parl_agents.reporting.displays.ConsoleDisplay.draw_every_seconds", 0)
    monkeypatch.setattr(plots, "_new_axes", lambda title: 1 / 0)
    with pytest.warns(UserWarning, match="could not be drawn"):
        assert tiny_run("pg", "run").steps >= 200


def test_text_among_the_numbers_of_a_column_is_named(tmp_path):
    (tmp_path / "metrics.csv").write_text(
        "episodes,steps,seconds,train_return,loss,eval_mean,eval_std,val_loss,q_mean,notes\n"
        "1,10,,,,,,,0.5,fine\n2,20,,,,,,,(0.25),\n"
    )
    with pytest.warns(UserWarning, match=r"'q_mean' holds '\(0.25\)'") as said:
        assert read_metrics(tmp_path)["q_mean"] == ([10], [0.5])
    assert len(said) == 1


def labels_of(folders):
    headers = [grouping.read_header(folder) for folder in folders]
    return [grouping.label(settings) for settings in grouping.differences(headers, grouping.INCIDENTAL)]


def test_environments_that_only_share_a_name_are_kept_apart(workdir, no_curve):
    for seed in range(2):
        tiny_run("pg", f"same{seed}", lambda: Tuned(), steps=1, seed=seed)
        tiny_run("pg", f"other{seed}", lambda: Tuned(pay=2), steps=1, seed=seed)
        tiny_run("pg", f"argument{seed}", Tuned, env_args={"pay": seed}, steps=1)
    assert labels_of(sorted(Path().iterdir())) == [
        "pg <python:Tuned> (pay=0)",
        "pg <python:Tuned> (pay=1)",
        *["pg <python:<lambda>> #1"] * 2,
        *["pg <python:<lambda>> #2"] * 2,
    ]


@pytest.mark.thorough
def test_a_setting_that_an_older_run_lacks_sets_a_run_apart(workdir, no_curve):
    old = ROOT / "tests" / "stored" / "format-1" / "ppo"
    settings = checkpoint.read(old / "last.safetensors")["config"]
    train("ppo", output="new", recurrent=True, quiet=True, **settings)
    first, second = labels_of([old, Path("new")])
    assert ("recurrent=True" in first, "recurrent=True" in second) == (False, True)
