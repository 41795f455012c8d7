"""Many small lower triangular matrices at once, as arrays (row, column, sample)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hortega.core.arrays import Floats


def multiply(root: Floats, vectors: Floats) -> Floats:
    """The products with vectors (row, vector, sample)."""
    return np.asarray((root[:, :, None] * vectors).sum(axis=1))


def solve(root: Floats, vectors: Floats) -> Floats:
    """The inverse of `multiply`."""
    found: list[Floats] = []
    for i, entry in enumerate(vectors):
        found.append((entry - sum(root[i, j] * found[j] for j in range(i))) / root[i, i])
    return np.array(found)


def from_correlations(
    spreads: Sequence[Any], partials: Mapping[tuple[int, int], Any]
) -> list[list[Any]]:
    """The rows of a covariance's Cholesky factor, from its sds and partial correlations.

    The correlation (i, j) is that given all before j. Any values between -1 and 1 then make a
    valid matrix (Lewandowski et al. 2009).
    """
    root = []
    for i, left in enumerate(spreads):
        row: list[Any] = []
        for j in range(i):
            partial = partials.get((i, j))
            row.append(0.0 if partial is None else left * partial)
            if partial is not None:
                left = left * np.sqrt((1 - partial) * (1 + partial))
        root.append([*row, left])
    return root
