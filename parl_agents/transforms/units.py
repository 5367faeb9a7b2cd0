"""Telling whether two recordings of one field are in different units."""

import numpy as np

FACTOR = 20  # degrees are 57 times radians, and centimetres 100 times metres


@np.errstate(invalid="ignore")
def sizes(values: np.ndarray) -> np.ndarray:
    """For [steps, columns], each column's size and spread. A column that only jitters has none."""
    spread = values.std(axis=0)
    moves = np.square(np.diff(values, axis=0)).sum(axis=0) < len(values) * spread**2
    return np.where(moves, [np.abs(values).max(axis=0), spread], np.nan)


def unit_factor(own: np.ndarray, usual: np.ndarray) -> float | None:
    """From the `sizes` of both: how many times larger the values are, if only other units explain that."""
    ratios = own / usual
    larger, smaller = (ratios > FACTOR).all(axis=0), (ratios < 1 / FACTOR).all(axis=0)
    if larger.any() == smaller.any() or 3 * (larger | smaller).sum() < np.isfinite(ratios[0]).sum():
        return None
    return float(np.median(ratios[0, larger | smaller]))
