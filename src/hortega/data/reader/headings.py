"""What a column's header says: a name, a unit, a statistic, a replicate or a time."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from hortega.data.export import unprotect
from hortega.data.reader.times import has_time_unit, time_unit

LONGEST_HEADER = 300
LONGEST_NOTE = 2000

# The first of these that a table has is its time. Two of one rank are a question for the user.
_TIME_RANKS = (
    r"time ?(points?)?s?|t|time \w{1,7}|time ?point .*|zeit|temps|tiempo"
    r"|(time|days?|hours?|hrs?|weeks?|minutes?|seconds?|dpi|hpi|wpi|dpf|hpf|dpo)"
    r"( (post|after|since|from|of|in|on|pi|p i|elapsed|no|number)\b.*)?"
    r"|(study|elapsed|sampling|sample|post ?\w+) (time|days?|hours?|weeks?)",
    r"(years?|months?)( (post|after|since)\b.*)?|generations?|steps?|passages?|cycles?",
    r"dates?|date ?time|timestamp",
    r"[thd]|mins?|secs?|wks?|div|age|.+ time",
)
_STATISTICS = {
    "mean": r"means?|avg|average",
    "sd": r"s\.?d\.?|std?[ ._]?dev\.?|std|standard[ ._]deviation",
    "sem": r"s\.?e\.?m\.?|s\.?e\.?|std?[ ._]?err(?:or)?|standard[ ._]error(?: of the mean)?",
    "n": r"n",
    "error": r"err(?:or)?|uncertainty|variance|±|\+/-",
    "other": r"min|max|cv|lower|upper|low|high|lo|hi|(?:95% ?)?ci|iqr|median",
}
_ANY = "|".join(f"(?P<{kind}>{forms})" for kind, forms in _STATISTICS.items())
_STATISTIC_FORMS = (
    re.compile(rf"(?i)(?:(?P<name>.+?)[ _.:,-]+)??(?:{_ANY})"),
    re.compile(rf"(?i)(?:{_ANY})(?:[ _.:-]+(?:of )?(?P<name>.+))"),
)
_SPREAD = re.compile(
    r"(?i)[ ,]*(?:means? ?)?(?:±|\+/?-) ?"
    rf"(?:(?P<sem>{_STATISTICS['sem']})|{_STATISTICS['sd']})(?!\w)"
)
_SUBJECTS = "mouse|rat|animal|subject|patient|donor"
_REPLICATE = re.compile(
    rf"(?i)(?:(?P<name>.+?)[ _.:,-]+)?(?:(?P<subject>{_SUBJECTS})|rep|replicate|repeat|trial|well"
    r"|sample|run|#)[ _.#-]*(?P<number>\d{1,6}|(?<=[ _])[a-z])"
    r"|(?P<short>.+?)(?:[ _.:-]+r|:y| y)(?P<count>\d{1,6})"
)
_BRACKETS = re.compile(
    r"(?P<name>.*?\S)(?P<gap> ?)[(\[（](?P<inside>[^()\[\]（）]*)[)\]）](?P<rest>.*)"
)
_FUNCTIONS = ("log", "ln", "log2", "log10", "sqrt", "amount", "concentration")
_UNNAMED = re.compile(r"(?i)unnamed: \d+(_level_\d+)?|\.\.\.\d+")


@dataclass(frozen=True)
class Heading:
    """A header, taken apart.

    Attributes:
        text: As written.
        name: What is left once the parts below are taken off.
        whole: The name with its statistic or replicate, should those turn out to be part of it.
        unit: From brackets.
        statistic: "mean", "sd", "sem", "n", "error" (of no stated kind), "other" or "".
        spread: What follows ± in the cells: "sd", "sem" or, if the header does not say, "".
        replicate: The number of a replicate column.
        subject: What the replicates are, such as "mouse", if they are individuals.
        time: In a table with times across the top, the column's time as written.
        condition: From a row of group names above the header.
    """

    text: str
    name: str = ""
    whole: str = ""
    unit: str = ""
    statistic: str = ""
    spread: str = ""
    replicate: str = ""
    subject: str = ""
    time: str = ""
    condition: str = ""

    @cached_property
    def key(self) -> str:
        """The whole name in a form that ignores case and punctuation."""
        return fold(self.whole)

    @cached_property
    def time_rank(self) -> int | None:
        """How surely the header names the time: 0 is surest, and None is not at all."""
        if self.whole == "T":  # More often T cells or temperature.
            return len(_TIME_RANKS) - 1
        words = self.key.split()
        if words[1:][-1:] == ["time"] and words[-2] in ("over", "by", "with", "vs", "in"):
            return None  # A title.
        if words[:1] == ["time"] and len(words) == 2 and not time_unit(words[1]):
            return 0 if words[1] in ("point", "points", "elapsed", "pi") else None
        ranks = (r for r, forms in enumerate(_TIME_RANKS) if re.fullmatch(forms, self.key))
        return next(ranks, None)

    @property
    def time_unit(self) -> str:
        """The unit of a time column, from its brackets or else from its name."""
        words = fold(self.unit).split()[:1] or self.key.split()
        return next(filter(None, map(time_unit, words)), self.unit)


@lru_cache(maxsize=2**15)
def fold(text: str) -> str:
    """Text in lower case, with one space in place of any punctuation."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def read_heading(text: str) -> Heading:
    """Take a header apart."""
    text = "" if _UNNAMED.fullmatch(text) else unprotect(text)
    if len(text) > LONGEST_HEADER:
        return Heading(text, text, text)
    rest, spread = text, ""
    if found := _SPREAD.search(rest):
        spread = "sem" if found["sem"] else "sd"
        rest = re.sub(r" ?[(\[] ?[)\]]", "", rest[: found.start()] + rest[found.end() :])
    rest, unit = _split_unit(rest.strip())
    whole = rest or ("value" if spread else "")
    if found := _REPLICATE.fullmatch(rest):
        name, number = found["name"] or found["short"] or "", found["number"] or found["count"]
        subject = (found["subject"] or "").lower()
        return Heading(text, name, whole, unit, spread=spread, replicate=number, subject=subject)
    name, statistic = _split_statistic(rest)
    if statistic in ("sd", "sem"):
        # "M1 mean (SD)" is one column of cells like 120 (15); so may "M1 (SD)" be.
        spread = statistic
        inner, other = _split_statistic(name)
        if other == "mean":
            name, statistic = inner, other
    return Heading(text, name if statistic else whole, whole, unit, statistic, spread)


def spreads_named(text: str) -> set[str]:
    """What a title or a note says of the numbers after ±: "sd", "sem", both or neither."""
    return {"sem" if found["sem"] else "sd" for found in _SPREAD.finditer(text[:LONGEST_NOTE])}


def split_time(name: str) -> tuple[str, str]:
    """A header such as "M1 day 3" as its name and its time, which is "" if it has none."""
    if has_time_unit(name):
        return "", name
    for gap in re.finditer(r"[ _:,]+", name[:LONGEST_HEADER]):
        before, after = name[: gap.start()], name[gap.end() :]
        if has_time_unit(after):
            return before.removesuffix(" at"), after
        if has_time_unit(before):
            return after, before
    return name, ""


def _split_unit(text: str) -> tuple[str, str]:
    """Take the unit out of its brackets. Brackets about a statistic or replicate just open."""
    unit = ""
    while found := _BRACKETS.fullmatch(text):
        name, inside = found["name"], found["inside"].strip()
        if not found["gap"] and name.casefold() in _FUNCTIONS:
            break
        kept = inside.isdecimal() or _REPLICATE.fullmatch(inside)
        if kept or _split_statistic(inside) in [("", kind) for kind in ("mean", "sd", "sem", "n")]:
            text = f"{name} {inside}{found['rest']}"
        elif unit:
            break
        else:
            text, unit = name + found["rest"], inside
    return text, unit


def _split_statistic(text: str) -> tuple[str, str]:
    for form in _STATISTIC_FORMS:
        if found := form.fullmatch(text):
            return found["name"] or "", next(kind for kind in _STATISTICS if found[kind])
    return text, ""
