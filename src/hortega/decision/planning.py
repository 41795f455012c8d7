"""What to measure next."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hortega.core.arrays import Floats, Integers, as_count, choose_seed
from hortega.core.errors import InputError, require_known, warn
from hortega.core.results import Result
from hortega.core.workers import Workers, checkpoint
from hortega.data.observations import as_names
from hortega.decision.beliefs import learning, narrowing, telling
from hortega.decision.comparison import Comparison
from hortega.prediction.adapters import as_forecaster
from hortega.prediction.forecasting import check_times, draw_paths
from hortega.prediction.posterior import Posterior
from hortega.prediction.sources import DRAWS, Forecaster, Request

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CANDIDATES, MOST_ANIMALS, MOST_DRAWS = 3000, 100_000, 100_000
BLOCK = 200
Criterion = Callable[[Integers, Floats], Floats]
Target = str | Iterable[str] | Mapping[str, ArrayLike] | None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Design(Result):
    """The most informative next measurements. Make one with `design`.

    Attributes:
        aim: What the measurements are to tell, in words.
        plan: With a budget, how many `animals` to measure at each time.
        information: What the whole plan is expected to tell, in nats.
        evenly: The same for the budget spread evenly over the times.
    """

    ranking: pd.DataFrame
    aim: str
    plan: pd.DataFrame | None = None
    information: float = np.nan
    evenly: float = np.nan
    unit: str | None = None

    @property
    def table(self) -> pd.DataFrame:
        """Each time and variable with the `information` of one measurement in nats, best first."""
        return self.ranking

    @property
    def headline(self) -> str:
        """The best single measurement, and the plan."""
        best = self.table.iloc[0]
        text = (
            f"To {self.aim}, the best single measurement is {best['variable']} at time "
            f"{best['time']:g} ({best['information']:.3g} nats)."
        )
        if self.plan is None:
            return text
        steps = ", ".join(
            f"{row['animals']} at time {row['time']:g}"
            + (f" for {row['variable']}" if "variable" in row else "")
            for row in self.plan.to_dict("records")
        )
        return (
            f"{text} With {self.plan['animals'].sum():,} animals, measure {steps}: "
            f"{self.information:.3g} nats, against {self.evenly:.3g} for evenly spaced times."
        )

    def plot(self) -> Figure:
        """The information of one measurement of each variable over time, and the plan's times."""
        from hortega.figures.panels import Layer, Line, Panel, Rule, draw_panels
        from hortega.figures.style import with_unit

        variables = self.table.sort_values("time").groupby("variable")
        layers: list[Layer] = [
            Line(rows["time"], rows["information"], str(name), colour=index, marked=len(rows) < 40)
            for index, (name, rows) in enumerate(variables)
        ]
        if self.plan is not None:
            layers += [Rule(x=time, label="times of the plan") for time in self.plan["time"]]
        xlabel, ylabel = with_unit("time", self.unit), "information of one value (nats)"
        panel = Panel(layers, xlabel=xlabel, ylabel=ylabel, ylim=(0, None))
        return draw_panels([panel], title=f"When to measure, to {self.aim}")


def design(
    fit: Any,
    times: ArrayLike,
    *,
    target: Target = None,
    variables: str | Iterable[str] | None = None,
    budget: int | None = None,
    together: bool = True,
    condition: str | None = None,
    group: str | Mapping[str, str] | None = None,
    draws: int = DRAWS,
    seed: int | None = None,
    workers: Workers = None,
) -> Design:
    """Rank the measurements that could be made next, and share out a budget of animals.

    Args:
        fit: A fit or a discovery, to learn more of it. Rivals by name, or a comparison, to tell
            them apart.
        times: The times at which one could measure.
        target: What to learn of a fit. By default all the parameters of its curves. Otherwise some
            parameters by name, or a forecast as a mapping from variables to times.
        variables: What could be measured. By default everything that has an observe line.
        budget: How many animals there are. Each is measured at one time.
        together: Whether one animal gives every variable, or only one.
        condition: The condition in which to measure.
        group: The known group in which to measure. By default it is a new study.
    """
    times, seed = np.unique(check_times(times)), choose_seed(seed)
    budget = None if budget is None else as_count(budget, "budget", most=MOST_ANIMALS)
    draws = as_count(draws, "draws", least=200, most=MOST_DRAWS)
    rivals = fit.candidates if isinstance(fit, Comparison) else fit
    sources = list(map(as_forecaster, rivals.values() if isinstance(rivals, Mapping) else [fit]))
    if not sources:
        raise InputError("design needs a fit from calibrate, or rivals by name.")
    asked: dict[str, Any] = {
        "condition": condition,
        "group": group,
        "seed": seed,
        "workers": workers,
    }
    chosen = None if variables is None else tuple(dict.fromkeys(as_names(variables)))
    probe = Request(times=times[:1], kind="observation", variables=chosen, draws=16, **asked)
    offered = [draw_paths(source, probe) for source in sources]
    names = tuple(name for name in offered[0] if all(name in paths for paths in offered))
    if not 0 < (count := len(times) * len(names)) <= MOST_CANDIDATES:
        raise InputError(
            f"There are {count:,} pairs of a time and a variable that every model measures. "
            f"Offer from 1 to {MOST_CANDIDATES:,}."
        )
    request = Request(times=times, variables=names, draws=draws, **asked)

    judge: Callable[[Request], tuple[Criterion, int]]
    one_fit = sources[0].calibration if len(sources) == 1 else None
    if len(sources) == 1:
        request = (only := sources[0]).settled(request)
        aim, goal = _goal(only, request, target)
        about = partial(learning, one_fit) if one_fit else partial(narrowing, only)
        judge = partial(about, target=goal)
    elif target is not None:
        raise InputError("A target needs one fit. With rivals, the aim is to tell them apart.")
    else:
        aim, judge = f"tell {' and '.join(map(str, rivals))} apart", partial(telling, sources)

    # Only a plan needs the covariances of all pairs, so a fit's times can be ranked in blocks.
    apart = budget is None and one_fit is not None
    singles, failed = [], 0
    for block in np.array_split(times, min(len(times), -(-count // BLOCK)) if apart else 1):
        criterion, lost = judge(replace(request, times=block))
        size, failed = len(block) * len(names), max(failed, lost)
        singles.append(criterion(np.arange(size)[:, None], np.ones((size, 1))))
    single, offset = np.concatenate(singles), float(np.log(len(sources)))
    grid = pd.DataFrame({"time": times.repeat(len(names)), "variable": np.tile(names, len(times))})
    ranking = grid.assign(information=np.maximum(single + offset, 0.0))
    planned: dict[str, Any] = {}
    if budget is not None:
        plans = _Plans(criterion, np.arange(count).reshape(-1, len(names) if together else 1))
        even = _even(times, 1 if together else len(names), budget)
        counts = plans.best(budget, even)
        slots = pd.DataFrame({"time": times}) if together else grid
        planned["plan"] = slots.assign(animals=counts)[counts > 0].reset_index(drop=True)
        planned["information"], planned["evenly"] = plans.worth(np.array([counts, even])) + offset

    notes = []
    if failed:
        notes.append(f"{failed:,} draws could not be solved at these times, and were left out.")
    if not all(source.converged for source in sources):
        notes.append("A fit has not converged, so this design cannot be trusted.")
    data = sources[0].data
    return Design(
        ranking=ranking.iloc[np.argsort(-single, kind="stable")].reset_index(drop=True),
        aim=aim,
        unit=data.units.get("time") if data else None,
        **planned,
        seed=seed,
        settings={"budget": budget, "condition": request.condition, "group": group, "draws": draws},
        warnings=warn(*notes),
    )


def _goal(source: Forecaster, request: Request, target: Target) -> tuple[str, Floats | None]:
    """The aim in words, and the draws (sample, quantity) of what is to be learned."""
    fit = source.calibration
    if target is None:
        return "learn the parameters" if fit else "narrow the forecast", None
    words, parts = [], []
    if isinstance(target, Mapping):
        for name, given in target.items():
            times = np.unique(check_times(given))
            parts.append(draw_paths(source, replace(request, times=times, variables=(name,)))[name])
            span = f"{times[0]:g}" + (f" to {times[-1]:g}" if len(times) > 1 else "")
            words.append(f"{name} at time {span}")
    else:
        for name in (words := as_names(target)):
            if not fit or name in (*fit.model.states, *fit.model.observations):
                raise InputError(f"To learn a forecast, give its times: target={{'{name}': [10]}}.")
            require_known(name, names := fit.problem.space.names, "estimated parameter")
            parts.append(Posterior(fit).values(request)[:, [names.index(name)]])
    if not words:
        raise InputError("The target is empty.")
    return f"learn {' and '.join(words)}", np.hstack(parts)


@dataclass(frozen=True)
class _Plans:
    """Counts of animals in slots, where a slot is the candidates that one animal gives."""

    criterion: Criterion
    slots: Integers

    def worth(self, plans: Integers) -> Floats:
        """The information of each plan (plan, slot)."""
        used = np.argsort(plans == 0, axis=1, kind="stable")[:, : np.count_nonzero(plans, 1).max()]
        counts = np.take_along_axis(plans, used, axis=1).repeat(self.slots.shape[1], axis=1)
        chosen = self.slots[used].reshape(len(plans), -1)
        parts = np.array_split(np.arange(len(plans)), 1 + chosen.size * chosen.shape[1] // 2**22)
        return np.concatenate(
            [self.criterion(chosen[x], counts[x].astype(float)) for x in parts if x.size]
        )

    def best(self, budget: int, fallback: Integers) -> Integers:
        """Add animals where they tell most, then move them while that helps (Fedorov 1972)."""
        plan = np.zeros(len(self.slots), dtype=np.int64)
        while left := budget - int(plan.sum()):
            plan, worth = self._extended(plan, max(1, min(left, budget // 24)))
        step = max(1, budget // 24)
        while step:
            gained = False
            for slot in np.flatnonzero(plan):
                fewer, moved = plan.copy(), min(step, int(plan[slot]))
                fewer[slot] -= moved
                other, value = self._extended(fewer, moved)
                if value > worth + 1e-7 * abs(worth):
                    plan, worth, gained = other, value, True
            step = step if gained else step // 2
        return fallback if self.worth(fallback[None])[0] > worth else plan

    def _extended(self, plan: Integers, animals: int) -> tuple[Integers, float]:
        checkpoint()
        plans = plan + animals * np.eye(len(plan), dtype=np.int64)
        worths = self.worth(plans)
        return plans[worths.argmax()], float(worths.max())


def _even(times: Floats, variables: int, budget: int) -> Integers:
    """The budget at evenly spaced times, each moved to the nearest on offer."""
    wanted = np.linspace(times[0], times[-1], min(budget, len(times)) + (budget == 1))[
        budget == 1 :
    ]
    nearest = np.abs(wanted[:, None] - times).argmin(axis=1)
    animals = np.arange(budget)
    slots = nearest[animals * len(nearest) // budget] * variables + animals % variables
    return np.bincount(slots, minlength=len(times) * variables)
