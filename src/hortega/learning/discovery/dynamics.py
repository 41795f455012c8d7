"""One kernel for every candidate model: the coefficients of all the terms are its parameters."""

import numpy as np
import sympy
from sympy import Expr

from hortega.core.arrays import Floats, Integers
from hortega.engine.differentiation import SensitivitySolver
from hortega.engine.solver import Solver
from hortega.learning.discovery.knowledge import ModelSpace
from hortega.learning.discovery.scaling import ScaledRuns
from hortega.model import algebra
from hortega.model.functions import TIME, symbol
from hortega.model.model import Model

ATOL_SHARE = 1e-3
# Slopes are about 1, and at this tolerance they set the steps only where the states are at rest.
# So all directions share one trajectory, and their errors add no curvature where there is none.
SLOPE_ATOL = 1e-2
# A term such as sqrt(x) has no slope at 0, so a start of 0 takes its slopes from just above.
JUST_ABOVE = 1e-9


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
        self._varied = [f"c{place}" for place in self._places]
        self._varied += [f"k{index}" for index in range(len(space.constants))]
        self._model = self._kernel()
        axes = np.eye(len(space) + len(space.constants) + len(scaled.variables))
        flows, *others = np.split(axes, [len(space), -len(scaled.variables)], axis=1)
        self._directions = flows @ lift, *others

    def solver(self, rtol: float, max_steps: int) -> Solver:
        return Solver(self._model, rtol=rtol, atol=rtol * ATOL_SHARE, max_steps=max_steps)

    def sensitivity_solver(self, rtol: float, max_steps: int) -> SensitivitySolver:
        wrt = [*self._varied, *self._model.states]
        atol = np.repeat([rtol * ATOL_SHARE, SLOPE_ATOL], len(self._model.states))
        return SensitivitySolver(self._model, wrt, rtol=rtol, atol=atol, max_steps=max_steps)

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
        values = self.space.constant_values(constants)
        parameters, initial = self._columns(direction * coefficients, values, starts)
        parameters |= self._clock(onsets, len(starts), direction)
        found = solver.solve(times, parameters, initial).values
        return found.reshape(len(found), *starts.shape[:2], times.shape[1])

    def slopes(
        self,
        solver: SensitivitySolver,
        coefficients: Floats,
        constants: Floats,
        starts: Floats,
        onsets: Floats,
        times: Floats,
        models: Integers,
        axes: Integers,
    ) -> tuple[Floats, Floats]:
        """The states of `models`, which may repeat, and the slopes of each along its own axis.

        The axes are the flows' values, the constants, then the variables' starts. Segments are
        independent, so one axis serves for a variable's start in all of them.
        """
        values, rates = self.space.constant_values(constants), self.space.constant_slopes(constants)
        starts = np.where(starts == 0, JUST_ABOVE, starts)[models]
        parameters, initial = self._columns(coefficients[models], values[models], starts)
        parameters |= self._clock(onsets, len(models), 1.0)
        flows, scores, firsts = (part[axes] for part in self._directions)
        firsts = firsts[:, None].repeat(len(onsets), axis=1)
        moving, moving_starts = self._columns(flows, scores * rates[models], firsts)
        found = solver.along(moving | moving_starts, times, parameters, initial)
        shape = len(initial), *starts.shape[:2], times.shape[1]
        return found.values.reshape(shape), found.slopes.reshape(shape)

    def _columns(
        self, coefficients: Floats, constants: Floats, starts: Floats
    ) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Parameters and starts for each model and segment. What is 0 in all needs no loading."""
        values = np.concatenate([coefficients.T, constants.T])
        used = np.flatnonzero(values.any(axis=1))
        columns = np.repeat(values[used], starts.shape[1], axis=1)
        firsts = starts.transpose(2, 0, 1).reshape(starts.shape[2], -1)
        return (
            {self._varied[i]: column for i, column in zip(used.tolist(), columns, strict=True)},
            dict(zip(self._model.equations, firsts, strict=True)),
        )

    def _clock(self, onsets: Floats, count: int, direction: float) -> dict[str, Floats]:
        if "onset" not in self._model.parameters:
            return {}
        onset = np.tile(self.scaled.clock(onsets), count)
        return {"onset": onset, "pace": np.full(len(onset), direction * self.scaled.span)}

    def _kernel(self) -> Model:
        """Its names are its own, so that one compiled kernel serves any data of the same form."""
        space, scaled = self.space, self.scaled
        states = [symbol(f"z{index}") for index in range(len(scaled.variables))]
        parameters = dict.fromkeys(self._varied, 0.0)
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

        terms = list(map(rescaled, space.library.terms, space.library.powers, strict=True))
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
