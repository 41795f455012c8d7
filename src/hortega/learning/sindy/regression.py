"""Sequentially thresholded least squares, for many variants of one regression at once.

The rows are first reduced to a small factor, and each variant's inverse triangle is formed once.
Dropping a term is then a projection of that inverse, so nothing is ever solved again.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, islice

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers

# Keeps a resample solvable when it has fewer distinct rows than terms; otherwise it has no effect.
RIDGE = 1e-10
# Up to this many rows, factoring a resample itself is quicker than going through its Gram matrix.
FEW_ROWS = 48
BLOCK_CELLS = 500_000
# However smooth the errors are, a series counts as this many independent rows.
LEAST_EFFECTIVE = 6
# Rivals are sought among the smallest subsets, and score within this much of the chosen terms.
MOST_SUBSETS = 500
MOST_RIVALS = 8
RIVAL_SCORE = 6.0


@dataclass(frozen=True, eq=False)
class Regression:
    """Targets (row, equation) to be explained by a few of the columns (row, term).

    Attributes:
        threshold: Drop the terms whose coefficient is smaller than this, as Brunton, Proctor and
            Kutz (2016) do. If None, drop those that the data do not support, whatever the units.
        negligible: For each equation, a sum of squared errors that is as good as none.
    """

    columns: Floats
    targets: Floats
    threshold: float | None = None
    negligible: Floats | float = 0.0

    def fit(self) -> Floats:
        """The coefficients (equation, term), with 0 for a dropped term."""
        fitted: Floats = self.fit_subsets(np.ones((1, self.columns.shape[1]), dtype=bool))[0]
        return fitted

    def fit_subsets(self, offered: Booleans) -> Floats:
        """The coefficients (variant, equation, term) when only the marked terms are offered."""
        rows = np.full(len(offered), len(self.columns))
        return self._fit(self._factors[1][None], offered, rows)

    def fit_resamples(self, counts: Integers) -> Floats:
        """The coefficients (variant, equation, term) when each row counts so many times."""
        basis, triangle = self._factors
        if len(basis) <= FEW_ROWS:
            factors = np.sqrt(counts)[:, :, None] * self._scaled
        else:
            # In the orthonormal basis the Gram matrix is near the identity, and loses no digits.
            sizes, axes = np.linalg.eigh(_weighted_grams(basis, counts), UPLO="U")
            factors = (np.sqrt(sizes * (sizes > 1e-12))[:, :, None] * axes.mT) @ triangle
        offered = np.ones((len(counts), self.columns.shape[1]), dtype=bool)
        return self._fit(factors, offered, np.count_nonzero(counts, axis=1))

    def fit_others(self, columns: Floats, targets: Floats, offered: Booleans) -> Floats:
        """The coefficients (variant, equation, term) on like data (variant, row, ...)."""
        factors = np.concatenate([columns, targets], axis=2) / self._lengths
        return self._fit(factors, offered, np.full(len(offered), columns.shape[1]))

    def refit(self, kept: Booleans) -> Floats:
        """The plain least-squares coefficients (equation, term) of each equation's marked terms."""
        equations = range(len(kept))
        return replace(self, threshold=0.0).fit_subsets(kept)[equations, equations]

    def rivals(self, chosen: Floats) -> list[Floats]:
        """For each equation, the fits (rival, term) about as good as the chosen, and no larger."""
        rows, terms = self.columns.shape
        largest = np.count_nonzero(chosen, axis=1)
        subsets = chain(*(combinations(range(terms), k + 1) for k in range(largest.max() or 1)))
        most = max(1, min(MOST_SUBSETS, 4 * BLOCK_CELLS // terms**2))
        offered = np.array([np.bincount(some, minlength=terms) for some in islice(subsets, most)])
        fits = np.vstack([chosen[None], replace(self, threshold=0.0).fit_subsets(offered > 0)])
        triangle, kept = self._factors[1], np.count_nonzero(fits, axis=2)
        scaled = fits * self._lengths[:terms] / self._lengths[terms:, None]
        errors = ((scaled @ triangle[:, :terms].T - triangle[:, terms:].T) ** 2).sum(axis=2)
        scores = _score(np.maximum(errors, self._floor), kept, terms, rows, self._effective_rows)
        close = (scores < scores[0] + RIVAL_SCORE) & (kept <= largest)
        return [
            fits[order[close[order, index]][:MOST_RIVALS], index]
            for index, order in enumerate(scores.argsort(axis=0).T)
        ]

    @cached_property
    def _floor(self) -> Floats:
        return np.maximum(self.negligible / self._lengths[self.columns.shape[1] :] ** 2, 1e-16)

    @cached_property
    def _lengths(self) -> Floats:
        both = np.abs(np.hstack([self.columns, self.targets]))
        largest = np.where(both.any(axis=0), both.max(axis=0), 1.0)
        lengths: Floats = largest * np.maximum(np.linalg.norm(both / largest, axis=0), 1.0)
        return lengths

    @cached_property
    def _scaled(self) -> Floats:
        return np.hstack([self.columns, self.targets]) / self._lengths

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        return np.linalg.qr(self._scaled)

    @cached_property
    def _effective_rows(self) -> Floats:
        """For each equation, what the rows are worth, given how alike neighbours' errors are."""
        rows, terms = self.columns.shape
        basis, triangle = self._factors
        errors = basis[:, terms:] @ triangle[terms:, terms:]
        likeness = (errors[1:] * errors[:-1]).sum(axis=0) / ((errors**2).sum(axis=0) + 1e-300)
        worth: Floats = rows * (1 - likeness) / (1 + likeness)
        return worth.clip(min(rows, LEAST_EFFECTIVE), rows)

    def _fit(self, factors: Floats, offered: Booleans, rows: Integers) -> Floats:
        (variants, terms), equations = offered.shape, self.targets.shape[1]
        system = np.zeros((variants, terms + factors.shape[1], terms + equations))
        system[:, terms:] = factors
        system[:, terms:, :terms] *= offered[:, None, :]
        system[:, range(terms), range(terms)] = np.where(offered, RIDGE, 1.0)
        triangle = np.asarray(np.linalg.qr(system, mode="r"))
        inverse = np.linalg.inv(triangle[:, :terms, :terms]) * offered[:, :, None]
        fits = _Fits(
            inverse=np.repeat(inverse, equations, axis=0),
            projected=triangle[:, :terms, terms:].mT.reshape(-1, terms),
            active=np.repeat(offered, equations, axis=0),
        )
        units = np.tile(self._lengths[terms:, None] / self._lengths[:terms], (variants, 1))
        if self.threshold is not None:
            scaled = _drop_small(fits, self.threshold / units)
        else:
            scaled = _drop_unsupported(
                fits,
                errors=(triangle[:, terms:, terms:] ** 2).sum(axis=1).ravel(),
                floor=np.tile(self._floor, variants),
                rows=np.repeat(rows, equations),
                effective=np.tile(self._effective_rows, variants),
            )
        return (scaled * units + 0.0).reshape(variants, equations, terms)


@dataclass
class _Fits:
    """A batch of least-squares fits, whose coefficients are `inverse @ projected`."""

    inverse: Floats
    projected: Floats
    active: Booleans

    def coefficients(self) -> Floats:
        found: Floats = np.einsum("bij,bj->bi", self.inverse, self.projected) * self.active
        return found

    def drop(self, which: Integers, term: Integers | int) -> None:
        """Refit the chosen fits without one term each."""
        inverse, row = self.inverse[which], self.inverse[which, term]
        row /= np.linalg.norm(row, axis=1, keepdims=True)
        inverse -= np.einsum("bij,bj->bi", inverse, row)[:, :, None] * row[:, None, :]
        self.inverse[which] = inverse
        self.active[which, term] = False


def _drop_small(fits: _Fits, limits: Floats) -> Floats:
    while (small := fits.active & (np.abs(found := fits.coefficients()) < limits)).any():
        for term in np.flatnonzero(small.any(axis=0)):
            fits.drop(np.flatnonzero(small[:, term]), int(term))
    return found


def _drop_unsupported(
    fits: _Fits, errors: Floats, floor: Floats, rows: Integers, effective: Floats
) -> Floats:
    """Drop the least needed term until none is left, and keep the best fit met on the way."""
    terms = fits.active.shape[1]
    best, chosen = np.full(len(errors), np.inf), np.zeros(fits.active.shape)
    while True:
        found, kept = fits.coefficients(), fits.active.sum(axis=1)
        score = _score(np.maximum(errors, floor), kept, terms, rows, effective)
        better = score < best
        best[better], chosen[better] = score[better], found[better]
        if not (which := np.flatnonzero(kept)).size:
            return chosen
        variances = np.einsum("bij,bij->bi", fits.inverse, fits.inverse)
        losses = np.divide(found**2, variances, np.full(found.shape, np.inf), where=fits.active)
        errors[which] += losses[which].min(axis=1)
        fits.drop(which, losses[which].argmin(axis=1))


def _score(
    errors: Floats, kept: Integers, terms: int, rows: Integers | int, effective: Floats
) -> Floats:
    """The extended BIC of Chen and Chen (2008), on the effective number of rows."""
    price = np.log(effective) + 2 * np.log(terms)
    # A fit with a term for each distinct row is perfect whatever the truth, so never chosen.
    penalty = price * kept * rows / np.maximum(rows - kept, 1e-9)
    return np.asarray(effective * np.log(errors) + penalty)


def _weighted_grams(basis: Floats, counts: Integers) -> Floats:
    """The upper triangle of `basis.T @ diag(count) @ basis` for each row of `counts`."""
    width = basis.shape[1]
    left, right = np.triu_indices(width)
    entries = np.zeros((len(counts), len(left)))
    step = max(1, BLOCK_CELLS // len(left))
    for start in range(0, len(basis), step):
        block = np.ascontiguousarray(basis[start : start + step].T)
        entries += counts[:, start : start + step].astype(float) @ (block[left] * block[right]).T
    grams = np.zeros((len(counts), width, width))
    grams[:, left, right] = entries
    return grams
