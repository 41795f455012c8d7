"""From a model and a table to a `Problem`: what is assumed, what is left out, what is refused."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hortega.core.arrays import Booleans, Floats
from hortega.core.errors import DataError, InputError, ModelError, require_known
from hortega.data.observations import Observations
from hortega.data.reader.reading import read_data
from hortega.data.runs import EXACT, SERIES
from hortega.data.units import read_beside
from hortega.engine.task import DEPTH, checked_accuracy, is_whole_step, takes_logarithm
from hortega.likelihood import agreement
from hortega.likelihood.assumptions.completion import Evidence, complete
from hortega.likelihood.evaluation import Evaluator
from hortega.likelihood.means import sampling
from hortega.likelihood.problem import MOST_STEPS, Problem
from hortega.likelihood.space import Space
from hortega.model.model import Model
from hortega.model.noise import FAMILIES


def prepare(
    model: Any,
    data: Any = None,
    *,
    rtol: float = 1e-6,
    as_given: bool = False,
    design: bool = True,
    correlate: bool = False,
    evidence: Evidence | None = None,
) -> Problem:
    """The likelihood of some data under a model, with whatever the model leaves unsaid assumed.

    Args:
        model: A model, or a PEtab problem in place of both model and data.
        as_given: Score every row that has an `observe` line, and neither check nor drop any.
        design: Read the experiment off the table: its units, its start and any value typed from it.
        correlate: Estimate the correlations of random effects, where there are groups enough.
    """
    if data is None and hasattr(model, "model") and hasattr(model, "data"):
        model, data, as_given = model.model, model.data, True
    if not isinstance(model, Model) or data is None:
        saved = (
            " A saved fit is opened by load."
            if isinstance(model, str | Path) and data is None
            else ""
        )
        raise InputError(f"Give a model, from read_model or parse_model, and then the data.{saved}")
    if model.process_noise:
        raise ModelError(
            f"'{next(iter(model.process_noise))}' has process noise, and fitting such a model "
            "is not supported. Write '=' in place of '~' to fit it without, or use dbn."
        )
    given, design = read_data(data), design and not as_given
    matched, notes = list(model.observations), tuple[str, ...]()
    stated, rows, first = model, given, list[str]()
    if not as_given:
        matched, notes = agreement.matching_rows(model, given)
        model = agreement.with_table_labels(model, given)
        if first := agreement.condition_lines(model, given):
            model = model.with_lines(first[0])
    if len(strays := np.setdiff1d(given.variables, matched)):
        rows = given.without(variables=strays)
    rows = agreement.with_conditions(model, rows)
    if not rows.runs.values.any() and model.observations.keys().isdisjoint(rows.variables):
        raise DataError(f"Every value in {rows.name} is zero, so there is nothing to fit.")
    if not as_given:
        agreement.check_labels(model, rows, given)
        notes += agreement.check_design(model, rows)
    model, assumed, guesses, rows = complete(
        model, rows, evidence or Evidence(), design=design, correlate=correlate
    )
    predictions = [model.observations[name].prediction for name in rows.variables]
    sizes = rows.runs.values[rows.runs.values > 0]
    is_deep = takes_logarithm(model, predictions) or (sizes < DEPTH * sizes.max(initial=0)).any()
    accuracy = checked_accuracy(model, rtol, None, MOST_STEPS)
    problem = Problem(
        evaluator=Evaluator(Space(model, rows.runs), rows.runs),
        original=stated,
        assumed=(*first, *assumed),
        guesses=guesses,
        given=given,
        data=rows,
        used=given.table["variable"].isin(matched).to_numpy(),
        as_given=as_given,
        design=design,
        accuracy=accuracy._replace(is_deep=bool(is_deep) and not as_given),
        notes=notes,
    )
    _check_times(problem)
    if not as_given:
        _check_support(problem := _without_starts(problem))
    return problem


def on_other_rows(problem: Problem, data: Any, *, alone: bool = True) -> Problem:
    """The same model, assumed lines included, on other rows. See `Space.carry`.

    Args:
        alone: Score each row by itself, and not given the one before it.
    """
    model, other = problem.model, read_beside(data, problem.data)
    # Rows that name no group are taken to come from one that has not been seen.
    lacking = {e.label: "(new)" for e in problem.space.effects if e.label not in other.table}
    lacking.pop(SERIES, None)
    other = agreement.with_conditions(model, other)
    if not other.conditions and len(problem.data.conditions) == 1:
        lacking["condition"] = problem.data.conditions[0]
    other = Observations(other.table.assign(**lacking), other.units, name=other.name)
    if not set(other.variables) & set(model.observations):
        require_known(other.variables[0], model.observations, "fitted variable")
    agreement.check_labels(replace(model, facts=()), other, other)
    found = prepare(model, other, rtol=problem.rtol, as_given=True)
    is_linked = alone and found.evaluator.previous.max() >= 0
    evaluator = Evaluator(found.space, found.data.runs, alone=True) if is_linked else None
    return replace(found, evaluator=evaluator or found.evaluator)


def _refuse(problem: Problem, rows: Booleans, reason: str) -> None:
    if (found := np.flatnonzero(rows)).size:
        more = f" ({found.size - 1:,} more rows are like it.)" if found.size > 1 else ""
        raise DataError(f"{problem.describe_row(found[0])} cannot be used: {reason}{more}")


def _check_times(problem: Problem) -> None:
    times, start = problem.data.runs.times, problem.model.start_time
    _refuse(
        problem,
        times < start,
        f"it is before the start at t = {start:g}. "
        f"Add a line such as: start at t = {times.min():g}",
    )
    if problem.model.discrete:
        reason = f"this model moves in steps of 1 from t = {start:g}."
        _refuse(problem, ~is_whole_step(times, start), reason)


def _probes(space: Space, count: int) -> Floats:
    """The nominal values, and free points about them."""
    centre = np.clip(space.to_free(space.nominal), -1e300, 1e300)
    offsets = np.random.default_rng(0).standard_normal((count, len(space)))
    return np.asarray(centre + offsets * space.scales * np.linspace(0, 1, count)[:, None])


def _without_starts(problem: Problem) -> Problem:
    """Drop the rows that a fixed start was read from: they would pass for perfect fits."""
    model, runs = problem.model, problem.data.runs
    source = (runs.times == model.start_time) & (runs.censoring == EXACT)
    if not source.any() or not model.states or model.steady_start:
        return problem
    starts = problem.on_rows(source)
    probes = _probes(starts.space, 4)
    for effect in starts.space.effects:
        if effect.parameter not in model.dynamic_parameters:
            probes[:, effect.columns] = 0.0
    predicted = starts.predict(starts.space.to_values(probes))
    source[source] = np.isclose(predicted, runs.values[source], rtol=1e-9, atol=0).all(axis=0)
    if not source.any():
        return problem
    if source.all():
        raise DataError("The data hold nothing but the model's own starting values.")
    remark = (
        f"Left out of the likelihood, as the source of a fixed start: {source.sum():,} "
        f"{'value' if source.sum() == 1 else 'values'} of "
        f"{', '.join(problem.data.subset(source).variables)} at time {model.start_time:g}."
    )
    return replace(problem.on_rows(~source), remarks=(*problem.remarks, remark))


def _check_support(problem: Problem) -> None:
    model, space, runs = problem.model, problem.space, problem.data.runs
    y, exact = runs.values, runs.censoring == EXACT
    families = [model.observations[name].family for name in runs.variable.levels]
    advice = "Use normal or student noise, or remove the observe line for the default noise."
    for name in dict.fromkeys(families):
        own, support = np.equal(families, name)[runs.variable.codes], FAMILIES[name].support
        if support == "positive":
            _refuse(problem, own & (y <= 0), f"{name} noise needs positive values. {advice}")
            predicted = problem.predict(space.to_values(_probes(space, 32)))
            never = (predicted <= 0).any(axis=0) & ~(predicted > 0).any(axis=0)
            reason = f"the model predicts zero or less there, and {name} noise needs more."
            _refuse(problem, own & never & exact, f"{reason} {advice}")
        elif support != "real":
            _refuse(problem, own & (y < 0), f"{name} noise has no negative values. {advice}")
        if direction := FAMILIES[name].direction:
            turns = own & (runs.previous >= 0) & exact & (direction * (y - y[runs.previous]) < 0)
            side, what = ("below", "a total") if direction > 0 else ("above", "survivors")
            _refuse(problem, turns, f"it is {side} the one before, as {what} cannot be. {advice}")
        if support == "counts" and "whole" not in FAMILIES[name].options:
            broken = own & (sampling(model, runs)[0] == 1) & exact & (y != np.rint(y))
            _refuse(problem, broken, f"{name} noise needs whole numbers. {advice}")
