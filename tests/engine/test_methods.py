"""Each method against analytic solutions and SciPy."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import hortega as ht
from hortega.engine import solver
from hortega.engine.codegen import compiler
from hortega.engine.codegen.code import Code
from hortega.engine.driver import Driver
from hortega.engine.frame import Frame
from hortega.engine.kernel import kernel_for
from hortega.engine.methods import Method, stepper_for
from hortega.engine.steppers.taylor import Taylor
from hortega.engine.symbolic.system import Structure, System
from hortega.microglia import study
from hortega.model.functions import symbol

CONTINUOUS = [Method.SERIES, Method.RUNGE_KUTTA, Method.ROSENBROCK]
ROBERTSON = (
    "a' = -k*a + 1e4*b*c; b' = k*a - 1e4*b*c - 3e7*b^2; c' = 3e7*b^2; "
    "k = 0.04; a(0) = 1; b(0) = 0; c(0) = 0"
)


@pytest.fixture(params=CONTINUOUS, ids=lambda method: method.name)
def method(request, monkeypatch):
    monkeypatch.setattr(solver, "first_method", lambda *_, **__: request.param)


def one_step(model, stepper, h, share):
    """The state after one step of size h, and on the step's curve at a share of it."""
    target = compiler.host()
    code = Code(target.register, 1)
    frame = Frame(code, System(Structure.of(model, [])))
    stepper, inside, size = stepper(frame), code.slots(1), code.slot()
    frame.t.set(0.5)
    frame.y[0] = 1 / (2 - np.sin(0.5))
    frame.h.set(size.get())
    frame.limit.set(0.5 + size.get())
    frame.rtol.set(0.9)
    frame.prepare()
    frame.rates(frame.t.get(), frame.y, frame.f)
    stepper.attempt()
    stepper.fit_curve()
    stepper.interpolate(code.constant(share), inside)
    program = compiler.Program(code, target)
    for step in h:
        space, address = program.workspace()
        space[size.offset] = step
        program.call(address)
        yield space[frame.y_new.offset], space[inside.offset]


@pytest.mark.parametrize(
    ("stepper", "order", "curve_order", "h"),
    [
        (partial(stepper_for, Method.RUNGE_KUTTA), 5, 4, 0.05),
        (partial(stepper_for, Method.ROSENBROCK), 5, 4, 0.02),
        (partial(Taylor, degree=4), 4, 4, 0.02),
        (partial(Taylor, degree=8), 8, 8, 0.16),
    ],
)
def test_a_step_and_its_curve_have_their_order(model_of, stepper, order, curve_order, h):
    steps = np.array([h, h / 2])
    found = np.array([*one_step(model_of("x' = x^2*cos(t); x(0) = 0.5"), stepper, steps, 0.7)])
    errors = np.abs(found - 1 / (2 - np.sin(0.5 + steps[:, None] * [1, 0.7])))
    assert np.log2(errors[0] / errors[1]) - 1 == pytest.approx([order, curve_order], abs=0.4)


def test_the_microglia_trajectory_and_integrals(processor, method):
    model = study.model().with_lines("A1' = M1\nA2' = M2\nA1(0) = 0\nA2(0) = 0")
    run = ht.simulate(model, [14], rtol=1e-8)
    found = [run[name].item() for name in ("M1", "M2", "A1", "A2")]
    assert found == pytest.approx([798.71916, 118.02845, 7951.6922, 3664.8407], rel=1e-7)


@pytest.mark.parametrize("rtol", [1e-3, 1e-6, 1e-10])
def test_the_error_follows_the_tolerance_between_steps_too(solve, rtol):
    times = np.linspace(0, 12, 200)
    found = solve("x' = x*(1 - x); x(0) = 0.01", times, rtol=rtol)[0]
    np.testing.assert_allclose(found, 1 / (1 + 99 * np.exp(-times)), rtol=2 * rtol)


def test_every_function_has_its_series_and_its_slope(solve, method):
    text = (
        "x' = sin(y) + cos(x*t)/(2 + tanh(y)) - x^1.7 + sqrt(1 + y^2) + 2^(-t) + tan(x/9); "
        "y' = log(1 + x) - exp(y/3) + atan(x) - asinh(y) + x^(y/5) - min(x, 1.5) + abs(y - 1)/4; "
        "x(0) = 1; y(0) = 0.5"
    )

    def rates(t, state):
        x, y = state
        dx = np.sin(y) + np.cos(x * t) / (2 + np.tanh(y)) - x**1.7 + np.hypot(1, y) + 2**-t
        dy = np.log1p(x) - np.exp(y / 3) + np.arctan(x) - np.arcsinh(y) + x ** (y / 5)
        return dx + np.tan(x / 9), dy - min(x, 1.5) + abs(y - 1) / 4

    times = np.linspace(0, 4, 9)
    truth = solve_ivp(rates, (0, 4), [1, 0.5], "DOP853", times, rtol=1e-12, atol=1e-12).y
    np.testing.assert_allclose(solve(text, times, rtol=1e-8), truth, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "end", "expected"),
    [
        ("x' = t^20; x(0) = 0", 2, 2**21 / 21),
        ("x' = 14*t^13/(1 + t^14)^2; x(0) = 0", 3, 1 - 1 / (1 + 3**14)),
        ("x' = y^n; y' = 1; n = 2.5; x(0) = 0; y(0) = 0", 2, 2**3.5 / 3.5),
        ("x' = sqrt(t); x(0) = 0", 4, 16 / 3),
        ("x' = max(0, y - 2); y' = 1; x(0) = 0; y(0) = 0", 3, 0.5),
        ("x' = exp(-(t - 500)^2); x(0) = 1", 1000, 1 + np.sqrt(np.pi)),
        ("x' = 1/(1 + exp(-k*(t - 3))); k = -500; x(0) = 0", 9, 3),
        ("x' = max(0, 1 - abs(t - 700)); x(0) = 1", 1000, 2),
    ],
)
def test_what_a_series_cannot_see_is_still_right(solve, method, text, end, expected):
    assert solve(text, [end])[0, 0] == pytest.approx(expected, rel=2e-5)


def test_robertson_turns_stiff_by_itself(processor, solve):
    # The reference solution of the Test Set for IVP Solvers (Mazzia and Magherini).
    found = solve(ROBERTSON, [1e11], rtol=1e-8)[:, 0]
    assert found == pytest.approx([0.2083340149701255e-7, 0.8333360770334713e-13, 1], rel=1e-5)


def test_stiff_and_mild_samples_share_a_batch(model_of):
    model = model_of("x' = -k*(x - cos(t)) - sin(t); k = 1; x(0) = 2")
    k, times = np.logspace(-2, 9, 45), np.linspace(0, 10, 101)
    run = ht.simulate(model, times, {"k": k}, max_steps=3000)
    np.testing.assert_allclose(run["x"], np.cos(times) + np.exp(-k[:, None] * times), atol=1e-5)


def test_a_large_sparse_stiff_model(model_of):
    size, rng = 60, np.random.default_rng(0)
    matrix = np.zeros((size, size))
    for source in range(size):
        for target in ((source + 1) % size, rng.integers(size)):
            rate = round(10 ** rng.uniform(-1, 5), 3)
            matrix[[target, source], source] += np.array([rate, -rate]) * (target != source)
    terms = [" + ".join(f"({a})*x{j}" for j, a in enumerate(row) if a) for row in matrix]
    text = "; ".join(f"x{i}' = {rate}; x{i}(0) = {int(i == 0)}" for i, rate in enumerate(terms))
    found = ht.simulate(model_of(text), [0.1, 50], max_steps=3000).values[:, 0]
    np.testing.assert_allclose(
        found.T, [expm(matrix * t)[:, 0] for t in (0.1, 50)], rtol=1e-4, atol=1e-12
    )


@given(st.lists(st.floats(-2, 2), min_size=6, max_size=6), st.integers(-30, 30), st.integers(-9, 9))
def test_a_linear_system_in_any_units(model_of, numbers, size, pace):
    model = model_of(
        "x' = a*x + b*y; y' = c*x + d*y; x(0) = 1; y(0) = 1; a = 1; b = 1; c = 1; d = 1"
    )
    numbers = np.round(numbers, 3)
    matrix, start, units = numbers[:4].reshape(2, 2), numbers[4:], np.array([10.0**size, 1])
    scaled = matrix * units[:, None] / units * 10.0**pace
    given = dict(zip("abcd", scaled.flat, strict=True)), dict(zip("xy", start * units, strict=True))
    found = ht.simulate(model, [2 / 10.0**pace], *given).values[:, 0, 0] / units
    flow = expm(2 * matrix)
    assert np.abs(found - flow @ start).max() <= 1e-5 * (1 + np.abs(flow).max())


@pytest.mark.parametrize("kind", [*CONTINUOUS, Method.SETTLING])
@pytest.mark.parametrize(("cpu", "register"), [("apple-m1", 2), ("skylake-avx512", 8)])
def test_kernels_compile_for_other_processors(model_of, kind, cpu, register):
    model = model_of("x' = sin(t) - x^1.3 + log(x); x(0) = 1; when x > 2: x = 1; at t = 1: x = 2")
    code = Code(register, 1)
    Driver(code, System(Structure.of(model, [symbol("x")])), partial(stepper_for, kind))
    triple, machine = ("aarch64-linux-gnu", 183) if register == 2 else ("x86_64-linux-gnu", 62)
    compiled = compiler.machine_code(code.finish(), compiler.Processor(triple, cpu, "", register))
    assert compiled[:4] == b"\x7fELF"
    assert int.from_bytes(compiled[18:20], "little") == machine


def test_new_values_reuse_the_kernel(model_of):
    ht.simulate(model_of("x' = -k*x; k = 1; x(0) = 1"), [1])
    compiled = kernel_for.cache_info().misses
    ht.simulate(model_of("x' = -k*x; k = 2; x(0) = 1"), [1, 2], {"k": [1, 2, 3]}, rtol=1e-7)
    assert kernel_for.cache_info().misses == compiled
