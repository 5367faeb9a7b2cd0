"""What every kind of loaded policy must do with the rows of a batch."""

import numpy as np
import paddle
import pytest

from parl_agents import export, load_agent, train
from parl_agents.nn.tensors import tensor
from tests import toys
from tests.support import tiny_run
from tests.toys import problems

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
STEPS = np.random.default_rng(0).uniform(-1, 1, (9, 3, 2)).astype(np.float32)
CHUNKS = {"obs_horizon": 2, "pred_horizon": 4, "action_horizon": 3, "steps": 3, "hidden": 16, "quiet": True}


def cloned(algo, action, **more):
    return train(algo, dataset=[{"obs": STEPS[:, 0], "action": action}] * 4, **CHUNKS | more).output


KINDS = {
    "no memory": lambda: tiny_run("ppo", "run", toys.ContinuousMatch).output,
    "recurrent": lambda: tiny_run("ppo", "run", toys.ContinuousMatch, recurrent=True, lr=0.03).output,
    "chunks": lambda: cloned("bc", STEPS[:, 1]),
    "discrete chunks": lambda: cloned("bc", np.arange(9)),
    "diffusion": lambda: cloned("diffusion", STEPS[:, 1], temperature=0),
}


@pytest.mark.parametrize("rows", [[1], np.array([False, True, False])], ids=["indices", "flags"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.thorough
def test_each_row_acts_as_it_would_alone_and_can_be_reset_alone(kind, rows):
    agent, together = load_agent(KINDS[kind]()), []
    for time, obs in enumerate(STEPS):
        if time == 4:
            agent.reset(rows=rows)
        together.append(agent.predict(obs))
    for row in range(3):
        for time, obs in enumerate(STEPS):
            if time == 0 or (time, row) == (4, 1):
                agent.reset()
            np.testing.assert_allclose(agent.predict(obs[row]), together[time][row], atol=1e-5)


@pytest.mark.parametrize("rows", [[0, 1, 0], [True], [3], [0.5]])
@pytest.mark.thorough
def test_rows_that_could_mean_something_else_are_refused(rows):
    agent = load_agent(KINDS["recurrent"]())
    agent.predict(STEPS[0])
    with pytest.raises(ValueError, match="rows takes 3 booleans"):
        agent.reset(rows=rows)


def test_an_exported_chunk_keeps_to_its_mask():
    run = train(
        "bc", problems.Gated, dataset=[{"obs": STEPS[:, 0], "action": np.arange(9) % 4}] * 4, **CHUNKS
    ).output
    export(run, "paddle", "policy")
    history, mask = STEPS[:2].swapaxes(0, 1), np.eye(4)[[2, 0, 3]]
    chunk = paddle.jit.load("policy")(tensor(history), tensor(mask)).tolist()
    assert chunk == load_agent(run).plan(history, mask=mask).tolist() == [[2] * 3, [0] * 3, [3] * 3]
