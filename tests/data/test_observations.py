import pickle

import pytest

from hortega import DataError, InputError, read_data
from hortega.data.export import csv_bytes
from hortega.microglia import study


def test_the_bundled_means_are_the_published_ones():
    data = study.data()
    means = data.mean()
    assert len(data) == 39
    assert list(means.index) == [0, 1, 2, 3, 5, 7, 14]
    assert list(means["M1"]) == pytest.approx([5, 27.5, 122.5, 139.8, 325, 445, 816.67], abs=0.005)
    assert list(means["M2"]) == pytest.approx([5, 78.33, 179.5, 126.4, 800, 319, 136.67], abs=0.005)
    assert list(study.studies().index) == list(data.table["study"].unique())
    assert study.validation().mean().loc[35].tolist() == [550, 50]


def test_times_and_studies_can_be_left_out():
    data = study.data()
    assert len(data.without(times=5)) == 37
    assert len(data.without(times=[0, 5], studies="Li 2018")) == 28
    assert data.without(variables="M1").variables == ("M2",)
    with pytest.raises(InputError, match="Did you mean 'Hu 2012'"):
        data.without(studies="Hu2012")
    with pytest.raises(DataError, match="nearest is 14"):
        data.without(times=12)
    with pytest.raises(DataError, match="No observations"):
        data.without(variables=["M1", "M2"])


def test_averaging_keeps_conditions_and_limits_apart(read, rows):
    data = read("day,condition,A,n\n1,a,<2,3\n1,a,4,3\n1,b,5,3\n1,b,7,3\n")
    averaged = data.averaged()
    assert rows(averaged, "condition", "censoring") == [
        (1, "A", 3, "a", "left"),
        (1, "A", 6, "b", ""),
    ]
    assert "n" not in averaged.table
    assert data.mean()["A"].to_dict() == {("a", 1): 3, ("b", 1): 6}


def test_observations_pass_through_and_pickle():
    data = study.data()
    assert read_data(data) is data
    assert pickle.loads(pickle.dumps(data)).table.equals(data.table)
    assert read_data(data.table).table.equals(data.table)


def test_written_means_read_back(tmp_path):
    path = tmp_path / "means.csv"
    path.write_bytes(csv_bytes(study.data().mean()))
    assert read_data(path).mean().equals(study.data().mean())
