"""The arguments of a row that is scored given the one before it in its series."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sympy import Expr

from hortega.engine.symbolic.definitions import internal
from hortega.likelihood import densities
from hortega.model.algebra import substitute
from hortega.model.checks import dependents
from hortega.model.functions import TIME, symbol
from hortega.model.model import Model

BEFORE = internal("before`").name
"""Begins the name of anything that changes in time, for its value at the row before."""


def with_links(
    model: Model,
    assigned: Iterable[str],
    arguments: Sequence[list[Expr]],
    linked: Sequence[bool],
    with_moves: bool,
) -> tuple[Model, list[list[Expr]]]:
    """Each linked variable's arguments, followed by the prediction and the scale of the row before.

    Args:
        assigned: The parameters that events change.
        with_moves: Whether the second half of each list holds the slopes of the first.

    Returns:
        The model with the definitions that those need, and the arguments.
    """
    if not any(linked):
        return model, list(arguments)
    changing = dependents(model.expressions, [TIME.name, *model.states, *assigned])
    earlier = {symbol(name): symbol(BEFORE + name) for name in changing}
    earlier[TIME] = densities.BEFORE[0]

    def extended(own: list[Expr]) -> list[Expr]:
        halves = [own[: len(own) // 2], own[len(own) // 2 :]] if with_moves else [own]
        return [x for half in halves for x in (*half, *(substitute(y, earlier) for y in half[:2]))]

    definitions = {
        BEFORE + name: substitute(expression, earlier)
        for name, expression in model.expressions.items()
        if name in changing
    }
    found = [extended(own) if link else own for own, link in zip(arguments, linked, strict=True)]
    return replace(model, expressions={**model.expressions, **definitions}), found
