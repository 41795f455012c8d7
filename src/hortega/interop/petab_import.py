"""A PEtab problem, as an ordinary model and its data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from hortega.core.arrays import Floats
from hortega.core.errors import SimulationError
from hortega.core.storage import PathLike
from hortega.interop.petab_model import Assembly
from hortega.interop.petab_tables import read_tables
from hortega.likelihood.gradient import Given, gradient_at, likelihood_at, values_of
from hortega.likelihood.preparation import prepare
from hortega.likelihood.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

    from hortega.data.observations import Observations
    from hortega.model.model import Model

# These are called again and again, and stiff published models take long at tighter tolerances.
RTOL = 1e-9


@dataclass(frozen=True, repr=False, eq=False)
class PetabProblem:
    """A model and its data. `calibrate`, `optimise`, `identify` and `run` take it for both.

    Its methods work at the nominal values, apart from the estimated `parameters` that are given.
    Values are always on their natural scale. `rtol` is the relative tolerance of the solver.
    """

    model: Model
    data: Observations

    def log_likelihood(self, parameters: Given = None, *, rtol: float = RTOL) -> float:
        """The log-likelihood of the measurements, with its constants and without the priors."""
        return likelihood_at(*self._at(parameters, rtol))

    def log_likelihood_gradient(self, parameters: Given = None, *, rtol: float = RTOL) -> pd.Series:
        """Its exact slope in each estimated parameter."""
        return gradient_at(*self._at(parameters, rtol))

    def log_prior(self, parameters: Given = None) -> float:
        """The log density of the priors, each normalised within its parameter's bounds."""
        values = self.model.with_values(parameters or {}).parameters
        return float(sum(p.log_density(values[name]) for name, p in self.model.priors.items()))

    def simulations(self, parameters: Given = None, *, rtol: float = RTOL) -> pd.DataFrame:
        """The measurements in their order, with the model's value for each as `simulation`."""
        problem, values = self._at(parameters, rtol)
        if (failure := problem.explain(values)) is not None:
            raise SimulationError(failure)
        return self.data.table.assign(simulation=problem.predict(values)[0])

    @cached_property
    def _problems(self) -> dict[float, Problem]:
        return {RTOL: prepare(self, rtol=RTOL)}

    def _at(self, parameters: Given, rtol: float) -> tuple[Problem, Floats]:
        if not isinstance(rtol, float) or rtol not in self._problems:
            problem = self._problems[RTOL].solved(rtol)
            self._problems[rtol := problem.rtol] = problem
        problem = self._problems[rtol]
        return problem, values_of(problem.space, parameters)

    def __repr__(self) -> str:
        model = self.model
        return (
            f"PEtab problem {model.name}: {len(model.states):,} states and "
            f"{len(model.priors):,} estimated parameters.\n{self.data.headline}"
        )

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(repr(self))}</pre>'


def read_petab(path: PathLike) -> PetabProblem:
    """Read a PEtab problem, in version 1 or 2 of the format, from its YAML file.

    Needs the extra `hortega[sbml]`. Each experiment becomes a condition, and each estimated
    parameter gets its stated prior or one that is even within its bounds.

    Raises:
        ModelError: If the problem is faulty, or uses something that is not supported.
    """
    tables = read_tables(path)
    assembly = Assembly(tables, str(path), Path(path).stem)
    return PetabProblem(assembly.model, assembly.data)
