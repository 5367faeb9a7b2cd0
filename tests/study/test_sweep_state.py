from contextlib import closing

import pytest

from parl_agents.storage.folder import JOURNAL, RunFolder
from parl_agents.study.schedule import Schedule
from parl_agents.study.sweep_state import SweepState, read_sweep

RESULT = {"score": 1.0, "val_loss": None, "solved": False, "steps": 9}


class Instant:
    def __init__(self, options, folder):
        pass

    def poll(self):
        return [{"result": RESULT}, {"exit": 0}]


@pytest.fixture
def sweep_state(tmp_path, monkeypatch):
    monkeypatch.setattr("parl_agents.study.schedule.POLL_SECONDS", 0)
    with closing(RunFolder(tmp_path)) as folder:
        sweep_state = SweepState(folder, {})
        for seed in range(50):
            sweep_state.enter(f"seed={seed}", {"seed": seed}, {"seed": seed})
        yield sweep_state


def test_the_whole_file_is_written_only_at_the_start_and_the_end(sweep_state, tmp_path, monkeypatch):
    saves, save = [], SweepState.save
    monkeypatch.setattr(SweepState, "save", lambda self: saves.append(save(self)))
    Schedule(sweep_state, Instant, 2).run(list(sweep_state.entries), 50)
    assert (len(saves), (tmp_path / JOURNAL).exists()) == (2, False)
    assert [entry.result for entry in read_sweep(tmp_path)[1].values()] == [RESULT] * 50


def test_a_killed_sweep_knows_each_run_that_ended(sweep_state, tmp_path):
    sweep_state.save()
    for name in ("seed=0", "seed=1"):
        sweep_state.entries[name].result = RESULT
        sweep_state.note(name)
    (tmp_path / JOURNAL).write_bytes((tmp_path / JOURNAL).read_bytes()[:-9])
    assert [name for name, entry in read_sweep(tmp_path)[1].items() if entry.result] == ["seed=0"]
