"""From a Model to SBML Level 3 Version 2.

A state is a species with a rate rule, in a compartment of size 1. A named expression is a
parameter with an assignment rule.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import count, pairwise
from typing import Any

import sympy
from sympy import Expr, S

from hortega.core.errors import InputError, ModelError, require_known, warn
from hortega.core.storage import PathLike, write_text
from hortega.interop.extras import extra
from hortega.model import algebra as a
from hortega.model import functions as f
from hortega.model.model import At, Model, When

_CONDITIONS = {
    f.Less: "RELATIONAL_LT",
    f.LessEqual: "RELATIONAL_LEQ",
    f.Equal: "RELATIONAL_EQ",
    f.And: "LOGICAL_AND",
    f.Or: "LOGICAL_OR",
    f.Not: "LOGICAL_NOT",
}
_FUNCTIONS = {
    **{
        kind: f"FUNCTION_{re.sub('^a', 'arc', kind.__name__).upper()}"
        for kind in f.SMOOTH_FUNCTIONS
    },
    sympy.log: "FUNCTION_LN",
    sympy.Pow: "FUNCTION_POWER",
    f.Minimum: "FUNCTION_MIN",
    f.Maximum: "FUNCTION_MAX",
    f.Absolute: "FUNCTION_ABS",
    f.Floor: "FUNCTION_FLOOR",
}
# An event with no priority goes after any that has one.
LOWEST_PRIORITY = -1e12


class Identifiers:
    """A valid and distinct id for each name. A name that is one already stays as it is."""

    def __init__(self, names: Iterable[str], reserved: Collection[str] = ()) -> None:
        self._reserved = reserved
        self._ids = {name: name for name in names if self._is_valid(name)}
        self._taken = set(self._ids)

    def _is_valid(self, name: str) -> bool:
        return name.isascii() and name.isidentifier() and name.lower() not in self._reserved

    def __call__(self, name: str) -> str:
        if name not in self._ids:
            stem = re.sub(r"[^A-Za-z0-9_]+", "_", "".join(map(_spelt, name))).strip("_")
            stem = stem if self._is_valid(stem) else f"x_{stem}"
            choices = (stem if n == 1 else f"{stem}_{n}" for n in count(1))
            self._ids[name] = next(choice for choice in choices if choice not in self._taken)
            self._taken.add(self._ids[name])
        return self._ids[name]


def _spelt(character: str) -> str:
    """A Greek letter by its name, and any other without its accent."""
    name = unicodedata.name(character, "")
    if name.startswith("GREEK"):
        return name.split()[-1].lower().replace("lamda", "lambda")
    return unicodedata.normalize("NFKD", character)[0]


class MathWriter:
    """Turns expressions into libSBML's trees, keeping numbers and truth values apart."""

    def __init__(self, ids: Callable[[str], str]) -> None:
        self.libsbml, self.ids = extra("libsbml"), ids

    def _node(self, kind: str, *children: Any) -> Any:
        node = self.libsbml.ASTNode(getattr(self.libsbml, f"AST_{kind}"))
        for child in children:
            node.addChild(child)
        return node

    def condition(self, e: Expr) -> Any:
        if (e := a.truth(e)).is_Number:
            return self._node("CONSTANT_TRUE" if e else "CONSTANT_FALSE")
        convert = self.condition if isinstance(e, f.And | f.Or | f.Not) else self.number
        return self._node(_CONDITIONS[e.func], *map(convert, e.args))

    def number(self, e: Expr) -> Any:
        if e.is_Symbol:
            node = self._node("NAME_TIME" if e == f.TIME else "NAME")
            # libSBML's validator mistakes time for any variable that has its label.
            node.setName(self.ids("(time)" if e == f.TIME else e.name))
            return node
        if not e.args:
            node = self._node("REAL")
            node.setValue(float(e))
            return self._node("CONSTANT_PI") if e == a.PI else node
        if a.is_negative(e):
            return self._node("MINUS", self.number(a.negative(e)))
        if e.is_Add:
            return self._split("PLUS", "MINUS", e.args, _subtracted)
        if e.is_Mul or a.divisor(e) is not None:
            return self._split("TIMES", "DIVIDE", sympy.Mul.make_args(e), a.divisor)
        if e.func in _CONDITIONS or isinstance(e, f.Where):
            test, yes, no = e.args if isinstance(e, f.Where) else (e, S.One, S.Zero)
            pieces = self.number(yes), self.condition(test), self.number(no)
            return self._node("FUNCTION_PIECEWISE", *pieces)
        if isinstance(e, f.Interpolate):
            return self._table(*e.args)
        if isinstance(e, sympy.gamma):
            return self._node("FUNCTION_FACTORIAL", self.number(a.factorial_of(e)))
        return self._node(_FUNCTIONS[e.func], *map(self.number, e.args))

    def _split(
        self, join: str, undo: str, parts: Iterable[Expr], inverse: Callable[[Expr], Expr | None]
    ) -> Any:
        """What is added less what is subtracted, or what multiplies over what divides."""

        def joined(items: list[Expr]) -> Any:
            if len(items) > 1:
                return self._node(join, *map(self.number, items))
            return self.number(items[0] if items else a.number(int(join == "TIMES")))

        kept = joined([part for part in parts if inverse(part) is None])
        undone = [x for part in parts if (x := inverse(part)) is not None]
        return self._node(undo, kept, joined(undone)) if undone else kept

    def _table(self, x: Expr, *points: Expr) -> Any:
        pieces = [self.number(points[1]), self.condition(a.compare("<", x, points[0]))]
        for (x0, y0), (x1, y1) in pairwise(zip(points[::2], points[1::2], strict=True)):
            line = a.total(y0, a.product((y1 - y0) / (x1 - x0), a.difference(x, x0)))
            pieces += [self.number(line), self.condition(a.compare("<", x, x1))]
        return self._node("FUNCTION_PIECEWISE", *pieces, self.number(points[-1]))


def _subtracted(term: Expr) -> Expr | None:
    return a.negative(term) if a.is_negative(term) else None


def write_sbml(
    model: Model, path: PathLike, *, condition: str | None = None, overwrite: bool = False
) -> None:
    """Write a model's dynamics, at its nominal values, as SBML Level 3 Version 2.

    SBML holds no priors, noise or groups: `write_petab` writes the first two. Needs the extra
    `hortega[sbml]`.

    Args:
        condition: The experimental condition to write the model in.
        overwrite: Whether to replace an existing file.
    """
    if not isinstance(model, Model):
        raise InputError(f"write_sbml needs a Model, not {model!r:.60}.")
    if model.steady_start:
        raise ModelError("SBML cannot say 'start at steady state'. PEtab can: use write_petab.")
    if condition is not None:
        require_known(condition, model.conditions, "condition")
    elif len(model.conditions) > 1:
        warn("SBML has no conditions, so the model is written in none. Choose one with condition=.")
    model = model.under(condition)
    if model.start_time:
        warn(f"SBML starts at time 0, which stands here for t = {model.start_time:g}.")
    ids = Identifiers([*model.equations, *model.parameters, *model.expressions])
    write_text(path, sbml_text(model, ids, origin=model.start_time), overwrite=overwrite)


def sbml_text(model: Model, ids: Identifiers, origin: float = 0.0) -> str:
    """The SBML of a model's dynamics. Its time 0 is the model's time `origin`."""
    if model.discrete:
        raise ModelError("SBML has no discrete time, so a model with x[t+1] cannot be written.")
    libsbml, writer = extra("libsbml"), MathWriter(ids)
    model = _with_triggers(model)
    shift = {f.TIME: a.total(f.TIME, a.tidy_number(origin))} if origin else {}
    document = libsbml.SBMLDocument(3, 2)
    sbml = document.createModel()
    sbml.setId(ids(f"{model.name} model"))
    sbml.setName(_printable(model.name))

    def named(element: Any, name: str, *, constant: bool) -> Any:
        element.setId(ids(name))
        element.setConstant(constant)
        if ids(name) != name:
            element.setName(_printable(name))
        return element

    def with_math(element: Any, expression: Expr, convert: Any = writer.number) -> Any:
        element.setMath(convert(a.substitute(expression, shift)))
        return element

    compartment = named(sbml.createCompartment(), "default compartment", constant=True)
    compartment.setSpatialDimensions(3)
    compartment.setSize(1.0)
    for name, rate in model.equations.items():
        species = named(sbml.createSpecies(), name, constant=False)
        species.setCompartment(compartment.getId())
        species.setHasOnlySubstanceUnits(True)
        species.setBoundaryCondition(False)
        if (start := a.constant(model.starts[name])) is None:
            with_math(sbml.createInitialAssignment(), model.starts[name]).setSymbol(ids(name))
        else:
            species.setInitialAmount(start)
        with_math(sbml.createRateRule(), rate).setVariable(ids(name))
    targets = {name for event in model.events for name in event.assignments}
    for name, value in model.parameters.items():
        named(sbml.createParameter(), name, constant=name not in targets).setValue(value)
    for name, expression in _wanted_expressions(model).items():
        named(sbml.createParameter(), name, constant=False)
        with_math(sbml.createAssignmentRule(), expression).setVariable(ids(name))
    for place, when in enumerate(model.events, 1):
        assert isinstance(when, When)
        event = sbml.createEvent()
        event.setId(ids(f"event {place}"))
        event.setUseValuesFromTriggerTime(when.early_values)
        trigger = with_math(event.createTrigger(), when.trigger, writer.condition)
        trigger.setInitialValue(not when.at_start)
        trigger.setPersistent(when.persistent)
        if len(model.events) > 1:  # SBML would leave the order of coinciding events open
            in_turn = a.number(LOWEST_PRIORITY - place)
            with_math(event.createPriority(), in_turn if when.priority is None else when.priority)
        for name, expression in when.assignments.items():
            with_math(event.createEventAssignment(), expression).setVariable(ids(name))
    return str(libsbml.writeSBMLToString(document))


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))


def _wanted_expressions(model: Model) -> dict[str, Expr]:
    """The named expressions, without the unused ones that an import adds for every species."""
    added = {k for k in model.expressions if k.startswith(("amount(", "concentration("))}
    roots = [*model.equations.values(), *model.starts.values()]
    roots += [value for name, value in model.expressions.items() if name not in added]
    unused = added - model.reach(*roots, *(x for e in model.events for x in e.expressions))
    return {name: value for name, value in model.expressions.items() if name not in unused}


def _with_triggers(model: Model) -> Model:
    """The model with each timed event as a triggered one, and a state to count any repeats."""
    equations, starts, events = dict(model.equations), dict(model.starts), list(model.events)
    start, margin = a.tidy_number(model.start_time), a.number(1e-9)
    for place, event in enumerate(model.events):
        if not isinstance(event, At):
            continue
        due, assignments = event.time, dict(event.assignments)
        # An event that is timed before the start never happens.
        limits = [a.compare(">=", due, start)]
        if event.period is not None:
            name = f"repeats of event {place + 1}"
            behind = a.quotient(a.difference(start, event.time), event.period)
            missed = a.call(f.Maximum, S.Zero, a.ceiling(a.difference(behind, margin)))
            equations[name], starts[name] = S.Zero, missed
            assignments[name] = a.total(f.symbol(name), S.One)
            due, limits = a.total(event.time, a.product(f.symbol(name), event.period)), []
            if event.until is not None and a.constant(event.until) != math.inf:
                last = a.total(event.until, a.product(margin, event.period))
                limits = [a.compare("<=", due, last)]
        limits = [limit for limit in limits if a.constant(limit) != 1]
        events[place] = When(a.call(f.And, a.compare(">=", f.TIME, due), *limits), assignments)
    return replace(model, equations=equations, starts=starts, events=tuple(events))
