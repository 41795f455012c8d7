"""Bringing one table to the units of another, wherever two meet."""

import re
from collections import Counter
from fractions import Fraction
from typing import Any

import pandas as pd

from hortega.core.errors import DataError
from hortega.data.observations import Observations
from hortega.data.reader.reading import read_data
from hortega.data.reader.times import SECONDS, time_unit

_PREFIXES = {"k": 3, "": 0, "d": -1, "c": -2, "m": -3, "μ": -6, "µ": -6, "u": -6, "n": -9, "p": -12}
# Each metric unit as a power of ten times powers of g, m, mol and U.
_METRIC = {
    "g": (0, {"g": 1}),
    "m": (0, {"m": 1}),
    "l": (-3, {"m": 3}),
    "L": (-3, {"m": 3}),
    "mol": (0, {"mol": 1}),
    "M": (3, {"mol": 1, "m": -3}),
    "U": (0, {"U": 1}),
    "IU": (0, {"IU": 1}),
}
_TERM = re.compile(rf"({'|'.join(_PREFIXES)})({'|'.join(_METRIC)})\^?([23²³]?)")


def read_beside(source: Any, first: Observations | None) -> Observations:
    """Read a second table, with its times and values in the units of the first.

    Numbers without a unit are taken to be in those already. Units that cannot be converted are
    refused, and so is a unit where the first table states none.
    """
    data = read_data(source)
    if first is None or data is first:
        return data
    shared = [name for name in ("time", *data.variables) if name in ("time", *first.variables)]
    factors = {name: _factor(name, data, first) for name in shared}
    table, shift = data.table, _shift(data, first)
    if shift or any(factor != 1 for factor in factors.values()):
        clock, scale = factors.pop("time"), table["variable"].map(factors).astype(float).fillna(1.0)
        table = table.assign(
            time=table["time"] * clock.numerator / clock.denominator + shift,
            **{column: table[column] * scale for column in ("value", "sd") if column in table},
        )
    units = data.units | {name: first.units[name] for name in shared if name in first.units}
    return Observations(
        table, units, name=data.name, origin=first.origin, notes=data.notes, warnings=data.warnings
    )


def require_same_units(data: Observations, first: Observations) -> None:
    """Refuse a table that `read_beside` would change, where it is too late to change it."""
    for name in data.units.keys() & first.units.keys():
        if _factor(name, data, first) != 1:
            raise DataError(
                f"One table has {name} in {first.units[name]}, and another in {data.units[name]}. "
                "Fit every model to one table."
            )


def _factor(name: str, data: Observations, first: Observations) -> Fraction:
    unit, wanted = data.units.get(name), first.units.get(name)
    if not unit or unit == wanted:
        return Fraction(1)
    place = f"{data.name} has {name} in {unit}, but"
    if not wanted:
        option = " or with time_unit=" if name == "time" else ""
        raise DataError(
            f"{place} the table that was fitted gives no unit for it. State that unit in its "
            f"header{option}, or leave the unit out of both tables."
        )
    (size, dimension), (wanted_size, wanted_dimension) = _measure(unit), _measure(wanted)
    if dimension != wanted_dimension:
        raise DataError(
            f"{place} the table that was fitted has it in {wanted}. Convert it to {wanted}."
        )
    return size / wanted_size


def _measure(unit: str) -> tuple[Fraction, dict[str, int]]:
    """A unit such as ng/ml, as a multiple of powers of base units and of words such as cells."""
    terms = [term.strip() for term in unit.split("/")]
    size, powers = Fraction(1), Counter[str]()
    for place, term in enumerate(terms):
        power, factor, bases = -1 if place else 1, Fraction(1), {term.casefold(): 1}
        if found := _TERM.fullmatch(term):
            tens, bases = _METRIC[found[2]]
            factor = Fraction(10) ** (tens + _PREFIXES[found[1]])
            power *= "²³".index(found[3]) + 2 if found[3] in ("²", "³") else int(found[3] or 1)
        elif clock := time_unit(term):
            factor, bases = Fraction(str(SECONDS[clock])), {"s": 1}
        elif not term.isalpha() or re.match("(?i)log|ln", term):
            return Fraction(1), {unit: 1}  # log10 copies/ml is no multiple of log10 copies/l
        size *= factor**power
        powers.update({base: power * own for base, own in bases.items()})
    # ng/g and μmol/mol are both pure numbers, but not the same one, so zero powers are kept.
    return size, dict(powers)


def _shift(data: Observations, first: Observations) -> float:
    """The time on the first table's clock from which the dates of the second were counted."""
    if data.origin is None:
        return 0.0
    if first.origin is None:
        raise DataError(
            f"{data.name} has dates, but the table that was fitted does not say which date is "
            "time 0. Give both tables dates, or both times."
        )
    apart = pd.Timestamp(data.origin) - pd.Timestamp(first.origin)
    return apart.total_seconds() / SECONDS[first.units["time"]]
