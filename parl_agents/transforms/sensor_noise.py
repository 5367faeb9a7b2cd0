"""State columns that hold only sensor noise. Scaled like the others, they would steer a policy."""

import numpy as np

from parl_agents.transforms.motion import NONE, Motion, Signal

SIGNIFICANT = 4.5  # standard errors of a correlation
MOST_COMPARED_STEPS, NEIGHBOURS = 1000, 5
GAIN = 0.03  # a column is useful if it lowers the error of predicting the action by this share


def noise_columns(motion: Motion) -> np.ndarray:
    """The state columns that look like noise and say nothing about the actions."""
    return np.union1d(_white(motion.state, motion.action), _drifting(motion)).astype(int)


def _white(state: Signal, action: Signal) -> np.ndarray:
    """The state columns of white noise that correlate with neither the actions nor their changes."""
    is_smooth = (action.spread > 0) & ~action.is_white
    if not is_smooth.any() or is_smooth.sum() < action.is_white.sum():  # the steps may be in any order
        return np.empty(0)
    # A signal may show in the action of its own step, or as a change into that action or out of it.
    into, out_of = np.zeros((2, len(action.values), is_smooth.sum()))
    into[action.inner + 1] = out_of[action.inner] = action.steps[:, is_smooth]
    effects = _standardized(np.hstack([action.values, into, out_of]))
    white = np.flatnonzero(state.is_white)
    causes = _standardized(state.values[:, white])
    sums = [np.abs(each.T @ effects).max(axis=1) for each in (causes, _standardized(np.abs(causes)))]
    # In few steps, even a strong correlation is not significant.
    return white[np.maximum(*sums) < min(SIGNIFICANT * len(effects) ** 0.5, 0.5 * len(effects))]


def _drifting(motion: Motion) -> list[int]:
    """Parked columns with no sudden change that do not improve a nearest-neighbour guess of the action."""
    state = motion.state
    action = motion.action
    usual_step = np.abs(state.steps).sum(axis=0) / max(len(state.steps), 1)
    is_suspect = state.is_parked & (np.abs(state.steps).max(axis=0, initial=0) < 10 * usual_step)
    if not is_suspect.any() or len(state.episodes) < 2 or action.is_parked.all():
        return []
    rows = slice(None, None, len(state.values) // MOST_COMPARED_STEPS + 1)
    episode = np.repeat(np.arange(len(state.episodes)), [len(each) for each in state.episodes])[rows]
    positions = np.where(motion.targets != NONE, state.values[rows][:, motion.targets], 0)
    moves = action.difference(action.values[rows], positions)[:, ~action.is_parked]
    # Rounding errors must not pass for moves.
    moves = moves / np.maximum(moves.std(axis=0), 1e-3 * action.spread[~action.is_parked] + 1e-20)
    values = _standardized(state.values[rows])
    others = values[:, ~is_suspect]
    lengths = np.square(others).sum(axis=1)
    distances = np.where(
        episode[:, None] == episode, np.inf, lengths[:, None] + lengths - 2 * others @ others.T
    )

    def error(distances: np.ndarray) -> float:
        nearest = np.argsort(distances, axis=1)[:, :NEIGHBOURS]
        return float(np.square(moves[nearest].mean(axis=1) - moves).mean())

    to_beat = (1 - GAIN) * error(distances) - 1e-4
    return [
        column
        for column in np.flatnonzero(is_suspect).tolist()
        if error(distances + np.square(values[:, column, None] - values[:, column])) > to_beat
    ]


def _standardized(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / np.where((spread := centred.std(axis=0)) > 0, spread, 1)
