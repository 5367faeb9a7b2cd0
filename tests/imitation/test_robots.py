"""Demonstrations as real arms give them, with no setting that says so."""

import json
from pathlib import Path

import numpy as np
import paddle
import pytest
from scipy.spatial.transform import Rotation

from parl_agents import export, load_agent, train
from parl_agents.data import Episodes, save
from parl_agents.errors import InputError
from parl_agents.imitation.cameras import with_color_jitter
from parl_agents.imitation.chunks import ChunkState
from parl_agents.transforms.rotations import Angle, Rotations

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
QUICK = {"hidden": [32], "batch_size": 32, "lr": 0.02, "steps": 200, "decay_steps": 200, "quiet": True}
BRIEF = QUICK | {"steps": 2}
OF_ALGO = {"bc": {}, "diffusion": {"pred_horizon": 3, "action_horizon": 2}, "iql": {"endings": "truncated"}}
each_algorithm = pytest.mark.parametrize("algo", OF_ALGO)


def following(paths):
    """Each action is the next position."""
    return [{"obs": path[:-1], "action": path[1:], "reward": np.arange(len(path) - 1.0)} for path in paths]


def slides(count=10, step=0.02):
    return list(np.linspace(0, 1, count)[:, None, None] + step * np.arange(21)[:, None])


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def poses(count=12):
    """A place, a heading that wraps, a quaternion of either sign, and a rotation vector that flips."""
    rng, paths = np.random.default_rng(0), []
    for path in slides(count):
        tilt = Rotation.from_rotvec((2.4 + path) * [0.6, 0.7, 0.39])
        turn = Rotation.from_rotvec(path * [0.3, 0.2, 4] + 0.1).as_quat() * rng.choice([-1, 1], (21, 1))
        paths.append(np.hstack([path, wrapped(2.5 + path), turn, tilt.as_rotvec()]))
    return paths


def test_rotations_are_learnt_across_the_places_where_they_wrap():
    paths = poses()
    agent = load_agent(train("bc", dataset=following(paths), **QUICK).output)
    now, wanted = np.vstack([path[:-1] for path in paths]), np.vstack([path[1:] for path in paths])
    action = agent.predict(now)
    assert np.abs(wrapped(action[:, 1] - wanted[:, 1])).max() < 0.05 and np.abs(action[:, 1]).max() <= np.pi
    for make, columns in [(Rotation.from_quat, slice(2, 6)), (Rotation.from_rotvec, slice(6, 9))]:
        assert (make(action[:, columns]) * make(wanted[:, columns]).inv()).magnitude().max() < 0.1
    np.testing.assert_allclose(np.linalg.norm(action[:, 2:6], axis=1), 1, atol=1e-5)
    now[:, 2:6] *= -1
    np.testing.assert_allclose(agent.predict(now), action, atol=1e-6)


@each_algorithm
def test_a_state_outside_the_data_commands_no_larger_jump_than_was_shown(algo):
    agent = load_agent(train(algo, dataset=following(slides()), **BRIEF, **OF_ALGO[algo]).output)
    for place in (-40.0, 1.6, 9.0):
        chunk = agent.plan(np.array([place]))[:, 0]
        assert np.abs(np.diff(chunk, prepend=place)).max() == pytest.approx(0.02, abs=1e-4)
        assert abs(chunk[0] - 0.7) < abs(place - 0.7)


def test_a_speed_stays_within_what_was_shown():
    takes = [{"obs": -path, "action": 0.5 * path} for path in slides()]
    assert load_agent(train("bc", dataset=takes, **QUICK).output).predict(np.array([-50.0])) <= 0.7001


@pytest.mark.parametrize("format", ["paddle", pytest.param("onnx", marks=pytest.mark.thorough)])
@pytest.mark.thorough
def test_an_export_has_the_rotations_the_limits_the_rate_and_the_names(format):
    names = ["x", "heading", *"abcd", *"uvw"]
    takes = Episodes(following(poses(4)), {"fps": 25, "names": {"action": names}})
    run = train("bc", dataset=takes, pred_horizon=2, action_horizon=2, **BRIEF).output
    obs = np.float32([path[[7]] for path in poses(4)])
    obs[0, 0, 0] = 30
    if format == "onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(export(run, format, "policy.onnx")[0])
        about = json.loads(session.get_modelmeta().custom_metadata_map["parl_agents"])
        exported = session.run(None, {"obs": obs})[0]
    else:
        export(run, format, "policy")
        about = json.loads(Path("policy.json").read_text())["parl_agents"]
        exported = paddle.jit.load("policy")(paddle.to_tensor(obs)).numpy()
    np.testing.assert_allclose(exported, load_agent(run).plan(obs), atol=1e-4)
    assert exported[0, :, 0] == pytest.approx([29.98, 29.96], abs=1e-4)
    assert (about["fps"], about["names"]) == (25, {"action": names})


def test_noise_is_ignored_and_a_small_signal_is_not():
    rng, takes = np.random.default_rng(0), []
    for path in slides(20):
        noise, cue = rng.normal(0, 2e-4, (2, 21, 1))
        takes.append({"obs": np.hstack([path, noise, cue]), "action": np.hstack([path**2, 1e3 * cue])})
    agent = load_agent(train("bc", dataset=takes, **QUICK).output)
    assert np.array_equal(agent.predict([0.5, 0, 2e-4]), agent.predict([0.5, 0.02, 2e-4]))
    assert agent.predict([0.5, 0, 2e-4]) == pytest.approx([0.25, 0.2], abs=0.05)


def test_a_drift_is_ignored_and_a_noisy_goal_of_the_same_size_is_not():
    rng, takes = np.random.default_rng(0), []
    for path in slides(30):
        drift, goal = rng.normal(0, 1e-4, (21, 1)).cumsum(axis=0), rng.uniform(-1, 1)
        seen = 1e-3 * (goal + rng.normal(0, 0.05, (21, 1)))
        takes.append({"obs": np.hstack([path, drift, seen]), "action": np.sin(3 * path) + goal})
    agent = load_agent(train("bc", dataset=takes, **BRIEF).output)
    base, drifted, other_goal = agent.predict([[0.5, 0, 0], [0.5, 3e-4, 0], [0.5, 0, 3e-4]])
    assert base == drifted != other_goal


def test_a_policy_starts_though_its_demonstrations_wait():
    path = 0.02 * np.arange(-40, 21).clip(min=0)[:, None]
    takes = following([path + 0.001 * number for number in range(6)])
    with pytest.warns(UserWarning, match="240 idle steps"):
        run = train("bc", dataset=takes, **QUICK).output
    assert load_agent(run).predict([0.0]) > 0.01
    assert load_agent(train("bc", dataset=takes, trim_idle=False, **QUICK).output).predict([0.0]) < 0.005


def tasks(moves, count=4):
    return [
        {"obs": path, "action": np.full((21, 1), move), "task": [task] * 21, "reward": np.arange(21.0)}
        for task, move in moves.items()
        for path in slides(count)
    ]


def test_validation_leaves_each_task_an_episode():
    for seed in range(3):
        run = train(
            "bc", dataset=tasks({"a": 1.0}, 3) + tasks({"b": -1.0}, 1), validation=0.7, seed=seed, **BRIEF
        )
        assert len(load_agent(run.output).agent.trained_on) == 2
    assert train("bc", dataset=tasks({"a": 1.0, "b": -1.0}, 1), **BRIEF).val_loss is None


@each_algorithm
def test_init_adds_a_task_and_begins_with_the_old_ones_as_they_were(algo):
    first = train(algo, dataset=tasks({"b": 1.0, "c": -1.0}), **BRIEF | {"steps": 1}, **OF_ALGO[algo]).output
    more = tasks({"a": 0.3, "b": 1.0, "c": -1.0})
    second = train(init=first, dataset=more, steps=1, lr=1e-9, quiet=True).output
    for task in "bc":
        before, after = (load_agent(run).plan([0.5], task=task) for run in (first, second))
        np.testing.assert_allclose(after, before, atol=1e-5)
    assert load_agent(second).encoder.tasks == ["a", "b", "c"]


def test_init_on_some_of_the_tasks_refuses_those_that_it_forgets():
    first = train("bc", dataset=tasks({"a": 1.0, "b": -1.0}), **BRIEF).output
    with pytest.warns(UserWarning, match="forget 'b',"):
        agent = load_agent(train(init=first, dataset=tasks({"a": 1.0}), quiet=True).output)
    with pytest.raises(InputError, match="one of: 'a'"):
        agent.predict([0.5], task="b")


def test_init_on_one_task_learns_a_second_and_a_joint_that_stood_still_and_another_range():
    def moving(task, gains):
        return [{"obs": path, "action": path * gains, "task": [task] * 21} for path in slides(6)]

    first = train("bc", dataset=moving("a", [1, 0]), **QUICK).output
    second = train(init=first, dataset=moving("a", [300, 2]) + moving("b", [-300, -2]), quiet=True).output
    for task, sign in [("a", 1), ("b", -1)]:
        assert sign * load_agent(second).predict([0.8], task=task) == pytest.approx([240, 1.6], rel=0.1)


def test_init_matches_joints_by_name_and_resumes():
    def named(names):
        signs = [1 if name == "pan" else -1 for name in names]
        return Episodes(
            [{"obs": path, "action": 2 * path * signs} for path in slides()], {"names": {"action": names}}
        )

    first = train("bc", dataset=named(["pan", "lift"]), **BRIEF).output
    with pytest.warns(UserWarning, match="policy's order"):
        second = train(init=first, dataset=named(["lift", "pan"]), steps=100, quiet=True).output
        train(resume=second, dataset=named(["lift", "pan"]), steps=200, quiet=True)
    assert load_agent(second).predict([0.5]) == pytest.approx([1, -1], abs=0.1)
    with pytest.raises(InputError, match="pan, lift"):
        train(init=first, dataset=named(["lift", "roll"]), quiet=True)


def test_excluded_episodes_keep_their_numbers_and_do_not_pass_to_other_data():
    takes = following(slides(6))
    for index in (1, 4):
        takes[index]["action"] = takes[index]["action"] * np.nan
    with pytest.raises(InputError, match="episode 4"):
        train("bc", dataset=takes, exclude_episodes="1", **BRIEF)
    first = train("bc", dataset=takes, exclude_episodes=[1, 4], **BRIEF).output
    second = train(init=first, dataset=following(slides(6)), validation=0.01, quiet=True).output
    assert [len(load_agent(run).agent.trained_on) for run in (first, second)] == [3, 5]


def test_the_best_loss_is_reported_with_its_update(command):
    rng = np.random.default_rng(0)
    save(
        [{"obs": rng.normal(size=(4, 8)), "action": rng.normal(size=(4, 1))} for _ in range(4)],
        "set.npz",
        "npz",
    )
    flags = ["--steps", 60, "--eval-every", 10, "--lr", 0.01, "--output", "run"]
    said = command("train", "--algo", "bc", "--dataset", "set.npz", *flags).out
    log = np.genfromtxt("run/metrics.csv", delimiter=",", names=True)
    best = log[np.nanargmin(log["val_loss"])]
    assert best["steps"] < 60 and f"{best['val_loss']:.4g}, at update {best['steps']:.0f} of 60" in said


def test_blending_by_hand():
    """The second column is an angle, whose chunks lie on both sides of where it wraps."""
    state, taken = ChunkState(1, 1, 4, 2, Rotations([Angle(1, -180, 360)])), []
    for level, angle in [(0, 179), (6, -179)]:
        assert state.needs_chunk.all()
        state.set_chunk(state.needs_chunk, np.full((1, 4, 2), [level, angle], float))
        taken += [state.take()[0].tolist() for _ in range(2)]
    assert taken == [[0, 179], [0, 179], [2, -179], [4, -179]]


def test_a_loaded_policy_blends_its_own_plans():
    takes = [{"obs": path, "action": np.sin(9 * path)} for path in slides()]
    run = train("bc", dataset=takes, pred_horizon=2, action_horizon=2, **BRIEF).output
    agent = load_agent(run, replan_every=1)
    agent.predict([0.1])
    assert agent.predict([0.9]) == pytest.approx((agent.plan([0.1])[1] + agent.plan([0.9])[0]) / 2, abs=1e-6)
    with pytest.raises(InputError, match="from 1 to 2"):
        load_agent(run, replan_every=3)


def test_light_varies_between_windows_and_never_in_depth():
    rng, grey = np.random.default_rng(0), np.full((200, 2, 3, 4, 4), 0.5, np.float32)
    frames = with_color_jitter(grey, 0.2, rng)
    assert np.array_equal(frames[:, 0], frames[:, 1]) and np.ptp(frames[0]) > 0
    assert 0.5 * 0.8 * 0.9 <= frames.min() < 0.4 and 0.6 < frames.max() <= 0.5 * 1.2 * 1.1
    assert np.array_equal(with_color_jitter(grey[:, :, :1], 0.2, rng), grey[:, :, :1])
