import math
import pickle

import pytest

import hortega as ht
from hortega.model.algebra import constant, number, substitute
from hortega.model.functions import TIME, symbol
from hortega.model.model import At, Condition, RandomEffect, When
from hortega.model.parser import parse_expression
from hortega.model.printer import expression_text
from hortega.model.priors import Prior, wide_prior

DECAY = "x' = -k*x\nx(0) = 10\nk = 0.5\n"


def value(expression, **names):
    known = {TIME if name == "t" else symbol(name): number(x) for name, x in names.items()}
    return constant(substitute(expression, known))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2^-1", 0.5),
        ("-2^2", -4),
        ("1/2", 0.5),
        ("2^3^2", 512),
        ("2**-2**2", 1 / 16),
        ("8/4/2", 1),
        ("1 - 2 - 3", -4),
        ("2*-3", -6),
        ("6/2*3", 9),
        ("1e-3 + .5 + 1.", 1.501),
        ("log(exp(2)) + log10(1000) + log2(8)", 8),
        ("min(3, 1, 2) + max(3, 1) + abs(-2) + sqrt(16)", 10),
        ("floor(-1.5) + 10*ceil(1.2) + 100*mod(-1, 3)", 218),
        ("where(1 < 2 and not 2 <= 1, 5, 6)", 5),
        ("1 > 2 or 2 >= 2 and 1 != 1", 0),
        ("(1 < 3 < 2) + 2*(2 == 2)", 2),
        ("cos(pi) + arctan(1)*4/π", 0),
        ("interpolate(1.5, [0, 1, 2], [0, 10, 30]) + interpolate(9, [0, 1], [0, 1])", 21),
    ],
)
def test_arithmetic_is_that_of_mathematics(text, expected):
    assert constant(parse_expression(text, [])) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize(
    "name",
    ["E", "gamma", "lambda", "μ", "exp", "inf", "at", "when", "start", "observe", "not", "d"],
)
def test_only_t_and_pi_are_special(name):
    model = ht.parse_model(f"S' = -{name}*S*I/N\nS(0) = 990\nI = 10\nN = 1000\n{name} = 0.3")
    assert value(model.equations["S"], S=990, **model.parameters) == pytest.approx(-2.97)
    assert ht.parse_model(str(model)) == model
    assert ht.parse_model(f"{name}' = 1\n{name}(0) = 0").states == (name,)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffx' = -k*x\r\nx(0) = 10\r\nk = 0.5\r\n",
        "k = 0.5\rx(0) = 10\rx' = -k*x",
        "x’ = −k×x\nx(0)\u00a0=\u00a010\nk = 5e−1",
        "dx/dt = –k · x  # µg/ml\n\n\tx (0) = 10\nk = 1/2",
        "d(x)/dt = -k*x; x(0) = 10; k = 0.5;",
        "d/dt(x) = -k*x(t)\nx(0) = 10, k = 2⁻¹",
        "dx(t)/dt = -k*\n  x\nx(0) =\n  10\nk = 0.5",
        "d`x`/dt = -k  # rate\n  * x\nx(0) = 10\nk = (\n0.5\n)",
        "x′ = -k \\\n*x\u200b\nx(0) = 10\nk = 0.5",
    ],
)
def test_text_as_people_type_or_paste_it(text):
    assert ht.parse_model(text) == ht.parse_model(DECAY)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_editors_save_them(encoding, tmp_path):
    (tmp_path / "decay.ode").write_bytes(f"# in µg\r\n{DECAY}".encode(encoding))
    model = ht.read_model(tmp_path / "decay.ode")
    assert (model, model.name) == (ht.parse_model(DECAY), "decay")


def test_the_micro_sign_is_mu_and_superscripts_are_powers():
    model = ht.parse_model("x' = -\u00b5*x²\nx(0) = 1\n\u03bc = 2")
    assert value(model.equations["x"], x=3, μ=2) == -18


def test_expressions_stay_as_written_even_when_pickled():
    written = "y/(1 + exp(-500.0*(t - 3))) - x/x + 0*y"
    model = ht.parse_model(f"x' = {written}\nx(0) = 1\ny = 0.1234567890123456")
    copy = pickle.loads(pickle.dumps(model))
    assert copy == model
    assert expression_text(copy.equations["x"]) == written
    assert "y = 0.1234567890123456" in str(copy)


def test_named_expressions_are_never_written_into_each_other():
    lines = [f"e{n + 1} = e{n}*e{n} + e{n}" for n in range(2000)]
    model = ht.parse_model("\n".join(["x' = e2000; x(0) = 1; e0 = k*x; k = 1", *lines]))
    assert len(str(model)) < 60_000
    assert model.dynamic_parameters == ("k",)


def test_every_statement_reaches_its_field():
    model = ht.parse_model(
        """
        `IL-6`' = p - d*`IL-6`
        `IL-6`(1900) = 2
        start at t = 1900
        start at steady state
        p = 5; p ~ normal(5, 1, lower=0); d ~ loguniform(0.1, 10)
        level := 3
        observe serum ~ student(`IL-6`, sigma, df=3)
        p varies by study
        d differs by condition
        p[high dose] = 7; `IL-6`(0)[high dose] = 4; d["10 mg/kg"] ~ uniform(1, 2)
        conditions: sham
        at t = 1901, 1903: p = 0
        every 1 from 1900 to 1906: `IL-6` += 1
        when `IL-6` > 9, priority 2, unless undone, values at trigger, not at start:
            `IL-6` /= 10
            p = 1
        selected by {"method": "sindy", "settings": {"threshold": 0.1, "note": "#;"}}
        """
    )
    assert model.parameters == pytest.approx({"p": 5, "d": 1})
    assert model.priors["p"] == Prior("normal", (5, 1), lower=0)
    assert (model.start_time, model.steady_start, model.expressions) == (1900, True, {"level": 3})
    assert model.observations["serum"].options == {"df": 3}
    assert (model.random_effects, model.differing) == ((RandomEffect("p", "study"),), ("d",))
    assert model.conditions == {
        "high dose": Condition({"p": 7}, starts={"IL-6": 4}),
        "10 mg/kg": Condition({"d": 1.5}, {"d": Prior("uniform", (1, 2))}),
        "sham": Condition(),
    }
    first, second, repeated, triggered = model.events
    assert (first, second) == (At(1901, {"p": 0}), At(1903, {"p": 0}))
    assert (repeated.time, repeated.period, repeated.until) == (1900, 1, 1906)
    assert triggered == When(triggered.trigger, triggered.assignments, 2, False, True, False)
    assert list(triggered.assignments) == ["IL-6", "p"]
    copy = ht.parse_model(str(model))
    assert (copy, copy.selection) == (model, model.selection)
    assert model.selection["settings"]["note"] == "#;"


def test_a_long_table_parses_back():
    points = [n / 7 - 5 for n in range(2000)]
    model = ht.parse_model(f"u = interpolate(t, {points}, {[x * 1e-9 for x in points]})")
    assert ht.parse_model(str(model)) == model


def test_a_start_may_use_another():
    model = ht.parse_model("S' = 0; I' = 0; S(0) = N - I(0); I(0) = 10; N = 1000")
    assert ht.simulate(model, [0], initial={"I": 30})["S"] == 970


def test_discrete_time():
    model = ht.parse_model("x[t+1] ~ normal(0.5*x[t], 2)\ny[t + 1] = x\nx[0] = 1\ny(0) = 0")
    assert (model.discrete, model.process_noise, model.starts) == (True, {"x": 2}, {"x": 1, "y": 0})
    assert ht.parse_model(str(model)) == model


def test_a_start_with_a_prior_becomes_a_parameter():
    model = ht.parse_model(DECAY + "x(0) ~ halfnormal(20)\nx(0) varies by mouse\nx(0)[b] = 3")
    assert (model.starts["x"], model.parameters["x_0"]) == (symbol("x_0"), 10)
    assert model.random_effects == (RandomEffect("x_0", "mouse"),)
    assert model.under("b").parameters["x_0"] == 3


def test_a_parameter_may_have_values_only_in_conditions():
    model = ht.parse_model("x' = -k*x\nx(0) = 1\nk[a] = 1\nk[b] = 2")
    assert math.isnan(model.parameters["k"])
    assert model.under("b").parameters == {"k": 2}
    assert ht.parse_model(str(model)) == pickle.loads(pickle.dumps(model)) == model


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("infuse 6 into x from 1 to 3", [0, 1.5, 6, 6]),
        ("infuse 6 into x from t = 1 to 3 every 4 until 5", [0, 1.5, 7.5, 12]),
        ("infuse 3 into x from 0 to 3 every 2", [1, 1.5, 7.5, 29]),
    ],
)
def test_infusions_deliver_their_amount(line, expected):
    run = ht.simulate(ht.parse_model(f"x' = 0\nx(0) = 0\n{line}"), [1, 1.5, 5.5, 20])
    assert run["x"].values == pytest.approx(expected, abs=1e-6)


def test_more_lines_replace_what_they_contradict():
    model = ht.parse_model(DECAY + "y' = x; y(0) = 0; k ~ uniform(0, 1); at t = 1: x = 0", "mine")
    changed = model.with_lines("x' = -2*k*x\nk ~ halfnormal(1)\nat t = 2: x = 1")
    assert (changed.name, changed.states, len(changed.events)) == ("mine", ("x", "y"), 2)
    assert (changed.parameters, changed.priors) == ({"k": 0.5}, {"k": Prior("halfnormal", (1,))})
    assert model.with_lines("k = log(2)/half; half = 3; y = 2*x").priors == {}
    with pytest.raises(ht.ModelError, match=r"The added text, line 2, column 5: 'kk'"):
        model.with_lines("\nz = kk")


def test_choosing_what_to_estimate_keeps_the_priors_of_random_effects():
    effects = "d = 1; k varies by g; d varies by g; k_d_cor_g ~ uniform(0, 1)"
    assert "k_d_cor_g" in ht.parse_model(DECAY + effects).estimating(["k"]).priors


def test_choosing_values_and_what_to_estimate():
    model = ht.parse_model(
        DECAY + "b ~ uniform(0, 2); s ~ halfnormal(1); observe y ~ normal(b*x, s)"
    )
    assert model.dynamic_parameters == ("k",)
    assert model.estimating(["k"]).priors == {"k": wide_prior(0.5), "s": model.priors["s"]}
    assert model.with_values({"k": 2}).parameters["k"] == 2
    with pytest.raises(ht.InputError, match="Did you mean 'k'"):
        model.with_values({"K": 2})
    with pytest.raises(ht.InputError, match="finite"):
        model.with_values({"k": math.nan})


def test_saving_keeps_an_existing_file(tmp_path):
    model = ht.parse_model(DECAY)
    model.save(tmp_path / "m.ode")
    with pytest.raises(ht.InputError, match="exists"):
        model.with_values({"k": 9}).save(tmp_path / "m.ode")
    assert ht.read_model(tmp_path / "m.ode") == model


def test_a_notebook_shows_names_as_text():
    page = ht.parse_model("`<b>x</b>`' = 1; `<b>x</b>`(0) = 0")._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>" not in page
