"""`hortega reproduce`: both papers computed again, in one report with a verdict on each claim."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from hortega.core.arrays import choose_seed
from hortega.core.errors import quietly, warn
from hortega.core.names import readable
from hortega.core.progress import progress
from hortega.core.results import Result
from hortega.core.storage import PathLike
from hortega.core.workers import Workers, count_workers
from hortega.microglia.papers import data_driven, data_driven_pages, mechanistic, mechanistic_pages
from hortega.microglia.papers.claims import AGREES, DIFFERS, NOT_CHECKABLE, tabulate
from hortega.report.folder import Folder
from hortega.report.page import write_report
from hortega.report.parts import Items, Page, Section, TableBlock, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SOURCES = (
    "Mechanistic: Amato and Arnold, A data-informed mathematical model of microglial cell dynamics "
    "during ischemic stroke in the middle cerebral artery (arXiv:2403.15284).",
    "Data-driven: Amato and Arnold, Data-driven modeling and prediction of microglial cell "
    "dynamics in the ischemic penumbra (arXiv:2404.10915). Only an excerpt was available. Its "
    "SINDy coefficients, posterior means and formula for the band are known at second hand.",
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Reproduction(Result):
    """What holds of the two papers. `report` is the page that was written."""

    claims: pd.DataFrame
    report: Path

    @property
    def headline(self) -> str:
        return _tally(self.claims)

    @property
    def table(self) -> pd.DataFrame:
        """Each claim: paper, claim, published, computed, verdict, tolerance and explanation."""
        return self.claims

    def plot(self) -> Figure:
        """How many claims of each paper have each verdict."""
        from hortega.figures.charts import draw_bars

        counts = pd.crosstab(self.claims["verdict"], self.claims["paper"])
        return draw_bars(list(counts.index), {str(p): counts[p] for p in counts}, xlabel="claims")


def reproduce(out: PathLike, *, seed: int | None = 1, workers: Workers = None) -> Reproduction:
    """Compute both papers again, and write report.html, claims.csv, figures and tables to `out`."""
    seed, folder = choose_seed(seed), Folder(out)
    count_workers(workers)
    # The papers' shortcuts draw warnings, which the report turns into findings.
    with progress("Reproducing the papers", 4) as advance, quietly():
        first = mechanistic.compute(seed, workers)
        advance(1)
        second = data_driven.compute(seed, workers)
        advance(1)
        claims = tabulate(
            {"mechanistic": mechanistic.claims(first), "data-driven": data_driven.claims(second)}
        )
        sections = [mechanistic_pages.section(first)]
        advance(1)
        sections.append(data_driven_pages.section(second))
        advance(1)
    doubts = [
        text
        for fit in [*first.trusted, *second.fits.values()]
        if not fit.converged
        for text in fit.warnings[-1:]
    ]
    page = Page(
        "The two microglia papers, reproduced",
        [_verdicts(claims, doubts), *sections, _claims(claims)],
        f"Every number on this page was computed for it, with seed {seed}.",
    )
    report = write_report(page, folder)
    return Reproduction(claims=claims, report=report, seed=seed, warnings=warn(*doubts))


def _tally(claims: pd.DataFrame) -> str:
    agree, differ, other = (
        (claims["verdict"] == v).sum() for v in (AGREES, DIFFERS, NOT_CHECKABLE)
    )
    return f"Of {len(claims)} claims, {agree} agree, {differ} differ and {other} cannot be checked."


def _verdicts(claims: pd.DataFrame, doubts: list[str]) -> Section:
    differing = _readable(claims[claims["verdict"] == DIFFERS])
    why = differing["explanation"]
    differing["explanation"] = why.mask(why == why.shift(), "As above.")
    table = TableBlock(
        differing[["claim", "published", "computed", "explanation"]], rows=len(differing)
    )
    return Section(
        "What holds",
        [
            Text(
                "A claim agrees if the computed value is within its tolerance.", lead=_tally(claims)
            ),
            *(Text(doubt, tone="bad") for doubt in doubts),
            Items(SOURCES),
            Section("Where the papers differ", [table]),
        ],
    )


def _claims(claims: pd.DataFrame) -> Section:
    table = TableBlock(
        claims,
        "claims",
        "The file has the unrounded values, and the explanations.",
        rows=len(claims),
        shown=_readable(claims).drop(columns="explanation"),
        tones={AGREES: "good", DIFFERS: "bad", NOT_CHECKABLE: "caution"},
    )
    return Section("Every claim", [table])


def _readable(claims: pd.DataFrame) -> pd.DataFrame:
    def text(value: float | str) -> str:
        return value if isinstance(value, str) else "" if pd.isna(value) else readable(value, 5)

    return claims.assign(
        **{column: claims[column].map(text) for column in ("published", "computed")}
    )
