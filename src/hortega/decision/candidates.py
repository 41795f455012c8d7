"""Making a model's fit again from a part of the data, with every choice made afresh."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from hortega.core.arrays import Floats
from hortega.core.errors import require_known
from hortega.data.observations import Observations
from hortega.data.reader.reading import read_data
from hortega.inference.refitting import refit
from hortega.model.model import Model
from hortega.prediction.adapters import as_candidate, as_forecaster
from hortega.prediction.posterior import Posterior
from hortega.prediction.sources import Candidate, Paths, Request

SELECTORS = ("sindy", "ensemble_sindy", "discover")


class Procedure(Candidate):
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
        return self.make(self.given, self.seed)

    @cached_property
    def discrete(self) -> bool:
        """Whether the outcome is defined only at whole steps of time."""
        return as_forecaster(self.outcome).discrete

    def refit(self, data: Observations, seed: int) -> Candidate:
        """The outcome of the same steps on other data."""
        return as_candidate(self.make(data, seed))

    def log_predictive(self, data: Observations) -> Floats:
        return as_candidate(self.outcome).log_predictive(data)

    def sample_paths(self, request: Request) -> Paths:
        return as_forecaster(self.outcome).sample_paths(request)

    def settled(self, request: Request) -> Request:
        return as_forecaster(self.outcome).settled(request)

    def caveats(self, request: Request) -> list[str]:
        return as_forecaster(self.outcome).caveats(request)


class _Reselected(Posterior):
    """The fit of a discovered model, which is discovered again from any other data."""

    def refit(self, data: Observations, seed: int) -> Posterior:
        model = _with_noise_of(self.fit.original, _select(self.fit.original, data, seed))
        return Posterior(refit(self.fit, model, data, seed))


def as_rival(thing: Any) -> Candidate:
    """A candidate whose `refit` repeats the choice of its terms too."""
    found = as_candidate(thing)
    return _Reselected(found.calibration) if found.calibration and found.selected else found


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
