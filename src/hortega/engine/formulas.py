"""Any expressions, compiled and evaluated over arrays."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr

from hortega.core.arrays import Floats
from hortega.engine.codegen import compiler
from hortega.engine.codegen.code import WORD, Code
from hortega.engine.symbolic.switches import rewriter, with_lookups
from hortega.engine.translation import Translator
from hortega.model.functions import symbol


class Formulas:
    """Call it with an array for each input, to get (output, *the arrays' broadcast shape)."""

    def __init__(
        self,
        inputs: Sequence[str],
        outputs: Sequence[Expr],
        definitions: Mapping[str, Expr] | None = None,
    ) -> None:
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        self.definitions = tuple((k, v) for k, v in (definitions or {}).items() if k not in inputs)

    def __getstate__(self) -> dict[str, object]:
        """Another process compiles for its own processor."""
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    @cached_property
    def _compiled(self) -> compiler.Program:
        return _program(self.inputs, self.outputs, self.definitions, compiler.host())

    def __call__(self, *arrays: ArrayLike) -> Floats:
        program, inputs = self._compiled, len(self.inputs)
        shape = np.broadcast_shapes(*{np.shape(array) for array in arrays})
        count = math.prod(shape)
        blocks = -(-count // program.width)
        rows = np.empty((inputs + len(self.outputs), blocks * program.width))
        rows[:, count:] = 0
        filled = rows[:, :count].reshape(len(rows), *shape)
        for place, array in zip(range(inputs), arrays, strict=True):
            filled[place] = array
        space, address = program.workspace()
        space.view(np.int64)[:2] = compiler.address_of(rows), blocks
        program.call(address)
        return filled[inputs:]


@lru_cache(maxsize=256)
def _program(
    inputs: tuple[str, ...],
    outputs: tuple[Expr, ...],
    definitions: tuple[tuple[str, Expr], ...],
    target: compiler.Processor,
) -> compiler.Program:
    code, plain = Code(target.register, 1), rewriter(with_lookups)
    first, blocks = code.cell().get(), code.cell().get()
    for block in code.range(0, blocks):
        places = range(len(inputs) + len(outputs))
        rows = [first + (blocks * place + block) * (code.width * WORD) for place in places]
        sources = {
            symbol(name): partial(code.read, row, vector=True)
            for name, row in zip(inputs, rows, strict=False)
        }
        evaluate = Translator(code, sources, {symbol(k): plain(v) for k, v in definitions})
        for row, output in zip(rows[len(inputs) :], outputs, strict=True):
            code.write(row, evaluate(plain(output)))
    return compiler.Program(code, target)
