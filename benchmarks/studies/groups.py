"""`calibrate` on grouped experiments, at its defaults: `python -m benchmarks.studies.groups`.

Times are CPU seconds on one core, without compiling. Only the public interface is used, so that
this also runs on other versions. Name cases as `mice:12` or `patients:1000` to run only those.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

import hortega as ht
from benchmarks import posteriors

USUAL = "mice:12", "breast:66", "mice:200", "mice:2000", "patients:100", "patients:1000"
SEEDS = 3  # for a case that is quick
LOGISTIC = """
V' = r*V*(1 - V/K); V(0) = V0; r = 0.3; K = 1000; V0 = 40
r differs by condition; r varies by mouse; K varies by mouse; V0 varies by mouse
"""
REGROWTH = """
size = c*(f*exp(-d*t) + (1 - f)*exp(g*t)); c = 50; f = 0.5; d = 0.02; g = 0.005
c varies by patient; f varies by patient; d varies by patient; g varies by patient
"""


def mice(count):
    """Logistic growth in two arms, at 8 times."""
    rng, times, arms = np.random.default_rng(11), np.linspace(0, 24, 8), np.arange(count) % 2
    r, size, start = np.exp([[0.25], [0.2], [0.2]] * rng.normal(size=(3, count)))[..., None]
    r, size, start = r * np.where(arms, 0.25, 0.35)[:, None], 2000 * size, 60 * start
    values = size / (1 + (size / start - 1) * np.exp(-r * times))
    table = {
        "time": np.tile(times, count),
        "V": (values * np.exp(0.12 * rng.normal(size=values.shape))).ravel(),
        "condition": np.repeat(np.where(arms, "drug", "control"), 8),
        "mouse": np.repeat([f"m{i}" for i in range(count)], 8),
    }
    return ht.parse_model(LOGISTIC), ht.read_data(pd.DataFrame(table))


def patients(count):
    """Tumours that shrink and regrow, with 3 to 10 scans six weeks apart."""
    rng = np.random.default_rng(12)
    scans = rng.integers(3, 11, count)
    owner, t = np.repeat(range(count), scans), 42.0 * np.concatenate([*map(np.arange, scans)])
    effects = np.exp([0.6, 0.2, 0.6, 0.6] * rng.normal(size=(count, 4)))
    c, f, d, g = ([70, 0.55, 0.025, 0.003] * effects)[owner].T
    f = np.minimum(f, 0.98)
    size = c * (f * np.exp(-d * t) + (1 - f) * np.exp(g * t)) * rng.lognormal(0, 0.1, len(t))
    table = {"time": t, "variable": "size", "value": size, "patient": [f"p{i}" for i in owner]}
    return ht.parse_model(REGROWTH), ht.read_data(pd.DataFrame(table))


def breast(count):
    """The 66 measured tumours."""
    return posteriors.tumours("breast")


def main(cases):
    warnings.simplefilter("ignore", ht.HortegaWarning)
    print("| Case | Seconds | Converged |\n|---|--:|---|")
    for case in cases:
        name, count = case.split(":")
        build, times, converged = (
            {"mice": mice, "patients": patients, "breast": breast}[name],
            [],
            0,
        )
        ht.calibrate(*build(12), effort=0.01, seed=0, workers=1)
        model, data = build(int(count))
        for seed in range(1, SEEDS + 1):
            start = time.process_time()
            converged += ht.calibrate(model, data, seed=seed, workers=1).converged
            times.append(time.process_time() - start)
            if times[0] > 30:
                break
        print(f"| {case} | {np.median(times):.1f} | {converged} of {len(times)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or USUAL)
