import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import parl_agents
from parl_agents.cli import main
from parl_agents.data import load
from parl_agents.envs.factory import EnvFactory
from parl_agents.imitation.agent import split
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.loading import load_demonstrations
from tests.toys.demonstrated import Beacon, Echo, Fork, demonstrate, store


def first_batch(folder, episodes, task=None, **settings):
    config = ImitationConfig(dataset=store(episodes, folder), **settings)
    training = load_demonstrations(config, load(config.dataset), task and EnvFactory(task))
    return next(training.spread(4)), training.encoder


def changed(task, change):
    return [change(episode) for episode in demonstrate(task, 2)]


def test_a_field_of_another_name_is_found_by_its_shape(tmp_path):
    episodes = changed(Fork, lambda e: {"obs/a": np.zeros((8, 3)), "obs/b": e["obs"], "action": e["action"]})
    batch, _ = first_batch(tmp_path, episodes, Fork)
    np.testing.assert_array_equal(batch["state"][:, 0], episodes[0]["obs/b"][:4])


@pytest.mark.parametrize(
    "pixels", [lambda x: x, lambda x: x.astype("f4"), lambda x: np.moveaxis(x, 3, 1) / 255]
)
def test_training_sees_what_acting_sees(tmp_path, pixels):
    def rename(e):
        wide = np.pad(e["obs/place"], [(0, 0), (1, 2)])
        return {"obs/img": pixels(e["obs/camera"]), "obs/wide": wide, "action": e["action"]}

    observe = ["obs/camera=obs/img", "obs/place=obs/wide:1-2"]
    batch, encoder = first_batch(tmp_path, changed(Beacon, rename), Beacon, observe=observe)
    acting, _ = split(encoder, encoder.encode(demonstrate(Beacon, 1)[0]))
    assert acting.keys() == {"state", "obs/camera"}
    for name, values in acting.items():
        np.testing.assert_array_equal(batch[name][:, 0], values)


def test_discrete_values_may_be_stored_as_columns_of_floats(tmp_path):
    episodes = [{"obs": [[5.0], [7.0]], "action": [[1.0], [-1.0]]}]
    batch, _ = first_batch(tmp_path, episodes, Echo)
    assert batch["state"].tolist() == [[[1, 0, 0]], [[0, 0, 1]]]
    assert batch["action"].tolist() == [[2], [0]]


def test_without_an_environment_the_spaces_come_from_the_data(tmp_path):
    episode = {"obs/arm/joints": np.eye(2), "obs/grip": [0, 1], "action/b": [5, 6], "action/a": np.eye(2)}
    batch, encoder = first_batch(tmp_path / "parts", [episode])
    assert encoder.spaces.describe() == "obs/arm/joints Box(2,), obs/grip Box(), action Box(3,)"
    assert batch["state"][:, 0].tolist() == [[1, 0, 0], [0, 1, 1]]
    assert batch["action"][:, 0].tolist() == [[1, 0, 5], [0, 1, 6]]

    _, encoder = first_batch(tmp_path / "whole", [{"obs/state": np.eye(2), "action": [1, 3]}] * 2)
    assert (encoder.spaces.observation, encoder.spaces.action) == (Box(-np.inf, np.inf, (2,)), Discrete(4))


def with_nan(episode, name):
    episode[name][3] = np.nan
    return episode


@pytest.mark.parametrize(
    ("task", "change", "settings", "message"),
    [
        (Fork, lambda e: with_nan(e, "obs"), {}, "'obs' holds NaN or infinity at step 3 of episode 0"),
        (Fork, lambda e: with_nan(e, "action"), {}, "'action' holds NaN"),
        (Fork, lambda e: e | {"obs": np.zeros((8, 3))}, {}, r"'obs' has shape \(3,\), and the environment's"),
        (Fork, lambda e: e | {"action": np.zeros((8, 2))}, {}, "'action' has 2 values"),
        (Fork, lambda e: e | {"action": e["action"] * 100}, {}, "'action' holds -50, which is outside"),
        (Fork, lambda e: {"obs": e["obs"]}, {}, "needs a numeric field 'action'"),
        (
            Fork,
            lambda e: {"obs/a": e["obs"], "obs/b": e["obs"], "action": e["action"]},
            {},
            "--observe obs=F",
        ),
        (Echo, lambda e: e | {"action": np.full(6, 2)}, {}, "'action' holds 2, which is outside"),
        (Echo, lambda e: e | {"action": np.full(6, 0.5)}, {}, "'action' holds 0.5"),
        (Echo, lambda e: e | {"obs": np.full(6, 4)}, {}, "'obs' holds 4"),
        (Beacon, lambda e: e | {"obs/camera": e["obs/camera"][:, :8]}, {}, "'obs/camera' has shape"),
        (Beacon, lambda e: {"obs/x": e.pop("obs/place"), **e}, {}, "stands for 'obs/place'"),
        (Beacon, dict, {"observe": "obs/x"}, "the dataset has obs/camera, obs/place"),
        (Beacon, dict, {"observe": "obs/x=obs/place"}, "the environment has no 'obs/x'"),
        (Beacon, dict, {"observe": "obs/place:1-2"}, "no columns"),
        (Beacon, dict, {"observe": "obs/camera:0-1"}, "is an image"),
        (Beacon, dict, {"batch_size": 65536, "obs_horizon": 8, "pred_horizon": 8}, "--batch-size 43690 or"),
        (Fork, dict, {"observe": ["obs", "obs"]}, "two fields for one part"),
        (Fork, dict, {"frame": "pusht"}, "needs Push-T's 5 state values"),
        (Fork, dict, {"pred_horizon": 20}, "every episode is too short"),
        (Fork, dict, {"action_horizon": 2}, "pred_horizon must be at least"),
        (Fork, dict, {"episodes": 5}, "give the budget as --steps"),
        (Fork, dict, {"wrap": ["ObsNorm"]}, "leave out ObsNorm"),
        (Fork, dict, {"dataset": None}, "--dataset PATH"),
        (Fork, dict, {"env": None, "validation": 0}, "nothing to score"),
        (Echo, dict, {"algo": "diffusion", "pred_horizon": 4, "action_horizon": 2}, "use --algo bc"),
        (Fork, dict, {"algo": "diffusion", "sampling_steps": 101}, "at most --noise-levels"),
    ],
)
def test_a_misfit_is_refused_before_anything_is_written(tmp_path, task, change, settings, message):
    given = {"algo": "bc", "env": task, "dataset": store(changed(task, change), tmp_path)} | settings
    with pytest.raises(ValueError, match=message):
        parl_agents.train(output=tmp_path / "run", **given)
    assert not (tmp_path / "run").exists()


def test_the_command_line_exits_with_2(tmp_path, capsys):
    dataset = store(demonstrate(Fork, 2), tmp_path)
    assert main(["train", "--algo", "bc", "--env", "CartPole-v1", "--dataset", str(dataset)]) == 2
    assert "its 'obs' has shape (2,), and the environment's 'obs' has (4,)" in capsys.readouterr().err


def test_the_learning_rate_warms_up_and_then_follows_a_cosine():
    config = ImitationConfig(lr=1.0, decay_steps=1000)
    assert [config.learning_rate(n) for n in (0, 500, 1000, 5000)] == pytest.approx([0.01, 0.51, 0.02, 0.02])
    assert ImitationConfig(lr=1.0).learning_rate(5000) == 1
