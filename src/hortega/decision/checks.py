"""Posterior predictive checks: could the fitted model have produced these data?"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans, Floats, Integers, as_count, choose_seed
from hortega.core.errors import InputError, warn
from hortega.core.results import Result
from hortega.data.runs import ABOVE, Runs
from hortega.decision.folds import censored
from hortega.inference.fit import Fit
from hortega.model.noise import FAMILIES
from hortega.prediction.summaries import quantiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FALSE_ALARMS = 0.05
CELLS = 2**23
Statistic = Callable[[Floats], Floats]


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
    residuals = _residuals(fit, values, rng)
    lower, median, upper = quantiles(fit.problem.replicate(values, rng), [0.025, 0.5, 0.975])
    found = []
    for variable, own in fit.data.runs.variable.items():
        # Under the model, residuals are independent standard normals, whatever the noise family.
        ideal = rng.standard_normal((draws, len(own)))
        for name, meaning, statistic in _statistics(fit.data.runs, own, median[own]):
            p = np.mean(statistic(ideal) >= statistic(residuals[:, own]))
            found.append((variable, name, p, meaning))
    findings = pd.DataFrame(found, columns=["variable", "check", "p", "meaning"])
    findings.insert(3, "passed", findings["p"] >= FALSE_ALARMS / len(findings))
    findings.loc[findings["passed"], "meaning"] = ""
    notes = [] if fit.converged else ["The fit has not converged, so these checks mean little."]
    return Checks(
        findings=findings.set_index(["variable", "check"]),
        pointwise=table.assign(median=median, lower=lower, upper=upper, residual=residuals.mean(0)),
        limits=censored(fit.data),
        seed=seed,
        settings={"draws": draws},
        warnings=warn(*notes),
    )


def _residuals(fit: Fit, values: Floats, rng: np.random.Generator) -> Floats:
    """Randomised quantile residuals (Dunn and Smyth 1996), (sample, row)."""
    from scipy.special import ndtri

    runs, below = fit.data.runs, fit.problem.cdf(values)
    families = [FAMILIES[fit.model.observations[name].family] for name in runs.variable.levels]
    support = np.array([family.support for family in families])[runs.variable.codes]
    zeros = (support == "non-negative") & (runs.values == 0)
    # A count, a zero or a limit stands for a range of quantiles, and takes any one of them.
    if (ranged := zeros | (support == "counts") | censored(fit.data)).any():
        below[:, runs.censoring == ABOVE] = 1.0
        mass = np.exp(fit.problem.pointwise(values)[:, ranged])
        below[:, ranged] -= mass * rng.random(mass.shape)
    return np.asarray(ndtri(below.clip(1e-15, 1 - 1e-15)))


def _statistics(runs: Runs, rows: Integers, predicted: Floats) -> list[tuple[str, str, Statistic]]:
    """The checks that the rows allow: a name, what failure means, and a statistic that grows."""
    found: list[tuple[str, str, Statistic]] = [
        (
            "bias",
            "the curve lies too high or too low throughout",
            _between(np.zeros(len(rows), int)),
        ),
        ("spread", "the values scatter more than the noise allows", lambda z: (z * z).mean(axis=1)),
        ("calm", "the values scatter less than the noise implies", lambda z: -(z * z).mean(axis=1)),
        ("outlier", "a value is too far out for this noise", lambda z: abs(z).max(axis=1)),
    ]
    if np.ptp(predicted) > 0:
        ranks = predicted.argsort().argsort() - (len(rows) - 1) / 2
        meaning = "the scatter changes with the level in a way that the noise does not"
        found.append(("level", meaning, lambda z: abs(abs(z) @ ranks)))
    if (times := pd.factorize(runs.times[rows], sort=True)[0]).max() > 1:
        run = pd.factorize(runs.run.codes[rows])[0]
        # Neighbouring times share a bin, so that a run of small misses adds up.
        bins = max(3, round(np.sqrt(len(rows) / (run.max() + 1))))
        stretches = run * bins + times * bins // (times.max() + 1)
        meaning = "the curve has the wrong shape, too high at some times and too low at others"
        found.append(("shape", meaning, _between(pd.factorize(stretches)[0])))
    for label, factor in runs.labels.items():
        groups, present = pd.factorize(factor.codes[rows])
        if 1 < len(present) < len(rows):
            meaning = f"the values differ by {label} more than the model allows"
            found.append((label, meaning, _between(groups)))
    return found


def _between(groups: Integers) -> Statistic:
    """The share of the sum of squares that the means of groups explain.

    As a share, it is not hidden by a noise level that has grown to absorb the misfit.
    """
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    firsts = np.cumsum(sizes) - sizes
    return lambda z: (np.add.reduceat(z[:, order], firsts, 1) ** 2 / sizes).sum(1) / (z * z).sum(1)
