"""Choosing names, and listing them in sentences."""

from collections.abc import Container, Iterable


def unused_name(name: str, taken: Container[str]) -> str:
    """The name, with as many underscores after it as it needs to be free."""
    while name in taken:
        name += "_"
    return name


def listed(names: Iterable[str], most: int = 12) -> str:
    """'a, b and c', or 'a, b and 7 others' where there are more than `most`."""
    words = list(names)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
