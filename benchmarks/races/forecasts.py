"""Forecast bands, PSIS-LOO and design, against the scripts that they replace."""

from collections.abc import Iterator

import numpy as np

import hortega as ht
from benchmarks import peers
from benchmarks.measure import Row, seconds
from hortega.decision.importance import smoothed_weights
from hortega.microglia import study
from hortega.sampling.diagnostics import diagnose

DRAWS = 4000
TIMES = np.linspace(0, 35, 101)
NOISE = "observe M1 ~ normal(M1, sigma)\nobserve M2 ~ normal(M2, sigma)"


def races() -> Iterator[Row]:
    fit = ht.calibrate(study.model().with_lines(NOISE), study.data(), ess=DRAWS, seed=1, workers=1)
    draws = dict(zip(fit.problem.space.names, fit.sample(DRAWS).T, strict=True))
    batch = {name: np.full(DRAWS, value) for name, value in fit.model.parameters.items()} | draws
    solvers = {
        "heyoka batches": peers.heyoka_batches(fit.model, 1e-6),
        "odeint loop": peers.odeint_loop(fit.model, 1e-6),
    }
    for peer, solve in solvers.items():
        yield _bands(fit, peer, lambda solve=solve: solve(batch, TIMES))
        yield _design(fit, peer, lambda solve=solve: solve(batch, TIMES), batch["sigma"])
    yield _smoothing(fit)
    yield _diagnosis(fit)


def _bands(fit: ht.Fit, peer: str, curves) -> Row:
    def ours() -> np.ndarray:
        table = ht.forecast(fit, TIMES, draws=DRAWS, seed=1, workers=1).table
        return table[["mean", "sd", "lower", "median", "upper"]].to_numpy().T

    def theirs() -> np.ndarray:
        values = curves()
        limits = np.quantile(values, [0.025, 0.5, 0.975], axis=1)
        return np.array([values.mean(axis=1), values.std(axis=1), *limits]).reshape(5, -1)

    mine, other = ours(), theirs()
    assert np.all(np.abs(mine - other) <= 0.3 * other[1] + 1e-3), "the bands differ"
    work = f"Forecast bands, {DRAWS:,} draws at {len(TIMES)} times"
    return Row(work, f"{peer} and NumPy", seconds(ours), seconds(theirs))


def _design(fit: ht.Fit, peer: str, curves, sigma: np.ndarray) -> Row:
    def ours() -> float:
        return ht.design(fit, TIMES, draws=DRAWS, seed=1, workers=1).table["information"].max()

    def theirs() -> float:
        """Nested Monte Carlo (Ryan 2003), the usual estimator, with 500 by 500 draws."""
        rng, means, found = np.random.default_rng(1), curves()[:, ::8], []
        noise = np.exp(np.log(sigma).mean())
        for mean in means.transpose(0, 2, 1).reshape(-1, means.shape[1]) / noise:
            errors = rng.standard_normal(len(mean))
            gaps = (mean + errors)[:, None] - mean
            found.append(np.mean(-(errors**2) / 2 - np.log(np.exp(-(gaps**2) / 2).mean(axis=1))))
        return max(found)

    assert abs(ours() - theirs()) < 0.06, "the information differs"
    work = f"Design, {2 * len(TIMES)} candidate measurements"
    return Row(work, f"{peer} and nested Monte Carlo", seconds(ours), seconds(theirs, 1))


def _diagnosis(fit: ht.Fit) -> Row:
    """The sampler judges its chains again and again, so this is part of every fit."""
    from arviz_stats.base import array_stats

    draws = np.tile(fit.draws, 10)

    def theirs() -> np.ndarray:
        axes = {"chain_axis": 0, "draw_axis": 1}
        return np.array([array_stats.rhat(draws, **axes), array_stats.ess(draws, **axes)])

    mine = diagnose(draws)
    assert np.allclose([mine.r_hat, mine.ess], theirs(), rtol=1e-2), "the diagnostics differ"
    work = "R-hat and bulk ESS, {} chains of {:,} draws of {} parameters".format(*draws.shape)
    return Row(work, "ArviZ", seconds(lambda: diagnose(draws)), seconds(theirs))


def _smoothing(fit: ht.Fit) -> Row:
    from arviz_stats.base import array_stats

    density = np.tile(fit.problem.pointwise(fit.sample(DRAWS)).T, (25, 1))
    mine, other = smoothed_weights(-density)[1], array_stats.psislw(density)[1]
    assert np.allclose(mine, other, atol=0.05), "the Pareto shapes differ"
    return Row(
        f"Pareto smoothing for PSIS-LOO, {len(density):,} values by {DRAWS:,} draws",
        "ArviZ",
        seconds(lambda: smoothed_weights(-density)),
        seconds(lambda: array_stats.psislw(density)),
    )
