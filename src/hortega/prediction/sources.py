"""What `forecast` needs of anything that forecasts, and `compare` of anything that it scores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.core.workers import Workers

if TYPE_CHECKING:
    from hortega.data.observations import Observations
    from hortega.data.runs import Runs
    from hortega.inference.fit import Fit

KINDS = ("curve", "observation", "new_study")
DRAWS = 4000
# The order fixes the numbers that a seed gives, so a new stream goes at the end.
STREAMS = ("parameters", "groups", "intervention", "noise", "process")

Group = str | Mapping[str, str] | None

Paths = Mapping[str, Floats]
"""For each variable a (sample, time) array. A draw that failed holds NaN, and is never left out."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """One forecast, as `forecast` asks it of a source once the arguments are checked.

    Attributes:
        times: Finite, distinct and ascending.
        kind: One of `KINDS`.
        condition: The experimental condition, if one was named.
        group: The known group, if one was named, or a group for each of several label columns.
        variables: The variables wanted, or None for the usual ones.
        intervention: Model text to add, such as "at t = 3: k = k/2".
        draws: Exactly how many paths to return.
        seed: The only source of randomness. Requests that differ only in times, kind, condition
            or intervention must use the same draws, in the same order, so that they pair.
        smooth: Whether one draw of the noise may serve all times. Each time's distribution is the
            same, and a band drawn from it has no ragged edge.
    """

    times: Floats
    kind: str = "curve"
    condition: str | None = None
    group: Group = None
    variables: tuple[str, ...] | None = None
    intervention: str | None = None
    draws: int
    seed: int
    smooth: bool = False
    workers: Workers = None


def stream(seed: int, purpose: str) -> np.random.Generator:
    """The random numbers for one of `STREAMS`. Kept apart, they pair whatever else changes."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(STREAMS.index(purpose),)))


class Forecaster(ABC):
    """A source of forecasts. One that has a model is a `draws.ModelForecaster`.

    Attributes:
        data: The values behind it, which are drawn with its forecasts.
        converged: False if it rests on chains that did not converge.
        calibration: The fit, if it is one. Its draws can be reweighted, and its parameters named.
    """

    data: Observations | None = None
    converged: bool = True
    calibration: Fit | None = None

    @cached_property
    def discrete(self) -> bool:
        """Whether time moves in whole steps."""
        return False

    @abstractmethod
    def sample_paths(self, request: Request) -> Paths:
        """Answer the request, or raise InputError for a part of it that has no meaning here."""

    def settled(self, request: Request) -> Request:
        """The request with its condition filled in, where only one can be meant."""
        return request

    def caveats(self, request: Request) -> list[str]:
        """What the reader of this forecast should be warned of."""
        return []


class Candidate(Forecaster):
    """A forecaster that `compare` can make again from a part of its data, and score on the rest.

    Attributes:
        selected: Whether it took more than a posterior from the data, so cannot be reweighted.
    """

    selected: bool = True

    @property
    def given(self) -> Observations:
        """The raw values from which it was made, with any that it left out."""
        assert self.data is not None
        return self.data

    @abstractmethod
    def refit(self, data: Observations, seed: int) -> Candidate:
        """Repeat on other data everything that was chosen from the data, and the fit."""

    @abstractmethod
    def log_predictive(self, data: Observations) -> Floats:
        """The log density of each row's value, taken alone, in the units of the values."""

    def replicate(self, data: Observations, draws: int, seed: int) -> Floats:
        """What a new study might report for each row, (sample, row)."""
        found = np.empty((draws, len(data)))
        for request, variables in requests_for(data.runs, "new_study", draws, seed):
            paths = self.sample_paths(request)
            for name, (rows, places) in variables.items():
                found[:, rows] = paths[name][:, places]
        return found


def requests_for(
    runs: Runs, kind: str, draws: int, seed: int
) -> Iterator[tuple[Request, dict[str, tuple[Integers, Integers]]]]:
    """A request for each run, with each variable's rows and their places among its times."""
    for _, rows in runs.run.items():
        times, places = np.unique(runs.times[rows], return_inverse=True)
        condition, codes = (
            runs.condition.levels[runs.condition.codes[rows[0]]],
            runs.variable.codes[rows],
        )
        variables = {
            runs.variable.levels[code]: (rows[codes == code], places[codes == code])
            for code in np.unique(codes)
        }
        yield (
            Request(times=times, kind=kind, condition=condition, draws=draws, seed=seed),
            variables,
        )
