import numpy as np
import pytest

from parl_agents.auto.stalling import has_stalled

FLAT, RISING = np.zeros(40), np.arange(40.0)
NOISE = np.random.default_rng(0).normal(size=40)


@pytest.mark.parametrize(
    ("evaluations", "returns", "budget", "expected"),
    [
        (FLAT, FLAT, 100, True),
        (FLAT, NOISE, 100, True),
        (FLAT, -600 * 0.7**RISING, 100, True),  # it has only learned to avoid a penalty
        (RISING, FLAT, 100, False),
        (FLAT, RISING + NOISE, 100, False),
        (FLAT, FLAT, 200, False),  # too soon to tell
        (FLAT, FLAT, 60, False),  # too late for another
    ],
)
def test_a_stall_needs_both_scores_to_stand_still(tmp_path, evaluations, returns, budget, expected):
    rows = [f"{n + 1},{n + 1},{n},{returns[n]},{evaluations[n]},0,0,\n" for n in range(40)]
    (tmp_path / "metrics.csv").write_text(
        "episodes,steps,seconds,train_return,eval_mean,eval_std,loss,val_loss\n" + "".join(rows)
    )
    assert has_stalled(tmp_path, {"steps": budget}) == expected
