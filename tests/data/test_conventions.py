"""Habits of laboratories and of other programs that would change a table's meaning if missed."""

import io

import openpyxl
import pandas as pd
import pytest

from hortega import DataError, HortegaWarning, read_data

pytestmark = pytest.mark.filterwarnings("error")

SPREADS = "day,A,n\n1,120 ± 5,9\n2,130 ± 4,4\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{SPREADS}\nValues are means ± SEM.\n",
        f"{SPREADS}Note: counts, given as mean +/- s.e.m.\n",
        f"Table 2. Cell counts (mean ± SE)\n\n{SPREADS}",
        f",Counts (mean ± SEM),\n{SPREADS}",
    ],
)
def test_a_title_or_note_says_what_follows_the_plus_minus_sign(text, read):
    assert read(text).table["sd"].tolist() == [15, 8]


def test_statistics_keep_their_column_under_a_caption_or_a_group(read, rows):
    assert rows(read(",Counts,,\nday,A,SD,n\n1,5,2,9\n"), "sd", "n") == [(1, "A", 5, 2, 9)]
    data = read(",sham,,stroke,\nday,A,SD,A,SD\n1,5,2,7,3\n")
    assert rows(data, "sd", "condition") == [(1, "A", 5, 2, "sham"), (1, "A", 7, 3, "stroke")]


def test_notes_that_name_both_spreads_leave_it_to_the_header(read):
    note = "\nWeights are mean ± SD and counts mean ± SEM.\n"
    with pytest.raises(DataError, match="header of column 'A'"):
        read(SPREADS + note)
    assert read(SPREADS.replace("A", "A ± SD") + note).table["sd"].tolist() == [5, 4]


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("day,A\nDay-1,5\nDay-3,6\nDay-7,7\n", [1, 3, 7]),
        ("mouse,D-0,D-3,D-7\n1,5,6,7\n", [0, 3, 7]),
        ("day,A\nD-1,5\nD0,6\nD7,7\n", [-1, 0, 7]),
        ("day,A\nDay -7,5\nDay -3,6\nDay -1,7\n", [-7, -3, -1]),
    ],
)
def test_a_hyphen_in_every_time_is_no_minus(text, times, read):
    assert read(text).table["time"].tolist() == times


def test_the_count_of_a_pandas_summary_is_n(read, rows):
    raw = pd.DataFrame({"day": [1, 1, 1], "A": [2.0, 4.0, 6.0]}).groupby("day")
    summary = raw.agg(["mean", "std", "count"])
    flat = summary.set_axis(["A_mean", "A_std", "A_count"], axis="columns")
    for data in (read_data(summary), read(flat.to_csv())):
        assert rows(data, "sd", "n") == [(1, "A", 4, 2, 3)]
    assert rows(read(summary["A"].to_csv()), "sd", "n")[0][2:] == (4, 2, 3)
    assert read("day,CD4 %,CD4 count\n1,30,500\n").variables == ("CD4 %", "CD4 count")


def test_nonmem_dose_records_are_not_measurements(read, rows):
    with pytest.warns(HortegaWarning, match="row 2: EVID or MDV"):
        data = read("ID,TIME,AMT,DV,EVID,MDV\n1,0,100,0,1,1\n1,1,0,5.2,0,0\n1,2,.,4,0,0\n")
    assert rows(data) == [(1, "DV", 5.2), (2, "DV", 4)]


def test_a_code_for_a_missing_value_is_not_a_value(read, rows):
    with pytest.warns(HortegaWarning, match="'A', -999 was read as missing"):
        data = read("day,A,B\n1,-999,-999\n2,5,-870\n")
    assert rows(data) == [(1, "B", -999), (2, "A", 5), (2, "B", -870)]


def test_a_formula_that_was_never_worked_out_is_named(read):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [["day", "A", "B"], [1, 2, 3], [2, "=B2*2", 4]]:
        book.active.append(row)
    book.save(content)
    with pytest.warns(HortegaWarning, match="no saved result.*B3"):
        read(content.getvalue())


@pytest.mark.parametrize(
    ("cell", "value"), [("10^3", 1000), ("<10⁻²", 0.01), ("10", 10), ("１２．５", 12.5)]
)
def test_other_ways_to_write_a_number(cell, value, read):
    assert read(f"day;A\n1;{cell}\n").table["value"].tolist() == [value]


def test_a_power_of_ten_after_brackets_is_of_both_numbers(read, rows):
    data = read("day,A\n1,(1.2 ± 0.3) × 10⁵\n2,(2 +/- 1)e3\n3,0.5 ± 2e-05\n")
    assert rows(data, "sd") == [(1, "A", 1.2e5, 3e4), (2, "A", 2e3, 1e3), (3, "A", 0.5, 2e-5)]


def test_a_variable_may_be_an_error(read):
    assert read("day,A,error rate\n1,5,1\n").variables == ("A", "error rate")
    assert read("day,A,error\n1,5,1\n", variables=["A", "error"]).variables == ("A", "error")


def test_a_further_column_of_numbers_does_not_pool_the_variables_of_a_long_table(read, rows):
    data = read("day,analyte,measurement,dilution\n1,A,5,10\n1,B,7,100\n")
    assert rows(data, "dilution") == [(1, "A", 5, "10"), (1, "B", 7, "100")]


def test_row_numbers_from_several_saves_are_passed_over(read, rows):
    assert rows(read(",Unnamed: 0,day,A\n0,0,1,5\n1,1,2,6\n")) == [(1, "A", 5), (2, "A", 6)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("day,A\n1,#DIV/0!\n2,#REF!\n3,5\n", "Row 2, column 'A'.*formula"),
        ("day,A\n1,3\n2,4*\n3,5\n", "Row 3, column 'A'.*Prism"),
        ("day,A,B\n1,3 ± 1a,5\n2,4 ± 1b,6\n", "Row 2, column 'A'.*not a number"),
        ("day,A\n1,1.2 ± 0.3 × 10^5\n", "one number or both"),
        ("day,A\n1,1.2 ± 0.3e5\n", "one number or both"),
        ("day,A,±,B,±\n1,5,1,6,2\n", "'±' looks like an error bar"),
        ("day,A,A_err\n1,5,1\n", "'A_err' looks like an error bar"),
        ("Control\nday,A\n1,3\n2,4\n\nTreated\nday,A\n1,5\n2,6\n", "Row 7.*repeats the header"),
    ],
)
def test_a_refusal_names_the_cause(text, message, read):
    with pytest.raises(DataError, match=message):
        read(text)
