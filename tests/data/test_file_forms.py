"""One small experiment, saved in many ways, always gives the same table."""

import datetime
import io

import openpyxl
import pandas as pd
import pytest

from hortega import DataError, HortegaWarning, read_data

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "time,M1,M2\n0,5,6\n0.25,27.5,78\n7,1300,319\n"
BODY = CLEAN.partition("\n")[2]
EXPECTED = sorted(
    [
        (0.0, "M1", 5.0),
        (0.0, "M2", 6.0),
        (0.25, "M1", 27.5),
        (0.25, "M2", 78.0),
        (7.0, "M1", 1300.0),
        (7.0, "M2", 319.0),
    ],
    key=str,
)
GRID = [["time", "M1", "M2"], [0, 5, 6], [0.25, 27.5, 78], [7, 1300, 319]]

FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  time     M1   M2\n     0      5    6\n  0.25   27.5   78\n     7   1300  319 \n",
    "aligned, spaces in cells": "Time point  M1  M2\nDay 0  5  6\n6 h  27.5  78\nDay 7  1300  319",
    "spaces with units": "time (days) M1 (per mm2) M2\n" + BODY.replace(",", " "),
    "spaces, decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "numpy": "# " + CLEAN.replace(",", " "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs, decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'time,M1,M2\n0,5,6\n"0,25","27,5",78\n7,1300,319\n',
    "thousands points": "time;M1;M2\n0;5;6\n0,25;27,5;78\n7;1.300;319\n",
    "thousands commas": CLEAN.replace("1300", '"1,300"'),
    "thousands spaces": CLEAN.replace("1300", "1\u202f300"),
    "thousands apostrophes": CLEAN.replace("1300", "1'300"),
    "exponents": CLEAN.replace("1300", "1.3E+03").replace("319", "3.19 × 10²"),
    "markdown": "| time | M1 | M2 |\n|---|---|---|\n"
    + BODY.replace(",", "|").join("||")[:-1].replace("\n", "|\n|")[:-1],
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "quoted": '"time","M1","M2"\n"0","5","6"\n"0.25","27.5","78"\n"7","1300","319"\n',
    "padded": CLEAN.replace(",", " , "),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Microglia counts\n\n" + CLEAN,
    "title with commas": "Table 1, microglia, by day, in mice\n" + CLEAN,
    "title about time": "Table 1, cells over time, in mice, all\n" + CLEAN,
    "padded title": "Counts,,\n,,\n" + CLEAN,
    "instrument details": "Exported,2024-03-01\nTime,12:30\nMice,6\n\n" + CLEAN,
    "caption over columns": ",Cell counts,\n" + CLEAN,
    "empty rows, columns": ",time,,M1,M2,\n,,,,,\n,0,,5,6,\n\n,0.25,,27.5,78,\n,7,,1300,319,\n,,",
    "pandas index": ",time,M1,M2\n0,0,5,6\n1,0.25,27.5,78\n2,7,1300,319\n",
    "pandas index, saved twice": "Unnamed: 0,time,M1,M2\n0,0,5,6\n1,0.25,27.5,78\n2,7,1300,319\n",
    "R write.csv": '"","time","M1","M2"\n"1",0,5,6\n"2",0.25,27.5,78\n"3",7,1300,319\n',
    "R write.table": '"time" "M1" "M2"\n"1" 0 5 6\n"2" 0.25 27.5 78\n"3" 7 1300 319\n',
    "notes below": CLEAN + "\nCounted by eye, twice, in 3 sections, each\nSource: our lab\n",
    "notes below, spaces": CLEAN.replace(",", " ") + "\nCounted by eye on two slides\n",
    "comments": "# counts\n" + CLEAN.replace("\n7", "\n# a week later\n7"),
    "units row": "time,M1,M2\ndays,cells/mm²,cells/mm²\n" + BODY,
    "bracketed units row": "time,M1,M2\n(d),(cells),(cells)\n" + BODY,
    "written times": "time,M1,M2\nDay 0,5,6\n6 h,27.5,78\nDay 7,1300,319\n",
    "hours among days": "day,M1,M2\n0,5,6\n6 h,27.5,78\n7,1300,319\n",
    "short times": "when,M1,M2\nD0,5,6\n6h,27.5,78\n7 dpi,1300,319\n",
    "clock times": "Time (days),M1,M2\n0:00:00,5,6\n6:00:00,27.5,78\n168:00:00,1300,319\n",
    "dates": "date,M1,M2\n2024-02-27,5,6\n2024-02-27 06:00,27.5,78\n2024-03-05,1300,319\n",
    "Prism, no title for time": ",M1,M2\n0,5,6\n0.25,27.5,78\n7,1300,319\n".replace(
        "0,5,6\n", "0,5,6\n0.25,,\n"
    ),
    "long": "time,variable,value\n" + "".join(f"{t},{v},{y}\n" for t, v, y in EXPECTED),
    "long, own words": "Cell type,Count,DPI\n" + "".join(f"{v},{y},{t}\n" for t, v, y in EXPECTED),
    "long, odd words": "day,what,value\n" + "".join(f"{t},{v},{y}\n" for t, v, y in EXPECTED),
    "times on top": "variable,0,0.25,7\nM1,5,27.5,1300\nM2,6,78,319\n",
    "times on top, no corner": ",0,0.25,7\nM1,5,27.5,1300\nM2,6,78,319\n",
    "times on top, day in corner": "Day,0,0.25,7\nM1,5,27.5,1300\nM2,6,78,319\n",
    "times on top, written": "Counts\nmarker,Day 0,6 h,Day 7\nM1,5,27.5,1300\nM2,6,78,319\n",
    "times on top, from R": "variable,X0,X0.25,X7\nM1,5,27.5,1300\nM2,6,78,319\n",
    "times on top, captioned": ",Days,,\nvariable,0,0.25,7\nM1,5,27.5,1300\nM2,6,78,319\n",
    "times in names": "M1_d0,M1_d0.25,M1_d7,M2 day 0,M2 6 h,M2 day 7\n5,27.5,1300,6,78,319\n",
    "times over names": "Day 0,,6 h,,Day 7,\nM1,M2,M1,M2,M1,M2\n5,6,27.5,78,1300,319\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(form, read, rows):
    if form.startswith("Prism"):
        with pytest.raises(DataError, match="time="):  # M1 rises too, so it could be the time.
            read(FORMS["clean"].replace("time", ""))
        with pytest.warns(HortegaWarning, match="row 3: no values"):
            data = read(FORMS[form], time="1")
    else:
        data = read(FORMS[form])
    assert rows(data) == EXPECTED
    assert list(data.table.columns) == ["time", "variable", "value"]


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        *[(name, "days") for name in ("Time (days)", "TIME [d]", "dpi", "Day", " days ", "time_d")],
        *[(name, "days") for name in ("Days post infection", "time in days", "Time/d")],
        *[
            (name, "hours")
            for name in ("Time (h)", "hours", "hpi", "time_hr", "Incubation time (h)", "Time（h）")
        ],
        *[(name, None) for name in ("t", "Time point", "timepoint", "Time")],
    ],
)
def test_headers_of_time_give_its_unit(header, unit, read, rows):
    data = read(f"{header},M1,M2\n{BODY}")
    assert rows(data) == EXPECTED
    assert data.units.get("time") == unit


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_units_and_accents_survive_the_encoding(encoding, read):
    text = "Study;Time (days);M1 (cells/mm²);c [µM]\nPérez;0;5 ± 1;2\nMüller;1;7 ± 2;3\n"
    data = read(text.encode(encoding))
    assert data.units == {"time": "days", "M1": "cells/mm²", "c": "µM"}
    assert list(data.table["study"].unique()) == ["Pérez", "Müller"]


def test_other_code_pages(read):
    text = "study,day,M1\n{},0,5\n{},1,7\n"
    for name, encoding in [("Dvořák", "cp1250"), ("Иванов", "cp1251"), ("対照", "cp932")]:
        content = text.format(name, "Hu").encode(encoding)
        assert read(content, encoding=encoding).table["study"].iloc[0] == name
    assert "encoding=" in repr(read(text.format("Иванов", "Hu").encode("cp1251")))


def test_units_reach_the_axes(read):
    axes = read("Time (days),M1 (cells/mm²)\n0,5\n1,7\n").plot().axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("time (days)", "M1 (cells/mm²)")


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, grid in sheets.items():
        page = book.create_sheet(name)
        for row in grid:
            page.append(row)
    return book


def saved(book):
    book.save(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    "grid",
    [
        GRID,
        [[str(cell) for cell in row] for row in GRID],
        [["Counts"], [], *[[None, *row] for row in GRID], [], ["Counted by eye"]],
        [list(column) for column in zip(*GRID, strict=True)],
        [["date", "M1", "M2"]]
        + [[datetime.datetime(2024, 1, 1) + datetime.timedelta(t), *y] for t, *y in GRID[1:]],
    ],
    ids=["numbers", "numbers as text", "title and notes", "times on top", "dates"],
)
def test_workbooks(grid, read, rows):
    assert rows(read(saved(workbook(about=[["Read me"]], counts=grid)))) == EXPECTED


def test_a_sheet_must_be_chosen_among_several(read, rows):
    content = saved(workbook(pilot=[["day", "x"], [1, 2]], main=GRID))
    with pytest.raises(DataError, match=r"pilot, main.*sheet="):
        read(content)
    with pytest.raises(DataError, match="Did you mean 'main'"):
        read(content, sheet="mian")
    assert rows(read(content, sheet="Main")) == rows(read(content, sheet=1)) == EXPECTED


def test_merged_cells_stand_for_each_of_their_rows(read):
    book = workbook(a=[["study", "day", "x"], ["Hu", 0, 1], [None, 1, 2], ["Li", 0, 3]])
    book["a"].merge_cells("A2:A3")
    assert list(read(saved(book)).table["study"]) == ["Hu", "Hu", "Li"]


def test_doubtful_cells_of_a_workbook_are_named(read):
    with pytest.raises(DataError, match=r"Row 5, column 'M1'.*decimal="):
        read(saved(workbook(a=[*GRID, [14, "1.300", 7]])))
    with pytest.warns(HortegaWarning, match="Failed formulas.*B5"):
        assert len(read(saved(workbook(a=[*GRID, [14, "#DIV/0!", 7]])))) == 7


def test_a_far_cell_or_damage_in_a_workbook_is_refused(read):
    book = workbook(a=GRID)
    with pytest.raises(DataError, match="damaged"):
        read(saved(book)[:500])
    book["a"]["XFD1048576"] = 1
    with pytest.raises(DataError, match="over the limit"):
        read(saved(book))


def test_dataframes(rows):
    frame = pd.DataFrame(GRID[1:], columns=GRID[0])
    before = frame.copy()
    indexed = frame.set_index("time")
    as_days = frame.assign(time=pd.to_timedelta(frame["time"], "D"))
    for source in (frame, indexed, indexed.T, frame.astype(str), frame.convert_dtypes()):
        assert rows(read_data(source)) == EXPECTED
    assert rows(read_data(frame.to_dict("list"))) == EXPECTED
    assert (
        rows(read_data(as_days.assign(time=as_days["time"] + pd.Timestamp(2024, 1, 1)))) == EXPECTED
    )
    assert rows(read_data(as_days, time_unit="days")) == EXPECTED
    pd.testing.assert_frame_equal(frame, before)


def test_a_pandas_summary_pairs_its_columns(rows):
    raw = pd.DataFrame({"day": [0, 0, 0, 1, 1, 1], "M1": [1, 2, 3, 4, 6, 8]})
    data = read_data(raw.groupby("day").agg(["mean", "std"]))
    assert rows(data, "sd") == [(0, "M1", 2, 1), (1, "M1", 6, 2)]


@pytest.mark.parametrize(("delimiter", "mark"), [",.", ";,", ";.", "\t.", " ."])
@pytest.mark.parametrize("foot", [[], ["", "Source: us"]])
def test_a_large_file_reads_as_its_parts_do(delimiter, mark, foot, read):
    odd = {4000: "<0.5", 5000: "n.d.", 7000: "NA"}
    lines = [f"00{i % 7}|{i % 50}|{i / 7!r}|{odd.get(i, i)}|{i * 3}" for i in range(9000)]

    def table(some):
        text = "\n".join(["Counts", "mouse|day|x|y|z", *some, *foot])
        return read(text.replace("|", delimiter).replace(".", mark).replace("n,d,", "n.d.")).table

    whole = table(lines).reset_index(drop=True)
    parts = pd.concat([table(lines[i : i + 3000]) for i in (0, 3000, 6000)], ignore_index=True)
    pd.testing.assert_frame_equal(whole, parts.fillna({"censoring": ""})[whole.columns], rtol=1e-14)
    assert len(whole) == 3 * 9000 - 2
    assert whole["mouse"][0] == "000"


@pytest.mark.parametrize(
    ("file", "variables", "values", "labels"),
    [
        ("influenza-macrophages/data_h1n1_logged.csv", ("V", "IFN", "MCP1", "Macr"), 43, ()),
        ("influenza-macrophages/data_h5n1_logged.csv", ("V", "IFN", "MCP1", "Macro"), 43, ()),
        ("tumour-growth-mice/breast_vol_data.txt", ("Observation",), 583, ("ID",)),
        ("tumour-growth-mice/lung_vol_data.txt", ("Observation",), 188, ("ID",)),
        ("microglia-stroke/counts.csv", ("iba1_positive", "gfap_positive"), 155, ("mouse",)),
    ],
)
def test_published_files_need_no_hints(file, variables, values, labels, suites):
    data = read_data(suites / "data" / file)
    assert (data.variables[: len(variables)], len(data), data.labels) == (variables, values, labels)
    published = pd.read_csv(suites / "data" / file, sep=None, engine="python", encoding="utf-8-sig")
    if "sd" in data.table:
        assert data.table["sd"].sum() == pytest.approx(published.filter(like="std").sum().sum())
    first = data.table[data.table["variable"] == variables[0]]
    assert list(first["value"]) == pytest.approx(list(published.iloc[:, 2]))
