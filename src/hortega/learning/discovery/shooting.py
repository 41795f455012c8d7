"""Multiple shooting: runs cut into segments, each with its own start, and the noise about them."""

from itertools import pairwise

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.data.runs import EXACT
from hortega.learning.discovery.scaling import ScaledRuns, flatness, flatten

MOST_SEGMENTS = 48
# Noise is additive below its knee and proportional above it. The knees are in units of a
# variable's root mean square; the two ends of the list are the usual cases, so they weigh most.
KNEES = np.array([100.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.001])
KNEE_SHARES = np.array([0.35, 0.1, 0.1, 0.1, 0.1, 0.1, 0.15])
# The variance of a study's offset, over that of the noise.
OFFSET_RATIOS = np.array([0.0, 0.3, 1.5, 8.0])


class Segments:
    """Stretches of the runs, each with its own start, and the noise about curves through them.

    Replicates are pooled into cells (segment, place), padded with cells of no weight. A noise
    *shape* indexes `knees` and `ratios` together.
    """

    def __init__(self, scaled: ScaledRuns, stretches: list[tuple[int, int, int]]) -> None:
        self.scaled, self.stretches = scaled, stretches
        size, count = len(scaled.variables), len(stretches)
        self.curves = [
            tuple(part[first:last] for part in scaled.curves[run]) for run, first, last in stretches
        ]
        self.onsets = np.array([times[0] for times, _ in self.curves])
        longest = max(len(times) for times, _ in self.curves)
        self.times = np.array(
            [np.pad(t - t[0], (0, longest - len(t)), mode="edge") for t, _ in self.curves]
        )
        runs = scaled.runs
        # The groups of the first label, which is usually the study, each have an offset.
        group = next((label.codes for label in runs.labels.values()), np.zeros_like(runs.censoring))
        rows, places, keys = [], [], []
        for (run, _, _), (times, _) in zip(stretches, self.curves, strict=True):
            own = runs.run.rows[run]
            own = own[(runs.times[own] >= times[0]) & (runs.times[own] <= times[-1])]
            moment, side = np.searchsorted(times, runs.times[own]), runs.censoring[own]
            # A limit says nothing of the spread of replicates, so it is never pooled.
            apart = np.where(side == EXACT, -1, own)
            key = np.stack([runs.variable.codes[own], group[own], moment, side, apart], axis=1)
            distinct, place = np.unique(key, axis=0, return_inverse=True)
            rows.append(own)
            places.append(place)
            keys.append(distinct)
        width = max(map(len, keys))
        key = np.vstack([np.pad(k, ((0, width - len(k)), (0, 0)), mode="edge") for k in keys])
        row = np.concatenate(rows)
        cell = np.concatenate([place + segment * width for segment, place in enumerate(places)])
        segment = np.repeat(np.arange(count), width)
        replicates = np.bincount(cell, minlength=len(key))

        self.variable, self.side = key[:, 0], key[:, 3] * (replicates > 0)
        self._source = (self.variable * count + segment) * longest + key[:, 2]
        self.weight = np.sqrt(replicates)
        self.membership = np.eye(size)[self.variable]
        self.counts = replicates @ self.membership

        owner = np.column_stack([segment, key[:, :2]])
        self._firsts = np.flatnonzero(np.r_[True, (owner[1:] != owner[:-1]).any(axis=1)])
        self._lengths = np.diff(np.r_[self._firsts, len(key)])
        members = np.add.reduceat(replicates, self._firsts)
        grouped = group.any() and members.max() > 1
        ratios = OFFSET_RATIOS if grouped else OFFSET_RATIOS[:1]
        self.knees, self.ratios = np.tile(KNEES, len(ratios)), np.repeat(ratios, len(KNEES))
        inflation = 1 + self.ratios[:, None] * members
        self._shrink = (1 - inflation**-0.5) / members if grouped else None

        values, exact = runs.values[row], runs.censoring[row] == EXACT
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

    @classmethod
    def whole(cls, scaled: ScaledRuns) -> Segments:
        """Each run in one segment."""
        return cls(scaled, [(run, 0, len(times)) for run, (times, _) in enumerate(scaled.curves)])

    @classmethod
    def cut(cls, scaled: ScaledRuns) -> Segments:
        """The runs in stretches too short for a rough model to stray far from the data."""
        stretches = []
        for run, (times, _) in enumerate(scaled.curves):
            steps = len(times) - 1
            count = max(1, round(steps / max(3, min(2 * scaled.memory, steps / 3))))
            ends = np.linspace(0, steps, count + 1).round().astype(int)
            stretches += [(run, int(a), int(b) + 1) for a, b in pairwise(ends)]
        kept = np.unique(np.linspace(0, len(stretches) - 1, MOST_SEGMENTS).round().astype(int))
        return cls(scaled, [stretches[index] for index in kept])

    def __len__(self) -> int:
        return len(self.stretches)

    @property
    def first_values(self) -> Floats:
        """(segment, variable): where the data suggest that each segment starts."""
        return np.array([means[0] for _, means in self.curves])

    def run_starts(self, starts: Floats) -> Floats:
        """From (..., segment, variable) to (..., run, variable); the data fill any gap."""
        firsts = np.array([means[0] for _, means in self.scaled.curves])
        found = np.broadcast_to(firsts, (*starts.shape[:-2], *firsts.shape)).copy()
        for segment, (run, first, _) in enumerate(self.stretches):
            if first == 0:
                found[..., run, :] = starts[..., segment, :]
        return found

    def cells(self, states: Floats) -> Floats:
        """From (variable, k, segment, time) to (k, cell)."""
        rows = states.swapaxes(0, 1).reshape(states.shape[1], -1)
        return np.asarray(rows.take(self._source, axis=1))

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
