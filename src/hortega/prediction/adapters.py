"""The one place where what a user hands in is made to meet the contract of `sources`."""

from typing import Any

from hortega.core.arrays import Floats
from hortega.core.errors import InputError
from hortega.data.observations import Observations
from hortega.inference.fit import Fit
from hortega.prediction.posterior import Posterior
from hortega.prediction.sources import Candidate, Forecaster, Paths, Request


def as_forecaster(thing: Any) -> Forecaster:
    """Anything that forecasts as a `Forecaster`, or an error that says what to pass."""
    if (found := _adapted(thing)) is None:
        raise InputError(
            "A forecast needs a fit, a DBN, a discovery or a comparison, not "
            f"{type(thing).__name__}. Use calibrate to fit a model, or simulate for its curve."
        )
    return found


def as_candidate(thing: Any) -> Candidate:
    """Anything that can be compared as a `Candidate`, or an error that says what to pass."""
    if not isinstance(found := _adapted(thing), Candidate) or found.data is None:
        raise InputError(
            f"Only fits, discoveries, procedures and DBNs with data can be compared, not "
            f"{type(thing).__name__}. Use calibrate to fit a model."
        )
    return found


def _adapted(thing: Any) -> Forecaster | None:
    if isinstance(thing, Forecaster):
        return thing
    if isinstance(thing, Fit):
        return Posterior(thing)
    if not hasattr(thing, "sample_paths"):
        return None
    comparable = hasattr(thing, "refit") and hasattr(thing, "log_predictive")
    return _OwnCandidate(thing) if comparable else _OwnForecaster(thing)


class _OwnForecaster(Forecaster):
    """A user's object that has the methods, without being a subclass."""

    def __init__(self, thing: Any) -> None:
        self.thing = thing
        for name in ("data", "discrete", "converged", "caveats"):
            if hasattr(thing, name):
                setattr(self, name, getattr(thing, name))

    def sample_paths(self, request: Request) -> Paths:
        return dict(self.thing.sample_paths(request))


class _OwnCandidate(_OwnForecaster, Candidate):
    def refit(self, data: Observations, seed: int) -> Candidate:
        return as_candidate(self.thing.refit(data, seed))

    def log_predictive(self, data: Observations) -> Floats:
        found: Floats = self.thing.log_predictive(data)
        return found
