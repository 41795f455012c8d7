"""Progress of long work. Analyses report it; whoever is watching decides how to show it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Watcher = Callable[[str, float | None], AbstractContextManager[Advance]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def progress(task: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Announce a task. The context gives a function to call with each amount of work done."""
    watcher = _watcher.get()
    return watcher(task, total) if watcher else nullcontext(lambda amount: None)


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    """Send the progress of the enclosed work to `watcher`, or nowhere."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
