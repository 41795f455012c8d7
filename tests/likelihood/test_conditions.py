"""All conditions go through one kernel, and mean what each would by itself."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hortega as ht
from hortega.engine.kernel import Kernel, kernel_for
from hortega.likelihood.preparation import prepare

BASE = """
    x' = feed - rate*x + y; y' = -y
    x(0) = 1; y(0) = b
    a = 0.7; b = 0.4; gain = 2; feed = 0.1
    rate = a + b
    observe z ~ normal(gain*x, 1)
"""
CHANGES = [
    ["a[{}] = 0.2", "a[{}] = 3*b", "a[{}] ~ lognormal(0.9, 1)"],
    ["rate[{}] = 0.5", "rate[{}] = a", "rate[{}] = a*x^2", "rate[{}] = 2*b*x^3"],
    ["feed[{}] = where(t > 1, b, 0)", "feed[{}] = where(t > 0.3, 2, a)", "feed[{}] = gain"],
    ["gain[{}] = 5", "gain[{}] = b", "gain[{}] = interpolate(t, [0, 2], [1, 3])"],
    ["x(0)[{}] = 4", "x(0)[{}] = b", "x(0)[{}] = 2*y + a"],
]
TIMES = [0.5, 1.5, 2.0]


def rows(conditions, times=TIMES):
    cells = [(name, time, 1.0) for name in conditions for time in times]
    return pd.DataFrame(cells, columns=["condition", "time", "z"])


def assert_each_as_alone(model, conditions):
    problem = prepare(model, rows(conditions), rtol=1e-10, as_given=True)
    together = problem.predict(problem.space.nominal).reshape(len(conditions), -1)
    for name, found in zip(conditions, together, strict=True):
        alone = ht.simulate(model.under(name), TIMES, outputs=["gain*x"], rtol=1e-10)
        np.testing.assert_allclose(found, alone.values[0, 0], rtol=1e-7)


@settings(max_examples=12)
@given(st.lists(st.tuples(*(st.sampled_from(["", *x]) for x in CHANGES)), min_size=2, max_size=4))
def test_conditions_together_are_the_conditions_alone(choices):
    names = [f"c{index}" for index in range(len(choices))]
    lines = [line.format(name) for name, own in zip(names, choices, strict=True) for line in own]
    assert_each_as_alone(ht.parse_model(BASE + "\n".join(lines)), names)


@pytest.mark.parametrize(
    "lines", ["x(0)[p] = y; y(0)[q] = 3*x", "a[p] = feed*x; feed[p] = y; feed[q] = rate*y"]
)
def test_conditions_may_define_two_names_by_each_other(lines):
    assert_each_as_alone(ht.parse_model(BASE + lines), ["p", "q", "r"])


def test_work_does_not_grow_with_the_number_of_conditions(monkeypatch):
    calls, run = [], Kernel.run
    monkeypatch.setattr(Kernel, "run", lambda *given: calls.append(1) or run(*given))
    work = []
    for count in (3, 300):
        lines = (f"x(0)[c{i}] = {i + 2}*b; a[c{i}] = {1 + i / count}" for i in range(count))
        problem = prepare(
            ht.parse_model(BASE + "\n".join(lines)), rows([f"c{i}" for i in range(count)])
        )
        calls.clear()
        before = kernel_for.cache_info().misses
        assert np.isfinite(problem.log_likelihood(problem.space.nominal))
        work.append((len(calls), kernel_for.cache_info().misses - before))
    assert work[1] == (1, 0)


def test_runs_of_very_different_lengths_take_only_the_room_that_they_need():
    data = pd.concat([rows(["long"], np.linspace(0.01, 9, 500)), rows("abc", [1.0])])
    lines = "a[a] = 1; a[b] = 2; a[c] = 2; gain[c] = 3; b ~ normal(0, 1)"
    problem = prepare(ht.parse_model(BASE + lines), data, as_given=True)
    # The last two differ only in how they are measured.
    assert problem.evaluator.solves == 3
    assert problem.evaluator.trajectories.states.size == 502


def test_a_sample_does_not_depend_on_its_neighbours():
    model = ht.parse_model(
        BASE + "a ~ lognormal(3, 4); b ~ lognormal(1, 1); a differs by condition"
    )
    problem = prepare(model, pd.concat([rows("p"), rows("q", [4.0, 90.0])]))
    values = problem.space.draw(19, np.random.default_rng(0))
    for method in (problem.gradient, problem.information):
        alone = [method(row) for row in values]
        for together, parts in zip(method(values), zip(*alone, strict=True), strict=True):
            np.testing.assert_allclose(together, np.concatenate(parts), rtol=1e-13)
