"""Running chains with a frozen kernel until they converge, and adapting again if they do not."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.progress import progress
from hortega.core.workers import Workers
from hortega.sampling.adaptation import adapt, part_groups
from hortega.sampling.crew import MOST_JOBS, Crew
from hortega.sampling.density import Hierarchy, LogDensity
from hortega.sampling.diagnostics import Diagnosis, diagnose
from hortega.sampling.groups import Grouped
from hortega.sampling.moves import MoveStatistics, TransitionKernel
from hortega.sampling.search import search
from hortega.sampling.targets import State, Tally, Target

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
    density: LogDensity, ess: int, seed: int, workers: Workers, effort: float
) -> tuple[Floats, Diagnosis, Tally]:
    """Draws (chain, draw, parameter), which have converged unless the budget ran out."""
    cost = density.timing[0]
    budget = effort * float(np.clip(3e6 * cost, 20, 600)) * max(1, ess / 4000)
    with progress("Calibrating") as advance, np.errstate(all="ignore"):
        crew = Crew(np.random.SeedSequence(seed), workers, budget, advance)
        if isinstance(density, Hierarchy):
            state, steps = search(density.pooled(), crew)
            target: Target = (grouped := Grouped(density.limited(30 * steps)))
            values = part_groups(grouped, state, crew)
        else:
            state, steps = search(density, crew)
            target, values = Target(density.limited(30 * steps)), state.values
        state = trail = target.evaluate(target.locate(values), crew.tally)
        for attempt in range(MOST_ATTEMPTS):
            kernel, state, trail, record = adapt(target, state, trail, crew, attempt, ess)
            plan = _plan(kernel, record, ess, attempt)
            kernel = _with_local_steps(kernel, plan)
            patient = attempt == MOST_ATTEMPTS - 1 or crew.spent > 0.5
            draws, diagnosis = _run(kernel, state, plan, ess, crew, patient)
            if diagnosis.meets(ess) or patient:
                break
            # Where chains lingered is where the proposal was too thin, so add their draws.
            target, flat = kernel.target, draws.reshape(-1, target.size)
            values = flat[crew.generator().integers(len(flat), size=len(trail) // 2)].T
            seen = target.evaluate(target.locate(values), crew.tally)
            trail, fresh = State.joined([trail, seen]), min(len(state) // 4, len(seen))
            state = State.joined([seen[:fresh], state[fresh:]])
    return draws, diagnosis, crew.tally


def _plan(kernel: TransitionKernel, record: MoveStatistics, ess: int, attempt: int) -> Plan:
    """Few long chains if their steps come in batches, and otherwise enough to fill a batch."""
    cost, overhead = kernel.target.cost, kernel.target.overhead
    acceptance = record.acceptance
    # Effective draws a second. Rare acceptance also means uneven weights, hence the square.
    by_leaps = acceptance**2 / cost
    by_sweeps = 0.5 * record.stride / (kernel.calls * (cost + overhead / 32))
    if by_leaps > by_sweeps and acceptance > 0.08:
        # Leaps can stick where the proposal is thin. Sweeps free them, so retries take more.
        team = 16 if attempt else 4
        teams = int(np.clip(ess / (4 * team * ESS_PER_CHAIN), 1 if attempt else 2, MOST_JOBS))
        leaps = int(
            np.clip((2 if attempt else 6) * kernel.calls * overhead / (team * cost), 4, 512)
        )
        thin = max(1, round((1 + attempt) * 0.7 / acceptance))
    else:
        team = 16 * int(np.clip(min(overhead / (32 * cost), ess / (16 * ESS_PER_CHAIN)), 1, 4))
        teams = int(np.clip(ess / (team * ESS_PER_CHAIN), 1, MOST_JOBS))
        leaps = int(min(kernel.calls * overhead / (team * cost), 32)) if acceptance > 0.04 else 0
        thin = max(leaps + 1, round(min(0.7 / (record.stride + 1e-9), 64)))
    cycle = (kernel.calls + bool(leaps)) * overhead + team * (leaps + kernel.calls) * cost
    return Plan(teams, team, leaps, thin, teams * cycle / (leaps + 1))


def _with_local_steps(kernel: TransitionKernel, plan: Plan) -> TransitionKernel:
    """Fresh draws stick just where leaps do, so leave room in the sweeps for other steps."""
    fresh = min(kernel.odds[0], 0.0 if plan.leaps and not kernel.target.groups else 0.6)
    local = kernel.odds[1:] * (1 - fresh) / (1 - kernel.odds[0])
    return replace(kernel, odds=np.append(fresh, local))


def _run(
    kernel: TransitionKernel, population: State, plan: Plan, ess: int, crew: Crew, patient: bool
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
        poor = shortfall > 2.5 and length * thin * shortfall > 8 * first * plan.thin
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
    kernel: TransitionKernel,
    leaps: int,
    count: int,
    thin: int,
    state: State,
    rng: np.random.Generator,
    record: MoveStatistics,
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
