"""A small function applied on lanes to every group of every chain, and its reverse derivative.

The function takes lists of numbers and gives lists of numbers, using arithmetic and NumPy's `exp`,
`log` and `sqrt`. Each list is the first axis of an array (row, group, chain). An array with one
group serves all groups, and one with one chain is a constant that serves all chains.
"""

import struct
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from hortega.core.arrays import Floats
from hortega.engine.codegen import compiler, elementary
from hortega.engine.codegen.code import WORD, Code
from hortega.engine.codegen.lanes import Lanes
from hortega.engine.terms import WIDTH

Function = Callable[..., Sequence[Sequence[Any]]]
Form = tuple[int, bool, bool]
"""An array's rows, whether it has only one group, and whether it has only one chain."""


def apply(function: Function, setting: Hashable, *arrays: Floats) -> list[Floats]:
    """The arrays of `function(setting, *lists)`."""
    return _run(function, setting, arrays, len(arrays))


def pull_back(
    function: Function, setting: Hashable, arrays: Sequence[Floats], weights: Sequence[Floats]
) -> list[Floats]:
    """The slopes in each array of the weighted sum of the results. A constant's have no rows."""
    return _run(function, setting, (*arrays, *weights), len(arrays))


def _run(
    function: Function, setting: Hashable, arrays: Sequence[Floats], inputs: int
) -> list[Floats]:
    shapes = tuple(array.shape for array in arrays)
    program, results, groups, chains, strides = _call(function, setting, shapes, inputs)
    if spare := -chains % WIDTH:
        padding = (0, 0), (0, 0), (0, spare)
        wider = [np.pad(x, padding, "edge") if x.shape[2] == chains else x for x in arrays]
        return [x[..., :chains] for x in _run(function, setting, wider, inputs)]
    found = [(np.zeros if shape[1] == 1 else np.empty)(shape) for shape in results]
    held = [*map(np.ascontiguousarray, arrays), *found]
    space, address = program.workspace()
    job = (groups, chains // WIDTH, *strides, *map(compiler.address_of, held))
    struct.pack_into(f"{len(job)}q", space.data, 0, *job)
    program.call(address)
    return found


@lru_cache(maxsize=256)
def _call(
    function: Function, setting: Hashable, shapes: tuple[tuple[int, ...], ...], inputs: int
) -> tuple[compiler.Program, list[tuple[int, ...]], int, int, list[int]]:
    """All about a call that depends only on its shapes."""
    _, groups, chains = map(max, zip(*shapes, strict=True))
    forms = tuple((rows, own < groups, wide < chains) for rows, own, wide in shapes)
    program, given = _program(function, setting, forms, inputs, compiler.host())
    results = [(rows, 1 if summed else groups, chains) for rows, summed, _ in given]
    strides = [WORD * own * wide for _, own, wide in (*shapes, *results)]
    return program, list(results), groups, chains, strides


@lru_cache(maxsize=256)
def _program(
    function: Function,
    setting: Hashable,
    forms: tuple[Form, ...],
    inputs: int,
    target: compiler.Processor,
) -> tuple[compiler.Program, list[Form]]:
    if inputs < len(forms):
        results = [(0 if fixed else rows, one, False) for rows, one, fixed in forms[:inputs]]
    else:
        with np.errstate(all="ignore"):
            trial = function(setting, *(list(np.zeros(rows)) for rows, _, _ in forms))
        results = [(len(rows), False, False) for rows in trial]
    code, every = Code(target.register, WIDTH // target.register), [*forms, *results]
    groups, blocks = code.cell(), code.cell()
    strides, firsts = ([code.cell() for _ in every] for _ in range(2))
    for group in code.range(0, groups.get()):
        for block in code.range(0, blocks.get()):
            places = []
            for (rows, one, fixed), stride, first in zip(every, strides, firsts, strict=True):
                index = group * (not one)
                at = index if fixed else (index * blocks.get() + block) * WIDTH
                places.append([first.get() + stride.get() * i + at * WORD for i in range(rows)])
            tape: list[_Taped] = []
            read = [
                [_Taped(code.constant(code.read(at, vector=not fixed)), tape) for at in own]
                for own, (_, _, fixed) in zip(places, forms, strict=False)
            ]
            found = function(setting, *read[:inputs])
            if inputs < len(forms):
                _reverse(tape, found, read[inputs:])
                values = [[x.slope for x in own] for own in read[:inputs]]
            else:
                values = [[_plain(x) for x in own] for own in found]
            for own, new, (_, one, _) in zip(places[len(forms) :], values, results, strict=True):
                for place, value in zip(own, map(code.constant, new), strict=False):
                    code.write(place, value + code.read(place, vector=True) if one else value)
    return compiler.Program(code, target), results


def _reverse(
    tape: list[_Taped], results: Sequence[Sequence[Any]], weights: Sequence[Sequence[_Taped]]
) -> None:
    for own, weighed in zip(results, weights, strict=True):
        for result, weight in zip(own, weighed, strict=True):
            if isinstance(result, _Taped):
                result.slope += weight.value
    for node in reversed(tape):
        for source, carry in node.sources if isinstance(node.slope, Lanes) else ():
            if isinstance(source, _Taped):
                source.slope += carry(node.slope)


def _plain(x: Any) -> Any:
    return x.value if isinstance(x, _Taped) else x


class _Taped:
    """Lanes that remember what they were made of, and how a slope is carried back to that."""

    def __init__(
        self, value: Lanes, tape: list[_Taped], *sources: tuple[Any, Callable[[Lanes], Lanes]]
    ) -> None:
        self.value, self.tape, self.sources = value, tape, sources
        self.slope: Any = 0.0
        tape.append(self)

    def __add__(self, other: Any) -> _Taped:
        total = self.value + _plain(other)
        return _Taped(total, self.tape, (self, lambda s: s), (other, lambda s: s))

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, _Taped) and other == 0:
            return 0.0
        a, b = self.value, _plain(other)
        return _Taped(a * b, self.tape, (self, lambda s: s * b), (other, lambda s: s * a))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> _Taped:
        return _Taped(-self.value, self.tape, (self, lambda s: -s))

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __rtruediv__(self, other: float) -> Any:
        inverse = 1.0 / self.value
        return other * _Taped(inverse, self.tape, (self, lambda s: -s * inverse * inverse))

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other)

    def sqrt(self) -> _Taped:
        root = self.value.intrinsic("sqrt")
        return _Taped(root, self.tape, (self, lambda s: s * 0.5 / root))

    def exp(self) -> _Taped:
        power = elementary.exp(self.value)
        return _Taped(power, self.tape, (self, lambda s: s * power))

    def log(self) -> _Taped:
        return _Taped(elementary.log(self.value), self.tape, (self, lambda s: s / self.value))
