"""Running the model over the sample, in chunks of which only sums are kept."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from hortega.core.arrays import Booleans, Floats
from hortega.core.errors import AnalysisError
from hortega.core.progress import progress
from hortega.core.workers import Workers, checkpoint, spread
from hortega.engine.solver import Solver
from hortega.model.priors import Prior
from hortega.sensitivity.estimators import ESTIMATORS, REPLICATES, Estimator
from hortega.sensitivity.lattice import Lattice
from hortega.sensitivity.responses import Responses

LARGEST_LATTICE = 2**16
# A long run has larger jobs, because a cluster spends milliseconds on each.
JOB_SAMPLES, USUAL_JOBS = 2**12, 64
# Small enough for a chunk's inputs and outputs to stay in the processor's cache.
CHUNK_NUMBERS = 2**17
PILOT_RUNS = 62
LEAST_IMPORTANCE = 1e-3
TIGHTER = 30
TIGHTEST = 1e-11
ROUNDING = 1e-13


@dataclass(frozen=True)
class Failures:
    """How many runs gave no number, why the first did not, and where they lie.

    `lean` is, for each parameter, the sum over those runs of its quantile less one half.
    """

    runs: int = 0
    example: str = ""
    lean: Floats | float = 0.0

    def __add__(self, later: Failures) -> Failures:
        return Failures(
            self.runs + later.runs, self.example or later.example, self.lean + later.lean
        )

    def describe(self, names: list[str], total: int) -> str:
        """A report of the failures among `total` runs."""
        lean = np.asarray(self.lean) / self.runs
        worst = int(np.argmax(np.abs(lean)))
        side = "high" if lean[worst] > 0 else "low"
        where = f", mostly at {side} values of {names[worst]}" if abs(lean[worst]) > 0.1 else ""
        return f"{self.runs:,} of {total:,} runs failed{where}. {self.example}"


@dataclass(frozen=True)
class Experiment:
    """A model, and the ranges over which to run it.

    Attributes:
        centre: A typical value of each response.
        error: For each response, how much of its sd may be the solver's error or rounding.
    """

    responses: Responses
    ranges: Mapping[str, Prior]
    estimator: Estimator
    solver: Solver
    centre: Floats
    error: Floats

    @classmethod
    def prepare(
        cls,
        responses: Responses,
        ranges: Mapping[str, Prior],
        estimator: Estimator,
        rtol: float,
        blur: float,
    ) -> Experiment:
        """Learn from a few runs how large the responses are, and how tightly to solve them.

        `rtol` is tightened until the solver's error is at most `blur` times each response's sd.
        """
        zeros = np.zeros(len(responses.names) * len(responses.times))

        def with_tolerance(rtol: float) -> Experiment:
            solver = Solver(responses.model, responses.expressions, rtol=rtol)
            return cls(responses, ranges, estimator, solver, zeros, zeros)

        trial = with_tolerance(rtol)
        lattice = Lattice.build(PILOT_RUNS, np.ones(len(ranges)))
        values = trial._values(lattice.points(range(lattice.size), np.full(len(ranges), 0.1)))
        rough = trial._solve(values)[0]
        while True:
            rtol = max(rtol / TIGHTER, ROUNDING)
            tighter = with_tolerance(rtol)
            fine = tighter._solve(values)[0]
            good = np.isfinite(rough).all(axis=0) & np.isfinite(fine).all(axis=0)
            if not good.any():
                return trial
            with np.errstate(over="ignore", invalid="ignore"):
                error, sd = (rough - fine)[:, good].std(axis=1), fine[:, good].std(axis=1)
            rounding = ROUNDING * np.abs(fine[:, good]).max(axis=1)
            if rtol < TIGHTEST or (error <= np.maximum(blur * sd, rounding)).all():
                centre = fine[:, good].mean(axis=1)
                return replace(trial, centre=centre, error=np.maximum(error, rounding))
            trial, rough = tighter, fine

    def run(self, samples: int, seed: int, workers: Workers) -> tuple[Floats, Failures, int]:
        """The sums of each replicate, the failures, and the number of base samples drawn."""
        copies = REPLICATES * ceil(samples / (REPLICATES * LARGEST_LATTICE))
        lattice = Lattice.build(ceil(samples / copies), self._importance().repeat(2))
        shifts = np.random.default_rng(seed).random((copies, 2 * len(self.ranges)))
        pieces = _cut(range(lattice.size), max(JOB_SAMPLES, samples // USUAL_JOBS))
        plan = [(copy, rows) for copy in range(copies) for rows in pieces]
        jobs = ((lattice, shifts[copy], rows) for copy, rows in plan)
        replicates: list[Floats | float] = [0.0] * REPLICATES
        failures = Failures()
        with progress("Sobol analysis", copies * lattice.size) as advance:
            outcomes = spread(self.tally, jobs, workers)
            for (sums, failed), (copy, rows) in zip(outcomes, plan, strict=True):
                replicates[copy % REPLICATES] += sums
                failures += failed
                advance(len(rows))
        return np.array(replicates), failures, copies * lattice.size

    def tally(self, job: tuple[Lattice, Floats, range]) -> tuple[Floats | float, Failures]:
        """The sums and the failures of some rows of one copy of the lattice."""
        lattice, shift, rows = job
        count = len(self.ranges)
        width = (count + 2) * (count + len(self.centre))
        sums: Floats | float = 0.0
        failures = Failures()
        for block in _cut(rows, max(CHUNK_NUMBERS // count, 1)):
            units = lattice.points(block, shift).reshape(count, 2, -1)
            values = self._values(units)
            for chunk in _cut(range(len(block)), max(CHUNK_NUMBERS // width, 8)):
                checkpoint()
                part = np.s_[:, :, chunk.start : chunk.stop]
                runs, bad, example = self._solve(_mix(values[part]))
                runs = runs.reshape(len(runs), count + 2, -1).transpose(1, 0, 2)
                if example:
                    lean = (_mix(units[part])[:, bad] - 0.5).sum(axis=1)
                    failures += Failures(int(bad.sum()), example, lean)
                    runs = runs[:, :, ~bad.reshape(count + 2, -1).any(axis=0)]
                if self.estimator.centred:
                    runs = runs - self.centre[:, None]
                with np.errstate(over="ignore", invalid="ignore"):
                    sums += self.estimator.sums(runs)
        return sums, failures

    def _importance(self) -> Floats:
        """A rough guess at each parameter's largest total index, to fit the lattice to."""
        rough = replace(self, estimator=ESTIMATORS["jansen"])
        lattice = Lattice.build(PILOT_RUNS, np.ones(2 * len(self.ranges)))
        sums, _ = rough.tally((lattice, np.full(2 * len(self.ranges), 0.1), range(lattice.size)))
        with np.errstate(all="ignore"):
            variance, (_, total) = rough.estimator.parts(np.asarray(sums))
            largest: Floats = np.nan_to_num(total / variance).max(axis=1)
        return largest.clip(LEAST_IMPORTANCE, 1)

    def _values(self, units: Floats) -> Floats:
        pairs = zip(self.ranges.values(), units, strict=True)
        return np.array([prior.quantile(unit) for prior, unit in pairs])

    def _solve(self, values: Floats) -> tuple[Floats, Booleans, str]:
        """The responses as (response, run), which runs lack one, and why the first does."""
        parameters = dict(zip(self.ranges, values, strict=True))
        solution = self.solver.solve(self.responses.times, parameters, workers=1)
        runs = solution.values.transpose(0, 2, 1).reshape(len(self.centre), -1)
        bad: Booleans = np.asarray(~np.isfinite(runs).all(axis=0))
        if not bad.any():
            return runs, bad, ""
        first = int(np.argmax(bad))
        if solution.failed[first]:
            return runs, bad, f"The first: {solution.explain(first)}"
        response = self.responses.describe(int(np.argmin(np.isfinite(runs[:, first]))))
        return runs, bad, f"In the first, {response} is not a finite number."


def require_enough(replicates: Floats, report: str) -> None:
    """Refuse sums from which no share of variance can be had."""
    if (replicates[:, 0, 0] < 2).any():
        raise AnalysisError(f"{report} Too few samples are left; narrow the ranges.")
    if not np.isfinite(replicates).all():
        raise AnalysisError("The outputs grow too large to have a variance; narrow the ranges.")


def _mix(pairs: Floats) -> Floats:
    """From (parameter, base or other, sample), the values of every run as (parameter, run)."""
    count = len(pairs)
    runs = np.repeat(pairs[:, :1], count + 2, axis=1)
    runs[:, 1] = runs[range(count), range(2, count + 2)] = pairs[:, 1]
    return runs.reshape(count, -1)


def _cut(rows: range, most: int) -> list[range]:
    """Nearly equal pieces of at most `most` rows."""
    size = ceil(len(rows) / ceil(len(rows) / most))
    return [rows[start : start + size] for start in range(0, len(rows), size)]
