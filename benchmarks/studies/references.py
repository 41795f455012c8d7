"""Default settings on published problems: lynx-hare for ten seeds, and Boehm's posterior."""

import pandas as pd

import hortega as ht
from benchmarks import posteriors
from benchmarks.measure import suites


def lynx_hare(seeds=10):
    truth = pd.read_csv(suites() / "posteriors/lotka_volterra/reference.csv", index_col=0)
    for seed in range(seeds):
        fit = ht.calibrate(*posteriors.lynx_hare(), seed=seed, workers=1)
        mean = ((fit.table["mean"] - truth["mean"]) / truth["sd"]).abs().max()
        sd = (fit.table["sd"] / truth["sd"] - 1).abs().max()
        verdict = "pass" if fit.converged and mean < 0.1 and sd < 0.1 else "FAIL"
        print(f"lynx-hare, seed {seed}: means within {mean:.3f} sd, sds {sd:.1%}: {verdict}")


def boehm(seeds=3):
    name = "Boehm_JProteomeRes2014"
    problem = ht.read_petab(suites() / "petab-benchmarks" / name / f"{name}.yaml")
    for seed in range(seeds):
        fit = ht.calibrate(problem, seed=seed, workers=1)
        best = fit.problem.log_likelihood(fit.sample()).max()
        print(f"Boehm, seed {seed}: best log-likelihood {best:.1f}. {fit.headline}", flush=True)


if __name__ == "__main__":
    lynx_hare()
    boehm()
