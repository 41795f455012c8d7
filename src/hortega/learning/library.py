"""The candidate terms from which equations are built."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import sympy
from sympy import Expr

from hortega.core.arrays import Booleans, Floats, as_count
from hortega.core.errors import InputError, require_known
from hortega.data.observations import as_names
from hortega.model.algebra import product
from hortega.model.functions import TIME, symbol
from hortega.model.parser import parse_expression
from hortega.model.printer import expression_text

MOST_TERMS = 500
FUNCTIONS = {"sin": sympy.sin, "cos": sympy.cos, "exp": sympy.exp}
# A column that others reproduce to this relative error differs from them only by rounding.
ALIASED = 1e-7


@dataclass(frozen=True)
class Library:
    """Candidate terms: expressions of the variables and of time, with no free constants."""

    variables: tuple[str, ...]
    terms: tuple[Expr, ...]

    def __len__(self) -> int:
        return len(self.terms)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each term as model text."""
        return tuple(expression_text(term) for term in self.terms)

    @cached_property
    def powers(self) -> tuple[tuple[int, ...] | None, ...]:
        """For a monomial, the power of each variable in it; for any other term, None."""
        symbols = [symbol(name) for name in self.variables]

        def read(term: Expr) -> tuple[int, ...] | None:
            factors = {} if term == 1 else dict(term.as_powers_dict())
            if all(b in symbols and p.is_Integer and p > 0 for b, p in factors.items()):
                return tuple(int(factors.get(s, 0)) for s in symbols)
            return None

        return tuple(read(term) for term in self.terms)

    def evaluate(self, values: Floats, times: Floats | float = 0.0) -> Floats:
        """The terms (..., term) at `values` (..., variable) and at the matching `times`."""
        columns = np.ones((len(self), *values.shape[:-1]))
        variables = np.ascontiguousarray(np.moveaxis(values, -1, 0))
        # Monomials need no compiling, which would take longer than a whole regression.
        with np.errstate(over="ignore", invalid="ignore"):
            for index, powers in enumerate(self.powers):
                for variable, power in zip(variables, powers or (), strict=False):
                    if power:
                        columns[index] *= variable**power
        if others := [index for index, powers in enumerate(self.powers) if powers is None]:
            from hortega.engine.formulas import Formulas

            formulas = Formulas([*self.variables, TIME.name], [self.terms[i] for i in others])
            columns[others] = formulas(*variables, np.asarray(times, dtype=float))
        return np.moveaxis(columns, 0, -1)

    def subset(self, keep: Booleans) -> Library:
        """The library of the marked terms."""
        return Library(self.variables, tuple(t for t, k in zip(self.terms, keep, strict=True) if k))


def build_library(
    variables: Sequence[str],
    degree: int | None = 2,
    *,
    constant: bool = True,
    functions: Iterable[str] = (),
    terms: Iterable[str] = (),
) -> Library:
    """Monomials up to `degree` (None for none), `functions` of each variable, and typed `terms`.

    The order is by degree: 1, x, y, x^2, x*y, y^2. A term that appears twice is kept once.
    """
    if TIME.name in variables:
        raise InputError("A variable cannot be called 't', which equations use for time.")
    symbols = [symbol(name) for name in variables]
    found = [] if degree is None else _monomials(symbols, as_count(degree, "degree", 0), constant)
    for name in as_names(functions):
        require_known(name, FUNCTIONS, "library function")
        found += [FUNCTIONS[name](variable) for variable in symbols]
    found += [parse_expression(text, variables) for text in as_names(terms)]
    _limit(len(found))
    if not found:
        raise InputError("The library has no terms. Give a degree, functions or terms.")
    return Library(tuple(variables), tuple(dict.fromkeys(found)))


def aliased_terms(columns: Floats, names: Sequence[str]) -> tuple[Booleans, list[str]]:
    """Mark the columns (row, term) that earlier ones reproduce, with a sentence about each."""
    lengths = np.linalg.norm(columns, axis=0)
    reduced = np.asarray(np.linalg.qr(columns / np.where(lengths > 0, lengths, 1), mode="r"))
    aliased = np.zeros(len(names), dtype=bool)
    diagonal = np.abs(np.diagonal(reduced))
    if len(diagonal) == len(names) and diagonal.min() > ALIASED:
        return aliased, []
    sentences = []
    for index, name in enumerate(names):
        earlier = np.flatnonzero(~aliased[:index])
        weights = np.linalg.lstsq(reduced[:, earlier], reduced[:, index])[0]
        if np.linalg.norm(reduced[:, index] - reduced[:, earlier] @ weights) > ALIASED:
            continue
        aliased[index] = True
        partners = ", ".join(names[i] for i in earlier[np.abs(weights) > math.sqrt(ALIASED)])
        sentences.append(
            f"The terms {partners} and {name} cannot be told apart in these data, "
            f"so {name} is left out."
            if partners
            else f"The term {name} is zero throughout these data, so it is left out."
        )
    return aliased, sentences


def _monomials(symbols: Sequence[Expr], degree: int, constant: bool) -> list[Expr]:
    _limit(math.comb(len(symbols) + min(degree, MOST_TERMS), len(symbols)))
    return [
        product(*(base**power for base, power in Counter(factors).items()))
        for order in range(0 if constant else 1, degree + 1)
        for factors in combinations_with_replacement(symbols, order)
    ]


def _limit(count: int) -> None:
    if count > MOST_TERMS:
        raise InputError(
            f"The library would have over {MOST_TERMS} terms. "
            "Lower the degree, or use fewer variables."
        )
