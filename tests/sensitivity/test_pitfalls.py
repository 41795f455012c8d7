"""Inputs on which a Sobol' analysis can go wrong without a sign."""

import pickle
import tracemalloc

import numpy as np
import pytest

from hortega import AnalysisError, HortegaWarning, InputError, parse_model, sobol

pytestmark = pytest.mark.filterwarnings("error")

UNIT = "\na ~ uniform(0, 1)\nb ~ uniform(0, 1)"
DECAY = parse_model("x' = p - k*x\nx(0) = 5\nk = 0.5\np = 1")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("y = 1e6 + a + 2*b", {}),
        ("y = 1e9 + a + 2*b", {}),
        ("y = 1e-30*(a + 2*b)", {}),
        ("y' = 0\ny(0) = 1e6 + a + 2*b", {"until": 1}),
        ("y' = 1e6 + a + 2*b - y\ny(0) = 0", {"times": 30}),
    ],
)
def test_the_size_of_an_output_does_not_matter(text, options):
    table = sobol(parse_model(text + UNIT), priors=True, seed=1, **options).table
    for kind in ("first", "total"):
        assert table[kind].to_dict() == pytest.approx({"a": 0.2, "b": 0.8}, abs=0.002)


@pytest.mark.parametrize(
    "text", ["x' = k*x^2\nx(0) = 1\nz = 0", "x' = k\nx(0) = 0\nz = 0*sqrt(1 - k)"]
)
def test_failed_runs_are_reported_and_not_counted_as_zeros(text):
    model = parse_model(
        f"{text}\ny = 100 + a + 2*b + z\nk = 1{UNIT}".replace("0*sqrt", "1e-9*sqrt")
    )
    with pytest.warns(HortegaWarning, match="runs failed, mostly at high values of k"):
        result = sobol(model, times=1, outputs="y", parameters=["a", "b", "k"], seed=1)
    assert result.failed / result.runs == pytest.approx(0.5, abs=0.01)
    assert f"{result.failed:,} failed" in result.headline
    assert result.table["total"].to_dict() == pytest.approx({"a": 0.2, "b": 0.8, "k": 0}, abs=0.02)


def test_it_is_an_error_if_every_run_fails():
    with pytest.raises(AnalysisError, match=r"(\S+) of \1 runs failed"):
        sobol(parse_model("x' = k*x^2\nx(0) = 1\nk = 1"), until=5, samples=100)


def test_an_output_without_variance_has_no_weight():
    with pytest.warns(HortegaWarning, match="no variance in x at t = 0"):
        result = sobol(DECAY, times=[0, 2], seed=1)
    assert result.over_time.loc[0].isna().all(axis=None)
    assert np.allclose(result.table, sobol(DECAY, times=2, seed=1).table, atol=1e-5)


@pytest.mark.parametrize("output", ["x + y", "x^2 + v^2"])
def test_rounding_and_solver_error_are_not_variance(output):
    model = parse_model("x' = k*v\nv' = -k*x\ny' = -k*v\nx(0) = 1\nv(0) = 0\ny(0) = 2\nk = 1")
    with pytest.raises(AnalysisError, match="no variance"):
        sobol(model, times=10, outputs=output, samples=500, seed=1)


def test_negative_and_zero_values():
    model = parse_model("y = a + b + c\na = -2\nb = 1\nc = 0")
    with pytest.warns(HortegaWarning, match="Not varied.*: c"):
        result = sobol(model, seed=1)
    assert result.ranges["a"].support == pytest.approx((-2.4, -1.6))
    assert result.not_varied == ("c",)
    assert result.table["total"].to_dict() == pytest.approx({"a": 0.8, "b": 0.2}, abs=0.002)
    assert len(sobol(model, bounds={"c": (0, 1)}, spread=0.2, seed=1).table) == 3


def test_only_parameters_that_act_are_varied():
    model = DECAY.with_lines("observe x ~ normal(x, s)\ns = 1")
    assert set(sobol(model, until=1, samples=500, seed=1).ranges) == {"k", "p"}


def test_a_misspelt_condition_is_pointed_out():
    with pytest.warns(HortegaWarning, match="Did you mean 'treated'"):
        sobol(DECAY.with_lines("k[treated] = 2"), until=1, condition="treatd", samples=500)


def test_process_noise_is_said_to_be_left_out():
    model = parse_model("x[t+1] ~ normal(w*x, s)\nx(0) = 1\nw = 0.5\ns = 1")
    with pytest.warns(HortegaWarning, match="Process noise is left out"):
        assert sobol(model, until=5, seed=1).table["total"]["w"] == pytest.approx(1, abs=0.002)


def test_memory_does_not_grow_with_the_samples():
    model = parse_model("y = a*b" + UNIT)
    sobol(model, seed=1)
    tracemalloc.start()
    result = sobol(model, samples=2_000_000, seed=1, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.runs * 8 / 4  # A quarter of what the outputs alone would take.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give until"),
        ({"until": 1, "times": [1]}, "not both"),
        ({"until": 0}, "after the start"),
        ({"times": [float("nan")]}, "times must"),
        ({"until": 1, "spread": 20}, "fraction"),
        ({"until": 1, "bounds": {"k": (2, 1)}}, "lower first"),
        ({"until": 1, "bounds": {"kk": (1, 2)}}, "Did you mean 'k'"),
        ({"until": 1, "outputs": "z"}, "z"),
        ({"until": 1, "priors": True}, "has a prior"),
        ({"until": 1, "estimator": "jensen"}, "Did you mean 'jansen'"),
        ({"until": 1, "samples": 3}, "samples"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        sobol(DECAY, **options)


def test_results_show_and_plot_themselves():
    bars = pickle.loads(pickle.dumps(sobol(DECAY, until=4, seed=1)))
    assert [tick.get_text() for tick in bars.plot().axes[0].get_yticklabels()] == ["k", "p"]
    assert "total_high" in repr(bars)
    curves = sobol(DECAY, until=4, over_time=True, seed=1)
    drawn = curves.plot().axes[0].lines[0].get_ydata()
    assert list(drawn) == list(curves.over_time.xs("k", level="parameter")["total"])
