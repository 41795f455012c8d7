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


FIT = "fit decay.ode decay.csv --ess 200 --seed 1 --overwrite"


@pytest.fixture
def decay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "decay.ode").write_text("x' = -k*x; x(0) = 10; k ~ lognormal(0.3, 1)")
    (tmp_path / "decay.csv").write_text("day,x\n1,7.2\n2,5.6\n3,4.0\n4,3.1\n")
    return tmp_path


@posix
@pytest.mark.parametrize(
    "command",
    [
        f"{FIT} --out earlier.nc",
        f"{FIT} --out earlier.png",
        "simulate decay.ode --times 0:1000 --overwrite --out earlier.csv",
        "run decay.csv decay.ode --ess 200 --seed 1 --out .",
    ],
)
def test_a_full_disk_is_an_error_that_leaves_earlier_files_whole(decay, command):
    import resource

    for suffix in ("nc", "png", "csv"):
        (decay / f"earlier.{suffix}").write_text("whole")
    before = {file: file.read_bytes() for file in decay.iterdir()}

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    # Under the limit, Python would leave cut-off bytecode for every later process to import.
    line = [sys.executable, "-B", *HORTEGA[1:], *command.split()]
    outcome = subprocess.run(line, preexec_fn=fill, check=False, **PIPES)
    assert outcome.returncode == 2
    assert "Error: Cannot write" in outcome.stderr and "Traceback" not in outcome.stderr
    assert {file: file.read_bytes() for file in decay.iterdir()} == before


def test_a_half_lost_fit_gives_its_message_alone(decay):
    fit = ht.calibrate(ht.read_model("decay.ode"), "decay.csv", ess=200, seed=1)
    fit.save(file := decay / "fit.nc")
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    outcome = subprocess.run([*HORTEGA, "forecast", file, "--until", "9"], check=False, **PIPES)
    (message,) = outcome.stderr.splitlines()
    assert outcome.returncode == 2 and "it is damaged" in message

    # A block lost among the draws leaves the file's structure whole.
    start = content.index(fit.draws[0, :8, 0].tobytes())
    file.write_bytes(content[:start] + bytes(512) + content[start + 512 :])
    with pytest.raises(ht.InputError, match="it is damaged"):
        ht.load(file)
