"""The terminal: results on standard output, everything else on standard error."""

import os
import re
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TextIO

import typer

from hortega.core.errors import HortegaWarning, InputError, ModelError, explain
from hortega.core.progress import Advance, watching

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

_GRACE = 0.6  # seconds that Ctrl-C leaves for tidying up
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_KEYWORD = re.compile(r"""(?<![\w'-])([a-z_]+)=(?:True|('[^']*'|"[^"]*")|\[('[^']*')\])?""")


def say(text: str) -> None:
    """Print a result."""
    _write(sys.stdout, text)


def remark(text: str) -> None:
    """Print something that is not a result."""
    _write(sys.stderr, text)


@contextmanager
def attended(options: Sequence[str]) -> Iterator[None]:
    """Show the enclosed work's progress and warnings, and turn its errors into exit statuses."""
    try:
        with ExitStack() as stack:
            stack.enter_context(_plain_warnings(options))
            if sys.stderr.isatty():
                stack.enter_context(_progress_bars())
            yield
    except typer.Exit, typer.BadParameter:
        raise
    except KeyboardInterrupt:
        remark("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None
    except Exception as error:
        if os.environ.get("HORTEGA_DEBUG"):
            raise
        # An error in a model quotes its text, which must stay as written.
        named = () if isinstance(error, ModelError) else options
        remark(f"Error: {_in_options(explain(error), named)}")
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None


def enforce_interrupts() -> None:
    """End the process soon after Ctrl-C, even if it is inside the compiler or another long call.

    Python acts on a signal only between its own instructions, but reports it to a socket at once.
    """
    listener, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.detach())

    def watch() -> None:
        while listener.recv(1) != bytes([signal.SIGINT]):
            pass
        time.sleep(_GRACE)
        with suppress(OSError):
            os.write(2, b"\x1b[?25h\n" if os.isatty(2) else b"")  # progress bars hide the cursor
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()


def _in_options(message: str, options: Sequence[str]) -> str:
    """A message of the library, with its advice such as time='day' put as --time 'day'."""

    def as_option(found: re.Match[str]) -> str:
        name, value = found[1], found[2] or found[3]
        option = f"--{name.replace('_', '-')}{f' {value}' if value else ''}"
        return option if name in options else found[0]

    return _KEYWORD.sub(as_option, message)


def _write(stream: TextIO, text: str) -> None:
    if stream.isatty():
        # A name in someone's table must not be able to command the terminal.
        text = _CONTROLS.sub("\ufffd", text)
    try:
        stream.write(text if text.endswith("\n") else text + "\n")
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A reader such as `head` may leave early, which is no failure of the analysis.
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write the results: {error.strerror}.") from error


@contextmanager
def _plain_warnings(options: Sequence[str]) -> Iterator[None]:
    said: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            remark(f"Warning: {_in_options(str(message), options)}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", HortegaWarning)
        warnings.showwarning = show
        yield


@contextmanager
def _progress_bars() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        TextColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(compact=True),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )

    @contextmanager
    def watch(description: str, total: float | None) -> Iterator[Advance]:
        task = bars.add_task(_CONTROLS.sub("", description), total=total)
        bars.start()
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    with watching(watch):
        yield
