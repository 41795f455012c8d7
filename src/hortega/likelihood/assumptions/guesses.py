"""Values that were typed without a prior, and are estimated all the same."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hortega.data.ranges import range_of
from hortega.data.runs import EXACT, Runs
from hortega.model.algebra import constant
from hortega.model.functions import symbol
from hortega.model.model import Condition, Model
from hortega.model.printer import label_text, name_text
from hortega.model.priors import Prior, number_text, wide_prior


class Guess(NamedTuple):
    """The value of a parameter, or of a state's start, in one condition or in general."""

    name: str
    condition: str | None
    value: float
    is_start: bool = False

    @property
    def subject(self) -> str:
        """What it is the value of, as model text has it."""
        own = "" if self.condition is None else label_text(self.condition)
        return f"{name_text(self.name)}{'(0)' * self.is_start}{own}"

    def parameter(self, estimating: Model) -> str:
        """Its name in a model that has its prior."""
        return str(estimating.starts[self.name].name) if self.is_start else self.name


def guesses_in(model: Model, runs: Runs, *, starts: bool) -> tuple[Guess, ...]:
    """All values, in a model with no priors. In any other, those that have to be estimated."""
    parts = dict[str | None, Model | Condition]({None: model}) | dict(model.conditions.items())
    is_open = not any(part.priors for part in parts.values())
    apart = {*model.differing, *(name for name, _ in model.strata)} - model.priors.keys()
    found = [
        Guess(name, condition, value)
        for condition, part in parts.items()
        for name, value in part.parameters.items()
        if math.isfinite(value) and (is_open or (condition is None and name in apart))
    ]
    if starts and not model.steady_start:
        found += _starts(model, runs, parts, is_open)
    return tuple(found)


def fixed_values(model: Model, original: Model, *, zeros: bool = False) -> tuple[Guess, ...]:
    """The numbers of a user's own that shape a completed model's curves, and are not estimated.

    Args:
        zeros: Whether a start of zero counts.
    """
    own = [part.parameters.keys() | part.starts.keys() for part in model.conditions.values()]
    felt = (model.predictive_parameters & original.parameters.keys()) - model.priors.keys()
    found = [Guess(name, None, x) for name, x in model.parameters.items() if name in felt]
    found += [
        Guess(state, None, float(start), is_start=True)
        for state, start in model.starts.items()
        if start.is_number and (zeros or float(start)) and not model.steady_start
    ]
    return tuple(x for x in found if math.isfinite(x.value) and not any(x.name in y for y in own))


def guess_lines(
    guesses: tuple[Guess, ...], corrected: Mapping[Guess, tuple[float, Prior]]
) -> Iterator[str]:
    """A wide prior about each guess or, if the data have `corrected` it, a new value and prior."""
    for guess in guesses:
        value, prior = corrected.get(guess, (guess.value, wide_prior(guess.value)))
        if value != guess.value:
            yield f"{guess.subject} = {number_text(value)}"
        yield f"{guess.subject} ~ {prior}"


def _starts(
    model: Model, runs: Runs, parts: Mapping[str | None, Model | Condition], is_open: bool
) -> Iterator[Guess]:
    """Those that the data measure, unless they are zero or every series was scaled to them."""
    seen: dict[str, str] = {}
    for variable in runs.variable.levels:
        noise = model.observations.get(variable)
        reached = model.reach(noise.prediction if noise else symbol(variable))
        if reached.isdisjoint(model.parameters):
            seen |= dict.fromkeys(reached, variable)
    for state in model.states:
        if state not in seen or state in model.said("exact") or not model.starts[state].is_number:
            continue
        rows = runs.variable.rows[runs.variable.levels.index(seen[state])]
        rows = rows[(runs.times[rows] == model.start_time) & (runs.censoring[rows] == EXACT)]
        for condition, part in parts.items():
            value = constant(part.starts[state]) if state in part.starts else None
            if not value or not math.isfinite(value):
                continue
            others = [name for name, own in parts.items() if name and state in own.starts]
            arms = [x == condition if condition else x not in others for x in runs.condition.levels]
            own = rows[np.array(arms)[runs.condition.codes[rows]]]
            same = np.isclose(runs.values[own], value, rtol=1e-3, atol=0)
            # Whoever writes the priors and the noise too means a round number as it stands.
            is_meant = seen[state] in model.observations and value == float(f"{value:.2g}")
            is_whole = value == range_of(runs, seen[state])[1]
            is_scaled = same.all() and (len(own) > 1 or (runs.sd[own] == 0).any() or is_whole)
            if not is_scaled and (is_open or (same.any() and not is_meant)):
                yield Guess(state, condition, value, is_start=True)
