"""The verdict on a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.names import listed
from hortega.inference.verdict.causes import held_back, likely_cause
from hortega.inference.verdict.checks import Check, checks_of, residuals_of
from hortega.inference.verdict.explained import Explained, explained
from hortega.likelihood.problem import Problem
from hortega.model.printer import name_text

DRAWS = 250
LEAST_GAIN = 1.0  # in log-likelihood over a flat line, for some variable
MOST_FAULTS = 3
OF_NOISE = ("spread", "calm", "outlier", "level")


@dataclass(frozen=True)
class Judgement:
    """Whether a fit can be relied on, and in words why.

    Attributes:
        ok: Whether it converged and describes the data.
        usable: Whether it converged and explains something, although perhaps with a misfit.
    """

    ok: bool
    usable: bool
    text: str


def judge(problem: Problem, values: Floats, rng: np.random.Generator) -> Judgement:
    """The verdict on draws (sample, parameter) of chains that have converged."""
    predicted, centre = problem.predict(values), np.median(values, axis=0)
    shares = explained(problem, predicted)
    if shares and max(one.gain for one in shares.values()) < LEAST_GAIN:
        advice = likely_cause(problem, centre) or (
            "Either the data show no change beyond their noise, or the equations cannot take "
            "their shape. Plot the forecast to see which."
        )
        text = f"EXPLAINS NOTHING: the curve is no nearer the data than a flat line is. {advice}"
        return Judgement(False, False, text)
    residuals = residuals_of(problem, values, rng)
    checks = checks_of(problem.data.runs, residuals, np.median(predicted, axis=0), rng)
    failed = sorted((check for check in checks if not check.passed), key=lambda check: check.p)
    meaning = "the curve misses the data for long stretches"
    failed += [Check(name, "shape", 0.0, False, meaning) for name, x in shares.items() if x.wanders]
    if failed:
        distinct = dict.fromkeys(f"for {x.variable}, {x.meaning}" for x in failed)
        faults = "; ".join(list(distinct)[:MOST_FAULTS])
        # Under noise that is fixed too low, the slightest change gains a lot.
        excess = float((residuals**2 - 1).sum(axis=1).mean()) / 2
        advice = likely_cause(problem, centre, excess / 2) or _advice(problem, failed)
        text = f"POOR FIT, so its intervals may be too narrow: {faults}. {advice}"
        return Judgement(False, True, text)
    if cause := held_back(problem, centre):
        return Judgement(False, True, f"POOR FIT: a prior and the data disagree. {cause}")
    return Judgement(True, True, f"Converged, and describes the data: {_praise(shares, checks)}.")


def _praise(shares: Mapping[str, Explained], checks: Sequence[Check]) -> str:
    parts = [
        f"{min(one.share, 0.99):.0%} of the variation in {name}"
        for name, one in shares.items()
        if one.gain > LEAST_GAIN
    ]
    curve = f"the curves explain {listed(parts, most=4)}, and " if parts else ""
    return f"{curve}none of {len(checks)} checks finds a misfit"


def _advice(problem: Problem, failed: Sequence[Check]) -> str:
    """For a misfit that no one value is to blame for."""
    model, labels = problem.original, problem.data.runs.labels
    kinds = {check.check: name_text(check.variable) for check in reversed(failed)}
    shaped = kinds.get("shape") or kinds.get("bend")
    is_written = failed[0].variable in model.observations
    if label := next((kind for kind in kinds if kind in labels), None):
        return f"Let more differ between them, with lines such as: k varies by {name_text(label)}"
    if is_written and not shaped:
        name = name_text(failed[0].variable)
        return f"Remove the line 'observe {name} ~ ...', so that the noise is found from the data."
    if kinds.keys() <= set(OF_NOISE):
        return "Look for wrong values in the plot of `check`, or write an observe line."
    name = shaped or name_text(failed[0].variable)
    return f"The equations behind {name} probably lack a process. `check` plots where they miss."
