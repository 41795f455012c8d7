"""What the user already knows, turned into the space of models that the search may offer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.errors import InputError, ModelError, require_known
from hortega.core.names import unused_name
from hortega.data.observations import as_names
from hortega.engine.formulas import Formulas
from hortega.learning.discovery.scaling import ScaledRuns
from hortega.learning.library import Library, build_library
from hortega.model import algebra
from hortega.model.functions import TIME, names_in, symbol
from hortega.model.model import Model
from hortega.model.parser import parse_expression, parse_model
from hortega.model.printer import expression_text, name_text
from hortega.model.priors import Prior, wide_prior
from hortega.model.tokens import Source

MOST_FLOWS = 1000
CONSTANT_SD_OF_LOG = 1.5
FARTHEST_SCORE = 6.0
SIGNS = {"+": 1, "-": -1, "positive": 1, "negative": -1, 1: 1, -1: -1}

Terms = Mapping[str, Any] | Iterable[str] | None


@dataclass(frozen=True)
class ModelSpace:
    """The models on offer: a known part, plus any set of flows.

    A flow is one term with one coefficient. It changes a single variable or, where totals are
    conserved, moves matter between variables.

    Attributes:
        known: The known part of each equation.
        fixed, constants: The values and priors of the other names in the equations and terms.
        stated: Those of the priors that the user wrote.
        term, changes: For each flow its term, and how it changes the variables (flow, variable).
        allowed: Whether each flow's coefficient may be negative, and positive (flow, 2).
        required: (requirement, flow). A model holds at least one flow of every row.
        nonnegative: The variables that the user declared so.
        vanishes: Whether a term is zero wherever a variable is (variable, term).
        sizes: The root mean square of each term over the data.
    """

    library: Library
    known: tuple[Expr, ...]
    fixed: Mapping[str, float]
    constants: Mapping[str, Prior]
    stated: Mapping[str, Prior]
    term: Integers
    changes: Floats
    allowed: Booleans
    required: Booleans
    nonnegative: Booleans
    vanishes: Booleans
    sizes: Floats

    def __len__(self) -> int:
        return len(self.term)

    @cached_property
    def mentions(self) -> Booleans:
        """(flow, constant): which constants each flow brings in. A last row is the known part."""
        users = [*([term] for term in self.library.terms), self.known]
        rows = [[name in names_in(*user) for name in self.constants] for user in users]
        return np.array(rows, dtype=bool)[[*self.term, -1]]

    @cached_property
    def entries(self) -> Floats:
        """(flow, variable, term): what a coefficient of 1 puts in each place of the equations."""
        return self.changes[:, :, None] * np.eye(len(self.library))[self.term][:, None]

    def constant_values(self, scores: Floats) -> Floats:
        """The constants (..., constant) that lie at these normal scores of their priors."""
        if not self.constants:
            return scores
        from scipy.special import ndtr

        shares = np.moveaxis(ndtr(np.clip(scores, -FARTHEST_SCORE, FARTHEST_SCORE)), -1, 0)
        priors = self.constants.values()
        return np.stack([p.quantile(u) for p, u in zip(priors, shares, strict=True)], axis=-1)

    def constant_slopes(self, scores: Floats) -> Floats:
        """How fast each constant changes with its score: the ratio of their densities."""
        if not self.constants:
            return scores
        slopes = (np.abs(scores) < FARTHEST_SCORE) * np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
        values = self.constant_values(scores)
        for index, prior in enumerate(self.constants.values()):
            density = np.exp(prior.log_density(values[..., index]))
            slopes[..., index] /= np.where(density > 0, density, np.inf)
        return np.asarray(slopes)


def build_space(
    scaled: ScaledRuns,
    *,
    degree: int | None,
    terms: Iterable[str],
    saturating: bool,
    known: Model | str | None,
    require: Terms,
    forbid: Terms,
    signs: Mapping[str, Mapping[str, Any]] | None,
    nonnegative: Iterable[str],
    conserved: Iterable[str],
) -> ModelSpace:
    """Check the user's knowledge against the data, and list the flows that it leaves."""
    variables = scaled.variables
    given = _known_model(known, variables)
    signed = _per_equation(signs, variables, "signs")
    needed = _per_equation(require, variables, "require")
    banned = _per_equation(forbid, variables, "forbid")

    def read(text: str) -> Expr:
        words = [token.text for line in Source(text, "term").logical_lines() for token in line]
        names = [word for word in words if word not in ("t", "pi")]
        term = _written_out(parse_expression(text, names), given)
        return term if algebra.constant(term) is None else sympy.S.One

    found = [] if degree is None else list(build_library(variables, degree).terms)
    found += _saturating_terms(variables) if saturating else []
    found += [read(text) for text in as_names(terms)]
    named = {*variables, *given.parameters, *names_in(*found)}
    for _, text in needed:
        for name in names_in(term := read(text)):
            require_known(name, named, "variable or constant")
        found.append(term)
    distinct = {term.doit(): term for term in reversed(found)}
    library = Library(variables, tuple(dict.fromkeys(distinct[term.doit()] for term in found)))
    if not len(library):
        raise InputError("There are no terms to choose from. Give a degree or terms.")

    def place(equation: int, text: str) -> tuple[int, int]:
        if (term := distinct.get(read(text).doit())) is None:
            require_known(text, library.names, "candidate term")
            return equation, library.names.index(text)
        return equation, library.terms.index(term)

    rates = tuple(_written_out(given.equations[name], given) for name in variables)
    fixed, constants = _constants(given, library, rates, scaled)
    nominal = {**fixed, **{name: prior.median for name, prior in constants.items()}}
    evaluate = evaluator(library, list(nominal))
    times, states = _data_points(scaled)
    columns = evaluate(states, times, list(nominal.values()))
    if not (finite := np.isfinite(columns**2).all(axis=0)).all():
        raise InputError(f"The term {library.names[finite.argmin()]} is not finite on these data.")
    emptied = states * (1 - np.eye(len(variables)))[:, None]
    vanishes = (evaluate(emptied, times, list(nominal.values())) == 0).all(axis=1)

    # For each place in the equations, whether its coefficient may be negative, and positive.
    may = np.ones((len(variables), len(library), 2), dtype=bool)
    declared = np.zeros(len(variables), dtype=bool)
    for name in as_names(nonnegative):
        require_known(name, variables, "variable")
        declared[variables.index(name)] = True
    floored = np.where(declared | scaled.positive, np.maximum(states, 0), states)
    swings = (evaluate(floored, times, list(nominal.values())) < 0).any(axis=0)
    # A variable stays above zero if whatever removes it stops when it runs out.
    may[..., 0] &= ~declared[:, None] | vanishes
    may[..., 1] &= ~declared[:, None] | vanishes | ~swings
    # A term whose coefficient the known part already estimates would only compete with itself.
    asked = {place(equation, text) for equation, text in needed}
    for equation, rate in enumerate(rates):
        for covered in _covered_terms(rate, constants) & distinct.keys():
            if (at := (equation, library.terms.index(distinct[covered]))) not in asked:
                may[at] = False
    for equation, text in banned:
        may[place(equation, text)] = False
    for equation, text in signed:
        sign = _sign(signs or {}, variables[equation], text)
        may[place(equation, text)][int(sign < 0)] = False

    directions = _directions(as_names(conserved), variables)
    if len(directions) * len(library) > MOST_FLOWS:
        raise InputError(
            f"There would be {len(directions) * len(library):,} coefficients to choose from, over "
            f"the limit of {MOST_FLOWS:,}. Lower the degree, or use fewer variables."
        )
    changes = np.repeat(directions, len(library), axis=0)
    term = np.tile(np.arange(len(library)), len(directions))
    options = may[:, term].swapaxes(0, 1)
    options = np.where(changes[..., None] < 0, options[..., ::-1], options)
    allowed = (options | (changes[..., None] == 0)).all(axis=1)
    sizes = np.sqrt((columns**2).mean(axis=0))
    kept = allowed.any(axis=1) & (sizes[term] > 0)
    term, changes, allowed = term[kept], changes[kept], allowed[kept]
    required = np.zeros((len(needed), len(term)), dtype=bool)
    for row, (equation, text) in zip(required, needed, strict=True):
        row[:] = (changes[:, equation] != 0) & (term == place(equation, text)[1])
        if not row.any():
            raise InputError(
                f"The term {text} is required for {variables[equation]}, but it is also forbidden, "
                "ruled out by a sign or a conserved total, or zero throughout the data."
            )
    return ModelSpace(
        library,
        rates,
        fixed,
        constants,
        given.priors,
        term,
        changes,
        allowed,
        required,
        declared,
        vanishes,
        sizes,
    )


def evaluator(library: Library, constants: Sequence[str]) -> Callable[..., Floats]:
    """A function of states (..., variable), times and constants, giving terms (..., term)."""
    if not constants:
        return lambda states, times, _: library.evaluate(states, times)
    formulas = Formulas([*library.variables, TIME.name, *constants], library.terms)

    def evaluate(states: Floats, times: Floats, values: Iterable[Floats]) -> Floats:
        return np.moveaxis(formulas(*np.moveaxis(states, -1, 0), times, *values), 0, -1)

    return evaluate


def _data_points(scaled: ScaledRuns) -> tuple[Floats, Floats]:
    times, states = (np.concatenate(parts) for parts in zip(*scaled.curves, strict=True))
    return scaled.clock(times), states * scaled.units


def _known_model(known: Model | str | None, variables: Sequence[str]) -> Model:
    """The known part, with an equation for every variable."""
    still = dict.fromkeys(variables, sympy.S.Zero)
    if known is None:
        return Model(equations=still, starts=still)
    if isinstance(known, str):
        names = map(name_text, variables)
        known = parse_model("\n".join(f"{x}' = 0\n{x}(0) = 0" for x in names)).with_lines(known)
    if not isinstance(known, Model):
        raise InputError(f"known must be a Model or model text, not {type(known).__name__}.")
    for state in known.states:
        require_known(state, variables, "measured variable")
    if known.discrete or known.events or known.differing or known.random_effects:
        raise ModelError(
            "The known part must be differential equations that hold in every run: no events, "
            "discrete time, 'differs by' or 'varies by'. A term may switch on with where()."
        )
    if hidden := sorted({*known.parameters, *known.expressions} & set(variables)):
        raise ModelError(f"{hidden[0]} is measured, so the known part cannot define it otherwise.")
    rates = {**still, **known.equations}
    used = known.reach(*rates.values())
    for name, changed in known.conditions.items():
        if clash := sorted(used & {*changed.parameters, *changed.priors, *changed.expressions}):
            raise ModelError(
                f"The known part must hold in every run, but {name} has its own {clash[0]}."
            )
    return Model(
        equations=rates,
        starts=still,
        expressions=known.expressions,
        parameters=known.parameters,
        priors=known.priors,
    )


def _written_out(expression: Expr, model: Model) -> Expr:
    named = {symbol(name): value for name, value in model.expressions.items()}
    while names_in(expression) & model.expressions.keys():
        expression = algebra.substitute(expression, named)
    return expression


def _covered_terms(rate: Expr, estimated: Iterable[str]) -> set[Expr]:
    """The terms of a sum that an estimated parameter multiplies."""
    symbols, found = set(map(symbol, estimated)), set()
    for addend in sympy.Add.make_args(rate):
        if symbols.intersection(factors := sympy.Mul.make_args(addend)):
            rest = (x for x in factors if x not in symbols and not x.is_Number)
            found.add(algebra.product(*rest).doit())
    return found


def _per_equation(given: Terms, variables: Sequence[str], option: str) -> list[tuple[int, str]]:
    """(equation, term) for each term named. A plain list holds for every equation."""
    if given is None:
        return []
    if not isinstance(given, Mapping):
        if option == "signs":
            raise InputError('Give signs for each equation, as in {"x": {"x*y": "-"}}.')
        given = dict.fromkeys(variables, as_names(given))
    for name in given:
        require_known(name, variables, "variable")
    return [(variables.index(name), text) for name in given for text in as_names(given[name])]


def _sign(signs: Mapping[str, Any], variable: str, text: str) -> int:
    own = signs[variable]
    sign = {str(k): v for k, v in own.items()}[text] if isinstance(own, Mapping) else None
    if not isinstance(sign, str | int | float) or sign not in SIGNS:
        raise InputError(f"The sign of {text} for {variable} must be '+' or '-', not {sign!r:.40}.")
    return SIGNS[sign]


def _saturating_terms(variables: Sequence[str]) -> list[Expr]:
    """x/(K + x) for each variable, alone and times each other variable."""
    terms = []
    for name in variables:
        x, half = symbol(name), symbol(unused_name(f"K_{name}", variables))
        share = algebra.quotient(x, algebra.total(half, x))
        terms += [share, *(algebra.product(symbol(y), share) for y in variables if y != name)]
    return terms


def _constants(
    given: Model, library: Library, rates: Sequence[Expr], scaled: ScaledRuns
) -> tuple[dict[str, float], dict[str, Prior]]:
    """As in any model, a value alone is fixed unless nothing has a prior."""
    fixed, priors = {}, {}
    for name in sorted(names_in(*rates, *library.terms) - set(scaled.variables)):
        if name in given.priors:
            priors[name] = given.priors[name]
        elif name not in given.parameters:
            guess = _guess(name, library, given, scaled)
            priors[name] = Prior("lognormal", (guess, CONSTANT_SD_OF_LOG))
        elif given.priors:
            fixed[name] = given.parameters[name]
        else:
            priors[name] = wide_prior(given.parameters[name])
    return fixed, priors


def _guess(name: str, library: Library, given: Model, scaled: ScaledRuns) -> float:
    """A size for a constant, among the data's own scales: one at which it bends its term."""
    term = next(term for term in library.terms if name in names_in(term))
    new = sorted(names_in(term) - {*scaled.variables, *given.parameters})
    pairs = zip(scaled.variables, scaled.units, strict=True)
    scales = [unit for variable, unit in pairs if variable in names_in(term)]
    scales += [scaled.span / 3] if TIME in term.free_symbols else []
    if not scales or len(new) > 3 or symbol(name) in sympy.Mul.make_args(term):
        raise InputError(
            f"In the term {expression_text(term)}, '{name}' is not a measured variable, and its "
            f"size cannot be guessed. If it is a constant, give it in known, as in '{name} = 2'."
        )
    options = [*scales, *(1 / scale for scale in scales), 2.0]
    grid = np.stack(np.meshgrid(*[options] * len(new)), axis=-1).reshape(-1, len(new))
    trials = grid[:, None] * np.vstack([np.ones(len(new)), 1 + 0.01 * np.eye(len(new))])
    evaluate = evaluator(Library(library.variables, (term,)), [*new, *given.parameters])
    times, states = _data_points(scaled)
    values = [*np.moveaxis(trials, -1, 0)[..., None], *given.parameters.values()]
    with np.errstate(all="ignore"):
        shapes = evaluate(np.abs(states), times, values)[..., 0]
        shapes /= np.linalg.norm(shapes, axis=-1, keepdims=True)
        bends = np.linalg.norm(shapes[:, 1:] - shapes[:, :1], axis=-1) / 0.01
        misfit = np.abs(np.log(bends / 0.25)).sum(axis=1)
    return float(grid[np.argmin(np.nan_to_num(misfit, nan=np.inf)), new.index(name)])


def _directions(totals: Sequence[str], variables: Sequence[str]) -> Floats:
    """The simplest changes (direction, variable) that leave every total as it is."""
    if not totals:
        return np.eye(len(variables))
    rows = []
    for text in totals:
        total = parse_expression(text, variables).doit()
        row = [total.diff(symbol(name)) for name in variables]
        if not all(x.is_Number for x in row) or not any(row) or TIME in total.free_symbols:
            raise InputError(f"A conserved total is a sum such as 'A + 2*B', not '{text}'.")
        rows.append([sympy.Rational(str(x)) for x in row])
    weights, found = sympy.Matrix(rows), []
    for size in range(1, weights.rank() + 2):
        for members in combinations(range(len(variables)), size):
            basis = weights[:, list(members)].nullspace()
            if len(basis) == 1 and all(basis[0]):
                found.append(np.zeros(len(variables)))
                found[-1][list(members)] = [float(x / min(map(abs, basis[0]))) for x in basis[0]]
    if not found:
        raise InputError("The conserved totals leave no variable free to change.")
    return np.array(found)
