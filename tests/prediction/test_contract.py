"""What holds for every source of forecasts, on a decay at rate 0.3 from 10."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hortega as ht
from hortega.prediction.adapters import as_candidate

pytestmark = pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")

TIMES = np.tile(np.arange(9.0), 4)
DRAWS = 2000
NOISE = 0.05
DECAY = "x' = -theta_1*x; x(0) = a; a ~ lognormal(10, 1); theta_1 ~ lognormal(0.3, 1)"
STEPS = f"x[t+1] ~ normal(theta_1*x, 0.01); x(0) = 10; theta_1 = {np.exp(-0.3)}"
KINDS = ["fit", "discovery", "network", "comparison"]


def decay(offsets=0.0):
    errors = np.random.default_rng(0).normal(0, NOISE, len(TIMES))
    return pd.DataFrame({"time": TIMES, "x": 10 * np.exp(-0.3 * TIMES) + errors + offsets})


def sources(data, lines):
    model = ht.parse_model(f"{DECAY}; {lines}")
    fit = ht.calibrate(model, data, ess=400, seed=1, workers=1)
    rival = ht.calibrate(model.with_lines("a ~ lognormal(9, 2)"), data, ess=400, seed=2, workers=1)
    comparison = ht.compare({"one": fit, "other": rival}, refits=0, seed=1, workers=1)
    return {
        "fit": fit,
        "discovery": ht.discover(data, degree=1, forbid=["1"], seed=1, workers=1),
        "network": ht.dbn(ht.parse_model(STEPS), data, seed=1),
        "comparison": replace(comparison, ranking=comparison.table.assign(weight=0.5)),
    }


@pytest.fixture(scope="module")
def plain():
    return sources(decay(), "observe x ~ normal(x, s)")


@pytest.fixture(scope="module")
def grouped():
    data = decay(np.repeat([-0.2, -0.07, 0.07, 0.2], 9)).assign(study=np.repeat(list("ABCD"), 9))
    lines = "b = 0; b varies by study; b_sd_study ~ halfnormal(0.3); observe x ~ normal(x + b, s)"
    return sources(data, lines)


@pytest.fixture(params=KINDS)
def source(request, plain):
    return plain[request.param]


def paths(source, times, kind="curve", **options):
    return ht.forecast(source, times, kind, **{"draws": DRAWS, "seed": 1} | options).paths["x"]


def test_the_curve_is_the_decay(source):
    np.testing.assert_allclose(
        np.median(paths(source, [6, 2]), axis=0), 10 * np.exp([-1.8, -0.6]), rtol=0.02
    )


def test_a_prior_in_an_intervention_is_drawn_and_pairs_with_the_untreated_draws(source):
    result = ht.scenario(source, 6, "kept ~ uniform(0.1, 0.9); at t = 3: x = kept*x", seed=1)
    assert result.treated.table["lower"].item() == pytest.approx(0.12 * 1.653, abs=0.03)
    assert result.treated.table["upper"].item() == pytest.approx(0.88 * 1.653, abs=0.04)
    kept = (result.treated.paths["x"] / result.untreated.paths["x"])[:, 0]
    assert stats.kstest(kept, stats.uniform(0.1, 0.8).cdf).pvalue > 1e-5


def test_a_value_in_an_intervention_replaces_the_draws(source, plain):
    still = 1 if source is plain["network"] else 0
    found = paths(source, [0, 6], intervention=f"theta_1 = {still}")
    # The network's own steps add an sd of 0.025.
    np.testing.assert_allclose(found[:, 1], found[:, 0], atol=0.15)


def test_a_draw_that_fails_late_counts_at_the_times_that_it_reaches(source):
    doomed = "u ~ uniform(-1, 3); at t = 9: x = x*sqrt(u)^0.001"
    forecast = ht.forecast(source, [1, 5, 8, 10, 12], intervention=doomed, draws=DRAWS, seed=1)
    shares = forecast.table["failed"].to_numpy() / DRAWS
    assert shares[:3].tolist() == [0, 0, 0]
    np.testing.assert_allclose(shares[3:], 0.25, atol=5 * np.sqrt(0.25 * 0.75 / DRAWS))
    assert "could not be solved" in forecast.warnings[-1]
    np.testing.assert_allclose(forecast.paths["x"][:, :3], paths(source, [1, 5, 8]), rtol=1e-4)


def test_an_observation_is_its_own_curve_with_the_noise_of_the_data(source):
    noise = paths(source, [3, 4], "observation") - paths(source, [3, 4])
    # The sd of 36 errors is known to 12%.
    np.testing.assert_allclose(noise.std(axis=0), NOISE, rtol=0.45)
    assert abs(np.corrcoef(noise.T)[0, 1]) < 5 / np.sqrt(DRAWS)


@pytest.mark.parametrize("name", ["fit", "discovery", "comparison"])
def test_a_new_study_has_one_offset_for_all_its_times(grouped, name):
    offsets = paths(grouped[name], [3, 4], "new_study") - paths(
        grouped[name], [3, 4], "observation"
    )
    assert 0.08 < offsets[:, 0].std() < 0.4
    assert np.corrcoef(offsets.T)[0, 1] > 0.99


def test_a_known_group_is_forecast_or_refused_and_never_ignored(grouped):
    for name in ("fit", "comparison"):
        low, high = (paths(grouped[name], 4, "new_study", group=study) for study in "AD")
        assert np.mean(high - low) == pytest.approx(0.4, abs=0.1)
    for name in ("discovery", "network"):
        with pytest.raises(ht.InputError, match="group"):
            paths(grouped[name], 4, group="A")


@pytest.mark.parametrize("name", KINDS)
def test_the_seed_alone_fixes_the_draws(grouped, name):
    source, text = grouped[name], "kept ~ uniform(0.1, 0.9); at t = 3: x = kept*x"

    def drawn(source, seed, workers):
        return paths(source, [1, 6], "new_study", intervention=text, seed=seed, workers=workers)

    first = drawn(source, 5, 1)
    assert not np.isclose(drawn(source, 6, 1), first, rtol=1e-9).any()
    np.testing.assert_array_equal(drawn(pickle.loads(pickle.dumps(source)), 5, 2), first)


@pytest.mark.parametrize("name", ["fit", "discovery", "network"])
def test_the_score_is_that_of_the_forecast_of_a_new_study(grouped, name):
    shares = np.array([0.1, 0.5, 0.8])
    limits = np.quantile(paths(grouped[name], 4, "new_study", draws=4000), shares)
    grid = np.linspace(limits[0], limits[2], 60)
    rows = {"time": 4, "variable": "x", "value": [*limits, limits[2], *grid]}
    table = pd.DataFrame(rows).assign(censoring=["left"] * 3 + ["right"] + [""] * 60)
    scores = np.exp(as_candidate(grouped[name]).log_predictive(ht.read_data(table)))
    np.testing.assert_allclose(scores[:4], [*shares, 0.2], atol=0.05)
    assert np.trapezoid(scores[4:], grid) == pytest.approx(0.7, abs=0.05)


def test_a_time_before_the_start_is_refused(source):
    with pytest.raises(ht.InputError, match="before the start"):
        ht.forecast(source, -1)


def test_an_object_of_the_users_own_is_forecast_and_compared(plain):
    class Level:
        def __init__(self, data):
            self.data, self.normal = data, stats.norm(data.table["value"].mean(), 3)

        def sample_paths(self, request):
            return {"x": self.normal.rvs((request.draws, len(request.times)), request.seed)}

        def caveats(self, request):
            return ["It is only a level."]

        def refit(self, data, seed):
            return Level(data)

        def log_predictive(self, data):
            return self.normal.logpdf(data.table["value"])

    level = Level(ht.read_data(decay()))
    assert ht.forecast(level, [1, 2], seed=1).warnings == ("It is only a level.",)
    result = ht.compare({"level": level, "decay": plain["fit"]}, last=1, seed=1, workers=1)
    late, values = TIMES == 8, decay()["x"]
    exact = stats.norm(values[~late].mean(), 3).logpdf(values[late]).sum()
    assert result.table.loc["level", "elpd"] == pytest.approx(exact)


def test_a_forecast_is_solved_as_accurately_as_its_fit():
    text = "x' = -k*x; x(0) = 10; k ~ lognormal(0.3, 1); observe x ~ normal(x, 0.05)"
    fit = ht.calibrate(ht.parse_model(text), decay(), rtol=1e-11, ess=100, seed=1, workers=1)
    found = ht.forecast(fit, 6, variables=["x", "k"], draws=50).paths
    np.testing.assert_allclose(found["x"], 10 * np.exp(-6 * found["k"]), rtol=1e-10)


def test_a_discovery_that_blows_up_at_nine_has_no_failures_before():
    times = np.linspace(0, 6, 10)
    values = np.random.default_rng(0).lognormal(0, 0.02, 10) / (1 - times / 9)
    found = ht.discover({"time": times, "x": values}, horizon=6, seed=1, workers=1)
    table = ht.forecast(found, [1, 6, 9.2], seed=1).table
    assert table["failed"][:2].tolist() == [0, 0]
    assert table["failed"][2] > 400
    np.testing.assert_allclose(table["median"][:2], [9 / 8, 3], rtol=0.05)
