"""Array types, and checks of the numbers that callers pass."""

import secrets
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hortega.core.errors import InputError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]


def as_floats(value: Any, name: str) -> Floats:
    """`value` as an array of floats, or an error that names it."""
    try:
        return np.asarray(value, dtype=np.float64)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} must be a number or numbers, not {value!r:.60}.") from None


def as_count(value: Any, name: str, least: int = 1, most: int | None = None) -> int:
    """`value` as a whole number within limits, or an error that names it."""
    whole = isinstance(value, int | np.integer) or (isinstance(value, float) and value.is_integer())
    if not whole or value < least or (most is not None and value > most):
        limits = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r:.60}.")
    return int(value)


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """The ranges of whole numbers with these starts and lengths, one after another."""
    firsts: Integers = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    return firsts + np.arange(int(lengths.sum()))


def choose_seed(seed: int | None) -> int:
    """The caller's seed, or a fresh one for the result to record so that it can be repeated."""
    return secrets.randbits(31) if seed is None else as_count(seed, "seed", least=0)


def rounded(value: float, digits: int = 3) -> float:
    """A number with so many significant digits, to be written in a line that people read."""
    return float(f"{value:.{digits}g}")
