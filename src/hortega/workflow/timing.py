"""How far to look ahead, and at which times, when the user does not say."""

import math
from typing import Any

import numpy as np

from hortega.core.arrays import Floats, as_floats
from hortega.core.errors import InputError

USUAL_REACH = 1.5  # times the span of the data
MOST_STEPS = 5000


def usual_horizon(start: float, last: float) -> float:
    """A round time, half as far again from the start as the last measurement."""
    if last <= start:
        return start
    step = 10.0 ** math.floor(math.log10((last - start) / 5))
    return _tidy(math.ceil((start + USUAL_REACH * (last - start)) / step - 1e-9) * step)


def check_horizon(start: float, until: Any) -> float:
    """The user's last time, or an error."""
    value = as_floats(until, "until")
    if value.ndim or not start < value < 1e300:
        raise InputError(f"until must be a time after the start at {start:g}, not {until!r:.60}.")
    return float(value)


def round_times(start: float, until: float, *, discrete: bool, count: int = 150) -> Floats:
    """Up to about `count` round times, with both ends. In discrete time, whole steps."""
    if discrete:
        steps = math.floor(until - start)
        return start + np.arange(0.0, steps + 1, math.ceil(max(steps, 1) / MOST_STEPS))
    step = round_step((until - start) / count)
    multiples = range(math.ceil(start / step), math.floor(until / step) + 1)
    return np.union1d(np.clip([_tidy(step * k) for k in multiples], start, until), [start, until])


def round_step(least: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def _tidy(time: float) -> float:
    return float(f"{time:.15g}")
