"""Flat HDF5 and npz, as other tools write them."""

import numpy as np
import pytest

from parl_agents.data import load, save
from tests.data.formats.samples import assert_refused, joined, recording

OBS, ACTIONS = np.arange(14.0).reshape(7, 2), np.arange(7)


def at(*rows):
    return np.isin(np.arange(7), rows)


@pytest.fixture(params=["npz", "hdf5"])
def flat(request, tmp_path):
    def write(**columns):
        path = tmp_path / f"log.{request.param}"
        if request.param == "npz":
            np.savez_compressed(path, **columns)
        else:
            with pytest.importorskip("h5py").File(path, "w") as file:
                file.update(columns)
        return path

    return write


@pytest.mark.parametrize(
    "marks",
    [
        {"terminals": at(2).astype("f4"), "timeouts": at(6)},
        {"dones": at(2)[:, None]},
        {"episode_starts": at(0, 3)},
        {"episode": [5, 5, 5, 1, 1, 1, 1], "done": at(1)},
        {"episode_terminals": at(2, 6), "terminals": at(1, 2)},
        {"step": [1, 2, 3, 1, 2, 3, 4]},
        {"episode_ends": [3, 7]},
        {"episode_lengths": [3, 4]},
        {"next_observations": OBS + 2 + at(2)[:, None], "terminals": at()},
    ],
    ids=lambda marks: next(iter(marks)),
)
def test_every_way_to_mark_episodes(flat, marks):
    episodes = load(flat(observations=np.asfortranarray(OBS), acts=ACTIONS, rews=OBS[:, :1], **marks))
    assert episodes.lengths.tolist() == [3, 4]
    assert episodes[1]["obs"].tolist() == OBS[3:].tolist()
    assert (episodes[1]["action"].tolist(), episodes[1]["reward"].tolist()) == ([3, 4, 5, 6], [6, 8, 10, 12])


def test_terminals_that_may_be_a_time_limit_are_not_taken_for_terminations(flat):
    path = flat(obs=OBS, actions=ACTIONS, rewards=ACTIONS, terminals=at(2, 5))
    episodes = load(path)
    assert ("done" in episodes.fields, "terminated" in episodes.fields) == (True, False)
    assert "--rename terminals=truncated" in episodes.notes[0]
    with pytest.raises(ValueError, match="termination or a time limit"):
        episodes.transitions()
    for old in ("terminals", "done"):
        assert joined(load(path, rename={old: "truncated"}), "truncated").tolist() == at(2, 5).tolist()
        assert joined(load(path, rename={old: "terminated"}), "terminated").tolist() == at(2, 5).tolist()
    episodes.close()
    assert "terminated" in load(flat(obs=OBS, actions=ACTIONS, terminals=at(1, 4))).fields


def test_the_imitation_librarys_file_is_read_without_its_pickle(tmp_path):
    class Trap:
        def __reduce__(self):
            return pytest.fail, ("unpickled",)

    columns = {"obs": np.arange(9.0), "acts": ACTIONS, "indices": [3], "terminal": [True, False]}
    np.savez(tmp_path / "final.npz", infos=np.array([Trap()] * 7), **columns)
    episodes = load(tmp_path / "final.npz")
    assert joined(episodes, "obs").tolist() == [0, 1, 2, 4, 5, 6, 7]
    assert joined(episodes, "next_obs").tolist() == [1, 2, 3, 5, 6, 7, 8]
    assert joined(episodes, "terminated").tolist() == at(2).tolist()
    assert "'infos'" in episodes.notes[0]


def test_unmarked_episodes_are_asked_for(flat):
    path = flat(obs=OBS, actions=ACTIONS)
    assert_refused(path, "--episode-length")
    assert load(path, episode_length=3).lengths.tolist() == [3, 3, 1]
    assert load(path, episode_length="all").lengths.tolist() == [7]
    assert load(flat(obs=OBS, actions=ACTIONS, done=at(0)), episode_length=4).lengths.tolist() == [1, 4, 2]


def test_arrays_of_episodes_by_steps_need_confirming(flat):
    path = flat(
        obs=np.arange(16.0).reshape(2, 4, 2), actions=np.ones((2, 3, 1)), rewards=[[0, 1, 2], [3, 4, 5]]
    )
    assert_refused(path, "--episode-length 3")
    second = load(path, episode_length=3)[1]
    assert (second["reward"].tolist(), second["next_obs"][:, 0].tolist()) == ([3, 4, 5], [10, 12, 14])


@pytest.mark.parametrize(
    ("more", "phrase"),
    [
        ({"action": ACTIONS, "done": at(2)}, "--rename action"),
        ({"done": [0, 0, 2, 0, 0, 0, 1]}, "0 or 1"),
        ({"episode": [0, 1, 0, 1, 0, 1, 0]}, "begins again in row 2"),
        ({"episode": [0] * 7, "t": [0, 1, 3, 2, 4, 5, 6]}, "goes back"),
        ({"rewards": np.ones(5), "done": at(2)}, "'rewards' has shape (5,)"),
        ({"indices": [9]}, "does not cut"),
    ],
)
def test_what_is_ambiguous_or_contradictory_is_refused(flat, more, phrase):
    assert_refused(flat(obs=OBS, actions=ACTIONS, **more), phrase)


def test_a_renamed_column_takes_the_place_of_the_usual_one(flat):
    path = flat(obs=OBS, actions=ACTIONS, rewards=ACTIONS, score=-ACTIONS, reset=at(2))
    first = load(path, rename={"score": "reward", "reset": "done"})[0]
    assert (first["reward"].tolist(), first["rewards"].tolist()) == ([0, -1, -2], [0, 1, 2])


def test_written_back_it_has_d4rls_keys_and_every_end_marked(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "in.hdf5", "w") as file:
        file.update({"observations": OBS, "actions": ACTIONS, "terminals": at(2), "timeouts": at()})
        file.update({"infos/qpos": OBS, "metadata/algorithm": "SAC", "metadata/bias": np.float32([1, 2, 3])})
    save(load(tmp_path / "in.hdf5"), tmp_path / "out.hdf5", "d4rl")
    with h5py.File(tmp_path / "out.hdf5") as file:
        assert (file["terminals"][:].tolist(), file["timeouts"][:].tolist()) == (
            at(2).tolist(),
            at(6).tolist(),
        )
        assert (file["infos/qpos"][:].tolist(), file["metadata/algorithm"][()]) == (OBS.tolist(), b"SAC")
        assert file["metadata/bias"].dtype == np.float32


def test_numpy_reads_the_npz_that_is_written(tmp_path):
    save(recording(), tmp_path / "out.npz", "npz")
    with np.load(tmp_path / "out.npz") as file:
        assert np.flatnonzero(file["terminals"]).tolist() == [4, 8]
        assert np.flatnonzero(file["timeouts"]).tolist() == [5]
        np.testing.assert_array_equal(file["next_observations"], joined(recording(), "next_obs"), strict=True)


@pytest.mark.parametrize("key", ["{name}_{number}", "episode_{number}/{name}"])
@pytest.mark.parametrize("lengths", [[3, 2, 4] * 4, [3, 3]])
def test_an_array_for_each_episode_is_no_column(flat, key, lengths):
    arrays = {}
    for number, length in enumerate(lengths):
        own = {"qpos": OBS[: length + 1] + number, "actions": OBS[:length], "terminated": number == 1}
        arrays |= {key.format(name=name, number=number): values for name, values in own.items()}
    episodes = load(flat(**arrays), rename={"qpos": "obs"})
    assert episodes.lengths.tolist() == lengths
    assert np.array_equal(episodes[-1]["next_obs"], OBS[1 : lengths[-1] + 1] + len(lengths) - 1)
    assert np.flatnonzero(joined(episodes, "terminated")).tolist() == [sum(lengths[:2]) - 1]


def test_numbered_columns_beside_a_flag_stay_columns(flat):
    path = flat(x_0=OBS[:, 0], x_1=OBS[:, 1], u_0=ACTIONS, u_1=ACTIONS, done=at(2, 6))
    assert np.array_equal(joined(load(path, rename={"x_*": "obs", "u_*": "action"}), "obs"), OBS)


def test_a_folder_of_episodes_is_renamed_as_a_file_is(flat, tmp_path):
    (folder := tmp_path / "takes").mkdir()
    for number in (10, 2):
        file = flat(qpos=OBS + number, torque=OBS)
        file.rename(folder / f"episode_{number}{file.suffix}")
    episodes = load(folder, rename={"qpos": "obs", "torque": "action"})
    assert [episode["obs"][0, 0] for episode in episodes] == [2, 10]


def test_text_beside_numbered_episodes_is_saved_again(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "dump.h5", "w") as file:
        file.update(version="2.1", num_episodes=2)
        for number in range(2):
            arrays = {"observations": OBS, "actions": ACTIONS, "rewards": ACTIONS * 1.0, "terminated": True}
            file.update({f"{name}_{number}": values for name, values in arrays.items()})
    save(load(tmp_path / "dump.h5"), tmp_path / "flat.hdf5", "d4rl")
    assert load(tmp_path / "flat.hdf5").metadata["version"] == "2.1"
