"""Equations that were fitted to slopes or steps must also solve to their data, or say so."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint

import hortega as ht

pytestmark = pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")

TIMES = np.arange(21.0)
LOGISTIC = 1000 / (1 + 99 * np.exp(-0.5 * TIMES))


def decays(rate, first_time):
    late = TIMES[first_time:]
    control = pd.DataFrame({"time": TIMES, "x": 8 * np.exp(-0.2 * TIMES), "condition": "control"})
    drug = pd.DataFrame({"time": late, "x": 20 * np.exp(-rate * late), "condition": "drug"})
    return pd.concat([control, drug])


@pytest.mark.parametrize(
    "find",
    [ht.sindy, lambda data: ht.sindy(data, discrete=True), ht.ensemble_sindy, ht.dbn],
)
def test_a_condition_first_measured_late_gets_the_start_that_leads_there(find):
    found = find(decays(0.2, first_time=5))
    run = ht.simulate(found.model, [0, 5], condition="drug")
    np.testing.assert_allclose(run["x"], [20, 20 / np.e], rtol=1e-3)
    assert not found.warnings


def test_a_late_condition_that_no_start_leads_to_is_reported():
    late = pd.DataFrame({"time": TIMES[10:], "condition": "late"})
    late["x"] = 1 / (0.2 + TIMES[:11] / 10)
    early = pd.DataFrame({"time": TIMES, "x": 1 / (1 + TIMES / 10), "condition": "early"})
    # Going back in time, the late solution of x' = -0.1*x^2 is infinite at t = 8.
    assert "no start at time 0" in ht.sindy(pd.concat([early, late])).warnings[0]


@pytest.mark.parametrize("discrete", [False, True])
def test_conditions_with_different_rates_are_not_pooled_in_silence(discrete):
    assert "do not share" in ht.sindy(decays(0.6, 0), 1, discrete=discrete).warnings[-1]
    assert not ht.sindy(decays(0.2, 0), 1, discrete=discrete).warnings


def test_a_noisy_first_value_does_not_send_the_solution_astray():
    times = np.linspace(0, 20, 81)
    truth = 1000 / (1 + 99 * np.exp(-0.5 * times))
    values = truth + 10 * np.sin(2.4 * np.arange(81) ** 2)
    values[0] = -2
    found = ht.sindy(pd.DataFrame({"time": times, "x": values}))
    np.testing.assert_allclose(ht.simulate(found.model, times)["x"], truth, atol=40)


def test_a_solution_that_strays_from_the_data_is_reported():
    # No linear equation has the relaxation oscillations of van der Pol.
    times = np.linspace(0, 40, 300)
    values = odeint(lambda s, t: [s[1], (1 - s[0] ** 2) * s[1] - s[0]], [2, 0], times)
    assert "strays" in ht.sindy(values, 1, times=times).warnings[-1]
    assert not ht.sindy(values, 3, times=times).warnings


def test_of_terms_that_fit_the_slopes_alike_those_that_solve_best_are_taken(suites):
    pelts = pd.read_csv(suites / "posteriors/lotka_volterra/data.csv")
    found = ht.sindy(pelts.pivot_table("pelts_thousands", "time", "species").reset_index())
    assert list(found.table["term"]) == ["hare", "hare*lynx", "lynx", "hare*lynx"]


def test_a_start_taken_from_an_untypical_run_is_reported():
    sizes = {"early": (0, 9.0), "a": (3, 1.0), "b": (4, 1.2), "c": (5, 0.9)}
    rows = [
        (mouse, time, size * np.exp(0.2 * time) * (1 + 0.03 * np.sin(time**2)))
        for mouse, (first, size) in sizes.items()
        for time in range(first, 14)
    ]
    found = ht.sindy(pd.DataFrame(rows, columns=["mouse", "time", "x"]), 1)
    assert "1 of 4 runs" in found.warnings[0]


def test_members_denied_a_needed_term_do_not_outvote_the_rest():
    found = ht.ensemble_sindy(pd.DataFrame({"time": TIMES, "x": LOGISTIC}), method="library")
    np.testing.assert_allclose(found.consensus.coefficients, [[0, 0.5, -0.0005]], rtol=1e-3)


@pytest.mark.parametrize("unit", [2, 24, 200])
def test_a_network_from_proxies_follows_its_data_in_any_unit_of_time(unit):
    curve = 8 * np.exp(-0.1 * TIMES)
    network = ht.dbn(pd.DataFrame({"time": unit * TIMES, "x": curve}), proxies=50, seed=1)
    forecast = ht.forecast(network, unit * TIMES, draws=1000, seed=1)
    np.testing.assert_allclose(forecast.table["median"], curve, atol=0.3)
