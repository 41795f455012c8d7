"""From a first population to converged chains: adapt a kernel, freeze it, and run."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.progress import progress
from hortega.core.workers import Workers
from hortega.inference.diagnostics import Diagnosis, diagnose
from hortega.inference.problem import MOST_STEPS, Problem
from hortega.inference.sampler.crew import MOST_JOBS, Crew
from hortega.inference.sampler.groups import Grouped
from hortega.inference.sampler.mixture import fit_mixture
from hortega.inference.sampler.moves import DIFFERENCE_ODDS, FIRST_ODDS, Kernel, Record
from hortega.inference.sampler.search import search
from hortega.inference.sampler.targets import State, Tally, Target

# R-hat² is about 1 + 2/(the ESS of one chain), so a chain needs this many to get below 1.01.
ESS_PER_CHAIN = 150
MOST_ATTEMPTS = 4
MOST_NUMBERS = 60_000_000  # kept in the draws


@dataclass(frozen=True)
class Plan:
    """How chains run: in teams, by cycles of `leaps` and one sweep, keeping every `thin`-th."""

    teams: int
    team: int
    leaps: int
    thin: int
    seconds: float  # for one step of every chain

    @property
    def chains(self) -> int:
        return self.teams * self.team


def sample(
    problem: Problem, ess: int, seed: int, workers: Workers, effort: float
) -> tuple[Floats, Diagnosis, Tally]:
    """Draws (chain, draw, parameter), which have converged unless the budget ran out."""
    grouped = bool(problem.space.effects)
    cost = Target(problem).cost
    budget = effort * float(np.clip(3e6 * cost, 20, 600)) * max(1, ess / 4000)
    with progress("Calibrating") as advance, np.errstate(all="ignore"):
        crew = Crew(np.random.SeedSequence(seed), workers, budget, advance)
        state, steps = search(problem.pooled() if grouped else problem, crew)
        limited = problem.limited(min(30 * steps, MOST_STEPS))
        target = Grouped(limited) if grouped else Target(limited)
        values = _with_groups(target, state, crew) if grouped else state.values
        for attempt in range(MOST_ATTEMPTS):
            kernel, state, record = _adapt(target, values, crew, attempt)
            plan = _plan(kernel, record, ess, attempt)
            patient = attempt == MOST_ATTEMPTS - 1 or crew.spent > 0.5
            draws, diagnosis = _run(kernel, state, plan, ess, crew, patient)
            if diagnosis.meets(ess) or patient:
                break
            # Where chains lingered is where the proposal was too thin, so fit it to their draws.
            target, flat = kernel.target, draws[:, draws.shape[1] // 4 :].reshape(-1, target.size)
            values = flat[crew.generator().integers(len(flat), size=len(state))].T
    return draws, diagnosis, crew.tally


def _with_groups(target: Target, pooled: State, crew: Crew) -> Floats:
    """A population from the pooled model's, once the groups have drawn apart.

    The spreads are held until then. While the noise still explains the differences between
    groups they would collapse, and a spread near zero is slow to recover.
    """
    count = 16 * int(np.clip(0.25 * target.overhead / target.cost, 2, 16))
    count = max(count, 16 * math.ceil(target.outer / 4))
    space, rng = target.problem.space, crew.generator()
    free = 0.1 * rng.standard_normal((target.size, count))
    free[: space.shared] = pooled.points[:, rng.integers(len(pooled), size=count)]
    spreads = [effect.spread for effect in space.effects if effect.spread < space.shared]
    free[spreads] = np.quantile(pooled.points[spreads], 0.3, axis=1, keepdims=True)
    state = target.evaluate(target.locate(space.to_values(free.T).T), crew.tally)
    mixture = fit_mixture(
        free[: target.outer] + 0.1 * rng.random((target.outer, count)), np.ones(count), 1
    )
    for _ in range(12):
        target, before = _refit(target, state, crew)
        kernel = Kernel(target, mixture, before.points[: target.outer], DIFFERENCE_ODDS)
        state = crew.stir(kernel, before, 8)[0]
        if not _drifts(before, state, target.outer, 0.6):
            break
    free = space.to_free(state.values.T).T
    free[spreads] += 0.25 * rng.standard_normal((len(spreads), count))
    shared = space.shared_values(free[: space.shared])[0]
    return np.concatenate([shared, state.values[space.shared :]])


def _refit(
    target: Target, state: State, crew: Crew, trail: State | None = None, effective: float = 0
) -> tuple[Target, State]:
    """Better coordinates for a population, and the population in them, without stragglers."""
    if isinstance(target, Grouped):
        state = _without_stragglers(state, crew.generator())
        target = target.refitted(state, crew.tally, trail, effective)
        state = target.evaluate(target.locate(state.values), crew.tally)
    return target, state[np.resize(np.flatnonzero(state.log_density() > -np.inf), len(state))]


def _adapt(
    target: Target, values: Floats, crew: Crew, attempt: int
) -> tuple[Kernel, State, Record]:
    """Refit the proposals to the moving population until it settles and they stop improving."""
    state = start = target.evaluate(target.locate(values), crew.tally)
    trail, effective, odds = state, len(state) / 2, FIRST_ODDS
    sweeps = (10 if target.groups else 3) << attempt
    best, allowance, drifting = 0.0, crew.spent + 0.15, bool(target.groups and not attempt)
    while True:
        target, state = _refit(target, state, crew, None if trail is start else trail, effective)
        archive = trail.points[: target.outer]
        mixture = fit_mixture(archive, np.ones(len(trail)), effective, heavy=attempt > 0)
        # Steps within the mixture cannot go far beyond where the population has been.
        chosen = 0.25 * odds + 0.75 * DIFFERENCE_ODDS if drifting else odds
        kernel, before, settled = Kernel(target, mixture, archive, chosen), state, not drifting
        state, trail, record = crew.stir(kernel, state, sweeps, kept=4 << attempt)
        odds = record.odds()
        effective = min(len(trail), len(state) * (1 + sweeps * record.stride / 3))
        drifting = _drifts(before, state, target.outer)
        good = record.acceptance > 0.55 or (record.stride > 0.25 and target.groups > 0)
        improving = record.stride > 1.15 * best and not good
        if (settled and not drifting and not improving) or crew.spent > allowance:
            return replace(kernel, odds=odds), state, record
        best = max(best, record.stride) if settled else 0.0
        sweeps = min(math.ceil(sweeps * (1.1 if drifting else 1.6)), 128 << attempt)


def _drifts(before: State, after: State, outer: int, least: float = 0.3) -> bool:
    """Whether the population's density or position has moved by `least` sds, and not by chance."""
    old, new = (np.vstack([state.log_density(), state.points[:outer]]) for state in (before, after))
    sd = np.sqrt((old.var(axis=1) + new.var(axis=1)) / 2)
    limit = max(least, 3.3 * math.sqrt(2 / len(after)))
    return bool((np.abs(new.mean(axis=1) - old.mean(axis=1)) > limit * sd + 1e-9).any())


def _without_stragglers(state: State, rng: np.random.Generator) -> State:
    """Replace chains that are left behind, as a whole or in one group, by copies of others."""
    density = np.vstack([state.log_density(), state.terms])
    middle, high = np.quantile(np.maximum(density, -1e100), [0.5, 0.85], axis=1, keepdims=True)
    behind = (density < middle - 5 * (high - middle) - 8).any(axis=0)
    if not behind.any():
        return state
    if behind.mean() > 0.5:
        behind = density[0] < middle[0]
    chosen = np.where(behind, rng.choice(np.flatnonzero(~behind), len(state)), range(len(state)))
    return state[chosen]


def _plan(kernel: Kernel, record: Record, ess: int, attempt: int) -> Plan:
    """Few long chains if their steps come in batches, and otherwise enough to fill a batch."""
    cost, overhead = kernel.target.cost, kernel.target.overhead
    acceptance = record.acceptance
    # Effective draws a second. Rare acceptance also means uneven weights, hence the square.
    by_leaps = acceptance**2 / cost
    by_sweeps = 0.5 * record.stride / (kernel.calls * (cost + overhead / 32))
    leaping = by_leaps > by_sweeps and acceptance > 0.08
    if leaping and not attempt:
        team, teams = 4, int(np.clip(ess / (16 * ESS_PER_CHAIN), 2, MOST_JOBS))
        leaps = int(np.clip(6 * kernel.calls * overhead / (team * cost), 4, 512))
        thin = max(1, round(0.7 / acceptance))
    else:
        # Leaps can stick where the proposal is thin. Sweeps free them, and get half of the time.
        team = 16 * int(np.clip(min(overhead / (32 * cost), ess / (16 * ESS_PER_CHAIN)), 1, 4))
        teams = int(np.clip(ess / (team * ESS_PER_CHAIN), 1, MOST_JOBS))
        leaps = int(min(kernel.calls * overhead / (team * cost), 32)) if acceptance > 0.04 else 0
        thin = leaps + 1 if leaps else int(np.clip(0.3 / (record.stride + 1e-9), 1, 64))
    cycle = (kernel.calls + bool(leaps)) * overhead + team * (leaps + kernel.calls) * cost
    return Plan(teams, team, leaps, thin, teams * cycle / (leaps + 1))


def _run(
    kernel: Kernel, population: State, plan: Plan, ess: int, crew: Crew, patient: bool
) -> tuple[Floats, Diagnosis]:
    """Lengthen chains until they converge. Unless `patient`, give up on a poor kernel."""
    chosen = np.resize(crew.generator().permutation(len(population)), plan.chains)
    states = [population[team] for team in chosen.reshape(plan.teams, plan.team)]
    draws = np.empty((len(population.values), plan.chains, 0))
    length = first = math.ceil(2.2 * max(ess / plan.chains, ESS_PER_CHAIN))
    thin = plan.thin
    while True:
        affordable = int((1 - crew.spent) * crew.budget / (plan.seconds * thin))
        more = max(min(length - draws.shape[2], affordable), 16)
        work = partial(_advance, kernel, plan.leaps, more, thin)
        outcomes = crew.run(work, states, more * thin * plan.seconds / plan.teams)[0]
        states = [state for state, _ in outcomes]
        draws = np.concatenate([draws, np.concatenate([new for _, new in outcomes], axis=1)], 2)
        diagnosis = diagnose(draws.transpose(1, 2, 0))
        shortfall, length = diagnosis.shortfall(ess), draws.shape[2]
        # Adapting again costs about as much as the warm-up did.
        poor = length * thin * shortfall > 8 * first * plan.thin
        poor &= length * thin * plan.seconds * (shortfall - 1) > 0.3
        hopeless = length * thin * plan.seconds * (shortfall - 1) > 20 * crew.budget
        if diagnosis.meets(ess) or more >= affordable or (hopeless if patient else poor):
            return draws.transpose(1, 2, 0), diagnosis
        growth = float(np.clip(1.1 * shortfall, 1.15, 3))
        while length > 2 * first or (length * growth * draws[..., 0].size > MOST_NUMBERS):
            draws, thin = draws[..., (length - 1) % 2 :: 2], 2 * thin
            length = draws.shape[2]
        length = math.ceil(length * growth)


def _advance(
    kernel: Kernel,
    leaps: int,
    count: int,
    thin: int,
    state: State,
    rng: np.random.Generator,
    record: Record,
) -> tuple[State, Floats]:
    """`count` further draws of a team, as (parameter, chain, draw)."""
    kept, left = [], count * thin
    while left:
        if batch := min(leaps, left - 1):
            state, visited = kernel.leap(state, batch, rng, record)
            kept.append(visited[..., (left - 1) % thin :: thin].copy())
        state = kernel.sweep(state, rng, record)
        left -= batch + 1
        if left % thin == 0:
            kept.append(state.values[..., None])
    return state, np.concatenate(kept, axis=2)
