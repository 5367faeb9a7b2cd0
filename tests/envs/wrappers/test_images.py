import numpy as np
import pytest
from gymnasium.spaces import Box

from parl_agents.envs.wrappers import ObsTranspose, ScaledFloatFrame, WarpFrame
from tests.toys.scripted import Noise, image


@pytest.mark.parametrize(("dtype", "high", "tolerance"), [(np.uint8, 255, 1), (np.float64, 1, 1e-6)])
@pytest.mark.parametrize("shape", [(12, 18, 3), (3, 12, 18), (12, 18), (12, 18, 1), (1, 12, 18)])
def test_warp_is_the_block_mean_of_the_luma(shape, dtype, high, tolerance):
    pytest.importorskip("cv2")
    env = WarpFrame(image(*shape, dtype=dtype, high=high), size=6)
    obs, _ = env.reset(seed=0)
    raw = env.unwrapped.obs
    pixels = np.atleast_3d(np.moveaxis(raw, 0, -1) if shape[0] < 4 else raw)
    grey = pixels @ ([0.299, 0.587, 0.114] if pixels.shape[2] == 3 else [1.0])
    np.testing.assert_allclose(obs, grey.reshape(6, 2, 6, 3).mean(axis=(1, 3)), atol=tolerance)
    assert obs in env.observation_space


def test_a_white_float_image_stays_within_its_bounds():
    pytest.importorskip("cv2")
    env = WarpFrame(Noise(Box(0, 1, (210, 160, 3)), lambda rng: np.ones((210, 160, 3), np.float32)))
    assert env.reset()[0] in env.observation_space


def test_bytes_are_scaled_bit_for_bit_as_a_float32_division():
    every_byte = np.arange(256, dtype=np.uint8)
    scaled = ScaledFloatFrame(image(256)).observation(every_byte)
    assert scaled.tobytes() == (every_byte.astype(np.float32) / np.float32(255)).tobytes()


@pytest.mark.parametrize(
    ("low", "high", "obs", "dtype", "expected"),
    [
        ([-128, 0, 5], [127, 10, 5], [127, 5, 5], np.int8, [1, 0.5, 0]),
        ([1e9, -2], [1e9 + 4, 2], [1e9 + 1, 3], np.float64, [0.25, 1]),
        ([0], [1], [1], np.uint8, [1]),
    ],
)
def test_each_feature_is_scaled_by_its_own_bounds(low, high, obs, dtype, expected):
    env = ScaledFloatFrame(Noise(Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)))
    assert env.observation(np.array(obs, dtype)).tolist() == expected


def test_transpose_moves_values_and_bounds():
    high = np.arange(1, 31, dtype=np.float32).reshape(2, 5, 3)
    env = ObsTranspose(Noise(Box(0, high)))
    obs, _ = env.reset(seed=0)
    assert obs.shape == (3, 2, 5) and obs.flags.c_contiguous
    assert obs[2, 1, 3] == env.unwrapped.obs[1, 3, 2]
    assert env.observation_space.high[2, 1, 3] == high[1, 3, 2]
