"""What Hortega 0.1.0 (commit 05bf1f8) saved still opens whole, and forecasts as it did.

That version wrote every file beside this one. To keep them small, each fit was cut to 4 x 20
draws before it was saved, and all figures but one were deleted from the folder.
"""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.inference.refitting import refit

HERE = Path(__file__).parent
SUMMARY = ["mean", "sd", "median", "lower", "upper", "failed"]


@pytest.fixture(scope="module")
def fit():
    return ht.load(HERE / "fit.nc")


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(HERE / "results.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "results"


def assert_whole(fit):
    expected = pd.read_csv(HERE / "parameters.csv", index_col="parameter")
    pd.testing.assert_frame_equal(fit.table[expected.columns], expected, rtol=1e-8)
    assert (fit.seed, fit.draws.shape, fit.solves) == (1, (4, 20, 8), 110_256)
    assert fit.assumed == ("s ~ loguniform(1e-05, 10)", "k_sd_mouse ~ halfnormal(1)")
    assert (fit.model.name, fit.model.differing) == ("decay", ("k",))
    assert "k_sd_mouse" in fit.model.priors and "k_sd_mouse" not in fit.original.priors
    data = fit.data
    assert (len(data), data.conditions, data.labels) == (16, ("control", "drug"), ("mouse",))
    assert data.units == {"time": "days", "x": "ng/ml"}
    assert data.table.query("censoring == 'left'")["value"].tolist() == [1, 1, 1]


def test_a_fit_opens_whole_and_can_be_saved_again(fit, tmp_path):
    assert_whole(fit)
    fit.save(tmp_path / "again.nc")
    assert_whole(ht.load(tmp_path / "again.nc"))


def test_its_likelihood_is_the_one_that_was_saved(fit):
    import xarray as xr

    saved = xr.load_dataset(HERE / "fit.nc", group="log_likelihood", engine="h5netcdf")["value"]
    np.testing.assert_allclose(fit.pointwise(), saved, atol=1e-3)


def test_its_forecasts_are_the_same_for_a_seed(fit):
    saved = pd.read_csv(HERE / "forecasts.csv", keep_default_na=False)
    for (kind, condition, mouse), expected in saved.groupby(["kind", "condition", "mouse"]):
        group = {"mouse": mouse} if mouse else None
        found = ht.forecast(fit, [3, 9], kind, condition=condition, group=group, seed=7).table
        np.testing.assert_allclose(found[SUMMARY], expected[SUMMARY], rtol=1e-4)


def test_a_fit_that_took_reused_numbers_for_one_mouse_keeps_that_model(tmp_path):
    import h5py

    rows = pd.MultiIndex.from_product([["a", "b"], [1, 2, 3], [1, 2, 3]])
    data = rows.to_frame(index=False, name=["condition", "mouse", "time"])
    data["x"] = np.exp(np.random.default_rng(0).normal(-0.3 * data["time"], 0.1))
    text = "x' = -k*x; x(0) = 1; k ~ lognormal(1, 1); k differs by condition; k varies by mouse\n"
    fit = ht.calibrate(ht.parse_model(text + "mouse is across condition"), data, ess=200, seed=1)
    fit.save(file := tmp_path / "old.nc")
    with h5py.File(file, "r+") as stored:
        stored.attrs["hortega_format"] = 1
        stored.attrs["problem"] = stored.attrs["problem"].replace('"design": true, ', "")
        for key in ("model", "original_model"):
            stored.attrs[key] = stored.attrs[key].replace("mouse is across condition", "")
    old = ht.load(file)
    for found in (old, refit(old, old.model, old.data, 1, 1, old)):
        assert found.problem.space.names == fit.problem.space.names


def test_a_folders_files_open_and_its_fit_gives_its_forecasts(folder):
    fit = ht.load(folder / "fit.nc")
    assert ht.read_model(folder / "model.ode") == fit.original
    assert ht.read_data(folder / "observations.csv").to_csv() == fit.data.to_csv()
    for kind, expected in pd.read_csv(folder / "forecast.csv").groupby("kind"):
        found = ht.forecast(fit, expected["time"], kind, seed=3).table
        np.testing.assert_allclose(found[SUMMARY], expected[SUMMARY], rtol=1e-4, atol=1e-9)


def test_a_folder_is_written_again_without_harm_to_the_users_files(folder):
    (folder / "forecast.csv").write_text("edited")
    before = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    with pytest.warns(ht.HortegaWarning, match="is yours, and was kept"):
        again = ht.run(folder / "observations.csv", folder / "model.ode", folder, ess=200, seed=4)
    assert again.ok and again.report == folder / "report.html"
    kept = {file.name for file, content in before.items() if file.read_bytes() == content}
    assert kept >= {"forecast.csv", "observations.csv", "model.ode"}
    assert kept.isdisjoint({"report.html", "fit.nc", "parameters.csv"})
    assert len(pd.read_csv(folder / "forecast-2.csv")) == len(again.table)
    assert ht.load(folder / "fit.nc").seed == 4
