"""From a model with draws of its parameters to paths and scores, for every kind of result."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sympy import Expr

from hortega.core import triangular
from hortega.core.arrays import Floats, Integers
from hortega.core.errors import InputError, require_known
from hortega.data.units import read_beside
from hortega.likelihood.effects import Effect, Level, correlation_names, is_positive
from hortega.model.functions import symbol
from hortega.model.model import Model
from hortega.model.noise import FAMILIES, Arguments, Family
from hortega.prediction.solving import solve_expressions
from hortega.prediction.sources import DRAWS, Candidate, Paths, Request, requests_for, stream

if TYPE_CHECKING:
    from hortega.data.observations import Observations

MOST_NUMBERS = 250_000_000  # which is 2 GB


def _single_values(_variable: str, given: Arguments) -> Arguments:
    return given


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelDraws:
    """One run of a model, with equally likely draws of its parameters.

    Models that differ in their terms are one model with every term, which some draws set to zero.

    Attributes:
        model: Its `observe` lines are the noise, and its random effects are the groups.
        parameters: A value for each draw. The others keep their nominal values.
        known_labels: The labels whose group is one of the data. Under others it is the typical one.
        ranges: For some variables, the least and the greatest value that they can take.
        like_rows: Makes a variable's noise that of its rows, where those are means.
        accuracy: Options of the solver.
    """

    model: Model
    parameters: Mapping[str, Floats]
    condition: str | None = None
    known_labels: tuple[str, ...] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    like_rows: Callable[[str, Arguments], Arguments] = _single_values
    accuracy: Mapping[str, Any] = field(default_factory=dict)

    def in_new_groups(self, count: int, rng: np.random.Generator) -> Self:
        """With each of the draws in a group of its own, under every label that is not known."""
        model, parameters = self.model, dict(self.parameters)
        nominal = model.under(self.condition).parameters
        for label in dict.fromkeys(effect.label for effect in model.random_effects):
            if label in self.known_labels:
                continue
            level, names = _level(model, label)
            rows = np.array([np.broadcast_to(parameters.get(k, nominal[k]), count) for k in names])
            normals = rng.standard_normal((len(level.effects), 1, count))
            deviations = triangular.multiply(level.root(rows), normals)[:, 0]
            for effect, deviation in zip(level.effects, deviations, strict=True):
                if (name := effect.parameter) in nominal:
                    typical = np.asarray(parameters.get(name, nominal[name]))
                    parameters[name] = effect.apply(typical, deviation)
        return replace(self, parameters=parameters)

    def with_lines(self, text: str, count: int, rng: np.random.Generator) -> Self:
        """Under an intervention. A value in it replaces the draws, and a prior is drawn."""
        model = self.model.under(self.condition)
        # With every value nudged, a line that sets a parameter to its nominal value still shows.
        marked = dict(model.parameters) | {
            name: float(np.nextafter(model.parameters[name], np.inf)) for name in self.parameters
        }
        plain = replace(model.ungrouped(), parameters=marked, priors={})
        changed = plain.with_lines(text)
        if changed != changed.ungrouped():
            raise InputError(
                "An intervention cannot name conditions or groups. Write it without them, and "
                "choose where it acts with condition= or group=."
            )
        if changed.observations != plain.observations:
            raise InputError("An intervention cannot change an observe line.")
        kept = {k: x for k, x in self.parameters.items() if changed.parameters.get(k) == marked[k]}
        drawn = {k: prior.quantile(rng.random(count)) for k, prior in changed.priors.items()}
        return replace(self, model=changed, parameters=kept | drawn)

    def solve(self, request: Request) -> dict[str, dict[str, Any]]:
        """Each variable's "prediction" (sample, time) and, unless a curve is asked, its noise."""
        model, curve = self.model.under(self.condition), request.kind == "curve"
        if request.times[0] < model.start_time:
            raise InputError(
                f"Time {request.times[0]:g} is before the start: the model starts at time "
                f"{model.start_time:g}."
            )
        usual = [*model.observations, *(model.states if curve or not model.observations else ())]
        wanted = {name: _needs(model, name, curve) for name in request.variables or usual}
        shape = request.draws, len(request.times)
        if (count := math.prod(shape) * len(wanted)) > MOST_NUMBERS:
            raise InputError(
                f"The forecast would hold {count:,} numbers, over the limit of {MOST_NUMBERS:,}. "
                "Ask for fewer draws, times or variables."
            )
        expressions = [x for part in wanted.values() for x in part.values()]
        known = solve_expressions(model, expressions, self.parameters, request, **self.accuracy)
        return {
            name: {key: known[x] for key, x in part.items()}
            | {"prediction": np.broadcast_to(known[part["prediction"]], shape)}
            for name, part in wanted.items()
        }

    def family(self, variable: str) -> Family:
        """How measurements of a variable scatter."""
        return FAMILIES[self.model.observations[variable].family]

    def measure(self, variable: str, given: Arguments, rng: np.random.Generator) -> Floats:
        """Measurements of a variable, given what `solve` found for it."""
        with np.errstate(all="ignore"):
            values = self.family(variable).draw(self.like_rows(variable, given), rng)
        return self.within_range(variable, np.asarray(values, dtype=float))

    def within_range(self, variable: str, values: Floats) -> Floats:
        """Values of a variable, with any that it cannot take at the nearest that it can."""
        low, high = self.ranges.get(variable, (-math.inf, math.inf))
        if variable in self.model.observations:
            high = min(high, self.model.observations[variable].upper)
        # A draw that has run away stays a failure.
        return values if -low == high == math.inf else values.clip(low, high) + 0 * values


DrawsFor = Callable[[Request], ModelDraws]


class ModelForecaster(Candidate):
    """A forecaster that gives a model with draws, and leaves all that follows to this class."""

    seed: int | None = None

    @abstractmethod
    def model_draws(self, request: Request) -> ModelDraws:
        """`request.draws` draws for its condition and group, from its "parameters" stream.

        They must not depend on anything else in the request, so that forecasts pair.
        """

    def sample_paths(self, request: Request) -> Paths:
        """Solve the model for each draw, and measure the curves if asked to."""
        request = self.settled(request)
        draws, solved = _solved(self.model_draws, request)
        if request.kind == "curve":
            return {name: draws.within_range(name, x["prediction"]) for name, x in solved.items()}
        if not request.smooth:
            rng = stream(request.seed, "noise")
            return {name: draws.measure(name, given, rng) for name, given in solved.items()}
        return {name: _measured_alike(draws, name, x, request.seed) for name, x in solved.items()}

    def log_predictive(self, data: Observations) -> Floats:
        """The log density of each row in a new study, or the log probability of a censored one."""
        data = read_beside(data, self.data)
        runs, found = data.runs, np.empty(len(data))
        solved = solve_rows(self.model_draws, data, "new_study", DRAWS, self.seed or 0)
        for draws, variable, rows, given in solved:
            family, values = draws.family(variable), runs.values[rows]
            noise = draws.model.observations[variable]
            sides, logs = noise.sides(values, runs.censoring[rows]), np.full(len(rows), np.nan)
            with np.errstate(all="ignore"):
                for side in np.unique(sides):
                    logs = np.where(sides == side, family.log_likelihood(values, given, side), logs)
            found[rows] = log_mean(logs)
        return found


def solve_rows(
    source: DrawsFor, data: Observations, kind: str, count: int, seed: int
) -> Iterator[tuple[ModelDraws, str, Integers, Arguments]]:
    """For each run and variable: the draws, its name, its rows and their (sample, row) arrays."""
    for request, variables in requests_for(data.runs, kind, count, seed):
        draws, solved = _solved(source, replace(request, variables=tuple(variables)))
        for name, (rows, places) in variables.items():
            whole = _broadcast(solved[name])
            yield draws, name, rows, {key: x[:, places] for key, x in whole.items()}


def _solved(source: DrawsFor, request: Request) -> tuple[ModelDraws, dict[str, dict[str, Any]]]:
    draws, count = source(request), request.draws
    if request.kind == "new_study":
        draws = draws.in_new_groups(count, stream(request.seed, "groups"))
    if request.intervention is not None:
        draws = draws.with_lines(request.intervention, count, stream(request.seed, "intervention"))
    return draws, draws.solve(request)


def log_mean(logs: Floats) -> Floats:
    """The log of the mean over draws of exp(logs). A draw that failed explains nothing."""
    logs = np.where(np.isnan(logs), -np.inf, logs)
    top = np.nan_to_num(logs.max(axis=0))
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(top + np.log(np.exp(logs - top).mean(axis=0)))


def _level(model: Model, label: str) -> tuple[Level, list[str]]:
    """A label's effects without any group of the data, and the parameters of their scatter."""
    own = [effect for effect in model.random_effects if effect.label == label]
    linked = {k: x for k, x in correlation_names(model, label).items() if x in model.parameters}
    names, homes = [*(effect.spread for effect in own), *linked.values()], np.empty(0, np.int64)
    effects = tuple(
        Effect(
            effect.parameter, label, (), slice(0), is_positive(model, effect.parameter), homes, i
        )
        for i, effect in enumerate(own)
    )
    return Level(effects, {pair: names.index(name) for pair, name in linked.items()}), names


def _needs(model: Model, name: str, curve: bool) -> dict[str, Expr]:
    """The expressions behind a variable's curve, or behind its measurements."""
    if name in model.observations:
        noise = model.observations[name]
        return {"prediction": noise.prediction} if curve else noise.arguments
    known = [*model.observations, *model.states, *model.expressions, *model.parameters]
    require_known(name, dict.fromkeys(known), "variable")
    if not curve:
        raise InputError(f"'{name}' has no observe line, so only its curve can be forecast.")
    return {"prediction": symbol(name)}


def _broadcast(given: Arguments) -> dict[str, Floats]:
    return dict(zip(given, np.broadcast_arrays(*given.values()), strict=True))


def _measured_alike(draws: ModelDraws, name: str, given: Arguments, seed: int) -> Floats:
    """Measurements in which one draw of the noise serves all times."""
    whole = _broadcast(given)
    times = range(whole["prediction"].shape[1])
    columns = ({key: x[:, time] for key, x in whole.items()} for time in times)
    return np.column_stack([draws.measure(name, x, np.random.default_rng(seed)) for x in columns])
