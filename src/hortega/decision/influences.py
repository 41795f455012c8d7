"""How far the fit would move without each value, each time and each study."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans, Floats, as_count, choose_seed
from hortega.core.errors import HortegaError, InputError, quietly, warn
from hortega.core.progress import progress
from hortega.core.results import Result
from hortega.core.workers import Workers, spread
from hortega.decision.groups import group_log_likelihoods
from hortega.decision.importance import reliable_below, smoothed_weights
from hortega.decision.scoring import efficiency, pointwise_blocks, posterior_draws
from hortega.inference.fit import Fit
from hortega.inference.refitting import refit
from hortega.prediction.posterior import Posterior
from hortega.prediction.sources import Request

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REFITS, FEW_PARAMETERS = 12, 40
MOST_TIMES, CURVE_TIMES, GROUP_DRAWS = 50, 20, 1000
NOTABLE = 1.0  # posterior sds


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Influence(Result):
    """What depends on which part of the data. Make one with `influence`.

    Attributes:
        shifts: How far each parameter moves without each part, in posterior sds.
    """

    findings: pd.DataFrame
    shifts: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """By the kind of part left out and its name, most influential first.

        `shift` is the largest move of a `parameter` of the curve without that part, and
        `curve_shift` that of the typical curve at the data's times, both in posterior sds. For a
        single value, `surprise` is the chance of one so far out, judged by the other values.
        """
        return self.findings

    @property
    def headline(self) -> str:
        """The most influential part of each kind, and whether anything hinges on one."""
        table = self.table[self.table["reliable"]]
        parts = [
            f"Most influential {kind}: {rows.index[0][1]}, without which "
            f"{rows['parameter'].iloc[0]} moves by {rows['shift'].iloc[0]:+.2f} sd "
            f"and the curve by up to {rows['curve_shift'].iloc[0]:.2f} sd."
            for kind, rows in table.groupby(level="kind", sort=False)
        ]
        sizes = np.maximum(table["shift"].abs(), table["curve_shift"])
        if count := int((sizes > NOTABLE).sum()):
            parts.append(f"The fit moves by over 1 sd without {count} of {len(table)} parts.")
        elif len(table) == len(self.table):
            parts.append("No single part moves the fit by as much as its own uncertainty.")
        if unknown := len(self.table) - len(table):
            parts.append(f"For {unknown} of {len(self.table)} parts it could not be measured.")
        return " ".join(parts)

    def plot(self) -> Figure:
        """The shift of each parameter without each of the most influential parts."""
        from hortega.figures.charts import draw_heat_map

        top = self.shifts[self.table["reliable"]].groupby(level="kind", sort=False).head(8)
        return draw_heat_map(
            top.to_numpy(),
            [name if kind == "value" else f"{kind} {name}" for kind, name in top.index],
            list(top.columns),
            label="shift, in posterior sds",
            title="How the fit moves when a part of the data is left out",
            diverging=True,
        )


def influence(
    fit: Fit, *, refits: int | None = None, seed: int | None = None, workers: Workers = None
) -> Influence:
    """Measure what each value, time and group does to a fit, without deleting any of them.

    Args:
        refits: How many parts may be left out by fitting again, where reweighting the draws is
            unreliable. By default 12, or none for a fit of over 40 parameters.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"influence needs a fit from calibrate, not {type(fit).__name__}.")
    usual = REFITS if len(fit.problem.space) <= FEW_PARAMETERS else 0
    refits = usual if refits is None else as_count(refits, "refits", least=0)
    seed, table, values = choose_seed(seed), fit.data.table, posterior_draws(fit)
    probe = _Probe(fit, values)
    groups = _groups(fit)
    totals = np.zeros((len(groups), len(values)))
    members = np.array(list(groups.values())).reshape(-1, len(table))
    shifts, ks, surprises = [], [], []
    for rows, density, replicates in pointwise_blocks(fit, np.random.default_rng(seed)):
        totals += members[:, rows] @ density
        weights, k = smoothed_weights(-density, efficiency(fit))
        y = table["value"].to_numpy()[rows, None]
        tails = [(weights * side).sum(axis=1) for side in (replicates <= y, replicates >= y)]
        surprises.append(np.minimum(2 * np.minimum(*tails), 1.0))
        shifts.append(weights @ probe.scores)
        ks.append(k)
    weights, k = smoothed_weights(-totals, efficiency(fit))
    group_shifts = weights @ probe.scores
    labels = {effect.label for effect in fit.problem.space.effects}
    if len(labels) == 1 and (own := np.array([kind in labels for kind, _ in groups], bool)).any():
        few = slice(None, None, max(1, len(values) // GROUP_DRAWS))
        totals = group_log_likelihoods(fit, values[few], np.random.default_rng(seed))
        weights, k[own] = smoothed_weights(-totals)
        group_shifts[own] = (weights - 1 / weights.shape[1]) @ probe.scores[few]
    moves, k = np.vstack([*shifts, group_shifts]), np.concatenate([*ks, k])

    doubtful = k > reliable_below(len(values))
    # Groups go first: reweighting fails most for them, and they matter most.
    order = np.lexsort((-np.abs(moves).max(axis=1), np.arange(len(k)) < len(table)))
    chosen = order[doubtful[order]][:refits]
    masks = [
        members[i - len(table)] if i >= len(table) else np.arange(len(table)) == i for i in chosen
    ]
    refitted = np.zeros(len(k), dtype=bool)
    with progress("Fitting without each part", len(chosen)) as advance:
        outcomes = spread(partial(_without, fit, probe, seed), masks, workers)
        for index, found in zip(chosen, outcomes, strict=True):
            if found is not None:
                moves[index], doubtful[index], refitted[index] = found, False, True
            advance(1)

    index = pd.MultiIndex.from_tuples([*_row_names(fit), *groups], names=["kind", "left_out"])
    own, curves = np.split(moves, [len(probe.names)], axis=1)
    largest = np.abs(own).argmax(axis=1)
    findings = pd.DataFrame(
        {
            "values": np.concatenate(
                [np.ones(len(table), dtype=int), members.sum(axis=1).astype(int)]
            ),
            "parameter": np.array(probe.names)[largest],
            "shift": own[np.arange(len(own)), largest],
            "curve_shift": np.abs(curves).max(axis=1, initial=0.0),
            "surprise": np.concatenate([*surprises, np.full(len(groups), np.nan)]),
            "pareto_k": k,
            "refitted": refitted,
            "reliable": ~doubtful,
        },
        index=index,
    )
    ranked = np.lexsort((-np.abs(moves).max(axis=1), doubtful))
    notes = [] if fit.converged else ["The fit has not converged, so these shifts mean little."]
    if doubtful.any():
        notes.append(
            f"The shifts for {doubtful.sum():,} of {len(k):,} parts are unreliable, and are listed "
            "last: reweighting failed for them. `influence` with more refits fits without them."
        )
    return Influence(
        findings=findings.iloc[ranked],
        shifts=pd.DataFrame(own, index=index, columns=probe.names).iloc[ranked],
        seed=seed,
        settings={"refits": refits},
        warnings=warn(*notes),
    )


class _Probe:
    """The parameters and points of the curve that are watched, as normal scores of the posterior.

    Scores make a shift independent of the scale, and safe from a heavy tail.
    """

    def __init__(self, fit: Fit, values: Floats) -> None:
        space, runs = fit.problem.space, fit.data.runs
        watched = ~space.of_noise[: space.shared]
        self.names = [n for n, w in zip(space.names, watched, strict=False) if w] or list(
            space.names[: space.shared]
        )
        self.space, self.posterior = space, Posterior(fit)
        times = np.unique(runs.times)
        self.times = times[np.unique(np.linspace(0, len(times) - 1, CURVE_TIMES).astype(int))]
        self.conditions, self.variables = runs.condition.levels, runs.variable.levels
        found = self.read(values)
        self.varies = np.ptp(found, axis=0) > 1e-5 * np.abs(found).max(axis=0)
        self.varies[: len(self.names)] = True
        self.ordered = np.sort(found[:, self.varies], axis=0)
        self.scores = self.score(found)

    def read(self, values: Floats) -> Floats:
        """(sample, watched quantity)."""
        parts = [values[:, [self.space.names.index(name) for name in self.names]]]
        request = Request(
            times=self.times, variables=self.variables, draws=len(values), seed=0, workers=1
        )
        for condition in self.conditions:
            solved = self.posterior.at(values, condition).solve(request)
            parts += [given["prediction"] for given in solved.values()]
        return np.hstack(parts)

    def score(self, found: Floats) -> Floats:
        from scipy.special import ndtri

        columns, count = found[:, self.varies].T, len(self.ordered)
        ranks = [
            (np.searchsorted(known, x, "left") + np.searchsorted(known, x, "right")) / 2
            for known, x in zip(self.ordered.T, columns, strict=True)
        ]
        scores = ndtri((np.array(ranks).T + 0.5) / (count + 1))
        # Beyond the draws the scores go on in a straight line, so a large shift is not cut off.
        low, high = self.ordered[[int(0.16 * count), int(0.84 * count)]]
        beyond = columns.T - columns.T.clip(self.ordered[0], self.ordered[-1])
        return np.asarray(scores + 2 * beyond / np.maximum(high - low, 1e-300))


def _without(fit: Fit, probe: _Probe, seed: int, rows: Booleans) -> Floats | None:
    """The mean scores of a fit without the rows, unless there is none to be trusted."""
    try:
        with quietly():
            other = refit(fit, fit.model, fit.data.subset(~rows), seed)
    except HortegaError:
        return None
    rng = np.random.default_rng(seed)
    values = fit.problem.space.carry(other.problem.space, posterior_draws(other), rng)
    return np.nanmean(probe.score(probe.read(values)), axis=0) if other.converged else None


def _groups(fit: Fit) -> dict[tuple[str, str], Booleans]:
    """The rows in each group, and at each time that has several."""
    table, found = fit.data.table, {}
    for column in ("time", *fit.data.labels):
        codes, names = pd.factorize(table[column], sort=column == "time")
        if 1 < len(names) <= (MOST_TIMES if column == "time" else min(len(table) - 1, 1000)):
            for code in np.flatnonzero(np.bincount(codes) > (column == "time")).tolist():
                name = f"{names[code]:g}" if column == "time" else str(names[code])
                found[column, name] = codes == code
    return found


def _row_names(fit: Fit) -> list[tuple[str, str]]:
    table = fit.data.table
    columns = table.index, table["variable"], table["value"], table["time"]
    return [
        ("value", f"{variable} = {value:.4g} at {time:g} (row {row})")
        for row, variable, value, time in zip(*columns, strict=True)
    ]
