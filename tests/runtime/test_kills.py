"""A run is cut off at each of its writes in turn, and must end as an unbroken one does."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

from parl_agents import train
from parl_agents.reporting.log import MetricsLog
from parl_agents.storage import checkpoint
from tests import toys
from tests.support import assert_same_arrays, log_rows, tiny_run

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


def folders_at_each_write(monkeypatch, run):
    """Copies of the run's folder as a kill would leave it: no handler has run, and no buffer is flushed."""
    copies = (f"killed/{number}" for number in itertools.count())

    def copy_around(write):
        def wrapper(*arguments, **options):
            shutil.copytree("whole", next(copies))
            write(*arguments, **options)
            shutil.copytree("whole", next(copies))

        return wrapper

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_around(os.replace))
        patch.setattr(MetricsLog, "_write_waiting", copy_around(MetricsLog._write_waiting))
        return run("whole"), sorted(Path("killed").iterdir(), key=lambda folder: int(folder.name))


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        pytest.param("pg", {"episodes": 16}, id="ends between evaluations"),
        pytest.param("pg", {"episodes": 12}, id="ends at one"),
        pytest.param("pg", {"episodes": 99, "target": 0}, id="solved"),
        pytest.param("dqn", {"steps": 140}, id="replay"),
    ],
)
@pytest.mark.thorough
def test_the_same_command_or_a_resume_ends_as_an_unbroken_run(monkeypatch, algo, settings):
    def run(folder):
        return tiny_run(algo, folder, toys.Match, **{"steps": None} | settings)

    whole, folders = folders_at_each_write(monkeypatch, run)
    assert len(folders) > 10
    for folder in folders:
        has_begun = (folder / "last.safetensors").exists()
        result = train(env=toys.Match, resume=folder, quiet=True, device="cpu") if has_begun else run(folder)
        assert (result.score, result.solved, result.steps) == (whole.score, whole.solved, whole.steps), folder
        assert log_rows(folder) == log_rows("whole"), folder
        for name in ("last.safetensors", "best.safetensors"):
            assert_same_arrays(folder / name, f"whole/{name}")
        best = [checkpoint.read(f"{each}/best.safetensors")["best"] for each in (folder, "whole")]
        assert best[0] == best[1], folder
        assert (folder / "settings.yaml").read_text() == Path("whole/settings.yaml").read_text()
