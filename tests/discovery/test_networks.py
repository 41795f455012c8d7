import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hortega as ht

pytestmark = pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")

HALVING = "x[t+1] ~ normal(0.5*x, 2)\nx(0) = 8"
COUPLED = """
x[t+1] ~ normal(b + w*(x - y), s)
y[t+1] ~ normal(drive, 1)
drive = 0.8*y + 0.3
b = 1
w = 0.6
s = 0.5
x(0) = 0
y(0) = 4
"""
SPARSE = pd.DataFrame(
    {
        "time": [0, 2, 3, 6, 9, 13, 20] * 2,
        "study": np.repeat(["a", "b"], 7),
        "x": [1, 9, 12, 22, 27, 31, 36, 1, 7, 14, 19, 29, 34, 33],
    }
)


def test_variance_accumulates_from_a_known_start():
    moments = ht.dbn(ht.parse_model(HALVING)).moments([0, 1, 2, 60]).loc["x"]
    np.testing.assert_allclose(moments["variance"], [0, 4, 5, 16 / 3])
    np.testing.assert_allclose(moments["mean"], [8, 4, 2, 0], atol=1e-12)


@pytest.mark.parametrize("text", [HALVING, COUPLED])
def test_forecasts_have_the_exact_moments(text):
    network, draws = ht.dbn(ht.parse_model(text)), 20_000
    table, exact = ht.forecast(network, [1, 2, 30], draws=draws).table, network.moments([1, 2, 30])
    np.testing.assert_allclose(table["sd"] ** 2, exact["variance"], rtol=5 * np.sqrt(2 / draws))
    errors = (table["mean"].to_numpy() - exact["mean"]) / np.sqrt(exact["variance"] / draws)
    assert np.abs(errors).max() < 5


def test_parents_weights_and_conditionals_are_read_from_any_model():
    network = ht.dbn(ht.parse_model(COUPLED))
    assert network.parents == {"x": ("x", "y"), "y": ("y",)}
    np.testing.assert_allclose(network.weights[["1", "x", "y"]], [[1, 0.6, -0.6], [0.3, 0, 0.8]])
    assert network.conditionals["x"] == "x[t+1] ~ normal(1 + 0.6*x - 0.6*y, 0.5)"
    labels = {text.get_text() for text in network.plot().axes[0].texts}
    assert {"x", "y", "0.6", "−0.6", "0.8"} <= labels


def test_a_nonlinear_network_is_not_taken_for_a_linear_one():
    network = ht.dbn(ht.parse_model("x[t+1] ~ normal(0, 1)\ny[t+1] = x^2\nx(0) = 0\ny(0) = 0"))
    np.testing.assert_allclose(network.moments([2]).loc["y"].iloc[0], [1, 2], rtol=0.15)


def test_an_observe_line_gives_the_measurement_noise_and_the_density():
    network = ht.dbn(ht.parse_model(HALVING + "\nobserve x ~ normal(x, 3)"), seed=1)
    draws = ht.forecast(network, [2], kind="observation", draws=20_000).draws["x"]
    assert float(draws.var()) == pytest.approx(14, rel=0.05)
    data = ht.read_data(pd.DataFrame({"time": [1, 2, 2], "x": [5, 0, "<1"]}))
    expected = [
        *stats.norm.logpdf([5, 0], [4, 2], np.sqrt([13, 14])),
        stats.norm.logcdf(1, 2, np.sqrt(14)),
    ]
    np.testing.assert_allclose(network.log_predictive(data), expected, atol=0.06)


def test_the_papers_band_is_the_latest_error():
    model = ht.parse_model("x[t+1] = 0.5*x\nx(0) = 8")
    data = pd.DataFrame({"time": [0, 1, 1, 3], "x": [8, 5, 7, 4]})
    network = ht.dbn(model, data, variance="error")
    np.testing.assert_allclose(network.moments(range(6))["variance"], [0, 4, 4, 9, 9, 9])
    np.testing.assert_allclose(ht.forecast(network, [2, 5]).table["sd"], [2, 3], rtol=0.06)


def test_missing_process_noise_is_matched_to_the_errors():
    model = ht.parse_model("x[t+1] = 0.5*x\nx(0) = 8")
    network = ht.dbn(model, pd.DataFrame({"time": [1, 2], "x": [7, -1]}))
    assert network.moments([1, 2])["variance"].mean() == pytest.approx(9, rel=0.15)


def test_a_network_is_learned_from_a_long_series():
    run = ht.simulate(ht.parse_model(COUPLED), np.arange(3000), seed=1)
    network = ht.dbn(pd.DataFrame({"time": range(3000), "x": run["x"], "y": run["y"]}), seed=1)
    assert network.parents == {"x": ("x", "y"), "y": ("y",)}
    np.testing.assert_allclose(network.weights, [[1, 0.6, -0.6], [0.3, 0, 0.8]], atol=0.12)
    np.testing.assert_allclose(
        [network.model.parameters[f"sd_{v}"] for v in "xy"], [0.5, 1], rtol=0.07
    )


def test_sparse_data_go_through_many_proxy_sets_in_any_unit():
    network = ht.dbn(SPARSE, seed=1)
    assert network.coefficients.shape == (200, 1, 2)
    assert "proxy" in network.warnings[0]
    table = ht.forecast(network, [20], kind="observation", seed=1).table
    assert table["lower"][0] < 33 < 36 < table["upper"][0] < 60
    scaled = ht.dbn(SPARSE.assign(x=SPARSE["x"] * 1e-9), seed=1)
    np.testing.assert_allclose(scaled.coefficients, network.coefficients * [1e-9, 1], rtol=1e-6)
    copy = pickle.loads(pickle.dumps(network))
    np.testing.assert_array_equal(
        copy.log_predictive(network.data), network.log_predictive(network.data)
    )


def test_versions_that_grow_without_bound_are_left_out_only_when_asked_and_are_counted():
    data = pd.DataFrame({"time": [0, 3, 6, 9], "x": [1, 4, 7, 10]})
    every, some = (ht.dbn(data, bounded=choice, seed=1) for choice in (False, True))
    constant, weight = every.coefficients[:, 0].T
    rest = constant / (1 - weight)
    keep = np.abs(rest + (1 - rest) * weight**90) <= 100
    np.testing.assert_array_equal(some.coefficients, every.coefficients[keep])
    assert some.warnings[-1].startswith(f"{np.sum(~keep)} of 200 versions grow")


def test_a_fold_learns_everything_again():
    network = ht.dbn(SPARSE, proxies=20, proxy_degree=2, omit_times=3, seed=1)
    part = network.data.without(studies="a")
    alone = ht.dbn(part, proxies=20, proxy_degree=2, omit_times=3, seed=7)
    np.testing.assert_array_equal(network.refit(part, 7).coefficients, alone.coefficients)
    rigid = ht.dbn(ht.parse_model("x[t+1] ~ normal(x, 0.1)\nx(0) = 1"), SPARSE, seed=1)
    ranked = ht.compare({"rigid": rigid, "learned": network}, method="study", seed=1, workers=1)
    assert list(ranked.table.index) == ["learned", "rigid"]


def test_a_regression_on_proxy_values_starts_from_the_data_and_is_not_scored():
    network = ht.dbn(ht.ensemble_sindy(ht.proxy_data(SPARSE, seed=1), 1, discrete=True), SPARSE)
    assert network.moments([0])["mean"].item() == 1
    with pytest.raises(ht.InputError, match="cannot be repeated"):
        network.refit(network.data, 1)


def test_each_condition_keeps_its_start_and_an_intervention_acts():
    runs = [100 * 0.9 ** np.arange(8), 10 * 0.9 ** np.arange(8)]
    network = ht.dbn(ht.sindy(runs, 1, times=1, names="x", discrete=True))
    found = ht.forecast(network, [1, 3], condition="run 2", intervention="at t = 2: x = x/2")
    np.testing.assert_allclose(found.table["mean"], [9, 10 * 0.9**3 / 2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ht.dbn(ht.parse_model("x' = -x\nx(0) = 1")), "discrete time"),
        (lambda: ht.dbn(ht.sindy(SPARSE)), "discrete=True"),
        (lambda: ht.dbn(ht.parse_model(HALVING), variance="error"), "needs the data"),
        (lambda: ht.dbn(SPARSE, proxy=3), "Did you mean"),
        (lambda: ht.dbn(SPARSE.assign(time=SPARSE["time"] / 100)), "another unit"),
        (lambda: ht.forecast(ht.dbn(ht.parse_model(HALVING)), [1], "observation"), "observe line"),
        (lambda: ht.forecast(ht.dbn(ht.parse_model(HALVING)), [-1]), "starts at time 0"),
        (lambda: ht.forecast(ht.dbn(SPARSE), [1], condition="treated"), "no condition"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, message):
    with pytest.raises(ht.InputError, match=message):
        make()


def test_an_intervention_names_the_weights_as_the_typical_version_does():
    run = ht.simulate(ht.parse_model(COUPLED), np.arange(60), seed=1)
    data = pd.DataFrame({"time": range(60), "x": run["x"], "y": run["y"]})
    network = ht.dbn(data, degree=2, seed=1)
    assert network.coefficients.any(axis=0).sum() > np.count_nonzero(network.weights)
    values = dict.fromkeys(network.transitions.versions, 0.0) | dict(network.model.parameters)
    text = "; ".join(f"{name} = {x if name[:2] != 'sd' else 0}" for name, x in values.items())
    found = ht.forecast(network, [3], intervention=text, draws=5).table["mean"]
    alone = ht.dbn(network.model.with_values({"sd_x": 0, "sd_y": 0})).moments([3])["mean"]
    np.testing.assert_allclose(found, alone)


def test_the_papers_band_widens_under_an_uncertain_intervention():
    data = pd.DataFrame({"time": [1, 3], "x": [5, 2]})
    network = ht.dbn(ht.parse_model("x[t+1] = 0.5*x\nx(0) = 8"), data, variance="error")
    table = ht.forecast(network, 3, intervention="d ~ normal(0, 4); at t = 2: x = x + d").table
    assert table["sd"].item() == pytest.approx(np.sqrt(1 + 2**2), rel=0.06)


def test_lines_that_a_network_has_no_data_for_do_not_stop_its_forecast():
    text = "x[t+1] = k*x; x(0) = 8; k = 0.5; k varies by study; observe y ~ normal(2*x, 1)"
    network = ht.dbn(ht.parse_model(text), {"time": [1, 2], "x": [5, 3]}, variance="error")
    assert ht.forecast(network, 2).table["mean"].item() == pytest.approx(2, abs=0.1)
    new, same = (
        ht.forecast(network, 2, k, variables="x", seed=1) for k in ("new_study", "observation")
    )
    np.testing.assert_array_equal(new.paths["x"], same.paths["x"])
