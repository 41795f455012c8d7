"""Random-walk Metropolis-Hastings, and DRAM (Haario, Laine, Mira and Saksman 2006)."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from hortega.core.arrays import Floats, as_count, as_floats
from hortega.core.errors import InputError, require_known
from hortega.core.names import unused_name
from hortega.core.progress import progress
from hortega.core.workers import Workers, spread
from hortega.inference.density import density_of
from hortega.inference.fit import Fit, conclude
from hortega.likelihood.preparation import prepare
from hortega.likelihood.problem import Problem
from hortega.model.functions import symbol
from hortega.model.printer import expression_text
from hortega.sampling.diagnostics import diagnose
from hortega.sampling.metropolis.walk import LONGEST_LEG, LOW_ACCEPTANCE, AdaptiveWalk, start

OPTIONS = ("steps", "burn_in", "chains", "thin", "proposal", "variance")
FIRST_STEPS = 20_000
MOST_AUTOMATIC_STEPS = 640_000
KEPT_DRAWS = 20_000
MOST_CELLS = 200_000_000


def sample(
    problem: Problem, method: str, seed: int, workers: Workers, *, ess: float = 400, **options: Any
) -> Fit:
    """Run `method`, "metropolis" or "dram", on behalf of `calibrate`.

    Options:
        steps: For each chain, the burn-in included. By default the chains run until they converge.
        burn_in: How many steps to discard. The default is a fifth, or 5,000 if `steps` is not set.
        chains: 4 by default. The first starts at the nominal values, and others at prior draws.
        thin: Keep one draw in so many. By default, about 20,000 are kept in all.
        proposal: "tuned" fits it during the burn-in. "prior" gives each parameter of the curves
            its prior's sd, and a mapping gives sds by name; any others are tuned. For DRAM, which
            never stops adapting, this is only the first proposal.
        variance: Normal noise for each variable without an observe line: of this fixed variance,
            or, if "sampled", of one sd that is estimated with density 1/sd.
    """
    options.pop("accepted", None)  # in the settings of an earlier fit
    for option in options:
        require_known(option, OPTIONS, f"option of method '{method}'")
    problem = _with_variance(problem, options.get("variance"))
    if not len(problem.space):
        raise InputError("The model has nothing to estimate.")
    chains = as_count(options.get("chains", 4), "chains", most=1024)
    automatic = options.get("steps") is None
    steps = as_count(FIRST_STEPS + 5000 if automatic else options["steps"], "steps", 20, 10**10)
    burn_in = as_count(
        options.get("burn_in", steps // 5), "burn_in", 0, None if automatic else steps - 10
    )
    steps = burn_in + FIRST_STEPS if automatic else steps
    thin = options.get("thin", max(1, (steps - burn_in) * chains // max(KEPT_DRAWS, int(10 * ess))))
    thin = as_count(thin, "thin", most=(steps - burn_in) // 8)
    if (steps - burn_in) // thin * chains * len(problem.space) > MOST_CELLS:
        raise InputError(f"That would keep over {MOST_CELLS:,} numbers. Raise thin=.")
    proposal = options.get("proposal", "tuned")
    given = _given_sds(problem, proposal)
    density, of_noise, walks = density_of(problem), np.flatnonzero(problem.space.of_noise), []
    for number in range(chains):
        rng, delays = np.random.default_rng([seed, number]), method == "dram"
        chain = start(density, rng, 1 + delays, given, of_noise, at_nominal=number == 0)
        walks.append(AdaptiveWalk(chain, given, delays, burn_in, thin))
    with progress(f"Sampling by {method}", None if automatic else steps * chains) as advance:
        while True:
            while (done := walks[0].chain.steps) < steps:
                goal = min(steps, done + 5 * LONGEST_LEG)
                walks = list(
                    spread(
                        partial(AdaptiveWalk.run, steps=goal), walks, workers if chains > 1 else 1
                    )
                )
                advance((goal - done) * chains)
            free = np.array([np.concatenate(walk.kept) for walk in walks])
            draws = problem.space.to_values(free.reshape(-1, free.shape[2])).reshape(free.shape)
            diagnosis = diagnose(draws)
            if not automatic or diagnosis.meets(ess) or steps >= MOST_AUTOMATIC_STEPS:
                break
            steps += steps - burn_in
    accepted = sum(walk.chain.accepted for walk in walks)
    notes: tuple[str, ...] = ()
    if accepted < LOW_ACCEPTANCE * steps * chains:
        notes = (
            f"Only {accepted:,} of {steps * chains:,} proposals were accepted: they are far wider "
            "than the posterior. Use proposal='tuned', and check the size of the noise.",
        )
    run = {"steps": steps, "burn_in": burn_in, "chains": chains, "thin": thin}
    return conclude(
        problem,
        np.ascontiguousarray(draws),
        ess=ess,
        seed=seed,
        settings={"method": method, "ess": ess, **options, **run, "accepted": accepted},
        solves=sum(walk.chain.solves for walk in walks),
        failures=sum(walk.chain.failures for walk in walks),
        notes=notes,
        diagnosis=diagnosis,
    )


def _given_sds(problem: Problem, proposal: Any) -> Floats:
    """The proposal's sds in free space, and NaN for those that are left to be tuned."""
    space = problem.space
    sds = np.full(len(space), np.nan)
    if not isinstance(proposal, Mapping):
        require_known(str(proposal), ("tuned", "prior"), "proposal")
        if proposal == "prior":
            return np.where(space.of_noise | (space.channels >= space.shared), np.nan, space.scales)
        return sds
    for name, given in proposal.items():
        require_known(name, space.names, "estimated parameter")
        sd, index = as_floats(given, f"The proposal's sd for {name}"), space.names.index(name)
        if sd.ndim or not 0 < sd < np.inf:
            raise InputError(f"The proposal's sd for {name} must be one positive number.")
        # A bounded parameter walks on a log or logit scale, to which its sd is carried locally.
        ends = space.nominal + np.outer([-1e-3, 1e-3], np.eye(len(space))[index] * sd)
        sds[index] = np.ptp(space.to_free(ends)[:, index]) / 2e-3
    return sds


def _with_variance(problem: Problem, variance: Any) -> Problem:
    if variance is None:
        return problem
    model = problem.original
    if isinstance(variance, str):
        require_known(variance, ["sampled"], "variance")
        scale = unused_name("sigma", (*model.states, *model.expressions, *model.parameters))
    elif (value := as_floats(variance, "variance")).ndim or not 0 < value < np.inf:
        raise InputError("variance must be a positive number, or 'sampled'.")
    else:
        scale = repr(math.sqrt(value))
    names = [
        expression_text(symbol(v)) for v in problem.data.variables if v not in model.observations
    ]
    if not names:
        raise InputError("variance= has no effect: every variable has an observe line already.")
    lines = "\n".join(f"observe {name} ~ normal({name}, {scale})" for name in names)
    return prepare(model.with_lines(lines), problem.given, rtol=problem.rtol, design=False)
