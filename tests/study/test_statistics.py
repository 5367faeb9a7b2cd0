import itertools

import numpy as np
import pytest

from parl_agents.study.statistics import interquartile_mean, interval, is_above


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean([100, 1, 2, 3, 4, 5, 6, -50]) == (2 + 3 + 4 + 5) / 4
    assert interquartile_mean([9, 1, 2, 3, 4, 5, 6, 7, 8, 90]) == (3 + 4 + 5 + 6 + 7 + 8) / 6
    assert interquartile_mean([1, 2, 9]) == 4


@pytest.mark.parametrize(("statistic", "kept"), [(np.mean, slice(None)), (interquartile_mean, slice(1, 5))])
def test_an_interval_matches_that_of_all_possible_resamples(statistic, kept):
    scores = [3.0, 41.0, 17.0, 100.0, 58.0, 29.0]
    every = np.sort(list(itertools.product(scores, repeat=6)))[:, kept].mean(axis=1)
    low, high = interval(scores, statistic)
    assert [np.mean(every <= low), np.mean(every <= high)] == pytest.approx([0.025, 0.975], abs=0.006)
    assert interval(scores[::-1], statistic) == (low, high)


def test_one_run_has_no_interval_and_equal_runs_have_a_point():
    assert interval([5.0], np.mean) == (None, None)
    assert interval([5.0] * 3, interquartile_mean) == (5, 5)


def test_more_groups_need_more_evidence():
    # Of the 252 ways to split ten ranks, 2 are this extreme: p = 0.0079. That allows 6 pairs, but not 10.
    high, low = [6, 7, 8, 9, 10], [1, 2, 3, 4, 5]
    assert [is_above(high, low, groups) for groups in (2, 4, 5)] == [True, True, False]
    assert not is_above(low, high, 2)
    assert not is_above([500] * 9, [500] * 9, 2)
