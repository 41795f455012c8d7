"""Adaptive tempering by sequential Monte Carlo (Del Moral et al. 2006)."""

from collections.abc import Callable

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling.state import State

Move = Callable[[State, State, Floats, float], State]
"""Moves a population that was resampled from another by some weights, at a power of the terms."""

MOST_STAGES = 400


def temper(
    state: State, move: Move, kept: Callable[[], float], rng: np.random.Generator
) -> list[State]:
    """The population at each stage, from draws of the base to draws of the whole density.

    Args:
        kept: The share of the population that the next rise in power should leave effective.
    """
    count, power, stages = len(state), 0.0, [state := state.possible()]
    while power < 1:
        gains = state.terms[0] - state.terms.max()
        rise = _rise(gains, 1 - power, kept()) if len(stages) < MOST_STAGES else 1 - power
        power, weights = 1.0 if rise == 1 - power else power + rise, np.exp(rise * gains)
        bounds = np.cumsum(weights / weights.sum())[:-1]
        chosen = np.searchsorted(bounds, (np.arange(count) + rng.random()) / count)
        stages.append(state := move(state[chosen], state, weights, power))
    return stages


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _rise(gains: Floats, most: float, share: float) -> float:
    """The rise in power that leaves this share of the population effective."""
    if effective_size(np.exp(most * gains)) >= share * len(gains):
        return most
    low, high = np.log(min(most, 0.1 / (1e-300 - gains.min()))), np.log(most)
    while high - low > 0.05:
        middle = (low + high) / 2
        enough = effective_size(np.exp(np.exp(middle) * gains)) >= share * len(gains)
        low, high = (middle, high) if enough else (low, middle)
    return float(np.exp(low))
