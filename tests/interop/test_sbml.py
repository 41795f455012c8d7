import math
import sys

import numpy as np
import pytest

import hortega as ht
from hortega.interop.sbml_import import parse_sbml

libsbml = pytest.importorskip("libsbml")


class Builder:
    """Small SBML models, with formulas in libSBML's infix notation."""

    def __init__(self, level=3, version=2):
        self.document = libsbml.SBMLDocument(level, version)
        self.sbml = self.document.createModel()

    def add(self, kind, formula=None, parent=None, **attributes):
        element = getattr(parent or self.sbml, f"create{kind}")()
        defaults = {
            "Species": {
                "compartment": "V",
                "hasOnlySubstanceUnits": False,
                "boundaryCondition": False,
            },
            "Reaction": {"reversible": False},
        }
        constant = {"constant": False} if hasattr(element, "setConstant") else {}
        for key, value in (constant | defaults.get(kind, {}) | attributes).items():
            getattr(element, f"set{key[0].upper()}{key[1:]}")(value)
        if formula is not None:
            element.setMath(libsbml.parseL3FormulaWithModel(formula, self.sbml))
        return element

    def define(self, name, formula, kind="AssignmentRule"):
        if self.sbml.getElementBySId(name) is None:
            self.add("Parameter", id=name)
        self.add(kind, formula, **{"symbol" if kind == "InitialAssignment" else "variable": name})

    def removal(self, rate="1*S", size=2.0):
        self.add("Compartment", id="V", size=size)
        self.add("Species", id="S", initialConcentration=10.0)
        reaction = self.add("Reaction", id="J")
        reference = self.add("Reactant", parent=reaction, species="S", stoichiometry=1.0)
        return reference, self.add("KineticLaw", rate, reaction)

    def event(self, trigger, priority=None, **assignments):
        event = self.add("Event", useValuesFromTriggerTime=True)
        self.add("Trigger", trigger, event, initialValue=True, persistent=True)
        if priority is not None:
            self.add("Priority", priority, event)
        for name, formula in assignments.items():
            self.add("EventAssignment", formula, event, variable=name)
        return event

    @property
    def text(self):
        return libsbml.writeSBMLToString(self.document)

    def at(self, time, *outputs):
        model = parse_sbml(self.text)
        assert ht.parse_model(str(model)) == model
        return list(ht.simulate(model, [time], outputs=outputs, rtol=1e-8).values.ravel())


@pytest.mark.parametrize("level", [(2, 1), (2, 4), (3, 2)])
def test_a_rate_is_an_amount_per_time(level, tmp_path):
    (sbml := Builder(*level)).removal()
    (tmp_path / "m.xml").write_text(sbml.text, encoding="utf-16")
    outputs = ["S", "concentration(S)", "amount(S)", "amount(S)/V"]
    run = ht.simulate(ht.read_model(tmp_path / "m.xml"), [1], outputs=outputs)
    assert run.values.ravel() == pytest.approx(np.array([1, 1, 2, 1]) * 6.0653, rel=1e-5)


def test_mathml_means_what_the_specification_says():
    expected = {
        "log10(100*u)": 2,
        "log(2, 8*u)": 3,
        "root(3, 27*u) + sqrt(4*u)": 5,
        "rem(-7*u, 2) + 10*rem(7*u, -2)": 9,
        "quotient(-7*u, 2)": -3,
        "factorial(4*u)": 24,
        "lt(0, u, 2, 3) + 2*lt(0, u, 1) + 4*eq(u, 1, 1)": 5,
        "xor(u, 2*u, 3*u) + 2*xor(u, u) + 4*implies(u - 1, false)": 5,
        "plus() + times() + and() + or() + and(3*u) + true": 4,
        "piecewise(1, u - 1, 2, 5*u, 3) + piecewise(7)": 9,
        "piecewise(1, u > 2)": math.nan,
        "u*INF": math.inf,
        "arccot(-u) + arcsec(2*u) + sech(0*u)": -math.pi / 4 + math.pi / 3 + 1,
        "avogadro*u/1e23 + ln(exponentiale*u)": 7.02214179,
        "min(3, u, 2) + max(u) + ceil(-1.5*u)": 1,
        "twice(twice(u)) + time": 5,
    }
    sbml = Builder()
    sbml.add("FunctionDefinition", "lambda(u, 2*u)", id="twice")
    sbml.add("Parameter", id="u", value=1.0)
    for place, formula in enumerate(expected):
        sbml.define(f"y{place}", formula)
    found = sbml.at(1, *(f"y{place}" for place in range(len(expected))))
    assert dict(zip(expected, found, strict=True)) == pytest.approx(expected, nan_ok=True)


def test_a_logarithm_without_a_base_is_decimal():
    (sbml := Builder()).define("y", "ln(100)")
    assert ht.simulate(parse_sbml(sbml.text.replace("<ln/>", "<log/>")), [0])["y"] == pytest.approx(
        2
    )


def test_ids_keep_their_meaning_whatever_they_are_called():
    sbml = Builder()
    sbml.add("Parameter", id="t", value=3.0)
    sbml.add("Parameter", id="pi", value=5.0)
    sbml.define("exp", "t*pi + time")
    assert sbml.at(2, "t", "pi", "exp") == [3, 5, 17]


def test_values_that_are_not_finite_can_be_reported():
    sbml = Builder()
    for name, value in {"a": math.inf, "b": -math.inf, "c": math.nan}.items():
        sbml.add("Parameter", id=name, value=value)
    assert sbml.at(1, "a", "b", "c") == pytest.approx([math.inf, -math.inf, math.nan], nan_ok=True)


def test_a_species_without_a_value_spoils_nothing_else():
    (sbml := Builder()).removal("piecewise(S, time, 0)")
    sbml.add("Species", id="unused")
    assert sbml.at(1, "S", "unused") == pytest.approx([6.0653066, math.nan], nan_ok=True)


def test_local_parameters_conversion_factors_and_stoichiometries():
    sbml = Builder()
    reference, law = sbml.removal("k*S")
    sbml.add("LocalParameter", parent=law, id="k", value=0.5)
    for name, value in {"k": 100.0, "J_k": 100.0, "factor": 3.0}.items():
        sbml.add("Parameter", id=name, value=value)
    sbml.sbml.setConversionFactor("factor")
    reference.setId("n")
    sbml.define("n", "2*time")
    assert sbml.at(1, "S", "n") == pytest.approx([10 * math.exp(-0.75), 2])


def test_stoichiometry_math_of_level_2():
    reference, _ = (sbml := Builder(2, 4)).removal()
    sbml.add("StoichiometryMath", "2*2", reference)
    assert sbml.at(1, "S") == pytest.approx([10 * math.exp(-2)])


@pytest.mark.parametrize(("kind", "formula"), [("RateRule", "2"), ("AssignmentRule", "2 + 2*time")])
def test_a_growing_compartment_dilutes(kind, formula):
    (sbml := Builder()).removal()
    sbml.define("V", formula, kind)
    amount = 20 / math.sqrt(2)
    assert sbml.at(1, "amount(S)", "S") == pytest.approx([amount, amount / 4])


def test_the_rate_of_a_concentration_includes_dilution():
    (sbml := Builder()).removal()
    sbml.define("V", "2", "RateRule")
    sbml.define("r", "rateOf(S)")
    sbml.define("r0", "rateOf(S)", "InitialAssignment")
    assert sbml.at(1, "r", "r0") == pytest.approx([-15 / 2**2.5, -15])


def test_an_initial_assignment_holds_only_at_the_start():
    (sbml := Builder()).removal()
    sbml.add("Parameter", id="k", value=1.0)
    sbml.define("first", "S + k + time", "InitialAssignment")
    sbml.event("time > 0.5", k="7")
    assert sbml.at(1, "first", "k") == [11, 7]


def test_an_event_on_a_size_keeps_amounts():
    (sbml := Builder()).removal("0")
    sbml.add("Species", id="R", initialConcentration=1.0)
    sbml.define("R", "1", "RateRule")
    sbml.add("Parameter", id="p", value=1.0)
    sbml.define("V", "2*p")
    sbml.event("time >= 1", p="2")
    assert sbml.at(2, "S", "R") == pytest.approx([5, 2])


def test_a_concentration_is_set_in_the_size_of_the_moment():
    (sbml := Builder()).removal("0")
    sbml.event("time >= 1", priority="1", S="S + 1")
    sbml.event("time >= 1", priority="2", V="8")
    assert sbml.at(2, "S", "amount(S)") == pytest.approx([11, 88])


def test_missing_formulas_change_nothing():
    sbml = Builder()
    sbml.removal(None)
    sbml.add("Parameter", id="p", value=4.0)
    sbml.add("AssignmentRule", variable="p")
    sbml.add("InitialAssignment", symbol="S")
    sbml.event(None, p="1")
    sbml.add("Delay", parent=sbml.event("time > 0.5", p=None))
    assert sbml.at(1, "S", "p") == [10, 4]


def test_nested_functions_are_not_written_out():
    sbml = Builder()
    sbml.add("FunctionDefinition", "lambda(x, x)", id="f0")
    for n in range(40):
        sbml.add("FunctionDefinition", f"lambda(x, f{n}(x) + f{n}(x))", id=f"f{n + 1}")
    sbml.define("y", "f40(time)")
    assert len(str(parse_sbml(sbml.text))) < 100_000


def with_comp(builder):
    builder.document.enablePackage(libsbml.CompExtension.getXmlnsL3V1V1(), "c", True)
    return builder.sbml


@pytest.mark.parametrize("package", ["comp", "distrib", "fbc", "unheardof"])
@pytest.mark.parametrize("required", ["true", "false"])
def test_a_package_that_is_declared_and_not_used_changes_nothing(package, required):
    (sbml := Builder(3, 2)).removal()
    uri = f"http://www.sbml.org/sbml/level3/version1/{package}/version1"
    text = sbml.text.replace("<sbml ", f'<sbml xmlns:p="{uri}" p:required="{required}" ')
    assert parse_sbml(text) == parse_sbml(sbml.text)
    with pytest.raises(ht.ModelError, match=f"package '{package}'"):
        parse_sbml(text.replace("<species ", '<species p:charge="1" '))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda b: b.add("AlgebraicRule", "S - 1"), "Algebraic rules"),
        (lambda b: b.define("y", "delay(S, 1)"), "delay function"),
        (lambda b: b.add("Delay", "1", b.event("time > 1", S="1")), "Events with a delay"),
        (lambda b: b.sbml.getReaction(0).setFast(True), "Fast reactions"),
        (lambda b: with_comp(b).getPlugin("comp").createSubmodel(), "package 'comp'"),
        (lambda b: with_comp(b).getSpecies(0).getPlugin("comp").createReplacedBy(), "'comp'"),
        (lambda b: b.define("y", "2*s"), "'s' is used but not defined. Did you mean 'S'"),
        (lambda b: b.define("y", "f(S)"), "function 'f' is not defined"),
        (lambda b: b.define("y", "y + 1"), "cycle"),
        (lambda b: b.define("S", "1", "RateRule"), "already set"),
    ],
)
def test_what_is_unsupported_or_unsound_is_refused_by_name(change, cause):
    (sbml := Builder(3, 1)).removal()
    sbml.sbml.getReaction(0).setFast(False)
    change(sbml)
    with pytest.raises(ht.ModelError, match=cause):
        parse_sbml(sbml.text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<html></html>", "not SBML"),
        ("<sbml>\n<model>", "line 2: The XML is broken"),
        ("<sbml>" + "<a>" * 10_000, "nested over the limit"),
        ('<!DOCTYPE sbml [<!ENTITY a "b">]><sbml/>', "entities"),
        ("<sbml/>", "cannot be imported"),
    ],
    ids=lambda text: text[:20],
)
def test_broken_xml_is_refused(text, cause):
    with pytest.raises(ht.ModelError, match=cause):
        parse_sbml(text)


def test_a_missing_extra_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "libsbml", None)
    with pytest.raises(ht.InputError, match=r"hortega\[sbml\]"):
        parse_sbml("<sbml/>")
