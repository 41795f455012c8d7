"""The prior over which terms a model holds, and with which signs.

It knows only what holds for counts and concentrations in general, and nothing of their units:
few terms are likelier than many, a loss stops when there is nothing left to lose, growth tends to
level off, and what one variable loses another often gains.
"""

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.learning.discovery.knowledge import ModelSpace

# Log odds of a term, (as a loss, as a gain), by how it involves the equation's own variable.
SOURCE = (-5.0, -2.5)  # 1
TURNOVER = (0.0, -0.5)  # x
CROWDING = (-1.2, -4.0)  # x^2
ENCOUNTER = (-1.2, -2.0)  # x*y
CONVERSION = (-5.0, -1.7)  # y
BYSTANDER = (-7.0, -4.0)  # y^2, y*z
EACH_FURTHER_DEGREE = -1.2
WRITTEN_TERM = -1.5
# What is added when a term is a loss to a variable in it, and appears in another equation too.
PASSED_ON, LOST_TOGETHER = 1.5, 0.7
# What is added for a gain and the loss that would level it off: 1 with -x, and x with -x^2.
LEVELS_OFF = (1.0, 1.5)
# Where a variable takes both signs only the degree matters, and there are no losses to pass on.
SIGNED = (-1.8, -0.7, -2.2)
NO_DYNAMICS = 3.0
RULED_OUT = -1e3


class Plausibility:
    """A log prior that is quadratic in a model's signed flows, so additions are cheap to score.

    Models are rows of flow numbers, padded with `len(space)`.
    """

    def __init__(self, space: ModelSpace, positive: Booleans) -> None:
        self.positive = positive = positive | space.nonnegative
        odds, losses = _log_odds(space, positive)
        # Signed flow 2*m + s is flow m with a negative (s = 0) or positive (s = 1) coefficient.
        changes = (space.changes[:, None] * [[-1], [1]]).reshape(-1, len(positive))
        term = np.repeat(space.term, 2)
        down, up = 1.0 * (changes < 0), 1.0 * (changes > 0)
        lost = down * losses[:, term].T
        apart = 1 - np.eye(len(positive))
        pairs = PASSED_ON * (lost @ apart @ up.T) + LOST_TOGETHER / 2 * (lost @ apart @ lost.T)
        pairs = (pairs + pairs.T) * (term[:, None] == term)
        for variable in np.flatnonzero(positive):
            powers = space.library.powers
            own = np.array([p[variable] if p and p[variable] == sum(p) else -1 for p in powers])
            for power, bonus in enumerate(LEVELS_OFF):
                gain = up[:, variable] * (own[term] == power)
                loss = down[:, variable] * (own[term] == power + 1)
                pairs += bonus * (np.outer(gain, loss) + np.outer(loss, gain))
        single = (down * odds[:, term, 0].T + up * odds[:, term, 1].T).sum(axis=1)
        single = np.where(space.allowed.ravel(), single + pairs.diagonal() / 2, RULED_OUT)
        tied = (changes != 0).sum(axis=1) > 1
        pairs[tied] = pairs[:, tied] = 0.0
        self._single, self._pairs = np.pad(single, (0, 2)), np.pad(pairs, (0, 2))
        self._required = np.pad(space.required, ((0, 0), (0, 1))).T
        self._padding = len(space)

    def __call__(self, flows: Integers, values: Floats) -> Floats:
        """The log prior of each model, given the values of its coefficients."""
        signed = 2 * flows + (values > 0)
        pairs = self._pairs[signed[:, :, None], signed[:, None]].sum(axis=(1, 2)) / 2
        unmet = (~self._required[flows].any(axis=1)).sum(axis=1)
        empty = (flows == self._padding).all(axis=1)
        own = self._single[signed].sum(axis=1)
        return np.asarray(own + pairs + RULED_OUT * unmet + NO_DYNAMICS * empty)

    def of_additions(self, flows: Integers, values: Floats, added: Floats) -> Floats:
        """(model, flow): the change in log prior if a flow joins, with the value in `added`."""
        gains = self._single + self._pairs[2 * flows + (values > 0)].sum(axis=1)
        gains = np.where(added > 0, gains[:, 1:-2:2], gains[:, :-2:2])
        gains -= NO_DYNAMICS * (flows == self._padding).all(axis=1, keepdims=True)
        if self._required.size:
            unmet = 1.0 * ~self._required[flows].any(axis=1)
            gains -= RULED_OUT * (unmet @ self._required[:-1].T)
        return np.asarray(gains)


def _log_odds(space: ModelSpace, positive: Booleans) -> tuple[Floats, Booleans]:
    """(variable, term, sign), and whether a negative coefficient is a loss of something present."""
    size = len(positive)
    odds = np.zeros((size, len(space.library), 2))
    # A variable with many possible partners meets each of them less often.
    partners = np.log(max(size - 1, 1))
    for index, powers in enumerate(space.library.powers):
        for variable in range(size):
            if powers is None:
                unbounded = positive[variable] and not space.vanishes[variable, index]
                fitted = space.mentions[:-1][space.term == index].any()
                loss = SOURCE[0] if unbounded and fitted else WRITTEN_TERM
                odds[variable, index] = np.array([loss, WRITTEN_TERM]) - partners
                continue
            degree, own = sum(powers), powers[variable]
            if not (positive[variable] and positive[np.flatnonzero(powers)].all()):
                kind = (SIGNED[min(degree, 2)],) * 2
            elif degree == own:
                kind = (SOURCE, TURNOVER, CROWDING)[min(degree, 2)]
            else:
                kind = ENCOUNTER if own else CONVERSION if degree == 1 else BYSTANDER
            further = EACH_FURTHER_DEGREE * max(degree - 2, 0)
            odds[variable, index] = np.array(kind) + further - partners * (degree > own)
    return odds, space.vanishes & positive[:, None]
