"""The verdict on a fit, and what its answers rest on."""

import numpy as np
import pytest
from typer.testing import CliRunner

import hortega as ht
from hortega.cli.main import app

TIMES = np.repeat(np.arange(0.0, 16, 2), 3)
CURVE = 260 / (1 + 25 * np.exp(-0.5 * TIMES))
LOGISTIC = "x' = r*x*(1 - x/K); x(0) = 10; r ~ lognormal(0.5, 1)\n"


@pytest.fixture(scope="module")
def data(series):
    return series(TIMES, CURVE * np.random.default_rng(1).lognormal(0, 0.05, len(TIMES)))


def test_a_good_fit_passes_and_says_so_first(fitted, data):
    fit = fitted(LOGISTIC + "K ~ lognormal(200, 1)", data)
    assert fit.ok and fit.headline.startswith("Converged, and describes the data")
    assert ht.forecast(fit, [20]).warnings == ()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            LOGISTIC + "K = 1",
            r"EXPLAINS NOTHING.* K near 2\d0, but it is fixed at 1.* K ~ lognormal",
        ),
        (LOGISTIC + "K = 180", r"POOR FIT.* K near 2\d0, but it is fixed at 180"),
        (LOGISTIC + "K ~ uniform(10, 180)", r"K near 2\d0. Widen its prior, uniform\(10, 180\)"),
        ("x' = r*x; x(0) = 10; r = 0.3", "POOR FIT.* wrong shape.* equations behind x"),
        (
            LOGISTIC + "K ~ lognormal(200, 1); observe x ~ normal(x, 1)",
            "Remove the line 'observe x",
        ),
    ],
)
def test_a_failure_names_its_cause_and_travels_with_the_forecast(fitted, data, text, words):
    fit = fitted(text, data)
    assert fit.converged and not fit.ok and fit.headline.startswith(fit.verdict)
    with pytest.warns(ht.HortegaWarning, match=words):
        assert ht.forecast(fit, [20]).warnings == (fit.verdict,)


def test_a_plateau_is_not_passed_as_growth_even_from_nine_values(fitted, series):
    times = np.array([0, 2, 4, 6, 8, 10, 12, 16, 24.0])
    values = 2e9 / (1 + 2e5 * np.exp(-1.1 * times)) * np.random.default_rng(1).lognormal(0, 0.1, 9)
    assert "wrong shape" in fitted("x' = r*x; x(0) = 1e4; r = 1", series(times, values)).verdict


def test_the_advice_on_a_start_works_in_a_model_without_priors(fitted, data):
    text = "x' = r*x*(1 - x/K); r = 1; K = 100\n"
    verdict = fitted(text + "x(0) = 0", data).verdict
    assert "fixed at 0" in verdict
    assert fitted(text + verdict.rpartition(": ")[2], data).ok


def test_a_missing_difference_is_named(fitted, series):
    values = np.array([CURVE, 500 / (1 + 49 * np.exp(-0.5 * TIMES))])
    values *= np.random.default_rng(1).lognormal(0, 0.05, values.shape)
    data = series(TIMES, values, condition=["control", "drug"])
    fit = fitted(LOGISTIC + "K ~ lognormal(200, 1); r differs by condition", data)
    assert "Try the line: K differs by condition" in fit.verdict


def test_noise_with_a_memory_does_not_hide_a_wrong_shape(fitted, series):
    times = np.linspace(0, 24, 80)
    values = 260 / (1 + 25 * np.exp(-0.5 * times)) * np.random.default_rng(1).lognormal(0, 0.02, 80)
    assert not fitted("x' = r*x; x(0) = 10; r = 0.3", series(times, values)).ok


def test_a_fit_that_explains_nothing_fails_every_command(data, tmp_path):
    data.to_csv(table := tmp_path / "counts.csv", index=False)
    for value, status in ((1, 1), (180, 0)):
        (model := tmp_path / f"{value}.ode").write_text(f"{LOGISTIC}K = {value}")
        more = {"fit": [], "forecast": [], "run": ["--out", str(tmp_path / f"out{value}")]}
        for command, options in more.items():
            ran = CliRunner().invoke(
                app, [command, str(table), str(model), "--seed", "1", *options]
            )
            assert (ran.exit_code, "but it is fixed at" in ran.output) == (status, True), ran.output


@pytest.mark.parametrize("prior_sd", [0.1, 0.5, 5.0])
def test_the_priors_share_is_that_of_the_precision_of_a_normal_mean(fitted, series, prior_sd):
    text = f"x = m; m ~ normal(0, {prior_sd}); observe x ~ normal(x, 1)"
    fit = fitted(text, series(np.arange(16.0), np.resize([-1.0, 1.0], 16)), ess=4000)
    row, share = ht.rests_on(fit).table.loc["m"], 1 / (1 + 16 * prior_sd**2)
    assert row["prior_share"] == pytest.approx(share, rel=0.3) and row["priors_decide"] == (
        share > 0.5
    )


def test_an_answer_that_rests_on_a_fixed_value_names_it(fitted, series):
    times = np.arange(1.0, 11)
    values = 20 * np.exp(-0.3 * times) * np.random.default_rng(1).lognormal(0, 0.03, 10)
    text = "A' = -CL/V*A; A(0) = 100; V = 5; c = A/V; CL ~ lognormal(1, 1); unused = 3"
    found = ht.rests_on(fitted(text, series(times, values, "c")), seed=1)
    assert found.fixed == ("V", "A(0)") and not found.table["priors_decide"].any()
    assert found.table["moved_by"]["CL"] in ("V and A(0)", "A(0) and V")
    # Only A(0)/V and CL/V are known, and the two priors leave log V an sd of 0.35.
    ends = found.table.loc["CL", ["freed_lower", "freed_upper"]].tolist()
    assert np.log(ends[1] / ends[0]) == pytest.approx(3.92 * 0.33, rel=0.25)


def test_identify_does_not_credit_the_data_with_what_a_prior_fixed(fitted, data):
    found = ht.identify(fitted(LOGISTIC + "K ~ normal(260, 0.5)", data), seed=1)
    assert found.table["identifiable"].to_dict() == {"r": True, "K": False}
    assert "The priors say more than the data do of K" in found.headline


def test_a_saved_fit_keeps_its_guesses_its_depth_and_its_verdict(fitted, series, tmp_path):
    values = 1e9 * np.exp(-TIMES) * np.random.default_rng(1).lognormal(0, 0.1, len(TIMES))
    fit = fitted("x' = -k*x; x(0) = 1e9; k = 2", series(TIMES, values))
    fit.save(tmp_path / "fit.nc")
    again = ht.load(tmp_path / "fit.nc")
    assert again.problem.accuracy.is_deep and again.verdict == fit.verdict
    assert ht.rests_on(again, seed=1).table.index[:2].tolist() == ["x_0", "k"]
