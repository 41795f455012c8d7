"""Starting from an earlier fit, continuing one, cancelling one, and watching one."""

import threading
from contextlib import nullcontext

import numpy as np
import pytest

import hortega as ht
from hortega.core.errors import quietly
from hortega.core.progress import watching

LINE = "x = a + b*t; a ~ normal(0, 10); b ~ normal(0, 10); observe x ~ normal(x, 0.5)\n"
POOLED, GROUPED = LINE + "g is ignored", LINE + "a varies by g; a_sd_g = 2"
TIMES, GROUPS = np.tile([0.0, 1, 2, 3], 8), np.repeat(np.arange(8), 4)
VALUES = 1 + 2 * TIMES + np.random.default_rng(0).normal(size=32) / 2
each_model = pytest.mark.parametrize("text", [POOLED, GROUPED], ids=["plain", "grouped"])


@pytest.fixture(scope="module")
def data(table):
    return table(TIMES, VALUES, g=[f"g{i}" for i in GROUPS])


def exact(text):
    """The mean and sd of a and of b."""
    design = np.column_stack([TIMES**0, TIMES, np.eye(8)[GROUPS] * (text == GROUPED)])
    covariance = np.linalg.inv(np.diag(np.repeat([0.01, 0.25], [2, 8])) + design.T @ design / 0.25)
    means = covariance @ design.T @ VALUES / 0.25
    return zip("ab", means, np.diag(covariance) ** 0.5, strict=False)


@each_model
def test_a_start_from_other_data_and_another_model_leaves_no_trace(fitted, agrees, data, text):
    other = data[:12].assign(value=VALUES[:12] + 3)
    earlier = fitted(GROUPED.replace("+ b*t", "+ 2*t").replace("b ~ normal(0, 10);", ""), other)
    fit = fitted(text, data, start=earlier)
    for name, mean, sd in exact(text):
        agrees(fit, name, mean, sd)


def test_a_start_keeps_both_answers_and_weighs_them_afresh(fitted, table):
    text = "x = k^2; k ~ normal({}, 2); observe x ~ normal(x, 0.01)"
    fit = fitted(
        text.format(2), table([0], [1.0]), start=fitted(text.format(-2), table([0], [1.0]))
    )
    assert float((fit.posterior["k"] > 0).mean()) == pytest.approx(1 / (1 + np.exp(-1)), abs=0.05)


@each_model
def test_a_saved_fit_that_ran_out_is_continued(fitted, agrees, data, text, tmp_path):
    with quietly():
        fit = ht.calibrate(ht.parse_model(text), data, effort=1e-4, seed=1, rtol=1e-7)
    assert not fit.converged
    fit.save(tmp_path / "fit.nc")
    again = fitted(ht.load(tmp_path / "fit.nc"), None)
    assert again.solves > fit.solves and again.settings["rtol"] == 1e-7
    for name, mean, sd in exact(text):
        agrees(again, name, mean, sd)
    assert ht.calibrate(again) is again


def test_continuing_costs_about_as_much_as_starting_where_spreads_vanish(fitted, data):
    with quietly():
        short = ht.calibrate(ht.parse_model(LINE), data, effort=1e-4, seed=1)
    assert not short.converged
    assert fitted(short, None).solves < 10 * fitted(LINE, data).solves


@each_model
def test_continuing_adds_to_the_draws_that_there_are(fitted, data, text):
    fit = fitted(text, data)
    longer = fitted(fit, None, ess=int(1.3 * fit.diagnosis.ess.min()))
    assert np.isin(longer.draws[:, 0, 0], fit.draws[..., 0]).all()


@pytest.mark.parametrize("options", [{"workers": 1}, {"workers": 2}, {"method": "dram"}])
def test_another_thread_can_cancel(data, options):
    cancel, begun = threading.Event(), threading.Event()

    def watch(task, total):
        return nullcontext(lambda amount: begun.set())

    thread = threading.Thread(target=lambda: begun.wait(60) and cancel.set())
    thread.start()
    with watching(watch), pytest.raises(ht.CancelledError):
        ht.calibrate(ht.parse_model(GROUPED), data, ess=10**6, cancel=cancel, **options)
    thread.join()
    assert ht.calibrate(ht.parse_model(LINE), data, seed=1).converged


def test_progress_reaches_its_total(fitted, data):
    amounts = []
    with watching(lambda task, total: nullcontext(lambda amount: amounts.append(amount / total))):
        fitted(GROUPED, data)
    assert 0 < amounts[0] < 0.1
    assert sum(amounts) == pytest.approx(1, abs=0.2)


def test_what_cannot_be_started_from_is_refused(fitted, data):
    fit, model = fitted(LINE, data), ht.parse_model(LINE)
    for given, options, message in [
        ((fit, data), {}, "start="),
        ((model, data), {"start": "fit.nc"}, "must be a fit"),
        ((model, data), {"start": fit, "method": "dram"}, "default method"),
        (
            (ht.parse_model("x = c; c = 1; observe x ~ normal(x, 1)"), data),
            {"start": fit},
            "common",
        ),
        ((model, data), {"cancel": True}, "Event"),
    ]:
        with pytest.raises(ht.InputError, match=message):
            ht.calibrate(*given, **options)
