"""The learnt density, against quadrature, differences and distributions that are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hortega.sampling.autoregressive import Autoregressive, _Conditionals, _slopes
from hortega.sampling.network import Networks

WALLS = np.array([[-2, -np.inf], [2, np.inf]])
seeds = st.integers(0, 2**32 - 1)


def bend(count, rng):
    """Flat between two walls, and then a thin parabola."""
    x = rng.uniform(-2, 2, count)
    return np.array([x, 0.3 * x * x + 0.05 * rng.normal(size=count)])


@pytest.fixture(scope="module")
def learnt():
    points = bend(8000, rng := np.random.default_rng(0))
    heights = stats.norm.logpdf(points[1], 0.3 * points[0] ** 2, 0.05)
    return Autoregressive(points, WALLS, np.ones(2), rng).trained(points, heights, 8000, 1500, rng)


def test_a_thin_bend_between_walls_is_learnt(learnt):
    x, y = points = bend(4000, np.random.default_rng(1))
    truth = stats.norm.logpdf(y, 0.3 * x * x, 0.05) - np.log(4)
    assert -0.01 < np.mean(truth - learnt.log_density(points)) < 0.05


def test_the_density_is_normalised_and_is_that_of_the_draws(learnt):
    edges = np.linspace(-2, 2, 401), np.linspace(-1, 2.2, 401)
    centres = np.meshgrid(*((own[1:] + own[:-1]) / 2 for own in edges), indexing="ij")
    masses = np.exp(learnt.log_density(np.reshape(centres, (2, -1)))) * 0.01 * 0.008
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    draws = learnt.draw(100_000, np.random.default_rng(2))
    assert np.abs(draws[0]).max() < 2
    expected = 100_000 * masses.reshape(20, 20, 40, 10).sum(axis=(1, 3))
    counts, full = np.histogram2d(*draws, (edges[0][::20], edges[1][::10]))[0], expected > 20
    distance = ((counts - expected)[full] ** 2 / expected[full]).sum()
    assert stats.chi2.sf(distance, full.sum()) > 1e-6


@pytest.mark.parametrize("step", [0.15, 0.7])
def test_steps_within_the_density_keep_another_one(learnt, step):
    rng = np.random.default_rng(3)
    x = start = bend(20_000, rng) * [[0.5], [1]]

    def log_density(p):
        return np.where(np.abs(p[0]) < 1, -(((p[1] - 1.2 * p[0] ** 2) / 0.05) ** 2) / 2, -np.inf)

    for _ in range(10):
        there, before = learnt.crank_nicolson(x, np.full(20_000, step), rng)
        ratio = log_density(there) - log_density(x) + before - learnt.log_density(there)
        x = np.where(ratio + rng.standard_exponential(20_000) > 0, there, x)
    assert np.mean((x != start).any(axis=0)) > 0.3
    assert stats.kstest(x[0], stats.uniform(-1, 2).cdf).pvalue > 1e-6
    assert stats.kstest(x[1] - 1.2 * x[0] ** 2, stats.norm(0, 0.05).cdf).pvalue > 1e-6


@given(seeds)
@settings(max_examples=10)
def test_the_slopes_of_training_are_those_of_the_log_density(seed):
    rng = np.random.default_rng(seed)
    outputs, change = 0.5 * rng.normal(size=(2, 3, 12, 5))
    places = np.sort(rng.normal(size=(3, 3, 5)), axis=0)[[1, 0, 2]]
    above, below = (_Conditionals(outputs + h * change, places).log_density for h in (1e-6, -1e-6))
    heights = _Conditionals(outputs, places).log_density.sum(axis=0)
    found = 5 * (_slopes(places, heights, outputs) * change).sum(axis=1)
    np.testing.assert_allclose(found, (above - below) / 2e-6, atol=1e-5)


def test_a_network_sees_only_the_coordinates_before_it_and_knows_its_slopes():
    rng = np.random.default_rng(4)
    networks = Networks.constant(3, 2, np.zeros(4), rng)
    networks.layers[-1] += rng.normal(size=networks.layers[-1].shape)
    inputs, weights = rng.normal(size=(3, 2, 50)).astype("f4"), rng.normal(size=(3, 4, 50))
    trained = networks.trained(iter([(inputs, lambda _: weights.astype("f4"))] * 5), 5, 1.0)
    moved = trained(inputs + np.float32([[[0]], [[1]], [[0]]])) != trained(inputs)
    assert moved.any(axis=(1, 2)).tolist() == [False, False, True]
    for index, slope in enumerate(networks.gradients(inputs, lambda _: weights)):
        ends = []
        for step in (1e-3, -1e-3):
            layers = list(networks.layers)
            layers[index] = (layers[index] + step * slope / np.linalg.norm(slope)).astype("f4")
            ends.append((Networks(layers)(inputs) * weights).sum())
        assert (ends[0] - ends[1]) / 2e-3 == pytest.approx(np.linalg.norm(slope), rel=0.02)
