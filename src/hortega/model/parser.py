"""From model text to a Model. The text is parsed, and never evaluated."""

from collections.abc import Collection

from sympy import Expr

from hortega.core.errors import ModelError, suggest
from hortega.model.assembly import read_declarations
from hortega.model.expressions import Reader
from hortega.model.functions import symbol
from hortega.model.model import Model
from hortega.model.tokens import Source, TextProblem, quoted_name, refusal


def parse_model(text: str, name: str = "model", *, file: str | None = None) -> Model:
    """Read a model from its text.

    Args:
        text: Statements of the model language, in any order.
        name: What reports call the model.
        file: What errors call the text, if not by the model's name.

    Raises:
        ModelError: With every problem found, each with its line and its place in the line.
    """
    return Model.of(read_declarations(Source(text, file or name)), name)


def parse_expression(text: str, names: Collection[str]) -> Expr:
    """Read one expression of time and the given names. A name as such needs no backticks."""
    if isinstance(text, str) and quoted_name(text) in names:
        return symbol(quoted_name(text))
    source = Source(text, "The expression")
    if not (tokens := [token for line in source.logical_lines() for token in line]):
        raise ModelError("The expression is empty.")
    reader = Reader(tokens)
    try:
        expression = reader.expression()
        for token, time in reader.mentions:
            if time == "0":
                raise TextProblem(token, "An expression cannot use the start of a state.")
            if token.text not in names:
                raise TextProblem(token, f"{token} is not defined.{suggest(token.text, names)}")
        if reader.peek().kind != "end":
            raise reader.unexpected("the end of the expression")
    except TextProblem as problem:
        raise refusal([problem], source) from None
    return expression
