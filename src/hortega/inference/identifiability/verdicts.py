"""Which parameters, and which combinations of them, the data can fix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Floats, Integers, choose_seed
from hortega.core.errors import InputError, warn
from hortega.core.names import listed
from hortega.core.results import Result
from hortega.core.workers import Workers
from hortega.inference.calibration import calibrate
from hortega.inference.descent import descend
from hortega.inference.fit import Fit
from hortega.inference.identifiability.profiles import Branch, trace_profiles
from hortega.inference.identifiability.structure import NullSpace, find_structure
from hortega.inference.multistart import AGREEMENT, doubts, search, surface_of
from hortega.inference.pilot.piloting import piloted
from hortega.inference.surface import MOST_TIED, Surface
from hortega.likelihood.problem import Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.95
POSTERIOR_ESS = 400
MOST_RESTARTS = 3
SATURATED = "The curve can pass through every value, which leaves none to measure the noise by."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Identification(Result):
    """What the data can fix. Make one with `identify`.

    Attributes:
        combinations: What can be fixed of parameters that cannot be fixed singly, indexed by its
            text, such as `a*b`. A product also has its estimate and 95% confidence limits.
        profiles: For each parameter or product: `value`, and the `drop` in log-likelihood.
        threshold: The drop that marks a 95% confidence limit.
    """

    findings: pd.DataFrame
    summary: str
    combinations: pd.DataFrame
    profiles: pd.DataFrame
    threshold: float

    @property
    def table(self) -> pd.DataFrame:
        """By parameter: whether it is `identifiable`, and the `reason`.

        `structural` says whether noise-free data at the same times could fix it. `lower` and
        `upper` are 95% confidence limits, and NaN where the data set none. `contraction` is the
        share of the prior's variance that the posterior has lost, and `shift` how far it has
        moved, in prior sds.
        """
        return self.findings

    @property
    def headline(self) -> str:
        """What can and what cannot be fixed, in words."""
        return self.summary

    def plot(self) -> Figure:
        """Each profile likelihood against the threshold or, without profiles, the contractions."""
        from hortega.figures.charts import draw_bars
        from hortega.figures.panels import Line, Panel, Rule, draw_panels

        if self.profiles.empty:
            known = self.table["contraction" if "contraction" in self.table else "structural"]
            return draw_bars(list(known.index), known.astype(float), xlabel=str(known.name))
        panels = []
        limited = {*self.table.index[self.table["identifiable"]], *self.combinations.dropna().index}
        for name, rows in self.profiles.groupby("parameter", sort=False):
            fixed, x = name in limited, rows["value"].to_numpy()
            label = "identifiable" if fixed else "not identifiable"
            line = Line(x, rows["drop"], label, colour=int(not fixed), dashed=not fixed)
            panels.append(
                Panel(
                    [line, Rule(y=self.threshold, label="95% limit")],
                    title=str(name),
                    ylabel="drop in log-likelihood",
                    log_x=bool(x.min() > 0 and x.max() > 30 * x.min()),
                    ylim=(-0.05 * self.threshold, 1.5 * self.threshold),
                )
            )
        return draw_panels(panels, title="Profile likelihoods")


def identify(
    model: Any,
    data: Any = None,
    *,
    fit: Fit | None = None,
    profiles: bool = True,
    posterior: bool = True,
    starts: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
) -> Identification:
    """Say which of the estimated parameters the data can fix without the help of the priors.

    A parameter is identifiable if no others can undo its effect, its profile likelihood gives it
    a 95% confidence limit on both sides, and no separate value fits as well.

    Args:
        model: A model. A PEtab problem or a fit takes the place of both model and data.
        fit: A fit of this model to these data, whose posterior is then used.
        profiles: Whether to trace profile likelihoods. Without them only the structure is judged.
        posterior: Whether to sample the posterior, if no fit is given, to see how far it moves.
        starts: How many searches for the best fit to run, as in `optimise`.
    """
    seed = choose_seed(seed)
    if isinstance(model, Fit):
        fit, problem = model, model.problem
    else:
        problem = piloted(model, data, correlate=True)
    if fit is not None and not (isinstance(fit, Fit) and _same(fit.problem, problem)):
        raise InputError("fit must be a fit of this model to these data.")
    surface, notes = surface_of(problem), list(problem.notes if fit is None else ())
    names, columns = problem.space.names, _own_columns(problem)
    if profiles and surface.tied > MOST_TIED:
        profiles = False
        notes.append(
            "Too many groups are tied together for profiles: only the structure was judged."
        )
    threshold, best = _threshold(surface), surface.to_points(problem.start[None])[0]
    if profiles:
        minima = search(surface, starts, seed, workers)
        notes += doubts(minima)
        # Of equal fits, the one nearest the priors keeps a flat ridge away from its bounds.
        equal = minima.points[minima.costs <= minima.costs[0] + AGREEMENT / 10]
        best = equal[np.abs(equal[:, : surface.shared]).sum(axis=1).argmin()]
    structure = find_structure(surface, best, np.random.default_rng(seed))
    branches: dict[int, list[Branch]] = {}
    rivals = np.empty((0, surface.size))
    saturated = profiles and _saturated(surface, structure)
    if profiles and not saturated:
        branches, floor = _profiles(surface, best, columns, structure, threshold)
        rivals = minima.points[minima.converged & (minima.costs < floor + threshold)]
    rows = [_judge(surface, structure, c, branches.get(c, []), rivals) for c in columns.tolist()]
    table = pd.DataFrame(rows, index=pd.Index([names[c] for c in columns], name="parameter"))
    table = table.assign(outdone=False)
    if saturated:
        reasons = table["reason"].mask(table["structural"], SATURATED)
        table = table.assign(identifiable=False, reason=reasons)
    combined = _combined(surface, structure, branches)
    if fit is not None and not fit.converged:
        notes.append("The fit has not converged, so its contraction and shift mean little.")
    notes = list(warn(*notes))
    if fit is None and posterior:
        fit = calibrate(model, data, ess=POSTERIOR_ESS, seed=seed, workers=workers)
        notes += [note for note in fit.warnings if note not in notes]
    if fit is not None:
        table = _with_movement(table, fit, columns)
    return Identification(
        findings=table[[*table.columns.drop(["reason", "twofold", "outdone"]), "reason"]],
        summary=_summary(table, structure, names, profiles),
        combinations=combined,
        profiles=_tabulate(surface, structure, branches),
        threshold=threshold,
        seed=seed,
        settings={"profiles": profiles, "posterior": fit is not None},
        warnings=tuple(notes),
    )


def _same(first: Problem, second: Problem) -> bool:
    values = [problem.data.table["value"].to_numpy() for problem in (first, second)]
    return str(first.model) == str(second.model) and np.array_equal(values[0], values[1])


def _own_columns(problem: Problem) -> Integers:
    """The shared parameters that the user wrote, without those of the noise that was assumed."""
    model = problem.original
    written = model.reach(*(x for n in model.observations.values() for x in n.arguments.values()))
    written |= {guess.parameter(problem.model) for guess in problem.guesses}
    written |= {*model.parameters, *(effect.spread for effect in model.random_effects)}
    found = [column for column, (name, _) in enumerate(problem.space.owners) if name in written]
    return np.array(found or range(problem.space.shared))


def _threshold(surface: Surface) -> float:
    """Half of chi-squared or, with the noise estimated, the rise that gives Student's interval."""
    from scipy.special import ndtri, stdtrit

    if not surface.of_noise.any():
        return float(ndtri((1 + LEVEL) / 2) ** 2 / 2)
    count = len(surface.problem.data)
    spare = max(count - int(np.sum(~surface.of_noise[: surface.shared])), 1)
    return float(count / 2 * np.log1p(stdtrit(spare, (1 + LEVEL) / 2) ** 2 / spare))


def _saturated(surface: Surface, structure: NullSpace) -> bool:
    """Whether the noise is unknown and can shrink to nothing, so that no profile sets a limit."""
    moving = ~surface.of_noise[: surface.shared] & ~structure.inert
    rank = moving.sum() - structure.freedom
    return bool(surface.of_noise.any() and len(surface.problem.data) <= rank)


def _profiles(
    surface: Surface, best: Floats, columns: Integers, structure: NullSpace, threshold: float
) -> tuple[dict[int, list[Branch]], float]:
    """Both branches for each column that has a profile to trace, and the least cost."""
    proxy = np.isin(np.arange(surface.size), list(structure.proxies))
    idle, tangled = (
        np.pad(x, (0, surface.size - len(x))) for x in (structure.inert, structure.tangled)
    )
    surface = surface.holding(best, idle | (tangled & ~proxy & proxy.any()), proxy)
    columns = columns[(proxy | ~(idle | tangled))[columns]]
    for _ in range(MOST_RESTARTS):
        branches, floor = trace_profiles(surface, best, columns, threshold)
        lowest = min(branches, key=lambda branch: min(branch.rises), default=None)
        if lowest is None or min(lowest.rises) > -5 * AGREEMENT:
            break
        # A profile has found a better fit than the starts did.
        start = lowest.points[int(np.argmin(lowest.rises))]
        best = descend(surface, start[None], rounds=200).points[0]
    return {b.column: branches[2 * i : 2 * i + 2] for i, b in enumerate(branches[::2])}, floor


def _combined(
    surface: Surface, structure: NullSpace, branches: Mapping[int, list[Branch]]
) -> pd.DataFrame:
    index = pd.Index(
        [c.text(surface.space.names) for c in structure.combinations], name="combination"
    )
    table = pd.DataFrame(np.nan, index, ["estimate", "lower", "upper"])
    for column, combination in structure.proxies.items():
        if column in branches:
            points = np.tile(branches[column][0].points[0], (3, 1))
            points[1:, column] = [branch.limit for branch in branches[column]]
            best, *ends = combination.value(surface.to_values(points))
            if ends[0] > best or ends[1] < best:
                ends.reverse()
            table.loc[combination.text(surface.space.names)] = [best, *ends]
    return table


def _natural(surface: Surface, column: int, places: Any) -> Floats:
    points = np.zeros((np.size(places), surface.size))
    points[:, column] = places
    return surface.to_values(points)[:, column]


def _judge(
    surface: Surface, structure: NullSpace, column: int, branches: list[Branch], rivals: Floats
) -> dict[str, Any]:
    """One parameter's row of the table."""
    names = surface.space.names
    row: dict[str, Any] = dict.fromkeys(("estimate", "lower", "upper"), np.nan)
    row = {"identifiable": False, "structural": False, "twofold": False, **row}
    if structure.inert[column]:
        return row | {"reason": "Nothing that was measured depends on it."}
    if structure.tangled[column]:
        own = [c.text(names) for c in structure.combinations if column in c.weights]
        others = [names[c] for c in np.flatnonzero(structure.tangled) if c != column]
        if own:
            return row | {"reason": f"Only {listed(own)} can be fixed, not {names[column]} alone."}
        return row | {"reason": f"Changes in {listed(others)} can undo any change in it."}
    row["structural"] = True
    if not branches:
        reason = "No other parameter can undo its effect. How precisely it is fixed was not judged."
        return row | {"identifiable": True, "reason": reason}
    below, above = branches
    estimate, lower, upper = _natural(
        surface, column, [below.points[0][column], below.limit, above.limit]
    )
    row |= {"estimate": estimate, "lower": lower, "upper": upper}
    places = rivals[:, column]
    if len(apart := places[(places < below.limit) | (places > above.limit)]):
        other = _natural(surface, column, apart[0])[0]
        reason = f"Separate values fit about equally well: {estimate:.4g} and {other:.4g}."
        return row | {"lower": np.nan, "upper": np.nan, "twofold": True, "reason": reason}
    if not below.end and not above.end:
        reason = f"The data put it between {lower:.4g} and {upper:.4g}."
        return row | {"identifiable": True, "reason": reason}
    sides = [_open_side(surface, branch) for branch in branches if branch.end]
    if len(sides) == 2:
        return row | {"reason": f"The data set no limit on it: {sides[0]}, and {sides[1]}."}
    known = f"below {upper:.4g}" if below.end else f"above {lower:.4g}"
    return row | {"reason": f"The data say only that it is {known}: {sides[0]}."}


def _open_side(surface: Surface, branch: Branch) -> str:
    way = "up" if branch.direction > 0 else "down"
    last = _natural(surface, branch.column, branch.points[-1][branch.column])[0]
    if branch.held_by:
        holders = listed([surface.space.names[column] for column in branch.held_by])
        return f"only the bounds of {holders} stop it from going {way}"
    if branch.end == "bound":
        return f"it fits {way} to its bound of {last:.4g}"
    if branch.end == "unsolvable":
        return f"it fits {way} to {last:.4g}, past which the model cannot be evaluated"
    if branch.end == "unfinished":
        return f"it fits {way} to {last:.4g}, which is as far as it could be followed"
    if branch.direction < 0 and surface.logged[branch.column]:
        return "it fits down to zero"
    return f"it fits {way} to {last:.3g} and beyond"


def _with_movement(table: pd.DataFrame, fit: Fit, columns: Integers) -> pd.DataFrame:
    """Add how far the posterior moved, on the scale on which the prior is a standard normal."""
    from scipy.special import ndtri

    draws, priors = fit.sample(), fit.problem.space.priors
    scores = ndtri(np.clip([priors[c].cdf(draws[:, c]) for c in columns], 1e-15, 1 - 1e-15))
    table = table.assign(contraction=1 - scores.var(axis=1), shift=scores.mean(axis=1))
    # The data may set limits, and yet so far apart that the prior is what holds the parameter.
    outdone = table["identifiable"] & table["lower"].notna() & (table["contraction"] < 0.5)
    outdone &= table["shift"].abs() < 2
    table.loc[outdone, "reason"] += " Its prior is narrower than that."
    table = table.assign(identifiable=table["identifiable"] & ~outdone, outdone=outdone)
    unmoved = ~table["identifiable"] & (table["contraction"] < 0.2) & (table["shift"].abs() < 0.5)
    table.loc[unmoved, "reason"] += " Its posterior is little more than its prior."
    table.loc[table["shift"].abs() > 3, "reason"] += " The data pull it far from its prior."
    return table


def _summary(
    table: pd.DataFrame, structure: NullSpace, names: tuple[str, ...], profiled: bool
) -> str:
    fixed = list(table.index[table["identifiable"]])
    verb = "can fix" if profiled else "could, if precise enough, fix"
    parts = [f"The data {verb} {len(fixed)} of {len(table)} parameters"]
    parts[0] += f": {listed(fixed)}." if fixed else "."
    if structure.freedom:
        tangled = [names[column] for column in np.flatnonzero(structure.tangled)]
        known = [combination.text(names) for combination in structure.combinations]
        if (unnamed := len(tangled) - structure.freedom - len(known)) > 0:
            plural = "s" * (unnamed > 1)
            known.append(f"{unnamed} {'further ' * bool(known)}combination{plural}")
        parts.append(
            f"Of {listed(tangled)}, only {listed(known)} can be fixed. Give {structure.freedom} "
            "of them a value from elsewhere, or the priors will decide."
        )
    twofold = table["twofold"]
    loose = table["structural"] & ~table["identifiable"] & ~twofold & ~table["outdone"]
    inert = [names[column] for column in np.flatnonzero(structure.inert)]
    groups = {
        "Nothing that was measured depends on {}.": inert,
        "These data are too few or too noisy to pin down {}.": list(table.index[loose]),
        "The priors say more than the data do of {}.": list(table.index[table["outdone"]]),
        "Separate values of {} fit about equally well.": list(table.index[twofold]),
    }
    parts += [text.format(listed(members)) for text, members in groups.items() if members]
    return " ".join(parts)


def _tabulate(
    surface: Surface, structure: NullSpace, branches: Mapping[int, list[Branch]]
) -> pd.DataFrame:
    rows: list[tuple[str, float, float]] = []
    names = surface.space.names
    for column, (below, above) in branches.items():
        values = surface.to_values(np.array([*below.points[:0:-1], *above.points]))
        product = structure.proxies.get(column)
        name, x = (
            (product.text(names), product.value(values))
            if product
            else (names[column], values[:, column])
        )
        rows += zip([name] * len(x), x, [*below.rises[:0:-1], *above.rises], strict=True)
    return pd.DataFrame(rows, columns=["parameter", "value", "drop"])
