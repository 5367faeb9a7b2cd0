import gc
import tracemalloc

import numpy as np
import paddle
import pytest

from parl_agents.nn.tensors import tensor


def bytes_kept_per_call(convert):
    array = np.zeros((2, 4), "float32")
    tracemalloc.start()
    held = []
    for _ in range(2):  # the first pass fills caches, which are no leak
        for _ in range(2000):
            convert(array)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return (held[1] - held[0]) / 2000


def test_tensor_copies_and_does_not_leak():
    array = np.arange(6, dtype="float32").reshape(2, 3)
    plain, transposed = tensor(array), tensor(array.T, "int64")
    array[:] = 0
    assert plain.numpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (transposed.numpy().tolist(), transposed.dtype) == ([[0, 3], [1, 4], [2, 5]], paddle.int64)
    assert bytes_kept_per_call(tensor) < 5


@pytest.mark.thorough
def test_to_tensor_still_leaks():
    assert bytes_kept_per_call(paddle.assign) < 5
    assert bytes_kept_per_call(paddle.to_tensor) > 40, "Paddle has mended it: simplify tensor() and the guide"
