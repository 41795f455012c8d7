"""Choosing between the two warm-ups."""

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.chains import Plan, WarmUp
from hortega.sampling.density import LogDensity
from hortega.sampling.plain.learning import LearntWarmUp
from hortega.sampling.plain.ridges import spread_out
from hortega.sampling.plain.search import Found
from hortega.sampling.plain.target import Target, Walled
from hortega.sampling.plain.warm_up import MixtureWarmUp
from hortega.sampling.scheduler import Scheduler


class Escalation(WarmUp):
    """A mixture for as long as it serves, and then a learnt density."""

    attempts = 2 * tuning.MIXTURE_ATTEMPTS

    def __init__(self, density: LogDensity, found: Found, scheduler: Scheduler) -> None:
        self._density, self._found, self._scheduler = density, found, scheduler
        self._mixture = MixtureWarmUp(Target(density), found.population, scheduler)
        self._learnt: LearntWarmUp | None = None

    def plan(self, ess: int, attempt: int, seen: Floats | None) -> Plan:
        if self._learnt:
            return self._learnt.plan(ess, attempt, seen)
        if attempt < tuning.MIXTURE_ATTEMPTS:
            plan = self._mixture.plan(ess, attempt, seen)
            least = tuning.SPRAWLING_ACCEPTANCE if self._density.sprawls else tuning.POOR_ACCEPTANCE
            if self._mixture.acceptance > least:
                return plan
        self._learnt = self._learning(self._found.population if seen is None else seen)
        return self._learnt.plan(ess, attempt, None)

    def _learning(self, drawn: Floats) -> LearntWarmUp:
        density, scheduler, unit = self._density, self._scheduler, tuning.SMALL_POPULATION
        chosen = scheduler.generator().integers(drawn.shape[1], size=tuning.PULLED)
        affordable = scheduler.left / (tuning.LEARNING_STEPS * density.costs.point)
        count = unit * max(1, int(min(affordable, tuning.LEARNING_POPULATION) // unit))
        rough = Walled(density.limited(density.searching_steps, tuning.LOOSENING))
        values = np.hstack([self._found.summits, drawn[:, chosen]])
        state = spread_out(rough, values, count, scheduler)
        return LearntWarmUp(Walled(density), rough, state, scheduler)
