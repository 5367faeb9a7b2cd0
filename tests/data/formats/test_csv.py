import numpy as np
import pytest

from parl_agents.data import load
from tests.data.formats.samples import assert_refused, joined

CLEAN = "episode,state_x,state_v,action,done\n0,0.5,-1,1,0\n0,1.25,2,0,1\n1,3,4,1,0\n"


@pytest.fixture
def csv(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return tmp_path / "log.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "倒立摆, day 2,,,\n,,,,\n" + CLEAN.replace("\n1", "\n\n,,,,\n1") + ",,,,\n",
        "Exported from the rig\n" + CLEAN.replace("\n", ",,\n"),
        "".join(f"{row},{line}\n" for row, line in zip(["", 0, 1, 2], CLEAN.split(), strict=True)),
        CLEAN.replace("episode,state_x", "Episode,State X")
        .replace(",0\n", ",FALSE\n")
        .replace(",1\n", ",TRUE\n"),
        'episode,state,action,done\n0,[ 0.5 -1. ],1,0\n0,"[1.25, 2]",0,1\n1,"(3, \n4)",1,0',
    ],
)
def test_a_spreadsheets_file_reads_like_a_clean_one(csv, text):
    episodes = load(csv(text))
    assert (episodes.lengths.tolist(), list(episodes.fields)) == ([2, 1], ["obs", "action", "done"])
    assert joined(episodes, "obs").tolist() == [[0.5, -1], [1.25, 2], [3, 4]]
    np.testing.assert_array_equal(joined(episodes, "action"), [1, 0, 1], strict=True)
    np.testing.assert_array_equal(joined(episodes, "done"), [False, True, False], strict=True)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "names its columns"),
        (CLEAN.partition("\n")[2], "names its columns"),
        (CLEAN.partition("\n")[0], "no rows"),
        (CLEAN + "1,5", "line 5 has 2 cells"),
        (CLEAN + "Total,4.75,5,2,1", "'Total' in line 5"),
        (CLEAN + CLEAN, "in line 5"),
        (CLEAN.replace("\n", "\n-,m,m/s,-,-\n", 1), "in line 2"),
        (CLEAN.replace("1.25", "#DIV/0!"), "'state_x' is '#DIV/0!' in line 3"),
        (CLEAN.replace("1.25", '"1,250"'), "'1,250' in line 3"),
        (CLEAN.replace("-1", "(1)"), "'(1)' in line 2"),
        (CLEAN.replace("\n1,", "\n,"), "'episode' is empty in line 4"),
        (CLEAN.replace("state_v", "state_x"), "two columns named 'state_x'"),
        (CLEAN.replace("1.25", '"1.25'), "open quote"),
        ("x,y,u\n1,2,3\n", "x, y, u"),
    ],
)
def test_what_cannot_be_read_right_is_refused_with_its_place(csv, text, phrase):
    assert_refused(csv(text), "log.csv", phrase)


def test_an_encoding_is_read_if_the_file_says_which_and_otherwise_refused(csv):
    assert load(csv("倒立摆\n" + CLEAN, "utf-16")).lengths.tolist() == [2, 1]
    assert_refused(csv("倒立摆\n" + CLEAN, "gbk"), "CSV UTF-8")


def test_an_empty_cell_is_nan_and_noted(csv):
    episodes = load(csv(CLEAN.replace("1.25", "")))
    np.testing.assert_array_equal(episodes[0]["obs"], [[0.5, -1], [np.nan, 2]])
    assert "line 3" in episodes.notes[0]


def test_numbered_columns_go_in_numeric_order_and_the_next_ones_match(csv):
    episode = load(csv("obs_10,obs_2,next_obs[10],next_obs[2],act0,ep\n1,2,3,4,5,a\n"))[0]
    assert (episode["obs"].tolist(), episode["next_obs"].tolist()) == ([[2, 1]], [[4, 3]])
    episode = load(csv("state_x,state_v,next_state_v,next_state_x,action,ep\n1,2,3,4,5,a\n"))[0]
    assert (episode["obs"].tolist(), episode["next_obs"].tolist()) == ([[1, 2]], [[4, 3]])


@pytest.mark.parametrize("columns", [{"角度,x": "obs"}, {("角度", "x"): "obs"}, {"角度": "obs", "x*": "obs"}])
def test_other_names_are_mapped_in_the_order_given(csv, columns):
    path = csv("trial,x,角度,u,task\nA,1,2,0.5,=推\nB,3,4,1,007\n")
    episodes = load(path, rename=columns | {"u": "action", "trial": "episode"})
    assert (episodes[1]["obs"].tolist(), joined(episodes, "task").tolist()) == ([[4, 3]], ["=推", "007"])
    assert (episodes.metadata["names"], episodes.episode_metadata(1)) == (
        {"obs": ["角度", "x"]},
        {"trial": "B"},
    )


def test_joined_logs_may_reuse_an_episodes_number(csv):
    rows = [(1, 1), (1, 2), (1, 1), (2, 1), (1, 1), (1, 2)]
    text = "episode,iteration,action\n" + "".join(f"{number},{step},0\n" for number, step in rows)
    assert load(csv(text)).lengths.tolist() == [2, 1, 1, 2]


@pytest.mark.parametrize(
    "cells", [["ERR", "2", "3.5"], ["#DIV/0!", "[2, 2]", "[3.5, 3.5]"], ["?", "TRUE", "false"]]
)
def test_a_few_cells_that_are_no_numbers_do_not_make_a_column_text(csv, cells):
    text = "".join(f'{line},"{cell}"\n' for line, cell in zip(CLEAN.split(), ["force", *cells], strict=True))
    episodes = load(csv(text))
    force = joined(episodes, "force").reshape(3, -1)[:, 0]
    np.testing.assert_equal(force, [np.nan, 1, 0] if "TRUE" in cells else [np.nan, 2, 3.5])
    assert "line 2" in episodes.notes[-1]
