"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al. 2021).

The values are ArviZ's. They are computed here because a sampler asks for them after every round,
and sharing one sort and one table of normal scores makes that several times cheaper.
"""

import math
from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.core.workers import checkpoint

R_HAT_LIMIT = 1.01
SHORTEST_CHAIN = 8


@dataclass(frozen=True)
class Diagnosis:
    """R-hat and the bulk effective sample size of each parameter."""

    r_hat: Floats
    ess: Floats

    def meets(self, ess: float) -> bool:
        return bool((self.r_hat < R_HAT_LIMIT).all() and (self.ess >= ess).all())

    def shortfalls(self, ess: float) -> Floats:
        """How many times longer the chains should be, since R-hat² - 1 falls as 1/length."""
        return np.maximum(ess / self.ess, (self.r_hat**2 - 1) / (R_HAT_LIMIT**2 - 1))


def diagnose(draws: Floats) -> Diagnosis:
    """Judge draws (chain, draw, parameter). A parameter that never moves has not converged."""
    from scipy.special import ndtri

    chains, length, size = draws.shape
    r_hat, ess = np.full(size, np.inf), np.ones(size)
    if length < SHORTEST_CHAIN:
        return Diagnosis(r_hat, ess)
    count = 2 * chains * (length // 2)
    # Ties share their mean rank, so ranks come in halves. The scores are symmetric.
    lower = ndtri((np.arange(2, count + 2) / 2 - 3 / 8) / (count + 1 / 4))
    scores = np.concatenate([lower, -lower[-2::-1]])
    for index in range(size):
        checkpoint()
        halves = _split(draws[..., index])
        order = np.argsort(halves, axis=None)
        ordered = halves.ravel()[order]
        if not ordered[0] < ordered[-1]:
            continue
        bulk = _normalised(ordered, order, scores).reshape(halves.shape)
        folded = np.abs(ordered - (ordered[count // 2 - 1] + ordered[count // 2]) / 2)
        again = np.argsort(folded, kind="stable")  # two sorted runs, which this merges
        tails = _normalised(folded[again], order[again], scores).reshape(halves.shape)
        r_hat[index], ess[index] = max(_r_hat(bulk), _r_hat(tails)), _effective_size(bulk)
    return Diagnosis(r_hat, ess)


def tail_ess(draws: Floats) -> float:
    """The lesser effective sample size of the 5% and 95% quantiles of (chain, draw)."""
    if draws.shape[1] < SHORTEST_CHAIN:
        return 1.0
    limits = np.quantile(draws, [0.05, 0.95])
    return min(_effective_size(_split(draws <= limit).astype(float)) for limit in limits)


def _split(draws: Floats) -> Floats:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normalised(ordered: Floats, order: Integers, scores: Floats) -> Floats:
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    normalised = np.empty(len(order))
    normalised[order] = np.repeat(scores[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return normalised


def _r_hat(chains: Floats) -> float:
    length = chains.shape[1]
    within, between = chains.var(axis=1, ddof=1).mean(), chains.mean(axis=1).var(ddof=1)
    return math.sqrt((length - 1) / length + between / within) if within > 1e-20 else math.inf


def _effective_size(chains: Floats) -> float:
    length, means = chains.shape[1], chains.mean(axis=1, keepdims=True)
    # Correlations mostly die out early, and a few lags need little padding.
    for lags in (min(length, 128), length):
        padded = _smooth_number(length + lags)
        spectrum = np.fft.rfft(chains - means, padded)
        power = (spectrum.real**2 + spectrum.imag**2).mean(axis=0)
        covariance = np.fft.irfft(power, padded)[:lags] / length
        variance = covariance[0] + means.var(ddof=1)
        if not variance > 0:
            return 1.0
        correlation = 1 - (covariance[0] * length / (length - 1) - covariance) / variance
        correlation[0] = 1.0
        # Geyer's initial monotone sequence, over sums of neighbouring lags.
        pairs = correlation[: 2 * ((lags - 1) // 2)].reshape(-1, 2).sum(axis=1)
        ended = np.flatnonzero(pairs <= 0)
        if ended.size:
            break
    last = ended[0] if ended.size else len(pairs) - 1
    even = correlation[2 * last] if pairs[last] >= 0 else max(correlation[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + even
    return float(chains.size / max(time, 1 / math.log10(chains.size)))


def _smooth_number(least: int) -> int:
    """A length from `least` up whose Fourier transform is quick."""
    return min(odd << max(0, math.ceil(math.log2(least / odd))) for odd in (1, 3, 5, 9, 15))
