"""The rows that rival candidates share, and the ways to leave some of them out."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans, Integers, as_count
from hortega.core.errors import DataError
from hortega.data.observations import Observations
from hortega.data.runs import EXACT
from hortega.data.units import require_same_units
from hortega.model.noise import FAMILIES
from hortega.prediction.sources import Candidate

IDENTITY = ("variable", "time", "value", "condition", "censoring", "study")


def align(candidates: Mapping[str, Candidate]) -> dict[str, Integers]:
    """Where each row of the first candidate's data is in each one's. Refuses different data."""
    (first, leader), *_ = candidates.items()
    tables = {name: candidate.given.table for name, candidate in candidates.items()}
    keys = [key for key in IDENTITY if all(key in table for table in tables.values())]
    labels = [
        x for x in leader.given.labels if x not in keys and all(x in t for t in tables.values())
    ]
    ordered = {
        name: table[keys + labels].reset_index(drop=True).sort_values(keys + labels, kind="stable")
        for name, table in tables.items()
    }
    places = {}
    for name, table in ordered.items():
        require_same_units(candidates[name].given, leader.given)
        if len(table) != len(leader.given):
            cause = f"'{first}' has {len(leader.given):,} values and '{name}' has {len(table):,}"
        elif (unlike := (table[keys].to_numpy() != ordered[first][keys].to_numpy()).any(1)).any():
            row = table.iloc[int(unlike.argmax())]
            cause = f"'{name}' differs from '{first}' in {row['variable']} at time {row['time']:g}"
        elif censored(candidates[name].given).sum() != censored(leader.given).sum():
            cause = f"'{name}' and '{first}' do not treat the same values as censored"
        else:
            places[name] = table.index.to_numpy()[np.argsort(ordered[first].index.to_numpy())]
            continue
        raise DataError(
            f"Models can be compared only on the same data, but {cause}. "
            "Fit each of them to the same raw values."
        )
    return places


def scorable(
    candidates: Mapping[str, Candidate], places: Mapping[str, Integers]
) -> tuple[Booleans, list[str]]:
    """The rows on which every candidate can be scored alike, and a note on any others."""
    data = next(iter(candidates.values())).given
    table = data.table
    fits = {name: c.calibration for name, c in candidates.items() if c.calibration}
    fitted = {name: set(fit.data.variables) for name, fit in fits.items()}
    if len({frozenset(variables) for variables in fitted.values()}) > 1:
        listed = "; ".join(f"'{name}' fits {', '.join(sorted(x))}" for name, x in fitted.items())
        raise DataError(f"Models can be compared only on the same data, but {listed}.")
    keep, notes = np.ones(len(table), dtype=bool), []
    for name, fit in fits.items():
        keep &= fit.problem.used[places[name]]
    if any(candidate.selected for candidate in candidates.values()):
        # Such candidates read their start from the first values.
        keep &= (table["time"] > table["time"].min()).to_numpy()
    for variable in table["variable"].unique():
        supports = {
            FAMILIES[fit.model.observations[variable].family].support
            for fit in fits.values()
            if variable in fit.model.observations
        } | ({"real"} if len(fits) < len(candidates) else set())
        zeros = keep & ((table["variable"] == variable) & (table["value"] == 0)).to_numpy()
        zeros &= ~censored(data)
        if zeros.any() and "non-negative" in supports and "real" in supports:
            keep &= ~zeros
            notes.append(
                f"Zeros of {variable} ({zeros.sum():,}) were not scored: some models give zero a "
                "probability and others a density, and those cannot be compared."
            )
    if not keep.any():
        raise DataError("No value is left that every model could be scored on.")
    return keep, notes


def cut(
    data: Observations, method: str, scored: Booleans, folds: int, last: int | None, seed: int
) -> tuple[dict[str, Booleans], Integers]:
    """The rows that each named fold leaves out, and the independent unit that each row is in."""
    table, rng = data.table, np.random.default_rng(seed)
    if method == "last":
        times = np.unique(table["time"][scored])
        if len(times) < 2:
            raise DataError("Leaving out the last times needs values at two or more times.")
        count = (
            max(1, len(times) // 4) if last is None else as_count(last, "last", most=len(times) - 1)
        )
        left_out = (table["time"] >= times[-count]).to_numpy()
        return {f"times from {times[-count]:g}": left_out}, np.arange(len(table))
    units, names = (
        (np.arange(len(table)), None) if method == "rows" else pd.factorize(table[method])
    )
    present = np.unique(units[scored])
    if len(np.unique(units)) < 2:
        raise DataError(f"Leaving out each {method} needs at least two of them.")
    if names is not None and len(present) <= folds:
        return {f"{method} {names[unit]}": units == unit for unit in present}, units
    parts = np.array_split(rng.permutation(present), min(folds, len(present)))
    return {f"fold {i}": np.isin(units, part) for i, part in enumerate(parts, start=1)}, units


def censored(data: Observations) -> Booleans:
    """The rows whose value is only a limit."""
    return np.asarray(data.runs.censoring != EXACT)
