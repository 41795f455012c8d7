"""Why a solve failed, where, and what to try."""

import re

import numpy as np

from hortega.core.arrays import Floats
from hortega.engine.frame import Status
from hortega.engine.kernel import Kernel
from hortega.engine.task import Accuracy

MOST_STATES_SHOWN = 6


def describe(status: Status, kernel: Kernel, space: Floats, accuracy: Accuracy) -> str:
    """Explain the failure of the sample in the workspace's first lane."""
    frame = kernel.frame
    names = [re.sub(r"`tangent\d`", "the derivative of ", s.name) for s in frame.system.states]
    time = kernel.view(space, frame.t)[0, 0]
    y, f, y_new, atol = (
        kernel.view(space, row)[0, : frame.size]
        for row in (frame.y, frame.f, frame.y_new, frame.atol)
    )
    with np.errstate(all="ignore"):
        pace = np.nan_to_num(np.abs(f) / (np.abs(y) + atol / accuracy.rtol), nan=np.inf)
    fastest = np.argsort(-pace, kind="stable")[:MOST_STATES_SHOWN]
    state = ", ".join(f"{names[i]} = {y[i]:.6g}" for i in fastest)
    place = f"at t = {time:.6g}" + (f", where {state}" if state else "")

    def not_finite(values: Floats) -> str:
        return ", ".join(
            [names[i] for i in np.flatnonzero(~np.isfinite(values))][:MOST_STATES_SHOWN]
        )

    undefined = "Look for a division by zero, or the log or root of a negative number."
    match status:
        case Status.BAD_START if not_finite(y):
            return f"The start of {not_finite(y)} is not a finite number. {undefined}"
        case Status.BAD_START | Status.SOLVED:
            return "A start is NaN, or the period of a repeated event is not above zero."
        case Status.STEP_VANISHED if frame.system.discrete:
            return f"The next value of {not_finite(y_new)} is not finite {place}. {undefined}"
        case Status.STEP_VANISHED if not_finite(f):
            return f"The rate of {not_finite(f)} is not a finite number {place}. {undefined}"
        case Status.STEP_VANISHED:
            return (
                f"The solution cannot be continued {place}: it grows without bound there, or its "
                f"equations stop being defined. Check the signs in the equation of "
                f"{names[fastest[0]]}, add a term that limits it, or stop at an earlier time."
            )
        case Status.TOO_MANY_STEPS:
            return (
                f"The solver used its {accuracy.max_steps:,} steps and stopped {place}. Look for "
                "very fast oscillations, or try an earlier end, a larger rtol or more max_steps."
            )
        case Status.CHATTERS:
            return (
                f"A condition switches back and forth without end {place}: each side drives the "
                "state to the other. Replace it by a steep but smooth term, such as x/(K + x)."
            )
        case Status.NO_DERIVATIVE:
            return f"Two switches coincide at t = {time:.6g}, and the parameter would part them."
        case Status.ENDLESS_EVENTS:
            return f"Events trigger one another without end {place}. Check what each one sets."
    return (
        f"The model reaches no steady state: it is still changing {place}. Look for a state "
        "that accumulates or oscillates, or give the starts outright."
    )
