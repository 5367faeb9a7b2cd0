"""What holds for every layout."""

import json
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from parl_agents.data import blocks
from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import FORMATS, ConversionWarning, check_writable, load, save, writing
from parl_agents.errors import InputError
from tests.data.formats.samples import (
    assert_refused,
    assert_same,
    cut,
    every_format,
    json_mutations,
    needs,
    random_episodes,
    recording,
)


def files_of(path):
    return [path] if path.is_file() else sorted(file for file in path.rglob("*") if file.is_file())


@every_format
@pytest.mark.parametrize("seed", range(14))
@pytest.mark.thorough
def test_round_trip_keeps_everything(format, seed, tmp_path, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 700)  # episodes then take several blocks
    episodes = random_episodes(seed)
    notes = save(episodes, tmp_path / "数据 set", format, warn=False)
    assert all(" needs " in note for note in notes)
    loaded = load(tmp_path / "数据 set")
    assert (loaded.format, loaded.metadata, loaded.notes) == (format, episodes.metadata, [])
    assert_same(loaded, episodes)


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=list(map(needs, FORMATS))) for seed in (20, 21, 22)]
)
def test_chain_through_every_layout(seed, tmp_path):
    original = episodes = random_episodes(seed)
    for format in np.random.default_rng(seed).permutation(FORMATS):
        save(episodes, tmp_path / format, format, warn=False)
        episodes = load(tmp_path / format)
    assert_same(episodes, original)


@every_format
def test_any_run_of_steps_reads_alone(format, tmp_path):
    episodes = recording((4, 1, 3), camera=True)
    save(episodes, tmp_path / "set", format, warn=False)
    loaded = load(tmp_path / "set")
    for index, start, stop in [(2, 1, 3), (0, 3, 4), (0, 0, 2), (1, 0, 1), (0, 1, 3)]:
        for name, rows in loaded.read(index, steps=slice(start, stop)).items():
            np.testing.assert_array_equal(rows, episodes[index][name][start:stop], strict=True)
            rows[...] = 0  # the caller owns what it gets
        loaded.close()
    assert_same(loaded, episodes)


@every_format
def test_a_list_of_dicts_is_saved_with_its_environment(format, tmp_path):
    save(list(recording()), tmp_path / "set", format, env_id="CartPole-v1", fps=50, warn=False)
    loaded = load(tmp_path / "set")
    assert loaded.metadata == {"env_id": "CartPole-v1", "fps": 50}
    assert_same(loaded, recording())


@every_format
def test_nothing_is_invented(format, tmp_path):
    episodes = Episodes([{"obs": np.ones((3, 2)), "action": np.ones((3, 1))}])
    notes = save(episodes, tmp_path / "set", format, warn=False)
    assert_same(load(tmp_path / "set"), episodes)
    filled = {
        "minari": ["final observation", "rewards", "terminations", "truncations"],
        "lerobot": ["frame rate", "task"],
        "rlds": ["is_terminal"],
    }.get(format, [])
    assert len(notes) == len(filled)
    assert all(word in note for word, note in zip(filled, notes, strict=True))


@every_format
def test_a_next_observation_that_is_not_the_following_one_is_kept_or_reported(format, tmp_path):
    episode = recording()[0] | {"next_obs": np.arange(20, dtype=np.float32).reshape(5, 4)}
    notes = save([episode], tmp_path / "set", format, warn=False)
    stored = load(tmp_path / "set")[0]["next_obs"]
    assert any("'next_obs' is not always" in note for note in notes) == (format in ("minari", "rlds"))
    kept = slice(-1, None) if format in ("minari", "rlds") else slice(None)
    np.testing.assert_array_equal(stored[kept], episode["next_obs"][kept])


@every_format
def test_losses_are_warned_of(format, tmp_path):
    episodes = Episodes(list(recording()), {"policy": object()})
    with pytest.warns(ConversionWarning) as caught:
        notes = save(episodes, tmp_path / "set", format)
    assert [str(warning.message) for warning in caught] == notes
    assert "'policy' is dropped" in notes[0]


@every_format
def test_a_destination_is_replaced_only_on_request(format, tmp_path):
    save(recording(), tmp_path / "set", format, warn=False)
    with pytest.raises(FileExistsError):
        check_writable(tmp_path / "set", format)
    with pytest.raises(FileExistsError):
        save(recording((2,)), tmp_path / "set", format)
    with pytest.raises(InputError, match="being read"):
        save(load(tmp_path / "set"), tmp_path / "set", format, overwrite=True)
    assert_same(load(tmp_path / "set"), recording())
    save(recording((2,)), tmp_path / "set", format, overwrite=True, warn=False)
    assert_same(load(tmp_path / "set"), recording((2,)))


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    pytest.importorskip("numcodecs")
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(FileExistsError, match=r"thesis\.tex, which is not part of a dataset"):
        save(recording(), tmp_path, "zarr", overwrite=True)
    assert (tmp_path / "thesis.tex").read_text() == "mine"


@every_format
@pytest.mark.parametrize("mine", ["notes.txt", "data/notes.txt", "episode_9.hdf5"])
def test_a_dataset_to_which_the_user_has_added_a_file_is_not_replaced(format, mine, tmp_path):
    save(recording(camera=True), tmp_path / "set", format, warn=False)
    save(recording(camera=True), tmp_path / "set", format, overwrite=True, warn=False)
    if (tmp_path / "set").is_file():
        return
    (tmp_path / "set" / mine).parent.mkdir(exist_ok=True)
    (tmp_path / "set" / mine).write_text("mine")
    with pytest.raises(FileExistsError, match="not part of a dataset"):
        save(recording(), tmp_path / "set", format, overwrite=True)
    assert (tmp_path / "set" / mine).read_text() == "mine"


@needs("aloha")
def test_the_current_folder_is_never_replaced(workdir):
    with pytest.raises(FileExistsError, match="the current one"):
        save(recording(), ".", "aloha", overwrite=True)


@every_format
def test_an_interrupted_write_leaves_no_dataset(format, tmp_path, monkeypatch):
    save(recording((2,)), tmp_path / "out" / "set", format, warn=False)

    def interrupted(plan):
        yield from (0, 1)
        # What a kill at this moment would leave, even if someone then moved it out of the scratch folder.
        shutil.copytree(next((tmp_path / "out").glob(".partial-*")), tmp_path / "killed")
        raise KeyboardInterrupt

    monkeypatch.setattr(writing.Plan, "indices", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(recording(), tmp_path / "out" / "set", format, overwrite=True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["set"]
    assert_same(load(tmp_path / "out" / "set"), recording((2,)))
    assert_refused(tmp_path / "killed" / "set")


@every_format
def test_a_cut_or_missing_file_is_refused_or_harmless(format, tmp_path):
    episodes = recording((3, 2), camera=True)
    save(episodes, tmp_path / "set", format, warn=False)
    for file in files_of(tmp_path / "set"):
        whole = file.read_bytes()
        for damage in (cut, type(file).unlink):
            if damage is not cut and file.name in ("parl_agents.json", ".zattrs", "set"):
                continue  # without our manifest it is simply another tool's dataset
            damage(file)
            try:
                assert_same(load(tmp_path / "set"), episodes)
            except InputError as error:
                named = file.parent.name if file.name == ".zarray" else file.name
                unrecognised = damage is not cut and "known layout" in str(error)
                assert named in str(error) or unrecognised or "meta/episodes" in str(error)
            file.write_bytes(whole)


@pytest.mark.parametrize(
    ("format", "name"),
    [
        pytest.param(format, name, marks=needs(format))
        for format, names in {
            "minari": ["data/metadata.json", "data/parl_agents.json"],
            "zarr": ["data/top/.zarray", "meta/episode_ends/.zarray", ".zattrs"],
            "lerobot": ["meta/info.json"],
            "rlds": ["features.json", "dataset_info.json"],
        }.items()
        for name in names
    ],
)
@pytest.mark.thorough
def test_mutated_metadata_is_read_or_refused_without_a_large_allocation(format, name, tmp_path):
    save(recording((2, 1), camera=True), tmp_path / "set", format, warn=False)
    file, refused = tmp_path / "set" / name, 0
    for content in json_mutations(json.loads(file.read_text()), seed=0, count=40):
        file.write_text(json.dumps(content))
        try:
            assert [len(next(iter(episode.values()))) for episode in load(tmp_path / "set")] == [2, 1]
        except InputError as error:
            assert str(tmp_path) in str(error)
            assert not isinstance(error.__cause__, MemoryError)
            refused += 1
    assert refused


@every_format
@pytest.mark.thorough
def test_conversion_holds_a_block_not_an_episode(format, tmp_path, monkeypatch):
    from parl_agents.data.formats.lerobot import parquet
    from parl_agents.data.formats.rlds import tfrecord
    from parl_agents.data.formats.rlds import writer as rlds_writer

    save(recording(camera=True), tmp_path / "imports", format, warn=False)
    for module, name in [(blocks, "BLOCK_BYTES"), (rlds_writer, "BLOCK_BYTES"), (parquet, "BATCH_BYTES")]:
        monkeypatch.setattr(module, name, 1 << 20)
    monkeypatch.setattr(tfrecord, "IN_MEMORY_BYTES", 1 << 10)
    frames = np.zeros((520, 128, 128, 3), np.uint8)
    save([{"obs": frames, "action": np.ones(len(frames))}], tmp_path / "a", format, warn=False)
    tracemalloc.start()
    try:
        save(load(tmp_path / "a"), tmp_path / "b", format, warn=False)
        assert tracemalloc.get_traced_memory()[1] < frames.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "npz"])
def test_a_missing_extra_is_named_before_any_work(format, tmp_path, monkeypatch):
    for module in ("h5py", "numcodecs", "pyarrow", "google_crc32c"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install .*\[(hdf5|zarr|lerobot|rlds)\]"):
        check_writable(tmp_path / "set", format)


@every_format
def test_fields_are_chosen_renamed_and_joined(format, tmp_path):
    episodes = recording(camera=True)
    save(episodes, tmp_path / "set", format, warn=False)
    rename = {"obs/state": "obs/q", ("action", "reward"): "both"}
    loaded, original = (
        load(tmp_path / "set", fields=["obs/q", "next_obs/q", "both"], rename=rename),
        episodes[2],
    )
    assert sorted(loaded.fields) == ["both", "next_obs/q", "obs/q"]
    np.testing.assert_array_equal(loaded[2]["next_obs/q"], original["next_obs/state"])
    np.testing.assert_array_equal(loaded[2]["both"], np.c_[original["action"], original["reward"]])
    assert sorted(load(tmp_path / "set", fields="obs").fields) == ["obs/state", "obs/top"]
    assert_refused(tmp_path / "set", "no field 'speed'", "obs/top", fields=["speed"])
    assert_refused(tmp_path / "set", "finds no 'speed'", rename={"speed": "obs/v"})
    assert_refused(tmp_path / "set", "already a field", rename={"reward": "action"})


FULL_DISK = """
import resource, signal, sys
import numpy as np
from parl_agents.data import save
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
frames = np.random.default_rng(0).integers(0, 256, (40, 64, 64, 3), np.uint8)
episodes = [{"obs": frames, "action": np.ones(40)}] * 2
for format in sys.argv[2:]:
    for size in (0, 1500, 20_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        try:
            save(episodes, sys.argv[1], format, video=size > 1500, warn=False)
        except OSError:
            print(format)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.thorough
def test_a_write_that_finds_no_room_is_an_error_and_leaves_nothing(tmp_path):
    formats = [name for name in FORMATS if not needs(name).args[0]]
    command = [sys.executable, "-B", "-c", FULL_DISK, tmp_path / "set", *formats]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.split() == [name for name in formats for _ in range(3)]
    assert not list(tmp_path.iterdir())


@needs("rlds")
def test_a_manifest_from_a_newer_release_is_refused(tmp_path):
    save(recording(), tmp_path / "set", "rlds")
    manifest = tmp_path / "set" / "parl_agents.json"
    manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 2'))
    assert_refused(tmp_path / "set", "newer parl-agents")


def test_what_is_no_dataset_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        load(tmp_path / "absent")
    (tmp_path / "demos.pkl").write_bytes(b"\x80\x04N.")
    assert_refused(tmp_path / "demos.pkl", "demos.pkl", "known layout")
    assert_refused(tmp_path, "known layout")
    (tmp_path / ".partial-x" / "set").mkdir(parents=True)
    assert_refused(tmp_path / ".partial-x" / "set", "interrupted")
    with pytest.raises(InputError, match="unknown format 'csv'"):
        save(recording(), tmp_path / "set", "csv")


@every_format
def test_bad_arguments_write_nothing(format, tmp_path):
    with pytest.raises(InputError, match="no episodes"):
        save([], tmp_path / "set", format)
    with pytest.raises(InputError, match="fps"):
        save(recording(), tmp_path / "set", format, fps=0)
    assert not list(tmp_path.iterdir())


def test_importing_loads_no_layout_and_no_library():
    code = "import sys, parl_agents.data.formats; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"h5py", "zarr", "numcodecs", "pyarrow", "av", "PIL", "tqdm", "paddle"} & set(loaded)
    ours = [name for name in loaded if name.startswith("parl_agents.data.formats.")]
    assert ours == ["parl_agents.data.formats.layouts"]  # their names
