"""Reading what follows a '~': a prior, measurement noise or process noise."""

from sympy import Expr, S

from hortega.core.errors import ModelError, suggest
from hortega.model import algebra as a
from hortega.model import functions as f
from hortega.model.distributions import PRIOR_FAMILIES
from hortega.model.expressions import Reader
from hortega.model.noise import FAMILIES, ROW_OPTIONS, Noise
from hortega.model.priors import Prior
from hortega.model.tokens import TextProblem, Token

_SYNONYMS = {"n": "normal", "gaussian": "normal", "u": "uniform", "t": "student"}
Forms = dict[str, tuple[tuple[str, ...], tuple[str, ...]]]
Argument = tuple[Expr, Token]
_PRIORS: Forms = {name: (x.arguments, ("lower", "upper")) for name, x in PRIOR_FAMILIES.items()}


def _distribution(
    reader: Reader, forms: Forms, what: str
) -> tuple[Token, list[Argument], dict[str, Argument]]:
    """A family, its arguments in order, and its options. `forms` names those of each family."""
    name = reader.name(f"a {what}, such as normal(...)")
    family = name.text.lower().replace("_", "")
    if family not in forms:
        hint = suggest(_SYNONYMS.get(family, family), forms)
        raise TextProblem(name, f"There is no {what} called {name}.{hint}")
    required, optional = forms[family]
    usage = f"Write {family}({', '.join([*required, *(f'{key}=...' for key in optional)])})."
    given: dict[str, Argument] = {}
    reader.expect("(")
    while not reader.accept(")"):
        if given and not reader.accept(","):
            raise reader.unexpected("',' or ')'")
        place = reader.peek()
        key = next((key for key in required if key not in given), None)
        if reader.peek(1).word == "=":
            key = reader.name().text
            reader.take()
        if key not in required + optional or key in given:
            raise TextProblem(place, f"This argument does not belong here. {usage}")
        given[key] = (reader.expression(), place)
    if missing := [key for key in required if key not in given]:
        raise TextProblem(name, f"The {missing[0]} is missing. {usage}")
    return name._replace(text=family), [given.pop(key) for key in required], given


def read_prior(reader: Reader) -> Prior:
    family, arguments, bounds = _distribution(reader, _PRIORS, "prior")
    reader.mentions.clear()

    def value(expression: Expr, place: Token) -> float:
        if (found := a.constant(expression)) is None:
            found = a.constant(a.substitute(expression, {f.symbol("inf"): S.Infinity}))
        if found is None:
            hint = "For a hierarchy, write 'k varies by study'."
            raise TextProblem(place, f"A prior's arguments must be numbers. {hint}")
        return found

    try:
        limits = {key: value(*bound) for key, bound in bounds.items()}
        return Prior(family.text, tuple(value(*argument) for argument in arguments), **limits)
    except ModelError as error:
        raise TextProblem(family, str(error)) from None


def read_noise(reader: Reader) -> Noise:
    forms: Forms = {
        key: (("prediction", *filter(None, [family.scale])), (*family.options, *family.row_options))
        for key, family in FAMILIES.items()
    }
    family, arguments, options = _distribution(reader, forms, "noise model")
    for expression, place in arguments[1:]:
        if (a.constant(expression) or 0) < 0:
            raise TextProblem(place, "The size of the noise cannot be negative.")
    for key, (expression, place) in options.items():
        number = a.constant(expression)
        if key in ROW_OPTIONS and not (key == "memory" if number is None else number >= 0):
            raise TextProblem(place, f"{key}= must be a number that is not negative.")
    scale = arguments[1][0] if len(arguments) > 1 else None
    return Noise(family.text, arguments[0][0], scale, {k: v for k, (v, _) in options.items()})


def read_process_noise(reader: Reader) -> tuple[Expr, Expr]:
    """The mean and the sd of a state's next value."""
    _, (mean, sd), _ = _distribution(reader, {"normal": (("mean", "sd"), ())}, "process noise")
    return mean[0], sd[0]
