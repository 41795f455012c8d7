"""The elementary functions on lanes, against NumPy."""

import numpy as np
import pytest
from scipy.special import gamma

from hortega.engine.formulas import Formulas
from hortega.model.parser import parse_expression

EDGES = [0.0, 5e-324, 1e-310, 2.3e-308, 1e-20, 0.5, 1.0, 2.0, 3.0, 709.7, 709.9, 745.0, 746.0]
EDGES = np.array([*EDGES, 1e308, np.inf, *(-x for x in EDGES[1:]), -1e308, -np.inf, np.nan])


def on_lanes(text, x, y=0.0):
    return Formulas(["x", "y"], [parse_expression(text, ["x", "y"])])(x, y)[0]


def assert_within_ulp(found, expected, ulp):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    assert (
        np.max(np.abs(found[finite] - expected[finite]) / np.spacing(np.abs(expected[finite])))
        <= ulp
    )


@pytest.mark.parametrize(
    ("name", "reference", "low", "high"),
    [
        ("exp", np.exp, -750, 715),
        ("log", np.log, 0, 3),
        ("tanh", np.tanh, -25, 25),
        ("sin", np.sin, -2e5, 2e5),
        ("cos", np.cos, -2e5, 2e5),
        ("tan", np.tan, -50, 50),
        ("atan", np.arctan, -5, 5),
        ("sinh", np.sinh, -5, 5),
        ("floor", np.floor, -5, 5),
    ],
)
def test_a_function_is_right_to_a_few_ulp(processor, name, reference, low, high):
    rng = np.random.default_rng(1)
    sizes = 10 ** rng.uniform(-323, 308, 20_000)
    x = np.concatenate([EDGES, rng.uniform(low, high, 50_000), rng.normal(size=20_000), sizes])
    with np.errstate(all="ignore"):
        assert_within_ulp(on_lanes(f"{name}(x)", x), reference(x), 4)


def test_powers_are_right_to_a_few_ulp(processor):
    rng = np.random.default_rng(2)
    x = np.concatenate([10 ** rng.uniform(-30, 30, 50_000), rng.uniform(0, 3, 50_000)])
    y = rng.uniform(-12, 12, len(x))
    with np.errstate(all="ignore"):
        assert_within_ulp(on_lanes("x^y", x, y), x**y, 4)
        assert_within_ulp(on_lanes("x^y", -x, np.round(y)), (-x) ** np.round(y), 4)


def test_powers_have_the_standard_limits(processor):
    x = EDGES[-np.inf != EDGES][:, None]
    y = np.array([0, 0.5, 1, 2, 3, -1, -2.5, 1e300, -1e300, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        assert_within_ulp(on_lanes("x^y", x, y), x**y, 4)


def test_the_gamma_function_comes_from_the_c_library():
    import sympy

    x = np.linspace(0.5, 20, 40)
    np.testing.assert_allclose(Formulas(["x"], [sympy.gamma(sympy.Symbol("x"))])(x)[0], gamma(x))
