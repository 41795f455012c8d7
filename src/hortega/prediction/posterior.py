"""Paths from the posterior of a fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sympy import Expr

from hortega.core.arrays import Floats
from hortega.core.errors import InputError, require_known
from hortega.core.workers import Workers
from hortega.engine.solver import Solver
from hortega.inference.fit import Fit
from hortega.model.algebra import constant
from hortega.model.functions import symbol
from hortega.model.model import Model
from hortega.prediction.sources import Forecaster, Paths, Request

MOST_NUMBERS = 250_000_000  # which is 2 GB


def as_forecaster(source: Any) -> Forecaster:
    """The source behind the interface that `forecast` uses, or an error that says what to pass."""
    if isinstance(source, Fit):
        return PosteriorPaths(source)
    if not isinstance(source, Forecaster):
        raise InputError(
            "A forecast needs a fit, a DBN, a discovery or a comparison, not "
            f"{type(source).__name__}. Use calibrate to fit a model, or simulate for its curve."
        )
    return source


def caveats_of(source: Any, request: Request) -> list[str]:
    """The warnings that a source attaches to a forecast, if it has a `caveats` method."""
    forecaster = as_forecaster(source)
    return list(forecaster.caveats(request)) if hasattr(forecaster, "caveats") else []


def steps_in_time(source: Any) -> bool:
    """Whether a source is defined only at whole steps of time."""
    model = getattr(source, "model", None)
    return bool(getattr(source, "discrete", getattr(model, "discrete", False)))


@dataclass(frozen=True)
class PosteriorPaths:
    """A fit as a source of forecasts."""

    fit: Fit

    def sample_paths(self, request: Request) -> Paths:
        """Solve the model for draws from the posterior, and measure the curves if asked to."""
        request = self.settled(request)
        problem = self.fit.problem
        # Separate streams keep the draws paired, whatever else a request changes.
        _, groups, extra, noise = np.random.default_rng(request.seed).spawn(4)
        fresh = groups if request.kind == "new_study" else None
        values = self.values(request)
        parameters = problem.space.parameters(values, request.condition, request.group, fresh)
        model = problem.model.under(request.condition)
        if request.intervention is not None:
            model, parameters = _intervene(model, parameters, request, extra)
        usual = [*model.observations, *(model.states if request.kind == "curve" else ())]
        wanted = {name: _needs(model, name, request.kind) for name in request.variables or usual}
        if (count := request.draws * len(request.times) * len(wanted)) > MOST_NUMBERS:
            raise InputError(
                f"The forecast would hold {count:,} numbers, over the limit of {MOST_NUMBERS:,}. "
                "Ask for fewer draws, times or variables."
            )
        solved = solve_arguments(model, wanted, parameters, request.times, request.workers)
        shape = request.draws, len(request.times)
        for given in solved.values():
            given["prediction"] = np.broadcast_to(given["prediction"], shape)
        if request.kind == "curve":
            return {name: given["prediction"] for name, given in solved.items()}
        if not request.smooth:
            return {name: problem.measure(name, given, noise) for name, given in solved.items()}
        return {name: self._measured_alike(name, x, request.seed) for name, x in solved.items()}

    def values(self, request: Request) -> Floats:
        """The draws from the posterior behind a request's paths, (sample, parameter)."""
        return self.fit.sample(request.draws, np.random.default_rng(request.seed).spawn(1)[0])

    def _measured_alike(self, name: str, given: dict[str, Any], seed: int) -> Floats:
        whole = dict(zip(given, np.broadcast_arrays(*given.values()), strict=True))
        times = range(whole["prediction"].shape[1])
        columns = ({key: x[:, time] for key, x in whole.items()} for time in times)
        measure = self.fit.problem.measure
        return np.column_stack([measure(name, x, np.random.default_rng(seed)) for x in columns])

    def settled(self, request: Request) -> Request:
        """The request with its condition filled in, where only one can be meant."""
        model, table = self.fit.model, self.fit.data.table
        if request.times[0] < model.start_time:
            raise InputError(
                f"Time {request.times[0]:g} is before the start at t = {model.start_time:g}."
            )
        if request.condition is not None or "condition" not in table:
            return request
        for effect in self.fit.problem.space.effects:
            named = request.group
            name = named.get(effect.label) if isinstance(named, dict) else named
            if str(name) in effect.groups:
                table = table[table[effect.label] == str(name)]
        conditions = list(table["condition"].unique())
        if len(conditions) > 1 and not model.differing:
            # The conditions that the model does not name follow its plain lines, as controls do.
            conditions = [name for name in conditions if name not in model.conditions][:1]
        if len(conditions) != 1:
            listed = ", ".join(self.fit.data.conditions[:12])
            raise InputError(f"The conditions follow different curves. Choose one: {listed}.")
        return replace(request, condition=conditions[0])

    def caveats(self, request: Request) -> list[str]:
        """What the reader of this forecast should know of the fit behind it."""
        notes = []
        if not self.fit.converged:
            notes.append("The fit has not converged, so this forecast cannot be trusted.")
        labels = {effect.label for effect in self.fit.model.random_effects}
        named = len(request.group) if isinstance(request.group, dict) else request.group is not None
        if request.kind == "new_study" and len(labels) <= named:
            cause = "Every group is named" if labels else "Nothing in the fit varies by group"
            notes.append(f"{cause}, so the band holds no differences between studies, only noise.")
        return notes


def solve_arguments(
    model: Model,
    wanted: dict[str, dict[str, Expr]],
    parameters: dict[str, Floats],
    times: Floats,
    workers: Workers = 1,
) -> dict[str, dict[str, Any]]:
    """Each variable's expressions, as numbers or as arrays that broadcast to (sample, time)."""
    moving = {name for event in model.events for name in event.assignments}
    known: dict[Expr, Any] = {}
    for expression in (x for part in wanted.values() for x in part.values()):
        if (number := constant(expression)) is not None:
            known[expression] = number
        elif expression.is_Symbol and expression.name in parameters.keys() - moving:
            known[expression] = parameters[expression.name][:, None]
        else:
            known[expression] = None
    if outputs := [expression for expression, value in known.items() if value is None]:
        values = _as_far_as_possible(Solver(model, outputs), times, parameters, workers)
        known.update(zip(outputs, values, strict=True))
    return {name: {key: known[x] for key, x in part.items()} for name, part in wanted.items()}


def _as_far_as_possible(
    solver: Solver, times: Floats, parameters: dict[str, Floats], workers: Workers
) -> Floats:
    """Outputs (output, sample, time), in which a draw that fails late keeps its earlier values.

    Without them the early bands would lack just the draws that grow fastest.
    """
    solution = solver.solve(times, parameters, workers=workers)
    values, rows, places = solution.values, np.flatnonzero(solution.failed), np.arange(len(times))
    reached, missed = np.full(len(rows), -1), np.full(len(rows), len(times) - 1)
    while parameters and (going := missed - reached > 1).any():
        rows, reached, missed = rows[going], reached[going], missed[going]
        last = (reached + missed)[:, None] // 2
        own = {name: x[rows] for name, x in parameters.items()}
        again = solver.solve(times[np.minimum(places, last)], own, workers=workers)
        solved = ~again.failed
        values[:, rows[solved]] = np.where(places <= last, again.values, np.nan)[:, solved]
        reached, missed = (
            np.where(solved, last[:, 0], reached),
            np.where(solved, missed, last[:, 0]),
        )
    return values


def _needs(model: Model, name: str, kind: str) -> dict[str, Expr]:
    """The expressions behind a variable's curve or, for another kind, behind its measurements."""
    if name in model.observations:
        noise = model.observations[name]
        return {"prediction": noise.prediction} if kind == "curve" else noise.arguments
    known = [*model.observations, *model.states, *model.expressions, *model.parameters]
    require_known(name, dict.fromkeys(known), "variable")
    if kind != "curve":
        raise InputError(f"'{name}' has no observe line, so only its curve can be forecast.")
    return {"prediction": symbol(name)}


def _intervene(
    model: Model, parameters: dict[str, Floats], request: Request, rng: np.random.Generator
) -> tuple[Model, dict[str, Floats]]:
    """The model with the added lines. A value there replaces the draws, and a prior is drawn."""
    # With every value nudged, a line that sets a parameter to its nominal value still shows.
    marked = dict(model.parameters) | {
        name: float(np.nextafter(model.parameters[name], np.inf)) for name in parameters
    }
    plain = replace(
        model, parameters=marked, priors={}, conditions={}, differing=(), random_effects=()
    )
    changed = plain.with_lines(str(request.intervention))
    if changed.conditions or changed.random_effects or changed.differing:
        raise InputError(
            "An intervention cannot name conditions or groups. Write it without them, and choose "
            "where it acts with condition= or group=."
        )
    if changed.observations != plain.observations:
        raise InputError("An intervention cannot change an observe line.")
    kept = {k: x for k, x in parameters.items() if changed.parameters.get(k) == marked[k]}
    drawn = {k: prior.quantile(rng.random(request.draws)) for k, prior in changed.priors.items()}
    return changed, kept | drawn
