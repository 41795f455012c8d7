"""What a fit says of itself, and what becomes of it."""

from functools import partial

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.signal import lfilter

import hortega as ht
from hortega.sampling import tuning
from hortega.sampling.diagnostics import diagnose, tail_ess

TIMES = np.tile([0.0, 1.0, 2.0, 4.0], 3)
VALUES = 10 * np.exp(-0.5 * TIMES + 0.1 * np.random.default_rng(0).normal(size=12) * (TIMES > 0))
DECAY = "x' = -k*x\nx(0) = 10\nk ~ lognormal(1, 1)\nobserve x ~ normal(x, s)\n"


@pytest.fixture(scope="module")
def fit(fitted, table):
    labels = {"study": np.repeat(["a/b", "=1+1", "μ"], 4), "condition": ["0", "5 mg/kg"] * 6}
    data = table(TIMES, VALUES, **labels, censoring=[""] * 11 + ["left"], sd=[np.nan, 0.1] * 6)
    return fitted(
        DECAY + "k differs by condition\nk varies by study\ns ~ halfnormal(1)", data, ess=400
    )


@given(st.integers(2, 5), st.integers(20, 900), st.floats(-0.5, 0.995), st.integers(1, 3))
def test_diagnostics_equal_those_of_arviz(chains, length, memory, decimals):
    noise = np.random.default_rng(length).normal(size=(chains, length))
    draws = lfilter([1], [1, -memory], noise).round(decimals)
    found = diagnose(draws[..., None])
    assert found.r_hat[0] == pytest.approx(array_stats.rhat(draws), rel=1e-9)
    assert found.ess[0] == pytest.approx(array_stats.ess(draws, method="bulk"), rel=1e-9)
    assume(np.quantile(draws, 0.95) < draws.max())
    expected = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    assert tail_ess(draws) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("places", [[1, 1, 1, 1], [1, 2, 3, 4]])
def test_chains_that_never_move_have_not_converged(places):
    found = diagnose(np.repeat(np.array(places, dtype=float), 1000).reshape(4, 1000, 1))
    assert not found.meets(1)
    assert found.ess[0] < 10


def test_arviz_finds_the_promised_convergence_in_the_posterior(fit):
    for draws in fit.posterior.values():
        draws = draws.transpose(..., "chain", "draw").to_numpy()
        assert array_stats.rhat(draws).max() < 1.01
        assert array_stats.ess(draws).min() >= 400


def test_a_run_that_is_cut_short_says_so(table):
    with pytest.warns(ht.HortegaWarning, match="not converged"):
        fit = ht.calibrate(ht.parse_model(DECAY), table(TIMES, VALUES), effort=1e-4, seed=1)
    assert not fit.converged
    assert "NOT CONVERGED" in repr(fit)
    with pytest.warns(ht.HortegaWarning, match="contraction and shift mean little"):
        ht.identify(fit, profiles=False)


def test_failed_solves_are_counted_and_explained(table):
    text = "x' = k*x^2\nx(0) = 1\nk ~ uniform(0, 1)\nobserve x ~ normal(x, 100)"
    with pytest.warns(ht.HortegaWarning, match=r"solves failed.*For example: k = 0\.[5-9].*t = "):
        fit = ht.calibrate(ht.parse_model(text), table([2.0], [3.0]), seed=1)
    assert 0 < fit.failures < fit.solves
    assert fit.posterior["k"].max() < 0.5
    with pytest.raises(ht.AnalysisError, match=r"nominal values.*t = "):
        ht.calibrate(ht.parse_model(text.replace("0, 1)", "1, 2)")), table([2.0], [3.0]))


@pytest.mark.parametrize("text", [DECAY, DECAY + "k varies by study"], ids=["plain", "grouped"])
def test_draws_depend_on_the_seed_and_not_on_the_workers(fitted, table, monkeypatch, text):
    monkeypatch.setattr(tuning, "THREAD_JOB", 0.0)
    monkeypatch.setattr(tuning, "CLUSTER_JOB", 0.0)
    distributed = pytest.importorskip("dask.distributed")
    data, fitted = table(TIMES, VALUES, study=np.repeat(list("abc"), 4)), partial(fitted, ess=5000)
    alone = fitted(text, data).draws
    assert len(np.unique(alone[:, -1, 0])) == len(alone)
    assert not np.array_equal(fitted(text, data, seed=2).draws[:, :9], alone[:, :9])
    assert np.array_equal(fitted(text, data, workers=2).draws, alone)
    options = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.Client(**options) as client:
        assert np.array_equal(fitted(text, data, workers=client).draws, alone)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ess": 0}, "ess"),
        ({"ess": 10**9}, "ess"),
        ({"method": "nuts"}, "dram"),
        ({"steps": 5}, "steps"),
        ({"effort": -1}, "effort"),
    ],
)
def test_bad_options_are_refused(table, options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.calibrate(ht.parse_model(DECAY), table(TIMES, VALUES), **options)


def test_a_saved_fit_comes_back_whole(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    again = ht.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(again.posterior, fit.posterior)
    pd.testing.assert_frame_equal(again.problem.given.table, fit.problem.given.table)
    assert repr(again) == repr(fit)
    assert (again.model, again.original) == (fit.model, fit.original)
    assert (again.seed, again.settings) == (fit.seed, fit.settings)
    assert np.array_equal(again.pointwise(), fit.pointwise())
    with pytest.raises(ht.InputError, match="exists"):
        fit.save(tmp_path / "fit.nc")


def test_a_saved_fit_has_the_layout_of_arviz(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        assert tree["posterior"]["k[5 mg%2Fkg]"].dims == ("chain", "draw")
        assert np.array_equal(tree["log_likelihood"]["value"], fit.pointwise())
        assert tree.attrs["model"] == str(fit.model)


def test_other_files_are_refused_by_name(fit, tmp_path):
    fit.save(newer := tmp_path / "newer.nc")
    (tmp_path / "cut.nc").write_bytes(newer.read_bytes()[:5000])
    (tmp_path / "text.nc").write_text("time,x\n")
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    with h5py.File(newer, "r+") as file:
        file.attrs["hortega_format"] = 99
    causes = {"cut": "damaged", "text": "not a saved", "foreign": "not a fit", "newer": "Upgrade"}
    for name, cause in (causes | {"absent": "no such file"}).items():
        with pytest.raises(ht.InputError, match=f"{name}.nc.*{cause}"):
            ht.load(tmp_path / f"{name}.nc")
