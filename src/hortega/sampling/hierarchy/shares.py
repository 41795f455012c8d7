"""Sampling separate modes apart, and mixing their draws by their shares of the posterior.

A mode is the region in which its own Student distribution is the densest of all the modes'. Its
chains are kept within that, and its mass is found by importance sampling. The result is exact for
any regions, even where two turn out to be one mode.
"""

import math
from functools import partial

import numpy as np

from hortega.core.arrays import Floats
from hortega.sampling import tuning
from hortega.sampling.chains import Chains, converge
from hortega.sampling.diagnostics import R_HAT_LIMIT, diagnose
from hortega.sampling.hierarchy.particles import Particles
from hortega.sampling.hierarchy.warm_up import HierarchicalWarmUp
from hortega.sampling.mixture import StudentMixture
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import Tally


def sample_apart(modes: list[HierarchicalWarmUp], ess: int, scheduler: Scheduler) -> Chains:
    """Draws of all the modes together."""
    centres, covariances = map(np.array, zip(*(mode.normal for mode in modes), strict=True))
    regions = StudentMixture(np.ones(len(modes)), centres, covariances, np.full(len(modes), 4.0))
    for index, mode in enumerate(modes):
        mode.confine(regions, index)
        mode.learn()
    weights = [_log_weights(mode.particles(), tuning.PILOT, scheduler) for mode in modes]
    rough = _shares(weights)[0]
    kept = np.flatnonzero(rough > tuning.NEGLIGIBLE_SHARE * rough.max())
    modes, rough = [modes[index] for index in kept], rough[kept]
    if len(modes) == 1:
        return converge(modes[0], ess, scheduler)
    found = []
    for mode, share in zip(modes, rough, strict=True):
        found.append(converge(mode, math.ceil(ess * min(1.0, 0.2 + 1.3 * share)), scheduler))
        mode.remember(found[-1].values)
    particles, count = [mode.particles() for mode in modes], tuning.PILOT
    weights = [np.empty(0) for _ in modes]
    while True:
        more = (_log_weights(own, count, scheduler) for own in particles)
        weights = [np.concatenate(pair) for pair in zip(weights, more, strict=True)]
        shares, worth = _shares(weights)
        if worth >= 2 * ess or scheduler.spent > 1:
            break
        count = len(weights[0])
    draws = _mixed([chains.draws for chains in found], shares, scheduler.generator())
    # The gaps between the modes hide these two faults from the diagnosis of all the draws.
    r_hat, doubt = max(chains.diagnosis.r_hat.max() for chains in found), None
    if not r_hat < R_HAT_LIMIT:
        doubt = f"Within one of the separate answers, R-hat is {r_hat:.3f}."
    elif worth < ess:
        doubt = f"The answers' shares are only as precise as {worth:,.0f} draws would make them."
    doubt = doubt and f"{doubt} Narrow a prior to keep only one answer."
    return Chains(draws, diagnose(draws), 0, doubt)


def _log_weights(particles: Particles, count: int, scheduler: Scheduler) -> Floats:
    seconds = 2 * particles.pairs * particles.target.density.costs.point
    size = int(np.clip(0.05 / seconds, 1, tuning.PILOT))
    count = max(min(count, int(tuning.ADAPTING_SHARE * scheduler.budget / seconds)), 16)
    jobs = [size] * math.ceil(count / size)
    return np.concatenate(scheduler.run(partial(_weigh, particles), jobs, size * seconds))


def _weigh(particles: Particles, count: int, rng: np.random.Generator, tally: Tally) -> Floats:
    return particles.draw(count, rng, tally)[1]


def _shares(log_weights: list[Floats]) -> tuple[Floats, float]:
    """Each mode's share, and how many independent draws would tell an even one as well."""
    top = max(own.max() for own in log_weights)
    weights = [np.exp(own - top) for own in log_weights]
    masses = np.array([own.mean() for own in weights])
    variances = np.array([own.var() / len(own) for own in weights]) / masses.sum() ** 2
    shares = masses / masses.sum()
    errors = ((np.eye(len(shares)) - shares[:, None]) ** 2 * variances).sum(axis=1)
    return shares, float(0.25 / (errors.max() + 1e-300))


def _mixed(draws: list[Floats], shares: Floats, rng: np.random.Generator) -> Floats:
    """Each draw is the next of a mode that is chosen by lot. One with many to spare is thinned."""
    flat, chains = [own.reshape(-1, own.shape[2]) for own in draws], tuning.LANES
    length = int(0.95 * min(len(own) / share for own, share in zip(flat, shares, strict=True)))
    lots = rng.choice(len(flat), size=length - length % chains, p=shares)
    mixed = np.empty((len(lots), flat[0].shape[1]))
    for index, own in enumerate(flat):
        count = int((lots == index).sum())
        mixed[lots == index] = own[np.arange(count) * len(own) // max(count, 1)]
    return mixed.reshape(chains, -1, mixed.shape[1])
