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


def readable(value: float, digits: int = 3) -> str:
    """A number as a reader wants it: 0.0123, 45.6, 7,890 or 1.23e+09."""
    if 10 ** (digits - 1) <= abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def span(lower: float, upper: float) -> str:
    """An interval in words."""
    return f"{readable(lower)} to {readable(upper)}"
