"""Which method solves a sample first, and which takes over when that one cannot go on."""

from enum import Enum, auto

import sympy

from hortega.engine.frame import Frame, Status
from hortega.engine.steppers.recurrence import Recurrence
from hortega.engine.steppers.rosenbrock import Rosenbrock
from hortega.engine.steppers.runge_kutta import RungeKutta
from hortega.engine.steppers.stepper import Stepper
from hortega.engine.steppers.tableaus import RODAS5P, TSIT5
from hortega.engine.steppers.taylor import Taylor
from hortega.engine.symbolic.system import System
from hortega.model.tracing import Special


class Method(Enum):
    ROUGH_SERIES = auto()
    SERIES = auto()
    FINE_SERIES = auto()
    RUNGE_KUTTA = auto()
    ROSENBROCK = auto()
    SETTLING = auto()
    RECURRENCE = auto()


# The degree, and the most instructions worth compiling for it. Tight tolerances repay more.
SERIES = {
    Method.ROUGH_SERIES: (8, 3_000),
    Method.SERIES: (12, 6_000),
    Method.FINE_SERIES: (16, 25_000),
}
SUCCESSORS = {Status.SINGULAR: Method.RUNGE_KUTTA, Status.STIFF: Method.ROSENBROCK}


def first_method(rtol: float, *, discrete: bool, settles: bool) -> Method:
    if discrete:
        return Method.RECURRENCE
    if settles:
        return Method.SETTLING
    return (
        Method.ROUGH_SERIES
        if rtol >= 1e-4
        else Method.SERIES
        if rtol > 5e-9
        else Method.FINE_SERIES
    )


def affordable(method: Method, system: System) -> Method:
    """The method itself, unless the model's series would take too long to compile.

    The gamma function has no recurrence for its series.
    """
    if method in SERIES:
        degree, budget = SERIES[method]
        linear = len(system.operations) + 6 * len(system.states)
        endless = any(isinstance(node, sympy.gamma | Special) for node in system.operations)
        if endless or linear * degree + system.nonlinearity * degree**2 / 2 > budget:
            return Method.RUNGE_KUTTA
    return method


def stepper_for(method: Method, frame: Frame) -> Stepper:
    if method in SERIES:
        return Taylor(frame, degree=SERIES[method][0])
    if method is Method.RUNGE_KUTTA:
        return RungeKutta(frame, TSIT5)
    if method is Method.RECURRENCE:
        return Recurrence(frame)
    return Rosenbrock(frame, RODAS5P, settles=method is Method.SETTLING)
