"""The numbers that claims are about, read off curves and fits."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

import hortega as ht
from hortega.core.arrays import Floats
from hortega.microglia import recipes, study

CELLS = ("M1", "M2")
START = {"M1": 5.0, "M2": 5.0}

# Dozens of claims and panels use these, and none changes them.
counts, day_35, means = cache(study.data), cache(study.validation), cache(recipes.means)


@dataclass(frozen=True)
class Curves:
    """Each cell type over time: one solution, or the mean and sd of many."""

    times: Floats
    mean: Mapping[str, Floats]
    sd: Mapping[str, Floats]

    @classmethod
    def solved(cls, model: ht.Model, step: float = 0.01) -> Curves:
        times = np.linspace(0, 14, round(14 / step) + 1)
        mean = dict(zip(CELLS, ht.simulate(model, times, initial=START).values[:, 0], strict=True))
        return cls(times, mean, dict.fromkeys(CELLS, 0 * times))

    @classmethod
    def of(cls, forecast: ht.Forecast) -> Curves:
        mean = {cell: forecast.paths[cell].mean(axis=0) for cell in CELLS}
        return cls(forecast.times, mean, {c: forecast.paths[c].std(axis=0, ddof=1) for c in CELLS})

    @classmethod
    def exact(cls, network: ht.Network, until: int = 50) -> Curves:
        days = np.arange(until + 1.0)
        moments = network.moments(days)
        mean = {cell: moments["mean"][cell].to_numpy() for cell in CELLS}
        return cls(days, mean, {c: np.sqrt(moments["variance"][c].to_numpy()) for c in CELLS})

    def at(self, cell: str, day: float) -> float:
        return float(np.interp(day, self.times, self.mean[cell]))

    def sd_at(self, cell: str, day: float) -> float:
        return float(np.interp(day, self.times, self.sd[cell]))

    def distance(self, cell: str, day: float, value: float) -> float:
        """How many sds a value lies above the mean."""
        return (value - self.at(cell, day)) / self.sd_at(cell, day)

    def held_out(self, cell: str) -> float:
        """How many sds the count at day 35 lies above the mean."""
        return self.distance(cell, 35, day_35().mean()[cell].iloc[0])

    def sum_of_squares(self, data: ht.Observations) -> float:
        rows = data.table[["variable", "time", "value"]].itertuples(index=False)
        return float(sum((value - self.at(cell, day)) ** 2 for cell, day, value in rows))

    @property
    def takeover(self) -> float:
        """The time at which M1 overtakes M2."""
        lead = self.mean["M1"] - self.mean["M2"]
        last = np.flatnonzero((lead[:-1] < 0) & (lead[1:] >= 0))[0]
        return float(np.interp(0, lead[last : last + 2], self.times[last : last + 2]))

    @property
    def least_lead(self) -> float:
        """From day 14 on, the least gap between the bands of M1 and of M2."""
        gap = self.mean["M1"] - 2 * self.sd["M1"] - self.mean["M2"] - 2 * self.sd["M2"]
        return float(gap[self.times >= 14].min())

    def peak_day(self, cell: str) -> float:
        return float(self.times[self.mean[cell].argmax()])

    def trough(self, cell: str) -> tuple[float, float]:
        """The day of the lowest point after the peak, and how far the curve then rises."""
        peak = int(self.mean[cell].argmax())
        lowest = peak + int(self.mean[cell][peak:].argmin())
        rise = self.mean[cell][lowest:].max() - self.mean[cell][lowest]
        return float(self.times[lowest]), float(rise)


def posterior(fit: ht.Fit) -> dict[str, Floats]:
    """Each parameter's draws."""
    return dict(zip(fit.problem.space.names, fit.sample().T, strict=True))


def at_means(fit: ht.Fit) -> ht.Model:
    """The fitted model at its posterior means."""
    return fit.model.with_values({name: x.mean() for name, x in posterior(fit).items()})


def largest_shift(fit: ht.Fit, other: ht.Fit) -> float:
    """The largest gap between two fits' means of a parameter of the dynamics, in posterior sds."""
    ours, theirs = posterior(fit), posterior(other)
    names = [name for name in ours if name in fit.model.dynamic_parameters]
    return max(float(abs(ours[n].mean() - theirs[n].mean()) / ours[n].std()) for n in names)
