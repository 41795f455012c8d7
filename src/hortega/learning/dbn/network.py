"""Gaussian dynamic Bayesian networks: discrete models read as graphs, with their uncertainty."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hortega.core.arrays import Floats, as_floats, choose_seed
from hortega.core.errors import InputError, require_known, warn
from hortega.core.results import Result
from hortega.data.observations import Observations
from hortega.data.ranges import ranges_of
from hortega.data.reader.reading import read_data
from hortega.data.units import read_beside
from hortega.learning.assembly import equation_lines, split_terms, with_numbers
from hortega.learning.dbn.learning import Learned, from_data, from_regression
from hortega.learning.dbn.transitions import Transitions
from hortega.learning.library import Library
from hortega.learning.sindy.ensemble import Ensemble, ensemble_sindy
from hortega.learning.sindy.equations import Equations, sindy
from hortega.learning.trajectories import omitted
from hortega.model.functions import names_in, symbol
from hortega.model.model import Model
from hortega.model.printer import expression_text
from hortega.prediction.draws import ModelDraws, ModelForecaster
from hortega.prediction.sources import Request

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VARIANCES = ("propagated", "error")
MOMENT_PATHS = 20_000
MOST_STEPS = 1_000_000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Network(Result, ModelForecaster):
    """Each variable is normal about a weighted sum of terms in its parents one step earlier.

    Attributes:
        model: The network, or its most typical version, as an ordinary model.
        coefficients: Of every version (one for each proxy set or resample), (version, child, term).
        typical: Which version `model` is.
        by_subset: If it was learned with `subset=`, the coefficients that each subset of the
            library gave, (version, subset, child, term).
    """

    model: Model
    library: Library
    coefficients: Floats
    typical: int
    by_subset: Floats | None
    transitions: Transitions
    data: Observations | None
    source: Any

    discrete = True

    @property
    def parents(self) -> dict[str, tuple[str, ...]]:
        """For each variable, those on whose previous values it depends."""
        model = self.model
        reached = {
            child: model.reach(mean, model.process_noise.get(child, mean))
            for child, mean in model.equations.items()
        }
        return {child: tuple(s for s in model.states if s in reached[child]) for child in reached}

    @property
    def weights(self) -> pd.DataFrame:
        """The weight of each term (column) in the mean of each variable (row)."""
        library = self.library
        return pd.DataFrame(self.coefficients[self.typical], library.variables, list(library.names))

    @property
    def conditionals(self) -> dict[str, str]:
        """The distribution of each variable given its parents, as model text."""
        model, found = self.model, {}
        lines = equation_lines(
            self.library, self.coefficients[self.typical], discrete=True, digits=6
        )
        for child, line in zip(model.states, lines, strict=True):
            left, _, mean = line.partition("[t+1] = ")
            if self.transitions.errors is not None:
                line = f"{left}[t+1] ~ normal({mean}, latest error)"
            elif child in model.process_noise:
                sd = with_numbers(model, model.process_noise[child])
                text = f"{float(sd):.4g}" if sd.is_number else expression_text(sd)
                line = f"{left}[t+1] ~ normal({mean}, {text})"
            found[child] = line
        return found

    @property
    def headline(self) -> str:
        count = len(self.coefficients)
        among = f", in the most typical of {count:,} versions" if count > 1 else ""
        return "\n".join([f"A dynamic Bayesian network{among}:", *self.conditionals.values()])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each weight and, over the versions, its 95% range and the share that have the term."""
        children, terms = np.nonzero(self.coefficients.any(axis=0))
        values = self.coefficients[:, children, terms]
        columns = {"weight": values[self.typical]}
        if len(values) > 1:
            low, high = np.quantile(values, [0.025, 0.975], axis=0)
            columns |= {"low": low, "high": high, "share": (values != 0).mean(axis=0)}
        names = np.array(self.library.variables)[children], np.array(self.library.names)[terms]
        return pd.DataFrame(columns, pd.MultiIndex.from_arrays(names, names=["child", "term"]))

    def moments(self, times: ArrayLike, condition: str | None = None) -> pd.DataFrame:
        """The mean and variance of each variable at whole steps.

        They are exact for one linear network, and otherwise come from random paths.
        """
        model, transitions = self.transitions.model, self.transitions
        asked = as_floats(times, "times").ravel()
        steps = asked - model.start_time
        if not asked.size or not ((steps % 1 == 0) & (steps >= 0) & (steps <= MOST_STEPS)).all():
            raise InputError(f"times must be whole steps from time {model.start_time:g}.")
        self._require_condition(condition)
        linear = None if len(self.coefficients) > 1 else _linear_parts(self.model.under(condition))
        ordered, places = np.unique(asked, return_inverse=True)

        def states(source: Transitions, count: int) -> Floats:
            request = Request(times=ordered, condition=condition, draws=count, seed=self.seed or 0)
            draws = replace(source, model=replace(source.model, observations={})).model_draws(
                request
            )
            return np.array([given["prediction"] for given in draws.solve(request).values()])

        if linear is None and transitions.errors is None:
            paths = states(transitions, MOMENT_PATHS)
            means, variances = paths.mean(axis=1)[:, places], paths.var(axis=1, ddof=1)[:, places]
        else:
            means = states(transitions.without_noise(), transitions.count).mean(axis=1)[:, places]
            if transitions.errors is None and linear is not None:
                variances = _propagate(*linear, int(steps.max()))[steps.astype(int)].T
            else:
                variances = np.square(
                    [transitions.error_at(asked, condition, s) for s in model.states]
                )
        index = pd.MultiIndex.from_product([model.states, asked], names=["variable", "time"])
        return pd.DataFrame({"mean": means.ravel(), "variance": variances.ravel()}, index)

    def plot(self) -> Figure:
        """The graph: an arrow from each parent to its child, with the weight if it is linear."""
        from hortega.figures.graphs import draw_steps

        states, weights = self.model.states, self.coefficients[self.typical]
        arrows = {}
        for row, (child, parents) in zip(weights, self.parents.items(), strict=True):
            terms = {term: w for term, w in zip(self.library.terms, row, strict=True) if w}
            for parent in parents:
                having = [term for term in terms if parent in names_in(term)]
                arrows[parent, child] = (
                    terms[symbol(parent)] if having == [symbol(parent)] else None
                )
        return draw_steps(states, arrows)

    def model_draws(self, request: Request) -> ModelDraws:
        """The versions, for `forecast`. A curve holds the process noise, and no measurement's."""
        if request.group is not None:
            raise InputError("A network has no groups.")
        self._require_condition(request.condition)
        draws = self.transitions.model_draws(request)
        # The published band is a mean plus or minus an error, wherever that leads.
        if self.data is None or self.transitions.errors is not None:
            return draws
        return replace(draws, ranges=ranges_of(self.data.runs))

    def refit(self, data: Observations, seed: int) -> Network:
        """The network that the same steps give on other data, with its terms chosen again."""
        source, settings = self.source, self.settings
        if isinstance(source, Observations):
            return dbn(data, seed=seed, **settings)
        if not isinstance(source, Model) and source.data is not self.data:
            raise InputError(
                "This network's terms were chosen on other values than its data, so the choice "
                "cannot be repeated on a part of them. Let dbn make the proxy values: dbn(data)."
            )
        selection = (source if isinstance(source, Model) else source.model).selection
        if selection is None:
            return dbn(source, data, seed=seed, **settings)
        if selection["method"] == "sindy":
            again: Equations | Ensemble = sindy(data, **selection["settings"])
        else:
            again = ensemble_sindy(data, seed=seed, **selection["settings"])
        given = (again.model, data) if isinstance(source, Model) else (again, None)
        return dbn(*given, seed=seed, **settings)

    def _require_condition(self, condition: str | None) -> None:
        if condition is not None:
            known = [*self.model.conditions, *(self.data.conditions if self.data else ())]
            require_known(condition, dict.fromkeys(known), "condition")


def dbn(
    source: Any,
    data: Any = None,
    *,
    variance: str = "propagated",
    seed: int | None = None,
    **learning: Any,
) -> Network:
    """A Gaussian dynamic Bayesian network, from a discrete model or learned from data.

    Args:
        source: A Model in discrete time, the result of `sindy` or `ensemble_sindy` with
            `discrete=True`, or data to learn from. Data in steps of one are used as they are, and
            resampled. Other data are replaced by many sets of `proxy_data`. Each resample or set
            gives a version of the network, and forecasts draw on them all.
        data: With a model, the measurements from which to estimate any noise that it lacks.
        variance: "propagated" carries the noise of each step forward. "error" is the band of Amato
            and Arnold (2024): its sd is the error of the mean at the latest measured time.
        **learning: With data: `degree` (1), `threshold` and `omit_times` as for `sindy`; `proxies`
            (200), `proxy_degree` and `proxy_noise` for `proxy_data`; `subset`, to take the
            consensus of a library ensemble of that many terms on each proxy set; and `bounded`,
            to leave out the versions that grow without bound where you know that nothing can.
    """
    require_known(variance, VARIANCES, "variance")
    seed = choose_seed(seed)
    observations = None if data is None else read_beside(data, getattr(source, "data", None))
    learned: Learned | None = None
    if not isinstance(source, Model | Equations | Ensemble):
        if data is not None:
            raise InputError(
                "With data as the second argument, the first must be a discrete model."
            )
        for option in learning:
            require_known(option, from_data.__kwdefaults__ or (), "option of dbn")
        source = observations = read_data(source)
        learned = from_data(observations, seed, **learning)
    elif learning:
        raise InputError(f"{min(learning)}= is for a network that is learned from data.")
    elif not isinstance(source, Model):
        learned = from_regression(source, observations)
        observations = observations or source.data
    transitions = learned.transitions() if learned else Transitions(_checked(source))
    notes = learned.notes if learned else ()
    if observations is not None:
        if variance == "error":
            kept = observations.subset(~omitted(observations.runs, learning.get("omit_times", ())))
            transitions = transitions.with_errors(kept, seed)
        elif not learned and not transitions.model.process_noise:
            transitions = transitions.with_process_noise(observations, seed)
        transitions = transitions.with_measurement_noise(observations, seed)
    elif variance == "error":
        raise InputError("variance='error' needs the data, to measure the errors against.")
    elif not transitions.model.process_noise:
        notes = warn("The model has no process noise, and no data were given to estimate it from.")
    if learned:
        library, coefficients, typical = learned.library, learned.coefficients, learned.typical
        model = learned.model(coefficients[typical], learned.sds[typical])
    else:
        library, weights = split_terms(model := transitions.model)
        coefficients, typical = weights[None], 0
    return Network(
        model=model,
        library=library,
        coefficients=coefficients,
        typical=typical,
        by_subset=learned.by_subset if learned else None,
        transitions=transitions,
        data=observations,
        source=source,
        seed=seed,
        settings={"variance": variance, **learning},
        warnings=notes,
    )


def _checked(model: Model) -> Model:
    if not model.discrete or not model.states:
        raise InputError(
            "A network needs a model in discrete time, such as x[t+1] ~ normal(0.5*x, 2)."
        )
    known = {*model.states, *model.expressions, *model.parameters}
    needed = [part for noise in model.observations.values() for part in noise.arguments.values()]
    if unknown := model.reach(*needed) - known:
        raise InputError(
            f"{', '.join(sorted(unknown))} has no value. Give it one, or remove its observe line "
            "to have the noise estimated from the data."
        )
    return model


def _linear_parts(model: Model) -> tuple[Floats, Floats] | None:
    """The transition matrix and the noise variances, if these alone move the covariance."""
    library, weights = split_terms(model)
    states = [symbol(state) for state in model.states]
    by_term: Mapping[Any, Floats] = dict(zip(library.terms, weights.T, strict=True))
    sds = [with_numbers(model, model.process_noise.get(s, 0 * symbol(s))) for s in model.states]
    nonlinear = any(names_in(term) and term not in states for term in library.terms)
    if nonlinear or model.events or model.steady_start or not all(sd.is_number for sd in sds):
        return None
    matrix = np.transpose([by_term.get(state, np.zeros(len(states))) for state in states])
    return matrix, np.array(sds, dtype=float) ** 2


def _propagate(matrix: Floats, noise: Floats, steps: int) -> Floats:
    """The variances (step, variable) of a linear network from a known start."""
    covariance, variances = np.zeros_like(matrix), np.zeros((steps + 1, len(noise)))
    with np.errstate(over="ignore", invalid="ignore"):
        for step in range(1, steps + 1):
            covariance = matrix @ covariance @ matrix.T + np.diag(noise)
            variances[step] = covariance.diagonal()
    return variances
