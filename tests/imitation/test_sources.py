"""What a run learns from, and what its policy is then given."""

import numpy as np
import pytest
from gymnasium.spaces import Discrete

from parl_agents import evaluate, load_agent, train
from parl_agents.cli import main
from parl_agents.data import Episodes, save
from parl_agents.errors import InputError
from parl_agents.runtime.inputs import to_training_scale
from parl_agents.transforms.images import BYTES, UNIT
from tests.toys.demonstrated import Beacon, Echo, demonstrate

QUICK = {"hidden": [16], "batch_size": 16, "lr": 0.01, "quiet": True}


def half(side):
    return [{"obs": np.full((5, 1), side, "f4"), "action": np.full(5, int(side > 0))}] * 10


def test_every_dataset_given_is_learnt_from_and_the_run_repeats(tmp_path):
    save(half(-1), tmp_path / "left", "npz")
    save([episode | {"reward": np.ones(5)} for episode in half(1)], tmp_path / "right", "npz")
    flags = [word for name in ("left", "right") for word in ("--dataset", str(tmp_path / name))]
    assert main(["train", "--algo", "bc", *flags, "--steps", "100", "--output", str(tmp_path / "a")]) == 0
    assert train(resume=tmp_path / "a", steps=110, quiet=True).steps == 110
    for run in (tmp_path / "a", train(config=tmp_path / "a", output=tmp_path / "b", quiet=True).output):
        assert load_agent(run).predict(np.float32([[-1], [1]])).tolist() == [0, 1]


@pytest.mark.parametrize(
    "wrap", [list, iter, Episodes, lambda given: [Episodes(given[:4]), Episodes(given[4:])]]
)
@pytest.mark.thorough
def test_episodes_in_memory_are_given_again_to_resume(wrap, tmp_path):
    run = train("bc", dataset=wrap(half(-1) + half(1)), steps=2, output=tmp_path / "run", **QUICK).output
    with pytest.raises(InputError, match="give them again"):
        train(resume=run, steps=4)
    with pytest.raises(InputError, match="not the demonstrations"):
        train(resume=run, steps=4, dataset=half(1) + half(-1))
    assert train(resume=run, steps=4, dataset=half(-1) + half(1), quiet=True).steps == 4


def test_a_split_leaves_out_the_rest(tmp_path):
    pytest.importorskip("h5py")
    splits = [{"splits": ["train"]}] * 10 + [{"splits": ["test"]}] * 10
    save(Episodes(half(-1) + half(1), episode_metadata=splits), tmp_path / "set", "robomimic")
    run = train("bc", dataset=tmp_path / "set", split="train", steps=2, output=tmp_path / "run", **QUICK)
    assert load_agent(run.output).encoder.spaces.action == Discrete(1)


def test_declared_spaces_hold_for_what_was_never_shown(tmp_path):
    shown = [episode | {"action": np.minimum(episode["action"], 0)} for episode in demonstrate(Echo, 4)]
    save(
        shown,
        tmp_path / "set",
        "npz",
        observation_space=Echo.observation_space,
        action_space=Echo.action_space,
    )
    run = train("bc", dataset=tmp_path / "set", steps=2, output=tmp_path / "run", **QUICK).output
    assert load_agent(run).encoder.spaces.action == Echo.action_space
    assert evaluate(run, Echo, episodes=2).lengths == [6, 6]


def test_predict_names_the_field_at_fault_and_takes_frames_of_0_to_1(tmp_path):
    agent = load_agent(train("bc", dataset=demonstrate(Beacon, 4), steps=2, output=tmp_path, **QUICK).output)
    obs = Beacon().reset(seed=0)[0]
    action = agent.predict(obs)
    np.testing.assert_array_equal(agent.predict({f"obs/{key}": obs[key] for key in obs}), action)
    np.testing.assert_array_equal(agent.predict(obs | {"camera": obs["camera"] / 255}), action)
    for given, phrase in [
        ({"camera": obs["camera"], "plaec": 0}, "lacks 'place'.*has 'camera', 'plaec'"),
        (obs["place"], "lacks 'place'.*ndarray"),
        (obs | {"camera": obs["camera"].T}, r"obs/camera has shape \(3, 16, 16\)"),
        (obs | {"place": None}, "obs/place must be one array"),
        (obs | {"camera": obs["camera"] / 127.5 - 1}, "obs/camera holds float64 from -1 to 1"),
    ]:
        with pytest.raises(InputError, match=phrase):
            agent.predict(given)


@pytest.mark.parametrize(
    ("trained", "pixels", "channels", "expected"),
    [
        (UNIT, np.uint8([0, 51]), 3, [0, 0.2]),
        (UNIT, np.uint8([0, 1]), 1, [0, 1]),
        (UNIT, [0.0, 200.0], 3, None),
        (BYTES, [0.0, 200.5], 3, [0, 200.5]),
        (BYTES, [0.0, 1.0], 1, None),
        (BYTES, [0.123, 0.5], 3, None),
        (BYTES, [0.123, 0.5], 1, [0.123, 0.5]),  # depth, in metres
        (BYTES, [0, 60000], 3, None),
        ((-1.0, 1.0), np.uint8([0, 1]), 3, None),
    ],
)
def test_frames_are_converted_only_if_their_scale_is_certain(trained, pixels, channels, expected):
    frames = np.resize(pixels, (1, 8, 8, channels))
    if expected is None:
        with pytest.raises(InputError, match="on that scale"):
            to_training_scale("obs", frames, trained)
    else:
        np.testing.assert_allclose(to_training_scale("obs", frames, trained).ravel()[:2], expected)


@pytest.mark.parametrize("is_video", [False, True], ids=["lossless", "video"])
@pytest.mark.thorough
def test_a_resume_notices_other_frames_but_not_their_compression(tmp_path, is_video):
    def episodes(shade):
        frames = np.full((4, 32, 32, 3), 60, np.uint8)
        frames[2:, :16] = shade
        return [{"obs/top": frames, "action": np.arange(4.0)[:, None]}] * 4

    def stored(shade, name):
        if is_video:
            pytest.importorskip("av")
        save(
            episodes(shade),
            tmp_path / name,
            "lerobot" if is_video else "npz",
            video=is_video or None,
            warn=False,
        )
        return tmp_path / name

    same, other = stored(200, "same"), stored(120 if is_video else 201, "other")
    run = train("bc", dataset=episodes(200), steps=2, output=tmp_path / "run", **QUICK).output
    with pytest.raises(InputError, match="not the demonstrations"):
        train(resume=run, steps=4, dataset=other)
    assert train(resume=run, steps=4, dataset=same, quiet=True).steps == 4
