"""CPU time and peak memory of `optimise` and `identify` on many subjects, with three effects.

python -m benchmarks.studies.subjects optimise|identify SUBJECTS [STARTS]
"""

import resource
import sys
import time
from functools import partial

import numpy as np
import pandas as pd

import hortega as ht
from hortega.core.errors import quietly

ORAL = """
gut' = -ka*gut; blood' = ka*gut - cl/v*blood; gut(0) = 100; blood(0) = 0
cp = blood/v
ka ~ lognormal(1, 1); cl ~ lognormal(0.2, 1); v ~ lognormal(10, 1)
ka varies by id; cl varies by id; v varies by id
ka_cl_cor_id = 0; ka_v_cor_id = 0; cl_v_cor_id = 0
observe cp ~ lognormal(cp, s)
"""
TIMES = np.array([0.5, 1, 2, 6, 24, 72])
TYPICAL, SPREADS, NOISE = [0.6, 0.13, 8], [0.6, 0.27, 0.15], 0.15


def table(subjects: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    ka, cl, v = rng.lognormal(np.log(TYPICAL), SPREADS, (subjects, 3)).T[..., None]
    clean = 100 * ka / (v * ka - cl) * (np.exp(-cl / v * TIMES) - np.exp(-ka * TIMES))
    ids = np.repeat([f"s{i}" for i in range(subjects)], len(TIMES))
    values = rng.lognormal(np.log(clean), NOISE).ravel()
    return pd.DataFrame({"time": np.tile(TIMES, subjects), "id": ids, "cp": values})


def main(task: str, subjects: int, starts: int | None = None) -> None:
    work = {"optimise": ht.optimise, "identify": partial(ht.identify, posterior=False)}[task]
    model, data = ht.parse_model(ORAL), table(subjects)
    with quietly():
        work(model, table(4), starts=1, seed=1, workers=1)
    start = time.process_time()
    found = work(model, data, starts=starts, seed=1, workers=1)
    took, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(found, f"{took:.1f} s and {peak / 1024:.0f} MB", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
