"""Reading and checking a PEtab problem with the petab library, to one form for both versions."""

import logging
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from sympy import Expr

from hortega.core.errors import HortegaError, HortegaWarning, ModelError, warn
from hortega.core.storage import PathLike, read_bytes
from hortega.interop.extras import extra
from hortega.interop.files import read_text
from hortega.interop.mathml import id_symbol
from hortega.interop.petab_formulas import formula, prior
from hortega.interop.sbml_document import read_document
from hortega.model import algebra as a
from hortega.model.functions import names_in
from hortega.model.priors import Prior, wide_prior
from hortega.model.tokens import quoted_name

MAX_TABLE_BYTES = 50_000_000


@dataclass(frozen=True)
class Observable:
    """What is measured. Each measurement fills the placeholders, of the formula then the noise."""

    formula: Expr
    family: str
    scale: Expr
    placeholders: tuple[Expr, ...]


@dataclass(frozen=True)
class MeasurementRow:
    observable: str
    experiment: str
    time: float
    value: float
    overrides: tuple[Expr, ...]


@dataclass(frozen=True)
class Period:
    """Changes made at a time. Those at minus infinity hold while the model settles."""

    time: float
    changes: Mapping[str, Expr]


@dataclass
class Tables:
    """A problem's content. The experiment of measurements that name none is called ""."""

    version: int
    document: Any
    values: dict[str, float] = field(default_factory=dict)
    priors: dict[str, Prior] = field(default_factory=dict)
    observables: dict[str, Observable] = field(default_factory=dict)
    experiments: dict[str, list[Period]] = field(default_factory=dict)
    measurements: list[MeasurementRow] = field(default_factory=list)

    def add_parameter(
        self,
        name: str,
        value: float,
        bounds: tuple[float, float] | None,
        stated: tuple[str, list[float]] | None,
        scale: str = "lin",
    ) -> None:
        """Add a parameter. It is estimated if it has bounds, within them evenly by default."""
        name = quoted_name(name)
        self.values[name] = value
        if bounds is None or bounds[0] == bounds[1]:
            self.values[name] = bounds[0] if bounds and math.isnan(value) else value
            return
        try:
            if stated is not None:
                found = prior(*stated, *bounds, scale)
            elif all(map(math.isfinite, bounds)) and (scale == "lin" or bounds[0] > 0):
                found = Prior("uniform" if scale == "lin" else "loguniform", bounds)
            else:
                found = _wide_within(0.0 if math.isnan(value) else value, *bounds)
                warn(f"'{name}' has no prior and no finite range. It is given {found}.")
        except ModelError as error:
            raise ModelError(f"Parameter '{name}': {error}") from None
        self.priors[name] = found
        if math.isnan(value):
            self.values[name] = found.median


def _wide_within(value: float, lower: float, upper: float) -> Prior:
    """A proper prior in the place of a flat one without end, which cannot be sampled."""
    wide = wide_prior(value if lower >= 0 else -abs(value))
    return Prior(wide.family, (value, wide.arguments[1]), lower, upper)


def read_tables(file: PathLike) -> Tables:
    """The problem that a YAML file describes, once the petab library finds no fault in it."""
    text, path = read_text(file), Path(file)
    petab = extra("petab.v1")
    with _explained(path) as complaints:
        config = extra("yaml").safe_load(text)
        if not isinstance(config, dict) or "format_version" not in config:
            raise ModelError(f"{path} is not a PEtab problem: it has no format_version.")
        version = int(str(config["format_version"]).partition(".")[0])
        document = _model_document(path, config, version)
        if version == 1:
            config["problems"][0].pop("visualization_files", None)
            problem = petab.Problem.from_yaml(config, base_path=str(path.parent))
            faulty = petab.lint_problem(problem)
            faults = [record.getMessage() for record in complaints.buffer] if faulty else []
        else:
            problem = extra("petab.v2").Problem.from_yaml(config, base_path=str(path.parent))
            faults = [issue.message for issue in problem.validate() if issue.level >= logging.ERROR]
        if faults := [fault.partition("\nTraceback")[0] for fault in faults if fault != "Not OK"]:
            listed = "\n".join(f"    {fault:.500}" for fault in faults[:20])
            raise ModelError(f"{path} is not a valid PEtab problem:\n{listed}")
        tables = Tables(version, document)
        (_fill_from_v1 if version == 1 else _fill_from_v2)(tables, problem)
    if not tables.measurements:
        raise ModelError(f"{path} has no measurements.")
    return tables


@contextmanager
def _explained(path: Path) -> Iterator[BufferingHandler]:
    """Collect the errors that the petab library logs, and make those that it raises ours."""
    logger, handler = logging.getLogger("petab"), BufferingHandler(capacity=10**6)
    handler.setLevel(logging.ERROR)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="petab|pandas")
            yield handler
    except HortegaError, HortegaWarning:
        raise
    except Exception as error:  # it raises a dozen kinds, from four libraries
        cause = f"{error} is missing." if isinstance(error, KeyError) else f"{error!s:.1000}"
        raise ModelError(f"{path} is not a valid PEtab problem: {cause}") from error
    finally:
        logger.removeHandler(handler)


def _model_document(path: Path, config: dict[str, Any], version: int) -> Any:
    """The SBML document, once every file is known to be at hand and within the limits."""
    if version not in (1, 2):
        raise ModelError(f"{path} is in PEtab version {version}. Only 1 and 2 are supported.")
    for name, extension in (config.get("extensions") or {}).items():
        if extension.get("required", True):
            raise ModelError(f"{path} needs the PEtab extension '{name}', which is not supported.")
    sections = config["problems"] if version == 1 else []
    models = [{"location": name} for section in sections for name in section["sbml_files"]]
    models += (config.get("model_files") or {}).values()
    if len(models) != 1:
        raise ModelError(f"{path} has {len(models)} models. Only one model is supported.")
    if (language := models[0].get("language", "sbml")) != "sbml":
        raise ModelError(f"{path} has a model in '{language}'. Only SBML is supported.")
    for section in (config, *sections):
        for key, names in section.items():
            if key.endswith(("_file", "_files")) and not key.startswith(("model", "visual")):
                for name in [names] if isinstance(names, str) else names or ():
                    read_bytes(path.parent / name, MAX_TABLE_BYTES)
    file = path.parent / models[0]["location"]
    return read_document(read_text(file), str(file))


def _cells(frame: Any) -> list[dict[str, Any]]:
    """Each row of a table, without its empty cells."""
    rows = frame.reset_index().to_dict("records")
    return [{k: v for k, v in row.items() if v == v and v not in (None, "")} for row in rows]


def _fill_from_v1(tables: Tables, problem: Any) -> None:
    read = cache(partial(formula, aliases={}))
    for row in _cells(problem.parameter_df):
        stated, scale = None, row["parameterScale"]
        if "objectivePriorParameters" in row:
            arguments = [float(x) for x in str(row["objectivePriorParameters"]).split(";")]
            stated = row.get("objectivePriorType", "parameterScaleUniform"), arguments
        elif row.get("objectivePriorType") == "uniform":
            scale = "lin"
        bounds = float(row.get("lowerBound", -math.inf)), float(row.get("upperBound", math.inf))
        value, estimated = float(row.get("nominalValue", math.nan)), int(row["estimate"])
        tables.add_parameter(
            row["parameterId"], value, bounds if estimated else None, stated, scale
        )
    for row in _cells(problem.observable_df):
        name, axis = row["observableId"], row.get("observableTransformation", "lin")
        prediction, scale = read(row["observableFormula"]), read(row["noiseFormula"])
        pattern = re.compile(rf"(observable|noise)Parameter(\d+)_{name}")
        found = filter(None, map(pattern.fullmatch, names_in(prediction, scale)))
        ordered = sorted(found, key=lambda match: (match[1] == "noise", int(match[2])))
        tables.observables[name] = Observable(
            prediction,
            ("" if axis == "lin" else "log") + row.get("noiseDistribution", "normal"),
            a.product(scale, a.logarithm(a.number(10))) if axis == "log10" else scale,
            tuple(id_symbol(match[0]) for match in ordered),
        )
    conditions = {}
    for row in _cells(problem.condition_df):
        name, _ = str(row.pop("conditionId")), row.pop("conditionName", None)
        conditions[name] = {quoted_name(target): read(value) for target, value in row.items()}
    rows = _cells(problem.measurement_df)
    pairs = [(r.get("preequilibrationConditionId"), r["simulationConditionId"]) for r in rows]
    labels, uses = {}, Counter(then for _, then in set(pairs))
    for first, then in dict.fromkeys(pairs):
        shared = first is not None and uses[then] > 1
        labels[first, then] = f"{then} after {first}" if shared else str(then)
        settling = [] if first is None else [Period(-math.inf, conditions[str(first)])]
        tables.experiments[labels[first, then]] = [*settling, Period(0.0, conditions[str(then)])]
    for row, pair in zip(rows, pairs, strict=True):
        cells = [row[key] for key in ("observableParameters", "noiseParameters") if key in row]
        overrides = tuple(read(text) for cell in cells for text in str(cell).split(";") if text)
        time, value = float(row["time"]), float(row["measurement"])
        measurement = MeasurementRow(row["observableId"], labels[pair], time, value, overrides)
        tables.measurements.append(measurement)


def _fill_from_v2(tables: Tables, problem: Any) -> None:
    aliases = {item.petab_id: item.model_id for item in problem.mappings if item.model_id}
    read = cache(partial(formula, aliases=aliases))
    for item in problem.parameters:
        kind = item.prior_distribution
        tables.add_parameter(
            aliases.get(item.id, item.id),
            math.nan if item.nominal_value is None else item.nominal_value,
            (item.lb, item.ub) if item.estimate else None,
            (str(kind), item.prior_parameters) if kind else None,
        )
    for item in problem.observables:
        tables.observables[item.id] = Observable(
            read(item.formula),
            str(item.noise_distribution.value).replace("-", ""),
            read(item.noise_formula),
            tuple(map(read, (*item.observable_placeholders, *item.noise_placeholders))),
        )
    conditions = {condition.id: condition for condition in problem.conditions}
    experiments = {experiment.id: experiment for experiment in problem.experiments}
    for item in problem.measurements:
        name = item.experiment_id or ""
        overrides = tuple(map(read, (*item.observable_parameters, *item.noise_parameters)))
        measurement = MeasurementRow(
            item.observable_id, name, item.time, item.measurement, overrides
        )
        tables.measurements.append(measurement)
        if name not in tables.experiments:
            timed: dict[float, dict[str, Expr]] = {}
            for period in experiments[name].sorted_periods if name else ():
                changes = timed.setdefault(period.time, {})
                for change in (c for key in period.condition_ids for c in conditions[key].changes):
                    target = aliases.get(change.target_id, change.target_id)
                    changes[quoted_name(target)] = read(change.target_value)
            if not any(map(math.isfinite, timed)):
                timed[0.0] = {}
            tables.experiments[name] = [Period(*period) for period in timed.items()]
