"""Noise that links the values of a series, and reported sds, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hortega as ht
from hortega.inference.pilot.piloting import piloted
from hortega.likelihood.means import sampling
from hortega.likelihood.preparation import on_other_rows, prepare

GROWTH = "x' = r*x; x(0) = 20; r ~ lognormal(0.3, 1); y = x + t\n"
TIMES = np.array([0.5, 1, 2.5, 3, 6])
CURVE = 20 * np.exp(0.3 * TIMES) + TIMES


def test_memory_is_a_normal_process_in_each_series_whatever_the_order(series):
    rng = np.random.default_rng(0)
    values = CURVE * rng.lognormal(0, 0.1, (2, 5))
    data = series(TIMES, values, "y", well=["a", "b"]).sample(frac=1, random_state=0)
    model = ht.parse_model(GROWTH + "observe y ~ normal(y, 0.1*y, memory=2); well is ignored")
    problem = prepare(model, data, rtol=1e-10)
    covariance = 0.01 * np.outer(CURVE, CURVE) * np.exp(-abs(TIMES - TIMES[:, None]) / 2)
    expected = stats.multivariate_normal(CURVE, covariance).logpdf(values).sum()
    assert problem.log_likelihood(problem.space.nominal)[0] == pytest.approx(expected)
    white = np.linalg.solve(np.linalg.cholesky(covariance), (values - CURVE).T).T.ravel()
    np.testing.assert_allclose(
        problem.cdf(problem.space.nominal)[0], stats.norm.cdf(white)[data.index]
    )
    alone = on_other_rows(problem, data).log_likelihood(problem.space.nominal)[0]
    assert alone == pytest.approx(stats.norm.logpdf(values, CURVE, 0.1 * CURVE).sum())


def test_fishers_information_under_memory_is_that_of_generalised_least_squares(series):
    model = ht.parse_model(GROWTH + "observe y ~ normal(y, 3, memory=2)")
    problem = prepare(model, series(TIMES, CURVE + 1, "y"), rtol=1e-10)
    slope, covariance = TIMES * (CURVE - TIMES), 9 * np.exp(-abs(TIMES - TIMES[:, None]) / 2)
    gradient, information = problem.information(problem.space.nominal)
    assert information.item() == pytest.approx(slope @ np.linalg.solve(covariance, slope))
    assert gradient.item() == pytest.approx(np.linalg.solve(covariance, slope).sum())


def test_running_totals_are_scored_by_their_increases(series):
    counts, means = np.array([21, 0, 19, 9, 70]), np.diff(CURVE, prepend=0)
    model = ht.parse_model(GROWTH + "observe y ~ cumulative(y, 1.5)")
    problem = prepare(model, series(TIMES, counts.cumsum(), "y"), rtol=1e-10)
    expected = stats.nbinom.logpmf(counts, means / 1.5, 1 / 2.5)
    np.testing.assert_allclose(problem.pointwise(problem.space.nominal)[0], expected, 1e-7)
    with pytest.raises(ht.DataError, match="below the one before"):
        prepare(model, series(TIMES, counts, "y"))


@pytest.mark.parametrize(
    "noise", ["boxcox(y, s, level=50, memory=m)", "student(y, s, memory=m)", "cumulative(y, s*m)"]
)
def test_linked_rows_have_exact_gradients_with_groups_too(series, noise):
    text = (
        f"{GROWTH}s ~ lognormal(3, 1); m ~ lognormal(2, 1); r varies by well; observe y ~ {noise}"
    )
    data = series(TIMES, np.rint(CURVE * [[1.1], [0.8]]), "y", well=["a", "b"])
    problem = prepare(ht.parse_model(text), data, rtol=1e-12)
    here = problem.space.to_coordinates(problem.space.nominal[:, None])
    steps = 1e-5 * np.eye(len(here))
    up, down = (problem.space.from_coordinates(here + way * steps).T for way in (1, -1))
    expected = (problem.log_likelihood(up) - problem.log_likelihood(down)) / 2e-5
    np.testing.assert_allclose(problem.gradient(problem.space.nominal)[1][0], expected, 1e-5, 1e-6)
    assert np.isfinite(ht.optimise(ht.parse_model(text), data, starts=8, seed=1).log_likelihood)


def test_a_drifting_well_gets_the_interval_of_generalised_least_squares(fitted, series):
    times, lags = np.linspace(0, 10, 240), abs(np.subtract.outer(*[np.arange(240)] * 2))
    covariance, design = 0.1**2 * 0.8**lags, np.c_[times**0, times]
    drift = np.linalg.cholesky(covariance) @ np.random.default_rng(1).standard_normal(240)
    fit = fitted("x' = r*x; x(0) = 1; r = 0.2", series(times, np.exp(0.3 * times + drift)))
    sd = np.linalg.inv(design.T @ np.linalg.solve(covariance, design))[1, 1] ** 0.5
    # Taken as independent, the readings would give a third of it.
    assert 0.55 < fit.table["sd"]["r"] / sd < 2 and fit.ok


def test_totals_are_told_from_counts_that_happen_to_rise(series):
    model, rng = (
        ht.parse_model("x' = r*x*(1 - x/K); x(0) = 5; r = 0.3; K = 900"),
        np.random.default_rng(0),
    )
    times = np.arange(30.0)
    curve = 900 / (1 + 179 * np.exp(-0.3 * times))
    totals = series(times, rng.poisson(np.diff(curve, prepend=0)).cumsum())
    cells = series(times[:18:2], np.sort(np.rint(1000 * curve * rng.lognormal(0, 0.1, 30))[:18:2]))
    families = [piloted(model, data).model.observations["x"].family for data in (totals, cells)]
    assert families == ["cumulative", "boxcox"]


def arms(rng, same):
    times, parts = np.arange(8.0), []
    for arm in ("control", "drug"):
        rates = 0.3 * rng.lognormal(0, 0.25, (8, 1 if same else 8))
        values = 100 * np.exp(rates * times) * rng.lognormal(0, 0.1, (8, 8))
        columns = {"mean": values.mean(axis=0), "sd": values.std(axis=0, ddof=1), "n": 8}
        parts.append(pd.DataFrame({"time": times, "variable": "x", **columns, "condition": arm}))
    return pd.concat(parts)


def test_means_of_the_same_mice_are_told_from_those_of_fresh_ones():
    model = ht.parse_model("x' = r*x; x(0) = 100; r = 0.2; r differs by condition")
    rng, count = np.random.default_rng(0), 20
    same, fresh = (
        [piloted(model, arms(rng, x)).model for _ in range(count)] for x in (True, False)
    )
    spreads = [one.priors["r_sd_series"].median for one in same if one.random_effects]
    # About one set in ten is mistaken, so seven would be beyond chance.
    assert len(spreads) > count - 7 and sum(bool(one.random_effects) for one in fresh) < 7
    assert np.median(spreads) == pytest.approx(0.25 / 8**0.5, rel=0.35)


def test_the_sds_of_few_animals_are_drawn_towards_their_trend():
    rng, levels = np.random.default_rng(0), np.geomspace(10, 1000, 200)
    values = rng.normal(levels, 0.1 * levels, (3, 200))
    columns = {"mean": values.mean(axis=0), "sd": values.std(axis=0, ddof=1), "n": 3}
    data = pd.DataFrame({"time": np.arange(200), "variable": "x", **columns})
    problem = prepare(ht.parse_model("x' = r*x; x(0) = 10; r = 0.02"), data)
    errors = sampling(problem.model, problem.data.runs)[1]
    # The sd of three values has a log with an sd of 0.64.
    assert np.sqrt(np.mean(np.log(errors * 3**0.5 / (0.1 * levels)) ** 2)) < 0.25


def test_survivors_are_scored_as_draws_from_those_at_risk(series):
    times, alive = np.arange(1.0, 8), np.array([17, 14, 14, 9, 3, 0, 0])
    text = "x' = -k*x; x(0) = 100; k ~ lognormal(0.2, 1); observe x ~ survivors(x, 20, whole=100)"
    model, data = ht.parse_model(text), series(times, 5.0 * alive)
    expected = stats.binom.logpmf(alive, [20, *alive[:-1]], np.exp(-0.2))
    problem = prepare(model, data, rtol=1e-10)
    values = problem.space.nominal
    np.testing.assert_allclose(problem.pointwise(values)[0], expected, atol=1e-6)
    below = stats.binom.cdf(alive, [20, *alive[:-1]], np.exp(-0.2))
    np.testing.assert_allclose(problem.cdf(values)[0], below, atol=1e-6)
    slope = np.diff(problem.log_likelihood(np.add(values, [[-1e-4], [1e-4]]))) / 2e-4
    np.testing.assert_allclose(ht.log_likelihood_gradient(model, data), slope, rtol=1e-5)
    with pytest.raises(ht.DataError, match="above the one before"):
        prepare(model, series(times, 5.0 * alive[::-1]))


@pytest.mark.parametrize(("header", "whole"), [("survival (%)", 100), ("alive", 30), ("flies", 30)])
def test_a_survival_curve_tells_as_much_as_its_deaths(fitted, header, whole):
    days = np.arange(11)
    alive = np.array([30, 29, 23, 22, 22, 16, 15, 11, 11, 10, 7])
    name, data = header.split()[0], {"day": days, header: np.round(whole * alive / 30, 1)}
    fit = fitted(f"{name}' = -k*{name}; {name}(0) = {whole}; k = 1", pd.DataFrame(data))
    spread = float(np.log(fit.posterior["k"]).std())
    assert fit.ok and spread == pytest.approx((30 - alive[-1]) ** -0.5, rel=0.15)
    left = ht.forecast(fit, [1, 20], "observation", seed=1).paths[name] * 30 / whole
    assert np.allclose(left, np.rint(left)) and left.min() >= 0 and left.max() <= 30


@pytest.mark.parametrize("name", ["cells", "alive"])
def test_large_counts_that_fall_are_no_survivors(name):
    times = np.arange(8.0)
    cells = np.rint(1e5 * np.exp(-0.5 * times) * np.random.default_rng(0).lognormal(0, 0.1, 8))
    model = ht.parse_model(f"{name}' = -k*{name}; {name}(0) = 1e5; k = 1")
    problem = piloted(model, {"time": times, name: cells})
    assert problem.model.observations[name].family == "boxcox"
