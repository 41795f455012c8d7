"""Whatever the input, the reader gives a sound table or a HortegaError."""

import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hortega import HortegaError, read_data
from hortega.data.export import csv_text
from hortega.data.reader.cells import clean

pytestmark = pytest.mark.filterwarnings("error", "ignore::hortega.HortegaWarning")
many = settings(max_examples=200, suppress_health_check=list(HealthCheck))


def one_of(choices):
    return st.sampled_from(choices.split("|"))


HEADERS = one_of(
    "time|Day|t (h)|date|study|group|condition|variable|value|unit|time unit|censoring|mouse|sd|n"
    "|SEM|mean|M1|M1 sd|M1_1|M1_2|M2 (mg)|x ± SEM|Mouse 1|Day 7|0|3|X0|control|#||"
)
NUMBERS = one_of("0|1|2|7|2.5|-3||NA")
ODD = one_of('1,5|1,300|1.300|1e999|<10|5 ± 1|5 (1)|4 mg|6 h|Day 2|1:30|2024-01-31|Total|a|"|# x')
CELLS = NUMBERS | NUMBERS | NUMBERS | ODD | HEADERS | st.text(max_size=4)
HINTS = st.dictionaries(
    st.sampled_from(["time", "study", "condition", "variables", "value", "labels", "ignore"]),
    HEADERS,
    max_size=1,
) | st.sampled_from([{}, {"fill_down": True}, {"decimal": ","}, {"time_unit": "h"}])


@st.composite
def grids(draw):
    width = draw(st.integers(1, 5))
    header = st.lists(HEADERS, min_size=width, max_size=width)
    cells = draw(st.sampled_from([NUMBERS, NUMBERS | ODD, CELLS]))
    row = st.lists(cells, min_size=width, max_size=width)
    ragged = st.lists(CELLS, max_size=6)
    headers = draw(st.lists(header, min_size=1, max_size=2))
    if draw(st.booleans()):
        headers[0][0] = "day"
    return [*headers, *draw(st.lists(row, max_size=5)), *draw(st.lists(ragged, max_size=1))]


def check(data):
    assert len(data)
    assert np.isfinite(data.table[["time", "value"]]).all(axis=None)
    assert all(data.variables)
    assert data.table.columns.is_unique
    assert repr(data)


@many
@given(grids(), st.sampled_from(",;\t "), HINTS)
def test_any_grid_of_text(read, grid, delimiter, hints):
    text = "\n".join(map(delimiter.join, grid)).encode(errors="replace")
    with suppress(HortegaError):
        check(read(text, **hints))


@many
@given(grids(), st.sampled_from([None, True, 3, 10**400, 1j, [1], pd.NaT, pd.Timedelta(1), b"x"]))
def test_any_dataframe(grid, stranger):
    frame = pd.DataFrame([row for row in grid[1:] if len(row) == len(grid[0])], columns=grid[0])
    frame = frame.astype(object)
    if len(frame):
        frame.iat[-1, -1] = stranger
    with suppress(HortegaError):
        check(read_data(frame))


@settings(many, max_examples=80)
@given(
    st.sampled_from([b"", b"day,x\n1,", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xff\xfe"]),
    st.binary(),
)
def test_any_bytes(read, start, rest):
    with suppress(HortegaError):
        check(read(start + rest))


NAMES = st.sampled_from(
    ["=1+1", "'=x", "-ve", "@a", "<b>x</b>", "$a_b$", 'a,"b"', "NA", "007", "# 1"]
)
LABELS = NAMES | st.text(min_size=1, max_size=8).map(clean).filter(bool)
FINITE = st.floats(allow_nan=False, allow_infinity=False)


@settings(many, max_examples=60)
@given(
    st.lists(st.tuples(FINITE, NAMES, FINITE, LABELS, LABELS), min_size=1, max_size=5),
    st.booleans(),
)
def test_printed_observations_read_back_the_same(read, records, full):
    frame = pd.DataFrame(records, columns=["time (h)", "variable", "value", "study", "cage"])
    if full:
        frame = frame.assign(sd=1.125, n=3, censoring="left", condition="=a", unit="µg/mL")
    data = read_data(frame)
    again = read(data.to_csv())
    assert len(data) == len(records)
    assert again.units == data.units
    pd.testing.assert_frame_equal(
        again.table.reset_index(drop=True), data.table.reset_index(drop=True), check_exact=True
    )


def test_text_stays_text_in_a_spreadsheet():
    index = pd.Index(["@a", "b"], name="=name")
    frame = pd.DataFrame({"+x": ["=1+1", " -2+3"], "y": [-1.5, 2], "z": [-1, "\t=c"]}, index)
    written = pd.read_csv(io.StringIO(csv_text(frame)), dtype=str)
    assert written.to_dict("list") == {
        "'=name": ["'@a", "b"],
        "'+x": ["'=1+1", "' -2+3"],
        "y": ["-1.5", "2.0"],
        "z": ["-1", "'\t=c"],
    }
