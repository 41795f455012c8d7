"""Writing tables as CSV in which text stays text when a spreadsheet opens it."""

import re
from typing import Any

import pandas as pd

# A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first.
# Text that already has such apostrophes gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def csv_text(table: pd.DataFrame) -> str:
    """The table as CSV, with every digit of its numbers. Named levels of the index are columns."""
    if named := [name for name in table.index.names if name is not None]:
        table = table.reset_index(named, allow_duplicates=True)
    safe = table.set_axis(range(table.shape[1]), axis="columns")
    for place, column in list(safe.items()):
        if column.dtype.kind == "O":
            changes = {
                text: protect(text)
                for text in column.astype(object).tolist()
                if isinstance(text, str) and _FORMULA.match(text)
            }
            if changes:
                safe[place] = [changes.get(c, c) if isinstance(c, str) else c for c in column]
    header = [protect(_joined(name)) for name in table.columns]
    return safe.to_csv(index=False, header=header, lineterminator="\n")


def csv_bytes(table: pd.DataFrame) -> bytes:
    """`csv_text` as the content of a file."""
    return marked(csv_text(table))


def marked(text: str) -> bytes:
    """CSV as bytes. Excel takes a file for UTF-8 only if it starts with a byte-order mark."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def protect(text: str) -> str:
    """`text` in a form that a spreadsheet shows and never runs."""
    return "'" + text if _FORMULA.match(text) else text


def unprotect(text: str) -> str:
    """The text that `protect` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _joined(name: Any) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)
