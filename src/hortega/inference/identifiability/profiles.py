"""Profile likelihoods (Raue et al. 2009), for every parameter and both directions at once."""

from dataclasses import dataclass, field

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.progress import progress
from hortega.inference.descent import descend
from hortega.inference.surface import Surface

# A profile is followed in its height, sqrt(2 × the rise in cost), which is straight for a parabola.
STRIDE = 0.25  # of the height of the confidence limit
CLOSE, BEYOND = 0.03, 1.15
FARTHEST = 6 * np.log(10)
MOST_STEPS = 60
TOLERANCE = 1e-4


@dataclass
class Branch:
    """One parameter's profile in one direction.

    Attributes:
        points: The best point for each value tried, from the optimum outwards.
        rises: How far the cost is above the optimum's at each.
        limit: Where the profile crosses the threshold, along the axis. NaN if it never does.
        end: Why it stopped short: "bound", "flat", "unsolvable", "unfinished", or "" if it did not.
        held_by: The columns whose bounds, not the data, made it cross.
    """

    column: int
    direction: int
    step: float
    points: list[Floats]
    rises: list[float] = field(default_factory=lambda: [0.0])
    limit: float = np.nan
    end: str = "unfinished"
    held_by: tuple[int, ...] = ()
    retries: int = 0

    def proposal(self, bounds: Floats) -> Floats:
        """The next start: along the line through the last two points."""
        last, column = self.points[-1], self.column
        course = np.zeros(len(last)) if len(self.points) == 1 else last - self.points[-2]
        course *= self.step / (abs(course[column]) or 1.0)
        course[column] = self.direction * self.step
        return np.asarray(np.clip(last + course, *bounds))

    def accept(self, point: Floats, rise: float, threshold: float, surface: Surface) -> bool:
        """Take or refuse the optimum for a proposal, and say whether to go on."""
        column, goal = self.column, _height(threshold)
        before, height = _height(self.rises[-1]), _height(rise)
        moved = abs(point[column] - self.points[-1][column])
        if height - before > 2 * STRIDE * goal and self.retries < 6:
            # A leap may be a ridge that was lost, so it is believed only at a short step.
            self.step = moved * max(STRIDE * goal / (height - before), 0.1)
            self.retries += 1
            return True
        if not np.isfinite(rise):
            self.end = self.end and "unsolvable"
            return False
        if before < (1 - CLOSE) * goal and height > (1 + CLOSE) * goal and self.retries < 6:
            # The limit is read off a straight line, so one end of that line has to be near it.
            self.step = moved * ((1 + CLOSE / 2) * goal - before) / (height - before)
            self.retries += 1
            return True
        if np.isnan(self.limit) and rise >= threshold:
            back = (height - goal) / (height - before)
            self.limit, self.end = point[column] - self.direction * back * moved, ""
        self.points.append(point)
        self.rises.append(rise)
        self.step = moved * min(STRIDE * goal / max(height - before, 1e-9), 3.0)
        self.retries = 0
        if surface.logged[column]:
            self.step = min(self.step, 3.0)
        side = int(self.direction > 0)
        at_end = point[column] == surface.bounds[side, column]
        if not self.end:
            # One more point shows the curve past the limit.
            return height < BEYOND * goal and self.rises[-2] < threshold and not at_end
        # Far means far past both the best fit and the middle of the prior.
        distance = self.direction * point[column] - max(self.direction * self.points[0][column], 0)
        if at_end or distance > (FARTHEST if surface.logged[column] else 1e4):
            self.end = "bound" if at_end and surface.stated[side, column] else "flat"
        return self.end == "unfinished"


def trace_profiles(
    surface: Surface, best: Floats, columns: Integers, threshold: float
) -> tuple[list[Branch], float]:
    """The lower and then the upper branch of each column, and the cost at `best`."""
    floor = float(surface.cost(best[None])[0])
    steps = np.minimum(STRIDE * _height(threshold) * _errors(surface, best), 0.5)
    branches = [Branch(c, way, steps[c], [best]) for c in columns.tolist() for way in (-1, 1)]
    going = branches
    with progress("Profiling", len(branches)) as advance:
        for _ in range(MOST_STEPS):
            if not going:
                break
            free = _others(surface, going)
            starts = np.array([branch.proposal(surface.bounds) for branch in going])
            # Where the course is a poor guess, the last point is the better start.
            plain = np.where(free, [branch.points[-1] for branch in going], starts)
            costs = np.nan_to_num(surface.cost(np.vstack([starts, plain])), nan=np.inf).reshape(
                2, -1
            )
            starts = np.where((costs[0] <= costs[1])[:, None], starts, plain)
            found = descend(surface, starts, free=free, rounds=40, absolute=TOLERANCE, scaled=False)
            count, results = len(going), zip(going, found.points, found.costs - floor, strict=True)
            going = [b for b, point, rise in results if b.accept(point, rise, threshold, surface)]
            advance(count - len(going))
    _release_bounds(surface, branches, floor + threshold)
    return branches, floor


def _errors(surface: Surface, best: Floats) -> Floats:
    """The standard errors that the curvature gives the shared parameters, which lead the border."""
    arrow, loose = surface.arrow, surface.bounds[0] < surface.bounds[1]
    curvature = np.nan_to_num(arrow.scaled(surface.linearise(best[None])[1][0], 1.0 * loose))
    curvature[arrow.diagonal] += 1e-9 * curvature[arrow.diagonal] + 1e-9
    complement = np.nan_to_num(arrow.decoupled(curvature)[0])
    return np.asarray(np.sqrt(np.abs(np.diag(np.linalg.pinv(complement, 0.0)))))


def _release_bounds(surface: Surface, branches: list[Branch], ceiling: float) -> None:
    """Withdraw each limit that another parameter's bound made, and the data did not."""
    loose = surface.stated & ~surface.of_noise
    pressed = {id(b): ((b.points[-1] == surface.bounds) & loose).any(axis=0) for b in branches}
    for branch in branches:
        pressed[id(branch)][branch.column] = False
    doubtful = [b for b in branches if not b.end and pressed[id(b)].any()]
    if not doubtful:
        return
    lower, upper = np.where(loose, surface.open_ends, surface.bounds)
    starts = np.array([branch.points[-1] for branch in doubtful])
    free = _others(surface, doubtful)
    found = descend(surface, starts, free=free, lower=lower, upper=upper, absolute=TOLERANCE)
    for branch, cost in zip(doubtful, found.costs, strict=True):
        if cost < ceiling:
            branch.limit, branch.end = np.nan, "bound"
            branch.held_by = tuple(np.flatnonzero(pressed[id(branch)]).tolist())


def _others(surface: Surface, branches: list[Branch]) -> Booleans:
    columns = np.array([[branch.column] for branch in branches])
    return np.asarray(
        (columns != np.arange(surface.size)) & (surface.bounds[0] < surface.bounds[1])
    )


def _height(rise: float) -> float:
    return float(np.sqrt(2 * max(rise, 0.0)))
