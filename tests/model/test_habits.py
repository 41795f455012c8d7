"""Habits that modellers bring from paper and from other languages."""

import numpy as np
import pytest

import hortega as ht


def test_powers_of_the_base_have_whole_logarithms():
    model = ht.parse_model(
        "low = floor(log10(p)); high = ceil(log10(p)); digits = floor(log10(p) + 1); p = 1\n"
        "below = floor(log10(0.999999999*p)); bits = floor(log2(q)); q = 1"
    )
    assert ht.parse_model(str(model)) == model
    powers = np.arange(-30, 31)
    values = {"p": [float(f"1e{power}") for power in powers], "q": 2.0**powers}
    shifts = {"low": 0, "high": 0, "digits": 1, "below": -1, "bits": 0}
    run = ht.simulate(model, [0], parameters=values, outputs=list(shifts))
    for name, shift in shifts.items():
        assert run[name].values.ravel().tolist() == (powers + shift).tolist()
    assert ht.parse_model("k = floor(log10(1000))").parameters["k"] == 3


def test_a_statement_may_follow_an_event_on_its_line():
    one_line = "x' = -k*x; k = 1; at t = 1: x = 2; k = 3; x(0) = 1; at t = 2: x = 0"
    lines = "x' = -k*x\nk = 1\nat t = 1: x = 2, k = 3\nx(0) = 1\nat t = 2: x = 0"
    assert ht.parse_model(one_line) == ht.parse_model(lines)


def test_a_micro_sign_saved_by_windows(tmp_path):
    text = "x' = -µ*x\nx(0) = 1\nµ = 2\n"
    (tmp_path / "decay.ode").write_bytes(text.encode("cp1252"))
    assert ht.read_model(tmp_path / "decay.ode") == ht.parse_model(text)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("y = x(t - 1)", "For a delay"),
        ("y = x[t-1]", "For a delay"),
        ("y = np.exp(x)", "Write 'exp' alone"),
        ("y = heaviside(t - 1)", r"Write where\("),
        ("y = if(t > 1, 1, 0)", r"Write where\("),
        ("IL-6' = x", "backticks"),
        ("A + B -> C", "as rates of change"),
    ],
)
def test_a_refusal_says_how_to_write_it_here(line, advice):
    with pytest.raises(ht.ModelError, match=advice):
        ht.parse_model(f"x' = -x\nx(0) = 1\n{line}")
