from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.prediction.mixture import Mixture

TIMES = np.arange(0.25, 10.01, 0.25)
LINE = "x' = b\nx(0) = a\na ~ normal(0, 1)\nb ~ normal(0, 0.3)\nobserve x ~ normal(x, 1)\n"


def prior(text, **columns):
    """A fit whose one value is a mean with so large an error that it leaves the prior as it is."""
    model = ht.parse_model(text)
    table = {"time": [1.0], "variable": "x", "value": 1.0, "sd": 1e6, **columns}
    rows = pd.DataFrame(table).assign(variable="blank")
    model = model.with_lines("observe blank ~ normal(x, 1)")
    return ht.calibrate(model, rows, ess=8000, seed=1, workers=1)


def design(fit, times=TIMES, **options):
    return ht.design(
        fit, times, **{"variables": "x", "draws": 8000, "seed": 1, "workers": 1, **options}
    )


def decay(k, sd, noise="normal(x, 0.1)"):
    return prior(f"x' = -k*x\nx(0) = 10\nk ~ lognormal({k}, {sd})\nobserve x ~ {noise}")


@pytest.fixture(scope="module")
def line():
    return prior(LINE)


def posterior_covariance(times):
    basis = np.column_stack([np.ones(len(times)), times])
    return np.linalg.inv(basis.T @ basis + np.diag([1, 1 / 0.09]))


@pytest.mark.parametrize("k", [0.25, 0.5, 2.0])
def test_the_best_time_for_a_decay_is_one_over_its_rate(k):
    result = design(decay(k, 0.01), budget=5)
    assert result.table["time"].iloc[0] == 1 / k
    assert result.table["information"].is_monotonic_decreasing
    exact = np.log1p((10 / np.e * 0.01 / 0.1) ** 2) / 2
    assert result.table["information"].iloc[0] == pytest.approx(exact, rel=0.1)
    assert result.plan.to_dict("list") == {"time": [1 / k], "animals": [5]}


def test_under_proportional_noise_the_last_time_is_best():
    table = design(decay(0.5, 0.2, "lognormal(x, 0.5)")).table
    assert table["time"].iloc[0] == 10
    exact = np.log1p((table["time"] * 0.103 / 0.5) ** 2) / 2
    np.testing.assert_allclose(table["information"], exact, rtol=0.12)


def test_the_plan_is_the_best_of_all_plans_for_a_line(line):
    times = [0, 1, 2, 4, 8]

    def information(chosen):
        return np.log(0.09 / np.linalg.det(posterior_covariance(chosen))) / 2

    result = design(line, times, budget=6)
    chosen = result.plan["time"].repeat(result.plan["animals"])
    assert len(chosen) == 6
    best = max(map(information, combinations_with_replacement(times, 6)))
    assert information(chosen) == pytest.approx(best, abs=0.01)
    assert result.information == pytest.approx(best, abs=0.06)
    assert result.information > result.evenly
    assert result.plot().axes


@pytest.mark.parametrize(("target", "weights"), [("a", [1, 0]), ({"x": [3]}, [1, 3])])
def test_the_information_about_a_target_is_its_fall_in_variance(line, target, weights):
    table = design(line, [0, 1, 3, 8], target=target).table
    weights = np.array(weights)
    before = weights @ posterior_covariance([]) @ weights
    exact = [
        np.log(before / (weights @ posterior_covariance([t]) @ weights)) / 2 for t in table["time"]
    ]
    np.testing.assert_allclose(table["information"], exact, atol=0.04)


def test_a_source_with_only_paths_gets_the_same_answer(line):
    direct, through = (design(x, [0, 3, 8]).table for x in (line, Mixture([line], [1.0])))
    np.testing.assert_allclose(through["information"], direct["information"], atol=0.05)


@pytest.mark.parametrize(("label", "variance"), [("study", 1 + 1 / 50), ("mouse", 2 / 50)])
def test_a_study_effect_does_not_average_out_and_an_animals_does(label, variance):
    text = "x' = 0\nx(0) = a\na ~ normal(0, 1)\nobserve x ~ normal(x, 1)"
    fit = prior(f"{text}\na varies by {label}\na_sd_{label} = 1", **{label: "A"})
    exact = np.log1p(1 / variance) / 2
    assert design(fit, [1], budget=50).information == pytest.approx(exact, abs=0.06)


def test_rivals_are_told_apart_where_their_curves_differ_most():
    rivals = {"slow": decay(0.4, 0.001, "normal(x, 1)"), "fast": decay(0.6, 0.001, "normal(x, 1)")}
    result = design(rivals, [0.25, 1, 2, 4, 8], budget=200)
    assert result.table["time"].tolist() == [2, 1, 4, 0.25, 8]
    apart = (10 * (np.exp(-0.8) - np.exp(-1.2))) ** 2 / 8
    assert result.table["information"].iloc[0] == pytest.approx(
        np.log(2 / (1 + np.exp(-apart))), 0.1
    )
    assert result.information == pytest.approx(np.log(2))


def test_the_plan_shrinks_the_posterior_more_than_evenly_spaced_times():
    result = design(decay(1, 0.4, "normal(x, 0.5)"), budget=4)
    rng, grid = np.random.default_rng(0), np.linspace(-2, 2, 400)

    def posterior_sds(times):
        truths = rng.lognormal(0, 0.4, (500, 1, 1))
        values = 10 * np.exp(-truths * times) + rng.normal(0, 0.5, (500, 1, len(times)))
        misses = values - 10 * np.exp(-np.exp(grid)[:, None] * times)
        weights = np.exp(-(misses**2).sum(axis=2) / 0.5 - grid**2 / 0.32)
        weights /= weights.sum(axis=1, keepdims=True)
        return np.sqrt(weights @ grid**2 - (weights @ grid) ** 2)

    planned = posterior_sds(result.plan["time"].repeat(result.plan["animals"]).to_numpy())
    assert planned.mean() < 0.6 * posterior_sds(np.linspace(0.25, 10, 4)).mean()
    assert np.log(0.4 / planned).mean() == pytest.approx(result.information, abs=0.4)


def test_each_animal_may_give_only_one_variable():
    fit = prior(LINE + "y = 3*a\nobserve y ~ normal(y, 1)")
    plan = design(fit, [0, 5], variables=["x", "y"], budget=4, together=False).plan
    assert plan["animals"].sum() == 4
    assert set(plan["variable"]) == {"x", "y"}
    assert set(plan.query("variable == 'x'")["time"]) == {5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget"),
        ({"target": "x"}, "give its times"),
        ({"target": "c"}, "no estimated parameter"),
        ({"variables": "z"}, "no variable"),
        ({"times": np.arange(5000)}, "Offer from 1 to"),
    ],
)
def test_bad_arguments_are_named(line, options, message):
    with pytest.raises(ht.InputError, match=message):
        design(line, **options)


def test_a_long_ranking_does_not_depend_on_whether_a_plan_is_made():
    model = ht.parse_model(
        "x' = -k*x; x(0) = 10; k ~ lognormal(0.5, 0.3); observe x ~ normal(x, 1)"
    )
    fit = ht.calibrate(model, pd.DataFrame({"time": [3], "x": [2.4]}), ess=400, seed=1, workers=1)
    times = np.linspace(0.1, 10, 450)
    alone, planned = (
        ht.design(fit, times, budget=budget, draws=500, seed=1).table.sort_values("time")
        for budget in (None, 1)
    )
    np.testing.assert_allclose(alone["information"], planned["information"], rtol=1e-3)
