"""Starting a Metropolis chain, and adapting its proposal as it walks."""

import math
from dataclasses import dataclass, field

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.core.errors import AnalysisError
from hortega.sampling.density import LogDensity
from hortega.sampling.metropolis.chain import Chain

SHORTEST_LEG, LONGEST_LEG = 100, 10_000
BEST_ACCEPTANCE = 0.25
LOW_ACCEPTANCE = 0.01


@dataclass
class AdaptiveWalk:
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

    def run(self, steps: int) -> AdaptiveWalk:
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


def start(
    target: LogDensity,
    rng: np.random.Generator,
    stages: int,
    given: Floats,
    of_noise: Integers,
    at_nominal: bool,
) -> Chain:
    """A chain at the nominal values or at a good prior draw. `of_noise` lists coordinates."""
    chain = Chain(target, rng, stages, target.locate(target.nominal[:, None])[:, 0], 0.0, given)
    chain.density = float(chain.evaluate(chain.point[None])[0])
    if not at_nominal or chain.density == -np.inf:
        _move_to_best(chain, target.locate(target.draw(256, rng)).T, -np.inf)
    if chain.density == -np.inf:
        raise AnalysisError(
            "Neither the nominal values nor 256 prior draws can start a chain. "
            f"{target.explain(target.nominal)}"
        )
    # A nominal noise is only its prior's median, from which a walk would take long to arrive.
    for axis in of_noise:
        values = np.tile(target.unpack(chain.point[:, None])[0], 64)
        values[axis] = target.quantiles(axis, (np.arange(64) + 0.5) / 64)
        _move_to_best(chain, target.locate(values).T, chain.density)
    chain.factor = np.diag(_local_sds(chain) if np.isnan(given).any() else given)
    return chain


def _move_to_best(chain: Chain, points: Floats, least: float) -> None:
    densities = chain.evaluate(points)
    if densities.max() > least:
        chain.point, chain.density = points[densities.argmax()], float(densities.max())


def _local_sds(chain: Chain) -> Floats:
    """Along each axis, the longest step over which the log density bends by less than one."""
    size, scales = len(chain.point), chain.target.scales
    shares = 0.25 ** np.arange(8)
    sds = np.empty(size)
    for axis, direction in enumerate(np.diag(scales)):
        offsets = np.concatenate([shares, -shares])[:, None] * direction
        above, below = chain.evaluate(chain.point + offsets).reshape(2, -1)
        gentle = np.abs(above + below - 2 * chain.density) < 1
        sds[axis] = scales[axis] * shares[gentle.argmax() if gentle.any() else -1]
    return sds * 2.38 / math.sqrt(size)
