"""Only the equations and rough values are typed. The truth is known, or a classical interval is."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hortega as ht
from benchmarks.studies import defaults
from benchmarks.studies.experiments import DESIGNS
from hortega.inference.pilot.piloting import piloted

GROWTH = "x' = r*x; x(0) = 80; r = 0.2\n"
LOGISTIC = "x' = r*x*(1 - x/K); x(0) = 10000; r = {}; K = {}"
DAYS = np.arange(8.0)


def spread(fit, name):
    """The sd of a parameter's logarithm, from its 95% interval."""
    return np.log(fit.table["upper"][name] / fit.table["lower"][name]) / 3.92


def standardised(rng, count):
    """Normal scores with exactly no mean and unit sd, so that the answer is known."""
    return stats.zscore(rng.standard_normal((count, 1)), ddof=1)


@pytest.mark.parametrize("line", ["", "r varies by mouse"])
def test_a_contrast_of_followed_mice_is_as_wide_as_a_t_test_of_their_rates(fitted, series, line):
    rng = np.random.default_rng(1)
    rates = 0.3 * np.exp(0.25 * np.vstack([standardised(rng, 5), standardised(rng, 5)]))
    values = 100 * np.exp(rates * DAYS) * rng.lognormal(0, 0.05, (10, 8))
    data = series(DAYS, values, mouse=range(1, 6), condition=np.repeat(["control", "drug"], 5))
    fit = fitted(f"{GROWTH}r differs by condition; {line}", data)
    ratios = np.log(fit.posterior["r[drug]"] / fit.posterior["r[control]"])
    half = stats.t.ppf(0.975, 8) * 0.25 * (2 / 5) ** 0.5
    assert np.quantile(ratios, [0.025, 0.975]) == pytest.approx([-half, half], rel=0.4)
    assert fit.ok and fit.posterior["r_by_mouse"].shape[-1] == 10


def test_occasions_are_within_their_subjects(fitted, series):
    rng = np.random.default_rng(1)
    rates = 0.3 * np.exp(0.3 * standardised(rng, 60))
    values = 100 * np.exp(-rates * DAYS) * rng.lognormal(0, 0.05, (60, 8))
    data = series(DAYS, values, id=np.repeat(range(30), 2), occ=[1, 2])
    text = "x' = -k*x; x(0) = 100; k ~ lognormal(0.3, 1); k varies by id; k varies by occ"
    fit = fitted(f"{text}; observe x ~ lognormal(x, s)", ht.read_data(data, labels=["occ"]))
    assert fit.table["median"][["k_sd_occ", "s"]].tolist() == pytest.approx([0.3, 0.05], rel=0.3)


def test_assays_that_differ_by_decades_leave_the_typical_load_in_the_middle(fitted, series):
    noise = np.random.default_rng(1).lognormal(0, 0.15, (5, 8))
    values = np.logspace(4, 8, 5)[:, None] * np.exp(-0.4 * DAYS) * noise
    fit = fitted("x' = -k*x; x(0) = 3e6; k = 0.3", series(DAYS, values, study=list("ABCDE")))
    load = fit.table.loc["x_0"]
    assert 3e5 < load["median"] < 4e6 and load["lower"] < 2e5 and load["upper"] > 5e6
    assert fit.table["median"]["k"] == pytest.approx(0.4, rel=0.15) and fit.ok


def test_studies_whose_rates_differ_widen_the_typical_rate(fitted, series):
    rng = np.random.default_rng(1)
    values = 100 * np.exp(0.3 * np.exp(0.3 * standardised(rng, 6)) * DAYS)
    fit = fitted(
        GROWTH, series(DAYS, values * rng.lognormal(0, 0.05, (6, 8)), study=list("ABCDEF"))
    )
    assert fit.table["median"]["r"] == pytest.approx(0.3, rel=0.08)
    assert spread(fit, "r") == pytest.approx(stats.t.ppf(0.975, 5) / 1.96 * 0.3 / 6**0.5, rel=0.3)


def test_a_placeholder_leads_to_the_curve_of_the_data(fitted, series):
    curve = 260_000 / (1 + 25 * np.exp(-0.5 * 2 * DAYS))
    data = series(2 * DAYS, curve * np.random.default_rng(1).lognormal(0, 0.05, 8))
    fit = fitted(LOGISTIC.format(1, 1), data)
    assert ht.forecast(fit, [15]).table["median"][0] == pytest.approx(257_000, rel=0.2)
    assert fit.ok and "The guess K = 1 is far off" in fit.headline


@pytest.mark.parametrize("decades", [(-6, -8), (-6, 6), (4, -8), (4, 6), (0, 0)])
def test_guesses_of_any_size_are_corrected_and_good_ones_are_kept(series, decades):
    curve = 260_000 / (1 + 25 * np.exp(-0.5 * 2 * DAYS))
    guesses = np.array([0.5, 260_000]) * 10.0 ** np.array(decades)
    data = series(2 * DAYS, curve * np.random.default_rng(1).lognormal(0, 0.05, 8))
    priors = piloted(ht.parse_model(LOGISTIC.format(*guesses)), data).model.priors
    medians = [priors[name].median for name in ("r", "K")]
    assert medians == pytest.approx([0.5, 260_000], rel=0.35 if any(decades) else 1e-9)


def test_a_contact_rate_for_another_population_size_is_found(fitted, series):
    text = "S' = -beta*S*I; I' = beta*S*I - g*I; S(0) = 1.3e9; I(0) = 41; beta = 0.001; g = 0.2"
    days = np.arange(11.0)
    cases = np.random.default_rng(1).poisson(41 * np.exp(0.41 * days))
    fit = fitted(text, series(days, cases, "I"))
    assert 3e-10 < fit.table["median"]["beta"] < 2e-9
    assert ht.forecast(fit, [11], variables="I").table["median"][0] == pytest.approx(3728, rel=0.15)


def test_a_wrong_sign_is_found_or_else_named(fitted):
    text = "x' = x*(1 - x - a*y); y' = 0.8*y*(1 - y - 0.2*x); x(0) = 0.1; y(0) = 0.2; a = {}"
    times, rng = np.arange(1.0, 11), np.random.default_rng(1)
    run = ht.simulate(ht.parse_model(text.format(-0.4)), times)
    data = {name: run[name].values.ravel() * rng.lognormal(0, 0.03, 10) for name in "xy"}
    data = pd.DataFrame({"time": times, **data})
    found = fitted(text.format(0.1), data)
    assert (
        found.table["median"]["a"] == pytest.approx(-0.4, abs=0.08) and "negative" in found.headline
    )
    held = fitted(text.format(0.1) + "; a ~ lognormal(0.1, 1)", data)
    assert not held.ok and "a near -0." in held.verdict and "other sign" in held.verdict


def test_a_guess_that_one_of_two_answers_bears_out_is_not_moved(fitted, series):
    times = np.array([0.5, 1, 2, 4, 8, 12, 24, 48, 96])
    values = 100 / 8 / 0.98 * (np.exp(-0.02 * times) - np.exp(-times))
    values *= np.random.default_rng(0).lognormal(0, 0.05, len(times))
    text = (
        "gut' = -ka*gut; A' = ka*gut - ke*A; gut(0) = 100; A(0) = 0; x = A/V; ka = 1; ke = 1; V = 1"
    )
    fit = fitted(text, series(times, values))
    assert "far off" not in fit.headline and "not estimated: gut(0)" in fit.headline
    # The two differ only in the prior of V, at 8 and at 0.16.
    odds = np.exp((np.log(0.16) ** 2 - np.log(8) ** 2) / (2 * 2.3**2))
    share = float((fit.posterior["ka"] > fit.posterior["ke"]).mean())
    assert share == pytest.approx(odds / (1 + odds), abs=0.12)


def test_a_census_starts_at_its_first_year(fitted, series):
    years = np.arange(1790.0, 1941, 10)
    census = 197 / (1 + 49.5 * np.exp(-0.031 * (years - 1790)))
    census *= np.random.default_rng(1).lognormal(0, 0.01, len(years))
    fit = fitted("P' = r*P*(1 - P/K); P(0) = 3.9; r = 0.1; K = 100", series(years, census, "P"))
    assert fit.table["median"]["r"] == pytest.approx(0.031, rel=0.05)


def test_values_that_are_all_zero_are_nothing_to_fit(series):
    for models in ([ht.parse_model(GROWTH)], []):
        with pytest.raises(ht.DataError, match="is zero, so there is nothing to fit"):
            ht.run(series(DAYS, 0 * DAYS), models)


def test_a_percentage_is_forecast_within_its_bounds(fitted, series):
    alive = np.minimum(
        99.5 * np.exp(-0.1 * DAYS) + np.random.default_rng(1).normal(0, 4, (2, 8)), 100
    )
    data = series(DAYS, alive, "x (%)")
    for source in (fitted("x' = -k*x; x(0) = 99; k = 0.1", data), ht.discover(data, seed=1)):
        for kind in ("curve", "observation"):
            paths = ht.forecast(source, [0, 1, 10], kind, seed=1).paths["x"]
            assert paths.min() >= 0 and 98 < paths.max() <= 100


def test_a_curve_of_counts_stops_at_zero(fitted, series):
    times = np.arange(8.0)
    values = (100 - 10 * times) * np.random.default_rng(0).lognormal(0, 0.05, 8)
    fit = fitted("x' = -k; x(0) = 100; k = 10", series(times, values))
    assert (ht.forecast(fit, [30], seed=1).paths["x"] == 0).all()


def test_a_logarithm_is_forecast_however_far_its_state_falls(fitted, series):
    text = """
        T' = -b*T*V; I' = b*T*V - 4*I; V' = 0.02*I - c*V; T(0) = 4e8; I(0) = 0; V(0) = 0.1
        titre = log10(V); b = 3e-5; c = 3; c ~ lognormal(3, 0.1)
    """
    model = ht.parse_model(text)
    exact = ht.simulate(model, [*DAYS[1:], 22], outputs=["titre"], rtol=1e-10, atol=0)["titre"]
    *seen, last = exact.values.ravel()
    fit = fitted(
        text, series(DAYS[1:], seen + np.random.default_rng(1).normal(0, 0.05, 7), "titre")
    )
    ahead = ht.forecast(fit, [22], "observation", seed=1)
    assert last < -15 and not ahead.failed.any()
    assert ahead.table["median"][0] == pytest.approx(last, abs=1.5)


@pytest.mark.parametrize("half", [0, 1])
def test_one_set_of_each_design_of_the_study(half):
    designs = [name for name in DESIGNS if "12 mice" not in name][half::2]
    rows = [defaults.one_set(name, "growth", seed) for seed, name in enumerate(designs, 2000)]
    pooled = defaults.summary(rows).loc["All"]
    # Seven sets, in each of which all the intervals may miss together.
    assert pooled["held"] > 0.7 and pooled["width"] < 1.8 and pooled["ok"] > 0.7


@pytest.mark.parametrize("seed", range(4))
def test_guesses_whose_errors_make_up_for_each_other_are_corrected(series, seed):
    times = np.tile(np.linspace(0, 70, 8), 3)
    values = (800 - 710 * np.exp(-0.05 * times)) * np.random.default_rng(seed).lognormal(0, 0.1, 24)
    model = ht.parse_model("x' = r*(K - x); r = 6e-7; K = 9e8; x(0) = 7e7")
    assert piloted(model, series(times, values)).summit["K"] == pytest.approx(800, rel=0.3)
