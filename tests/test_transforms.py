"""What every Transform must do, on NumPy and on Paddle."""

import numpy as np
import pytest

from parl_agents.nn.tensors import tensor
from parl_agents.transforms.fields import Affine, Flatten, OneHot
from parl_agents.transforms.images import BYTES, ChannelsFirst, pixels
from parl_agents.transforms.normalization import UNSCALED, AutoScale, RunningMeanStd, Standardize
from parl_agents.transforms.rewards import ReturnScale, RewardScale


def moments(mean, std):
    stats = RunningMeanStd(0, np.shape(mean))
    stats.merge(mean, np.square(std), 100)
    return stats


def following():
    scale = AutoScale(np.array([UNSCALED, 0]))
    scale.update(np.array([[0, 90], [0, 110]]))
    return scale


# Each with the fields that it is given, and the one that it makes of them, worked out by hand.
CASES = {
    "affine": (
        Affine("x", [1, 5, 0], [2, 0, 0.1], limit=3),
        {"x": [[5, 9, -1], [0, 5, 0.1]]},
        {"x": [[2, 0, -3], [-0.5, 0, 1]]},
    ),
    "far from zero": (Affine("x", 1e6 + 0.01, 0.01), {"x": [[1e6], [1e6]]}, {"x": [[-1], [-1]]}),
    "pixels": (pixels("x", BYTES), {"x": [[0, 255], [51, 51]]}, {"x": [[0, 1], [0.2, 0.2]]}),
    "one-hot": (
        OneHot("x", np.array([-1, 0]), np.array([3, 2])),
        {"x": [[1, 0], [-1, 1]]},
        {"x": [[0, 0, 1, 1, 0], [1, 0, 0, 0, 1]]},
    ),
    "channels": (
        ChannelsFirst("x", (1, 2, 2), are_last=True),
        {"x": [[1, 2, 3, 4]] * 2},
        {"x": [[[[1, 3]], [[2, 4]]]] * 2},
    ),
    "flatten": (
        Flatten({"b": 1, "a": 2}),
        {"a": [[[1], [2]], [[3], [4]]], "b": [5, 6]},
        {"obs": [[5, 1, 2], [6, 3, 4]]},
    ),
    "standardize": (
        Standardize(moments([10, 0], [2, 1])),
        {"obs": [[12, 9], [10, -1]]},
        {"obs": [[1, 3], [0, -1]]},
    ),
    "automatic": (following(), {"obs": [[3, 120], [1, 100]]}, {"obs": [[3, 2], [1, 0]]}),
    "returns": (ReturnScale(0.9, moments(7, 4)), {"reward": [2, -8]}, {"reward": [0.5, -2]}),
    "rewards": (
        RewardScale(0.9, steps=9, rewarded_steps=2, squares=80_000),
        {"reward": [50, 0]},
        {"reward": [0.25, 0]},
    ),
}


@pytest.mark.parametrize("convert", [np.float32, tensor], ids=["numpy", "paddle"])
@pytest.mark.parametrize(("transform", "given", "made"), CASES.values(), ids=CASES)
def test_it_gives_the_right_values_and_leaves_all_else_alone(transform, given, made, convert):
    fields = {name: convert(values) for name, values in given.items()} | {"mask": convert([1, 0])}
    before = {name: np.array(values) for name, values in fields.items()}
    result = transform(fields)
    assert result.keys() == {*made, "mask"} and result["mask"] is fields["mask"]
    for name, values in made.items():
        assert np.array(result[name]).dtype == np.float32
        np.testing.assert_allclose(np.array(result[name]), values, atol=1e-5)
    np.testing.assert_equal({name: np.array(values) for name, values in fields.items()}, before)


@pytest.mark.parametrize("convert", [np.float32, tensor], ids=["numpy", "paddle"])
def test_an_inverse_gives_the_input_back(convert):
    affine, flatten = Affine("a", [1, 5], [2, 0.5]), Flatten({"a": 2, "b": 1})
    fields = {"a": convert([[3, 4], [0, 9]]), "b": convert([[7], [8]])}
    back = flatten.invert(flatten(affine(fields))["obs"])
    assert (affine.invert(back["a"]).tolist(), back["b"].tolist()) == ([[3, 4], [0, 9]], [[7], [8]])
