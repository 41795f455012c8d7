import numpy as np
import pytest

DECAY = "x' = -k*x\nx(0) = x0\nk = 1\nx0 = 50\n"
TIMES = np.linspace(0.2, 10, 40)
CURVE = 100 * np.exp(-0.4 * TIMES)
NOISE = np.random.default_rng(3).normal(size=40)


def least_squares(curve, values, sd):
    """The estimate of k and its error, when the true noise is known."""
    design = np.column_stack([-TIMES * curve, curve]) / np.reshape(sd, (-1, 1))
    covariance = np.linalg.inv(design.T @ design)
    return 0.4 + (covariance @ design.T @ ((values - curve) / sd))[0], covariance[0, 0] ** 0.5


@pytest.mark.parametrize(
    ("sd", "powers"),
    [(0.01, (0.7, 1)), (0.02 * CURVE, (0, 0.3)), (0.1 * CURVE**0.5, (0.25, 0.75)), (3.0, None)],
    ids=["small additive", "multiplicative", "like counts", "with negative values"],
)
def test_it_does_about_as_well_as_the_true_noise_model(fitted, table, sd, powers):
    values = CURVE + sd * NOISE
    summary = fitted(DECAY, table(TIMES, values), ess=400).table
    estimate, error = least_squares(CURVE, values, sd)
    assert summary["mean"]["k"] == pytest.approx(estimate, abs=1.5 * error)
    assert summary["sd"]["k"] == pytest.approx(error * NOISE.std(), rel=0.4)
    assert powers is None or powers[0] < summary["mean"]["noise_power"] < powers[1]


def test_it_resists_an_outlier_and_accepts_a_zero(fitted, table):
    values = CURVE * (1 + 0.05 * NOISE)
    clean = fitted(DECAY, table(TIMES, values), ess=400).table.loc["k"]
    values[[20, 39]] = 10 * values[20], 0
    spoilt = fitted(DECAY, table(TIMES, values), ess=400).table.loc["k"]
    assert spoilt["mean"] == pytest.approx(clean["mean"], abs=2 * clean["sd"])
    assert spoilt["sd"] < 2.5 * clean["sd"]


def test_it_does_not_depend_on_the_unit(fitted, table, agrees):
    values = CURVE * (1 + 0.1 * NOISE)
    usual = fitted(DECAY, table(TIMES, values)).table.loc["k"]
    tiny = fitted(DECAY.replace("50", "50e-12"), table(TIMES, 1e-12 * values))
    agrees(tiny, "k", usual["mean"], usual["sd"], rounding=0.1 * usual["sd"])


def test_three_points_give_wide_intervals_that_hold_the_truth(fitted, table):
    rows = [2, 10, 20]
    k = fitted(DECAY, table(TIMES[rows], (CURVE * (1 + 0.1 * NOISE))[rows]), ess=400).table.loc["k"]
    assert k["lower"] < 0.38 < 0.42 < k["upper"]
