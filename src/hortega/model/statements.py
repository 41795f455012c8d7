"""The statements of the model language, each read on its own."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

from sympy import Expr, S

from hortega.core.errors import suggest
from hortega.model import algebra as a
from hortega.model import functions as f
from hortega.model.declarations import FACTS, At, Fact, When
from hortega.model.expressions import Mention, Reader
from hortega.model.random_terms import read_noise, read_prior, read_process_noise
from hortega.model.tokens import MAX_PROBLEMS, Source, TextProblem, Token, quoted_name

Kind = Literal[
    "rate",
    "step",
    "value",
    "expression",
    "start",
    "prior",
    "observe",
    "varies",
    "differs",
    "fact",
    "event",
    "infusion",
    "start time",
    "steady",
    "selection",
    "condition",
]
# The words that change a field of When from its default.
WHEN_OPTIONS = {
    "unless undone": ("persistent", False),
    "values at trigger": ("early_values", True),
    "not at start": ("at_start", False),
}
_UPDATES = {"+=": a.total, "-=": a.difference, "*=": a.product, "/=": a.quotient}
_PHRASES = {("varies", "by"), ("differs", "by"), *(("is", word.split()[0]) for word in FACTS)}
_FORMS = "Statements look like x' = -k*x, x(0) = 1, k = 0.5 or k ~ lognormal(0.5, 1)."


@dataclass
class Statement:
    """What one statement says of `name`, which is written at `token`.

    `of_start` is the time in brackets where the subject is a start, as in x(0).
    """

    kind: Kind
    token: Token
    name: str = ""
    value: Any = None
    condition: str | None = None
    of_start: float | None = None
    mentions: list[Mention] = field(default_factory=list)
    targets: list[Token] = field(default_factory=list)

    @property
    def role(self) -> str | None:
        """What its subject has to be, if it only says more of something that is defined."""
        if self.kind == "fact":
            return FACTS[self.value.word]
        return "a parameter" if self.kind in ("prior", "varies", "differs") else None

    @property
    def key(self) -> tuple[object, ...]:
        """What two statements share if one would replace the other."""
        if self.kind in ("event", "infusion"):
            return self.kind, self.token
        defines = self.kind in ("rate", "step", "value", "expression")
        label = self.value if self.kind in ("varies", "differs") else self.condition
        if self.kind == "fact":
            label = self.value.word
        return "definition" if defines else self.kind, self.name, label, self.of_start is None


def read_statements(source: Source) -> tuple[list[Statement], list[TextProblem], set[str]]:
    """The sound statements, the problems of the rest, and the names that those might define."""
    statements: list[Statement] = []
    problems: list[TextProblem] = []
    doubtful: set[str] = set()
    for tokens in source.logical_lines():
        try:
            statements += list(_line(Reader(tokens)))
        except TextProblem as problem:
            problems.append(problem)
            names = {token.text for token in tokens if token.is_name}
            doubtful |= names | {name.removeprefix("d") for name in names}
            if len(problems) > MAX_PROBLEMS:
                break
    return statements, problems, doubtful


def _line(reader: Reader) -> Iterator[Statement]:
    words = set(reader.words)
    while reader.peek().kind != "end":
        reader.mentions = []
        for statement in _statements(reader, words):
            statement.mentions = reader.mentions
            yield statement
        if reader.sees(",") and reader.peek(1).kind == "number":
            hint = "Write numbers with a decimal point, and no commas: 0.5 or 1000."
            raise TextProblem(reader.peek(), hint)
        if not (reader.accept(";") or reader.accept(",") or reader.peek().kind == "end"):
            raise reader.unexpected("an operator or the end of the line")


def _statements(reader: Reader, words: set[str]) -> list[Statement]:
    first, second = reader.peek(), reader.peek(1)
    # A keyword is also an ordinary name, which shows in what follows it.
    is_subject = (
        second.word in ("=", ":=", "~", "'")
        or second.kind == "label"
        or (second.word, reader.peek(2).word) in _PHRASES
        or (second.word == "(" and ":" not in words)
    )
    if is_subject or first.word not in _KEYWORDS:
        return [_definition(reader)]
    return _KEYWORDS[reader.take().word](reader, first)


def _definition(reader: Reader) -> Statement:
    if not reader.peek().is_name:
        comment = reader.peek().word in ("//", "%")
        raise TextProblem(reader.peek(), "Comments start with #." if comment else _FORMS)
    name, is_rate = _subject(reader)
    reader.accept("(", "t", ")")
    statement = Statement("rate" if is_rate else "value", name, name.text)
    if not is_rate and reader.sees("("):
        if reader.peek(1).is_name:
            hint = "Functions cannot be defined. Write a named expression, with no brackets."
            raise TextProblem(name, f"{hint} A start is written {name.text}(0).")
        reader.take()
        statement.kind, statement.of_start = "start", reader.number("The time of a start")
        reader.expect(")")
    if reader.peek().kind == "label":
        label = reader.take()
        if statement.kind == "value" and label.text.replace(" ", "") == "t+1":
            return _step(reader, name)
        if is_rate:
            raise TextProblem(label, "Put what differs between conditions in a parameter.")
        if not label.text:
            raise TextProblem(label, "Name the condition between the square brackets.")
        statement.condition = label.text
    if not is_rate and reader.accept("~"):
        return replace(statement, kind="prior", value=read_prior(reader))
    if not is_rate and statement.condition is None:
        if reader.accept("varies", "by"):
            return replace(statement, kind="varies", value=_column(reader.name("a column")))
        if reader.accept("differs"):
            reader.expect("by")
            return replace(statement, kind="differs", value=_column(reader.name("a column")))
        if reader.accept("is"):
            return _fact(reader, statement)
    forced = reader.accept(":=")
    if not forced and not reader.accept("="):
        if reader.sees("'"):
            raise TextProblem(
                reader.peek(), "Write a second derivative as two states: x' = v, v' = ..."
            )
        keywords = suggest(name.text, _KEYWORDS) if reader.peek().is_name else ""
        hint = keywords.strip() if "Did you mean" in keywords else _FORMS
        if ("-", ">") in pairwise(reader.words) or "→" in reader.words:
            hint = "Write a reaction as rates of change, as in A' = -k*A and B' = k*A."
        elif reader.sees("-") or reader.sees("."):
            hint = "A name with such a sign goes in backticks, as in `IL-6`."
        raise TextProblem(reader.peek(), f"Expected '=' or '~', but found {reader.peek()}. {hint}")
    statement.value = reader.expression()
    if statement.kind == "value" and (forced or a.constant(statement.value) is None):
        statement.kind = "expression"
    return statement


def _subject(reader: Reader) -> tuple[Token, bool]:
    """The name that a statement is about, and whether it is written as a derivative."""
    name, is_rate, after = reader.take(), True, reader.peek()
    if name.word == "d" and reader.accept("/", "dt"):  # d/dt(x)
        bracket = reader.accept("(")
        name = reader.name()
        if bracket:
            reader.expect(")")
    elif name.word == "d" and after.word == "(" and reader.peek(3).word == "/":  # d(x)/dt
        reader.take()
        name = reader.name()
        reader.expect(")", "/", "dt")
    elif name.word == "d" and after.kind != "sign" and reader.peek(1).word == "/":  # d`x`/dt
        name = reader.take()
        reader.expect("/", "dt")
    elif name.word.startswith("d") and (reader.sees("/") or reader.sees("(", "t", ")", "/")):
        reader.accept("(", "t", ")")
        reader.expect("/", "dt")
        name = name._replace(text=name.text[1:], column=name.column + 1, width=name.width - 1)
    else:
        is_rate = reader.accept("'")
    if name.text == "t" or name.word in ("pi", "π"):
        meaning = "time" if name.text == "t" else "3.14159..."
        raise TextProblem(name, f"{name} means {meaning} and cannot be defined. Use another name.")
    if not name.text:
        raise TextProblem(name, _FORMS)
    return name, is_rate


def _fact(reader: Reader, subject: Statement) -> Statement:
    if not (word := next((word for word in FACTS if reader.accept(*word.split())), None)):
        raise reader.unexpected(f"one of: {', '.join(FACTS)}")
    labels = list[str]()
    while word in ("within", "across") and (not labels or reader.accept("and")):
        labels.append(_column(reader.name("a column")))
    if word == "exact" and subject.of_start is None:
        raise TextProblem(subject.token, "Only a start can be exact, as in: x(0) is exact")
    of_start = subject.of_start if word == "shared" else None
    name = subject.name if FACTS[word] in ("a parameter", "a state") else _column(subject.token)
    fact = Fact(name, word, tuple(labels))
    return replace(subject, kind="fact", name=name, value=fact, of_start=of_start)


def _step(reader: Reader, name: Token) -> Statement:
    if not reader.accept("~"):
        reader.expect("=")
        return Statement("step", name, name.text, (reader.expression(), None))
    return Statement("step", name, name.text, read_process_noise(reader))


def _observe(reader: Reader, keyword: Token) -> list[Statement]:
    name = reader.name("the name of a data variable")
    if not reader.accept("~"):
        usage = "Write: observe y ~ normal(prediction, sd). Odd names go in backticks."
        raise TextProblem(reader.peek(), f"Expected '~', but found {reader.peek()}. {usage}")
    return [Statement("observe", name, _column(name), read_noise(reader))]


def _column(name: Token) -> str:
    """A name in the data, where t is no more special than any other."""
    return "t" if name.text == quoted_name("t") else name.text


def _time(reader: Reader) -> Expr:
    reader.accept("t", "=")
    return reader.expression()


def _events(reader: Reader, keyword: Token, events: list[At] | list[When]) -> list[Statement]:
    """Read what follows an event's timing, and give each of the events those assignments."""
    assignments: dict[str, Expr] = {}
    targets: list[Token] = []
    if not reader.accept(":"):
        raise reader.unexpected("':' and what to change")
    while not targets or _another_assignment(reader):
        targets.append(target := reader.name("the state or parameter to change"))
        if target.text in assignments:
            raise TextProblem(target, f"This event sets {target} twice.")
        if reader.peek().word not in ("=", *_UPDATES):
            raise reader.unexpected("'='")
        update, value = _UPDATES.get(reader.take().word), reader.expression()
        assignments[target.text] = update(f.symbol(target.text), value) if update else value
    return [
        Statement("event", keyword, value=replace(event, assignments=assignments), targets=targets)
        for event in events
    ]


def _another_assignment(reader: Reader) -> bool:
    """Move on to an event's next assignment. After a semicolon, another statement may follow."""
    if reader.peek(2).word in ("=", *_UPDATES) and reader.accept(";"):
        return True
    return reader.accept(",") and reader.peek().kind != "end"


def _at(reader: Reader, keyword: Token) -> list[Statement]:
    times = [_time(reader)]
    while reader.accept(","):
        times.append(_time(reader))
    return _events(reader, keyword, [At(time, {}) for time in times])


def _period(reader: Reader) -> Expr:
    first, period = reader.peek(), reader.expression()
    if (value := a.constant(period)) is not None and not 0 < value < math.inf:
        raise TextProblem(first, "The time between repeats must be a positive number.")
    return period


def _end(reader: Reader, start: Expr, *, may_equal: bool) -> Expr:
    first, end = reader.peek(), _time(reader)
    length = a.constant(a.difference(end, start))
    if length is not None and not (length > 0 or (may_equal and length == 0)):
        raise TextProblem(first, "The end must come after the beginning.")
    return end


def _every(reader: Reader, keyword: Token) -> list[Statement]:
    period = _period(reader)
    if not reader.accept("from"):
        raise reader.unexpected("'from' and the first time")
    start = _time(reader)
    ends = reader.accept("to") or reader.accept("until")
    until = _end(reader, start, may_equal=True) if ends else None
    return _events(reader, keyword, [At(start, {}, period, until)])


def _when(reader: Reader, keyword: Token) -> list[Statement]:
    event = When(reader.expression(), {})
    while reader.accept(","):
        if reader.accept("priority"):
            event = replace(event, priority=reader.expression())
        elif words := next((w for w in WHEN_OPTIONS if reader.accept(*w.split())), None):
            option: dict[str, Any] = dict([WHEN_OPTIONS[words]])
            event = replace(event, **option)
        else:
            raise reader.unexpected(f"one of: priority, {', '.join(WHEN_OPTIONS)}")
    return _events(reader, keyword, [event])


def _infuse(reader: Reader, keyword: Token) -> list[Statement]:
    """An infusion is a term of its state's equation: its rate, times how many are running."""
    amount = reader.expression()
    reader.expect("into")
    target = reader.name("a state")
    reader.expect("from")
    start = _time(reader)
    reader.expect("to")
    end = _end(reader, start, may_equal=False)
    rate = a.quotient(amount, end if start is S.Zero else a.difference(end, start))
    running = a.call(f.And, a.compare(">=", f.TIME, start), a.compare("<", f.TIME, end))
    term = a.call(f.Where, running, rate, S.Zero)
    if reader.accept("every"):
        period = _period(reader)
        last = _end(reader, start, may_equal=True) if reader.accept("until") else None

        def passed(first: Expr) -> Expr:
            repeats = a.call(f.Floor, a.quotient(a.difference(f.TIME, first), period))
            if last is not None:  # the margin keeps a last repeat that rounding would lose
                most = a.total(a.quotient(a.difference(last, start), period), a.number(1e-9))
                repeats = a.call(f.Minimum, repeats, a.call(f.Floor, most))
            return a.call(f.Maximum, repeats, S.NegativeOne)

        term = a.product(rate, a.difference(passed(start), passed(end)))
    return [Statement("infusion", keyword, value=term, targets=[target])]


def _start(reader: Reader, keyword: Token) -> list[Statement]:
    reader.expect("at")
    if reader.accept("steady"):
        reader.accept("-")
        reader.expect("state")
        return [Statement("steady", keyword)]
    reader.accept("t", "=")
    if not math.isfinite(time := reader.number("The start time")):
        raise TextProblem(keyword, "The start time must be finite.")
    return [Statement("start time", keyword, value=time)]


def _conditions(reader: Reader, keyword: Token) -> list[Statement]:
    reader.expect(":")
    names = [reader.name("the name of a condition")]
    while reader.accept(","):
        names.append(reader.name("the name of a condition"))
    return [Statement("condition", name, condition=_column(name)) for name in names]


def _selected(reader: Reader, keyword: Token) -> list[Statement]:
    reader.expect("by")
    if (record := reader.peek()).kind != "json":
        raise reader.unexpected("a JSON object")
    try:
        return [Statement("selection", keyword, value=json.loads(reader.take().text))]
    except ValueError, RecursionError:
        raise TextProblem(
            record, "This record of how the model was selected is not JSON."
        ) from None


_KEYWORDS = {
    "observe": _observe,
    "at": _at,
    "every": _every,
    "when": _when,
    "infuse": _infuse,
    "start": _start,
    "conditions": _conditions,
    "selected": _selected,
}
