"""From fitted candidates back to the user's units, as ordinary models and as readable equations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from hortega.core.arrays import Floats
from hortega.core.names import unused_name
from hortega.learning.assembly import equation_lines
from hortega.learning.discovery.fitting import BLOW_UP, Fitter, Submodel
from hortega.model import algebra
from hortega.model.functions import TIME, Where, names_in, symbol
from hortega.model.model import Condition, Model
from hortega.model.printer import expression_text
from hortega.model.priors import Prior, wide_prior

# Data that begin within this share of their span after time 0 are taken to have started at 0.
NEAR_ZERO = 0.25


@dataclass(frozen=True)
class ModelWriter:
    """Writes candidates as models that start at `start_time`.

    A run first measured later is traced back to that time. If `waits`, that could not be done,
    and each run holds still until its own first measurement.
    """

    fitter: Fitter
    start_time: float
    waits: bool = False

    @classmethod
    def suiting(cls, fitter: Fitter, best: Submodel) -> ModelWriter:
        scaled = fitter.dynamics.scaled
        early = [0.0] if 0 < scaled.origin <= NEAR_ZERO * scaled.span else []
        for start_time in [*early, scaled.origin]:
            if np.isfinite((found := cls(fitter, start_time))._own_starts(best)).all():
                return found
        return cls(fitter, scaled.origin, waits=True)

    def starts(self, coefficients: Floats, constants: Floats, starts: Floats) -> Floats:
        """(model, run, variable) in the user's units; NaN where a run cannot be traced back."""
        fitter, scaled = self.fitter, self.fitter.dynamics.scaled
        starts = fitter.segments.run_starts(starts)
        lags = scaled.onsets + (scaled.origin - self.start_time) / scaled.span
        if lags.any() and not self.waits:
            starts = fitter.dynamics.solve(
                fitter.solver, coefficients, constants, starts, scaled.onsets, lags[:, None], -1.0
            )[..., 0].transpose(1, 2, 0)
            impossible = (starts < 0) & fitter.plausibility.positive
            starts[impossible | (np.abs(starts) > BLOW_UP * scaled.largest)] = np.nan
        return np.asarray(starts * scaled.units)

    def _own_starts(self, candidate: Submodel) -> Floats:
        coefficients = candidate.values @ self.fitter.dynamics.lift[list(candidate.flows)]
        arrays = (coefficients, candidate.constants, candidate.starts)
        return np.asarray(self.starts(*(array[None] for array in arrays))[0])

    def names(self, count: int) -> tuple[list[str], list[str], str]:
        """What a model calls the coefficients of so many flows, its starts, and a run's onset."""
        space = self.fitter.dynamics.space
        variables = space.library.variables
        taken = {*variables, *space.fixed, *space.constants}
        thetas = [unused_name(f"theta_{number + 1}", taken) for number in range(count)]
        starts = [unused_name(f"{name}_0", taken) for name in variables]
        return thetas, starts, unused_name("onset", taken)

    def model(
        self, candidate: Submodel, name: str, selection: Mapping[str, Any] | None = None
    ) -> Model:
        """The candidate with its estimates as nominal values, under wide priors.

        Each coefficient is a positive rate, and its sign is written in the equation.
        """
        dynamics = self.fitter.dynamics
        space, scaled = dynamics.space, dynamics.scaled
        starts = self._own_starts(candidate)
        if not np.isfinite(starts).all():
            return ModelWriter(self.fitter, scaled.origin, True).model(candidate, name, selection)
        thetas, firsts, onset = self.names(len(candidate.flows))
        parts: list[list[Expr]] = [[] if rate == 0 else [rate] for rate in space.known]
        for theta, flow, value in zip(thetas, candidate.flows, candidate.values, strict=True):
            for index in np.flatnonzero(changes := space.changes[flow] * (1 if value > 0 else -1)):
                factors = algebra.tidy_number(changes[index]), symbol(theta)
                parts[index].append(
                    algebra.product(*factors, space.library.terms[space.term[flow]])
                )
        rates = [algebra.total(*own) for own in parts]
        sizes = np.abs(candidate.values) * dynamics.sizes[list(candidate.flows)]
        parameters = dict(zip(thetas, sizes.tolist(), strict=True))
        used = names_in(*rates)
        parameters |= {k: x for k, x in self.constants(candidate).items() if k in used}
        priors = {k: space.stated.get(k) or wide_prior(x) for k, x in parameters.items()}
        parameters |= {k: x for k, x in space.fixed.items() if k in used}

        runs = {}
        for run, own, begins in zip(scaled.conditions, starts, scaled.onsets, strict=True):
            pairs = {k: self._start(i, own[i]) for i, k in enumerate(firsts)}
            values = {k: value for k, (value, _) in pairs.items()}
            values |= {onset: scaled.clock(float(begins))} if self.waits else {}
            runs[run] = Condition(values, {k: prior for k, (_, prior) in pairs.items()})
        if self.waits:
            begun = algebra.compare(">=", TIME, symbol(onset))
            rates = [algebra.call(Where, begun, rate, sympy.S.Zero) for rate in rates]
        usual = runs[scaled.conditions[int(scaled.onsets.argmin())]]
        return Model(
            equations=dict(zip(scaled.variables, rates, strict=True)),
            starts=dict(zip(scaled.variables, map(symbol, firsts), strict=True)),
            parameters={**parameters, **usual.parameters},
            priors={**priors, **usual.priors},
            conditions={str(run): own for run, own in runs.items()} if len(runs) > 1 else {},
            start_time=self.start_time,
            name=name,
            selection=selection,
        )

    def _start(self, variable: int, value: float) -> tuple[float, Prior]:
        """A start and its prior, which for one near zero must be wide on the data's own scale."""
        unit = float(self.fitter.dynamics.scaled.units[variable])
        if not self.fitter.plausibility.positive[variable]:
            return float(value), Prior("normal", (value, float(f"{3 * unit:.2g}")))
        if value > 1e-3 * unit:
            return float(value), wide_prior(float(value))
        return max(float(value), 1e-9 * unit), Prior("halfnormal", (float(f"{unit:.2g}"),))

    def constants(self, candidate: Submodel) -> dict[str, float]:
        """The fitted constants that the candidate uses."""
        space = self.fitter.dynamics.space
        used = np.asarray(space.mentions[[*candidate.flows, -1]].any(axis=0))
        values = zip(space.constants, space.constant_values(candidate.constants), used, strict=True)
        return {name: float(value) for name, value, needed in values if needed}

    def coefficients(self, flows: Sequence[int], values: Floats) -> Floats:
        """(..., variable, term) in the user's units, for values (..., flow)."""
        dynamics, chosen = self.fitter.dynamics, list(flows)
        return np.tensordot(values * dynamics.sizes[chosen], dynamics.space.entries[chosen], 1)

    def lines(self, candidate: Submodel) -> list[str]:
        """The equations with their numbers in place, then the constants, to three digits."""
        space = self.fitter.dynamics.space
        coefficients = self.coefficients(candidate.flows, candidate.values)
        lines = equation_lines(space.library, coefficients, digits=3)
        for index, rate in enumerate(space.known):
            if rate != 0:
                left, _, found = lines[index].rpartition(" = ")
                rest = f" - {found[1:]}" if found[0] == "-" else f" + {found}" * (found != "0")
                lines[index] = f"{left} = {expression_text(rate)}{rest}"
        values = self.constants(candidate).items()
        return [*lines, *(f"{expression_text(symbol(name))} = {x:.3g}" for name, x in values)]
