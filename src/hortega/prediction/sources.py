"""What `forecast` needs of anything that forecasts, and `compare` of anything that it scores."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from hortega.core.arrays import Floats
from hortega.core.workers import Workers

if TYPE_CHECKING:
    from hortega.data.observations import Observations

KINDS = ("curve", "observation", "new_study")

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
    group: str | Mapping[str, str] | None = None
    variables: tuple[str, ...] | None = None
    intervention: str | None = None
    draws: int
    seed: int
    smooth: bool = False
    workers: Workers = None


@runtime_checkable
class Forecaster(Protocol):
    """A source of forecasts.

    It may also have `data` to draw with a forecast, `discrete` if time moves in whole steps, and
    `caveats(request)`, which gives a forecast's warnings.
    """

    def sample_paths(self, request: Request) -> Paths:
        """Answer the request, or raise InputError for a part of it that has no meaning here."""


@runtime_checkable
class Candidate(Forecaster, Protocol):
    """A forecaster that `compare` can make again from a part of its data, and score on the rest."""

    @property
    def data(self) -> Observations:
        """The raw values from which it was made."""

    def refit(self, data: Observations, seed: int) -> Candidate:
        """Repeat on other data everything that was chosen from the data, and the fit."""

    def log_predictive(self, data: Observations) -> Floats:
        """The log density of each row's value, taken alone, in the units of the values."""
