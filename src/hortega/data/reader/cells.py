"""What one cell says: text, nothing, or a number as people write numbers."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

# Workbooks and DataFrames hold real numbers; everything else is text.
Cell = str | float

MISSING = (
    *("", "NA", "N/A", "n/a", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NULL", "None", "missing"),
    *("n.d.", "n.d", "ND", "N/D", "n.t.", "NT", "not determined", "not measured"),
    *("-", "--", "---", "–", "—", ".", "?"),
)
_MISSING = {word.casefold() for word in MISSING}

_DIGITS = r"(?:\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d+)?|[.,]?\d[\d.,]*+)"
_POWER_OF_TEN = r"10(?:\^[-+−]?\d+|[⁻⁺]?[⁰¹²³⁴-⁹]+)"
_EXPONENT = rf"(?:[eE][-+−]?\d+| ?[x×*·] ?{_POWER_OF_TEN})"
NUMBER = rf"[-+−–]?(?:{_POWER_OF_TEN}|{_DIGITS}{_EXPONENT}?)"
_NUMBER = re.compile(NUMBER)
_MEASUREMENT = re.compile(
    rf"(?P<side>[<>]=?|[≤≥])? ?(?P<value>{NUMBER})%?"
    rf"(?: ?(?:±|\+/?[-−]) ?(?P<spread>{NUMBER})| ?\((?P<bracketed>{NUMBER})\))?"
    r"(?P<unit>%| (?:%|[^\W\d_]|°)[^\s]*)?(?:,? ?\(?[nN] ?= ?(?P<n>\d{1,9})\)?)?"
)
_SHARED_POWER = re.compile(rf"\((.+?)( ?(?:±|\+/?-) ?.+)\)({_EXPONENT})")
_MARKED = re.compile(r"\(?[-+−–]?[\d.,]++(?: ?(?:±|\+/-) ?\d.*|\*+)")
_GROUPED = {
    mark: re.compile(rf"[-+−–]?[1-9]\d{{0,2}}(?:{re.escape(mark)}\d{{3}})+") for mark in ".,"
}
_PLAIN = str.maketrans(
    {"−": "-", "–": "-", "⁻": "-", "⁺": "+", " ": None, "'": None, "’": None}
    | dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789", strict=True))
)
_POWER = re.compile(r"[x×*·]10\^?")
_LONE_POWER = re.compile(rf"^([-+−–]?)(?={_POWER_OF_TEN})")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_OTHER = {".": ",", ",": "."}
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
_HINTS = {
    r"(?i)\b(l?lo[dq]|blq|bql|bdl|below)\b": ". Write the limit, as in <10",
    r"\d\*$": ". Remove the star, or the whole value if Prism has excluded it",
    r"^#": ". If the formula has no result, empty the cell",
}
LONGEST_NUMBER = 200


class BadCell(Exception):
    """A cell cannot be read. Its column adds the place, and makes a DataError of it."""


class Measurement(NamedTuple):
    """A value, with what was written around it. `side` is -1 below a limit and 1 above one."""

    value: float
    spread: float = math.nan
    n: float = math.nan
    side: float = 0.0


def clean(text: str) -> str:
    """Text without invisible characters, with single spaces, and with accents composed."""
    if not text.isprintable():
        text = _INVISIBLE.sub("", text)
    if not text.isascii() and is_measurement(narrow := text.translate(_FULL_WIDTH).strip()):
        text = narrow  # A number typed on an East Asian keyboard.
    return unicodedata.normalize("NFC", " ".join(text.split()))


def are_clean(cells: list[Any]) -> bool:
    """Whether all cells are text that `clean` would not change. This is much faster to learn."""
    try:
        joined = " ".join(["|", *cells, "|"])
    except TypeError:
        return False
    return joined.isascii() and joined.isprintable() and "  " not in joined


def are_missing(cells: list[Cell]) -> list[bool]:
    """For each cell, whether it says that there is no value."""
    return [type(cell) is str and cell.casefold() in _MISSING for cell in cells]


def as_text(cell: Cell) -> str:
    """A cell as a label: 7.0 is "7"."""
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def is_missing(cell: Cell) -> bool:
    """Whether a cell says that there is no value."""
    return are_missing([cell])[0]


def is_number(cell: Cell) -> bool:
    """Whether a cell is a number and nothing else."""
    return not isinstance(cell, str) or bool(match(_NUMBER, cell))


def is_measurement(cell: Cell) -> bool:
    """Whether a cell is a number, perhaps with a limit sign, a spread or a unit."""
    return not isinstance(cell, str) or bool(match(_MEASUREMENT, cell))


def is_meant_as_measurement(cell: Cell) -> bool:
    """Whether a cell is a measurement, or one with marks that spoil it, as in 120 ± 15*."""
    return is_measurement(cell) or bool(match(_MARKED, str(cell)))


def match(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """A full match. Long text is never a number, and is not searched."""
    return pattern.fullmatch(text) if len(text) <= LONGEST_NUMBER else None


def decimal_mark(cells: Iterable[Cell]) -> str | None:
    """The decimal mark, if some numbers can be read in only one way and those all agree."""
    marks = {
        _own_mark(number)
        for cell in cells
        if isinstance(cell, str) and ("." in cell or "," in cell) and is_measurement(cell)
        for number in _NUMBER.findall(cell)
    } - {None}
    return marks.pop() if len(marks) == 1 else None


def is_ambiguous(number: str) -> bool:
    """Whether a number has two readings, as 1,300 and 1.300 do."""
    grouped = any(pattern.fullmatch(number) for pattern in _GROUPED.values())
    return grouped and number.count(".") + number.count(",") == 1


class Notation(NamedTuple):
    """How numbers are written in a column.

    Attributes:
        mark: The decimal mark, if it is known.
        strict: Whether the user gave it, so that a number with the other mark is an error.
        doubtful_points: Whether, with no known mark, the point of 1.300 may group thousands.
    """

    mark: str | None = None
    strict: bool = False
    doubtful_points: bool = False

    def number(self, text: str) -> float:
        """The value of text that matches NUMBER."""
        mark = self.mark if self.strict else _own_mark(text) or self.mark
        if mark is None and is_ambiguous(text) and ("," in text or self.doubtful_points):
            own = "," if "," in text else "."
            raise BadCell(
                f"could be {text.replace(own, '')} or {float(_plain(text, own)):g}. "
                f"Say which with decimal='{_OTHER[own]}' for the first or decimal='{own}'"
            )
        try:
            return float(_plain(text, mark or "."))
        except ValueError:
            given = f" with decimal='{mark}'" if self.strict else ""
            raise BadCell(f"is not a number{given}") from None

    def measurement(self, text: str, *, brackets: bool) -> tuple[Measurement, str]:
        """A cell such as "120 ± 15" or "<10", and its unit. `brackets` allows "120 (15)"."""
        shared = match(_SHARED_POWER, text)
        found = match(_MEASUREMENT, shared.expand(r"\1\3\2\3") if shared else text)
        if not found:
            hint = next((hint for form, hint in _HINTS.items() if re.search(form, text)), "")
            raise BadCell(f"is not a number{hint}")
        if found["bracketed"] and not brackets:
            raise BadCell("has a number in brackets. If it is an sd, end the header with '(sd)'")
        written = found["spread"] or found["bracketed"]
        spread = self.number(written) if written else math.nan
        side = {"<": -1, "≤": -1, ">": 1, "≥": 1}.get((found["side"] or " ")[0], 0)
        n = float(found["n"] or math.nan)
        if not (math.isnan(spread) or 0 <= spread < math.inf) or n == 0:
            raise BadCell("has an impossible spread or n")
        value = self.number(found["value"])
        # A program's 0.5 ± 2e-05 is clear, but a person's 1.2 ± 0.3 × 10⁵ is not.
        power = re.search(_EXPONENT, written or "")
        lone = power and not re.search(_EXPONENT, found["value"])
        if lone and ("e" not in written.lower() or spread > 100 * abs(value) > 0):
            raise BadCell("has a power of ten for one number or both. Write (1.2 ± 0.3)e5")
        percent = found.string[found.end("value") :].startswith("%")
        unit = "%" if percent else (found["unit"] or "").strip()
        return Measurement(value, spread, n, side), unit


def _own_mark(number: str) -> str | None:
    """The decimal mark that a number's own form proves."""
    last = max(".,", key=number.rfind)
    if last not in number or is_ambiguous(number):
        return None
    return _OTHER[last] if _GROUPED[last].fullmatch(number) else last


def _plain(number: str, mark: str) -> str:
    whole, point, fraction = _LONE_POWER.sub(r"\g<1>1x", number).translate(_PLAIN).partition(mark)
    if _GROUPED[_OTHER[mark]].fullmatch(whole):
        whole = whole.replace(_OTHER[mark], "")
    elif _OTHER[mark] in number:
        raise ValueError(number)
    return _POWER.sub("e", whole + ("." if point else "") + fraction)
