"""Racing solvers at equal achieved error, whatever their tolerances claim."""

from collections.abc import Callable, Iterable

import numpy as np

import hortega as ht
from benchmarks.measure import seconds
from benchmarks.peers import Batch, Solve


def ours(model: ht.Model, tolerance: float, workers: int = 1, **options: object) -> Solve:
    return lambda batch, times: (
        ht.simulate(model, times, batch, rtol=tolerance, workers=workers, **options).values
    )


def first(batch: Batch, count: int) -> Batch:
    return {name: values[:count] for name, values in batch.items()}


def error(found: np.ndarray, truth: np.ndarray) -> float:
    """The largest error in any sample, as a share of the largest size of its state."""
    return float(
        np.max(np.abs(found - truth) / (np.abs(truth).max(axis=(1, 2), keepdims=True) + 1e-300))
    )


def ladder(target: float, per_decade: int = 3) -> Iterable[float]:
    """Tolerances from far looser than the target to far tighter."""
    tolerances = target * 10 ** (3 - np.arange(9 * per_decade) / per_decade)
    return tolerances[(tolerances < 0.05) & (tolerances >= 1e-14)]


def loosest(
    solvers: Iterable[Solve], batch: Batch, times: np.ndarray, truth: np.ndarray, target: float
) -> Solve:
    """The first solver that meets the target on the samples whose truth is known."""
    known = first(batch, truth.shape[1])
    for solve in solvers:
        try:
            if error(solve(known, times), truth) <= target:
                return solve
        except RuntimeError:  # a peer may give up at a loose tolerance
            continue
    raise RuntimeError(f"No tolerance reaches an error of {target:g}.")


def side_by_side(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """The best time of each, taking turns so that a busy moment falls on all alike."""
    return np.min([[seconds(work, 1) for work in works] for _ in range(rounds)], axis=0).tolist()
