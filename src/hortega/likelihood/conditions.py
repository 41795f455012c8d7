"""One set of equations for all conditions, in which whatever differs between them is an input.

Definitions that have the same shape, such as `2*a` in one condition and `5*b` in another, become
one with inputs for its leaves. A further input chooses between definitions of different shapes.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import Any

from sympy import Expr

from hortega.engine.symbolic.definitions import internal
from hortega.model.algebra import number, substitute
from hortega.model.functions import Interpolate, Less, Where, names_in, symbol
from hortega.model.model import Condition, Model

Binding = str | float
"""What an input holds in one condition: a number, or what that condition gives a parameter."""

type Shape = tuple[Any, ...] | Expr | None
"""An expression as nested tuples, with None for each leaf that an input can hold."""


@dataclass(frozen=True)
class Template:
    """A model without conditions that can stand for each of them.

    Attributes:
        bindings: For each input that was added, its binding by condition. It is NaN in a
            condition that is not listed. Any other parameter is bound to its own name.
    """

    model: Model
    bindings: Mapping[str, Mapping[str | None, Binding]]


def template_of(model: Model, conditions: Sequence[str | None]) -> Template:
    """The template for the model's own conditions and these, with None for any it does not name."""
    versions = dict[str | None, Condition](model.conditions.items())
    if any(condition not in versions for condition in conditions):
        versions[None] = Condition()
    template = _Merger(model, versions, inline=False).template()
    # One condition may define a by b, and another b by a.
    return _Merger(model, versions, inline=True).template() if _circular(template) else template


class _Merger:
    def __init__(
        self, model: Model, versions: Mapping[str | None, Condition], inline: bool
    ) -> None:
        self.model, self.versions, self.inline = model, versions, inline
        self.assigned = {name for event in model.events for name in event.assignments}
        self.redefined: dict[str, None] = {}
        for changes in versions.values():
            self.redefined |= dict.fromkeys(changes.expressions)
            self.redefined |= {
                name: None for name in changes.parameters if name in model.expressions
            }
        self.bindings: dict[str, dict[str | None, Binding]] = defaultdict(dict)

    def template(self) -> Template:
        model, versions = self.model, self.versions
        expressions, starts = dict(model.expressions), dict(model.starts)
        for name in self.redefined:
            written = {c: self._definition(name, changes) for c, changes in versions.items()}
            own = {c: symbol(name) if x is None else x for c, x in written.items()}
            expressions[name] = self._merged(name, own, starting=False)
        for name in dict.fromkeys(k for changes in versions.values() for k in changes.starts):
            own = {
                c: changes.starts.get(name, model.starts[name]) for c, changes in versions.items()
            }
            starts[name] = self._merged(f"start`{name}", own, starting=True)
        named = [
            *model.parameters,
            *(k for changes in versions.values() for k in changes.parameters),
        ]
        inputs = [*(name for name in named if name not in self.redefined), *self.bindings]
        merged = replace(
            model.ungrouped(),
            expressions=expressions,
            starts=starts,
            parameters=dict.fromkeys(inputs, math.nan),
            priors={},
        )
        return Template(merged, dict(self.bindings))

    def _definition(self, name: str, changes: Condition) -> Expr | None:
        """None where the name is not an expression."""
        if name in changes.parameters:
            return None
        return changes.expressions.get(name, self.model.expressions.get(name))

    def _merged(self, name: str, definitions: Mapping[str | None, Expr], starting: bool) -> Expr:
        alike: dict[Shape, dict[str | None, list[Expr]]] = defaultdict(dict)
        for condition, expression in definitions.items():
            changes, leaves = self.versions[condition], list[Expr]()
            if self.inline:
                expression = self._inlined(expression, changes, starting)
            alike[self._shape(expression, changes, leaves)][condition] = leaves
        choices = [_filled(shape, self._leaves(name, leaves)) for shape, leaves in alike.items()]
        selector = internal(f"shape`{name}")
        for place, leaves_by in enumerate(alike.values() if len(choices) > 1 else ()):
            self.bindings[selector.name] |= dict.fromkeys(leaves_by, float(place))
        return _chosen(selector, choices, 0)

    def _shape(self, node: Expr, changes: Condition, leaves: list[Expr]) -> Shape:
        """Adds the leaves that it takes out to `leaves`."""
        if node.is_Symbol:
            given = node.name in self.model.parameters or node.name in changes.parameters
            is_leaf = given and self._definition(node.name, changes) is None
            if not is_leaf or node.name in self.assigned:
                return node
        if node.is_Atom:
            leaves.append(node)
            return None
        # Powers and tables are compiled for the numbers in them.
        is_fixed = isinstance(node, Interpolate) or (node.is_Pow and node.exp.is_Number)
        free, fixed = (node.args[:1], node.args[1:]) if is_fixed else (node.args, ())
        return node.func, *(self._shape(part, changes, leaves) for part in free), *fixed

    def _leaves(self, name: str, leaves_by: Mapping[str | None, list[Expr]]) -> Iterator[Expr]:
        """For each place: the leaf that all these conditions have there, or else an input."""
        places = count()
        for leaves in zip(*leaves_by.values(), strict=True):
            if len(set(leaves)) == 1 and names_in(leaves[0]).isdisjoint(self.redefined):
                yield leaves[0]
                continue
            given = internal(f"leaf{next(places)}`{name}")
            for condition, leaf in zip(leaves_by, leaves, strict=True):
                self.bindings[given.name][condition] = leaf.name if leaf.is_Symbol else float(leaf)
            yield given

    def _inlined(self, expression: Expr, changes: Condition, starting: bool) -> Expr:
        """The expression with no definition left in it, nor a state if it is a start."""
        starts = {**self.model.starts, **changes.starts} if starting else {}
        while found := {
            symbol(name): definition
            for name in names_in(expression)
            if (definition := starts.get(name, self._definition(name, changes))) is not None
        }:
            expression = substitute(expression, found)
        return expression


def _filled(shape: Shape, leaves: Iterator[Expr]) -> Expr:
    if not isinstance(shape, tuple):
        return next(leaves) if shape is None else shape
    kind, *parts = shape
    return kind(*(_filled(part, leaves) for part in parts), evaluate=False)


def _chosen(selector: Expr, choices: Sequence[Expr], first: int) -> Expr:
    """A balanced tree, so that many shapes do not nest deeply."""
    if not (half := len(choices) // 2):
        return choices[0]
    lower = _chosen(selector, choices[:half], first)
    upper = _chosen(selector, choices[half:], first + half)
    return Where(Less(selector, number(first + half)), lower, upper)


def _circular(template: Template) -> bool:
    definitions = {**template.model.expressions, **template.model.starts}
    try:
        TopologicalSorter({name: names_in(x) for name, x in definitions.items()}).prepare()
    except CycleError:
        return True
    return False
