"""Equispaced stand-ins for sparse data: fitted curves, with noise added."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Floats, as_floats, choose_seed
from hortega.core.errors import DataError, InputError, warn
from hortega.data.observations import Observations
from hortega.data.reader.reading import read_data
from hortega.learning.sindy.derivatives import fit_polynomial, per_variable
from hortega.learning.trajectories import Trajectory, followed

MOST_STEPS = 100_000
POOR_FIT = 0.5


def proxy_data(
    data: Any,
    degree: int | Mapping[str, int] | None = None,
    *,
    noise: float = 0.2,
    omit_times: Sequence[float] | float = (),
    seed: int | None = None,
) -> Observations:
    """Values at every unit of time, from a polynomial through each condition's means.

    Proxy values are made up. They suit methods that need equal steps, but are no evidence:
    fit and score models on the measured values.

    Args:
        degree: Of the polynomial, for all variables or each. By default it is the one, up to 4,
            that best predicts each mean from the others.
        noise: The sd of the normal noise added, as a share of the sd of the curve over the steps.
        omit_times: Times to leave out, wherever the data have them.
    """
    observations = read_data(data)
    curves, notes = fitted_curves(observations, degree, omit_times)
    rng = np.random.default_rng(choose_seed(seed))
    tables = []
    for curve in curves:
        values = noisy_copies(curve, noise, 1, rng)[0]
        tables.append(replace(curve, values=values).table(observations.variables))
    table = pd.concat(tables)
    return Observations(table, observations.units, name="proxy data", warnings=warn(*notes))


def fitted_curves(
    data: Observations, degree: int | Mapping[str, int] | None, omit_times: Sequence[float] | float
) -> tuple[list[Trajectory], list[str]]:
    """For each condition, its fitted polynomials at every unit of time that it spans."""
    degrees = None if degree is None else per_variable(degree, data.variables, "degree")
    runs, notes = followed(data.runs, (), 0, omit_times)
    curves = []
    for run in runs:
        span = run.times[-1] - run.times[0]
        if not 2 <= span <= MOST_STEPS:
            raise DataError(
                f"The data span {span:g} units of time, and steps of one unit need a span from 2 "
                f"to {MOST_STEPS:,}. Express time in another unit."
            )
        steps = run.times[0] + np.arange(int(span + 1e-9) + 1)
        values = np.empty((len(steps), len(data.variables)))
        for index, variable in enumerate(data.variables):
            times, means = run.of(index)
            with run.about(variable):
                order = degrees[variable] if degrees else _best_degree(times, means)
                values[:, index] = (fitted := fit_polynomial(times, means, order))(steps)
            if (means - fitted(times)).var() > POOR_FIT * means.var() > 0:
                notes.append(
                    f"A polynomial of degree {order} misses most of the variation in {variable}, "
                    "so its proxy values are unlike the data."
                )
        curves.append(replace(run, times=steps, values=values))
    return curves, list(dict.fromkeys(notes))


def noisy_copies(curve: Trajectory, noise: float, count: int, rng: np.random.Generator) -> Floats:
    """(copy, time, variable), with normal noise whose sd is the share `noise` of the curve's."""
    share = as_floats(noise, "noise")
    if share.ndim or not 0 <= share < np.inf:
        raise InputError(f"noise must be one number, 0 or more, not {noise!r:.60}.")
    sds = share * curve.values.std(axis=0, ddof=1)
    return rng.normal(curve.values, sds, (count, *curve.values.shape))


def _best_degree(times: Floats, values: Floats) -> int:
    """By generalised cross-validation, which is steadier than leaving out a lone late point."""

    def score(degree: int) -> float:
        errors = values - fit_polynomial(times, values, degree)(times)
        squares = float(max(errors @ errors, 1e-20 * values @ values))
        return squares / (len(times) - degree - 1) ** 2

    return min(range(1, min(4, len(times) - 2) + 1), key=score, default=1)
