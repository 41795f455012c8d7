"""The search: fit the most promising candidates, and let the best fits propose the next."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.workers import Workers
from hortega.learning.discovery.dynamics import Dynamics
from hortega.learning.discovery.fitting import Fitter, Submodel, SubmodelBatch
from hortega.learning.discovery.plausibility import Plausibility
from hortega.learning.discovery.proposals import first_guesses, neighbours, wild_guesses
from hortega.learning.discovery.scaling import flatten
from hortega.learning.discovery.shooting import KNEES, Segments
from hortega.learning.discovery.subsets import Flows

ADDITIVE, PROPORTIONAL = 0, 3
# Models this far below the best in log posterior carry no weight, and are not pursued.
WINDOW = 10.0
PARENTS, CHILDREN = 4, 14
SHORT_ROUNDS, WHOLE_ROUNDS = 3, 10
FIT_ROUNDS = 12
# While a model leaves this share of a variable's variance unexplained, more wild guesses are made.
POOR = 0.1
# Only a series this long is ever judged in segments, as chaos requires.
LONG = 40


class Pool:
    """The best fit found so far for each set of flows, on one cutting of the data."""

    def __init__(self, fitter: Fitter, workers: Workers) -> None:
        self.fitter, self.workers = fitter, workers
        self.best: dict[Flows, Submodel] = {}
        self.attempts: Counter[Flows] = Counter()
        self._expanded: dict[Flows, float] = {}
        self._shapes: set[tuple[Flows, int]] = set()

    def add(self, candidates: Iterable[Submodel], rounds: int = FIT_ROUNDS) -> None:
        for one in self.fitter.fit(list(candidates), rounds, self.workers):
            self._shapes.add((one.flows, one.shape))
            if one.flows not in self.best or one.score > self.best[one.flows].score:
                self.best[one.flows] = one

    def ranked(self) -> list[Submodel]:
        found = (one for one in self.best.values() if one.score > -np.inf)
        return sorted(found, key=lambda one: -one.score)

    def leaders(self) -> list[Submodel]:
        """Those near the best, and those near the best that stays bounded."""
        ranked = self.ranked()
        bounded = next((one.score for one in ranked if one.bounded), -np.inf)
        return [
            one
            for one in ranked
            if one.score > (bounded if one.bounded else ranked[0].score) - WINDOW
        ]

    def grow(self) -> bool:
        """Fit what the best models not yet consulted propose. False once there are none."""
        leaders = self.leaders()
        fresh = [one for one in leaders if one.score > self._expanded.get(one.flows, -np.inf) + 1]
        parents = fresh[:PARENTS]
        if not any(one.bounded for one in parents):
            parents += [one for one in fresh if one.bounded][:2]
        if not parents:
            return False
        bar = next((one.score for one in leaders if one.bounded), -np.inf) - WINDOW
        children: dict[Flows, Submodel] = {}
        for parent in parents:
            self._expanded[parent.flows] = parent.score
            offered = neighbours(self.fitter, parent, 3 * CHILDREN)
            wanted = [
                one for one in offered if one.flows not in children and self._promises(one, bar)
            ]
            children |= {one.flows: one for one in wanted[:CHILDREN]}
        self.attempts.update(children.keys())
        self.add([*children.values(), *self._reshaped(leaders, parents)])
        return True

    def _promises(self, child: Submodel, bar: float) -> bool:
        """Worth a fit: new, or expected to do so much better that its last fit must have stuck."""
        if (earlier := self.best.get(child.flows)) is None:
            return child.score > bar
        return self.attempts[child.flows] < 3 and child.score > max(
            earlier.score + 2, bar + WINDOW / 2
        )

    def _reshaped(self, leaders: list[Submodel], parents: list[Submodel]) -> list[Submodel]:
        """The best model under every shape of noise, and the others under the best one's."""
        best = leaders[0]
        near = [one for one in self.ranked()[: 3 * CHILDREN] if one.score > best.score - 2 * WINDOW]
        trials = [(best, shape) for shape in range(len(self.fitter.segments.knees))]
        trials += [(one, best.shape) for one in near[1:]]
        for one in parents:
            first = one.shape - one.shape % len(KNEES)
            trials += [(one, first + knee) for knee in (ADDITIVE, PROPORTIONAL, len(KNEES) - 1)]
        untried = {(one.flows, s): one for one, s in trials if (one.flows, s) not in self._shapes}
        return [replace(one, shape=shape) for (_, shape), one in untried.items()]


def explore(
    dynamics: Dynamics,
    horizon: float,
    rng: np.random.Generator,
    workers: Workers,
    advance: Callable[[float], None],
) -> Pool:
    """Search on short segments, where a rough model can be fitted, and then on whole runs."""
    scaled = dynamics.scaled
    short = Pool(
        Fitter(dynamics, Plausibility(dynamics.space, scaled.positive), Segments.cut(scaled)),
        workers,
    )
    short.add(_seeds(short.fitter, rng))
    for round_ in range(SHORT_ROUNDS):
        if round_ == 0 or _unexplained(short) > POOR:
            short.add(wild_guesses(short.fitter, rng, ADDITIVE))
        short.grow()
        advance(1)

    positive = scaled.positive
    if ranked := short.ranked():
        # Now that the noise is known, a value well below zero shows a variable of both signs.
        depth = flatten(scaled.lowest, short.fitter.segments.knees[ranked[0].shape])
        positive = positive & (depth > -5 * noise_levels(short.fitter, ranked[0]))
    plausibility = Plausibility(dynamics.space, positive)
    whole = Pool(Fitter(dynamics, plausibility, Segments.whole(scaled), horizon), workers)
    join = short.fitter.segments.run_starts
    joined = [
        replace(one, starts=join(one.starts), shape=one.shape % len(KNEES))
        for one in ranked[: 3 * CHILDREN]
    ]
    whole.add([*joined, *_seeds(whole.fitter, rng)])

    pool = whole
    for round_ in range(WHOLE_ROUNDS):
        if round_ == 2 and _unpredictable(short, whole):
            pool = Pool(replace(short.fitter, plausibility=plausibility, horizon=horizon), workers)
            pool.add(ranked[: 3 * CHILDREN])
        if round_ == 2 and _unexplained(pool) > POOR:
            pool.add(wild_guesses(pool.fitter, rng, ADDITIVE))
        pool.grow()
        advance(1)
    return pool


def noise_levels(fitter: Fitter, candidate: Submodel) -> Floats:
    """Each variable's noise sd at its typical size, allowing for what the fit has absorbed."""
    batch, which = SubmodelBatch.of(fitter, [candidate]), np.zeros(1, dtype=np.int64)
    residuals, _ = fitter.segments.residuals(batch.predict(batch.points, which), batch.shapes)
    count = fitter.segments.counts.sum()
    return np.asarray(
        np.sqrt(count / max(count - batch.free.sum(), 1) / batch.noise(residuals, which)[1][0])
    )


def _seeds(fitter: Fitter, rng: np.random.Generator) -> list[Submodel]:
    """First guesses under both usual kinds of noise, and the model with no flows."""
    levels = np.array([means.mean(axis=0) for _, means in fitter.segments.curves])
    constants = np.zeros(len(fitter.dynamics.space.constants))
    still = Submodel((), np.zeros(0), constants, levels)
    seeds = {(still.flows, ADDITIVE): still}
    for shape in (ADDITIVE, PROPORTIONAL):
        for trust in (1.0, 0.3):
            seeds |= {
                (one.flows, shape): one for one in first_guesses(fitter, rng, shape, trust, 8)
            }
    return list(seeds.values())


def _unpredictable(short: Pool, whole: Pool) -> bool:
    """Whether long runs can be followed only a segment at a time."""
    if whole.fitter.segments.times.shape[1] < LONG or not short.ranked():
        return False
    if not whole.ranked():
        return True
    misses = []
    for pool in (short, whole):
        misses.append(
            np.log(noise_levels(pool.fitter, replace(pool.ranked()[0], shape=ADDITIVE))).mean()
        )
    return bool(misses[1] > misses[0] + np.log(2))


def _unexplained(pool: Pool) -> float:
    """The largest share of a variable's variance that the best model leaves as noise."""
    if not (ranked := pool.ranked()):
        return 1.0
    levels = noise_levels(pool.fitter, replace(ranked[0], shape=ADDITIVE))
    variances = [own.var() for own in pool.fitter.dynamics.scaled.values]
    return float(np.max(levels**2 / np.maximum(variances, 1e-6)))
