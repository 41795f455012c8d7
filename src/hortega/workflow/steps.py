"""The steps of the whole analysis, of which any may fail without taking the others with it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from hortega.core.errors import DataError, HortegaError, explain, warn
from hortega.core.progress import progress
from hortega.core.workers import Workers
from hortega.data.observations import Observations
from hortega.data.runs import ABOVE, BELOW
from hortega.decision.candidates import Procedure
from hortega.decision.checks import Checks, check
from hortega.decision.comparison import Comparison, compare
from hortega.decision.foundations import Foundations, rests_on
from hortega.decision.influences import FEW_PARAMETERS, Influence, influence
from hortega.decision.planning import Design, design
from hortega.inference.calibration import calibrate
from hortega.inference.fit import Fit
from hortega.inference.identifiability.verdicts import Identification, identify
from hortega.learning.dbn.network import Network
from hortega.learning.discovery.findings import Discovery
from hortega.learning.discovery.search import discover
from hortega.model.algebra import number
from hortega.model.model import Model
from hortega.prediction.adapters import as_forecaster
from hortega.prediction.forecasting import Forecast, forecast
from hortega.prediction.quantities import Quantity
from hortega.prediction.scenarios import Scenario, scenario
from hortega.sensitivity.indices import sobol
from hortega.sensitivity.result import Sensitivity
from hortega.workflow.inputs import Inputs, applies
from hortega.workflow.timing import round_times

DISCOVERED, STACKED = "discovered", "stacked"
MOST_CONDITIONS = 24
MOST_DRAWN = 4  # conditions with a figure of their own, and with scenarios
MOST_VARIABLES = 6  # up to which unmeasured states are forecast, and peaks are sought
MOST_PROFILED = 20  # parameters
CANDIDATE_TIMES = 50
INFLUENCE_REFITS, CHEAP_SOLVES = 3, 300_000


@dataclass
class Outcome:
    """What was learned with one model. A step that failed or did not apply leaves None.

    Attributes:
        source: The fit, discovery, DBN or comparison that forecasts.
        forecasts: For each condition, the forecasts of the curve and of ever wider kinds.
    """

    name: str
    source: Any
    forecasts: dict[str | None, list[Forecast]] = field(default_factory=dict)
    sensitivity: Sensitivity | None = None
    identification: Identification | None = None
    checks: Checks | None = None

    @property
    def fit(self) -> Fit | None:
        return self.source if isinstance(self.source, Fit) else None

    @property
    def discovery(self) -> Discovery | None:
        return self.source if isinstance(self.source, Discovery) else None

    @property
    def network(self) -> Network | None:
        return self.source if isinstance(self.source, Network) else None


@dataclass
class AnalysisRecord:
    """All that was learned. The later steps are taken only with the `lead` model.

    Attributes:
        failures: Why each step that failed did so.
        omissions: What was left out on purpose, and why.
    """

    inputs: Inputs
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    comparison: Comparison | None = None
    stacked: Outcome | None = None
    lead: Outcome | None = None
    peaks: dict[str, Quantity] = field(default_factory=dict)
    overtaking: dict[tuple[str, str], Quantity] = field(default_factory=dict)
    scenarios: list[Scenario] = field(default_factory=list)
    validation: pd.DataFrame | None = None
    foundations: Foundations | None = None
    influence: Influence | None = None
    design: Design | None = None
    failures: dict[str, str] = field(default_factory=dict)
    omissions: list[str] = field(default_factory=list)

    @property
    def unconverged(self) -> list[str]:
        """The models whose chains did not converge."""
        return [name for name, one in self.outcomes.items() if one.fit and not one.fit.converged]

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Record a failure of the enclosed work, and go on."""
        try:
            with progress(name):
                yield
        except Exception as error:
            if os.environ.get("HORTEGA_DEBUG") and not isinstance(error, HortegaError):
                raise
            self.failures[name] = explain(error)
            warn(f"{name} failed: {self.failures[name]}")


def analyse(
    inputs: Inputs, *, ess: int, budget: int, seed: int, workers: Workers
) -> AnalysisRecord:
    """Take every step that applies."""
    record = AnalysisRecord(inputs)
    common: dict[str, Any] = {"seed": seed, "workers": workers}
    rivals = _fit(record, ess, common)
    for outcome in record.outcomes.values():
        _forecast(record, outcome, common)
        if outcome.fit and outcome.name in inputs.models:
            _examine(record, outcome, outcome.fit, common)
    if len(rivals) > 1:
        with record.step("Comparing the models"):
            record.comparison = compare(rivals, **common)
            record.stacked = Outcome(STACKED, record.comparison)
            _forecast(record, record.stacked, common)
    # The user's own equations lead: only they have the names that scenarios and plans speak of.
    order = list(record.comparison.table.index if record.comparison else record.outcomes)
    ranked = [record.outcomes[k] for k in sorted(order, key=lambda k: k not in inputs.models)]
    if ranked:
        record.lead = ranked[0]
        _look_ahead(record, ranked, budget, common)
    return record


def at_medians(fit: Fit) -> Model:
    """The model as it was given, in the first condition, with its posterior medians as values."""
    space = fit.problem.space
    condition, levels = space.cells.levels[0]
    fitted = space.parameters(np.median(fit.sample(), axis=0)[None], condition, None, levels)
    model, completed = fit.original.under(condition), fit.model.under(condition)
    estimated = {x.name: x.parameter(fit.model) for x in fit.problem.guesses if x.is_start}
    starts = {
        state: number(fitted.get(name, [completed.parameters[name]])[0])
        for state, name in estimated.items()
        if model.starts[state].is_number
    }
    model = replace(model, starts={**model.starts, **starts}, start_time=completed.start_time)
    return model.with_values({k: x[0] for k, x in fitted.items() if k in model.parameters})


def _fit(record: AnalysisRecord, ess: int, common: dict[str, Any]) -> dict[str, Any]:
    """Make each model's source of forecasts, and give what `compare` needs to repeat it."""
    inputs, rivals = record.inputs, {}
    for name, model in inputs.models.items():
        with record.step(f"Fitting {name}"):
            given = (inputs.petab,) if inputs.petab else (model, inputs.data)
            rivals[name] = calibrate(*given, ess=ess, **common)
            record.outcomes[name] = Outcome(name, rivals[name])
    procedures: dict[str, Any] = {}
    for name, recipe in inputs.recipes.items():
        with record.step(f"Fitting {name}"):
            procedure = Procedure(recipe, inputs.data, common["seed"])
            record.outcomes[name], procedures[name] = Outcome(name, procedure.outcome), procedure
    if not inputs.models and not inputs.recipes:
        # Nothing else could follow a failure here, so it is the caller's to hear of.
        found = discover(inputs.data, horizon=max(inputs.until, inputs.last), **common)
        record.outcomes[DISCOVERED] = Outcome(DISCOVERED, found)
    return rivals | procedures


def _forecast(record: AnalysisRecord, outcome: Outcome, common: dict[str, Any]) -> None:
    inputs, source = record.inputs, outcome.source
    if inputs.until <= inputs.start:
        _omit(record, "The data span no time, so there is no forecast unless until is given.")
        return
    conditions: Sequence[str | None] = inputs.data.conditions or (None,)
    if outcome.fit:
        conditions = [cell.name for cell in outcome.fit.problem.space.cells.levels]
    if len(conditions) > MOST_CONDITIONS:
        _omit(record, f"Only the first {MOST_CONDITIONS} of the conditions were forecast.")
    times = round_times(inputs.start, inputs.until, discrete=as_forecaster(source).discrete)
    measured = curves = None
    if outcome.fit:
        measured = outcome.fit.data.variables
        everything = tuple(dict.fromkeys((*measured, *outcome.fit.model.states)))
        curves = everything if len(everything) <= MOST_VARIABLES else measured
    kinds = {"curve": curves, "observation": measured}
    members = record.outcomes.values() if outcome is record.stacked else [outcome]
    if any(one.fit and one.fit.model.random_effects for one in members):
        kinds["new_study"] = measured
    for condition in conditions[:MOST_CONDITIONS]:
        with record.step(f"Forecasting {outcome.name}" + (f" ({condition})" if condition else "")):
            outcome.forecasts[condition] = [
                forecast(source, times, kind, condition=condition, variables=names, **common)
                for kind, names in kinds.items()
            ]


def _examine(record: AnalysisRecord, outcome: Outcome, fit: Fit, common: dict[str, Any]) -> None:
    inputs = record.inputs
    with record.step(f"Checking the fit of {outcome.name}"):
        outcome.checks = check(fit, seed=common["seed"])
    with record.step(f"Finding what the data fix in {outcome.name}"):
        profiles = fit.problem.space.shared <= MOST_PROFILED
        outcome.identification = identify(fit, profiles=profiles, **common)
    # A nominal value may be a poor guess, so sensitivity is judged about the fitted ones.
    model = at_medians(fit)
    varied = [name for name in model.dynamic_parameters if model.parameters[name]]
    if len(varied) > 1 and inputs.last > model.start_time:
        with record.step(f"Measuring the sensitivity of {outcome.name}"):
            samples = 4096 if len(varied) * len(model.states) <= 100 else 1024
            outcome.sensitivity = sobol(
                model, inputs.last, parameters=varied, samples=samples, **common
            )


def _look_ahead(
    record: AnalysisRecord, ranked: list[Outcome], budget: int, common: dict[str, Any]
) -> None:
    inputs, lead = record.inputs, ranked[0]
    if lead.fit:
        # Each refit costs as much as the fit did, and this step is only a diagnostic.
        cheap = len(lead.fit.problem.space) <= FEW_PARAMETERS and lead.fit.solves <= CHEAP_SOLVES
        refits = INFLUENCE_REFITS if cheap else 0
        with record.step("Finding the most influential values"):
            record.influence = influence(lead.fit, refits=refits, **common)
    if lead.fit and lead.fit.judgement.usable and not lead.fit.problem.as_given:
        with record.step("Finding what the answers rest on"):
            record.foundations = rests_on(lead.fit, max(inputs.until, inputs.start), **common)
    if not lead.forecasts:
        return
    condition, (curve, *_, widest) = next(iter(lead.forecasts.items()))
    if len(lead.forecasts) == 1 and len(widest.paths) <= MOST_VARIABLES:
        with record.step("Finding peaks and crossings"):
            _quantities(record, curve, list(widest.paths))
    for text in inputs.scenarios:
        with record.step(f'Forecasting the scenario "{text}"'):
            fits = (one.fit for one in ranked if one.fit and applies(text, one.fit.original))
            if fit := next(fits, None):
                options = {"variables": fit.data.variables, **common}
                record.scenarios += [
                    scenario(fit, curve.times, text, condition=name, **options)
                    for name in list(lead.forecasts)[:MOST_DRAWN]
                ]
    if inputs.validation is not None:
        with record.step("Predicting the values kept back"):
            record.validation = _validate(record, inputs.validation, common)
    with record.step("Choosing what to measure next"):
        discrete = as_forecaster(lead.source).discrete
        times = round_times(inputs.start, inputs.until, discrete=discrete, count=CANDIDATE_TIMES)[
            1:
        ]
        times = times[:: max(1, len(times) // CANDIDATE_TIMES)]
        options = {"condition": condition, "variables": list(widest.paths), "draws": 2000}
        record.design = design(lead.source, times, budget=budget, **options, **common)


def _quantities(record: AnalysisRecord, curve: Forecast, variables: list[str]) -> None:
    record.peaks = {name: curve.peak(name) for name in variables}
    units = {record.inputs.data.units.get(name) for name in variables}
    # Only two things in one known unit can be said to overtake each other.
    if len(variables) == 2 and len(units) == 1 and None not in units:
        a, b = variables
        record.overtaking = {pair: curve.overtaking(*pair) for pair in ((a, b), (b, a))}


def _validate(
    record: AnalysisRecord, kept_back: Observations, common: dict[str, Any]
) -> pd.DataFrame:
    """The values kept back, each beside every model's widest forecast of it."""
    parts = []
    for outcome in record.outcomes.values():
        for condition, forecasts in outcome.forecasts.items():
            if (own := kept_back_under(kept_back, condition)) is None:
                continue
            times, kind = np.unique(own.runs.times), forecasts[-1].kind
            found = forecast(outcome.source, times, kind, condition=condition, **common).table
            columns = ["variable", "time", "kind", "median", "lower", "upper"]
            rows = own.table.assign(_side=own.runs.censoring).merge(found[columns])
            # A limit agrees with the forecast if the interval reaches past it.
            sides = rows.pop("_side")
            reaches_down = (rows["lower"] <= rows["value"]) | (sides == ABOVE)
            reaches_up = (rows["upper"] >= rows["value"]) | (sides == BELOW)
            parts.append(rows.assign(model=outcome.name, inside=reaches_down & reaches_up))
    table = pd.concat(parts).set_index("model") if parts else pd.DataFrame()
    if table.empty:
        raise DataError("None of them is of a variable and a condition that was forecast.")
    return table


def kept_back_under(kept_back: Observations | None, condition: str | None) -> Observations | None:
    """The values that a condition's forecast speaks for: all, unless both name conditions."""
    if kept_back is None or condition is None or not kept_back.conditions:
        return kept_back
    levels, codes = kept_back.runs.condition.levels, kept_back.runs.condition.codes
    return kept_back.subset(codes == levels.index(condition)) if condition in levels else None


def _omit(record: AnalysisRecord, note: str) -> None:
    if note not in record.omissions:
        record.omissions.append(note)
