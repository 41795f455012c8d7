"""Sobol' indices against analytic ones, and against an independent calculation."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc

from hortega import parse_model, sobol
from hortega.microglia import study
from hortega.sensitivity.estimators import ESTIMATORS
from hortega.sensitivity.lattice import Lattice

pytestmark = pytest.mark.filterwarnings("error")

ISHIGAMI = parse_model("y = sin(a) + 7*sin(b)^2 + 0.1*c^4*sin(a)\na = 1\nb = 1\nc = 1")
ISHIGAMI_BOUNDS = dict.fromkeys("abc", (-np.pi, np.pi))
PUBLISHED_MODEL = {
    "a": 0.476,
    "L_M2": 0.231,
    "t_M2": 0.102,
    "s_21": 0.069,
    "L_M1": 0.054,
    "mu_M1": 0.049,
    "mu_M2": 0.012,
    "t_M1": 0.007,
    "s_12": 0.006,
    "k_M2": 0.005,
    "k_M1": 0.000,
}


def ishigami_indices():
    a, b, both = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
    shares = pd.DataFrame({"first": [a, b, 0], "total": [a + both, b, both]}, list("abc"))
    return shares / (a + b + both)


def assert_close(table, truth, margin):
    for kind in truth:
        assert table[kind][truth.index].tolist() == pytest.approx(truth[kind].tolist(), abs=margin)


def test_ishigami():
    result = sobol(ISHIGAMI, bounds=ISHIGAMI_BOUNDS, samples=50_000, seed=1)
    assert_close(result.table, ishigami_indices(), 0.005)


def test_g_function():
    weights = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])
    factors = "*".join(f"(abs(4*x{i} - 2) + {w})/{1 + w}" for i, w in enumerate(weights))
    model = parse_model("\n".join([f"y = {factors}", *(f"x{i} ~ uniform(0, 1)" for i in range(8))]))
    own = 1 / (3 * (1 + weights) ** 2)
    truth = pd.DataFrame({"first": own, "total": own / (1 + own) * np.prod(1 + own)})
    truth = truth.set_axis([f"x{i}" for i in range(8)]) / (np.prod(1 + own) - 1)
    assert_close(sobol(model, priors=True, samples=50_000, seed=1).table, truth, 0.003)


def test_intervals_cover_as_often_as_they_claim():
    truth, inside = ishigami_indices(), []
    for seed in range(100):
        table = sobol(ISHIGAMI, bounds=ISHIGAMI_BOUNDS, samples=4000, seed=seed).table.sort_index()
        inside.append([truth[k].between(table[f"{k}_low"], table[f"{k}_high"]) for k in truth])
    # At worst the six indices miss together, and then 0.86 is four standard errors below 0.95.
    assert 0.86 < np.mean(inside) < 1


@pytest.mark.parametrize(("estimator", "margin"), [("jansen", 0.001), ("uncentred", 0.01)])
def test_the_microglia_model(estimator, margin):
    result = sobol(study.model(), until=14, spread=0.2, samples=25_000, estimator=estimator, seed=1)
    assert result.table["total"].to_dict() == pytest.approx(PUBLISHED_MODEL, abs=margin)
    assert result.most_sensitive(5) == ["a", "L_M2", "t_M2", "s_21", "L_M1"]
    assert list(study.model().estimating(result.most_sensitive(2)).priors) == ["a", "L_M2"]


def test_the_uncentred_estimator_is_the_printed_formula():
    runs = np.random.default_rng(0).normal(5, 1, (3, 2, 40))
    b, a, c = runs
    square = a.mean(1) * b.mean(1)
    variance = (a * a).mean(1) - square
    printed = ((1 - ((b * c).mean(1) - square) / variance) * variance).sum() / variance.sum()
    estimator = ESTIMATORS["uncentred"]
    ours, parts = estimator.parts(estimator.sums(runs))
    assert parts[1, 0].sum() / ours.sum() == pytest.approx(printed)


def test_outputs_and_times_are_weighed_by_their_variance():
    model = parse_model("x' = a\ny' = 2*b*t\nx(0) = 0\ny(0) = 0\na = 1\nb = 1")
    result = sobol(model, times=[2, 1], seed=1)  # x = a*t and y = b*t^2
    assert result.table["total"].to_dict() == pytest.approx({"b": 17 / 22, "a": 5 / 22}, abs=1e-3)
    assert result.over_time.loc[(2, "a"), "first"] == pytest.approx(4 / 20, abs=1e-3)
    assert result.by_output.loc["x", "total"].to_dict() == pytest.approx({"a": 1, "b": 0}, abs=1e-3)
    assert result.by_output_and_time.loc[("y", 1, "b"), "total"] == pytest.approx(1, abs=1e-3)
    integral = sobol(model, until=3, outputs="x + y", seed=1)  # 4.5*a + 9*b
    assert integral.table["first"].to_dict() == pytest.approx({"b": 0.8, "a": 0.2}, abs=1e-3)


def test_normal_priors():
    model = parse_model("y = a + b + c\na ~ normal(5, 1)\nb ~ normal(0, 3)\nc = 2")
    table = sobol(model, priors=True, seed=1).table
    assert table["first"].to_dict() == pytest.approx({"b": 0.9, "a": 0.1}, abs=0.005)


@pytest.mark.parametrize(
    ("text", "options", "effects"),
    [
        ("x[t+1] = x + a\nx(0) = b", {"until": 4}, (6, 4)),
        ("x[t+1] = x + a\nx(0) = b", {"times": 3}, (3, 1)),
        ("x' = a\nx(0) = b\nstart at t = 10", {"until": 14}, (8, 4)),
        ("x' = a\nx(0) = 0\nat t = 1: x = x + b", {"until": 4}, (8, 3)),
        ("x' = a + 2*b - x\nx(0) = 0\nstart at steady state", {"until": 2}, (1, 2)),
        ("x' = a + k*b\nx(0) = 0\nk = 0\nk[up] = 3", {"until": 1, "condition": "up"}, (1, 3)),
        ("x' = a + 2*b - x\nx(0) = 0", {"times": np.inf}, (1, 2)),
    ],
    ids=["sums", "steps", "late start", "dose", "steady start", "condition", "steady state"],
)
def test_each_kind_of_model(text, options, effects):
    """The output is linear in a and b, with the given slopes."""
    model = parse_model(f"{text}\na = 1\nb = 1".replace("x(0) = b\nstart", "x(10) = b\nstart"))
    table = sobol(model, parameters=["a", "b"], samples=2000, seed=1, **options).table
    assert table["total"]["a"] == pytest.approx(
        effects[0] ** 2 / np.dot(effects, effects), abs=2e-3
    )


def test_the_result_does_not_depend_on_the_workers():
    one, two, other = (
        sobol(study.model(), until=14, samples=2000, seed=seed, workers=workers).table
        for seed, workers in [(3, 1), (3, 2), (4, 1)]
    )
    assert one.equals(two)
    assert not one.equals(other)


def test_the_lattice_is_far_more_even_than_chance():
    lattice, rng = Lattice.build(500, np.ones(6)), np.random.default_rng(0)
    points = lattice.points(range(lattice.size), rng.random(6)).T
    assert lattice.size == 502
    assert qmc.discrepancy(points) < qmc.discrepancy(rng.random(points.shape)) / 2
