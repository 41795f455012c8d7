"""Which model predicts best what it has not seen, and the best mixture of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans, Floats, Integers, as_count, choose_seed
from hortega.core.errors import AnalysisError, InputError, require_known, warn
from hortega.core.progress import progress
from hortega.core.results import Result
from hortega.core.workers import Workers, spread
from hortega.data.observations import Observations
from hortega.decision import scoring
from hortega.decision.candidates import as_rival
from hortega.decision.folds import align, censored, cut, scorable
from hortega.decision.importance import reliable_below
from hortega.decision.scoring import LEVEL, MEASURES, Fold, Score, score_fold
from hortega.prediction.mixture import Mixture
from hortega.prediction.sources import Candidate, Forecaster, Paths, Request

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A difference smaller than this is unimportant, however small its standard error.
SMALLEST_DIFFERENCE = 4.0
REFITS, FEW_PARAMETERS = 8, 40


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result, Forecaster):
    """Models scored on values that they were not fitted to. Make one with `compare`.

    `forecast(comparison, times)` is the forecast of the models mixed by their stacking weights.

    Attributes:
        candidates: What was compared, by name.
        pointwise: For each model and scored row: its log density (`elpd`), its predicted median
            and 95% interval, its CRPS and, under PSIS-LOO, its Pareto k.
    """

    candidates: Mapping[str, Any]
    data: Observations
    ranking: pd.DataFrame
    pointwise: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """By model, best first.

        `elpd` is the total log density of the values left out, `difference` how far that is below
        the best, each with its standard error, and `weight` the share in the stacked forecast.
        `coverage` is the share of values inside their 95% interval. `interval_score` and `crps`
        are in the data's units, and lower is better. `unreliable` counts the doubtful values.
        """
        return self.ranking

    @property
    def best(self) -> str:
        """The name of the model with the highest score."""
        return str(self.table.index[0])

    @property
    def weights(self) -> dict[str, float]:
        """The stacking weight of each model."""
        return {str(name): float(weight) for name, weight in self.table["weight"].items()}

    @property
    def headline(self) -> str:
        """How the models were scored, which is best, and whether its lead means anything."""
        method, table = self.settings["method"], self.table
        how = {"loo": "each value (PSIS-LOO)", "last": "the last times", "rows": "values in folds"}
        text = (
            f"{len(self.pointwise) // len(table):,} values were predicted by leaving out "
            f"{how.get(method, f'each {method}')}. "
        )
        if len(table) == 1:
            return f"{text}The 95% intervals hold {table['coverage'].iloc[0]:.0%} of them."
        second = table.iloc[1]
        text += f"{self.best} predicts best, ahead of {second.name} by {-second['difference']:.1f}"
        if np.isfinite(second["difference_se"]):
            text += f" ± {second['difference_se']:.1f}"
        if self.decisive:
            return f"{text} in log score. The lead is clear."
        return f"{text} in log score. These data cannot tell it from {' or '.join(self._close)}."

    @property
    def decisive(self) -> bool:
        """Whether the best leads every other by more than 4 and by two standard errors."""
        return not self._close

    @property
    def _close(self) -> list[str]:
        gaps, errors = -self.table["difference"].iloc[1:], self.table["difference_se"].iloc[1:]
        clear = np.isinf(gaps) | ((gaps > 2 * errors) & (gaps > SMALLEST_DIFFERENCE))
        return list(gaps.index[~clear])

    @cached_property
    def _stack(self) -> Mixture:
        weights = self.weights
        return Mixture([self.candidates[name] for name in weights], list(weights.values()))

    @cached_property
    def discrete(self) -> bool:
        """Whether the stacked forecast is defined only at whole steps of time."""
        return self._stack.discrete

    def sample_paths(self, request: Request) -> Paths:
        """Paths of the stacked forecast."""
        return self._stack.sample_paths(request)

    def caveats(self, request: Request) -> list[str]:
        """What the reader of a stacked forecast should know of its members."""
        return self._stack.caveats(request)

    def plot(self) -> Figure:
        """Each model's score below the best, with two standard errors."""
        from hortega.figures.charts import draw_bars

        gaps, errors = self.table["difference"], 2 * self.table["difference_se"]
        return draw_bars(
            [f"{name} (weight {weight:.2f})" for name, weight in self.weights.items()],
            gaps,
            intervals=(gaps - errors, gaps + errors),
            xlabel="log score relative to the best, ± 2 standard errors",
            title="How well each model predicts values left out",
            dots=True,
            reference=0.0,
        )


def compare(
    candidates: Mapping[str, Any],
    method: str | None = None,
    *,
    last: int | None = None,
    folds: int = 10,
    refits: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
) -> Comparison:
    """Rank models of the same data by how well they predict values that were left out.

    Whatever a candidate chose from the data, such as its terms, is chosen again in each fold.

    Args:
        candidates: Fits, DBNs, discoveries or procedures, by name.
        method: "loo" leaves out each value by reweighting (PSIS-LOO). The others fit again:
            "study", or any other label column, leaves out each group; "last" the last times;
            "rows" random folds. The default is "loo" unless some candidate was chosen from the
            data. Then it is "study" if there are three or more, and otherwise "last".
        last: How many times "last" leaves out. By default a quarter of them.
        folds: The most folds. More groups than this share folds.
        refits: Under "loo", how many values of each model may be left out by fitting again, where
            reweighting is unreliable. By default 8, or none for over 40 parameters.
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError('Give the models by name, as in compare({"a": fit_a, "b": fit_b}).')
    given = {str(name): thing for name, thing in candidates.items()}
    rivals = {name: as_rival(thing) for name, thing in given.items()}
    seed, folds = choose_seed(seed), as_count(folds, "folds", least=2)
    refits = None if refits is None else as_count(refits, "refits", least=0)
    places, data = align(rivals), next(iter(rivals.values())).given
    method = _method("last" if method is None and last is not None else method, rivals, data)
    scored, notes = scorable(rivals, places)
    notes += [
        f"The fit of {name} has not converged, so its score cannot be trusted."
        for name, rival in rivals.items()
        if not rival.converged
    ]
    scores = _Scores(rivals, places, seed, workers)
    if method == "loo":
        units = np.arange(len(data))
        notes += scores.by_reweighting(scored, refits)
    else:
        parts, units = cut(data, method, scored, folds, last, seed)
        notes += scores.by_refitting(parts, scored)
    scored &= ~np.isnan([found[0] for found in scores.measures.values()]).any(axis=0)
    if not scored.any():
        raise AnalysisError(f"No fold could be scored. {' '.join(notes[-3:])}")
    pointwise = scores.pointwise(data, scored)
    return Comparison(
        candidates=given,
        data=data,
        ranking=_rank(pointwise, pd.factorize(units[scored])[0]),
        pointwise=pointwise,
        seed=seed,
        settings={"method": method, "last": last, "folds": folds, "refits": refits},
        warnings=warn(*notes),
    )


def _method(method: str | None, rivals: Mapping[str, Candidate], data: Observations) -> str:
    selected = [name for name, rival in rivals.items() if rival.selected]
    if method is None:
        studies = len(data.runs.labels["study"].levels) if "study" in data.labels else 0
        return "loo" if not selected else "study" if studies >= 3 else "last"
    groupings = [*data.labels, *(["condition"] if data.conditions else [])]
    if method == "study" and method not in groupings:
        raise InputError('The data have no study column. Use method="last" or "rows".')
    require_known(method, ["loo", "last", "rows", *groupings], "method or label column")
    if method == "loo" and selected:
        raise InputError(
            f"'{selected[0]}' was chosen from the data, so PSIS-LOO would flatter it. "
            'Use method="study", "last" or "rows", which choose it again in each fold.'
        )
    return method


class _Scores:
    """Each rival's measures (measure, row), in the row order of the first one's data."""

    def __init__(
        self,
        rivals: Mapping[str, Candidate],
        places: Mapping[str, Integers],
        seed: int,
        workers: Workers,
    ) -> None:
        self.rivals, self.places, self.seed, self.workers = rivals, places, seed, workers
        self.count = len(next(iter(places.values())))
        self.measures = {name: np.full((len(MEASURES), self.count), np.nan) for name in rivals}
        self.doubtful = {name: np.zeros(self.count, dtype=bool) for name in rivals}

    def by_refitting(self, parts: Mapping[str, Booleans], scored: Booleans) -> list[str]:
        """Score every rival on every fold. A fold that fails for one counts for none."""
        tasks = [(name, label, rows) for name in self.rivals for label, rows in parts.items()]
        notes = []
        for (name, label, _), score in zip(tasks, self._run(tasks, scored), strict=True):
            if score.error:
                notes.append(
                    f"{name} could not be made without {label}, so no model is scored on that "
                    f"fold, which may flatter {name}: {score.error}"
                )
            elif not score.converged:
                notes.append(f"The fit of {name} without {label} did not converge.")
        return notes

    def by_reweighting(self, scored: Booleans, refits: int | None) -> list[str]:
        """Score by PSIS-LOO, and fit again for the values with the worst weights."""
        tasks = []
        for name, rival in self.rivals.items():
            fit = rival.calibration
            assert fit is not None
            own = np.full((len(MEASURES), self.count), np.nan)
            own[:, fit.problem.used] = scoring.score_by_reweighting(fit, self.seed)
            self.measures[name] = own = own[:, self.places[name]]
            limit = reliable_below(len(scoring.posterior_draws(fit)))
            self.doubtful[name] = scored & (own[-1] > limit)
            usual = REFITS if len(fit.problem.space) <= FEW_PARAMETERS else 0
            worst = [row for row in np.argsort(-own[-1]) if self.doubtful[name][row]]
            for row in worst[: usual if refits is None else refits]:
                tasks.append((name, "", np.arange(self.count) == row))
        self._run(tasks, scored)
        return [
            f"Reweighting is unreliable for {rows.sum():,} of {scored.sum():,} values of {name} "
            f"(Pareto k up to {self.measures[name][-1, rows].max():.2f}), which may flatter it. "
            'Raise refits=, or use method="rows".'
            for name, rows in self.doubtful.items()
            if rows.any()
        ]

    def _run(self, tasks: list[tuple[str, str, Booleans]], scored: Booleans) -> list[Score]:
        jobs = []
        for name, _, rows in tasks:
            rival, places = self.rivals[name], self.places[name]
            left_out = np.isin(np.arange(self.count), places[rows])
            seed = int(np.random.default_rng([self.seed, int(rows.argmax())]).integers(2**31))
            jobs.append(Fold(rival, rival.given, left_out, places[rows & scored], seed))
        found = []
        with progress("Fitting without each fold", len(jobs)) as advance:
            outcomes = spread(score_fold, jobs, self.workers)
            for (name, _, rows), job, score in zip(tasks, jobs, outcomes, strict=True):
                if score.measures is not None:
                    # A fold scores its rows in the order of its own table.
                    order = np.argsort(np.argsort(job.scored))
                    self.measures[name][:-1, rows & scored] = score.measures[:-1, order]
                    self.doubtful[name][rows & scored] = not score.converged
                found.append(score)
                advance(1)
        return found

    def pointwise(self, data: Observations, scored: Booleans) -> pd.DataFrame:
        rows = data.table[scored]
        exact = ~censored(data)[scored]
        parts = {}
        for name, measures in self.measures.items():
            part = rows.assign(**dict(zip(MEASURES, measures[:, scored], strict=True)))
            # A censored value has a probability, but no place inside or outside an interval.
            value = part["value"].where(exact)
            miss = (part["lower"] - value).clip(lower=0) + (value - part["upper"]).clip(lower=0)
            parts[name] = part.assign(
                crps=part["crps"].where(exact),
                inside=(miss == 0).astype(float).where(exact),
                interval_score=part["upper"] - part["lower"] + 2 / (1 - LEVEL) * miss,
                unreliable=self.doubtful[name][scored],
            )
        return pd.concat(parts, names=["model", "row"])


def _rank(pointwise: pd.DataFrame, units: Integers) -> pd.DataFrame:
    models = pointwise.groupby(level="model", sort=False)
    elpd = pointwise["elpd"].to_numpy().reshape(-1, len(units))
    # The values of one group err together, so the groups are what is independent.
    totals = np.array([np.bincount(units, row) for row in elpd], dtype=float)

    def error(parts: Floats) -> Floats:
        count = parts.shape[1]
        return np.sqrt(count * parts.var(axis=1, ddof=1)) if count > 1 else parts[:, 0] * np.nan

    with np.errstate(invalid="ignore"):
        gaps = totals - totals[totals.sum(axis=1).argmax()]
        columns = {
            "elpd": totals.sum(axis=1),
            "se": error(totals),
            "difference": gaps.sum(axis=1),
            "difference_se": error(gaps),
            "weight": scoring.stacking_weights(elpd),
            "coverage": models["inside"].mean(),
            "interval_score": models["interval_score"].mean(),
            "crps": models["crps"].mean(),
            "unreliable": models["unreliable"].sum(),
        }
    return pd.DataFrame(columns).sort_values("elpd", ascending=False, kind="stable")
