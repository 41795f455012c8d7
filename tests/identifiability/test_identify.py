import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hortega as ht
from hortega.microglia import study

TIMES = np.linspace(0.5, 6, 12)
NOISE = np.random.default_rng(0).normal(0, 0.2, 12)
DATA = pd.DataFrame({"time": TIMES, "x": 8 * np.exp(-0.6 * TIMES) + NOISE})
KNOWN = "\nx(0) = 8\nx(0) is exact\nobserve x ~ normal(x, 0.2)\n"


def identify(text, data=DATA, **options):
    options = {"seed": 1, "workers": 1, "posterior": False, **options}
    return ht.identify(ht.parse_model(text), data, **options)


def test_only_the_products_with_a_are_identifiable_in_the_microglia_model():
    result = ht.identify(study.model(), study.data(), posterior=False, seed=1, workers=1)
    assert list(result.combinations.index) == ["a*L_M1", "a*L_M2"]
    assert "only a*L_M1 and a*L_M2 can be fixed" in result.headline
    assert set(result.table.index[result.table["identifiable"]]) == {"t_M2", "s_21"}
    assert set(result.table.index[~result.table["structural"]]) == {"a", "L_M1", "L_M2"}
    assert len(result.plot().axes) == 4


def test_a_product_has_the_limits_of_one_rate_and_its_factors_have_none():
    result = identify("x' = -a*b*x\na ~ uniform(0.5, 1)\nb ~ uniform(0.5, 1)" + KNOWN)
    assert not result.table["identifiable"].any()
    assert result.table[["lower", "upper"]].isna().all(axis=None)
    assert "Only a*b can be fixed" in result.table.loc["a", "reason"]
    single = identify("x' = -k*x\nk = 1" + KNOWN).table.loc["k", ["estimate", "lower", "upper"]]
    np.testing.assert_allclose(result.combinations.loc["a*b"], single.astype(float), rtol=1e-3)


@pytest.mark.parametrize(
    ("rate", "values", "combinations"),
    [
        ("a + b", "a = 0.2; b = 0.5", ["a + b"]),
        ("a - 2*b", "a = 2; b = 0.5", ["a - 2*b"]),
        ("a/b", "a = 1e-7; b = 2e-7", ["a/b"]),
        ("a*b^2", "a = 1; b = 1", ["a*b^2"]),
        ("a*b + (c + d)*t", "a = 1; b = 0.6; c = 0.01; d = 0.02", ["a*b", "c + d"]),
        ("a + b*c", "a = 0.3; b = 0.5; c = 0.5", []),
    ],
)
def test_combinations_are_found_and_named(rate, values, combinations):
    result = identify(f"x' = -({rate})*x\n{values}" + KNOWN, profiles=False)
    assert list(result.combinations.index) == combinations
    assert not result.table["identifiable"].any()
    assert combinations or "only 1 combination can be fixed" in result.headline


def test_the_parameter_of_a_state_that_is_never_seen_is_named():
    result = identify("x' = -k*x\ny' = 50*x - d*y\ny(0) = 0\nk = 1\nd = 30" + KNOWN)
    assert result.table["identifiable"].to_dict() == {"k": True, "d": False}
    assert "Nothing that was measured" in result.table.loc["d", "reason"]


def test_fewer_times_than_parameters_fix_none():
    data = pd.DataFrame({"time": [2, 2, 2], "x": [3.0, 3.2, 2.9]})
    result = identify("x' = -k*x\nx(0) = c\nk = 1\nc = 8\nobserve x ~ normal(x, 0.2)", data)
    assert not result.table["structural"].any()


@pytest.mark.parametrize("scale", ["0.2", "sigma"])
def test_the_limits_of_a_straight_line_are_those_of_regression(scale):
    data = DATA.assign(x=2 + 0.5 * TIMES + NOISE)
    text = f"x' = b\nx(0) = a\na ~ normal(0, 5)\nb ~ normal(0, 5)\nobserve x ~ normal(x, {scale})"
    line = stats.linregress(TIMES, data["x"])
    half = stats.t.ppf(0.975, 10) * line.stderr
    if scale == "0.2":
        half = 1.96 * 0.2 / (TIMES.std() * 12**0.5)
    row = identify(text, data).table.loc["b"]
    assert row["identifiable"]
    assert [line.slope - row["lower"], row["upper"] - line.slope] == pytest.approx([half] * 2, 5e-3)


def test_a_bound_is_not_passed_off_as_a_limit():
    row = identify("x' = -k*x\nk ~ loguniform(0.1, 1000)" + KNOWN, DATA.assign(x=0.0)).table.loc[
        "k"
    ]
    assert row["structural"]
    assert not row["identifiable"]
    assert np.isnan(row["upper"])
    assert "bound of 1000" in row["reason"]
    rise = np.sum((8 * np.exp(-row["lower"] * TIMES) / 0.2) ** 2) / 2
    assert rise == pytest.approx(1.92, rel=0.01)


def test_a_limit_made_by_another_parameters_bound_is_withdrawn():
    # Far below saturation, only the ratio of v to K shows.
    text = "x' = -v*x/(K + x)\nv ~ loguniform(1, 1e5)\nK ~ loguniform(1, 1000)" + KNOWN
    row = identify(text).table.loc["v"]
    assert not row["identifiable"]
    assert "only the bounds of K" in row["reason"]


def test_two_separate_values_are_not_identifiable():
    row = identify("x' = -k^2*x\nk ~ normal(0, 2)" + KNOWN).table.loc["k"]
    assert not row["identifiable"]
    assert "Separate values" in row["reason"]


def test_the_posteriors_movement_is_the_conjugate_one():
    text = "x' = 0\nx(0) = c\nc ~ normal(0, 1)\nu ~ uniform(0.1, 10)\nobserve x ~ normal(x, 2)"
    fit = ht.calibrate(ht.parse_model(text), DATA, ess=4000, seed=1, workers=1)
    table = ht.identify(fit, seed=1, workers=1).table
    assert table["contraction"].to_dict() == pytest.approx({"c": 0.75, "u": 0}, abs=0.1)
    assert table["shift"].to_dict() == pytest.approx(
        {"c": 0.75 * DATA["x"].mean(), "u": 0}, abs=0.07
    )
    assert "little more than its prior" in table.loc["u", "reason"]
    with pytest.raises(ht.InputError, match="fit of this model"):
        identify("x' = -k*x\nk = 1" + KNOWN, fit=fit)


def test_the_noise_that_was_assumed_is_not_listed():
    result = identify("x' = -k*x\nx(0) = c\nk = 1\nc = 5", posterior=True)
    assert result.table["identifiable"].to_dict() == {"k": True, "c": True}
    assert (result.table["contraction"] > 0.9).all()


def test_a_parameter_whose_best_value_is_zero_still_has_its_upper_limit():
    data = DATA.assign(x=-0.1 + NOISE - NOISE.mean())
    row = identify("x' = 0\nx(0) = c\nc = 1\nobserve x ~ normal(x, 0.2)", data).table.loc["c"]
    assert row["structural"]
    assert "down to zero" in row["reason"]
    assert row["upper"] == pytest.approx(np.sqrt(0.1**2 + 1.96**2 * 0.2**2 / 12) - 0.1, rel=0.01)


def test_a_tiny_nominal_value_is_not_taken_for_a_parameter_without_effect():
    result = identify("x' = -k*x - d*x^2\nk = 0.5\nd = 1e-12" + KNOWN, profiles=False)
    assert result.table["structural"].all()


@pytest.mark.parametrize(("noise", "limited"), [("sigma", False), ("0.1", True)])
def test_a_curve_through_every_value_has_limits_only_if_the_noise_is_known(noise, limited):
    model = ht.parse_model(f"x' = -k*x; x(0) = c; k = 1; c = 3; observe x ~ normal(x, {noise})")
    data = pd.DataFrame({"time": [1, 2], "x": [7.0, 5.7]})
    table = ht.identify(model, data, posterior=False, seed=1).table.loc[["k", "c"]]
    assert table["structural"].all()
    assert list(table["identifiable"]) == list(table["upper"].notna()) == [limited] * 2
