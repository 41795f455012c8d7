"""Multistart optimisation and profile likelihoods, against SciPy's least squares."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.optimize import least_squares

import hortega as ht
from benchmarks import models, peers
from benchmarks.measure import Row, seconds
from hortega.core.errors import quietly

STARTS, POINTS, TOLERANCE = 32, 20, 1e-8
Curves = Callable[[np.ndarray], np.ndarray]


def races() -> Iterator[Row]:
    for name in ("Lotka-Volterra", "SEIR"):
        truth, until = models.small()[name]
        times = np.linspace(0, until, POINTS + 1)
        clean = ht.simulate(truth, times).values[:, 0, 1:]
        sds = 0.05 * clean.std(axis=1, keepdims=True)
        values = clean + sds * np.random.default_rng(0).standard_normal(clean.shape)
        data = pd.DataFrame({"time": times[1:], **dict(zip(truth.states, values, strict=True))})
        nominal = np.array([truth.parameters[p] for p in truth.dynamic_parameters])
        lines = [
            *(
                f"observe {x} ~ normal({x}, {sd:.17g})"
                for x, sd in zip(truth.states, sds[:, 0], strict=True)
            ),
            *(f"{p} ~ loguniform({x / 5}, {x * 5})" for p, x in truth.parameters.items()),
        ]
        model = truth.with_lines("\n".join(lines))
        for peer, build in (("heyoka", _heyoka), ("odeint", _odeint)):
            curves = build(truth, times)

            def residuals(logs, curves=curves, nominal=nominal, values=values, sds=sds):
                return ((curves(nominal * np.exp(logs)) - values) / sds).ravel()

            constant = POINTS * np.log(sds * math.sqrt(2 * math.pi)).sum()
            yield from _race(name, peer, model, data, residuals, nominal, constant)


def _race(name, peer, model, data, residuals, nominal, constant) -> Iterator[Row]:
    reach, size = math.log(5), len(nominal)

    def multistart():
        starts = np.random.default_rng(1).uniform(-reach, reach, (STARTS, size))
        starts[0] = 0
        fits = (least_squares(residuals, x, bounds=(-reach, reach), ftol=1e-6) for x in starts)
        return min(fits, key=lambda fit: fit.cost)

    def profiles():
        """Upper limits of each parameter, by continuation in both directions from the best fit."""
        best, limits = multistart(), []
        errors = np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac)))
        for index in range(size):
            for way in (-1, 1):
                place, others, heights = best.x[index], np.delete(best.x, index), [0.0]
                while heights[-1] < 1.96:
                    place += way * errors[index] / 2
                    fit = least_squares(
                        lambda x, i=index, at=place: residuals(np.insert(x, i, at)),
                        others,
                        method="lm",
                    )
                    others = fit.x
                    heights.append(math.sqrt(2 * max(fit.cost - best.cost, 0)))
            back = (heights[-1] - 1.96) / (heights[-1] - heights[-2])
            limits.append(nominal[index] * math.exp(place - back * errors[index] / 2))
        return limits

    def optimise():
        return ht.optimise(model, data, starts=STARTS, seed=1, workers=1)

    def identify():
        return ht.identify(model, data, starts=STARTS, posterior=False, seed=1, workers=1)

    with quietly():
        assert abs(optimise().log_likelihood + constant + multistart().cost) < 0.01
        limits = identify().table.loc[list(model.dynamic_parameters), "upper"]
        assert np.allclose(limits, profiles(), rtol=1e-3), "the confidence limits differ"
        peer = f"SciPy least_squares with {peer}"
        yield Row(
            f"Best fit from {STARTS} starts, {name}",
            peer,
            seconds(optimise),
            seconds(multistart, 1),
        )
        yield Row(f"Profile likelihoods, {name}", peer, seconds(identify), seconds(profiles, 1))


def _odeint(model: ht.Model, times: np.ndarray) -> Curves:
    rates, first = peers.rates_function(model, math), peers.starts(model)
    options = {"rtol": TOLERANCE, "atol": TOLERANCE, "tfirst": True, "mxstep": 10**5}
    return lambda values: odeint(rates, first, times, (values.tolist(),), **options)[1:].T


def _heyoka(model: ht.Model, times: np.ndarray) -> Curves:
    import heyoka

    first = peers.starts(model)
    states = [heyoka.expression(f"x{i}") for i in range(len(first))]
    parameters = [heyoka.par[i] for i in range(len(model.dynamic_parameters))]
    rates = peers.rates_function(model, heyoka)(heyoka.time, states, parameters)
    system = list(zip(states, rates, strict=True))
    integrator = heyoka.taylor_adaptive(system, first, tol=TOLERANCE, fast_math=True)

    def curves(values: np.ndarray) -> np.ndarray:
        integrator.time = 0.0
        integrator.state[:], integrator.pars[:] = first, values
        return integrator.propagate_grid(times)[-1][1:].T

    return curves
