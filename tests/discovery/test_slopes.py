import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hortega.learning.sindy import derivatives

UNEVEN = np.array([0.0, 1, 2, 3, 7, 14])


def estimate(method, times, values):
    return derivatives.METHODS[method](times, values, *([3] if method == "polynomial" else []))


@pytest.mark.parametrize("method", derivatives.METHODS)
def test_a_parabola_at_uneven_times_has_its_exact_slopes(method):
    np.testing.assert_allclose(estimate(method, UNEVEN, UNEVEN**2)[1], 2 * UNEVEN, atol=1e-7)


@pytest.mark.parametrize("method", derivatives.METHODS)
@given(time=st.integers(-9, 9), size=st.integers(-9, 9))
def test_slopes_follow_the_units(method, time, size):
    times = np.linspace(0, 3, 20) ** 1.5
    values = np.sin(times) + 0.05 * np.random.default_rng(0).standard_normal(20)
    scaled = estimate(method, times * 10.0**time, values * 10.0**size)[1] * 10.0 ** (time - size)
    np.testing.assert_allclose(scaled, estimate(method, times, values)[1], atol=1e-4)


def test_the_spline_is_accurate_on_clean_values_up_to_the_ends():
    times = np.linspace(0, 6, 60)
    np.testing.assert_allclose(
        derivatives.spline(times, np.sin(times))[1], np.cos(times), atol=1e-4
    )


@pytest.mark.parametrize("count", [100, 5000])
@pytest.mark.parametrize("method", ["spline", "total_variation"])
def test_smoothing_beats_differences_on_noisy_values(method, count):
    rng = np.random.default_rng(count)
    times = np.sort(np.linspace(0, 6, count) + rng.uniform(-2, 2, count) / count)
    values = np.sin(times) + 0.05 * rng.standard_normal(count)

    def error(name):
        return np.std(estimate(name, times, values)[1] - np.cos(times))

    assert error(method) < min(0.25, error("finite_difference") / 3)


def test_total_variation_keeps_a_corner_sharper_than_the_spline():
    times = np.linspace(-1, 1, 201)
    values = np.abs(times) + 0.02 * np.random.default_rng(1).standard_normal(201)
    errors = {
        method: np.abs(estimate(method, times, values)[1] - np.sign(times)).mean()
        for method in ("spline", "total_variation")
    }
    assert errors["total_variation"] < min(0.08, errors["spline"])


def test_times_that_nearly_coincide_do_no_harm():
    times = np.sort(np.r_[np.linspace(0, 6, 30), 3.1034483, 0.0001])
    values = np.sin(times) + 0.02 * np.random.default_rng(2).standard_normal(32)
    assert np.std(derivatives.spline(times, values)[1] - np.cos(times)) < 0.15
