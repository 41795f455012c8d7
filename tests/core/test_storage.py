import errno

import pytest

import hortega as ht
from hortega.core.storage import atomic, read_bytes, write_text


def test_an_existing_file_is_kept_unless_asked(tmp_path):
    write_text(path := tmp_path / "new" / "a.txt", "mine", overwrite=False)
    with pytest.raises(ht.InputError, match="exists"):
        write_text(path, "other", overwrite=False)
    assert path.read_text() == "mine"
    write_text(path, "other", overwrite=True)
    assert path.read_text() == "other"


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left"), ht.InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, fault, raised):
    (path := tmp_path / "a.txt").write_text("whole")
    with pytest.raises(raised), atomic(path, overwrite=True) as scratch:
        scratch.write_text("hal")
        raise fault
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.txt", "whole")]


def test_reading_names_what_is_wrong(tmp_path):
    (path := tmp_path / "a.txt").write_text("12345")
    assert read_bytes(path, 5) == b"12345"
    for source, message in (
        (path, "over the limit"),
        (tmp_path / "b", "No such"),
        (tmp_path, "Cannot read"),
    ):
        with pytest.raises(ht.InputError, match=message):
            read_bytes(source, 4 if source is path else 10**6)
