"""How well the default noise predicts a study, or a mouse, that the fit has not seen.

Run all parts, or name some: microglia, simulated, tumours.
"""

import sys

import numpy as np
import pandas as pd

import hortega as ht
from benchmarks.posteriors import tumours
from hortega.core.errors import quietly
from hortega.microglia import study

GROWTH = "x' = r*x*(1 - x/K)\nx(0) = 5\nr = 0.6\nK = 400"

# Each takes the curves (study, time). None of them is the default noise model.
SCATTER = {
    "factor, 25% noise": lambda x, rng: (
        x * rng.lognormal(rng.normal(0, 0.6, (len(x), 1)), 0.25, x.shape)
    ),
    "hundredfold factor, 25% noise": lambda x, rng: (
        x * rng.lognormal(rng.normal(0, 1.2, (len(x), 1)), 0.25, x.shape)
    ),
    "shift, additive noise": lambda x, rng: (
        x + rng.normal(rng.normal(0, 25, (len(x), 1)), 15, x.shape)
    ),
    "factor, counts": lambda x, rng: rng.poisson(0.1 * x * rng.gamma(4, 1 / 4, (len(x), 1))) * 10.0,
    "rates differ, 15% noise": lambda x, rng: x * rng.lognormal(0, 0.15, x.shape),
}


def held_out(model, data, label, folds=None, ess=2000):
    """For each value after time 0: whether its 95% interval holds it, and the interval score."""
    groups = pd.factorize(data.table[label])[0]
    fold_of = groups % folds if folds else groups
    inside, scores, converged = [], [], 0
    for fold in np.unique(fold_of):
        with quietly():
            fit = ht.calibrate(model, data.subset(fold_of != fold), ess=ess, seed=fold, workers=1)
        new = data.subset((fold_of == fold) & (data.table["time"] > 0).to_numpy())
        held, score = _scored(fit.predict(new, draws=20_000), new.table["value"].to_numpy())
        inside, scores = [*inside, *held], [*scores, *score]
        converged += fit.converged
    return np.array(inside), np.array(scores), f"{converged} of {fold_of.max() + 1} fits converged"


def report(name, inside, scores, note):
    print(
        f"{name}: {inside.sum()} of {len(inside)} inside ({inside.mean():.1%}), "
        f"interval score {scores.mean():,.0f}; {note}",
        flush=True,
    )


def microglia():
    report("microglia", *held_out(study.model(), study.data(), "study"))


def simulated(sets=6, fitted=8, unseen=100):
    """Fit eight studies and predict many more. The oracle knows how the data were made."""
    model, times = ht.parse_model(GROWTH), np.array([1.0, 3, 5, 8, 14])
    for name, scatter in SCATTER.items():
        found, oracle, converged = [], [], 0
        for seed in range(sets):
            rng, count = np.random.default_rng(seed), fitted + unseen
            rates = rng.lognormal(np.log(0.6), 0.25 if "rates" in name else 0, count)
            values = scatter(ht.simulate(model, times, parameters={"r": rates})["x"].values, rng)
            studies = np.repeat([f"s{index}" for index in range(count)], len(times))
            table = {"time": np.tile(times, count), "variable": "x", "value": values.ravel()}
            data = ht.read_data(pd.DataFrame({**table, "study": studies}))
            with quietly():
                fit = ht.calibrate(
                    model,
                    data.subset(np.arange(len(data)) < fitted * len(times)),
                    ess=1000,
                    seed=seed,
                    workers=1,
                )
            curves = ht.forecast(fit, times, kind="new_study", seed=seed).draws["x"]
            found.append(_scored(curves, values[fitted:]))
            oracle.append(_scored(values[fitted:], values[fitted:])[1])
            converged += fit.converged
        note = f"oracle {np.mean(oracle):,.0f}; {converged} of {sets} fits converged"
        inside, scores = (np.concatenate(part) for part in zip(*found, strict=True))
        report(name, inside, scores, note)


def mice():
    for kind in ("lung", "breast"):
        report(kind, *held_out(*tumours(kind), "mouse", folds=5, ess=400))


def _scored(draws, y):
    """Whether the central 95% interval of the draws holds each value, and its interval score."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    missed = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return (missed == 0).ravel(), (high - low + 40 * missed).ravel()


if __name__ == "__main__":
    parts = {"microglia": microglia, "simulated": simulated, "tumours": mice}
    for part in sys.argv[1:] or parts:
        parts[part]()
