"""Against SciPy's rotations."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation as Scipy

from parl_agents.transforms.finding_rotations import find_rotations
from parl_agents.transforms.rotations import Angle, Quaternion, Rotations, RotationVector, WideQuaternion

TURNS = Scipy.random(500, np.random.default_rng(0))
RAMP = np.linspace(0, 1, 40)[:, None]


def kinds(*episodes):
    found = find_rotations(episodes, [""] * episodes[0].shape[1])
    return [(type(rotation), rotation.start) for rotation in found]


def test_a_quaternion_and_its_negative_are_encoded_alike_and_decoded_to_the_same_rotation():
    rotation, values = WideQuaternion(0, (0, 0, 0, 1)), TURNS.as_quat()
    assert np.array_equal(rotation.encode(values), rotation.encode(-values))
    assert (Scipy.from_quat(rotation.decode(rotation.encode(values))) * TURNS.inv()).magnitude().max() < 1e-6
    assert Quaternion(0, (1, 0, 0, 0)).decode(np.array([[-3.0, 0, 4, 0]]))[0] == pytest.approx(
        [0.6, 0, -0.8, 0]
    )


def test_a_rotation_vector_is_encoded_as_its_quaternion():
    rotation, values = RotationVector(0), np.vstack([TURNS.as_rotvec(), [0, 0, 0]])
    expected = WideQuaternion(0, (0, 0, 0, 1)).encode(Scipy.from_rotvec(values).as_quat())
    np.testing.assert_allclose(rotation.encode(values), expected, atol=1e-9)
    np.testing.assert_allclose(rotation.decode(expected), values, atol=1e-6)


def test_other_columns_keep_their_places():
    rotations, row = Rotations([Angle(1, 0, 360)]), np.array([[5.0, 270, 7]])
    np.testing.assert_allclose(rotations.encode(row), [[5, -1, 7, 0]], atol=1e-9)
    np.testing.assert_allclose(rotations.canonical(rotations.decode(rotations.encode(row))), row)
    assert rotations.nearest(row, np.zeros((1, 3))).tolist() == [[5, -90, 7]]


def test_rotations_are_found_among_other_columns():
    turning = Scipy.from_rotvec(np.array([0.6, 0.7, 0.39]) * (2.8 + RAMP))
    small, whole = (Scipy.from_rotvec(RAMP * [0.1, 0.2, size] + 0.1).as_quat() for size in (0.3, 6))
    angles = [(RAMP + 2.6 + np.pi) % (2 * np.pi) - np.pi, (50 * RAMP + 330) % 360]
    row = np.hstack([9 * RAMP, *angles, turning.as_rotvec(), small, whole])
    assert kinds(row) == [(Angle, 1), (Angle, 2), (RotationVector, 3), (Quaternion, 6), (WideQuaternion, 10)]
    assert kinds(3.13 - 0.1 * RAMP, -3.13 + 0.1 * RAMP) == [(Angle, 0)]


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).uniform(-np.pi, np.pi, (200, 3)),
        6.2 * RAMP - 3.1,
        np.eye(4)[np.arange(40) % 4] * np.where(RAMP < 0.5, 1, -1),
        np.hstack([np.cos(7 * RAMP), np.sin(7 * RAMP), 0 * RAMP, 0 * RAMP]),
        np.where(RAMP < 0.5, -3.0, 3.0),
    ],
    ids=["unordered", "a joint from stop to stop", "one-hot", "a heading", "a switch"],
)
def test_what_only_looks_like_one_is_left_alone(values):
    assert kinds(values) == []
