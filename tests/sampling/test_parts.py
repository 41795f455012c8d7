"""Each part of the sampler by itself, on a density whose answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hortega.engine.elementwise import apply, pull_back
from hortega.sampling.hamiltonian import Hamiltonian
from hortega.sampling.hierarchy.proposals import GroupProposals
from hortega.sampling.mixture import SkewedMixture
from hortega.sampling.modes import separate
from hortega.sampling.state import State
from hortega.sampling.tempering import temper
from hortega.sampling.whitening import Whitening

seeds = st.integers(0, 2**32 - 1)


def assert_follows(draws, distribution):
    assert stats.kstest(np.ravel(draws), distribution.cdf).pvalue > 1e-6


def _formula(power, constants, shared, own):
    return [constants[0] * np.exp(own[0]) / shared[0] - 1], [np.log(np.sqrt(own[1]) + power), 2.0]


@given(seeds, st.integers(2, 5), st.integers(2, 20))
def test_a_function_on_lanes_and_its_slopes_are_those_of_numpy(seed, groups, chains):
    rng = np.random.default_rng(seed)
    shapes = (1, groups, 1), (1, 1, chains), (2, groups, chains)
    c, s, x = arrays = [rng.uniform(0.5, 2, shape) for shape in shapes]
    first, second = apply(_formula, 3, *arrays)
    np.testing.assert_allclose(first, c * np.exp(x[:1]) / s - 1, atol=1e-13)
    np.testing.assert_allclose(second, [np.log(x[1] ** 0.5 + 3), 0 * x[1] + 2], atol=1e-13)
    u, v = rng.normal(size=first.shape), rng.normal(size=second.shape)
    in_constants, in_shared, in_own = pull_back(_formula, 3, arrays, [u, v])
    assert not in_constants.size
    np.testing.assert_allclose(in_shared[0, 0], (-u * (first + 1) / s).sum(axis=(0, 1)), atol=1e-11)
    expected = [u[0] * (first[0] + 1), v[0] / (2 * x[1] + 6 * x[1] ** 0.5)]
    np.testing.assert_allclose(in_own, expected, atol=1e-12)


@given(seeds)
def test_whitening_is_undone_exactly_with_its_volume_and_its_slopes(seed):
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(4, 4)) @ np.log(rng.gamma(0.7, size=(4, 300)))
    whitening = Whitening(draws, rng.normal(size=(4, 40)), np.array([0, 1, 3]), 300, 0.5)
    white, volume = whitening.white(draws[:, :2])
    np.testing.assert_allclose(whitening.points(white)[0], draws[:, :2], atol=1e-9)
    steps = 1e-5 * np.eye(4)
    (above, more), (below, less) = (whitening.points(white[:, :1] + x) for x in (steps, -steps))
    slopes = ((more - less) - (above**2 - below**2).sum(axis=0) / 2) / 2e-5
    found = whitening.gradient(white[:, :1], np.negative)[:, 0]
    np.testing.assert_allclose(found, slopes, rtol=1e-5, atol=1e-5)
    other = whitening.points(white[:, 1:] + steps)[0] - whitening.points(white[:, 1:] - steps)[0]
    ratio = np.linalg.det(above - below) / np.linalg.det(other)
    assert np.log(ratio) == pytest.approx(volume[0] - volume[1], abs=1e-5)


@pytest.mark.parametrize("error", [0.0, 0.4], ids=["right gradient", "wrong gradient"])
@pytest.mark.parametrize("rows", [None, np.arange(3)], ids=["turning", "leapfrog"])
def test_trajectories_keep_a_skewed_distribution(rows, error):
    rng, shape = np.random.default_rng(0), np.array([[0.5], [3.0], [10.0]])

    def log_density(x):
        return (shape * x - np.exp(x)).sum(axis=0)

    def gradient(x):
        return shape - np.exp(x) + error * np.sin(x)

    x = start = np.log(rng.gamma(shape, size=(3, 20_000)))
    whitening = Whitening(x[:, :200], gradient(x[:, :50]), np.array([0, 1]), 200, 0.5)
    motion = Hamiltonian(whitening, 1.7, 0.6, rows)
    for _ in range(8):
        with np.errstate(all="ignore"):
            ends, ratio = motion.propose(x, gradient, rng)
            ratio += log_density(ends) - log_density(x) + rng.standard_exponential(len(ratio))
        x = np.where(ratio > 0, ends, x)
    for row, first, (own,) in zip(x, start, shape, strict=True):
        assert_follows(row, stats.loggamma(own))
        assert abs(np.corrcoef(row, first)[0, 1]) < 0.1


def test_the_groups_proposals_keep_a_distribution_that_they_do_not_match():
    rng = np.random.default_rng(0)
    proposals = GroupProposals(1 + rng.normal(size=(2, 3, 500)) * [[[0.5]], [[2.0]]], 500)
    x = start = rng.laplace(size=(2, 3, 10_000))
    for _ in range(5):
        new, ratio = proposals.propose(x, rng)
        ratio += (np.abs(x) - np.abs(new)).sum(axis=0) + rng.standard_exponential(ratio.shape)
        x = np.where(ratio > 0, new, x)
    assert (x != start).mean() > 0.5
    for effect in x:
        assert_follows(effect, stats.laplace)


def test_a_mixture_draws_from_the_density_that_it_states():
    rng = np.random.default_rng(0)
    mixture = SkewedMixture(np.log(rng.gamma(0.5, size=(2, 1000))), 1000)
    draws = mixture.draw(40_000, rng)
    weights = np.exp(stats.loggamma(0.5).logpdf(draws).sum(axis=0) - mixture.log_density(draws))
    assert weights.std() < 0.6
    assert weights.mean() == pytest.approx(1, abs=5 * weights.std() / 200)


def test_tempering_reaches_a_narrow_posterior_by_even_stages():
    rng, powers = np.random.default_rng(0), []

    def state(x):
        return State(x[None], x[None], -(x**2) / 2, -1e6 * (x[None] - 1) ** 2 / 2)

    def redraw(resampled, source, weights, power):
        precision = 1 + 1e6 * power
        powers.append(power)
        assert resampled.points.std() == pytest.approx(precision**-0.5, rel=0.1)
        return state(rng.normal(1 - 1 / precision, precision**-0.5, len(resampled)))

    stages = temper(state(rng.normal(size=5000)), redraw, lambda: 0.5, rng)
    assert powers[-1] == 1 and 6 <= len(stages) <= 10


@given(seeds, st.sampled_from(["norm", "cauchy", "uniform", "expon", "laplace"]), st.integers(1, 6))
def test_one_hump_is_one_answer(seed, family, lingering):
    draws = getattr(stats, family).rvs(size=(5, 2000), random_state=seed)
    assert len(separate(draws.repeat(lingering, axis=1))) == 1


@given(seeds, st.floats(0.04, 0.3), st.floats(1e-4, 1))
def test_humps_far_apart_are_separate_answers(seed, share, width):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, size=3000, p=[0.65 - share, 0.35, share])
    points = rng.normal(size=(3, 3000)) * np.where(labels == 2, width, 1)
    points[1:] += 20 * np.eye(3)[1:, labels]
    found = sorted(map(tuple, separate(points)))
    assert found == sorted(tuple(np.flatnonzero(labels == label)) for label in range(3))
