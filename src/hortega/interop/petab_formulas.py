"""PEtab's formulas and priors, in a model's terms."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
from sympy import Expr, S

from hortega.core.errors import ModelError
from hortega.interop.extras import extra
from hortega.interop.mathml import OPERATORS, id_symbol
from hortega.model import algebra as a
from hortega.model import functions as f
from hortega.model.expressions import FUNCTIONS
from hortega.model.priors import Prior

# Ids that PEtab's formulas give a meaning of their own, in any case.
RESERVED_WORDS = {"time", "true", "false", "inf", "nan", "piecewise", *FUNCTIONS}
RESERVED_WORDS |= {f"arc{name}" for name in RESERVED_WORDS}

_BUILDERS: dict[str, Callable[..., Expr]] = {
    "Add": a.total,
    "Mul": a.product,
    "Pow": a.power,
    "log": a.logarithm,
    "sign": a.sign,
    "ITE": lambda *parts: a.call(f.Where, *parts),
    **{name: OPERATORS[f"LOGICAL_{name.upper()}"] for name in ("And", "Or", "Not", "Xor")},
}


def formula(given: Any, aliases: Mapping[str, str]) -> Expr:
    """A PEtab formula, given as text, a number or what the petab library has made of either."""
    if not isinstance(given, sympy.Basic):
        try:
            return a.tidy_number(_plain_number(given))
        except ValueError:
            given = extra("petab.v1.math").sympify_petab(given)
    if given.is_Symbol:
        return f.TIME if given.name == "time" else id_symbol(aliases.get(given.name, given.name))
    if not given.args:
        if given is S.true or given is S.false:
            return a.number(int(bool(given)))
        if given.is_extended_real is False:
            raise ModelError("A formula has a value that is not a real number.")
        return given if given.is_Rational else a.tidy_number(float(given))
    if isinstance(given, sympy.Piecewise):
        value = S.NaN
        for piece, condition in reversed(given.args):
            test, result = formula(condition, aliases), formula(piece, aliases)
            value = result if condition is S.true else a.call(f.Where, test, result, value)
        return value
    arguments = [formula(argument, aliases) for argument in given.args]
    if given.is_Relational:
        return a.compare(given.rel_op, *arguments)
    name = type(given).__name__
    inverse = OPERATORS.get(f"FUNCTION_ARC{name[1:].upper()}") if name[0] == "a" else None
    build = _BUILDERS.get(name) or inverse or OPERATORS.get(f"FUNCTION_{name.upper()}")
    if build is None:
        raise ModelError(f"The function '{name}' is not supported in a PEtab formula.")
    return build(*arguments)


def _plain_number(given: Any) -> float:
    if isinstance(given, str) and (given.strip().isidentifier() or "_" in given):
        raise ValueError(given)
    return float(given)


_PRIORS: dict[str, Callable[..., tuple[str, tuple[float, ...]]]] = {
    "uniform": lambda low, high: ("uniform", (low, high)),
    "loguniform": lambda low, high: ("loguniform", (low, high)),
    "normal": lambda mean, sd: ("normal", (mean, sd)),
    "laplace": lambda median, scale: ("laplace", (median, scale)),
    "cauchy": lambda median, scale: ("cauchy", (median, scale)),
    "lognormal": lambda mean, sd: ("lognormal", (math.exp(mean), sd)),
    "loglaplace": lambda median, scale: ("loglaplace", (math.exp(median), scale)),
    "gamma": lambda shape, scale: ("gamma", (shape, 1 / scale)),
    "chisquare": lambda degrees: ("gamma", (degrees / 2, 0.5)),
    "exponential": lambda scale: ("exponential", (1 / scale,)),
    "rayleigh": lambda scale: ("weibull", (2, scale * math.sqrt(2))),
}


def prior(kind: str, arguments: Sequence[float], lower: float, upper: float, scale: str) -> Prior:
    """The prior that either version of PEtab calls `kind`, within a parameter's bounds."""
    name = kind.lower().replace("-", "")
    if name.startswith("parameterscale"):
        name = name.removeprefix("parameterscale")
        if scale != "lin":
            name = f"log{name}"
            arguments = [x * (math.log(10) if scale == "log10" else 1) for x in arguments]
            arguments = [math.exp(x) for x in arguments] if name == "loguniform" else arguments
    if name not in _PRIORS:
        raise ModelError(f"The prior '{kind}' is not supported.")
    try:
        family, values = _PRIORS[name](*arguments)
    except TypeError, ArithmeticError:
        raise ModelError(f"The prior '{kind}' cannot take the values {list(arguments)}.") from None
    if family.endswith("uniform"):
        return Prior(family, (max(values[0], lower), min(values[1], upper)))
    least = Prior(family, values).support[0]
    return Prior(family, values, lower if lower > least else -math.inf, upper)


def petab_prior(given: Prior, parameter: str) -> tuple[str, tuple[float, ...]]:
    """What version 2 of PEtab calls a prior, and its arguments there. Bounds do the truncating."""
    family, (first, *others) = given.family, given.arguments
    if family in ("uniform", "loguniform"):
        return family.replace("log", "log-"), given.support
    if family in ("normal", "laplace", "cauchy"):
        return family, given.arguments
    if family in ("lognormal", "loglaplace"):
        return family.replace("log", "log-"), (math.log(first), *others)
    if family in ("halfnormal", "halfcauchy"):
        return family.removeprefix("half"), (0.0, first)
    if family == "gamma":
        return family, (first, 1 / others[0])
    if family == "exponential":
        return family, (1 / first,)
    if family == "weibull" and first == 2:
        return "rayleigh", (others[0] / math.sqrt(2),)
    raise ModelError(f"PEtab cannot say the prior {parameter} ~ {given}.")
