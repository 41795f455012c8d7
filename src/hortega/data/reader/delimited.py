"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import pandas as pd
from pandas.api.types import union_categoricals

from hortega.core.errors import DataError
from hortega.core.workers import spread
from hortega.data.reader.cells import (
    MISSING,
    are_numbers,
    as_text,
    decimal_mark,
    is_measurement,
    is_number,
)
from hortega.data.reader.decoding import encoding_of
from hortega.data.reader.layout import Remarks, find_header
from hortega.data.reader.sheets import (
    HEAD_ROWS,
    Rows,
    Sheet,
    first_mark,
    frame_of,
    head_of,
    require_size,
)
from hortega.data.reader.times import is_time

LARGE_TEXT = 200_000
PIECE = 2**20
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
            return Sheet(_head(text, "\t"), _Body(text, lines, "\t", gapless=True).read, " ")
        if spaced[0]:
            delimiter = " "
    body = _Body(text, lines, delimiter, gapless=delimiter == " ")
    return Sheet(_head(text, delimiter), body.read, delimiter)


def _decode(content: bytes, encoding: str | None, remarks: Remarks) -> str:
    encoding = encoding or encoding_of(content)
    try:
        text = content.decode(encoding or "")
    except (LookupError, TypeError, ValueError):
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


@dataclass(frozen=True)
class _Body:
    """The rows below the header. Where `gapless`, the delimiter cannot mark an empty cell."""

    text: str
    lines: int
    delimiter: str
    gapless: bool

    def read(self, start: int, labels: set[int], mark: str | None) -> pd.DataFrame:
        if len(self.text) > LARGE_TEXT:
            with suppress(pd.errors.ParserError):  # Ragged rows are looked into below.
                if (frame := self._typed(start, labels, mark)) is not None:
                    return frame
        rows = list(islice(_records(self.text, self.delimiter), start, None))
        if self.delimiter == " ":
            rows = [_rejoin(row) for row in rows]
        if '"' in self.text:
            _refuse_stray_quotes(rows, self.delimiter, start)
        if self.gapless:
            _refuse_short_rows(rows, start)
        return frame_of(rows, start)

    def _typed(self, start: int, labels: set[int], mark: str | None) -> pd.DataFrame | None:
        """Let pandas convert the numbers of a large file, if that is sure to give the same."""
        text, delimiter = self.text, self.delimiter
        above = "".join(islice(_lines(text), start))
        rows = head_of(list(islice(_records(text, delimiter), start, start + HEAD_ROWS)))
        width = max(map(len, rows), default=0)
        require_size(self.lines - start, width)
        mark = mark or first_mark(rows) or decimal_mark(cell for row in rows for cell in row)
        rejoined = delimiter == " " and ("±" in text or text.find("(", len(above)) >= 0)
        if rejoined or mark == delimiter or len(list(_records(above, delimiter))) != start:
            return None
        certain = mark or delimiter == "," or text.find(".", len(above)) < 0
        first = [{*cells} - {*MISSING} for cells in zip_longest(*rows, fillvalue="")]
        words = {place for place, cells in enumerate(first) if not are_numbers(cells)}
        repeating = {place for place in words if len(first[place]) <= 0.7 * len(rows)}
        kept = (labels | words if certain else set(range(width))) & set(range(width))
        # One spare column, for remarks that stand beside the table further down.
        columns = range(width + 1)
        options = {
            "sep": delimiter,
            "names": columns,
            "na_values": {place: [""] if place in kept else MISSING for place in columns},
            "decimal": mark or ".",
            "skipinitialspace": delimiter == " " or f"{delimiter} " in text[:HEAD_TEXT],
        }
        types = {place: "category" if place in repeating else "object" for place in kept}
        chunks = list(spread(partial(_parse, options, types), _pieces(text, len(above))))
        # Fewer rows than lines means line breaks inside quotes, which may be a stray mark's work.
        if sum(map(len, chunks)) != self.lines - start or not chunks:
            return None
        if all(chunk[width].isna().all() for chunk in chunks):
            columns = range(width)
        cells = {place: _joined([chunk[place] for chunk in chunks]) for place in columns}
        frame = pd.DataFrame(cells, copy=False).set_axis(pd.RangeIndex(start + 1, self.lines + 1))
        return None if self.gapless and frame[width - 1].isna().any() else frame


def _pieces(text: str, start: int) -> Iterator[str]:
    """Whole lines, in pieces that threads can parse apart."""
    while start < len(text):
        end = text.find("\n", start + PIECE) + 1 or len(text)
        yield text[start:end]
        start = end


def _parse(options: dict[str, Any], types: dict[int, str], piece: str) -> pd.DataFrame:
    if len(next(_records(piece, options["sep"]))) > len(options["names"]):
        raise pd.errors.ParserError("pandas would take the first cells for an index")
    frame: pd.DataFrame = pd.read_csv(
        io.BytesIO(piece.encode(errors="replace")),
        header=None,
        dtype=types,
        keep_default_na=False,
        skip_blank_lines=False,
        low_memory=False,
        **options,
    )
    # Categories are quick, but pandas reads them as numbers if it can: 007 would become 7.
    numbers = {
        place: "object"
        for place, kind in types.items()
        if kind == "category" and frame[place].cat.categories.dtype.kind != "O"
    }
    return _parse(options, types | numbers, piece) if numbers else frame


def _joined(parts: list[pd.Series[Any]]) -> pd.Series[Any]:
    if all(part.dtype == "category" and len(part.cat.categories) for part in parts):
        return pd.Series(union_categoricals(parts))
    # A chunk of True and False would otherwise pass for ones and zeros.
    parts = [part.astype(str) if part.dtype == bool else part for part in parts]
    return pd.concat(parts, ignore_index=True) if len(parts) > 1 else parts[0]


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
