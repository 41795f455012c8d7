"""Fitting a kernel to a population while the population settles."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.chains import Plan, WarmUp
from hortega.sampling.mixture import fit_mixture
from hortega.sampling.plain.moves import FIRST_ODDS, MixtureKernel, MoveStatistics
from hortega.sampling.plain.population import move
from hortega.sampling.plain.target import Target
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State, drifts


class PlainWarmUp(WarmUp):
    """It starts from values (value, draw) that are roughly from the posterior."""

    def __init__(self, target: Target, values: Floats, scheduler: Scheduler) -> None:
        self._target, self._scheduler = target, scheduler
        self._state = self._trail = target.state_at(values, scheduler.tally)

    def plan(self, ess: int, attempt: int, seen: Floats | None) -> Plan:
        rng = self._scheduler.generator()
        if seen is not None:
            # Where chains lingered is where the proposal was too thin, so add their draws.
            chosen = seen[:, rng.integers(seen.shape[1], size=len(self._trail) // 2)]
            more = self._target.state_at(chosen, self._scheduler.tally)
            self._trail, fresh = State.joined([self._trail, more]), len(self._state) // 4
            self._state = State.joined([more[:fresh], self._state[fresh:]])
        kernel, record = self._adapted(ess, attempt)
        return _plan(kernel, record, self._state[rng.permutation(len(self._state))], ess, attempt)

    def _adapted(self, ess: int, attempt: int) -> tuple[MixtureKernel, MoveStatistics]:
        """Refit the proposals to the population's trail until it settles and they stop improving.

        A long run is worth a fit to more draws. Later attempts take longer, and have heavier tails.
        """
        scheduler, count = self._scheduler, len(self._state)
        effective, odds, wanted = (
            max(count / 2, len(self._trail) / 4),
            FIRST_ODDS,
            min(ess / 20, 4000),
        )
        steps = max(3 << attempt, min(64, round(4 * wanted / count)))
        kept = max(4 << attempt, math.ceil(2 * wanted / max(256, count)))
        best, allowance = 0.0, scheduler.spent + tuning.ADAPTING_SHARE
        while True:
            before, archive = self._state.possible().resized(count), self._trail.points
            mixture = fit_mixture(archive, np.ones(len(self._trail)), effective, heavy=attempt > 0)
            kernel = MixtureKernel(self._target, mixture, archive, odds)
            self._state, self._trail, record = move(kernel, before, scheduler, steps, kept=kept)
            odds, enough = record.odds(), effective >= min(wanted, len(self._trail)) or steps >= 64
            effective = min(len(self._trail), count * (1 + steps * record.jump / 3))
            old, new = (np.vstack([x.log_density(), x.points]) for x in (before, self._state))
            drifting = drifts(old, new, count, 0.3)
            improving = record.jump > 1.15 * best and record.acceptance <= tuning.GOOD_ACCEPTANCE
            if (enough and not drifting and not improving) or scheduler.spent > allowance:
                return replace(kernel, odds=odds), record
            best = max(best, record.jump)
            steps = min(math.ceil(steps * (1.1 if drifting else 1.6)), 128 << attempt)


def _plan(
    kernel: MixtureKernel, record: MoveStatistics, state: State, ess: int, attempt: int
) -> Plan:
    """Few long chains if their steps come in batches, and otherwise enough to fill a batch."""
    cost, _, overhead = kernel.target.density.costs
    acceptance, chains = record.acceptance, ess / tuning.ESS_PER_CHAIN
    # Effective draws a second. Rare acceptance also means uneven weights, hence the square.
    if acceptance**2 / cost > 0.5 * record.jump / (cost + overhead / 32) and acceptance > 0.08:
        # Independent draws can stick where the proposal is thin, so retries take more other steps.
        team = 16 if attempt else 4
        teams = int(np.clip(chains / (4 * team), 1 if attempt else 2, tuning.MOST_TEAMS))
        batch = int(np.clip((2 if attempt else 6) * overhead / (team * cost), 4, 512))
        thin = max(1, round((1 + attempt) * 0.7 / acceptance))
    else:
        team = 16 * int(np.clip(min(overhead / (32 * cost), chains / 16), 1, 4))
        teams = int(np.clip(chains / team, 1, tuning.MOST_TEAMS))
        batch = int(min(overhead / (team * cost), 32)) if acceptance > 0.04 else 0
        thin = max(batch + 1, round(min(0.7 / (record.jump + 1e-9), 64)))
    # Fresh draws stick just where those of a batch do, so leave room for the other steps.
    fresh = min(kernel.odds[0], 0.0 if batch else 0.6)
    odds = np.append(fresh, kernel.odds[1:] * (1 - fresh) / (1 - kernel.odds[0]))
    seconds = cost + (1 + bool(batch)) * overhead / (team * (batch + 1))
    starts = state.resized(teams * team).values
    return Plan(replace(kernel, odds=odds, batch=batch), starts, team, thin, 2.2, seconds, 1)
