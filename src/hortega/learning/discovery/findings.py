"""What a search for equations found, and how sure it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans, Floats
from hortega.core.results import Result
from hortega.data.observations import Observations
from hortega.data.ranges import ranges_of
from hortega.learning.discovery.averaging import Average
from hortega.model.model import Model
from hortega.prediction.draws import ModelDraws, ModelForecaster
from hortega.prediction.sources import Request

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DECISIVE = 0.8
MOST_LISTED = 20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Discovery(Result, ModelForecaster):
    """Equations found by `discover`. `forecast` takes it, and averages over its models.

    Attributes:
        data: The observations searched.
        fitted: How many different models were fitted to them.
    """

    data: Observations
    average: Average
    fitted: int
    search: Callable[..., Discovery]

    @cached_property
    def model(self) -> Model:
        """The most probable model, with its estimates as nominal values under wide priors."""
        selection = {"method": "discover", "settings": dict(self.settings)}
        return self.average.writer.model(self.average.candidates[0], "discovered", selection)

    @cached_property
    def models(self) -> tuple[Model, ...]:
        """The leading models, best first, as listed in `table`."""
        translate, selection = self.average.writer.model, self.model.selection
        rivals = enumerate(self.average.candidates[1:MOST_LISTED], 2)
        return self.model, *(translate(one, f"discovered {n}", selection) for n, one in rivals)

    @property
    def weights(self) -> Floats:
        """The probability of each of `models`. Any remainder belongs to models not listed."""
        return self.average.weights[:MOST_LISTED]

    @property
    def decisive(self) -> bool:
        """Whether one model holds at least 80% of the probability."""
        return bool(self.weights[0] >= DECISIVE)

    @property
    def dynamic(self) -> bool:
        """Whether the most probable model has any term beyond the known part."""
        return bool(self.average.candidates[0].flows)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By rank: each leading model's weight, number of coefficients and equations."""
        listed = self.average.candidates[:MOST_LISTED]
        columns = {
            "weight": self.weights,
            "terms": [len(one.flows) for one in listed],
            "equations": ["; ".join(self.average.writer.lines(one)) for one in listed],
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(1, len(listed) + 1, name="rank"))

    @cached_property
    def inclusion(self) -> pd.DataFrame:
        """For each equation and term: its probability, and its coefficient in the best model."""
        library = self.average.writer.fitter.dynamics.space.library
        columns = {
            "equation": np.repeat(library.variables, len(library)),
            "term": np.tile(library.names, len(library.variables)),
            "probability": self._probabilities.ravel(),
            "coefficient": self._coefficients[0].ravel(),
        }
        return pd.DataFrame(columns)

    @cached_property
    def nonlinear(self) -> float:
        """The probability that some equation has a term that is neither constant nor linear."""
        powers = self.average.writer.fitter.dynamics.space.library.powers
        bent: Booleans = np.array([own is None or sum(own) > 1 for own in powers])
        return min(
            float(self.average.weights @ self._coefficients[..., bent].any(axis=(1, 2))), 1.0
        )

    @cached_property
    def _coefficients(self) -> Floats:
        translate = self.average.writer.coefficients
        return np.array([translate(one.flows, one.values) for one in self.average.candidates])

    @cached_property
    def _probabilities(self) -> Floats:
        return np.tensordot(self.average.weights, self._coefficients != 0, 1).clip(0.0, 1.0)

    @property
    def headline(self) -> str:
        """The best equations, and whether the data single them out."""
        lines = self.average.writer.lines(self.average.candidates[0])
        return "\n".join([*lines, self.verdict])

    @property
    def verdict(self) -> str:
        """In plain words, how far the data decide between the models."""
        known = any(rate != 0 for rate in self.average.writer.fitter.dynamics.space.known)
        nothing = "The known part is enough. " if known else "No dynamics were found. "
        start, weight = "" if self.dynamic else nothing, self.weights[0]
        if self.decisive:
            return (
                f"{start}Among the terms offered, the data favour this model ({_percent(weight)})."
            )
        rivals = max(2, int(np.searchsorted(np.cumsum(self.average.weights), 0.9)) + 1)
        terms = self.inclusion.sort_values("probability", ascending=False, kind="stable")
        sentences = [
            f"{start}The data cannot tell {rivals} models apart: this one has {weight:.0%} of the "
            "probability."
        ]
        sure = terms["probability"] >= 0.9
        doubtful = ~sure & (terms["probability"] >= 0.1)
        for label, rows in (("Well supported", terms[sure]), ("In doubt", terms[doubtful])):
            named = [
                f"{term} in {name}' ({_percent(p)})" for name, term, p, _ in rows.to_numpy()[:8]
            ]
            sentences += [f"{label}: {', '.join(named)}{', ...' if len(rows) > 8 else '.'}"] * bool(
                named
            )
        return " ".join(sentences)

    def model_draws(self, request: Request) -> ModelDraws:
        """Draws for `forecast`, from each model in proportion to its weight."""
        return replace(self.average.model_draws(request), ranges=ranges_of(self.data.runs))

    def refit(self, data: Observations, seed: int) -> Discovery:
        """The same search on other data, as `compare` makes in each fold."""
        return self.search(data, seed=seed, **self.settings)

    def caveats(self, request: Request) -> list[str]:
        """Warnings for a forecast."""
        fitter = self.average.writer.fitter
        horizon = fitter.dynamics.scaled.clock(fitter.horizon or 1)
        if request.times[-1] <= horizon or np.isclose(request.times[-1], horizon, atol=0):
            return []
        return [
            f"The models were checked for blowing up only until time {horizon:g}. "
            "To forecast further, discover them with a later horizon."
        ]

    def plot(self) -> Figure:
        """The data with the best model's curves, and its nearest rivals' dashed."""
        from hortega.prediction.plotting import plot_models

        rivals = [m for m, w in zip(self.models[1:3], self.weights[1:], strict=False) if w > 0.1]
        return plot_models([self.model, *rivals], self.data, "Discovered equations")

    def plot_inclusion(self) -> Figure:
        """Each term's probability of belonging to each equation."""
        from hortega.figures.charts import draw_heat_map

        library = self.average.writer.fitter.dynamics.space.library
        likeliest = np.sort(np.argsort(-self._probabilities.max(axis=0), kind="stable")[:20])
        return draw_heat_map(
            self._probabilities[:, likeliest].round(2),
            [f"{name}'" for name in library.variables],
            [library.names[index] for index in likeliest],
            label="probability",
            xlabel="term",
            title="Which terms belong",
            limits=(0, 1),
        )


def _percent(probability: float) -> str:
    """A search cannot make anything certain."""
    return f"{probability:.0%}" if probability < 0.995 else "over 99%"
