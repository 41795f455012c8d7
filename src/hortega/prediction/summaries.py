"""Summaries of draws, some of which may be missing."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.errors import InputError


def check_level(level: float) -> float:
    """The probability that an interval should hold, or an error."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r:.60}.")
    return float(level)


def percent(share: float) -> str:
    """A share as text that never rounds "nearly all" to all, or "a few" to none."""
    if 0.999 < share < 1:
        return "over 99.9%"
    return "under 0.1%" if 0 < share < 0.001 else f"{round(100 * share, 1):g}%"


def quantiles(draws: Floats, shares: Sequence[float]) -> Floats:
    """Quantiles (share, column) of the draws (sample, column) that are not NaN."""
    # One vectorised sort is several times faster than np.quantile, and far more than nanquantile.
    ordered = np.array(draws.T, order="C")
    ordered.sort(axis=1)
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=1) - 1, 0)
    places = np.multiply.outer(shares, last)
    below, columns = places.astype(int), np.arange(len(ordered))
    low, high = ordered[columns, below], ordered[columns, np.minimum(below + 1, last)]
    return np.asarray(low + (places - below) * (high - low))


def summarise(draws: Floats, level: float) -> dict[str, Floats]:
    """The mean, sd, median and central interval of each column, over the draws that have one."""
    lower, median, upper = quantiles(draws, [(1 - level) / 2, 0.5, (1 + level) / 2])
    with np.errstate(all="ignore"):
        gaps = draws - median
        missing = np.isnan(gaps)
        gaps[missing] = 0.0
        count = len(draws) - np.count_nonzero(missing, axis=0)
        shift = gaps.sum(axis=0) / count
        squares = np.maximum(np.einsum("st,st->t", gaps, gaps) - count * shift**2, 0.0)
        sd = np.sqrt(squares / (count - 1))
    return {"mean": median + shift, "sd": sd, "median": median, "lower": lower, "upper": upper}
