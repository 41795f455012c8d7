"""The engine among threads, processes, caches and interrupts."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hortega as ht
from hortega.engine.codegen import compiler
from hortega.engine.kernel import kernel_for

GROWTH = "x' = r*x*(1 - x); r = 1; x(0) = 0.5"
AT_TWO = 1 / (1 + np.exp(-2))


@pytest.fixture
def afresh(model_of, tmp_path, monkeypatch):
    """Simulates as a new process would, with nothing compiled in memory."""
    monkeypatch.setenv("HORTEGA_CACHE", str(tmp_path / "cache"))

    def simulate():
        kernel_for.cache_clear()
        return ht.simulate(model_of(GROWTH), [2])["x"].item()

    return simulate


def test_a_cached_kernel_is_not_compiled_again(afresh, monkeypatch):
    first = afresh()
    monkeypatch.delattr(compiler, "machine_code")
    assert afresh() == first == pytest.approx(AT_TWO)


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-9] + b"\xcc" * 9]
)
def test_a_damaged_cache_file_is_replaced(afresh, tmp_path, damage):
    first = afresh()
    (file,) = (tmp_path / "cache").iterdir()
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    assert afresh() == first
    assert file.read_bytes() == whole


def test_a_kernel_for_another_processor_is_never_run(afresh, tmp_path, monkeypatch):
    first, host = afresh(), compiler.host()
    (ours,) = (tmp_path / "cache").iterdir()
    with monkeypatch.context() as patch:
        patch.setattr(compiler, "host", lambda: compiler.Processor(host.triple, "generic", "", 2))
        afresh()
    (theirs,) = set((tmp_path / "cache").iterdir()) - {ours}
    whole = ours.read_bytes()
    theirs.replace(ours)
    assert afresh() == first
    assert ours.read_bytes() == whole


def test_no_writable_place_is_needed(afresh, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    assert afresh() == pytest.approx(AT_TWO)


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_trusted(afresh, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache").chmod(0o777)
    assert afresh() == pytest.approx(AT_TWO)
    assert not any((tmp_path / "cache").iterdir())


def test_threads_compile_and_solve_at_once(model_of):
    models = [model_of(f"x' = -{k % 3 + 1.25}*x; x(0) = 1") for k in range(6)]
    with ThreadPoolExecutor(6) as pool:
        found = [*pool.map(lambda model: ht.simulate(model, [1])["x"].item(), models)]
    assert found == pytest.approx(np.exp(-(np.arange(6) % 3) - 1.25), rel=1e-6)


def test_a_model_and_its_run_pickle(model_of):
    model = pickle.loads(pickle.dumps(model_of(GROWTH)))
    assert pickle.loads(pickle.dumps(ht.simulate(model, [2])))["x"].item() == pytest.approx(AT_TWO)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_compiles_and_uses_threads():
    script = """
import multiprocessing, numpy as np, hortega as ht
def final(k):
    model = ht.parse_model(f"x' = -{k}*x\\nx(0) = 1")
    return ht.simulate(model, [1], initial={"x": np.ones(50_000)}, workers=2).values.mean()
final(1)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(final, [1, 2]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)
    assert [*map(float, printed.split())] == pytest.approx(np.exp([-1, -2]), rel=1e-6)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("workers", [1, 2])
def test_an_interrupt_stops_a_solve_that_would_take_days(workers):
    script = f"""
import signal, threading, numpy as np, hortega as ht
signal.signal(signal.SIGINT, signal.default_int_handler)
model = ht.parse_model("x' = v\\nv' = -x\\nx(0) = 1\\nv(0) = 0")
ht.simulate(model, [1])
threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
ht.simulate(model, [1e11], initial={{"x": np.ones(50_000)}}, max_steps=10**15, workers={workers})
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert ended.returncode == -signal.SIGINT
