"""Effective draws a second, against emcee on heyoka batches and NumPyro's NUTS on diffrax.

Our time is the whole call: search, warm-up and diagnostics. The peers are spared all of that.
They start from our posterior draws, NUTS takes its dense mass matrix from them, and only their
sampling is timed. Their runs are short, and the least of many noisy estimates would be unfair, so
they are credited with their median bulk ESS, against our least. emcee does not mix on the mice:
its ESS there is little more than its independent starts.
"""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

import hortega as ht
from benchmarks import posteriors
from benchmarks.measure import Row
from benchmarks.peers import heyoka_batches, rates_function
from hortega.inference.calibration import DEFAULT_ESS
from hortega.model.algebra import substitute, total
from hortega.model.functions import symbol
from hortega.sampling.diagnostics import diagnose

WALKERS, LANES, TOLERANCE = 256, 32, 1e-6
LONG, LONG_GOAL, USUAL_GOAL = 50_000, 18.0, 6.0


@dataclass(frozen=True)
class Posterior:
    """The same posterior, written by hand for points (..., coordinate) and any array library."""

    fit: ht.Fit
    seconds: float
    logged: slice  # the coordinates that are logarithms of our parameters
    log_density: Callable  # of the array library, the points and the curves (..., row)

    def points(self, count):
        points = self.fit.sample(count).copy()
        points[:, self.logged] = np.log(points[:, self.logged])
        return points


def _timed(model, data, ess):
    """The fit of the median time among a few seeds, after one that compiles."""
    runs = []
    for seed in range(4):
        start = time.perf_counter()
        runs.append(
            (ht.calibrate(model, data, ess=ess, seed=seed, workers=1), time.perf_counter() - start)
        )
        assert runs[-1][0].converged
    return sorted(runs[1:], key=lambda run: run[1])[1]


def _normal(xp, x, mean, sd):
    return (-0.5 * ((x - mean) / sd) ** 2 - xp.log(sd)).sum(axis=-1)


def microglia(ess):
    fit, seconds = _timed(*posteriors.microglia_means(), ess)
    y, space = fit.data.table["value"].to_numpy(), fit.problem.space
    means, sds = np.array([prior.arguments for prior in space.priors[:5]]).T

    def log_density(xp, x, curves):
        return _normal(xp, x[..., :5], means, sds) + _normal(xp, y, curves, xp.exp(x[..., 5:]))

    return Posterior(fit, seconds, slice(5, 6), log_density)


def lynx_hare(ess):
    fit, seconds = _timed(*posteriors.lynx_hare(), ess)
    table, priors = fit.data.table, fit.problem.space.priors
    y, which = np.log(table["value"].to_numpy()), (table["variable"] == "lynx").to_numpy(int)
    first, second = np.array([prior.arguments for prior in priors]).T

    def log_density(xp, x, curves):
        prior = _normal(xp, xp.exp(x[..., :4]), first[:4], second[:4]) + x[..., :4].sum(axis=-1)
        prior += _normal(xp, x[..., 4:], np.log(first[4:]), second[4:])
        return prior + _normal(xp, y, xp.log(curves), xp.exp(x[..., 6 + which]))

    return Posterior(fit, seconds, slice(None), log_density)


def mice(ess):
    model, data = posteriors.tumours("breast")
    model = model.with_lines("observe V ~ lognormal(V, sigma)\nalpha_beta_cor_mouse = 0")
    fit, seconds = _timed(model, data.subset(data.table["value"] > 0), ess)
    assert fit.problem.space.names[:3] == ("alpha", "beta", "sigma")
    y = np.log(fit.data.table["value"].to_numpy())

    def log_density(xp, x, curves):
        spreads = xp.exp(x[..., 3:5])
        prior = _normal(xp, x[..., :2], np.log([0.5, 0.07]), 1.0)
        prior += (x[..., 3:5] - spreads**2 / 2).sum(axis=-1)
        prior += _normal(xp, x[..., 5:71], x[..., :1], spreads[..., :1])
        prior += _normal(xp, x[..., 71:], x[..., 1:2], spreads[..., 1:])
        return prior + _normal(xp, y, xp.log(curves), xp.exp(x[..., 2:3]))

    return Posterior(fit, seconds, slice(None), log_density)


class Layout:
    """Which solve, state and time each row needs, and each solve's parameters."""

    def __init__(self, posterior):
        fit, self.logged = posterior.fit, posterior.logged
        table, self.space, self.model = fit.data.table, fit.problem.space, fit.model
        self.times, self.time = np.unique([0, *table["time"]], return_inverse=True)
        self.time = self.time[1:]
        self.state = np.array([self.model.states.index(name) for name in table["variable"]])
        self.solve = (
            fit.data.runs.labels["mouse"].codes if "mouse" in table else np.zeros(len(table), int)
        )
        self.solves = self.solve.max() + 1

    def parameters(self, xp, x):
        """Each parameter of the dynamics, as (..., solve)."""
        logged = np.zeros(len(self.space), dtype=bool)
        logged[self.logged] = True
        values = xp.where(logged, xp.exp(xp.where(logged, x, 0)), x)
        found = {k: xp.full((*x.shape[:-1], 1), v) for k, v in self.model.parameters.items()}
        found |= {k: values[..., i : i + 1] for i, (k, _) in enumerate(self.space.owners)}
        found |= {effect.parameter: values[..., effect.columns] for effect in self.space.effects}
        return {name: found[name] for name in self.model.dynamic_parameters}

    def starts(self, parameters):
        return [parameters[x.name] if x.is_Symbol else float(x) for x in self.model.starts.values()]


def emcee_chains(posterior, steps):
    import emcee

    layout = Layout(posterior)
    # Each state is solved as its change since the start, so that starts can be parameters.
    model = layout.model
    moved = {symbol(name): total(symbol(name), start) for name, start in model.starts.items()}
    changes = replace(
        model,
        equations={name: substitute(rate, moved) for name, rate in model.equations.items()},
        starts=dict.fromkeys(model.starts, total()),
    )
    solve = heyoka_batches(changes, TOLERANCE, LANES)

    def log_density(x):
        batch = {name: values.ravel() for name, values in layout.parameters(np, x).items()}
        first = np.array(layout.starts(batch)).reshape(len(moved), -1, 1)
        solved = (first + solve(batch, layout.times)).reshape(len(moved), len(x), layout.solves, -1)
        curves = solved[layout.state, :, layout.solve, layout.time].T
        return np.nan_to_num(posterior.log_density(np, x, curves), nan=-np.inf)

    first = posterior.points(WALKERS)
    moves = emcee.moves.DEMove(live_dangerously=True)
    sampler = emcee.EnsembleSampler(*first.shape, log_density, moves=moves, vectorize=True)
    start = time.perf_counter()
    sampler.run_mcmc(first, steps, skip_initial_state_check=True)
    return sampler.get_chain().swapaxes(0, 1), time.perf_counter() - start


def numpyro_chains(posterior, draws):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")
    import diffrax
    import jax
    import jax.numpy as jnp
    from numpyro.infer import NUTS

    jax.config.update("jax_enable_x64", True)
    layout = Layout(posterior)
    rates = rates_function(layout.model, jnp)

    def potential(x):
        parameters = layout.parameters(jnp, x)
        # All groups are solved as one system, which is faster in diffrax than a map over them.
        solved = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: jnp.stack(rates(t, y, p))),
            diffrax.Tsit5(),
            *(0, layout.times[-1], None),
            jnp.stack([jnp.broadcast_to(s, layout.solves) for s in layout.starts(parameters)]),
            list(parameters.values()),
            saveat=diffrax.SaveAt(ts=layout.times),
            stepsize_controller=diffrax.PIDController(rtol=TOLERANCE, atol=TOLERANCE),
            max_steps=256,
            throw=False,
        ).ys
        return -posterior.log_density(jnp, x, solved[layout.time, layout.state, layout.solve])

    points, warm_up = posterior.points(8000), 40
    mass = {"inverse_mass_matrix": np.cov(points.T), "adapt_mass_matrix": False}
    kernel = NUTS(potential_fn=potential, step_size=0.3, dense_mass=True, **mass)
    state = kernel.init(jax.random.PRNGKey(0), warm_up, jnp.asarray(points[0]), (), {})
    step, chain = jax.jit(lambda state: kernel.sample(state, (), {})), []
    for index in range(warm_up + draws):
        if index == warm_up:
            start = time.perf_counter()
        state = step(state)
        chain.append(np.asarray(state.z))
    return np.array([chain[warm_up:]]), time.perf_counter() - start


def _row(work, peer, posterior, goal, chains, seconds):
    ours, found = posterior.points(8000), diagnose(chains)
    gap = np.abs(chains.mean(axis=(0, 1)) - ours.mean(axis=0)) / ours.std(axis=0)
    assert (gap < 0.05 + 6 / np.sqrt(found.ess)).all(), "the peer sampled another posterior"
    ess, rate = posterior.fit.diagnosis.ess.min(), np.median(found.ess) / seconds
    note = (
        f"{ess / posterior.seconds:,.0f} and {rate:,.0f} ESS/s; its R-hat {found.r_hat.max():.2f}"
    )
    return Row(f"{work}, ESS {ess:,.0f}", peer, posterior.seconds, ess / rate, goal, note)


def races() -> Iterator[Row]:
    for work, build, sizes, steps, draws in (
        ("Microglia posterior", microglia, (DEFAULT_ESS, LONG), 1200, 0),
        ("Lynx-hare posterior", lynx_hare, (DEFAULT_ESS, LONG), 1200, 300),
        ("66 mice, two random effects", mice, (DEFAULT_ESS,), 200, 80),
    ):
        fits = [build(ess) for ess in sizes]
        peers = {"emcee on heyoka": emcee_chains(fits[-1], steps)}
        if draws:
            peers["NumPyro on diffrax"] = numpyro_chains(fits[-1], draws)
        for (ess, posterior), (peer, run) in product(zip(sizes, fits, strict=True), peers.items()):
            yield _row(work, peer, posterior, LONG_GOAL if ess == LONG else USUAL_GOAL, *run)
