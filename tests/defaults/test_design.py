"""What is read off a table of its units, and what a model may say against that."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hortega as ht
from hortega.likelihood.preparation import prepare

DECAY = "x' = -k*x; x(0) = 100; k = 0.3\n"
ARMS = f"{DECAY}k differs by condition\n"
TIMES = np.arange(1.0, 5)


def table(times=TIMES, **labels):
    """Every combination of the labels' levels, at each time."""
    rows = pd.MultiIndex.from_product([*labels.values(), times], names=[*labels, "time"])
    rows = rows.to_frame(index=False)
    noise = np.random.default_rng(0).lognormal(0, 0.1, len(rows))
    return rows.assign(x=100 * np.exp(-0.3 * rows["time"]) * noise)


def groups(text, data):
    """By label: how many groups there are, and what varies between them."""
    levels = prepare(ht.parse_model(text), data).space.levels
    return {
        label: (level.columns.shape[1], {effect.parameter for effect in level.effects})
        for label, level in levels.items()
    }


BOTH = {"k", "x_0"}
TWO = ["control", "drug"]


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        (ARMS, {"condition": TWO, "mouse": range(5)}, {"mouse": (10, BOTH)}),
        (ARMS + "k varies by mouse", {"condition": TWO, "mouse": range(5)}, {"mouse": (10, {"k"})}),
        (ARMS + "k is shared", {"condition": TWO, "mouse": range(5)}, {"mouse": (10, {"x_0"})}),
        (ARMS + "x(0) is exact", {"condition": TWO, "mouse": range(5)}, {"mouse": (10, {"k"})}),
        (ARMS + "mouse is ignored", {"condition": TWO, "mouse": range(5)}, {}),
        (
            ARMS + "mouse is across condition",
            {"condition": TWO, "mouse": range(5)},
            {"mouse": (5, BOTH), "series": (10, BOTH)},
        ),
        (
            DECAY + "k varies by patient",
            {"study": list("ABCD"), "patient": range(1, 10)},
            {"patient": (36, {"k"}), "study": (4, {*BOTH, "study_factor"})},
        ),
        (
            DECAY + "k varies by id; k varies by occ",
            {"id": range(30), "occ": ["1", "2"]},
            {"id": (30, {"k"}), "occ": (60, {"k"})},
        ),
        (DECAY, {"sex": ["f", "m"], "rat": range(3)}, {"rat": (6, BOTH)}),
        (DECAY, {"aquarium": ["T1", "T2", "T3"]}, {"aquarium": (3, BOTH)}),
        (DECAY, {"shore": ["north", "south"]}, {"series": (2, BOTH)}),
        (DECAY, {"lab": list("ABC")}, {"lab": (3, {*BOTH, "lab_factor"})}),
        (DECAY + "k differs by sex", {"sex": ["f", "m"]}, {}),
    ],
)
def test_units_are_found_and_nested(text, labels, expected):
    data = table(**labels)
    assert groups(text, ht.read_data(data, labels=[x for x in labels if x == "occ"])) == expected


def test_samples_of_one_animal_on_two_plates_are_not_two_animals():
    data = table(mouse=range(6))
    data["plate"] = np.where((data["mouse"] + data["time"]) % 2, "P1", "P2")
    assert groups(DECAY, data)["mouse"][0] == 6


def test_a_crossover_is_not_split_by_what_goes_with_its_arms():
    data = table(condition=TWO, mouse=range(5))
    data["route"] = data["condition"].map({"control": "oral", "drug": "vein"})
    assert groups(ARMS + "mouse is across condition", data)["mouse"][0] == 5


@pytest.mark.parametrize("header", ["x rep 1,x rep 2,x rep 3", "x,,", "x,x,x"])
def test_replicates_in_columns_may_be_wells_that_were_followed(header, tmp_path):
    rows = [f"{t},{90 - t},{80 - t},{'' if t > 4 else 70 - t}" for t in range(1, 7)]
    (file := tmp_path / "wide.csv").write_text("\n".join([f"day,{header}", *rows]))
    assert groups(DECAY, file) == {"replicate": (3, BOTH)}
    assert groups(DECAY + "replicate is ignored", file) == {}


def test_a_label_that_was_read_as_a_measurement_is_named():
    with pytest.raises(ht.DataError, match=r"read as a measurement.*labels='conc'"):
        groups(DECAY + "k differs by conc", table(conc=[0.5, 2.0]))


def test_one_number_at_two_sites_is_two_patients_whenever_they_came():
    data = table(site=["A", "B"], patient=range(6))
    data["time"] += np.random.default_rng(0).uniform(0, 0.5, len(data))
    assert groups(DECAY, data)["patient"][0] == 12


def test_one_animal_at_each_time_needs_no_effect_and_its_repeats_get_a_factor():
    data = table(replicate=range(3))
    once = data.drop(columns="replicate").assign(animal=range(len(data)))
    assert groups(DECAY, once) == {}
    assert groups(DECAY, once.assign(animal=data["time"])) == {"animal": (4, {"animal_factor"})}


def test_a_unit_that_passes_from_phase_to_phase_is_one_unit():
    data = table(mouse=range(4))
    assert groups(DECAY, data.assign(phase=np.where(data["time"] < 3, "early", "late")))[
        "mouse"
    ] == (4, BOTH)


@given(st.permutations(range(24)), st.sampled_from(["mouse", "Mouse ID", "subject", "well"]))
def test_the_design_depends_on_neither_the_order_of_rows_nor_the_word(order, word):
    data = table(condition=TWO, **{word: range(3)}).iloc[order]
    assert groups(ARMS, data) == {word: (6, BOTH)}


def test_the_assumed_lines_give_the_same_model_and_leave_nothing_to_assume():
    data = table(study=list("AB"), condition=TWO, mouse=range(2))
    first = prepare(model := ht.parse_model(ARMS), data)
    again = prepare(ht.parse_model(str(model.with_lines("\n".join(first.assumed)))), data)
    assert "mouse is within condition and study" in first.assumed
    assert (again.assumed, set(again.space.names)) == ((), set(first.space.names))


def test_many_parameters_leave_the_units_to_the_noise():
    rates = " + ".join(f"k{i}" for i in range(9))
    text = f"x' = -({rates})*x; x(0) = 100;" + ";".join(f"k{i} = 0.03" for i in range(9))
    problem = prepare(ht.parse_model(text), table(well=range(3)))
    assert [effect.parameter for effect in problem.space.effects] == ["well_factor"]
    assert problem.model.observations["x"].is_linked


def test_differs_by_takes_any_label_and_the_headers_of_the_file(fitted, tmp_path):
    data = table(treatment=TWO, sex=["f", "m"]).assign(x=lambda d: d.x * (1 + (d.sex == "m")))
    fit = fitted(DECAY + "k differs by treatment; x(0) differs by sex", data)
    fit.save(tmp_path / "fit.nc")
    for one in (fit, ht.load(tmp_path / "fit.nc")):
        assert {"k[control]", "k[drug]", "x_0[f]", "x_0[m]"} <= set(one.table.index)
        male = ht.forecast(one, [0], condition="drug", group={"sex": "m"}).table["median"][0]
        female = ht.forecast(one, [0], condition="drug/f").table["median"][0]
        assert (male, female) == pytest.approx((200, 100), rel=0.25)
    with pytest.raises(ht.InputError, match=r"differ by sex. Choose one with group=: f, m"):
        ht.forecast(fit, [0], condition="drug")


def test_a_reused_number_is_found_by_its_arm(fitted):
    fit = fitted(ARMS + "k varies by mouse", table(condition=TWO, mouse=range(2)))
    short = ht.forecast(fit, [2], condition="drug", group={"mouse": 1}, seed=1)
    whole = ht.forecast(fit, [2], group="drug/1", seed=1)
    np.testing.assert_array_equal(short.paths["x"], whole.paths["x"])
    with pytest.raises(ht.InputError, match="control/1, drug/1"):
        ht.forecast(fit, [2], group="1")


def test_a_condition_under_another_column_applies_and_one_of_no_row_is_refused():
    text, data = DECAY + "x(0)[run2] = 1", table(experiment=["run1", "run2"])
    problem = prepare(ht.parse_model(text), data)
    np.testing.assert_allclose(
        problem.predict(problem.space.nominal)[0, [0, 4]], np.exp(-0.3) * np.r_[100, 1], 1e-5
    )
    for other in (table(), table(condition=["run1", "Run2"])):
        with pytest.raises(ht.DataError, match=r"'run2', which no row .* run2 is unmeasured"):
            prepare(ht.parse_model(text), other)
    assert prepare(ht.parse_model(f"{text}; run2 is unmeasured"), table()).notes == ()


def test_years_start_at_the_first_row_unless_the_model_says_otherwise():
    years = table().assign(time=lambda rows: 1780 + 10 * rows["time"])
    assert prepare(ht.parse_model(DECAY), years).model.start_time == 1790
    assert prepare(ht.parse_model(DECAY + "start at t = 0"), years).model.start_time == 0
    assert prepare(ht.parse_model(DECAY), table(TIMES + 20)).model.start_time == 0
    with pytest.raises(ht.ModelError, match="start at t = 1790\n    start at t = 0"):
        prepare(ht.parse_model(DECAY + "at t = 15: x = 0"), years)


@pytest.mark.parametrize(
    ("start", "firsts", "is_estimated"),
    [
        (108.3, [108.3], True),
        (108.3, [97, 108.3], True),
        (100, [100, 100], False),
        (90, [97], False),
    ],
)
def test_a_start_is_estimated_if_it_was_typed_from_a_noisy_row(start, firsts, is_estimated):
    data = pd.concat([pd.DataFrame({"time": 0.0, "x": firsts}), table()])
    problem = prepare(ht.parse_model(f"x' = -k*x; x(0) = {start}; k ~ lognormal(0.3, 1)"), data)
    assert ("x_0" in problem.space.names) == is_estimated


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("q is shared", "'q' is not defined"),
        ("x is shared", "'x' is a state"),
        ("k is exact", "Only a start can be exact"),
        ("k(0) is exact", "'k' is not a state"),
        ("mouse is within", "a column"),
        ("k is big", "one of: shared"),
        ("observe x ~ normal(x, 1, upper=k)", "upper= must be a number"),
        ("observe x ~ poisson(x, memory=2)", "does not belong"),
        ("mouse is ignored", "no mouse column"),
        ("k differs by sex", "no sex column"),
    ],
)
def test_a_wrong_statement_of_the_design_is_refused(line, message):
    with pytest.raises(ht.InputError, match=message):
        prepare(ht.parse_model(DECAY + line), table())
