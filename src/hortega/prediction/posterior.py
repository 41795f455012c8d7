"""A fit as a forecaster. `Fit` lies below this package, so it cannot be one itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.errors import InputError
from hortega.data.observations import Observations
from hortega.engine.task import checked_times
from hortega.inference.fit import Fit
from hortega.inference.refitting import refit
from hortega.prediction.draws import ModelDraws, ModelForecaster
from hortega.prediction.sources import Group, Request, stream

# A scenario takes any larger difference for an effect, so a rough fit is still solved this well.
LOOSEST_RTOL = 1e-6


class Posterior(ModelForecaster):
    """The posterior draws of a fit."""

    def __init__(self, fit: Fit) -> None:
        self.fit = self.calibration = fit
        self.data, self.discrete, self.converged = fit.data, fit.model.discrete, fit.converged
        self.selected = fit.original.selection is not None

    @property
    def given(self) -> Observations:
        return self.fit.problem.given

    def model_draws(self, request: Request) -> ModelDraws:
        return self.at(self.values(request), request.condition, request.group)

    def values(self, request: Request) -> Floats:
        """The draws from the posterior behind a request's paths, (sample, parameter)."""
        return self.fit.sample(request.draws, stream(request.seed, "parameters"))

    def at(self, values: Floats, condition: str | None, group: Group = None) -> ModelDraws:
        """The fitted model with these values (sample, parameter)."""
        problem = self.fit.problem
        return ModelDraws(
            model=problem.model,
            parameters=problem.space.parameters(values, condition, group),
            condition=condition,
            known_labels=tuple(self._groups(group)),
            like_rows=problem.like_rows,
            accuracy={"rtol": min(problem.rtol, LOOSEST_RTOL)},
        )

    def settled(self, request: Request) -> Request:
        model, runs = self.fit.model, self.fit.data.runs
        if model.discrete:
            checked_times(model, request.times)
        if request.condition is not None or runs.condition.levels == (None,):
            return request
        rows = np.ones(len(runs.times), dtype=bool)
        for label, name in self._groups(request.group).items():
            rows &= runs.factor(label).codes == runs.factor(label).levels.index(name)
        conditions = [runs.condition.levels[i] for i in dict.fromkeys(runs.condition.codes[rows])]
        if len(conditions) > 1 and not model.differing:
            # The conditions that the model does not name follow its plain lines, as controls do.
            conditions = [name for name in conditions if name not in model.conditions][:1]
        if len(conditions) != 1:
            listed = ", ".join(self.fit.data.conditions[:12])
            raise InputError(f"The conditions follow different curves. Choose one: {listed}.")
        return replace(request, condition=conditions[0])

    def caveats(self, request: Request) -> list[str]:
        notes = []
        if not self.converged:
            notes.append("The fit has not converged, so this forecast cannot be trusted.")
        labels = {effect.label for effect in self.fit.model.random_effects}
        if request.kind == "new_study" and labels <= self._groups(request.group).keys():
            cause = "Every group is named" if labels else "Nothing in the fit varies by group"
            notes.append(f"{cause}, so the band holds no differences between studies, only noise.")
        return notes

    def refit(self, data: Observations, seed: int) -> Posterior:
        """What the fit assumed of the noise is assumed anew for the other data."""
        return Posterior(refit(self.fit, self.fit.original, data, seed))

    def log_predictive(self, data: Observations) -> Floats:
        """By the likelihood that was fitted, which knows each row's group, `sd` and `n`."""
        return self.fit.log_predictive(data)

    def replicate(self, data: Observations, draws: int, seed: int) -> Floats:
        return self.fit.predict(data, draws, seed)

    def _groups(self, group: Group) -> dict[str, str]:
        """The fitted groups that are named, by label."""
        found = {}
        for effect in self.fit.problem.space.effects:
            name = group.get(effect.label) if isinstance(group, Mapping) else group
            if name is not None and str(name) in effect.groups:
                found[effect.label] = str(name)
        return found
