"""The change of variables in a hierarchy, with nested and crossed labels."""

import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.inference import density as adapters
from hortega.likelihood.preparation import prepare
from hortega.sampling.hierarchy.residuals import Residuals
from hortega.sampling.state import Tally

ROWS = pd.DataFrame(
    [
        (time, "x", f"s{mouse // 2}", f"m{mouse}", f"m{mouse}o{visit}", f"d{visit}", "ab"[visit])
        for mouse in range(4)
        for visit in range(2)
        for time in (0.5, 2.0)
    ],
    columns=["time", "variable", "study", "mouse", "occasion", "operator", "condition"],
).assign(value=np.random.default_rng(0).lognormal(1, 0.3, 16))
EFFECTS = """
    k varies by study; a varies by study; a varies by mouse; b varies by mouse
    k varies by occasion; b varies by occasion; k differs by condition
    mouse is across condition
"""
BENT = """
    x' = b - k*x; x(0) = a; observe x ~ student(x, s)
    k ~ lognormal(0.3, 1); a ~ uniform(1, 9); b ~ normal(0.2, 1); s ~ loguniform(0.1, 10)
    a varies by operator; s varies by operator; a_b_cor_mouse ~ uniform(-0.5, 0.9)
    k_a_cor_study = 0.4
"""
LINEAR = """
    x = a + b*t + k*t^2; observe x ~ normal(x, 0.3)
    k ~ normal(0, 1); a ~ normal(0, 1); b ~ normal(0, 1); a_b_cor_mouse ~ uniform(-1, 1)
"""


def linearised(text):
    density = adapters.density_of(prepare(ht.parse_model(text + EFFECTS), ROWS, rtol=1e-12))
    points = np.random.default_rng(1).normal(scale=0.5, size=(density.size, 5))
    coordinates = density.coordinates(density.unpack(points)[0])
    return density, Residuals(density).linearised(coordinates, Tally()), coordinates


def test_the_labels_are_sorted_into_nested_and_crossed():
    density = linearised(BENT)[0]
    assert [level.columns.shape[1] for level in density.nested] == [2, 4, 8]
    assert [level.columns.shape for level in density.crossed] == [(2, 2)]


def test_the_density_is_the_posteriors_times_the_jacobian():
    density, target, coordinates = linearised(BENT)
    points, steps, gaps = target.points_at(coordinates), 1e-6 * np.eye(density.size), []
    state = target.evaluate(points, Tally())
    np.testing.assert_allclose(state.values, coordinates, atol=1e-10)
    for point, found in zip(points.T, state.log_density(), strict=True):
        here, above, below = (
            density.natural(target.evaluate(point[:, None] + x, Tally()).values)
            for x in (np.zeros((1, 2)), steps, -steps)
        )
        plain = density.space.log_prior(here.T) + density.log_likelihood(here)[0]
        gaps.append(found - plain[0] - np.linalg.slogdet((above - below) / 2e-6)[1])
    assert np.ptp(gaps) < 1e-6


def test_the_gradient_is_that_of_the_density(monkeypatch):
    monkeypatch.setattr(adapters, "ROUGH", 1e-12)
    density, target, coordinates = linearised(BENT)
    point, steps = target.points_at(coordinates)[:, :1], 1e-5 * np.eye(density.size)
    above, below = (target.evaluate(point + x, Tally()).log_density() for x in (steps, -steps))
    found = target.gradient(point.repeat(2, axis=1), Tally())[:, 0]
    np.testing.assert_allclose(found, (above - below) / 2e-5, rtol=1e-5, atol=1e-5)


def test_in_a_linear_model_the_residuals_are_standard_normal_whatever_is_shared():
    density, target, _ = linearised(LINEAR)
    points = np.random.default_rng(2).normal(size=(density.size, 8))
    found = target.gradient(points, Tally())[density.shared :]
    assert found == pytest.approx(-points[density.shared :], abs=1e-8)
