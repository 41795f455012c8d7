"""Default settings on lynx-hare for ten seeds, against posteriordb's reference draws."""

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


if __name__ == "__main__":
    lynx_hare()
