import platform
from dataclasses import replace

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


@pytest.fixture(params=["host", "widest", "haswell", "x86-64"])
def processor(request, monkeypatch):
    """Compiles for this processor, with AVX-512's eight lanes, for AVX2, and for plain x86-64."""
    target = compiler.host()
    if request.param == "widest":
        target = replace(target, register=8)
    elif request.param != "host":
        if platform.machine().lower() not in ("x86_64", "amd64"):
            pytest.skip("needs an x86-64 processor")
        if request.param == "haswell" and "+avx2" not in target.features:
            pytest.skip("needs AVX2")
        register = 4 if request.param == "haswell" else 2
        target = compiler.Processor(target.triple, request.param, "", register)
    monkeypatch.setattr(compiler, "host", lambda: target)
