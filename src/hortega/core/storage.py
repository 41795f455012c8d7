"""Writing files so that a failure never leaves half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hortega.core.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Give a scratch path to write, which takes the place of `path` only once it is whole."""
    target = Path(path)
    scratch = target.parent / f".{secrets.token_hex(6)}{target.suffix}"
    try:
        if target.exists() and not overwrite:
            raise InputError(f"{target} exists. Choose another name, or ask to overwrite it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_bytes(path: PathLike, content: bytes | memoryview, *, overwrite: bool) -> None:
    """Write a file atomically. Make its content in memory: libraries may crash on a full disk."""
    with atomic(path, overwrite=overwrite) as scratch:
        scratch.write_bytes(content)


def write_text(path: PathLike, text: str, *, overwrite: bool) -> None:
    """Write UTF-8 text atomically."""
    write_bytes(path, text.encode(), overwrite=overwrite)


def read_bytes(path: PathLike, limit: int) -> bytes:
    """The content of a user's file, refused if it is unreadable or over `limit` bytes."""
    try:
        file = Path(path)
        size = file.stat().st_size
        if size <= limit:
            with file.open("rb") as stream:
                # A pipe or a device reports no size, so the read itself is bounded too.
                content = stream.read(size + 1 if file.is_file() and size else limit + 1)
            size = len(content)
    except (OSError, ValueError, TypeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path!s:.200}: {cause}.") from error
    if size > limit:
        raise InputError(f"{path} is over the limit of {limit / 1e6:g} MB.")
    return content
