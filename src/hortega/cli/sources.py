"""Telling the files of a command apart by their names, and reading them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hortega as ht
from hortega.cli.options import Reading, parse_times
from hortega.core.errors import InputError

KINDS = {
    ".ode": "model",
    ".xml": "model",
    ".sbml": "model",
    ".yaml": "problem",
    ".yml": "problem",
    ".nc": "fit",
}


@dataclass(frozen=True)
class Sources:
    """A table with its models, a PEtab problem, or saved fits."""

    data: Path | None
    models: list[Path]
    problem: Path | None
    fits: list[Path]
    hints: dict[str, Any]

    @classmethod
    def of(cls, files: list[Path], reading: Reading) -> Sources:
        found: dict[str, list[Path]] = {kind: [] for kind in ("table", *KINDS.values())}
        for file in files:
            kind = KINDS.get(file.suffix.lower(), "table")
            if kind == "table" and found["table"]:
                if file.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xls"):
                    raise InputError(
                        f"{found['table'][0]} and {file} are both tables. Put all the rows in "
                        "one, with a column for the study or the condition."
                    )
                kind = "model"
            found[kind].append(file)
        if found["problem"] and len(files) > 1:
            raise InputError("A PEtab problem has its own model and table. Give it alone.")
        if found["fit"] and len(found["fit"]) < len(files):
            raise InputError(
                "A saved fit holds its own model and data. Give it without them or, to fit other "
                "data from it, as in: hortega fit DATA MODEL --start FIT.nc"
            )
        if (hints := reading.hints()) and not found["table"]:
            raise InputError(f"{next(iter(hints))}= is for reading a table, and none was given.")
        data, problem = (next(iter(found[kind]), None) for kind in ("table", "problem"))
        return cls(data, found["model"], problem, found["fit"], hints)

    def observations(self) -> ht.Observations:
        """The data, wherever they are."""
        if self.problem:
            return ht.read_petab(self.problem).data
        if self.fits:
            return ht.load(self.fits[0]).data
        if self.data is None:
            raise InputError("Give the table of data too.")
        return ht.read_data(self.data, **self.hints)

    def model_and_data(self) -> tuple[Any, Any]:
        """The leading arguments of `calibrate` and its like. A PEtab problem is both in one."""
        if self.problem:
            return ht.read_petab(self.problem), None
        if len(self.models) != 1:
            raise InputError("Give a table and one model (.ode or SBML), or a PEtab problem.")
        return ht.read_model(self.models[0]), self.observations()

    def fitted(self, options: dict[str, Any]) -> dict[str, ht.Fit]:
        """The saved fits, or new ones of the models, by name."""
        if self.problem:
            return {self.problem.stem: ht.calibrate(*self.model_and_data(), **options)}
        files = self.fits or self.models
        if not files:
            raise InputError("Give a saved fit (.nc), or a table and a model (.ode or SBML).")
        distinct = len({file.stem for file in files}) == len(files)
        names = [file.stem if distinct else str(file) for file in files]
        if self.fits:
            return dict(zip(names, map(ht.load, files), strict=True))
        data, models = self.observations(), [ht.read_model(file) for file in files]
        return {k: ht.calibrate(m, data, **options) for k, m in zip(names, models, strict=True)}


def model_in(file: Path) -> ht.Model:
    """The model of a model file or of a PEtab problem."""
    if KINDS.get(file.suffix.lower()) == "problem":
        return ht.read_petab(file).model
    return ht.read_model(file)


def check_times(times: str | None, until: float | None) -> list[float] | None:
    """The listed times, if any."""
    if times is not None and until is not None:
        raise InputError("Give --times or --until, not both.")
    return None if times is None else parse_times(times)


def times_ahead(fits: list[ht.Fit], until: float | None, count: int) -> Any:
    """Round times from the start to `until`, or to half as far again as the data."""
    from hortega.workflow.timing import check_horizon, round_times, usual_horizon

    start, measured = max(fit.model.start_time for fit in fits), fits[0].data.table["time"]
    if until is None:
        until = usual_horizon(start, float(measured.where(measured < float("inf"), start).max()))
    discrete = any(fit.model.discrete for fit in fits)
    return round_times(start, check_horizon(start, until), discrete=discrete, count=count)
