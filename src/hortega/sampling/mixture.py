"""A mixture of Student distributions, fitted to a population and used to propose from.

Points are (coordinate, sample) throughout.
"""

import math
from collections.abc import Sequence

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.sampling import tuning
from hortega.sampling.proposal import Proposal
from hortega.sampling.whitening import Skew


class StudentMixture(Proposal):
    """Components with `shares` (k,), `centres` (k, d), scale matrices (k, d, d) and `df` (k,)."""

    def __init__(self, shares: Floats, centres: Floats, scales: Floats, df: Floats) -> None:
        self.shares, self.centres, self.scales, self.df = shares / shares.sum(), centres, scales, df
        self.size = size = centres.shape[1]
        self.roots = roots_of(scales)
        self._whiten = _inverses(self.roots)
        constants = [math.lgamma((v + size) / 2) - math.lgamma(v / 2) for v in df]
        volumes = _log_volumes(self.roots) + size / 2 * np.log(math.pi * df)
        self._heights = (np.log(self.shares) + constants - volumes)[:, None]
        self._bounds = np.cumsum(self.shares)[:-1]

    @classmethod
    def of(cls, parts: Sequence[StudentMixture]) -> StudentMixture:
        """An even mixture of mixtures."""
        keys = ("shares", "centres", "scales", "df")
        return cls(*(np.concatenate([getattr(part, key) for part in parts]) for key in keys))

    def log_density(self, points: Floats) -> Floats:
        return _normalise(self._components(points)[0])[1]

    def densest(self, points: Floats) -> Integers:
        """The component that has the most density at each point."""
        return np.asarray(self._components(points)[0].argmax(axis=0))

    def distance(self, steps: Floats) -> Floats:
        """The guard sets the metric."""
        white = self._whiten[-1] @ steps
        return np.asarray(
            np.einsum("dn,dn->n", white, white) * (tuning.GUARD_WIDTH**2 / (2 * self.size))
        )

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        chosen = np.searchsorted(self._bounds, rng.random(count))
        df = self.df[chosen]
        return self.centres[chosen].T + self._scatter(chosen, df / rng.chisquare(df), rng)

    def crank_nicolson(
        self, points: Floats, steps: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The step is within a component that is drawn, with its variance, given the point."""
        logs, distances = self._components(points)
        odds, density = _normalise(logs)
        fresh, count = steps == 1, len(steps)
        bounds = np.cumsum(np.where(fresh, self.shares[:, None], odds)[:-1], axis=0)
        chosen = (bounds < rng.random(count)).sum(axis=0)
        df, centres = self.df[chosen], self.centres[chosen].T
        distance = np.where(fresh, 0.0, distances[chosen, np.arange(count)])
        variance = steps**2 * (df + distance) / rng.chisquare(np.where(fresh, df, df + self.size))
        kept = np.sqrt(1 - steps**2) * (points - centres)
        return centres + kept + self._scatter(chosen, variance, rng), density

    def _components(self, points: Floats) -> tuple[Floats, Floats]:
        distances, df = _distances(points, self.centres, self._whiten), self.df[:, None]
        return self._heights - (df + self.size) / 2 * np.log(1 + distances / df), distances

    def _scatter(self, chosen: Integers, variance: Floats, rng: np.random.Generator) -> Floats:
        normals = rng.standard_normal((len(chosen), self.size)) * np.sqrt(variance)[:, None]
        if len(chosen) * self.size**2 < 2000 * len(self.shares):
            return np.asarray((self.roots[chosen] @ normals[..., None])[..., 0].T)
        for component, root in enumerate(self.roots):
            own = np.flatnonzero(chosen == component)
            normals[own] = normals[own] @ root.T
        return np.asarray(normals.T)


class SkewedMixture:
    """A mixture that is fitted once each coordinate's skew has been taken out."""

    def __init__(self, points: Floats, effective: float) -> None:
        self._skew = Skew(points, effective)
        weights = np.ones(points.shape[1])
        self._mixture = fit_mixture(self._skew.straight(points), weights, effective)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self._skew.bent(self._mixture.draw(count, rng))[0]

    def log_density(self, points: Floats) -> Floats:
        straight = self._skew.straight(points)
        stretch = np.log(self._skew.bent(straight)[1]).sum(axis=0)
        return np.asarray(self._mixture.log_density(straight) - stretch)


def fit_mixture(points: Floats, weights: Floats, effective: float) -> StudentMixture:
    """Fit by EM, splitting components for as long as `effective` independent points justify it."""
    _, distinct, copies = np.unique(points.sum(axis=0), return_index=True, return_inverse=True)
    points, weights = points[:, distinct], np.bincount(copies, weights) / weights.sum()
    size, centre = len(points), points @ weights
    offsets = points - centre[:, None]
    covariance = (offsets * weights) @ offsets.T
    floor = 1e-10 * np.diag(covariance) + (1e-13 * centre) ** 2 + 1e-200
    root = roots_of((covariance + np.diag(floor))[None])[0]
    white = np.linalg.inv(root) @ offsets
    cost = (size + 1) * (size + 2) / 2 / effective  # Akaike's penalty for one component
    shares, centres, scales = np.ones(1), np.zeros((1, size)), np.eye(size)[None]
    claims, score = weights[None], -size / 2 - cost
    while len(claims) < tuning.MOST_COMPONENTS:
        # Each half needs points enough for a covariance of its own.
        enough = (4 * size + 12 + size**2 / 4) / effective
        halves = [_halves(white, offsets, own) if own.sum() > enough else [own] for own in claims]
        trial = np.concatenate(halves)
        if len(trial) == len(claims):
            break
        for _ in range(tuning.EM_ROUNDS):
            found = _components(white, trial, effective)
            roots = roots_of(found[2])
            heights = (np.log(found[0]) - _log_volumes(roots))[:, None]
            odds, density = _normalise(heights - _distances(white, found[1], _inverses(roots)) / 2)
            trial = odds * weights
        if (better := float(density @ weights) - cost * len(trial)) < score + 0.01:
            break
        (shares, centres, scales), claims, score = found, trial, better
    df = tuning.STUDENT_DF + size / 2
    # A Student's scale is set between matching the centre of the component and its variance.
    scales = np.concatenate([scales * (df - 1) / df, tuning.GUARD_WIDTH**2 * np.eye(size)[None]])
    return StudentMixture(
        np.append(shares * (1 - tuning.GUARD_SHARE), tuning.GUARD_SHARE),
        centre + np.concatenate([centres, np.zeros((1, size))]) @ root.T,
        root @ scales @ root.T,
        np.append(np.full(len(shares), df), tuning.GUARD_DF),
    )


def with_tails(mixture: StudentMixture, points: Floats) -> StudentMixture:
    """With a heavy-tailed component fitted to the points at each end of each coordinate.

    A bent posterior runs off there in a direction of its own, which the guard does not follow.
    """
    if len(mixture.shares) <= tuning.STRAIGHT_COMPONENTS + 1:
        return mixture
    sides, tails = np.concatenate([points, -points]), []
    taken = np.zeros(points.shape[1], dtype=bool)
    for end in sides > np.quantile(sides, 1 - tuning.TAIL, axis=1, keepdims=True):
        if len(np.unique(points[0, end & ~taken])) > 4 * len(points):
            tails.append(points[:, end])
            taken |= end
    if not tails:
        return mixture
    scales = [tuning.TAIL_WIDTH**2 * np.atleast_2d(np.cov(tail)) for tail in tails]
    share = np.full(len(tails), tuning.TAILS_SHARE / len(tails))
    return StudentMixture(
        np.append(share, mixture.shares),
        np.concatenate([[tail.mean(axis=1) for tail in tails], mixture.centres]),
        np.concatenate([scales, mixture.scales]),
        np.append(np.full(len(tails), tuning.GUARD_DF), mixture.df),
    )


def _components(points: Floats, claims: Floats, effective: float) -> tuple[Floats, Floats, Floats]:
    """Shares, centres and covariances, given how much of each point each component claims."""
    claims = claims[claims.sum(axis=1) > 0.5 / effective]
    shares, size = claims.sum(axis=1), len(points)
    centres = claims @ points.T / shares[:, None]
    offsets = points - centres[:, :, None]
    scatter = (offsets * claims[:, None]) @ offsets.swapaxes(1, 2)
    # A component of few points is widened, since they understate it.
    counts = np.minimum(shares * effective, shares**2 / (claims * claims).sum(axis=1))
    widening = (1 + 1 / (1 + counts / (size + 2))) / shares
    return shares, centres, scatter * widening[:, None, None] + 1e-14 * np.eye(size)


def _halves(white: Floats, plain: Floats, claims: Floats) -> list[Floats]:
    """Cut a component between two humps or else across its bend, which third moments reveal."""
    own = np.flatnonzero(claims > 0.05 * claims.max())
    weights = claims[own] / claims[own].sum()
    centre = white[:, own] @ weights
    offsets = white[:, own] - centre[:, None]
    variances, axes = np.linalg.eigh((offsets * weights) @ offsets.T)
    whiten = axes.T / np.sqrt(np.maximum(variances, 1e-14))[:, None]
    local = whiten @ offsets
    third = np.array([(local * (row * weights)) @ local.T for row in local]).reshape(len(local), -1)
    bend = np.linalg.eigh(third @ third.T)[1][:, -1] @ whiten
    candidates = np.concatenate([[bend @ white], plain])
    candidates -= (candidates[:, own] @ weights)[:, None]
    members = candidates[:, own]
    squares = members * members
    variance = np.maximum(squares @ weights, 1e-100)
    skew = (squares * members) @ weights / variance**1.5
    humps = (squares * squares) @ weights / variance**2 - skew**2
    above = candidates[humps.argmin() if humps.min() < tuning.TWO_HUMPS else 0] > 0
    return [claims * above, claims * ~above]


def roots_of(matrices: Floats) -> Floats:
    """Cholesky factors, with the least loading of the diagonal that rounding makes necessary."""
    diagonal = matrices * np.eye(matrices.shape[1])
    for loading in (0.0, 1e-12, 1e-8, 1e-4):
        try:
            return np.asarray(np.linalg.cholesky(matrices + loading * diagonal))
        except np.linalg.LinAlgError:
            continue
    return np.sqrt(diagonal)


def _inverses(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrices), dtype=np.float64)


def _log_volumes(roots: Floats) -> Floats:
    return np.asarray(np.log(np.einsum("kii->ki", roots)).sum(axis=1))


def _distances(points: Floats, centres: Floats, whiten: Floats) -> Floats:
    white = whiten @ points
    white -= whiten @ centres[:, :, None]
    return np.asarray(np.einsum("kdn,kdn->kn", white, white))


def _normalise(logs: Floats) -> tuple[Floats, Floats]:
    """The share of each component (k, sample), and the log of their total."""
    top = logs.max(axis=0)
    odds = np.exp(np.maximum(logs - top, -60.0))
    total = odds.sum(axis=0)
    return odds / total, top + np.log(total)
