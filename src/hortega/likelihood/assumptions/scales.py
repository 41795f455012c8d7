"""How the scales of studies are spread, as far as the table shows it without a model."""

import numpy as np

from hortega.core.arrays import Floats
from hortega.data.runs import Factor, Runs, crossed

STRETCHES, SWEEPS = 5, 20  # of time, and of the fit
# Fewer groups tell nothing of a skew, and a lesser power is not worth its slower chains.
FEWEST_FOR_POWER, LEAST_POWER = 5, 0.3


def log_levels(runs: Runs, groups: Factor[int]) -> Floats:
    """Each group's log factor over the others, at about the same times and in the same arms."""
    if not (rows := np.flatnonzero(runs.values > 0)).size:
        return np.zeros(1)
    stretches = runs.time_codes * STRETCHES // (runs.time_codes.max() + 1)
    alike = crossed(runs.variable.codes[rows], runs.condition.codes[rows], stretches[rows]).codes
    own, logs = crossed(groups.codes[rows]).codes, np.log(runs.values[rows])
    levels = np.zeros(own.max() + 1)
    for _ in range(SWEEPS):
        usual = np.bincount(alike, logs - levels[own]) / np.bincount(alike)
        levels = np.bincount(own, logs - usual[alike]) / np.bincount(own)
    return np.asarray(levels - levels.mean())


def best_power(logs: Floats) -> float:
    """The posterior mean of the power that makes the factors normal (Box and Cox 1964).

    A power lifts their median over their geometric mean by half its product with the variance of
    the logarithms. So where those are far apart, it is kept small.
    """
    if len(logs) < FEWEST_FOR_POWER:
        return 0.0
    powers = np.linspace(0.025, 0.975, 20) / max(1.0, float(logs.var(ddof=1)))
    widths = (np.expm1(np.outer(powers, logs)) / powers[:, None]).std(axis=1) + 1e-12
    power = np.average(powers, weights=(widths / widths.min()) ** (1.0 - len(logs)))
    return round(float(power), 1) * bool(power >= LEAST_POWER)
