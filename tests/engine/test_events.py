"""Doses, switches, triggers and steady states, against solutions worked out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hortega as ht

# A fast state makes the model stiff, so that the other method meets the same events.
STIFFENER = "; z' = -1e7*(z - 1); z(0) = 0"


@pytest.mark.parametrize("extra", ["", STIFFENER], ids=["mild", "stiff"])
@pytest.mark.parametrize(
    ("text", "times", "expected"),
    [
        ("x' = -x + where(t > 1 and t < 1.05, 20, 0); x(0) = 1", [2], [0.512567]),
        ("x' = where(t > 5000 and t < 5000.001, 1000, 0); x(0) = 0", [1e4], [1]),
        ("x' = 0; x(0) = 8; at t = 3: x = x/2", [2.999, 3, 4], [8, 4, 4]),
        ("x' = 0; x(0) = 0; every 0.1 from 0 to 0.7: x = x + 1", [0, 0.3, 0.7, 5], [1, 4, 8, 8]),
        ("x' = k; k = 1; x(0) = 0; at t = 2: k = 3", [1, 4], [1, 8]),
        ("x' = x; x(0) = 1; when x > 10: x = x/10", [5], [np.exp(5) / 100]),
        ("x' = k; k = 1; x(0) = 0; when x == 0.55: k = 3", [1], [1.9]),
        ("x' = k; k = -1; x(0) = 0.55; when x == 0: k = -3", [1], [-1.35]),
        ("x' = where(x == 0, 1, 2); x(0) = 0", [1], [2]),
        ("x' = where(x < 1, 1, 2); x(0) = 0", [3], [5]),
        ("x' = where(sin(t) > 0.9999, 1, 0); x(0) = 0", [100], [32 * np.arccos(0.9999)]),
        ("x' = where(mod(t, 24) < 0.5, 2, 0); x(0) = 0", [24.25, 239], [1.5, 10]),
        ("x' = where(x > 0, -1, 0); x(0) = 1", [0.5, 3], [0.5, 0]),
        ("x' = 0; x(0) = 0; start at t = 10; every 3 from 0 to 20: x = x + 1", [10, 30], [0, 3]),
        (
            "x' = 2 - k*x; k = 1; x(0) = 0; start at steady state; at t = 0: k = 2",
            [0, 1, np.inf],
            [2, 1 + np.exp(-2), 1],
        ),
        (
            "x' = where(t >= 0, 3, 1) - x; x(0) = 0; start at steady state",
            [0, 1],
            [1, 3 - 2 / np.e],
        ),
    ],
)
def test_a_discontinuity_is_met_exactly(solve, text, times, expected, extra):
    assert solve(text + extra, times)[0] == pytest.approx(expected, rel=1e-5, abs=1e-9)


def test_a_brief_crossing_by_a_state_is_seen(processor, solve):
    text = "n' = 0; x' = v; v' = -x; x(0) = 0; v(0) = 1; n(0) = 0; when x > 0.9999: n = n + 1"
    assert solve(text, [20 * np.pi])[0, 0] == 10


def test_a_ball_bounces_when_it_should(solve):
    text = "h' = v; v' = -2; h(0) = 1; v(0) = 0; when h < 0: v = -v/2"
    assert solve(text, [1.5, 2.25, 2.625])[0] == pytest.approx([1 / 4, 1 / 16, 1 / 64])


def test_an_input_follows_its_table(solve):
    text = "x' = interpolate(t, [10, 10.1, 10.2, 500, 501], [0, 10, 0, 0, 2]); x(0) = 0"
    assert solve(text, [10.1, 400, 502])[0] == pytest.approx([0.5, 1, 4])


@given(st.lists(st.tuples(st.floats(0, 9), st.floats(0.05, 5)), min_size=1, max_size=20))
def test_each_sample_is_dosed_at_its_own_times(model_of, schedules):
    model = model_of("x' = -x; x(0) = 0; lag = 1; gap = 1; every gap from lag to 10: x = x + 1")
    lag, gap = np.transpose(schedules)
    found = ht.simulate(model, [11], {"lag": lag, "gap": gap})["x"][:, 0]
    doses = [a + b * np.arange((10 - a) // b + 2) for a, b in schedules]
    exact = [np.exp(t[t <= 10 + 1e-9 * b] - 11).sum() for t, b in zip(doses, gap, strict=True)]
    np.testing.assert_allclose(found, exact, rtol=1e-5)


def test_an_event_triggered_twice_keeps_both_values(solve):
    text = (
        "s' = 0; a' = 0; a(0) = 0; s(0) = 0; when t >= 1, priority 3: a = 1; "
        "when a == 1, priority 2: a = 2; when a == 2, priority 2: a = 3; "
        "when a == 1 or a == 3, priority 1, values at trigger: s = s + a^2"
    )
    assert solve(text, [2])[0, 0] in (1, 9)


def test_a_steady_state_keeps_what_is_conserved(solve):
    text = "a' = b - 1e6*a; b' = 1e6*a - b - 1e-4*b + 3e-4*c; c' = 1e-4*b - 3e-4*c"
    text += "; a(0) = 4; b(0) = 0; c(0) = 0"
    shares = np.array([1e-6, 1, 1 / 3])
    assert solve(text, [np.inf])[:, 0] == pytest.approx(4 * shares / shares.sum(), rel=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x' = 1 - where(x > 0, 2, 0); x(0) = 1", "back and forth without end at t = 1"),
        ("x' = 1; x(0) = 0; when x > 1: x = -1; when x < 0: x = 2", "trigger one another"),
        ("x' = 1; x(0) = 0; start at steady state", "no steady state"),
        ("x' = v; v' = -x; x(0) = 1; v(0) = 0; start at steady state", "no steady state"),
        ("x' = 0; x(0) = 0; p = 0; every p from 0 to 5: x = 1", "period"),
    ],
)
def test_what_has_no_solution_says_so(solve, text, message):
    with pytest.raises(ht.SimulationError, match=message):
        solve(text, [3])
