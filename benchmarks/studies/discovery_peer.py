"""PySINDy at its best: many settings of its plain, weak and ensemble forms, tuned on each task."""

import warnings
from collections.abc import Iterator
from functools import cache

import numpy as np

import hortega as ht
from benchmarks.studies.discovery_tasks import System, Task
from hortega.engine.solver import Solver

# For variables scaled to a root mean square of 1 and time to a span of 10, and for raw units.
THRESHOLDS = (0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
MEMBERS = 20


def best_coefficients(task: Task) -> np.ndarray:
    """The setting whose model, simulated, lies closest to the training runs."""
    import sklearn

    times, values, _, _ = task.sample
    unchecked = sklearn.config_context(assume_finite=True, skip_parameter_validation=True)
    with warnings.catch_warnings(), np.errstate(all="ignore"), unchecked:
        warnings.simplefilter("ignore")
        found = np.array(list(_settings(task)))
        # A chaotic run cannot be followed to its end, so it is restarted every few points.
        length = 4 if task.system.chaotic else len(times)
        errors = np.zeros(len(found))
        for run in values:
            for first in range(0, len(times) - 1, length):
                part = slice(first, first + length)
                paths = simulate(task.system, found, run[first], times[part] - times[first])
                errors += (((paths - run[part]) / values.std(axis=(0, 1))) ** 2).sum(axis=(1, 2))
        # BIC, so that a sparser model wins a near tie.
        scores = values.size * np.log(errors) + np.log(values.size) * (found != 0).sum(axis=(1, 2))
    return found[np.argmin(np.nan_to_num(scores, nan=np.inf))]


def simulate(system: System, found: np.ndarray, start: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(model, time, variable) for coefficients (model, variable, monomial)."""
    parameters = {f"c{i}_{k}": found[:, i, k] for i, k in np.ndindex(found.shape[1:])}
    initial = dict(zip(system.variables, map(float, start), strict=True))
    return _solver(system).solve(times, parameters, initial).values.transpose(1, 2, 0)


@cache
def _solver(system: System) -> Solver:
    names = system.variables
    terms = [
        "".join(f"*{v}^{p}" for v, p in zip(names, powers, strict=True) if p)
        for powers in system.powers
    ]
    lines = []
    for i, name in enumerate(names):
        lines += [f"{name}' = " + " + ".join(f"c{i}_{k}{term}" for k, term in enumerate(terms))]
        lines += [f"{name}(0) = 1", *(f"c{i}_{k} = 0" for k in range(len(terms)))]
    return Solver(ht.parse_model("\n".join(lines)), max_steps=5_000)


def _settings(task: Task) -> Iterator[np.ndarray]:
    import pysindy as ps

    times, values, _, _ = task.sample
    system = task.system
    np.random.seed(task.seed)  # noqa: NPY002 (PySINDy draws from the global state)
    sizes, tick = np.sqrt((values**2).mean(axis=(0, 1))), system.span / 10
    scaling = np.prod(sizes**system.powers, axis=1), sizes / tick
    for columns, slopes, bagged in _regressions(times, values, system.degree):
        for across, down in (scaling, (np.ones(len(system.powers)), np.ones(len(sizes)))):
            for threshold in THRESHOLDS:
                optimiser = ps.STLSQ(threshold=threshold, alpha=1e-5)
                problem = columns / across, slopes / down
                yield optimiser.fit(*problem).coef_ * down[:, None] / across
                if bagged and across is scaling[0] and threshold in THRESHOLDS[2::2]:
                    ensemble = ps.EnsembleOptimizer(optimiser, bagging=True, n_models=MEMBERS)
                    yield ensemble.fit(*problem).coef_ * down[:, None] / across


def _regressions(times, values, degree) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """Library and derivative by each method, and whether to try an ensemble on them too."""
    import pysindy as ps

    library = ps.PolynomialLibrary(degree).fit(values[0])
    window = {"window_length": max(5, len(times) // 10 | 1), "polyorder": 3}
    methods = [
        ps.FiniteDifference(),
        ps.FiniteDifference(order=4),
        ps.SmoothedFiniteDifference(smoother_kws=window),
    ]
    for method in methods:
        pairs = [(np.asarray(method(run, times)), method.smoothed_x_) for run in values]
        columns = np.vstack([np.asarray(library.transform(np.asarray(x))) for _, x in pairs])
        yield columns, np.vstack([slopes for slopes, _ in pairs]), method is methods[0]
    for share in (0.05, 0.15, 0.3):
        if 2 * share * len(times) < 3:
            continue
        weak = ps.WeakPDELibrary(
            function_library=ps.PolynomialLibrary(degree),
            spatiotemporal_grid=times,
            K=50,
            H_xt=share * times[-1],
        )
        columns = np.vstack([np.asarray(part) for part in weak.fit_transform(list(values))])
        slopes = np.vstack([np.asarray(weak.convert_u_dot_integral(run)) for run in values])
        yield columns, slopes, share == 0.15
