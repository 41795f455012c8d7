"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

All targets are smoothed together, which is many times faster than ArviZ's loop over them.
"""

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.errors import InputError

FEWEST_DRAWS = 50


def reliable_below(draws: int) -> float:
    """The Pareto k above which weights from this many draws cannot be trusted."""
    return float(min(1 - 1 / np.log10(draws), 0.7))


def smoothed_weights(log_ratios: Floats, efficiency: float = 1.0) -> tuple[Floats, Floats]:
    """Weights (target, draw) that sum to one, and each target's Pareto k.

    Args:
        efficiency: The effective sample size of the draws, as a share of their number.
    """
    count = log_ratios.shape[1]
    if count < FEWEST_DRAWS:
        raise InputError(f"The fit has {count} draws, and at least {FEWEST_DRAWS} are needed.")
    size = int(min(count / 5, 3 * np.sqrt(count / min(efficiency, 1.0))))
    weights = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True))
    top = np.argpartition(weights, -size - 1, axis=1)[:, -size - 1 :]
    top = np.take_along_axis(top, np.take_along_axis(weights, top, 1).argsort(axis=1), 1)
    tail = np.take_along_axis(weights, top, 1)
    cutoff, tail = tail[:, :1], tail[:, 1:]
    with np.errstate(all="ignore"):
        k, scale = _fit_pareto(tail - cutoff)
        shares = (np.arange(size) + 0.5) / size
        smooth = np.minimum(cutoff + scale * np.expm1(-k * np.log1p(-shares)) / k, 1.0)
    np.put_along_axis(weights, top[:, 1:], np.where(np.isfinite(smooth), smooth, tail), 1)
    # A tail with no fit is either flat, which is harmless, or a few draws that outweigh the rest.
    k = np.where(np.isfinite(k), k, np.where(cutoff > 0.5, 0.0, np.inf))
    return weights / weights.sum(axis=1, keepdims=True), k[:, 0]


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """The shape and scale (target, 1) of sorted rows (Zhang and Stephens 2009)."""
    size = excess.shape[1]
    points = 30 + int(np.sqrt(size))
    spacing = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excess[:, -1:] + spacing / (3 * excess[:, [int(size / 4 + 0.5) - 1]])
    shapes = np.column_stack([np.log1p(-rate[:, None] * excess).mean(axis=1) for rate in rates.T])
    profile = size * (np.log(-rates / shapes) - shapes - 1)
    belief = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = (belief * rates).sum(axis=1, keepdims=True) / belief.sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    # A weak prior at one half steadies the shape of a short tail.
    return (size * shape + 5) / (size + 10), -shape / rate
