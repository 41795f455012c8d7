"""The report of an analysis, section by section."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hortega.core.errors import ModelError
from hortega.core.names import listed, readable, span
from hortega.decision.foundations import Foundations
from hortega.inference.fit import Fit
from hortega.learning.discovery.findings import Discovery
from hortega.model.printer import event_text
from hortega.model.priors import Prior
from hortega.report.parts import (
    CodeBlock,
    EquationBlock,
    Items,
    Part,
    Picture,
    Section,
    TableBlock,
    Text,
    Tone,
)
from hortega.workflow import findings
from hortega.workflow.steps import MOST_DRAWN, AnalysisRecord, Outcome, at_medians, kept_back_under
from hortega.workflow.tables import forecast_table
from hortega.workflow.timing import round_step

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TYPESET = 40  # equations
DIGEST_TIMES = 5


class Sections:
    """Builds each section. One that cannot be written, or a figure, fails like any step."""

    def __init__(self, record: AnalysisRecord) -> None:
        self.record, self.data = record, record.inputs.data

    def results(self) -> list[Section]:
        """From the findings to the diagnostics."""
        record = self.record
        body = {
            "Data": self._data(),
            "Forecast": self._forecast(),
            "Comparison": self._comparison(),
        }
        for name, outcome in record.outcomes.items():
            body[f"Model: {name}" if len(record.outcomes) > 1 else "Model"] = self._model(outcome)
        body |= {"Next measurements": self._design(), "Diagnostics": self._diagnostics()}
        *earlier, diagnostics = [self._section(title, parts) for title, parts in body.items()]
        topics = self._section("Findings", self._topics())
        # These are written last, so that they know of every failure.
        causes = [
            Text(why, lead=f"{step} failed.", tone="bad") for step, why in record.failures.items()
        ]
        opening = Section(topics.title, [findings.verdict(record), *topics.parts])
        return [opening, *earlier, Section(diagnostics.title, [*causes, *diagnostics.parts])]

    def _section(self, title: str, parts: Iterator[Part]) -> Section:
        written: list[Part] = []
        with self.record.step(f"Writing the section '{title}'"):
            written.extend(parts)
        return Section(title, written)

    def _topics(self) -> Iterator[Part]:
        for title, sentences in findings.findings(self.record).items():
            yield Section(title, [Items(sentences)])

    def _picture(
        self,
        draw: Callable[[], Figure],
        name: str,
        caption: str,
        alt: str,
        of: Outcome | None = None,
    ) -> Sequence[Part]:
        name += f"-{of.name}" if of and len(self.record.outcomes) > 1 else ""
        with self.record.step(f"Drawing the figure '{name}'"):
            return [Picture(draw(), name, caption, alt)]
        return []

    def _data(self) -> Iterator[Part]:
        alt = " ".join(["The measured values over time.", *findings.describe_data(self.data)])
        yield from self._picture(self.data.plot, "data", "The values as they were read.", alt)
        if notes := [*self.data.notes, *self.data.warnings]:
            yield "How the table was read:"
            yield Items(notes)

    def _forecast(self) -> Iterator[Part]:
        record, lead = self.record, self.record.lead
        if lead is None or not lead.forecasts:
            return
        yield from self._bands(lead)
        caption = "The median and 95% interval of the curve, and the wider interval of a new value."
        yield TableBlock(self._digest(lead), caption=caption)
        if record.validation is not None:
            columns = ["variable", "time", "value", "median", "lower", "upper", "inside"]
            caption = "Values kept back from every fit, beside their forecasts and 95% intervals."
            yield TableBlock(record.validation[columns], caption=caption, tones={"no": "caution"})
        for number, scenario in enumerate(record.scenarios, 1):
            caption = (
                "The curve with and without the intervention, and the difference. Both come from "
                "the same parameter draws, so the difference is better known than either."
            )
            picture = self._picture(scenario.plot, f"scenario-{number}", caption, scenario.headline)
            condition = findings.under(scenario.treated.request.condition, self.data)
            yield Section(f"Scenario{condition}: {scenario.treated.request.intervention}", picture)

    def _bands(self, outcome: Outcome) -> Iterator[Part]:
        kept_back = self.record.inputs.validation
        for condition, forecasts in list(outcome.forecasts.items())[:MOST_DRAWN]:
            shown = kept_back_under(kept_back, condition)
            caption = (
                f"The forecast of the model '{outcome.name}'"
                f"{findings.under(condition, self.data)}"
                ". The dark band holds the curve itself with 95% probability, and the light band "
                "a value yet to be measured."
            )
            yield from self._picture(
                partial(forecasts[-1].plot, data=shown),
                "forecast" + (f"-{condition}" if len(outcome.forecasts) > 1 else ""),
                caption,
                " ".join(findings.describe_forecast(forecasts, self.data)),
                outcome,
            )
        if len(outcome.forecasts) > MOST_DRAWN:
            yield "The forecasts under the other conditions are in forecast.csv."

    def _digest(self, outcome: Outcome) -> pd.DataFrame:
        """A few round times of the forecast, with the curve and the widest kind side by side."""
        table, inputs = forecast_table(outcome), self.record.inputs
        assert table is not None
        steps = table["time"] / round_step((inputs.until - inputs.start) / DIGEST_TIMES)
        wanted = np.isclose(steps, steps.round(), rtol=0, atol=1e-6) & (
            table["time"] > inputs.start
        )
        table = table[wanted | (table["time"] == table["time"].max())]
        keys = [*filter(None, table.index.names), "variable", "time"]
        table = table.reset_index()
        table["interval"] = list(map(span, table["lower"], table["upper"], strict=True))
        widest = next(iter(outcome.forecasts.values()))[-1].kind
        curves = table.loc[table["kind"] == "curve", [*keys, "median", "interval"]]
        values = table.loc[table["kind"] == widest, [*keys, "interval"]]
        names = {"interval_x": "curve", "interval_y": widest.replace("_", " ")}
        return pd.merge(curves, values, on=keys, how="left").rename(columns=names)

    def _comparison(self) -> Iterator[Part]:
        comparison, stacked = self.record.comparison, self.record.stacked
        if comparison is None:
            return
        yield comparison.headline
        caption = "How well each model predicts values that it was not fitted to."
        yield from self._picture(comparison.plot, "comparison", caption, comparison.headline)
        yield TableBlock(
            comparison.table[["elpd", "difference", "difference_se", "weight", "coverage"]],
            caption="elpd is the log score, and higher is better. Weight is the share in the "
            "stacked forecast, and coverage the share of values inside their 95% interval.",
        )
        if stacked and stacked.forecasts:
            yield "The stacked forecast mixes the models in the shares that predict best."
            yield from self._bands(stacked)

    def _model(self, outcome: Outcome) -> Iterator[Part]:
        source = outcome.source
        model = source.original if outcome.fit else source.model
        if len(model.equations) + len(model.expressions) <= MOST_TYPESET:
            found_in_data = outcome.name not in self.record.inputs.models
            yield EquationBlock(
                at_medians(outcome.fit) if outcome.fit else model, values=found_in_data
            )
        else:
            yield "The equations are too many to show. They are in the model's file."
        if model.events:
            yield CodeBlock("\n".join(map(event_text, model.events[:MOST_TYPESET])))
        if outcome is not self.record.lead:
            yield from self._bands(outcome)
        if outcome.fit:
            yield from self._posterior(outcome, outcome.fit)
        elif outcome.discovery:
            yield from self._search(outcome, outcome.discovery)
        elif outcome.network:
            caption = "Which variable depends on which, one step of time earlier."
            yield from self._picture(source.plot, "network", caption, source.headline, outcome)
        if found := outcome.identification:
            caption = (
                "How much worse the best fit becomes when one parameter is held at each value. "
                "The data fix a parameter if its curve crosses the dotted line on both sides."
            )
            parts: list[Part] = [
                found.headline,
                TableBlock(found.table[["identifiable", "reason"]]),
            ]
            if len(found.profiles):
                parts += self._picture(found.plot, "profiles", caption, found.headline, outcome)
            yield Section("What the data can fix", parts)
        if indices := outcome.sensitivity:
            caption = (
                "The share of the variation in the states' time integrals that each parameter "
                "causes, when all vary within 20% of their fitted or fixed values."
            )
            picture = self._picture(indices.plot, "sensitivity", caption, indices.headline, outcome)
            yield Section("What matters most", [indices.headline, *picture])

    def _posterior(self, outcome: Outcome, fit: Fit) -> Iterator[Part]:
        shared = fit.table.iloc[: fit.problem.space.shared]
        priors = [_rounded(prior) for prior in fit.problem.space.priors]
        table = shared[["median", "lower", "upper"]].assign(prior=priors)
        parts: list[Part] = [TableBlock(table, caption="Posterior medians and 95% intervals.")]
        if fit.ambiguity:
            parts += map(str.strip, fit.ambiguity)
        if outcome.name in self.record.inputs.models:
            medians = listed(f"{k} {readable(x)}" for k, x in shared["median"].items())
            caption = "Priors and posteriors. Where the two agree, the data add little."
            alt = f"Prior and posterior densities. The posterior medians are {medians}."
            parts += self._picture(fit.plot, "posterior", caption, alt, outcome)
            if len(shared) > 1:
                caption = "Parameters in pairs. In a slanted cloud, one can offset the other."
                parts += self._picture(
                    fit.plot_pairs, "pairs", caption, _closest_pair(fit), outcome
                )
            if fit.assumed:
                parts.append("The model left some things unsaid, so these lines were assumed:")
                parts.append(CodeBlock("\n".join(fit.assumed)))
        yield Section("Parameters", parts)

    def _search(self, outcome: Outcome, search: Discovery) -> Iterator[Part]:
        yield search.verdict
        caption = "The most probable equations and their nearest rivals, over the data."
        yield from self._picture(search.plot, "equations", caption, search.headline, outcome)
        yield TableBlock(
            search.table, caption="The leading models and their probabilities.", rows=8
        )
        caption = "The probability that each term belongs in each equation."
        yield from self._picture(search.plot_inclusion, "terms", caption, search.verdict, outcome)

    def _design(self) -> Iterator[Part]:
        if (design := self.record.design) is not None:
            caption = "What one more value would tell at each time. Dotted lines mark the plan."
            yield from self._picture(design.plot, "design", caption, design.headline)
            if design.plan is not None:
                yield TableBlock(design.plan, caption="The best way found to share out the budget.")

    def _diagnostics(self) -> Iterator[Part]:
        record = self.record
        for outcome in record.outcomes.values():
            if fit := outcome.fit:
                tone: Tone = "good" if fit.ok else "caution" if fit.judgement.usable else "bad"
                text = f"{fit.verdict} {fit.convergence}" if fit.converged else fit.convergence
                lead = f"{outcome.name}:" if fit.converged else f"{outcome.name}: not converged."
                yield Text(text, lead=lead, tone=tone)
            if checks := outcome.checks:
                lead = f"{outcome.name}: {'no misfit found' if checks.passed else 'misfit'}."
                yield Text(checks.headline, lead=lead, tone="good" if checks.passed else "caution")
                caption = "Residuals. About 95% should lie between the outer lines, with no trend."
                yield from self._picture(
                    checks.plot, "residuals", caption, checks.headline, outcome
                )
        if foundations := record.foundations:
            yield Section("What the answers rest on", _foundations(foundations))
        if influence := record.influence:
            caption = "How far each parameter would move without the most influential data."
            picture = self._picture(influence.plot, "influence", caption, influence.headline)
            yield Section("Does any value decide the result?", [influence.headline, *picture])
        if notes := caveats(record):
            yield Section("Notes and warnings", [Items(notes)])


def _foundations(foundations: Foundations) -> list[Part]:
    found = foundations.table
    table = pd.DataFrame(
        {
            "95% interval": list(map(span, found["lower"], found["upper"], strict=True)),
            "decided by": np.where(found["priors_decide"], "the priors", "the data"),
        },
        found.index,
    )
    caption = "What decides each answer."
    if foundations.fixed:
        table["freed"] = list(map(span, found["freed_lower"], found["freed_upper"], strict=True))
        table["moved by"] = found["moved_by"]
        caption += " Freed is its interval if the fixed values are uncertain too."
    return [foundations.headline, TableBlock(table, caption=caption)]


def caveats(record: AnalysisRecord) -> list[str]:
    """Every warning of every step, once."""
    notes: list[str] = []
    for outcome in record.outcomes.values():
        forecasts = [one for several in outcome.forecasts.values() for one in several]
        results = outcome.source, outcome.sensitivity, outcome.identification, outcome.checks
        own = [
            *_warnings(*results, *forecasts),
            *(outcome.fit.problem.remarks if outcome.fit else ()),
        ]
        notes += [f"{outcome.name}: {note}" if len(record.outcomes) > 1 else note for note in own]
    notes += _warnings(record.comparison, record.foundations, record.influence, record.design)
    notes += _warnings(*record.scenarios)
    return list(dict.fromkeys(notes))


def _warnings(*results: Any) -> list[str]:
    return [note for result in results for note in getattr(result, "warnings", ())]


def _rounded(prior: Prior) -> str:
    """A prior as it was typed, but with few digits in the numbers that were worked out."""

    def short(x: float) -> float:
        return x if x == round(x, 5) else float(f"{x:.5g}")

    arguments = tuple(map(short, prior.arguments))
    try:
        return str(Prior(prior.family, arguments, short(prior.lower), short(prior.upper)))
    except ModelError:  # a range too narrow for so few digits
        return str(prior)


def _closest_pair(fit: Fit) -> str:
    space = fit.problem.space
    with np.errstate(all="ignore"):
        matrix = np.triu(np.nan_to_num(np.corrcoef(fit.sample()[:, : space.shared].T)), 1)
    first, second = np.unravel_index(np.abs(matrix).argmax(), matrix.shape)
    return (
        f"Joint posterior densities. The strongest correlation, {matrix[first, second]:.2f}, "
        f"is between {space.names[first]} and {space.names[second]}."
    )
