"""Telling whether two recordings of one field are in different units."""

import numpy as np

FACTOR = 20  # degrees are 57 times radians, and centimetres 100 times metres


@np.errstate(invalid="ignore")
def sizes(values: np.ndarray) -> np.ndarray:
    """Each column's largest magnitude and standard deviation, or NaN for a column that only jitters."""
    spread = values.std(axis=0)
    moves = np.square(np.diff(values, axis=0)).sum(axis=0) < len(values) * spread**2
    return np.where(moves, [np.abs(values).max(axis=0), spread], np.nan)


def unit_factor(own: np.ndarray, usual: np.ndarray) -> float | None:
    """Given two results of `sizes`, their ratio if only different units explain it, or else None."""
    ratios = own / usual
    larger, smaller = (ratios > FACTOR).all(axis=0), (ratios < 1 / FACTOR).all(axis=0)
    if larger.any() == smaller.any() or 3 * (larger | smaller).sum() < np.isfinite(ratios[0]).sum():
        return None
    return float(np.median(ratios[0, larger | smaller]))
