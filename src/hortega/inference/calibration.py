"""Fitting a model to data."""

from __future__ import annotations

from numbers import Real
from typing import Any

from hortega.core.arrays import as_count, choose_seed
from hortega.core.errors import InputError, ModelError, require_known
from hortega.core.workers import Workers, count_workers
from hortega.inference import metropolis
from hortega.inference.density import density_of
from hortega.inference.fit import Fit, conclude
from hortega.likelihood.preparation import prepare
from hortega.sampling.chains import MOST_NUMBERS, sample

METHODS = ("default", "metropolis", "dram")
DEFAULT_ESS = 2000
MOST_SHARED = 300


def calibrate(
    model: Any,
    data: Any = None,
    *,
    ess: int = DEFAULT_ESS,
    seed: int | None = None,
    workers: Workers = None,
    method: str = "default",
    effort: float = 1.0,
    rtol: float = 1e-6,
    **options: Any,
) -> Fit:
    """Sample the posterior of a model's parameters, given data.

    Whatever the model leaves unsaid about priors and noise is assumed, and the fit shows those
    lines. The default method needs no tuning. It runs until every R-hat is below 1.01 and every
    bulk effective sample size reaches `ess`, or else returns with `converged` false and a warning.

    Args:
        model: A model, or a PEtab problem in place of both model and data.
        data: Observations, a DataFrame or the path of a table.
        ess: The least bulk effective sample size, over all that is estimated.
        workers: A number of threads or a Dask client. The draws do not depend on it.
        method: "metropolis" and "dram" are single-chain methods, which take further `options`.
        effort: Multiplies the work after which the default method gives up.
        rtol: The relative tolerance of the solver.
    """
    require_known(method, METHODS, "method")
    ess, seed = as_count(ess, "ess"), choose_seed(seed)
    count_workers(workers)
    if not isinstance(effort, Real) or not 0 < effort <= 1e6:
        raise InputError(f"effort must be a positive number up to a million, not {effort!r:.60}.")
    problem = prepare(model, data, rtol=rtol, correlate=True)
    space = problem.space
    if not len(space):
        raise ModelError("The model has no parameter to estimate.")
    if space.shared > MOST_SHARED:
        raise ModelError(
            f"{space.shared:,} parameters would be estimated, and the limit is {MOST_SHARED}. "
            "Give priors to the few that matter, which `sobol` finds: the rest are then fixed."
        )
    if method != "default":
        return metropolis.sample(problem, method, seed, workers, ess=ess, **options)
    if options:
        raise InputError(f"The default method has no option '{next(iter(options))}'.")
    as_count(ess, "ess", most=MOST_NUMBERS // (6 * len(space)))
    draws, diagnosis, tally = sample(density_of(problem), ess, seed, workers, float(effort))
    return conclude(
        problem,
        draws,
        ess=ess,
        seed=seed,
        settings={"method": method, "ess": ess, "effort": effort, "rtol": rtol},
        solves=tally.solves,
        failures=tally.failures,
        diagnosis=diagnosis,
        failure=tally.explain(),
    )
