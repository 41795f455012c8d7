"""The special functions of the lanes, against mpmath at 40 digits."""

import itertools

import mpmath as mp
import numpy as np
import pytest
import sympy

from hortega.engine.formulas import Formulas
from hortega.model import tracing

SHAPES = [0.02, 0.5, 1.0, 3.0, 11.9, 250.5]
SCORES = [-35.0, -6.0, -1.7, -1e-3, 0.0, 0.4, 2.5, 9.0]


def student(df, z):
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2
    return mp.log(tail) if z < 0 else mp.log1p(-tail)


TAILS = {
    tracing.LogNormalTail: (lambda z: mp.log(mp.ncdf(z)), [SCORES]),
    tracing.LogStudentTail: (student, [SHAPES, [z or 1e-9 for z in SCORES]]),
    tracing.LogLowerGamma: (
        lambda a, x: mp.log(mp.gammainc(a, 0, x, regularized=True)),
        [SHAPES, [1e-8, 0.7, 4.0, 260.0]],
    ),
    tracing.LogUpperGamma: (
        lambda a, x: mp.log(mp.gammainc(a, x, regularized=True)),
        [SHAPES, [1e-8, 0.7, 4.0, 260.0, 3000.0]],
    ),
    tracing.LogIncompleteBeta: (
        lambda a, b, x: mp.log(mp.betainc(a, b, 0, x, regularized=True)),
        [SHAPES[::2], SHAPES[1::2], [1e-6, 0.3, 0.97]],
    ),
}


def on_lanes(build, points):
    names = [f"x{place}" for place in range(len(points[0]))]
    return Formulas(names, [build(*map(sympy.Symbol, names))])(*np.transpose(points))[0]


@pytest.mark.parametrize("tail", TAILS)
def test_tails_and_their_slopes(tail):
    truth, axes = TAILS[tail]
    points = list(itertools.product(*axes))
    for along in range(len(axes) + 1):
        orders = [int(place + 1 == along) for place in range(len(axes))]
        with mp.workdps(40):
            expected = [float(mp.diff(truth, point, orders, h=1e-15)) for point in points]
        found = on_lanes(lambda *x, along=along: tail(along, *x), points)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-13)


def test_tails_at_their_ends():
    ends = on_lanes(lambda z: tracing.LogNormalTail(0, z), [[-np.inf], [np.inf], [np.nan]])
    np.testing.assert_array_equal(ends, [-np.inf, 0, np.nan])
    assert on_lanes(lambda z: tracing.LogStudentTail(2, 1.0, z), [[0.0]]) == pytest.approx(
        2 / np.pi
    )
    assert on_lanes(lambda x: tracing.LogLowerGamma(0, 2.0, x), [[0.0]]) == -np.inf
    assert on_lanes(lambda x: tracing.LogLowerGamma(0, 2.0, x), [[np.inf]]) == 0
    far = on_lanes(lambda x: tracing.LogUpperGamma(0, 2.0, x), [[0.0], [1e200], [np.inf]])
    np.testing.assert_allclose(far, [0, -1e200, -np.inf])


def test_the_gamma_function_and_its_derivatives():
    points = [[x] for x in (1e-9, *SHAPES, 2.0, 12.0, 1e12)]
    expected = [float(mp.loggamma(x)) for (x,) in points]
    np.testing.assert_allclose(on_lanes(tracing.LogGamma, points), expected, 1e-14, 2e-14)
    for order in range(4):
        expected = [float(mp.psi(order, x)) for (x,) in [*points, [-2.3]]]
        found = on_lanes(lambda x, n=order: tracing.Polygamma(n, x), [*points, [-2.3]])
        np.testing.assert_allclose(found, expected, rtol=1e-13)


def test_log1p_keeps_its_digits():
    points = np.array([-1, -0.999, -1e-20, 0, 3e-17, 1e-9, 5, 1e300, np.inf])
    with np.errstate(divide="ignore"):
        expected = np.log1p(points)
    np.testing.assert_allclose(on_lanes(tracing.Log1p, points[:, None]), expected, rtol=1e-15)
