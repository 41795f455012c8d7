"""The likelihood of each group's values, with the group's own effects integrated out.

Leaving out a whole group by reweighting needs it: given its own effects, a group's values say
almost nothing of the rest, and the weights would rest on a few draws.
"""

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.workers import checkpoint
from hortega.inference.fit import Fit

POINTS = 48
FROM_POPULATION = 1 / 3
WIDENING = 1.3


def group_log_likelihoods(fit: Fit, values: Floats, rng: np.random.Generator) -> Floats:
    """(group, sample), by importance sampling. All random effects must be over one label.

    Some points come from each group's posterior, which suits a group with many values, and some
    from the population, which suits one with few. All samples share them, so errors cancel.
    """
    problem, space = fit.problem, fit.problem.space
    effects, groups = space.effects, fit.data.runs.factor(space.effects[0].label).codes
    count, extended = len(effects[0].groups), space.extended(values.T)
    # Each array below is (group, sample, effect).
    typical = np.stack([e.axis(extended[e.typical]) for e in effects], axis=-1)
    drawn = np.stack([e.axis(values[:, e.columns].T) for e in effects], axis=-1)
    centre = drawn.mean(axis=1, keepdims=True)
    covariance = (drawn - centre).swapaxes(1, 2) @ (drawn - centre) / len(values)
    root = WIDENING * np.linalg.cholesky(covariance).swapaxes(1, 2)
    inverse, log_size = np.linalg.inv(root), np.linalg.slogdet(root)[1][:, None]
    scatter = space.levels[effects[0].label].root(extended).transpose(2, 0, 1)
    standardise, log_scatter = np.linalg.inv(scatter), np.linalg.slogdet(scatter)[1]
    order = np.argsort(groups, kind="stable")
    firsts = np.searchsorted(groups[order], np.arange(count))

    total, trial = np.full((count, len(values)), -np.inf), values.copy()
    for index in range(POINTS):
        checkpoint()
        normals = rng.standard_normal((count, 1, len(effects)))
        wide = index < FROM_POPULATION * POINTS
        if wide:
            point = typical + np.einsum("sij,gj->gsi", scatter, normals[:, 0])
        else:
            point = centre + normals @ root
        standard = np.einsum("sij,gsj->gsi", standardise, point - typical)
        population = -0.5 * (standard**2).sum(axis=2) - log_scatter
        own = -0.5 * (((point - centre) @ inverse) ** 2).sum(axis=2) - log_size
        for effect, place in zip(effects, point.T, strict=True):
            trial[:, effect.columns] = np.exp(place) if effect.positive else place
        proposal = np.logaddexp(
            population + np.log(FROM_POPULATION), own + np.log1p(-FROM_POPULATION)
        )
        likelihood = np.add.reduceat(problem.pointwise(trial).T[order], firsts)
        total = np.logaddexp(total, likelihood + population - proposal)
    return np.asarray(total - np.log(POINTS))
