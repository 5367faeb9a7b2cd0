"""From NumPy to Paddle."""

from typing import Any

import numpy as np
import paddle

from parl_agents.nn import private


def tensor(values: Any, dtype: str = "float32") -> paddle.Tensor:
    """Like `paddle.to_tensor`, which in Paddle 3.3 leaks about 100 bytes a call and takes twice as long."""
    return private.new_tensor(np.asarray(values, dtype, order="C"))
