"""What the driver asks of a method."""

from abc import ABC, abstractmethod

from hortega.engine.codegen.code import Index, Slots
from hortega.engine.codegen.lanes import Lanes, at_least, where
from hortega.engine.frame import Frame, Status

# Stiffness is worth a change of method when this many steps show it, with this many still to go.
STIFF_STEPS = 6
STEPS_TO_GO = 300


class Stepper(ABC):
    """Writes the code of one trial step, and of the curve that joins its ends.

    Attributes:
        order: The power of the step size in the error estimate.
        curve: The terms of the dense output after the straight line, as `interpolate` nests them.
    """

    def __init__(self, frame: Frame, order: int, curve_terms: int) -> None:
        self.frame, self.order = frame, order
        self.curve = [frame.code.slots(frame.size) for _ in range(curve_terms)]

    @abstractmethod
    def first_step(self, span: Lanes) -> Lanes:
        """The step size to try at the start of a run of this length."""

    @abstractmethod
    def attempt(self) -> Lanes:
        """Aim a step and set `y_new` and `f_new`. Return the squared error; 1 is acceptable."""

    def fit_curve(self) -> None:  # noqa: B027
        """Fill `curve` for the step just tried, unless `attempt` has done so."""

    def begin(self, fresh: Lanes) -> None:  # noqa: B027
        """Forget the earlier samples of these lanes."""

    def review(self, accepted: Lanes, steps: Lanes) -> None:  # noqa: B027
        """Stop the lanes in which an accepted step shows that this method should go no further."""

    def interpolate(self, share: Lanes, into: Slots) -> None:
        """The states at a share of the way through the step."""
        frame, rest = self.frame, 1.0 - share
        for i in frame.states():
            *terms, value = [frame.y_new[i] - frame.y[i], *(term[i] for term in self.curve)]
            for place, term in reversed(list(enumerate(terms))):
                value = term + value * (share if place % 2 else rest)
            into[i] = frame.y[i] + share * value


class Explicit(Stepper):
    """A method that gives up on a sample once it proves stiff."""

    def __init__(self, frame: Frame, order: int, curve_terms: int) -> None:
        super().__init__(frame, order, curve_terms)
        self._evidence, self._excess = frame.code.slot(), frame.code.slot()

    @abstractmethod
    def strain(self, i: Index) -> tuple[Lanes, Lanes]:
        """One state's part in two sums. The first is the larger if stability limited the step."""

    def begin(self, fresh: Lanes) -> None:
        self._evidence.set(0.0, only=fresh)

    def review(self, accepted: Lanes, steps: Lanes) -> None:
        frame = self.frame
        long_way = frame.end.get() - frame.t.get() > STEPS_TO_GO * frame.dt.get()
        with frame.code.when(judged := accepted & long_way & (steps > STIFF_STEPS)):
            self._excess.set(0.0)
            for i in frame.states():
                strain, bound = self.strain(i)
                self._excess.set(self._excess.get() + (strain - bound))
            change = where(self._excess.get() > 0.0, 1.0, -1.0)
            evidence = at_least(self._evidence.get() + change, 0.0)
            self._evidence.set(evidence, only=judged)
            frame.stop(judged & (evidence >= STIFF_STEPS), Status.STIFF)
