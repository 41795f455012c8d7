"""A problem whose assumptions have been held against a rough fit of its typical curve."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.names import listed
from hortega.inference.pilot import series
from hortega.inference.pilot.guesses import corrections, guessed_columns
from hortega.inference.pilot.rough import RoughFit
from hortega.likelihood.assumptions.completion import Evidence
from hortega.likelihood.assumptions.guesses import Guess, fixed_values
from hortega.likelihood.preparation import prepare
from hortega.likelihood.problem import Problem


def piloted(model: Any, data: Any, **options: Any) -> Problem:
    """As `prepare`. What is assumed depends on the model and the data, and never on a seed."""
    problem = prepare(model, data, **options)
    if problem.as_given:
        return problem
    revised = partial(prepare, problem.original, problem.given, **options)
    columns, evidence = guessed_columns(problem), Evidence()
    counts, means = series.rising_counts(problem), series.means_in_series(problem)
    cohorts = series.dwindling(problem)
    if not (columns or counts or cohorts or means):
        return problem
    rough = RoughFit(problem.pooled(), list(columns.values()))
    if columns:
        corrected, values = corrections(rough, columns, np.random.default_rng(0))
        if corrected:
            problem = revised(evidence=(evidence := Evidence(corrected)))
    else:
        values = rough.descend(rough.start[None]).values[0]
    summit = _named(rough.problem, values)
    if counts:
        other = revised(evidence=replace(evidence, totals=frozenset(counts)))
        if series.are_totals(counts, *(replace(x, summit=summit) for x in (other, problem))):
            problem, evidence = other, replace(evidence, totals=frozenset(counts))
    if cohorts:
        other = revised(evidence=replace(evidence, cohorts=cohorts))
        if series.are_survivors(cohorts, *(replace(x, summit=summit) for x in (other, problem))):
            problem, evidence = other, replace(evidence, cohorts=cohorts)
    if means:
        at = replace(problem, summit=summit).start
        if spreads := series.series_spreads(problem, at, list(means.values())):
            evidence = replace(evidence, same_units=frozenset(means), series_spreads=spreads)
            problem = revised(evidence=evidence)
    remarks = (*problem.remarks, *(_remark(x, new[0]) for x, new in evidence.corrected.items()))
    if (
        columns
        and not problem.original.priors
        and (fixed := fixed_values(problem.model, problem.original))
    ):
        remarks += (f"Taken as known, and not estimated: {listed(x.subject for x in fixed)}.",)
    return replace(problem, summit=summit, remarks=tuple(filter(None, remarks)))


def _named(problem: Problem, values: Floats) -> dict[str, float]:
    """Those of the values that shape the curves."""
    space = problem.space
    return {space.names[i]: float(values[i]) for i in np.flatnonzero(~space.of_noise)}


def _remark(guess: Guess, value: float) -> str:
    if guess.value > 0 > value:
        return f"The data need {guess.subject} to be negative, although it was guessed positive."
    if guess.value > 0 and not 0.2 < value / guess.value < 5:
        typed = f"{guess.subject} = {guess.value:g}"
        return f"The guess {typed} is far off: the data need about {value:g}."
    return ""
