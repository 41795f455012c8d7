"""The best fit, and how far it can be trusted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hortega.core.arrays import Booleans, Floats, choose_seed
from hortega.core.errors import require_known, warn
from hortega.core.results import Result
from hortega.core.workers import Workers
from hortega.inference.multistart import AGREEMENT, PATIENCE, doubts, search, surface_of
from hortega.inference.pilot.piloting import piloted
from hortega.inference.surface import Surface
from hortega.likelihood.problem import Problem
from hortega.model.model import Condition, Model

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

OBJECTIVES = ("likelihood", "posterior")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Optimum(Result):
    """The best fit that was found. Make one with `optimise`.

    Attributes:
        values: The estimate of every parameter, and each group's most likely value.
        log_likelihood: The log-likelihood there, with random effects integrated out.
        scores: What each start reached of the objective, best first.
        finished: Whether each of those came to rest.
        ends: Where each of those ended, (start, parameter).
        bounded: "lower", "upper" or "either", for each that fits as well at an end of its range.
    """

    problem: Problem
    values: Mapping[str, float]
    log_likelihood: float
    scores: Floats
    finished: Booleans
    ends: Floats
    bounded: Mapping[str, str]

    @property
    def agreeing(self) -> int:
        """How many starts came within 0.01 of the best."""
        return int(np.sum(self.scores >= self.scores[0] - AGREEMENT))

    @property
    def converged(self) -> bool:
        """Whether the best start came to rest, and another one confirms it."""
        return bool(self.finished[: self.agreeing].any()) and self.agreeing > 1

    @cached_property
    def model(self) -> Model:
        """The model with the estimates as its nominal values, apart from those by other labels."""
        model, space = self.problem.model, self.problem.space
        conditions = dict(model.conditions)
        for key, (name, label) in zip(space.names, space.owners, strict=False):
            if label is not None and name not in dict(model.strata):
                old = conditions.get(label, Condition())
                conditions[label] = replace(
                    old, parameters={**old.parameters, name: self.values[key]}
                )
        shared = {name: x for name, x in self.values.items() if name in model.parameters}
        return replace(model.with_values(shared), conditions=conditions)

    @property
    def headline(self) -> str:
        """The log-likelihood reached, how many starts agree, and what was assumed."""
        what = "likelihood" if self.settings["objective"] == "likelihood" else "a posteriori"
        text = (
            f"Maximum {what}: log-likelihood {self.log_likelihood:.4f}, "
            f"reached by {self.agreeing:,} of {len(self.scores):,} starts."
        )
        assumed = ["Assumed:", *(f"    {line}" for line in self.problem.assumed)]
        return "\n".join([text, *(assumed if self.problem.assumed else ())])

    @cached_property
    def table(self) -> pd.DataFrame:
        """By parameter: the estimate, its range over the starts that agree, and any bound."""
        import pandas as pd

        names = self.problem.space.names[: self.problem.space.shared]
        best = self.ends[: self.agreeing, : len(names)]
        columns = {"estimate": best[0], "least": best.min(axis=0), "greatest": best.max(axis=0)}
        bounds = [self.bounded.get(name, "") for name in names]
        return pd.DataFrame({**columns, "at_bound": bounds}, pd.Index(names, name="parameter"))

    def plot(self) -> Figure:
        """How far each start ended below the best. A long first step is a trustworthy optimum."""
        from hortega.figures.panels import Panel, Points, Rule, draw_panels

        gaps = np.maximum(self.scores[0] - self.scores, AGREEMENT / 10)
        ranks = np.arange(1, len(gaps) + 1)
        kinds = {"came to rest": self.finished, "still moving": ~self.finished & np.isfinite(gaps)}
        points = [
            Points(ranks[rows], gaps[rows], label, colour=index, marker=index)
            for index, (label, rows) in enumerate(kinds.items())
            if rows.any()
        ]
        panel = Panel(
            [*points, Rule(y=AGREEMENT, label="limit of agreement")],
            xlabel="starts, best first",
            ylabel=f"log {self.settings['objective']} below the best",
            log_y=True,
        )
        return draw_panels([panel], title=f"{self.agreeing} of {len(gaps)} starts agree")


def optimise(
    model: Any,
    data: Any = None,
    *,
    objective: str = "likelihood",
    starts: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
) -> Optimum:
    """Find the parameters that fit best, from the nominal values and from draws of the priors.

    Args:
        model: A model, or a PEtab problem in place of both model and data.
        objective: "likelihood", for which the priors give only bounds and starts, or "posterior".
        starts: How many searches to run. By default 32 if most of those agree, and otherwise
            from 128 to 512, until three do. With many groups it is 8 or 32.
    """
    require_known(objective, OBJECTIVES, "objective")
    seed, problem = choose_seed(seed), piloted(model, data)
    surface = surface_of(problem, priors=objective == "posterior")
    minima = search(surface, starts, seed, workers)
    best, names = minima.points[:1], problem.space.names
    ends = surface.to_values(minima.points)
    ends[:, : surface.shared] = ends[:, : surface.shared].clip(*surface.supports)
    priors = surface.log_priors(best)[0].sum() if surface.with_priors else 0.0
    notes = [*problem.notes, *doubts(minima)]
    # Starts that agree far more closely than they need to should be at one point.
    equal = minima.points[minima.costs <= minima.costs[0] + AGREEMENT / 100, : surface.shared]
    apart = (np.ptp(equal, axis=0) > 0.2) & ~surface.of_noise[: surface.shared]
    if apart.any():
        listed = ", ".join(names[index] for index in np.flatnonzero(apart))
        notes.append(f"Other values of {listed} fit as well as these. Use identify to see why.")
    bounded = _bounded(surface, best)
    for name, side in bounded.items():
        if side != "either" and not surface.of_noise[names.index(name)]:
            notes.append(f"{name} fits best at the {side} end of the range that its prior allows.")
    return Optimum(
        problem=problem,
        values=dict(zip(names, ends[0].tolist(), strict=True)),
        log_likelihood=float(-minima.costs[0] - priors),
        scores=-minima.costs,
        finished=minima.converged,
        ends=ends,
        bounded=bounded,
        seed=seed,
        settings={"objective": objective, "starts": len(ends)},
        warnings=warn(*notes),
    )


def _bounded(surface: Surface, best: Floats) -> dict[str, str]:
    found, shared = {}, np.arange(surface.shared)
    for side, ends in zip(("lower", "upper"), surface.bounds, strict=True):
        moved = np.repeat(best, surface.shared + 1, axis=0)
        moved[shared, shared] = ends[shared]
        costs = surface.solved(1e-8, PATIENCE).cost(moved)
        for index in np.flatnonzero(costs[:-1] <= costs[-1] + 1e-4):
            name = surface.space.names[index]
            found[name] = "either" if name in found else side
    return found
