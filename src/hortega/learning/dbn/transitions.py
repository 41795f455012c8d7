"""Paths through a discrete model, and the noise that makes them account for the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from sympy import Expr

from hortega.core.arrays import Floats
from hortega.core.errors import AnalysisError, DataError, InputError, require_known, suggest
from hortega.core.names import unused_name
from hortega.data.observations import Observations
from hortega.engine.solver import Solver
from hortega.model.functions import symbol
from hortega.model.model import Model
from hortega.model.noise import FAMILIES, Arguments, Noise

PATHS = 2000
# Measurement noise is sought among these shares of the error of the median path. It is never
# smaller, because a density is averaged over paths, each of which it must spread.
NOISE_SHARES = np.geomspace(0.1, 1.5, 15)


@dataclass(frozen=True, eq=False)
class Transitions:
    """A discrete model, of which each path may follow another version.

    Attributes:
        versions: For some parameters, their value in each version.
        errors: If set, paths follow the mean, and scatter about it by the latest of these errors,
            which are given by time for each condition and variable.
    """

    model: Model
    versions: Mapping[str, Floats] = field(default_factory=dict)
    errors: Mapping[tuple[str | None, str], pd.Series[float]] | None = None

    def solve(
        self,
        outputs: Sequence[Expr],
        times: Floats,
        condition: str | None,
        count: int,
        rng: np.random.Generator,
    ) -> Floats:
        """Random paths (output, path, time). Between two steps, a path is a straight line."""
        model = self.model.under(condition)
        offsets = times - model.start_time
        if offsets.min() < 0:
            raise InputError(f"The network starts at time {model.start_time:g}, not earlier.")
        below, above = np.floor(offsets + 1e-9), np.ceil(offsets - 1e-9)
        steps, places = np.unique([below, above], return_inverse=True)
        picks = rng.permutation(max(count, *map(len, self.versions.values()), 1))[:count]
        values = {name: each[picks % len(each)] for name, each in self.versions.items()}
        if not values and model.parameters:
            values = {name: np.full(count, x) for name, x in list(model.parameters.items())[:1]}
        # Without parameters, only a start can tell the solver how many paths are wanted.
        if not values:
            model = replace(model, parameters={(name := unused_name("path", model.states)): 0.0})
            values = {name: np.zeros(count)}
        noise = rng if self.errors is None else None
        paths = Solver(model, outputs).solve(model.start_time + steps, values, rng=noise).values
        first, second = (paths[:, :, place] for place in places.reshape(2, -1))
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray(first + (offsets - below) * (second - first))

    def curves(
        self,
        variables: Sequence[str],
        times: Floats,
        condition: str | None,
        count: int,
        rng: np.random.Generator,
    ) -> dict[str, dict[str, Floats]]:
        """For each variable its paths, as "prediction", with the arguments of its noise if any."""
        model = self.model
        wanted: dict[tuple[str, str], Expr] = {}
        for variable in variables:
            require_known(variable, self.variables, "variable")
            noise = model.observations.get(variable)
            given = noise.arguments if noise else {"prediction": symbol(variable)}
            wanted |= {(variable, key): expression for key, expression in given.items()}
        paths = self.solve(list(wanted.values()), times, condition, count, rng)
        found: dict[str, dict[str, Floats]] = {variable: {} for variable in variables}
        for (variable, key), values in zip(wanted, paths, strict=True):
            if key == "prediction" and self.errors is not None:
                sds = self.error_at(times, condition, variable)
                values = values.mean(axis=0) + sds * rng.standard_normal(values.shape)
            found[variable][key] = values
        return found

    @property
    def variables(self) -> list[str]:
        """Everything that has a path."""
        return list({**self.model.equations, **self.model.observations, **self.model.expressions})

    def error_at(self, times: Floats, condition: str | None, variable: str) -> Floats:
        """The error at the latest measured time up to each of `times`."""
        known = self.errors or {}
        errors = known.get((condition or next(iter(known))[0], variable))
        if errors is None:
            raise InputError(f"The error band of {variable} needs measurements of it.")
        latest = np.searchsorted(errors.index, times + 1e-9, side="right") - 1
        return np.asarray(errors.to_numpy()[np.maximum(latest, 0)], dtype=np.float64)

    def at_rows(
        self, data: Observations, rng: np.random.Generator, count: int = PATHS
    ) -> Sequence[tuple[str, np.ndarray, Arguments]]:
        """For each variable and condition: its rows of the table, and (path, row) arguments."""
        table, found = data.table.reset_index(drop=True), []
        for variable in data.variables:
            if variable not in self.variables:
                hint = suggest(variable, self.variables)
                raise DataError(f"The network has nothing called '{variable}'.{hint}")
        for condition in data.conditions or [None]:
            rows = table if condition is None else table[table["condition"] == condition]
            times, places = np.unique(rows["time"], return_inverse=True)
            curves = self.curves(list(rows["variable"].unique()), times, condition, count, rng)
            for variable, given in curves.items():
                own = (rows["variable"] == variable).to_numpy()
                arguments = {key: values[:, places[own]] for key, values in given.items()}
                found.append((variable, rows.index[own].to_numpy(), arguments))
        return found

    def log_predictive(self, data: Observations, rng: np.random.Generator) -> Floats:
        """The log density of each row's value, averaged over paths."""
        table, densities = data.table, np.empty(len(data))
        values = table["value"].to_numpy()
        sides = table["censoring"].to_numpy() if "censoring" in table else np.full(len(data), "")
        for variable, rows, given in self.at_rows(data, rng):
            family = FAMILIES[self.noise_of(variable).family]
            with np.errstate(all="ignore"):
                each = family.log_density(values[rows], given)
                for side in {"left", "right"} & set(sides[rows]):
                    tail = family.log_tail(values[rows], given, upper=side == "right")
                    each = np.where(sides[rows] == side, tail, each)
            densities[rows] = _log_mean(each)
        return densities

    def noise_of(self, variable: str) -> Noise:
        """How measurements of a variable scatter."""
        if variable not in self.model.observations:
            raise InputError(
                f"The network does not know how measurements of {variable} scatter. "
                "Give `dbn` the data, or give the model an observe line."
            )
        return self.model.observations[variable]

    def with_errors(self, data: Observations, rng: np.random.Generator) -> Transitions:
        """With the error band of Amato and Arnold: the gap between the mean and the data's mean."""
        means, errors = data.averaged(), {}
        count = max(map(len, self.versions.values()), default=1)
        table = means.table
        for variable, rows, given in self.without_noise().at_rows(means, rng, count):
            own = table.iloc[rows]
            gaps = np.abs(given["prediction"].mean(axis=0) - own["value"].to_numpy())
            condition = own["condition"].iloc[0] if "condition" in own else None
            errors[condition, variable] = pd.Series(gaps, own["time"].to_numpy())
        return replace(self, errors=errors)

    def with_process_noise(self, data: Observations, rng: np.random.Generator) -> Transitions:
        """With noise at each step whose accumulated variance matches the errors of the means."""
        means = data.averaged()
        sizes = {v: size for v, size in self._misfit(means, rng).items() if v in self.model.states}

        def scaled(factor: float) -> Transitions:
            model = self.model
            names = {state: unused_name(f"sd_{state}", self._names) for state in sizes}
            values = {names[state]: factor * size for state, size in sizes.items()}
            noise = {state: symbol(name) for state, name in names.items()}
            model = replace(model, parameters={**model.parameters, **values}, process_noise=noise)
            return replace(self, model=model)

        # Under slight noise every model is linear, so the variance scales with the noise's own.
        slight = 1e-4
        ratios = [
            given["prediction"].var(axis=0) / sizes[variable] ** 2
            for variable, _, given in scaled(slight).at_rows(means, rng)
            if sizes.get(variable)
        ]
        growth = np.concatenate([[], *ratios])
        return scaled(slight / float(np.sqrt(growth.mean()))) if growth.any() else self

    def with_measurement_noise(self, data: Observations, rng: np.random.Generator) -> Transitions:
        """With the likeliest normal noise for each measured variable that has no observe line."""
        model, values = self.model, data.table["value"].to_numpy()
        parameters, observations = dict(model.parameters), dict(model.observations)
        found = self.at_rows(data, rng, PATHS // 4)
        for variable, size in self._misfit(data, rng).items():
            if variable in observations:
                continue
            gaps = np.hstack(
                [values[rows] - g["prediction"] for v, rows, g in found if v == variable]
            )
            sds = NOISE_SHARES * (size or 1e-9)
            with np.errstate(over="ignore"):
                scores = [(_log_mean(-0.5 * (gaps / sd) ** 2) - np.log(sd)).sum() for sd in sds]
            name = unused_name(f"sigma_{variable}", self._names)
            parameters[name] = float(sds[np.argmax(scores)])
            observations[variable] = Noise("normal", symbol(variable), symbol(name))
        return replace(self, model=replace(model, parameters=parameters, observations=observations))

    @property
    def _names(self) -> set[str]:
        return {*self.variables, *self.model.parameters}

    def without_noise(self) -> Transitions:
        """The same transitions, with every path at its mean."""
        return replace(self, model=replace(self.model, process_noise={}), errors=None)

    def _misfit(self, data: Observations, rng: np.random.Generator) -> dict[str, float]:
        """For each variable, the root mean square error of the median path."""
        values, squares = data.table["value"].to_numpy(), np.empty(len(data))
        count = min(max(map(len, self.versions.values()), default=1), PATHS)
        for variable, rows, given in self.without_noise().at_rows(data, rng, count):
            if np.isnan(given["prediction"]).mean(axis=0).max() > 0.5:
                raise AnalysisError(f"{variable} grows without bound within the span of the data.")
            squares[rows] = (values[rows] - np.nanmedian(given["prediction"], axis=0)) ** 2
        names = data.table["variable"].to_numpy()
        return {v: float(np.sqrt(squares[names == v].mean())) for v in data.variables}


def _log_mean(logs: Floats) -> Floats:
    """The log of the mean over paths of exp(logs). A failed path explains nothing."""
    total = np.logaddexp.reduce(np.where(np.isnan(logs), -np.inf, logs), axis=0)
    return np.asarray(total - np.log(len(logs)))
