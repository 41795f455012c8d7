"""From the statements of a text to what they declare."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from sympy import Expr

from hortega.core.errors import ModelError
from hortega.core.names import unused_name
from hortega.model import algebra as a
from hortega.model.checks import check_statements
from hortega.model.declarations import (
    MAX_CONDITIONS,
    MAX_EVENTS,
    MAX_STATES,
    Condition,
    Declarations,
    RandomEffect,
)
from hortega.model.functions import symbol
from hortega.model.printer import model_text
from hortega.model.statements import Statement, read_statements
from hortega.model.tokens import MAX_PROBLEMS, Source, TextProblem, refusal


def read_declarations(source: Source) -> Declarations:
    """What a text declares, or an error with every problem in it."""
    statements, problems, doubtful = read_statements(source)
    if not statements and not problems:
        raise ModelError(f"{source.name} is empty. A small model is: x' = -0.5*x; x(0) = 10")
    return _checked_model(statements, problems, doubtful, source)


def extend_model(model: Declarations, text: str) -> Declarations:
    """The model with more statements, which replace those that say the same kind of thing."""
    old_source = Source(model_text(model), model.name)
    new_source = Source(text, "The added text", first_line=len(old_source.lines) + 1)
    old, old_problems, _ = read_statements(old_source)
    new, problems, doubtful = read_statements(new_source)
    places = {statement.key: place for place, statement in enumerate(old)}
    added = []
    for statement in new:
        if statement.key in places:  # in the old one's place, which keeps the order of the states
            old[places.pop(statement.key)] = statement
        else:
            added.append(statement)
    kinds = {s.name: s.kind for s in new if s.key[0] == "definition" and s.condition is None}

    def outdated(statement: Statement) -> bool:
        kind = kinds.get(statement.name) if statement.key in places else None
        role = statement.role
        if statement.kind == "start" or role == "a state":
            return kind in ("value", "expression")
        return role == "a parameter" and kind not in (None, "value")

    statements = [statement for statement in old if not outdated(statement)] + added
    return _checked_model(statements, old_problems + problems, doubtful, old_source, new_source)


def _checked_model(
    statements: list[Statement], problems: list[TextProblem], doubtful: set[str], *sources: Source
) -> Declarations:
    if len(problems) <= MAX_PROBLEMS:
        states = [s for s in statements if s.kind in ("rate", "step")]
        events = [s for s in statements if s.kind == "event"]
        labelled = list({s.condition: s for s in statements if s.condition}.values())
        for what, found, limit in (
            ("states", states, MAX_STATES),
            ("events", events, MAX_EVENTS),
            ("conditions", labelled, MAX_CONDITIONS),
        ):
            if len(found) > limit:
                message = f"The model has {len(found):,} {what}, over the limit of {limit:,}."
                raise refusal([TextProblem(found[limit].token, message)], *sources)
        statements = list(_with_starts_as_parameters(statements, {s.name for s in states}))
        model = _assemble(statements)
        for problem in check_statements(statements, model, doubtful):
            problems.append(problem)
            if len(problems) > MAX_PROBLEMS:
                break
        if not problems:
            return model
    raise refusal(problems, *sources)


def _with_starts_as_parameters(
    statements: list[Statement], states: set[str]
) -> Iterator[Statement]:
    """Where x(0) has a prior, varies or differs, it becomes the parameter x_0."""
    discrete = {s.name for s in statements if s.kind == "step"}
    statements = [
        replace(s, kind="prior" if s.kind == "prior" else "start", of_start=0.0, condition=None)
        if s.name in discrete and s.condition == "0" and s.of_start is None
        else s
        for s in statements
    ]
    starts = {s.name: s.value for s in statements if s.kind == "start" and s.condition is None}
    remarks = ("varies", "differs", "fact")
    taken = {s.name for s in statements if s.of_start is None and s.kind not in remarks}
    promoted: dict[str, str] = {}
    for s in statements:
        if s.kind != "start" and s.of_start is not None and s.name not in promoted:
            start = starts.get(s.name)
            if start is not None and start.is_Symbol:
                promoted[s.name] = start.name
            elif s.name in states and (start is None or a.constant(start) is not None):
                promoted[s.name] = name = unused_name(f"{s.name}_0", taken)
                yield Statement("start", s.token, s.name, symbol(name), of_start=s.of_start)
    for s in statements:
        moves = s.of_start is not None and s.name in promoted
        if moves and (s.kind != "start" or a.constant(s.value) is not None):
            kind = "value" if s.kind == "start" else s.kind
            s = replace(s, kind=kind, name=promoted[s.name], of_start=None)
        yield s


def _definitions(statements: Iterable[Statement]) -> dict[str, Any]:
    """The fields that a model and a condition share. A prior's median stands in for a value."""
    kinds: dict[str, dict[str, Any]] = {"value": {}, "prior": {}, "start": {}, "expression": {}}
    order: dict[str, None] = {}
    for statement in statements:
        if statement.kind in kinds:
            kinds[statement.kind].setdefault(statement.name, statement.value)
        if statement.kind in ("value", "prior"):
            order[statement.name] = None
    values, priors = kinds["value"], kinds["prior"]
    parameters = {
        name: a.constant(values[name]) if name in values else priors[name].median for name in order
    }
    return {
        "parameters": parameters,
        "priors": {name: priors[name] for name in order if name in priors},
        "starts": kinds["start"],
        "expressions": kinds["expression"],
    }


def _assemble(statements: list[Statement]) -> Declarations:
    """The model that the statements describe, sound or not."""
    by_condition: dict[str | None, list[Statement]] = {}
    by_kind: dict[str, list[Statement]] = {}
    for statement in statements:
        by_condition.setdefault(statement.condition, []).append(statement)
        by_kind.setdefault(statement.kind, []).append(statement)

    def said(kind: str) -> dict[str, Any]:
        return {statement.name: statement.value for statement in by_kind.get(kind, ())}

    shared = _definitions(by_condition.pop(None, ()))
    conditions = {str(label): Condition(**_definitions(s)) for label, s in by_condition.items()}
    steps = said("step")
    equations = said("rate") | {name: mean for name, (mean, _) in steps.items()}
    for condition in conditions.values():
        # What only the conditions define has no value outside them.
        for name in (*condition.parameters, *condition.expressions):
            if name not in shared["expressions"] and name not in equations:
                shared["parameters"].setdefault(name, math.nan)
        for name in condition.starts:
            shared["starts"].setdefault(name, a.number(math.nan))
    inflows: dict[str, list[Expr]] = {}
    for infusion in by_kind.get("infusion", ()):
        inflows.setdefault(infusion.targets[0].text, []).append(infusion.value)
    for state in inflows.keys() & equations.keys():
        rate = equations[state]
        equations[state] = a.total(*(rate.args if rate.is_Add else [rate]), *inflows[state])
    starts = shared.pop("starts")
    differences = [(s.name, s.value) for s in by_kind.get("differs", ())]
    return Declarations(
        **shared,
        equations=equations,
        starts={state: starts[state] for state in equations if state in starts},
        observations=said("observe"),
        events=tuple(statement.value for statement in by_kind.get("event", ())),
        conditions=conditions,
        differing=tuple(name for name, label in differences if label == "condition"),
        strata=tuple(pair for pair in differences if pair[1] != "condition"),
        facts=tuple(replace(s.value, subject=s.name) for s in by_kind.get("fact", ())),
        start_stated="start time" in by_kind,
        random_effects=tuple(RandomEffect(s.name, s.value) for s in by_kind.get("varies", ())),
        start_time=said("start time").get("", 0.0),
        steady_start="steady" in by_kind,
        discrete=bool(steps),
        process_noise={name: sd for name, (_, sd) in steps.items() if sd is not None},
        selection=said("selection").get(""),
    )
