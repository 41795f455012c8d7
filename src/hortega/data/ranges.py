"""The values that a measured quantity can take, from its name, its unit and its data."""

import math
import re

from hortega.data.runs import Runs

_SIGNED = re.compile(r"(?i)(?<![a-z])(log(?!is)|ln(?![a-z])|change|delta)|[Δ°℃]")
_PERCENT = re.compile(r"(?i)%|per ?cent|(?<![a-z])pct(?![a-z])")
_FRACTION = re.compile(r"(?i)fraction|proportion|probability")
# A share of one of these can pass the whole.
_REFERENCE = re.compile(r"(?i)control|baseline|vehicle|untreated|predicted")


def ranges_of(runs: Runs) -> dict[str, tuple[float, float]]:
    """That of each variable."""
    return {variable: range_of(runs, variable) for variable in runs.variable.levels}


def range_of(runs: Runs, variable: str) -> tuple[float, float]:
    """The least and the greatest value. A bound counts only if the data keep to it."""
    values = runs.values[runs.variable.rows[runs.variable.levels.index(variable)]]
    words = f"{variable} {runs.units.get(variable, '')}"
    if values.min() < 0 or _SIGNED.search(words):
        return -math.inf, math.inf
    whole = 100.0 if _PERCENT.search(words) else 1.0 if _FRACTION.search(words) else math.inf
    return 0.0, whole if values.max() <= whole and not _REFERENCE.search(words) else math.inf
