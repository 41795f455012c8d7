"""Names that Hortega adds among a user's own."""

from collections.abc import Container


def unused_name(name: str, taken: Container[str]) -> str:
    """The name, with as many underscores after it as it needs to be free."""
    while name in taken:
        name += "_"
    return name
