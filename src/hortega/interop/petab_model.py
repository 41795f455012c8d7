"""From a PEtab problem's tables to an ordinary model and its observations.

Each experiment becomes a condition. Its first period sets values and starts, and later periods
are events. All conditions share those events, and give them their own times and values.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd
from sympy import Expr, S

from hortega.core.errors import ModelError
from hortega.data.observations import Observations
from hortega.interop.mathml import id_symbol
from hortega.interop.petab_tables import MeasurementRow, Period, Tables
from hortega.interop.sbml_import import Translation, check_complete
from hortega.model import algebra as a
from hortega.model.functions import names_in, symbol
from hortega.model.model import At, Condition
from hortega.model.noise import Noise
from hortega.model.printer import expression_text
from hortega.model.tokens import quoted_name

RUNNING = "running(experiment)"
UNNAMED = "default experiment"


class Assembly:
    """Builds `model` and `data`. The rows of the data are in the order of the measurements."""

    def __init__(self, tables: Tables, file: str, name: str) -> None:
        self.tables, self.experiments = tables, dict(tables.experiments)
        sbml = tables.document.getModel()
        for parameter in tables.values:
            sbml.removeInitialAssignment(parameter.strip("`"))
        later = {k for periods in self.experiments.values() for p in periods[1:] for k in p.changes}
        self.ruled = {
            quoted_name(r.getVariable()) for r in sbml.getListOfRules() if r.isAssignment()
        }
        # In version 1, what an initial assignment makes of a parameter follows that parameter.
        self.sbml = Translation(tables.document, file, name, later if tables.version > 1 else ())
        self.compartments = {quoted_name(item.getId()) for item in sbml.getListOfCompartments()}
        self.own: dict[str, dict[str, Expr]] = {label: {} for label in self.experiments}
        try:
            self._add_parameters()
            start_time, steady_start = self._align_beginnings()
            events = self._add_periods()
            observations, table = self._add_measurements()
            model = replace(
                self.sbml.model,
                priors=tables.priors,
                observations=observations,
                events=(*events, *self.sbml.model.events),
                conditions={label or UNNAMED: self._condition(label) for label in self.own},
                start_time=start_time,
                steady_start=steady_start,
            )
            if len(self.own) == 1:  # so that no one has to name the only condition
                ((label, _),) = model.conditions.items()
                named = {} if "" in self.own else {label: Condition()}
                model = replace(model.under(label), conditions=named)
            check_complete(model)
        except ModelError as error:
            raise ModelError(f"{file} cannot be imported:\n    {error}") from None
        self.model = model
        if not model.conditions:
            del table["condition"]
        self.data = Observations(table, name=f"the measurements of {name}")

    def _add_parameters(self) -> None:
        sbml = self.sbml
        for name, value in self.tables.values.items():
            if name in sbml.equations or name in sbml.expressions:
                raise ModelError(f"'{name}' is in the parameter table, but the model changes it.")
            sbml.parameters[name] = value
        for periods in self.experiments.values():
            for name in (name for period in periods for name in period.changes):
                if name in self.ruled:
                    raise ModelError(f"A condition sets '{name}', which has an assignment rule.")
                if name not in sbml.equations and name not in sbml.expressions:
                    sbml.parameters.setdefault(name, math.nan)

    def _align_beginnings(self) -> tuple[float, bool]:
        """The time at which all experiments start, and whether they settle before it."""
        settles = {label: p[0].time == -math.inf for label, p in self.experiments.items()}
        times = {p[int(settles[label])].time for label, p in self.experiments.items()}
        if len(times) > 1:
            listed = ", ".join(f"{time:g}" for time in sorted(times)[:10])
            raise ModelError(
                f"Experiments that start at different times ({listed}) are not supported."
            )
        (start,) = times
        if any(settles.values()) and not all(settles.values()):
            # An experiment that must not settle is held still while the others would.
            self.sbml.parameters[RUNNING] = 1.0
            for state, rate in self.sbml.equations.items():
                self.sbml.equations[state] = a.product(symbol(RUNNING), rate)
            for label, (first, *rest) in self.experiments.items():
                if not settles[label]:
                    held = Period(-math.inf, {**first.changes, RUNNING: S.Zero})
                    self.experiments[label] = [held, Period(start, {RUNNING: S.One}), *rest]
        for label, periods in self.experiments.items():
            if settles[label] and self.tables.version == 1:
                self.experiments[label] = [periods[0], self._after_settling(*periods)]
        return start, any(settles.values())

    def _after_settling(self, first: Period, then: Period) -> Period:
        """In version 1, a parameter that the second condition leaves out has its usual value."""
        sbml, changes = self.sbml, dict(then.changes)
        for name, value in first.changes.items():
            if name in sbml.equations or name in sbml.species or name in self.compartments:
                continue
            usual = sbml.expressions.get(name)
            usual = a.tidy_number(sbml.parameters[name]) if usual is None else usual
            if changes.setdefault(name, usual) == value:
                del changes[name]
        return Period(then.time, changes)

    def _add_periods(self) -> list[At]:
        for label, periods in self.experiments.items():
            self.own[label] = dict(self.sbml.held_as(*item) for item in periods[0].changes.items())
        events = []
        for index in range(1, max(map(len, self.experiments.values()))):
            periods_by = {k: p[index] for k, p in self.experiments.items() if len(p) > index}
            tag = f"period {index + 1}"
            values = {}
            for name in dict.fromkeys(k for period in periods_by.values() for k in period.changes):
                self._make_settable(name)
                given = {k: p.changes[name] for k, p in periods_by.items() if name in p.changes}
                everywhere = {label: given.get(label, symbol(name)) for label in self.own}
                values[name] = self._by_experiment(f"{name} in {tag}", everywhere)
            if values:
                times = {label: a.tidy_number(period.time) for label, period in periods_by.items()}
                time = self._by_experiment(f"start of {tag}", times)
                events.append(At(time, self._keeping_concentrations(values, tag)))
        return events

    def _make_settable(self, name: str) -> None:
        """An event can set only a state or a parameter, so a formula becomes a state's start."""
        sbml = self.sbml
        if name in sbml.equations or name in sbml.by_amount:
            return
        firsts = [own[name] for own in self.own.values() if name in own]
        if name in sbml.expressions:
            sbml.equations[name], sbml.starts[name] = S.Zero, sbml.expressions.pop(name)
        elif any(a.constant(value) is None for value in firsts):
            sbml.equations[name], sbml.starts[name] = S.Zero, a.number(sbml.parameters.pop(name))

    def _keeping_concentrations(self, values: Mapping[str, Expr], tag: str) -> dict[str, Expr]:
        sbml = self.sbml
        assignments = {name: value for name, value in values.items() if name not in sbml.by_amount}
        for name, species in sbml.by_amount.items():
            if name in values or names_in(species.size) & values.keys():
                size = sbml.after(species.size, values, tag)
                assignments[species.amount] = a.product(values.get(name, symbol(name)), size)
        return assignments

    def _by_experiment(self, name: str, values: Mapping[str, Expr]) -> Expr:
        """The value if all experiments agree on it, or else a name that each gives its own."""
        first, *others = dict.fromkeys(values.values())
        if not others:
            return first
        if (number := a.constant(first)) is None:
            self.sbml.expressions[name] = first
        else:
            self.sbml.parameters[name] = number
        for label, value in values.items():
            self.own[label][name] = value
        return symbol(name)

    def _condition(self, label: str) -> Condition:
        starts = {k: v for k, v in self.own[label].items() if k in self.sbml.equations}
        values = {k: (v, a.constant(v)) for k, v in self.own[label].items() if k not in starts}
        return Condition(
            parameters={k: number for k, (_, number) in values.items() if number is not None},
            expressions={k: value for k, (value, number) in values.items() if number is None},
            starts=starts,
        )

    def _add_measurements(self) -> tuple[dict[str, Noise], pd.DataFrame]:
        rows = self.tables.measurements
        table = pd.DataFrame(
            {
                "time": [row.time for row in rows],
                "variable": [row.observable for row in rows],
                "value": [row.value for row in rows],
                "condition": [row.experiment or UNNAMED for row in rows],
                "sd": math.nan,
            },
            index=range(2, len(rows) + 2),
        )
        measured: dict[str, dict[int, MeasurementRow]] = {}
        for index, row in zip(table.index, rows, strict=True):
            measured.setdefault(row.observable, {})[index] = row
        for name, observable in self.tables.observables.items():
            if name not in measured and not observable.placeholders:
                self.sbml.expressions[quoted_name(name)] = observable.formula
        observations = {}
        for name, own in measured.items():
            scale = self.tables.observables[name].scale
            if (sds := self._known_sds(name, own)) is not None:
                table.loc[list(own), "sd"], scale = sds, S.Zero
            for variable, part in self._variables(name, scale, own).items():
                table.loc[list(part), "variable"] = variable
                observations[variable] = self._noise(variable, name, scale, part)
        return observations, table if table["sd"].notna().any() else table.drop(columns="sd")

    def _filled(self, row: MeasurementRow, *formulas: Expr) -> dict[Expr, Expr]:
        """What a measurement puts in the placeholders that the formulas have."""
        placeholders = self.tables.observables[row.observable].placeholders
        if len(placeholders) != len(row.overrides):
            raise ModelError(
                f"'{row.observable}' has {len(placeholders)} placeholders, but a measurement of "
                f"it gives {len(row.overrides)} values for them."
            )
        used = {s for expression in formulas for s in expression.free_symbols}
        return {k: v for k, v in zip(placeholders, row.overrides, strict=True) if k in used}

    def _known_sds(self, name: str, rows: Mapping[int, MeasurementRow]) -> list[float] | None:
        """The sd of each row, where normal noise is given row by row in numbers."""
        observable, sds = self.tables.observables[name], []
        for row in rows.values():
            filled = a.substitute(observable.scale, self._filled(row, observable.scale))
            if (sd := a.constant(filled)) is None or sd <= 0 or observable.family != "normal":
                return None
            sds.append(sd)
        return sds if len(set(sds)) > 1 else None

    def _variables(
        self, name: str, scale: Expr, rows: dict[int, MeasurementRow]
    ) -> dict[str, dict[int, MeasurementRow]]:
        """The rows by data variable: one for each way in which an experiment fills placeholders."""
        formula = self.tables.observables[name].formula
        ways = {k: tuple(self._filled(row, formula, scale).values()) for k, row in rows.items()}
        pairs = {(row.experiment, ways[index]) for index, row in rows.items()}
        if len(pairs) == len({row.experiment for row in rows.values()}):
            return {name: rows}
        parts: dict[str, dict[int, MeasurementRow]] = {}
        for index, row in rows.items():
            variable = f"{name} ({'; '.join(map(expression_text, ways[index]))})"
            parts.setdefault(variable, {})[index] = row
        return parts

    def _noise(
        self, variable: str, name: str, scale: Expr, rows: Mapping[int, MeasurementRow]
    ) -> Noise:
        observable = self.tables.observables[name]
        filled = {r.experiment: self._filled(r, observable.formula, scale) for r in rows.values()}
        replacements = {
            placeholder: self._by_experiment(
                placeholder.name if placeholder.name.endswith(name) else f"{placeholder} of {name}",
                {label: values[placeholder] for label, values in filled.items()},
            )
            for placeholder in next(iter(filled.values()))
        }
        prediction = id_symbol(variable)
        self.sbml.expressions[prediction.name] = a.substitute(observable.formula, replacements)
        scale = a.substitute(scale, {**replacements, id_symbol(name): prediction})
        return Noise(observable.family, prediction, scale)
