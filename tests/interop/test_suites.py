"""The public test suites. `python -m benchmarks.studies.standards` simulates every SBML case."""

import pytest

import hortega as ht
from benchmarks.studies.standards import benchmark_errors, petab_case, sbml_case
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
