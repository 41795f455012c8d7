"""Running chains with a frozen kernel until they converge, and adapting again if they do not."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.diagnostics import Diagnosis, diagnose
from hortega.sampling.kernel import Kernel
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State, Tally

MOST_NUMBERS = 250_000_000  # kept in the draws


@dataclass(frozen=True)
class Plan:
    """How chains are to run.

    Attributes:
        starts: The values (value, chain) that the chains start from.
        team: How many chains take their steps together, as one job.
        thin: How many steps are likely to lie between draws worth keeping.
        spacing: How many such draws are likely to be worth one independent draw.
        seconds, solves: What one step of one chain takes.
        doubt: Why these chains will not have converged, whatever their diagnosis.
    """

    kernel: Kernel
    starts: Floats
    team: int
    thin: int
    spacing: float
    seconds: float
    solves: float
    doubt: str | None = None


class WarmUp(ABC):
    """Whatever learns a kernel, in up to so many `attempts`. Continued chains skip some."""

    attempts, skipped = tuning.MOST_ATTEMPTS, tuning.MOST_ATTEMPTS - 2

    @abstractmethod
    def plan(self, ess: int, attempt: int, seen: Floats | None) -> Plan:
        """Adapt, for longer at each attempt, and to the values (value, draw) last seen if any."""


class Chains(NamedTuple):
    """Draws (chain, draw, value), and about how many solves lie between one and the next.

    Attributes:
        doubt: Why they have not converged, where their diagnosis cannot show it.
    """

    draws: Floats
    diagnosis: Diagnosis
    solves: float
    doubt: str | None = None

    @property
    def values(self) -> Floats:
        """(value, draw)."""
        return self.draws.reshape(-1, self.draws.shape[2]).T


def converge(
    warm_up: WarmUp, ess: int, scheduler: Scheduler, earlier: Chains | None = None
) -> Chains:
    """Chains that have converged, unless the budget ran out. They continue any `earlier` ones."""
    # Draws of chains that are still far apart would only hold the new ones back.
    chains, kept = earlier, earlier if earlier and earlier.diagnosis.r_hat.max() < 1.1 else None
    for attempt in range(warm_up.skipped if earlier else 0, warm_up.attempts):
        # The first half of chains that did not converge may be only their way in.
        later = chains and chains._replace(draws=chains.draws[:, chains.draws.shape[1] // 2 :])
        before = scheduler.tally.seconds
        plan = warm_up.plan(ess, attempt, later.values if later else None)
        retry = max(scheduler.tally.seconds - before, tuning.QUICKEST_RETRY)
        patient = attempt == warm_up.attempts - 1 or scheduler.spent > 0.5
        chains = _run(plan, ess, scheduler, None if patient else retry, kept)
        # With the budget gone, another attempt would trade these chains for a few new draws.
        is_last = patient or scheduler.spent > tuning.LAST_RETRY_SHARE
        if (chains.diagnosis.meets(ess) and not chains.doubt) or is_last:
            break
    assert chains
    return chains


def _run(
    plan: Plan, ess: int, scheduler: Scheduler, retry: float | None, earlier: Chains | None
) -> Chains:
    """Lengthen chains until they converge. Give up on a poor kernel if a `retry` is sooner."""
    starts, thin, draws = plan.starts, plan.thin, np.empty((*plan.starts.shape, 0))
    if earlier:
        draws = earlier.draws.transpose(2, 0, 1)
        starts, thin = draws[..., -1], max(thin, round(earlier.solves / plan.solves))
    states, chains = plan.kernel.state_at(starts, scheduler.tally).split(plan.team), len(draws[0])
    first = math.ceil(plan.spacing * max(ess / chains, tuning.ESS_PER_CHAIN))
    # A long run is looked at early, so that a poor kernel wastes little.
    is_long = first * chains * thin * plan.seconds > tuning.LONG_RUN
    length = math.ceil(1.15 * draws.shape[2]) if earlier else first // 3 if is_long else first
    worst = np.arange(0)
    while True:
        seconds = chains * thin * plan.seconds  # for one more draw of each chain
        affordable = int(scheduler.left / seconds)
        more = max(min(length - draws.shape[2], affordable), 16)
        scheduler.expect(more * seconds)
        parts, piece = [draws], math.ceil(tuning.LONGEST_JOB * len(states) / seconds)
        for count in np.diff([*range(0, more, piece), more]).tolist():
            jobs = [(state, count, thin) for state in states]
            ends = scheduler.run(partial(_advance, plan.kernel), jobs, count * seconds / len(jobs))
            states = [state for state, _ in ends]
            parts.append(np.concatenate([new for _, new in ends], axis=1))
        draws = np.concatenate(parts, axis=2)
        del parts
        # Most rounds fail on the same few values as the one before, so those go first.
        diagnosis, length = diagnose(draws[worst].transpose(1, 2, 0)), draws.shape[2]
        if is_whole := diagnosis.meets(ess):
            diagnosis = diagnose(draws.transpose(1, 2, 0))
            worst = np.argsort(-diagnosis.shortfalls(ess))[: tuning.WATCHED]
        shortfall = float(diagnosis.shortfalls(ess).max())
        needed = length * seconds * (shortfall - 1)
        # The further chains have come, the worse they must be for a fresh start to catch up.
        usual = length * thin / (first * plan.thin)
        poor = shortfall > max(2.5, usual) and usual * shortfall > 8
        hopeless = poor and needed > retry if retry else needed > tuning.HOPELESS * scheduler.budget
        if diagnosis.meets(ess) or more >= affordable or hopeless:
            final = draws.transpose(1, 2, 0)
            whole = diagnosis if is_whole else diagnose(final)
            return Chains(final, whole, thin * plan.solves, plan.doubt)
        # A shortfall is the worst of many noisy estimates, and so too large.
        growth = float(np.clip(shortfall**0.6, 1.12, 3))
        while length > 2 * first or length * growth * draws[..., 0].size > MOST_NUMBERS:
            draws, thin = draws[..., (length - 1) % 2 :: 2], 2 * thin
            length = draws.shape[2]
        length = max(math.ceil(length * growth), first)


def _advance(
    kernel: Kernel, job: tuple[State, int, int], rng: np.random.Generator, tally: Tally
) -> tuple[State, Floats]:
    return kernel.advance(*job, rng, tally)
