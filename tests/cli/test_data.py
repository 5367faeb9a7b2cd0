import json

import numpy as np
import pytest
from PIL import Image

from parl_agents.cli import main
from parl_agents.data.formats import images, load, save
from parl_agents.data.formats.lerobot import video
from tests.data.formats.samples import assert_same, cut, every_format, flat_frames, needs, recording

pytestmark = needs("zarr")


def run(capsys, *arguments):
    status = main(["data", *map(str, arguments)])
    return status, *capsys.readouterr()


@pytest.fixture
def source(tmp_path):
    save(recording(camera=True), tmp_path / "source", "zarr", env_id="Made-v0")
    return tmp_path / "source"


@every_format
def test_info_counts_without_decoding_a_frame(format, tmp_path, capsys, monkeypatch):
    episodes = recording(camera=True)
    save(episodes, tmp_path / "set", format, video=True, warn=False)
    monkeypatch.delattr(images, "decode")
    monkeypatch.delattr(video, "VideoReader")
    status, out, _ = run(capsys, "info", tmp_path / "set", "--json")
    info, returns = json.loads(out), [episode["reward"].sum() for episode in episodes]
    assert (status, info["format"], info["episodes"], info["steps"]) == (0, format, 3, 9)
    assert info["fields"]["obs/top"] == {"shape": [32, 48, 3], "dtype": "uint8"}
    assert info["endings"] == {"terminated": 2, "truncated": 1}
    assert (info["returns"]["mean"], info["returns"]["max"]) == pytest.approx(
        (np.mean(returns), max(returns))
    )


def test_info_as_text(tmp_path, capsys):
    save([{"action": [1, 2], "task": ["推方块"] * 2}], tmp_path / "set", "zarr")
    status, out, err = run(capsys, "info", tmp_path / "set")
    lines = [line.split() for line in out.splitlines()]
    assert (status, err) == (0, "")
    for line in ["steps 2", "return no rewards", "action int64 ()", "task str ()", "1 '推方块'"]:
        assert line.split() in lines


def test_info_stays_strict_json_when_a_reward_is_nan(tmp_path, capsys):
    save([{"reward": [np.nan]}], tmp_path / "set", "zarr")
    out = run(capsys, "info", tmp_path / "set", "--json")[1]
    assert json.loads(out, parse_constant=pytest.fail)["returns"]["mean"] is None


def test_contact_sheet_shows_evenly_spaced_frames_of_each_camera(tmp_path, capsys):
    frames = flat_frames([10, 50, 90, 130, 170], (96, 96))
    depth = np.arange(5, dtype=np.uint16).repeat(96 * 96).reshape(5, 96, 96) * 1000
    episode = {"obs/top": frames, "obs/chw": np.moveaxis(frames, -1, 1) / 255, "obs/depth": depth}
    save([episode | {"next_obs/top": frames}], tmp_path / "set", "zarr")
    arguments = "info", tmp_path / "set", "--contact-sheet", tmp_path / "sheet.png", "--frames", 3
    assert run(capsys, *arguments)[0] == 0
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    centres = sheet[76::124, 48::98]
    assert centres[0].tolist() == centres[1].tolist() == frames[::2, 0, 0].tolist()
    assert centres[2:, :, 0].tolist() == [[0, 128, 255]]
    assert run(capsys, *arguments)[0] == 2
    assert run(capsys, *arguments, "--overwrite")[0] == 0


@every_format
def test_convert_shows_progress_and_notes_on_standard_error(format, source, tmp_path, capsys):
    status, out, err = run(capsys, "convert", source, tmp_path / "out", "--format", format, "--json")
    result = json.loads(out)
    assert (status, result["episodes"], result["steps"]) == (0, 3, 9)
    assert "3/3" in err
    assert [line[6:] for line in err.splitlines() if line.startswith("note: ")] == result["notes"]
    assert bool(result["notes"]) == (format in ("minari", "lerobot"))
    assert_same(load(tmp_path / "out"), load(source))


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("info absent", "no dataset"),
        ("info source --split val", "no split 'val'"),
        ("info source --contact-sheet a.png --episode 3", "no episode 3"),
        ("info source --contact-sheet a.png --frames 0", "1 to 100"),
        ("info source --contact-sheet a.txt", ".png"),
        ("convert source source --format zarr", "--overwrite"),
        ("convert source source --format zarr --overwrite", "being read"),
        ("convert source out --format zarr --fps -1", "fps"),
    ],
)
def test_mistakes_exit_2(arguments, phrase, source, capsys, monkeypatch):
    monkeypatch.chdir(source.parent)
    status, out, err = run(capsys, *arguments.split())
    assert (status, out) == (2, "")
    assert phrase in err
    assert list(source.parent.iterdir()) == [source]


def test_a_damaged_source_is_named_and_nothing_is_written(source, capsys):
    cut(source / "data/top/0.0.0.0")
    status, _, err = run(capsys, "convert", source, source.parent / "out", "--format", "zarr")
    assert status == 2
    assert "data/top/0.0.0.0" in err
    assert list(source.parent.iterdir()) == [source]


def test_convert_joins_chooses_and_renames(source, tmp_path, capsys):
    (tmp_path / "log.csv").write_text("run,a,b,c,d,action\n1,1,2,3,4,0\n1,5,6,7,8,1\n")
    flags = ["--rename", "a,b,c,d=obs/state,run=episode", "--format", "npz", "--episodes", "3,0-1"]
    status, _, err = run(capsys, "convert", source, tmp_path / "log.csv", tmp_path / "out", *flags)
    assert (status, "'obs/top'" in err, "--fields" in err) == (2, True, True)
    flags += ["--fields", "obs/state,action"]
    assert run(capsys, "convert", source, tmp_path / "log.csv", tmp_path / "out", *flags)[0] == 0
    episodes = load(tmp_path / "out")
    assert (episodes.lengths.tolist(), episodes[0]["obs/state"][1].tolist()) == ([2, 5, 1], [5, 6, 7, 8])
    for chosen in ("2-1", "0-3", "x"):
        assert run(capsys, "convert", source, tmp_path / "b", "--format", "npz", "--episodes", chosen)[0] == 2


def test_check_fails_only_if_there_is_a_problem(source, tmp_path, capsys):
    assert run(capsys, "check", source)[:2] == (0, "No problems found\n")
    save([{"reward": [1.0]}, {"reward": [np.nan]}], tmp_path / "bad", "zarr")
    status, out, _ = run(capsys, "check", tmp_path / "bad", "--json")
    expected = [{"episode": 1, "field": "reward", "problem": "NaN or infinity at step 0"}]
    assert (status, json.loads(out)["problems"]) == (1, expected)


def test_show_draws_the_episode_or_films_its_cameras(source, tmp_path, capsys):
    assert run(capsys, "show", source, "--episode", 2, "--output", tmp_path / "a.svg")[0] == 0
    for title in ("obs/state", "action", "reward", "step of episode 2"):
        assert f"<!-- {title} -->" in (tmp_path / "a.svg").read_text()
    assert run(capsys, "show", source, "--episode", 2, "--output", tmp_path / "a.gif")[0] == 0
    with Image.open(tmp_path / "a.gif") as film:
        assert (film.n_frames, film.size) == (3, (288, 192))
        assert film.convert("RGB").getpixel((0, 0)) == tuple(recording(camera=True)[2]["obs/top"][0, 0, 0])
    for flags in (["--output", tmp_path / "a.gif"], ["--output", tmp_path / "b.png", "--episode", 3]):
        assert run(capsys, "show", source, *flags)[0] == 2
