"""From NumPy to Paddle."""

from typing import Any

import numpy as np
import paddle
from numpy.typing import DTypeLike

from parl_agents.nn import private

SHARE_FROM_BYTES = 1 << 22


def tensor(values: Any, dtype: DTypeLike = "float32") -> paddle.Tensor:
    """Copy values into a new tensor on the current device.

    Use it in place of `paddle.to_tensor`, which in Paddle 3.3 leaks about 100 bytes a call and takes twice
    as long.

    Args:
        values: An array, or anything that NumPy can turn into one.
        dtype: The tensor's data type.
    """
    return private.new_tensor(np.asarray(values, dtype, order="C"))


def borrowed(values: Any) -> paddle.Tensor:
    """Like `tensor`, but on a CPU it shares a large array's memory. Do not change the array while in use."""
    array = np.asarray(values, np.float32, order="C")
    return private.new_tensor(array, share=array.nbytes > SHARE_FROM_BYTES and array.flags.writeable)
