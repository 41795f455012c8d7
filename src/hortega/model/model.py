"""A model: equations, values, priors and what is observed, as one immutable value."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any

from sympy import Expr

from hortega.core.errors import InputError, require_known
from hortega.core.storage import PathLike, write_text
from hortega.model.functions import names_in
from hortega.model.priors import Prior, wide_prior

if TYPE_CHECKING:
    from hortega.model.noise import Noise

MAX_STATES = 1000
MAX_EVENTS = 1000
MAX_CONDITIONS = 5000
MOST_TYPESET = 30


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


@dataclass(frozen=True, kw_only=True, repr=False)
class Model:
    """A dynamic model. Make one with `parse_model` or `read_model`; `str` gives its text.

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
        random_effects: The parameters that vary between groups.
        start_time: The time at which the starts hold.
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
    random_effects: tuple[RandomEffect, ...] = ()
    start_time: float = 0.0
    steady_start: bool = False
    discrete: bool = False
    process_noise: Mapping[str, Expr] = field(default_factory=dict)
    name: str = field(default="model", compare=False)
    selection: Mapping[str, Any] | None = field(default=None, compare=False)

    @property
    def states(self) -> tuple[str, ...]:
        """The names of the states."""
        return tuple(self.equations)

    def under(self, condition: str | None) -> Model:
        """The model as it stands in one condition. One that it does not name changes nothing."""
        if condition is None or condition not in self.conditions:
            return self
        changes = self.conditions[condition]
        expressions = {**self.expressions, **changes.expressions}
        parameters = {**self.parameters, **changes.parameters}
        fixed = changes.parameters.keys() | changes.expressions.keys()
        return replace(
            self,
            parameters={k: v for k, v in parameters.items() if k not in changes.expressions},
            expressions={k: v for k, v in expressions.items() if k not in changes.parameters},
            priors={k: v for k, v in self.priors.items() if k not in fixed} | {**changes.priors},
            starts={**self.starts, **changes.starts},
            conditions={},
        )

    def reach(self, *expressions: Expr) -> set[str]:
        """Every name that the expressions mention, directly or through named expressions."""
        found: set[str] = set()
        waiting = names_in(*expressions)
        while waiting:
            found.add(name := waiting.pop())
            if name in self.expressions:
                waiting |= names_in(self.expressions[name]) - found
        return found

    @property
    def dynamic_parameters(self) -> tuple[str, ...]:
        """The parameters that can change a trajectory, in any condition."""
        roots = [*self.equations.values(), *self.starts.values()]
        for event in self.events:
            roots += event.expressions
        return self._parameters_behind(roots, with_starts=True)

    def _parameters_behind(self, roots: list[Expr], *, with_starts: bool) -> tuple[str, ...]:
        used = self.reach(*roots)
        for label, changes in self.conditions.items():
            if changes.expressions or changes.starts:
                starts = changes.starts.values() if with_starts else ()
                used |= self.under(label).reach(*roots, *starts)
        return tuple(name for name in self.parameters if name in used)

    def with_lines(self, text: str) -> Model:
        """The model with more statements. Each replaces any that it contradicts; events add up."""
        from hortega.model.parser import extend_model

        return extend_model(self, text)

    def with_values(self, values: Mapping[str, float]) -> Model:
        """The model with other nominal values. Its priors stay as they are."""
        parameters = dict(self.parameters)
        for name, value in values.items():
            if name not in parameters:
                require_known(name, parameters, "parameter")
            try:
                parameters[name] = float(value)
            except (TypeError, ValueError):
                parameters[name] = math.nan
            if not math.isfinite(parameters[name]):
                raise InputError(f"The value of '{name}' must be a finite number, not {value!r}.")
        return replace(self, parameters=parameters)

    def estimating(self, names: Iterable[str]) -> Model:
        """The model with only these parameters estimated, under wide priors if they have none.

        The priors of the noise and of the spreads and correlations of random effects are kept.
        """
        chosen = [names] if isinstance(names, str) else list(names)
        for name in chosen:
            require_known(name, self.parameters, "parameter")
        predictions = [noise.prediction for noise in self.observations.values()]
        noise = [x for noise in self.observations.values() for x in noise.arguments.values()]
        noise += self.process_noise.values()
        kept = {effect.spread for effect in self.random_effects}
        kept.update(a.correlation(b) for a in self.random_effects for b in self.random_effects)
        kept.update(self._parameters_behind(noise, with_starts=False))
        kept -= {*self.dynamic_parameters, *self._parameters_behind(predictions, with_starts=False)}
        kept.update(chosen)

        def priors(part: Model | Condition) -> dict[str, Prior]:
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
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model's text, which `read_model` reads."""
        write_text(path, str(self), overwrite=overwrite)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and _comparable(self) == _comparable(other)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from hortega.model.typesetting import typeset

        lines = (
            "".join(f'<math displaystyle="true">{piece}</math> ' for piece in pieces)
            for pieces in islice(typeset(self), MOST_TYPESET)
        )
        equations = "".join(f"<p>{line}</p>" for line in lines)
        # The classes stop notebooks from typesetting a name such as $a_b$.
        text = f'<pre class="tex2jax_ignore mathjax_ignore">{escape(str(self))}</pre>'
        return f"<div>{equations}{text}</div>"

    def __str__(self) -> str:
        from hortega.model.printer import model_text

        return model_text(self)


def _comparable(part: Model | Condition) -> dict[str, Any]:
    """The fields that equality rests on, with missing values made equal to each other."""
    found = {item.name: getattr(part, item.name) for item in fields(part) if item.compare}
    found["parameters"] = {k: None if math.isnan(x) else x for k, x in part.parameters.items()}
    found["conditions"] = {k: _comparable(c) for k, c in found.get("conditions", {}).items()}
    return found
