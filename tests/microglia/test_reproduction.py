"""The expected values were recomputed independently, with DOP853 and quasi-Monte Carlo."""

import math

import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.microglia import recipes, study
from hortega.microglia.papers import data_driven, mechanistic
from hortega.microglia.papers.claims import UNEXPLAINED, Claim, near
from hortega.microglia.reproduction import reproduce

pytestmark = pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One reproduction, with what it computed for each paper."""
    found = {"out": tmp_path_factory.mktemp("papers")}
    with pytest.MonkeyPatch.context() as patch:
        for paper in (mechanistic, data_driven):

            def keeping(*arguments, paper=paper, compute=paper.compute):
                return found.setdefault(paper, compute(*arguments))

            patch.setattr(paper, "compute", keeping)
        found["result"] = reproduce(found["out"], seed=7, workers=1)
    return found


def assert_posterior(fit, expected):
    """Each mean within Monte Carlo error, and half of the last digit that the reference gives."""
    for name, (mean, sd, rounding) in expected.items():
        row = fit.table.loc[name]
        assert row["mean"] == pytest.approx(
            mean, abs=5 * sd / math.sqrt(row["ess_bulk"]) + rounding
        )
        assert row["sd"] == pytest.approx(sd, rel=0.15)


def test_sindy_gives_the_authors_coefficients_from_their_rounded_means():
    means = study.data().mean().round(2).reset_index()
    expected = [[32.96499, -0.13765, 0.31567, 0, 0, 0], [70.34152, -0.15695, 0.02174, 0, 0, 0]]
    np.testing.assert_allclose(recipes.sindy(ht.read_data(means)).coefficients, expected, atol=1e-5)


def test_the_regression_agrees_with_pysindy():
    pysindy = pytest.importorskip("pysindy")
    means = recipes.means(day_5=False).mean()
    days = means.index.to_numpy()
    slopes = [
        np.polyval(np.polyder(np.polyfit(days, means[c], d)), days)
        for c, d in (("M1", 4), ("M2", 2))
    ]
    peer = pysindy.SINDy(optimizer=pysindy.STLSQ(threshold=0.01, alpha=0))
    peer.fit(means.to_numpy(), t=days, x_dot=np.transpose(slopes))
    np.testing.assert_allclose(
        recipes.sindy(study.data()).coefficients, peer.coefficients(), rtol=1e-7
    )


def test_the_sobol_indices_of_the_sindy_coefficients(run):
    total = run[data_driven].indices.table["total"].sort_index()
    np.testing.assert_allclose(total, [0.027, 0.055, 0.123, 0.553, 0.248, 0.002], atol=0.002)


def test_the_posterior_and_forecast_of_sindy_de(run):
    found = run[data_driven]
    expected = {
        "theta_3": (0.315, 0.05, 5e-4),
        "theta_4": (80.3, 10.6, 0.05),
        "theta_5": (-0.157, 0.024, 5e-4),
    }
    assert_posterior(found.fits["Metropolis"], expected)
    assert_posterior(found.fits["DRAM"], expected)
    assert_posterior(found.fits["authors' variance"], {"theta_4": (78.62, 11, 0.05)})
    for cell, mean, sd in (("M1", 509, 74), ("M2", 151, 32)):
        assert found.forecasts[True].at(cell, 35) == pytest.approx(mean, abs=0.2 * sd)
        assert found.forecasts[True].sd_at(cell, 35) == pytest.approx(sd, rel=0.2)


def test_metropolis_gives_both_mechanistic_posteriors(run):
    fits = run[mechanistic].fits
    rounding = {"a": 0.5, "L_M2": 5e-4, "t_M2": 5e-3, "s_21": 5e-4, "L_M1": 5e-4}
    expected = {
        True: [(452, 69), (0.714, 0.094), (3.01, 0.49), (0.299, 0.048), (0.151, 0.028)],
        False: [(431, 63), (0.639, 0.103), (2.84, 0.52), (0.321, 0.046), (0.169, 0.028)],
    }
    for day_5, moments in expected.items():
        pairs = zip(rounding.items(), moments, strict=True)
        assert_posterior(fits[day_5], {name: (*both, error) for (name, error), both in pairs})
    assert [fit.table["mean"]["sigma"] for fit in fits.values()] == pytest.approx(
        [193, 113], rel=0.04
    )


def test_the_likelihood_as_printed_gives_a_stuck_chain(run):
    for day_5, end in ((True, 6.4), (False, 8.5)):
        fit = run[mechanistic].printed[day_5]
        assert not fit.converged
        assert 5 < fit.settings["accepted"] < 100
        assert float(fit.posterior["t_M2"][0, -1]) == pytest.approx(end, abs=1)
    assert run[mechanistic].least_squares[True] == pytest.approx(224_835, rel=1e-4)


def test_model_5s_trajectory():
    means = recipes.model_5(seed=1).moments([14, 35, 500])["mean"]
    np.testing.assert_allclose(means, [691.76, 561.88, 565.42, 150.84, 132.50, 125.38], atol=0.006)


def test_the_facts_of_the_ensemble(run):
    found = run[data_driven]
    np.testing.assert_allclose(found.curves.mean().std(), [284.71, 90.21], atol=0.01)
    assert found.distinct.max() <= 6
    assert found.distinct.mode()[0] == 4
    assert found.nonlinear < 25
    low = np.array([-26, 0.747, -0.02, 52.5, -0.164, 0.792])
    high = np.array([99, 0.980, 0.73, 96.0, -0.081, 1.063])
    ends = np.quantile(found.repeated.coefficients[:, :, :3].reshape(-1, 6), [0.025, 0.975], axis=0)
    # Either end has a standard error of about 2% of the range, here and in the reference.
    assert (np.abs(ends - [low, high]) < 0.12 * (high - low)).all()


def test_claims_have_computed_verdicts_and_every_difference_is_explained(run):
    claims = pd.read_csv(run["out"] / "claims.csv")
    assert list(claims.columns[:5]) == ["paper", "claim", "published", "computed", "verdict"]
    assert len(claims) >= 30
    assert claims["claim"].is_unique
    assert set(claims["verdict"]) == {"agrees", "differs", "not checkable"}
    assert (claims["explanation"].notna() == (claims["verdict"] != "agrees")).all()
    assert UNEXPLAINED not in set(claims["explanation"])
    squares = claims[claims["claim"].str.startswith("Sum of squares")]
    np.testing.assert_allclose(squares["computed"], [450_954, 393_829, 241_059, 114_563], rtol=3e-5)
    models = claims[claims["claim"].str.startswith("Distinct models")]
    assert [*squares["verdict"], *models["verdict"]] == ["differs"] * 5


def test_the_end_of_m2_dominance(run):
    claims = pd.read_csv(run["out"] / "claims.csv")
    ends = claims[claims["claim"].str.contains("dominance")]
    np.testing.assert_allclose(ends["computed"][:3], [3.992, 4.215, 3.800], atol=6e-4)


def test_the_report_shows_every_figure_from_fits_that_converged(run):
    page = run["result"].report.read_text(encoding="utf-8")
    assert all(f"Figure {number}" in page for number in (*range(1, 9), 10, 12, 13))
    assert not run["result"].warnings
    assert ht.read_model(run["out"] / "variant.ode") == recipes.variant()


def test_the_variant_is_the_first_model_until_its_activation_falls():
    variant = recipes.variant().with_values({"t_off": 50})
    early, late = ht.simulate(variant, [14, 150]).values[:, 0].T
    np.testing.assert_allclose(early, [798.71916, 118.02845], rtol=1e-5)
    assert late.max() < 1


def test_the_recipes_can_be_repeated_on_a_part_of_the_data():
    part = study.data().without(times=[5, 14])
    assert np.isfinite(recipes.esindy_dbn(part, 1, proxies=50).log_predictive(study.data())).all()
    estimated = recipes.sindy_de(part, 1).problem.space.names
    assert sum(name.startswith("theta") for name in estimated) == 3


@pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")
def test_the_learnt_models_forecast_no_negative_cells():
    for recipe in (recipes.sindy_de, recipes.esindy_dbn):
        source = recipe(study.data(), 1)
        for kind in ("curve", "observation"):
            paths = ht.forecast(source, np.arange(51), kind, seed=1).paths
            assert min(np.nanmin(x) for x in paths.values()) >= 0


def test_the_time_of_the_peak_rests_on_fixed_values_and_its_onset_on_a_prior():
    fit = ht.calibrate(study.model(), study.data(), ess=400, seed=1, workers=1)
    found = ht.rests_on(fit, 50, seed=1, workers=1).table
    assert found.loc["t_M2", "priors_decide"]
    peak = found.loc["the time of the peak of M2"]
    assert "k_M2" in peak["moved_by"] and peak["freed_upper"] > 1.5 * peak["upper"]


def test_a_verdict_follows_from_the_tolerance():
    assert [near("", 10, x, 1).verdict for x in (8.9, 9, 11, 11.1)] == [
        "differs",
        "agrees",
        "agrees",
        "differs",
    ]
    assert Claim("", "more", math.nan, low=0).verdict == "not checkable"
