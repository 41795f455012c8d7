"""Telling from a rough fit how the values of a series depend on each other."""

import re
from collections.abc import Mapping
from itertools import product

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.data.ranges import range_of
from hortega.inference.pilot.rough import RoughFit
from hortega.likelihood.assumptions.groups import MOST_VARYING, varying_parameters
from hortega.likelihood.densities import PREDICTION
from hortega.likelihood.effects import is_positive
from hortega.likelihood.evaluation import ROWS, Query
from hortega.likelihood.means import best_pooling, pooled_sds
from hortega.likelihood.problem import Problem

FEWEST_LINKS = 4
MOST_SERIES, LARGEST_COHORT = 100, 200
# The usual noise has more to fit with, and is overconfident where it is wrong. Totals are not.
NEARLY_POISSON, TOTALS_LEEWAY = 2.0, 3.0
OVERDISPERSED = 1.0  # in log-likelihood, for each row
# The shares of a standard error that may be measurement noise, and how that may grow with the mean.
NOISE_SHARES, NOISE_POWERS = (0.1, 0.17, 0.28, 0.45, 0.7), (0.0, 0.5, 1.0)
SLACKS = 1.0, 1.3  # of the standard errors of fresh animals, for a curve that is a little off
VAGUE = 3.0  # the prior sd of a parameter, as a share of its value

_CUMULATIVE = re.compile(r"(?i)(?<![a-z])cum")
_SURVIVAL = re.compile(r"(?i)surviv|(?<![a-z])alive|at.risk")


def rising_counts(problem: Problem) -> list[str]:
    """The variables under the default noise that are whole numbers and never fall."""
    return [name for name, y in _one_way(problem, 1).items() if (y == np.rint(y)).all()]


def dwindling(problem: Problem) -> dict[str, tuple[int, float]]:
    """For each that may be the survivors of one group: its size, and the value of all of it."""
    found, given = dict[str, tuple[int, float]](), problem.given.runs
    for name, y in _one_way(problem, -1).items():
        most = float(given.values[dict(given.variable.items())[name]].max())
        whole = range_of(given, name)[1]
        if _SURVIVAL.search(name) and (most in (1, 100) or whole < np.inf):
            whole = whole if whole < np.inf else most
            # The fewest animals that can give these shares, as they were rounded.
            step = next((x for x in 10.0 ** -np.arange(6) if np.allclose(y / x, np.rint(y / x))), 0)
            units = whole / np.arange(2, LARGEST_COHORT + 1)[:, None]
            fits = (np.abs(y - units * np.rint(y / units)) <= 0.51 * step + 1e-9).all(axis=1)
            found |= {name: (int(fits.argmax()) + 2, whole)} if fits.any() else {}
        elif whole == np.inf and (y == np.rint(y)).all() and most > 1:
            found[name] = int(most), most
    return found


def are_survivors(
    cohorts: Mapping[str, tuple[int, float]], as_such: Problem, as_usual: Problem
) -> bool:
    """By their headers, unless they scatter far too much. Or by no unit and as good a fit."""
    such = RoughFit(as_such.pooled(), []).summit_height()
    if all(map(_SURVIVAL.search, cohorts)):
        # The entropy of the widest binomial distribution.
        entropy = (1 + np.log(np.pi * max(size for size, _ in cohorts.values()) / 2)) / 2
        is_alone = len(cohorts) == len(as_such.data.variables)
        if not is_alone or -such < len(as_such.data) * (entropy + OVERDISPERSED):
            return True
    if any(as_usual.data.units.get(name) for name in cohorts):
        return False
    return RoughFit(as_usual.pooled(), []).summit_height() - such < TOTALS_LEEWAY


def are_totals(variables: list[str], as_totals: Problem, as_usual: Problem) -> bool:
    """By their headers, by increases that scatter as counts do, or by as good a fit."""
    if all(map(_CUMULATIVE.search, variables)):
        return True
    rough, usual = (RoughFit(problem.pooled(), []) for problem in (as_totals, as_usual))
    values = rough.descend(rough.start[None]).values
    scales = [str(as_totals.model.observations[name].scale) for name in variables]
    dispersion = values[0, [rough.space.places[name] for name in scales]].max()
    loss = usual.summit_height() - rough.problem.log_likelihood(values)[0]
    return bool(dispersion < NEARLY_POISSON or loss < TOTALS_LEEWAY)


def means_in_series(problem: Problem) -> dict[str, Integers]:
    """The rows of each variable that is a series of means, where no effect stands for the units."""
    runs, series = problem.data.runs, _open_series(problem)
    if problem.space.effects or "condition" in problem.model.said("ignored"):
        return {}
    if len(runs.series.levels) > MOST_SERIES:
        return {}
    return {name: rows for name, rows in series.items() if (runs.sd[rows] > 0).sum() > FEWEST_LINKS}


def series_spreads(problem: Problem, values: Floats, means: list[Integers]) -> dict[str, float]:
    """If the means are of the same animals, how far their parameters may be from typical.

    The errors of such means are mostly one smooth curve, which the fit takes for the truth. So
    they follow it more closely than their standard errors allow. Both accounts are weighed in the
    model's linear approximation. A spread is the largest that the standard errors leave room for.
    """
    runs, space, rows = problem.data.runs, problem.space, np.concatenate(means)
    names = varying_parameters(problem.model)
    predicted, slopes, _ = problem.answer(Query((PREDICTION,), (PREDICTION,), ROWS), values)
    errors = np.hstack([pooled_sds(runs, own, best_pooling(runs, own) or 1.0) for own in means])
    errors, levels = errors / np.sqrt(runs.n[rows]), np.abs(predicted[rows, 0, 0])
    typical = slopes[0, rows, :, 0] * np.where(values, values, 1.0)
    if not 0 < len(names) <= MOST_VARYING or not np.isfinite(typical).all():
        return {}
    series, spreads, effects = runs.series.codes[rows], {}, []
    for name in names:
        own = [column for column, (owner, _) in enumerate(space.owners) if owner == name]
        along = (typical if is_positive(problem.model, name) else slopes[0, rows, :, 0])[:, own]
        along, size = along.sum(axis=1), np.abs(values[own]).max()
        most = (1.0 if is_positive(problem.model, name) else size) / np.sqrt(
            max(runs.n[rows].max(), 4)
        )
        bounds = [_bound(along[series == x] / errors[series == x], most) for x in np.unique(series)]
        spreads[name] = float(np.sqrt(np.mean(np.square(bounds))))
        effects.append(spreads[name] * along[:, None] * (series[:, None] == np.unique(series)))
    residuals, fixed = runs.values[rows] - predicted[rows, 0, 0], VAGUE * typical
    fresh = [_evidence(residuals, slack * errors, fixed) for slack in SLACKS]
    same, both = [], np.hstack([fixed, *effects])
    for share, power in product(NOISE_SHARES, NOISE_POWERS):
        shapes = np.split(
            np.maximum(levels, errors) ** power / errors, np.cumsum([*map(len, means)])
        )
        shares = np.hstack([share * shape / np.median(shape) for shape in shapes[:-1]])
        same.append(_evidence(residuals, errors * np.minimum(shares, 1.0), both))
    return spreads if _log_mean(same) > _log_mean(fresh) else {}


def _one_way(problem: Problem, direction: int) -> dict[str, Floats]:
    """The values of each variable whose series only rise or only fall, unless they are means."""
    runs, found = problem.data.runs, {}
    for variable, rows in _open_series(problem).items():
        y, later = runs.values[rows], rows[runs.previous[rows] >= 0]
        steps = direction * (runs.values[later] - runs.values[runs.previous[later]])
        are_single = (runs.n[rows] == 1).all() and np.isnan(runs.sd[rows]).all()
        if are_single and y.min() >= 0 and steps.min() >= 0 and steps.any():
            found[variable] = y
    return found


def _open_series(problem: Problem) -> dict[str, Integers]:
    runs = problem.data.runs
    return {
        variable: rows
        for variable, rows in runs.variable.items()
        if variable not in problem.original.observations
        and (runs.previous[rows] >= 0).sum() >= max(FEWEST_LINKS, len(rows) / 2)
    }


def _bound(sensitivities: Floats, most: float) -> float:
    """The spread that would explain the whole error of the rows that feel it most."""
    squares = np.sort(sensitivities**2)
    return float(min((squares[-max(1, len(squares) // 4) :].mean() + 1e-300) ** -0.5, most))


def _evidence(residuals: Floats, noise: Floats, loadings: Floats) -> float:
    """The log density of noise plus a standard normal multiple of each column of loadings."""
    white, loadings = residuals / noise, loadings / noise[:, None]
    precision, pull = np.eye(loadings.shape[1]) + loadings.T @ loadings, white @ loadings
    misfit = white @ white - pull @ np.linalg.solve(precision, pull)
    return float(-np.log(noise).sum() - (np.linalg.slogdet(precision)[1] + misfit) / 2)


def _log_mean(logs: list[float]) -> float:
    return float(np.logaddexp.reduce(logs) - np.log(len(logs)))
