"""Forward sensitivities: a model that also carries its derivative along one direction.

The direction is itself a set of parameters, so each lane can follow a different one.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sympy import Expr, S, Symbol

from hortega.engine.symbolic.calculus import Calculus
from hortega.engine.symbolic.definitions import in_order, internal
from hortega.engine.symbolic.switches import rewriter, with_lookups
from hortega.model.functions import TIME, symbol
from hortega.model.model import Model

# How far the moment of the event in hand moves along the direction. It is zero between events.
LAG = internal("lag")
_ALONG = internal("along")


def tangent(name: str) -> Symbol:
    """The derivative of a state or parameter along the direction."""
    return internal(f"tangent`{name}")


class Variation:
    """Differentiates expressions along the direction. New definitions gather in `added`."""

    def __init__(
        self, moving: Iterable[str], definitions: Mapping[Symbol, Expr], prefix: str
    ) -> None:
        seeds = {symbol(name): {_ALONG: tangent(name)} for name in moving}
        self._calculus = Calculus(seeds | {TIME: {_ALONG: LAG}}, prefix)
        self.added: dict[Symbol, Expr] = {}
        for name in in_order(definitions, definitions):
            self.added |= self._calculus.define(name, definitions[name])

    def __call__(self, expression: Expr) -> Expr:
        return self._calculus.gradient(expression).get(_ALONG, S.Zero)


def with_tangents(
    model: Model, outputs: Sequence[Expr], wrt: Sequence[str]
) -> tuple[Model, list[Expr]]:
    """The larger model, and the derivatives of the outputs in it."""
    plain = rewriter(with_lookups)
    assigned = [name for event in model.events for name in event.assignments]
    parameters = [name for name in dict.fromkeys([*wrt, *assigned]) if name in model.parameters]
    definitions = {symbol(name): plain(value) for name, value in model.expressions.items()}
    vary = Variation([*model.states, *parameters], definitions, prefix="along")

    def doubled(values: Mapping[str, Expr]) -> dict[str, Expr]:
        return {**values, **{tangent(name).name: vary(plain(e)) for name, e in values.items()}}

    larger = replace(
        model,
        equations=doubled(model.equations),
        starts=doubled(model.starts),
        expressions={**model.expressions, **{name.name: e for name, e in vary.added.items()}},
        parameters={
            **model.parameters,
            LAG.name: 0.0,
            **{tangent(p).name: 0.0 for p in parameters},
        },
        events=tuple(replace(e, assignments=doubled(e.assignments)) for e in model.events),
        process_noise={},
    )
    return larger, [vary(plain(output)) for output in outputs]
