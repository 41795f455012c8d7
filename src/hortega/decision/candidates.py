"""Making a model's fit again from a part of the data, with every choice made afresh."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.errors import InputError, require_known
from hortega.data.observations import Observations
from hortega.data.reader.reading import read_data
from hortega.inference.fit import Fit
from hortega.model.model import Model
from hortega.prediction.posterior import as_forecaster, caveats_of, steps_in_time
from hortega.prediction.sources import Candidate, Paths, Request

FOLD_ESS = 400
SELECTORS = ("sindy", "ensemble_sindy", "discover")


class Procedure:
    """Any steps from data to a fit, as something that `compare` can repeat in each fold.

    Use it when a model, its priors or the parameters to estimate were chosen from the data.

    Args:
        make: Takes observations and a seed, and gives a fit, a DBN or a discovery.
        data: The data to use.
        seed: The seed for the whole of the data.
    """

    def __init__(self, make: Callable[[Observations, int], Any], data: Any, seed: int = 0) -> None:
        self.make, self.data, self.seed = make, read_data(data), seed

    @cached_property
    def outcome(self) -> Any:
        """What the steps give on the whole of the data."""
        return self.make(self.data, self.seed)

    @property
    def discrete(self) -> bool:
        """Whether the outcome is defined only at whole steps of time."""
        return steps_in_time(self.outcome)

    def refit(self, data: Observations, seed: int) -> Candidate:
        """The outcome of the same steps on other data."""
        return as_candidate(self.make(data, seed))

    def log_predictive(self, data: Observations) -> Floats:
        """The log density of each row under the outcome."""
        return as_candidate(self.outcome).log_predictive(data)

    def sample_paths(self, request: Request) -> Paths:
        """The outcome's paths."""
        return as_forecaster(self.outcome).sample_paths(request)

    def caveats(self, request: Request) -> list[str]:
        """What the outcome has to say of such a forecast."""
        return caveats_of(self.outcome, request)


@dataclass(frozen=True)
class Refittable:
    """A fit as a candidate. What it assumed of the noise is assumed anew for other data."""

    fit: Fit

    @property
    def data(self) -> Observations:
        """The data as they were given, with the rows that a fixed start came from."""
        return self.fit.problem.given

    def refit(self, data: Observations, seed: int) -> Refittable:
        """The same model fitted to other data or, if it was discovered, discovered again."""
        model = self.fit.original
        if model.selection is not None:
            model = _with_noise_of(model, _select(model, data, seed))
        return Refittable(fit_again(self.fit, model, data, seed))

    def log_predictive(self, data: Observations) -> Floats:
        """The log predictive density of each row."""
        return self.fit.log_predictive(data)

    def sample_paths(self, request: Request) -> Paths:
        """Paths from the posterior."""
        return as_forecaster(self.fit).sample_paths(request)


@dataclass(frozen=True)
class _Pair:
    """A model whose rows are all to be scored as given, as those of a PEtab problem are."""

    model: Model
    data: Observations


def fit_again(fit: Fit, model: Model, data: Observations, seed: int) -> Fit:
    """A posterior on other data, from the default sampler and with no more draws than needed."""
    from hortega.inference.calibration import calibrate

    given = (_Pair(model, data), None) if fit.problem.as_given else (model, data)
    return calibrate(*given, ess=FOLD_ESS, seed=seed, workers=1)


def as_candidate(thing: Any) -> Candidate:
    """A fit or any other candidate behind one interface."""
    if isinstance(thing, Fit):
        return Refittable(thing)
    if not isinstance(thing, Candidate) or thing.data is None:
        raise InputError(
            f"Only fits, discoveries, procedures and DBNs with data can be compared, not "
            f"{type(thing).__name__}. Use calibrate to fit a model."
        )
    return thing


def was_selected(candidate: Candidate) -> bool:
    """Whether more than a posterior was taken from the data, so that reweighting cannot undo it."""
    return not isinstance(candidate, Refittable) or candidate.fit.original.selection is not None


def replicate(candidate: Candidate, data: Observations, draws: int, seed: int) -> Floats:
    """What a new study might report for each row, (sample, row)."""
    if isinstance(candidate, Refittable):
        return candidate.fit.predict(data, draws, seed)
    table, found = data.table, np.empty((draws, len(data)))
    for condition in data.conditions or (None,):
        rows = (
            np.flatnonzero(table["condition"] == condition) if condition else np.arange(len(data))
        )
        times, places = np.unique(table["time"].to_numpy(dtype=float)[rows], return_inverse=True)
        request = Request(
            times=times, kind="new_study", condition=condition, draws=draws, seed=seed
        )
        paths = candidate.sample_paths(request)
        for row, place, variable in zip(rows, places, table["variable"].iloc[rows], strict=True):
            found[:, row] = paths[variable][:, place]
    return found


def _select(model: Model, data: Observations, seed: int) -> Model:
    import hortega

    assert model.selection is not None
    method, settings = str(model.selection.get("method")), model.selection.get("settings", {})
    # The record comes from a model file, so it may name only these and pass only their options.
    require_known(method, SELECTORS, "method of selection")
    select = getattr(hortega, method)
    options = list(inspect.signature(select).parameters)[1:]
    for name in settings:
        require_known(name, options, f"option of {method}")
    chosen: Model = select(
        data, **({"seed": seed} if "seed" in options else {}) | dict(settings)
    ).model
    return chosen


def _with_noise_of(old: Model, new: Model) -> Model:
    """The newly selected model, with the observe lines that the user gave the old one."""
    added = {k: noise for k, noise in old.observations.items() if k not in new.observations}
    needed = old.reach(*(x for noise in added.values() for x in noise.arguments.values()))
    needed -= {*new.states, *new.parameters, *new.expressions}
    effects = tuple(effect for effect in old.random_effects if effect.parameter in needed)
    needed |= {effect.spread for effect in effects}

    def carried(field: str) -> dict[str, Any]:
        kept = {name: x for name, x in getattr(old, field).items() if name in needed}
        return {**getattr(new, field), **kept}

    return replace(
        new,
        observations={**new.observations, **added},
        parameters=carried("parameters"),
        priors=carried("priors"),
        expressions=carried("expressions"),
        random_effects=(*new.random_effects, *effects),
    )
