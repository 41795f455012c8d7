"""The papers' methods: ensembles against PySINDy, and Metropolis against a loop over heyoka."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np

import hortega as ht
from benchmarks import papers_by_hand as by_hand
from benchmarks.measure import Row, seconds
from hortega.microglia import recipes, study

MEMBERS = 1000
LORENZ = """
x' = 10*(y - x)
y' = x*(28 - z) - y
z' = x*y - 8/3*z
x(0) = -8
y(0) = 8
z(0) = 27
"""


def races() -> Iterator[Row]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield from ensembles()
        yield from chains()


def ensembles() -> Iterator[Row]:
    """Both sides go from an array to every member's coefficients, with the same threshold."""
    import pysindy

    proxy = recipes.proxy(study.data(), seed=1).mean().to_numpy()
    lorenz = ht.simulate(ht.parse_model(LORENZ), 0.002 * np.arange(10_000)).values[:, 0].T.copy()
    for name, values, step, threshold, goal in (
        ("15 x 2 points", proxy, 1, 0.01, 50),
        ("Lorenz, 10,000 x 3 points", lorenz, 0.002, 0.1, 20),
    ):
        discrete = step == 1
        form = {"discrete": True} if discrete else {"derivative": "finite_difference"}
        for method, switch in (("library", "library_ensemble"), ("bagging", "bagging")):
            options = {"times": step, "threshold": threshold, "method": method, **form}
            ours = partial(ht.ensemble_sindy, values, members=MEMBERS, seed=1, workers=1, **options)
            single = pysindy.STLSQ(threshold=threshold, alpha=0, unbias=False)
            optimiser = pysindy.EnsembleOptimizer(single, n_models=MEMBERS, **{switch: True})
            model = (pysindy.DiscreteSINDy if discrete else pysindy.SINDy)(optimizer=optimiser)
            theirs = seconds(partial(model.fit, values, t=step), repeats=1)
            shares = (np.array(optimiser.coef_list) != 0).mean(axis=0).ravel()
            gap = np.abs(ours().inclusion["share"] - shares).max()
            yield Row(
                f"{MEMBERS:,} ensemble members by {method}, {name}",
                "PySINDy",
                seconds(lambda ours=ours: ours().inclusion),
                theirs,
                goal,
                f"inclusion shares differ by at most {gap:.3f}",
            )


def chains() -> Iterator[Row]:
    """One chain. Our side includes the set-up and the diagnostics; theirs is only the loop."""
    model, means = study.model(), recipes.means(day_5=True)
    problem = "mechanistic", by_hand.NOMINAL, slice(5), by_hand.PRIOR_SDS, by_hand.observed(True)
    by_hand.metropolis(*problem, 10, 1.0)
    for name, variance in (("variance 1", 1.0), ("sd 193", 193.0**2), ("sampled variance", None)):
        ours = partial(recipes.metropolis, model, means, 1, variance or "sampled")
        accepted = ours().settings["accepted"] / recipes.STEPS
        yield Row(
            f"{recipes.STEPS:,} Metropolis steps, {name}",
            "Python loop over heyoka",
            seconds(ours),
            seconds(partial(by_hand.metropolis, *problem, recipes.STEPS, variance), repeats=2),
            note=f"{accepted:.2%} accepted",
        )
