"""Levenberg-Marquardt for many independent problems that advance together.

Each round evaluates all unfinished problems in one call, which is what a batch engine wants.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.workers import checkpoint

Function = Callable[[Floats, Integers], Floats]
"""Takes points (k, parameter) and the problem that each belongs to (k,), which may repeat."""

Linearisation = Callable[[Floats, Integers], tuple[Floats, Floats]]
"""Gives the gradient (k, parameter) and a semidefinite curvature (k, parameter, parameter)."""

# Each round tries these multiples of a problem's damping at once. That costs less than a
# Jacobian, and saves most of the rounds that rejected or timid steps would take.
LADDER = np.array([0.03, 1.0, 30.0])
LEAST_DAMPING, MOST_DAMPING = 1e-12, 1e12
# With fewer parameters in blocks than this, one dense solve is faster.
LEAST_IN_BLOCKS = 24


@dataclass(frozen=True)
class Minima:
    """Where each problem ended.

    Attributes:
        points: (problem, parameter).
        costs: The cost there; infinite for a problem that could not be evaluated at its start.
        curvatures: The curvature (JᵀJ) in use at the last point that was linearised.
        converged: Whether it stopped because no step could lower the cost by the tolerance.
        rounds: How many rounds it took.
    """

    points: Floats
    costs: Floats
    curvatures: Floats
    converged: Booleans
    rounds: Integers


def least_squares(
    residuals: Function,
    jacobian: Callable[[Floats, Integers], tuple[Floats, Floats]],
    starts: Floats,
    **options: Any,
) -> Minima:
    """Minimise half the sum of squared residuals, from each row of `starts`.

    Args:
        residuals: Gives (k, residual), with NaN where a point cannot be evaluated.
        jacobian: Gives the residuals and their slopes (k, parameter, residual).
        options: Those of `minimise`.
    """

    def cost(points: Floats, which: Integers) -> Floats:
        values = residuals(points, which)
        return np.asarray(0.5 * np.einsum("kr,kr->k", values, values))

    def linearise(points: Floats, which: Integers) -> tuple[Floats, Floats]:
        values, slopes = jacobian(points, which)
        return (slopes @ values[..., None])[..., 0], slopes @ slopes.swapaxes(1, 2)

    return minimise(cost, linearise, starts, **options)


def minimise(
    cost: Function,
    linearise: Linearisation,
    starts: Floats,
    *,
    free: ArrayLike = True,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    rounds: int = 100,
    tolerance: float = 1e-8,
    absolute: float = 0.0,
    scaled: bool = True,
    longest: ArrayLike = np.inf,
    secant: float = 0.0,
    blocks: tuple[int, int] = (0, 0),
) -> Minima:
    """Minimise any cost that has a Gauss-Newton curvature, from each row of `starts`.

    Args:
        free, lower, upper: Which parameters move, and within what; broadcast against `starts`.
        tolerance, absolute: A problem ends when a round gains less than
            `tolerance * |cost| + absolute`, and the local model promises no more than that.
        scaled: Damp each parameter by its own curvature, which makes the steps independent of
            units. Turn it off when the parameters already share a natural scale.
        longest: The most that a step may change each parameter.
        secant: After a step that gains less than this, update the last curvature by BFGS in place
            of taking a new one. That keeps convergence fast where the Gauss-Newton curvature is
            poor (Fletcher and Xu 1987).
        blocks: The last parameters fall into so many blocks of such a size, with no curvature
            between one block and another. Not for use with `secant`, whose updates fill that in.
    """
    count, size = starts.shape
    movable = np.broadcast_to(np.asarray(free, dtype=bool), starts.shape)
    low, high = (np.broadcast_to(np.asarray(x, dtype=float), starts.shape) for x in (lower, upper))
    points = np.clip(starts, low, high)
    gradients, curvatures = np.zeros((count, size)), np.zeros((count, size, size))
    weights, strides = np.zeros((2, count, size))
    gains = np.full(count, np.inf)
    damping = np.full(count, 1e-2)
    converged, unusable = np.zeros((2, count), dtype=bool)
    taken = np.zeros(count, dtype=np.int64)
    with np.errstate(all="ignore"):
        costs = _or_infinite(cost(points, np.arange(count)))
        active = moved = np.flatnonzero(np.isfinite(costs))
        for _ in range(rounds):
            checkpoint()
            if moved.size:
                gradient, curvature = linearise(points[moved], moved)
                if (slow := gains[moved] < secant).any():
                    old = moved[slow]
                    change = gradient[slow] - gradients[old]
                    curvature[slow] = _updated(
                        curvatures[old], strides[old], change, curvature[slow]
                    )
                gradients[moved], curvatures[moved] = gradient, curvature
                unusable[moved] = ~np.isfinite(curvature.sum(axis=(1, 2)) + gradient.sum(axis=1))
                active = active[~unusable[active]]
            if not active.size:
                break
            here, gradient, curvature = points[active], gradients[active], curvatures[active]
            pressed = np.where(gradient > 0, here <= low[active], here >= high[active])
            moving = movable[active] & ~pressed
            diagonal = np.einsum("kii->ki", curvature) * moving
            if scaled:
                # Remembering past curvature stops a fading parameter from running away (Moré 1978).
                weights[active] = np.maximum(0.5 * weights[active], diagonal)
            else:
                weights[active] = diagonal.max(axis=1, keepdims=True, initial=0.0)
            tried = damping[active, None] * LADDER
            steps, promise = _steps(gradient, curvature, weights[active], moving, tried, blocks)
            steps /= np.maximum((np.abs(steps) / longest).max(2, keepdims=True, initial=0.0), 1.0)
            trials = np.clip(here[:, None] + steps, low[active, None], high[active, None])
            found = cost(trials.reshape(tried.size, size), np.repeat(active, len(LADDER)))
            found = _or_infinite(found).reshape(tried.shape)
            best = np.arange(len(active)), found.argmin(axis=1)
            gain = costs[active] - found[best]
            better = gain > 0
            # A rejected step makes the next curvature a fresh one.
            gains[active] = np.where(
                better & (gains[active] > 0), gain, np.where(better, np.inf, 0)
            )
            strides[active] = trials[best] - here
            points[active[better]] = trials[best][better]
            costs[active[better]] = found[best][better]
            damping[active] = np.maximum(
                np.where(better, tried[best] / 3, tried[:, -1] * 100), LEAST_DAMPING
            )
            taken[active] += 1
            enough = tolerance * np.abs(costs[active]) + absolute
            # A small gain under heavy damping says little, until easing the damping stops helping.
            easing = better & (best[1] == 0) & (tried[:, 0] > LEAST_DAMPING)
            easing &= promise[:, 0] > 1.5 * promise[:, 1]
            done = (gain <= enough) & (promise[:, 0] <= enough) & ~easing
            done |= damping[active] > MOST_DAMPING
            converged[active[done]] = True
            active, moved = active[~done], active[~done & better]
    return Minima(points, costs, curvatures, converged, taken)


def _steps(
    gradient: Floats,
    curvature: Floats,
    weights: Floats,
    moving: Booleans,
    damping: Floats,
    blocks: tuple[int, int],
) -> tuple[Floats, Floats]:
    """The step for each damping (k, damping, parameter), and the gain that each promises."""
    units = np.where(moving & (weights > 1e-300), 1 / np.sqrt(weights), 0.0)
    pull = (gradient * units)[:, None, :, None]
    matrix = (curvature * units[:, :, None])[:, None]
    matrix *= units[:, None, None]
    steps = -_solve(matrix, damping[:, :, None, None], pull, *blocks)
    promise = -(steps * (pull + 0.5 * (matrix @ steps))).sum(axis=(2, 3))
    return steps[..., 0] * units[:, None], promise


def _solve(matrix: Floats, damping: Floats, pull: Floats, count: int, size: int) -> Floats:
    """The damped equations, with the blocks eliminated first by their Schur complement."""
    if count * size < LEAST_IN_BLOCKS:
        return np.asarray(np.linalg.solve(matrix + damping * np.eye(matrix.shape[-1]), pull))
    shared = matrix.shape[-1] - count * size
    own = shared + np.arange(count * size).reshape(count, size)
    inverses = np.linalg.inv(
        matrix[..., own[..., None], own[:, None]] + damping[..., None] * np.eye(size)
    )
    rows = np.concatenate([matrix[..., :shared], pull], axis=-1)
    solved = (inverses @ rows[:, :, own]).reshape(*damping.shape[:2], own.size, -1)
    reduced = rows[:, :, :shared] - matrix[..., :shared, shared:] @ solved
    first = _solve(reduced[..., :-1], damping, reduced[..., -1:], 0, 0)
    return np.concatenate([first, solved[..., -1:] - solved[..., :-1] @ first], axis=2)


def _updated(old: Floats, stride: Floats, change: Floats, fresh: Floats) -> Floats:
    """The BFGS update of a curvature, or the fresh one where the cost did not curve upwards."""
    image = (old @ stride[..., None])[..., 0]
    expected, found = ((stride * x).sum(axis=1)[:, None, None] for x in (image, change))
    gained, lost = (x[:, :, None] * x[:, None, :] for x in (change, image))
    sound = (expected > 0) & (found > 1e-3 * expected)
    return np.where(sound, old + gained / found - lost / expected, fresh)


def _or_infinite(costs: Floats) -> Floats:
    return np.where(np.isfinite(costs), costs, np.inf)
