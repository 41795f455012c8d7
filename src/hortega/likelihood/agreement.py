"""Holding a model against a table, so that the two never disagree in silence."""

from dataclasses import replace

import numpy as np

from hortega.core.errors import DataError, ModelError, suggest
from hortega.core.names import listed
from hortega.data.observations import Observations
from hortega.data.reader.headings import fold
from hortega.data.runs import SERIES, Runs
from hortega.model.algebra import constant
from hortega.model.functions import TIME
from hortega.model.model import At, Fact, Model, RandomEffect
from hortega.model.printer import fact_text, name_text
from hortega.model.priors import number_text

FAR_START = 3  # spans of the data
YEARS = 1000, 2200


def matching_rows(model: Model, data: Observations) -> tuple[list[str], tuple[str, ...]]:
    """The data variables that the model can predict, and a note on each of the others."""
    known = [*model.observations, *model.states, *model.expressions]
    variables = data.variables
    matched = [name for name in variables if name in known or name in model.parameters]
    strays = {name: suggest(name, known) for name in variables if name not in matched}
    if not matched:
        name, hint = next(iter(strays.items()))
        raise DataError(
            f"No variable of the data ({', '.join(variables[:12])}) matches a name in the model."
            f"{hint} Rename the columns, or add a line such as: "
            f"observe {name_text(name)} ~ normal({name_text(known[0]) if known else '...'}, sigma)"
        )
    return matched, tuple(
        f"The data variable '{name}' matches nothing in the model, and was left out.{hint}"
        for name, hint in strays.items()
    )


def with_table_labels(model: Model, data: Observations) -> Model:
    """The model with `study` and `condition` for the headers that the reader took for those."""
    known = {fold(name): name for name in data.labels} | {
        fold(header): role for role, header in data.headers.items()
    }

    def label(name: str) -> str:
        return name if name in data.table else known.get(fold(name), name)

    strata = [(name, label(by)) for name, by in model.strata]
    facts = (
        Fact(label(x.subject) if x.of_labels else x.subject, x.word, tuple(map(label, x.labels)))
        for x in model.facts
    )
    # A spread is named after its label, so an effect that has one keeps the name that it was given.
    effects = (
        x if x.spread in model.parameters else RandomEffect(x.parameter, label(x.label))
        for x in model.random_effects
    )
    differing = (*model.differing, *(name for name, by in strata if by == "condition"))
    return replace(
        model,
        differing=tuple(dict.fromkeys(differing)),
        strata=tuple(pair for pair in strata if pair[1] != "condition"),
        random_effects=tuple(effects),
        facts=tuple(facts),
    )


def condition_lines(model: Model, data: Observations) -> list[str]:
    """For a table without conditions, the line that names the column that holds the model's."""
    named = model.conditions.keys() - model.said("unmeasured").keys()
    found = [x for x, own in data.runs.labels.items() if named and named <= set(own.levels)]
    is_open = not (data.conditions or model.said("the condition"))
    return [fact_text(Fact(found[0], "the condition"))] if is_open and len(found) == 1 else []


def with_conditions(model: Model, data: Observations) -> Observations:
    """The table with the conditions of the column that the model names for them, if any."""
    for label in model.said("the condition").keys() & set(data.labels):
        if data.conditions and not data.runs.condition.of_levels(data.runs.labels[label]):
            raise DataError(
                f"The model takes its conditions from '{label}', but the table has others too. "
                "Combine both columns with condition=, or make the other one a label with labels=."
            )
        data = data.with_table(data.table.assign(condition=data.table[label]))
    return data


def check_design(model: Model, data: Observations) -> tuple[str, ...]:
    """Refuse data whose conditions the model cannot tell apart, and note doubts."""
    conditions = data.conditions
    unnamed = [name for name in conditions if name not in model.conditions]
    present = {*conditions, *model.said("unmeasured")}
    if absent := [name for name in model.conditions if name not in present]:
        if unnamed or not conditions:
            raise DataError(_absence(absent[0], data))
        return (f"No row of the data has the model's condition {listed(absent)}.",)
    by_condition = any(effect.label == "condition" for effect in model.random_effects)
    # Conditions that combine two columns may differ by each of those.
    by_columns = any(data.runs.factor(x).of_levels(data.runs.condition) for _, x in model.strata)
    if len(unnamed) < 2 or model.differing or by_condition or by_columns:
        return ()
    shown = ", ".join(unnamed[:12])
    if len(unnamed) < len(conditions):
        return (f"Nothing in the model differs between {shown}, so they share one curve.",)
    name = name_text(next(iter(model.priors or model.parameters), "k"))
    raise ModelError(
        f"The data have the conditions {shown}, but nothing in the model differs between them. "
        "Say what does, with a line such as one of:\n"
        f"    {name} differs by condition\n"
        f"    {name}[{name_text(unnamed[1])}] = 0.5\n"
        f"To pool them on purpose, write: conditions: {', '.join(map(name_text, unnamed[:12]))}"
    )


def check_labels(model: Model, data: Observations, given: Observations) -> None:
    """Refuse a model that speaks of a column that these rows of a `given` table lack."""
    labels = [*data.labels, *["condition"] * bool(data.conditions)]
    said = [(f"'{x.parameter}' varies by {x.label}", x.label) for x in model.random_effects]
    said = [pair for pair in said if pair[1] not in ("variable", SERIES)]
    said += [(f"'{name}' differs by {label}", label) for name, label in model.strata]
    said += [(f"'{name}' differs by condition", "condition") for name in model.differing]
    for fact in (fact for fact in model.facts if fact.of_labels):
        said += [(f"The model says '{fact_text(fact)}'", x) for x in (fact.subject, *fact.labels)]
    for words, label in said:
        if label not in labels and label in given.variables:
            raise DataError(
                f"{words}, but that column holds numbers, and was read as a measurement. "
                f"Make it a label with labels={label!r}."
            )
        if label not in labels:
            raise DataError(
                f"{words}, but the data have no {label} column.{suggest(label, labels)}"
            )
    apart = {*model.differing, *(name for name, _ in model.strata)}
    apart.update(*(part.parameters for part in model.conditions.values()))
    for effect in model.random_effects:
        if effect.spread in apart:
            raise ModelError(f"The spread '{effect.spread}' cannot differ by condition.")
        if effect.spread not in model.priors and model.parameters.get(effect.spread, 1) <= 0:
            raise ModelError(
                f"The spread '{effect.spread}' must be positive. To make the groups alike, "
                f"write '{fact_text(Fact(effect.label, 'ignored'))}' in place of its lines."
            )


def start_lines(model: Model, runs: Runs) -> list[str]:
    """A start at the first row, if time 0 is far before it and is plainly not what was meant."""
    times = runs.times[np.isfinite(runs.times)]
    first, span = (float(times.min()), float(np.ptp(times))) if len(times) else (0.0, 0.0)
    is_stated = model.start_stated or model.start_time or model.steady_start or not model.states
    if is_stated or not 0 < FAR_START * span < first:
        return []
    line = f"start at t = {number_text(first)}"
    are_years = YEARS[0] < first and first + span < YEARS[1]
    if not are_years and not _starts_as_first_rows(model, runs, first):
        return []
    timed = (constant(event.time) for event in model.events if isinstance(event, At))
    formulas = [*model.equations.values(), *model.expressions.values()]
    if any(x is None or x < first for x in timed) or any(x.has(TIME) for x in formulas):
        raise ModelError(
            f"The model starts at t = 0, long before the first row at {first:g}. Say which is "
            f"meant, with one of the lines:\n    {line}\n    start at t = 0"
        )
    return [line]


def _starts_as_first_rows(model: Model, runs: Runs, first: float) -> bool:
    found = []
    for variable, rows in runs.variable.items():
        start = constant(model.starts[variable]) if variable in model.starts else None
        values = runs.values[rows]
        if start and len(earliest := values[runs.times[rows] == first]):
            found.append(abs(start - earliest.mean()) < 0.1 * min(np.ptp(values), abs(start)))
    return bool(found) and all(found)


def _absence(name: str, data: Observations) -> str:
    holders = [label for label, own in data.runs.labels.items() if name in own.levels]
    if holders:
        hint = f" It is in the column '{holders[0]}': choose that with condition={holders[0]!r}."
    else:
        hint = suggest(name, data.conditions)
    return (
        f"The model names the condition '{name}', which no row of the data has.{hint} If it is "
        f"only to be forecast, add the line: {fact_text(Fact(name, 'unmeasured'))}"
    )
