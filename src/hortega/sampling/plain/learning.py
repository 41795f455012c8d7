"""Learning a posterior that no small mixture fits, from a population that it moves in turn.

This is the scheme of Gabrié et al. (2022). The chains that follow have the density frozen.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.autoregressive import Autoregressive
from hortega.sampling.chains import Plan, WarmUp
from hortega.sampling.kernel import Choice
from hortega.sampling.mixture import roots_of
from hortega.sampling.plain.moves import Ladder, MoveStatistics, first_odds
from hortega.sampling.plain.population import move, with_lingering
from hortega.sampling.plain.target import Walled
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State, Tally, drifts

UNSETTLED = "The warm-up was still finding new parts of the posterior."


@dataclass
class _Half:
    """Half of a population, its recent trails with the draws that each is worth, and their fit."""

    state: State
    trails: list[tuple[State, float]]
    proposal: Autoregressive | None = None

    @property
    def archive(self) -> State:
        return State.joined([trail for trail, _ in self.trails])


class LearntWarmUp(WarmUp):
    """Rounds of training and moving, in epochs, until the population stops changing.

    Each half is moved by what was learnt from the other. A density that has seen a chain would
    draw it out of a thin tail faster than others enter, and the tail would be lost.

    Args:
        rough: The target from cheaper solves, which serves until the chains start.
    """

    def __init__(self, target: Walled, rough: Walled, state: State, scheduler: Scheduler) -> None:
        self._exact, self._target, self._scheduler = target, rough, scheduler
        parts = state.split(len(state) // 2)
        self._halves = [_Half(part, [(part, len(part) / 2)]) for part in parts]
        self._odds, self._rounds = first_odds(), 0
        self._ladders: list[Ladder] = []
        self._history: list[Floats] = []

    def plan(self, ess: int, attempt: int, seen: Floats | None) -> Plan:
        scheduler, rng = self._scheduler, self._scheduler.generator()
        if seen is not None:
            for half in self._halves:
                half.state = with_lingering(half.state, seen, self._target, scheduler)
        end, best = scheduler.spent + tuning.LEARNING_SHARE * (1 - scheduler.spent), 0.0
        while True:
            self._history.append(self._state().points)
            for _ in range(tuning.ROUNDS_PER_EPOCH):
                ladders, record = self._round()
                if scheduler.spent > end:
                    break
            ladders = [replace(ladder, target=self._exact) for ladder in ladders]
            self._ladders = [*self._ladders, *ladders][-tuning.MOST_PROPOSALS :]
            # The longer a population has crept, the longer it must stand still.
            before = self._history[2 * len(self._history) // 3]
            is_settled = not _changed(before, self._state().points)
            if not is_settled:
                self._restart()
            improving = tuning.IMPROVEMENT * best < record.acceptance <= tuning.GOOD_ACCEPTANCE
            if (is_settled and not improving) or scheduler.spent > end:
                break
            best = record.acceptance
        state = self._state()
        plan = _plan(self._ladders, record, state[rng.permutation(len(state))], ess)
        return plan if is_settled else replace(plan, doubt=UNSETTLED)

    def _restart(self) -> None:
        """Begin new densities, since the old ones' linear parts no longer fit.

        The halves swap their chains, so that those stranded in a negligible place are drawn out.
        """
        first, second = self._halves
        self._halves = [_Half(second.state, first.trails), _Half(first.state, second.trails)]

    def _state(self) -> State:
        return State.joined([half.state for half in self._halves])

    def _round(self) -> tuple[list[Ladder], MoveStatistics]:
        scheduler, ladders, total = self._scheduler, [], MoveStatistics()
        remembered = min(2 + self._rounds // tuning.ROUNDS_PER_MEMORY, tuning.MOST_REMEMBERED)
        work = partial(_train, self._target, tuning.TRAINING_STEPS * remembered // 2)
        for half, proposal in zip(
            self._halves, scheduler.run(work, self._halves, 1.0), strict=True
        ):
            half.proposal = proposal
            ladders.append(Ladder(self._target, proposal, half.archive.points, self._odds))
        for half, ladder in zip(self._halves, reversed(ladders), strict=True):
            steps = tuning.ROUND_STEPS
            half.state, trail, record = move(ladder, half.state, scheduler, steps, kept=steps // 4)
            worth = len(half.state) * (0.25 + steps * record.jump / 2)
            half.trails, total = [*half.trails, (trail, worth)][-remembered:], total + record
        self._odds, self._rounds = total.odds(tuning.LEARNING_GREED), self._rounds + 1
        return ladders, total


def _train(
    target: Walled, steps: int, half: _Half, rng: np.random.Generator, tally: Tally
) -> Autoregressive:
    archive, worth = half.archive, sum(worth for _, worth in half.trails)
    proposal = half.proposal or Autoregressive(archive.points, target.walls, target.spans, rng)
    tally.seconds += steps * tuning.TRAINING_BATCH * proposal.costs.gradient
    return proposal.trained(archive.points, archive.log_density(), worth, steps, rng)


def _changed(before: Floats, after: Floats) -> bool:
    """Whether a population has moved, grown or shrunk, along a coordinate or across a ridge."""
    both = np.hstack([before, after])
    white = np.linalg.solve(roots_of(np.cov(both).reshape(1, len(both), -1) + 1e-200)[0], both)
    # Ranks, since a few chains in a far tail would decide the moments across a ridge.
    ranks = np.vstack([both, white]).argsort(axis=1).argsort(axis=1) / both.shape[1] - 0.5
    old, new = np.split(np.vstack([ranks, np.abs(ranks)]), 2, axis=1)
    return drifts(old, new, old.shape[1], tuning.SLOW_DRIFT)


def _plan(ladders: list[Ladder], record: MoveStatistics, state: State, ess: int) -> Plan:
    """Batches of independent draws that take as long as the local step between them."""
    cost, _, overhead = (kernel := ladders[-1]).costs
    # Two teams are faster only if most of the time goes to solves, which threads can share.
    team = tuning.LANES if kernel.target.density.costs.point > 2 * cost / 3 else tuning.WIDE_TEAM
    teams = max(tuning.WIDE_TEAM // team, int(ess / (tuning.ESS_PER_CHAIN * team)))
    batch = max(tuning.SMALLEST_BATCH, int(2 * overhead / (team * cost)))
    odds = np.append(0.0, kernel.odds[1:] / kernel.odds[1:].sum())
    seconds = cost + 2.5 * overhead / (team * (batch + 1))
    starts = state.resized(min(teams, tuning.MOST_TEAMS) * team).values
    thin = math.ceil(min(2 / (record.acceptance + 1e-9), tuning.MOST_THINNING))
    choice = Choice([replace(ladder, odds=odds) for ladder in ladders], batch)
    return Plan(choice, starts, team, thin, tuning.SPACING, seconds, 1)
