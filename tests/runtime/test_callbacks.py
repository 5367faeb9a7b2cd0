import pytest

from parl_agents import evaluate, load_agent, train
from parl_agents.runtime.progress import Means
from tests import toys
from tests.support import assert_same_arrays, log_rows, tiny_run

pytestmark = pytest.mark.usefixtures("no_curve")


def test_a_callback_sees_each_row_and_changes_nothing(workdir):
    rows = []

    def watch(row, agent):
        rows.append({name: str(value) for name, value in row.items() if name != "seconds"})
        agent.sample([0, 0, 0, 0])
        return len(row)  # true, but not True

    tiny_run("pg", "watched", callbacks=[watch])
    tiny_run("pg", "alone")
    assert rows == [{name: cell for name, cell in row.items() if cell} for row in log_rows("alone")]
    assert_same_arrays("watched/last.safetensors", "alone/last.safetensors")


def test_a_callbacks_agent_stays_as_it_was_at_its_row(workdir):
    obs, at_once, kept = [100.2, 100.7], [], []
    options = {"env": toys.OffsetMatch, "wrap": ["ObsNorm"], "lr": 0.05}
    tiny_run("pg", "a", callbacks=lambda row, agent: at_once.append(agent.probabilities(obs)[0]), **options)
    tiny_run("pg", "b", callbacks=lambda row, agent: kept.append(agent), **options)
    assert [agent.probabilities(obs)[0] for agent in kept] == at_once
    assert len(set(at_once)) == len(at_once) > 3
    kept[0].save("first")
    assert load_agent("first").probabilities(obs)[0] == at_once[0]


@pytest.mark.parametrize("episodes", [8, 12], ids=["between evaluations", "at one"])
@pytest.mark.thorough
def test_true_stops_the_run_saved_and_judged(workdir, episodes):
    result = tiny_run("pg", "run", steps=600, callbacks=lambda row, agent: row["episodes"] == episodes)
    assert (result.episodes, len(log_rows("run"))) == (episodes, episodes // 4)
    assert result.score > 0 and evaluate("run", episodes=1).mean > 0
    train(resume="run", quiet=True, device="cpu")
    tiny_run("pg", "straight", steps=600)
    assert_same_arrays("run/last.safetensors", "straight/last.safetensors")
    assert log_rows("run") == log_rows("straight")


def test_a_callback_that_raises_loses_nothing(workdir):
    with pytest.raises(KeyError, match="misspelt"):
        tiny_run("pg", "run", callbacks=[lambda row, agent: row["misspelt"]])
    assert train(resume="run", episodes=1, quiet=True).episodes == 4
    with pytest.raises(ValueError, match=r"callback\(row, agent\)"):
        train(callbacks=[lambda row: None])


@pytest.mark.parametrize(
    ("numbers", "message"),
    [({"steps": 1}, "itself"), ({"=1+1": 1}, "cannot name a column"), ({"q": [1, 2]}, "one number")],
)
def test_what_cannot_be_a_column_is_refused(numbers, message):
    with pytest.raises(ValueError, match=message):
        Means().add(numbers)
