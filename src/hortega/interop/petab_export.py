"""From a model and its data to a PEtab problem, in version 2 of the format."""

import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sympy
from sympy import Expr, S

from hortega.core.errors import InputError, ModelError, warn
from hortega.core.names import unused_name
from hortega.core.storage import PathLike, atomic
from hortega.data.observations import Observations
from hortega.data.reader.reading import read_data
from hortega.data.runs import Runs
from hortega.interop.petab_formulas import RESERVED_WORDS, petab_prior
from hortega.interop.sbml_export import Identifiers, sbml_text
from hortega.likelihood.means import sampling
from hortega.likelihood.preparation import prepare
from hortega.model import algebra as a
from hortega.model.functions import TIME, Where, names_in, symbol
from hortega.model.model import At, Model
from hortega.model.noise import FAMILIES
from hortega.model.printer import event_text, expression_text, name_text
from hortega.model.priors import Prior

NOISE = {"normal": "normal", "laplace": "laplace"}
NOISE |= {f"log{name}": f"log-{name}" for name in NOISE}
MAX_PERIODS = 1000
INDEX = "number of the experiment"
_YAML = """format_version: 2.0.0
model_files:
  model:
    language: sbml
    location: model.xml
parameter_files: [parameters.tsv]
observable_files: [observables.tsv]
measurement_files: [measurements.tsv]
condition_files: [{conditions}]
experiment_files: [experiments.tsv]
"""


def write_petab(model: Model, data: Any, folder: PathLike, *, overwrite: bool = False) -> Path:
    """Write a model and its data as a PEtab 2 problem with the same likelihood and priors.

    Priors that `calibrate` would assume are written out. A variable with no `observe` line gets
    normal noise of an estimated size. Needs the extra `hortega[sbml]`.

    Returns:
        The path of problem.yaml, in the folder with the other files.

    Raises:
        ModelError: For what PEtab cannot say, such as random effects or Poisson noise.
    """
    if not isinstance(model, Model):
        raise InputError(f"write_petab needs a Model and then the data, not {model!r:.60}.")
    observations = read_data(data)
    problem = prepare(_with_normal_noise(model, observations.variables), observations, design=False)
    warn(*problem.notes)
    files = _Export(problem.model, problem.data).files()
    with ExitStack() as stack:  # no file takes its place until all are written
        for name, text in files.items():
            scratch = stack.enter_context(atomic(Path(folder) / name, overwrite=overwrite))
            scratch.write_text(text, encoding="utf-8", newline="\n")
    return Path(folder) / "problem.yaml"


def _with_normal_noise(model: Model, variables: tuple[str, ...]) -> Model:
    known, lines = {*model.equations, *model.expressions, *model.parameters}, []
    for variable in variables:
        if variable in known and variable not in model.observations:
            name, scale = name_text(variable), unused_name(f"sigma_{variable}", known)
            lines.append(f"observe {name} ~ normal({name}, {name_text(scale)})")
    if not lines:
        return model
    warn(f"PEtab cannot say the default noise model. In its place: {'; '.join(lines)}.")
    return model.with_lines("\n".join(lines))


def _chosen(values: list[Expr], first: int = 0) -> Expr:
    """The value whose place is INDEX. Halving keeps the XML shallow for many conditions."""
    if len(set(values)) == 1:
        return values[0]
    half = len(values) // 2
    is_early = a.compare("<", symbol(INDEX), a.number(first + half))
    return a.call(
        Where, is_early, _chosen(values[:half], first), _chosen(values[half:], first + half)
    )


def _refuse_unsupported(model: Model, runs: Runs) -> None:
    problems = [f"'{e.parameter} varies by {e.label}'" for e in model.random_effects]
    problems += [f"'{name} differs by {label}'" for name, label in model.strata]
    problems += [
        f"{option}= in the noise of '{variable}'"
        for variable, noise in model.observations.items()
        for option in ("memory", "upper")
        if option in noise.options
    ]
    problems += [
        f"{noise.family} noise (of '{variable}')"
        for variable, noise in model.observations.items()
        if noise.family not in NOISE
    ]
    if runs.censoring.any():
        problems.append("censored values")
    if problems:
        raise ModelError(f"PEtab cannot say {', or '.join(problems)}.")


class _Export:
    """Takes a model apart into what SBML holds and what the tables do."""

    def __init__(self, model: Model, data: Observations) -> None:
        _refuse_unsupported(model, data.runs)
        self.model, self.table, condition = model, data.table, data.runs.condition
        self.runs = data.runs
        labels = np.array([label or "" for label in condition.levels], dtype=object)
        self.labels = pd.Series(labels[condition.codes], data.table.index)
        self.variants = {label: model.under(label) for label in self.labels.unique()}
        names = [*model.equations, *model.parameters, *model.expressions]
        self.ids = Identifiers(names, RESERVED_WORDS)
        self.starts, self.expressions = dict(model.starts), dict(model.expressions)
        self.parameters = dict(model.parameters)
        # Other tools would fire a timed event while the model settles, so these become periods.
        self.timed = [e for e in model.events if isinstance(e, At) and model.steady_start]
        changed = dict.fromkeys([*model.differing, *(k for e in self.timed for k in e.assignments)])
        for label in self.variants.keys() & model.conditions.keys():
            own = model.conditions[label]
            changed |= dict.fromkeys([*own.parameters, *own.priors, *own.expressions, *own.starts])
        self.changed = [name for name in names if name in changed]
        self.listed: dict[str, tuple[float, Prior | None]] = {
            name: (value, model.priors.get(name))
            for name, value in model.parameters.items()
            if name not in changed and math.isfinite(value)
        }

    def files(self) -> dict[str, str]:
        conditions, experiments = self._experiments()
        observables, measurements = self._observables()
        events = tuple(event for event in self.model.events if event not in self.timed)
        dynamics = replace(
            self.model,
            starts=self.starts,
            expressions=self.expressions,
            parameters=self.parameters | {k: value for k, (value, _) in self.listed.items()},
            events=events,
        )
        tables = {
            "parameters": pd.DataFrame([self._parameter(name) for name in self.listed]),
            "observables": observables,
            "measurements": measurements,
            "experiments": experiments,
            **({"conditions": conditions} if len(conditions) else {}),
        }
        return {
            "problem.yaml": _YAML.format(conditions="conditions.tsv" if len(conditions) else ""),
            "model.xml": sbml_text(dynamics, self.ids),
            **{
                f"{name}.tsv": frame.to_csv(sep="\t", index=False, lineterminator="\n")
                for name, frame in tables.items()
            },
        }

    def _parameter(self, name: str) -> dict[str, Any]:
        value, prior = self.listed[name]
        kind, arguments = petab_prior(prior, name) if prior else ("", ())
        return {
            "parameterId": self.ids(name),
            "lowerBound": prior and prior.support[0],
            "upperBound": prior and prior.support[1],
            "nominalValue": value,
            "estimate": "true" if prior else "false",
            "priorDistribution": kind,
            "priorParameters": ";".join(map(repr, arguments)),
        }

    def _first_value(self, name: str, label: str) -> Expr:
        """What a changed name is, or starts as, in one condition."""
        variant = self.variants[label]
        if name in variant.starts or name in variant.expressions:
            return (variant.starts if name in variant.starts else variant.expressions)[name]
        if name not in variant.priors:
            return a.tidy_number(variant.parameters[name])
        own = label in self.model.conditions and name in self.model.conditions[label].priors
        alias = f"{name} in {label}" if own or name in self.model.differing else f"{name} shared"
        self.listed[alias] = variant.parameters[name], variant.priors[name]
        return symbol(alias)

    def _first_changes(self) -> dict[str, dict[str, Expr]]:
        changes: dict[str, dict[str, Expr]] = {label: {} for label in self.variants}
        for name in self.changed:
            values = {label: self._first_value(name, label) for label in self.variants}
            is_state = name in self.starts
            if is_state and all(value == self.starts[name] for value in values.values()):
                continue
            plain = all(_is_arithmetic(x) and not x.has(TIME) for x in values.values())
            if plain and names_in(*values.values()) <= self.listed.keys():
                for label, value in values.items():
                    changes[label][name] = value
                if self.expressions.pop(name, None) is not None:
                    self.parameters[name] = math.nan
                continue
            # A table may only mention listed parameters, so SBML chooses among the others.
            self.parameters[INDEX] = 0.0
            for place, label in enumerate(values):
                changes[label][INDEX] = a.number(place)
            self.parameters.pop(name, None)
            (self.starts if is_state else self.expressions)[name] = _chosen([*values.values()])
        return changes

    def _later_changes(self, variant: Model) -> dict[float, dict[str, Expr]]:
        used = names_in(*(x for event in self.timed for x in event.expressions))
        known = [k for k in used if k in variant.parameters and k not in variant.priors]
        fixed = {symbol(k): a.number(variant.parameters[k]) for k in known}
        periods: dict[float, dict[str, Expr]] = {variant.start_time: {}}
        for event in self.timed:
            timing = event.time, event.period or S.One, event.until
            if event.until is None:
                timing = *timing[:2], event.time if event.period is None else S.Infinity
            first, period, last = (a.constant(a.substitute(x, fixed)) for x in timing)
            if first is None or not period or last is None or last - first > MAX_PERIODS * period:
                raise ModelError(
                    f"After a steady start, PEtab needs events at up to {MAX_PERIODS:,} fixed "
                    f"times, which this is not: {event_text(event)}"
                )
            for time in first + period * np.arange(math.floor((last - first) / period + 1e-9) + 1):
                if time >= variant.start_time:
                    earlier = periods.setdefault(float(time), {})
                    if variant.reach(*event.assignments.values()) & earlier.keys():
                        raise ModelError(f"PEtab cannot order the events at t = {time:g}.")
                    earlier |= event.assignments
        return dict(sorted(periods.items()))

    def _experiment_id(self, label: str) -> str:
        # A trailing space keeps a label apart from any of the model's names.
        return self.ids(f"{label or 'experiment'} ")

    def _experiments(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        conditions, experiments = [], []
        for label, first in self._first_changes().items():
            periods = {self.model.start_time: first}
            if self.model.steady_start:
                periods = {-math.inf: first, **self._later_changes(self.variants[label])}
            for place, (time, changes) in enumerate(periods.items(), 1):
                condition = self.ids(f"{label} period {place}") if changes else ""
                experiments.append((self._experiment_id(label), time, condition))
                for name, value in changes.items():
                    text = self._formula(value, f"{name} in {label} period {place}")
                    conditions.append((condition, self.ids(name), text))
        return (
            pd.DataFrame(conditions, columns=["conditionId", "targetId", "targetValue"]),
            pd.DataFrame(experiments, columns=["experimentId", "time", "conditionId"]),
        )

    def _formula(self, expression: Expr, name: str) -> str:
        """Plain arithmetic as text. Anything else goes into the SBML, under a name."""
        if not _is_arithmetic(expression):
            self.expressions[name], expression = expression, symbol(name)
        renamed = {s: symbol(self.ids(s.name)) for s in expression.free_symbols - {TIME}}
        text = expression_text(a.substitute(expression, renamed | {TIME: symbol("time")}))
        return text.replace("`", "")

    def _observables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        table, observables = self.table, []
        n, sem = sampling(self.model, self.runs)
        values, overrides = table["value"].to_numpy(), np.full(len(table), "", dtype=object)
        for variable in table["variable"].unique():
            noise, own = (
                self.model.observations[variable],
                (table["variable"] == variable).to_numpy(),
            )
            scale, placeholders = self._formula(noise.scale, f"noise of {variable}"), []
            if (n[own] != 1).any() or sem[own].any():
                given = {**dict.fromkeys(noise.arguments, 0.0)}
                with np.errstate(all="ignore"):
                    error = FAMILIES[noise.family].of_mean(given, values, n, sem)["scale"]
                placeholders = [self.ids(f"{what} of {variable}") for what in ("n", "error")]
                scale = f"sqrt(({scale})^2/{placeholders[0]} + {placeholders[1]}^2)"
                overrides[own] = [f"{x};{y}" for x, y in zip(n[own], error[own], strict=True)]
            observables.append(
                {
                    "observableId": self.ids(f"observed {variable}"),
                    "observableFormula": self._formula(noise.prediction, f"predicted {variable}"),
                    "noiseFormula": scale,
                    "noiseDistribution": NOISE[noise.family],
                    "noisePlaceholders": ";".join(placeholders),
                }
            )
        measurements = {
            "observableId": [self.ids(f"observed {variable}") for variable in table["variable"]],
            "experimentId": [self._experiment_id(label) for label in self.labels],
            "time": table["time"].to_numpy(),
            "measurement": values,
            "noiseParameters": overrides,
        }
        return pd.DataFrame(observables), pd.DataFrame(measurements)


def _is_arithmetic(e: Expr) -> bool:
    """Whether PEtab reads the expression's model text as a model does."""
    if not e.args:
        return bool(e.is_Symbol or (math.isfinite(e) and e != a.PI))
    return e.func in (sympy.Add, sympy.Mul, sympy.Pow, sympy.log) and all(
        map(_is_arithmetic, e.args)
    )
