"""The best few subsets of a linear regression, by a beam that adds, drops and swaps terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.learning.discovery.plausibility import Plausibility

# The sd of the normal prior that stands in here for the heavy-tailed prior of a flow's value.
VALUE_SD = 4.0
BEAM = 8

Flows = tuple[int, ...]


@dataclass(frozen=True)
class NormalEquations:
    """A least-squares problem in the values v of all flows, with `count` values of unit noise.

    Its sum of squares is `squares - 2 pull·v + v·gram·v`. The noise level is estimated anew for
    each subset, from no less than `floor`.
    """

    gram: Floats
    pull: Floats
    squares: float
    count: float
    floor: float = 0.0


def best_subsets(
    problem: NormalEquations, prior: Plausibility, start: Iterable[Flows], largest: int, keep: int
) -> list[tuple[float, Flows, Floats]]:
    """The `keep` best subsets met, best first: approximate log posterior, flows and values."""
    size = len(problem.pull)
    gram = np.zeros((size + 1, size + 1))
    gram[:size, :size] = problem.gram * VALUE_SD**2
    pull = np.append(problem.pull * VALUE_SD, 0.0)

    def fit(gains: Floats) -> Floats:
        left = np.maximum(problem.squares - gains, 0.0) + problem.floor
        return np.asarray(-0.5 * problem.count * np.log(left + 1e-12))

    def solve(sets: Sequence[Flows]) -> tuple[Integers, Floats, Floats, Floats, Floats]:
        width = max(map(len, sets))
        flows = np.array([own + (size,) * (width - len(own)) for own in sets], dtype=np.int64)
        block = gram[flows[:, :, None], flows[:, None]] + np.eye(width)
        inverse = np.asarray(np.linalg.inv(block), dtype=np.float64)
        values = (inverse @ pull[flows][..., None])[..., 0]
        rest = prior(flows, values) - 0.5 * np.linalg.slogdet(block)[1]
        return flows, inverse, values, (values * pull[flows]).sum(axis=1), rest

    scores: dict[Flows, float] = {}
    opened: set[Flows] = set()
    extended: set[Flows] = set()
    beam = list(dict.fromkeys(start))
    for _ in range(2 * largest + 4):
        opened.update(beam)
        around = (own[:at] + own[at + 1 :] for own in beam for at in range(len(own) + 1))
        bases = [own for own in dict.fromkeys(around) if own not in extended]
        if bases:
            extended.update(bases)
            flows, inverse, values, gains, rest = solve(bases)
            scores.update(zip(bases, (fit(gains) + rest).tolist(), strict=True))
            links = gram[flows, :size]
            spare = np.maximum(gram.diagonal()[:size] - (links * (inverse @ links)).sum(1), 0) + 1
            left = pull[:size] - (values[:, None] @ links)[:, 0]
            grown = fit(gains[:, None] + left**2 / spare) - 0.5 * np.log(spare) + rest[:, None]
            grown += prior.of_additions(flows, values, left)
            grown = np.hstack([grown, np.zeros((len(flows), 1))])
            grown[np.arange(len(flows))[:, None], flows] = -np.inf
            grown[:, size] = grown[(flows < size).sum(axis=1) >= largest] = -np.inf
            count = min(2 * keep + 2 * BEAM, grown.size - 1)
            top = np.argpartition(-grown.ravel(), count)[:count]
            for at, score in zip(top.tolist(), grown.ravel()[top].tolist(), strict=True):
                if score > -np.inf:
                    base, flow = divmod(at, size + 1)
                    scores.setdefault(tuple(sorted((*bases[base], flow))), score)
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        if not (beam := [own for own in ranked[:BEAM] if own not in opened]):
            break
    _, _, values, gains, rest = solve(best := ranked[:keep])
    found = zip((fit(gains) + rest).tolist(), best, values * VALUE_SD, strict=True)
    return sorted(((s, own, v[: len(own)]) for s, own, v in found), key=lambda item: -item[0])
