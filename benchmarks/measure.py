"""What every race shares: its row in the table, and how it is timed."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """One race. `ours` and `theirs` are seconds for the same work at the same accuracy."""

    work: str
    peer: str
    ours: float
    theirs: float
    goal: float = 2.0
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of a few runs, which is the one least disturbed by the machine."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
    return best


def suites() -> Path:
    """The folder of public test suites and data sets."""
    if "HORTEGA_SUITES" not in os.environ:
        raise SystemExit("Set HORTEGA_SUITES to the folder of public test suites.")
    return Path(os.environ["HORTEGA_SUITES"])
