"""Whether comparison, optimisation, confidence limits, checks and designs can be believed.

Run all with `python -m benchmarks.studies.decisions`, or name some after it.
"""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd

import hortega as ht
from benchmarks.measure import suites
from hortega.core.errors import quietly

GROWTH = {
    "Gompertz": "V' = a*exp(-b*t)*V; b ~ lognormal(0.1, 1); b varies by ID",
    "logistic": "V' = a*V*(1 - V/K); K ~ lognormal(2000, 1); K varies by ID",
    "exponential": "V' = a*V",
}
SHARED = "V(0) = 1; a ~ lognormal(0.4, 1); a varies by ID"
DECAY = "x' = -k*x; x(0) = c; k ~ lognormal(0.5, 0.5); c ~ lognormal(10, 0.3)"


def tumours() -> None:
    """The three growth laws of Vaghi et al. (2020), who found Gompertz's the best."""
    file = suites() / "data" / "tumour-growth-mice" / "breast_vol_data.txt"
    data = ht.read_data(file, variables={"Observation": "V"})
    fits = {
        name: ht.calibrate(ht.parse_model(f"{law}; {SHARED}"), data, ess=400, seed=1)
        for name, law in GROWTH.items()
    }
    comparison = ht.compare(fits, seed=1)
    print(comparison)
    assert all(fit.converged for fit in fits.values())
    assert comparison.best == "Gompertz" and comparison.decisive


def boehm(seeds: int = 10) -> None:
    """Multistart from the priors alone: the published values are not among the starts."""
    name = "Boehm_JProteomeRes2014"
    problem = ht.read_petab(suites() / "petab-benchmarks" / name / f"{name}.yaml")
    model = problem.model.with_values({k: p.median for k, p in problem.model.priors.items()})
    blind = SimpleNamespace(model=model, data=problem.data)
    found = [ht.optimise(blind, seed=seed) for seed in range(seeds)]
    for best in found:
        print(best.headline)
    assert all(best.log_likelihood >= -138.23 for best in found)


def limits(replicates: int = 400) -> None:
    """How often 95% limits hold the true rate, from eight points with unknown noise."""
    model = ht.parse_model(f"{DECAY}; observe x ~ normal(x, sigma)")
    rng, times, held = np.random.default_rng(1), np.arange(1.0, 9), 0
    for seed in range(replicates):
        data = pd.DataFrame({"time": times, "x": _decay(10, 0.5, times, rng)})
        row = ht.identify(model, data, posterior=False, starts=8, seed=seed).table.loc["k"]
        held += not (row["lower"] > 0.5 or row["upper"] < 0.5)
    print(f"The limits held the truth in {held} of {replicates} data sets.")


def plans(replicates: int = 100) -> None:
    """Posteriors after six more animals, as planned and evenly spaced, and false alarms."""
    model = ht.parse_model(f"{DECAY}; observe x ~ normal(x, 0.5)")
    rng, times = np.random.default_rng(1), np.arange(0, 10.1, 0.5)
    pilot = pd.DataFrame({"time": [3.0], "x": [2.4]})
    fit = ht.calibrate(model, pilot, seed=1)
    plan = ht.design(fit, times, target="k", budget=6, seed=1)
    print(plan.headline)
    schedules = {
        "planned": plan.plan["time"].repeat(plan.plan["animals"]).to_numpy(),
        "evenly spaced": np.linspace(0, 10, 6),
    }
    truths = pd.DataFrame(fit.sample(replicates, rng), columns=fit.problem.space.names)
    for name, chosen in schedules.items():
        sds, alarms = [], 0
        for seed, (k, c) in enumerate(truths[["k", "c"]].to_numpy()):
            new = pd.DataFrame({"time": chosen, "x": _decay(c, k, chosen, rng)})
            after = ht.calibrate(model, pd.concat([pilot, new]), ess=400, seed=seed)
            sds.append(after.table.loc["k", "sd"])
            alarms += not ht.check(after, seed=seed).passed
        print(
            f"{name}: the sd of k falls from {fit.table.loc['k', 'sd']:.4f} to {np.mean(sds):.4f} "
            f"± {np.std(sds) / replicates**0.5:.4f}; {alarms} of {replicates} fits fail a check."
        )


def _decay(start: float, rate: float, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return start * np.exp(-rate * times) + rng.normal(0, 0.5, len(times))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (tumours, boehm, limits, plans)}
    with quietly():
        for chosen in sys.argv[1:] or studies:
            studies[chosen]()
