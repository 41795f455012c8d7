"""How derivatives jump at a switch or event whose moment itself depends on the parameters.

A tangent is first carried along the solution to the moved moment, then through the event's
assignments, and then back along the new solution.
"""

import math
from functools import reduce

from hortega.engine.codegen.lanes import Lanes, at_most, where
from hortega.engine.frame import Frame, Status
from hortega.engine.symbolic.tangents import LAG, tangent


class Jumps:
    def __init__(self, frame: Frame) -> None:
        code, self.frame = frame.code, frame
        self._lags = frame.system.lags()
        self._earlier, self._moves = code.slots(len(self._lags)), code.slots(len(self._lags))
        self._lag = frame.variables[LAG]

    def note(self) -> None:
        """Before any switch flips: its value, and how far the moment of its flip would move."""
        frame = self.frame
        for i, (switch, variation) in enumerate(self._lags.items()):
            t, found = (
                frame.t.get(),
                frame.paces([*switch.margins], frame.t.get(), frame.y, frame.f),
            )
            pace, nearest = found[0][1], reduce(at_most, (abs(margin) for margin, _ in found))
            # A switch that is far from its edge can flip only as a result of another.
            at_edge = nearest <= 1e-9 * abs(pace) * (abs(t) + frame.dt.get())
            self._moves[i] = where(at_edge, -frame.held(t, frame.y)(variation) / pace, math.nan)
            self._earlier[i] = frame.variables[switch.symbol].get()

    def enter(self, lanes: Lanes) -> None:
        """After the switches have flipped, and before any event fires."""
        frame, lag = self.frame, self.frame.code.constant(math.nan)
        for i, switch in enumerate(self._lags):
            flipped = lanes & frame.variables[switch.symbol].get().differs(self._earlier[i])
            move = self._moves[i]
            frame.stop(
                flipped & (abs(move - lag) > 1e-6 * (abs(move) + abs(lag))), Status.NO_DERIVATIVE
            )
            lag = where(flipped & (abs(move) < math.inf), move, lag)
        self._lag.set(where(lag.equals(lag), lag, 0.0))
        self._carry(1.0)

    def leave(self) -> None:
        """Once the slopes after the event are known."""
        self._carry(-1.0)
        self._lag.set(0.0)

    def _carry(self, sign: float) -> None:
        frame, lag = self.frame, self._lag.get()
        for i, state in enumerate(frame.system.states):
            if slot := frame.variables.get(tangent(state.name)):
                slot.set(slot.get() + sign * lag * frame.f[i], only=lag.differs(0.0))
