"""The results in plain sentences, for a reader who will look at nothing else."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from hortega.core.names import listed, readable, span
from hortega.data.observations import Observations
from hortega.data.runs import ABOVE, BELOW, EXACT
from hortega.prediction.adapters import as_forecaster
from hortega.prediction.forecasting import Forecast
from hortega.prediction.summaries import percent
from hortega.report.parts import Text
from hortega.workflow.steps import AnalysisRecord, Outcome

MOST_SENTENCES = 6
MOST_QUOTED = 3  # equations
NOTABLE_RATIO = 3.0
_BOUNDS = {frozenset(): "", frozenset([BELOW]): "below ", frozenset([ABOVE]): "above "}
_CLOCKS = {"": "time", "days": "day", "weeks": "week", "months": "month", "years": "year"}


def findings(record: AnalysisRecord) -> dict[str, list[str]]:
    """The sentences under each heading that has any."""
    topics = {
        "What the data show": describe_data(record.inputs.data),
        "What is forecast, and how surely": _forecasts(record),
        "What these data can and cannot tell": _limits(record),
        "What to measure next": _plan(record),
    }
    said = {title: list(sentences) for title, sentences in topics.items()}
    return {title: sentences for title, sentences in said.items() if sentences}


def verdict(record: AnalysisRecord) -> Text:
    """Whether the findings can be relied on."""
    faults = [f"{step} failed." for step in record.failures]
    faults += [f"The fit of {name} did not converge." for name in record.unconverged]
    if faults:
        advice = "See Diagnostics before relying on anything here."
        return Text(" ".join([*faults[:MOST_SENTENCES], advice]), lead="Incomplete.", tone="bad")
    lead = record.lead
    if lead and lead.discovery:
        text = (
            "No model was given, so equations were sought in the data. They describe these "
            "values, and need not be the mechanism behind them."
        )
        return Text(text, lead="Exploratory.", tone="caution")
    if lead and lead.fit and not lead.fit.ok:
        text = f"The verdict on '{lead.name}' is {lead.fit.verdict}"
        if lead.fit.judgement.usable:
            return Text(text, lead="Use with care.", tone="caution")
        return Text(text, lead="Do not use.", tone="bad")
    if record.comparison and (doubts := record.comparison.table["unreliable"] > 0).any():
        names = listed(f"'{name}'" for name in doubts.index[doubts])
        text = f"The fits converged, but the comparison's score for {names} is doubtful."
        return Text(f"{text} See Diagnostics.", lead="Use with care.", tone="caution")
    checked = f", and no check finds a misfit of '{lead.name}'" if lead and lead.checks else ""
    return Text(
        f"Every step finished, every fit converged{checked}.", lead="Complete.", tone="good"
    )


def describe_data(data: Observations) -> Iterator[str]:
    """How much was measured, how the means move, and how far the values disagree."""
    table, times = data.table.assign(censoring=data.runs.censoring), data.table["time"]
    counts = {k: len(data.runs.factor(k).levels) for k in ("condition", *data.labels[:2])}
    groups = listed([_count_of(label, count) for label, count in counts.items() if count > 1])
    span = moment(times.min(), data)
    if times.nunique() > 1:
        span = f"{times.nunique():,} times, from {span} to {moment(times.max(), data)}"
    yield (
        f"There are {len(table):,} values of {listed(data.variables)}, at {span}"
        f"{f', in {groups}' if groups else ''}."
    )
    keys = ["variable", "condition"] if len(data.conditions) > 1 else ["variable"]
    series = table.groupby(keys, sort=False)
    yield from _first((_course(data, key, rows) for key, rows in series), series.ngroups)
    ranges = table[table["value"] > 0].groupby([*keys, "time"])["value"].agg(["min", "max"])
    if len(ratios := ranges["max"] / ranges["min"]) and ratios.max() > NOTABLE_RATIO:
        where: Any = ratios.idxmax()
        yield (
            f"Values taken at one time differ up to {readable(ratios.max(), 2)}-fold "
            f"({where[0]} at {moment(where[-1], data)})."
        )


def describe_forecast(forecasts: list[Forecast], data: Observations) -> Iterator[str]:
    """Where each measured variable stands at the last time."""
    curve, widest = forecasts[0], forecasts[-1]
    end, condition = curve.times.max(), curve.request.condition
    last = [f.table[f.table["time"] == end].set_index("variable") for f in (curve, widest)]
    grouped = widest.kind == "new_study"
    new = f"a new {_group_word(widest)}" if grouped else "a single new measurement"
    for name in widest.paths:
        typical, single = (table.loc[name].to_dict() for table in last)
        yield (
            f"At {moment(end, data)}, {'the typical ' * grouped}{name}"
            f"{under(condition, data)} is forecast at "
            f"{_amount(typical['median'], data.units.get(name))} (95% interval {_span(typical)}). "
            f"The interval for {new} is {_span(single)}."
        )


def moment(time: float, data: Observations) -> str:
    """A time as one would say it: "day 7", "12 h" or "time 3"."""
    unit, text = data.units.get("time", ""), f"{time:.6g}"
    if np.isinf(time):
        return "the steady state"
    return f"{_CLOCKS[unit]} {text}" if unit in _CLOCKS else f"{text} {unit}"


def under(condition: str | None, data: Observations) -> str:
    """Words that name the condition, where there is a choice."""
    return f" under '{condition}'" if condition and (condition,) != data.conditions else ""


def _course(data: Observations, key: Any, rows: pd.DataFrame) -> str:
    by_time = rows.groupby("time")["value"]
    means, counts = by_time.mean(), by_time.size()
    subject = f"{'The mean of ' * bool(counts.max() > 1)}{key[0]}"
    subject += under(key[1], data) if key[1:] else ""

    def point(time: Any, unit: str | None = None) -> str:
        lone = " (a single value)" * bool(counts[time] == 1 < counts.median())
        # A mean that includes a limit of detection is itself only a limit.
        sides = frozenset(rows["censoring"][rows["time"] == time])
        bound = _BOUNDS.get(sides - {EXACT}, "roughly ")
        return f"{bound}{_amount(means[time], unit)} at {moment(time, data)}{lone}"

    first, last, unit = means.index[0], means.index[-1], data.units.get(key[0])
    if first == last:
        return f"{subject} is {point(first, unit)}."
    text = f"{subject} goes from {point(first, unit)} to {point(last)}"
    margin, ends = 0.2 * np.ptp(means), means[[first, last]]
    if means.max() > ends.max() + margin:
        return f"{text}, by way of a high of {point(means.idxmax())}."
    if means.min() < ends.min() - margin:
        return f"{text}, by way of a low of {point(means.idxmin())}."
    return f"{text}."


def _forecasts(record: AnalysisRecord) -> Iterator[str]:
    lead, inputs, data = record.lead, record.inputs, record.inputs.data
    if record.comparison:
        yield record.comparison.headline
    if not (lead and lead.forecasts):
        return
    if lead.discovery:
        if len(data.variables) <= MOST_QUOTED:
            yield f"The most probable equations are {lead.discovery.table['equations'].iloc[0]}."
        if lead.discovery.decisive:
            yield lead.discovery.verdict
    if len(record.outcomes) > 1:
        yield f"The forecasts here are those of the model '{lead.name}'."
    sentences = [text for one in lead.forecasts.values() for text in describe_forecast(one, data)]
    yield from _first(sentences, len(sentences))
    for name, peak in record.peaks.items():
        height, when = peak.table.iloc[0], peak.table.iloc[1]
        sharp = when["upper"] - when["lower"] < (inputs.until - inputs.start) / 2
        if sharp and inputs.start < when["lower"] and when["upper"] < inputs.until:
            yield (
                f"{name} peaks at {_amount(height['median'], data.units.get(name))} "
                f"({_span(height)}), {_around(when, data)}."
            )
    for (name, other), crossing in record.overtaking.items():
        if crossing.probability > 0.5:
            yield (
                f"{name} overtakes {other} {_around(crossing.table.iloc[0], data)}; "
                f"the probability that it does so at all is {_chance(crossing.probability)}."
            )
    for scenario in record.scenarios:
        request, end = scenario.treated.request, scenario.treated.times.max()
        rows = scenario.table[scenario.table["time"] == end]
        changes = [
            f"{row['variable']} by {readable(row['difference'])} ({_span(row)})"
            for _, row in rows.iterrows()
        ]
        yield (
            f'The scenario "{request.intervention}" changes {listed(changes)} '
            f"at {moment(end, data)}{under(request.condition, data)}."
        )
    if record.validation is not None and lead.name in record.validation.index:
        inside = record.validation.loc[[lead.name], "inside"]
        yield f"Of {len(inside):,} values kept back, {inside.sum():,} lie in their 95% interval."


def _limits(record: AnalysisRecord) -> Iterator[str]:
    lead, inputs = record.lead, record.inputs
    if lead is None:
        return
    if lead.discovery and not lead.discovery.decisive:
        yield lead.discovery.verdict
    if lead.fit:
        yield from map(str.strip, lead.fit.ambiguity)
    if lead.identification:
        yield lead.identification.headline
    if record.foundations:
        yield from record.foundations.sentences
    if hidden := _unmeasured(lead):
        yield f"Only the equations, and no measurement, speak for {listed(hidden)}."
    if lead.forecasts and inputs.until > inputs.last:
        yield (
            f"The data end at {moment(inputs.last, inputs.data)}. After that, the intervals hold "
            "only if nothing that the equations leave out comes into play."
        )
    yield from record.omissions


def _unmeasured(outcome: Outcome) -> list[str]:
    if outcome.fit is None:
        return []
    model = outcome.fit.model
    seen = model.reach(*(model.observations[v].prediction for v in outcome.fit.data.variables))
    return [state for state in model.states if state not in seen]


def _plan(record: AnalysisRecord) -> Iterator[str]:
    design, data = record.design, record.inputs.data
    if design is None or design.plan is None:
        return
    best, condition = design.table.iloc[0], design.settings.get("condition")
    yield (
        f"To {design.aim}, the most informative single measurement is {best['variable']} at "
        f"{moment(best['time'], data)}{under(condition, data)}."
    )
    plan = zip(design.plan["animals"], design.plan["time"], strict=True)
    steps = listed([f"{count} at {moment(time, data)}" for count, time in plan])
    gain = design.information / design.evenly - 1 if design.evenly > 0 else 0.0
    worth = f"{gain:.0%} more than" if gain >= 0.01 else "about as much as"
    yield (
        f"With {design.plan['animals'].sum():,} more animals or samples, take {steps}. "
        f"That should tell {worth} spacing them evenly."
    )


def _first(sentences: Iterable[str], count: int) -> Iterator[str]:
    for _, sentence in zip(range(MOST_SENTENCES), sentences, strict=False):
        yield sentence
    if count > MOST_SENTENCES:
        yield f"The other {count - MOST_SENTENCES:,} series are in the figures and tables."


def _group_word(forecast: Forecast) -> str:
    fit = as_forecaster(forecast.source).calibration
    labels = {effect.label for effect in fit.model.random_effects} if fit else set()
    return "study" if len(labels) != 1 else labels.pop()


def _count_of(label: str, count: int) -> str:
    plurals = {"study": "studies", "condition": "conditions", "mouse": "mice"}
    return f"{count:,} {plurals.get(label, f'groups by {label}')}"


def _amount(value: float, unit: str | None) -> str:
    return f"{readable(value)} {unit or ''}".rstrip()


def _span(row: Any) -> str:
    return span(row["lower"], row["upper"])


def _around(row: Any, data: Observations) -> str:
    # A time needs as many digits as resolve its interval: a year may be 1903.5.
    digits = 1 - int(np.floor(np.log10(max(row["upper"] - row["lower"], 1e-9))))
    median, lower, upper = (round(float(row[k]), digits) for k in ("median", "lower", "upper"))
    return f"around {moment(median, data)} ({lower:g} to {upper:g})"


def _chance(share: float) -> str:
    return "over 99%" if share > 0.99 else percent(round(share, 2))
