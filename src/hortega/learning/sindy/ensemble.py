"""Ensemble SINDy: how far the chosen terms depend on the library, or on the rows of the data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans, Floats, Integers, as_count, choose_seed
from hortega.core.errors import InputError, require_known
from hortega.core.progress import progress
from hortega.core.results import Result
from hortega.core.workers import Workers, spread
from hortega.data.observations import Observations
from hortega.learning.assembly import equation_lines
from hortega.learning.sindy.equations import Equations, concluded, regress
from hortega.learning.sindy.regression import Regression
from hortega.model.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("bagging", "library")
MOST_CELLS = 200_000_000
JOB_CELLS = 2_000_000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Ensemble(Result):
    """Many sparse regressions, grouped into distinct models by the terms that they kept.

    Attributes:
        consensus: The terms kept by most members that were offered them, fitted to all the data.
            Members that were denied a term which the whole library needs are not counted.
        coefficients: Every member's, (member, equation, term).
        offered: Which terms each member could choose from, (member, term).
        groups: The distinct model of each member, numbered from 0 for the most frequent.
    """

    consensus: Equations
    coefficients: Floats
    offered: Booleans
    groups: Integers

    @property
    def model(self) -> Model:
        """The consensus, as an ordinary model."""
        return self.consensus.model

    @property
    def data(self) -> Observations:
        """The values that were regressed."""
        return self.consensus.data

    @property
    def frequencies(self) -> Floats:
        """The share of the members that found each distinct model, largest first."""
        return np.bincount(self.groups) / len(self.groups)

    @cached_property
    def distinct(self) -> Sequence[Equations]:
        """Each distinct model, most frequent first, with the median coefficients of its members."""
        ordered = self.coefficients[np.argsort(self.groups, kind="stable")]
        groups = np.split(ordered, np.cumsum(np.bincount(self.groups))[:-1])
        return [replace(self.consensus, coefficients=np.median(g, axis=0)) for g in groups]

    @property
    def models(self) -> Sequence[Model]:
        """The distinct models as ordinary ones, most frequent first."""
        return [equations.model for equations in self.distinct]

    @property
    def inclusion(self) -> pd.DataFrame:
        """For each equation and term, the share of members that kept it, and their coefficients.

        `share` is of all members, and `share_if_offered` of those whose library had the term.
        """
        library, kept = self.consensus.library, (self.coefficients != 0).sum(axis=0)
        mean = self.coefficients.sum(axis=0) / np.where(kept, kept, np.nan)
        squares = ((self.coefficients - mean) ** 2 * (self.coefficients != 0)).sum(axis=0)
        columns = {
            "share": kept / len(self.groups),
            "share_if_offered": kept / np.maximum(self.offered.sum(axis=0), 1),
            "mean": mean,
            "sd": np.sqrt(squares / np.maximum(kept, 1)),
        }
        index = pd.MultiIndex.from_product(
            [library.variables, library.names], names=["equation", "term"]
        )
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    @property
    def headline(self) -> str:
        count = len(self.frequencies)
        return (
            f"{len(self.groups):,} members ({self.settings['method']}) found {count:,} distinct "
            f"model{'s' * (count > 1)}. The terms that most of them kept give:\n"
            + self.consensus.headline
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """The distinct models, most frequent first."""
        library, discrete = self.consensus.library, self.consensus.discrete
        columns = {
            "members": np.bincount(self.groups),
            "frequency": self.frequencies,
            "terms": [np.count_nonzero(found.coefficients) for found in self.distinct],
            "equations": [
                "; ".join(equation_lines(library, found.coefficients, discrete=discrete, digits=4))
                for found in self.distinct
            ],
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, len(self.distinct) + 1, name="model"))

    def plot(self) -> Figure:
        """Each term's share of the members, in each equation."""
        from hortega.figures.charts import draw_heat_map

        library = self.consensus.library
        return draw_heat_map(
            (self.coefficients != 0).mean(axis=0).T,
            library.names,
            library.variables,
            label="share of members that kept the term",
            xlabel="equation",
            limits=(0, 1),
        )


def ensemble_sindy(
    data: Any,
    degree: int | None = 2,
    *,
    method: str = "bagging",
    members: int = 1000,
    subset: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
    threshold: float | None = None,
    derivative: str | None = None,
    polynomial_degree: int | Mapping[str, int] | None = None,
    functions: Iterable[str] = (),
    terms: Iterable[str] = (),
    constant: bool = True,
    discrete: bool = False,
    runs: str | Sequence[str] | None = None,
    omit_times: Sequence[float] | float = (),
    times: Any = None,
    names: Sequence[str] | None = None,
) -> Ensemble:
    """Repeat `sindy` many times, and count what it finds (Fasel, Kutz, Brunton and Brunton 2022).

    Args:
        data: As for `sindy`. So are `degree` and the options from `threshold` on.
        method: "bagging" resamples the rows for each member, and "library" offers each member a
            random subset of the terms. A subset that is drawn again is not fitted again.
        members: The size of the ensemble.
        subset: By library, how many terms a member is offered. The default is all but one.
    """
    require_known(method, METHODS, "ensemble method")
    if subset is not None and method != "library":
        raise InputError("subset= goes with method='library'.")
    whole = regress(
        data,
        times,
        names,
        degree=degree,
        threshold=threshold,
        derivative=derivative,
        polynomial_degree=polynomial_degree,
        functions=functions,
        terms=terms,
        constant=constant,
        discrete=discrete,
        runs=runs,
        omit_times=omit_times,
    )
    return _ensemble(whole, method, members, subset, choose_seed(seed), workers)


def _ensemble(
    whole: Equations, method: str, members: int, subset: int | None, seed: int, workers: Workers
) -> Ensemble:
    regression, (equations, terms) = whole.regression, whole.coefficients.shape
    members = as_count(members, "members", most=most_members(equations, terms))
    size = max(1, JOB_CELLS // (len(regression.columns) + 2 * (equations + 2) * terms**2))
    if method == "library":
        subset = as_count(max(1, terms - 1) if subset is None else subset, "subset", most=terms)
        ranks = np.random.default_rng(seed).random((members, terms)).argsort(axis=1)
        offered = ranks < subset
        first, which = _distinct_rows(offered)
        jobs = [offered[first[start : start + size]] for start in range(0, len(first), size)]
        coefficients = _gather(regression.fit_subsets, jobs, workers)[which]
    else:
        offered = np.ones((members, terms), dtype=bool)
        seeded = [(seed, start, min(size, members - start)) for start in range(0, members, size)]
        coefficients = _gather(partial(_bag, regression), seeded, workers)
    kept = coefficients != 0
    # A member that was denied a needed term makes do with others, and is no witness to their worth.
    voters = (~offered @ (whole.coefficients != 0).T) == 0
    voters = (voters | ~voters.any(axis=0))[:, :, None]
    agreed = 2 * (kept & voters).sum(axis=0) > (offered[:, None] & voters).sum(axis=0)
    settings = {**whole.settings, "method": method, "members": members, "subset": subset}
    consensus = replace(
        concluded(whole, regression.refit(agreed)),
        method="ensemble_sindy",
        settings=settings,
        seed=seed,
    )
    _, groups = _distinct_rows(kept.reshape(members, -1))
    rank = np.argsort(-np.bincount(groups), kind="stable").argsort()
    return Ensemble(
        consensus=consensus,
        coefficients=coefficients,
        offered=offered,
        groups=rank[groups],
        seed=seed,
        settings=settings,
        warnings=consensus.warnings,
    )


def most_members(equations: int, terms: int) -> int:
    """How many sets of coefficients may be held at once."""
    return MOST_CELLS // (equations * terms + 100)


def _bag(regression: Regression, job: tuple[int, int, int]) -> Floats:
    seed, start, members = job
    rows = len(regression.columns)
    picks = np.random.default_rng([seed, start]).integers(rows, size=(members, rows))
    picks += rows * np.arange(members)[:, None]
    counts = np.bincount(picks.ravel(), minlength=picks.size).reshape(members, rows)
    if rows > np.iinfo(np.uint8).max:
        # With so many rows, no resample is ever drawn twice.
        return regression.fit_resamples(counts)
    first, which = _distinct_rows(counts)
    return regression.fit_resamples(counts[first])[which]


def _gather(work: Any, jobs: Sequence[Any], workers: Workers) -> Floats:
    parts = []
    with progress("Fitting the ensemble", len(jobs)) as advance:
        for part in spread(work, jobs, workers if len(jobs) > 1 else 1):
            parts.append(part)
            advance(1)
    return np.concatenate(parts)


def _distinct_rows(rows: Booleans | Integers) -> tuple[Integers, Integers]:
    """Where each distinct row of small counts first appears, and which of them each row is."""
    keys = np.ascontiguousarray(rows, dtype=np.uint8).view(f"V{rows.shape[1]}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first, which
