"""What each answer of a fit rests on: the data, the priors, or values that were fixed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hortega.core.arrays import Floats, choose_seed, rounded
from hortega.core.errors import InputError, quietly, warn
from hortega.core.names import listed, span
from hortega.core.results import Result
from hortega.core.workers import Workers
from hortega.inference.fit import Fit
from hortega.inference.refitting import refit
from hortega.likelihood.assumptions.guesses import Guess, fixed_values
from hortega.model.priors import Prior
from hortega.prediction import quantities
from hortega.prediction.forecasting import check_times
from hortega.prediction.posterior import Posterior
from hortega.prediction.sources import Request

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS, GRID = 4000, 200
DOUBT = 0.5  # the sd of a fixed value when it is freed: of its logarithm, or as a share of it
DECIDING = 0.5  # the share of an answer's precision from which the priors decide it
WIDER, NOTABLE_CORRELATION = 1.5, 0.25
MOST_FREED, MOST_CELLS, MOST_VARIABLES, MOST_SENTENCES = 20, 4, 6, 6


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Foundations(Result):
    """What the answers of a fit rest on. Make one with `rests_on`.

    Attributes:
        fixed: The values that were freed to see what they move.
    """

    findings: pd.DataFrame
    fixed: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """By answer: its median and 95% interval, and what those rest on.

        `prior_share` is the share of its precision that the priors give, and `priors_decide` says
        whether that is over a half or they shift it by half an sd. `freed_lower` and `freed_upper`
        are its interval if the fixed values are uncertain too, and `moved_by` says which.
        """
        return self.findings

    @property
    def sentences(self) -> list[str]:
        """The findings in words."""
        table, found = self.table, []
        if len(decided := table.index[table["priors_decide"]]):
            found.append(f"The priors, more than the data, decide {listed(decided, most=8)}.")
        else:
            found.append("The data, more than the priors, decide every answer.")
        if self.fixed:
            moved = table[table["moved_by"] != ""].iloc[::-1]
            fixed = f"{listed(self.fixed)} {'are' if self.fixed[1:] else 'is'} fixed, not estimated"
            found.append(f"{fixed}.{' No answer rests much on that.' * moved.empty}")
            found += [
                f"With {row.moved_by} uncertain too, {name} would be "
                f"{span(row.freed_lower, row.freed_upper)}, and not {span(row.lower, row.upper)}."
                for name, row in moved.head(MOST_SENTENCES).iterrows()
            ]
        return found

    @property
    def headline(self) -> str:
        """Which answers the priors decide, and which would move if fixed values were uncertain."""
        return " ".join([*self.warnings, *self.sentences])

    def plot(self) -> Figure:
        """The share of each answer's precision that comes from the priors."""
        from hortega.figures.charts import draw_bars

        shares = self.table["prior_share"]
        return draw_bars(list(shares.index), shares, xlabel="share of precision from the priors")


def rests_on(
    fit: Fit, until: float | None = None, *, seed: int | None = None, workers: Workers = None
) -> Foundations:
    """Say whether the priors decide each answer, and which fixed values would move it.

    The answers are the parameters, each measured curve at `until`, and any peak before then. The
    priors are judged by power-scaling (Kallioinen et al. 2023). The fixed values are all freed in
    one more fit, each with an sd of about half its size.

    Args:
        until: By default, the last time of the data.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"rests_on needs a fit from calibrate, not {type(fit).__name__}.")
    seed, times = choose_seed(seed), fit.data.runs.times
    last = times[np.isfinite(times)].max(initial=fit.model.start_time)
    until = float(check_times(last if until is None else until)[0])
    values = fit.sample(DRAWS)
    answers = {name: x for name, x in _answers(fit, values, until, all_peaks=False) if np.ptp(x)}
    table = _intervals(answers).join(_prior_shares(fit, values, answers))
    notes = [] if fit.ok else [fit.verdict]
    fixed = fixed_values(fit.model, fit.original)
    if len(fixed) > MOST_FREED:
        notes.append(f"{len(fixed):,} values are fixed, which is too many to free together.")
        fixed = ()
    table = table.assign(freed_lower=table["lower"], freed_upper=table["upper"], moved_by="")
    if fixed := tuple(guess for guess in fixed if guess.value):
        with quietly():
            freed = refit(fit, fit.model.with_lines(_doubted(fixed)), fit.data, seed, workers, fit)
        table.update(_movement(freed, fixed, table, until))
        notes += ["The fit with the fixed values freed has not converged."] * (not freed.converged)
    return Foundations(
        findings=table,
        fixed=tuple(guess.subject for guess in fixed),
        seed=seed,
        settings={"until": until},
        warnings=warn(*notes),
    )


def _answers(
    fit: Fit, values: Floats, until: float, *, all_peaks: bool
) -> Iterator[tuple[str, Floats]]:
    space, model = fit.problem.space, fit.model
    own = {*fit.original.parameters, *(x.parameter(model) for x in fit.problem.guesses)}
    for column, (name, _) in enumerate(space.owners):
        if name in own and not space.of_noise[column]:
            yield space.names[column], values[:, column]
    start = model.start_time
    grid = np.arange(start, until + 0.5) if model.discrete else np.linspace(start, until, GRID)
    request = Request(
        times=np.unique(grid),
        variables=fit.data.variables[:MOST_VARIABLES],
        draws=len(values),
        seed=0,
    )
    for cell in space.cells.levels[:MOST_CELLS]:
        place = f" under '{cell.name}'" * (len(space.cells.levels) > 1)
        draws = Posterior(fit).at(values, cell.condition, dict(cell.levels) or None)
        for name, solved in draws.solve(request).items():
            curves = draws.within_range(name, solved["prediction"])
            yield f"{name} at time {until:g}{place}", curves[:, -1]
            height, when = quantities.peak(request.times, curves, smooth=not model.discrete)
            if all_peaks or np.mean((start < when) & (when < until)) > 0.975:
                yield f"the peak of {name}{place}", height
                yield f"the time of the peak of {name}{place}", when


def _intervals(answers: Mapping[str, Floats]) -> pd.DataFrame:
    ends = [np.nanquantile(draws, [0.5, 0.025, 0.975]) for draws in answers.values()]
    return pd.DataFrame(ends, pd.Index(answers, name="answer"), ["median", "lower", "upper"])


def _normal_scores(draws: Floats) -> Floats:
    from scipy.special import ndtri

    return np.asarray(ndtri((draws.argsort().argsort() + 0.5) / len(draws)))


def _prior_shares(fit: Fit, values: Floats, answers: Mapping[str, Floats]) -> pd.DataFrame:
    """The slopes of each answer's mean and log precision in a power on the priors."""
    space = fit.problem.space
    free = space.shared_free(values[:, : space.shared].T)
    # On the free axes a flat prior has a shape too. Those of the noise would only add chance.
    of_noise = np.setdiff1d(np.flatnonzero(space.of_noise), space.spreads)
    free[of_noise] = np.median(free[of_noise], axis=1, keepdims=True)
    log_prior = space.shared_values(free)[1]
    scores = np.array([_normal_scores(draws) for draws in answers.values()]).reshape(
        -1, len(values)
    )
    shift, share = np.array([scores, 1 - scores**2]) @ (log_prior - log_prior.mean()) / len(values)
    columns = {
        "prior_share": share.clip(0, 1),
        "priors_decide": np.maximum(share, abs(shift)) > DECIDING,
    }
    return pd.DataFrame(columns, index=list(answers))


def _doubted(fixed: tuple[Guess, ...]) -> str:
    lines = []
    for guess in fixed:
        spread = (
            ("lognormal", DOUBT) if guess.value > 0 else ("normal", rounded(-DOUBT * guess.value))
        )
        lines += [f"{guess.subject} ~ {Prior(spread[0], (guess.value, spread[1]))}"]
        lines += [f"{guess.subject} is shared"]
    return "\n".join(lines)


def _movement(
    freed: Fit, fixed: tuple[Guess, ...], table: pd.DataFrame, until: float
) -> pd.DataFrame:
    """Each answer's interval in the freed fit and, if that is much wider, what it goes with."""
    values, space = freed.sample(DRAWS), freed.problem.space
    known = dict(zip(space.names, values.T, strict=True))
    known |= dict(_answers(freed, values, until, all_peaks=True))
    answers = {name: known[name] for name in table.index}
    ends = _intervals(answers)
    both = np.maximum(ends["upper"], table["upper"]) - np.minimum(ends["lower"], table["lower"])
    causes = np.array([_normal_scores(known[guess.parameter(freed.model)]) for guess in fixed])
    moved = {}
    for name in table.index[both > WIDER * (table["upper"] - table["lower"])]:
        links = np.abs(causes @ _normal_scores(answers[name])) / len(values)
        order = [
            i for i in np.argsort(-links)[:3] if links[i] >= min(NOTABLE_CORRELATION, links.max())
        ]
        moved[name] = listed(fixed[index].subject for index in order)
    columns = {"freed_lower": ends["lower"], "freed_upper": ends["upper"]}
    return pd.DataFrame(columns | {"moved_by": pd.Series(moved, dtype=object)})
