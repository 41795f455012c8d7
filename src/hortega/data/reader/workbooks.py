"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from typing import Any

from hortega.core.errors import DataError, suggest
from hortega.data.reader.columns import as_cell
from hortega.data.reader.layout import Remarks, find_header
from hortega.data.reader.sheets import MOST_BYTES, Sheet, frame_of, head_of, require_size

ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')
# A formula that failed, or that a script wrote and no spreadsheet has yet worked out.
_ERROR_CELL = re.compile(
    rb' r="([A-Z]{1,3}\d{1,9})"(?:[^<>]{0,40} t="e"'
    rb'|(?: s="\d+")?><f>[^<]*+</f>(?:<v ?/>|<v></v>)?</c>)'
)


def workbook_sheet(content: bytes, sheet: str | int | None, remarks: Remarks) -> Sheet:
    """The chosen sheet, or the only one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if content.startswith(ZIP):
            _inspect(content, remarks)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = book.sheet_names if sheet is None else [_name(sheet, book.sheet_names)]
        sheets = {
            name: _sheet(book.get_sheet_by_name(name, load_merged_cells=True)) for name in names
        }
    except DataError:
        raise
    except BaseException as error:
        damage = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
        # A panic of the library's native code is not an Exception.
        if not isinstance(error, (*damage, ValueError)) and "Panic" not in type(error).__name__:
            raise
        raise DataError(
            f"This is not a workbook, or it is damaged or has a password ({error!s:.100})."
        ) from None
    tables = [name for name, found in sheets.items() if find_header(found.head) is not None]
    choices = tables or [name for name, found in sheets.items() if found.head]
    if len(choices) > 1:
        raise DataError(f"Several sheets hold data: {', '.join(choices)}. Choose one with sheet=.")
    return sheets[choices[0]] if choices else Sheet([], lambda _: frame_of([], 0))


def _name(sheet: str | int, names: list[str]) -> str:
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        return names[sheet]
    if (name := {n.casefold(): n for n in names}.get(str(sheet).casefold())) is None:
        raise DataError(f"There is no sheet called '{sheet}'.{suggest(str(sheet), names)}")
    return name


def _sheet(page: Any) -> Sheet:
    rows = page.to_python(skip_empty_area=False)
    for row in rows:
        row[:] = [cell if type(cell) in (float, str) else as_cell(cell) for cell in row]
    head = head_of(rows)
    # A cell merged downwards stands for each of its rows. The header reads its own merged cells.
    for (top, left), (bottom, _) in page.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return Sheet(head, lambda start: frame_of(rows[start:], start).infer_objects())


def _inspect(content: bytes, remarks: Remarks) -> None:
    """Look for what the library does not report: a sheet too large to lay out, and errors."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MOST_BYTES:
            raise DataError(f"Unpacked, it is over the limit of {MOST_BYTES / 1e6:g} MB.")
        for part in archive.namelist():
            if "worksheets/" in part and part.endswith(".xml"):
                rows, letters = 0, set()
                xml = archive.read(part)
                if errors := b", ".join(_ERROR_CELL.findall(xml)[:8]).decode():
                    formulas = "Failed formulas, or ones with no saved result,"
                    remarks.warnings.append(f"{formulas} count as empty cells: {errors}.")
                for cell in _FILLED_CELL.finditer(xml):
                    rows = max(rows, int(cell[2]))
                    letters.add(cell[1])
                require_size(rows, max(map(_column_number, letters), default=0))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))
