"""The measurements as the search sees them: free of units, and on a scale of even noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hortega.core.arrays import Booleans, Floats
from hortega.core.errors import DataError
from hortega.data.runs import Runs, crossed
from hortega.learning.trajectories import trajectories

LEAST_TIMES = 3
MOST_STARTS = 1200


def flatten(values: Floats, knee: Floats | float) -> Floats:
    """Values on the scale on which their noise is even. Its slope is 1 at a value of 1."""
    return np.asarray(np.arcsinh(values / knee) * np.hypot(1, knee))


def flatness(values: Floats, knee: Floats | float) -> Floats:
    """The slope of `flatten`."""
    return np.asarray(np.sqrt((1 + knee**2) / (values**2 + knee**2)))


@dataclass(frozen=True)
class ScaledRuns:
    """Nondimensional `runs`: time goes from 0 to 1, and each variable has root mean square 1."""

    runs: Runs
    origin: float
    span: float
    units: Floats

    @classmethod
    def of(cls, runs: Runs) -> ScaledRuns:
        variable, names, count = runs.variable.codes, runs.variable.levels, len(runs.run.levels)
        if count * len(names) > MOST_STARTS:
            raise DataError(
                f"{count:,} conditions of {len(names)} variables have more starts than the "
                f"{MOST_STARTS:,} that discovery can estimate. Use fewer conditions."
            )
        moments, begun = (
            np.bincount(variable[crossed(variable, factor.codes).firsts])
            for factor in (runs.moment, runs.run)
        )
        for name, times in zip(names, moments - begun + 1, strict=True):
            if times < LEAST_TIMES:
                raise DataError(
                    f"Discovery needs each variable at {LEAST_TIMES} or more times within a "
                    f"condition, and {name} has {times}."
                )
        largest = np.array([np.abs(runs.values[rows]).max() or 1.0 for rows in runs.variable.rows])
        squares = np.bincount(variable, (runs.values / largest[variable]) ** 2)
        units = largest * np.sqrt(np.where(squares > 0, squares / np.bincount(variable), 1.0))
        origin, span = float(runs.times.min()), float(np.ptp(runs.times))
        times, values = (runs.times - origin) / span, runs.values / units[variable]
        return cls(replace(runs, times=times, values=values), origin, span, units)

    @property
    def variables(self) -> tuple[str, ...]:
        return self.runs.variable.levels

    @property
    def conditions(self) -> tuple[str | None, ...]:
        """The condition of each run."""
        return self.runs.condition.levels

    @cached_property
    def values(self) -> list[Floats]:
        """All the values of each variable."""
        return [self.runs.values[rows] for rows in self.runs.variable.rows]

    def clock(self, time: Any) -> Any:
        """A scaled time in the user's units."""
        return self.origin + self.span * time

    @cached_property
    def curves(self) -> list[tuple[Floats, Floats]]:
        """Each run's times and mean values (time, variable), with gaps joined by lines."""
        typical, curves = [own.mean() for own in self.values], []
        for run in trajectories(self.runs):
            means = np.tile(typical, (len(run.times), 1))
            for index in np.flatnonzero(~np.isnan(run.values).all(axis=0)).tolist():
                means[:, index] = np.interp(run.times, *run.of(index))
            curves.append((run.times, means))
        return curves

    @cached_property
    def onsets(self) -> Floats:
        """When each run was first measured."""
        return np.array([times[0] for times, _ in self.curves])

    @cached_property
    def positive(self) -> Booleans:
        """The variables that are below zero by no more than noise would explain."""
        return np.array([(np.minimum(own, 0) ** 2).mean() < 0.03 for own in self.values])

    @cached_property
    def lowest(self) -> Floats:
        """The least value of each variable."""
        return np.array([own.min() for own in self.values])

    @cached_property
    def largest(self) -> Floats:
        """The greatest size of each variable, and at least its typical size."""
        sizes = np.abs(np.vstack([means for _, means in self.curves]))
        return np.asarray(sizes.max(axis=0, initial=1.0))

    @cached_property
    def growth(self) -> Floats:
        """By what factor each variable would grow over the span, at its pace in the later half."""
        rates = [np.zeros(len(self.variables))]
        for times, means in self.curves:
            if (middle := (len(times) - 1) // 2) < len(times) - 1:
                first, last = np.abs(means[[middle, -1]]) + 1e-3
                rates.append(np.log(last / first) / (times[-1] - times[middle]))
        return np.asarray(np.exp(np.minimum(np.max(rates, axis=0), 50.0)))

    @cached_property
    def rates(self) -> Floats:
        """How fast each variable typically changes, looking past the noise of a dense series."""
        slopes = []
        for times, means in self.curves:
            if len(times) > 1:
                lag = max(1, min(len(times) // 10, self.memory // 2))
                slopes.append((means[lag:] - means[:-lag]) / (times[lag:] - times[:-lag])[:, None])
        sizes = np.minimum(np.abs(np.vstack(slopes)), 10.0 * len(self.runs.times))
        own = np.maximum(sizes.mean(axis=0), 0.3)
        return np.asarray(np.sqrt(own * np.exp(np.log(own).mean())))

    @cached_property
    def memory(self) -> int:
        """How many points it takes the quickest variable to forget its value: a quarter cycle."""
        lags = []
        for _, means in self.curves:
            centred = means - means.mean(axis=0)
            power = np.abs(np.fft.rfft(centred, 2 * len(means), axis=0)) ** 2
            covariance = np.fft.irfft(power, axis=0)[: len(means)]
            lags.append(np.argmax(covariance <= 1e-9 * covariance[0], axis=0))
        # A variable that is mostly noise forgets at once, so it should not decide alone.
        return max(1, int(np.median(lags)))
