"""Relative actions, angles, tasks, and the comparison with a dataset."""

import json
from pathlib import Path

import numpy as np
import pytest

from parl_agents import evaluate, load_agent, train
from parl_agents.cli import main
from parl_agents.data import save
from parl_agents.errors import InputError
from parl_agents.imitation.frames import StateFrame
from tests.toys.demonstrated import Fork

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
QUICK = {"hidden": [16], "batch_size": 32, "lr": 0.02, "steps": 200, "decay_steps": 200, "quiet": True}


def test_offsets_and_angles_by_hand():
    frame, state = StateFrame(range(1, 2), [0], 2), np.array([[[2 * np.pi - 0.1, 5], [0.1, 7]]])
    np.testing.assert_allclose(frame.features(state), [[7, np.sin(0.1), np.cos(0.1), 2, np.sin(0.2)]])
    assert frame.from_world(state, np.array([[[8.0, 1]]])).tolist() == [[[1, 1]]]
    assert frame.to_world(state, np.array([[[1.0, 1]]])).tolist() == [[[8, 1]]]


def reaching(count=10):
    places = np.random.default_rng(0).uniform(-50, 50, (count, 6, 2))
    return [
        {"obs/load": place[:, ::-1] ** 2, "obs/q": place, "action": np.c_[place[:, 1] + 0.5, place[:, 0] > 0]}
        for place in places
    ]


def test_a_relative_action_keeps_the_precision_of_its_field():
    agent = load_agent(train("bc", dataset=reaching(), relative_to="obs/q:1", **QUICK).output)
    assert agent.predict({"load": [1, 1], "q": [30, 12.25]})[0] == pytest.approx(12.75, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"relative_to": "obs/x"}, "obs/load, obs/q"),
        ({"angles": "obs/q:1-2"}, "0 to 1"),
        ({"by_task": True}, "text field"),
    ],
)
def test_a_field_that_is_not_there_is_refused(settings, phrase):
    with pytest.raises(InputError, match=phrase):
        train("bc", dataset=reaching(), **QUICK, **settings)


def two_tasks():
    places = np.random.default_rng(0).normal(size=(20, 4, 2)).astype("f4")
    sides = [("left", -0.5), ("向右", 0.5)] * 10
    return [
        {"obs": obs, "action": np.full((4, 1), side), "task": [task] * 4}
        for obs, (task, side) in zip(places, sides, strict=True)
    ]


def test_a_policy_does_the_task_that_it_is_told():
    with pytest.warns(UserWarning, match="not scored there"):
        result = train("bc", Fork, dataset=two_tasks(), pred_horizon=2, action_horizon=2, **QUICK)
    agent, obs = load_agent(result.output), np.zeros(2)
    assert [agent.predict(obs, task=task).item() for task in ("left", "向右")] == pytest.approx(
        [-0.5, 0.5], abs=0.05
    )
    assert np.sign(agent.predict(np.zeros((2, 2)), task=["向右", "left"])).tolist() == [[1], [-1]]
    assert evaluate(result.output, Fork, task="left", episodes=2).mean == 1
    for use in (
        lambda: agent.predict(obs),
        lambda: agent.predict(obs, task="up"),
        lambda: evaluate(result.output, Fork),
    ):
        with pytest.raises(InputError, match="one of: 'left', '向右'"):
            use()


def test_tasks_that_are_mixed_cannot_be_told():
    agent = load_agent(train("bc", dataset=two_tasks(), by_task=False, **QUICK | {"steps": 1}).output)
    with pytest.raises(InputError, match="--no-by-task"):
        agent.predict(np.zeros(2), task="left")


@pytest.mark.thorough
def test_a_policy_is_compared_with_the_episodes_that_it_did_not_learn_from(capsys):
    episodes = reaching()
    save(episodes, "set.npz", "npz")
    train("bc", dataset="set.npz", validation=0.2, output="run", **QUICK)
    assert main(["evaluate", "run", "--dataset", "set.npz", "--plot", "a.png", "--json"]) == 0
    result, agent = json.loads(capsys.readouterr().out), load_agent("run")
    assert (len(result["episodes"]), result["held_out"], Path("a.png").exists()) == (2, True, True)
    held_out = [episodes[index] for index in result["episodes"]]
    errors = np.concatenate([agent.predict(episode) - episode["action"] for episode in held_out])
    assert result["error"] == pytest.approx(np.abs(errors).mean(axis=0), rel=1e-3)
    assert evaluate("run", dataset=[episodes[0], *held_out][::-1], plot="b.png").episodes[:2] == [0, 1]
    seen = [episode for index, episode in enumerate(episodes) if index not in result["episodes"]]
    with pytest.warns(UserWarning, match="learnt from all"):
        assert not evaluate("run", dataset=seen, plot="c.png").held_out
