import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import hortega as ht
from hortega.core.errors import quietly
from hortega.decision.candidates import Procedure
from hortega.decision.checks import check
from hortega.decision.groups import group_log_likelihoods
from hortega.decision.importance import smoothed_weights
from hortega.decision.influences import influence
from hortega.decision.scoring import stacking_weights

TIMES = np.tile([1.0, 2, 3, 4, 5, 6], 3)
VALUES = 1 + TIMES + np.random.default_rng(0).normal(size=18)
DATA = pd.DataFrame({"time": TIMES, "x": VALUES, "study": np.repeat(list("ABC"), 6)})
FLAT = "x' = 0\nx(0) = a\na ~ normal(0, 5)\nobserve x ~ normal(x, 1)\n"
LINE = FLAT.replace("= 0", "= b") + "b ~ normal(0, 5)\n"
BASES = {"flat": np.ones((18, 1)), "line": np.column_stack([np.ones(18), TIMES])}


def calibrate(text, data=DATA, ess=4000, seed=1):
    if "varies" not in text and "study" in getattr(data, "table", data):
        text += "study is ignored"
    return ht.calibrate(ht.parse_model(text), data, ess=ess, seed=seed, workers=1)


def posterior(name, kept):
    basis = BASES[name][kept]
    covariance = np.linalg.inv(basis.T @ basis + np.eye(basis.shape[1]) / 25)
    return covariance @ basis.T @ VALUES[kept], covariance


def predictive(name, folds):
    """The exact distribution of each value, given the values outside its fold."""
    means, sds = np.empty((2, 18))
    for row, basis in enumerate(BASES[name]):
        mean, covariance = posterior(name, folds != folds[row])
        means[row], sds[row] = basis @ mean, np.sqrt(1 + basis @ covariance @ basis)
    return stats.norm(means, sds)


@pytest.fixture(scope="module")
def fits():
    return {"flat": calibrate(FLAT), "line": calibrate(LINE)}


def test_psis_loo_matches_exact_leave_one_out(fits):
    result = ht.compare(fits, seed=1, workers=1)
    exact = {name: predictive(name, np.arange(18)) for name in fits}
    density = {name: exact[name].logpdf(VALUES) for name in fits}
    for name in fits:
        rows = result.pointwise.loc[name]
        np.testing.assert_allclose(rows["elpd"], density[name], atol=0.1)
        np.testing.assert_allclose(rows["upper"], exact[name].ppf(0.975), atol=0.3)
    gaps = density["flat"] - density["line"]
    assert list(result.table.index) == ["line", "flat"]
    assert result.table.loc["flat", "difference"] == pytest.approx(gaps.sum(), abs=0.4)
    assert result.table.loc["flat", "difference_se"] == pytest.approx(
        gaps.std(ddof=1) * 18**0.5, 0.05
    )
    z, sd = (VALUES - exact["line"].mean()) / exact["line"].std(), exact["line"].std()
    crps = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert result.table.loc["line", "crps"] == pytest.approx(crps.mean(), rel=0.04)
    assert result.decisive
    assert result.plot().axes


@pytest.mark.parametrize(
    ("method", "folds", "scored"),
    [("study", np.arange(18) // 6, TIMES > 0), ("last", TIMES == 6, TIMES == 6)],
)
def test_refitting_matches_the_exact_predictive(fits, method, folds, scored):
    result = ht.compare({"line": fits["line"]}, method, seed=1, workers=1)
    exact = predictive("line", folds).logpdf(VALUES)[scored]
    np.testing.assert_allclose(result.pointwise["elpd"], exact, atol=0.2)


def test_the_order_of_the_rows_and_the_workers_change_nothing(fits):
    shuffled = calibrate(LINE, DATA.sample(frac=1, random_state=0))
    rivals = {"line": fits["line"], "shuffled": shuffled}
    for method in ("loo", "study"):
        result = ht.compare(rivals, method, seed=1, workers=1)
        np.testing.assert_allclose(*result.pointwise["elpd"].to_numpy().reshape(2, -1), atol=0.25)
        assert not result.decisive
        assert "cannot tell" in result.headline
    again = ht.compare(rivals, "study", seed=1, workers=2)
    pd.testing.assert_frame_equal(result.table, again.table)


@pytest.mark.parametrize(
    "other", [DATA.iloc[1:], DATA.assign(x=VALUES * 2), DATA.assign(time=TIMES + 1)]
)
def test_fits_of_different_data_are_refused(fits, other):
    with pytest.raises(ht.DataError, match="only on the same data"):
        ht.compare({"a": fits["flat"], "b": calibrate(FLAT, other, ess=200)})


def test_a_procedure_never_sees_what_it_is_scored_on(fits):
    seen = []

    def make(data, seed):
        seen.append(set(data.table["study"]))
        return calibrate(LINE, data, 200, seed)

    rivals = {"chosen": Procedure(make, DATA), "flat": fits["flat"]}
    assert ht.compare(rivals, seed=1, workers=1).best == "chosen"
    assert seen == [{"B", "C"}, {"A", "C"}, {"A", "B"}]
    with pytest.raises(ht.InputError, match="chosen from the data"):
        ht.compare(rivals, "loo")


def test_a_discovered_model_is_discovered_again_in_each_fold(monkeypatch):
    times = np.arange(12.0)
    values = 10 * np.exp(-0.3 * times) * np.random.default_rng(0).lognormal(0, 0.02, 12)
    data = pd.DataFrame({"time": times, "x": values})
    fit = ht.calibrate(ht.sindy(data, degree=1).model, data, ess=200, seed=1, workers=1)
    sindy, last_seen = ht.sindy, []

    def spy(data, **settings):
        last_seen.append(data.table["time"].max())
        return sindy(data, **settings)

    spy.__wrapped__ = sindy
    monkeypatch.setattr(ht, "sindy", spy)
    result = ht.compare({"sindy": fit, "dbn": ht.dbn(data, seed=1)}, last=3, seed=1, workers=1)
    assert last_seen == [8]
    assert result.pointwise.loc["sindy", "time"].tolist() == [9, 10, 11]
    assert np.isfinite(result.table["elpd"]).all()


def test_a_fold_that_fails_is_reported_and_scored_for_none(fits):
    def make(data, seed):
        if "A" not in set(data.table["study"]):
            raise ht.DataError("Too few points.")
        return calibrate(LINE, data, 200, seed)

    with pytest.warns(ht.HortegaWarning, match="without study A.*Too few points"):
        result = ht.compare({"a": Procedure(make, DATA), "b": fits["flat"]}, seed=1, workers=1)
    assert set(result.pointwise["study"]) == {"B", "C"}


def test_an_unreliable_weight_is_refitted_or_reported():
    # The last value alone fixes the slope, so its posterior tells nothing of the prior.
    data = pd.DataFrame({"time": [0.001] * 5 + [10], "x": [0.0] * 6})
    fit = calibrate(LINE, data)
    with pytest.warns(ht.HortegaWarning, match="unreliable for 1 of 6"):
        assert ht.compare({"a": fit}, refits=0, seed=1).table["unreliable"].item() == 1
    result = ht.compare({"a": fit}, seed=1, workers=1)
    assert result.table["unreliable"].item() == 0
    assert result.pointwise["elpd"].iloc[-1] == pytest.approx(stats.norm(0, 50).logpdf(0), abs=0.8)


def test_the_stacked_forecast_mixes_the_models_by_weight(fits):
    result = ht.compare(fits, seed=1, workers=1)
    draws = ht.forecast(result, [100], seed=1).paths["x"]
    assert np.mean(draws > 20) == pytest.approx(result.weights["line"], abs=1e-3)


@given(st.integers(0, 10_000))
def test_no_mixture_predicts_better_than_the_stacked_one(seed):
    elpd = np.random.default_rng(seed).normal(size=(3, 15))

    def loss(weights):
        return -np.log(weights / weights.sum() @ np.exp(elpd)).sum()

    best = optimize.minimize(loss, np.ones(3), bounds=[(1e-9, 1)] * 3)
    assert loss(stacking_weights(elpd)) <= best.fun + 1e-4


def test_pareto_k_is_the_tails_shape_and_agrees_with_arviz():
    from arviz_stats.base import array_stats

    shapes = np.array([0.2, 0.5, 0.9])
    ratios = -shapes[:, None] * np.log(np.random.default_rng(0).random((3, 100_000)))
    weights, k = smoothed_weights(ratios)
    np.testing.assert_allclose(k, shapes, atol=0.25)
    # ArviZ takes the log-likelihood, which is minus the log ratio.
    their_weights, their_k = array_stats.psislw(-ratios)
    np.testing.assert_allclose(k, their_k, atol=0.01)
    np.testing.assert_allclose(weights, np.exp(their_weights), rtol=0.03)
    assert smoothed_weights(np.zeros((1, 100)))[1] == 0


def test_checks_pass_the_true_model_and_name_the_fault_of_a_wrong_one(fits):
    assert check(fits["line"], seed=1).passed
    wrong = check(fits["flat"], seed=1)
    assert not wrong.table.loc[("x", "shape"), "passed"]
    assert "wrong shape" in wrong.headline
    assert wrong.plot().axes
    shifted = check(
        calibrate(LINE, DATA.assign(x=VALUES + 3 * (DATA["study"] == "A")), 400), seed=1
    )
    assert "differ by study" in shifted.headline


def test_residuals_of_counts_and_limits_are_not_taken_for_misfit():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.7, 300)
    data = pd.DataFrame(
        {"time": rng.integers(1, 9, 300), "variable": "x", "value": counts.clip(0, 2)}
    )
    data["censoring"] = np.where(counts >= 2, "right", "")
    fit = calibrate("x' = 0\nx(0) = a\na = 1\nobserve x ~ poisson(x)", data, 400)
    assert check(fit, seed=1).table["p"].min() > 1e-3


def test_influence_matches_the_exact_shift_of_the_posterior(fits):
    result = influence(fits["line"], seed=1, workers=1)
    mean, covariance = posterior("line", TIMES > 0)
    cases = {("study", "B"): DATA["study"] != "B", ("time", "6"): TIMES != 6}
    cases["value", next(n for _, n in result.table.index if f"{VALUES[0]:.4g} at 1" in n)] = (
        np.arange(18) > 0
    )
    for part, kept in cases.items():
        exact = (posterior("line", np.asarray(kept))[0] - mean) / np.sqrt(np.diag(covariance))
        np.testing.assert_allclose(result.shifts.loc[part, ["a", "b"]], exact, atol=0.25)
    assert result.table["reliable"].all()
    assert result.plot().axes


def test_an_outlier_is_the_most_influential_value_and_a_surprise():
    fit = calibrate(LINE, DATA.assign(x=VALUES + 8 * (np.arange(18) == 5)), 1000)
    values = influence(fit, seed=1, workers=1).table.loc["value"]
    assert " at 6 " in values.index[0]
    assert values["surprise"].iloc[0] < 0.01
    assert values["shift"].abs().iloc[0] > 1


def test_gompertz_growth_predicts_real_tumours_best(suites):
    """Every fifth mouse of Vaghi et al. (2020). The benchmark study uses all 66."""
    file = suites / "data" / "tumour-growth-mice" / "breast_vol_data.txt"
    data = ht.read_data(file, variables={"Observation": "V"})
    data = data.subset(data.table["ID"].astype(int) % 5 == 0)
    shared = "; V(0) = 1; a ~ lognormal(0.4, 1); a varies by ID; observe V ~ lognormal(V, s)"
    laws = {
        "exponential": "V' = a*V",
        "logistic": "V' = a*V*(1 - V/K); K ~ lognormal(2000, 1); K varies by ID",
        "Gompertz": "V' = a*exp(-b*t)*V; b ~ lognormal(0.1, 1); b varies by ID",
    }
    fits = {name: calibrate(law + shared, data, 400) for name, law in laws.items()}
    with quietly():
        result = ht.compare(fits, refits=0, seed=1, workers=1)
    assert list(result.table.index) == ["Gompertz", "logistic", "exponential"]


def test_a_groups_likelihood_with_its_effect_integrated_out_is_the_analytic_one():
    fit = calibrate(LINE + "a varies by study", ess=400)
    values = fit.sample(200)
    found = group_log_likelihoods(fit, values, np.random.default_rng(0))
    draws = pd.DataFrame(values, columns=fit.problem.space.names)
    exact = [
        stats.multivariate_normal(a + b * TIMES[:6], np.eye(6) + sd**2).logpdf(VALUES.reshape(3, 6))
        for a, b, sd in draws[["a", "b", "a_sd_study"]].to_numpy()
    ]
    assert np.median(np.abs(found.T - exact)) < 0.25


def test_a_noise_level_that_absorbs_the_misfit_does_not_hide_it():
    fit = calibrate(FLAT.replace("x, 1", "x, sigma"), DATA.assign(x=VALUES + 5 * TIMES), 400)
    assert "wrong shape" in check(fit, seed=1).headline


def test_a_groups_likelihood_allows_for_correlated_effects():
    varying = "a varies by study; b varies by study; a_b_cor_study = -0.9"
    fit = calibrate(LINE + varying, ess=400)
    values = fit.sample(200)
    found = group_log_likelihoods(fit, values, np.random.default_rng(0))
    draws = pd.DataFrame(values, columns=fit.problem.space.names)
    lines, exact = np.column_stack([np.ones(6), TIMES[:6]]), []
    for a, b, *sds in draws[["a", "b", "a_sd_study", "b_sd_study"]].to_numpy():
        scatter = lines @ (np.outer(sds, sds) * [[1, -0.9], [-0.9, 1]]) @ lines.T
        normal = stats.multivariate_normal(lines @ [a, b], np.eye(6) + scatter)
        exact.append(normal.logpdf(VALUES.reshape(3, 6)))
    assert np.median(np.abs(found.T - exact)) < 0.25
