"""`discover` against equations that SciPy solves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import odeint
from scipy.stats import t as student

import hortega as ht
from hortega.learning.discovery.scaling import flatness, flatten
from hortega.learning.discovery.shooting import KNEES

TIMES = np.array([0, 0.7, 1.6, 2.2, 3.1, 4.3, 5.0, 6.1, 7.2, 8.0])
HUNT = {("x", "x"), ("x", "x*y"), ("y", "y"), ("y", "x*y")}


def hunt(z, _):
    return [z[0] - 0.1 * z[0] * z[1], 0.075 * z[0] * z[1] - 1.5 * z[1]]


def logistic(z, _):
    return 0.5 * z - 0.0005 * z**2


def epidemic(z, _):
    return [-2 * z[0] * z[1], 2 * z[0] * z[1] - 0.5 * z[1], 0.5 * z[1]]


def sample(rate, starts, times=TIMES, noise=0.02, names="xy", seed=0):
    rng, runs = np.random.default_rng(seed), []
    for index, start in enumerate(starts):
        values = odeint(rate, start, times, rtol=1e-10, atol=1e-12)
        values *= 1 + noise * rng.standard_normal(values.shape)
        run = pd.DataFrame(values, columns=list(names)[: len(start)])
        runs.append(run.assign(time=times, condition=f"run {index}"))
    return pd.concat(runs, ignore_index=True)


def discover(data, **options):
    return ht.discover(data, **{"seed": 1, "workers": 1} | options)


def terms(found):
    rows = found.inclusion.query("coefficient != 0")
    return {(row.equation, row.term): row.coefficient for row in rows.itertuples()}


def real_data(name, folder):
    if name == "tumour":
        return ht.read_data(folder / "tumour-growth-mice/breast_vol_data.txt")
    if name == "stroke":
        counts = pd.read_csv(folder / "microglia-stroke/counts.csv")
        cells = counts[["iba1_positive", "gfap_positive"]].div(counts.field_area_mm2, axis=0)
        return ht.read_data(cells.assign(time=counts.day))
    means = pd.read_csv(folder / "influenza-macrophages/data_h1n1_logged.csv").iloc[:, 1:6]
    return ht.read_data(means.set_axis(["time", "V", "IFN", "MCP1", "M"], axis=1))


@pytest.fixture(scope="module")
def hunting():
    return sample(hunt, [[10, 5], [28, 7]])


@pytest.fixture(scope="module")
def found(hunting):
    return discover(hunting)


def test_finds_the_terms_and_predicts_an_unseen_run(found):
    assert terms(found).keys() == HUNT
    assert found.decisive and found.dynamic and found.nonlinear > 0.99
    run = ht.simulate(found.model, TIMES, initial={"x": 15, "y": 4})
    truth = odeint(hunt, [15, 4], TIMES)
    np.testing.assert_allclose(np.column_stack([run["x"], run["y"]]), truth, rtol=0.1)


def test_the_printed_model_gives_the_same_trajectory(found):
    again = ht.parse_model(str(found.model))
    assert again.selection == {"method": "discover", "settings": {"degree": 2}}
    first, second = (ht.simulate(m, TIMES, condition="run 1")["y"] for m in (found.model, again))
    np.testing.assert_array_equal(first, second)


def test_the_model_can_be_calibrated_on_the_same_data(found, hunting):
    fit = ht.calibrate(found.model, hunting, ess=100, seed=1, workers=1)
    assert float(fit.posterior["theta_1"].median()) == pytest.approx(1.0, rel=0.1)


def test_workers_and_pickling_change_nothing(found, hunting, monkeypatch):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(found)).table, found.table)
    monkeypatch.setattr("hortega.learning.discovery.fitting.VALUES_PER_JOB", 30_000)
    one, two = (discover(hunting, workers=count) for count in (1, 2))
    np.testing.assert_array_equal(one.weights, two.weights)
    assert one.model == two.model


@pytest.mark.parametrize(("size", "tick"), [(1, 1), (1e-9, 3600), (1e12, 1e-4)])
def test_units_do_not_matter(size, tick):
    data = sample(logistic, [[20], [90]], 2 * TIMES, noise=0.01)
    usual = terms(discover(data))
    scaled = terms(discover(data.assign(x=data.x * size, time=data.time * tick)))
    assert scaled.keys() == {("x", "x"), ("x", "x^2")}
    assert usual["x", "x"] == pytest.approx(0.5, rel=0.03)
    assert scaled["x", "x"] * tick == pytest.approx(usual["x", "x"], rel=1e-3)
    assert scaled["x", "x^2"] * tick * size == pytest.approx(usual["x", "x^2"], rel=1e-3)


def test_each_variable_may_have_its_own_unit(found, hunting):
    scaled = discover(hunting.assign(x=hunting.x * 1e6, y=hunting.y / 500))
    np.testing.assert_allclose(scaled.inclusion.probability, found.inclusion.probability, atol=0.01)


def test_exact_data_give_exact_terms():
    exact = terms(discover(sample(hunt, [[10, 5], [28, 7]], noise=0)))
    assert exact.keys() == HUNT
    assert exact["y", "x*y"] == pytest.approx(0.075, rel=1e-3)


def test_runs_are_not_joined():
    data = {"time": [0, 1, 2] * 2, "x": [8, 4, 2, 100, 50, 25], "condition": list("aaabbb")}
    assert terms(discover(pd.DataFrame(data))) == pytest.approx({("x", "x"): -np.log(2)}, rel=1e-3)


def test_cycles_that_fall_between_the_points():
    assert terms(discover(sample(hunt, [[10, 5], [28, 7]], 1.9 * TIMES))).keys() == HUNT


def test_missing_cells_replicates_and_a_late_run():
    data = pd.concat([sample(hunt, [[10, 5], [28, 7]], seed=seed) for seed in (1, 2)])
    data = data[(data.condition == "run 0") | (data.time > 1)].reset_index(drop=True)
    data.loc[2::4, "x"] = data.loc[1::4, "y"] = np.nan
    result = discover(data)
    assert terms(result).keys() == HUNT
    start = ht.simulate(result.model, [0], condition="run 1")
    assert [start["x"].item(), start["y"].item()] == pytest.approx([28, 7], rel=0.1)


def test_a_run_that_cannot_be_traced_back_waits_for_its_first_time():
    data = sample(lambda z, _: 3 - 2 * z, [[0.2], [9]], TIMES / 4, noise=0.01)
    data.loc[data.condition == "run 1", "time"] += 20
    model = discover(data).model
    late = ht.simulate(model, [20, 21], condition="run 1")["x"]
    np.testing.assert_allclose(late, [9, 1.5 + 7.5 * np.exp(-2)], rtol=0.05)
    fresh = ht.simulate(model, [1], initial={"x": late[0].item()})["x"]
    np.testing.assert_allclose(fresh, late[1], rtol=1e-4)


@pytest.mark.parametrize(("shift", "start"), [(0, 0), (1, 0), (1900, 1900)])
def test_the_model_starts_at_zero_unless_the_data_begin_far_from_it(shift, start):
    data = sample(logistic, [[50]], 2 * TIMES, noise=0.01)
    model = discover(data.assign(time=data.time + shift)).model
    assert model.start_time == start
    assert ht.simulate(model, [shift])["x"].item() == pytest.approx(50, rel=0.05)


def test_offsets_between_studies_are_not_taken_for_dynamics():
    rng = np.random.default_rng(0)
    times = np.arange(16.0)
    values = np.repeat([10, 14, 19, 25], 4) * (1 + 0.02 * rng.standard_normal(16))
    data = pd.DataFrame({"time": times, "x": values, "study": np.repeat(list("abcd"), 4)})
    assert discover(data.drop(columns="study")).dynamic
    assert not discover(data).dynamic


def test_a_limit_of_detection_is_not_taken_for_a_plateau():
    data = sample(lambda z, _: -0.6 * z, [[100]])
    below = data.x < 8
    data = pd.DataFrame({"time": data.time, "variable": "x", "value": data.x.clip(lower=8)})
    result = discover(data.assign(censoring=np.where(below, "left", "")))
    assert terms(result) == pytest.approx({("x", "x"): -0.6}, rel=0.05)


def test_pure_noise_shows_no_dynamics():
    # About 2 sets in 100 show some, so 4 or more of 12 has a chance below 1 in 10,000.
    sets = np.random.default_rng(0).normal(size=(12, 10)) + np.tile([0, 10], 6)[:, None]
    results = [discover(pd.DataFrame({"time": TIMES, "x": values})) for values in sets]
    assert sum(result.dynamic for result in results) < 4
    assert "No dynamics" in next(result for result in results if not result.dynamic).headline


def test_says_when_models_cannot_be_told_apart():
    result = discover(sample(hunt, [[10, 5]], TIMES[:5] / 2, noise=0.1))
    assert not result.decisive
    assert "cannot tell" in result.headline
    assert (np.diff(result.weights) <= 0).all() and len(result.models) == len(result.table)


def test_names_the_terms_that_a_constant_total_confounds():
    data = sample(epidemic, [[0.98, 0.02, 0], [0.8, 0.1, 0.1]], noise=0, names="SIR")
    with pytest.warns(ht.HortegaWarning, match="1, S, I and R cannot be told apart"):
        result = discover(data)
    assert terms(result).keys() == {("S", "S*I"), ("I", "S*I"), ("I", "I"), ("R", "I")}


def test_models_that_blow_up_within_the_horizon_are_not_offered():
    data = sample(lambda z, _: z**2, [[1.0]], TIMES / 10, noise=0.002)
    assert terms(discover(data, horizon=0.8)).keys() == {("x", "x^2")}
    with pytest.warns(ht.HortegaWarning, match="blow up before time 2"):
        result = discover(data)
    assert all(np.isfinite(ht.simulate(model, [2])["x"]).all() for model in result.models)


def test_a_long_chaotic_series():
    def lorenz(z, _):
        return [10 * (z[1] - z[0]), z[0] * (28 - z[2]) - z[1], z[0] * z[1] - 8 / 3 * z[2]]

    data = sample(lorenz, [[-8, 7, 27]], np.linspace(0, 20, 600), names="xyz")
    with pytest.warns(ht.HortegaWarning, match="short stretches"):
        result = terms(discover(data))
    expected = {("x", "x"): -10, ("x", "y"): 10, ("y", "x"): 28, ("y", "y"): -1}
    expected |= {("y", "x*z"): -1, ("z", "x*y"): 1, ("z", "z"): -8 / 3}
    assert result == pytest.approx(expected, rel=0.1)


def test_six_variables():
    def chain(z, _):
        flows = [0.02 * z[0] * z[1], 0.7 * z[1], 0.5 * z[2], 0.6 * z[3], 0.4 * z[4]]
        return np.r_[0, flows] - np.r_[flows, 0]

    starts = [[100, 5, 20, 0, 30, 0], [60, 20, 0, 25, 0, 10]]
    result = discover(sample(chain, starts, np.linspace(0, 8, 15), 0.01, "abcdef"))
    steps = zip("abcde", "bcdef", ["a*b", *"bcde"], strict=True)
    assert terms(result).keys() == {(x, term) for *pair, term in steps for x in pair}


class TestKnowledge:
    def test_required_and_forbidden_terms(self, hunting):
        result = discover(hunting, require={"x": ["x*x"]}, forbid={"y": ["y*x"]})
        chances = result.inclusion.set_index(["equation", "term"]).probability
        assert chances["x", "x^2"] == pytest.approx(1) and chances["y", "x*y"] == 0

    def test_signs(self):
        data = sample(logistic, [[20], [90]], 2 * TIMES)
        result = discover(data, signs={"x": {"x^2": "+"}})
        assert not result.table.equations.str.contains(
            r"(?:= -|- )[\d.e-]+\*x\^2", regex=True
        ).any()
        assert terms(result).get(("x", "x^2"), 0) >= 0

    def test_a_nonnegative_state_never_crosses_zero(self):
        data = sample(lambda z, _: [-1.0], [[10]])
        assert terms(discover(data)).keys() == {("x", "1")}
        for model in discover(data, nonnegative=["x"]).models:
            assert ht.simulate(model, np.linspace(0, 20, 41))["x"].min() > -1e-6

    def test_a_conserved_total_ties_coefficients(self):
        data = sample(epidemic, [[0.98, 0.02, 0], [1.2, 0.1, 0.1]], names="SIR")
        result = discover(data, conserved=["S + I + R"])
        assert result.table.terms[1] == 2
        run = ht.simulate(result.model, TIMES, initial={"S": 2, "I": 1, "R": 0})
        np.testing.assert_allclose(run["S"] + run["I"] + run["R"], 3, rtol=1e-9)
        assert terms(result)["R", "I"] == pytest.approx(0.5, rel=0.05)

    def test_the_remainder_of_a_known_part(self, hunting):
        result = discover(hunting, known="x' = r*x - 0.1*x*y\nr = 0.7")
        assert terms(result).keys() == {("y", "y"), ("y", "x*y")}
        assert result.model.parameters["r"] == pytest.approx(1, rel=0.03)
        assert result.inclusion.query("equation == 'x' and term == 'x'").probability.item() == 0
        assert result.refit(result.data, 1).model == result.model

    @pytest.mark.parametrize("options", [{"saturating": True}, {"terms": ["x/(K_x + x)"]}])
    def test_a_saturating_term_with_its_constant(self, options):
        data = sample(lambda z, _: -400 * z / (300 + z), [[2000], [700]], noise=0.01)
        result = discover(data, **options)
        assert terms(result) == pytest.approx({("x", "x/(K_x + x)"): -400}, rel=0.05)
        assert result.model.parameters["K_x"] == pytest.approx(300, rel=0.1)

    def test_forcing_in_time(self):
        def forced(z, t):
            return 30 * np.exp(-0.2 * t) - 0.9 * z

        data = sample(forced, [[1], [60]], 2 * TIMES, noise=0.01)
        result = discover(data, terms=["exp(-k*t)"])
        assert terms(result) == pytest.approx({("x", "x"): -0.9, ("x", "exp(-k*t)"): 30}, rel=0.1)
        assert result.model.parameters["k"] == pytest.approx(0.2, rel=0.05)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"require": {"X": ["x"]}}, "Did you mean 'x'"),
            ({"require": {"x": ["q"]}}, "no variable or constant called 'q'"),
            ({"forbid": ["x^5"]}, "no candidate term"),
            ({"require": {"x": "x"}, "forbid": ["x"]}, "also forbidden"),
            ({"signs": {"x": {"x": "up"}}}, "must be '\\+' or '-'"),
            ({"conserved": ["x*y"]}, "a sum such as"),
            ({"conserved": ["x", "y"]}, "no variable free"),
            ({"terms": ["q*x"]}, "'q' is not a measured variable"),
            ({"terms": ["log(-x)"]}, "not finite"),
            ({"known": "q' = 1\nq(0) = 1"}, "no measured variable called 'q'"),
            ({"known": "at t = 1: x = 0"}, "no events"),
            ({"degree": -1}, "degree"),
            ({"degree": 40}, "Lower the degree"),
            ({"horizon": float("nan")}, "horizon"),
        ],
    )
    def test_bad_knowledge_is_named(self, hunting, options, message):
        with pytest.raises(ht.InputError, match=message):
            discover(hunting, **options)


def test_too_few_times_are_refused():
    with pytest.raises(ht.DataError, match="x has 2"):
        discover(pd.DataFrame({"time": [0, 1, 1], "x": [1, 2, 3]}))


class TestForecasts:
    def test_a_constant_level_has_students_interval(self):
        values = np.random.default_rng(3).normal(0, 1, 12)
        data = pd.DataFrame({"time": np.arange(12), "x": values - values.mean()})
        result = discover(data, degree=1, forbid=["1", "x"])
        draws = ht.forecast(result, [5], draws=2000, seed=1).draws["x"].to_numpy()
        width = student.ppf(0.9, 11) * values.std(ddof=1) / np.sqrt(12)
        # A 10% quantile of 2,000 draws has a standard error of about 3.5% of the width.
        np.testing.assert_allclose(np.quantile(draws, [0.1, 0.9]), [-width, width], rtol=0.17)

    def test_the_average_holds_the_truth_beyond_the_data(self, found):
        times = np.linspace(0, 16, 9)
        truth = odeint(hunt, [28, 7], times)[:, 0]
        options = {"condition": "run 1", "draws": 400, "seed": 1}
        curve, seen = (
            ht.forecast(found, times, kind=kind, **options).draws["x"].to_numpy()
            for kind in ("curve", "observation")
        )
        assert (np.abs(curve.mean(axis=0) - truth) < 4.5 * curve.std(axis=0)).all()
        assert np.std(np.log(seen / curve)) == pytest.approx(0.02, rel=0.5)

    def test_a_condition_must_be_named(self, found):
        with pytest.raises(ht.InputError, match="Name one"):
            ht.forecast(found, [1])

    def test_the_predictive_density_integrates_to_one(self, found):
        grid = np.linspace(5, 45, 400)
        rows = {"time": 3.0, "variable": "x", "value": grid, "condition": "run 0"}
        density = np.exp(found.log_predictive(ht.read_data(pd.DataFrame(rows))))
        assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.01)

    @pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")
    @pytest.mark.parametrize("name", ["tumour", "influenza", "stroke"])
    def test_real_data_give_bounded_forecasts(self, suites, name):
        data = real_data(name, suites / "data")
        table = data.table
        first, last = table.time.min(), table.time.max()
        times = np.linspace(first, first + 1.5 * (last - first), 16)
        condition = (data.conditions or (None,))[0]
        draws = ht.forecast(discover(data), times, condition=condition, draws=200, seed=1).draws
        for variable, largest in table.groupby("variable").value.max().items():
            assert np.isfinite(draws[variable]).all()
            middle = np.median(draws[variable], axis=0)
            assert middle.min() > -0.05 * largest and middle.max() < 5 * largest


def test_plots(found):
    assert len(found.plot().axes) == 2
    assert found.plot_inclusion().axes[0].get_xlabel() == "term"


@given(st.floats(-1e3, 1e3), st.sampled_from(list(KNEES)))
def test_the_noise_scale_has_the_stated_slope(value, knee):
    step = 1e-5 * np.hypot(value, knee)
    slope = (flatten(value + step, knee) - flatten(value - step, knee)) / (2 * step)
    assert flatness(value, knee) == pytest.approx(slope, rel=1e-6)
