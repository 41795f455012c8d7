"""What an analysis is asked to do, read and checked in full before any long work."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hortega.core.errors import DataError, InputError, ModelError
from hortega.data.observations import Observations
from hortega.data.reader.reading import read_data
from hortega.data.units import read_beside
from hortega.interop.files import read_model
from hortega.likelihood.preparation import prepare
from hortega.model.model import Model
from hortega.workflow.timing import check_horizon, usual_horizon

Recipe = Callable[[Observations, int], Any]
"""Steps from data and a seed to a fit, a DBN or a discovery."""

PETAB_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The data and the models.

    Attributes:
        petab: The PEtab problem that both came from, if any.
        files: The files that were read, each with its SHA-256 hash.
        start, last, until: When the forecast starts, the data end, and the forecast ends.
    """

    data: Observations
    models: Mapping[str, Model]
    recipes: Mapping[str, Recipe]
    petab: Any
    validation: Observations | None
    scenarios: tuple[str, ...]
    files: Mapping[Path, str]
    start: float
    last: float
    until: float


def gather(
    data: Any, models: Any, validation: Any, scenarios: Any, until: Any, hints: Mapping[str, Any]
) -> Inputs:
    """Read everything, and refuse what cannot be analysed."""
    given = _listed(models)
    paths = [x for x in (data, validation, *(thing for _, thing in given)) if _is_path(x)]
    if _is_path(data) and Path(data).suffix.lower() in PETAB_SUFFIXES:
        from hortega.interop.petab_import import read_petab

        data = read_petab(data)
    petab = data if isinstance(getattr(data, "model", None), Model) else None
    if petab is not None:
        if given or hints:
            raise InputError("A PEtab problem has its own model and table. Give it alone.")
        given, data = [(None, petab.model)], petab.data
    data = read_data(data, **hints)
    named = _named(given)
    equations = {name: thing for name, thing in named.items() if isinstance(thing, Model)}
    starts = []
    for name, model in equations.items():
        try:
            starts.append((prepare(petab) if petab else prepare(model, data)).model.start_time)
        except InputError as error:
            raise type(error)(f"{name}: {error}" if len(named) > 1 else str(error)) from None
    changes = (scenarios,) if isinstance(scenarios, str) else tuple(scenarios or ())
    for text in changes:
        _check_scenario(text, equations.values())
    validation = None if validation is None else read_beside(validation, data)

    times = data.table["time"][np.isfinite(data.table["time"])]
    if not data.runs.values.any() and not equations:
        raise DataError(f"Every value in {data.name} is zero, so there is nothing to fit.")
    if len(equations) < len(named) or not named:
        starts.append(times.min())
    start = float(max(starts))
    last = float(times.max()) if len(times) else start
    horizon = usual_horizon(start, last)
    if validation is not None:
        horizon = max(horizon, float(validation.table["time"].max()))
    return Inputs(
        data=data,
        models=equations,
        recipes={name: thing for name, thing in named.items() if name not in equations},
        petab=petab,
        validation=validation,
        scenarios=changes,
        files={Path(path): _hash(path) for path in paths},
        start=start,
        last=last,
        until=horizon if until is None else check_horizon(start, until),
    )


def _listed(models: Any) -> list[tuple[str | None, Any]]:
    if isinstance(models, Mapping):
        return [(str(name), thing) for name, thing in models.items()]
    several = isinstance(models, Iterable) and not _is_path(models)
    return [(None, thing) for thing in (models if several else [models]) if thing is not None]


def _named(given: list[tuple[str | None, Any]]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for label, source in given:
        thing = read_model(source) if _is_path(source) else source
        if not (isinstance(thing, Model) or callable(thing)):
            raise InputError(f"A model must be a Model or its file's name, not {source!r:.60}.")
        name = stem = label or str(getattr(thing, "name", getattr(thing, "__name__", "model")))
        for number in range(2, len(named) + 2):
            name = f"{stem} {number}" if name in named else name
        named[name] = replace(thing, name=name) if isinstance(thing, Model) else thing
    return named


def applies(scenario: str, model: Model) -> bool:
    """Whether the lines of a scenario make sense in a model."""
    try:
        model.with_lines(scenario)
    except ModelError:
        return False
    return True


def _check_scenario(text: Any, models: Iterable[Model]) -> None:
    if not isinstance(text, str):
        raise InputError(
            f'A scenario is model text, such as "at t = 3: k = k/2", not {text!r:.60}.'
        )
    if not (models := list(models)):
        raise InputError("A scenario needs a model whose names it can use.")
    if not any(applies(text, model) for model in models):
        models[0].with_lines(text)  # raises, with the place and the cause


def _is_path(thing: Any) -> bool:
    return isinstance(thing, str | os.PathLike)


def _hash(path: Any) -> str:
    """A pipe has no hash, since it cannot be read a second time."""
    if not Path(path).is_file():
        return ""
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
