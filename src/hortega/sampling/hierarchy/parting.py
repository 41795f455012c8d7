"""Bringing groups to their own data. None of this leaves the posterior invariant."""

import numpy as np

from hortega.core.arrays import Booleans, Floats
from hortega.sampling import tuning
from hortega.sampling.hierarchy.moves import move_groups, steer_leaves
from hortega.sampling.hierarchy.proposals import GroupProposals
from hortega.sampling.hierarchy.residuals import Residuals
from hortega.sampling.state import State, Tally


def parted(
    target: Residuals, coordinates: Floats, rng: np.random.Generator, tally: Tally
) -> Floats:
    """Coordinates with the same shared values, and every group near its best given those."""
    density, here = target.density, coordinates.copy()
    standard = [GroupProposals.standard(level) for level in density.nested]
    # Heavy tails would let a group pass its hardest values off as outliers, and stay so.
    for row, value in density.light_tails.items():
        here[row] = value
    # At first there is no approximation, and so the proposals are from the priors.
    state = without_stragglers(target, target.state_at(here, tally), tally)
    for _ in range(tuning.PRIOR_MOVES):
        state = move_groups(target, standard, state, rng, tally)
    for _ in range(tuning.MOST_PARTING_ROUNDS):
        here = _copying_best(target, state, np.ones(state.terms.shape, bool), tally).values
        target = target.linearised(here, tally)
        state = before = without_stragglers(target, target.state_at(here, tally), tally)
        for _ in range(tuning.PARTING_MOVES):
            state = move_groups(target, standard, state, rng, tally)
        state = steer_leaves(target, state, rng, tally)
        if (state.terms.max(axis=1) - before.terms.max(axis=1)).max() < tuning.PARTING_GAIN:
            break
    return np.vstack([coordinates[: density.shared], state.values[density.shared :]])


def without_stragglers(target: Residuals, state: State, tally: Tally) -> State:
    """Where a leaf or a whole chain is left far behind the others, copy from the best of those."""
    if (behind := _behind(state.terms)).any():
        state = _copying_best(target, state, behind, tally)
    density = state.log_density()
    return state[np.where(_behind(density[None])[0], density.argmax(), range(len(state)))]


def _copying_best(target: Residuals, state: State, marked: Booleans, tally: Tally) -> State:
    """Give each marked (leaf, chain) the residuals of the chain in which that leaf is best."""
    leaves, points = target.density.nested[-1].columns, state.points.copy()
    best = np.take_along_axis(points[leaves], state.terms.argmax(axis=1)[None, :, None], 2)
    points[leaves] = np.where(marked, best, points[leaves])
    return target.evaluate(points, tally)


def _behind(log_densities: Floats) -> Booleans:
    heights = np.fmax(log_densities, -1e100)
    middle, high = np.quantile(heights, [0.5, 0.85], axis=1, keepdims=True)
    return np.asarray((heights < middle - 5 * (high - middle) - 8) | (heights == -1e100))
