"""A model: equations, values, priors and what is observed, as one immutable value."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from sympy import Expr

from hortega.model.functions import names_in

if TYPE_CHECKING:
    from hortega.model.noise import Noise
    from hortega.model.priors import Prior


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


@dataclass(frozen=True, kw_only=True)
class Model:
    """A dynamic model. Make one with `parse_model` or `read_model`; `str` gives its text.

    Attributes:
        equations: For each state its rate of change or, in discrete time, its next value.
        starts: Each state's value at the start. It may mention other states, for their starts.
        expressions: Named expressions, in any order.
        parameters: The nominal value of every parameter.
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

    def __str__(self) -> str:
        from hortega.model.printer import model_text

        return model_text(self)
