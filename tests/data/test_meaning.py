"""What the columns and cells are taken to mean, and the questions asked where it is not clear."""

import pytest

from hortega import DataError, HortegaWarning, InputError, read_data
from hortega.data.reader import sheets

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "text",
    [
        "day,A,B\n1,120 ± 15,7±2\n",
        "day,A (mean ± SD),B\n1,120 +/- 15,7 ± 2\n",
        "day,A mean (SD),B (sd)\n1,120 (15),7 (2)\n",
        "day,A mean,B Mean,A sd,B STD\n1,120,7,15,2\n",
        "day,mean_A,sd_A,mean_B,sd_B\n1,120,15,7,2\n",
        "day,A,A (SD),B,B.sd\n1,120,15,7,2\n",
        "day,A,SD,B,SD\n1,120,15,7,2\n",
        "day,A,,B,\n,Mean,SD,Mean,SD\n1,120,15,7,2\n",
        ",A,,B,\nday,Mean,SD,Mean,SD\n1,120,15,7,2\n",
        "day,variable,mean,sd\n1,A,120,15\n1,B,7,2\n",
        "day A B\n1 120 ± 15 7 ± 2\n",
    ],
)
def test_means_are_paired_with_their_sd(text, read, rows):
    assert rows(read(text), "sd") == [(1, "A", 120, 15), (1, "B", 7, 2)]


@pytest.mark.parametrize(
    "text",
    [
        "day,A,A SEM,n\n1,120,5,9\n",
        "day,A (mean ± SEM),N\n1,120 ± 5,9\n",
        "day,A ± s.e.m.\n1,120 ± 5 (n=9)\n",
        "day,A,,\n,Mean,SEM,N\n1,120,5,9\n",
        "day,variable,value,standard error,sample size\n1,A,120,5,9\n",
    ],
)
def test_a_standard_error_becomes_an_sd(text, read, rows):
    assert rows(read(text), "sd", "n") == [(1, "A", 120, 15, 9)]


@pytest.mark.parametrize(
    "header",
    [
        "day,M1,M1,M2,M2",
        "day,M1,,M2,",
        "day,M1,M1.1,M2,M2.1",
        "day,M1_1,M1_2,M2_1,M2_2",
        "day,M1 rep1,M1 rep2,M2 Rep 1,M2 Rep 2",
        "day,M1-1,M1-2,M2-1,M2-2",
        "day,M1 #1,M1 #2,M2 (1),M2 (2)",
        "day,M1:Y1,M1:Y2,M2:Y1,M2:Y2",
        "day,M1,,M2,\n,1,2,1,2",
        ",M1,,M2,\nday,Y1,Y2,Y1,Y2",
    ],
)
def test_replicates_stay_separate_values_of_one_variable(header, read, rows):
    data = read(f"{header}\n3,10,11,20,21\n")
    assert rows(data) == [(3, "M1", 10), (3, "M1", 11), (3, "M2", 20), (3, "M2", 21)]


def test_a_mean_beside_its_replicates_is_not_counted_again(read, rows):
    for header in ("A rep1,A rep2,A mean,A sd", "A rep1,A rep2,Mean,SD"):
        assert rows(read(f"day,{header}\n3,10,12,11,1.4\n")) == [(3, "A", 10), (3, "A", 12)]


def test_a_column_for_each_mouse_gives_a_label(read, rows):
    data = read("day,Mouse 1,Mouse 2\n3,10,12\n")
    assert rows(data, "mouse") == [(3, "value", 10, "1"), (3, "value", 12, "2")]


@pytest.mark.parametrize(
    "names",
    [
        "x_1,x_2,x_3",
        "M1,M2,M3",
        "S,I,N",
        "N,P,Z",
        "IL-1,IL-2,IL 6",
        "T,H,D",
        "log10(V),[S],n_cells",
        "Se,Sd,R",
        "y1,y2,y3",
        "high,low,max",
        "size (left),size (right),V",
        "d1,d2,h1",
        "steps,reaction time,age",
    ],
)
def test_names_that_only_look_special_are_variables(names, read):
    assert read(f"t,{names}\n0,1,2,3\n1,4,5,6\n").variables == tuple(names.split(","))


def test_limits_and_missing_values(read, rows):
    data = read("day,A,B\n0,<10,NA\n1,> 500,n.d.\n2,−3,4\n")
    assert rows(data, "censoring") == [
        (0, "A", 10, "left"),
        (1, "A", 500, "right"),
        (2, "A", -3, ""),
        (2, "B", 4, ""),
    ]
    assert "missing: 2" in repr(data)


def test_numbered_groups_are_labels_as_written(read):
    data = read("Study,Mouse ID,batch,day,A\n2012,007,1.10,0,5\n2015,008,1.1,1,6\n")
    assert data.variables == ("A",)
    assert data.table.iloc[0][["study", "Mouse ID", "batch"]].tolist() == ["2012", "007", "1.10"]


def test_details_of_a_study_are_not_variables(read):
    lines = [
        f"{study},{day},{day * size + 1}"
        for size, study in enumerate(
            ["Hu,6,40,2012,CD16", "Li,3-5,45,2018,CD32", "Ma,4,60,2020,x"], 1
        )
        for day in (0, 1, 3)
    ]
    data = read("\n".join(["study,mice,occlusion (min),year,antibody,day,M1", *lines]))
    assert data.variables == ("M1",)
    assert data.labels == ("study", "mice", "occlusion (min)", "year", "antibody")


@pytest.mark.parametrize(
    "text",
    [
        "day,Treatment,A\n1,control,5\n1,treated,6\n",
        "day,group,A\n1,control,5\n1,treated,6\n",
        "day,whatever,A\n1,control,5\n1,treated,6\n",
        ",control,treated\nday,A,A\n1,5,6\n",
        ",A,\nday,control,treated\n1,5,6\n",
        "day,A (control),A (treated)\n1,5,6\n",
    ],
)
def test_conditions_are_never_pooled(text, read, rows):
    assert rows(read(text), "condition") == [(1, "A", 5, "control"), (1, "A", 6, "treated")]


def test_two_factors_make_one_condition(read):
    data = read("day,genotype,treatment,A\n1,WT,drug,5\n1,KO,drug,6\n1,KO,none,7\n")
    assert data.conditions == ("WT_drug", "KO_drug", "KO_none")


def test_means_and_sd_with_times_on_top(read, rows):
    in_rows = "Day,1,3\nM1 mean,5,6\nM1 sd,1,2\n"
    in_columns = "variable,Day 1 mean,Day 1 SD,Day 3 mean,Day 3 SD\nM1,5,1,6,2\n"
    for text in (in_rows, in_columns):
        assert rows(read(text), "sd") == [(1, "M1", 5, 1), (3, "M1", 6, 2)]


def test_studies_with_times_on_top(read, rows):
    data = read("study,cell type,Day 1,Day 3\nHu,M1 (cells),5,\nLi,M1 (cells),6,7\n")
    assert rows(data, "study") == [(1, "M1", 5, "Hu"), (1, "M1", 6, "Li"), (3, "M1", 7, "Li")]
    assert data.units == {"time": "days", "M1": "cells"}


@pytest.mark.parametrize(
    ("text", "message", "hints", "expected"),
    [
        (
            'day,A\n1,"1,300"\n',
            r"Row 2, column 'A'.*1300 or 1\.3.*decimal=",
            {"decimal": "."},
            1300,
        ),
        ("day;A\n1;1,300\n", "decimal=", {"decimal": ","}, 1.3),
        ("day;A\n1;1.300\n", "decimal=", {"decimal": ","}, 1300),
        ("day\tA\n1\t1.300\n2\t375\n", "decimal=", {"decimal": "."}, 1.3),
        ("day,hour,A\n1,24,5\n", "'day' and 'hour'.*time=", {"time": "Day"}, 5),
        ("jour,A\n1,5\n", "'jour'.*time=", {"time": "jour"}, 5),
        ("time,A\n1,5\n6 h,6\n", "Row 2.*no unit.*time_unit=", {"time_unit": "d"}, 5),
        ("time,A\n1:00,5\n", "hours or in minutes", {"time_unit": "h"}, 5),
        ("day,size_1,size_2\n1,5,6\n", "replicates.*variables=", {"variables": "size"}, 5),
        ("day,A,B,sd\n1,5,6,1\n", "'sd'.*not clear", {"ignore": "sd"}, 5),
        ("day,A,,\n1,5,,6\n", "number 4.*no header", {"ignore": "4"}, 5),
        ("study,day,A\nHu,1,5\n,2,6\n", "Row 3.*fill_down=", {"fill_down": True}, 5),
        ("day,A\n1,5\n,6\n", "Row 3.*no time", {"fill_down": True}, 5),
        ("day,variable,a,b\n1,x,5,6\n", "'a' and 'b'.*value=", {"value": "b"}, 6),
    ],
)
def test_two_readings_are_a_question_that_an_option_settles(text, message, hints, expected, read):
    with pytest.raises(DataError, match=message):
        read(text)
    assert read(text, **hints).table.iloc[0][["time", "value"]].tolist() == [1, expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "Title\n\nday,A\n0,5\n\n1,12o\n2,7\n",
            "counts.csv: Row 6, column 'A': '12o' is not a num",
        ),
        ("day,A\n0,5\n1,#DIV/0!\n", "Row 3, column 'A'"),
        ("day,A\n0,5\n1,inf\n", "Row 3.*finite"),
        ("day,A\n0,5\n1,1_0\n", "Row 3"),
        ("day,A\n0,5\n1,6 maybe\n", "Row 3.*remark"),
        ("day,A\n0,5\n1,<LOD\n", "Row 3.*Write the limit"),
        ("day,A\n0,5\nlater,6\n", "Row 3, column 'day'.*not a time"),
        ("day,A\n0,5\nTreated\n0,6\n", "Row 3.*'Treated'"),
        ("day,A\n0,5\n\nday,A\n0,6\n", "Row 4"),
        ("day,A\n0,5\n1,1,300\n", "Row 3.*beyond the header"),
        ("day A B\n0 5 6\n1 7\n", "Row 3 has 2 cells"),
        ('study,day,A\nHu,0,5\n"Li,1,6\nMa,2,7\n', "Row 3.*quotation mark"),
        ("date,A\n01/02/2024,5\n02/02/2024,6\n", "Row 2.*year-month-day"),
        ("day,A,A sd\n0,5,-1\n", "Row 2, column 'A sd'.*negative"),
        ("day,A,sd,n\n0,5,1,0\n", "Row 2, column 'n'"),
        ("day,variable,value,unit\n0,A,5,mg\n1,A,6,g\n", "both mg and g"),
        ("0,5,7\n1,6,8\n", "no header"),
        ("Hu,0,5,7\nHu,1,6,8\n", "no header"),
        ("day,A\n", "No table|no rows"),
        ("", "empty"),
    ],
)
def test_a_bad_table_is_refused_with_the_place_and_the_cause(text, message, read):
    with pytest.raises(DataError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("last", "message"),
    [("Total,11", "row 4: totals"), ("Mean,5.5", "row 4: totals"), ("2,NA", "row 4: no values")],
)
def test_no_row_is_dropped_in_silence(last, message, read):
    with pytest.warns(HortegaWarning, match=message):
        assert len(read(f"day,A\n0,5\n1,6\n{last}\n")) == 2


def test_a_total_is_not_a_study_but_may_be_a_variable(read):
    with pytest.warns(HortegaWarning, match="row 4: totals"):
        assert len(read("study,day,A\nHu,1,5\nLi,2,6\nTotal,3,11\n")) == 2
    assert read("variable,1,2\nN,5,6\ntotal,7,8\n").variables == ("N", "total")


def test_spellings_of_a_label_are_one_unless_case_may_matter(read):
    text = "day,condition,A\n1,{},5\n2,{},6\n3,{},7\n"
    assert read(text.format("CONTROL.", "control", "control")).conditions == ("control",)
    with pytest.warns(HortegaWarning, match="kept apart"):
        assert read(text.format("AA", "Aa", "aa")).conditions == ("AA", "Aa", "aa")


def test_hints_choose_and_rename(read, rows):
    text = "ID,when,Observation,weight,lab\n1,2,30,20,a\n"
    data = read(text, time="when", study="id", variables={"observation": "V"}, ignore="lab")
    assert rows(data, "study") == [(2, "V", 30, "1")]
    assert read(text, time="when", labels="weight").labels == ("ID", "weight", "lab")
    with pytest.raises(DataError, match="Did you mean 'when'"):
        read(text, time="wen")
    long = "day,kind,site name,area\n1,a,x,5\n1,b,y,6\n"
    assert read(long, variables="kind").variables == ("a", "b")
    assert read("day,variable,value\n1,a,5\n1,b,6\n", variables=["b"]).variables == ("b",)


def test_input_past_a_limit_is_refused(read, tmp_path):
    with pytest.raises(DataError, match="columns, over the limit"):
        read("day" + ",x" * sheets.MOST_COLUMNS + "\n0" + ",1" * sheets.MOST_COLUMNS)
    with pytest.raises(DataError, match="rows, over the limit"):
        read("day,x\n0,1" + "\n" * (sheets.MOST_ROWS + 1))
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(sheets.MOST_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        read_data(tmp_path / "huge.csv")
