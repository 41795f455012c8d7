"""A model and its data, settled into a likelihood and priors that take batches."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.arrow import Arrow
from hortega.data.observations import Observations
from hortega.engine.task import Accuracy, checked_accuracy
from hortega.likelihood.assumptions.guesses import Guess
from hortega.likelihood.densities import (
    ARGUMENTS,
    LOADINGS,
    LOG_LIKELIHOOD,
    PREDICTION,
    SCORES,
    WIDTH,
)
from hortega.likelihood.evaluation import ROWS, Evaluation, Evaluator, Query
from hortega.likelihood.means import sampling
from hortega.likelihood.space import Space
from hortega.model.model import Model
from hortega.model.noise import FAMILIES, Arguments, Family, Row

MOST_STEPS = 1_000_000
MOST_SLOPES = 2**21  # held at once, by sample, row and channel

_TOTAL = Query((LOG_LIKELIHOOD,))
_GRADIENT = Query((LOG_LIKELIHOOD,), (LOG_LIKELIHOOD,))
_SCORES = Query((PREDICTION, WIDTH), (LOG_LIKELIHOOD, *SCORES), ROWS)


class Scores(NamedTuple):
    """The rows to first order. Each array begins (sample, row).

    Attributes:
        slopes: Those of the log-likelihood by channel, and NaN where a solve failed.
        scores: By channel and score. The sum of their outer products is Fisher's information, and
            the first is the slope of the prediction over its width.
    """

    predictions: Floats
    widths: Floats
    slopes: Floats
    scores: Floats


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Problem:
    """What is estimated, and how likely the data are for any values of it. See `prepare`.

    Methods take `values` as (sample, parameter), in the order of `space.names`. Slopes are in the
    coordinates of `Space`: for a group, its deviation from the typical value.

    Attributes:
        original: The model as it was given.
        assumed: The lines that were added to it.
        guesses: The values that were given without a prior, and are estimated.
        summit: By name, the values of a rough fit, if there was one.
        given: The data as they were given.
        data: The rows that are in the likelihood.
        used: Which of the given rows those are.
        as_given: Whether every row with an `observe` line is scored, with none checked or dropped.
        design: Whether the experiment was read off the table.
        notes: What the user should be warned of, such as a variable that was left out.
        remarks: What was done as a matter of course, but should be said.
    """

    evaluator: Evaluator
    original: Model
    assumed: tuple[str, ...] = ()
    guesses: tuple[Guess, ...] = ()
    summit: Mapping[str, float] = field(default_factory=dict)
    given: Observations
    data: Observations
    used: Booleans
    as_given: bool
    design: bool
    accuracy: Accuracy
    notes: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def space(self) -> Space:
        return self.evaluator.space

    @property
    def model(self) -> Model:
        """The model with all that was assumed."""
        return self.space.model

    @property
    def rtol(self) -> float:
        return self.accuracy.rtol

    @property
    def start(self) -> Floats:
        """The values to search from: those of the `summit`, and the nominal ones for the rest."""
        space = self.space
        shared = [
            self.summit.get(name, self.summit.get(parameter, value))
            for name, (parameter, _), value in zip(
                space.names, space.owners, space.nominal, strict=False
            )
        ]
        return space.with_typical_groups(np.array(shared))

    def solved(self, rtol: float | None = None, max_steps: int = MOST_STEPS) -> Problem:
        """The same problem from a solver with other limits. Longer solves count as failed."""
        rtol = self.rtol if rtol is None else rtol
        accuracy = checked_accuracy(self.model, rtol, None, max_steps)
        return replace(self, accuracy=accuracy._replace(is_deep=self.accuracy.is_deep))

    def pooled(self) -> Problem:
        """The same problem with every group at the typical value, and the same shared columns."""
        is_pooled = not self.space.effects
        return self if is_pooled else self.with_model(replace(self.model, random_effects=()))

    def with_model(self, model: Model) -> Problem:
        """The same rows under another model, which must lack nothing."""
        runs = self.data.runs
        return replace(self, evaluator=Evaluator(Space(model, runs), runs))

    def on_rows(self, kept: Booleans) -> Problem:
        """The same model on some of the rows of `data`, and so perhaps with fewer groups."""
        data, used = self.data.subset(kept), self.used.copy()
        used[self.used] = kept
        evaluator = Evaluator(Space(self.model, data.runs), data.runs)
        return replace(self, evaluator=evaluator, data=data, used=used)

    @cached_property
    def usual_steps(self) -> int | None:
        """About how many solver steps the nominal values take, or None if they fail."""
        steps = 16
        while self.solved(max_steps=steps).explain(self.space.nominal):
            if steps == 16 and self.solved().explain(self.space.nominal):
                return None
            if (steps := min(4 * steps, MOST_STEPS)) == MOST_STEPS:
                break
        return steps

    def answer(self, query: Query, values: Floats) -> Evaluation:
        """Any quantities of the rows, and any slopes."""
        with np.errstate(all="ignore"):
            return self.evaluator(query, np.atleast_2d(values).T, self.accuracy)

    def evaluate(self, values: Floats) -> tuple[Floats, Booleans]:
        """The log-likelihood of each sample, and whether a solve failed for it."""
        total, _, failed = self.answer(_TOTAL, values)
        return _possible(total[0, 0], failed), failed

    def log_likelihood(self, values: Floats) -> Floats:
        """The log-likelihood of each sample: minus infinity where the model cannot be solved."""
        return self.evaluate(values)[0]

    def log_posterior(self, free: Floats) -> Floats:
        """The unnormalised log posterior density of free points."""
        values, log_prior = self.space.unpack(free)
        return log_prior + self.log_likelihood(values)

    def pointwise(self, values: Floats) -> Floats:
        """The log-likelihood of each row, (sample, row)."""
        return _possible(self.answer(Query((LOG_LIKELIHOOD,), by=ROWS), values).values[:, 0]).T

    def by_group(self, values: Floats, label: str) -> tuple[Floats, Booleans]:
        """The log-likelihood (group, sample), and the samples for which a solve failed."""
        found, _, failed = self.answer(Query((LOG_LIKELIHOOD,), by=label), values)
        return _possible(found[:, 0]), failed

    def gradient(self, values: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood, and its gradient (sample, coordinate): NaN where there is none."""
        total, slopes, failed = self.answer(_GRADIENT, values)
        found = _possible(total[0, 0], failed)
        return found, np.where(found > -np.inf, slopes[:, 0], np.nan).T

    def information(self, values: Floats) -> tuple[Floats, Floats]:
        """The gradient, and Fisher's information (sample, coordinate, coordinate)."""
        parts, arrow = [], Arrow(len(self.space))
        for part in self.parts(np.atleast_2d(values)):
            rows = self.scores(part)
            parts.append(
                (arrow.totals(rows.slopes, self.members), arrow.gram(rows.scores, self.members))
            )
        gradient, information = map(np.concatenate, zip(*parts, strict=True))
        return gradient, arrow.dense(information)

    def scores(self, values: Floats) -> Scores:
        """What each row tells of the coordinates that it depends on."""
        found, slopes, failed = self.answer(_SCORES, values)
        slopes[failed] = np.nan
        # A prediction of zero can be known without error, and then has no score to give.
        scores = np.where(np.isfinite(slopes[..., 1:]), slopes[..., 1:], 0.0)
        return Scores(found[:, 0].T, found[:, 1].T, slopes[..., 0], scores)

    def parts(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Samples in parts whose slopes by row and channel are not too many to hold."""
        effects = len(self.space.effects)
        cells = len(values) * (self.space.shared + effects) * (1 + effects) * len(self.data)
        count = min(len(values), 1 + cells // MOST_SLOPES)
        return np.array_split(values, count) if count > 1 else [values]

    @cached_property
    def members(self) -> Integers:
        """The coordinate of each row's group, (effect, row)."""
        runs = self.data.runs
        own = [e.columns.start + runs.factor(e.label).codes for e in self.space.effects]
        return np.array(own, dtype=np.int64).reshape(-1, len(self.data))

    def loadings(self, values: Floats, *, slopes: bool = False) -> tuple[Floats, Floats]:
        """The rows' `LOADINGS` on the deviations of their groups, (effect, sample, row, score).

        With `slopes`, also the slopes of those in turn, (effect, sample, row, channel, score).
        """
        evaluators = self.evaluator.along
        names = LOADINGS if any(along.moves_noise for along in evaluators) else LOADINGS[:1]
        with np.errstate(all="ignore"):
            query = Query(names, names * slopes, ROWS)
            found = [along(query, values.T, self.accuracy) for along in evaluators]
        first = np.array([part.values.transpose(2, 0, 1) for part in found])
        return first, np.array([part.slopes for part in found] if slopes else [])

    def explain(self, values: Floats, *, slopes: bool = False) -> str | None:
        """Why one set of values, or its slopes, cannot be solved, if it cannot."""
        with np.errstate(all="ignore"):
            return self.evaluator.explain(values, self.accuracy, slopes=slopes)

    def predict(self, values: Floats) -> Floats:
        """The prediction for each row, (sample, row): NaN where the model cannot be solved."""
        return self.answer(Query((PREDICTION,), by=ROWS), values).values[:, 0].T

    def cdf(self, values: Floats) -> Floats:
        """The probability of a value at or below each row's, given any before it, (sample, row)."""
        return self._by_row(values, lambda f, row: np.exp(f.log_tail(*row, upper=False)), True)

    def replicate(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Values like each row taken alone, before any censoring, (sample, row)."""
        noises, variable = self.model.observations, self.data.runs.variable
        uppers = np.array([noises[name].upper for name in variable.levels])[variable.codes]
        drawn = self._by_row(values, lambda family, row: family.draw(row.given, rng), False)
        return np.asarray(np.minimum(drawn, uppers))

    def like_rows(self, variable: str, given: Arguments) -> Arguments:
        """Solved `Noise.arguments`, for a mean of the median `n` and error of a variable's rows."""
        runs = self.data.runs
        if variable not in runs.variable.levels:
            return given
        rows = runs.variable.rows[runs.variable.levels.index(variable)]
        y, n, sem = (np.median(x[rows]) for x in (runs.values, *sampling(self.model, runs)))
        with np.errstate(all="ignore"):
            return FAMILIES[self.model.observations[variable].family].of_mean(given, y, n, sem)

    def describe_row(self, row: int) -> str:
        """A row of `data`, as a message names it."""
        table = self.data.table
        variable, value, time = (table[key].iloc[row] for key in ("variable", "value", "time"))
        relation = "<=>"[self.data.runs.censoring[row] + 1]
        place = f"{self.data.name}, row {table.index[row]}"
        return f"{place} ({variable} {relation} {value:g} at time {time:g})"

    def _by_row(
        self, values: Floats, compute: Callable[[Family, Row], Any], linked: bool
    ) -> Floats:
        runs, columns, parts = self.data.runs, np.atleast_2d(values).T, []
        y, n, sem = (x[:, None] for x in (runs.values, *sampling(self.model, runs)))
        previous = self.evaluator.previous

        def read(family: Family, table: Floats, rows: Integers) -> Row:
            keys = (*family.arguments, "memory")
            given = dict(zip(keys, table[rows].swapaxes(0, 1), strict=False))
            return Row(y[rows], family.of_mean(given, y[rows], n[rows], sem[rows]))

        with np.errstate(all="ignore"):
            for table, _, _ in self.evaluator.chunks(
                Query(ARGUMENTS, by=ROWS), columns, self.accuracy
            ):
                parts.append(found := np.empty(table[:, 0].shape))
                for variable, rows in runs.variable.items():
                    family = FAMILIES[self.model.observations[variable].family]
                    follows = (previous[rows] >= 0) & linked
                    found[rows[~follows]] = compute(family, read(family, table, rows[~follows]))
                    if len(rows := rows[follows]):
                        row, before = (read(family, table, x) for x in (rows, previous[rows]))
                        elapsed = (runs.times[rows] - runs.times[previous[rows]])[:, None]
                        found[rows] = compute(family, family.after(row, before, elapsed))
        return np.concatenate(parts, axis=1).T


def _possible(log_density: Floats, failed: Booleans | bool = False) -> Floats:
    return np.where((log_density < np.inf) > failed, log_density, -np.inf)
