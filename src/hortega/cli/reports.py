"""The commands that write a folder with a report."""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import hortega as ht
from hortega.cli.console import FAILED, say
from hortega.cli.options import Computing, Ess, Names, Reading, Until, stated
from hortega.cli.sources import Sources
from hortega.core.errors import InputError

Out = Annotated[
    Path, Option("--out", "-o", metavar="DIR", help="The folder for the report and its files.")
]


def run(
    files: Annotated[
        list[Path],
        Argument(metavar="DATA [MODEL ...]", help="A table and any models, or a PEtab problem."),
    ],
    reading: Reading,
    computing: Computing,
    out: Out = Path("results"),
    until: Until = None,
    scenario: Annotated[Names, Option(metavar="LINE", help="An intervention to forecast.")] = None,
    validation: Annotated[
        Path | None, Option(metavar="FILE", help="Values kept back, to set beside the forecast.")
    ] = None,
    budget: Annotated[int | None, Option(metavar="N", help="Animals to plan for.")] = None,
    ess: Ess = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The report's heading.")] = None,
) -> None:
    """Go from a table to a forecast and a report.

    Each model is fitted, checked and compared with the others. With no model, equations are
    sought in the data. A rerun replaces only Hortega's own, unedited files.

    \b
    Examples:
      hortega run counts.xlsx --out results
      hortega run counts.csv a.ode b.ode --until 50 --seed 1
      hortega run counts.csv a.ode --scenario "at t = 3: k = k/2"
    """
    sources = Sources.of(files, reading)
    if (data := sources.data or sources.problem) is None:
        raise InputError("Give a table of data, or a PEtab problem.")
    options = stated(scenarios=scenario, validation=validation, budget=budget, ess=ess, title=title)
    with computing.connected() as common:
        _conclude(
            ht.run(data, sources.models, out, until=until, **options, **common, **sources.hints)
        )


def demo(computing: Computing, out: Out = Path("hortega-demo")) -> None:
    """Analyse the bundled study of microglia.

    The folder also gets the study's table and model, to copy and edit.

    \b
    Example:
      hortega demo --out demo
    """
    from hortega.microglia.demo import demo as analyse

    with computing.connected() as common:
        _conclude(analyse(out, **common))


def reproduce(computing: Computing, out: Out = Path("hortega-papers")) -> None:
    """Recompute both microglia papers, claim by claim.

    The verdicts are in claims.csv. The exit status is 0 whatever they are.

    \b
    Example:
      hortega reproduce --out papers
    """
    from hortega.microglia.reproduction import reproduce as recompute

    with computing.connected() as common:
        result = recompute(out, **common)
    say(f"{result.headline}\nReport: {result.report}")


def _conclude(analysis: ht.Analysis) -> None:
    lines = analysis.headline.splitlines()
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 100)
        lines[:-1] = (textwrap.fill(line, width, subsequent_indent="  ") for line in lines[:-1])
    say("\n".join(lines))
    if not analysis.ok:
        raise Exit(FAILED)
