import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.learning.sindy import ensemble
from hortega.learning.sindy.regression import Regression

pytestmark = pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")


def autoregression(count, seed=0):
    rng, values = np.random.default_rng(seed), np.zeros((count, 2))
    for step in range(1, count):
        values[step] = [[0.7, 0], [0.5, -0.4]] @ values[step - 1] + rng.standard_normal(2)
    return pd.DataFrame({"time": range(count), "x": values[:, 0], "y": values[:, 1]})


def test_no_subset_of_the_library_is_fitted_twice(monkeypatch):
    fitted, fit = [], Regression.fit_subsets

    def counting(self, offered):
        fitted.extend(map(tuple, offered[offered.sum(axis=1) == 4]))
        return fit(self, offered)

    monkeypatch.setattr(Regression, "fit_subsets", counting)
    found = ht.ensemble_sindy(
        autoregression(200), discrete=True, method="library", subset=4, seed=1
    )
    assert len(fitted) == len(set(fitted)) == 15
    assert not found.coefficients[~np.repeat(found.offered[:, None], 2, axis=1)].any()


def test_a_library_ensemble_keeps_a_true_term_whenever_it_is_offered():
    found = ht.ensemble_sindy(autoregression(1000), discrete=True, method="library", seed=2)
    true = found.inclusion.loc[[("x", "x"), ("y", "x"), ("y", "y")]]
    assert (true["share_if_offered"] == 1).all()
    np.testing.assert_allclose(true["share"], 5 / 6, atol=5 * np.sqrt(5 / 36 / 1000))
    assert found.table["members"].sum() == 1000
    assert found.table["frequency"].is_monotonic_decreasing
    np.testing.assert_allclose(
        found.distinct[0].coefficients, found.consensus.coefficients, atol=1e-9
    )
    assert found.models[0].equations == found.model.equations


def test_bagging_spreads_the_coefficients_as_their_standard_errors():
    data = autoregression(2000)
    found = ht.ensemble_sindy(data, 1, discrete=True, threshold=0, seed=3)
    columns = found.consensus.regression.columns
    errors = np.sqrt(np.linalg.inv(columns.T @ columns).diagonal())
    np.testing.assert_allclose(found.inclusion["sd"], np.tile(errors, 2), rtol=0.2)


@pytest.mark.parametrize("method", ensemble.METHODS)
def test_the_members_do_not_depend_on_the_workers(method, monkeypatch):
    monkeypatch.setattr(ensemble, "JOB_CELLS", 1000)
    one, two = (
        ht.ensemble_sindy(
            autoregression(40), discrete=True, method=method, members=30, seed=4, workers=n
        )
        for n in (1, 2)
    )
    np.testing.assert_array_equal(one.coefficients, two.coefficients)


def test_resamples_with_fewer_distinct_rows_than_terms_stay_finite():
    found = ht.ensemble_sindy(autoregression(8), discrete=True, threshold=0.05, seed=5)
    assert np.abs(found.coefficients).max() < 1e6


def test_proxy_values_are_the_curve_plus_the_stated_noise():
    times = np.array([0, 300, 700, 1500, 4000])
    data = pd.DataFrame({"time": times, "x": 3 + times - 1e-4 * times**2})
    curve = ht.proxy_data(data, noise=0).mean()["x"]
    np.testing.assert_allclose(curve, 3 + np.arange(4001) - 1e-4 * np.arange(4001) ** 2, atol=1e-6)
    noise = ht.proxy_data(data, 2, noise=0.3, seed=1).mean()["x"] - curve
    assert noise.std() == pytest.approx(0.3 * curve.std(), rel=5 / np.sqrt(8000))


def test_a_polynomial_that_misses_the_data_is_reported():
    data = pd.DataFrame({"time": range(40), "x": np.sin(np.arange(40))})
    with pytest.warns(ht.HortegaWarning, match="misses most of the variation in x"):
        ht.proxy_data(data)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "boost"},
        {"members": 0},
        {"members": 10**9},
        {"subset": 2},
        {"method": "library", "subset": 7},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ht.InputError):
        ht.ensemble_sindy(autoregression(20), **options)


def test_results_show_themselves():
    found = ht.ensemble_sindy(autoregression(100), discrete=True, members=50, seed=1)
    assert "x[t+1] = " in repr(found)
    assert len(found.plot().axes) == len(found.consensus.plot().axes) == 2
