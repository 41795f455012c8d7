"""From blind starts to the best known fit of five PEtab problems, against pyPESTO with fides.

The measure is CPU seconds on one core for each start that ends within ENOUGH of the best known
log-likelihood: the published one, or a higher one that either side finds. Compiling is left out.
Each side searches for SECONDS, or HORTEGA_SECONDS, and Hortega finishes its last call. If none of
the peer's starts succeeds, its whole time counts as one success, which gives a lower bound.
HORTEGA_AMICI_MODELS and HORTEGA_PROBLEMS are as for the likelihood's races.

Hortega calls `optimise` for STARTS at a time, with the middles of the bounds as the nominal
values. On the RUGGED problems it is called with its defaults, under which starts hop between basins
and so are not independent: a whole call then counts as one start.
The peer draws starts evenly within the bounds, as pyPESTO does, and runs fides with its
defaults on AMICI's gradient and Fisher information, by the lean route of `amici_peer`.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import hortega as ht
from benchmarks.measure import Row
from benchmarks.races.likelihood import problems
from hortega.core.errors import quietly

PROBLEMS = "Boehm,Elowitz,Fujita,Zhao,Raia"
RUGGED = "Elowitz", "Fujita"
ENOUGH, SECONDS, STARTS = 0.1, 600, 32
# At its default atol of 1e-16 AMICI is slower on all five, and fails at Fujita's optimum.
SETTINGS = 1e-8, 1e-8, False, 10_000


def races() -> Iterator[Row]:
    chosen = tuple(os.environ.get("HORTEGA_PROBLEMS", PROBLEMS).split(","))
    limit = float(os.environ.get("HORTEGA_SECONDS", SECONDS))
    with tempfile.TemporaryDirectory() as scratch:
        models = Path(os.environ.get("HORTEGA_AMICI_MODELS", scratch))
        for path in problems():
            if path.stem.startswith(chosen):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    peer = pool.submit(theirs, path, models / path.stem, limit).result()
                yield row(path, ours(path, limit), peer)


def row(path: Path, mine: tuple[float, list], peer: tuple[float, list]) -> Row:
    published = ht.read_petab(path).log_likelihood()
    (our_time, calls), (their_time, their_ends) = mine, peer
    ends = np.concatenate(calls), np.array(their_ends)
    goal = max(published, *map(np.max, ends))
    hits = [int(np.sum(side >= goal - ENOUGH)) for side in ends]
    counts = (
        f"{hit} of {len(side)} starts in {took:.0f} s (best {side.max():.2f})"
        for hit, side, took in zip(hits, ends, (our_time, their_time), strict=True)
    )
    note = f"{' against '.join(counts)}; published {published:.2f}"
    return Row(
        f"{path.stem.split('_')[0]}, best fit from blind starts",
        "pyPESTO with fides",
        our_time / hits[0] if hits[0] else np.inf,
        their_time / max(hits[1], 1),
        5,
        note + "; a lower bound" * (hits[0] > 0 == hits[1]),
    )


def blinded(path: Path) -> SimpleNamespace:
    """The problem without its published values."""
    problem = ht.read_petab(path)
    middles = {name: prior.median for name, prior in problem.model.priors.items()}
    return SimpleNamespace(model=problem.model.with_values(middles), data=problem.data)


def ours(path: Path, limit: float) -> tuple[float, list]:
    """The seconds taken, and for each call the log-likelihoods that its starts reached."""
    problem, calls = blinded(path), []
    with quietly():
        # This compiles. It is also the one start that all calls share, so it is not counted.
        middle = ht.optimise(problem, starts=1, seed=0, workers=1).log_likelihood
        start = time.process_time()
        while (took := time.process_time() - start) < limit:
            options = {"seed": len(calls) + 1, "workers": 1}
            if path.stem.startswith(RUGGED):
                calls.append([ht.optimise(problem, **options).log_likelihood])
                continue
            scores = ht.optimise(problem, starts=STARTS, **options).scores
            calls.append(np.delete(scores, np.abs(scores - middle).argmin()).tolist())
    return took, calls


def theirs(path: Path, folder: Path, limit: float) -> tuple[float, list]:
    """The seconds taken, and the log-likelihood that each start reached."""
    import pypesto
    import pypesto.optimize

    from benchmarks.amici_peer import Peer

    (peer := Peer(path, folder)).configure("forward", *SETTINGS)

    def cost(point: np.ndarray) -> tuple:
        if time.process_time() - start > limit:
            raise TimeoutError  # pyPESTO then reports the best point of this start so far
        likelihood, gradient, information = peer.on_scales(point, fisher=True)
        return -likelihood if np.isfinite(likelihood) else np.inf, -gradient, information

    problem = pypesto.Problem(pypesto.Objective(cost, grad=True, hess=True), *peer.bounds)
    optimizer, rng = pypesto.optimize.FidesOptimizer(verbose=0), np.random.default_rng(1)
    start, ends = time.process_time(), []
    while (took := time.process_time() - start) < limit:
        end = optimizer.minimize(
            problem,
            rng.uniform(*peer.bounds),
            str(len(ends)),
            optimize_options=pypesto.optimize.OptimizeOptions(),
        )
        ends.append(-end.fval)
    return took, ends
