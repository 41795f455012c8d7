import errno
import hashlib
import json
from pathlib import Path

import pytest

from hortega import HortegaWarning, InputError
from hortega.report.folder import MANIFEST, Folder

FIRST = {"report.html": b"one", "a.csv": b"1", "figures/a.svg": b"1"}
SECOND = {"report.html": b"two", "b.csv": b"2", "figures/a.svg": b"2"}


def write(path, files, inputs=()):
    folder = Folder(path, inputs)
    folder.replace(dict(zip(folder.free_names(files), files.values(), strict=True)))


def contents(path):
    files = (file for file in path.rglob("*") if file.is_file() and file.name != MANIFEST)
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}


def test_a_rerun_replaces_its_own_files_and_keeps_the_rest(tmp_path):
    write(tmp_path, FIRST)
    (tmp_path / "notes.txt").write_bytes(b"mine")
    write(tmp_path, SECOND)
    assert contents(tmp_path) == SECOND | {"notes.txt": b"mine"}


def test_an_edited_file_is_kept_however_often_the_run_is_repeated(tmp_path):
    write(tmp_path, FIRST)
    (tmp_path / "a.csv").write_bytes(b"edited")
    for _ in range(2):
        with pytest.warns(HortegaWarning, match="a-2.csv"):
            write(tmp_path, FIRST)
    assert contents(tmp_path) == FIRST | {"a.csv": b"edited", "a-2.csv": b"1"}


def test_an_earlier_output_that_is_now_an_input_is_kept(tmp_path):
    write(tmp_path, FIRST)
    write(tmp_path, SECOND, inputs=[tmp_path / "a.csv"])
    assert contents(tmp_path) == SECOND | {"a.csv": b"1"}


@pytest.mark.parametrize(
    ("file", "out", "cause"),
    [
        ("report.html", ".", "not written by Hortega"),
        ("results", "results", "Not a directory"),
        ("results", "results/deeper", "Not a directory"),
        ("figures", ".", "Not a directory"),
    ],
)
def test_an_unusable_folder_is_refused_at_once(tmp_path, file, out, cause):
    (tmp_path / file).write_bytes(b"mine")
    with pytest.raises(InputError, match=cause):
        Folder(tmp_path / out)
    assert contents(tmp_path) == {file: b"mine"}


def test_checking_a_folder_creates_nothing(tmp_path):
    Folder(tmp_path / "new" / "results")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["", "[]", '{"version": 99}'])
def test_an_unreadable_manifest_is_refused(tmp_path, text):
    write(tmp_path, FIRST)
    (tmp_path / MANIFEST).write_text(text)
    with pytest.raises(InputError, match="another version"):
        Folder(tmp_path)


def test_nothing_outside_the_folder_is_touched(tmp_path):
    out = tmp_path / "out"
    write(out, FIRST)
    (tmp_path / "thesis").write_bytes(b"1")
    (out / "a.csv").unlink()
    (out / "a.csv").symlink_to(tmp_path / "thesis")
    manifest = json.loads((out / MANIFEST).read_text())
    manifest["files"]["../thesis"] = hashlib.sha256(b"1").hexdigest()
    (out / MANIFEST).write_text(json.dumps(manifest))
    write(out, {"../escape.csv": b"2"})
    assert contents(tmp_path) == {"thesis": b"1", "out/a.csv": b"1", "out/escape.csv": b"2"}


def test_names_that_differ_only_in_case_get_separate_files(tmp_path):
    assert Folder(tmp_path).free_names(["a.csv", "A.csv"]) == ["a.csv", "A-2.csv"]


@pytest.mark.parametrize(
    ("method", "calls", "fault", "raised"),
    [
        ("write_bytes", 4, OSError(errno.ENOSPC, "No space left on device"), InputError),
        ("rename", 8, KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_fault_at_any_point_leaves_the_earlier_output_whole(
    tmp_path, monkeypatch, method, calls, fault, raised
):
    write(tmp_path, FIRST)
    real = getattr(Path, method)
    for failing in range(calls):
        countdown = iter(range(failing, -100, -1))

        def faulty(*arguments, countdown=countdown):
            real(*arguments)
            if next(countdown) == 0:
                raise fault

        with monkeypatch.context() as patch, pytest.raises(raised):
            patch.setattr(Path, method, faulty)
            write(tmp_path, SECOND)
        assert contents(tmp_path) == FIRST
    write(tmp_path, SECOND)
    assert contents(tmp_path) == SECOND
