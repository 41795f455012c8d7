"""Are the defaults right on everyday experiments? `python -m benchmarks.studies.defaults`.

Only the equation, rough values and `r differs by condition` are typed. Each set is also fitted by
an oracle, which is told the true structure, and given the single animals behind any means. The drug
does nothing in every second set.

Words choose designs. HORTEGA_SETS changes the number of sets, and HORTEGA_DEVELOP=1 takes the laws
and seeds that the defaults were developed on, which the report leaves out.
"""

import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import hortega as ht
from benchmarks.studies.experiments import ARMS, DESIGNS, DEVELOPED_ON, LAWS, Simulator
from hortega.core.errors import quietly

ESS, DRAWS = 400, 1000
KINDS = ("parameters", "curves", "contrasts", "new groups")


def intervals(text, table, experiment, seed):
    """By kind: the ends (2, quantity) of 95% intervals. Also the fit."""
    with quietly():
        fit = ht.calibrate(ht.parse_model(text), table, ess=ESS, seed=seed, workers=1)
        options = {"times": experiment.times, "draws": DRAWS, "seed": seed, "workers": 1}
        curves = [ht.forecast(fit, condition=arm, **options).paths["x"] for arm in ARMS]
        new = ht.forecast(fit, kind="new_study", condition=ARMS[0], **options).paths["x"]
    values = dict(zip(fit.problem.space.names, fit.sample().T, strict=True))
    shared = [values[name] for name in experiment.values[ARMS[0]] if name != "r"]
    rates = [values[f"r[{arm}]"] for arm in ARMS]
    draws = np.array([*shared, *rates]).T, np.hstack(curves), (rates[1] / rates[0])[:, None], new
    ends = (np.nanquantile(x, [0.025, 0.975], axis=0) for x in draws)
    return dict(zip(KINDS, ends, strict=True)), fit


def one_set(design, law, seed):
    """A row of results."""
    real = bool(seed % 2)
    rng = np.random.default_rng([seed, list(DESIGNS).index(design)])
    made, start = DESIGNS[design](Simulator(LAWS[law], real, rng)), time.process_time()
    ours, fit = intervals(made.typed, made.table, made, seed)
    row = {"design": design, "law": law, "seed": seed, "seconds": time.process_time() - start}
    oracle, _ = intervals(made.known, made.table if made.raw is None else made.raw, made, seed)
    first, second = (made.values[arm] for arm in ARMS)
    parameters = [*(x for name, x in first.items() if name != "r"), first["r"], second["r"]]
    truths = parameters, np.hstack([*made.curves.values()]), [second["r"] / first["r"]], made.unseen
    ratios = []
    for kind, truth in zip(KINDS, truths, strict=True):
        if truth is not None:
            (low, high), (least, most) = ours[kind], oracle[kind]
            row[kind] = np.mean((low <= truth) & (truth <= high))
            ratios.append(np.median(_width(low, high) / _width(least, most)))
    found = [not low[0] <= 1 <= high[0] for low, high in (ours["contrasts"], oracle["contrasts"])]
    row |= {"found": found[0], "oracle": found[1]} if real else {"false": found[0]}
    return row | {"width": np.exp(np.log(ratios).mean()), "ok": fit.ok, "converged": fit.converged}


def _width(low, high):
    """On the log scale, so that the middle of an interval does not count."""
    return np.log(high / np.maximum(low, 1e-9 * high))


def jobs(designs, sets, develop):
    laws = [law for law in LAWS if (law in DEVELOPED_ON) == develop]
    for index in range(sets):
        for design in designs:
            own = [law for law in laws if law != "decay" or "Cumulative" not in design]
            yield design, own[index // 2 % len(own)], index + (0 if develop else 1000)


def summary(rows):
    """By design and in all: coverage, the shares of effects that are found, and mean widths."""
    table = pd.DataFrame(rows)
    table = table.reindex(
        columns=["design", *KINDS, "false", "found", "oracle", "width", "ok", "seconds"]
    )
    table = pd.concat([table, table.assign(design="All")]).set_index("design").astype(float)
    means = table.groupby("design", sort=False).mean()
    means.insert(0, "held", means[list(KINDS)].mean(axis=1))
    return means


def main(words):
    designs = [name for name in DESIGNS if not words or any(word in name for word in words)]
    sets, develop = int(os.environ.get("HORTEGA_SETS", 50)), "HORTEGA_DEVELOP" in os.environ
    rows = []
    with ProcessPoolExecutor(int(os.environ.get("HORTEGA_WORKERS", 2))) as pool:
        for row in pool.map(one_set, *zip(*jobs(designs, sets, develop), strict=True)):
            print(
                {k: round(float(x), 3) if isinstance(x, float) else x for k, x in row.items()},
                file=sys.stderr,
            )
            rows.append(row)
    print(summary(rows).to_string(float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main(sys.argv[1:])
