"""Posteriors that are thin and curved under priors of many decades, against exact draws."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.inference.density import density_of
from hortega.likelihood.preparation import prepare
from hortega.sampling import tuning
from hortega.sampling.plain.multistart import optima
from hortega.sampling.scheduler import Scheduler

SD = 0.01
MODEL = f"""
u = a*b + c; v = d/(1 + e) + f
observe u ~ lognormal(u, {SD}); observe v ~ lognormal(v, {SD})
""" + "\n".join(f"{name} ~ loguniform(0.001, 100)" for name in "abcdef")
DATA = pd.DataFrame({"time": [1.0], "u": [2.0], "v": [0.5]})


def exact(rng):
    """Prior draws, weighed by a wider likelihood: that changes each marginal by under 0.2%."""
    a, b, c = logs = rng.uniform(np.log(0.001), np.log(100), (3, 4_000_000))
    sums = np.exp(a + b) + np.exp(c), np.exp(a) / (1 + np.exp(b)) + np.exp(c)
    return [
        row[np.abs(np.log(total / value)) < 3**0.5 * 2 * SD]
        for total, value in zip(sums, (2.0, 0.5), strict=True)
        for row in logs
    ]


def test_two_bent_ridges_are_covered_to_their_ends():
    fit = ht.calibrate(ht.parse_model(MODEL), DATA, seed=1)
    assert fit.converged
    for name, truth in zip("abcdef", exact(np.random.default_rng(0)), strict=True):
        draws = np.log(fit.posterior[name].to_numpy())
        # The upper quantiles of c and f lie within the ridge's width, where `exact` is not.
        for share in (0.02, 0.1, 0.3) if name in "cf" else (0.02, 0.1, 0.5, 0.9, 0.98):
            error = (share * (1 - share) * (1 / 1000 + 1 / len(truth))) ** 0.5
            assert np.mean(draws < np.quantile(truth, share)) == pytest.approx(share, abs=5 * error)


def test_a_warm_up_that_never_settled_is_not_called_converged(monkeypatch):
    monkeypatch.setattr(tuning, "POOR_ACCEPTANCE", 1.0)
    monkeypatch.setattr("hortega.sampling.plain.learning._changed", lambda before, after: True)
    model = ht.parse_model("u = a; a ~ normal(0, 1); observe u ~ normal(u, 1)")
    with pytest.warns(ht.HortegaWarning, match="still finding new parts"):
        assert not ht.calibrate(model, DATA[["time", "u"]], seed=1, effort=0.05).converged


def test_a_learnt_density_gives_the_same_draws_on_any_workers(monkeypatch):
    monkeypatch.setattr(tuning, "POOR_ACCEPTANCE", 1.0)
    model = ht.parse_model(
        "u = a + b; a ~ normal(0, 1); b ~ normal(0, 1); observe u ~ normal(u, 1)"
    )
    one, two = (ht.calibrate(model, DATA[["time", "u"]], seed=1, workers=n) for n in (1, 2))
    np.testing.assert_array_equal(one.draws, two.draws)
    assert one.sample().mean(axis=0) == pytest.approx([2 / 3, 2 / 3], abs=0.1)


def test_hops_put_together_an_optimum_that_no_start_reaches():
    names = "abcdefgh"
    # Each value has a right basin among many, so blind starts find only some of the eight.
    lines = (
        f"y{x} = log({x})^2/8 + 3 - 3*cos(2*log({x})); observe y{x} ~ normal(y{x}, 0.1)\n"
        f"{x} = 500; {x} ~ loguniform(0.001, 1000)"
        for x in names
    )
    data = pd.DataFrame({"time": [1.0]} | {f"y{x}": [-0.3] for x in names})
    density = density_of(prepare(ht.parse_model("\n".join(lines)), data))

    def right(generations):
        scheduler = Scheduler(np.random.SeedSequence(1), 1, 1000.0, lambda share: None)
        with patch.object(tuning, "GENERATIONS", generations), np.errstate(all="ignore"):
            return np.sum(np.abs(np.log(optima(density, scheduler)[:, 0])) < 0.1)

    assert right(0) < 8
    assert right(60) == 8
