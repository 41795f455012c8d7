"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import pandas as pd

from hortega.core.errors import DataError
from hortega.data.cells import MISSING, as_text, decimal_mark, is_measurement, is_number
from hortega.data.layout import Remarks, find_header
from hortega.data.sheets import HEAD_ROWS, Rows, Sheet, frame_of, head_of, require_size
from hortega.data.times import is_time

# A table has too few letters to tell one code page from another, so others must be named.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
LARGE_TEXT = 200_000
HEAD_TEXT = 2_000_000

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_GAP = re.compile(r"(?<=\S)(?: {2,}|\t[ \t]*)")


def text_sheet(content: bytes, encoding: str | None, remarks: Remarks) -> Sheet:
    """The cells of a text file, split by whichever delimiter makes the best table of it."""
    text = _decode(content, encoding, remarks)
    require_size(text.count("\n"), 1)
    start = "".join(islice(_lines(text[:HEAD_TEXT]), 2 * HEAD_ROWS))
    scores = {delimiter: _score(start, delimiter) for delimiter in "\t;|," if delimiter in start}
    delimiter = max(scores, key=scores.__getitem__, default=",")
    if not scores.get(delimiter, (False,))[0]:
        # Spaces come last, as they also stand inside cells. Wide gaps are surer than single ones.
        aligned, spaced = _score(_GAP.sub("\t", start), "\t"), _score(start, " ")
        if aligned[0] and aligned >= spaced:
            text, delimiter = _GAP.sub("\t", text), "\t"
            return Sheet(_head(text, "\t"), partial(_body, text, "\t", True), " ")
        if spaced[0]:
            delimiter = " "
    head = _head(text, delimiter)
    return Sheet(head, partial(_body, text, delimiter, delimiter == " "), delimiter)


def _decode(content: bytes, encoding: str | None, remarks: Remarks) -> str:
    import chardet

    if encoding is None:
        found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
        encoding = found["encoding"] or "utf-8"
    try:
        text = content.decode(encoding)
    except (LookupError, TypeError, ValueError):
        raise DataError(
            f"This is neither a workbook nor text in {encoding}. "
            "If it is text, name its encoding with encoding=."
        ) from None
    if encoding == "Windows-1252":
        remarks.notes.append(
            "Read as Western European text. If letters look wrong, pass encoding=."
        )
    return text.removeprefix("\ufeff").replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")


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


def _body(
    text: str, delimiter: str, gapless: bool, start: int, labels: set[int], mark: str | None
) -> pd.DataFrame:
    if len(text) > LARGE_TEXT:
        with suppress(ValueError):  # pandas refuses ragged rows, which are looked into below.
            frame = _typed_body(text, delimiter, start, labels, mark)
            if frame is not None and not (gapless and frame.iloc[:, -1].isna().any()):
                return frame
    rows = list(islice(_records(text, delimiter), start, None))
    if delimiter == " ":
        rows = [_rejoin(row) for row in rows]
    if '"' in text:
        _refuse_stray_quotes(rows, delimiter, start)
    if gapless:
        _refuse_short_rows(rows, start)
    return frame_of(rows, start)


def _typed_body(
    text: str, delimiter: str, start: int, labels: set[int], mark: str | None
) -> pd.DataFrame | None:
    """Let pandas convert the numbers of a large file, if that is sure to give the same table."""
    above = "".join(islice(_lines(text), start))
    rows = head_of(list(islice(_records(text, delimiter), start, start + HEAD_ROWS)))
    width, count = max(map(len, rows), default=0), text.count("\n") - start
    require_size(count, width)
    if (
        not width
        or len(list(_records(above, delimiter))) != start
        or ("±" in text and delimiter == " ")
    ):
        return None
    mark = mark or decimal_mark(cell for row in rows for cell in row)
    certain = mark or delimiter == "," or text.find(".", len(above)) < 0
    words = {p for row in rows for p, c in enumerate(row) if not is_number(c) and c not in MISSING}
    kept = (labels | words if certain else set(range(width))) & set(range(width))
    frame = pd.read_csv(
        io.BytesIO(text[len(above) :].encode()),
        sep=delimiter,
        header=None,
        names=range(width),
        dtype={place: "category" if place in labels else object for place in kept},
        na_values={place: [""] if place in kept else MISSING for place in range(width)},
        keep_default_na=False,
        decimal="," if mark == "," and delimiter != "," else ".",
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    # Fewer rows than lines means line breaks inside quotes, which may be a stray mark's work.
    if len(frame) != count + (not text.endswith("\n")) or (mark, delimiter) == (",", ","):
        return None
    return frame.set_axis(pd.RangeIndex(start + 1, start + 1 + len(frame)))


def _refuse_stray_quotes(rows: list[list[str]], delimiter: str, start: int) -> None:
    """A quotation mark that is not closed takes the following rows into one cell."""
    for number, row in enumerate(rows, start + 1):
        for line in [line for cell in row if "\n" in cell for line in cell.split("\n")]:
            parts = line.split(delimiter)
            if len(parts) >= max(len(row) - 1, 2) and sum(map(is_number, parts)) * 2 >= len(parts):
                raise DataError(f"Row {number}: a quotation mark is opened and not closed.")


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
