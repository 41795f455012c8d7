"""The public test suites. `python -m benchmarks.studies.standards` simulates every SBML case."""

import pytest

import hortega as ht
from benchmarks.races.likelihood import problems
from benchmarks.studies.standards import (
    benchmark_errors,
    gradient_error,
    petab_case,
    sbml_case,
    simulation_error,
)
from hortega.interop.petab_formulas import formula
from hortega.model.algebra import constant

pytest.importorskip("petab")
yaml = pytest.importorskip("yaml")


def test_every_sbml_case_is_imported_and_parses_back(suites):
    files = sorted((suites / "sbml-suite").glob("*/*.xml"))
    models = [ht.read_model(file) for file in files]
    assert len(models) >= 200
    assert [m.name for m in models if ht.parse_model(str(m)) != m] == []


def test_sbml_cases_give_the_published_results(suites):
    # Each case compiles a kernel, so this takes every sixth of the later, harder half.
    folders = sorted((suites / "sbml-suite").glob("[0-9]*"))[100::6]
    assert [folder.name for folder in folders if not sbml_case(folder)] == []


@pytest.mark.parametrize(("version", "count"), [("v1", 20), ("v2", 31)])
def test_every_petab_case_passes(suites, version, count):
    folders = sorted((suites / "petab-suite" / version).glob("[0-9]*"))
    assert sum(map(petab_case, folders)) == count


def test_petab_formulas_have_their_published_values(suites):
    cases = yaml.safe_load((suites / "petab-suite/v2/math_tests.yaml").read_text())["cases"]
    numeric = [case for case in cases if not isinstance(case["expected"], str)]
    found = [constant(formula(case["expression"], {})) for case in numeric]
    assert len(found) > 80
    assert found == pytest.approx([case["expected"] for case in numeric], abs=1e-12)


def test_benchmark_problems_give_their_reference_likelihoods(suites):
    errors = dict(benchmark_errors(suites / "petab-benchmarks"))
    assert len(errors) == 8
    assert errors == pytest.approx(dict.fromkeys(errors, 0), abs=1e-3)


# The log-likelihoods that AMICI 1.0.1 gives at relative tolerances of 1e-10 or less. Those of
# Bachmann and Isensee are also published, to three decimals.
LARGER = {
    "Armistead_CellDeathDis2024": 301.916182,
    "Bachmann_MSB2011": 418.405721,
    "Isensee_JCB2018": -3949.375967,
    "Lucarelli_CellSystems2018": -1681.605980,
    "Rahman_MBS2016": -21.153490,
    "Raia_CancerResearch2011": -346.089781,
    "Smith_BMCSystBiol2013": -888198.438947,
    "Zhao_QuantBiol2020": -777.344230,
}


@pytest.mark.parametrize("name", LARGER)
def test_larger_problems_give_their_likelihoods_and_published_simulations(suites, name):
    folder = suites / "petab-larger" / name
    problem = ht.read_petab(folder / f"{name}.yaml")
    assert problem.log_likelihood() == pytest.approx(LARGER[name], abs=1e-3)
    assert simulation_error(problem, folder) < 1e-4


def test_gradients_of_the_published_problems_agree_with_differences(suites):
    errors = {path.stem: gradient_error(ht.read_petab(path), directions=2) for path in problems()}
    assert len(errors) == 16
    assert errors == pytest.approx(dict.fromkeys(errors, 0), abs=1e-5)
