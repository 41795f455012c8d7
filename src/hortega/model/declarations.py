"""What a model declares: equations, values, priors and what is observed. No text is known here."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self

from sympy import Expr

from hortega.core.errors import InputError, require_known
from hortega.model.functions import JUMPING_FUNCTIONS, names_in
from hortega.model.priors import Prior, wide_prior

if TYPE_CHECKING:
    from hortega.model.noise import Noise

MAX_STATES = 1000
MAX_EVENTS = 1000
MAX_CONDITIONS = 5000


@dataclass(frozen=True)
class At:
    """Assignments made at `time`, and again every `period` up to `until` if those are given.

    The times are expressions of parameters. Each assignment sets a state or a parameter, and all
    right-hand sides are evaluated before any is assigned.
    """

    time: Expr
    assignments: Mapping[str, Expr]
    period: Expr | None = None
    until: Expr | None = None

    @property
    def expressions(self) -> list[Expr]:
        """Every expression in the event."""
        timing = [x for x in (self.time, self.period, self.until) if x is not None]
        return [*timing, *self.assignments.values()]


@dataclass(frozen=True)
class When:
    """Assignments made whenever `trigger` turns from false to true.

    The remaining fields order events that coincide, as SBML defines them: the highest `priority`
    goes first; an event that is not `persistent` is dropped if an earlier one undoes its trigger;
    `early_values` evaluates the right-hand sides when the trigger turns, not when the event's turn
    comes; and `at_start` fires an event whose trigger is already true at the start.
    """

    trigger: Expr
    assignments: Mapping[str, Expr]
    priority: Expr | None = None
    persistent: bool = True
    early_values: bool = False
    at_start: bool = True

    @property
    def expressions(self) -> list[Expr]:
        """Every expression in the event."""
        timing = [x for x in (self.trigger, self.priority) if x is not None]
        return [*timing, *self.assignments.values()]


@dataclass(frozen=True)
class Condition:
    """What one experimental condition replaces in a model."""

    parameters: Mapping[str, float] = field(default_factory=dict)
    priors: Mapping[str, Prior] = field(default_factory=dict)
    starts: Mapping[str, Expr] = field(default_factory=dict)
    expressions: Mapping[str, Expr] = field(default_factory=dict)


@dataclass(frozen=True)
class RandomEffect:
    """A parameter that takes its own value in each group of a label column."""

    parameter: str
    label: str

    @property
    def spread(self) -> str:
        """The name of the parameter that measures how far the groups differ."""
        return f"{self.parameter}_sd_{self.label}"

    def correlation(self, other: RandomEffect) -> str:
        """The name of the parameter that correlates this effect with another of its label."""
        return f"{self.parameter}_{other.parameter}_cor_{self.label}"


@dataclass(frozen=True)
class Fact:
    """What is known of the experiment, as in `k is shared` or `mouse is within study`."""

    subject: str
    word: str
    labels: tuple[str, ...] = ()

    @property
    def of_labels(self) -> bool:
        """Whether it speaks of the columns of a table."""
        return FACTS[self.word] == "a label"


# What a fact's subject is, by its word.
FACTS = {
    "shared": "a parameter",
    "exact": "a state",
    "within": "a label",
    "across": "a label",
    "ignored": "a label",
    "the condition": "a label",
    "unmeasured": "a condition",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Declarations:
    """All that a `Model` is apart from its text, which is parsed to this and printed from it.

    Attributes:
        equations: For each state its rate of change or, in discrete time, its next value.
        starts: Each state's value at the start. It may mention other states, for their starts.
        expressions: Named expressions, in any order.
        parameters: The nominal value of every parameter; NaN if only conditions give it one.
        priors: The priors of the estimated parameters.
        observations: The noise about each data variable's prediction.
        events: Doses, interventions and triggered events, in the order written.
        conditions: What each named condition replaces.
        differing: The parameters that are estimated apart for each condition.
        strata: Pairs of a parameter and another label, for whose levels it is estimated apart.
        random_effects: The parameters that vary between groups.
        facts: What a fit may not assume, and how the labels nest.
        start_time: The time at which the starts hold.
        start_stated: Whether a line gives that time.
        steady_start: Whether the model first runs from its starts to a steady state.
        discrete: Whether time moves in steps of one.
        process_noise: In discrete time, the sd of the normal noise added to a state at each step.
        name: What reports call the model.
        selection: For a discovered model, how to repeat its selection on other data.
    """

    equations: Mapping[str, Expr]
    starts: Mapping[str, Expr]
    expressions: Mapping[str, Expr] = field(default_factory=dict)
    parameters: Mapping[str, float] = field(default_factory=dict)
    priors: Mapping[str, Prior] = field(default_factory=dict)
    observations: Mapping[str, Noise] = field(default_factory=dict)
    events: tuple[At | When, ...] = ()
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    differing: tuple[str, ...] = ()
    strata: tuple[tuple[str, str], ...] = ()
    random_effects: tuple[RandomEffect, ...] = ()
    facts: tuple[Fact, ...] = ()
    start_time: float = 0.0
    start_stated: bool = field(default=False, compare=False)
    steady_start: bool = False
    discrete: bool = False
    process_noise: Mapping[str, Expr] = field(default_factory=dict)
    name: str = field(default="model", compare=False)
    selection: Mapping[str, Any] | None = field(default=None, compare=False)

    @property
    def states(self) -> tuple[str, ...]:
        """The names of the states."""
        return tuple(self.equations)

    @property
    def may_jump(self) -> bool:
        """Whether it has an event, a switch or a rounding."""
        formulas = [*self.equations.values()]
        formulas += [x for noise in self.observations.values() for x in noise.arguments.values()]
        parts: list[Declarations | Condition] = [self, *self.conditions.values()]
        formulas += [
            x for part in parts for x in (*part.expressions.values(), *part.starts.values())
        ]
        return bool(self.events) or any(x.has(*JUMPING_FUNCTIONS) for x in formulas)

    def said(self, word: str) -> dict[str, tuple[str, ...]]:
        """The subjects of one kind of fact, with the labels that each names."""
        return {fact.subject: fact.labels for fact in self.facts if fact.word == word}

    def ungrouped(self) -> Self:
        """The model without anything that tells conditions or groups apart."""
        return replace(self, conditions={}, differing=(), strata=(), random_effects=(), facts=())

    def under(self, condition: str | None) -> Self:
        """The model as it stands in one condition. One that it does not name changes nothing."""
        if condition is None or condition not in self.conditions:
            return self
        changes = self.conditions[condition]
        fixed = [*changes.parameters, *changes.expressions]
        return replace(
            self,
            parameters=_without({**self.parameters, **changes.parameters}, changes.expressions),
            expressions=_without({**self.expressions, **changes.expressions}, changes.parameters),
            priors=_without(dict(self.priors), fixed) | {**changes.priors},
            starts={**self.starts, **changes.starts},
            conditions={},
        )

    def reach(self, *expressions: Expr) -> set[str]:
        """Every name that the expressions mention, directly or through named expressions."""
        return _reach(
            expressions, lambda name: [self.expressions[name]] if name in self.expressions else []
        )

    @property
    def dynamic_parameters(self) -> tuple[str, ...]:
        """The parameters that can change a trajectory, in any condition."""
        roots = [*self.equations.values(), *self.starts.values()]
        for event in self.events:
            roots += event.expressions
        for changes in self.conditions.values():
            roots += changes.starts.values()
        return self._parameters_behind(roots)

    @property
    def predictive_parameters(self) -> set[str]:
        """The parameters that can change a prediction, and not just the noise about it."""
        predictions = [noise.prediction for noise in self.observations.values()]
        return {*self.dynamic_parameters, *self._parameters_behind(predictions)}

    def _parameters_behind(self, roots: list[Expr]) -> tuple[str, ...]:
        """The parameters that the roots reach, by the definitions of any condition."""
        definitions = defaultdict[str, list[Expr]](list)
        for own in (self.expressions, *(c.expressions for c in self.conditions.values())):
            for name, expression in own.items():
                definitions[name].append(expression)
        used = _reach(roots, definitions.__getitem__)
        return tuple(name for name in self.parameters if name in used)

    def with_values(self, values: Mapping[str, float]) -> Self:
        """The model with other nominal values. Its priors stay as they are."""
        parameters = dict(self.parameters)
        for name, value in values.items():
            if name not in parameters:
                require_known(name, parameters, "parameter")
            try:
                parameters[name] = float(value)
            except TypeError, ValueError:
                parameters[name] = math.nan
            if not math.isfinite(parameters[name]):
                raise InputError(f"The value of '{name}' must be a finite number, not {value!r}.")
        return replace(self, parameters=parameters)

    def estimating(self, names: Iterable[str]) -> Self:
        """The model with only these parameters estimated, under wide priors if they have none.

        The priors of the noise and of the spreads and correlations of random effects are kept.
        """
        chosen = dict.fromkeys([names] if isinstance(names, str) else names)
        for name in chosen:
            if name not in self.parameters:
                require_known(name, self.parameters, "parameter")
        noise = [x for noise in self.observations.values() for x in noise.arguments.values()]
        noise += self.process_noise.values()
        kept = {effect.spread for effect in self.random_effects}
        kept.update(a.correlation(b) for a in self.random_effects for b in self.random_effects)
        kept.update(self._parameters_behind(noise))
        kept -= self.predictive_parameters
        kept.update(chosen)

        def priors(part: Declarations | Condition) -> dict[str, Prior]:
            return {
                name: part.priors[name] if name in part.priors else wide_prior(value)
                for name, value in part.parameters.items()
                if (name in kept and name in part.priors)
                or (name in chosen and math.isfinite(value))
            }

        return replace(
            self,
            priors=priors(self),
            conditions={k: replace(c, priors=priors(c)) for k, c in self.conditions.items()},
            differing=tuple(name for name in self.differing if name in kept),
            strata=tuple(pair for pair in self.strata if pair[0] in kept),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Declarations) and _comparable(self) == _comparable(other)


def _reach(roots: Iterable[Expr], definitions: Callable[[str], list[Expr]]) -> set[str]:
    found: set[str] = set()
    waiting = names_in(*roots)
    while waiting:
        found.add(name := waiting.pop())
        waiting |= names_in(*definitions(name)) - found
    return found


def _without(values: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    for name in names:
        values.pop(name, None)
    return values


def _comparable(part: Declarations | Condition) -> dict[str, Any]:
    """The fields that equality rests on, with missing values made equal to each other."""
    found = {item.name: getattr(part, item.name) for item in fields(part) if item.compare}
    found["parameters"] = {k: None if math.isnan(x) else x for k, x in part.parameters.items()}
    found["conditions"] = {k: _comparable(c) for k, c in found.get("conditions", {}).items()}
    return found
