import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import odeint

import hortega as ht
from hortega.learning.sindy.regression import Regression

pytestmark = pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")

LORENZ_TERMS = {
    ("x", "x"),
    ("x", "y"),
    ("y", "x"),
    ("y", "y"),
    ("y", "x*z"),
    ("z", "z"),
    ("z", "x*y"),
}


def solved(rates, start, times):
    return odeint(lambda x, t: rates(*x), start, times, rtol=1e-11, atol=1e-11)


def lorenz(times):
    return solved(
        lambda x, y, z: [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], [-8, 8, 27], times
    )


def terms(found):
    return set(zip(found.table["equation"], found.table["term"], strict=True))


def plain_stls(columns, target, threshold):
    active = np.ones(columns.shape[1], dtype=bool)
    while True:
        found = np.zeros(len(active))
        found[active] = np.linalg.lstsq(columns[:, active], target)[0]
        if (np.abs(found[active]) >= threshold).all():
            return found
        active &= np.abs(found) >= threshold


@given(st.integers(0, 10**6), st.integers(1, 7), st.sampled_from([20, 80]), st.floats(0, 1.5))
def test_the_batched_regression_is_thresholded_least_squares(seed, width, rows, threshold):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    targets = columns @ rng.normal(size=(width, 2)) + rng.normal(size=(rows, 2))
    regression, counts = (
        Regression(columns, targets, threshold),
        rng.integers(0, 3, rows) + (np.arange(rows) < 10),
    )
    offered = rng.random(width) < 0.7
    again = np.repeat(np.arange(rows), counts)
    for equation, target in enumerate(targets.T):
        expected = plain_stls(columns[again], target[again], threshold)
        np.testing.assert_allclose(
            regression.fit_resamples(counts[None])[0, equation], expected, atol=1e-8
        )
        expected = np.zeros(width)
        expected[offered] = plain_stls(columns[:, offered], target, threshold)
        np.testing.assert_allclose(
            regression.fit_subsets(offered[None])[0, equation], expected, atol=1e-8
        )


@pytest.mark.parametrize("degree", [2, 4])
def test_lorenz_agrees_with_pysindy(degree):
    pysindy = pytest.importorskip("pysindy")
    values = lorenz(0.005 * np.arange(2000))
    peer = pysindy.SINDy(
        optimizer=pysindy.STLSQ(threshold=0.1, alpha=0),
        feature_library=pysindy.PolynomialLibrary(degree),
    ).fit(values, t=0.005)
    found = ht.sindy(values, degree, times=0.005, threshold=0.1, derivative="finite_difference")
    np.testing.assert_allclose(found.coefficients, peer.coefficients(), rtol=1e-6)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_the_default_finds_lorenz_with_nothing_to_tune(noise):
    values = lorenz(0.005 * np.arange(2000))
    values += noise * values.std(axis=0) * np.random.default_rng(3).standard_normal(values.shape)
    found = ht.sindy(values, times=0.005, names=["x", "y", "z"])
    assert terms(found) == LORENZ_TERMS
    np.testing.assert_allclose(
        found.table["coefficient"], [-10, 10, 28, -1, -1, -8 / 3, 1], rtol=0.08
    )


@settings(max_examples=20)
@given(time=st.integers(-8, 8), size=st.integers(-12, 12))
def test_the_default_finds_the_same_terms_in_any_unit(time, size):
    times = np.linspace(0, 20, 21)
    values = 1000 / (1 + 99 * np.exp(-0.5 * times))
    found = ht.sindy(pd.DataFrame({"time": times * 10.0**time, "x": values * 10.0**size}))
    expected = [0, 0.5 * 10.0**-time, -0.0005 * 10.0 ** (-time - size)]
    np.testing.assert_allclose(found.coefficients[0], expected, rtol=1e-3)


@pytest.mark.parametrize("derivative", [None, "finite_difference", "total_variation", "polynomial"])
def test_uneven_times_are_respected(derivative):
    times = np.array([0, 1, 2, 3, 7, 14])
    found = ht.sindy(
        pd.DataFrame({"time": times, "x": times**2}), 1, terms="t", derivative=derivative
    )
    assert found.slopes["x"][7] == pytest.approx(14)
    assert found.table["coefficient"].to_dict() == {"theta_1": pytest.approx(2)}


@pytest.mark.parametrize("label", ["condition", "study", "mouse", None])
def test_no_step_is_taken_from_one_run_to_the_next(label):
    # The map is not linear, so averaging the runs would be wrong too.
    runs = [np.array([x, y := x - 0.004 * x**2, y - 0.004 * y**2]) for x in (8.0, 100.0, 200.0)]
    table = pd.DataFrame(
        {"time": [0, 1, 2] * 3, label: np.repeat(list("abc"), 3), "x": np.ravel(runs)}
    )
    found = ht.sindy(table, discrete=True) if label else ht.sindy(runs, times=1, discrete=True)
    np.testing.assert_allclose(found.coefficients, [[0, 1, -0.004]], rtol=1e-9)


def test_two_halving_runs_give_one_term_and_their_own_starts():
    found = ht.sindy(
        [np.array([8, 4, 2]), np.array([100, 50, 25])], times=1, names="x", discrete=True
    )
    assert found.headline == "x[t+1] = 0.5*x"
    np.testing.assert_allclose(ht.simulate(found.model, [2], condition="run 2")["x"], 25)


def test_a_gap_in_discrete_time_is_not_taken_for_a_step():
    times = np.array([0, 1, 2, 5, 6, 9])
    found = ht.sindy(pd.DataFrame({"time": times, "x": 64 * 0.5**times}), 1, discrete=True)
    np.testing.assert_allclose(found.coefficients, [[0, 0.5]])


def test_printed_equations_parse_back_to_the_same_trajectory():
    times = np.linspace(3, 13, 80)
    values = solved(lambda x, y: [x - 0.1 * x * y, 0.075 * x * y - 1.5 * y], [10, 5], times)
    found = ht.sindy(values, times=times, names=["IL-6", "theta_1"])
    typed = ht.parse_model(f"{found.equations}\n`IL-6`(0) = 10\ntheta_1(0) = 5")
    expected = ht.simulate(found.model, times).values
    np.testing.assert_allclose(ht.simulate(typed, times - 3).values, expected, rtol=1e-4)
    np.testing.assert_allclose(expected[:, 0].T, values, rtol=0.01)
    assert ht.parse_model(str(found.model)) == found.model


def test_functions_and_typed_terms_are_candidates():
    times = np.linspace(0, 10, 200)
    values = solved(lambda x, v: [v, -np.sin(x) - 0.3 * v / (1 + x**2)], [2.5, 0], times)
    found = ht.sindy(
        values,
        1,
        times=times,
        names=["x", "v"],
        functions=["sin", "cos", "exp"],
        terms=["v/(1 + x^2)"],
    )
    assert terms(found) == {("x", "v"), ("v", "sin(x)"), ("v", "v/(1 + x^2)")}
    np.testing.assert_allclose(found.table["coefficient"], [1, -1, -0.3], rtol=1e-3)


def test_terms_that_a_conserved_total_confounds_are_named():
    times = np.linspace(0, 40, 80)
    values = solved(
        lambda s, i, r: [-0.5 * s * i, 0.5 * s * i - 0.1 * i, 0.1 * i], [0.99, 0.01, 0], times
    )
    with pytest.warns(ht.HortegaWarning) as caught:
        found = ht.sindy(values, times=times, names=["S", "I", "R"])
    assert "The terms 1, S, I and R cannot be told apart" in str(caught[0].message)
    assert terms(found) == {("S", "S*I"), ("I", "S*I"), ("I", "I"), ("R", "I")}


def test_missing_cells_replicates_and_constants_are_taken_in_stride():
    times = np.tile(np.linspace(0, 4, 25), 2)
    table = pd.DataFrame(
        {"time": times, "x": 10 * np.exp(-times) + np.repeat([-1, 1], 25), "y": 3.0}
    )
    table.loc[[4, 29], "x"] = np.nan
    found = ht.sindy(table.sample(frac=1, random_state=0), 1)
    np.testing.assert_allclose(found.coefficients, [[0, -1], [0, 0]], rtol=1e-3)


def test_values_beyond_a_limit_are_not_taken_for_measurements():
    times = np.linspace(0, 6, 25)
    values = [x if x > 0.2 else "<0.2" for x in 10 * np.exp(-times)]
    found = ht.sindy(pd.DataFrame({"time": times, "x": values}))
    np.testing.assert_allclose(found.coefficients, [[0, -1, 0]], rtol=1e-3)
    assert "limit of detection" in found.warnings[0]


def test_the_selection_can_be_repeated_from_the_models_text():
    table = pd.DataFrame({"time": range(12), "x": 9 * np.exp(-0.2 * np.arange(12))})
    model = ht.sindy(table, polynomial_degree=np.int64(4), threshold=np.float32(0.1)).model
    assert ht.sindy(table, **ht.parse_model(str(model)).selection["settings"]).model == model


FIVE = pd.DataFrame({"time": [0, 1, 2, 4, 8], "x": [1, 2, 4, 7, 900], "y": [5, 3, 2, 2.5, 1]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "its 6 terms need at least 6 complete time points, and the data have 5"),
        (
            {"degree": 1, "polynomial_degree": {"x": 2, "y": 5}},
            "y: a polynomial of degree 5 needs 6",
        ),
        ({"polynomial_degree": {"x": 2}}, "no degree for y"),
        ({"degree": 1, "discrete": True}, "pairs of values one unit of time apart"),
        ({"degree": 1, "functions": "exp"}, r"exp\(x\) is not a finite number at time 8"),
        ({"degree": 1, "terms": "x*z"}, "z"),
        ({"degree": 10**9}, "over 500 terms"),
        ({"threshold": -1}, "threshold must be"),
        ({"derivative": "splines"}, "Did you mean 'spline'"),
        ({"omit_times": [0, 1, 2]}, "a run needs 3 times"),
        ({"omit_times": [0, 1, 2, 4, 8]}, "a run needs 3 times"),
        ({"runs": "mouse"}, "no label column called 'mouse'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.sindy(FIVE, **options)


def test_steps_shorter_than_one_are_refused_in_discrete_time():
    with pytest.raises(ht.DataError, match=r"step of 0\.5"):
        ht.sindy(0.9 ** np.arange(10), times=0.5, discrete=True)


def test_steps_in_arrays_need_no_times():
    assert ht.sindy(64 * 0.5 ** np.arange(6), discrete=True).headline == "x0[t+1] = 0.5*x0"
