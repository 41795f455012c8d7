"""Times as people write them: 7, Day 7, 6 h, 01:30:00 or a date."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from hortega.data.reader.cells import NUMBER, BadCell, Cell, Notation, is_number, match

SECONDS = {
    "ms": 0.001,
    "s": 1,
    "min": 60,
    "hours": 3600,
    "days": 86_400,
    "weeks": 604_800,
    "months": 2_629_800,
    "years": 31_557_600,
}
_SPELLINGS = {
    "ms": "ms msec millisecond milliseconds",
    "s": "s sec secs second seconds",
    "min": "min mins minute minutes",
    "hours": "h hr hrs hour hours hpi hpf hpt",
    "days": "d day days dpi dpf dpt dpo dps dpc div pnd",
    "weeks": "w wk wks week weeks wpi",
    "months": "mo month months",
    "years": "y yr yrs year years",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}

_WORD = "|".join(sorted(_UNITS, key=len, reverse=True))
_SINCE = r"(?: (?:post|after|p\.?i\.?)[^\d]*)?"
_LEADING = re.compile(rf"(?i)(?P<unit>{_WORD}|t|time)\.?[ _=]{{0,3}}(?P<number>{NUMBER}){_SINCE}")
_TRAILING = re.compile(rf"(?i)(?:t ?= ?)?(?P<number>{NUMBER})[ _]?(?P<unit>{_WORD})\.?{_SINCE}")
_CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}(?:[ T].*)?")


class Moment(NamedTuple):
    """A time and its unit, which is "" if none was written and "date" for a date, in days.

    A `counted` time is written like "Day 7", which names a point on the table's own scale.
    In a `hyphenated` one, such as "Day-7", the sign may be only a hyphen.
    """

    value: float
    unit: str = ""
    counted: bool = False
    hyphenated: bool = False


def time_unit(word: str) -> str | None:
    """The usual name of the unit of time that a word spells, if it spells one."""
    return _UNITS.get(word.casefold().rstrip("."))


def has_time_unit(cell: Cell) -> bool:
    """Whether a cell reads like "Day 7" or "6 h"."""
    return isinstance(cell, str) and bool(match(_LEADING, cell) or match(_TRAILING, cell))


def is_date(cell: Cell) -> bool:
    """Whether a cell has the form of a date."""
    return isinstance(cell, str) and bool(match(_DATE, cell))


def is_time(cell: Cell) -> bool:
    """Whether a cell has any of the forms of a time."""
    return is_number(cell) or has_time_unit(cell) or is_date(cell) or bool(match(_CLOCK, str(cell)))


def read_moment(text: str, notation: Notation, header_unit: str) -> Moment:
    """The time in a cell."""
    if is_date(text):
        try:
            date = datetime.fromisoformat(text.replace("/", "-"))
        except ValueError:
            raise BadCell("is not a date in the one certain order, year-month-day") from None
        return Moment(date.replace(tzinfo=date.tzinfo or UTC).timestamp(), "date")
    if is_number(text):
        return Moment(notation.number(text))
    if found := match(_LEADING, text) or match(_TRAILING, text):
        unit = time_unit(found["unit"]) or ""
        counted = found.re is _LEADING
        hyphenated = counted and text[found.end("unit")] in "-–"
        return Moment(notation.number(found["number"]), unit, counted, hyphenated)
    if not (clock := match(_CLOCK, text)):
        raise BadCell("is not a time. Write a number, with or without a unit, as in 7 or 6 h")
    large, small, seconds = clock.groups()
    if seconds is None and header_unit not in ("hours", "min"):
        raise BadCell("could be in hours or in minutes. Say which with time_unit=")
    unit = header_unit if seconds is None else "hours"
    return Moment(float(large) + float(small) / 60 + float(seconds or 0) / 3600, unit)


def common_unit(moments: Sequence[Moment]) -> str:
    """The unit that most of the times are in, and of two equally common the longer."""
    counts = Counter(moment.unit for moment in moments if moment.unit)
    if not counts or "date" in counts:
        return "days" if counts else ""
    return max(counts, key=lambda unit: (counts[unit], SECONDS[unit]))
