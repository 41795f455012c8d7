"""What can be wrong with statements that are each well formed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from sympy import Expr

from hortega.core.errors import suggest
from hortega.model.declarations import At, Condition, Declarations
from hortega.model.expressions import FUNCTIONS
from hortega.model.functions import TIME, names_in
from hortega.model.printer import name_text
from hortega.model.statements import Statement
from hortega.model.tokens import TextProblem

_HINTS = {
    "e": " For a power of e, write exp(...).",
    "time": " Time is called t.",
    "inf": " Infinity is written inf().",
}


def check_statements(
    statements: list[Statement], model: Declarations, doubtful: set[str]
) -> Iterator[TextProblem]:
    """The problems of a model. `doubtful` names may be defined by lines that could not be read."""
    roles = dict.fromkeys(model.parameters, "a parameter")
    roles |= dict.fromkeys(model.expressions, "a named expression")
    roles |= dict.fromkeys(model.equations, "a state")
    # An unknown name in the size of some noise is a parameter that a fit will add.
    scales = [noise.scale for noise in model.observations.values() if noise.scale is not None]
    implied = names_in(*scales) - roles.keys()
    yield from _repeats(statements)
    yield from _undefined(statements, roles, doubtful, implied)
    yield from _subjects(statements, model, roles, doubtful | implied)
    yield from _events(statements, model, roles, doubtful)
    yield from _cycles(statements, model)


def _repeats(statements: list[Statement]) -> Iterator[TextProblem]:
    seen: dict[tuple[object, ...], Statement] = {}
    for statement in statements:
        first = seen.setdefault(statement.key, statement)
        if first is statement or statement.kind in ("event", "infusion"):
            continue
        name = f"'{statement.name}'"
        what = {
            "definition": f"{name} is defined",
            "start": f"The start of {name} is given",
            "prior": f"The prior of {name} is given",
            "observe": f"{name} is observed",
        }.get(str(statement.key[0]), "This is said")
        hint = ""
        if {first.kind, statement.kind} in ({"rate", "value"}, {"step", "value"}):
            hint = f" A start is written {name_text(statement.name)}(0) = ..."
        yield TextProblem(statement.token, f"{what} twice: also on line {first.token.line}.{hint}")


def _undefined(
    statements: list[Statement], roles: Mapping[str, str], doubtful: set[str], implied: set[str]
) -> Iterator[TextProblem]:
    reported = set(doubtful)
    lists = {id(statement.mentions): statement for statement in statements}
    for statement in lists.values():
        allowed: set[str] = set()
        if statement.kind == "observe":
            mentioned = {mention.token.text for mention in statement.mentions}
            allowed = (mentioned & implied) - names_in(statement.value.prediction)
        for token, time in statement.mentions:
            name = token.text
            if time == "0" and name in roles and statement.kind != "start":
                hint = "Make it a parameter, and use that in both places."
                yield TextProblem(token, f"Only another start can use {name_text(name)}(0). {hint}")
            elif time and roles.get(name) == "a parameter":
                message = f"{token} is a parameter, which does not take a time."
                yield TextProblem(token, f"{message} To multiply, write {name_text(name)}*{time}.")
            if name in roles or name in reported or name in allowed:
                continue
            reported.add(name)
            hint = f" It is a function: write {name}(...)." if name in FUNCTIONS else ""
            hint = _closest(name, roles) or _HINTS.get(name) or hint
            define = f" Give it a value or a prior, as in {name_text(name)} = 1."
            yield TextProblem(token, f"{token} is not defined.{hint or define}")


def _closest(name: str, known: Mapping[str, object]) -> str:
    hint = suggest(name[:60], (other for other in known if len(other) <= 60))
    return hint if "Did you mean" in hint else ""


def _subjects(
    statements: list[Statement], model: Declarations, roles: Mapping[str, str], excused: set[str]
) -> Iterator[TextProblem]:
    """Check that each statement is about the kind of name that it needs."""
    used = {mention.token.text for statement in statements for mention in statement.mentions}
    used |= {effect.spread for effect in model.random_effects}
    used |= {s.name for s in statements if s.condition is None}
    for s in statements:
        role, name, written = roles.get(s.name), f"'{s.name}'", name_text(s.name)
        if s.kind in ("rate", "step") and s.name not in model.starts and s.name not in excused:
            yield TextProblem(s.token, f"The state {name} has no start. Add {written}(0) = ...")
        if s.kind == "rate" and model.discrete:
            yield TextProblem(
                s.token, "A model cannot mix rates of change with steps such as x[t+1]."
            )
        if s.of_start is not None:
            if role != "a state" and s.name not in excused:
                hint = _closest(s.name, model.equations) or f" Add {written}' = ..."
                yield TextProblem(s.token, f"{name} has a start, but is not a state.{hint}")
            elif s.of_start not in (0, model.start_time):
                hint = f"Add 'start at t = {s.of_start:g}', or write {written}(0)."
                yield TextProblem(s.token, f"The model starts at t = {model.start_time:g}. {hint}")
            elif s.kind != "start" and role == "a state":
                hint = "Say this of one of its parameters."
                yield TextProblem(s.token, f"The start of {name} is an expression. {hint}")
        elif s.role == "a parameter" and role not in (None, "a parameter"):
            if s.kind == "prior" and s.condition is not None and role != "a state":
                continue
            hint = "Only a parameter can have a prior, vary, differ or be shared."
            if role == "a state":
                hint += f" For its start, write {written}(0)."
            if s.kind == "prior":
                hint += f" For its noise, write 'observe {written} ~ ...'."
            yield TextProblem(s.token, f"{name} is {role}. {hint}")
        elif s.role == "a state" and role != "a state" and s.name not in excused:
            yield TextProblem(s.token, f"{name} is not a state.{_closest(s.name, model.equations)}")
        elif s.role == "a parameter" and role is None and s.name not in excused:
            yield TextProblem(
                s.token, f"{name} is not defined.{_closest(s.name, model.parameters)}"
            )
        elif s.condition is not None and role == "a state":
            hint = f"For its start in one condition, write {written}(0)[{s.condition}]."
            yield TextProblem(s.token, f"{name} is a state. {hint}")
        elif s.name and s.condition and s.name not in used and s.name not in excused:
            others = {other: None for other in roles if other in used}
            yield TextProblem(
                s.token, f"Nothing in the model uses {name}.{_closest(s.name, others)}"
            )
        elif (
            s.kind == "prior"
            and s.condition
            and s.name in model.conditions[s.condition].expressions
        ):
            yield TextProblem(s.token, f"In this condition {name} is a named expression.")


def _events(
    statements: list[Statement], model: Declarations, roles: Mapping[str, str], doubtful: set[str]
) -> Iterator[TextProblem]:
    moving = dependents(model.expressions, [TIME.name, *model.states]) if model.events else set()
    checked = set()
    for s in statements:
        if s.kind == "event" and isinstance(s.value, At):
            times = [e for e in (s.value.time, s.value.period, s.value.until) if e is not None]
            if names_in(*times) & moving or any(time.has(TIME) for time in times):
                hint = "For an event that depends on the state, write 'when x > 1: ...'."
                yield TextProblem(s.token, f"An event's time may depend only on parameters. {hint}")
        if s.kind == "infusion" and model.discrete:
            yield TextProblem(s.token, "An infusion needs continuous time.")
        if s.token in checked:
            continue
        checked.add(s.token)
        for target in s.targets:
            role = roles.get(target.text)
            if role is None and target.text not in doubtful:
                yield TextProblem(target, f"{target} is not defined.{_closest(target.text, roles)}")
            elif s.kind == "infusion" and role not in (None, "a state"):
                yield TextProblem(target, f"{target} is {role}. An infusion goes into a state.")
            elif role == "a named expression":
                yield TextProblem(
                    target, f"{target} is {role}. An event sets states and parameters."
                )


def dependents(expressions: Mapping[str, Expr], names: Iterable[str]) -> set[str]:
    """The names, and the named expressions that depend on them."""
    users: dict[str, list[str]] = {}
    for name, expression in expressions.items():
        for used in expression.free_symbols:
            users.setdefault(used.name, []).append(name)
    waiting = list(found := set(names))
    while waiting:
        fresh = set(users.pop(waiting.pop(), ())) - found
        found |= fresh
        waiting += fresh
    return found


def find_cycles(model: Declarations) -> Iterator[tuple[str | None, list[str]]]:
    """Circles of names that are defined by each other, each with a condition in which it is one.

    A circle begins and ends with one name.
    """
    parts: dict[str | None, Declarations | Condition] = {None: model}
    parts.update(model.conditions.items())
    graphs = {
        label: {k: sorted(names_in(v)) for k, v in {**part.expressions, **part.starts}.items()}
        for label, part in parts.items()
    }
    # Only what cannot be ordered with all conditions' definitions at once needs a look in each.
    tangled = _unordered(graphs.values())
    shared = {name: needs for name, needs in graphs[None].items() if name in tangled}
    for label, own in graphs.items():
        if tangled.isdisjoint(own):
            continue
        graph = shared | own
        left_out = set() if label is None else set(model.conditions[label].parameters)
        while True:
            try:
                TopologicalSorter({k: v for k, v in graph.items() if k not in left_out}).prepare()
                break
            except CycleError as error:
                yield label, (cycle := error.args[1][::-1])
                left_out.update(cycle)


def _unordered(graphs: Iterable[Mapping[str, list[str]]]) -> set[str]:
    """The names that are in a circle of the graphs taken together, or that depend on one."""
    sorter, names = TopologicalSorter[str](), set[str]()
    for graph in graphs:
        names.update(graph)
        for name, needs in graph.items():
            sorter.add(name, *needs)
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        sorter.done(*ready)
        names.difference_update(ready)
    return names


def _cycles(statements: list[Statement], model: Declarations) -> Iterator[TextProblem]:
    places = {(s.name, s.condition): s.token for s in statements if s.kind == "expression"}
    places |= {(s.name, s.condition): s.token for s in statements if s.kind == "start"}
    reported: set[str] = set()
    for label, cycle in find_cycles(model):
        found = [places[name, c] for c in (label, None) for name in cycle if (name, c) in places]
        if found and reported.isdisjoint(cycle):
            reported.update(cycle)
            chain = " → ".join(cycle if len(cycle) < 12 else [*cycle[:10], "...", cycle[-1]])
            lines = ", ".join(map(str, sorted({token.line for token in found})[:10]))
            where = f" (lines {lines})" if "," in lines else ""
            yield TextProblem(found[0], f"These definitions form a cycle: {chain}{where}.")
