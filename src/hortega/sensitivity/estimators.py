"""Variance shares from sums over paired runs, and their intervals.

Each base sample is two independent points, `base` and `other`, and for each parameter a `mixed`
point: `base` with that one parameter taken from `other`. Everything needed from the runs is a
sum, so chunks can be added up in any place and then forgotten.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Floats

REPLICATES = 8
# The 97.5% point of Student's t with REPLICATES - 1 degrees of freedom.
STUDENT = 2.36462

# A sum is (row, output): the count, four moments, and then two terms for each parameter.
_MOMENTS = 5


@dataclass(frozen=True)
class Estimator:
    """A pair of formulas for the first-order and the total variance of each parameter.

    Attributes:
        terms: From base and other, (output, sample), and mixed, (parameter, output, sample), the
            two sums of each parameter.
        variances: From the means of the moments and the terms, the variance of each output and
            the two parts of it.
        centred: Whether a typical value is taken off the outputs first.
    """

    terms: Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]
    variances: Callable[[Floats, Floats, Floats], tuple[Floats, Floats, Floats]]
    centred: bool

    def sums(self, runs: Floats) -> Floats:
        """What is kept of `runs`, which is (point, output, sample): base, other, then the mixed."""
        base, other = runs[0], runs[1]
        count = np.full(len(base), base.shape[1])
        moments = [count, base.sum(1), other.sum(1), _dot(base, base), _dot(other, other)]
        return np.vstack([*moments, *self.terms(base, other, runs[2:])])

    def parts(self, sums: Floats) -> tuple[Floats, Floats]:
        """The variance of each output, and its parts as (first or total, parameter, output)."""
        means = sums / sums[0]
        first, total = np.split(means[_MOMENTS:], 2)
        variance, first, total = self.variances(means[1:_MOMENTS], first, total)
        return variance, np.stack([first, total])


def jackknife(statistic: Callable[[Floats], Floats], replicates: Floats) -> tuple[Floats, Floats]:
    """A statistic of the sums of independent replicates, and its 95% half-width."""
    whole = replicates.sum(axis=0)
    left_out = np.array([statistic(whole - replicate) for replicate in replicates])
    return statistic(whole), STUDENT * np.sqrt(REPLICATES - 1) * left_out.std(axis=0)


def _dot(a: Floats, b: Floats) -> Floats:
    # Not BLAS, whose sums may depend on its number of threads.
    product: Floats = np.einsum("...i,...i->...", a, b)
    return product


def _jansen_terms(base: Floats, other: Floats, mixed: Floats) -> tuple[Floats, Floats]:
    """Saltelli et al. (2010) for the first order, and Jansen (1999) for the total."""
    change = mixed - base
    return _dot(other, change), _dot(change, change) / 2


def _jansen_variances(
    moments: Floats, first: Floats, total: Floats
) -> tuple[Floats, Floats, Floats]:
    return moments[2:].mean(axis=0) - moments[:2].mean(axis=0) ** 2, first, total


def _uncentred_terms(base: Floats, other: Floats, mixed: Floats) -> tuple[Floats, Floats]:
    """Equations 4.9-4.13 of Amato and Arnold (2024), whose A is `other` and whose B is `base`."""
    return _dot(other, mixed), _dot(base, mixed)


def _uncentred_variances(
    moments: Floats, with_other: Floats, with_base: Floats
) -> tuple[Floats, Floats, Floats]:
    squared_mean = moments[0] * moments[1]
    variance = moments[3] - squared_mean
    return variance, with_other - squared_mean, variance - (with_base - squared_mean)


ESTIMATORS = {
    "jansen": Estimator(_jansen_terms, _jansen_variances, centred=True),
    "uncentred": Estimator(_uncentred_terms, _uncentred_variances, centred=False),
}
