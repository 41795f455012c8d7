"""Forward sensitivities, against analytic derivatives and differences of whole solves."""

import numpy as np
import pytest

import hortega as ht
from hortega.engine.differentiation import SensitivitySolver


def test_decay_has_its_analytic_derivatives(model_of):
    times = np.array([2, 0, 1.0])
    slopes = ht.derivatives(model_of("x' = -k*x; x(0) = a; k = 0.5; a = 3"), times)["x"]
    np.testing.assert_allclose(
        slopes.sel(parameter="k"), -3 * times * np.exp(-times / 2), rtol=1e-7
    )
    np.testing.assert_allclose(slopes.sel(parameter="a"), np.exp(-times / 2), rtol=1e-7)


def test_a_hill_term_at_zero_is_zero_and_so_is_its_slope_in_n(model_of):
    model = model_of("y' = h; h = x^n/(1 + x^n); x' = -x; x(0) = 0; y(0) = 0; n = 2.5")
    assert (ht.simulate(model, [0, 1])["h"] == 0).all()
    assert (ht.derivatives(model, [0, 1], "n", outputs=["h", "y"]).to_dataarray() == 0).all()


@pytest.mark.parametrize(
    "text",
    [
        "x' = -a*x + r; r = where(t > b and t < b + 0.5, 4, 0); x(0) = 1",
        "x' = -a*x; x(0) = 1; every b from a to 4: x = x*a + t",
        "x' = a*x; x(0) = 1; when x > 2*b: x = x/2 + a",
        "x' = where(x < 2*b, a, a*x); x(0) = a",
        "x' = b - k*x; k = 1; x(0) = 0; start at steady state; at t = a: k = k*x*b",
        "x' = interpolate(t - b, [0, 2], [0, 3]) - 1e4*a*(x - y); y' = -y; x(0) = 1; y(0) = b",
        "x' = where(mod(t, b) < 0.4, 1, 0) - a*x; x(0) = 0",
        "x[t+1] = a*x + b/x; x(0) = b",
    ],
)
def test_derivatives_pass_through_events(model_of, text):
    model, times = model_of(f"{text}; a = 0.7; b = 1.3"), [1, 5]
    slopes = ht.derivatives(model, times, ["a", "b"])["x"]
    for name in "ab":
        nearby = {name: model.parameters[name] + np.array([1e-5, -1e-5])}
        up, down = ht.simulate(model, times, nearby, rtol=1e-12)["x"].values
        np.testing.assert_allclose(
            slopes.sel(parameter=name), (up - down) / 2e-5, rtol=1e-5, atol=1e-6
        )


def test_a_corner_in_the_parameter_is_not_passed_off_as_a_slope(model_of):
    model = model_of("x' = where(t >= a, x, 0); x(0) = 1; a = 1; at t = 1: x = x + 1")
    with pytest.raises(ht.SimulationError, match="no derivative in a"):
        ht.derivatives(model, [2])


def test_a_batch_has_slopes_in_parameters_and_in_given_starts():
    model = ht.parse_model("x' = -k*x\nx(0) = 5*k\nk = 1")
    k, start = np.array([0.3, 0.5, 2.0]), np.array([1.0, 2.0, 3.0])
    times = np.array([[0.0, 1.0], [0.5, 2.0]])
    found = SensitivitySolver(model, ["k", "x"], rtol=1e-10).solve(times, {"k": k}, {"x": start})
    own = times[[0, 1, 0]]
    decay = np.exp(-k[:, None] * own)
    np.testing.assert_allclose(found.values[0], start[:, None] * decay, rtol=1e-8)
    np.testing.assert_allclose(found.slopes[0], [-own * start[:, None] * decay, decay], rtol=1e-8)


def test_each_sample_follows_its_own_direction():
    model = ht.parse_model("x' = a - k*x\nx(0) = 0\na = 3\nk = 2")
    solver = SensitivitySolver(model, ["a", "k"], rtol=1e-10)
    found = solver.along({"a": [1.0, 2.0], "k": [0.0, -1.0]}, [np.inf])
    np.testing.assert_allclose(found.slopes[0, :, 0], [1 / 2, 2 / 2 + 3 / 4], rtol=1e-6)


def test_a_sample_without_slopes_is_marked_and_harms_no_other():
    model = ht.parse_model("x' = k*x^2\nx(0) = 1\nk = 1")
    found = SensitivitySolver(model, ["k"]).solve([2.0], {"k": [-1.0, 1.0]})
    assert found.failed.tolist() == [False, True]
    np.testing.assert_allclose(found.slopes[0, 0, :, 0], [2 / 9, np.nan], rtol=1e-5)
    assert "no derivative in k" in found.explain(1)


def test_a_dose_at_the_very_start_moves_with_its_time():
    model = ht.parse_model("x' = -k*x; x(0) = 0; k = 0.5; lag = 0; at t = lag: x += 3")
    found = ht.derivatives(model, [2], "lag")["x"].item()
    assert found == pytest.approx(0.5 * 3 * np.exp(-1), rel=1e-6)
