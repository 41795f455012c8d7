"""Named expressions in order of use, and what each one depends on."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from graphlib import CycleError, TopologicalSorter

from sympy import Expr, Symbol

from hortega.core.errors import ModelError
from hortega.model.functions import TIME


def internal(name: str) -> Symbol:
    """A symbol of the engine's own. No name in a model can hold a backtick."""
    return Symbol(f"`{name}")


def is_simple_power(exponent: Expr) -> bool:
    """Whether a few products and at most a square root make this power."""
    size = abs(float(exponent)) if exponent.is_Number else 0.0
    return 0 < size <= 64 and (2 * size).is_integer()


def in_order(definitions: Mapping[Symbol, Expr], wanted: Iterable[Expr]) -> list[Symbol]:
    """The definitions that the expressions need, each after those that it mentions."""

    def mentioned(expressions: Iterable[Expr]) -> list[Symbol]:
        # Sorted, so that every process writes the same kernel and can share it through the cache.
        found = {s for e in expressions for s in e.free_symbols if s in definitions}
        return sorted(found, key=lambda s: s.name)

    needs: dict[Symbol, list[Symbol]] = {}
    waiting = mentioned(wanted) if definitions else []
    while waiting:
        if (name := waiting.pop()) not in needs:
            needs[name] = mentioned([definitions[name]])
            waiting += needs[name]
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = " -> ".join(name.name for name in error.args[1])
        raise ModelError(f"These are defined in a circle: {circle}.") from None


class Depends(IntEnum):
    """How an expression changes within a step."""

    NOT_AT_ALL = 0
    LINEARLY_ON_TIME = 1
    ON_TIME = 2
    ON_STATE = 3


class Dependence:
    """Classifies expressions. Tell it of each definition, in order, before asking about users."""

    def __init__(self, states: Iterable[Symbol]) -> None:
        self._known = dict.fromkeys(states, Depends.ON_STATE) | {TIME: Depends.LINEARLY_ON_TIME}

    def define(self, name: Symbol, expression: Expr) -> None:
        self._known[name] = self(expression)

    def __call__(self, expression: Expr) -> Depends:
        if expression not in self._known:
            parts = [self(argument) for argument in expression.args]
            most = max(parts, default=Depends.NOT_AT_ALL)
            linear = expression.is_Add or (expression.is_Mul and sum(parts) == most)
            if most == Depends.LINEARLY_ON_TIME and not linear:
                most = Depends.ON_TIME
            self._known[expression] = most
        return self._known[expression]
