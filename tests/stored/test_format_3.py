"""What release 0.3.0 stored keeps working."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from parl_agents import load_agent, train
from parl_agents.algorithms import FOLDERS
from tests.stored.format_3 import RUNS, STORED, SWEEP, answers, arguments
from tests.support import log_rows

pytestmark = pytest.mark.usefixtures("no_curve")
EXPECTED = json.loads((STORED / "expected.json").read_text())


def test_every_algorithm_is_stored():
    assert {algo for algo, *_ in RUNS.values()} == {*FOLDERS, "auto"}


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.thorough
def test_a_run_acts_as_it_did_and_goes_on_as_it_did(workdir, name):
    steps = 2 * RUNS[name][2]
    shutil.copytree(STORED / name, "run")
    np.testing.assert_allclose(answers("run", name), EXPECTED[name]["best"], atol=1e-4)
    train(resume="run", steps=steps, **arguments(name))
    np.testing.assert_allclose(answers("run/last.safetensors", name), EXPECTED[name]["resumed"], atol=1e-3)
    assert int(log_rows("run")[-1]["steps"]) >= steps
    assert not Path("run/last-earlier.safetensors").exists()


@pytest.mark.filterwarnings("ignore:.* was written with")
def test_a_settings_file_gives_its_settings(workdir):
    again = train(config=STORED / "ppo" / "settings.yaml", output="again", **arguments("ppo"))
    assert load_agent(STORED / "ppo").header["config"] == load_agent(again.output).header["config"]


def test_a_sweep_is_known_to_be_finished(command):
    shutil.copytree(STORED / "sweep", "sweep")
    (last,) = Path("sweep").glob("*/last.safetensors")
    before = last.stat().st_mtime_ns
    assert len(command(*SWEEP.split(), "--json").json["runs"]) == 1
    assert last.stat().st_mtime_ns == before
