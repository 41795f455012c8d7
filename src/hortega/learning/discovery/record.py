"""The measurements as the search sees them: free of units, cut into pieces, with their noise."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

    from hortega.data.observations import Observations

LEAST_TIMES = 3
MOST_STARTS = 1200
MOST_PIECES = 48
# Noise is additive below its knee and proportional above it. The knees are in units of a
# variable's root mean square; the two ends of the list are the usual cases, so they weigh most.
KNEES = np.array([100.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.001])
KNEE_SHARES = np.array([0.35, 0.1, 0.1, 0.1, 0.1, 0.1, 0.15])
# The variance of a study's offset, over that of the noise.
OFFSET_RATIOS = np.array([0.0, 0.3, 1.5, 8.0])


def flatten(values: Floats, knee: Floats | float) -> Floats:
    """Values on the scale on which their noise is even. Its slope is 1 at a value of 1."""
    return np.asarray(np.arcsinh(values / knee) * np.hypot(1, knee))


def unflatten(values: Floats, knee: Floats | float) -> Floats:
    """The inverse of `flatten`."""
    return np.asarray(np.sinh(values / np.hypot(1, knee)) * knee)


def flatness(values: Floats, knee: Floats | float) -> Floats:
    """The slope of `flatten`."""
    return np.asarray(np.sqrt((1 + knee**2) / (values**2 + knee**2)))


def sides(table: pd.DataFrame) -> Integers:
    """For each row: -1 if it lies below a limit, 1 if above one, and otherwise 0."""
    censoring = table["censoring"].to_numpy() if "censoring" in table else np.full(len(table), "")
    return np.asarray((censoring == "right").astype(np.int64) - (censoring == "left"))


@dataclass(frozen=True)
class Record:
    """Every value, with time running from 0 to 1 and each variable of root mean square 1.

    The arrays from `time` on have one entry per value. `side` is -1 below a limit and 1 above one,
    and `group` is the study, or whichever label comes first, that shares an offset.
    """

    variables: tuple[str, ...]
    runs: tuple[str | None, ...]
    origin: float
    span: float
    units: Floats
    time: Floats
    value: Floats
    variable: Integers
    run: Integers
    group: Integers
    side: Integers

    @classmethod
    def of(cls, data: Observations) -> Record:
        table = data.table
        variable, variables = table["variable"].factorize()
        time, value = table["time"].to_numpy(float), table["value"].to_numpy(float)
        none = np.zeros(len(table), dtype=np.int64)
        run = table["condition"].factorize()[0] if data.conditions else none
        runs = data.conditions or (None,)
        if len(runs) * len(variables) > MOST_STARTS:
            raise DataError(
                f"{len(runs):,} conditions of {len(variables)} variables have more starts than the "
                f"{MOST_STARTS:,} that discovery can estimate. Use fewer conditions."
            )
        for index, name in enumerate(variables):
            own = variable == index
            moments = np.unique(np.stack([run[own], time[own]]), axis=1)[0].astype(np.int64)
            if (count := len(moments) - len(np.unique(moments)) + 1) < LEAST_TIMES:
                raise DataError(
                    f"Discovery needs each variable at {LEAST_TIMES} or more times within a "
                    f"condition, and {name} has {count}."
                )
        largest = np.zeros(len(variables))
        np.maximum.at(largest, variable, np.abs(value))
        largest[largest == 0] = 1.0
        squares = np.bincount(variable, (value / largest[variable]) ** 2) / np.bincount(variable)
        units = largest * np.sqrt(np.where(squares > 0, squares, 1.0))
        group = table[data.labels[0]].factorize(use_na_sentinel=False)[0] if data.labels else none
        side = sides(table)
        origin, span = float(time.min()), float(np.ptp(time))
        time, value = (time - origin) / span, value / units[variable]
        return cls(
            tuple(variables), runs, origin, span, units, time, value, variable, run, group, side
        )

    def clock(self, time: Any) -> Any:
        """The record's time in the user's units."""
        return self.origin + self.span * time

    @cached_property
    def curves(self) -> list[tuple[Floats, Floats]]:
        """Each run's times and mean values (time, variable), with gaps joined by lines."""
        size = len(self.variables)
        typical = np.bincount(self.variable, self.value) / np.bincount(self.variable)
        curves = []
        for run in range(len(self.runs)):
            own = self.run == run
            times, moment = np.unique(self.time[own], return_inverse=True)
            cell, cells = moment * size + self.variable[own], len(times) * size
            counts = np.bincount(cell, minlength=cells).reshape(-1, size)
            sums = np.bincount(cell, self.value[own], minlength=cells).reshape(-1, size)
            means = np.tile(typical, (len(times), 1))
            for index in np.flatnonzero(counts.any(axis=0)):
                seen = counts[:, index] > 0
                known = sums[seen, index] / counts[seen, index]
                means[:, index] = np.interp(times, times[seen], known)
            curves.append((times, means))
        return curves

    @cached_property
    def onsets(self) -> Floats:
        """When each run was first measured."""
        return np.array([times[0] for times, _ in self.curves])

    @cached_property
    def positive(self) -> Booleans:
        """The variables that are below zero by no more than noise would explain."""
        below = np.bincount(self.variable, np.minimum(self.value, 0) ** 2)
        return np.asarray(below < 0.03 * np.bincount(self.variable))

    @cached_property
    def lowest(self) -> Floats:
        """The least value of each variable."""
        return np.array([self.value[self.variable == i].min() for i in range(len(self.variables))])

    @cached_property
    def largest(self) -> Floats:
        """The greatest size of each variable, and at least its typical size."""
        sizes = np.abs(np.vstack([means for _, means in self.curves]))
        return np.asarray(sizes.max(axis=0, initial=1.0))

    @cached_property
    def growth(self) -> Floats:
        """By what factor each variable would grow over the span, at its pace in the later half."""
        rates = [np.zeros(len(self.variables))]
        for times, means in self.curves:
            if (middle := (len(times) - 1) // 2) < len(times) - 1:
                first, last = np.abs(means[[middle, -1]]) + 1e-3
                rates.append(np.log(last / first) / (times[-1] - times[middle]))
        return np.asarray(np.exp(np.minimum(np.max(rates, axis=0), 50.0)))

    @cached_property
    def rates(self) -> Floats:
        """How fast each variable typically changes, looking past the noise of a dense series."""
        slopes = []
        for times, means in self.curves:
            if len(times) > 1:
                lag = max(1, min(len(times) // 10, self.memory // 2))
                slopes.append((means[lag:] - means[:-lag]) / (times[lag:] - times[:-lag])[:, None])
        own = np.maximum(np.minimum(np.abs(np.vstack(slopes)), 10.0 * len(self.time)).mean(0), 0.3)
        return np.asarray(np.sqrt(own * np.exp(np.log(own).mean())))

    @cached_property
    def memory(self) -> int:
        """How many points it takes the quickest variable to forget its value: a quarter cycle."""
        lags = []
        for _, means in self.curves:
            centred = means - means.mean(axis=0)
            power = np.abs(np.fft.rfft(centred, 2 * len(means), axis=0)) ** 2
            covariance = np.fft.irfft(power, axis=0)[: len(means)]
            lags.append(np.argmax(covariance <= 1e-9 * covariance[0], axis=0))
        # A variable that is mostly noise forgets at once, so it should not decide alone.
        return max(1, int(np.median(lags)))

    def whole(self) -> Pieces:
        """Each run in one piece."""
        return Pieces(self, [(run, 0, len(times)) for run, (times, _) in enumerate(self.curves)])

    def cut(self) -> Pieces:
        """The runs in stretches too short for a rough model to stray far from the data."""
        stretches = []
        for run, (times, _) in enumerate(self.curves):
            steps = len(times) - 1
            count = max(1, round(steps / max(3, min(2 * self.memory, steps / 3))))
            ends = np.linspace(0, steps, count + 1).round().astype(int)
            stretches += [(run, int(a), int(b) + 1) for a, b in pairwise(ends)]
        kept = np.unique(np.linspace(0, len(stretches) - 1, MOST_PIECES).round().astype(int))
        return Pieces(self, [stretches[index] for index in kept])


class Pieces:
    """Stretches of the runs, each with its own start, and the noise about curves through them.

    Replicates are pooled into cells (piece, place), padded with cells of no weight. A noise
    *shape* indexes `knees` and `ratios` together.
    """

    def __init__(self, record: Record, stretches: list[tuple[int, int, int]]) -> None:
        self.record, self.stretches = record, stretches
        size, count = len(record.variables), len(stretches)
        self.curves = [
            tuple(part[first:last] for part in record.curves[run]) for run, first, last in stretches
        ]
        self.onsets = np.array([times[0] for times, _ in self.curves])
        longest = max(len(times) for times, _ in self.curves)
        self.times = np.array(
            [np.pad(t - t[0], (0, longest - len(t)), mode="edge") for t, _ in self.curves]
        )
        rows, places, keys = [], [], []
        for (run, _, _), (times, _) in zip(stretches, self.curves, strict=True):
            inside = (record.run == run) & (record.time >= times[0]) & (record.time <= times[-1])
            own = np.flatnonzero(inside)
            moment, side = np.searchsorted(times, record.time[own]), record.side[own]
            # A limit says nothing of the spread of replicates, so it is never pooled.
            apart = np.where(side == 0, -1, own)
            key = np.stack([record.variable[own], record.group[own], moment, side, apart], axis=1)
            distinct, place = np.unique(key, axis=0, return_inverse=True)
            rows.append(own)
            places.append(place)
            keys.append(distinct)
        width = max(map(len, keys))
        key = np.vstack([np.pad(k, ((0, width - len(k)), (0, 0)), mode="edge") for k in keys])
        row = np.concatenate(rows)
        cell = np.concatenate([place + piece * width for piece, place in enumerate(places)])
        piece = np.repeat(np.arange(count), width)
        replicates = np.bincount(cell, minlength=len(key))

        self.variable, self.side = key[:, 0], key[:, 3] * (replicates > 0)
        self.source = (self.variable * count + piece) * longest + key[:, 2]
        self.weight = np.sqrt(replicates)
        self.membership = np.eye(size)[self.variable]
        self.counts = replicates @ self.membership

        owner = np.column_stack([piece, key[:, :2]])
        self._firsts = np.flatnonzero(np.r_[True, (owner[1:] != owner[:-1]).any(axis=1)])
        self._lengths = np.diff(np.r_[self._firsts, len(key)])
        members = np.add.reduceat(replicates, self._firsts)
        grouped = record.group.any() and members.max() > 1
        ratios = OFFSET_RATIOS if grouped else OFFSET_RATIOS[:1]
        self.knees, self.ratios = np.tile(KNEES, len(ratios)), np.repeat(ratios, len(KNEES))
        inflation = 1 + self.ratios[:, None] * members
        self._shrink = (1 - inflation**-0.5) / members if grouped else None

        values, exact = record.value[row], record.side[row] == 0
        flat = flatten(values, self.knees[:, None])
        sums = np.array([np.bincount(cell, each, len(key)) for each in flat])
        self.targets = sums / np.maximum(replicates, 1)
        self.scatter = (flat - self.targets[:, cell]) ** 2 @ self.membership[cell]
        # What makes the shapes comparable: their prior, and the determinants of both transforms.
        self.bonus = (
            np.log(np.tile(KNEE_SHARES, len(ratios)) / len(ratios))
            + np.log(flatness(values[exact], self.knees[:, None])).sum(axis=1)
            - 0.5 * np.log(inflation).sum(axis=1)
        )

    def __len__(self) -> int:
        return len(self.stretches)

    @property
    def first_values(self) -> Floats:
        """(piece, variable): where the data suggest that each piece starts."""
        return np.array([means[0] for _, means in self.curves])

    def run_starts(self, starts: Floats) -> Floats:
        """From (..., piece, variable) to (..., run, variable); the data fill any gap."""
        firsts = np.array([means[0] for _, means in self.record.curves])
        found = np.broadcast_to(firsts, (*starts.shape[:-2], *firsts.shape)).copy()
        for piece, (run, first, _) in enumerate(self.stretches):
            if first == 0:
                found[..., run, :] = starts[..., piece, :]
        return found

    def residuals(self, predicted: Floats, shapes: Integers) -> tuple[Floats, Floats]:
        """For predictions (k, cell): whitened residuals, and their slopes before `decorrelate`."""
        knees = self.knees[shapes, None]
        misses = flatten(predicted, knees) - self.targets[shapes]
        # A prediction beyond the limit of a censored value agrees with it.
        weight = self.weight * ~(misses * self.side > 0) if self.side.any() else self.weight
        return self.decorrelate(misses * weight, shapes), flatness(predicted, knees) * weight

    def decorrelate(self, values: Floats, shapes: Integers) -> Floats:
        """Take from (k, ..., cell) the part that an offset of each study would explain."""
        if self._shrink is None:
            return values
        totals = np.add.reduceat(values * self.weight, self._firsts, axis=-1)
        totals *= self._shrink[shapes].reshape(len(shapes), *[1] * (values.ndim - 2), -1)
        return np.asarray(values - np.repeat(totals, self._lengths, axis=-1) * self.weight)
