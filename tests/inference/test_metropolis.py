import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hortega as ht
from hortega.inference.density import density_of
from hortega.likelihood.preparation import prepare
from hortega.sampling.metropolis.chain import SECOND_SCALE, Chain

TIMES = np.arange(1.0, 13)
VALUES = 2 + 0.5 * TIMES + np.random.default_rng(0).standard_normal(12)
DATA = pd.DataFrame({"time": TIMES, "y": VALUES})
LINE = "y = a + b*t\na ~ normal(0, 30)\nb ~ normal(0, 10)"
DESIGN = np.column_stack([np.ones(12), TIMES])


def assert_moments(fit, means, sds):
    table = fit.table.iloc[: len(means)]
    assert (np.abs(table["mean"] - means) < 5 * np.array(sds) / np.sqrt(table["ess_bulk"])).all()
    np.testing.assert_allclose(table["sd"], sds, rtol=6 / np.sqrt(table["ess_bulk"].min()))


@pytest.mark.parametrize(("stages", "width"), [(1, 0.3), (2, 0.6), (1, 30)])
def test_looking_ahead_changes_nothing_in_the_chain(stages, width):
    model = ht.parse_model(
        "y = a*t^b\na ~ lognormal(2, 1)\nb ~ normal(0.5, 1)\nobserve y ~ normal(y, 1)"
    )
    problem, start, factor = prepare(model, DATA), np.array([0.7, 0.5]), width * np.diag([1, 0.4])

    def density(point):
        return problem.log_posterior(point[None])[0]

    def chain():
        return Chain(
            density_of(problem), np.random.default_rng(1), stages, start, density(start), factor
        )

    ahead, point, here, expected = chain(), start, density(start), []
    for jumps, bars in zip(*chain().randomness(2500), strict=True):
        first = density(point + jumps[0])
        if first - here > bars[0]:
            point, here = point + jumps[0], first
        elif stages == 2:
            # Tierney and Mira's ratio, as they write it; the bar holds the proposal densities.
            second = density(point + jumps[1])
            back, forth = (1 - np.exp(min(0, first - origin)) for origin in (second, here))
            if np.exp(second - here) * back / forth > bars[1]:
                point, here = point + jumps[1], second
        expected.append(point)
    np.testing.assert_array_equal(ahead.advance(2500), expected)
    assert (ahead._guide is not None) == (width < 1)


def test_the_second_bar_holds_the_ratio_of_the_proposal_densities():
    chain = Chain(None, np.random.default_rng(2), 2, np.zeros(3), 0.0, np.eye(3))
    jumps, bars = chain.randomness(5000)
    first, second = jumps[:, 0], jumps[:, 1]
    ratio = np.exp((stats.norm.logpdf(first - second) - stats.norm.logpdf(first)).sum(axis=1))
    assert stats.kstest(bars[:, 1] * ratio, "uniform").pvalue > 1e-5
    assert second.std() == pytest.approx(SECOND_SCALE, rel=0.03)


@pytest.mark.parametrize("method", ["metropolis", "dram"])
def test_a_fixed_variance_gives_the_conjugate_posterior(method):
    fit = ht.calibrate(ht.parse_model(LINE), DATA, method=method, variance=4, seed=1, workers=1)
    covariance = np.linalg.inv(DESIGN.T @ DESIGN / 4 + np.diag([30.0**-2, 10.0**-2]))
    assert fit.converged
    assert_moments(fit, covariance @ DESIGN.T @ VALUES / 4, np.sqrt(covariance.diagonal()))


@pytest.mark.parametrize("method", ["metropolis", "dram"])
def test_a_sampled_variance_gives_students_posterior(method):
    options = {"variance": "sampled", "chains": 1, "steps": 50_000}
    fit = ht.calibrate(ht.parse_model(LINE), DATA, method=method, ess=500, seed=2, **options)
    best, squares, *_ = np.linalg.lstsq(DESIGN, VALUES)
    assert_moments(fit, best, np.sqrt(squares / 8 * np.linalg.inv(DESIGN.T @ DESIGN).diagonal()))


def test_a_bounded_prior_is_kept_where_the_data_say_nothing():
    model = ht.parse_model("y = 5 + 0*k\nk ~ uniform(0.1, 10)\nobserve y ~ normal(y, 1)")
    fit = ht.calibrate(model, DATA, method="metropolis", proposal={"k": 4}, steps=10_000, seed=3)
    assert_moments(fit, [5.05], [9.9 / np.sqrt(12)])


def test_a_chain_that_hardly_moves_is_not_passed_off_as_converged():
    options = {"variance": 1e-4, "proposal": "prior", "chains": 1, "steps": 50_000}
    with pytest.warns(ht.HortegaWarning) as caught:
        fit = ht.calibrate(ht.parse_model(LINE), DATA, method="metropolis", seed=4, **options)
    assert not fit.converged
    assert fit.table["ess_bulk"].min() < 20
    assert "proposals were accepted" in str(caught[0].message)


@pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")
def test_draws_do_not_depend_on_the_workers_and_are_thinned_as_asked():
    options = {"method": "dram", "variance": 1, "steps": 1500, "burn_in": 333, "thin": 7, "seed": 5}
    one, two = (ht.calibrate(ht.parse_model(LINE), DATA, workers=n, **options) for n in (1, 2))
    every = ht.calibrate(ht.parse_model(LINE), DATA, **options | {"thin": 1})
    np.testing.assert_array_equal(one.draws, two.draws)
    np.testing.assert_array_equal(one.draws, every.draws[:, ::7])
    assert every.draws.shape == (4, 1167, 2)
    assert not np.array_equal(one.draws[0], one.draws[1])


@pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")
def test_the_fit_saves_and_loads(tmp_path):
    options = {"variance": "sampled", "steps": np.int64(500), "proposal": {"a": np.float32(1)}}
    fit = ht.calibrate(ht.parse_model(LINE), DATA, method="metropolis", **options)
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(ht.load(tmp_path / "fit.nc").draws, fit.draws)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 100}, "Did you mean 'steps'"),
        ({"steps": 100, "burn_in": 100}, "burn_in must be"),
        ({"variance": 0}, "variance must be"),
        ({"proposal": "wide"}, "no proposal called"),
        ({"proposal": {"c": 1}}, "no estimated parameter called 'c'"),
        ({"proposal": {"a": -1}}, "one positive number"),
        ({"steps": 10**9, "thin": 1}, "Raise thin"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.calibrate(ht.parse_model(LINE), DATA, method="metropolis", **options)
