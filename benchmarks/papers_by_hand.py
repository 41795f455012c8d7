"""The numbers of `hortega reproduce`, from SciPy, heyoka, emcee and PySINDy. It draws nothing.

Each posterior is sampled by emcee on batches, only to the effective size that Hortega's has. Where
a claim is about the sampler itself, the chain is a loop over heyoka's scalar integrator.
"""

import warnings
from functools import cache
from itertools import combinations

import emcee
import heyoka
import numpy as np
from scipy import optimize, stats

DAYS = np.array([0, 1, 2, 3, 5, 7, 14.0])
MEANS = np.array(
    [[5, 27.5, 122.5, 139.8, 325, 445, 816.67], [5, 78.33, 179.5, 126.4, 800, 319, 136.67]]
).T
# a, L_M2, t_M2, s_21, L_M1; then k_M1, t_M1, k_M2, s_12, mu_M1, mu_M2.
NOMINAL = np.array([500, 0.75, 3, 0.325, 0.15, 0.5, 3, -0.5, 0.05, 0.1, 0.1])
PRIOR_SDS = np.array([100, 0.1, 0.5, 0.05, 0.03])
TABLE_4 = ([513.18, 0.70, 2.89, 0.30, 0.14], [479.61, 0.63, 2.75, 0.32, 0.16])
LANES, WALKERS = 32, 256
# heyoka's error on these models is about its tolerance, as Hortega's is.
TOLERANCE = 1e-6

rng = np.random.default_rng(1)


def system(kind, integrals=False):
    m1, m2, y1, y2 = heyoka.make_vars("m1", "m2", "y1", "y2")
    p, t = [heyoka.par[i] for i in range(12)], heyoka.time
    if kind == "linear":
        rates = [p[0] + p[1] * m1 + p[2] * m2, p[3] + p[4] * m1 + p[5] * m2]
    else:
        first = heyoka.sigmoid(p[5] * (t - p[6]))
        if kind == "variant":
            first -= heyoka.sigmoid(p[5] * (t - p[11]))
        switching = p[3] * m2 - p[8] * m1
        rates = [
            p[0] * p[4] * first + switching - p[9] * m1,
            p[0] * p[1] * heyoka.sigmoid(p[7] * (t - p[2])) - switching - p[10] * m2,
        ]
    return [(m1, rates[0]), (m2, rates[1]), *([(y1, m1), (y2, m2)] if integrals else [])]


@cache
def batch_integrator(kind, integrals):
    start = np.zeros((4 if integrals else 2, LANES))
    return heyoka.taylor_adaptive_batch(
        system(kind, integrals), start, tol=TOLERANCE, fast_math=True
    )


@cache
def scalar_integrator(kind):
    return heyoka.taylor_adaptive(system(kind), [5.0, 5.0], tol=TOLERANCE, fast_math=True)


def solve(kind, rows, times, integrals=False):
    """(sample, time, state) for parameters (sample, parameter). The times begin at 0."""
    integrator = batch_integrator(kind, integrals)
    state, parameters = integrator.state, integrator.pars
    padded = np.resize(rows, (-(-len(rows) // LANES), LANES, rows.shape[1]))
    grid = np.repeat(np.asarray(times, dtype=float)[:, None], LANES, axis=1)
    found = np.empty((len(padded), len(times), len(state), LANES))
    for block, out in zip(padded, found, strict=True):
        integrator.set_time(0.0)
        state[:2], state[2:], parameters[:] = 5, 0, block.T
        if integrals:
            integrator.propagate_until(times[-1])
            out[-1] = state
        else:
            out[:] = integrator.propagate_grid(grid)[1]
    return found.transpose(0, 3, 1, 2).reshape(-1, len(times), len(state))[: len(rows)]


def observed(day_5, day_35=False):
    keep = (DAYS != 5) | day_5
    days, values = DAYS[keep], MEANS[keep]
    return (np.append(days, 35), np.vstack([values, [550, 50]])) if day_35 else (days, values)


def metropolis(kind, base, free, sds, data, steps, variance=None, start=None, delayed=False):
    """A plain loop, with the variance fixed or drawn by Gibbs steps. `delayed` makes it DRAM."""
    integrator, (days, values) = scalar_integrator(kind), data
    state, parameters, centre = integrator.state, integrator.pars, base[free]
    parameters[:] = base
    target = values.ravel()

    def evaluate(x):
        integrator.time, state[:], parameters[free] = 0.0, 5.0, x
        errors, z = integrator.propagate_grid(days)[-1].ravel() - target, (x - centre) / sds
        return errors.dot(errors), z.dot(z)

    normals, bars = (
        rng.standard_normal((2, steps, len(sds))),
        np.log(rng.random((2, steps))).tolist(),
    )
    jumps, chi = normals * sds, rng.chisquare(target.size - 2, steps).tolist()
    x, chain = centre if start is None else start, np.empty((steps, len(sds)))
    squares, prior = evaluate(x)
    for i in range(steps):
        noise = variance or squares / chi[i]
        y = x + jumps[0, i]
        new = evaluate(y)
        ratio = ((squares - new[0]) / noise + prior - new[1]) / 2
        if ratio > bars[0][i]:
            x, (squares, prior) = y, new
        elif delayed:
            y, back = x + 0.2 * jumps[1, i], normals[0, i] - 0.2 * normals[1, i]
            new = evaluate(y)
            second = ((squares - new[0]) / noise + prior - new[1]) / 2
            bar = np.exp(bars[1][i] + (back.dot(back) - normals[0, i].dot(normals[0, i])) / 2)
            if np.exp(second) - np.exp(ratio) > bar * (1 - np.exp(ratio)):
                x, (squares, prior) = y, new
        chain[i] = x
        if delayed and i % 5000 == 4999:
            factor = np.linalg.cholesky(np.cov(chain[i // 2 : i].T) * 2.38**2 / len(sds))
            jumps = normals @ factor.T
    return chain


def posterior(kind, base, free, sds, data, ess, power=0):
    """Draws of all parameters. The noise is integrated out, under a prior sd^(power - 1)."""
    (days, values), centre = data, base[free]

    def filled(points):
        rows = np.tile(base, (len(points), 1))
        rows[:, free] = points
        return rows

    def log_density(points):
        squares = ((solve(kind, filled(points), days) - values) ** 2).sum(axis=(1, 2))
        prior = ((points - centre) / sds) ** 2
        if kind == "variant":
            prior[:, -1] = np.where(np.abs(points[:, -1] - 32) < 18, 0, np.inf)
        return -(values.size - 2 - power) / 2 * np.log(squares) - prior.sum(axis=1) / 2

    moves = emcee.moves.DEMove()
    sampler = emcee.EnsembleSampler(WALKERS, len(sds), log_density, moves=moves, vectorize=True)
    # Its autocorrelation time here is about 15 steps.
    burn_in, steps = 100, int(15 * ess / WALKERS)
    sampler.run_mcmc(rng.normal(centre, sds / 2, (WALKERS, len(sds))), burn_in + steps)
    return filled(sampler.get_chain(discard=burn_in, flat=True))


def forecast(kind, draws, until=50, step=0.1):
    rows = draws[rng.choice(len(draws), 1000)]
    curves = solve(kind, rows, np.arange(0, until + step / 2, step))
    return curves.mean(axis=0), curves.std(axis=0)


def sobol(kind, nominal):
    """Generalized total indices by Jansen's estimator and the paper's, from the same runs."""
    size = len(nominal)
    points = stats.qmc.Sobol(2 * size, seed=1).random(25_000)
    a, b = (nominal * (0.8 + 0.4 * half) for half in np.hsplit(points, 2))
    mixed = [np.where(np.arange(size) == i, a, b) for i in range(size)]
    ya, yb, *yc = (solve(kind, rows, [0, 14], integrals=True)[:, -1, 2:] for rows in (a, b, *mixed))
    product = ya.mean(axis=0) * yb.mean(axis=0)
    variance = ((ya**2).mean(axis=0) - product).sum()
    jansen = [((yb - y) ** 2).mean(axis=0).sum() / 2 / yb.var(axis=0).sum() for y in yc]
    return jansen, [1 - ((yb * y).mean(axis=0) - product).sum() / variance for y in yc]


def mechanistic():
    five, grid = slice(5), np.linspace(0, 14, 1401)
    found = [sobol("mechanistic", NOMINAL)]
    found.append(
        solve("mechanistic", np.array([NOMINAL, *([*x, *NOMINAL[5:]] for x in TABLE_4)]), grid)
    )
    for day_5 in (True, False):
        data = observed(day_5)
        found.append(
            metropolis("mechanistic", NOMINAL, five, PRIOR_SDS, data, 200_000, 1.0).mean(0)
        )
        draws = posterior("mechanistic", NOMINAL, five, PRIOR_SDS, data, 5000)
        found += [forecast("mechanistic", draws), np.corrcoef(draws[:, five].T)]

        def errors(x, data=data):
            return (solve("mechanistic", np.r_[x, NOMINAL[5:]][None], data[0]) - data[1]).ravel()

        found.append(optimize.least_squares(errors, NOMINAL[five], x_scale=PRIOR_SDS).cost)
    poorer = np.r_[0.7 * NOMINAL[five], NOMINAL[5:]]
    data = observed(True)
    found.append(
        metropolis("mechanistic", NOMINAL, five, PRIOR_SDS, data, 50_000, start=poorer[five])
    )
    found.append(posterior("mechanistic", poorer, five, PRIOR_SDS, data, 1000))
    for day_35 in (False, True):
        free, sds, data = [0, 1, 2, 3, 4, 11], np.r_[PRIOR_SDS, 8], observed(False, day_35)
        draws = posterior("variant", np.r_[NOMINAL, 32], free, sds, data, 2000)
        found.append(forecast("variant", draws, 100, 0.5))
    return found


def quadratic(x):
    m1, m2 = x.T
    return np.column_stack([np.ones(len(x)), m1, m2, m1 * m1, m1 * m2, m2 * m2])


def fit_pysindy(columns, targets):
    import pysindy

    return pysindy.STLSQ(threshold=0.01, alpha=0, unbias=False).fit(columns, targets).coef_


def fit_numpy(columns, targets):
    found = np.linalg.lstsq(columns, targets)[0].T
    for row, target in zip(found, targets.T, strict=True):
        while (small := (np.abs(row) < 0.01) & (row != 0)).any():
            row[small] = 0
            row[row != 0] = np.linalg.lstsq(columns[:, row != 0], target)[0]
    return found


def curves(degrees):
    days, values = observed(False)
    return [
        np.polynomial.Polynomial.fit(days, y, d) for y, d in zip(values.T, degrees, strict=True)
    ]


def data_driven():
    import pysindy

    days, values = observed(False)
    slopes = np.column_stack([curve.deriv()(days) for curve in curves((4, 2))])
    theta = fit_pysindy(quadratic(values), slopes)[:, :3].ravel()
    found = [fit_pysindy(quadratic(values / 100), slopes / 100), sobol("linear", theta)]
    m1, m2 = values.T
    cubics = [m1**power * m2 ** (3 - power) for power in range(4)]
    for term in (*cubics, *np.sin(values.T), *np.cos(values.T), np.exp(m2)):
        found.append(fit_pysindy(np.column_stack([quadratic(values)[:, :3], term]), slopes))
    three, sds, data = slice(2, 5), 0.2 * np.abs(theta[2:5]), observed(True)
    found.append(metropolis("linear", theta, three, sds, data, 50_000).mean(0))
    found.append(metropolis("linear", theta, three, sds, data, 50_000, delayed=True).mean(0))
    found.append(posterior("linear", theta, three, sds, data, 2000, power=3).mean(0))
    for day_5, ess in ((True, 5000), (False, 2000)):
        found.append(
            forecast("linear", posterior("linear", theta, three, sds, observed(day_5), ess))
        )
    proxy = proxies(1)[0]
    optimiser = pysindy.STLSQ(threshold=0.01, alpha=0, unbias=False)
    ensemble = pysindy.EnsembleOptimizer(optimiser, library_ensemble=True, n_models=1000)
    ensemble.fit(quadratic(proxy[:-1]), proxy[1:])
    return [*found, np.unique(np.array(ensemble.coef_list) != 0, axis=0)]


def proxies(count):
    smooth = np.column_stack([curve(np.arange(15)) for curve in curves((3, 2))])
    return rng.normal(smooth, 0.2 * smooth.std(axis=0, ddof=1), (count, *smooth.shape))


def repeats():
    """The six subsets of the library, each fitted once to each of 2,000 proxy sets.

    These 12,000 small regressions are written in NumPy: through PySINDy they would take longer
    than all the rest of the script.
    """
    subsets = [list(subset) for subset in combinations(range(6), 5)]
    libraries = [(quadratic(proxy[:-1]), proxy[1:]) for proxy in proxies(2000)]
    return [[fit_numpy(columns[:, subset], y) for subset in subsets] for columns, y in libraries]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    heyoka.llvm_state.set_diskcache_enabled(False)
    mechanistic()
    data_driven()
    repeats()
