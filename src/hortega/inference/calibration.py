"""Fitting a model to data."""

import threading
from numbers import Real
from typing import Any

import numpy as np

from hortega.core.arrays import Floats, as_count, choose_seed
from hortega.core.errors import InputError, ModelError, require_known
from hortega.core.workers import Workers, cancellable, count_workers
from hortega.inference import metropolis
from hortega.inference.density import density_of
from hortega.inference.fit import Fit, conclude
from hortega.inference.pilot.piloting import piloted
from hortega.likelihood.problem import Problem
from hortega.sampling.chains import MOST_NUMBERS, Chains
from hortega.sampling.default import sample

METHODS = ("default", "metropolis", "dram")
DEFAULT_ESS = 2000
MOST_SHARED = 300
CARRIED_DRAWS = 1024


def calibrate(
    model: Any,
    data: Any = None,
    *,
    ess: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
    method: str = "default",
    effort: float = 1.0,
    rtol: float | None = None,
    start: Fit | None = None,
    cancel: threading.Event | None = None,
    **options: Any,
) -> Fit:
    """Sample the posterior of a model's parameters, given data.

    Whatever the model leaves unsaid about priors and noise is assumed, and the fit shows those
    lines. The default method needs no tuning. It runs until every R-hat is below 1.01 and every
    bulk effective sample size reaches `ess`, or else returns with `converged` false and a warning.

    Args:
        model: A model. Or, in place of both model and data, a PEtab problem or a fit to continue.
        data: Observations, a DataFrame or the path of a table.
        ess: The least bulk effective sample size, over all that is estimated: 2,000 by default.
        workers: A number of threads or a Dask client. The draws do not depend on it.
        method: "metropolis" and "dram" are single-chain methods, which take further `options`.
        effort: Multiplies the work after which the default method gives up.
        rtol: The relative tolerance of the solver: 1e-6 by default.
        start: A fit of a similar model or of similar data, to take the place of most of the search.
        cancel: Once any thread sets this, the fit stops with a `CancelledError`.
    """
    require_known(method, METHODS, "method")
    seed, earlier = choose_seed(seed), model if isinstance(model, Fit) else None
    count_workers(workers)
    if not isinstance(effort, Real) or not 0 < effort <= 1e6:
        raise InputError(f"effort must be a positive number up to a million, not {effort!r:.60}.")
    if earlier and any(given is not None for given in (data, rtol, start)):
        raise InputError(
            "A fit is continued with its own data and tolerance. To change those, give a model "
            "and data, with start= the fit."
        )
    if (earlier or start is not None) and method != "default":
        raise InputError("Only the default method can continue a fit, or start from one.")
    usual = earlier.settings.get("ess", DEFAULT_ESS) if earlier else DEFAULT_ESS
    ess = as_count(usual if ess is None else ess, "ess")
    with cancellable(cancel):
        problem = earlier.problem if earlier else _prepared(model, data, rtol)
        if method != "default":
            return metropolis.sample(problem, method, seed, workers, ess=ess, **options)
        if options:
            raise InputError(f"The default method has no option '{next(iter(options))}'.")
        as_count(ess, "ess", most=MOST_NUMBERS // (3 * len(problem.space)))
        if earlier and earlier.converged and earlier.diagnosis.meets(ess):
            return earlier
        known = _chains(earlier) if earlier else _carried(start, problem, seed)
        chains, tally = sample(density_of(problem), ess, seed, workers, float(effort), known)
    return conclude(
        problem,
        chains.draws,
        ess=ess,
        seed=seed,
        settings={"method": method, "ess": ess, "effort": effort, "rtol": problem.rtol},
        solves=tally.solves + (earlier.solves if earlier else 0),
        failures=tally.failures + (earlier.failures if earlier else 0),
        diagnosis=chains.diagnosis,
        failure=tally.explain(),
        doubt=chains.doubt,
    )


def _prepared(model: Any, data: Any, rtol: float | None) -> Problem:
    rtol = 1e-6 if rtol is None else rtol
    is_ready = isinstance(model, Problem)
    problem: Problem = model if is_ready else piloted(model, data, rtol=rtol, correlate=True)
    if not len(problem.space):
        raise ModelError("The model has no parameter to estimate.")
    if (shared := problem.space.shared) > MOST_SHARED:
        raise ModelError(
            f"{shared:,} parameters would be estimated, and the limit is {MOST_SHARED}. "
            "Give priors to the few that matter, which `sobol` finds: the rest are then fixed."
        )
    return problem


def _chains(fit: Fit) -> Chains | Floats:
    if fit.settings.get("method") != "default":
        return fit.sample(CARRIED_DRAWS).T
    # About half of a fit's solves lie between the draws that it kept.
    return Chains(fit.draws, fit.diagnosis, fit.solves / (2 * fit.draws[..., 0].size))


def _carried(start: Fit | None, problem: Problem, seed: int) -> Floats | None:
    """An earlier fit's draws as values (value, draw) of this problem."""
    if start is None:
        return None
    if not isinstance(start, Fit):
        raise InputError(f"start must be a fit, from calibrate or load, not {start!r:.60}.")
    space, source = problem.space, start.problem.space
    if set(space.names).isdisjoint(source.names):
        raise InputError("The fit to start from has no parameter in common with this model.")
    values = space.carry(source, start.sample(CARRIED_DRAWS), np.random.default_rng(seed))
    # The priors may have changed, and what they now rule out is moved just inside them.
    return space.to_values(space.to_free(values)).T
