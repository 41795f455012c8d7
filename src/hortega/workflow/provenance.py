"""The files of an analysis, and all that is needed to run it again."""

import hashlib
import platform
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from hortega import __version__
from hortega.report.folder import portable
from hortega.report.parts import CodeBlock, File, Part, Section, TableBlock
from hortega.workflow.steps import AnalysisRecord
from hortega.workflow.tables import CONTENTS

LIBRARIES = ("numpy", "scipy", "sympy", "llvmlite", "pandas")
DATA, KEPT_BACK = "observations.csv", "kept-back.csv"


def files(record: AnalysisRecord, tables: Mapping[str, pd.DataFrame]) -> Section:
    """Every table, model and fit."""
    parts: list[Part] = [
        TableBlock(table, name, CONTENTS[name], rows=0) for name, table in tables.items()
    ]
    for name, outcome in record.outcomes.items():
        if name not in record.inputs.models:
            model = outcome.fit.original if outcome.fit else outcome.source.model
            parts.append(File(f"{name}.ode", str(model), f"The model '{name}', to edit and fit."))
        elif outcome.fit:
            with record.step(f"Saving the fit of {name}"), tempfile.TemporaryDirectory() as scratch:
                outcome.fit.save(path := Path(scratch, "fit.nc"))
                caption = f"The fit of {name}, for the commands forecast and design, or for ArviZ."
                parts.append(File(_own_name("fit", name, "nc", record), path.read_bytes(), caption))
    return Section("Files", parts)


def rerun(record: AnalysisRecord, settings: Mapping[str, Any], command: str | None) -> Section:
    """The command, the inputs as they were understood, their hashes, and the versions."""
    inputs, copies = record.inputs, list(_copies(record))
    hashes = {path.name: digest for path, digest in inputs.files.items() if digest}
    hashes |= {
        f"{copy.name} (as understood)": hashlib.sha256(str(copy.content).encode()).hexdigest()
        for copy in copies
    }
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return Section(
        "Running it again",
        [
            "The same seed gives the same numbers, on any number of cores.",
            CodeBlock(command or _command(record, settings, [copy.name for copy in copies])),
            *copies,
            f"Hortega {__version__} with Python {platform.python_version()} on "
            f"{platform.system()} {platform.machine()}; {versions}. The seed was "
            f"{settings['seed']}. The SHA-256 hashes of the inputs are:",
            CodeBlock("\n".join(f"{digest}  {name}" for name, digest in hashes.items())),
        ],
    )


def _copies(record: AnalysisRecord) -> Iterator[File]:
    inputs = record.inputs
    yield File(DATA, inputs.data.to_csv(), "The data, as they were understood.")
    for name, model in inputs.models.items():
        yield File(_own_name("model", name, "ode", record), str(model), f"The model '{name}'.")
    if inputs.validation is not None:
        yield File(KEPT_BACK, inputs.validation.to_csv(), "The values kept back.")


def _command(record: AnalysisRecord, settings: Mapping[str, Any], copies: list[str]) -> str:
    inputs = record.inputs
    if inputs.recipes or (inputs.petab and not inputs.files):
        return f"ht.run(..., {', '.join(f'{key}={x!r}' for key, x in settings.items())})"
    sources = [next(iter(inputs.files)).name] if inputs.petab else copies[: 1 + len(inputs.models)]
    words = ["hortega", "run", *sources, "--out", "again"]
    words += [
        word for key, x in settings.items() for word in (f"--{key}", str(x).removesuffix(".0"))
    ]
    words += [word for text in inputs.scenarios for word in ("--scenario", text)]
    return shlex.join(words + ["--validation", KEPT_BACK] * (inputs.validation is not None))


def _own_name(stem: str, model: str, suffix: str, record: AnalysisRecord) -> str:
    several = len(record.inputs.models) > 1
    return portable(f"{stem}-{model}.{suffix}" if several else f"{stem}.{suffix}")
