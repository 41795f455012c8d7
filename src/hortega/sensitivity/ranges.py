"""Which parameters are varied, and over what."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from sympy import Expr

from hortega.core.arrays import as_floats
from hortega.core.errors import InputError, require_known
from hortega.data.observations import as_names
from hortega.model.model import Model
from hortega.model.priors import Prior

DEFAULT_SPREAD = 0.2

Bounds = Mapping[str, Sequence[float]]


def choose_ranges(
    model: Model,
    outputs: Iterable[Expr],
    *,
    parameters: str | Iterable[str] | None,
    spread: float | None,
    bounds: Bounds | None,
    priors: bool,
) -> tuple[dict[str, Prior], list[str]]:
    """The distribution of each varied parameter, and the parameters that a spread cannot move."""
    if bounds is not None and not isinstance(bounds, Mapping):
        raise InputError("bounds must map names to pairs, as in {'k': (0.1, 2)}.")
    bounded = {name: _bounded(name, pair) for name, pair in (bounds or {}).items()}
    if parameters is None:
        acting = {*model.dynamic_parameters, *model.reach(*outputs), *bounded}
        names = [name for name in model.parameters if name in acting]
    else:
        names = list(dict.fromkeys([*as_names(parameters), *bounded]))
    for name in [*names, *bounded]:
        require_known(name, model.parameters, "parameter")

    given = {**(model.priors if priors else {}), **bounded}
    if spread is None and (parameters is not None or not (bounded or priors)):
        spread = DEFAULT_SPREAD
    zeros = []
    if spread is not None:
        size = as_floats(spread, "spread")
        if size.ndim or not 0 < size <= 1:
            raise InputError(
                f"spread must be a fraction above 0 and at most 1, such as 0.2, not {spread!r}."
            )
        spread = float(size)
        for name in [name for name in names if name not in given]:
            if value := model.parameters[name]:
                given[name] = _bounded(name, sorted([value * (1 - spread), value * (1 + spread)]))
            else:
                zeros.append(name)

    ranges = {name: given[name] for name in names if name in given}
    if not ranges:
        cause = (
            f"a spread about 0 has no width. Give bounds for {', '.join(zeros)}"
            if zeros
            else "none that acts on the outputs has a prior"
            if names
            else "none acts on the outputs"
        )
        raise InputError(f"There is no parameter to vary: {cause}.")
    return ranges, zeros


def _bounded(name: str, pair: Sequence[float]) -> Prior:
    ends = as_floats(pair, f"The bounds of {name}")
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] >= ends[1]:
        raise InputError(
            f"The bounds of {name} must be two finite numbers, the lower first, not {pair!r:.60}."
        )
    return Prior("uniform", (float(ends[0]), float(ends[1])))
