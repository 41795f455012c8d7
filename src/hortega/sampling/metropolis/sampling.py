"""Random-walk Metropolis-Hastings, and DRAM (Haario, Laine, Mira and Saksman 2006)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from hortega.core.arrays import Booleans, Floats, as_count, as_floats
from hortega.core.errors import AnalysisError, InputError, require_known
from hortega.core.names import unused_name
from hortega.core.progress import progress
from hortega.core.workers import Workers, spread
from hortega.inference.fit import Fit, conclude
from hortega.likelihood.problem import Problem
from hortega.model.functions import symbol
from hortega.model.printer import expression_text
from hortega.sampling.diagnostics import diagnose
from hortega.sampling.metropolis.chain import Chain

OPTIONS = ("steps", "burn_in", "chains", "thin", "proposal", "variance")
FIRST_STEPS = 20_000
MOST_AUTOMATIC_STEPS = 640_000
KEPT_DRAWS = 20_000
MOST_CELLS = 200_000_000
SHORTEST_LEG, LONGEST_LEG = 100, 10_000
BEST_ACCEPTANCE = 0.25
LOW_ACCEPTANCE = 0.01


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
    walks = [
        _Walk(_start(problem, method, seed, number, given), given, method == "dram", burn_in, thin)
        for number in range(chains)
    ]
    with progress(f"Sampling by {method}", None if automatic else steps * chains) as advance:
        while True:
            while (done := walks[0].chain.steps) < steps:
                goal = min(steps, done + 5 * LONGEST_LEG)
                walks = list(
                    spread(partial(_Walk.run, steps=goal), walks, workers if chains > 1 else 1)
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


@dataclass
class _Walk:
    """A chain, with the schedule by which its proposal is adapted and its draws are kept.

    Attributes:
        given: The proposal's sd where the caller set it, and NaN where it is to be tuned.
    """

    chain: Chain
    given: Floats
    adapts_always: bool
    burn_in: int
    thin: int
    kept: list[Floats] = field(default_factory=list)
    recent: list[Floats] = field(default_factory=list)
    scale: float = 1.0

    def run(self, steps: int) -> _Walk:
        chain = self.chain
        while (done := chain.steps) < steps:
            burning = done < self.burn_in
            if done == (0 if self.adapts_always else self.burn_in):
                self._settle()
            adapting = self.adapts_always or (burning and np.isnan(self.given).any())
            leg = min(LONGEST_LEG, max(SHORTEST_LEG, done // 4 if adapting else done))
            leg, before = (
                min(leg, (self.burn_in if burning else steps) - done, steps - done),
                chain.accepted,
            )
            path = chain.advance(leg)
            if not burning:
                self.kept.append(path[(self.burn_in - done) % self.thin :: self.thin].copy())
            if adapting and leg >= SHORTEST_LEG:
                self._adapt(path, (chain.accepted - before) / leg, burning)
        return self

    def _adapt(self, path: Floats, acceptance: float, burning: bool) -> None:
        """Move the proposal towards 2.38²/d times the covariance of the recent path."""
        chain, size = self.chain, path.shape[1]
        # Legs grow by a quarter, so the last three make up about half of the chain.
        self.recent = [*self.recent[-2:], path]
        history = np.concatenate(self.recent)
        moves = np.count_nonzero(np.diff(history[:, 0]))
        trust = moves / (moves + 3 * size)
        old = chain.factor @ chain.factor.T / self.scale**2
        new = np.atleast_2d(np.cov(history.T)) * 2.38**2 / size
        if burning and not self.adapts_always:
            self.scale *= math.exp(acceptance - BEST_ACCEPTANCE)
        covariance = trust * new + (1 - trust) * old * (1.0 if acceptance > LOW_ACCEPTANCE else 0.1)
        covariance[np.diag_indices(size)] *= 1 + 1e-10
        chain.factor = self.scale * np.linalg.cholesky(covariance)

    def _settle(self) -> None:
        """Put in the sds that the caller set, beside those that were tuned."""
        if not np.isnan(self.given).all():
            tuned = np.linalg.norm(self.chain.factor, axis=1)
            self.chain.factor = np.diag(np.where(np.isnan(self.given), tuned, self.given))


def _start(problem: Problem, method: str, seed: int, number: int, given: Floats) -> Chain:
    space, rng = problem.space, np.random.default_rng([seed, number])
    chain = Chain(problem, rng, 1 + (method == "dram"), space.to_free(space.nominal), 0.0, given)
    chain.density = float(chain.evaluate(chain.point[None])[0])
    if number or chain.density == -np.inf:
        _move_to_best(chain, space.to_free(space.draw(256, rng)), -np.inf)
    if chain.density == -np.inf:
        cause = problem.rows.explain(space.nominal) or "The data are impossible under the noise."
        raise AnalysisError(
            f"Neither the nominal values nor 256 prior draws can start a chain. {cause}"
        )
    # A nominal noise is only its prior's median, from which a walk would take long to arrive.
    for axis in np.flatnonzero(~_predictive(problem)[: space.shared]):
        values = np.tile(space.to_values(chain.point), (64, 1))
        values[:, axis] = space.priors[axis].quantile((np.arange(64) + 0.5) / 64)
        _move_to_best(chain, space.to_free(values), chain.density)
    chain.factor = np.diag(_local_sds(chain) if np.isnan(given).any() else given)
    return chain


def _move_to_best(chain: Chain, points: Floats, least: float) -> None:
    densities = chain.evaluate(points)
    if densities.max() > least:
        chain.point, chain.density = points[densities.argmax()], float(densities.max())


def _predictive(problem: Problem) -> Booleans:
    """Which columns change the predictions, and not just the noise about them."""
    model = problem.model
    predictions = [noise.prediction for noise in model.observations.values()]
    names = [name.split("[")[0] for name in problem.space.names]
    return np.isin(names, [*model.dynamic_parameters, *model.reach(*predictions)])


def _local_sds(chain: Chain) -> Floats:
    """Along each axis, the longest step over which the log density bends by less than one."""
    size, scales = len(chain.point), chain.problem.space.scales
    shares = 0.25 ** np.arange(8)
    sds = np.empty(size)
    for axis, direction in enumerate(np.diag(scales)):
        offsets = np.concatenate([shares, -shares])[:, None] * direction
        above, below = chain.evaluate(chain.point + offsets).reshape(2, -1)
        gentle = np.abs(above + below - 2 * chain.density) < 1
        sds[axis] = scales[axis] * shares[gentle.argmax() if gentle.any() else -1]
    return sds * 2.38 / math.sqrt(size)


def _given_sds(problem: Problem, proposal: Any) -> Floats:
    """The proposal's sds in free space, and NaN for those that are left to be tuned."""
    space = problem.space
    sds = np.full(len(space), np.nan)
    if not isinstance(proposal, Mapping):
        require_known(str(proposal), ("tuned", "prior"), "proposal")
        if proposal == "prior":
            return np.where(_predictive(problem), space.scales, np.nan)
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
    return Problem(model.with_lines(lines), problem.given, rtol=problem.rtol)
