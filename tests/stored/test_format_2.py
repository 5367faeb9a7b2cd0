"""What release 0.2.0 stored keeps working."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from parl_agents import evaluate, load_agent, train
from parl_agents.algorithms import FOLDERS
from parl_agents.data import Recorder, load
from tests.stored.format_2 import RUNS, STORED, SWEEP, answers, demonstrations, record
from tests.support import log_rows

pytestmark = pytest.mark.usefixtures("no_curve")
EXPECTED = json.loads((STORED / "expected.json").read_text())
VALUES = np.load(STORED / "datasets" / "values.npz")


def assert_holds_the_values(path):
    with load(path) as episodes:
        for field, values in VALUES.items():
            np.testing.assert_array_equal([episode[field] for episode in episodes], values, strict=True)


def test_every_algorithm_is_stored():
    assert {algo for algo, *_ in RUNS.values()} == FOLDERS.keys()


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.thorough
def test_a_run_acts_as_it_did_and_goes_on_as_it_did(workdir, name):
    _, task, steps, _ = RUNS[name]
    shutil.copytree(STORED / name, "run")
    np.testing.assert_allclose(answers("run", task), EXPECTED[name]["best"], atol=1e-4)
    train(resume="run", env=task, steps=2 * steps, quiet=True, device="cpu", **demonstrations(name))
    np.testing.assert_allclose(answers("run/last.safetensors", task), EXPECTED[name]["resumed"], atol=1e-3)
    assert int(log_rows("run")[-1]["steps"]) == 2 * steps
    assert not Path("run/last-earlier.safetensors").exists()


@pytest.mark.filterwarnings("ignore:.* was written with")
def test_a_settings_file_gives_its_settings_and_a_numbered_policy_plays(workdir):
    task = RUNS["pg"][1]
    again = train(config=STORED / "pg" / "settings.yaml", env=task, output="again", quiet=True)
    assert load_agent(STORED / "pg").header["config"] == load_agent(again.output).header["config"]
    assert evaluate(min((STORED / "pg" / "checkpoints").iterdir()), task, episodes=2).lengths == [6, 6]


def test_a_sweep_is_known_to_be_finished(command):
    shutil.copytree(STORED / "sweep", "sweep")
    (last,) = Path("sweep").glob("*/last.safetensors")
    before = last.stat().st_mtime_ns
    assert len(command(*SWEEP.split(), "--json").json["runs"]) == 1
    assert last.stat().st_mtime_ns == before


@pytest.mark.parametrize(("name", "needs"), [("dial.npz", "numpy"), ("d4rl.hdf5", "h5py")])
def test_a_flat_dataset_holds_what_was_saved(name, needs):
    pytest.importorskip(needs)
    assert_holds_the_values(STORED / "datasets" / name)


@pytest.mark.parametrize(("layout", "needs"), [("zarr", "zarr"), ("lerobot", "pyarrow"), ("aloha", "h5py")])
def test_a_recording_can_be_continued(workdir, layout, needs):
    pytest.importorskip(needs)
    shutil.copytree(STORED / "datasets" / f"recorded-{layout}", "set")
    with Recorder("set", layout, append=True) as recorder:
        for index in (2, 3):
            record(recorder, {field: values[index] for field, values in VALUES.items()})
    assert_holds_the_values("set")
