"""The whole analysis in one call: data and any models in, a report out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from hortega.core.arrays import as_count, choose_seed
from hortega.core.errors import require_known
from hortega.core.names import listed
from hortega.core.results import Result
from hortega.core.storage import PathLike
from hortega.core.workers import Workers, count_workers
from hortega.data.reader.reading import read_data
from hortega.decision.planning import MOST_ANIMALS
from hortega.inference.calibration import DEFAULT_ESS
from hortega.inference.fit import Fit
from hortega.report.folder import Folder
from hortega.report.page import write_report
from hortega.report.parts import Page, Section
from hortega.workflow import findings, provenance
from hortega.workflow.inputs import gather
from hortega.workflow.methods import methods
from hortega.workflow.sections import Sections, caveats
from hortega.workflow.steps import AnalysisRecord, analyse
from hortega.workflow.tables import tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Analysis(Result):
    """Everything that `run` found.

    Attributes:
        record: The result of each step, such as `record.comparison` or `record.design`.
        report: The path of the page, if one was written.
    """

    record: AnalysisRecord
    report: Path | None = None

    @property
    def ok(self) -> bool:
        """Whether every step finished and every fit converged, and the lead explains something."""
        record, lead = self.record, self.record.lead and self.record.lead.fit
        return not (record.failures or record.unconverged or (lead and not lead.judgement.usable))

    @property
    def failures(self) -> dict[str, str]:
        """Why each step that failed did so."""
        return dict(self.record.failures)

    @property
    def fits(self) -> dict[str, Fit]:
        """The fit of each model."""
        return {name: one.fit for name, one in self.record.outcomes.items() if one.fit}

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, under the name of its CSV file."""
        return tables(self.record)

    @property
    def table(self) -> pd.DataFrame:
        """The forecasts or, if there are none, the parameters."""
        return self.tables.get("forecast", self.tables.get("parameters", pd.DataFrame()))

    @property
    def headline(self) -> str:
        """The findings, as the report opens with them."""
        verdict = findings.verdict(self.record)
        lines = [f"{verdict.lead} {verdict.text}"]
        for title, sentences in findings.findings(self.record).items():
            lines += ["", title, *(f"- {sentence}" for sentence in sentences)]
        return "\n".join(lines + ["", f"Report: {self.report}"] * (self.report is not None))

    def plot(self) -> Figure:
        """The leading model's forecast or, if there is none, the data."""
        lead, inputs = self.record.lead, self.record.inputs
        if lead and lead.forecasts:
            return next(iter(lead.forecasts.values()))[-1].plot(data=inputs.validation)
        return inputs.data.plot()


def run(
    data: Any,
    models: Any = (),
    out: PathLike | None = None,
    *,
    until: float | None = None,
    scenarios: str | Iterable[str] = (),
    validation: Any = None,
    budget: int = 12,
    ess: int = DEFAULT_ESS,
    title: str | None = None,
    seed: int | None = None,
    workers: Workers = None,
    **hints: Any,
) -> Analysis:
    """Fit, check, compare and forecast, say what to measure next, and write a report.

    Bad input is refused before the long work. After that, a step that fails is recorded in the
    result and in the report, and the rest go on: see `Analysis.ok`.

    Args:
        data: Anything that `read_data` takes, or a PEtab problem or its file, without models.
        models: A model or its file, a list of them, or a mapping from names to them. With none,
            equations are discovered. A function `(data, seed) -> fit` stands for a model that is
            chosen from the data, and is repeated in each fold of the comparison.
        out: The folder for report.html, the figures and the tables. With None, nothing is written.
        until: The end of the forecast. By default it reaches half as far again as the data.
        scenarios: Interventions to forecast, such as "at t = 3: k = k/2".
        validation: Values kept back from the fits, to set beside the forecasts.
        budget: How many animals or samples the plan for further measurements shares out.
        ess: The least effective sample size of each fit.
        title: The report's heading.
        **hints: Options of `read_data`, such as `time=` or `study=`.
    """
    for name in hints:
        require_known(name, [*run.__kwdefaults__, *read_data.__kwdefaults__], "option")  # type: ignore[misc]
    inputs = gather(data, models, validation, scenarios, until, hints)
    options = {
        "ess": as_count(ess, "ess"),
        "budget": as_count(budget, "budget", most=MOST_ANIMALS),
        "seed": choose_seed(seed),
    }
    count_workers(workers)
    folder = None if out is None else Folder(out, inputs.files)
    record = analyse(inputs, workers=workers, **options)
    analysis = Analysis(
        record=record,
        seed=options["seed"],
        settings=options | ({"until": inputs.until} if inputs.until > inputs.start else {}),
        warnings=tuple(caveats(record)),
    )
    return analysis if folder is None else publish(analysis, folder, title)


def publish(
    analysis: Analysis,
    folder: Folder,
    title: str | None = None,
    *,
    extra: Sequence[Section] = (),
    command: str | None = None,
) -> Analysis:
    """Write the report, with any `extra` sections, and the `command` that makes it if known."""
    record, data = analysis.record, analysis.record.inputs.data
    files = provenance.files(record, analysis.tables)
    sections = [*Sections(record).results(), *extra, methods(record), files]
    sections.append(provenance.rerun(record, analysis.settings, command))
    page = Page(
        title or f"Time course of {listed(data.variables, most=4)}",
        [section for section in sections if section.parts],
        subtitle=f"An analysis of {Path(data.name).name} by Hortega",
    )
    return replace(analysis, report=write_report(page, folder))
