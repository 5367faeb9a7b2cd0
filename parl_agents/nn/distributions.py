"""Choices among discrete actions, which lie along the last axis."""

from typing import Any

import numpy as np
import paddle

# Paddle's own log_softmax takes time quadratic in the classes on a CPU; up to here it is still the quicker.
FEW_CLASSES = 64


def log_softmax(logits: paddle.Tensor) -> paddle.Tensor:
    """Over the last axis, and quick for any number of actions."""
    if logits.shape[-1] <= FEW_CLASSES:
        return paddle.nn.functional.log_softmax(logits)
    return logits - paddle.logsumexp(logits, axis=-1, keepdim=True)


def draw(prob: np.ndarray, rng: np.random.Generator) -> Any:
    """One action for each row of probabilities."""
    # The last total may round below 1, and the gap must not go to an action of probability 0.
    totals = prob.cumsum(-1)
    return (totals[..., :-1] <= rng.random((*prob.shape[:-1], 1)) * totals[..., -1:]).sum(-1)


def entropy(prob: np.ndarray) -> float:
    """The mean over rows of probabilities, in nats."""
    return float(-(prob * np.log(prob + 1e-30)).sum(-1).mean())
