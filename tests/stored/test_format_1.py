"""What the first release stored keeps working."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from parl_agents import evaluate, load_agent, train
from parl_agents.data import load
from parl_agents.nn.tensors import tensor
from tests.stored import tasks
from tests.support import log_rows

pytestmark = pytest.mark.usefixtures("no_curve")
STORED = Path(__file__).parent / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
FIRST_COLUMNS = ["episodes", "steps", "train_return", "loss", "eval_mean", "eval_std", "val_loss"]


def assert_gives(path, task, expected, tolerance):
    agent, observations = load_agent(path), tasks.observations(task)
    agent.reset(0)

    def values(obs):
        fields = {name: np.array([part]) for name, part in agent.encoder.spaces.split(obs).items()}
        return agent.alg.model(tensor(agent.encoder.encode(fields))).numpy()[0]

    ask = {"actions": agent.predict, "probabilities": agent.probabilities, "values": values}
    for kind, answers in expected.items():
        np.testing.assert_allclose(list(map(ask[kind], observations)), answers, atol=tolerance, err_msg=kind)


def first_columns(rows):
    return [[row[name] for name in FIRST_COLUMNS] for row in rows]


@pytest.mark.filterwarnings("ignore:optimizer. found in this agent")  # left out to keep the files small
@pytest.mark.parametrize("name", tasks.RUNS | tasks.POLICIES)
def test_a_policy_gives_the_actions_that_it_gave(name):
    path = STORED / (name if name in tasks.RUNS else f"{name}.safetensors")
    assert_gives(path, (tasks.RUNS | tasks.POLICIES)[name], EXPECTED[name]["best"], 1e-5)


@pytest.mark.parametrize("name", tasks.RUNS)
@pytest.mark.thorough
def test_a_run_goes_on_as_it_did_in_that_release(workdir, name):
    """In two legs, so that the second starts from the present format."""
    moved = {}
    if name.startswith("bc"):
        pytest.importorskip("zarr")
        moved = {"dataset": STORED / "datasets" / "zarr.zip"}
    shutil.copytree(STORED / name, "run")
    total = EXPECTED[name]["resumed_to"]
    for steps in (total * 3 // 4, total):
        train(resume="run", env=tasks.RUNS[name], steps=steps, quiet=True, device="cpu", **moved)
    assert_gives("run/last.safetensors", tasks.RUNS[name], EXPECTED[name]["resumed"], 1e-4)


@pytest.mark.parametrize("algo", ["pg", "ppo", "dqn"])
@pytest.mark.thorough
def test_a_cartpole_run_keeps_its_log(workdir, algo):
    shutil.copytree(STORED / algo, "run")
    before = first_columns(log_rows("run"))
    assert len(evaluate("run", episodes=2).returns) == 2
    assert train(resume="run", steps=500, quiet=True).steps >= 500
    assert first_columns(log_rows("run"))[: len(before) - 1] == before[:-1]


@pytest.mark.parametrize("algo", ["bc", "diffusion"])
def test_an_imitation_policy_still_plays(algo):
    assert evaluate(STORED / f"{algo}.safetensors", episodes=1, max_episode_steps=20).lengths == [20]


@pytest.mark.parametrize(
    ("name", "needs"),
    [("robomimic.hdf5", "h5py"), ("aloha", "h5py"), ("minari", "h5py"), ("zarr.zip", "zarr"),
     ("lerobot", "pyarrow"), ("rlds", "google_crc32c")],
)  # fmt: skip
def test_a_dataset_holds_what_was_saved(name, needs):
    pytest.importorskip(needs)
    with load(STORED / "datasets" / name) as episodes:
        for field, values in np.load(STORED / "datasets" / "values.npz").items():
            np.testing.assert_array_equal([episode[field] for episode in episodes], values, strict=True)
