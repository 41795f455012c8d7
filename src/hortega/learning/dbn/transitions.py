"""The versions of a discrete model, and the noise that makes them account for the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Floats
from hortega.core.errors import AnalysisError, DataError, InputError, suggest
from hortega.core.names import unused_name
from hortega.data.observations import Observations
from hortega.model.functions import symbol
from hortega.model.model import Model
from hortega.model.noise import Noise
from hortega.prediction.draws import ModelDraws, log_mean, solve_rows
from hortega.prediction.sources import Request, stream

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

    def model_draws(self, request: Request) -> ModelDraws:
        """The versions in a random order, each about as often as another."""
        rng, count = stream(request.seed, "parameters"), request.draws
        picks = rng.permutation(max(count, self.count))[:count] % self.count
        model = self.model if self.errors is None else self.without_noise().model
        draws = ModelDraws(
            model=replace(model, random_effects=()),  # a network estimates no spread for them
            parameters={name: each[picks] for name, each in self.versions.items()},
            condition=request.condition,
        )
        return draws if self.errors is None else _ErrorBand(**vars(draws), plain=draws, source=self)

    @property
    def count(self) -> int:
        """How many versions there are."""
        return max(map(len, self.versions.values()), default=1)

    def error_at(self, times: Floats, condition: str | None, variable: str) -> Floats:
        """The error at the latest measured time up to each of `times`."""
        known = self.errors or {}
        errors = known.get((condition or next(iter(known))[0], variable))
        if errors is None:
            raise InputError(f"The error band of {variable} needs measurements of it.")
        latest = np.searchsorted(errors.index, times + 1e-9, side="right") - 1
        return np.asarray(errors.to_numpy()[np.maximum(latest, 0)], dtype=np.float64)

    def with_errors(self, data: Observations, seed: int) -> Transitions:
        """With the error band of Amato and Arnold: the gap between the mean and the data's mean."""
        means = data.averaged()
        runs, errors = means.runs, {}
        gaps = np.abs(
            self.without_noise()._paths(means, self.count, seed).mean(axis=0) - runs.values
        )
        for condition, run in runs.condition.items():
            for code in np.unique(runs.variable.codes[run]):
                rows = run[runs.variable.codes[run] == code]
                errors[condition, runs.variable.levels[code]] = pd.Series(
                    gaps[rows], runs.times[rows]
                )
        return replace(self, errors=errors)

    def with_process_noise(self, data: Observations, seed: int) -> Transitions:
        """With noise at each step whose accumulated variance matches the errors of the means."""
        means = data.averaged()
        sizes = {v: size for v, size in self._misfit(means, seed).items() if v in self.model.states}

        def scaled(factor: float) -> Transitions:
            model = self.model
            names = {state: unused_name(f"sd_{state}", self._names) for state in sizes}
            values = {names[state]: factor * size for state, size in sizes.items()}
            noise = {state: symbol(name) for state, name in names.items()}
            model = replace(model, parameters={**model.parameters, **values}, process_noise=noise)
            return replace(self, model=model)

        # Under slight noise every model is linear, so the variance scales with the noise's own.
        slight = 1e-4
        variances = scaled(slight)._paths(means, PATHS, seed).var(axis=0)
        ratios = [
            variances[rows] / sizes[v] ** 2
            for v, rows in means.runs.variable.items()
            if sizes.get(v)
        ]
        growth = np.concatenate([[], *ratios])
        return scaled(slight / float(np.sqrt(growth.mean()))) if growth.any() else self

    def with_measurement_noise(self, data: Observations, seed: int) -> Transitions:
        """With the likeliest normal noise for each measured variable that has no observe line."""
        model, runs, sizes = self.model, data.runs, self._misfit(data, seed)
        parameters, observations = dict(model.parameters), dict(model.observations)
        misses = runs.values - self._paths(data, PATHS // 4, seed)
        for variable, rows in runs.variable.items():
            if variable in observations:
                continue
            gaps = misses[:, rows]
            sds = NOISE_SHARES * (sizes[variable] or 1e-9)
            with np.errstate(over="ignore"):
                scores = [(log_mean(-0.5 * (gaps / sd) ** 2) - np.log(sd)).sum() for sd in sds]
            name = unused_name(f"sigma_{variable}", self._names)
            parameters[name] = float(sds[np.argmax(scores)])
            observations[variable] = Noise("normal", symbol(variable), symbol(name))
        return replace(self, model=replace(model, parameters=parameters, observations=observations))

    @property
    def _names(self) -> set[str]:
        model = self.model
        return {*model.states, *model.observations, *model.expressions, *model.parameters}

    def without_noise(self) -> Transitions:
        """The same transitions, with every path at its mean."""
        return replace(self, model=replace(self.model, process_noise={}), errors=None)

    def _paths(self, data: Observations, count: int, seed: int) -> Floats:
        """The curve at each row of the data, (path, row)."""
        known = [*self.model.states, *self.model.observations, *self.model.expressions]
        for name in data.variables:
            if name not in known:
                raise DataError(f"The network has nothing called '{name}'.{suggest(name, known)}")
        found = np.empty((count, len(data)))
        for _, _, rows, given in solve_rows(self.model_draws, data, "curve", count, seed):
            found[:, rows] = given["prediction"]
        return found

    def _misfit(self, data: Observations, seed: int) -> dict[str, float]:
        """For each variable, the root mean square error of the median path."""
        paths, sizes = self.without_noise()._paths(data, min(self.count, PATHS), seed), {}
        for variable, rows in data.runs.variable.items():
            if np.isnan(paths[:, rows]).mean(axis=0).max() > 0.5:
                raise AnalysisError(f"{variable} grows without bound within the span of the data.")
            misses = data.runs.values[rows] - np.nanmedian(paths[:, rows], axis=0)
            sizes[variable] = float(np.sqrt(np.mean(misses**2)))
        return sizes


@dataclass(frozen=True, kw_only=True, eq=False)
class _ErrorBand(ModelDraws):
    """Paths whose spread is the error band of `source`, in place of that between its versions."""

    plain: ModelDraws
    source: Transitions

    def solve(self, request: Request) -> dict[str, dict[str, Any]]:
        if request.kind == "curve":
            request = replace(request, variables=request.variables or self.model.states)
        solved, rng = super().solve(request), stream(request.seed, "process")
        sds = {name: self.source.error_at(request.times, self.condition, name) for name in solved}
        # Only the spread without any intervention is taken out, so that a prior in one still shows.
        plain = solved if self.model is self.plain.model else self.plain.solve(request)
        for name, given in solved.items():
            usual = plain[name]["prediction"]
            scatter = sds[name] * rng.standard_normal(usual.shape)
            given["prediction"] = given["prediction"] - usual + usual.mean(axis=0) + scatter
        return solved
