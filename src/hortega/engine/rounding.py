"""How large the terms are that cancel in each rate, and so how much of the rate is rounding."""

import operator
from collections.abc import Iterator
from functools import reduce

from sympy import Expr

from hortega.engine.codegen.lanes import Lanes
from hortega.engine.frame import Frame
from hortega.engine.symbolic.definitions import in_order


def gross_rates(frame: Frame) -> Iterator[Lanes]:
    """Each rate as it would be if no term in it had a sign."""
    system, evaluate = frame.system, frame.held(frame.t.get(), frame.y)
    known: dict[Expr, Lanes] = {}

    def gross(node: Expr) -> Lanes:
        if node not in known:
            if (node.is_Add or node.is_Mul) and system.depends(node):
                join = operator.add if node.is_Add else operator.mul
                known[node] = reduce(join, map(gross, node.args))
            else:
                known[node] = abs(evaluate(node))
        return known[node]

    for name in in_order(system.definitions, system.rates):
        known[name] = gross(system.definitions[name])
    return map(gross, system.rates)
