"""A forecast averaged over models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.errors import InputError
from hortega.prediction.posterior import as_forecaster, caveats_of, steps_in_time
from hortega.prediction.sources import Forecaster, Paths, Request

if TYPE_CHECKING:
    from hortega.data.observations import Observations
    from hortega.inference.fit import Fit


@dataclass(frozen=True, eq=False)
class Mixture:
    """Takes each draw from one of its members, in proportion to the weights."""

    members: Sequence[Fit | Forecaster]
    weights: ArrayLike
    data: Observations | None = None

    @property
    def discrete(self) -> bool:
        """Whether some member that counts is defined only at whole steps of time."""
        return any(map(steps_in_time, self._counted))

    @property
    def _counted(self) -> list[Fit | Forecaster]:
        return list(compress(self.members, np.asarray(self.weights)))

    def sample_paths(self, request: Request) -> Paths:
        """Paths of the variables that every member with a draw has."""
        rng = np.random.default_rng(request.seed)
        # Systematic sampling gives each member its share of the draws, to within one.
        edges = np.cumsum(np.asarray(self.weights, dtype=float))
        marks = (np.arange(request.draws) + rng.random()) / request.draws
        counts = np.bincount(np.searchsorted(edges / edges[-1], marks), minlength=len(edges))
        seeds = rng.integers(2**31, size=len(edges))
        parts = [
            as_forecaster(member).sample_paths(replace(request, draws=int(count), seed=int(seed)))
            for member, count, seed in zip(self.members, counts, seeds, strict=True)
            if count
        ]
        shared = [name for name in parts[0] if all(name in part for part in parts)]
        if not shared:
            raise InputError("The models have no variable in common to forecast.")
        order = rng.permutation(request.draws)
        return {name: np.concatenate([part[name] for part in parts])[order] for name in shared}

    def caveats(self, request: Request) -> list[str]:
        """What the members that count have to say of such a forecast."""
        notes = [note for member in self._counted for note in caveats_of(member, request)]
        return list(dict.fromkeys(notes))
