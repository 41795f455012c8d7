"""How derivatives jump at a switch or event whose moment itself depends on the parameters.

A tangent is first carried along the solution to the moved moment, then through the event's
assignments, and then back along the new solution. With two directions whose lags are a and b, the
mixed tangent is carried by the second derivative of x(t + lag): s₁'b + s₂'a + x''ab + x'c, where
c is the change of a along the second direction.
"""

import math
from collections.abc import Callable
from functools import reduce

from hortega.engine.codegen.code import Slot
from hortega.engine.codegen.lanes import Lanes, at_most, where
from hortega.engine.frame import Frame, Status
from hortega.engine.symbolic.tangents import lag, tangent


class Jumps:
    def __init__(self, frame: Frame, here: Slot) -> None:
        """`here` holds the lanes that have come to a switch."""
        code, self.frame, self._here = frame.code, frame, here
        self._variations = frame.system.margin_variations()
        count, self._orders = len(self._variations), range(frame.system.order)
        self._earlier, self._paces = code.slots(count), code.slots(count)
        self._moves = [code.slots(count) for _ in self._orders]
        self._lags = [frame.variables[lag(order + 1)] for order in self._orders]
        self._mixed_lag = frame.variables.get(tangent(lag(1).name, 2))
        self._bends = code.slots(0 if self._mixed_lag is None else frame.system.base_size)

    def note(self) -> None:
        """Before any switch flips: its value, and how far the moment of its flip would move."""
        frame = self.frame
        self._note_bends()
        for i, (switch, variations) in enumerate(self._variations.items()):
            t = frame.t.get()
            found = frame.paces([*switch.margins, *switch.knots], t, frame.y, frame.f)
            pace, nearest = found[0][1], reduce(at_most, (abs(margin) for margin, _ in found))
            # A switch that is far from its edge can flip only as a result of another.
            at_edge = nearest <= 1e-9 * abs(pace) * (abs(t) + frame.dt.get())
            self._paces[i] = where(at_edge, pace, math.nan)
            for moves, variation in zip(self._moves, variations, strict=False):
                moves[i] = -frame.held(t, frame.y, prepared=False)(variation) / self._paces[i]
            self._earlier[i] = frame.variables[switch.symbol].get()

    def enter(self) -> None:
        """After the switches have flipped, and before any event fires."""
        frame = self.frame
        for slot, moves in zip(self._lags, self._moves, strict=True):
            slot.set(self._common([moves[i] for i in range(moves.count)]))
        if self._mixed_lag is None:
            return self._carry(1.0)
        self._carry_mixed(1.0)
        self._carry(1.0)
        evaluate = frame.held(frame.t.get(), frame.y, prepared=False)
        mixed = [-evaluate(v[2]) / self._paces[i] for i, v in enumerate(self._variations.values())]
        self._mixed_lag.set(self._common(mixed))
        return self._shift(3, self._mixed_lag.get())

    def leave(self, refresh_slopes: Callable[[], None]) -> None:
        """Once the slopes after the event are known."""
        self._carry(-1.0)
        if self._mixed_lag is not None:
            refresh_slopes()
            self._note_bends()
            self._carry_mixed(-1.0)
            self._shift(3, -self._mixed_lag.get())
            self._mixed_lag.set(0.0)
        for slot in self._lags:
            slot.set(0.0)
        refresh_slopes()

    def _common(self, moves: list[Lanes]) -> Lanes:
        """The move of the switches that flipped. They must agree on it."""
        frame, common = self.frame, self.frame.code.constant(math.nan)
        for i, (switch, move) in enumerate(zip(self._variations, moves, strict=True)):
            flipped = frame.variables[switch.symbol].get().differs(self._earlier[i])
            flipped &= self._here.get()
            parted = abs(move - common) > 1e-6 * (abs(move) + abs(common))
            frame.stop(flipped & parted, Status.NO_DERIVATIVE)
            common = where(flipped & (abs(move) < math.inf), move, common)
        return where(common.equals(common), common, 0.0)

    def _carry(self, sign: float) -> None:
        for block, slot in enumerate(self._lags, start=1):
            self._shift(block, sign * slot.get())

    def _note_bends(self) -> None:
        """The states' second derivatives in time, on this side of the switch."""
        frame, rates = self.frame, self.frame.system.rates[: self._bends.count]
        for i, (_, bend) in enumerate(frame.paces(rates, frame.t.get(), frame.y, frame.f)):
            self._bends[i] = bend

    def _carry_mixed(self, sign: float) -> None:
        frame, size = self.frame, self.frame.system.base_size
        a, b = (slot.get() for slot in self._lags)
        for i in frame.code.range(0, size, unroll=frame.compact):
            change = frame.f[size + i] * b + frame.f[2 * size + i] * a
            change += where((a * b).differs(0.0), self._bends[i] * a * b, 0.0)
            slot = frame.y.slot(3 * size + i)
            slot.set(slot.get() + sign * change, only=a.differs(0.0) | b.differs(0.0))

    def _shift(self, block: int, time: Lanes) -> None:
        """Move one block of tangents along the states' slopes."""
        frame, size = self.frame, self.frame.system.base_size
        for i in frame.code.range(0, size, unroll=frame.compact):
            slot = frame.y.slot(i + block * size)
            slot.set(slot.get() + time * frame.f[i], only=time.differs(0.0))
