"""Climbs from many starts. Tempering loses a mode whose basin is small, and gradients do not."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.core.least_squares import Minima, minimise
from hortega.sampling import tuning
from hortega.sampling.density import LogDensity
from hortega.sampling.scheduler import Scheduler
from hortega.sampling.state import State, Tally


class Summits(NamedTuple):
    """Where climbs ended, with Laplace's approximation there, in order of falling mass.

    Attributes:
        points: (summit, coordinate).
        roots: A root of each covariance.
        heights, masses: The log density, and the log of its integral.
    """

    points: Floats
    roots: Floats
    heights: Floats
    masses: Floats


def starts_from(
    stages: list[State], density: LogDensity, count: int, rng: np.random.Generator
) -> Floats:
    """Points (coordinate, start): most from early stages of tempering, and some by the guess."""
    starts = np.empty((density.size, count))
    for index, place in enumerate(np.linspace(0, 1, count) ** 2 * (len(stages) - 1)):
        stage = stages[int(place)]
        starts[:, index] = stage.points[:, rng.integers(len(stage))]
    guessed = slice(None, None, tuning.GUESSED_EVERY)
    widths = np.geomspace(*tuning.GUESS_WIDTHS, len(starts[0, guessed])) * density.scales[:, None]
    near = density.locate(density.nominal[:, None]) + widths * rng.standard_normal(widths.shape)
    prior = stages[0].points
    starts[:, guessed] = np.clip(near, prior.min(1)[:, None], prior.max(1)[:, None])
    return starts


def affordable_scouts(density: LogDensity, scheduler: Scheduler) -> int:
    each = tuning.CLIMBING_ROUNDS * (density.costs.gradient + 3 * density.costs.point)
    return int(
        np.clip(
            tuning.SCOUTING_SHARE * scheduler.budget / each,
            4,
            max(tuning.SCOUTS_PER_COORDINATE * (density.size + 1), tuning.USUAL_SCOUTS),
        )
    )


def climb(
    density: LogDensity, starts: Floats, scheduler: Scheduler, held: Sequence[int] = ()
) -> Summits:
    """The summits above starts (coordinate, start), along all but the `held` coordinates."""
    team = int(np.clip(0.01 / density.costs.gradient, 4, 256))
    jobs = [starts[:, first : first + team].T for first in range(0, starts.shape[1], team)]
    ends = scheduler.run(
        partial(_climb, density, held), jobs, 20 * density.costs.of_gradients(team)
    )
    points = np.concatenate([end.points for end in ends]) * density.scales
    values, heights = density.unpack(points.T)
    heights += density.log_likelihood(values)[0]
    curvatures = np.concatenate([end.curvatures for end in ends])
    usable = np.isfinite(heights + curvatures.sum(axis=(1, 2))) & curvatures.any(axis=(1, 2))
    if not usable.any():
        # A model without derivatives leaves the scouts where they started, and that must do.
        usable, curvatures[...] = np.isfinite(heights), np.eye(density.size)
    sharpness, axes = np.linalg.eigh(curvatures[usable])
    sharpness = np.maximum(sharpness, 1.0)
    roots = axes * density.scales[:, None] / np.sqrt(sharpness)[:, None]
    volumes = np.log(density.scales * np.sqrt(2 * np.pi / sharpness)).sum(axis=1)
    found = points[usable], roots, heights[usable], heights[usable] + volumes
    return Summits(*(part[np.argsort(-found[-1], kind="stable")] for part in found))


def _climb(
    density: LogDensity, held: Sequence[int], starts: Floats, rng: np.random.Generator, tally: Tally
) -> Minima:
    """Fisher scoring, in units of the prior's width, with the prior moved to each scout's start.

    Along a ridge the scouts then stay apart, much as posterior draws would (Oliver et al. 1996).
    """
    scales = density.scales
    anchors = starts / scales

    def cost(points: Floats, which: Integers) -> Floats:
        values = density.unpack((points * scales).T)[0]
        fit, failed = density.log_likelihood(values)
        tally.count(density, values, failed)
        return np.asarray(((points - anchors[which]) ** 2).sum(axis=1) / 2 - fit)

    def linearise(points: Floats, which: Integers) -> tuple[Floats, Floats]:
        gradient, information = density.information((points * scales).T)
        tally.count_slopes(density, len(points))
        curvature = information * scales * scales[:, None] + np.eye(density.size)
        return points - anchors[which] - gradient * scales, curvature

    free = ~np.isin(np.arange(density.size), held)
    return minimise(
        cost,
        linearise,
        anchors,
        free=free,
        rounds=tuning.CLIMBING_ROUNDS,
        absolute=tuning.CLIMBING_GAIN,
        longest=1.0,
    )
