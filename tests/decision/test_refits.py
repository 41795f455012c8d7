"""A fold is fitted in the way that the whole was."""

import pandas as pd
import pytest

import hortega as ht
from hortega.inference import refitting

pytestmark = pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")

MODEL = "x' = -k*x; x(0) = 10; k ~ lognormal(0.3, 1)"
# The last value alone fixes the rate, so reweighting cannot leave it out.
DATA = pd.DataFrame({"time": [0.001, 0.002, 0.003, 0.004, 5], "x": [10.1, 9.9, 10, 10.05, 2.2]})
CASES = {
    "default": (f"{MODEL}; observe x ~ normal(x, 0.1)", {"effort": 0.5}),
    "dram": (MODEL, {"steps": 2000, "chains": 2, "proposal": {"k": 0.05}, "variance": 0.01}),
}


@pytest.fixture
def refits(monkeypatch):
    made = []

    def calibrate(*given, **settings):
        made.append(ht.calibrate(*given, **settings))
        return made[-1]

    monkeypatch.setattr(refitting, "calibrate", calibrate)
    return made


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("method", CASES)
def test_compare_and_influence_keep_every_setting(method, loaded, refits, tmp_path):
    text, options = CASES[method]
    fit = ht.calibrate(
        ht.parse_model(text), DATA, method=method, rtol=1e-10, ess=300, seed=1, workers=1, **options
    )
    if loaded:
        fit.save(tmp_path / "fit.nc")
        fit = ht.load(tmp_path / "fit.nc")
    ht.compare({"fit": fit}, last=1, seed=1, workers=1)
    ht.influence(fit, refits=1, seed=1, workers=1)
    assert [len(again.data) for again in refits] == [4, 4]
    kept = {key: x for key, x in fit.settings.items() if key not in ("accepted", "variance")}
    for again in refits:
        assert again.problem.rtol == 1e-10
        assert kept.items() <= again.settings.items()
        assert again.model.observations == fit.model.observations


def test_the_proposal_of_a_group_that_is_left_out_goes_with_it(refits):
    model = ht.parse_model(CASES["default"][0] + "; k varies by study; k_sd_study = 0.1")
    data = pd.concat([DATA.assign(study=name) for name in "ABC"])
    options = {"steps": 500, "chains": 1, "proposal": {"k_by_study[A]": 0.01}}
    fit = ht.calibrate(model, data, method="metropolis", seed=1, workers=1, **options)
    ht.compare({"fit": fit}, "study", seed=1, workers=1)
    assert [len(again.settings["proposal"]) for again in refits] == [0, 1, 1]
