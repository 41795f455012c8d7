"""A fit as a forecaster. `Fit` lies below this package, so it cannot be one itself."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hortega.core.arrays import Booleans, Floats
from hortega.core.errors import InputError, require_known
from hortega.data.design import JOINT
from hortega.data.observations import Observations
from hortega.engine.task import checked_times
from hortega.inference.fit import Fit
from hortega.inference.refitting import refit
from hortega.model.noise import FAMILIES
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
        problem, named = self.fit.problem, self._named(group)
        levels = tuple((label, named.pop(label)) for label in self._strata)
        noises = problem.model.observations.items()
        positive = [name for name, noise in noises if FAMILIES[noise.family].support != "real"]
        return ModelDraws(
            model=problem.model,
            parameters=problem.space.parameters(values, condition, named or None, levels),
            condition=condition,
            known_labels=tuple(named),
            ranges=dict.fromkeys(positive, (0.0, np.inf)),
            like_rows=problem.like_rows,
            accuracy={"rtol": min(problem.rtol, LOOSEST_RTOL), "deep": bool(positive)},
        )

    def settled(self, request: Request) -> Request:
        model, cells = self.fit.model, self.fit.problem.space.cells
        if model.discrete:
            checked_times(model, request.times)
        condition, levels = request.condition, dict[str, str]()
        for cell in cells.levels:
            if cell.levels and condition == cell.name and condition not in self.fit.data.conditions:
                condition, levels = cell.condition, dict(cell.levels)
        named = self._named(request.group, condition) | levels
        rows = self._rows(named, condition)
        present = [cells.levels[code] for code in dict.fromkeys(cells.codes[rows])]
        for place, label in enumerate(self._strata):
            choices = list(dict.fromkeys(cell.levels[place][1] for cell in present or cells.levels))
            if label not in named and len(choices) > 1:
                known = ", ".join(choices[:12])
                raise InputError(f"The curves differ by {label}. Choose one with group=: {known}.")
            named.setdefault(label, choices[0])
        if condition is None:
            condition = self._sole([*dict.fromkeys(cell.condition for cell in present)])
        is_plain = list(named.values()) == [request.group] or not named
        return replace(request, condition=condition, group=request.group if is_plain else named)

    def _sole(self, conditions: list[str | None]) -> str | None:
        model = self.fit.model
        if len(conditions) > 1 and not model.differing:
            # The conditions that the model does not name follow its plain lines, as controls do.
            conditions = [name for name in conditions if name not in model.conditions][:1]
        if len(conditions) != 1:
            listed = ", ".join(self.fit.data.conditions[:12])
            raise InputError(f"The conditions follow different curves. Choose one: {listed}.")
        return conditions[0]

    def caveats(self, request: Request) -> list[str]:
        notes = []
        if not self.converged:
            notes.append("The fit has not converged, so this forecast cannot be trusted.")
        elif not self.fit.ok:
            notes.append(self.fit.verdict)
        labels = {effect.label for effect in self.fit.model.random_effects}
        if request.kind == "new_study" and labels <= self._named(request.group).keys():
            cause = "Every group is named" if labels else "Nothing in the fit varies by group"
            notes.append(f"{cause}, so the band holds no differences between studies, only noise.")
        return notes

    def refit(self, data: Observations, seed: int) -> Posterior:
        """What the fit assumed of the noise is assumed anew for the other data."""
        # What was read off the table is read again, so that nothing left out leaks in.
        model = self.fit.original if self.fit.problem.design else self.fit.model
        return Posterior(refit(self.fit, model, data, seed))

    def log_predictive(self, data: Observations) -> Floats:
        """By the likelihood that was fitted, which knows each row's group, `sd` and `n`."""
        return self.fit.log_predictive(data)

    def replicate(self, data: Observations, draws: int, seed: int) -> Floats:
        return self.fit.predict(data, draws, seed)

    @property
    def _strata(self) -> list[str]:
        return list(dict.fromkeys(label for _, label in self.fit.model.strata))

    def _named(self, group: Group, condition: str | None = None) -> dict[str, str]:
        """By label, the fitted groups that are named. Mouse 3 of the arm drug is drug/3."""
        runs, model = self.fit.data.runs, self.fit.model
        labels = [*dict.fromkeys([*self._strata, *(e.label for e in model.random_effects)])]
        if group is None:
            return {}
        if not labels:
            raise InputError("Nothing in this model varies by group, so there is none to choose.")
        levels = {label: runs.factor(label).levels for label in labels}

        def meant(label: str, name: str) -> list[str]:
            whole = [level for level in levels[label] if level == name]
            return whole or [level for level in levels[label] if level.endswith(JOINT + name)]

        if not isinstance(group, Mapping):
            found = [label for label in labels if group in levels[label]]
            found = found or [label for label in labels if meant(label, str(group))]
            if len(found) > 1:
                raise InputError(
                    f"'{group}' is both a {found[0]} and a {found[1]}. "
                    f"Say which, as in group={{'{found[0]}': '{group}'}}."
                )
            if not found:
                require_known(group, [name for own in levels.values() for name in own], "group")
            group = {found[0]: group}
        named: dict[str, str] = {}
        for label in group:
            require_known(label, labels, "label that a parameter varies by")
        for label in sorted(group, key=lambda label: len(levels[label])):
            if not (names := meant(label, str(group[label]))):
                require_known(str(group[label]), levels[label], label)
            fitting = [x for x in names if self._rows(named | {label: x}, condition).any()]
            if len(names := fitting or names) > 1:
                known = ", ".join(names[:12])
                raise InputError(f"Several groups are {label} {group[label]}. Choose: {known}.")
            named[label] = names[0]
        return named

    def _rows(self, named: Mapping[str, str], condition: str | None) -> Booleans:
        """The rows of some groups, in a condition if that has any."""
        runs, rows = self.fit.data.runs, np.ones(len(self.fit.data), dtype=bool)
        is_measured = condition is not None and condition in runs.condition.levels
        for label, name in {**named, **({"condition": condition} if is_measured else {})}.items():
            rows &= runs.factor(label).codes == runs.factor(label).levels.index(name)
        return rows
