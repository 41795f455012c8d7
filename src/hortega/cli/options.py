"""The options that commands share, and how their text becomes values."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, is_dataclass
from typing import Annotated, Any

from typer import Option

from hortega.cli.console import attended
from hortega.core.errors import InputError

MOST_TIMES = 1_000_000
CONNECTING = 10  # seconds

Names = list[str] | None


def _column(help: str) -> Any:
    return Option(metavar="COLUMN", help=help)


@dataclass(frozen=True)
class Reading:
    """The hints of `read_data`."""

    time: Annotated[str | None, _column("The column of times.")] = None
    time_unit: Annotated[str | None, Option(metavar="UNIT", help="The unit of time.")] = None
    study: Annotated[str | None, _column("The column that names each row's study.")] = None
    condition: Annotated[Names, _column("The columns of experimental conditions.")] = None
    variables: Annotated[Names, _column("The columns to keep. OLD=NEW renames one.")] = None
    value: Annotated[str | None, _column("In a long table, the column of values.")] = None
    labels: Annotated[Names, _column("Columns that label rows, such as an animal's number.")] = None
    ignore: Annotated[Names, _column("Columns to leave out.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="Such as cp1250.")] = None
    fill_down: Annotated[
        bool, Option("--fill-down", help="An empty time or label repeats the one above.")
    ] = False

    def hints(self) -> dict[str, Any]:
        given = {k: split(x) if isinstance(x, list) else x for k, x in asdict(self).items() if x}
        if any("=" in name for name in given.get("variables", ())):
            pairs = (name.partition("=") for name in given["variables"])
            given["variables"] = {old: new or old for old, _, new in pairs}
        return given


@dataclass(frozen=True)
class Computing:
    """Where the work runs, and how to repeat it."""

    seed: Annotated[int | None, Option(metavar="N", help="Makes the result repeatable.")] = None
    workers: Annotated[int | None, Option(metavar="N", help="Threads. Default: every core.")] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
    ] = None

    @contextmanager
    def connected(self) -> Iterator[dict[str, Any]]:
        """The `workers=` and any `seed=` of a library call."""
        seeded = {} if self.seed is None else {"seed": self.seed}
        if self.scheduler is None:
            yield {"workers": self.workers, **seeded}
            return
        if self.workers is not None:
            raise InputError("Give --workers or --scheduler: a cluster has its own workers.")
        from hortega.core.workers import count_workers

        try:
            from dask.distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'hortega[dask]'") from None
        try:
            client = Client(self.scheduler, timeout=CONNECTING, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {self.scheduler}: {error}") from None
        with client:
            count_workers(client)
            yield {"workers": client, **seeded}


Until = Annotated[float | None, Option(metavar="TIME", help="The last time.")]
Times = Annotated[
    str | None, Option(metavar="LIST", help="Times, as 0,1,7 or as FIRST:LAST or FIRST:LAST:STEP.")
]
Under = Annotated[str | None, Option(metavar="NAME", help="The experimental condition to follow.")]
Outputs = Annotated[Names, Option(metavar="NAME", help="What to report. Repeat it for several.")]
Ess = Annotated[int | None, Option(metavar="N", help="The least effective sample size.")]


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Ready a function for Typer, with the fields of its dataclass arguments as options."""
    own = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [p for p in own if p.name not in groups]
    flat += [p for parameters in members.values() for p in parameters.values()]

    @functools.wraps(function)
    def wrapped(**given: Any) -> None:
        with attended(list(given)):
            for name, group in groups.items():
                given[name] = group(**{key: given.pop(key) for key in members[name]})
            function(**given)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    wrapped.__signature__ = signature  # type: ignore[attr-defined]
    wrapped.__annotations__ = {p.name: p.annotation for p in flat}
    return wrapped


def stated(**options: Any) -> dict[str, Any]:
    """The options that were given, so that the library's defaults stand for the others."""
    return {name: value for name, value in options.items() if value is not None}


def split(texts: Names) -> list[str]:
    """Names given by repeating an option, or with commas between them."""
    return [name.strip() for text in texts or () for name in text.split(",") if name.strip()]


def number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} needs a number, not '{text}'.") from None


def pairs(texts: Names, option: str) -> list[tuple[str, str]]:
    """Options of the form NAME=VALUE."""
    parts = [text.partition("=") for text in texts or ()]
    for name, _, value in parts:
        if not (name.strip() and value.strip()):
            raise InputError(f"{option} takes NAME=VALUE, not '{name}{_}{value}'.")
    return [(name.strip(), value.strip()) for name, _, value in parts]


def parse_times(text: str) -> list[float]:
    """A list such as "0,1,7:28:7", in which a range includes its last time."""
    times: list[float] = []
    for item in split([text]):
        first, *rest = (number(part, "--times") for part in item.split(":"))
        if not rest:
            times.append(first)
            continue
        last, step, *more = *rest, *[1.0][len(rest) - 1 :]
        if more or not (step > 0 and 0 <= (last - first) / step <= MOST_TIMES - len(times)):
            raise InputError(
                f"'{item}' is not a range FIRST:LAST:STEP of at most {MOST_TIMES:,} rising times."
            )
        count = math.floor((last - first) / step + 1e-9) + 1
        times += [float(f"{first + step * index:.15g}") for index in range(count)]
    return times
