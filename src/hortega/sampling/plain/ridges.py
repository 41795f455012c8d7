"""A first population that is spread along a posterior's ridges.

Chains creep along a ridge that is thin and curved, and can look converged on a part of it. An
optimiser that is pulled sideways runs its whole length (Oliver et al. 1996). None of this leaves
the posterior invariant.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.sampling import tuning
from hortega.sampling.plain.target import Walled
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State, Tally


class _Places(NamedTuple):
    """Points, with the log of the mass near each and a root (point, ., .) of a step there."""

    state: State
    masses: Floats
    roots: Floats


def spread_out(target: Walled, values: Floats, count: int, scheduler: Scheduler) -> State:
    """A population of `count`, from those of some values (value, draw) that have mass near them."""
    rng, costs = scheduler.generator(), target.density.costs
    places = _places(target, values, scheduler.tally)
    team = tuning.WIDE_TEAM
    for _ in range(tuning.PULLS):
        starts = places.state[_chosen(places.masses, tuning.PULLED, rng)].split(team)
        seconds = tuning.PULLING_ROUNDS * costs.of_gradients(team)
        states, masses, roots = zip(
            places, *scheduler.run(partial(_pull, target), starts, seconds), strict=True
        )
        places = _Places(State.joined([*states]), np.concatenate(masses), np.concatenate(roots))
    parts = np.array_split(_chosen(places.masses, count, rng), count // tuning.WALKING_TEAM)
    jobs = [(places.state[part], places.roots[part]) for part in parts]
    seconds = tuning.WALK_STEPS * costs.of_points(tuning.WALKING_TEAM)
    return State.joined(scheduler.run(partial(_walk, target), jobs, seconds))


def _chosen(masses: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Laplace's masses are rough, so all that are not negligible are chosen about as often."""
    odds = 1 / (1 + np.exp(np.minimum(masses.max() - masses - tuning.NEGLIGIBLE_MODE, 500)))
    return rng.choice(len(odds), count, p=odds / odds.sum())


def _places(target: Walled, values: Floats, tally: Tally) -> _Places:
    density, state = target.density, target.state_at(values, tally).possible()
    free, slopes = target.free(state.points)
    tally.count_slopes(density, len(state))
    units = slopes.T * density.scales
    gradient, information = density.information(free)
    information *= units[:, None] * units[..., None]
    is_known = np.isfinite(gradient.sum(axis=1) + information.sum(axis=(1, 2)))
    sharpness, axes = np.linalg.eigh(np.where(is_known[:, None, None], information, 0.0))
    sharpness = np.maximum(sharpness, 0.0)
    volumes = -np.log1p(sharpness).sum(axis=1) / 2
    # A place without derivatives is chosen only if none has any.
    masses = state.log_density() + np.where(is_known, volumes, -1e9)
    roots = density.scales[:, None] * axes / np.sqrt(sharpness + tuning.WALK_REACH**-2)[:, None]
    return _Places(state, masses, roots)


def _pull(target: Walled, state: State, rng: np.random.Generator, tally: Tally) -> _Places:
    climbed = target.density.pulled(state.values, rng)
    return _places(target, tally.count_climb(target.density, climbed), tally)


def _walk(
    target: Walled, job: tuple[State, Floats], rng: np.random.Generator, tally: Tally
) -> State:
    """Random walks, each shaped by Fisher's information where it began, and tuning its step."""
    state, roots = job
    lengths = np.full(len(state), len(state.points) ** -0.5)
    for _ in range(tuning.WALK_STEPS):
        steps = (roots @ rng.standard_normal((*roots.shape[:2], 1)))[..., 0].T
        new = target.evaluate(state.points + lengths * steps, tally)
        accepted = new.log_density() + rng.standard_exponential(len(state)) > state.log_density()
        state, lengths = state.updated(accepted, new), lengths * np.where(accepted, 2.0, 0.65)
    return state
