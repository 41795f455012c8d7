"""Forward sensitivities: a model that also carries its derivative along one direction.

The direction is itself a set of parameters, so each lane can follow a different one. Extending
such a model again gives second derivatives. `order` says which of the two directions is meant.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from sympy import Expr, S, Symbol

from hortega.engine.symbolic.calculus import Calculus
from hortega.engine.symbolic.definitions import in_order, internal
from hortega.engine.symbolic.switches import Corner, rewriter, with_lookups
from hortega.model.functions import TIME, Less, symbol
from hortega.model.model import Model

_ALONG = internal("along")


def tangent(name: str, order: int = 1) -> Symbol:
    """The derivative of a state or parameter along a direction."""
    return internal(f"tangent{order}`{name}")


def lag(order: int = 1) -> Symbol:
    """How far the moment of the event in hand moves along a direction. Zero between events."""
    return internal(f"lag{order}")


def leeway(order: int = 1) -> Symbol:
    """The error that a tangent may make, for each unit that its state may.

    At zero a tangent keeps its own relative accuracy, however small it is. One over the size of
    the parameter that moves is enough for a gradient, and takes far fewer steps.
    """
    return internal(f"leeway{order}")


def order_of(parameters: Container[str]) -> int:
    """How many directions a model with these parameters follows."""
    return sum(lag(order).name in parameters for order in (1, 2))


class Variation:
    """Differentiates expressions along a direction. New definitions gather in `added`.

    With `lagged`, time moves too, as it does for whatever happens at the moment of an event.
    """

    def __init__(
        self,
        moving: Iterable[str],
        definitions: Mapping[Symbol, Expr],
        order: int,
        prefix: str,
        *,
        lagged: bool = False,
    ) -> None:
        seeds = {symbol(name): {_ALONG: tangent(name, order)} for name in moving}
        clock = {TIME: {_ALONG: lag(order)}} if lagged else {}
        self._calculus = Calculus(seeds | clock, f"{prefix}{order}")
        self._waiting = dict(definitions)
        self.added: dict[Symbol, Expr] = {}

    def __call__(self, expression: Expr) -> Expr:
        for name in in_order(self._waiting, [expression]):
            self.added |= self._calculus.define(name, self._waiting.pop(name))
        return self._calculus.gradient(expression).get(_ALONG, S.Zero)


def with_tangents(
    model: Model, outputs: Sequence[Expr], wrt: Sequence[str]
) -> tuple[Model, list[Expr]]:
    """The larger model, and the derivatives of the outputs in it."""
    order = order_of(model.parameters) + 1
    # A corner in the first derivative's rate makes the second jump, so it has to be located.
    plain = rewriter(lambda x: Less(*x.args) if isinstance(x, Corner) else with_lookups(x))
    parameters = _moving(model, [*wrt, *(lag(earlier).name for earlier in range(1, order))])
    definitions = {symbol(name): plain(value) for name, value in model.expressions.items()}
    moving = [*model.states, *parameters]
    vary = Variation(moving, definitions, order, "along")
    vary_at_event = Variation(moving, definitions, order, "lagged", lagged=True)

    def doubled(values: Mapping[str, Expr], vary: Variation) -> dict[str, Expr]:
        own = {name: plain(value) for name, value in values.items()}
        moved = (name for name in own if name in model.equations or name in parameters)
        return own | {tangent(name, order).name: vary(own[name]) for name in moved}

    equations, starts = doubled(model.equations, vary), doubled(model.starts, vary)
    events = [replace(e, assignments=doubled(e.assignments, vary_at_event)) for e in model.events]
    slopes = [vary(plain(output)) for output in outputs]
    added = (lag(order), leeway(order), *(tangent(name, order) for name in parameters))
    larger = replace(
        model,
        equations=equations,
        starts=starts,
        expressions={
            k.name: x for k, x in (definitions | vary.added | vary_at_event.added).items()
        },
        parameters={**model.parameters, **{name.name: 0.0 for name in added}},
        events=tuple(events),
        process_noise={},
    )
    return larger, slopes


def _moving(model: Model, wrt: Sequence[str]) -> dict[str, None]:
    """These parameters, and those that events set to something that may move with them."""
    found = dict.fromkeys(name for name in wrt if name in model.parameters)
    waiting = [
        (name, model.reach(value), _mentions_time(model, value))
        for event in model.events
        for name, value in event.assignments.items()
        if name in model.parameters
    ]
    while more := [
        name
        for name, names, timed in waiting
        if name not in found and (timed or any(n in found or n in model.equations for n in names))
    ]:
        found |= dict.fromkeys(more)
    return found


def _mentions_time(model: Model, value: Expr) -> bool:
    parts = (model.expressions[name] for name in model.reach(value) if name in model.expressions)
    return any(TIME in part.free_symbols for part in (value, *parts))
