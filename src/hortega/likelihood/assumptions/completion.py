"""All the lines that a fit adds to a model, in the order in which they depend on each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hortega.data.design import nested
from hortega.data.observations import Observations
from hortega.likelihood.agreement import start_lines
from hortega.likelihood.assumptions.groups import Grouping, effect_priors, grouping
from hortega.likelihood.assumptions.guesses import Guess, guess_lines, guesses_in
from hortega.likelihood.assumptions.noise import DefaultNoise, scale_priors, undefined
from hortega.model.model import Model
from hortega.model.priors import Prior


@dataclass(frozen=True)
class Evidence:
    """What a rough fit has shown, that the table alone does not.

    Attributes:
        corrected: A value and a prior for each guess that is far off.
        totals: The variables that are running totals of counts.
        cohorts: For those that are the survivors of one group, its size and the value of it all.
        same_units: Those that are means of the same animals at every time.
        series_spreads: By parameter, how far those animals together may be from typical.
    """

    corrected: Mapping[Guess, tuple[float, Prior]] = field(default_factory=dict)
    totals: frozenset[str] = frozenset()
    cohorts: Mapping[str, tuple[int, float]] = field(default_factory=dict)
    same_units: frozenset[str] = frozenset()
    series_spreads: Mapping[str, float] = field(default_factory=dict)


class Completion(NamedTuple):
    """A model with all that a fit needs, the lines that were added, and the rows for it."""

    model: Model
    lines: tuple[str, ...]
    guesses: tuple[Guess, ...]
    data: Observations


def complete(
    model: Model, data: Observations, evidence: Evidence, *, design: bool, correlate: bool
) -> Completion:
    """The model with every prior and `observe` line that it lacks.

    Args:
        design: Whether to read the units, the start and what was typed from a row off the table.
    """
    runs, written = data.runs, list[str]()
    labels = {effect.label for effect in model.random_effects}

    def add(lines: Iterable[str]) -> None:
        nonlocal model
        if lines := list(lines):
            model = model.with_lines("\n".join(lines))
            written.extend(lines)

    # Without data, nothing would tell the size of an undefined scale.
    kept = {
        variable: noise
        for variable, noise in model.observations.items()
        if variable in runs.variable.levels or not undefined(model, variable)
    }
    model = replace(model, observations=kept)
    add(start_lines(model, runs) if design else ())
    guesses = guesses_in(model, runs, starts=design)
    add(guess_lines(guesses, evidence.corrected))
    groups = grouping(model, runs, evidence.series_spreads) if design else Grouping([], [], False)
    add(groups.lines)
    data = nested(data, model.said("within"))
    noise = DefaultNoise(model, data.runs, groups)
    for variable, rows in data.runs.variable.items():
        if variable in evidence.cohorts:
            noise.write_survivors(variable, *evidence.cohorts[variable])
        elif variable not in kept:
            totals, same_units = variable in evidence.totals, variable in evidence.same_units
            noise.write(variable, rows, totals=totals, same_units=same_units)
    add(
        [
            *scale_priors(model, runs),
            *effect_priors(model, data.runs, correlate, labels),
            *noise.lines,
        ]
    )
    return Completion(model, tuple(written), guesses, data)
