import numpy as np
import pytest

from parl_agents.data.normalizer import Normalizer


def test_columns_are_scaled_separately_and_come_back():
    normalizer = Normalizer.fit({"x": [[0, 10], [4, 30], [1, 15]]})
    scaled = normalizer.normalize({"x": [[0, 30], [1, 20], [6, 10]]})
    assert scaled["x"].tolist() == [[-1, 1], [-0.5, 0], [2, -1]]
    assert scaled["x"].dtype == np.float32
    assert normalizer.unnormalize(scaled)["x"].tolist() == [[0, 30], [1, 20], [6, 10]]


@pytest.mark.filterwarnings("error")
def test_a_constant_column_gives_zero_and_comes_back_as_the_constant():
    normalizer = Normalizer.fit({"x": [[7, 3, 0], [7, 3.00005, 0.001]]})
    assert normalizer.normalize({"x": [7, 3, 0]})["x"].tolist() == [0, 0, -1]
    np.testing.assert_allclose(normalizer.unnormalize({"x": [1, -1, 1]})["x"], [7, 3.000025, 0.001])


def test_scalars_bytes_and_flags_have_ranges_too():
    columns = {"count": np.array([0, 255], np.uint8), "flag": np.array([True, False])}
    scaled = Normalizer.fit(columns).normalize({**columns, "other": [5]})
    assert {name: values.tolist() for name, values in scaled.items()} == {
        "count": [-1, 1],
        "flag": [1, -1],
        "other": [5],
    }


def test_stored_statistics_carry_a_version():
    state = Normalizer.fit({"x": [[0.0], [4.0]]}).state_dict()
    assert Normalizer.from_state_dict(state).normalize({"x": [3]})["x"] == 0.5
    with pytest.raises(ValueError, match="later release"):
        Normalizer.from_state_dict({**state, "version": 2})


def test_nan_and_other_shapes_are_refused_by_name():
    with pytest.raises(ValueError, match="'x' holds NaN"):
        Normalizer.fit({"x": [0, np.nan]})
    with pytest.raises(ValueError, match=r"'x' has shape \(3, 1\), but must end in \(2,\)"):
        Normalizer.fit({"x": np.eye(2)}).normalize({"x": np.zeros((3, 1))})
