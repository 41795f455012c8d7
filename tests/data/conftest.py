import pytest

from hortega import read_data


@pytest.fixture
def read(tmp_path):
    """Read text, or bytes, as a file."""

    def read_file(content, **hints):
        path = tmp_path / "counts.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(path, **hints)

    return read_file


@pytest.fixture
def rows():
    """The rows of some columns of observations, sorted, with None for NaN."""

    def sorted_rows(data, *extra):
        table = data.table[["time", "variable", "value", *extra]].astype(object)
        return sorted(map(tuple, table.where(table.notna(), None).to_numpy()), key=str)

    return sorted_rows
