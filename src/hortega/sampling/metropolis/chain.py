"""One random-walk Metropolis chain, advanced many steps for each call of the batch likelihood."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.core.workers import checkpoint
from hortega.sampling.density import LogDensity
from hortega.sampling.metropolis.guide import Guide, fit_guide, second_chance

# The second proposal of delayed rejection, relative to the first, as in Laine's MCMC toolbox.
SECOND_SCALE = 0.2
# What a call of the likelihood costs, counted in solves of a small model.
CALL_COST = 300
LANES = 16
WIDEST = 4096
REMEMBERED = 20_000
FIRST_PATIENCE = 20


@dataclass
class Chain:
    """The state of a chain in free space. It goes exactly where a step-by-step loop would.

    Attributes:
        stages: 1 for plain Metropolis, and 2 for delayed rejection.
        factor: A square root of the covariance of the proposal.
    """

    target: LogDensity
    rng: np.random.Generator
    stages: int
    point: Floats
    density: float
    factor: Floats
    steps: int = 0
    accepted: int = 0
    solves: int = 0
    failures: int = 0
    _guide: Guide | None = None
    _calls: int = 0
    _patience: float = FIRST_PATIENCE
    _seen: deque[tuple[Floats, Floats, Floats]] = field(default_factory=deque)
    _remembered: int = 0
    _stride: float = 8.0
    _lead: int = 0

    def advance(self, steps: int) -> Floats:
        """Take so many steps, and give the point after each."""
        jumps, bars = self.randomness(steps)
        choices = np.concatenate([np.zeros_like(jumps[:, :1]), jumps], axis=1)
        path, done = np.empty((steps, len(self.point))), 0
        while done < steps:
            checkpoint()
            window = slice(done, done + self._width())
            if self._guide:
                guess = self._guide.moves(self.point, jumps[window], bars[window])
            else:
                guess = np.zeros(len(bars[window]), dtype=np.int64)
            done += self._follow(guess, choices[window], bars[window], path[window])
            self._learn()
        self.steps += steps
        return path

    def randomness(self, steps: int) -> tuple[Floats, Floats]:
        """The jumps (step, stage, parameter), and the bars (step, stage) that they must clear."""
        normals = self.rng.standard_normal((steps, self.stages, len(self.point)))
        bars = -self.rng.standard_exponential((steps, self.stages))
        if self.stages == 2:
            normals[:, 1] *= SECOND_SCALE
            first, back = normals[:, 0], normals[:, 0] - normals[:, 1]
            bars[:, 1] = np.exp(bars[:, 1] + 0.5 * (back**2 - first**2).sum(axis=1))
        return (normals.reshape(-1, len(self.point)) @ self.factor.T).reshape(normals.shape), bars

    def evaluate(self, points: Floats) -> Floats:
        """The log posterior of free points."""
        values, log_prior = self.target.unpack(points.T)
        log_likelihood, failed = self.target.log_likelihood(values)
        self.solves += len(points)
        self.failures += int(np.count_nonzero(failed))
        return log_prior + log_likelihood

    def _follow(self, guess: Integers, choices: Floats, bars: Floats, path: Floats) -> int:
        """Evaluate the guessed path, and follow it up to and including its first wrong guess."""
        count, size = len(guess), len(self.point)
        order = np.arange(count)
        before = np.empty((count, size))
        before[0], before[1:] = self.point, choices[order[:-1], guess[:-1]]
        np.cumsum(before, axis=0, out=before)
        options = before[:, None] + choices
        proposals = options[:, 1:].reshape(-1, size)
        found = self.evaluate(proposals)
        # Entry 0 is the density now; that of stage s at step i is entry i * stages + s.
        densities = np.concatenate([[self.density], found])
        latest = np.maximum.accumulate((order * self.stages + guess) * (guess > 0))
        here = densities[np.concatenate([[0], latest[:-1]])]
        first = found[:: self.stages]
        with np.errstate(all="ignore"):
            moves = (first - here > bars[:, 0]).astype(np.int64)
            if self.stages == 2:
                moves[
                    second_chance(here, first, found[1::2], bars[:, 1], np.exp) & (moves == 0)
                ] = 2
        wrong = moves != guess
        last = int(wrong.argmax()) if wrong.any() else count - 1
        path[:last], path[last] = before[1 : last + 1], options[last, moves[last]]
        self.point = path[last].copy()
        self._remember(proposals, found, before[: last + 1])
        self.density = densities[last * self.stages + moves[last]] if moves[last] else here[last]
        self.accepted += int(np.count_nonzero(moves[: last + 1]))
        self._lead += last + 1
        if wrong[last]:
            self._stride, self._lead = 0.9 * self._stride + 0.1 * self._lead, 0
        return last + 1

    def _width(self) -> int:
        """The window that costs least per step, if wrong guesses come at random."""
        stride = max(self._stride, self._lead / 2)
        ratio = CALL_COST / (max(1, self.target.solves) * self.stages * stride)
        width = stride * math.log1p(ratio + math.sqrt(2 * ratio))
        return min(WIDEST, math.ceil(width * self.stages / LANES) * LANES) // self.stages

    def _remember(self, points: Floats, densities: Floats, path: Floats) -> None:
        self._seen.append((points, densities, path))
        self._remembered += len(points)
        while self._remembered > REMEMBERED:
            self._remembered -= len(self._seen.popleft()[0])

    def _learn(self) -> None:
        """Fit the guide again after ever more calls, so that a hopeless one costs little."""
        self._calls += 1
        # Where the guesses are nearly always right, there is nothing to gain.
        if self._calls >= self._patience and max(self._stride, self._lead) < CALL_COST:
            self._calls, self._patience = 0, 1.3 * self._patience
            if self._guide and self._remembered < REMEMBERED // 2:
                # A young chain has tried few points, and one large batch of others is cheap.
                points = self._guide.scatter(REMEMBERED // 5, np.random.default_rng(self.solves))
                self._remember(points, self.evaluate(points), points[:0])
            self._guide = fit_guide(*self._history())

    def _history(self) -> list[Floats]:
        return [np.concatenate(part) for part in zip(*self._seen, strict=True)]
