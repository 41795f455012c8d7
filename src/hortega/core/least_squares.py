"""Levenberg-Marquardt for many independent problems that advance together.

Each round evaluates all unfinished problems in one call, which is what a batch engine wants.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.arrow import Arrow
from hortega.core.steps import LocalModel
from hortega.core.workers import checkpoint

Function = Callable[[Floats, Integers], Floats]
"""Takes points (k, parameter) and the problem that each belongs to (k,), which may repeat."""

Linearisation = Callable[[Floats, Integers], tuple[Floats, Floats]]
"""Gives the gradient (k, parameter) and a semidefinite curvature (k, parameter, parameter)."""

Bend = Callable[[Floats, Integers], Floats]
"""For steps (k, step, parameter) from where each problem was last linearised: Jᵀ times what the
linear model misses of the residuals there."""

# Each round tries these multiples of a problem's damping at once. That costs less than a
# Jacobian, and saves most of the rounds that rejected or timid steps would take.
LADDER = np.array([0.03, 1.0, 30.0])
LEAST_DAMPING, MOST_DAMPING = 1e-12, 1e12
SECANT_PAIRS = 8
# A search that takes more rounds than this is likely to be in a curved valley. There the best
# damping changes slowly, and secants mislead, so that only a further rung uses them.
STRAIGHT_ROUNDS = 15
VALLEY_LADDER, VALLEY_SECANT = (
    np.array([0.1, 1.0, 1.0, 10.0]),
    np.array([False, False, True, False]),
)


@dataclass(frozen=True)
class Minima:
    """Where each problem ended.

    Attributes:
        points: (problem, parameter).
        costs: The cost there; infinite for a problem that could not be evaluated at its start.
        curvatures: The curvature (JᵀJ) at the last point that was linearised.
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
    first_damping: float = 1e-2,
    longest: ArrayLike = np.inf,
    secant: float = 0.0,
    bend: Bend | None = None,
    arrow: Arrow | None = None,
) -> Minima:
    """Minimise any cost that has a Gauss-Newton curvature, from each row of `starts`.

    Args:
        free, lower, upper: Which parameters move, and within what; broadcast against `starts`.
        tolerance, absolute: A problem ends when a round gains less than
            `tolerance * |cost| + absolute`, and the local model promises no more than that.
        scaled: Damp each parameter by its own curvature, which makes the steps independent of
            units. Turn it off when the parameters already share a natural scale.
        first_damping: As a share of the curvature. Starts near their minima need little.
        longest: The most that a step may change each parameter.
        secant: While steps gain less than this, correct the curvature by the last few changes of
            gradient. That keeps convergence fast where the Gauss-Newton curvature is poor.
        bend: Lets steps follow a curved valley.
        arrow: The layout of the curvatures, which are then entries (k, cell), given and returned.
    """
    count, size = starts.shape
    layout = arrow or Arrow(size)
    movable = np.broadcast_to(np.asarray(free, dtype=bool), starts.shape)
    low, high = (np.broadcast_to(np.asarray(x, dtype=float), starts.shape) for x in (lower, upper))
    points, most = np.clip(starts, low, high), np.asarray(longest, dtype=float)
    gradients, curvatures = np.zeros((count, size)), np.zeros((count, layout.length))
    weights, strides = np.zeros((2, count, size))
    pairs = np.zeros((count, SECANT_PAIRS if secant else 0, 2, size))
    gains = np.full(count, np.inf)
    damping = np.full(count, first_damping)
    converged, unusable = np.zeros((2, count), dtype=bool)
    taken = np.zeros(count, dtype=np.int64)
    with np.errstate(all="ignore"):
        costs = _or_infinite(cost(points, np.arange(count)))
        active = moved = np.flatnonzero(np.isfinite(costs))
        for turn in range(rounds):
            checkpoint()
            if moved.size:
                gradient, curvature = linearise(points[moved], moved)
                curvature = curvature.reshape(len(moved), layout.length)
                if secant:
                    newest = np.stack([strides[moved], gradient - gradients[moved]], axis=1)
                    kept = np.concatenate([newest[:, None], pairs[moved, :-1]], axis=1)
                    pairs[moved] = np.where(gains[moved, None, None, None] < secant, kept, 0.0)
                gradients[moved], curvatures[moved] = gradient, curvature
                unusable[moved] = ~np.isfinite(curvature.sum(axis=1) + gradient.sum(axis=1))
                active = active[~unusable[active]]
            if not active.size:
                break
            here, gradient, curvature = points[active], gradients[active], curvatures[active]
            pressed = np.where(gradient > 0, here <= low[active], here >= high[active])
            moving = movable[active] & ~pressed
            diagonal = curvature[:, layout.diagonal] * moving
            if scaled:
                # Remembering past curvature stops a fading parameter from running away (Moré 1978).
                weights[active] = np.maximum(0.5 * weights[active], diagonal)
            else:
                weights[active] = diagonal.max(axis=1, keepdims=True, initial=0.0)
            # Only a point exactly on a bound presses on it, so rounding must not stop a step short.
            room = [((end[active] - here) * (1 + 1e-9)).clip(-most, most) for end in (low, high)]
            model = LocalModel(
                layout, gradient, curvature, pairs[active], weights[active] * moving, *room
            )
            if bend and turn >= STRAIGHT_ROUNDS:
                tried = damping[active, None] * VALLEY_LADDER
                steps, promise, held = model.steps(tried, VALLEY_SECANT)
                steps = model.accelerated(steps, bend(steps, active), tried, held)
            else:
                tried = damping[active, None] * LADDER
                steps, promise, _ = model.steps(tried)
            trials = np.clip(here[:, None] + steps, low[active, None], high[active, None])
            found = cost(trials.reshape(tried.size, size), np.repeat(active, tried.shape[1]))
            found = _or_infinite(found).reshape(tried.shape)
            best = np.arange(len(active)), found.argmin(axis=1)
            gain = costs[active] - found[best]
            better = gain > 0
            gains[active] = gain
            pairs[active[~better]] = 0.0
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
    curvatures = curvatures if arrow else layout.dense(curvatures)
    return Minima(points, costs, curvatures, converged, taken)


def _or_infinite(costs: Floats) -> Floats:
    return np.where(np.isfinite(costs), costs, np.inf)
