"""metrics.csv after another program has had it."""

import csv
from pathlib import Path

import pytest

from parl_agents import train
from parl_agents.algorithms.policy_gradient.agent import PolicyAgent
from parl_agents.reporting.log import read_metrics
from parl_agents.reporting.table import COLUMNS
from tests.support import log_rows, tiny_run

pytestmark = pytest.mark.usefixtures("no_curve")
LOG = Path("run/metrics.csv")


def save_again(change=list, encoding="utf-8", **dialect):
    with LOG.open(newline="") as file:
        rows = change(list(csv.reader(file)))
    with LOG.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)


def by_name(folder):
    return [{name: cell for name, cell in row.items() if cell} for row in log_rows(folder)]


@pytest.mark.parametrize(
    "edit",
    [
        lambda: save_again(encoding="utf-8-sig", quoting=csv.QUOTE_ALL),
        lambda: save_again(lambda rows: [row[::-1] for row in rows]),
        lambda: save_again(lambda rows: rows[:1] + rows[:0:-1]),
        lambda: save_again(lambda rows: [line for row in rows for line in ([*row, "", ""], [""] * 3)]),
        lambda: save_again(lambda rows: [[number or "", *row] for number, row in enumerate(rows)]),
        lambda: save_again(lineterminator="\r"),
        lambda: LOG.write_text(LOG.read_text().rstrip()),
        lambda: LOG.write_text(LOG.read_text() + "99,12"),
        lambda: save_again(
            lambda rows: [[cell.replace(".", ",") for cell in row] for row in rows], delimiter=";"
        ),
        lambda: save_again(encoding="utf-16", delimiter="\t"),
        lambda: save_again(lambda rows: [["我的实验"], *rows], encoding="gbk"),
    ],
    ids=[
        "bom",
        "columns",
        "sorted",
        "empty cells",
        "index",
        "mac",
        "no last newline",
        "cut short",
        "decimal commas",
        "utf-16",
        "a title in GBK",
    ],
)
@pytest.mark.thorough
def test_a_log_saved_again_is_continued_correctly(workdir, edit):
    tiny_run("pg", "straight", steps=600)
    tiny_run("pg", "run", steps=None, episodes=12)
    edit()
    train(resume="run", steps=600, quiet=True, device="cpu")
    assert by_name("run") == by_name("straight")


@pytest.mark.parametrize(
    "edit",
    [
        lambda: save_again(lambda rows: [rows[0], *([row[0], "many", *row[2:]] for row in rows[1:])]),
        lambda: save_again(lambda rows: [[*row, row[1]] for row in rows]),
    ],
    ids=["text", "a column twice"],
)
def test_one_that_cannot_be_is_refused_and_nothing_changes(workdir, edit):
    tiny_run("pg", "run")
    edit()
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    with pytest.raises(ValueError, match=r"metrics\.csv, line \d"):
        train(resume="run", steps=600, quiet=True)
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


@pytest.mark.parametrize("row", ['1,"2,300",0.5,"1,031.5"', "1;2 300;0,5;1.031,5"])
def test_thousands_separators_are_read(tmp_path, row):
    separator = ";" if ";" in row else ","
    (tmp_path / "metrics.csv").write_text(f"{separator.join(COLUMNS)}\n{row}{4 * separator}\n")
    assert read_metrics(tmp_path)["train_return"] == ([2300], [1031.5])


def test_a_column_of_notes_is_kept(workdir):
    tiny_run("pg", "run", steps=None, episodes=12)
    save_again(
        lambda rows: [["备注", *rows[0]], ["good, so far", *rows[1]], *(["", *row] for row in rows[2:])]
    )
    train(resume="run", episodes=16, quiet=True)
    assert [row["备注"] for row in log_rows("run")] == ["good, so far", "", "", ""]


def test_the_log_widens_when_a_column_first_appears(workdir, monkeypatch):
    learn, numbers = PolicyAgent.learn, iter([{}, {}, {"surprise": 3}, {}])
    monkeypatch.setattr(
        PolicyAgent, "learn", lambda self, *batch: self.record(**next(numbers)) or learn(self, *batch)
    )
    tiny_run("pg", "run", steps=None, episodes=16)
    assert [row["surprise"] for row in log_rows("run")] == ["", "", "3.0", ""]


def test_saving_it_again_in_the_middle_of_a_run_loses_nothing(workdir):
    def reverse(row, agent):
        if row["episodes"] == 8:
            save_again(lambda rows: [row[::-1] for row in rows])

    tiny_run("pg", "straight", steps=600)
    tiny_run("pg", "run", steps=600, callbacks=[reverse])
    assert by_name("run") == by_name("straight")


def test_rows_wait_while_another_program_has_it_locked(workdir, monkeypatch):
    locked, real = [], Path.open

    def guarded(path, mode="r", *more, **options):
        if locked and path.name == LOG.name and mode != "r":
            raise PermissionError(13, "in use")
        return real(path, mode, *more, **options)

    def lock_for_a_while(row, agent):
        locked[:] = [True] * (row["episodes"] in (4, 8))

    tiny_run("pg", "straight", steps=600)
    monkeypatch.setattr(Path, "open", guarded)
    with pytest.warns(UserWarning, match="is locked"):
        tiny_run("pg", "run", steps=600, callbacks=[lock_for_a_while])
    assert log_rows("run") == log_rows("straight")
