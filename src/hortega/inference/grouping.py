"""Which values of random effects share no row of the data, and can be eliminated apart."""

import numpy as np

from hortega.core.arrays import Integers
from hortega.core.arrow import Arrow
from hortega.likelihood.problem import Problem


def arrow_of(problem: Problem) -> Arrow:
    """The leanest layout of the curvature. Its blocks are the groups of one label."""
    size = len(problem.space)
    choices = (Arrow(size, _blocks(problem, label)) for label in problem.space.levels)
    return min(choices, key=lambda arrow: arrow.length, default=Arrow(size))


def _blocks(problem: Problem, label: str) -> Integers:
    """Each group's own values, with those of the groups nested in it, as `Arrow` takes them."""
    space, runs = problem.space, problem.data.runs
    outer, owners, columns = runs.factor(label), [], []
    for name, level in space.levels.items():
        if homes := outer.of_levels(runs.factor(name)):
            owners.append(np.tile(homes.codes, len(level.effects)))
            columns.append(level.columns.ravel())
    block, column = np.concatenate(owners), np.concatenate(columns)
    sizes = np.bincount(block)
    own = np.full((len(sizes), sizes.max()), len(space))
    own[np.arange(sizes.max()) < sizes[:, None]] = column[np.argsort(block, kind="stable")]
    return own
