"""Published PEtab posteriors, at the defaults: `python -m benchmarks.studies.published`.

Name problems to run only those. HORTEGA_SEEDS and HORTEGA_WORKERS change the seeds and the cores.
Seconds are those on the clock, with any compiling. The gap between the seeds is the greatest
distance between two distribution functions of any parameter. Two samples of 2,000 independent
draws differ by up to about 0.06 in the worst of twenty parameters.
"""

import os
import sys
import time
import warnings

from scipy.stats import ks_2samp

import hortega as ht
from benchmarks.races.likelihood import problems

MOST_PARAMETERS = 30


def main(names):
    warnings.simplefilter("ignore", ht.HortegaWarning)
    seeds = [int(seed) for seed in os.environ.get("HORTEGA_SEEDS", "1,2").split(",")]
    workers = int(os.environ.get("HORTEGA_WORKERS", 2))
    print("| Problem | Parameters | Converged | Seconds | Gap |\n|---|--:|---|--:|--:|")
    for path in problems():
        name = path.stem.split("_")[0]
        if name == "Smith" or (names and name not in names):
            continue
        if (size := len((problem := ht.read_petab(path)).model.priors)) > MOST_PARAMETERS:
            continue
        fits, seconds = [], []
        for seed in seeds:
            start = time.perf_counter()
            fits.append(ht.calibrate(problem, seed=seed, workers=workers))
            seconds.append(f"{time.perf_counter() - start:.0f}")
            print(f"{name}, seed {seed}, {seconds[-1]} s: {fits[-1].headline}", file=sys.stderr)
        gap = ks_2samp(fits[0].sample(), fits[-1].sample(), method="asymp").statistic.max()
        converged = f"{sum(fit.converged for fit in fits)} of {len(fits)}"
        print(f"| {name} | {size} | {converged} | {', '.join(seconds)} | {gap:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
