"""Guessing which proposals a Metropolis chain will accept, so that many can be solved at once.

A polynomial stands in for the log posterior, and a small kernel walks the chain ahead on it with
the real random numbers. The guess decides only what is evaluated next, never where the chain goes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.engine.codegen import elementary
from hortega.engine.codegen.code import WORD, Code
from hortega.engine.codegen.compiler import Program, address_of, host
from hortega.engine.codegen.lanes import REAL, WHOLE, Lanes, where

MOST_MONOMIALS = 500
HIGHEST_DEGREE = 6
POINTS_PER_MONOMIAL = 12
REJECTED = -1e300
# A polynomial that rises this far above the best point seen has strayed from the truth.
HIGHEST = 3.0


def second_chance(here: Any, first: Any, second: Any, bar: Any, exp: Callable[[Any], Any]) -> Any:
    """Whether delayed rejection accepts the second proposal (Tierney and Mira 1999).

    The arguments are log densities, and `bar` is a uniform number over the ratio of the two
    densities of the first proposal. It serves arrays and the kernel's traced values alike.
    """
    refused = exp(first - here)
    return exp(second - here) - refused > bar * (1.0 - refused)


@dataclass(frozen=True)
class Guide:
    """A polynomial log density, in coordinates in which the chain's spread is a unit ball."""

    centre: Floats
    whiten: Floats
    reach: float
    coefficients: Floats

    def moves(self, point: Floats, jumps: Floats, bars: Floats) -> Integers:
        """For each step, 0 to stay or else the stage that is accepted.

        `jumps` is (step, stage, parameter), and `bars` is (step, stage).
        """
        steps, stages, size = jumps.shape
        program = _walker(size, stages)
        memory, address = program.workspace()
        moves = np.empty(steps, dtype=np.int64)
        arrays = (jumps.reshape(-1, size) @ self.whiten, bars, self.coefficients, moves)
        memory[:5].view(np.int64)[:] = steps, *map(address_of, arrays)
        memory[5] = self.reach
        memory[6 : 6 + size] = (point - self.centre) @ self.whiten
        program.call(address)
        return moves

    def scatter(self, count: int, rng: np.random.Generator) -> Floats:
        """Points more widely spread than the chain."""
        normals = rng.uniform(1, 2.5, (count, 1)) * rng.standard_normal((count, len(self.centre)))
        return self.centre + normals @ np.linalg.inv(self.whiten)


def _degree(size: int, points: int = MOST_MONOMIALS * POINTS_PER_MONOMIAL) -> int:
    """The highest degree worth fitting to so many points, or 0 if not even a quadratic is."""
    most = min(MOST_MONOMIALS, points // POINTS_PER_MONOMIAL)
    return max(
        (d for d in range(2, HIGHEST_DEGREE + 1) if math.comb(size + d, d) <= most), default=0
    )


def fit_guide(points: Floats, densities: Floats, path: Floats) -> Guide | None:
    """A guide about the chain's recent `path`, from evaluated points. None if they are too few."""
    if not _degree(path.shape[1], len(points)):
        return None
    path = path[len(path) // 2 :]  # the first half may still have been on its way
    centre = path.mean(axis=0)
    spreads, axes = np.linalg.eigh(
        np.atleast_2d(np.corrcoef(path.T)) if np.ptp(path, 0).all() else [[0]]
    )
    if spreads.min() < 1e-12:
        return None
    whiten = axes / np.sqrt(spreads) / path.std(axis=0)[:, None]
    radii = (((points - centre) @ whiten) ** 2).sum(axis=1)
    reach = (math.sqrt(len(centre)) + 5) ** 2
    near = np.flatnonzero((radii < reach) & np.isfinite(densities))
    if not (degree := _degree(len(centre), len(near))):
        return None
    monomials = list(_monomials(len(centre), degree))
    near = near[-POINTS_PER_MONOMIAL * len(monomials) :]
    coordinates = np.ascontiguousarray(((points[near] - centre) @ whiten).T)
    drops = densities[near].max() - densities[near]
    # Accuracy matters where the chain goes. Far below that, only the sign of a decision does.
    weights = np.exp(-drops / (len(centre) / 3 + 1)) + 0.01 / (1 + drops)
    rows: dict[tuple[int, ...], Floats] = {(): weights}
    for monomial in monomials[1:]:
        rows[monomial] = rows[monomial[:-1]] * coordinates[monomial[-1]]
    design = np.array(list(rows.values()))
    gram = design @ design.T
    gram[np.diag_indices_from(gram)] *= 1 + 1e-10
    # One kernel, of the highest degree, serves every guide.
    coefficients = np.zeros(math.comb(len(centre) + _degree(len(centre)), len(centre)))
    coefficients[: len(monomials)] = np.linalg.solve(gram, design @ (-drops * weights))
    return Guide(centre, whiten, reach, coefficients)


def _monomials(size: int, degree: int) -> Iterator[tuple[int, ...]]:
    for order in range(degree + 1):
        yield from combinations_with_replacement(range(size), order)


@cache
def _walker(size: int, stages: int) -> Program:
    code, degree = Code(host().register, 1), _degree(size)
    steps, jumps, bars, coefficients, moves = (code.cell(WHOLE) for _ in range(5))
    reach = code.cell(REAL)
    point, trial = ([code.cell(REAL) for _ in range(size)] for _ in range(2))
    here, found = code.cell(REAL), code.cell(REAL)
    places = {monomial: index for index, monomial in enumerate(_monomials(size, degree))}

    def horner(monomial: tuple[int, ...], at: Sequence[Lanes]) -> Lanes:
        value = code.read(coefficients.get() + places[monomial] * WORD)
        for index in range(monomial[-1] if monomial else 0, size if len(monomial) < degree else 0):
            value = value + at[index] * horner((*monomial, index), at)
        return value

    def evaluate() -> None:
        at = [cell.get() for cell in trial]
        found.set(REJECTED)
        with code.when(sum((x * x for x in at[1:]), at[0] * at[0]) < reach.get()):
            value = horner((), at)
            found.set(value, only=value < HIGHEST)

    def propose(row: Any) -> tuple[Lanes, Lanes]:
        for index, cell in enumerate(trial):
            cell.set(point[index].get() + code.read(jumps.get() + (row * size + index) * WORD))
        code.call(evaluate)
        return found.get(), code.read(bars.get() + row * WORD)

    def move(accepted: Lanes, step: Any, stage: int) -> None:
        with code.when(accepted):
            for cell, value in zip([*point, here], [*trial, found], strict=True):
                cell.set(value.get())
            code.write(moves.get() + step * WORD, code.constant(stage, WHOLE, False))

    for cell, start in zip(trial, point, strict=True):
        cell.set(start.get())
    code.call(evaluate)
    # From a point that the polynomial does not cover, the best guess is that the chain stays.
    here.set(where(found.get() > REJECTED, found.get(), -REJECTED))
    for step in code.range(0, steps.get()):
        code.write(moves.get() + step * WORD, code.constant(0, WHOLE, False))
        first, bar = propose(step * stages)
        accepted = first - here.get() > bar
        move(accepted, step, 1)
        if stages == 2:
            with code.when(~accepted):
                second, bar = propose(step * stages + 1)
                move(second_chance(here.get(), first, second, bar, elementary.exp), step, 2)
    return Program(code, host())
