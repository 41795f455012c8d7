"""A forecast under an intervention, beside the one without it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.arrays import Floats, choose_seed
from hortega.core.errors import InputError, warn
from hortega.core.results import Result
from hortega.core.workers import Workers
from hortega.prediction.forecasting import Forecast, answer, forecast, tabulate
from hortega.prediction.quantities import Quantity
from hortega.prediction.sources import DRAWS
from hortega.prediction.summaries import percent, quantiles

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

# Two solves of one curve differ by the solver's error, which must not pass for an effect.
SOLVER_ERROR = 1e-5


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Scenario(Result):
    """Two forecasts of the curve from the same draws. Make one with `scenario`."""

    untreated: Forecast
    treated: Forecast

    @cached_property
    def differences(self) -> dict[str, Floats]:
        """Treated minus untreated, draw by draw: for each variable a (sample, time) array."""
        before, after = self.untreated.paths, self.treated.paths
        return {name: _change(before[name], after[name]) for name in before if name in after}

    @cached_property
    def draws(self) -> xr.Dataset:
        """The differences as a Dataset, with dimensions (sample, time)."""
        from hortega.engine.simulation import to_dataset

        return to_dataset(self.differences, self.treated.times)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By variable and time: both medians, the difference, and how likely a rise or fall is."""
        table = tabulate(self.differences, self.treated.times, self.treated.level)
        for place, name, side in ((2, "untreated", self.untreated), (3, "treated", self.treated)):
            medians = [quantiles(side.paths[variable], [0.5])[0] for variable in self.differences]
            table.insert(place, name, np.concatenate(medians))
        solved = self.treated.request.draws - table["failed"]
        for name, sign in (("p_higher", 1), ("p_lower", -1)):
            counts = [(sign * values > 0).sum(axis=0) for values in self.differences.values()]
            table[name] = np.concatenate(counts) / solved
        return table.rename(columns={"median": "difference"})

    @property
    def headline(self) -> str:
        """The intervention, and the difference that it makes by the last time."""
        request, end = self.treated.request, self.treated.times.max()
        change = " ".join((request.intervention or "").split()) or request.condition
        last = self.table[self.table["time"] == end].drop_duplicates("variable").head(6)
        values = "; ".join(
            f"{row['variable']} by {row['difference']:+.4g} "
            f"({row['lower']:+.4g} to {row['upper']:+.4g})"
            for _, row in last.iterrows()
        )
        return (
            f'With "{change}", the curves at time {end:g} change as follows, '
            f"with {percent(self.treated.level)} intervals: {values}."
        )

    def peak(self, variable: str) -> Quantity:
        """The change in the peak of a variable, and in its time."""
        return _contrast(self.untreated.peak(variable), self.treated.peak(variable))

    def area(self, variable: str) -> Quantity:
        """The change in the area under a variable."""
        return _contrast(self.untreated.area(variable), self.treated.area(variable))

    def overtaking(self, variable: str, other: str) -> Quantity:
        """The change in when `variable` overtakes `other`, where it does so in both forecasts."""
        return _contrast(*(f.overtaking(variable, other) for f in (self.untreated, self.treated)))

    def plot(self) -> Figure:
        """For each variable, both forecasts and their difference."""
        from hortega.prediction.plotting import plot_contrast

        treated, request = self.treated, self.treated.request
        tables = self.untreated.table, treated.table, self.table
        title = f"Scenario: {request.intervention or request.condition}"
        return plot_contrast(*tables, percent(treated.level), treated.data, title)


def scenario(
    fit: Any,
    times: ArrayLike,
    intervention: str | None = None,
    *,
    condition: str | None = None,
    baseline: str | None = None,
    group: str | Mapping[str, str] | None = None,
    variables: str | Iterable[str] | None = None,
    draws: int = DRAWS,
    level: float = 0.95,
    seed: int | None = None,
    workers: Workers = None,
) -> Scenario:
    """Forecast the curve with and without an intervention, from the same draws.

    What the two share cancels draw by draw, so their difference is often far better known than
    either. The other arguments are those of `forecast`.

    Args:
        intervention: Model text, such as "at t = 3: k = k/2". A new parameter may have a prior,
            for a treatment of uncertain strength.
        condition: The condition of both forecasts, or of the treated one if `baseline` is given.
        baseline: The condition of the untreated forecast.
    """
    if intervention is None and (baseline is None or condition is None):
        raise InputError(
            'Give an intervention, such as "at t = 3: k = k/2", or a condition and a baseline.'
        )
    treated = forecast(
        fit,
        times,
        condition=condition,
        group=group,
        variables=variables,
        intervention=intervention,
        draws=draws,
        level=level,
        seed=choose_seed(seed),
        workers=workers,
    )
    request = replace(treated.request, intervention=None)
    if baseline is not None:
        request = replace(request, condition=str(baseline))
    untreated = answer(fit, request, treated.times, treated.level)
    notes = [f"Untreated: {note}" for note in untreated.warnings if note not in treated.warnings]
    result = Scenario(untreated=untreated, treated=treated)
    if not any(np.nan_to_num(values).any() for values in result.differences.values()):
        notes.append("The intervention changes nothing at these times. Check its names and times.")
    return replace(
        result,
        seed=treated.seed,
        settings={**treated.settings, "baseline": baseline},
        warnings=(*treated.warnings, *warn(*notes)),
    )


def _change(before: Floats, after: Floats) -> Floats:
    change = after - before
    return np.where(np.abs(change) <= SOLVER_ERROR * np.abs(before), 0.0, change)


def _contrast(before: Quantity, after: Quantity) -> Quantity:
    draws = {f"change in the {k}": _change(x, after.draws[k]) for k, x in before.draws.items()}
    sides = {"Untreated": before, "Treated": after}
    return replace(
        after,
        draws=draws,
        probability=float(np.isfinite(next(iter(draws.values()))).mean()),
        remark=" ".join(f"{name}: {side.remark}" for name, side in sides.items() if side.remark),
        warnings=(*before.warnings, *after.warnings),
    )
