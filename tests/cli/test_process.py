"""What only a real process shows: start-up, pipes, signals and terminals."""

import os
import signal
import subprocess
import sys
import time

import pytest

import hortega as ht

HORTEGA = [sys.executable, "-m", "hortega"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


def test_help_and_version_import_nothing_slow():
    line = [sys.executable, "-X", "importtime", "-m", "hortega"]
    outcome = subprocess.run([*line, "--help"], check=True, **PIPES)
    imported = {row.split("|")[-1].strip() for row in outcome.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "rich", "pandas", "sympy", "matplotlib"}
    assert ht.__version__ in subprocess.run([*HORTEGA, "--version"], check=True, **PIPES).stdout


def test_a_closed_pipe_is_no_error(tmp_path):
    (tmp_path / "data.csv").write_text("day,x\n" + "1,2\n" * 50_000)
    with subprocess.Popen([*HORTEGA, "data", tmp_path / "data.csv"], **PIPES) as process:
        process.stdout.close()
        assert "Error" not in process.stderr.read()
    assert process.returncode == 0


@posix
def test_ctrl_c_stops_a_long_run_and_leaves_the_folder_whole(tmp_path):
    from hortega.microglia import study
    from hortega.report.folder import Folder

    Folder(tmp_path).replace({"report.html": b"earlier"})
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    line = [*HORTEGA, "run", study.DATA_FILE, study.MODEL_FILE, "--ess", "200000", "-o", tmp_path]
    screen, terminal = os.openpty()
    settings = {"stderr": terminal, "env": os.environ | {"TERM": "xterm"}, "preexec_fn": listen}
    with subprocess.Popen([*line, "--workers", "2"], **settings) as process:
        os.close(terminal)
        shown = b""
        while shown.count(b"Fitting") < 10:  # the progress bar, drawn several times over
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=10) == 130
    os.close(screen)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@posix
def test_ctrl_c_ends_a_call_that_never_returns_to_python():
    code = (
        "import hashlib; from hortega.cli.console import enforce_interrupts; enforce_interrupts();"
        "print(flush=True); hashlib.pbkdf2_hmac('sha256', b'', b'', 2**30)"
    )
    with subprocess.Popen([sys.executable, "-c", code], preexec_fn=listen, **PIPES) as process:
        process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(timeout=10) == 130
        finally:
            process.kill()


def listen():
    """A job in the background inherits a Ctrl-C that is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
