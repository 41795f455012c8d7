"""How well each row is predicted without it: by reweighting one fit, or by fitting again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.errors import HortegaError, quietly
from hortega.data.observations import Observations
from hortega.decision.importance import smoothed_weights
from hortega.inference.fit import Fit
from hortega.likelihood.preparation import on_other_rows
from hortega.prediction.adapters import as_candidate
from hortega.prediction.sources import DRAWS, Candidate
from hortega.prediction.summaries import quantiles

LEVEL = 0.95
CELLS = 2**22
MEASURES = ("elpd", "median", "lower", "upper", "crps", "pareto_k")


@dataclass(frozen=True)
class Fold:
    """One candidate to make again without some rows of the data, and the rows to score it on."""

    candidate: Candidate
    data: Observations
    left_out: Booleans
    scored: Integers
    seed: int


@dataclass(frozen=True)
class Score:
    """A fold's `MEASURES` (measure, row), or the error that stopped it."""

    measures: Floats | None = None
    converged: bool = True
    error: str = ""


def score_fold(fold: Fold) -> Score:
    """Make the candidate from the other rows, and predict the ones that were left out."""
    held = fold.data.subset(np.isin(np.arange(len(fold.data)), fold.scored))
    try:
        with quietly():
            made = as_candidate(fold.candidate.refit(fold.data.subset(~fold.left_out), fold.seed))
            density = made.log_predictive(held)
            replicates = made.replicate(held, DRAWS, fold.seed)
    except HortegaError as error:
        return Score(error=str(error))
    if np.isnan(density).any():
        return Score(
            error=f"Nothing was left of {held.table['variable'][np.isnan(density)].iloc[0]}."
        )
    spread = _spread(replicates, held.runs.values)
    return Score(np.vstack([density, spread, np.full(len(held), np.nan)]), bool(made.converged))


def score_by_reweighting(fit: Fit, seed: int) -> Floats:
    """PSIS-LOO: the `MEASURES` (measure, row) for each row of the fit's data."""
    rng, parts = np.random.default_rng(seed), []
    for rows, density, replicates in pointwise_blocks(fit, rng):
        weights, k = smoothed_weights(-density, efficiency(fit))
        top = density.max(axis=1)
        with np.errstate(divide="ignore"):
            elpd = top + np.log(np.einsum("rs,rs->r", weights, np.exp(density - top[:, None])))
        spread = _spread(_resampled(replicates, weights).T, fit.data.runs.values[rows])
        parts.append(np.vstack([elpd, spread, k]))
    return np.hstack(parts)


def posterior_draws(fit: Fit) -> Floats:
    """The draws that reweighting uses, (sample, parameter)."""
    return fit.sample(min(2 * DRAWS, fit.draws.shape[0] * fit.draws.shape[1]))


def efficiency(fit: Fit) -> float:
    """The effective share of `posterior_draws`."""
    return float(np.clip(np.median(fit.diagnosis.ess) / len(posterior_draws(fit)), 0.01, 1.0))


def pointwise_blocks(
    fit: Fit, rng: np.random.Generator
) -> Iterator[tuple[Integers, Floats, Floats]]:
    """A few rows at a time: their places, log-likelihoods and replicates, both (row, sample)."""
    values, count = posterior_draws(fit), len(fit.data)
    blocks = np.array_split(np.arange(count), 1 + count * len(values) // CELLS)
    for rows in blocks:
        problem, own = fit.problem, values
        if len(blocks) > 1:
            part = fit.data.subset(np.isin(np.arange(count), rows))
            problem = on_other_rows(fit.problem, part, alone=False)
            own = problem.space.carry(fit.problem.space, values, rng)
        yield rows, problem.pointwise(own).T, problem.replicate(own, rng).T


def _resampled(draws: Floats, weights: Floats) -> Floats:
    """Each row of draws, resampled systematically by its weights."""
    count = draws.shape[1]
    edges = np.rint(np.cumsum(weights, axis=1) * count).astype(np.int64)
    return np.repeat(draws.ravel(), np.diff(edges, axis=1, prepend=0).ravel()).reshape(-1, count)


def _spread(replicates: Floats, values: Floats) -> Floats:
    """The median, the interval and the CRPS of each column of replicates."""
    limits = quantiles(replicates, [0.5, (1 - LEVEL) / 2, (1 + LEVEL) / 2])
    # The CRPS is twice the mean quantile loss. In this form a wild draw cannot swamp it.
    shares = (np.arange(200) + 0.5) / 200
    misses = values - quantiles(replicates, list(shares))
    crps = 2 * (misses * (shares[:, None] - (misses < 0))).mean(axis=0)
    return np.vstack([limits, crps])


def stacking_weights(elpd: Floats) -> Floats:
    """The mixture of models (model, row) that predicts the rows best (Yao et al. 2018)."""
    possible = elpd[:, np.isfinite(elpd).any(axis=0)]
    density = np.exp(possible - possible.max(axis=0))
    weights = np.full(len(elpd), 1 / len(elpd))
    for _ in range(20_000 if density.size else 0):
        # Each step of EM raises the score, and the largest factor bounds what is left to gain.
        factors = density @ (1 / (weights @ density)) / density.shape[1]
        weights *= factors
        if factors.max() < 1 + 1e-9 and np.all((factors > 1 - 1e-6) | (weights < 1e-6)):
            break
    weights[weights < 1e-5] = 0.0
    return np.asarray(weights / weights.sum())
