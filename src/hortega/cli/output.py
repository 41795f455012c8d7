"""Showing a result, and saving it under the names that the user gave."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import hortega as ht
from hortega.cli.console import FAILED, remark, say
from hortega.core.errors import InputError
from hortega.core.storage import write_bytes

FIGURES = (".png", ".svg")
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a file that exists.")]


@dataclass(frozen=True)
class Saving:
    """Where a result goes, besides standard output."""

    out: Annotated[
        list[Path] | None,
        Option(
            "--out",
            "-o",
            metavar="FILE",
            help="Save the table (.csv), the figure (.png, .svg) or, where there is one, the fit "
            "(.nc) or the model (.ode). Repeat it for several.",
        ),
    ] = None
    overwrite: Overwrite = False

    def check(self, inputs: list[Path], *more: str) -> None:
        """Refuse, before the work, any name that could not be written after it."""
        for path in self.out or ():
            if path.suffix.lower() not in (kinds := (*more, ".csv", *FIGURES)):
                raise InputError(f"--out {path}: end the name with one of {', '.join(kinds)}.")
            if any(os.path.realpath(path) == os.path.realpath(file) for file in inputs):
                raise InputError(f"{path} is an input of this command. Choose another name.")
            if path.exists() and not self.overwrite:
                raise InputError(f"{path} exists. Choose another name, or add --overwrite.")
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise InputError(f"Cannot write {path}: {folder} is not a writable folder.")

    def deliver(self, result: Any, *, csv: str | None = None, text: str | None = None) -> None:
        """Save the result, and show it: as a table to a person, and as CSV to a program.

        `csv` stands in for the table, and `text` for all that is shown.
        """
        from hortega.data.export import csv_text, marked

        csv = csv_text(result.table) if csv is None else csv
        for path in self.out or ():
            kind = path.suffix.lower()
            if kind in (".nc", ".ode"):
                (result if kind == ".nc" else result.model).save(path, overwrite=self.overwrite)
            else:
                content = marked(csv) if kind == ".csv" else _drawn(result, kind)
                write_bytes(path, content, overwrite=self.overwrite)
        if text is not None:
            say(text)
        elif sys.stdout.isatty():
            table = result.table
            shown = table.to_string(
                index=any(table.index.names), max_rows=80, float_format="{:.6g}".format, na_rep=""
            )
            say(f"{shown}\n\n{result.headline}")
        else:
            say(csv)
            remark(result.headline)


def require_usable(*results: Any) -> None:
    """End as a failed analysis if a fit or a search did not converge, or all explain nothing."""
    fits = [result for result in results if isinstance(result, ht.Fit)]
    is_useless = fits and not any(fit.judgement.usable for fit in fits)
    if is_useless or not all(result.converged for result in results):
        raise Exit(FAILED)


def _drawn(result: Any, suffix: str) -> bytes:
    from hortega.figures.style import export

    return export(result.plot(), "png" if suffix == ".png" else "svg")
