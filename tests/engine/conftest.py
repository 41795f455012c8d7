import platform

import pytest

import hortega as ht
from hortega.engine.codegen import compiler


@pytest.fixture(scope="session")
def model_of():
    """Parses a model whose statements are separated by semicolons."""
    return lambda text: ht.parse_model(text.replace("; ", "\n"))


@pytest.fixture(scope="session")
def solve(model_of):
    """The outputs of one simulation, as (variable, time)."""
    return lambda text, times, **options: ht.simulate(model_of(text), times, **options).values[:, 0]


@pytest.fixture(params=["host", "haswell", "x86-64"])
def processor(request, monkeypatch):
    """Compiles for this processor, for AVX2, and for the oldest x86-64."""
    host = compiler.host()
    if request.param == "host":
        return
    if platform.machine().lower() not in ("x86_64", "amd64"):
        pytest.skip("needs an x86-64 processor")
    if request.param == "haswell" and "+avx2" not in host.features:
        pytest.skip("needs AVX2")
    register = 4 if request.param == "haswell" else 2
    monkeypatch.setattr(
        compiler, "host", lambda: compiler.Target(host.triple, request.param, "", register)
    )
