"""How much of the data's change over time the curves account for."""

from typing import NamedTuple

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.data.runs import crossed
from hortega.likelihood.problem import Problem
from hortega.model.functions import TIME, names_in

# A drift this many times the variance of its steps is a curve that the equations lack.
LONG_DRIFT, WELL_EXPLAINED = 15.0, 0.95


class Explained(NamedTuple):
    """One variable's curves against a flat line.

    Attributes:
        share: Of the squared error of that line, what they take away. It may be negative.
        gain: The log-likelihood that this is worth.
        wanders: Whether noise with a memory has taken the place of a good part of the curve.
    """

    share: float
    gain: float
    wanders: bool


def explained(problem: Problem, predicted: Floats) -> dict[str, Explained]:
    """For each variable that could change and does, given predictions (sample, row)."""
    runs, found = problem.data.runs, {}
    factors = (runs.factor(label) for label in problem.space.levels)
    # Each animal has a line of its own, or its mere size would pass for an explanation.
    lines = crossed(runs.variable.codes, *(x.codes for x in factors if runs.follows(x))).codes
    for variable, rows in runs.variable.items():
        y = runs.values[rows]
        if _is_dynamic(problem, variable) and runs.time_codes[rows].std() and np.ptp(y):
            # A prediction beyond a limit of detection agrees with it.
            own = np.where(
                (predicted[:, rows] - y) * runs.censoring[rows] > 0, y, predicted[:, rows]
            )
            knee = np.quantile(np.abs(y[y != 0]), 0.1)
            axes = (y, own), (np.arcsinh(y / knee), np.arcsinh(own / knee))
            found[variable] = max(_compared(problem, rows, lines[rows], *axis) for axis in axes)
    return found


def _compared(
    problem: Problem, rows: Integers, lines: Integers, y: Floats, predicted: Floats
) -> Explained:
    groups, errors = crossed(lines), (predicted - y) / np.ptp(y)
    flat = (y - (groups.sums(y) / np.bincount(groups.codes))[groups.codes]) / np.ptp(y)
    with np.errstate(all="ignore"):
        left = np.median(np.nan_to_num((errors**2).sum(axis=1), nan=np.inf)) / (flat @ flat + 1e-30)
        previous, typical = problem.evaluator.previous[rows], np.median(errors, axis=0)
        steps = (typical - typical[np.searchsorted(rows, previous)])[previous >= 0]
        is_long = steps.size and (typical**2).mean() > LONG_DRIFT * (steps**2).mean() / 2
        gain = -len(y) / 2 * np.log(left)
    return Explained(float(1 - left), float(gain), bool(is_long and 1 - left < WELL_EXPLAINED))


def _is_dynamic(problem: Problem, variable: str) -> bool:
    model = problem.model
    prediction = model.observations[variable].prediction
    reached = model.reach(prediction)
    formulas = [prediction, *(x for name, x in model.expressions.items() if name in reached)]
    return any(x.has(TIME) or names_in(x) & set(model.states) for x in formulas)
