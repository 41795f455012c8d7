import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import hortega as ht
from hortega.interop.sbml_export import write_sbml

pytest.importorskip("petab")

YAML = """
format_version: 1
parameter_file: parameters.tsv
problems:
- sbml_files: [model.xml]
  condition_files: [conditions.tsv]
  observable_files: [observables.tsv]
  measurement_files: [measurements.tsv]
"""
TABLES = {
    "parameters": """
        parameterId|parameterScale|lowerBound|upperBound|nominalValue|estimate|objectivePriorType|objectivePriorParameters
        k|log10|0.01|100|0.5|1|parameterScaleNormal|0;1
        high|log10|0.01|100|4|1||
        gain|lin|0|10|3|1||
    """,
    "conditions": """
        conditionId|p
        fed|high
        usual|
        starved|0
    """,
    "observables": """
        observableId|observableFormula|noiseFormula|observableTransformation|noiseDistribution
        y|observableParameter1_y*x|noiseParameter1_y|lin|normal
        z|x|0.2|log10|laplace
    """,
    "measurements": """
        observableId|preequilibrationConditionId|simulationConditionId|time|measurement|observableParameters|noiseParameters
        y|fed|starved|2|9|gain|0.5
        y|fed|usual|2|4|1|0.25
        y||starved|2|0.3|1|0.1
        z||usual|inf|2.5||
    """,
}


def problem_file(folder, old="", new=""):
    write_sbml(ht.parse_model("x' = p - k*x; x(0) = 1; p = 1; k = 9"), folder / "model.xml")
    files = {f"{name}.tsv": "\n".join(text.split()) for name, text in TABLES.items()}
    for name, text in (files | {"problem.yaml": YAML}).items():
        (folder / name).write_text(text.replace(old, new).replace("|", "\t"))
    return folder / "problem.yaml"


def test_experiments_with_and_without_settling_match_the_analytic_solution(tmp_path):
    problem = ht.read_petab(problem_file(tmp_path))
    decay = math.exp(-1)
    expected = np.array([3 * 8 * decay, 2 + 6 * decay, decay, 2])
    assert problem.simulations()["simulation"].to_numpy() == pytest.approx(expected, rel=1e-6)
    normal = stats.norm(expected[:3], [0.5, 0.25, 0.1]).logpdf([9, 4, 0.3]).sum()
    laplace = stats.laplace(math.log10(2), 0.2).logpdf(math.log10(2.5)) - math.log(
        2.5 * math.log(10)
    )
    assert problem.log_likelihood() == pytest.approx(normal + laplace, abs=1e-5)
    assert problem.simulations({"gain": 6})["simulation"].iloc[0] == pytest.approx(2 * expected[0])
    assert ht.parse_model(str(problem.model)) == problem.model


def test_priors_follow_the_parameters_scales(tmp_path):
    priors = ht.read_petab(problem_file(tmp_path)).model.priors
    assert priors["k"].cdf(10) == pytest.approx(stats.truncnorm(-2, 2).cdf(1))
    assert (str(priors["high"]), str(priors["gain"])) == ("loguniform(0.01, 100)", "uniform(0, 10)")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version: 1", "version: 1", "no format_version"),
        ("format_version: 1", "format_version: 3", "version 3"),
        ("[model.xml]", "[model.xml, model.xml]", "2 models"),
        ("[conditions.tsv]", "[absent.tsv]", "Cannot read .*absent.tsv"),
        ("problems:", "problems: [", "not a valid PEtab problem"),
        ("z||usual", "z||unusual", "unusual"),
        ("z|x|", "z|x+*2|", "not a valid PEtab problem"),
        ("|gain|0.5", "|gian|0.5", "gian"),
    ],
)
def test_a_faulty_problem_is_refused_with_its_cause(old, new, cause, tmp_path, capfd):
    with pytest.raises(ht.InputError, match=cause):
        ht.read_petab(problem_file(tmp_path, old, new))
    assert capfd.readouterr() == ("", "")


def test_reading_imports_no_plots(tmp_path):
    model = ht.parse_model("x' = -k*x; x(0) = 1; k ~ lognormal(1, 1); observe x ~ normal(x, 1)")
    file = ht.write_petab(model, {"time": [1, 2], "x": [0.4, 0.1]}, tmp_path)
    code = (
        f"import sys, hortega; hortega.read_petab({str(file)!r});"
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_hundreds_of_conditions_with_formulas_of_their_own_are_written_and_read(tmp_path):
    count = 300
    lines = [f"k[c{i}] = max(a, {i}/100)" for i in range(count)]
    text = "\n".join(
        ["x' = -k*x; x(0) = 1; a ~ lognormal(0.5, 1)", "observe x ~ normal(x, 1)", *lines]
    )
    labels = [f"c{i}" for i in range(count)]
    data = {"condition": labels, "time": [1] * count, "x": [0.5] * count}
    model = ht.read_petab(ht.write_petab(ht.parse_model(text), data, tmp_path)).model
    for i in (0, 149, 150, 299):
        found = ht.simulate(model, [1], condition=labels[i]).values.item()
        assert found == pytest.approx(math.exp(-max(0.5, i / 100)), rel=1e-5)
