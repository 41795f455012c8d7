"""Which parameters no amount of such data could fix, and which combinations of them it could.

A direction in which no row's prediction or noise changes lies in the null space of the
sensitivities. That is found at several points, since a product of powers keeps its gradient from
point to point on the log scale, and a weighted sum does so on the plain scale.
"""

from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.errors import AnalysisError
from hortega.inference.surface import Surface
from hortega.likelihood.densities import ARGUMENTS
from hortega.likelihood.evaluation import ROWS, Query

RTOL = 1e-11
MOST_POINTS = 8  # about each centre
JITTER = 0.25
EXACT = 1e-5  # how little a combination must change for it to be called constant
HIGHEST_POWER = 8
NEGLIGIBLE = 1e-3  # of a unit vector's components


@dataclass(frozen=True)
class Combination:
    """A product of powers or a weighted sum that the data can fix, though not its members."""

    weights: dict[int, float]
    product: bool

    def value(self, values: Floats) -> Floats:
        """Its value for each row of values."""
        members, weights = values[:, list(self.weights)], np.array(list(self.weights.values()))
        return np.asarray((members**weights).prod(axis=1) if self.product else members @ weights)

    def text(self, names: tuple[str, ...]) -> str:
        """As it would be written in a model."""
        terms = [(names[column], weight) for column, weight in self.weights.items()]
        terms.sort(key=lambda term: term[1] < 0)
        if self.product:
            parts = [
                f"{'*' if w > 0 else '/'}{name}{'' if abs(w) == 1 else f'^{abs(w):g}'}"
                for name, w in terms
            ]
            return "".join(parts).removeprefix("*")
        parts = [
            f" {'+' if w > 0 else '-'} {'' if abs(w) == 1 else f'{abs(w):g}*'}{name}"
            for name, w in terms
        ]
        return "".join(parts).removeprefix(" + ")


@dataclass(frozen=True)
class NullSpace:
    """What the sensitivities say of the shared parameters.

    Attributes:
        inert: Those that change nothing that was measured.
        tangled: Those whose effect others can undo.
        freedom: How many of the tangled ones would have to be fixed to determine the others.
        combinations: The simple functions of the tangled ones that are determined.
    """

    inert: Booleans
    tangled: Booleans
    freedom: int
    combinations: tuple[Combination, ...]

    @property
    def proxies(self) -> dict[int, Combination]:
        """A member of each product that can stand for it, once the other members are held.

        There are none unless products account for all that is determined.
        """
        members = [column for combination in self.combinations for column in combination.weights]
        found = {
            own[-1]: combination
            for combination in self.combinations
            if (
                own := [
                    c for c, w in combination.weights.items() if members.count(c) == 1 and w > 0
                ]
            )
            and combination.product
        }
        return found if len(found) == self.tangled.sum() - self.freedom else {}


def find_structure(surface: Surface, best: Floats, rng: np.random.Generator) -> NullSpace:
    """The structure at generic points near the nominal values, the best fit and the priors."""
    surface, shared = surface.solved(RTOL), surface.shared
    centres = np.vstack([surface.to_points(surface.space.nominal[None]), best, 0 * best])
    centres = np.vstack([centres, *(_awakened(surface, centre) for centre in centres)])
    points = np.resize(centres, (len(centres) * min(shared + 2, MOST_POINTS), surface.size))
    points[:, shared:] = 0.0
    low, high = surface.bounds[:, :shared]
    reach = np.minimum(JITTER * _sizes(surface, points), (high - low) / 8)
    inside = points[:, :shared].clip(low + 2 * reach, high - 2 * reach)
    points[:, :shared] = inside + reach * rng.uniform(-1, 1, inside.shape)

    spreads = np.isin(np.arange(shared), [*surface.space.spreads, *surface.space.correlations])
    felt, found = spreads.copy(), []
    for point in points:
        if (slopes := _sensitivities(surface, point)) is None:
            continue
        matrix, errors = slopes
        felt |= np.linalg.norm(matrix, axis=0) > 1
        found.append((point, matrix, errors))
        if len(_null_space(matrix[:, ~spreads], 1.0)) == 0:
            # Full rank at one point is full rank almost everywhere.
            return NullSpace(~felt, np.zeros(shared, dtype=bool), 0, ())
    if not found:
        raise AnalysisError("The model cannot be solved accurately near its best fit.")

    columns = np.flatnonzero(felt & ~spreads)
    spaces = [_null_space(matrix[:, columns], 1.0) for _, matrix, _ in found]
    freedom = min(map(len, spaces))
    generic = [(*x, space) for x, space in zip(found, spaces, strict=True) if len(space) == freedom]
    # A parameter takes part if holding it removes one of the null directions.
    involved = np.array(
        [
            [len(_null_space(matrix[:, columns[columns != c]], 1.0)) < freedom for c in columns]
            for _, matrix, _, _ in generic
        ]
    )
    involved = involved.mean(axis=0) >= 0.5
    tangled = np.isin(np.arange(shared), columns[involved])
    if tangled.sum() <= freedom:
        # Each of these is a null direction by itself: its effect is too faint to measure.
        return NullSpace(~felt | tangled, np.zeros(shared, dtype=bool), 0, ())
    points = np.array([point for point, *_ in generic])
    values = surface.to_values(points)[:, :shared]
    strides = _sizes(surface, points) * surface.stretch(values)
    moves = np.array([space[:, involved] / errors[tangled] for _, _, errors, space in generic])
    moves *= strides[:, None, tangled]
    # A null direction is as exact as the weakest other direction is strong.
    gaps = [np.linalg.svd(x[:, columns])[1][len(columns) - freedom - 1] for _, x, _, _ in generic]
    trust = np.minimum(np.array(gaps) / min(max(gaps), 1 / EXACT), 1.0)
    return NullSpace(
        ~felt, tangled, freedom, _combinations(moves, trust, values[:, tangled], tangled)
    )


def _awakened(surface: Surface, centre: Floats) -> Floats:
    """The point with each parameter that is too small or large to matter moved to where it does."""
    shifts = np.array([1, -1, 3, -3, 6, -6, 9, -9, 12, -12, 16, -16, 20, -20, 25, -25])
    moves = shifts[None, :, None] * np.eye(surface.shared, surface.size)[:, None]
    points = np.clip(centre + moves, *surface.bounds)
    values = surface.to_values(np.vstack([centre, *points]))
    predicted = surface.solved(1e-7, 20_000).problem.predict(values)
    size = np.abs(predicted[0]) + 1e-3 * np.abs(predicted[0]).max() + 1e-300
    with np.errstate(all="ignore"):
        felt = (np.abs(predicted[1:] - predicted[0]) / size).max(axis=1) > 0.01
    felt, shared = felt.reshape(surface.shared, -1), np.arange(surface.shared)
    asleep = shared[felt.any(axis=1) & ~felt[:, :2].any(axis=1)]
    moved = centre.copy()
    moved[asleep] = points[asleep, felt[asleep].argmax(axis=1), asleep]
    return moved


def _sizes(surface: Surface, points: Floats) -> Floats:
    """A move that matters along each axis: a factor of e, or a value's own size up to a unit."""
    size = np.abs(surface.to_values(points)[:, : surface.shared]) / surface.unit
    return np.where(surface.logged, 1.0, np.where(size > 0, size.clip(1e-3, 1.0), 1.0))


def _sensitivities(surface: Surface, point: Floats) -> tuple[Floats, Floats] | None:
    """The triangular factor of the slopes, in units of each parameter's error, and those errors."""
    values, runs = surface.to_values(point[None]), surface.problem.data.runs
    strides = (_sizes(surface, point[None]) * surface.stretch(values[:, : surface.shared]))[0]

    def relative_slopes(rtol: float) -> Floats:
        found = surface.problem.solved(rtol).answer(Query(ARGUMENTS, ARGUMENTS, ROWS), values)
        sizes = np.abs(found.values[..., 0])
        for rows in runs.variable.rows:
            sizes[rows] += 1e-3 * sizes[rows].max(axis=0) + 1e-300
        slopes = found.slopes[0, :, : surface.shared].swapaxes(1, 2) * strides / sizes[..., None]
        return np.asarray(slopes.reshape(-1, surface.shared))

    with np.errstate(all="ignore"):
        fine, rough = relative_slopes(RTOL), relative_slopes(100 * RTOL)
    if not np.isfinite(fine + rough).all():
        return None
    # The rougher solve errs by far more than the finer one, which has an error of its own.
    own = 1e3 * RTOL * (np.sqrt(len(fine)) + np.linalg.norm(fine, axis=0))
    errors = np.linalg.norm(fine - rough, axis=0) + own
    return np.asarray(np.linalg.qr(fine / errors, mode="r")), errors


def _null_space(matrix: Floats, error: float) -> Floats:
    """Orthonormal rows that the matrix sends to less than `error`."""
    if not matrix.size:
        return np.eye(matrix.shape[1])
    _, strengths, directions = np.linalg.svd(matrix)
    return np.asarray(directions[np.sum(strengths > error) :])


def _combinations(
    moves: Floats, trust: Floats, values: Floats, tangled: Booleans
) -> tuple[Combination, ...]:
    """The products and sums that none of the moves (point, direction, parameter) changes."""
    columns, found = np.flatnonzero(tangled), []
    gradients = np.empty((0, len(columns)))
    typical = np.median(np.abs(values), axis=0)
    for product, units in ((True, values[:, None]), (False, typical)):
        stacked = np.vstack(
            [np.linalg.qr(part.T)[0].T for part in moves / units] * trust[:, None, None]
        )
        basis = _null_space(stacked, EXACT)
        if len(columns) - len(basis) >= np.sum(trust > 100 * EXACT) * moves.shape[1]:
            continue  # with so few points, something would stay constant by chance
        for row in _simplest(basis):
            wider = np.vstack([gradients, row if product else row * values[0] / typical])
            if np.count_nonzero(row) < 2 or np.linalg.matrix_rank(wider, rtol=1e-6) < len(wider):
                continue
            weights = row if product else row / typical
            weights = weights / np.abs(weights[weights != 0]).min()
            sixths = 6 * np.abs(weights)
            if product and (
                sixths.max() > 6 * HIGHEST_POWER or np.abs(sixths - np.rint(sixths)).max() > 0.01
            ):
                continue  # no model has such powers, so this is an accident of the numbers
            gradients = wider
            weights *= np.sign(np.sign(weights).sum() or weights[weights != 0][0])
            rounded = {
                int(c): float(f"{w:.3g}") for c, w in zip(columns, weights, strict=True) if w
            }
            found.append(Combination(rounded, product))
    return tuple(found)


def _simplest(basis: Floats) -> Floats:
    """The basis of the same space with the fewest terms, and of those the fewest minus signs."""
    order = np.arange(basis.shape[1])
    choices = [_echelon(basis, np.roll(order, -shift)) for shift in order]

    def clutter(rows: Floats) -> tuple[int, int]:
        minus = np.minimum((rows < 0).sum(1), (rows > 0).sum(1)).sum()
        return int(np.count_nonzero(rows)), int(minus)

    return min(choices, key=clutter)


def _echelon(basis: Floats, order: Integers) -> Floats:
    """The reduced row echelon form, with pivots taken from the columns in the given order."""
    rows, done = basis.copy(), 0
    for column in order:
        if done == len(rows):
            break
        pivot = done + int(np.abs(rows[done:, column]).argmax())
        if abs(rows[pivot, column]) > 10 * NEGLIGIBLE:
            rows[[done, pivot]] = rows[[pivot, done]]
            row = rows[done] / rows[done, column]
            rows -= np.outer(rows[:, column], row)
            rows[done], done = row, done + 1
    return np.where(np.abs(rows) > NEGLIGIBLE, rows, 0.0)
