"""The errors and the warning that users meet."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_quiet = ContextVar("quiet", default=False)


class HortegaError(Exception):
    """The base of every error that Hortega raises on purpose."""


class InputError(HortegaError, ValueError):
    """An argument, file or option cannot be used as given."""


class DataError(InputError):
    """A table cannot be understood as observations."""


class ModelError(InputError):
    """A model is malformed, or uses something that is not supported."""


class AnalysisError(HortegaError):
    """The input was understood, but the analysis could not be completed."""


class SimulationError(AnalysisError):
    """A model could not be solved up to the last time asked for."""


class CancelledError(Exception):
    """Work was stopped on request. It is no fault, so it is no `HortegaError`."""


class HortegaWarning(UserWarning):
    """A result was produced, with a caveat that its reader should know."""


def warn(*messages: str) -> tuple[str, ...]:
    """Warn with each message, and hand them back for a result to keep."""
    for message in () if _quiet.get() else messages:
        warnings.warn(message, HortegaWarning, stacklevel=3)
    return messages


@contextmanager
def quietly() -> Iterator[None]:
    """Keep warnings in their results only, for inner analyses whose caller reports on them."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about `name`: its likeliest spelling, or the choices."""
    choices = list(known)
    folded = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(str(name).casefold(), folded, n=1):
        return f" Did you mean '{folded[close[0]]}'?"
    if not choices:
        return ""
    return f" Choose from: {', '.join(choices[:12])}{', ...' if len(choices) > 12 else '.'}"


def require_known(name: str, known: Iterable[str], kind: str) -> None:
    """Refuse a name that is not among the known ones, with a suggestion."""
    choices = list(known)
    if name not in choices:
        raise InputError(f"There is no {kind} called '{name}'.{suggest(name, choices)}")


def explain(error: Exception) -> str:
    """What to tell a user who should not see a traceback."""
    if isinstance(error, HortegaError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this. Ask for fewer samples, draws or times."
    return (
        f"Hortega met a fault of its own ({type(error).__name__}: {error}). "
        "To see where, run it again with the environment variable HORTEGA_DEBUG=1."
    )
