"""The `hortega` command. Nothing slow is imported until a command runs."""

import gc
import io
import sys
from typing import Annotated

import typer

from hortega import __version__
from hortega.cli import exploring, fitting, reports
from hortega.cli.console import enforce_interrupts, say
from hortega.cli.options import command

COMMANDS = (
    reports.run,
    reports.demo,
    exploring.data,
    exploring.simulate,
    exploring.sensitivity,
    fitting.fit,
    fitting.identify,
    fitting.forecast,
    exploring.discover,
    fitting.compare,
    fitting.design,
    exploring.export,
    reports.reproduce,
)

# Plain help, since importing Rich to draw boxes around it would double the start-up time.
app = typer.Typer(
    rich_markup_mode=None,
    add_completion=False,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for function in COMMANDS:
    app.command()(command(function))


def _show_version(asked: bool) -> None:
    if asked:
        say(f"hortega {__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Dynamic models and honest forecasts from a few noisy time points.

    \b
    Examples:
      hortega demo --out demo
      hortega run counts.xlsx --out results
      hortega run counts.csv model.ode --out results
      hortega fit --help

    The exit status is 0 when done, 1 if the analysis failed, did not converge or explains nothing,
    and 2 for bad input.
    """


def main() -> None:
    """Run the command line."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    enforce_interrupts()
    # Imports make many objects and little garbage. Collecting as usual, and once more on the way
    # out, would add a fifth to a short command.
    gc.set_threshold(100_000, 20, 100)
    try:
        app(prog_name="hortega")
    finally:
        gc.freeze()
