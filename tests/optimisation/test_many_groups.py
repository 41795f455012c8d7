"""Linear mixed models, whose marginal likelihood is known exactly."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import hortega as ht
from hortega.inference.descent import descend
from hortega.inference.multistart import surface_of
from hortega.likelihood.preparation import prepare

TIMES = np.array([0.5, 1, 2, 3, 4])
POWERS = TIMES[:, None] ** np.arange(3)
PARABOLA = """
    x = a + b*t + c*t^2; a ~ normal(0, 5); b ~ normal(0, 5); c ~ normal(0, 5)
    a varies by mouse; b varies by mouse; c varies by mouse
    a_b_cor_mouse = 0; a_c_cor_mouse = 0; b_c_cor_mouse = 0
    observe x ~ normal(x, s); s ~ lognormal(1, 1)
"""
NAMES = ["a", "b", "c", "a_sd_mouse", "b_sd_mouse", "c_sd_mouse", "s"]
LINE = "x = a + b*t; a ~ normal(0, 5); b ~ normal(0, 5); observe x ~ normal(x, 0.5)\n"
SEEDED = {"seed": 1, "workers": 1}


def parabolas(count):
    rng = np.random.default_rng(0)
    values = rng.normal([3, -1, 0.5], [1, 0.6, 0.2], (count, 3)) @ POWERS.T
    values += rng.normal(0, 0.3, values.shape)
    mice = np.repeat([f"m{i}" for i in range(count)], len(TIMES))
    return values, pd.DataFrame({"time": np.tile(TIMES, count), "mouse": mice, "x": values.ravel()})


def exact_fit(values, start, held=None):
    """The maximum of the marginal likelihood, with one of NAMES held where it starts."""
    free = np.array([name != held for name in NAMES])

    def cost(moved):
        x = np.array(start)
        x[free] = moved
        covariance = POWERS * x[3:6] ** 2 @ POWERS.T + x[6] ** 2 * np.eye(len(TIMES))
        return -stats.multivariate_normal(POWERS @ x[:3], covariance).logpdf(values).sum()

    found = optimize.minimize(cost, np.array(start)[free], jac="3-point")
    return -found.fun, found.x


def test_thousands_of_groups_have_the_exact_maximum_likelihood():
    values, data = parabolas(2000)
    best = ht.optimise(ht.parse_model(PARABOLA), data, starts=2, **SEEDED)
    most, truth = exact_fit(values, [3, -1, 0.5, 1, 0.6, 0.2, 0.3])
    assert best.converged
    assert best.log_likelihood == pytest.approx(most, abs=1e-4)
    np.testing.assert_allclose([best.values[name] for name in NAMES], truth, rtol=1e-3)


def test_their_confidence_limits_are_those_of_the_exact_profiles():
    values, data = parabolas(300)
    found = ht.identify(ht.parse_model(PARABOLA), data, posterior=False, starts=2, **SEEDED)
    table = found.table.loc[NAMES]
    assert table["identifiable"].all()
    most, truth = exact_fit(values, table["estimate"])
    for place, name in enumerate(NAMES):
        for side in ("lower", "upper"):
            start = np.where(np.arange(len(NAMES)) == place, table.loc[name, side], truth)
            drop = most - exact_fit(values, start, held=name)[0]
            assert drop == pytest.approx(found.threshold, abs=0.02)


def test_memory_grows_in_step_with_the_groups():
    def peak(count):
        surface = surface_of(prepare(ht.parse_model(PARABOLA), parabolas(count)[1]))
        start = surface.to_points(surface.space.nominal[None])
        descend(surface, start, rounds=1)
        tracemalloc.start()
        descend(surface, start, rounds=2)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(4000) < 5 * peak(1000)


def two_labels(mice, visits):
    rng = np.random.default_rng(0)
    times = rng.uniform(0, 4, len(mice))
    values = 2 + rng.normal(0, 1, mice.max() + 1)[mice] + rng.normal(0, 0.5, len(mice))
    values += times * rng.normal(-1, 0.4, visits.max() + 1)[visits]
    labels = {"mouse": [f"m{i}" for i in mice], "visit": [f"v{i}" for i in visits]}
    model = ht.parse_model(LINE + "a varies by mouse; b varies by visit")
    return model, pd.DataFrame({"time": times, "x": values, **labels})


@pytest.mark.parametrize("design", ["nested", "crossed"])
def test_a_second_label_is_integrated_out_exactly(design):
    if design == "nested":
        visits = np.repeat(np.arange(700), 2)
        mice = np.repeat(np.arange(700), 1 + np.arange(700) % 3)[visits]
    else:
        mice, visits = np.repeat(np.arange(700), 2), np.arange(1400) % 7
    model, data = two_labels(mice, visits)
    best = ht.optimise(model, data, starts=2, **SEEDED)
    times = data["time"].to_numpy()

    def exact(a, b, between_mice, between_visits):
        covariance = between_mice**2 * (mice[:, None] == mice) + 0.25 * np.eye(len(mice))
        covariance += between_visits**2 * (visits[:, None] == visits) * np.outer(times, times)
        root = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
        return stats.multivariate_normal(a + b * times, root).logpdf(data["x"])

    found = np.array([best.values[name] for name in ("a", "b", "a_sd_mouse", "b_sd_visit")])
    assert best.log_likelihood == pytest.approx(exact(*found), abs=1e-4)
    for move in 0.005 * np.vstack([np.eye(4), -np.eye(4)]):
        assert exact(*found + move) < best.log_likelihood


def test_two_large_labels_that_cross_are_refused():
    model, data = two_labels(np.arange(1400) // 2, np.arange(1400) % 700)
    with pytest.raises(ht.InputError, match="tie 701 values of random effects together"):
        ht.optimise(model, data, **SEEDED)
    with pytest.warns(ht.HortegaWarning, match="only the structure was judged"):
        assert ht.identify(model, data, posterior=False, **SEEDED).profiles.empty
