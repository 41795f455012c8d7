"""Every number of an analysis, in tidy tables."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from hortega.workflow.steps import AnalysisRecord, Outcome

CONTENTS = {
    "forecast": "Every forecast by model, condition, kind, variable and time.",
    "quantities": "Peaks and crossings of the curves.",
    "scenarios": "The difference that each scenario makes.",
    "kept-back-forecast": "The values kept back, with their forecasts.",
    "parameters": "The posterior of each parameter, with its diagnostics.",
    "answers": "The separate answers of a fit, each with its share and its own intervals.",
    "coefficients": "The coefficients of the dynamic Bayesian networks.",
    "equations": "The leading discovered models, with their probabilities.",
    "terms": "The probability and the coefficient of each term.",
    "identifiability": "What the data can fix.",
    "profiles": "The profile likelihoods.",
    "sensitivity": "Sobol indices over all states.",
    "sensitivity-by-state": "Sobol indices of each state.",
    "checks": "Posterior predictive checks.",
    "residuals": "Each value with its replicates and its residual.",
    "foundations": "Whether the priors or the fixed values decide each answer.",
    "influence": "How far the fit moves without each value, time and group.",
    "influence-by-parameter": "The same for each parameter.",
    "comparison": "The models' scores on values left out.",
    "comparison-by-value": "The same for each value.",
    "design": "The information in each possible measurement.",
    "plan": "How to share out the next measurements.",
}


def tables(record: AnalysisRecord) -> dict[str, pd.DataFrame]:
    """Each table of `CONTENTS` for which there are numbers."""
    outcomes = [*record.outcomes.values(), *filter(None, [record.stacked])]

    def by_model(pick: Callable[[Outcome], Any]) -> pd.DataFrame | None:
        return _stack({outcome.name: pick(outcome) for outcome in outcomes}, "model")

    quantities = [q.table for q in (*record.peaks.values(), *record.overtaking.values())]
    scenarios = {
        (one.treated.request.intervention, one.treated.request.condition or ""): one.table
        for one in record.scenarios
    }
    comparison, influence, design = record.comparison, record.influence, record.design
    found = {
        "forecast": by_model(forecast_table),
        "quantities": pd.concat(quantities) if quantities else None,
        "scenarios": _stack(scenarios, "scenario", "condition"),
        "kept-back-forecast": record.validation,
        "parameters": by_model(lambda one: one.fit and one.fit.table),
        "answers": by_model(lambda one: one.fit.modes if one.fit and one.fit.ambiguity else None),
        "coefficients": by_model(lambda one: one.network and one.network.table),
        "equations": by_model(lambda one: one.discovery and one.discovery.table),
        "terms": by_model(lambda one: one.discovery and one.discovery.inclusion),
        "identifiability": by_model(lambda one: one.identification and one.identification.table),
        "profiles": by_model(lambda one: one.identification and one.identification.profiles),
        "sensitivity": by_model(lambda one: one.sensitivity and one.sensitivity.table),
        "sensitivity-by-state": by_model(lambda one: one.sensitivity and one.sensitivity.by_output),
        "checks": by_model(lambda one: one.checks and one.checks.table),
        "residuals": by_model(lambda one: one.checks and one.checks.pointwise),
        "foundations": record.foundations and record.foundations.table,
        "influence": influence and influence.table,
        "influence-by-parameter": influence and influence.shifts,
        "comparison": comparison and comparison.table,
        "comparison-by-value": comparison and comparison.pointwise,
        "design": design and design.table,
        "plan": design and design.plan,
    }
    return {name: table for name, table in found.items() if isinstance(table, pd.DataFrame)}


def forecast_table(outcome: Outcome) -> pd.DataFrame | None:
    """All the forecasts of one model."""
    parts = {
        condition: pd.concat([forecast.table for forecast in forecasts])
        for condition, forecasts in outcome.forecasts.items()
    }
    return parts[None] if None in parts else _stack(parts, "condition")


def _stack(parts: Mapping[Any, Any], *names: str) -> pd.DataFrame | None:
    present = {key: part for key, part in parts.items() if part is not None and len(part)}
    return pd.concat(present, names=list(names)) if present else None
