"""Evenly spread points in the unit cube: rank-1 lattices, shifted at random and folded.

Unlike a Sobol' sequence, a lattice is balanced at any prime size, and a new random copy of it
costs nothing. Independent copies are what give the indices their intervals.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt

import numpy as np

from hortega.core.arrays import Floats, Integers

# How much an interaction of k + 1 coordinates matters, beside one of k.
_WEIGHT = 0.02
_EDGE = 2.0**-53


@dataclass(frozen=True)
class Lattice:
    """The points i * generator / size, modulo 1, for i below `size`."""

    size: int
    generator: Integers

    @classmethod
    def build(cls, least: int, dimensions: int) -> Lattice:
        """A good lattice of at least `least` points, chosen one coordinate at a time.

        This is the fast construction of Nuyens and Cools (2006): taken in the order of the powers
        of a primitive root, the errors of all candidates form one circular correlation.
        """
        size = next(n for n in range(max(least, 3), 2 * least + 4) if _factors(n) == {n})
        candidates = _powers_of_primitive_root(size)
        x = candidates / size
        # The sum of cos(2πhx)/h⁴ over h ≠ 0, which is the worst error for a smooth function.
        kernel = 2 / 3 * np.pi**4 * (1 / 30 - (x * x - x) ** 2)
        spectrum = np.fft.rfft(kernel)
        product = np.ones(size - 1)
        chosen = []
        for _ in range(dimensions):
            errors = np.fft.irfft(spectrum * np.fft.rfft(product).conj(), size - 1)
            # Symmetry makes exact ties, and rounding must not decide between them.
            best = int(np.argmax(errors <= errors.min() + 1e-9 * product.max()))
            chosen.append(candidates[best])
            product *= 1 + _WEIGHT * np.roll(kernel, -best)
        return cls(size, np.array(chosen))

    def points(self, rows: range, shift: Floats) -> Floats:
        """Some points of the copy moved by `shift`, as (dimension, row), strictly inside (0, 1)."""
        x = np.multiply.outer(self.generator / self.size, np.arange(rows.start, rows.stop))
        x += shift[:, None]
        # Folding keeps each point uniform, and squares the rate of convergence (Hickernell 2002).
        x -= np.rint(x)
        return np.clip(2 * np.abs(x), _EDGE, 1 - _EDGE)


def _factors(number: int) -> set[int]:
    for divisor in range(2, isqrt(number) + 1):
        if number % divisor == 0:
            return {divisor} | _factors(number // divisor)
    return {number}


def _powers_of_primitive_root(prime: int) -> Integers:
    orders = [(prime - 1) // factor for factor in _factors(prime - 1)]
    root = next(g for g in range(2, prime) if all(pow(g, k, prime) != 1 for k in orders))
    powers = np.ones(1, dtype=np.int64)
    while len(powers) < prime - 1:
        powers = np.concatenate([powers, powers * pow(root, len(powers), prime) % prime])
    return powers[: prime - 1]
