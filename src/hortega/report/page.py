"""Turning a Page into one HTML file that works offline, and writing it with its files."""

import base64
from collections.abc import Iterator
from importlib.resources import files as package_files
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from hortega.core.names import readable
from hortega.data.export import csv_bytes
from hortega.model.typesetting import typeset
from hortega.report.folder import FIGURES, PAGE, Folder
from hortega.report.parts import File, Page, Part, Picture, TableBlock, walk


def write_report(page: Page, folder: Folder) -> Path:
    """Write the page, its figures and its tables to the folder, and give the page's path."""
    outputs = [(part, *file) for part in walk(page.sections) for file in _files_of(part)]
    home, *names = folder.free_names([PAGE, *(name for _, name, _ in outputs)])
    links: dict[int, list[str]] = {}
    contents = {}
    for (part, _, content), name in zip(outputs, names, strict=True):
        links.setdefault(id(part), []).append(name)
        contents[name] = content
    folder.replace(contents | {home: _render(page, links).encode(errors="replace")})
    return folder.path / home


def _files_of(part: Part) -> Iterator[tuple[str, bytes]]:
    if isinstance(part, Picture):
        yield f"{FIGURES}/{part.name}.svg", part.svg
        yield f"{FIGURES}/{part.name}.png", part.png
    elif isinstance(part, TableBlock) and part.name:
        yield f"{part.name}.csv", csv_bytes(part.table)
    elif isinstance(part, File):
        yield part.name, part.content.encode() if isinstance(part.content, str) else part.content


def _render(page: Page, links: dict[int, list[str]]) -> str:
    assets = package_files("hortega.report")
    pictures = [id(part) for part in walk(page.sections) if isinstance(part, Picture)]
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    template = environment.from_string((assets / "page.html").read_text(encoding="utf-8"))
    return template.render(
        page=page,
        css=(assets / "page.css").read_text(encoding="utf-8"),
        kind=lambda part: "str" if isinstance(part, str) else type(part).__name__,
        links=lambda part: links.get(id(part), []),
        number=lambda picture: pictures.index(id(picture)) + 1,
        base64=lambda content: base64.b64encode(content).decode(),
        typeset=typeset,
        cells=_cells,
    )


def _cells(part: TableBlock) -> dict[str, Any]:
    """The text of a table's header and first rows, and the kind of each column."""
    whole = part.table if part.shown is None else part.shown
    table = whole.head(part.rows)
    if named := [name for name in table.index.names if name is not None]:
        table = table.reset_index(named, allow_duplicates=True)
    columns = [[_cell_text(value) for value in column] for _, column in table.items()]
    kinds = [
        "number" if dtype.kind in "iuf" else "prose" if max(map(len, texts), default=0) > 24 else ""
        for dtype, texts in zip(table.dtypes, columns, strict=True)
    ]
    header = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in table.columns]
    rows = list(zip(*columns, strict=True))
    return {"header": header, "rows": rows, "kinds": kinds, "total": len(whole)}


def _cell_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value) is True:
        return ""
    if isinstance(value, Real) and not isinstance(value, Integral):
        whole = float(value).is_integer() and abs(float(value)) < 1e4
        return f"{value:.0f}" if whole else readable(float(value), 4)
    return str(value)
