"""Exact derivatives, against differences of high order and against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hortega as ht
from hortega.inference.density import density_of
from hortega.inference.surface import Surface
from hortega.likelihood.densities import LOG_LIKELIHOOD
from hortega.likelihood.evaluation import ROWS, Query
from hortega.likelihood.preparation import prepare
from hortega.likelihood.priors import Priors
from hortega.model.distributions import PRIOR_FAMILIES
from hortega.model.noise import FAMILIES
from hortega.model.priors import Prior

TIMES = [0.6, 1.3, 2.2, 3.1, 4.4, 6.0]
VALUES = [9.0, 7.0, 8.0, 4.0, 3.0, 2.0]
DECAY = "x' = -k*x; x(0) = a; k = 0.31; a = 9.5; s = 0.8\n"
NOISES = {
    "normal": "normal(x, s + 0.1*k*x)",
    "lognormal": "lognormal(x, s)",
    "student": "student(x, s, df=nu); nu = 3.3",
    "laplace": "laplace(x, s)",
    "loglaplace": "loglaplace(x, s)",
    "arcsinh": "arcsinh(x, s, knee=c); c = 2.2",
    "boxcox": "boxcox(x, s, power=p, level=c, df=nu); p = 0.4; c = 5.0; nu = 4.5",
    "gamma": "gamma(x, s)",
    "poisson": "poisson(s*x)",
    "negbinomial": "negbinomial(x, s)",
    "drifting": "student(x, s + 0.1*k*x, memory=m); m = 1.7",
}
COLUMNS = {
    "plain": {},
    "censored": {"censoring": ["right", "", "left", "right", "", "left"]},
    "means": {"n": [1, 2, 3, 1, 4, 2], "sd": [0.5, 1, np.nan, 2, 0.3, 1]},
}
DYNAMICS = {
    "a dose at an estimated time": "x' = -k*x; x(0) = 3; at t = lag: x += a*t; lag = 1.7",
    "repeated doses": "x' = -k*x^2/5; x(0) = 0; every lag from 0.1: x += a; lag = 1.7",
    "a threshold": "x' = -k*x*t; x(0) = a; when x < low: x = 1.4*x + 3; low = 4.2",
    "a switch in time": "x' = where(t > lag, -k*x, 1 - x/a); x(0) = 5; lag = 1.7",
    "a switch in the state": "x' = where(x > low, -k*x, -0.1*x*t); x(0) = a; low = 5.1",
    "a parameter that an event sets": "x' = -r*x; x(0) = a; r = 0.1; at t = 2: r = k*x/a + r",
    "corners": "x' = max(t - lag, 0)/9 - k*min(x, low) - abs(x - 7)/a; x(0) = 9; low = 5; lag = 2",
    "a steady start": "x' = a*k*where(t >= 0, 0.2, 1) - k*x^1.2; x(0) = 1; start at steady state",
    "a root that starts at zero": "u' = 1; u(0) = 0; x' = a*u^n/(1 + u^n) - x; x(0) = 0; n = 1.6",
    "a dose of zero, inverted": "x' = a/(1 + (k/c)^n) + exp(-k/c) - k*x; x(0) = 5; c := 0; n = 1.6",
    "an inverted state": "u' = k; u(0) = 0; x' = a/(1 + (low/u)^n) - x; x(0) = 0; n = 2.6; low = 1",
    "a steep switch": "x' = a/(1 + exp(200*(t - lag))) - k*x; x(0) = 1; lag = 1.7",
    "stiffness": "u' = 1e5*(x - u); u(0) = 0; x' = -k*u; x(0) = a",
    "a table": "x' = interpolate(t*k, [0, 0.5, 1], [1, 4, 2]) - x; x(0) = a",
    "the gamma function": "x' = factorial(k*t) - x; x(0) = a",
}


def table(**columns):
    return pd.DataFrame({"time": TIMES, "variable": "x", "value": VALUES, **columns})


def assert_gradient(model, data, differences):
    problem = prepare(model, data, rtol=1e-13)
    nominal = problem.space.nominal
    expected = differences(problem.log_likelihood, nominal, 1e-3 * np.where(nominal, nominal, 0.1))
    found = ht.log_likelihood_gradient(model, data)
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=1e-7 * np.abs(expected).max())


def test_every_family_is_covered():
    assert {text.split("(")[0] for text in NOISES.values()} | {
        "cumulative",
        "survivors",
    } == FAMILIES.keys()


@pytest.mark.parametrize("rows", COLUMNS)
@pytest.mark.parametrize("family", NOISES)
def test_a_family_on_lanes_is_the_family_on_arrays(family, rows, differences):
    model = ht.parse_model(f"{DECAY}observe x ~ {NOISES[family]}")
    problem = prepare(model, table(**COLUMNS[rows]), rtol=1e-12)
    values, runs = problem.space.nominal[None], problem.data.runs

    def on_arrays(side):
        return problem._by_row(values, lambda f, row: f.log_likelihood(*row, side), True)[0]

    expected = np.choose(runs.censoring + 1, [on_arrays(side) for side in (-1, 0, 1)])
    np.testing.assert_allclose(problem.pointwise(values)[0], expected, rtol=1e-11)
    assert_gradient(model, table(**COLUMNS[rows]), differences)


def test_the_gradient_of_running_totals(differences):
    model = ht.parse_model(
        "x' = a - k*x; x(0) = 1; k = 0.31; a = 9.5; observe x ~ cumulative(x, s)"
    )
    assert_gradient(model, table(value=np.cumsum(VALUES)), differences)


def with_noise(text):
    rest = [f"{name} = {value}" for name, value in {"k": 0.31, "a": 9.5}.items()]
    return ht.parse_model("\n".join([*text.split("; "), *rest, "observe x ~ normal(x, 0.7)"]))


@pytest.mark.parametrize("name", DYNAMICS)
def test_the_gradient_passes_through(name, differences):
    assert_gradient(with_noise(DYNAMICS[name]), table(), differences)


def test_the_gradient_in_discrete_time_and_at_rest(differences):
    assert_gradient(with_noise("x[t+1] = a + k*x; x(0) = 1"), table(time=range(1, 7)), differences)
    resting = ht.Observations(table(time=[*TIMES[:-1], np.inf]))
    assert_gradient(with_noise("x' = a - k*x^2; x(0) = 1"), resting, differences)


def test_a_prediction_of_exactly_zero_leaves_a_gradient(differences):
    growth = "x' = a - k*x; x(0) = 0; k = 0.31; a = 2.0; s = 0.8\n"
    data = table(time=[0, *TIMES[1:]], value=[0.3, 0, *VALUES[2:]])
    assert_gradient(ht.parse_model(growth), data, differences)
    below = data.assign(value=[0.3, *VALUES[1:]], censoring=["left", *[""] * 5])
    assert_gradient(ht.parse_model(f"{growth}observe x ~ lognormal(x, s)"), below, differences)


def test_switches_that_coincide_give_the_slope_of_one_side():
    model = with_noise("x' = -k*x; x(0) = a; at t = 2: x += 1; at t = lag: x += 3; lag = 2")
    beside = ht.log_likelihood_gradient(model, table(), {"lag": 2 + 1e-7})
    np.testing.assert_allclose(ht.log_likelihood_gradient(model, table()), beside, rtol=1e-5)


@pytest.mark.parametrize("event", ["at t = lag: g += 3", "every 2.5 from lag to 5.5: g += 3"])
@pytest.mark.parametrize("other", ["b = 0", "at t = 0: x += 1"])
def test_a_dose_at_the_very_start_has_the_slope_of_a_later_one(event, other):
    model = with_noise(f"x' = g - k*x; g' = -g; x(0) = a; g(0) = 0; lag = 0; {other}; {event}")
    data = table(time=[0, *TIMES[1:]])
    later = ht.log_likelihood_gradient(model, data, {"lag": 1e-7})
    np.testing.assert_allclose(ht.log_likelihood_gradient(model, data), later, rtol=1e-5)


@pytest.mark.parametrize(
    "family",
    sorted(NOISES.keys() - {"drifting", "normal", "student", "laplace", "arcsinh", "boxcox"}),
)
def test_a_prediction_of_zero_is_certainly_below_a_limit(family):
    model = ht.parse_model(f"{DECAY}x(0)[sham] = 0\nobserve x ~ {NOISES[family]}")
    blank = table(condition="sham", censoring="left")
    assert ht.log_likelihood(model, blank) == 0
    assert not ht.log_likelihood_gradient(model, blank).any()


def grouped(**labels):
    rng, count = np.random.default_rng(0), len(next(iter(labels.values())))
    parts = [table(**{key: names[i] for key, names in labels.items()}) for i in range(count)]
    return pd.concat(parts, ignore_index=True).assign(value=rng.uniform(2, 9, count * len(TIMES)))


CROSSED = """
    x' = -k*x + b; x(0) = a
    k ~ lognormal(0.3, 1); a ~ lognormal(9, 1); b ~ normal(0.2, 1); s ~ lognormal(1, 1)
    k differs by condition
    k varies by mouse; b varies by mouse; k varies by lab; a varies by lab; s varies by mouse
    k_b_cor_mouse ~ uniform(-0.5, 0.9); k_s_cor_mouse ~ uniform(-0.9, 0.2); b_s_cor_mouse = 0.3
    observe x ~ student(x, s)
"""
CROSSED_DATA = grouped(condition="aabbb", mouse="12234", lab="pqpqq")


def test_the_gradient_in_the_groups_own_values(differences):
    model = ht.parse_model(CROSSED)
    problem = prepare(model, CROSSED_DATA, rtol=1e-13)
    values = problem.space.draw(1, np.random.default_rng(1))[0]
    found = ht.log_likelihood_gradient(
        model, CROSSED_DATA, dict(zip(problem.space.names, values, strict=True))
    )
    expected = differences(problem.log_likelihood, values, 1e-3 * np.abs(values))
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


def test_the_samplers_slopes_are_those_of_its_density(differences):
    density = density_of(prepare(ht.parse_model(CROSSED), CROSSED_DATA, rtol=1e-12))
    point = np.random.default_rng(2).normal(scale=0.4, size=density.size)
    steps = np.full(density.size, 1e-3)
    expected = differences(
        lambda x: density.log_likelihood(density.unpack(x.T)[0])[0], point, steps
    )
    gradient, _ = density.information(point[:, None])
    np.testing.assert_allclose(gradient[0], expected, rtol=1e-6, atol=1e-7)


def assert_marginal_gradient(model, data, differences):
    surface = Surface(prepare(model, data), priors=True).solved(1e-13)
    point = surface.to_points(surface.space.nominal[None])[0]
    point += np.random.default_rng(3).normal(scale=0.02, size=len(point))
    expected = differences(surface.cost, point, np.full(len(point), 2e-4))
    found = surface.solved(1e-10).linearise(point[None])[0][0]
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7 * np.abs(expected).max())


def test_the_gradient_with_the_groups_integrated_out(differences):
    assert_marginal_gradient(ht.parse_model(CROSSED), CROSSED_DATA, differences)
    assert_marginal_gradient(ht.parse_model(DECAY), grouped(study="abc"), differences)


@pytest.mark.parametrize("name", DYNAMICS)
def test_second_derivatives_pass_through(name, differences):
    model = with_noise(DYNAMICS[name])
    varying = [key for key in ("lag", "low", "n", "k", "a") if key in model.dynamic_parameters][:2]
    model = model.with_lines("\n".join(f"{key} varies by mouse" for key in varying))
    assert_marginal_gradient(model, grouped(mouse="12"), differences)

    # Those slopes would also fit a wrong curvature, so hold that against the predictions.
    problem = prepare(model, grouped(mouse="12"), rtol=1e-13)
    nominal, space = problem.space.nominal, problem.space
    for effect, loadings in zip(space.effects, problem.loadings(nominal[None])[0], strict=True):
        own, column = nominal[effect.columns.start], effect.columns.start

        def total(x, column=column):
            return problem.predict(np.where(np.arange(len(space)) == column, x, nominal)).sum(
                axis=1
            )

        slope = differences(total, np.array([own]), np.array([1e-3 * own]))[0]
        assert loadings[0, : len(TIMES), 0].sum() * 0.7 == pytest.approx(own * slope, 1e-5, 1e-8)


@pytest.mark.parametrize("spread", [0.1, 0.5, 5.0])
def test_an_effect_on_the_noise_is_integrated_out(spread):
    rng, sds = np.random.default_rng(0), [0.5, 1.0, 1.7]
    values = rng.normal(size=(3, 200)) * np.c_[sds]
    data = pd.DataFrame({"time": 1.0, "x": values.ravel(), "mouse": np.repeat(list("abc"), 200)})
    lines = f"x = m; m ~ normal(0, 1e-9); s = 1; s varies by mouse; s_sd_mouse = {spread}"
    model = ht.parse_model(f"{lines}; observe x ~ normal(x, s)")
    best = ht.optimise(model, data, objective="posterior", starts=4, seed=1)
    grid = np.linspace(-3, 3, 2001)
    joint = stats.norm.logpdf(values[..., None], 0, np.exp(grid)).sum(axis=1)
    joint += stats.norm.logpdf(grid, 0, spread) + np.log(grid[1] - grid[0])
    # Laplace's method takes the expected curvature, where the prior's pull changes the real one.
    assert best.log_likelihood == pytest.approx(np.logaddexp.reduce(joint, axis=1).sum(), abs=0.15)


@pytest.mark.parametrize(
    "family", ["normal", "lognormal", "student", "laplace", "gamma", "poisson"]
)
def test_fishers_information_is_the_variance_of_the_score(family):
    model = ht.parse_model(f"{DECAY}observe x ~ {NOISES[family]}")
    one = prepare(model, table()[:1], rtol=1e-10)
    values, centre = one.space.nominal[None], float(one.predict(one.space.nominal)[0, 0])
    if family == "poisson":
        ys, weights = np.arange(100.0), 1.0
    else:
        # Each side of the centre by itself, since the Laplace score jumps there.
        nodes, weights = np.polynomial.legendre.leggauss(400)
        u = np.concatenate([nodes - 1, nodes + 1]) * np.pi / 4
        gaps, weights = np.tan(u), np.tile(weights, 2) * np.pi / 4 / np.cos(u) ** 2
        if FAMILIES[family].support == "positive":
            gaps, weights = gaps[abs(gaps) < 40], weights[abs(gaps) < 40]
            ys, weights = centre * np.exp(gaps), weights * centre * np.exp(gaps)
        else:
            ys = centre + gaps
    every = prepare(
        one.model, pd.DataFrame({"time": TIMES[0], "variable": "x", "value": ys}), rtol=1e-10
    )
    logs, slopes, _ = every.answer(Query((LOG_LIKELIHOOD,), (LOG_LIKELIHOOD,), ROWS), values)
    mass, scores = weights * np.exp(logs[:, 0, 0]), slopes[0, :, :, 0]
    assert mass.sum() == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(
        one.information(values)[1][0], (scores.T * mass) @ scores, 1e-4, 1e-7
    )


@pytest.mark.parametrize("family", PRIOR_FAMILIES)
def test_a_prior_on_lanes_is_the_prior_on_arrays(family, differences):
    prior = Prior(family, (1.5, 2.5)[: len(PRIOR_FAMILIES[family].arguments)], upper=2.4)
    inside = prior.quantile([0.05, 0.3, 0.97])
    values = np.append(inside, [-np.inf, 2.5, np.nan])
    density, slope, bend = Priors([prior]).expansion(values[None])[:, 0]
    np.testing.assert_allclose(density, prior.log_density(values), rtol=1e-13, atol=1e-14)
    for place, x in enumerate(inside):
        for function, found in (
            (prior.log_density, slope),
            (lambda x: Priors([prior]).expansion(x.T)[1], bend),
        ):
            expected = differences(function, np.array([x]), np.array([1e-4 * abs(x)]))
            assert found[place] == pytest.approx(expected[0], rel=1e-6, abs=1e-8)


def test_a_parameter_may_vary_by_variable(differences):
    lines = "g = 1.2; g varies by variable; observe x ~ normal(g*x, s); observe y ~ normal(g*x, s)"
    assert_gradient(ht.parse_model(DECAY + lines), table(variable=list("xyxyxy")), differences)
