import json

import numpy as np
import pytest

from parl_agents.curation.checks import find_problems
from parl_agents.curation.cleaning import drop_fillers, trim_idle
from parl_agents.data import Episodes, load, save
from parl_agents.errors import InputError
from tests.data.formats.samples import needs

pytestmark = pytest.mark.usefixtures("workdir")


def take(idle=0, noise=0.0, seed=0):
    """Target positions: a wait, a move, a pause, another move and a hold."""
    rng = np.random.default_rng(seed)
    speeds = np.repeat([0, 1, 0, 1, 0], [idle + 1, 30, 10, 30, 10])[:, None] * rng.uniform(0.01, 0.02, 3)
    path = rng.uniform(0, 1, 3) + speeds.cumsum(axis=0)
    return {
        "obs": path[:-1] + rng.normal(0, noise, path[1:].shape),
        "action": path[1:] + rng.normal(0, noise, 3 * len(path) - 3).reshape(-1, 3),
    }


def trimmed(episodes):
    episodes = Episodes(episodes)
    return (episodes.lengths - trim_idle(episodes)[0].lengths).tolist()


@pytest.mark.parametrize("noise", [0, 0.001])
def test_only_the_wait_before_the_motion_is_left_out(noise):
    takes = [take(idle, noise, seed) for seed, idle in enumerate([0, 40, 3, 12])]
    assert trimmed(takes) == pytest.approx([0, 40, 0, 12], abs=1)


def test_a_follower_that_settles_and_a_parked_joint_that_flickers_are_idle_too():
    takes = [take(40, seed=seed) for seed in range(4)]
    takes[1]["obs"][:5] += 0.3
    flicker = 0.3 + 0.001 * (np.arange(120) // 17 % 2)
    assert (
        trimmed([{name: np.c_[rows, flicker] for name, rows in each.items()} for each in takes]) == [40] * 4
    )


def test_speeds_are_idle_only_while_nothing_moves():
    def driven(first):
        speed = np.repeat([first, -1.0], 20)[:, None]
        return {"obs": speed.cumsum(axis=0) - speed, "action": speed}

    assert trimmed([driven(0), driven(1)]) == [20, 0]
    assert trimmed([{"action": driven(first)["action"]} for first in (0, 1)]) == [20, 0]


def test_the_way_to_a_first_waypoint_is_kept():
    targets = np.repeat([[1.0], [3.0], [2.0]], 60, axis=0)
    assert trimmed([{"obs": np.vstack([[0], [0.5], targets[:-2]]), "action": targets}] * 2) == [0, 0]


def test_waiting_for_a_signal_is_kept():
    takes = [take(20, seed=seed) | {"obs/light": np.arange(100) >= 20} for seed in range(4)]
    assert trimmed([{"obs/q": each.pop("obs")} | each for each in takes]) == [0] * 4


@needs("rlds")
def test_a_filler_goes_and_its_reward_and_ending_stay():
    last = np.arange(4) == 3
    steps = {
        "obs": np.eye(4),
        "action": np.float32([[1], [2], [1], [0]]),
        "reward": 1.0 * last,
        "terminated": last,
    }
    save([steps] * 2, "set", "rlds", warn=False)
    kept = drop_fillers(load("set"))[0][1]
    assert [kept[name].ravel().tolist() for name in ("action", "reward", "terminated")] == [
        [1, 2, 1],
        [0, 0, 1],
        [0, 0, 1],
    ]
    assert drop_fillers(Episodes([steps] * 2))[0].lengths.tolist() == [4, 4]  # here it may mean "stop"


@pytest.mark.parametrize("kind", ["targets", "changes", "speeds"])
def test_at_a_lower_rate_the_actions_make_the_same_motion(kind):
    path = np.sin(np.arange(101)[:, None] / [20, 30])
    action = {"targets": path[1:], "changes": np.diff(path, axis=0), "speeds": 50 * np.diff(path, axis=0)}[
        kind
    ]
    steps = {"obs": path[:-1], "next_obs": path[1:], "action": action, "reward": np.ones(100)}
    save(
        Episodes([steps | {"done": np.arange(100) == 99}], {"fps": 50}), "slow.npz", "npz", fps=10, warn=False
    )
    (slow,), change = load("slow.npz"), np.diff(path[::5], axis=0)
    assert np.array_equal(slow["obs"], path[:-1:5]) and np.array_equal(slow["next_obs"], path[5::5])
    expected = {"targets": path[5::5], "changes": change, "speeds": 10 * change}[kind]
    np.testing.assert_allclose(slow["action"], expected, atol=0.3 if kind == "speeds" else 1e-9)
    assert (slow["reward"].tolist(), slow["done"].nonzero()[0].tolist()) == ([5] * 20, [19])
    with pytest.raises(InputError, match="never recorded"):
        save(load("slow.npz"), "fast.npz", "npz", fps=30)


def test_convert_excludes_trims_and_renames(command):
    texts = ["Pick up.", "pick up", "pick up", "drop"]
    save(
        [take(20, seed=n) | {"task": [text] * 100} for n, text in enumerate(texts)],
        "raw.npz",
        "npz",
        warn=False,
    )
    flags = ["--exclude-episodes", "1,3", "--trim-idle", "--rename-task", "Pick up.=pick up", "--json"]
    said = json.loads(command("data", "convert", "raw.npz", "clean.npz", "--format", "npz", *flags).out)
    clean = load("clean.npz")
    assert (said["steps"], {task for episode in clean for task in episode["task"]}) == (160, {"pick up"})
    assert np.array_equal(clean[1]["action"], take(20, seed=2)["action"][20:])
    assert "40 idle steps" in said["notes"][-1]


@pytest.mark.parametrize(("scale", "fps", "phrase"), [(1, 10, "steps a second"), (57.3, 30, "other units")])
def test_sets_of_other_rates_or_units_are_reported_and_not_joined(command, scale, fps, phrase):
    save([take(seed=seed) for seed in range(3)], "a.npz", "npz", fps=30, warn=False)
    save([{name: scale * rows for name, rows in take(seed=9).items()}], "b.npz", "npz", fps=fps, warn=False)
    problems = find_problems(load(["a.npz", "b.npz"]))
    assert {(episode, phrase in text) for episode, _, text in problems} == {(3, True)}
    join = ["data", "convert", "a.npz", "b.npz", "both.npz", "--format", "npz"]
    for words in (join, ["train", "--algo", "bc", "--dataset", "a.npz", "b.npz"]):
        assert (result := command(*words)).status == 2 and phrase in result.err
    if fps == 10:
        assert command(*join, "--fps", 10).status == 0
        assert load("both.npz").lengths.tolist() == [27, 27, 27, 80]


@pytest.mark.parametrize(
    ("other", "is_near"),
    [
        ("Open the drawer 1.", True),
        ("open  drawer 1", True),
        ("open the drwer 1", True),
        ("oepn the drawer 1", True),
        ("open the drawer 2", False),
        ("open the drawer -1", False),
        ("close the drawer 1", False),
    ],
)
def test_nearly_equal_task_texts_are_reported(other, is_near):
    texts = ["open the drawer 1", other, "open the drawer 1"]
    problems = find_problems(Episodes([take(seed=n) | {"task": [text] * 80} for n, text in enumerate(texts)]))
    assert [problem[:2] for problem in problems] == [(1, "task")] * is_near


@needs("lerobot")
def test_a_video_is_copied_and_not_encoded_again(command):
    rng = np.random.default_rng(0)
    takes = [take(idle, seed=idle) for idle in (7, 9, 12)]
    frames = [{"obs/top": rng.integers(0, 256, (len(each["obs"]), 16, 16, 3), np.uint8)} for each in takes]
    save(
        [{"obs/q": a["obs"], "action": a["action"]} | b for a, b in zip(takes, frames, strict=True)],
        "raw",
        "lerobot",
        video=True,
        fps=30,
        warn=False,
    )
    result = command(
        "data", "convert", "raw", "clean", "--format", "lerobot", "--exclude-episodes", 0, "--trim-idle"
    )
    assert result.status == 0 and "lossy" not in result.err
    for kept, before in zip(load("clean"), load("raw")[1:], strict=True):
        assert np.array_equal(kept["obs/top"], before["obs/top"][-80:])
