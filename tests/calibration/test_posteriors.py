"""Posteriors that are known in closed form, by quadrature or from published references."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hortega as ht
from benchmarks import posteriors
from benchmarks.studies import calibration_ranks
from hortega.microglia import study
from hortega.sampling import tuning

TIMES = np.linspace(0.25, 3, 12)
NOISE = np.random.default_rng(0).normal(size=100)


def moments(grid, log_density):
    weights = np.exp(log_density - log_density.max())
    mean = (grid * weights).sum() / weights.sum()
    return mean, (((grid - mean) ** 2 * weights).sum() / weights.sum()) ** 0.5


def test_a_parameter_that_the_data_ignore_keeps_its_prior(fitted, table, agrees):
    text = "x = c\ny = k\nc ~ normal(0, 10)\nk ~ uniform(0.1, 10)\nobserve x ~ normal(x, 1)"
    fit = fitted(text, table(np.arange(100), NOISE))
    agrees(fit, "k", 5.05, 9.9 / 12**0.5)
    agrees(fit, "c", NOISE.mean(), 0.1, rounding=1e-4)
    for kind, half_width in (("curve", 0.196), ("observation", 1.970)):
        draws = ht.forecast(fit, [1.0], kind=kind, draws=4000, seed=1).draws["x"]
        assert 1.96 * float(draws.std()) == pytest.approx(half_width, rel=0.08)


@pytest.mark.parametrize(("centre", "share"), [(0, 0.5), (3, stats.logistic.cdf(1.5))])
def test_separate_modes_get_their_shares(fitted, table, centre, share):
    text = f"x' = -k^2*x\nx(0) = 1\nk ~ normal({centre}, 2)\nobserve x ~ normal(x, 0.001)"
    fit = fitted(text, table(TIMES, np.exp(-TIMES)))
    assert float((fit.posterior["k"] > 0).mean()) == pytest.approx(share, abs=5 * 0.5 / 2000**0.5)


def test_a_narrow_mode_far_from_the_nominal_value_is_found(fitted, table):
    times = np.linspace(0.1, 20, 60)
    text = "x' = v\nv' = -w^2*x\nx(0) = 1\nv(0) = 0\nw = 1"
    fit = fitted(text, table(times, np.cos(5 * times) + 0.1 * NOISE[:60]), ess=400)
    assert np.abs(fit.posterior["w"] - 5).max() < 0.02


def test_a_thin_curved_ridge_is_followed_to_its_ends(fitted, table, agrees):
    text = "x = a + b\na ~ lognormal(1, 2)\nb ~ lognormal(1, 2)\nobserve x ~ normal(x, 0.003)"
    a = np.linspace(1e-6, 1 - 1e-6, 500_000)
    prior = stats.lognorm(2)
    truth = moments(a, prior.logpdf(a) + prior.logpdf(1 - a))
    agrees(fitted(text, table([0], [1.0])), "a", *truth, rounding=0.002)


@pytest.fixture(params=["particles", "trajectories", "as with many groups"])
def each_kernel(request, monkeypatch):
    """Which moves a hierarchy gets depends on its size, so these make small ones get each kind."""
    monkeypatch.setattr(tuning, "TRIAL_LEEWAYS", [1e9 * (request.param == "particles")])
    if request.param == "as with many groups":
        monkeypatch.setattr(tuning, "MANY_LEAVES", 0)
        monkeypatch.setattr(tuning, "JUMP", 1.5)


@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize("noise", [0.02, 3.0], ids=["strong data", "weak data"])
def test_partial_pooling_matches_quadrature(fitted, table, agrees, noise):
    count = 12
    y = 1 + NOISE[:count] + noise * NOISE[count : 2 * count]
    text = "x = m\nm ~ normal(0, 3)\nm varies by g\nm_sd_g ~ halfnormal(2)\n"
    text += f"observe x ~ normal(x, {noise})"
    fit = fitted(text, table(0, y, g=[f"g{i}" for i in range(count)]))
    m, spread = np.meshgrid(np.linspace(-6, 8, 500), np.linspace(0.005, 8, 800))
    variance = spread**2 + noise**2
    log_density = sum(stats.norm.logpdf(value, m, variance**0.5) for value in y)
    log_density += stats.norm.logpdf(m, 0, 3) + stats.norm.logpdf(spread, 0, 2)
    agrees(fit, "m", *moments(m, log_density))
    agrees(fit, "m_sd_g", *moments(spread, log_density))
    mean, between = moments(m + (y[0] - m) * spread**2 / variance, log_density)
    within = moments(spread**2 * noise**2 / variance, log_density)[0]
    agrees(fit, "m_by_g[g0]", mean, (between**2 + within) ** 0.5)
    assert fit.posterior["m_by_g"].dims == ("chain", "draw", "g")

    new = table(0, [0.5], g=["unseen"])
    expected = moments(stats.norm.pdf(0.5, m, variance**0.5), log_density)[0]
    assert np.exp(fit.log_predictive(new, draws=400_000)) == pytest.approx(expected, rel=0.06)


@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize("is_nested", [True, False], ids=["nested", "crossed"])
def test_correlated_effects_and_a_second_label_match_the_linear_solution(
    fitted, table, agrees, is_nested
):
    mice, times = np.repeat(np.arange(8), 3), np.tile([1.0, 2.0, 3.0], 8)
    y = 1 + NOISE[mice] + (0.5 + 0.5 * NOISE[10 + mice]) * times + 0.3 * NOISE[20:44]
    text = """
        x = a + b*t
        a ~ normal(0, 2)
        b ~ normal(0, 2)
        a varies by mouse
        b varies by mouse
        a varies by cage
        a_sd_mouse = 1
        b_sd_mouse = 0.5
        a_b_cor_mouse = 0.8
        a_sd_cage = 0.7
        observe x ~ normal(x, 0.3)
    """
    cages = mice // 4 if is_nested else np.arange(24) % 2
    labels = {"mouse": [f"m{i}" for i in mice], "cage": [f"c{i}" for i in cages]}
    fit = fitted(text, table(times, y, **labels))
    own = np.eye(8)[mice]
    design = np.column_stack([times**0, times, own, own * times[:, None], np.eye(2)[cages]])
    prior = np.diag(np.repeat([2, 1, 0.5, 0.7], [2, 8, 8, 2]) ** 2)
    prior[2:10, 10:18] = prior[10:18, 2:10] = 0.8 * 0.5 * np.eye(8)
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design / 0.09)
    mean = covariance @ design.T @ y / 0.09
    parts = {"a": [0], "b": [1], "a_by_mouse[m3]": [0, 5], "b_by_mouse[m3]": [1, 13]}
    for name, terms in (parts | {"a_by_cage[c1]": [0, 19]}).items():
        agrees(fit, name, mean[terms].sum(), covariance[np.ix_(terms, terms)].sum() ** 0.5)


def test_many_groups_are_reached_by_way_of_few_and_match_quadrature(fitted, table, agrees):
    rng, count = np.random.default_rng(1), 400
    y = 1 + 0.7 * rng.normal(size=(count, 1)) + rng.normal(size=(count, 2))
    text = (
        "x = m; m ~ normal(0, 3); m varies by g; m_sd_g ~ halfnormal(2); observe x ~ normal(x, 1)"
    )
    fit = fitted(text, table(0, y.ravel(), g=np.repeat([f"g{i}" for i in range(count)], 2)))
    m, spread = np.meshgrid(np.linspace(0.5, 1.5, 200), np.linspace(0.3, 1.2, 200))
    log_density = sum(stats.norm.logpdf(x, m, np.sqrt(spread**2 + 0.5)) for x in y.mean(axis=1))
    log_density += stats.norm.logpdf(m, 0, 3) + stats.norm.logpdf(spread, 0, 2)
    agrees(fit, "m", *moments(m, log_density))
    agrees(fit, "m_sd_g", *moments(spread, log_density))


@pytest.mark.parametrize("count", [6, 26])
def test_a_likelihood_that_only_jumps_matches_quadrature(fitted, table, agrees, count):
    y = np.floor(5 + 1.5 * NOISE[:count])
    text = "x = floor(m); m ~ normal(5, 5); m varies by g; m_sd_g ~ halfnormal(2)\n"
    data = table(0, y, g=[f"g{i}" for i in range(count)])
    fit = fitted(text + "observe x ~ normal(x, 0.05)", data, ess=400)
    m, spread = np.meshgrid(np.linspace(0, 10, 300), np.linspace(0.02, 7, 300))
    shares = (stats.norm.cdf(x + 1, m, spread) - stats.norm.cdf(x, m, spread) for x in y)
    log_density = sum(np.log(share + 1e-300) for share in shares)
    log_density += stats.norm.logpdf(m, 5, 5) + stats.norm.logpdf(spread, 0, 2)
    agrees(fit, "m", *moments(m, log_density))
    agrees(fit, "m_sd_g", *moments(spread, log_density))


def test_a_correlation_is_estimated_and_reaches_new_groups(fitted, table):
    a, b = NOISE[:30], 0.9 * NOISE[:30] + 0.4 * NOISE[30:60]
    text = "x = a\ny = b\na ~ normal(0, 2)\nb ~ normal(0, 2)\na varies by g\nb varies by g\n"
    text += "observe x ~ normal(x, 0.01)\nobserve y ~ normal(y, 0.01)"
    data = table(0, [*a, *b], ["x"] * 30 + ["y"] * 30, g=[f"g{i}" for i in range(30)] * 2)
    fit, seen = fitted(text, data, ess=400), np.corrcoef(a, b)[0, 1]
    assert fit.table["median"]["a_b_cor_g"] == pytest.approx(seen, abs=0.04)
    new = ht.forecast(fit, [0], kind="new_study", seed=1).draws
    assert np.corrcoef(new["x"][:, 0], new["y"][:, 0])[0, 1] == pytest.approx(seen, abs=0.06)
    unseen = fit.predict(table(0, [0, 0], ["x", "y"], g="new"))
    assert np.corrcoef(unseen.T)[0, 1] == pytest.approx(seen, abs=0.06)


def test_conditions_are_estimated_apart_in_discrete_time(fitted, table):
    text = "x[t+1] = r*x\nx(0) = 1\nr ~ lognormal(1, 2)\nr differs by condition\n"
    text += "observe x ~ lognormal(x, 0.01)"
    steps = np.tile([1.0, 2.0, 3.0], 2)
    data = table(steps, np.repeat([2.0, 0.5], 3) ** steps, condition=list("aaabbb"))
    means = fitted(text, data, ess=400).table["mean"]
    assert means.to_dict() == pytest.approx({"r[a]": 2.0, "r[b]": 0.5}, rel=1e-3)


@pytest.mark.parametrize(
    ("left_out", "means", "sds", "sigma"),
    [
        ((), [452, 0.714, 3.01, 0.299, 0.151], [69, 0.094, 0.49, 0.048, 0.028], 193),
        (5, [431, 0.639, 2.84, 0.321, 0.169], [63, 0.103, 0.52, 0.046, 0.028], 113),
    ],
)
def test_the_microglia_posteriors(fitted, agrees, left_out, means, sds, sigma):
    model, data = posteriors.microglia_means()
    fit = fitted(model, data.without(times=left_out), ess=10_000)
    for name, mean, sd in zip(["a", "L_M2", "t_M2", "s_21", "L_M1"], means, sds, strict=True):
        agrees(fit, name, mean, sd, rounding=0.02 * sd)
    assert fit.table["mean"]["sigma"] == pytest.approx(sigma, abs=3)
    assert "fixed start" in fit.headline


def test_the_lynx_hare_posterior(fitted, agrees, suites):
    fit = fitted(*posteriors.lynx_hare())
    for row in pd.read_csv(suites / "posteriors/lotka_volterra/reference.csv").itertuples():
        agrees(fit, row.parameter, row.mean, row.sd, rounding=3 * row.mcse_mean)


def test_the_default_noise_holds_the_raw_microglia_values_of_an_unseen_study(fitted):
    data = study.data()
    fit = fitted(study.model(), data.without(studies="Suenaga 2015"), ess=400)
    unseen = data.subset((data.table["study"] == "Suenaga 2015") & (data.table["time"] > 0))
    draws, values = fit.predict(unseen), unseen.table["value"]
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    assert draws.min() >= 0
    assert ((low <= values) & (values <= high)).sum() >= len(values) - 1
    assert high.max() < 3 * values.max()


@pytest.mark.parametrize(
    ("case", "replicates"), [("plain", 50), ("censored", 50), ("hierarchical", 14)]
)
def test_ranks_of_the_truth_are_uniform(case, replicates):
    ranks, converged = calibration_ranks.ranks(calibration_ranks.CASES[case], range(replicates))
    assert converged == replicates
    assert calibration_ranks.judge(ranks).filter(like="p_").min(axis=None) > 1e-4


def test_the_judge_of_ranks_notices_an_overconfident_posterior():
    ranks = pd.DataFrame({"k": (100 * stats.norm.cdf(3 * NOISE[:50])).astype(int).clip(0, 99)})
    assert calibration_ranks.judge(ranks).filter(like="p_").max(axis=None) < 1e-4
