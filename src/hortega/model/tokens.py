"""Cutting model text into statements and tokens, and saying where in it something is wrong."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hortega.core.errors import ModelError

MAX_CHARACTERS = 2_000_000
MAX_LINE = 200_000
MAX_PROBLEMS = 20
SHOWN_COLUMNS = 100

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
NAME = rf"(?![\d{_SUPERSCRIPTS}])(?:(?![{_SUPERSCRIPTS}])[\w\u0300-\u036f])+"
_QUOTED = r"`(?:[^`]|``)+`"
_TOKEN = re.compile(
    rf"""(?P<label>(?<=[\w`)])\ *\[(?:{_QUOTED}|[^\]\[`]*)\])
    |(?P<space>[\s\u200b-\u200d\u2060\ufeff]+|\#.*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−–]?[0-9]+)?)
    |(?P<json>(?<=selected\ by\ )\{{.*)
    |(?P<name>{NAME})
    |(?P<quoted>{_QUOTED})
    |(?P<power>⁻?[{_SUPERSCRIPTS}]+)
    |(?P<sign>\*\*|//|[-+*/<>=!:]=|&&|\|\||.)""",
    re.VERBOSE,
)
# What word processors, PDF files and other languages put in the place of each sign.
_SPELLINGS = {
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("×·⋅∙∗•", "*"),
    **dict.fromkeys("÷⁄∕", "/"),
    **dict.fromkeys("’‘′´", "'"),
    **dict.fromkeys("∼˜", "~"),
    **{"**": "^", "ˆ": "^", "≤": "<=", "≥": ">=", "≠": "!=", "&&": "and", "||": "or"},
}
_DIGITS = str.maketrans(f"{_SUPERSCRIPTS}⁻−–", "0123456789---")
_BREAKS = str.maketrans("\n\r\u2028", "␊␍␤")
_SIGNS_OF_BREAKS = {sign: line_break for line_break, sign in _BREAKS.items()}
_BRACKETS = {"(": 1, "[": 1, ")": -1, "]": -1}
_BETWEEN = {"+", "-", "*", "/", "^", "<", "<=", ">", ">=", "==", "!=", ",", "and", "or"}


class Token(NamedTuple):
    """A number, name, quoted name, [label] or sign. Lines count from 1, and columns from 0."""

    kind: str
    text: str
    line: int
    column: int
    width: int

    @property
    def word(self) -> str:
        """The text, if it can act as a keyword or a sign."""
        return self.text if self.kind in ("name", "sign") else ""

    @property
    def is_name(self) -> bool:
        return self.kind in ("name", "quoted")

    def __str__(self) -> str:
        if self.kind == "end":
            return "the end of the line"
        return repr(f"[{self.text}]" if self.kind == "label" else self.text[:60])


class TextProblem(Exception):
    """One thing wrong with a text, at one of its tokens."""

    def __init__(self, token: Token, message: str) -> None:
        super().__init__(message)
        self.token, self.message = token, message


def plain_name(text: str) -> str:
    """One spelling for names that look alike: the micro sign is μ, and accents are composed."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("µ", "μ")


def quoted_name(text: str) -> str:
    """The name that text in backticks stands for. `t` keeps its backticks, as t is time."""
    return "`t`" if text == "t" else text


def quote(text: str) -> str:
    """Any text in backticks. A backtick in it is doubled, and a line break is shown as a sign."""
    return f"`{text.replace('`', '``').translate(_BREAKS)}`"


def _unquote(text: str) -> str:
    return text[1:-1].replace("``", "`").translate(_SIGNS_OF_BREAKS)


def _tokens(line: str, number: int) -> Iterator[Token]:
    for match in _TOKEN.finditer(line):
        kind, text = str(match.lastgroup), match.group().lstrip(" ")
        place = (number, match.end() - len(text), len(text))
        if kind == "name":
            yield Token(kind, plain_name(text), *place)
        elif kind == "sign":
            yield Token(kind, _SPELLINGS.get(text, text), *place)
        elif kind == "number":
            yield Token(kind, text.translate(_DIGITS), *place)
        elif kind == "quoted":
            yield Token(kind, quoted_name(_unquote(text)), *place)
        elif kind == "label":
            label = text[1:-1].strip()
            plain = label.strip("\"'“”‘’")
            yield Token(kind, _unquote(label) if label.startswith("`") else plain, *place)
        elif kind == "power":
            yield Token("sign", "^", *place)
            yield Token("number", text.translate(_DIGITS), *place)
        elif kind == "json":
            yield Token(kind, text, *place)


def _depth(tokens: Sequence[Token]) -> int:
    return sum(_BRACKETS.get(token.text, 0) for token in tokens if token.kind == "sign")


def _defines(tokens: Sequence[Token]) -> bool:
    return any(token.word in ("=", "~", ":=") for token in tokens)


@dataclass
class Source:
    """A text, with the name that errors give it and the number of its first line."""

    text: str
    name: str
    first_line: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            kind = type(self.text).__name__
            raise ModelError(f"Model text must be a string, not {kind}. read_model reads a file.")
        if len(self.text) > MAX_CHARACTERS:
            raise ModelError(f"{self.name} is over the limit of {MAX_CHARACTERS:,} characters.")
        self.lines = re.split(r"\r\n|[\n\r\u2028]", self.text.removeprefix("\ufeff"))
        for number, line in enumerate(self.lines, 1):
            if len(line) > MAX_LINE:
                limit = f"The line is over the limit of {MAX_LINE:,} characters."
                raise ModelError(f"{self.name}, line {number}: {limit}")

    def logical_lines(self) -> Iterator[list[Token]]:
        """The tokens of each line, joined with those of the lines that continue it."""
        joined: list[Token] = []
        depth, in_block = 0, False
        for number, line in enumerate(self.lines, self.first_line):
            if not (tokens := list(_tokens(line, number))):
                continue
            last, first = joined[-1].word if joined else "", tokens[0].word
            if last == "\\":
                joined.pop()
            elif last == ":":
                in_block = tokens[0].column > joined[0].column
            elif joined and last != ",":
                unfinished = last in _BETWEEN or last in ("=", "~", "(", "[")
                continues = unfinished or first in _BETWEEN or first in (")", "]")
                if continues and (depth > 0 or not _defines(tokens)):
                    pass
                elif in_block and tokens[0].column > joined[0].column:
                    joined.append(joined[-1]._replace(kind="sign", text=","))
                else:
                    yield joined
                    joined, depth, in_block = [], 0, False
            joined += tokens
            depth += _depth(tokens)
        if joined:
            yield joined

    def describe(self, problem: TextProblem) -> str:
        """The problem's place and message, above its line with the place marked."""
        token = problem.token
        number = token.line - self.first_line
        line = "".join(c if c.isprintable() else " " for c in self.lines[number])
        start = max(0, token.column - SHOWN_COLUMNS // 2) if len(line) > SHOWN_COLUMNS else 0
        start += min(len(line[start:]) - len(line[start:].lstrip()), token.column - start)
        marks = " " * (token.column - start) + "^" * min(max(token.width, 1), SHOWN_COLUMNS // 2)
        return (
            f"{self.name}, line {number + 1}, column {token.column + 1}: {problem.message}\n"
            f"    {line[start : start + SHOWN_COLUMNS].rstrip()}\n    {marks}"
        )


def refusal(problems: Sequence[TextProblem], *sources: Source) -> ModelError:
    """One error that lists the problems, in the order of the text."""
    ordered = sorted(problems, key=lambda problem: (problem.token.line, problem.token.column))
    parts = [
        [s for s in sources if s.first_line <= problem.token.line][-1].describe(problem)
        for problem in ordered[:MAX_PROBLEMS]
    ]
    if len(problems) > MAX_PROBLEMS:
        parts.insert(0, f"The model has many problems. The first {MAX_PROBLEMS} are:")
    elif len(problems) > 1:
        parts.insert(0, f"The model has {len(problems)} problems:")
    return ModelError("\n".join(parts))
