"""The one line of a model whose change would do most for a poor fit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.arrays import Floats, rounded
from hortega.core.names import unused_name
from hortega.inference.pilot.rough import RoughFit, is_decisive
from hortega.likelihood.assumptions.groups import MOST_VARYING, varying_parameters
from hortega.likelihood.assumptions.guesses import Guess, fixed_values, guess_lines
from hortega.likelihood.problem import Problem
from hortega.model.printer import name_text
from hortega.model.priors import Prior

MOST_SUSPECTS, MOST_STATES, MOST_LEVELS = 24, 30, 12
EDGE = 0.05  # of a prior's probability, beyond which a posterior may be held back by it
FAR_TAIL = 0.002


class Cause(NamedTuple):
    """The gain in log-likelihood that a change would bring, and the change in words."""

    gain: float
    advice: str


def held_back(problem: Problem, values: Floats) -> str | None:
    """If one of the user's priors keeps the posterior from a far better fit, which."""
    space = problem.space
    shares = {column: space.priors[column].cdf(values[column]) for column in _written(problem)}
    suspects = [column for column, share in shares.items() if not EDGE < share < 1 - EDGE]
    return Inquiry(problem, values).best(suspects, wide=False) if suspects else None


def likely_cause(problem: Problem, values: Floats, least: float = 0.0) -> str | None:
    """Any prior, fixed value or missing difference that is to blame by itself.

    Args:
        least: The gain in log-likelihood below which a change would leave most of the misfit.
    """
    return Inquiry(problem, values).best(_written(problem), wide=True, least=least)


def _written(problem: Problem) -> list[int]:
    """The columns that shape the curves, under priors that the user wrote."""
    space, model = problem.space, problem.original
    written = {*model.priors, *(name for part in model.conditions.values() for name in part.priors)}
    return [
        i for i, (name, _) in enumerate(space.owners) if name in written and not space.of_noise[i]
    ]


class Inquiry:
    """Changes to a model, each tried by a rough fit of the typical curve from some values."""

    def __init__(self, problem: Problem, values: Floats) -> None:
        self._sampled = problem.space.levels
        summit = dict(zip(problem.space.names[: problem.space.shared], values, strict=False))
        self.problem, self._rng = replace(problem.pooled(), summit=summit), np.random.default_rng(0)

    def best(self, columns: Sequence[int], *, wide: bool, least: float = 0.0) -> str | None:
        """The best change to the priors of some columns or, if `wide`, to anything else too."""
        problem = self.problem
        if problem.as_given or len(problem.model.states) > MOST_STATES:
            return None
        causes = [*map(self._loosened, columns[:MOST_SUSPECTS])]
        causes += [*self._freed(), *self._parted()] if wide else []
        gain, advice = max(causes, default=Cause(-math.inf, ""))
        gain -= RoughFit(problem, []).summit_height()
        return advice if gain > least and is_decisive(gain, problem) else None

    def _loosened(self, column: int) -> Cause:
        space = self.problem.space
        fit, value = self._tried(self.problem, [column], False)
        name, prior = space.names[column], space.priors[column]
        if FAR_TAIL < prior.cdf(value) < 1 - FAR_TAIL:
            advice = (
                f"A far better fit was missed. Write the line '{name} = {value:g}', and fit again."
            )
        else:
            sign = ", which is of the other sign" * bool(value * self.problem.start[column] < 0)
            advice = f"The data need {name} near {value:g}{sign}. Widen its prior, {prior}."
        return Cause(fit, advice)

    def _freed(self) -> Iterator[Cause]:
        fixed = fixed_values(self.problem.model, self.problem.original, zeros=True)[:MOST_SUSPECTS]
        if not fixed:
            return
        freed = self._with("\n".join(guess_lines(fixed, {})))
        columns: Mapping[Guess, list[int]] = {
            guess: [
                i for i, x in enumerate(freed.space.owners) if x[0] == guess.parameter(freed.model)
            ]
            for guess in fixed
        }
        for guess, own in columns.items():
            held = [i for other, theirs in columns.items() if other != guess for i in theirs]
            fit, value = self._tried(freed, own, np.isin(np.arange(len(freed.space)), held))
            sign = ", which is of the other sign" * (value * guess.value < 0)
            yield Cause(
                fit,
                f"The data need {guess.subject} near {value:g}{sign}, but it is fixed at "
                f"{guess.value:g}. Estimate it, {self._estimating(guess, value)}",
            )

    def _estimating(self, guess: Guess, value: float) -> str:
        original = self.problem.original
        if original.priors or not guess.is_start:
            family = ("lognormal", (value, 1)) if value > 0 else ("normal", (value, -value or 1))
            return f"with the line: {guess.subject} ~ {Prior(*family)}"
        # A first prior would fix all the other guesses.
        taken = {*original.states, *original.expressions, *original.parameters}
        name = name_text(unused_name(f"{guess.name}_0", taken))
        return f"by writing in its place: {guess.subject} = {name}; {name} = {value:g}"

    def _parted(self) -> Iterator[Cause]:
        model, runs = self.problem.model, self.problem.data.runs
        for label in ("condition", *runs.labels):
            if not 1 < (count := len(runs.factor(label).levels)) <= MOST_LEVELS:
                continue
            if label in self._sampled:
                continue
            for name in varying_parameters(model)[:MOST_VARYING]:
                line = f"{name_text(name)} differs by {name_text(label)}"
                # Each further value gains about a half by chance.
                fit = RoughFit(self._with(line), []).summit_height() - count
                yield Cause(
                    fit,
                    f"The curves differ more by {label} than is allowed. Try the line: {line}",
                )

    def _with(self, lines: str) -> Problem:
        return self.problem.with_model(self.problem.model.with_lines(lines))

    def _tried(self, problem: Problem, columns: list[int], held: ArrayLike) -> tuple[float, float]:
        """The best log-likelihood when some columns may take any value, and that value."""
        rough = RoughFit(problem, [np.array(columns)], held)
        best = rough.search(rough.start, self._rng).best()
        best = best.best(rough.reversed(best, np.array(columns)))
        fit = np.nan_to_num(problem.log_likelihood(best.values)[0], neginf=-1e300)
        return float(fit), rounded(best.values[0, columns[0]], 2)
