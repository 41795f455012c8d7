"""Separate answers and heavy tails, against quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, wrightomega

import hortega as ht

NOISE = np.random.default_rng(1).normal(size=400)
ORAL = """
    A' = -ka*A; B' = ka*A - ke*B; A(0) = 100; B(0) = 0
    ka ~ lognormal(0.6, 1.5); ke ~ lognormal(0.4, 1.5); V ~ lognormal(7, 1)
    V varies by patient; V_sd_patient ~ halfnormal(0.5)
    observe c ~ lognormal(B/V, 0.1)
"""


def error_of(share, fit):
    return 5 * (share * (1 - share) / min(fit.diagnosis.ess.min(), 2000)) ** 0.5


@pytest.mark.parametrize("patients", [6, 20])
def test_swapped_absorption_and_elimination_get_their_shares(fitted, table, patients):
    times = np.array([0.5, 1, 2, 4, 8, 16])

    def log_amount(ka, ke):
        return np.log(100 * ka / (ka - ke) * (np.exp(-ke * times) - np.exp(-ka * times)))

    logs = log_amount(1.2, 0.2) - np.log(10) + 0.3 * NOISE[:patients, None]
    logs += 0.1 * NOISE[50 : 50 + 6 * patients].reshape(patients, 6)
    labels = np.repeat([f"p{i}" for i in range(patients)], 6)
    fit = fitted(ORAL, table(np.tile(times, patients), np.exp(logs).ravel(), "c", patient=labels))

    # Given the rates and the spread, the logarithms are a linear mixed model.
    fast, slow = np.exp(np.meshgrid(np.linspace(-0.4, 0.8, 90), np.linspace(-1.8, -1.4, 90)))
    spread, masses = np.linspace(0.02, 1.5, 100)[:, None, None], []
    for ka, ke in ((fast, slow), (slow, fast)):
        gaps = log_amount(ka[..., None, None], ke[..., None, None]) - logs - np.log(7)
        means, variance = gaps.mean(axis=3), spread**2 + 0.01 / 6
        density = -gaps.var(axis=3).sum(axis=2) * 6 / 0.02 + stats.norm.logpdf(spread, 0, 0.5)
        density -= (patients - 1) / 2 * np.log(variance) + patients * means.var(2) / (2 * variance)
        density += stats.norm.logpdf(means.mean(axis=2), 0, np.sqrt(1 + variance / patients))
        density += stats.norm.logpdf(np.log(ka / 0.6), 0, 1.5)
        masses.append(logsumexp(density + stats.norm.logpdf(np.log(ke / 0.4), 0, 1.5)))
    swapped = np.exp(masses[1] - logsumexp(masses))

    assert 0.1 < swapped < 0.5
    second = fit.modes.loc[2]
    assert second["share"]["ka"] == pytest.approx(swapped, abs=error_of(swapped, fit))
    assert second["upper"]["ka"] < 0.3 < 0.8 < second["lower"]["ke"]
    assert "2 separate answers" in fit.headline and "V_sd_patient" not in fit.ambiguity[1]


def test_modes_that_differ_in_their_spread_get_their_shares(fitted, table):
    text = "x = where(m > 0, m, -2*m); m ~ normal(1, 10); m varies by g; m_sd_g ~ halfnormal(1)\n"
    y = 10 + 0.5 * NOISE[:8] + 0.2 * NOISE[8:16]
    fit = fitted(text + "observe x ~ normal(x, 0.2)", table(0, y, g=list("abcdefgh")))
    m, spread = np.meshgrid(np.linspace(-12, 14, 2000), np.linspace(0.002, 4, 400))
    slope = np.where(m > 0, 1, -2)
    density = sum(stats.norm.logpdf(x, slope * m, np.hypot(slope * spread, 0.2)) for x in y)
    density += stats.norm.logpdf(m, 1, 10) + stats.norm.logpdf(spread)
    negative = np.exp(logsumexp(density[m < 0]) - logsumexp(density))
    found = float((fit.posterior["m"] < 0).mean())
    assert found == pytest.approx(negative, abs=error_of(negative, fit))


def test_answers_that_are_cut_short_have_not_converged_even_when_saved(table, tmp_path):
    text = "x = abs(m); m ~ normal(1, 10); m varies by g; observe x ~ normal(x, 0.2)"
    data = table(0, 10 + 0.5 * NOISE[:8], g=list("abcdefgh"))
    with pytest.warns(ht.HortegaWarning, match="not converged"):
        fit = ht.calibrate(ht.parse_model(text), data, effort=3e-4, seed=1)
    fit.save(tmp_path / "fit.nc")
    assert repr(ht.load(tmp_path / "fit.nc")) == repr(fit)


def test_the_findings_and_the_tables_give_the_answers(table, tmp_path):
    model = ht.parse_model("x = k^2*t; k ~ normal(0.5, 2); observe x ~ normal(x, 0.1)")
    ht.run(table([1, 2, 3], [1.0, 2.1, 2.9]), model, out=tmp_path / "out", seed=1)
    assert (tmp_path / "out/report.html").read_text().count("Answer 2, with probability") == 2
    assert len(next((tmp_path / "out").rglob("answers.csv")).read_text().splitlines()) == 3


def test_one_answer_is_not_split(fitted, table):
    text = "x = a*b; a ~ loguniform(0.01, 100); b ~ halfcauchy(1); observe x ~ normal(x, 0.1)"
    fit = fitted(text, table([0], [1.0]))
    assert list(fit.modes["share"]) == [1, 1] and not fit.ambiguity
    assert fit.modes.loc[1, "median"].equals(fit.table["median"])


@pytest.mark.parametrize("top", [3, 8])
def test_heavy_tails_hold_their_mass(fitted, table, top):
    text = "x = v*t/(k + t); v ~ halfcauchy(5); k ~ halfcauchy(5); observe x ~ normal(x, 0.15)"
    times = np.linspace(top / 8, top, 8)
    y = 10 * times / (12 + times) + 0.15 * NOISE[:8]
    # The ratio is what the data fix, so it makes the better grid.
    k, ratio = np.exp(np.meshgrid(np.linspace(-3, 12, 1500), np.linspace(-2, 2, 800)))
    density = sum(
        stats.norm.logpdf(x, ratio * k * t / (k + t), 0.15) for t, x in zip(times, y, strict=True)
    )
    density += stats.cauchy.logpdf([k, ratio * k], 0, 5).sum(axis=0) + np.log(k * ratio * k)
    below = np.exp(density - logsumexp(density)).sum(axis=0).cumsum()
    limit = k[0, np.searchsorted(below, 0.99)]
    fits = [fitted(text, table(times, y), seed=seed) for seed in range(8)]
    beyond = np.mean([(fit.posterior["k"] > limit).mean() for fit in fits])
    assert beyond == pytest.approx(0.01, abs=5 * (0.01 / (8 * 1000)) ** 0.5)


def test_a_heavy_tail_beyond_a_bend_is_reached_by_most_seeds(fitted, table):
    text = "x' = -v*x/(k + x); x(0) = 10; observe x ~ normal(x, s); "
    text += "v ~ halfcauchy(1); k ~ halfcauchy(1)"

    def solution(v, k, t):
        return k * wrightomega(np.log(10 / k) + (10 - v * t) / k)

    times = np.linspace(1, 12, 10)
    y = solution(2, 8, times) + 0.3 * NOISE[:10]
    k, ratio = np.exp(np.meshgrid(np.linspace(-4, 12, 1000), np.linspace(-3.2, -1, 200)))
    v = ratio * (k + 5)
    # The noise, with its density of 1/s, is integrated out.
    squares = sum((x - solution(v, k, t)) ** 2 for t, x in zip(times, y, strict=True))
    density = stats.cauchy.logpdf([k, v]).sum(axis=0) + np.log(k * v) - 5 * np.log(squares)
    limit = k[0, np.searchsorted(np.exp(density - logsumexp(density)).sum(axis=0).cumsum(), 0.99)]
    fits = [fitted(text, table(times, y), seed=seed) for seed in range(24)]
    beyond = np.array([(fit.posterior["k"] > limit).mean() for fit in fits])
    assert beyond.mean() == pytest.approx(0.01, abs=5 * (0.01 / (24 * 700)) ** 0.5)
    assert np.sum(beyond < 0.002) <= 3
