import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hortega as ht
from hortega.microglia import study
from hortega.prediction.mixture import Mixture
from hortega.prediction.scenarios import scenario
from hortega.prediction.summaries import summarise

DRAWS = 20_000
DECAY = "x' = -k*x\nx(0) = 10\nk ~ lognormal(0.5, 0.3)\nobserve x ~ normal(x, 1)"


def calibrate(text, ess=4000, **columns):
    table = pd.DataFrame(columns)
    return ht.calibrate(ht.parse_model(text), table, ess=ess, seed=1, workers=1)


def half_width(forecast):
    return (forecast.table["upper"] - forecast.table["lower"]).to_numpy() / 2


def rates(fit, forecast, time):
    """The k behind each draw of a decay."""
    return -np.log(ht.forecast(fit, time, seed=forecast.seed).paths["x"][:, 0] / 10) / time


@pytest.fixture(scope="module")
def constant():
    text = "x' = 0\nx(0) = c\nc ~ normal(0, 100)\nobserve x ~ normal(x, 1)"
    values = np.random.default_rng(0).normal(5, 1, 100)
    return calibrate(text, ess=DRAWS, time=np.arange(1, 101), x=values)


@pytest.fixture(scope="module")
def decay():
    return calibrate(DECAY, time=[1, 2, 4], x=[6.5, 3.2, 1.5])


@pytest.fixture(scope="module")
def studies():
    text = """
        x' = 0
        x(0) = c
        c = 0
        c varies by study
        c_sd_study = 2
        unused ~ normal(0, 1)
        observe x ~ normal(x, 1)
    """
    table = {"time": [1, 2, 3, 4] * 2, "x": [3] * 4 + [-1] * 4, "study": list("AAAABBBB")}
    return calibrate(text, **table)


def test_the_curve_and_a_new_observation_have_their_own_labelled_bands(constant):
    curve, new = (
        ht.forecast(constant, 50, k, draws=DRAWS, seed=1) for k in ("curve", "observation")
    )
    assert half_width(curve) == pytest.approx(0.196, rel=0.04)
    assert half_width(new) == pytest.approx(1.970, rel=0.04)
    assert [*curve.table["kind"], *new.table["kind"]] == ["curve", "observation"]
    assert "the curve" in curve.headline
    assert "a new observation" in new.headline
    labels = {text.get_text() for text in new.plot().legends[0].get_texts()}
    assert {"the curve, 95%", "a new observation, 95%"} <= labels


def test_the_mechanistic_papers_forecast_is_reproduced():
    model = study.model().with_lines("observe M1 ~ normal(M1, s)\nobserve M2 ~ normal(M2, s)")
    fit = ht.calibrate(
        model, study.data().averaged().without(times=5), ess=10_000, seed=1, workers=1
    )
    forecast = ht.forecast(fit, [14, 35], draws=DRAWS, seed=1)
    sds = np.array([78, 113, 17, 17])
    assert np.all(np.abs(forecast.table["mean"] - [669, 650, 96, 79]) < 0.05 * sds + 0.5)
    assert np.all(np.abs(forecast.table["sd"] - sds) < 0.05 * sds + 0.5)

    def held(rows):
        band = ht.forecast(fit, rows["time"].unique(), draws=DRAWS, seed=1).band("sd")
        joined = rows.merge(band, on=["variable", "time"])
        return joined["value"].between(joined["lower"], joined["upper"]).sum()

    assert held(study.validation().table) == 2
    assert abs(held(study.data().table.query("time > 0")) - 12) <= 1


def test_a_known_group_and_a_new_study_have_their_analytic_distributions(studies):
    known = ht.forecast(studies, 5, group="A", draws=DRAWS, seed=1).table.iloc[0]
    assert known["mean"] == pytest.approx(3 * 4 / 4.25, abs=0.04)
    assert known["sd"] == pytest.approx(4.25**-0.5, rel=0.06)
    assert ht.forecast(studies, 5, seed=1).table["sd"].item() == 0
    new = ht.forecast(studies, [5, 6], "new_study", draws=DRAWS, seed=1).paths["x"]
    np.testing.assert_allclose(np.cov(new.T), [[5, 4], [4, 5]], rtol=0.06)


def test_a_new_study_without_random_effects_says_that_it_holds_only_noise(decay):
    with pytest.warns(ht.HortegaWarning, match="no differences between studies"):
        ht.forecast(decay, 1, "new_study")


def test_times_come_back_in_the_order_asked_and_start_at_zero(decay):
    draws = ht.forecast(decay, [3, 2, 2, 6], seed=1).draws
    assert draws["x"].dims == ("sample", "time")
    assert draws["time"].values.tolist() == [3, 2, 2, 6]
    logs = np.log(draws["x"].values / 10)
    np.testing.assert_allclose(logs, logs[:, :1] / 3 * [3, 2, 2, 6], rtol=1e-4)


def test_one_seed_gives_one_forecast_for_any_workers(decay):
    one, two = (ht.forecast(decay, [1, 5], "observation", seed=3, workers=n) for n in (1, 2))
    np.testing.assert_array_equal(one.paths["x"], pickle.loads(pickle.dumps(two)).paths["x"])


def test_a_variable_may_be_called_time():
    fit = calibrate(
        DECAY.replace("x", "sample"), ess=200, time=[1, 2], variable="sample", value=[6, 3]
    )
    assert ht.forecast(fit, [1, 2], draws=10).draws["sample"].shape == (10, 2)


def test_peak_area_and_overtaking_are_exact_on_a_grid_of_two_times():
    text = DECAY + "\ny' = k*x - y\ny(0) = 0\nlost = 10 - x"
    fit = calibrate(text, ess=400, time=[1, 2, 4], x=[6.5, 3.2, 1.5])
    forecast = ht.forecast(fit, [0, 40], seed=1)
    k = rates(fit, forecast, 1)
    height, when = forecast.peak("y").draws.values()
    np.testing.assert_allclose(when, np.log(k) / (k - 1), rtol=2e-3)
    np.testing.assert_allclose(height, 10 * k ** (1 / (1 - k)), rtol=1e-3)
    (area,) = forecast.area("x").draws.values()
    np.testing.assert_allclose(area, 10 * -np.expm1(-40 * k) / k, rtol=1e-3)
    crossing = forecast.overtaking("lost", "x")
    np.testing.assert_allclose(*crossing.draws.values(), np.log(2) / k, rtol=1e-3)
    assert crossing.probability == 1
    assert crossing.plot().axes

    early = ht.forecast(fit, [0, np.median(np.log(2) / k)], seed=1).overtaking("lost", "x")
    assert early.probability == pytest.approx(0.5, abs=0.01)
    assert forecast.overtaking("x", "lost").probability == 0
    assert "highest at the last time" in forecast.peak("lost").headline


def test_the_peak_after_a_dose_is_not_stepped_over(decay):
    forecast = ht.forecast(decay, [0, 500], intervention="at t = 123.4: x = x + 50", seed=1)
    table = forecast.peak("x").table
    np.testing.assert_allclose(table["median"], [50, 123.4], rtol=1e-3)


def test_failed_draws_stay_in_the_forecast_and_are_warned_of():
    text = "x' = k*x^2\nx(0) = 1\nk ~ uniform(0.1, 1)\nobserve x ~ normal(x, 1000)"
    fit = calibrate(text, time=[0.1], x=[1.0])
    with pytest.warns(ht.HortegaWarning, match="could not be solved.*without bound"):
        forecast = ht.forecast(fit, [0.5, 0.9, 1.25, 2.0], seed=1)
    assert forecast.failed.mean() == pytest.approx(0.5 / 0.9, abs=0.04)
    assert forecast.draws["x"].isnull().sum() == forecast.table["failed"].sum()
    # A draw that fails late still counts at the times that it reaches.
    np.testing.assert_allclose(forecast.table["failed"] / 4000, [0, 0, 2 / 9, 5 / 9], atol=0.04)
    assert forecast.table["median"][0] == pytest.approx(1 / (1 - 0.55 * 0.5), abs=0.03)
    assert forecast.warnings
    with pytest.raises(ht.SimulationError, match="any draw"):
        ht.forecast(fit, [20.0])


def test_conditions_follow_their_own_curves_and_are_never_guessed():
    times, k = np.tile([1.0, 2, 3], 2), np.repeat([0.4, 0.8], 3)
    columns = {
        "time": times,
        "x": 10 * np.exp(-k * times),
        "condition": np.repeat(["sham", "drug"], 3),
    }
    fit = calibrate(DECAY.replace("x, 1", "x, 0.02") + "\nk differs by condition", 400, **columns)
    assert ht.forecast(fit, 1, condition="drug").table["mean"].item() == pytest.approx(
        4.493, abs=0.02
    )
    effect = scenario(fit, 1, condition="drug", baseline="sham")
    assert effect.table["difference"].item() == pytest.approx(4.493 - 6.703, abs=0.03)
    with pytest.raises(ht.InputError, match="sham, drug"):
        ht.forecast(fit, 1)
    with pytest.raises(ht.InputError, match="Did you mean 'drug'"):
        ht.forecast(fit, 1, condition="drgu")


def test_a_scenario_is_paired_draw_by_draw(decay):
    result = scenario(decay, [0, 2, 5], "at t = 3: k = k/2", seed=1)
    k = rates(decay, result.treated, 1)
    truth = 10 * (np.exp(-4 * k) - np.exp(-5 * k))
    np.testing.assert_allclose(result.draws["x"].values[:, 2], truth, rtol=1e-3)
    assert result.table["p_higher"].tolist() == [0, 0, 1]
    assert result.table["p_lower"].tolist() == [0, 0, 0]
    (gain,) = result.area("x").draws.values()
    truth = 10 * np.exp(-3 * k) / k * (np.expm1(-2 * k) - 2 * np.expm1(-k))
    np.testing.assert_allclose(gain, truth, atol=0.01)
    assert len(result.plot().axes) == 2


def test_an_intervention_may_set_a_parameter_even_to_its_nominal_value(decay):
    fixed = ht.forecast(decay, 2, intervention=f"k = {decay.model.parameters['k']!r}").paths["x"]
    np.testing.assert_allclose(fixed, 10 * np.exp(-1), rtol=1e-5)


def test_an_intervention_of_uncertain_strength_is_drawn_from_its_prior(decay):
    result = scenario(decay, 2, "kept ~ uniform(0.2, 0.6)\nat t = 1: x = kept*x", seed=1)
    kept = (result.treated.paths["x"] / result.untreated.paths["x"])[:, 0]
    assert stats.kstest(kept, stats.uniform(0.2, 0.4).cdf).pvalue > 1e-5


def test_an_intervention_that_changes_nothing_is_pointed_out(decay):
    with pytest.warns(ht.HortegaWarning, match="changes nothing"):
        scenario(decay, [1, 2], "kk = 0.1")


def test_a_mixture_gives_each_member_its_share(decay, constant):
    paths = ht.forecast(Mixture([decay, constant], [0.3, 0.7]), 30, draws=1000).paths["x"]
    assert np.sum(paths < 1) == 300


def test_a_fit_that_has_not_converged_says_so_in_its_forecast(decay):
    with pytest.warns(ht.HortegaWarning, match="not converged"):
        ht.forecast(replace(decay, converged=False), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": []}, "times"),
        ({"times": [1, np.nan]}, "finite"),
        ({"times": "soon"}, "times"),
        ({"times": [-1]}, "before the start"),
        ({"kind": "observations"}, "Did you mean 'observation'"),
        ({"level": 95}, "between 0 and 1"),
        ({"draws": 10**9}, "draws"),
        ({"group": "A"}, "varies by group"),
        ({"variables": "y"}, "no variable called 'y'"),
        ({"variables": "k", "kind": "observation"}, "no observe line"),
        ({"intervention": "at t = 1: z = 2"}, "z"),
    ],
)
def test_bad_arguments_are_named(decay, options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.forecast(decay, **{"times": [1], **options})


def test_a_model_without_a_fit_is_pointed_to_calibrate(decay):
    with pytest.raises(ht.InputError, match="calibrate"):
        ht.forecast(decay.model, [1])


@given(st.integers(0, 10_000), st.floats(0.01, 0.99))
def test_summaries_agree_with_numpy_when_draws_are_missing(seed, level):
    rng = np.random.default_rng(seed)
    draws = 1e6 + rng.normal(size=(40, 3))
    draws[2:][rng.random((38, 3)) < 0.3] = np.nan
    found = summarise(draws, level)
    np.testing.assert_allclose(found["sd"], np.nanstd(draws, axis=0, ddof=1), rtol=1e-7)
    np.testing.assert_allclose(found["mean"], np.nanmean(draws, axis=0), rtol=1e-13)
    np.testing.assert_allclose(
        found["upper"], np.nanquantile(draws, (1 + level) / 2, 0), rtol=1e-13
    )
