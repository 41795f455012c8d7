"""Rows that are means, with the sd and the number of the values behind them."""

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.data.runs import Runs
from hortega.model.model import Model
from hortega.model.noise import FAMILIES

UNKNOWN_FREEDOM = 4.0  # of an sd or a standard error whose n is not given
FEWEST_FOR_TREND = 4
MOST_POOLING = 100.0


def sampling(model: Model, runs: Runs) -> tuple[Floats, Floats]:
    """For each row: the number that divides the noise variance, and the error added to it.

    Where a variable has reported sds, they carry the spread between animals. The estimated noise
    is then what no number of animals averages away, and is not divided.
    """
    n, sem = runs.n.copy(), np.zeros(len(runs.n))
    for variable, rows in runs.variable.items():
        noise = model.observations[variable]
        weight = noise.number("sem", 1.0) * (FAMILIES[noise.family].support != "counts")
        if weight and not np.isnan(runs.sd[rows]).all():
            sds = pooled_sds(runs, rows, noise.number("pooling", 0.0))
            n[rows], sem[rows] = 1.0, weight * sds / np.sqrt(runs.n[rows])
    return n, sem


def pooled_sds(runs: Runs, rows: Integers, pooling: float) -> Floats:
    """The sds of one variable's rows, drawn towards their trend as if by more degrees of freedom.

    The sd of a few animals is mostly chance, and is least where their mean is too low. As a
    weight it would bend the curve (Smyth 2004).
    """
    sds = np.nan_to_num(runs.sd[rows])
    if not pooling or np.count_nonzero(sds) < FEWEST_FOR_TREND:
        return sds
    freedom = _freedom(runs, rows) * ~np.isnan(runs.sd[rows])
    return np.sqrt((freedom * sds**2 + pooling * _trend(runs, rows)) / (freedom + pooling))


def best_pooling(runs: Runs, rows: Integers) -> float:
    """The more, the less the sds stray from their trend beyond what chance explains."""
    if (known := runs.sd[rows] > 0).sum() < FEWEST_FOR_TREND:
        return 0.0
    strays = np.log(runs.sd[rows][known] ** 2 / _trend(runs, rows)[known])
    half = _freedom(runs, rows)[known] / 2
    chance = 1 / half + 1 / (2 * half**2) + 1 / (6 * half**3)  # the trigamma function
    return float(np.ceil(2 / max(strays.var(ddof=2) - chance.mean(), 2 / MOST_POOLING)))


def _freedom(runs: Runs, rows: Integers) -> Floats:
    return np.where(runs.n[rows] > 1, runs.n[rows] - 1, UNKNOWN_FREEDOM)


def _trend(runs: Runs, rows: Integers) -> Floats:
    """Each row's variance, by a power law of the means."""
    sds, sizes = runs.sd[rows], np.abs(runs.values[rows])
    known = sds > 0
    levels = np.log(np.maximum(sizes, sds[known].min()))
    levels -= levels[known].mean()
    slope = levels[known] @ np.log(sds[known]) / (levels[known] @ levels[known] + 1e-12)
    shape = np.exp(2 * np.clip(slope, 0, 1) * levels)
    return np.asarray(
        shape * np.average((sds**2 / shape)[known], weights=_freedom(runs, rows)[known])
    )
