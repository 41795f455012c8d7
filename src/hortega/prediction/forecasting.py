"""Forecasts with their uncertainty, from anything that can draw paths."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.arrays import Booleans, Floats, as_count, as_floats, choose_seed
from hortega.core.errors import InputError, SimulationError, require_known, warn
from hortega.core.results import Result
from hortega.core.workers import Workers
from hortega.data.observations import Observations, as_names
from hortega.prediction import quantities
from hortega.prediction.adapters import as_forecaster
from hortega.prediction.quantities import Quantity
from hortega.prediction.sources import DRAWS, KINDS, Forecaster, Paths, Request
from hortega.prediction.summaries import check_level, percent, summarise

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

MOST_VALUES = 100_000_000  # draws × times, which is 800 MB for each variable
PILOT_DRAWS = 32
SUBJECTS = {"curve": "the curve", "observation": "a new observation", "new_study": "a new study"}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Forecast(Result):
    """Draws of each variable over time. Make one with `forecast`.

    Attributes:
        times: The times, in the order asked for.
        paths: For each variable a (sample, time) array, with NaN where a draw failed.
        level: The probability that the intervals hold.
        source: What made the forecast.
        request: What was asked of it.
    """

    times: Floats
    paths: Paths
    level: float
    source: Any
    request: Request

    @property
    def kind(self) -> str:
        """What is forecast: "curve", "observation" or "new_study"."""
        return self.request.kind

    @property
    def data(self) -> Observations | None:
        """The data behind the forecast, if its source has any."""
        return self._forecaster.data

    @cached_property
    def _forecaster(self) -> Forecaster:
        return as_forecaster(self.source)

    @cached_property
    def draws(self) -> xr.Dataset:
        """The paths as a Dataset, with dimensions (sample, time)."""
        from hortega.engine.simulation import to_dataset

        return to_dataset(self.paths, self.times).assign_attrs(kind=self.kind)

    @cached_property
    def failed(self) -> Booleans:
        """The draws for which the model could not be solved."""
        return failed_draws(self.paths)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By variable and time: kind, mean, sd, median, the interval and the failed draws."""
        return tabulate(self.paths, self.times, self.level, kind=self.kind)

    def band(self, method: str = "quantile", *, sds: float = 2.0) -> pd.DataFrame:
        """By variable and time: `centre`, `lower` and `upper`.

        "quantile" is the median with its central interval. "sd" is the mean ± `sds` standard
        deviations, which is symmetric even where the draws are not and can run below zero.
        """
        require_known(method, ("quantile", "sd"), "band")
        table = self.table
        band = table[["variable", "time", "kind"]]
        if method == "quantile":
            return band.assign(centre=table["median"], lower=table["lower"], upper=table["upper"])
        mean, half = table["mean"], sds * table["sd"]
        return band.assign(centre=mean, lower=mean - half, upper=mean + half)

    @property
    def subject(self) -> str:
        """What is forecast, in words."""
        words, group = SUBJECTS[self.kind], self.request.group
        if group is not None:
            words += (
                f" of {', '.join(as_names(group.values() if isinstance(group, dict) else group))}"
            )
        return words + (f" under {self.request.condition}" if self.request.condition else "")

    @property
    def headline(self) -> str:
        """What is forecast, and where it stands at the last time."""
        end = self.times.max()
        last = self.table[self.table["time"] == end].drop_duplicates("variable").head(6)
        values = "; ".join(
            f"{row['variable']} {row['median']:.4g} ({row['lower']:.4g} to {row['upper']:.4g})"
            for _, row in last.iterrows()
        )
        return (
            f"Forecast of {self.subject}, from {self.request.draws:,} draws. "
            f"At time {end:g}, with {percent(self.level)} intervals: {values}."
        )

    def peak(self, variable: str) -> Quantity:
        """The greatest value of a variable's curve over the forecast's span, and its time."""
        times, (curves,) = self._curves(variable)
        height, when = quantities.peak(times, curves, smooth=not self._forecaster.discrete)
        rising = float(np.mean(when[np.isfinite(when)] == times[-1]))
        remark = f"In {percent(rising)} of the draws it is highest at the last time, {times[-1]:g}."
        draws = {f"peak of {variable}": height, f"time of the peak of {variable}": when}
        return self._quantity(draws, curves, remark if rising else "")

    def area(self, variable: str) -> Quantity:
        """The area under a variable's curve, from the forecast's first time to its last."""
        times, (curves,) = self._curves(variable)
        name = f"area under {variable} from {times[0]:g} to {times[-1]:g}"
        return self._quantity({name: np.trapezoid(curves, times, axis=1)}, curves)

    def overtaking(self, variable: str, other: str) -> Quantity:
        """When the curve of `variable` first rises above that of `other`, having been below it."""
        times, (first, second) = self._curves(variable, other)
        lead = first - second
        when = quantities.crossing(times, lead, smooth=not self._forecaster.discrete)
        solved = ~np.isnan(lead).any(axis=1)
        share = float(np.isfinite(when[solved]).mean())
        remark = (
            f"{variable} overtakes {other} between times {times[0]:g} and {times[-1]:g} "
            f"in {percent(share)} of the draws."
        )
        if ahead := float((lead[solved] >= 0).all(axis=1).mean()):
            remark += f" In {percent(ahead)} it is never behind."
        draws = {f"time at which {variable} overtakes {other}": when}
        return replace(self._quantity(draws, lead, remark), probability=share)

    def plot(self, band: str = "quantile", data: Any = None) -> Figure:
        """Each variable's band, over the data. A band with noise has the curve's band inside it.

        Args:
            band: "quantile", or "sd" for the mean ± 2 sd.
            data: Other observations to show, such as values kept back for validation.
        """
        from hortega.data.units import read_beside
        from hortega.prediction.plotting import plot_bands

        shown = [self]
        if self.kind != "curve":
            request = replace(self.request, variables=tuple(self.paths), smooth=True)
            requests = request, replace(request, kind="curve")
            shown = [answer(self.source, asked, self.times, self.level) for asked in requests]
        width = percent(self.level) if band == "quantile" else "mean ± 2 sd"
        return plot_bands(
            {f"{SUBJECTS[one.kind]}, {width}": one.band(band) for one in shown},
            "mean" if band == "sd" else "median",
            self.request,
            self.data,
            None if data is None else read_beside(data, self.data),
            f"Forecast of {self.subject}",
        )

    def _curves(self, *variables: str) -> tuple[Floats, Floats]:
        """Noise-free curves on a grid of their own, so that coarse times cost no accuracy."""
        span = self.request.times
        if len(span) < 2:
            raise InputError("A peak, an area or a crossing needs a forecast over a span of time.")
        request = replace(self.request, kind="curve", variables=variables)

        def curves(times: Floats, draws: int = min(PILOT_DRAWS, request.draws)) -> Floats:
            asked = replace(request, times=times, draws=draws)
            return np.array(list(draw_paths(self._forecaster, asked).values()))

        if self._forecaster.discrete:
            grid = np.arange(span[0], span[-1] + 0.5)
        else:
            grid = quantities.fine_grid(span, curves)
        found = curves(grid, min(request.draws, MOST_VALUES // len(grid)))
        return grid, found[[list(dict.fromkeys(variables)).index(name) for name in variables]]

    def _quantity(self, draws: Mapping[str, Floats], curves: Floats, remark: str = "") -> Quantity:
        notes = warn(*failure_notes(failed_draws({"": curves}), self.level))
        return Quantity(
            draws=draws, level=self.level, remark=remark, seed=self.seed, warnings=notes
        )


def forecast(
    fit: Any,
    times: ArrayLike,
    kind: str = "curve",
    *,
    condition: str | None = None,
    group: str | Mapping[str, str] | None = None,
    variables: str | Iterable[str] | None = None,
    intervention: str | None = None,
    draws: int = DRAWS,
    level: float = 0.95,
    seed: int | None = None,
    workers: Workers = None,
) -> Forecast:
    """Forecast each variable at the given times.

    Args:
        fit: A fit, a DBN, a discovery (averaged over its models) or a comparison (stacked).
        kind: "curve" is the noise-free trajectory of the typical group. "observation" adds
            measurement noise. "new_study" also draws new random effects: it is what the next
            laboratory would report.
        condition: The experimental condition, where the data have several.
        group: A group of the data to forecast in place of the typical one, or a mapping from
            labels to groups.
        variables: What to forecast. A curve may be that of any state or named expression.
        intervention: Model text to add, such as "at t = 3: k = k/2". See also `scenario`.
        level: The probability that the intervals hold.
    """
    require_known(kind, KINDS, "kind of forecast")
    asked, level = check_times(times), check_level(level)
    if intervention is not None and not (isinstance(intervention, str) and intervention.strip()):
        raise InputError('An intervention is model text, such as "at t = 3: k = k/2".')
    if variables is not None and not (variables := tuple(as_names(variables))):
        raise InputError("Name at least one variable to forecast.")
    request = Request(
        times=np.unique(asked),
        kind=kind,
        condition=None if condition is None else str(condition),
        group=dict(group) if isinstance(group, Mapping) else None if group is None else str(group),
        variables=variables,
        intervention=intervention,
        draws=as_count(draws, f"draws (at {len(asked):,} times)", most=MOST_VALUES // len(asked)),
        seed=choose_seed(seed),
        workers=workers,
    )
    result = answer(fit, request, asked, level)
    warn(*result.warnings)
    return result


def answer(source: Any, request: Request, times: Floats, level: float) -> Forecast:
    """The forecast for a request that has been checked, with its warnings kept but not raised."""
    forecaster = as_forecaster(source)
    request = forecaster.settled(request)
    paths = draw_paths(forecaster, request)
    notes = list(forecaster.caveats(request)) + failure_notes(failed_draws(paths), level)
    if not np.array_equal(times, request.times):
        paths = {name: x[:, np.searchsorted(request.times, times)] for name, x in paths.items()}
    keys = ("kind", "condition", "group", "intervention", "draws")
    return Forecast(
        times=times,
        paths=paths,
        level=level,
        source=source,
        request=request,
        seed=request.seed,
        settings={key: getattr(request, key) for key in keys} | {"level": level},
        warnings=tuple(notes),
    )


def draw_paths(source: Forecaster, request: Request) -> Paths:
    """The paths of the variables asked for, with NaN as the one mark of failure."""
    paths = source.sample_paths(request)
    for name in request.variables or ():
        require_known(name, paths, "variable")
    found = {name: paths[name] for name in request.variables or paths}
    for name, values in found.items():
        if not (finite := np.isfinite(values)).all():
            found[name] = np.where(finite, values, np.nan)
    return found


def check_times(times: ArrayLike) -> Floats:
    """A copy of the times as a flat array, or an error."""
    values = np.array(as_floats(times, "times"), ndmin=1)
    if values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise InputError("times must be a finite number, or a list of one or more of them.")
    return values


def failed_draws(paths: Paths) -> Booleans:
    """The draws in which some variable has no value at some time."""
    return np.asarray(np.any([np.isnan(values).any(axis=1) for values in paths.values()], axis=0))


def failure_notes(failed: Booleans, level: float) -> list[str]:
    """What the failed draws mean for the intervals. It is an error if all failed."""
    if failed.all():
        raise SimulationError(
            "The model could not be solved up to the last time for any draw. "
            "Try earlier times, or use simulate to see where it fails."
        )
    if not failed.any():
        return []
    note = (
        f"{failed.sum():,} of {len(failed):,} draws ({percent(failed.mean())}) could not be solved "
        "at every time. There they hold NaN, and the summaries describe the others."
    )
    if failed.mean() > (1 - level) / 2:
        note += (
            f" That is more than a tail of the {percent(level)} interval: if those draws grow "
            "without bound, so does the interval."
        )
    return [note]


def tabulate(paths: Paths, times: Floats, level: float, **labels: str) -> pd.DataFrame:
    """A tidy table of summaries, with a row for each variable and time."""
    import pandas as pd

    parts = [summarise(values, level) for values in paths.values()]
    return pd.DataFrame(
        {
            "variable": np.repeat(list(paths), len(times)),
            "time": np.tile(times, len(paths)),
            **labels,
            **{key: np.concatenate([part[key] for part in parts]) for key in parts[0]},
            "failed": np.concatenate([np.isnan(values).sum(axis=0) for values in paths.values()]),
        }
    )
