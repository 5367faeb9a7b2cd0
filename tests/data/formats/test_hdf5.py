"""robomimic, ALOHA and Minari, on files built here with h5py."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from parl_agents.data.formats import load, save
from parl_agents.data.formats.hdf5 import reader
from parl_agents.errors import InputError
from tests.data.formats.samples import (
    assert_frames_close,
    assert_refused,
    edit_json,
    flat_frames,
    joined,
    recording,
)

h5py = pytest.importorskip("h5py")


def jpeg(frame):
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "JPEG", quality=95)
    return np.frombuffer(buffer.getvalue(), np.uint8)


@pytest.fixture
def demos(tmp_path):
    with h5py.File(tmp_path / "demos.hdf5", "w") as file:
        for number, length in [(10, 2), (2, 1), (7, 3)]:
            demo = file.create_group(f"data/demo_{number}")
            demo.attrs.update(num_samples=length, model_file="<mujoco/>")
            demo["actions"] = np.full((length, 2), number, ">f8")
            demo["rewards"] = np.full(length, 0 if number == 2 else 0.5)
            demo["dones"] = np.ones(length, np.int64)
            demo["states"] = np.empty(0)
            demo["intrinsics"] = np.eye(3)
            demo.create_dataset("obs/depth", data=np.full((length, 8, 8, 1), 999, "u2"), compression="gzip")
        file["data/demo_7/weights"] = np.ones(3)
        file["mask/valid"] = np.array([b"demo_10", b"demo_2"])
        file["data"].attrs["env_args"] = json.dumps({"env_name": "Hopper-v2", "type": 2, "env_kwargs": {}})
    return tmp_path / "demos.hdf5"


def test_robomimic_with_gaps_mixed_dtypes_and_odd_members(demos):
    episodes = load(demos)
    assert list(episodes.fields) == ["action", "done", "obs/depth", "reward"]
    assert joined(episodes, "action")[:, 0].tolist() == [2, 7, 7, 7, 10, 10]
    assert joined(episodes, "reward").tolist() == [0, 0.5, 0.5, 0.5, 0.5, 0.5]
    assert episodes[0]["obs/depth"].dtype == np.uint16
    assert episodes.metadata["env_id"] == "Hopper-v2"
    assert episodes.episode_metadata(1) == {
        "name": "demo_7",
        "model_file": "<mujoco/>",
        "intrinsics": np.eye(3).tolist(),
    }
    assert [note.split("'")[1] for note in episodes.notes] == ["states", "weights"]


def test_robomimic_masks_are_splits_and_are_written_again(demos, tmp_path):
    assert load(demos, "valid").lengths.tolist() == [1, 2]
    assert_refused(demos, "no split 'test'", "valid", split="test")
    notes = save(load(demos), tmp_path / "copy.hdf5", "robomimic", warn=False)
    assert "'weights' in the source is left out" in notes[1]
    with h5py.File(tmp_path / "copy.hdf5") as file:
        assert file["mask/valid"][()].tolist() == [b"demo_0", b"demo_2"]


def test_robomimic_is_done_at_terminations_only(tmp_path):
    save(recording((2, 2)), tmp_path / "set.hdf5", "robomimic", env_id="CartPole-v1")
    with h5py.File(tmp_path / "set.hdf5") as file:
        assert [file[f"data/demo_{n}/dones"][()].tolist() for n in (0, 1)] == [[0, 1], [0, 0]]
        assert (file["data/demo_0/actions"].shape, file["data/demo_0/obs/flat"].shape) == ((2, 1), (2, 4))
        assert json.loads(file["data"].attrs["env_args"])["env_name"] == "CartPole-v1"


@pytest.fixture
def sampled(tmp_path, monkeypatch):
    """A set of which `load` looks at the first and the last episode only."""
    monkeypatch.setattr(reader, "SAMPLED_EPISODES", 2)
    with h5py.File(tmp_path / "many.hdf5", "w") as file:
        for number in range(4):
            for key in ("actions", "rewards", "weights"):
                file[f"data/demo_{number}/{key}"] = np.arange(number + 1)
    return tmp_path / "many.hdf5"


def test_an_episode_outside_the_sample_is_checked_when_read(sampled):
    with h5py.File(sampled, "r+") as file:
        del file["data/demo_2/rewards"]
        file["data/demo_2/rewards"] = np.arange(4)
    episodes = load(sampled)
    assert episodes[1]["reward"].tolist() == [0, 1]
    for _ in range(2):
        with pytest.raises(InputError, match="demo_2 has 3 steps"):
            episodes[2]
    assert episodes[3]["reward"].tolist() == [0, 1, 2, 3]


def test_an_episode_outside_the_sample_still_shapes_a_conversion(sampled, tmp_path):
    with h5py.File(sampled, "r+") as file:
        del file["data/demo_2/rewards"], file["data/demo_1/weights"]
        file["data/demo_2/rewards"] = [0, 0.5, 1]
    (note,) = save(load(sampled), tmp_path / "copy", "aloha", warn=False)
    assert "'weights'" in note
    assert load(tmp_path / "copy")[2]["reward"].tolist() == [0, 0.5, 1]


def replace_depth(demo, **dataset):
    del demo["obs/depth"]
    return demo.create_dataset("obs/depth", **{"shape": (3, 8, 8, 1), "dtype": "u2"} | dataset)


def virtual(demo):
    layout = h5py.VirtualLayout((3, 8, 8, 1), "u2")
    layout[:] = h5py.VirtualSource("other.hdf5", "depth", (3, 8, 8, 1))
    del demo["obs/depth"]
    demo.create_virtual_dataset("obs/depth", layout)


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda demo: demo.attrs.modify("num_samples", 4), "num_samples"),
        (lambda demo: demo.pop("rewards"), "lacks it"),
        (lambda demo: replace_depth(demo, shape=(2, 8, 8, 1)), "has 3 steps"),
        (lambda demo: replace_depth(demo, shape=(3, 8, 9, 1)), "steps of shape"),
        (lambda demo: replace_depth(demo), "never written"),
        (lambda demo: replace_depth(demo, chunks=(1, 8, 8, 1)).__setitem__(0, 1), "never written"),
        (lambda demo: replace_depth(demo, external=[("other.bin", 0, 384)]), "outside the file"),
        (virtual, "outside the file"),
        (lambda demo: demo.__setitem__("obs/x", h5py.ExternalLink("other.hdf5", "x")), "outside the file"),
        (
            lambda demo: demo.parent.__setitem__("demo_3", h5py.ExternalLink("other.hdf5", "/")),
            "outside the file",
        ),
    ],
)
def test_a_damaged_demo_is_refused(demos, damage, phrase):
    with h5py.File(demos, "r+") as file:
        damage(file["data/demo_7"])
    assert_refused(demos, "demos.hdf5", phrase)


@pytest.mark.parametrize("shape", [(10**12, 2), (2, 10**6, 10**6), (10**7, 10**4)])
def test_huge_claims_are_refused(tmp_path, shape):
    with h5py.File(tmp_path / "huge.hdf5", "w") as file:
        file.create_dataset("data/demo_0/actions", shape, "f4", chunks=True)
    assert_refused(tmp_path / "huge.hdf5", "huge.hdf5", "limit")


def test_text_with_nul_is_refused_by_hdf5(tmp_path):
    with pytest.raises(InputError, match="NUL"):
        save([{"action": [1], "task": ["a\0b"]}], tmp_path / "set", "robomimic")


def write_aloha(path, frames, keep=None):
    rows = [jpeg(frame[..., ::-1])[:keep] for frame in frames]  # OpenCV takes the channels for BGR
    with h5py.File(path, "w") as file:
        file.attrs.update(sim=False, compress=True)
        file["action"] = file["observations/qpos"] = np.zeros((len(rows), 14), np.float32)
        file["observations/images/top"] = [np.pad(row, (0, 2000 + len(rows) - len(row))) for row in rows]
        file["compress_len"] = np.array([list(map(len, rows))], np.float32)


def test_aloha_jpeg_cameras_in_numeric_order(tmp_path):
    frames = flat_frames([10, 60, 200])
    write_aloha(tmp_path / "episode_10.hdf5", frames[1:])
    write_aloha(tmp_path / "episode_9.hdf5", frames[:1])
    episodes = load(tmp_path)
    assert list(episodes.fields) == ["action", "obs/images/top", "obs/qpos"]
    assert episodes.metadata == {"sim": False}
    assert_frames_close(joined(episodes, "obs/images/top"), frames)
    assert load(tmp_path / "episode_10.hdf5").lengths.tolist() == [2]


def test_aloha_jpeg_cut_inside_its_padding_is_refused(tmp_path):
    write_aloha(tmp_path / "episode_0.hdf5", flat_frames([10]))
    write_aloha(tmp_path / "episode_1.hdf5", flat_frames([10]), keep=-12)
    assert_refused(tmp_path, "episode_1.hdf5", "cut short")


def test_aloha_is_written_under_the_names_that_act_reads(tmp_path):
    save(recording(camera=True), tmp_path / "set", "aloha")
    with h5py.File(tmp_path / "set" / "episode_2.hdf5") as file:
        assert file["observations/qpos"].shape == (3, 4)
        assert file["observations/images/top"].shape == (3, 32, 48, 3)


@pytest.fixture
def minari(tmp_path):
    """Two episodes with a Tuple observation whose JPEG frames are stored in Minari's two ways."""
    box = {"type": "Box", "dtype": "uint8", "low": 0, "high": 255}
    members = [box | {"shape": [32, 48, 3]}, box | {"shape": [5]}, {"type": "Text"}]
    (tmp_path / "data").mkdir()
    with h5py.File(tmp_path / "data" / "main_data.hdf5", "w") as file:
        for number in (0, 1):
            episode, rows = (
                file.create_group(f"episode_{number}"),
                list(map(jpeg, flat_frames([40, 90, 140]))),
            )
            if number:
                episode["observations/_index_0"] = [np.pad(row, (0, 900 - len(row))) for row in rows]
            else:
                frames = episode.create_dataset("observations/_index_0", 3, h5py.vlen_dtype(np.uint8))
                frames[0], frames[1], frames[2] = rows
            episode["observations/_index_1"] = np.full((3, 5), 255, np.uint8)
            episode["observations/_index_2"] = ["向左", "b", "c"]
            episode["actions"], episode["rewards"], episode["infos/x"] = [1, 0], [0.0, 1.0], [5, 6, 7]
            episode["terminations"], episode["truncations"] = [False, not number], [False, bool(number)]
            episode.attrs.update({"id": number, "seed": 9, "options/level": 3})
    spaces = {
        "observation_space": {"type": "Tuple", "subspaces": members},
        "action_space": {"type": "Discrete"},
    }
    described = {key: json.dumps(space) for key, space in spaces.items()} | {
        "total_episodes": 2,
        "total_steps": 4,
    }
    (tmp_path / "data" / "metadata.json").write_text(
        json.dumps(described | {"env_spec": '{"id": "Maze-v1"}'})
    )
    return tmp_path


@pytest.mark.parametrize("inner", ["", "data", "data/main_data.hdf5"])
def test_minari_tuples_jpeg_text_and_infos(minari, inner):
    episodes = load(minari / inner)
    for episode in episodes:
        assert_frames_close(episode["obs/0"], flat_frames([40, 90]))
        assert_frames_close(episode["next_obs/0"], flat_frames([90, 140]))
        assert episode["obs/1"].tolist() == [[255] * 5] * 2
        assert episode["obs/2"].tolist() == ["向左", "b"]
        assert (episode["info/x"].tolist(), episode["next_info/x"].tolist()) == ([5, 6], [6, 7])
    assert joined(episodes, "terminated").tolist() == [False, True, False, False]
    assert joined(episodes, "truncated").tolist() == [False, False, False, True]
    assert episodes.episode_metadata(1) == {"seed": 9, "options/level": 3}
    assert episodes.metadata["env_id"] == "Maze-v1"


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"total_episodes": 3}, "total_episodes"),
        ({"total_steps": 5}, "total_steps"),
        ({"data_format": "zarr"}, "zarr"),
    ],
)
def test_minari_metadata_that_disagrees_is_refused(minari, change, phrase):
    edit_json(minari / "data" / "metadata.json", lambda described: described.update(change))
    assert_refused(minari, "metadata.json", phrase)


def test_minari_stores_the_spaces_given_and_reports_one_inferred(tmp_path):
    from gymnasium.spaces import Box, Discrete

    def stored(name):
        described = json.loads((tmp_path / name / "data" / "metadata.json").read_text())
        return json.loads(described["observation_space"]), json.loads(described["action_space"])

    spaces = {"observation_space": Box(-9, 9, (4,)), "action_space": Discrete(5)}
    assert save(recording(), tmp_path / "given", "minari", **spaces) == []
    assert (stored("given")[0]["high"], stored("given")[1]["n"]) == ([9] * 4, 5)
    (note,) = save(recording(), tmp_path / "inferred", "minari", warn=False)
    assert "Discrete(2) is inferred" in note
    assert stored("inferred")[0]["high"] == [np.inf] * 4


def test_minari_needs_observations_and_actions(tmp_path):
    with pytest.raises(InputError, match="Minari needs 'action'"):
        save([{"obs": [1.0]}], tmp_path / "set", "minari")


def test_a_file_written_back_keeps_what_its_simulator_needs(tmp_path):
    with h5py.File(tmp_path / "in.hdf5", "w") as file:
        file.attrs["creator"] = "teleop"
        for number, length in enumerate((5, 3)):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["obs/arm/q"] = np.zeros((length, 2)), np.ones((length, 2))
            demo["initial_state/robot/q"] = np.float32([[0.25, number]])
            demo.attrs["model-file"] = f"<mujoco {number}/>"
        file["data/demo_1"].attrs["success"] = True
        file["data"].attrs["bddl_file_name"] = "lift.bddl"
    save(load(tmp_path / "in.hdf5"), tmp_path / "once.hdf5", "robomimic")
    save(load(tmp_path / "once.hdf5")[1:], tmp_path / "twice.hdf5", "robomimic")
    with h5py.File(tmp_path / "twice.hdf5") as file:
        demo = file["data/demo_0"]
        np.testing.assert_array_equal(demo["initial_state/robot/q"], np.float32([[0.25, 1]]), strict=True)
        assert (demo.attrs["model-file"], demo.attrs["success"]) == ("<mujoco 1/>", True)
        assert (file.attrs["creator"], file["data"].attrs["bddl_file_name"]) == ("teleop", "lift.bddl")
        assert demo["obs/arm/q"].shape == (3, 2)


def test_a_gap_in_alohas_numbering_is_noted(tmp_path):
    for number in (1, 2, 4, 8):
        write_aloha(tmp_path / f"episode_{number}.hdf5", flat_frames([10]))
    assert "skips 3, 5 to 7" in load(tmp_path).notes[0]


def test_maniskill_has_a_final_observation_and_its_seeds(tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        for number, length in [(10, 2), (2, 3)]:
            group = file.create_group(f"traj_{number}")
            group["actions"], group["terminated"] = np.ones((length, 2)), np.zeros(length, bool)
            group["obs/agent/qpos"] = group["env_states/actors/cube"] = np.arange(length + 1.0)[:, None]
    assert "no run.json" in load(tmp_path / "run.h5").notes[0]
    seeds = [{"episode_id": 10, "episode_seed": 7}, {"episode_id": 2, "episode_seed": 5}]
    (tmp_path / "run.json").write_text(json.dumps({"env_info": {"env_id": "Lift-v1"}, "episodes": seeds}))
    episodes = load(tmp_path / "run.h5")
    assert (episodes.format, episodes.metadata["env_id"]) == ("maniskill", "Lift-v1")
    assert episodes[0]["obs/agent/qpos"].ravel().tolist() == [0, 1, 2]
    assert episodes[1]["next_obs/agent/qpos"].ravel().tolist() == [1, 2]
    assert [episodes.episode_metadata(index)["episode_seed"] for index in (0, 1)] == [5, 7]


def test_another_hdf5_file_is_refused_with_what_it_holds(tmp_path):
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        file["data/kernel"], file["observations"] = np.ones((3, 4)), np.ones(3)
    assert_refused(tmp_path / "weights.h5", "known layout", "data/kernel (4,), observations")
