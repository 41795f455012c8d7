"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

import pandas as pd

from hortega.core.errors import DataError
from hortega.data.reader.cells import (
    as_text,
    is_measurement,
    is_number,
)
from hortega.data.reader.decoding import encoding_of
from hortega.data.reader.layout import Remarks, find_header
from hortega.data.reader.sheets import (
    HEAD_ROWS,
    Rows,
    Sheet,
    frame_of,
    head_of,
    require_size,
)
from hortega.data.reader.times import is_time

HEAD_TEXT = 2_000_000

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_GAP = re.compile(r"(?<=\S)(?: {2,}|\t[ \t]*)")


def text_sheet(content: bytes, encoding: str | None, remarks: Remarks) -> Sheet:
    """The cells of a text file, split by whichever delimiter makes the best table of it."""
    text = _decode(content, encoding, remarks)
    lines = (text.count("\n") or text.count("\r")) + (text[-1:] not in "\r\n")
    require_size(lines, 1)
    start = "".join(islice(_lines(text[:HEAD_TEXT]), 2 * HEAD_ROWS))
    scores = {delimiter: _score(start, delimiter) for delimiter in "\t;|," if delimiter in start}
    delimiter = max(scores, key=scores.__getitem__, default=",")
    if not scores.get(delimiter, (False,))[0]:
        # Spaces come last, as they also stand inside cells. Wide gaps are surer than single ones.
        aligned, spaced = _score(_GAP.sub("\t", start), "\t"), _score(start, " ")
        if aligned[0] and aligned >= spaced:
            text = _GAP.sub("\t", text)
            return Sheet(_head(text, "\t"), partial(_body, text, "\t", gapless=True), " ")
        if spaced[0]:
            delimiter = " "
    body = partial(_body, text, delimiter, gapless=delimiter == " ")
    return Sheet(_head(text, delimiter), body, delimiter)


def _decode(content: bytes, encoding: str | None, remarks: Remarks) -> str:
    encoding = encoding or encoding_of(content)
    try:
        text = content.decode(encoding or "")
    except LookupError, TypeError, ValueError:
        raise DataError(
            f"This is neither a workbook nor text in {encoding or 'a known encoding'}. "
            "If it is text, name its encoding with encoding=."
        ) from None
    if encoding == "Windows-1252":
        remarks.notes.append(
            "Read as Western European text. If letters look wrong, pass encoding=."
        )
    return (text.replace("\0", "") if "\0" in text else text).removeprefix("\ufeff")


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        raise DataError(f"Line {reader.line_num}: {error}. Is a quotation mark open?") from None


def _head(text: str, delimiter: str) -> Rows:
    rows = list(islice(_records(text, delimiter), HEAD_ROWS))
    if delimiter == " ":
        rows = [_rejoin(row) for row in rows]
    head = head_of(rows)
    at = find_header(head)
    if at is not None and text.count('"', 0, HEAD_TEXT):
        # R's write.table starts each row with its quoted name, and has no header for those.
        lines = list(islice(_lines(text), at + 1, at + 4))
        named = all(len(row) == len(head[at]) + 1 and row[-1] for row in head[at + 1 : at + 4])
        if named and all(re.match(r'"[^"]*".*[^"\s]\s*$|"\d+"', line) for line in lines):
            head[at].insert(0, "")
    return head


def _rejoin(cells: list[str]) -> list[str]:
    """Undo splits at spaces that cannot part two cells: before a unit, and around ±."""
    joined: list[str] = []
    for cell in filter(None, cells):
        last = joined[-1] if joined else ""
        unclosed = last.count("(") > last.count(")")
        if last and (cell[0] in "(±" or last[-1] == "±" or unclosed or last == "#"):
            joined[-1] += f" {cell}"
        else:
            joined.append(cell)
    return joined


def _score(start: str, delimiter: str) -> tuple[bool, int]:
    """Whether a delimiter gives a header, and how many cells it leaves that read as numbers."""
    try:
        head = _head(start, delimiter)
    except DataError:
        return False, 0
    rows = [row[:50] for row in head if len(row) > 1]
    count = sum(is_measurement(cell) or is_time(cell) for row in rows for cell in row)
    at = find_header(head)
    # A wrong delimiter leaves the header whole, and a row of numbers then passes for it.
    return at is not None and not as_text(head[at][0])[:1].isdigit(), count


def _body(text: str, delimiter: str, start: int, *, gapless: bool) -> pd.DataFrame:
    """The rows below the header. Where `gapless`, the delimiter cannot mark an empty cell."""
    rows = list(islice(_records(text, delimiter), start, None))
    if delimiter == " ":
        rows = [_rejoin(row) for row in rows]
    if '"' in text:
        _refuse_stray_quotes(rows, delimiter, start)
    if gapless:
        _refuse_short_rows(rows, start)
    return frame_of(rows, start)


def _refuse_stray_quotes(rows: list[list[str]], delimiter: str, start: int) -> None:
    """A quotation mark that is not closed takes the following rows into one cell."""
    for number, row in enumerate(rows, start + 1):
        for line in [line for cell in row for line in _broken(cell)]:
            parts = line.split(delimiter)
            if len(parts) >= max(len(row) - 1, 2) and sum(map(is_number, parts)) * 2 >= len(parts):
                raise DataError(f"Row {number}: a quotation mark is opened and not closed.")


def _broken(cell: str) -> list[str]:
    return cell.splitlines() if "\n" in cell or "\r" in cell else []


def _refuse_short_rows(rows: list[list[str]], start: int) -> None:
    """Where only spaces part the cells, nothing shows which cell of a short row is missing."""
    counts = [
        (number, sum(map(bool, row)))
        for number, row in enumerate(rows, start + 1)
        if sum(map(is_number, row)) * 2 >= sum(map(bool, row)) > 0
    ]
    full = max((count for _, count in counts), default=0)
    for number, count in counts:
        if count < full:
            raise DataError(
                f"Row {number} has {count} cells where others have {full}. Between spaces, "
                "write NA for a missing value and put quotes around text with a space in it."
            )
