"""Models that Stable-Baselines3 2.9 wrote, against the actions that it gave. sb3/make.py made both."""

import base64
import json
import pickle
import shutil
import zipfile

import numpy as np
import paddle
import pytest

from parl_agents import evaluate, export, load_agent, train
from parl_agents.errors import InputError
from tests.porting.support import HERE

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
MODELS = HERE / "sb3"
STATISTICS = MODELS / "statistics" / "normalized.pkl"
EXPECTED = json.loads((MODELS / "expected.json").read_text())


def path_of(name):
    return f"{MODELS / name}.zip" + (f"+{STATISTICS}" if "normalized" in name else "")


def assert_acts_as_sb3(agent, name, tolerance=1e-5):
    actions = agent.predict(np.array(EXPECTED[name]["obs"]))
    np.testing.assert_allclose(actions, EXPECTED[name]["actions"], atol=tolerance)


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"a2c-elu"}))
def test_the_actions_are_sb3s(name):
    assert len(np.unique(EXPECTED[name]["actions"])) > 1
    assert_acts_as_sb3(load_agent(path_of(name)), name)


@pytest.mark.parametrize(
    ("name", "env"),
    [("ppo", "CartPole-v1"), ("dqn", "CartPole-v1"), ("sac", "Pendulum-v1"), ("td3", "Pendulum-v1")],
)
@pytest.mark.thorough
def test_a_run_starts_from_one(name, env):
    train(init=path_of(name), env=env, steps=1, lr=1e-9, eval_episodes=1, output="run", quiet=True)
    assert_acts_as_sb3(load_agent("run/last.safetensors"), name, tolerance=0.02)


def test_the_statistics_go_into_an_evaluation_an_export_and_a_run():
    path, expected = path_of("ppo-normalized"), EXPECTED["ppo-normalized"]
    assert evaluate(path, "Pendulum-v1", episodes=1).lengths == [200]
    export(path, "paddle", "policy")
    actions = paddle.jit.load("policy")(paddle.to_tensor(expected["obs"]))
    np.testing.assert_allclose(actions.numpy(), expected["actions"], atol=1e-5)
    result = train(init=path, env="Pendulum-v1", steps=1, eval_episodes=1, quiet=True)
    assert load_agent(result.output).encoder.statistics["obs"].count == pytest.approx(
        result.steps + 65, abs=20
    )


def test_a_model_is_not_played_without_its_statistics():
    with pytest.raises(InputError, match=r"trained under VecNormalize.*zip\+vecnormalize\.pkl"):
        load_agent(MODELS / "ppo-normalized.zip")
    with pytest.raises(InputError, match=r"statistics of the shape \(3,\)"):
        load_agent(f"{MODELS / 'dqn.zip'}+{STATISTICS}")
    for file in (MODELS / "sac.zip", MODELS / "ppo.zip", STATISTICS):
        shutil.copy(file, ".")
    with pytest.raises(InputError, match=r"beside it.*sac\.zip\+normalized\.pkl"):
        load_agent("sac.zip")
    assert_acts_as_sb3(load_agent("sac.zip+none"), "sac")
    assert_acts_as_sb3(load_agent("ppo.zip"), "ppo")


def test_a_pickle_in_the_file_runs_nothing(workdir):
    class Writer:
        def __reduce__(self):
            return open, ("ran", "w")

    with zipfile.ZipFile(MODELS / "ppo.zip") as sound, zipfile.ZipFile("odd.zip", "w") as odd:
        data = json.loads(sound.read("data"))
        data["action_space"][":serialized:"] = base64.b64encode(pickle.dumps(Writer())).decode()
        for name in sound.namelist():
            odd.writestr(name, json.dumps(data) if name == "data" else sound.read(name))
    with pytest.raises(InputError, match="Stable-Baselines3"):
        load_agent("odd.zip")
    assert not (workdir / "ran").exists()


def test_a_foreign_file_is_named_for_what_it_is(workdir):
    np.savez("arrays.npz", weight=[1])
    with zipfile.ZipFile(MODELS / "ppo.zip") as archive:
        archive.extract("policy.pth")
    (workdir / "model.ckpt").write_text("version https://git-lfs.github.com/spec/v1\n")
    for path, words in {
        "arrays.npz": "a NumPy archive",
        "policy.pth": "a PyTorch file",
        "model.ckpt": "a Git LFS pointer",
        STATISTICS: "VecNormalize's statistics",
        MODELS / "a2c-elu.zip": "with the activation elu",
    }.items():
        with pytest.raises(InputError, match=words):
            load_agent(path)
