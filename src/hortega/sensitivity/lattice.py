"""Evenly spread points in the unit cube: rank-1 lattices, shifted at random and folded.

Unlike a Sobol' sequence, a lattice is balanced at nearly any size, and a new random copy of it
costs nothing. Independent copies are what give the indices their intervals.
"""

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
    def build(cls, least: int, importance: Floats) -> Lattice:
        """A good lattice of at least `least` points, chosen one coordinate at a time.

        The coordinates of greatest `importance`, from 0 to 1, are spread most evenly.

        This is the fast construction of Nuyens and Cools (2006): taken in the order of the powers
        of a primitive root, the errors of all candidates form one circular correlation. The
        size is twice a prime, and the second half mirrors the first, which cancels odd terms.
        """
        half = -(-max(least, 6) // 2)
        prime = next(n for n in range(half, 2 * half) if _factors(n) == {n})
        candidates = _powers_of_primitive_root(prime)
        # The error comes from the harmonics that a lattice aliases. Those of a folded function
        # fade as 1/h³ in power or faster, unless it jumps.
        wave = 2 * prime * np.fft.irfft(np.r_[0, np.arange(1, prime + 1) ** -3.0])
        kernel = np.stack([wave, np.roll(wave, prime)])[:, 2 * candidates]
        spectrum = np.fft.rfft(kernel)
        product = np.ones_like(kernel)
        chosen = np.empty(len(importance), dtype=np.int64)
        for dimension in np.argsort(-importance, kind="stable"):
            errors = np.fft.irfft((spectrum * np.fft.rfft(product).conj()).sum(axis=0), prime - 1)
            # Symmetry makes exact ties, and rounding must not decide between them.
            best = int(np.argmax(errors <= errors.min() + 1e-9 * product.max()))
            chosen[dimension] = candidates[best]
            product *= 1 + _WEIGHT * importance[dimension] * np.roll(kernel, -best, axis=1)
        return cls(2 * prime, 2 * chosen + prime)

    def points(self, rows: range, shift: Floats) -> Floats:
        """Some points of the copy moved by `shift`, as (dimension, row), strictly inside (0, 1)."""
        x = np.multiply.outer(self.generator / self.size, np.arange(rows.start, rows.stop))
        x += shift[:, None]
        # Folding keeps each point uniform, and squares the rate of convergence (Hickernell 2002).
        x -= np.rint(x)
        folded: Floats = np.clip(2 * np.abs(x), _EDGE, 1 - _EDGE)
        return folded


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
