import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.interop.petab_export import write_petab
from hortega.interop.sbml_export import write_sbml
from hortega.likelihood.preparation import prepare

libsbml = pytest.importorskip("libsbml")

MODELS = {
    "names": """
        `IL-6`' = β*time - μ*`IL-6`/(K + `IL-6`) + `t`; `IL-6`(0) = 2*K
        IL_6' = -IL_6/3 + log10(1 + `IL-6`) + sin(pi*t)^2; IL_6(0) = 1
        time = exp(-t); β = 2; μ = 1.5; K = 0.5; `t` = 0.1
    """,
    "inputs": """
        x' = u - x*min(1, abs(x)) + where(t > 1 and not x > 9, 1, 0) + (t < 2); x(0) = 1
        u = interpolate(t, [0.5, 2, 4], [1, 3, 0])
        infuse 6 into x from 3 to 4
    """,
    "events": """
        x' = -k*x; x(0) = 1; k = 0.5; dose = 2
        every 0.75 from -1.5 to 3: x += dose
        at t = 1.5: x = x/2, k = 2*k
        at t = -1: x = 100
        when x < 0.7, priority 1: x = 1.2
    """,
}
TIMES = np.array([0, 0.4, 1.1, 1.7, 2.6, 3.3, 4.9])


def validation_errors(path):
    document = libsbml.readSBMLFromFile(str(path))
    document.checkConsistency()
    errors = map(document.getError, range(document.getNumErrors()))
    return [error.getMessage() for error in errors if error.isError() or error.isFatal()]


@pytest.mark.parametrize("name", MODELS)
def test_sbml_validates_and_gives_the_same_trajectory_in_roadrunner(name, tmp_path):
    roadrunner = pytest.importorskip("roadrunner")
    model = ht.parse_model(MODELS[name])
    write_sbml(model, path := tmp_path / "model.xml")
    assert validation_errors(path) == []
    peer = roadrunner.RoadRunner(str(path))
    peer.integrator.relative_tolerance = peer.integrator.absolute_tolerance = 1e-11
    ids = peer.model.getFloatingSpeciesIds()[: len(model.states)]
    theirs = np.array(peer.simulate(times=list(TIMES), selections=ids))
    ours = ht.simulate(model, TIMES, rtol=1e-9).values[:, 0].T
    # Tools differ on whether the first row comes before or after an event at the start.
    np.testing.assert_allclose(theirs[1:], ours[1:], rtol=1e-6)


def test_sbml_reads_back_with_a_shifted_start_and_a_condition(tmp_path):
    model = ht.parse_model("x' = k*t; x(0) = 1; k = 1; k[b] = 2; start at t = 10")
    with pytest.warns(ht.HortegaWarning, match="t = 10"):
        write_sbml(model, tmp_path / "m.xml", condition="b")
    assert ht.simulate(ht.read_model(tmp_path / "m.xml"), [1])["x"] == pytest.approx(1 + 21)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x[t+1] = x/2; x(0) = 1", "discrete time"),
        ("x' = 1 - x; x(0) = 0; start at steady state", "steady state"),
    ],
)
def test_what_sbml_cannot_say_is_refused(text, cause, tmp_path):
    with pytest.raises(ht.ModelError, match=cause):
        write_sbml(ht.parse_model(text), tmp_path / "m.xml")
    assert not list(tmp_path.iterdir())


def observations(**columns):
    rows = [(t, v, c) for c in ("sham", "high dose") for v in ("x", "IL-6") for t in (1, 2, 4)]
    table = pd.DataFrame(rows, columns=["time", "variable", "condition"])
    return ht.read_data(table.assign(value=np.linspace(0.5, 3, len(table)), **columns))


OBSERVED = """
    x' = p - k*x; x(0) = 1
    k ~ gamma(2, 3); p ~ lognormal(1, 0.5, upper=9); s ~ halfnormal(2)
    observe x ~ normal(x, s)
    observe `IL-6` ~ lognormal(2*exp(-t) + x, 0.3)
"""


@pytest.mark.parametrize(
    ("lines", "columns"),
    [
        ("k differs by condition; x(0)[sham] = 2*p; at t = 1.5: x += 1", {"n": 3}),
        ("p[high dose] = 3*exp(-t); k[sham] ~ uniform(0, 1); start at t = 0.5", {"sd": 0.2}),
        ("start at steady state; d = 0; d[high dose] = 2; every 2 from 0 to 3: p += d", {}),
    ],
)
def test_petab_passes_its_linter_and_keeps_likelihood_and_priors(lines, columns, tmp_path):
    pytest.importorskip("petab")
    model, data = ht.parse_model(OBSERVED).with_lines(lines), observations(**columns)
    read = ht.read_petab(write_petab(model, data, tmp_path))
    assert validation_errors(tmp_path / "model.xml") == []
    problem = prepare(model, data, rtol=1e-9)
    nominal = problem.space.nominal[None]
    assert read.log_likelihood() == pytest.approx(problem.log_likelihood(nominal)[0], rel=1e-7)
    assert read.log_prior() == pytest.approx(problem.space.log_prior(nominal)[0])


def test_petab_gives_unobserved_variables_normal_noise_and_overwrites_nothing(tmp_path):
    model = ht.parse_model("x' = -k*x; x(0) = 4; k = 0.5")
    data = pd.DataFrame({"time": [1, 2, 3], "x": [2.5, 1.4, 1.0]})
    (tmp_path / "measurements.tsv").write_text("mine")
    with pytest.warns(ht.HortegaWarning, match="normal"):
        with pytest.raises(ht.InputError, match="exists"):
            write_petab(model, data, tmp_path)
        assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
        write_petab(model, data, tmp_path, overwrite=True)
    listed = pd.read_csv(tmp_path / "parameters.tsv", sep="\t")
    assert set(listed["parameterId"][listed["estimate"]]) == {"k", "sigma_x"}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("k varies by condition", "varies by"),
        ("observe x ~ student(x, s); k[sham] = 1", "student noise"),
        ("k[sham] ~ beta(2, 2)", "beta"),
    ],
)
def test_what_petab_cannot_say_is_refused(lines, cause, tmp_path):
    with pytest.raises(ht.ModelError, match=cause):
        write_petab(ht.parse_model(OBSERVED).with_lines(lines), observations(), tmp_path)
