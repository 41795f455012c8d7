"""One kernel for every candidate model: the coefficients of all the terms are its parameters."""

from __future__ import annotations

import numpy as np
import sympy
from sympy import Expr

from hortega.core.arrays import Floats
from hortega.engine.solver import Solver
from hortega.learning.discovery.knowledge import ModelSpace
from hortega.learning.discovery.scaling import ScaledRuns
from hortega.model import algebra
from hortega.model.functions import TIME, symbol
from hortega.model.model import Model


class Dynamics:
    """The equations of a space, in the units of the scaled runs.

    A flow's value is its coefficient over `sizes`, the coefficient with which it alone would
    move its variable at the typical rate. So values are near 1 whatever the units.
    """

    def __init__(self, space: ModelSpace, scaled: ScaledRuns) -> None:
        self.space, self.scaled = space, scaled
        reach = np.abs(space.changes) * scaled.span / (scaled.units * scaled.rates)
        self.sizes = 1 / (reach.max(axis=1) * space.sizes[space.term])
        self.term_units = np.array(
            [np.prod(scaled.units**p) if p else 1.0 for p in space.library.powers]
        )
        scales = scaled.span / scaled.units[:, None] * self.term_units
        # (flow, variable, term): the kernel's coefficients for a value of 1.
        self.entries = space.entries * self.sizes[:, None, None] * scales
        self._places = np.flatnonzero(space.entries.any(axis=0))
        lift = self.entries.reshape(len(space), scales.size)[:, self._places]
        self.lift = np.pad(lift, ((0, 1), (0, 0)))
        self._model = self._kernel()

    def solver(self, rtol: float, max_steps: int) -> Solver:
        return Solver(self._model, rtol=rtol, atol=rtol * 1e-3, max_steps=max_steps)

    def solve(
        self,
        solver: Solver,
        coefficients: Floats,
        constants: Floats,
        starts: Floats,
        onsets: Floats,
        times: Floats,
        direction: float = 1.0,
    ) -> Floats:
        """States (variable, model, segment, time), NaN for a segment that failed.

        Args:
            coefficients: (model, place), the flows' values times `lift`.
            constants: (model, constant), as normal scores.
            starts: (model, segment, variable), which hold at `onsets` (segment,).
            times: (segment, time), counted from each onset, backwards if `direction` is -1.
        """
        count, segments, size = starts.shape
        values = np.hstack([direction * coefficients, self.space.constant_values(constants)])
        columns = np.repeat(values.T, segments, axis=1)
        parameters = dict(zip(self._model.parameters, columns, strict=False))
        if "onset" in self._model.parameters:
            scaled = self.scaled
            parameters["onset"] = np.tile(scaled.clock(onsets), count)
            parameters["pace"] = np.full(count * segments, direction * scaled.span)
        initial = dict(zip(self._model.equations, starts.reshape(-1, size).T, strict=True))
        found = solver.solve(times, parameters, initial).values
        return found.reshape(size, count, segments, times.shape[1])

    def _kernel(self) -> Model:
        """Its names are its own, so that one compiled kernel serves any data of the same form."""
        space, scaled = self.space, self.scaled
        states = [symbol(f"z{index}") for index in range(len(scaled.variables))]
        parameters = {f"c{place}": 0.0 for place in self._places}
        parameters |= {f"k{index}": 1.0 for index in range(len(space.constants))}
        meaning = {symbol(name): symbol(f"k{index}") for index, name in enumerate(space.constants)}
        meaning |= {symbol(name): algebra.number(float(x)) for name, x in space.fixed.items()}
        meaning[TIME] = algebra.total(symbol("onset"), algebra.product(symbol("pace"), TIME))
        for index, name in enumerate(scaled.variables):
            meaning[symbol(name)] = algebra.product(symbol(f"unit{index}"), states[index])
        if None in space.library.powers or any(rate != 0 for rate in space.known):
            parameters |= {f"unit{index}": float(x) for index, x in enumerate(scaled.units)}
            parameters |= {"onset": 0.0, "pace": 1.0}

        def rescaled(term: Expr, powers: tuple[int, ...] | None) -> Expr:
            if powers is None:
                return algebra.substitute(term, meaning)
            return algebra.product(
                *(z for z, p in zip(states, powers, strict=True) for _ in range(p))
            )

        terms = list(map(rescaled, space.library.terms, space.library.powers))
        parts: list[list[Expr]] = [[] for _ in states]
        for place in self._places:
            variable, term = divmod(int(place), len(terms))
            parts[variable].append(algebra.product(terms[term], symbol(f"c{place}")))
        for index, rate in enumerate(space.known):
            if rate != 0:
                factor = algebra.quotient(symbol("pace"), symbol(f"unit{index}"))
                parts[index].append(algebra.product(rescaled(rate, None), factor))
        return Model(
            equations={z.name: algebra.total(*own) for z, own in zip(states, parts, strict=True)},
            starts={z.name: sympy.S.One for z in states},
            parameters=parameters,
        )
