"""Many small lower triangular matrices at once, as arrays (row, column, sample)."""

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
