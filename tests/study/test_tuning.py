import math
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from parl_agents.storage.folder import LAST, RunFolder
from parl_agents.study.grid import Range
from parl_agents.study.schedule import Schedule
from parl_agents.study.sweep_state import SweepState
from parl_agents.study.tuning import Search

pytest.importorskip("optuna")


class Hill:
    """A job whose score climbs to a height that is greatest at lr 0.001."""

    def __init__(self, options, folder):
        folder.mkdir(parents=True)
        (folder / LAST).touch()
        self.height, self.stage, self.is_stopped = 10 - abs(math.log10(options["lr"]) + 3), 0, False

    def poll(self):
        self.stage += 1
        if self.is_stopped:
            return [{"exit": 0}]
        if self.stage <= 10:
            return [{"spent": self.stage / 10, "objective": self.height * self.stage / 10}]
        return [
            {"result": {"score": self.height, "val_loss": None, "solved": False, "steps": 9}},
            {"exit": 0},
        ]

    def stop(self):
        self.is_stopped = True


def search(path, trials, **varied):
    path.mkdir(exist_ok=True)
    with closing(RunFolder(path)) as folder:
        schedule = Schedule(SweepState(folder, {}), Hill, 1)
        winner = Search(varied or {"lr": Range(1e-6, 1.0)}, trials, 0, dict).run(schedule)
    return schedule.sweep_state.entries, winner


def test_a_search_finds_the_top_prunes_the_hopeless_and_continues_as_if_never_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr("parl_agents.study.schedule.POLL_SECONDS", 0)
    entries, winner = search(tmp_path / "whole", 20)
    assert 5e-4 < entries[winner].values["lr"] < 2e-3
    pruned = [entry for entry in entries.values() if entry.is_pruned]
    assert pruned and all(entry.merits[-1][0] == 0.3 and not entry.result for entry in pruned)
    search(tmp_path / "parts", 8)
    assert search(tmp_path / "parts", 20) == (entries, winner)


@pytest.mark.parametrize(("trials", "most", "made"), [(30, 4, 12), (30, 40, 30)])
def test_no_trial_is_repeated(tmp_path, monkeypatch, trials, most, made):
    monkeypatch.setattr("parl_agents.study.schedule.POLL_SECONDS", 0)
    entries, winner = search(tmp_path, trials, lr=[1e-4, 1e-3, 1e-2], n_step=Range(1, most))
    assert len({tuple(entry.values.values()) for entry in entries.values()}) == len(entries) == made
    assert entries[winner].values["lr"] == 1e-3


@pytest.mark.thorough
def test_the_winner_is_confirmed_on_fresh_seeds_and_written_as_settings(command):
    small = ["--preset", "none", "--num-envs", 2, "--episodes", 4, "--eval-episodes", 1, "--jobs", 2]
    varied = ["--vary", "lr=1e-4..1e-2", "--vary", "hidden=[4],[8,8]"]
    winner = command("sweep", *small, *varied, "--trials", 2, "--seeds", 2, "--json").json["winner"]
    assert winner["confirmed"]["seeds"] == [1, 2]
    stored = yaml.safe_load(Path(winner["file"]).read_text())
    assert {name: stored[name] for name in ("lr", "hidden")} == winner["settings"]
    assert 1e-4 <= stored["lr"] <= 1e-2
    assert command("train", "--config", winner["file"]).status == 0
