"""A forecast averaged over models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.errors import InputError
from hortega.prediction.adapters import as_forecaster
from hortega.prediction.sources import Forecaster, Paths, Request

if TYPE_CHECKING:
    from hortega.data.observations import Observations


class Mixture(Forecaster):
    """Takes each draw from one of its members, in proportion to the weights."""

    def __init__(
        self, members: Sequence[Any], weights: ArrayLike, data: Observations | None = None
    ) -> None:
        self.members, self.weights, self.data = members, weights, data
        self._sources = [as_forecaster(member) for member in members]
        self._counted = list(compress(self._sources, np.asarray(weights)))
        self.discrete = any(member.discrete for member in self._counted)

    def sample_paths(self, request: Request) -> Paths:
        """Paths of the variables that every member with a draw has."""
        rng = np.random.default_rng(request.seed)
        # Systematic sampling gives each member its share of the draws, to within one.
        edges = np.cumsum(np.asarray(self.weights, dtype=float))
        marks = (np.arange(request.draws) + rng.random()) / request.draws
        counts = np.bincount(np.searchsorted(edges / edges[-1], marks), minlength=len(edges))
        seeds = rng.integers(2**31, size=len(edges))
        parts = [
            member.sample_paths(replace(request, draws=int(count), seed=int(seed)))
            for member, count, seed in zip(self._sources, counts, seeds, strict=True)
            if count
        ]
        shared = [name for name in parts[0] if all(name in part for part in parts)]
        if not shared:
            raise InputError("The models have no variable in common to forecast.")
        order = rng.permutation(request.draws)
        return {name: np.concatenate([part[name] for part in parts])[order] for name in shared}

    def caveats(self, request: Request) -> list[str]:
        """What the members that count have to say of such a forecast."""
        notes = [note for member in self._counted for note in member.caveats(request)]
        return list(dict.fromkeys(notes))
