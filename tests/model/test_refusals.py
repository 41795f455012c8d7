import pytest

import hortega as ht

DECAY = "x' = -k*x\nx(0) = 10\nk = 0.5\n"


def message(text):
    with pytest.raises(ht.ModelError) as caught:
        ht.parse_model(text)
    return str(caught.value)


@pytest.mark.parametrize(
    ("line", "column", "cause"),
    [
        ("y = print(1)", 5, "no function called 'print'"),
        ("y = x.real", 6, "found '.'"),
        ("y = __import__('os')", 5, "no function called"),
        ("y = epx(x)", 5, "Did you mean 'exp'"),
        ("y = 2x", 6, "Multiplication needs a *"),
        ("y = k(1 - x)", 5, "write k*(...)"),
        ("gamma = 1; y = gamma(1 - x)", 16, "write gamma*(...)"),
        ("y = x/x(0)", 7, "Only another start"),
        ("y = k(t)", 5, "write k*t"),
        ("y = e^x", 5, "write exp("),
        ("y = (x + 1", 5, "never closed"),
        ("y = x +", 8, "end of the line"),
        ("y = [x + 1]*2", 5, "round brackets"),
        ("y = 0,5", 6, "decimal point"),
        ("y = log(x, 2)", 5, "takes 1 argument"),
        ("y = x/(1 - 1)", 6, "divides by zero"),
        ("y = sqrt(-1)", 5, "not a real number"),
        ("y = (-8)^(1/3)", 9, "not a real number"),
        ("y = log(0)*x", 5, "infinite"),
        ("y = 1e999", 5, "too large"),
        ("y = 9^9^9^9", 8, "too large"),
        ("y = interpolate(t, [0, 2, 1], [1, 2, 3])", 5, "increasing order"),
        ("t = 3", 1, "means time"),
        ("x = 3", 1, "A start is written x(0)"),
        ("x'' = 3", 3, "two states"),
        ("f(u) = 2*u", 1, "Functions cannot be defined"),
        ("// note", 1, "Comments start with #"),
        ("X(0) = 3", 1, "Did you mean 'x'"),
        ("y' = 1; y(5) = 3", 9, "start at t = 5"),
        ("y[t+1] = y; y(0) = 1", None, "cannot mix"),
        ("k ~ norml(0, 1)", 5, "Did you mean 'normal'"),
        ("k ~ normal(0)", 5, "normal(mean, sd"),
        ("k ~ normal(0, -1)", 5, "sd must be a positive"),
        ("k ~ normal(m, 1)", 12, "must be numbers"),
        ("k ~ uniform(0, 1, lower=2)", 5, "no probability"),
        ("x ~ normal(0, 1)", 1, "observe x"),
        ("observe x ~ poisson(x, 2)", 24, "poisson(prediction)"),
        ("observe x ~ normal(z, z)", 20, "'z' is not defined"),
        ("obsrve x ~ normal(x, 1)", 8, "Did you mean 'observe'"),
        ("kk varies by study", 1, "Did you mean 'k'"),
        ("kk[treated] = 1", 1, "Did you mean 'k'"),
        ("x[treated] = 1", 1, "x(0)[treated]"),
        ("at t = x: k = 1", 1, "only on parameters"),
        ("at t = 1: z = 1", 11, "'z' is not defined"),
        ("y = 2*x; at t = 1: y = 1", 20, "named expression"),
        ("every 0 from 0 to 1: x = 1", 7, "positive"),
        ("infuse 1 into k from 0 to 1", 15, "into a state"),
        ("infuse 1 into x from 2 to 1", 27, "after the beginning"),
    ],
)
def test_a_problem_is_named_with_its_place(line, column, cause):
    text = message(DECAY + line)
    assert cause in text
    assert column is None or text.startswith(f"model, line 4, column {column}: ")


def test_all_problems_come_together_with_the_file(tmp_path):
    (path := tmp_path / "m.ode").write_text(
        "x' = -rat*x\nrate = 1\nrate = 2\na = b\nb = a\nc = 1 +* 2"
    )
    with pytest.raises(ht.ModelError) as caught:
        ht.read_model(path)
    found = [line for line in str(caught.value).splitlines() if line.startswith(str(path))]
    causes = ["no start", "Did you mean 'rate'", "twice: also on line 2", "a → b → a", "found '*'"]
    for line, number, cause in zip(found, [1, 1, 3, 4, 6], causes, strict=True):
        assert f"line {number}," in line
        assert cause in line
    assert "    x' = -rat*x\n          ^^^" in str(caught.value)


def test_one_fault_gives_one_problem():
    assert "problems" not in message("x' = -k*(x\nx(0) = 1\nk = 1\ny' = x\ny(0) = 0")
    assert "problems" not in message("x' = -k*x\nx(0) = 1\nk = 1 mg")


def test_starts_cannot_depend_on_each_other_in_a_circle():
    assert "cycle" in message("x' = 0; y' = 0; x(0) = f; f = 2*y; y(0) = x")


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("x = " + "(" * 10_000 + "1" + ")" * 10_000, id="brackets"),
        pytest.param("x = " + "-" * 10_000 + "t", id="signs"),
        pytest.param("x = " + "t^" * 10_000 + "t", id="powers"),
        pytest.param("x = " + "exp(" * 150 + "t" + ")" * 150, id="calls"),
        pytest.param("x = " + "mod(" * 24 + "t" + ", 2)" * 24, id="doubling"),
        pytest.param("#\n" * 1_000_001, id="characters"),
        pytest.param("x = " + "(" * 1_000_000, id="line"),
        pytest.param("".join(f"x{n}' = 0; x{n}(0) = 0\n" for n in range(1001)), id="states"),
    ],
)
def test_input_past_a_limit_is_refused_briefly(text):
    assert "limit" in (refusal := message(text))
    assert len(refusal) < 500


def test_nesting_below_the_limit_works():
    model = ht.parse_model("x' = " + "sin(" * 98 + "x" + ")" * 98 + "; x(0) = 1")
    assert ht.parse_model(str(model)) == model


def test_a_flood_of_problems_is_cut_short():
    assert message("?\n" * 100_000).count("line") == 20


@pytest.mark.parametrize(
    ("content", "cause"), [(b"# nothing\n", "empty"), (b"PK\3\4\0", "not a text")]
)
def test_files_that_hold_no_model(content, cause, tmp_path):
    (tmp_path / "m.ode").write_bytes(content)
    with pytest.raises(ht.ModelError, match=cause):
        ht.read_model(tmp_path / "m.ode")


def test_a_circle_counts_only_within_one_condition():
    apart = "x' = -a*b*x; x(0) = 1; a = 1; b = 1; a[one] = 2*b; b[two] = 2*a"
    assert set(ht.parse_model(apart).dynamic_parameters) == {"a", "b"}
    assert "cycle" in message(f"{apart}; b[one] = 3*a")
    assert "cycle" in message("x' = -a*x; x(0) = 1; a = 2*b; b = 1; b[one] = a")
    assert ht.parse_model("x' = -a*x; x(0) = 1; a = 2*b; b = 1; b[one] = a; a[one] = 3").conditions
