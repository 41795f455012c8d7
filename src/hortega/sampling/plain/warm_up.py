"""Fitting a mixture to a population while the population settles."""

import math
from dataclasses import replace

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.chains import Plan, WarmUp
from hortega.sampling.mixture import fit_mixture, with_tails
from hortega.sampling.plain.moves import Ladder, MoveStatistics, first_odds
from hortega.sampling.plain.population import move, with_lingering
from hortega.sampling.plain.target import Target
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State, drifts


class MixtureWarmUp(WarmUp):
    """It starts from values (value, draw) that are roughly from the posterior.

    Attributes:
        acceptance: That of independent draws, under the latest plan.
    """

    acceptance = 0.0

    def __init__(self, target: Target, values: Floats, scheduler: Scheduler) -> None:
        self._target, self._scheduler = target, scheduler
        self._state = self._trail = target.state_at(values, scheduler.tally)

    def plan(self, ess: int, attempt: int, seen: Floats | None) -> Plan:
        rng = self._scheduler.generator()
        if seen is not None:
            self._state = with_lingering(self._state, seen, self._target, self._scheduler)
            self._trail = with_lingering(self._trail, seen, self._target, self._scheduler)
        kernel, record = self._adapted(ess, attempt)
        self.acceptance = record.acceptance
        return _plan(kernel, record, self._state[rng.permutation(len(self._state))], ess, attempt)

    def _adapted(self, ess: int, attempt: int) -> tuple[Ladder, MoveStatistics]:
        """Refit the proposals to the population's trail until it settles and they stop improving.

        A long run is worth a fit to more draws. Later attempts take longer.
        """
        scheduler, count = self._scheduler, len(self._state)
        effective, odds = max(count / 2, len(self._trail) / 4), first_odds()
        wanted, most = min(ess * tuning.FITTED_SHARE, tuning.MOST_FITTED), tuning.MOST_STEPS
        steps = max(tuning.FIRST_STEPS << attempt, math.ceil(min(4 * wanted / count, most / 2)))
        kept = max((tuning.FIRST_STEPS + 1) << attempt, math.ceil(2 * wanted / count))
        best, allowance = 0.0, scheduler.spent + tuning.ADAPTING_SHARE
        while True:
            before, archive = self._state.possible().resized(count), self._trail.points
            mixture = fit_mixture(archive, np.ones(len(self._trail)), effective)
            kernel = Ladder(self._target, with_tails(mixture, archive), archive, odds)
            self._state, self._trail, record = move(kernel, before, scheduler, steps, kept=kept)
            odds = record.odds(tuning.GREED)
            enough = effective >= min(wanted, len(self._trail)) or steps >= most / 2
            effective = min(len(self._trail), count * (1 + steps * record.jump / 3))
            old, new = (np.vstack([x.log_density(), x.points]) for x in (before, self._state))
            drifting = drifts(old, new, count, tuning.DRIFT)
            improving = record.jump > tuning.IMPROVEMENT * best
            improving &= record.acceptance <= tuning.GOOD_ACCEPTANCE
            if (enough and not drifting and not improving) or scheduler.spent > allowance:
                return replace(kernel, odds=odds), record
            best = max(best, record.jump)
            steps = min(math.ceil(steps * (1 if drifting else tuning.LENGTHENING)), most << attempt)


def _plan(kernel: Ladder, record: MoveStatistics, state: State, ess: int, attempt: int) -> Plan:
    """Few long chains if their steps come in batches, and otherwise enough to fill a batch."""
    (cost, _, overhead), wide = kernel.costs, tuning.WIDE_TEAM
    acceptance, chains = record.acceptance, ess / tuning.ESS_PER_CHAIN
    # Effective draws a second. Rare acceptance also means uneven weights, hence the square.
    stepping = record.jump / (cost + overhead / (2 * wide))
    if acceptance**2 / cost > stepping / 2 and acceptance > 2 * tuning.WORTH_BATCHING:
        # Independent draws can stick where the proposal is thin, so retries take more other steps.
        team, calls = (wide, tuning.CALLS_IN_RETRY) if attempt else (4, tuning.CALLS_IN_BATCH)
        teams = int(np.clip(chains / (4 * team), 1 if attempt else 2, tuning.MOST_TEAMS))
        batch = int(
            np.clip(calls * overhead / (team * cost), tuning.SMALLEST_BATCH, tuning.LARGEST_BATCH)
        )
        thin = max(1, round((1 + attempt) * tuning.THINNED_JUMP / acceptance))
    else:
        team = wide * int(np.clip(min(overhead / (2 * cost), chains) / wide, 1, 4))
        teams = int(np.clip(chains / team, 1, tuning.MOST_TEAMS))
        batch = int(min(overhead / (team * cost), 2 * wide)) * (acceptance > tuning.WORTH_BATCHING)
        thin = round(min(tuning.THINNED_JUMP / (record.jump + 1e-9), tuning.MOST_THINNING))
        thin = max(batch + 1, thin)
    # Fresh draws stick just where those of a batch do, so leave room for the other steps.
    fresh = 0.0 if batch else min(kernel.odds[0], tuning.MOST_FRESH)
    odds = np.append(fresh, kernel.odds[1:] * (1 - fresh) / (1 - kernel.odds[0]))
    seconds = cost + (1 + bool(batch)) * overhead / (team * (batch + 1))
    starts = state.resized(teams * team).values
    return Plan(
        replace(kernel, odds=odds, batch=batch), starts, team, thin, tuning.SPACING, seconds, 1
    )
