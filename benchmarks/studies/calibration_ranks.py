"""Simulation-based calibration (Talts et al. 2018) of the default sampler.

Truths are drawn from the prior and data from closed forms, without Hortega. If the posterior is
right, the rank of each truth among its draws is uniform. Give a number of replicates, and the
names of some cases, to run less than 500 of each.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import bdtr

import hortega as ht
from hortega.core.errors import quietly

DRAWS = 99
FAMILY_WISE = 0.01

DECAY = """
x' = -k*x
x(0) = x0
k ~ lognormal(0.4, 0.5)
x0 ~ uniform(5, 15)
"""


def _decay(rng):
    return {"k": 0.4 * np.exp(0.5 * rng.normal()), "x0": rng.uniform(5, 15)}


def plain(rng):
    truth, times = _decay(rng) | {"sigma": abs(rng.normal())}, np.linspace(0.5, 6, 8)
    values = rng.normal(truth["x0"] * np.exp(-truth["k"] * times), truth["sigma"])
    lines = "sigma ~ halfnormal(1)\nobserve x ~ normal(x, sigma)"
    return lines, truth, {"time": times, "value": values}


def censored(rng):
    truth, times = _decay(rng) | {"sigma": rng.gamma(4, 1 / 10)}, np.linspace(0.25, 8, 12)
    values = truth["x0"] * np.exp(rng.normal(-truth["k"] * times, truth["sigma"]))
    sides = np.select([values < 1.5, values > 9], ["left", "right"], "")
    lines = "sigma ~ gamma(4, 10)\nobserve x ~ lognormal(x, sigma)"
    return lines, truth, {"time": times, "value": values.clip(1.5, 9), "censoring": sides}


def hierarchical(rng):
    """The priors range from data that say little of each mouse to data that pin it down."""
    truth = _decay(rng) | {"sigma": 0.2 * np.exp(0.7 * rng.normal())}
    truth["k_sd_mouse"] = abs(0.4 * rng.normal())
    rates = truth["k"] * np.exp(truth["k_sd_mouse"] * rng.normal(size=5))
    truth |= {f"k_by_mouse[m{mouse}]": rate for mouse, rate in enumerate(rates)}
    times, mice = np.tile([0.5, 2.0, 4.0], 5), np.repeat(range(5), 3)
    values = truth["x0"] * np.exp(rng.normal(-rates[mice] * times, truth["sigma"]))
    lines = """
        k varies by mouse
        k_sd_mouse ~ halfnormal(0.4)
        sigma ~ lognormal(0.2, 0.7)
        observe x ~ lognormal(x, sigma)
    """
    return lines, truth, {"time": times, "value": values, "mouse": [f"m{m}" for m in mice]}


CASES = {"plain": plain, "censored": censored, "hierarchical": hierarchical}


def ranks(case, replicates, seed=0):
    """The rank, from 0 to DRAWS, of each true quantity, and how many fits converged."""
    rows, converged = [], 0
    for replicate in replicates:
        rng = np.random.default_rng([seed, replicate])
        lines, truth, table = case(rng)
        model, data = ht.parse_model(DECAY + lines), pd.DataFrame({"variable": "x", **table})
        with quietly():
            fit = ht.calibrate(model, data, ess=400, seed=int(rng.integers(2**31)), workers=1)
        names, draws = fit.problem.space.names, fit.sample(DRAWS)
        values = np.vstack([[truth[name] for name in names], draws])
        values = np.column_stack([values, fit.problem.log_likelihood(values)])
        rows.append((values[1:] < values[0]).sum(axis=0))
        converged += fit.converged
    return pd.DataFrame(rows, columns=[*names, "log-likelihood"]), converged


def _surprise(counts, total, shares):
    """Two-sided binomial tail probabilities."""
    above = bdtr(total - counts, total, 1 - shares)
    return np.minimum(2 * np.minimum(bdtr(counts, total, shares), above), 1)


def judge(table, simulations=20_000):
    """For each quantity: the p-value of its ranks, the coverage of its 90% interval, and how
    often the truth lay beyond the 1% or the 99% quantile.

    The ranks' distribution function is held against simultaneous binomial bands, whose level is
    found by simulating uniform ranks (Säilynoja et al. 2022).
    """
    total, shares = len(table), np.arange(1, DRAWS + 1) / (DRAWS + 1)
    tails = _surprise(np.arange(total + 1)[:, None], total, shares)

    def extreme(histograms):
        return tails[histograms.cumsum(axis=-1)[..., :-1], np.arange(DRAWS)].min(axis=-1)

    even = np.full(DRAWS + 1, 1 / (DRAWS + 1))
    null = extreme(np.random.default_rng(0).multinomial(total, even, simulations))
    seen = [extreme(np.bincount(table[name], minlength=DRAWS + 1)) for name in table]
    covered = ((table >= 5) & (table < 95)).sum()
    beyond = ((table == 0) | (table == DRAWS)).sum()
    return pd.DataFrame(
        {
            "p_uniform": [(null <= value).mean() for value in seen],
            "coverage": covered / total,
            "p_coverage": _surprise(covered.to_numpy(), total, 0.9),
            "tails": beyond / total,
            "p_tails": _surprise(beyond.to_numpy(), total, 2 / (DRAWS + 1)),
        }
    )


def main(replicates=500, *names):
    verdicts = {}
    for name in names or CASES:
        table, converged = ranks(CASES[name], range(int(replicates)))
        verdicts[name] = judge(table)
        print(f"{name}: {converged} of {replicates} fits converged", flush=True)
        print(verdicts[name].round(4).to_string(), flush=True)
    p_values = pd.concat(verdicts)[["p_uniform", "p_coverage", "p_tails"]].to_numpy()
    passed = p_values.min() > FAMILY_WISE / p_values.size
    print(f"Least of {p_values.size} p-values: {p_values.min():.4f}.", "Pass" if passed else "FAIL")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
