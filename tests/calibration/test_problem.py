import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hortega as ht
from hortega.likelihood.preparation import prepare

DECAY = "x' = -k*x\nx(0) = 10\nk = 0.5\n"
KNOWN = DECAY + "k ~ lognormal(0.5, 1)\nobserve x ~ normal(x, 2)\n"
TIMES = np.array([1.0, 2.0, 2.0, 4.0])
CURVE = 10 * np.exp(-0.5 * TIMES)
VALUES = np.array([6.0, 4.0, 3.0, 1.0])


def problem(text, data):
    return prepare(ht.parse_model(text), data)


def at_nominal(found):
    return found.pointwise(found.space.nominal)[0]


def test_censored_rows_count_the_probability_beyond_their_limit(table):
    found = problem(KNOWN, table(TIMES, VALUES, censoring=["right", "", "", "left"]))
    truth = stats.norm(CURVE, 2)
    expected = [truth.logsf(VALUES)[0], *truth.logpdf(VALUES)[1:3], truth.logcdf(VALUES)[3]]
    assert at_nominal(found) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("columns", "sd"),
    [({"n": 4}, 1.0), ({"n": 4, "sd": 3.0}, 2.5), ({"sd": 1.5}, 2.5)],
)
def test_n_and_sd_change_a_row_s_variance(table, columns, sd):
    found = problem(KNOWN, table(TIMES, VALUES, **columns))
    assert at_nominal(found) == pytest.approx(stats.norm(CURVE, sd).logpdf(VALUES), abs=1e-5)


def test_a_mean_of_counts_is_scored_by_its_total(table):
    found = problem(DECAY + "observe x ~ poisson(x)", table(TIMES, VALUES + 0.25, n=4))
    assert at_nominal(found) == pytest.approx(stats.poisson(4 * CURVE).logpmf(4 * VALUES + 1))


def test_each_row_gets_its_own_condition_and_groups(table):
    text = KNOWN + "k[treated] ~ lognormal(1, 1)\nk varies by mouse\nk varies by cage\n"
    text += "mouse is across condition; cage is across condition"
    labels = {"mouse": ["a", "b", "a", "c"], "cage": ["p", "q", "p", "q"]}
    data = table(TIMES, VALUES, condition=["control", "control", "treated", "treated"], **labels)
    found = problem(text, data)
    values = dict.fromkeys(found.space.names, 0.3) | {"k": 0.5, "k[treated]": 1.0}
    values |= {"k_by_mouse[a]": 0.6, "k_by_mouse[b]": 0.4, "k_by_mouse[c]": 1.5}
    values |= {"k_by_cage[p]": 0.55, "k_by_cage[q]": 0.25}
    rates = np.array([0.5 * 1.2 * 1.1, 0.5 * 0.8 * 0.5, 1.2 * 1.1, 1.5 * 0.5])
    predicted = found.predict(np.array(list(values.values())))[0]
    assert predicted == pytest.approx(10 * np.exp(-rates * TIMES), rel=1e-5)
    given = found.space.parameters(np.array(list(values.values())), "treated", {"mouse": "a"})
    assert given["k"] == pytest.approx(1.2)


def test_observables_see_time_events_and_varying_scales(table):
    text = DECAY + "at t = 3: k = 0\nobserve y ~ normal(x + k*t, 0.1*x)\nk ~ halfnormal(1)"
    x = 10 * np.exp(-0.5 * np.minimum(TIMES, 3))
    expected = stats.norm(x + 0.5 * TIMES * (TIMES < 3), 0.1 * x).logpdf(VALUES)
    assert at_nominal(problem(text, table(TIMES, VALUES, "y"))) == pytest.approx(expected, rel=1e-4)


PRIORS = st.sampled_from(
    [
        "normal(1, 2)",
        "normal(1, 2, lower=-1)",
        "normal(1, 2, upper=3)",
        "uniform(-2, 5)",
        "loguniform(0.01, 100)",
        "lognormal(2, 1, lower=0.5, upper=9)",
        "halfcauchy(1)",
        "gamma(2, 3)",
    ]
)


@given(PRIORS, st.integers(0, 1000))
def test_free_space_is_a_change_of_variables(table, prior, seed):
    text = f"x = a + b\na ~ {prior}\nb ~ lognormal(1, 1)\nb varies by g\nobserve x ~ normal(x, 1)\n"
    text += "c = 0\nc varies by g\nb_c_cor_g ~ normal(0, 1)"
    space = problem(text, table(TIMES, VALUES, g=["p", "p", "q", "q"])).space
    free = np.random.default_rng(seed).normal(size=len(space))
    values, steps = space.to_values(free), 1e-6 * np.eye(len(space))
    jacobian = (space.to_values(free + steps) - space.to_values(free - steps)) / 2e-6
    assert space.to_free(values) == pytest.approx(free, abs=1e-7)
    expected = space.log_prior(values) + np.linalg.slogdet(jacobian)[1]
    assert space.log_prior_free(free) == pytest.approx(expected, abs=1e-5)


def test_what_is_estimated(table):
    data = table(TIMES, VALUES)
    everything = problem(DECAY + "c = 1\nobserve x ~ normal(c*x, s)", data)
    assert everything.space.names == ("k", "c", "s")
    assert "k ~ lognormal(0.5, 2.3)" in everything.assumed
    assert everything.model.priors["s"].family == "loguniform"
    assert problem(KNOWN + "c = 1", data).space.names == ("k",)


@pytest.mark.parametrize("values", [VALUES, VALUES - 1, VALUES - 2])
def test_assumed_lines_are_model_text_and_leave_nothing_to_assume(table, values):
    text = "`IL-6`' = -noise_df*`IL-6`\n`IL-6`(0) = 10\nnoise_df = 0.5\n"
    data = table(TIMES, values, "IL-6", study=["a", "a", "b", "b"])
    found = problem(text, data)
    again = problem(text + "\n".join(found.assumed), data)
    assert again.assumed == ()
    assert again.model == found.model
    assert {effect.label for effect in found.space.effects} == {"study"}
    assert np.isfinite(at_nominal(found)).all()


def test_only_a_row_that_equals_a_fixed_start_is_left_out(table):
    data = table([0, 0, 1, 2], [10.0, 9.0, 6.0, 4.0])
    found = problem(KNOWN, data)
    assert found.used.tolist() == [False, True, True, True]
    assert "fixed start" in found.remarks[0]
    assert problem(KNOWN.replace("= 10", "= x0") + "x0 ~ normal(10, 1)", data).used.all()


def test_a_variable_that_matches_nothing_is_reported(table):
    data = table(TIMES, VALUES, ["x", "x", "y", "y"])
    assert "'y' matches nothing" in problem(KNOWN, data).notes[0]
    with pytest.raises(ht.DataError, match="Did you mean 'x'"):
        problem(KNOWN, table(TIMES, VALUES, "X"))


@pytest.mark.parametrize(
    ("text", "values", "columns", "message"),
    [
        (
            DECAY + "observe x ~ lognormal(x, s)",
            VALUES - 1,
            {},
            r"row \d.*x = 0 at time 4.*student",
        ),
        (DECAY + "observe x ~ lognormal(0*x, s)", VALUES, {}, r"row \d.*predicts zero"),
        (DECAY + "observe x ~ poisson(x)", VALUES / 4, {}, "whole numbers"),
        (DECAY + "start at t = 2", VALUES, {}, "before the start"),
        (DECAY, VALUES, {"condition": list("aabb")}, "k differs by condition"),
        (DECAY + "k[treatd] = 1", VALUES, {"condition": ["ctl", "treated"] * 2}, "mean 'treated'"),
        (DECAY + "k differs by condition", VALUES, {}, "no condition column"),
        (DECAY + "k varies by mice", VALUES, {"mouse": list("aabb")}, "Choose from: mouse"),
        (KNOWN + "k varies by m\nk_sd_m = 0", VALUES, {"m": list("aabb")}, "must be positive"),
        ("x[t+1] ~ normal(k*x, 1)\nx(0) = 1\nk = 1", VALUES, {}, "process noise"),
    ],
)
def test_refusals_name_the_cause(table, text, values, columns, message):
    with pytest.raises(ht.InputError, match=message):
        problem(text, table(TIMES, values, **columns))


def test_a_problem_pickles(table):
    found = problem(DECAY, table(TIMES, VALUES, study=list("aabb")))
    assert (at_nominal(pickle.loads(pickle.dumps(found))) == at_nominal(found)).all()
