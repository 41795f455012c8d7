"""From SBML to a Model, in which each id means what it does in SBML's formulas.

A species is a state. Where it stands for a concentration in a compartment whose size changes, the
state is `amount(S)` instead, because the amount is what reactions and dilution conserve.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sympy import Expr, S

from hortega.core.errors import ModelError, suggest, warn
from hortega.interop.mathml import MathReader, id_symbol
from hortega.interop.sbml_document import read_document
from hortega.model import algebra as a
from hortega.model.checks import dependents, find_cycles
from hortega.model.functions import TIME, names_in, symbol
from hortega.model.model import MAX_EVENTS, MAX_STATES, Model, When
from hortega.model.tokens import quoted_name


@dataclass(frozen=True)
class Species:
    """How a species is held. `size` is None in a compartment without dimensions or size."""

    sbml_id: str
    size: Expr | None
    is_concentration: bool
    reacts: bool
    factor: Expr

    @property
    def amount(self) -> str:
        return f"amount({self.sbml_id})"


def parse_sbml(text: str, name: str = "model", *, file: str | None = None) -> Model:
    """The model in a text of SBML."""
    return Translation(read_document(text, file or name), file or name, name).model


class Translation:
    """One SBML model as a Model, and how to set its variables from outside.

    Args:
        switched: Names that something other than the SBML events will set, after the start.

    Attributes:
        by_amount: The species whose state is their amount, though they mean a concentration.
    """

    def __init__(self, document: Any, file: str, name: str, switched: Collection[str] = ()) -> None:
        self.file, self.name, self.switched = file, name, set(switched)
        self.species: dict[str, Species] = {}
        self.by_amount: dict[str, Species] = {}
        self.equations: dict[str, Expr] = {}
        self.starts: dict[str, Expr] = {}
        self.expressions: dict[str, Expr] = {}
        self.parameters: dict[str, float] = {}
        self._values: dict[str, Expr] = {}
        self._stoichiometries: set[str] = set()
        self._flows: dict[str, list[Expr]] = {}
        try:
            self._translate(document.getModel())
            check_complete(self.model)
        except ModelError as error:
            raise ModelError(f"{file} cannot be imported:\n    {error}") from None

    @property
    def model(self) -> Model:
        return Model(
            equations=self.equations,
            starts=self.starts,
            expressions=self.expressions,
            parameters=self.parameters,
            events=self.events,
            name=self.name,
        )

    def _translate(self, sbml: Any) -> None:
        self._math = MathReader(sbml)
        self._read_quantities(sbml)
        self._read_reactions(sbml)
        self._read_rules(sbml)
        events = list(self._read_events(sbml))
        self.expressions |= self._math.parts
        self._settle_quantities({target for event in events for target in event.assignments})
        for rate, target in self._math.rates.items():
            self.expressions[rate] = self._rate_of(target)
        self.events = tuple(e for index in range(len(events)) for e in self._held(events, index))

    def _declare(self, element: Any, value: Expr, name: str | None = None) -> str:
        name = name or quoted_name(element.getId())
        if name in self._values:
            raise ModelError(f"Line {element.getLine()}: The id '{name}' is used twice.")
        self._values[name] = value
        return name

    def _read_quantities(self, sbml: Any) -> None:
        sizes: dict[str, Expr | None] = {}
        for item in sbml.getListOfCompartments():
            name = self._declare(item, a.number(item.getSize() if item.isSetSize() else 1.0))
            setters = sbml.getRuleByVariable, sbml.getInitialAssignmentBySymbol
            sized = item.isSetSize() or any(find(item.getId()) is not None for find in setters)
            is_point = item.getSpatialDimensionsAsDouble() == 0 and not sized
            sizes[item.getId()] = None if is_point else symbol(name)
            # SBML's tools report the size of a compartment as its amount.
            self.expressions[f"amount({item.getId()})"] = symbol(name)
            if not is_point and not sized:
                warn(f"{self.file} gives no size for '{name}'. It is taken to be 1.")
        for item in sbml.getListOfSpecies():
            if item.getCompartment() not in sizes:
                raise ModelError(f"Line {item.getLine()}: '{item.getId()}' is in no compartment.")
            size = sizes[item.getCompartment()]
            is_concentration = size is not None and not item.getHasOnlySubstanceUnits()
            if item.isSetInitialConcentration():
                value = a.tidy_number(item.getInitialConcentration())
                value = value if is_concentration or size is None else a.product(value, size)
            else:
                known = item.isSetInitialAmount()
                value = a.tidy_number(item.getInitialAmount()) if known else S.NaN
                value = a.quotient(value, size) if is_concentration and known else value
            factor = item.getConversionFactor() or sbml.getConversionFactor()
            self.species[self._declare(item, value)] = Species(
                item.getId(),
                size,
                is_concentration,
                reacts=not (item.getBoundaryCondition() or item.getConstant()),
                factor=id_symbol(factor) if factor else S.One,
            )
        for item in sbml.getListOfParameters():
            self._declare(item, _value(item))

    def _read_reactions(self, sbml: Any) -> None:
        for reaction in sbml.getListOfReactions():
            law, scope = reaction.getKineticLaw(), {}
            for local in map(law.getParameter, range(law.getNumParameters())) if law else ():
                name = f"{reaction.getId()}_{local.getId()}"
                while name in self._values or sbml.getElementBySId(name) is not None:
                    name += "_"
                scope[local.getId()] = symbol(self._declare(local, _value(local), name))
            rate = self._math.read(law, scope)
            name = self._declare(reaction, S.NaN)
            self.expressions[name] = S.Zero if rate is None else rate
            sides = {-1: reaction.getListOfReactants(), 1: reaction.getListOfProducts()}
            for sign, references in sides.items():
                for reference in references:
                    species = quoted_name(reference.getSpecies())
                    if species not in self.species:
                        raise ModelError(f"Line {reference.getLine()}: No species is '{species}'.")
                    flow = a.product(a.number(sign), self._stoichiometry(reference), symbol(name))
                    if self.species[species].reacts and rate is not None:
                        self._flows.setdefault(species, []).append(flow)

    def _stoichiometry(self, reference: Any) -> Expr:
        if (formula := self._math.read(reference.getStoichiometryMath())) is not None:
            return formula
        given = reference.getStoichiometry()
        value = S.One if math.isnan(given) else a.tidy_number(given)
        if not reference.isSetId() or reference.getLevel() < 3:
            return value
        self._stoichiometries.add(name := self._declare(reference, value))
        return symbol(name)

    def _target(self, element: Any, sbml_id: str, *taken: Collection[str]) -> str:
        name, place = quoted_name(sbml_id), f"Line {element.getLine()}"
        if name not in self._values:
            raise ModelError(f"{place}: '{name}' is not defined.{suggest(name, self._values)}")
        if name in self.expressions or any(name in names for names in taken):
            raise ModelError(f"{place}: '{name}' is already set by a rule or a reaction.")
        return name

    def _read_rules(self, sbml: Any) -> None:
        self._rates: dict[str, Expr] = {}
        for rule in sbml.getListOfRules():
            if (formula := self._math.read(rule)) is not None:
                name = self._target(rule, rule.getVariable(), self._rates, self._flows)
                (self._rates if rule.isRate() else self.expressions)[name] = formula
        for assignment in sbml.getListOfInitialAssignments():
            if (formula := self._math.read(assignment)) is not None:
                self._values[self._target(assignment, assignment.getSymbol())] = formula

    def _read_events(self, sbml: Any) -> Iterator[When]:
        """The events, with assignments to ids that are not yet assignments to states."""
        for event in sbml.getListOfEvents():
            trigger, assignments = self._math.read(event.getTrigger()), {}
            for item in event.getListOfEventAssignments():
                if (formula := self._math.read(item)) is not None:
                    assignments[self._target(item, item.getVariable())] = formula
            if trigger is not None and assignments:
                yield When(
                    a.truth(trigger),
                    assignments,
                    priority=self._math.read(event.getPriority()),
                    persistent=event.getTrigger().getPersistent(),
                    early_values=event.getUseValuesFromTriggerTime(),
                    at_start=not event.getTrigger().getInitialValue(),
                )

    def _settle_quantities(self, targets: set[str]) -> None:
        """Decide what is a state, a parameter or a named expression."""
        free = {k: v for k, v in self._values.items() if k not in self.expressions}
        sources = {TIME.name, *self._rates, *targets, *self._math.rates}
        sources |= self.species.keys() & free.keys()
        # PEtab keeps concentrations as they are when it sets a compartment's size.
        sizes = names_in(*(s.size for s in self.species.values() if s.size is not None))
        changing = dependents(self.expressions, sources | (self.switched - sizes))
        unsteady = dependents(self.expressions, sources | self.switched)
        for name, value in free.items():
            number = a.constant(value)
            # A state must be finite, so an idle species without a value cannot be one.
            idle = not any(
                name in names for names in (self._flows, self._rates, targets, self.switched)
            )
            if name in self.species and not (idle and number and not math.isfinite(number)):
                self._add_species(name, value, changing)
                continue
            # An initial assignment holds only at the start, so a state must remember it.
            remembered = name in unsteady or any(s.name in unsteady for s in value.free_symbols)
            if name in self._rates or (number is None and remembered):
                self.equations[name], self.starts[name] = self._rates.get(name, S.Zero), value
            elif number is None or (name in self._stoichiometries and name not in unsteady):
                self.expressions[name] = value
            else:
                self.parameters[name] = number
        # A size may start as a function of a given concentration, whose amount needs that size.
        given = {symbol(k): free[k] for k in self.by_amount if a.constant(free[k]) is not None}
        if given:
            self.starts = {k: a.substitute(v, given) for k, v in self.starts.items()}
        for name, species in self.species.items():
            amount = concentration = symbol(name)
            if species.is_concentration:
                amount = a.product(amount, species.size)
            elif species.size is not None:
                concentration = a.quotient(amount, species.size)
            if name not in self.by_amount:
                self.expressions[species.amount] = amount
            self.expressions[f"concentration({species.sbml_id})"] = concentration

    def _add_species(self, name: str, start: Expr, changing: set[str]) -> None:
        species = self.species[name]
        flows = self._flows.get(name)
        rate = a.product(species.factor, a.total(*flows)) if flows else S.Zero
        if name in self._rates:
            rate = self._rates[name]
        elif species.is_concentration and names_in(species.size) & changing:
            self.by_amount[name] = species
            self.expressions[name] = a.quotient(symbol(species.amount), species.size)
            name, start = self.held_as(name, start)
        elif species.is_concentration and flows:
            rate = a.quotient(rate, species.size)
        self.equations[name], self.starts[name] = rate, start

    def held_as(self, name: str, value: Expr, size: Expr | None = None) -> tuple[str, Expr]:
        """What must be set to what, so that an id takes a value at the present or a given size."""
        if (species := self.by_amount.get(name)) is None:
            return name, value
        size = species.size if size is None else size
        *factors, last = value.args if value.is_Mul else [value]
        undone = a.divisor(last) == size
        return species.amount, a.product(*factors) if undone else a.product(value, size)

    def _rate_of(self, name: str) -> Expr:
        if (species := self.by_amount.get(name)) is not None:
            (compartment,) = names_in(species.size)
            dilution = a.product(symbol(name), self._rate_of(compartment))
            return a.quotient(a.difference(self.equations[species.amount], dilution), species.size)
        if name in self.equations:
            return self.equations[name]
        if name not in self._values:
            raise ModelError(f"rateOf({name}) names nothing in the model.")
        if name in dependents(self.expressions, {TIME.name, *self.equations}):
            raise ModelError(f"rateOf({name}) is not supported: an assignment rule sets '{name}'.")
        return S.Zero

    def _held(self, events: list[When], index: int) -> Iterator[When]:
        """An event as it acts on the states: changing a size leaves amounts as they are."""
        event = events[index]
        assignments, live = self._assignments(event.assignments, f"event {index + 1}")
        others = [other.assignments for other in events if other is not event] if live else []
        disturbed = dependents(self.expressions, {name for names in others for name in names})
        if not (event.early_values and live & disturbed):
            yield replace(event, assignments=assignments)
            return
        # The values are those at the trigger, but the sizes are those when the event's turn
        # comes. So the event only stores its values, and another, first in line, applies them.
        flag = f"due(event {index + 1})"
        stores = {name: f"value({name}, event {index + 1})" for name in event.assignments}
        for state in (flag, *stores.values()):
            self.equations[state] = self.starts[state] = S.Zero
        stored = {stores[name]: value for name, value in event.assignments.items()}
        yield replace(event, assignments={**stored, flag: S.One})
        values = {name: symbol(store) for name, store in stores.items()}
        assignments, _ = self._assignments(values, f"event {index + 1}")
        due = a.compare(">", symbol(flag), S.Half)
        yield When(due, {**assignments, flag: S.Zero}, priority=a.number(1e300))

    def _assignments(
        self, values: Mapping[str, Expr], tag: str
    ) -> tuple[dict[str, Expr], set[str]]:
        """Assignments to ids as assignments to states, and the further names that they read."""
        assignments = dict(self.held_as(name, value) for name, value in values.items())
        live = names_in(*(self.by_amount[name].size for name in values if name in self.by_amount))
        ruled = [k for k in self._rates if k in self.species and self.species[k].is_concentration]
        changed = dependents(self.expressions, values) if ruled else set()
        for name in ruled:
            if names_in(size := self.species[name].size) & changed:
                amount = a.product(values.get(name, symbol(name)), size)
                assignments[name] = a.quotient(amount, self.after(size, values, tag))
                live |= {name} | names_in(size)
        return assignments, live

    def after(self, expression: Expr, values: Mapping[str, Expr], tag: str) -> Expr:
        """What an expression will be once the assignments are made, in terms of what is before."""
        changed = dependents(self.expressions, values) - values.keys()
        copies = {name: f"{name} after {tag}" for name in changed}
        renamed = {symbol(name): symbol(copy) for name, copy in copies.items()}
        renamed |= {symbol(name): value for name, value in values.items()}
        waiting = names_in(expression) & changed
        while waiting:
            changed.remove(name := min(waiting))
            self.expressions[copies[name]] = a.substitute(self.expressions[name], renamed)
            waiting = (waiting | names_in(self.expressions[name])) & changed
        return a.substitute(expression, renamed)


def _value(parameter: Any) -> Expr:
    return a.number(parameter.getValue()) if parameter.isSetValue() else S.NaN


def check_complete(model: Model) -> None:
    """Refuse an imported model that is too large, or has undefined names or circular ones."""
    sizes = {"states": (model.states, MAX_STATES), "events": (model.events, MAX_EVENTS)}
    for what, (found, limit) in sizes.items():
        if len(found) > limit:
            raise ModelError(f"It has {len(found):,} {what}, over the limit of {limit:,}.")
    formulas = [*model.equations.values(), *model.starts.values(), *model.expressions.values()]
    formulas += [x for event in model.events for x in event.expressions]
    formulas += [x for noise in model.observations.values() for x in noise.arguments.values()]
    for condition in model.conditions.values():
        formulas += [*condition.expressions.values(), *condition.starts.values()]
    known = [*model.equations, *model.expressions, *model.parameters]
    if undefined := sorted(names_in(*formulas).difference(known)):
        raise ModelError(f"'{undefined[0]}' is used but not defined.{suggest(undefined[0], known)}")
    for _, cycle in find_cycles(model):
        raise ModelError(f"These definitions form a cycle: {' → '.join(cycle[:20])}.")
