"""Everything that a kernel is written from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sympy import Expr, S, Symbol

from hortega.engine.symbolic.calculus import Calculus
from hortega.engine.symbolic.definitions import Dependence, in_order, internal, is_simple_power
from hortega.engine.symbolic.switches import (
    START,
    Gaussian,
    Switch,
    SwitchFinder,
    rewriter,
    with_lookups,
)
from hortega.engine.symbolic.tangents import Variation, order_of, tangent
from hortega.model.algebra import ceiling, difference, number, product, quotient, total
from hortega.model.functions import (
    SMOOTH_FUNCTIONS,
    TIME,
    And,
    Equal,
    Less,
    LessEqual,
    Maximum,
    Not,
    Where,
    symbol,
)
from hortega.model.model import At, Model, When

SEED = internal("seed")

# A repeated dose whose time is this share of a period past the limit counts as on it.
ROUNDING = number(1e-9)


@dataclass(frozen=True)
class Structure:
    """A model and its outputs, equal to any other that differs only in values and priors.

    A start that is a number counts as a value, which the caller has to give.
    """

    key: tuple[Any, ...]
    model: Model = field(compare=False)
    outputs: tuple[Expr, ...] = field(compare=False)

    @classmethod
    def of(cls, model: Model, outputs: Sequence[Expr]) -> Structure:
        parts = (model.equations, _formula_starts(model), model.expressions, model.process_noise)
        events = [{**vars(e), "assignments": (*e.assignments.items(),)} for e in model.events]
        key = [(*part.items(),) for part in (*parts, *events)]
        return cls((*key, (*model.parameters,), (*outputs,), model.discrete), model, (*outputs,))


class System:
    """A model with its events as triggers, its switches held, and its derivatives on demand.

    Attributes:
        inputs: What a caller may give for each sample: parameters, starts and the seed.
        starts: The first value of everything that steps or events can change.
        written: The definitions as the model has them, for starts, assignments and outputs.
        definitions: The same with switches held, for rates and triggers.
        counters: For each repeated event, by its place, the symbol that counts its repeats.
        order: How many directions of tangents there are. The states come in 2^order blocks of
            `base_size`: the model's own, those of each direction, and the mixed ones.
        tolerances: For each state, the symbol of its absolute tolerance.
    """

    def __init__(self, structure: Structure) -> None:
        model = structure.model
        plain = rewriter(with_lookups)
        self.discrete = model.discrete
        self.states = [symbol(name) for name in model.equations]
        self.order = order_of(model.parameters)
        self.base_size = len(self.states) >> self.order
        self.tolerances = [internal(f"tolerance`{name}") for name in model.equations]
        self.outputs = [plain(output) for output in structure.outputs]
        self.written = {symbol(name): plain(e) for name, e in model.expressions.items()}
        self.inputs = {name: symbol(name) for name in model.parameters} | {SEED.name: SEED}
        self.starts: dict[Symbol, Expr] = {}
        self.counters: dict[int, Symbol] = {}
        for name in model.equations:
            self.inputs[name] = self.starts[symbol(name)] = internal(f"given`{name}")
        for name, start in _formula_starts(model).items():
            given = self.inputs[name]
            self.starts[symbol(name)] = Where(Equal(given, given), given, plain(start))
        for name in (n for e in model.events for n in e.assignments if n in model.parameters):
            self.inputs[name] = self.starts[symbol(name)] = internal(f"given`{name}")
        events = [self._as_trigger(place, event) for place, event in enumerate(model.events)]
        rates = [plain(rate) for rate in _with_noise(model)]
        triggers = [plain(event.trigger) for event in events]

        self.depends = Dependence(self.states)
        self.definitions: dict[Symbol, Expr] = {}
        # The last block of tangents is felt only by itself, just as the states feel themselves.
        felt = self.states[: -self.base_size] if self.order else self.states
        # The steppers drop a slope that is not finite, so these need no limits.
        self._calculus = Calculus({s: {s: S.One} for s in (*felt, TIME)}, "slope", limits=False)
        tolerances = dict(zip(self.states, self.tolerances, strict=True))
        finder = SwitchFinder(self.depends, self.time_slope, tolerances)
        # Between discrete steps there is nothing to hold.
        hold = plain if self.discrete else finder.hold
        self._underived: list[Symbol] = []
        for name in in_order(self.written, rates + triggers):
            self._define(name, hold(self.written[name]))
            self._underived.append(name)
        self.rates = [hold(rate) for rate in rates]
        self.events = [
            replace(
                event,
                trigger=self._as_condition(hold(trigger), hold),
                assignments={name: plain(e) for name, e in event.assignments.items()},
                priority=None if event.priority is None else plain(event.priority),
            )
            for event, trigger in zip(events, triggers, strict=True)
        ]
        self.switches: list[Switch] = list(finder.switches.values())

    @cached_property
    def operations(self) -> list[Expr]:
        """The distinct operations in the rates that have to be done at every evaluation."""
        seen: dict[Expr, None] = {}
        waiting = list(self.rates)
        while waiting:
            if (node := waiting.pop()) not in seen and self.depends(node):
                seen[node] = None
                waiting += [self.definitions[node]] if node in self.definitions else node.args
        return [node for node in seen if not node.is_Atom]

    @cached_property
    def costly(self) -> list[Expr]:
        """The operations that take dozens of instructions."""
        return [
            node
            for node in self.operations
            if isinstance(node, SMOOTH_FUNCTIONS) or (node.is_Pow and not is_simple_power(node.exp))
        ]

    @cached_property
    def size(self) -> int:
        """About how many instructions one evaluation of the rates takes."""
        varying = (sum(map(bool, map(self.depends, node.args))) for node in self.operations)
        return sum(varying) + sum(100 if node.is_Pow else 30 for node in self.costly)

    @cached_property
    def nonlinearity(self) -> int:
        """About how many products of two varying quantities the rates hold."""
        products = {
            frozenset(filter(self.depends, node.args)) for node in self.operations if node.is_Mul
        }
        others = [node for node in self.operations if node.is_Pow or node in self.costly]
        return sum(len(factors) - 1 for factors in products) + len(others) + len(self.costly)

    def gradient(self, expression: Expr) -> Mapping[Symbol, Expr]:
        """The derivatives of a held expression in the states and in time."""
        waiting, self._underived = self._underived, []
        for name in waiting:
            for added, slope in self._calculus.define(name, self.definitions[name]).items():
                self._define(added, slope)
        return self._calculus.gradient(expression)

    def time_slope(self, expression: Expr) -> Expr:
        return self.gradient(expression).get(TIME, S.Zero)

    def margin_variations(self) -> dict[Switch, list[Expr]]:
        """For each switch that can make a tangent jump, its margin's variation for each block."""
        felt = (s for s in self.switches if s.margins or (s.knots and self.order > 1))
        found = {s: [(s.margins or s.knots)[0]] for s in felt if not s.landmark}
        for order in range(1, self.order + 1):
            moving = [name for name in self.inputs if tangent(name, order).name in self.inputs]
            vary = Variation(moving, self.definitions, order, "held", lagged=True)
            found = {switch: [*lower, *map(vary, lower)] for switch, lower in found.items()}
            for name, expression in vary.added.items():
                self._define(name, expression)
        return {switch: variations[1:] for switch, variations in found.items()}

    def _define(self, name: Symbol, expression: Expr) -> None:
        self.definitions[name] = expression
        self.depends.define(name, expression)

    def _as_condition(self, trigger: Expr, hold: Callable[[Expr], Expr]) -> Expr:
        """A trigger that is a plain number holds where it is not zero."""
        return hold(Not(Equal(trigger, 0))) if self.depends(trigger) else trigger

    def _as_trigger(self, place: int, event: At | When) -> When:
        if isinstance(event, When):
            return event
        if event.period is None:
            trigger = And(LessEqual(event.time, TIME), LessEqual(START, event.time))
            return When(trigger, event.assignments)
        self.counters[place] = count = internal(f"count{place}")
        behind = quotient(difference(START, event.time), event.period)
        missed = Maximum(0, ceiling(difference(behind, ROUNDING)))
        self.starts[count] = Where(Less(0, event.period), missed, S.NaN)
        due = total(event.time, product(count, event.period))
        last = S.Infinity
        if event.until is not None:
            last = total(event.until, product(ROUNDING, event.period))
        trigger = And(LessEqual(due, TIME), LessEqual(due, last))
        return When(trigger, {**event.assignments, count.name: total(count, S.One)})


def _formula_starts(model: Model) -> dict[str, Expr]:
    return {name: start for name, start in model.starts.items() if not start.is_Number}


def _with_noise(model: Model) -> list[Expr]:
    """The equations, plus process noise in any sample that is given a seed."""
    equations = dict(model.equations)
    for place, (name, sd) in enumerate(model.process_noise.items()):
        draw = Gaussian(total(SEED, number(place)), TIME)
        equations[name] = total(equations[name], Where(Equal(SEED, SEED), product(sd, draw), 0))
    return list(equations.values())
