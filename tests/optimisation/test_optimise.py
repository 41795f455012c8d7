from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import hortega as ht
from hortega.likelihood.gradient import log_likelihood, log_likelihood_gradient

TIMES = np.linspace(0.5, 6, 12)
VALUES = 8 * np.exp(-0.6 * TIMES) + np.random.default_rng(0).normal(0, 0.2, 12)
DATA = pd.DataFrame({"time": TIMES, "x": VALUES})
DECAY = "x' = -k*x\nx(0) = c\nc = 3\nk = 2\nobserve x ~ normal(x, sigma)\n"
LEVEL = "x' = 0\nx(0) = c\n"


def optimise(text, data=DATA, **options):
    return ht.optimise(ht.parse_model(text), data, **{"seed": 1, "workers": 1, **options})


def test_maximum_likelihood_is_scipys_least_squares():
    (c, k), _ = optimize.curve_fit(lambda t, c, k: c * np.exp(-k * t), TIMES, VALUES)
    misses = VALUES - c * np.exp(-k * TIMES)
    sigma = np.sqrt(np.mean(misses**2))
    best = optimise(DECAY)
    assert best.values == pytest.approx({"c": c, "k": k, "sigma": sigma}, rel=1e-3)
    assert best.log_likelihood == pytest.approx(stats.norm.logpdf(misses, 0, sigma).sum(), abs=1e-4)
    assert best.converged
    assert f"{best.agreeing} of {len(best.scores)} starts" in best.headline
    assert ht.simulate(best.model, [1.0]).values.item() == pytest.approx(c * np.exp(-k), rel=1e-3)
    assert best.plot().axes


def test_the_posterior_mode_is_the_conjugate_mean_and_the_likelihood_ignores_the_prior():
    text = LEVEL + "c ~ normal(-1, 0.5)\nobserve x ~ normal(x, 2)"
    mode = (VALUES.sum() / 4 - 1 / 0.25) / (12 / 4 + 1 / 0.25)
    best = optimise(text, objective="posterior")
    assert best.values["c"] == pytest.approx(mode, abs=1e-3)
    assert best.log_likelihood == pytest.approx(stats.norm.logpdf(VALUES, mode, 2).sum(), abs=1e-2)
    assert optimise(text).values["c"] == pytest.approx(VALUES.mean(), abs=1e-3)


@pytest.mark.parametrize(
    ("noise", "fit"),
    [
        ("student(x, s)", lambda y: stats.t.fit(y, fdf=4)[1]),
        ("lognormal(x, s)", lambda y: stats.gmean(y)),
        ("laplace(x, s)", np.median),
        ("gamma(x, s)", np.mean),
        ("negbinomial(x, s)", np.mean),
        ("poisson(x)", np.mean),
    ],
)
def test_each_noise_family_has_its_known_estimate(noise, fit):
    counts = np.array([3.0, 9, 4, 21, 7, 12, 5, 8, 2])
    best = optimise(
        f"{LEVEL}c = 1\nobserve x ~ {noise}", pd.DataFrame({"time": range(1, 10), "x": counts})
    )
    assert best.values["c"] == pytest.approx(fit(counts), rel=2e-3)


def test_random_effects_are_integrated_out_as_in_the_analysis_of_variance():
    rng = np.random.default_rng(0)
    values = rng.normal(5, 2, (8, 1)) + rng.normal(0, 1, (8, 4))
    table = pd.DataFrame({"time": np.tile([1, 2, 3, 4], 8), "x": values.ravel()})
    table["study"] = np.repeat(list("ABCDEFGH"), 4)
    best = optimise(LEVEL + "c ~ normal(0, 10)\nc varies by study\nobserve x ~ normal(x, s)", table)
    within = values.var(axis=1, ddof=1).mean()
    between = values.mean(axis=1).var() - within / 4
    truth = {"c": values.mean(), "s": within**0.5, "c_sd_study": between**0.5}
    assert {name: best.values[name] for name in truth} == pytest.approx(truth, rel=3e-3)
    normal = stats.multivariate_normal(np.full(4, values.mean()), within * np.eye(4) + between)
    assert best.log_likelihood == pytest.approx(normal.logpdf(values).sum(), abs=1e-3)


def test_the_true_frequency_is_found_far_from_the_nominal_one():
    times = np.sort(np.random.default_rng(0).uniform(0, 6, 40))
    text = "x' = v\nv' = -w^2*x\nx(0) = 1\nv(0) = 0\nw = 1\nobserve x ~ normal(x, 0.1)"
    best = optimise(text, pd.DataFrame({"time": times, "x": np.cos(5 * times)}))
    assert best.values["w"] == pytest.approx(5, rel=1e-4)


def test_an_estimate_on_a_bound_is_marked():
    with pytest.warns(ht.HortegaWarning, match="k fits best at the lower end"):
        best = optimise(DECAY + "k ~ uniform(1, 3)\nc ~ lognormal(5, 1)")
    assert best.values["k"] == pytest.approx(1)
    assert best.table["at_bound"].to_dict() == {"c": "", "k": "lower", "sigma": ""}


def test_a_ridge_of_equal_fits_is_pointed_out():
    with pytest.warns(ht.HortegaWarning, match="Other values of k, b fit as well"):
        optimise(DECAY.replace("-k*x", "-k*b*x") + "b = 1")


def test_one_start_is_not_taken_for_agreement():
    with pytest.warns(ht.HortegaWarning, match="Only one start"):
        assert not optimise(DECAY, starts=1).converged


def test_the_result_does_not_depend_on_the_workers():
    one, two = (optimise(DECAY, starts=70, workers=n) for n in (1, 2))
    np.testing.assert_array_equal(one.ends, two.ends)


def test_each_conditions_estimate_is_in_the_model():
    both = pd.concat([DATA.assign(condition="a"), DATA.assign(condition="b", time=TIMES / 2)])
    model = optimise(DECAY + "k differs by condition", both).model
    assert model.under("b").parameters["k"] == pytest.approx(
        2 * model.under("a").parameters["k"], 1e-3
    )


def test_a_model_that_cannot_be_solved_says_why():
    with pytest.raises(ht.AnalysisError, match="None of 8 starts"):
        optimise("x' = k*x^2\nx(0) = 1\nk ~ uniform(5, 6)\nobserve x ~ normal(x, 1)", starts=8)


def test_boehms_optimum_is_found_without_its_published_values(suites):
    pytest.importorskip("petab")
    name = "Boehm_JProteomeRes2014"
    problem = ht.read_petab(suites / "petab-benchmarks" / name / f"{name}.yaml")
    blind = problem.model.with_values(
        {k: prior.median for k, prior in problem.model.priors.items()}
    )
    with pytest.warns(ht.HortegaWarning, match="end of the range"):
        best = ht.optimise(SimpleNamespace(model=blind, data=problem.data), seed=1, workers=1)
    assert best.log_likelihood >= -138.23
    assert best.agreeing >= 3


def test_the_gradient_is_the_analytic_one():
    model, (c, k, sigma) = ht.parse_model(DECAY), (7.0, 0.5, 0.3)
    given = {"c": c, "k": k, "sigma": sigma}
    curve = c * np.exp(-k * TIMES)
    z = (VALUES - curve) / sigma
    truth = {"c": z @ curve / c, "k": -z @ (TIMES * curve), "sigma": np.sum(z * z - 1)}
    gradient = log_likelihood_gradient(model, DATA, given)
    assert (gradient * sigma).to_dict() == pytest.approx(truth, rel=1e-6)
    assert log_likelihood(model, DATA, given) == pytest.approx(
        stats.norm.logpdf(VALUES, curve, sigma).sum()
    )
    with pytest.raises(ht.InputError, match="Did you mean 'sigma'"):
        log_likelihood(model, DATA, {"sigm": 1})
    with pytest.raises(ht.InputError, match="finite"):
        log_likelihood(model, DATA, {"k": np.nan})


def test_correlated_effects_have_the_analytic_maximum_likelihood():
    rng, times = np.random.default_rng(0), np.array([1.0, 2, 4, 5])
    lines = np.column_stack([np.ones(4), times])
    own = rng.multivariate_normal([0, 0], [[4, 1.4], [1.4, 1]], 14)
    values = own @ lines.T + rng.normal(0, 0.5, (14, 4))
    data = pd.DataFrame(
        {"time": np.tile(times, 14), "mouse": np.repeat(list("abcdefghijklmn"), 4)}
    ).assign(x=values.ravel())
    model = ht.parse_model(
        "x = a + b*t; a ~ normal(0, 5); b ~ normal(0, 5); observe x ~ normal(x, 0.5)\n"
        "a varies by mouse; b varies by mouse; a_b_cor_mouse ~ uniform(-1, 1)"
    )
    # In a balanced design, each mouse's own line is normal about the typical one.
    fitted = np.linalg.lstsq(lines, values.T)[0]
    covariance = np.cov(fitted, ddof=0) - 0.25 * np.linalg.inv(lines.T @ lines)
    sds = np.sqrt(covariance.diagonal())
    expected = [*fitted.mean(axis=1), *sds, covariance[0, 1] / sds.prod()]
    names = ["a", "b", "a_sd_mouse", "b_sd_mouse", "a_b_cor_mouse"]
    best = ht.optimise(model, data, starts=4, seed=1, workers=1)
    np.testing.assert_allclose([best.values[name] for name in names], expected, atol=0.02)
    table = ht.identify(model, data, profiles=False, posterior=False, seed=1).table
    assert table.loc[names, "structural"].all()


@pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")
def test_hops_come_far_nearer_than_blind_starts_to_the_best_of_a_million_optima():
    logs, names = np.linspace(-11, 11, 10), [f"a{i}" for i in range(10)]
    text = "\n".join(
        f"{a} ~ loguniform(1e-6, 1e6); observe y{a} ~ normal(log({a})/10, 0.2)\n"
        f"observe z{a} ~ normal(sin(log({a})), 0.1)"
        for a in names
    )
    variables = [kind + name for kind in "yz" for name in names]
    data = pd.DataFrame({"time": 0, "variable": variables, "value": [*logs / 10, *np.sin(logs)]})
    best = -10 * np.log(2 * np.pi * 0.2 * 0.1)
    blind, hopping = (
        np.array(
            [best - optimise(text, data, starts=starts, seed=x).log_likelihood for x in range(4)]
        )
        for starts in (127, 128)
    )
    assert hopping.min() > -1e-6 and hopping.mean() < 0.6 * blind.mean()
