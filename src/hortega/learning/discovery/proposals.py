"""Which candidates are worth fitting: first guesses from the data, then better ones from fits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hortega.core.arrays import Booleans, Floats
from hortega.learning.discovery.fitting import START_SD, Fitter, Submodel, SubmodelBatch
from hortega.learning.discovery.knowledge import evaluator
from hortega.learning.discovery.plausibility import RULED_OUT
from hortega.learning.discovery.scaling import flatness
from hortega.learning.discovery.shooting import KNEES
from hortega.learning.discovery.subsets import VALUE_SD, NormalEquations, best_subsets
from hortega.learning.library import Library

WILD_VALUES = 200_000


def most_flows(fitter: Fitter) -> int:
    """A model must leave some values over, beyond its starts, to be judged by."""
    segments, space = fitter.segments, fitter.dynamics.space
    runs, size = len(segments.scaled.conditions), len(segments.counts)
    spare = int(np.count_nonzero(segments.weight)) - (runs + 1) * size
    return max(1, len(space.required), min(spare, 5 * size + 2 + len(space.required)))


def first_guesses(
    fitter: Fitter, rng: np.random.Generator, shape: int, trust: float, keep: int
) -> list[Submodel]:
    """The best subsets for the integral form, x(t) = x(0) + the integral of the terms.

    The integrals run along the data, so no equation is solved and no noise is differentiated.
    The regression overlooks the noise in its terms; `trust` scales how much it is believed.
    """
    dynamics, segments = fitter.dynamics, fitter.segments
    space, scaled = dynamics.space, dynamics.scaled
    draws = 1 + 15 * bool(space.constants)
    constants = rng.standard_normal((draws, len(space.constants))) * (np.arange(draws) > 0)[:, None]
    names = [*space.fixed, *space.constants]
    terms = evaluator(space.library, names)
    has_known = any(rate != 0 for rate in space.known)
    known = evaluator(Library(scaled.variables, space.known), names) if has_known else None

    times = np.array(
        [np.pad(t, (0, segments.times.shape[1] - len(t)), "edge") for t, _ in segments.curves]
    )
    means = np.array(
        [np.pad(x, ((0, times.shape[1] - len(x)), (0, 0)), "edge") for _, x in segments.curves]
    )
    steps = np.diff(times, axis=1)[..., None]
    present = np.insert(steps > 0, 0, True, axis=1)
    weights = present * flatness(means, KNEES[shape]) ** 2 * rng.gamma(4, 1 / 4, means.shape)
    middles = _midpoints(steps, means, scaled.positive)

    def integrate(function: Callable[..., Floats], values: Floats) -> Floats:
        """Simpson's rule: (segment, time, output)."""
        given = [*space.fixed.values(), *values]
        clock = scaled.clock(times)
        ends = function(means * scaled.units, clock, given)
        inner = function(middles * scaled.units, (clock[:, 1:] + clock[:, :-1]) / 2, given)
        areas = np.nan_to_num(
            steps * (ends[:, 1:] + 4 * inner + ends[:, :-1]) / 6, posinf=0, neginf=0
        )
        return np.asarray(np.insert(np.cumsum(areas, axis=1), 0, 0.0, axis=1))

    def regress(scores: Floats) -> tuple[float, NormalEquations, Floats, Floats, Floats]:
        values = space.constant_values(scores)
        areas = integrate(terms, values) / dynamics.term_units
        targets = means - (integrate(known, values) * scaled.span / scaled.units if known else 0)
        shares = weights / weights.sum(axis=1, keepdims=True)
        levels, offsets = (shares * targets).sum(axis=1), shares.swapaxes(1, 2) @ areas
        gram, pull = np.zeros((len(space), len(space))), np.zeros(len(space))
        misfit = total = 0.0
        count = int(present.sum()) - len(segments)
        for index in range(len(scaled.variables)):
            root = np.sqrt(weights[..., index])
            rows = ((areas - offsets[:, None, index]) * root[..., None]).reshape(root.size, -1)
            target = ((targets[..., index] - levels[:, None, index]) * root).ravel()
            entries = dynamics.entries[:, index]
            own, towards = entries @ (rows.T @ rows) @ entries.T, entries @ (rows.T @ target)
            squares = float(target @ target) + 1e-9
            # The noise level is what the full model leaves, allowing for what it can absorb.
            inverse = np.linalg.inv(own + 1e-2 * squares / count / VALUE_SD**2 * np.eye(len(own)))
            left = max(squares - towards @ inverse @ towards, 1e-5 * squares)
            variance = left / max(count - float((inverse * own).sum()), 0.3 * count) / trust
            gram, pull = gram + own / variance, pull + towards / variance
            misfit, total = misfit + count * np.log(left), total + squares / variance
        count = count * len(scaled.variables)
        problem = NormalEquations(gram, pull, total, count * trust, 0.2 * count * trust)
        return misfit + float(scores @ scores), problem, scores, levels, offsets

    _, problem, scores, levels, offsets = min(map(regress, constants), key=lambda found: found[0])
    guesses = []
    for _, flows, values in best_subsets(
        problem, fitter.plausibility, [()], most_flows(fitter), keep
    ):
        coefficients = np.tensordot(values, dynamics.entries[list(flows)], 1)
        starts = (levels - (offsets * coefficients).sum(axis=2) + segments.first_values) / 2
        starts = np.where(scaled.positive, np.abs(starts), starts)
        guesses.append(Submodel(flows, values, scores, starts, shape))
    return guesses


def _midpoints(steps: Floats, means: Floats, positive: Booleans) -> Floats:
    """Halfway between neighbouring points, on the cubic with the slopes that they suggest."""
    with np.errstate(all="ignore"):
        chords = np.nan_to_num(np.diff(means, axis=1) / steps)
    padded = np.pad(chords, ((0, 0), (1, 1), (0, 0)), "edge")
    slopes = (padded[:, 1:] + padded[:, :-1]) / 2
    middles = (means[:, 1:] + means[:, :-1]) / 2 - steps * np.diff(slopes, axis=1) / 8
    return np.where(
        positive, np.maximum(middles, np.minimum(means[:, 1:], means[:, :-1]) / 2), middles
    )


def neighbours(fitter: Fitter, parent: Submodel, keep: int) -> list[Submodel]:
    """The subsets that promise most, best first, with the scores that they are expected to reach.

    Every model that fits follows much the same curves, so near the parent's curves the
    predictions are nearly linear in the values of all flows, and regression can rank subsets.
    """
    size = len(fitter.dynamics.space)
    values = np.zeros(size)
    values[list(parent.flows)] = parent.values
    batch = SubmodelBatch.of(fitter, [replace(parent, flows=tuple(range(size)), values=values)])
    with np.errstate(all="ignore"):
        (gradient,), (curvature,) = batch.normal_equations(batch.points, np.zeros(1, dtype=int))
    if not np.isfinite(curvature).all() or curvature.max() > 1e14:
        return []
    curvature = batch.arrow.dense(curvature)
    # The constants and the starts are eliminated: they follow whatever the flows do.
    others = batch.points[0, size:]
    stiffness = np.where(np.arange(len(others)) < len(parent.constants), 1.0, START_SD**-2)
    pushes = np.column_stack([gradient[size:] + stiffness * others, curvature[size:, :size]])
    response = np.linalg.solve(curvature[size:, size:] + np.diag(stiffness), pushes)
    gram = curvature[:size, :size] - curvature[:size, size:] @ response[:, 1:]
    slope = gradient[:size] - curvature[:size, size:] @ response[:, 0]
    count = float(fitter.segments.counts.sum())
    squares = 0.9 * count - 2 * slope @ values + values @ gram @ values
    problem = NormalEquations(gram, gram @ values - slope, squares, count, 0.1 * count)
    found = best_subsets(problem, fitter.plausibility, [parent.flows], most_flows(fitter), keep)
    level = next((score for score, flows, _ in found if flows == parent.flows), found[-1][0])
    # Where the others would go with no flows at all, and how they follow each flow from there.
    follow = response[:, 1:].T
    bare, first_start = others - response[:, 0] + values @ follow, len(parent.constants)
    children = []
    for score, flows, own in found:
        moved = bare - own @ follow.take(flows, axis=0)
        constants, starts = moved[:first_start], moved[first_start:].reshape(parent.starts.shape)
        expected = parent.score + score - level
        children.append(Submodel(flows, own, constants, starts, parent.shape, expected))
    return children


def wild_guesses(fitter: Fitter, rng: np.random.Generator, shape: int) -> list[Submodel]:
    """The best of many models drawn from the prior, at speeds up to those that the data would miss.

    When a cycle or a burst falls between the points, no regression along the data can see it.
    """
    dynamics, segments, prior = fitter.dynamics, fitter.segments, fitter.plausibility
    space, size = dynamics.space, len(segments.counts)
    count = int(
        np.clip(WILD_VALUES // len(segments.weight), 200, min(3000, 200 * len(space) + 200))
    )
    flows, values = np.zeros((count, 0), dtype=np.int64), np.zeros((count, 0))
    largest = most_flows(fitter)
    ones = np.ones((count, len(space)))
    for chance in (1.0, 0.9, 0.25):
        for variable in range(size):
            odds = np.stack([prior.of_additions(flows, values, s * ones) for s in (-1, 1)], axis=2)
            odds[:, space.changes[:, variable] == 0] = -np.inf
            odds = np.pad(odds, ((0, 0), (0, 1), (0, 0)), constant_values=RULED_OUT / 2)
            np.put_along_axis(odds, flows[..., None], RULED_OUT / 2, axis=1)
            picks = (odds + rng.gumbel(size=odds.shape)).reshape(count, -1).argmax(axis=1)
            fresh = (rng.random(count) < chance) & (flows != picks[:, None] // 2).all(axis=1)
            flows = np.column_stack([flows, np.where(fresh, picks // 2, len(space))])
            values = np.column_stack([values, 2.0 * (picks % 2) - 1])
    values *= np.exp(rng.uniform(0, 2.2, (count, 1)) + 0.5 * rng.standard_normal(values.shape))
    order = np.argsort(flows, axis=1)
    flows, values = np.take_along_axis(flows, order, 1), np.take_along_axis(values, order, 1)
    constants = rng.standard_normal((count, len(space.constants)))
    starts = np.where(prior.positive, np.abs(segments.first_values), segments.first_values)
    used = (flows < len(space)).sum(axis=1)
    if not len(kept := np.flatnonzero(used <= largest)):
        return []
    points = np.hstack([values, constants, np.tile(starts.ravel(), (count, 1))])
    batch = SubmodelBatch(fitter, flows[kept], points[kept], np.full(len(kept), shape))
    with np.errstate(all="ignore"):
        costs = batch.cost(batch.points, np.arange(len(kept)))
    return [
        Submodel(
            tuple(flows[i, : used[i]].tolist()), values[i, : used[i]], constants[i], starts, shape
        )
        for i in kept[np.argsort(costs)[: count // 40]]
    ]
