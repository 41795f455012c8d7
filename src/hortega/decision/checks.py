"""Posterior predictive checks: could the fitted model have produced these data?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans, as_count, choose_seed
from hortega.core.errors import InputError, warn
from hortega.core.results import Result
from hortega.decision.folds import censored
from hortega.inference.fit import Fit
from hortega.inference.verdict.checks import checks_of, residuals_of
from hortega.prediction.summaries import quantiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CELLS = 2**23


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Checks(Result):
    """How the data compare with replicates of them. Make one with `check`.

    Attributes:
        pointwise: The rows with the median and 95% interval of their replicates, and their mean
            `residual` on the scale of a standard normal.
        limits: Which of those rows are censored.
    """

    findings: pd.DataFrame
    pointwise: pd.DataFrame
    limits: Booleans

    @property
    def table(self) -> pd.DataFrame:
        """By variable and check: `p`, the share of replicates as extreme as the data, and more."""
        return self.findings

    @property
    def passed(self) -> bool:
        """Whether no check failed."""
        return bool(self.table["passed"].all())

    @property
    def headline(self) -> str:
        """The coverage, and what the failed checks mean."""
        rows = self.pointwise[~self.limits]
        inside = rows["value"].between(rows["lower"], rows["upper"]).sum()
        text = (
            f"{inside:,} of {len(rows):,} values lie inside the 95% interval of their replicates."
        )
        failed = self.table[~self.table["passed"]].reset_index()
        faults = [f"{row['variable']}: {row['meaning']}." for _, row in failed.head(8).iterrows()]
        return " ".join([text, *(faults or [f"None of {len(self.table)} checks finds a misfit."])])

    def plot(self) -> Figure:
        """Each variable's residuals over time. About 95% should lie between the lines."""
        from hortega.figures.panels import Panel, Rule, draw_panels, grouped_points

        table = self.pointwise
        label = next((x for x in ("study", "condition") if x in table), None)
        order = list(table[label].unique()) if label else None
        panels = [
            Panel(
                [
                    *grouped_points(
                        rows["time"], rows["residual"], rows[label] if label else None, order=order
                    ),
                    *(Rule(y=y) for y in (-1.96, 0, 1.96)),
                ],
                title=str(variable),
                xlabel="time",
                ylabel="residual, in sds",
            )
            for variable, rows in table.groupby("variable", sort=False)
        ]
        return draw_panels(panels, title="Residuals of the fit")


def check(fit: Fit, *, draws: int = 2000, seed: int | None = None) -> Checks:
    """Compare the data with what the fitted model would have produced (Gelman et al. 1996).

    Each check fails at a p below 5% divided by the number of checks.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"check needs a fit from calibrate, not {type(fit).__name__}.")
    seed, table = choose_seed(seed), fit.data.table
    draws = min(as_count(draws, "draws", least=100), max(200, CELLS // len(table)))
    rng, values = np.random.default_rng(seed), fit.sample(draws)
    residuals = residuals_of(fit.problem, values, rng)
    lower, median, upper = quantiles(fit.problem.replicate(values, rng), [0.025, 0.5, 0.975])
    findings = pd.DataFrame(checks_of(fit.data.runs, residuals, median, rng))
    notes = [] if fit.converged else ["The fit has not converged, so these checks mean little."]
    return Checks(
        findings=findings.set_index(["variable", "check"]),
        pointwise=table.assign(median=median, lower=lower, upper=upper, residual=residuals.mean(0)),
        limits=censored(fit.data),
        seed=seed,
        settings={"draws": draws},
        warnings=warn(*notes),
    )
