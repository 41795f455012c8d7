"""Rates of change from values at uneven times.

Each method takes ascending times and the values of one variable, and gives the values that it
stands by and their slopes. None depends on the units of time or of the variable.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial import Polynomial

from hortega.core.arrays import Floats, as_count
from hortega.core.errors import DataError, InputError, require_known

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LEAST_POINTS = 3
MOST_DEGREE = 20
SMOOTHING_STEP = 4.0
VARIATION_ROUNDS = 100


def per_variable(degree: Any, variables: Sequence[str], name: str) -> dict[str, int]:
    """A polynomial's degree for each variable, from one for all or a mapping."""
    given = degree if isinstance(degree, Mapping) else dict.fromkeys(variables, degree)
    for variable in given:
        require_known(variable, variables, "variable")
    if missing := [variable for variable in variables if variable not in given]:
        raise InputError(f"{name} gives no degree for {', '.join(missing)}.")
    return {variable: as_count(given[variable], name, 1, MOST_DEGREE) for variable in variables}


def fit_polynomial(times: Floats, values: Floats, degree: int) -> Polynomial:
    """The least-squares polynomial through the points."""
    if len(times) <= degree:
        raise DataError(
            f"a polynomial of degree {degree} needs {degree + 1} distinct times, "
            f"and there are {len(times)}"
        )
    return Polynomial.fit(times, values, degree)


def polynomial(times: Floats, values: Floats, degree: int) -> tuple[Floats, Floats]:
    """The values as measured, and the slopes of a least-squares polynomial through them."""
    return values, fit_polynomial(times, values, degree).deriv()(times)


def finite_difference(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The values as measured, and the slope of the parabola through each and its neighbours."""
    if len(times) < LEAST_POINTS:
        raise DataError(f"slopes need {LEAST_POINTS} distinct times, and there are {len(times)}")
    return values, np.gradient(values, times, edge_order=2)


def spline(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """A quintic smoothing spline, smoothed as far as restricted maximum likelihood prefers.

    The penalty is the integrated square of the third derivative, so a parabola is left as it is.
    In Reinsch's form every system is banded, and the cost grows with the length of the series.
    """
    if len(times) <= LEAST_POINTS:
        return finite_difference(times, values)
    from scipy.interpolate import make_interp_spline
    from scipy.linalg import LinAlgError, cho_solve_banded, cholesky_banded

    span = times[-1] - times[0]
    scaled = (times - times[0]) / span
    differences, noise, signal = _spline_system(scaled.tobytes())
    contrasts = differences @ (values - values.mean())
    balance = signal[-1] / noise[-1]
    # From interpolation to the most smoothing that double precision can resolve.
    weights = np.arange(
        np.log(1e-6 * balance.min()), np.log(1e12 * np.median(balance)), np.log(SMOOTHING_STEP)
    )
    best, removed = np.inf, np.zeros(len(contrasts))
    for weight in np.exp(weights) if contrasts.any() else ():
        try:
            factor = cholesky_banded(noise + signal / weight, check_finite=False)
        except LinAlgError:
            break
        solved = cho_solve_banded((factor, False), contrasts, check_finite=False)
        deviance = len(contrasts) * np.log(contrasts @ solved) + 2 * np.log(factor[-1]).sum()
        if deviance < best:
            best, removed = deviance, solved
    smooth = values - differences.T @ removed
    # Natural end conditions would bend the slopes at both ends of a clean series.
    curve = make_interp_spline(scaled, smooth, k=5 if len(times) > 6 else 3)
    return smooth, curve(scaled, nu=1) / span


def total_variation(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The curve whose slope varies least in total while it stays within the noise of the values.

    This keeps corners sharp (Chartrand 2011). The noise is estimated from third differences.
    """
    if len(times) <= LEAST_POINTS:
        return finite_difference(times, values)
    from scipy.linalg import solveh_banded

    scaled = (times - times[0]) / (times[-1] - times[0])
    third = _differences(scaled, 3)
    # The median absolute value of a standard normal is 0.6745.
    noise = np.median(np.abs(third @ values) / np.sqrt((third @ third.T).diagonal())) / 0.6745
    if noise <= 1e-12 * np.abs(values).max():
        return finite_difference(times, values)
    second = _differences(scaled, 2)
    gram, bends = _bands(second @ second.T, 2), second @ values
    weight, smooth = noise / np.sqrt(np.median(gram[-1])), values
    for _ in range(VARIATION_ROUNDS):
        system = gram.copy()
        system[-1] += np.abs(second @ smooth) / weight + 1e-12 * gram[-1]
        residuals = second.T @ solveh_banded(system, bends)
        smooth = values - residuals
        weight *= np.clip((noise / residuals.std()) ** 2, 0.5, 2)
    return finite_difference(times, smooth)


METHODS: dict[str, Callable[..., tuple[Floats, Floats]]] = {
    method.__name__: method for method in (spline, finite_difference, polynomial, total_variation)
}


@lru_cache(maxsize=2)
def _spline_system(packed: bytes) -> tuple[csr_array, Floats, Floats]:
    """What depends on the times alone, which variables and runs often share."""
    times = np.frombuffer(packed).copy()
    differences = _differences(times, 3)
    return differences, _bands(differences @ differences.T, 3), _bands(_spline_overlaps(times), 3)


def _differences(times: Floats, order: int) -> csr_array:
    """The matrix that takes values to the changes in their divided differences of lower order."""
    from scipy.sparse import diags_array, eye_array

    matrix = eye_array(len(times), format="csr")
    for level in range(1, order):
        widths = diags_array(1 / (times[level:] - times[:-level]))
        matrix = (widths @ (matrix[1:] - matrix[:-1])).tocsr()
    return matrix[1:] - matrix[:-1]


def _spline_overlaps(times: Floats) -> csr_array:
    """The integrals of the products of the quadratic B-splines on these knots."""
    from scipy.interpolate import BSpline
    from scipy.sparse import diags_array

    nodes, weights = np.polynomial.legendre.leggauss(3)
    half = np.diff(times)[:, None] / 2
    points = (times[:-1, None] + half * (1 + nodes)).ravel()
    basis = BSpline.design_matrix(points, np.pad(times, 2, mode="edge"), 2, extrapolate=True)
    basis = basis[:, 2:-2]
    return (basis.T @ diags_array((half * weights).ravel()) @ basis).tocsr()


def _bands(matrix: csr_array, width: int) -> Floats:
    """A symmetric matrix in LAPACK's upper band storage."""
    bands = np.zeros((width + 1, matrix.shape[0]))
    for offset in range(width + 1):
        bands[width - offset, offset:] = matrix.diagonal(offset)
    return bands
