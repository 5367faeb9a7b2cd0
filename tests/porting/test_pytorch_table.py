"""Both columns of the guide's PyTorch table are run as written, and must give the same known values."""

import json
import subprocess

import numpy as np
import pytest

from benchmarks.common import sb3_python
from tests.porting.support import section, still_broken

Q = np.array([[1.0, 2], [4, 3], [5, 7]])
WEIGHT = np.array([[1.0, -2], [3, 4], [0, 5]])  # [out, in]
PROBS = np.exp(Q) / np.exp(Q).sum(1, keepdims=True)
GRADIENT_NORM = np.sqrt(3 * (10**2 + 12**2) + 3 * 3**2)  # of layer(q).sum(), over weight and bias

# For each row: what to run before its cell, what to read afterwards (_ is the cell's value), and the answer.
CHECKS = {
    "Tensor from NumPy": ("", "[str(_.dtype).endswith('float32'), float(_.sum())]", [1, 22]),
    "Linear weight as `[out, in]`": ("", "_", WEIGHT),
    "Value of each action": ("", "_", [[2], [4], [7]]),
    "Best value": ("", "_", [2, 4, 7]),
    "Mask by a flag": ("", "_", [[1, 2], [0, 0], [5, 7]]),
    "Split into columns": ("", "[part.tolist() for part in _]", Q.T[:, :, None]),
    "No gradient": ("", "[tracked(y), tracked(layer(q))]", [0, 1]),
    "Freeze a parameter": ("", "[tracked(layer.weight), tracked(layer.bias)]", [0, 1]),
    "Optimiser": ("", "(loss.backward(), opt.step(), layer.bias)[-1]", [-0.1] * 3),
    "Update": ("layer(q).sum().backward()", "layer.bias", [-3] * 3),
    "Clip the global gradient norm": ("loss.backward()", "layer.bias.grad", [3 * 0.5 / GRADIENT_NORM] * 3),
    "Huber loss": ("", "_", (0.5 + 2 + 6 + 4 + 8 + 12) / 6),
    "Sample a discrete action": (
        "q = (q * 0 + q[2]).tile((20_000, 1))",
        "round(sum(_.tolist()) / 6e4, 1)",
        0.9,
    ),
    "Its log-probability": ("", "_", np.log(PROBS[[0, 1, 2], [1, 0, 1]])),
    "Its entropy": ("", "_", -(PROBS * np.log(PROBS)).sum(1)),
    "Sample a continuous action": ("", "[tracked(_), *_.shape]", [0, 3, 3]),
    "The same, with gradient": ("", "[tracked(_), *_.shape]", [1, 3, 3]),
}
SETUP = {
    "torch": """
import torch, torch.nn.functional as F
from torch.distributions import Categorical, Normal
torch.manual_seed(0)
tensor, tracked = torch.tensor, lambda x: x.requires_grad
layer = torch.nn.Linear(2, 3)
layer.load_state_dict({"weight": tensor(weight), "bias": torch.zeros(3)})
opt = torch.optim.SGD(layer.parameters(), lr=1.0)
""",
    "paddle": """
import parl_agents.compat, paddle, paddle.nn.functional as F
from paddle.distribution import Categorical, Normal
paddle.seed(0)
tensor, tracked = paddle.to_tensor, lambda x: not x.stop_gradient
layer = paddle.nn.Linear(2, 3)
layer.set_state_dict({"weight": tensor(np.array(weight, "float32").T.copy()), "bias": paddle.zeros([3])})
opt = paddle.optimizer.SGD(1.0, layer.parameters())
""",
}
NAMES = """
q, a, done = tensor(obs.tolist()), tensor([1, 0, 1]), tensor([False, True, False])
target, loss, mean, std = q * 0, layer(q).sum(), layer(q), layer(q) * 0 + 1
"""


def table():
    rows = [line.strip("| ").split(" | ") for line in section("PyTorch to Paddle").splitlines()]
    return {row[0]: {"torch": row[1], "paddle": row[2]} for row in rows if len(row) > 2 and row[1][0] == "`"}


def preamble(framework):
    data = f"import json, numpy as np\nobs, weight = np.array({Q.tolist()}), {WEIGHT.tolist()}"
    return data + SETUP[framework] + NAMES


def program(title, framework):
    """Code that leaves the row's result in `result`."""
    (before, read, _), cell = CHECKS[title], table()[title][framework].strip("`")
    run = cell if cell.startswith("with ") else f"_ = {cell}"
    as_list = "result = result.tolist() if hasattr(result, 'tolist') else result"
    return "\n".join([preamble(framework), before, run, f"result = {read}", as_list, ""])


def assert_expected(result, title):
    expected = np.array(CHECKS[title][2], float)
    np.testing.assert_allclose(np.array(result, float), expected, rtol=1e-5, err_msg=title, strict=True)


def test_every_row_is_checked():
    assert list(table()) == list(CHECKS)


@pytest.mark.parametrize("title", CHECKS)
def test_the_paddle_column(title):
    names = {}
    exec(program(title, "paddle"), names)
    assert_expected(names["result"], title)


@pytest.mark.slow
def test_the_pytorch_column():
    code = "".join(program(title, "torch") + "print(json.dumps(result))\n" for title in CHECKS)
    lines = subprocess.check_output([sb3_python(), "-c", code], text=True).splitlines()
    for title, line in zip(CHECKS, lines, strict=True):
        assert_expected(json.loads(line), title)


@pytest.mark.filterwarnings("ignore:The API 'paddle")
def test_the_differences_that_the_notes_warn_of():
    names = {}
    exec(preamble("paddle"), names)
    q, a, done, paddle = (names[name] for name in ("q", "a", "done", "paddle"))
    with still_broken("a note in the PyTorch table"):
        assert paddle.gather(q, a, axis=1).shape == [3, 3]
        assert q.max(1)[0].shape == []
        assert names["Normal"](names["mean"], names["std"]).sample().stop_gradient is False
        with pytest.raises(TypeError, match="Type promotion only support"):
            q * done[:, None]
        with pytest.raises(ValueError, match="does not match the type of data"):
            names["layer"](paddle.to_tensor(names["obs"]))
