import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize

from hortega.core import least_squares as core
from hortega.core.arrow import Arrow

TIMES = np.linspace(0, 4, 12)


def least_squares(residuals, starts, **options):
    """With slopes by the complex step, which has no rounding error."""

    def jacobian(points, which):
        moved = [residuals(points + 1e-30j * axis, which) for axis in np.eye(points.shape[1])]
        return residuals(points, which), np.stack(moved, axis=1).imag / 1e-30

    return core.least_squares(residuals, jacobian, starts, **options)


def rosenbrock(points, which):
    return np.column_stack([10 * (points[:, 1] - points[:, 0] ** 2), 1 - points[:, 0]])


def test_every_start_finds_the_end_of_rosenbrocks_valley():
    minima = least_squares(rosenbrock, np.random.default_rng(0).uniform(-3, 3, (50, 2)))
    assert minima.converged.all()
    np.testing.assert_allclose(minima.points, 1, atol=1e-6)


@pytest.mark.parametrize("unit", [1.0, 1e8])
def test_each_problem_is_fitted_to_its_own_data_as_scipy_fits_it(unit):
    rng = np.random.default_rng(1)
    data = unit * (3 * np.exp(-rng.uniform(0.3, 2, (8, 1)) * TIMES) + rng.normal(0, 0.1, (8, 12)))

    def residuals(points, which):
        return points[:, :1] * np.exp(-points[:, 1:] * TIMES) - data[which]

    minima = least_squares(residuals, np.tile([unit, 1.0], (8, 1)), tolerance=1e-12)
    for found, values in zip(minima.points, data, strict=True):
        truth, _ = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), TIMES, values / unit)
        np.testing.assert_allclose(found / [unit, 1], truth, rtol=1e-4)


@given(st.integers(0, 10_000))
def test_bounds_and_held_parameters_give_the_constrained_linear_solution(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(9, 4)), 3 * rng.normal(size=9)
    minima = least_squares(
        lambda points, which: points @ matrix.T - target,
        np.array([[0.0, 0.0, 0.0, 0.3]]),
        free=[True, True, True, False],
        lower=-0.5,
        upper=0.5,
        tolerance=1e-13,
    )
    truth = optimize.lsq_linear(matrix[:, :3], target - 0.3 * matrix[:, 3], (-0.5, 0.5), "bvls")
    np.testing.assert_allclose(minima.points[0], [*truth.x, 0.3], atol=1e-4)


def test_a_start_that_cannot_be_evaluated_is_marked_and_harms_no_other():
    minima = least_squares(lambda points, which: np.log(points) + 3, np.array([[-1.0], [50.0]]))
    assert minima.costs[0] == np.inf
    assert minima.converged.tolist() == [False, True]
    assert minima.points[1, 0] == pytest.approx(np.exp(-3))


def test_running_out_of_rounds_is_not_convergence():
    assert not least_squares(rosenbrock, np.array([[-1.2, 1.0]]), rounds=2).converged[0]


@pytest.mark.parametrize("shared", [0, 3])
def test_independent_blocks_are_eliminated_without_changing_a_step(shared):
    rng, count, size = np.random.default_rng(2), 20, 2
    own = linalg.block_diag(*rng.normal(size=(count, 5, size)))
    matrix, target = (
        np.hstack([rng.normal(size=(len(own), shared)), own]),
        rng.normal(size=len(own)),
    )
    starts = rng.normal(size=(4, matrix.shape[1]))

    arrow = Arrow(matrix.shape[1], shared + np.arange(count * size).reshape(count, size))
    gram, entries = matrix.T @ matrix, np.zeros(arrow.length)
    entries[arrow.cells(*gram.nonzero())] = gram[gram.nonzero()]

    def run(curvature, **options):
        return core.minimise(
            lambda points, which: ((points @ matrix.T - target) ** 2).sum(axis=1) / 2,
            lambda x, which: ((x @ matrix.T - target) @ matrix, np.array([curvature] * len(x))),
            starts,
            **options,
        )

    dense = run(gram, rounds=2, longest=1.0)
    blocked = run(arrow.mirrored(entries), rounds=2, longest=1.0, arrow=arrow)
    np.testing.assert_allclose(blocked.points, dense.points, atol=1e-9)
    np.testing.assert_allclose(arrow.dense(blocked.curvatures), dense.curvatures)
    found = run(arrow.mirrored(entries), arrow=arrow, tolerance=1e-13)
    np.testing.assert_allclose(found.points - np.linalg.lstsq(matrix, target)[0], 0, atol=1e-6)


def test_a_step_that_meets_a_bound_lands_on_it_and_the_others_make_up_for_that():
    matrix, target = np.array([[1.0, 1.0], [1.0, 1.1]]), np.array([2.0, 2.5])
    found = least_squares(
        lambda points, which: points @ matrix.T - target,
        np.array([[0.1, 0.1]]),
        upper=[np.inf, 0.3],
        first_damping=1e-9,
        scaled=False,
        rounds=1,
    )
    truth = optimize.lsq_linear(matrix, target, (-np.inf, [np.inf, 0.3]), tol=1e-14).x
    assert found.points[0, 1] == 0.3
    np.testing.assert_allclose(found.points[0], truth, rtol=1e-5)


def test_secants_make_up_for_a_curvature_that_is_wrong():
    hessian = np.diag([1.0, 30, 900])

    def run(secant):
        return core.minimise(
            lambda points, which: np.vecdot(points, points @ hessian) / 2,
            lambda points, which: (points @ hessian, np.tile(900 * np.eye(3), (len(points), 1, 1))),
            np.ones((1, 3)),
            rounds=20,
            secant=secant,
        )

    assert run(np.inf).costs[0] < 1e-8 < 0.1 < run(0.0).costs[0]


def test_steps_that_bend_follow_a_narrow_curved_valley():
    slopes = {}

    def residuals(points):
        return np.stack([1e4 * (points[..., 1] - points[..., 0] ** 2), 1 - points[..., 0]], axis=-1)

    def linearise(points, which):
        slopes["at"], jacobian = points[0].copy(), np.array([[-2e4 * points[0, 0], 1e4], [-1, 0]])
        slopes["jacobian"] = jacobian
        return residuals(points) @ jacobian, (jacobian.T @ jacobian)[None]

    def bend(steps, which):
        here, jacobian = slopes["at"], slopes["jacobian"]
        return (residuals(here + steps) - residuals(here) - steps @ jacobian.T) @ jacobian

    def cost(points, which):
        return (residuals(points) ** 2).sum(axis=1) / 2

    straight, bent = (
        core.minimise(cost, linearise, np.array([[-2.0, 4]]), rounds=2000, scaled=False, bend=way)
        for way in (None, bend)
    )
    np.testing.assert_allclose(bent.points, 1, atol=1e-6)
    assert bent.rounds[0] < straight.rounds[0] / 3
