"""What the driver asks of a method."""

from abc import ABC, abstractmethod

from hortega.engine.codegen.code import Slots
from hortega.engine.codegen.lanes import Lanes
from hortega.engine.frame import Frame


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
        """Set `y_new` and `f_new`. Return the squared error, which is at most 1 if acceptable."""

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
