"""SINDy: equations found by sparse regression of rates of change on a library of terms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Booleans, Floats, Integers, as_floats
from hortega.core.errors import DataError, InputError, require_known, warn
from hortega.core.results import Result
from hortega.data.observations import Observations, as_names
from hortega.data.runs import Factor
from hortega.learning.assembly import build_model, equation_lines
from hortega.learning.library import Library, aliased_terms, build_library
from hortega.learning.sindy import derivatives
from hortega.learning.sindy.arrays import as_observations
from hortega.learning.sindy.regression import Regression
from hortega.learning.sindy.solutions import ASTRAY, Solutions
from hortega.learning.trajectories import Trajectory, followed
from hortega.model.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# An error under this share of the change is put down to the estimate of slopes, not to a term.
NEGLIGIBLE_SLOPE = 0.005
NEGLIGIBLE_STEP = 1e-6
POOR_FIT = 0.5
# Slopes that are explained to within this share leave no doubt about the solution.
EXACT_SLOPE = 0.01
# Conditions differ if their own coefficients halve the error, with an F ratio over this.
DIFFERENT = 10


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Equations(Result):
    """Equations that a sparse regression found.

    Attributes:
        coefficients: (equation, term), with 0 where a term was dropped.
        regression: The values of the terms, and the slopes or next values that they explain.
        times: The time of each row of the regression.
        solutions: The runs, and the starts from which the equations are solved.
        rows: For each condition, its rows of the regression.
    """

    data: Observations
    library: Library
    coefficients: Floats
    regression: Regression
    times: Floats
    rows: Sequence[Integers]
    solutions: Solutions
    discrete: bool
    method: str = "sindy"

    @cached_property
    def model(self) -> Model:
        """The equations as an ordinary model, with the coefficients as its parameters."""
        return build_model(
            self.library,
            self.coefficients,
            self.solutions.starts,
            start_time=self.solutions.time,
            discrete=self.discrete,
            name=self.method,
            selection={"method": self.method, "settings": dict(self.settings)},
        )

    @property
    def equations(self) -> str:
        """The equations as model text, with their coefficients written in to the last digit."""
        return "\n".join(equation_lines(self.library, self.coefficients, discrete=self.discrete))

    @property
    def residuals(self) -> Floats:
        """What the equations leave unexplained, (row, equation)."""
        return self.regression.targets - self.regression.columns @ self.coefficients.T

    @property
    def slopes(self) -> pd.DataFrame:
        """The estimated slopes (in discrete time, the next values), with a column per variable."""
        index = pd.Index(self.times, name="time")
        return pd.DataFrame(self.regression.targets, index, list(self.library.variables))

    @property
    def headline(self) -> str:
        lines = equation_lines(self.library, self.coefficients, discrete=self.discrete, digits=7)
        return "\n".join(lines)

    @property
    def table(self) -> pd.DataFrame:
        """Each term that was kept, by its parameter's name in `model`."""
        equations, terms = np.nonzero(self.coefficients)
        columns = {
            "equation": [self.library.variables[index] for index in equations],
            "term": [self.library.names[index] for index in terms],
            "coefficient": self.coefficients[equations, terms],
        }
        return pd.DataFrame(columns, pd.Index(list(self.model.parameters), name="parameter"))

    def plot(self) -> Figure:
        """The solution of the equations over the data."""
        from hortega.prediction.plotting import plot_models

        return plot_models([self.model], self.data, "")


def sindy(
    data: Any,
    degree: int | None = 2,
    *,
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
) -> Equations:
    """Find equations by sparse regression (Brunton, Proctor and Kutz 2016).

    This suits dense series with little noise. For a few noisy points, use `discover`.

    Args:
        data: Anything that `read_data` takes, an array (time, variable), or a list of arrays.
        degree: The highest degree of the polynomial terms, or None for no such terms.
        threshold: Drop the terms whose coefficient is smaller than this, as PySINDy does. The
            outcome then depends on the units. By default, terms that the data do not support are
            dropped, and the units do not matter.
        derivative: "spline" (the default), "finite_difference", "total_variation" or "polynomial".
        polynomial_degree: The degree, for all variables or each, of the polynomial whose slopes
            are taken. Giving it implies `derivative="polynomial"`.
        functions: Any of "sin", "cos" and "exp", each applied to every variable.
        terms: Further terms as model text, such as "x/(1 + x)" or "sin(2*t)".
        constant: Whether the polynomial terms include 1.
        discrete: Explain each value by those one unit of time earlier, and take no derivative.
        runs: The label columns that tell runs apart. Conditions always do, and by default so does
            a label whose groups were each followed over time. Other values are averaged.
        omit_times: Times to leave out, wherever the data have them.
        times: With arrays: the step between rows, their times, or a list of times for each run.
        names: With arrays: the names of the variables, by default x0, x1, ...
    """
    found = regress(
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
    chosen = found.coefficients
    if not _needs_solving(found):
        return concluded(found, chosen)
    solutions = found.solutions.started(chosen, refine=True)
    best = solutions.best_of(chosen, found.regression.rivals(chosen))
    return concluded(found, best, solutions if best is chosen else None)


def regress(data: Any, times: Any, names: Sequence[str] | None, **options: Any) -> Equations:
    """The regression alone, given every option of `sindy`. Its warnings are not yet issued."""
    discrete, degree = bool(options["discrete"]), options["degree"]
    runs, polynomial_degree = options["runs"], options["polynomial_degree"]
    stepping = discrete and times is None and isinstance(data, np.ndarray | list | tuple)
    observations = as_observations(data, 1 if stepping else times, names)
    settings: dict[str, Any] = options | {
        "threshold": checked_threshold(options["threshold"]),
        "derivative": _checked_derivative(options["derivative"], polynomial_degree, discrete),
        "functions": as_names(options["functions"]),
        "terms": as_names(options["terms"]),
        "constant": bool(options["constant"]),
        "discrete": discrete,
        "runs": None if runs is None else as_names(runs),
        "omit_times": as_floats(options["omit_times"], "omit_times").ravel().tolist(),
    }
    variables = observations.variables
    library = build_library(
        variables,
        degree,
        constant=settings["constant"],
        functions=settings["functions"],
        terms=settings["terms"],
    )
    settings["degree"] = None if degree is None else int(degree)
    degrees = None
    if settings["derivative"] == "polynomial":
        given = 3 if polynomial_degree is None else polynomial_degree
        degrees = settings["polynomial_degree"] = derivatives.per_variable(
            given, variables, "polynomial_degree"
        )
    least = 2 if discrete else derivatives.LEAST_POINTS
    series, notes = followed(observations.runs, runs, least, settings["omit_times"])
    parts = [
        _steps(run) if discrete else _slopes(run, variables, settings["derivative"], degrees)
        for run in series
    ]
    moments, measured, values, targets = (np.concatenate(part) for part in zip(*parts, strict=True))
    _require_rows(len(moments), len(library), discrete)
    columns = _finite_columns(library, values, moments)
    # Smoothing each variable apart would blur a total that the measured values conserve.
    exact = _finite_columns(library, measured, moments)
    aliased, sentences = aliased_terms(exact, library.names)
    if aliased.all():
        raise DataError("Every term of the library is zero throughout these data.")
    change = ((targets - values if discrete else targets) ** 2).sum(axis=0)
    negligible = (NEGLIGIBLE_STEP if discrete else NEGLIGIBLE_SLOPE) ** 2 * change
    regression = Regression(columns[:, ~aliased], targets, settings["threshold"], negligible)
    library = library.subset(~aliased)
    conditions = pd.Series([run.condition for run in series]).repeat([len(p[0]) for p in parts])
    solutions = Solutions.over(library, series, discrete=discrete)
    if not discrete:
        # Solutions are judged against the smoothed values, so that noise is not held against them.
        series = [replace(r, times=p[0], values=p[2]) for r, p in zip(series, parts, strict=True)]
        solutions = replace(solutions, runs=series, noise=(measured - values).std(axis=0))
    if len(moments) < 2 * len(aliased):
        sentences.append(
            f"With {len(moments)} points for {len(aliased)} terms, the choice of terms is weak "
            "evidence. `discover` is made for so few points."
        )
    return Equations(
        data=observations,
        library=library,
        coefficients=regression.fit(),
        regression=regression,
        times=moments,
        rows=Factor.of(conditions).rows,
        solutions=solutions,
        discrete=discrete,
        settings=settings,
        warnings=(*notes, *sentences),
    )


def concluded(
    found: Equations, coefficients: Floats, started: Solutions | None = None
) -> Equations:
    """The regression with these coefficients, the starts that suit them, and its warnings."""
    found = replace(found, coefficients=coefficients)
    solving, variables = _needs_solving(found), np.array(found.library.variables)
    solutions = started or found.solutions.started(coefficients, refine=solving)
    doubts = list(solutions.doubts)
    if not found.discrete and (poor := _unexplained(found) > POOR_FIT).any():
        doubts.append(
            f"The equations explain less than half of the change in {', '.join(variables[poor])}: "
            "the data may be too noisy, or the library may lack a term."
        )
    elif solving and (astray := solutions.misfits(coefficients[None])[0] > ASTRAY).any():
        doubts.append(
            f"The equations fit the slopes, but their solution strays from the values of "
            f"{', '.join(variables[astray])}. Unless the system is chaotic, do not forecast from "
            "them as they are: `calibrate` fits their solution, and `discover` chooses terms by it."
        )
    if (differing := _differing(found)).any():
        doubts.append(
            f"The conditions do not share one equation for {', '.join(variables[differing])}, so "
            "this one describes none of them. Take each condition by itself, or use `discover`."
        )
    return replace(found, solutions=solutions, warnings=warn(*found.warnings, *doubts))


def _unexplained(found: Equations) -> Floats:
    """For each equation, the share of the squared slopes that it leaves."""
    squares = (found.regression.targets**2).sum(axis=0)
    return np.asarray((found.residuals**2).sum(axis=0) / np.where(squares, squares, 1))


def _needs_solving(found: Equations) -> bool:
    """A threshold asks for the classic method, and in discrete time the steps are the solution."""
    classic = found.discrete or found.settings["threshold"] is not None
    return not classic and bool((_unexplained(found) > EXACT_SLOPE**2).any())


def _differing(found: Equations) -> Booleans:
    """Which equations fit far better with each condition's own coefficients for their terms."""
    regression, kept = found.regression, found.coefficients != 0
    if len(found.rows) < 2:
        return np.zeros(len(kept), dtype=bool)
    apart = np.zeros(len(kept))
    for rows in found.rows:
        own = Regression(regression.columns[rows], regression.targets[rows])
        apart += ((own.targets - own.columns @ own.refit(kept).T) ** 2).sum(axis=0)
    apart, terms = np.maximum(apart, regression.negligible), kept.sum(axis=1)
    gain = (found.residuals**2).sum(axis=0) - apart
    added, spare = terms * (len(found.rows) - 1), len(found.times) - terms * len(found.rows)
    return np.asarray((terms > 0) & (gain > apart) & (gain * spare > DIFFERENT * added * apart))


Rows = tuple[Floats, Floats, Floats, Floats]
"""Of one run: the times, the values as measured and as smoothed, and what they are to explain."""


def _slopes(
    run: Trajectory, variables: Sequence[str], method: str, degrees: Mapping[str, int] | None
) -> Rows:
    values, slopes = run.values.copy(), run.values.copy()
    for index, variable in enumerate(variables):
        measured = ~np.isnan(run.values[:, index])
        extra = [degrees[variable]] if degrees else []
        with run.about(variable):
            found = derivatives.METHODS[method](*run.of(index), *extra)
        values[measured, index], slopes[measured, index] = found
        if not np.ptp(run.values[measured, index]):
            # Rounding errors in the slopes of a constant are not dynamics.
            slopes[:, index] = 0
    keep = run.complete
    return run.times[keep], run.values[keep], values[keep], slopes[keep]


def _steps(run: Trajectory) -> Rows:
    times, values = run.times[run.complete], run.values[run.complete]
    gaps = np.diff(times)
    if (gaps < 1 - 1e-9).any():
        raise DataError(
            f"Discrete time moves in steps of 1, but the data have a step of {gaps.min():g}. "
            "Count time in steps, or make equispaced values with `proxy_data`."
        )
    pairs = np.flatnonzero(gaps < 1 + 1e-9)
    return times[pairs], values[pairs], values[pairs], values[pairs + 1]


def _require_rows(rows: int, terms: int, discrete: bool) -> None:
    if rows < terms:
        what = "pairs of values one unit of time apart" if discrete else "complete time points"
        other = "make equispaced values with `proxy_data`" if discrete else "use `discover`"
        raise DataError(
            f"Too few points for the library: its {terms} terms need at least {terms} {what}, "
            f"and the data have {rows}. Use fewer terms, or {other}."
        )


def _finite_columns(library: Library, values: Floats, times: Floats) -> Floats:
    columns = library.evaluate(values, times)
    for row, term in np.argwhere(~np.isfinite(columns))[:1]:
        raise DataError(
            f"The term {library.names[term]} is not a finite number at time {times[row]:g}. "
            "Leave it out, or rescale the variable."
        )
    return columns


def checked_threshold(threshold: float | None) -> float | None:
    """The threshold as a plain number, or an error."""
    if threshold is None:
        return None
    value = as_floats(threshold, "threshold")
    if value.ndim or not 0 <= value < np.inf:
        raise InputError(f"threshold must be one number, 0 or more, not {threshold!r:.60}.")
    return float(value)


def _checked_derivative(derivative: str | None, degree: Any, discrete: bool) -> str | None:
    if discrete:
        if derivative is not None or degree is not None:
            raise InputError("In discrete time there is no derivative to choose.")
        return None
    derivative = derivative or ("spline" if degree is None else "polynomial")
    require_known(derivative, derivatives.METHODS, "derivative")
    if degree is not None and derivative != "polynomial":
        raise InputError("polynomial_degree goes with derivative='polynomial'.")
    return derivative
