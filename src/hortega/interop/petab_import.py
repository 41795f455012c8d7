"""A PEtab problem, as an ordinary model and its data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.errors import SimulationError, require_known
from hortega.core.storage import PathLike
from hortega.interop.petab_model import Assembly
from hortega.interop.petab_tables import read_tables
from hortega.likelihood.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

    from hortega.data.observations import Observations
    from hortega.model.model import Model

# One evaluation is cheap, and a likelihood with little noise magnifies the solver's error.
RTOL = 1e-9


@dataclass(frozen=True, repr=False, eq=False)
class PetabProblem:
    """A model and its data. `calibrate`, `optimise`, `identify` and `run` take it for both.

    Its methods work at the nominal values, apart from the estimated `parameters` that are given.
    Values are always on their natural scale.
    """

    model: Model
    data: Observations

    def log_likelihood(self, parameters: Mapping[str, float] | None = None) -> float:
        """The log-likelihood of the measurements, with its constants and without the priors."""
        return float(self._problem.log_likelihood(self._solvable(parameters))[0])

    def log_prior(self, parameters: Mapping[str, float] | None = None) -> float:
        """The log density of the priors, each normalised within its parameter's bounds."""
        values = self.model.with_values(parameters or {}).parameters
        return float(sum(p.log_density(values[name]) for name, p in self.model.priors.items()))

    def simulations(self, parameters: Mapping[str, float] | None = None) -> pd.DataFrame:
        """The measurements in their order, with the model's value for each as `simulation`."""
        return self.data.table.assign(
            simulation=self._problem.predict(self._solvable(parameters))[0]
        )

    @cached_property
    def _problem(self) -> Problem:
        return Problem(self, rtol=RTOL)

    def _solvable(self, parameters: Mapping[str, float] | None) -> Floats:
        problem = self._problem
        for name in parameters or ():
            require_known(name, problem.space.names, "estimated parameter")
        nominal = problem.model.with_values(parameters or {}).parameters
        values = np.array(
            [
                nominal.get(n, x)
                for n, x in zip(problem.space.names, problem.space.nominal, strict=True)
            ]
        )
        if (failure := problem.rows.explain(values)) is not None:
            raise SimulationError(failure)
        return values[None, :]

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
