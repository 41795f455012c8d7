"""What a reader should know before trusting discovered equations."""

from collections.abc import Iterator

import numpy as np

from hortega.core.names import listed
from hortega.learning.discovery.exploration import WINDOW, Pool, noise_levels
from hortega.learning.discovery.fitting import Fitter, Submodel
from hortega.learning.discovery.scaling import flatness


def caveats(pool: Pool, best: Submodel) -> Iterator[str]:
    """A sentence or two for each thing that limits the best model."""
    fitter = pool.fitter
    scaled = fitter.dynamics.scaled
    yield from _inseparable_terms(fitter, best)
    if pool.ranked()[0].score > best.score + WINDOW / 2:
        horizon = scaled.clock(fitter.horizon or 1)
        yield (
            f"Models that fit better blow up before time {horizon:g}, and are not offered. "
            "Set an earlier horizon to see them."
        )
    if any(first for _, first, _ in fitter.segments.stretches):
        yield (
            "No model follows a whole run, as happens with chaos or random disturbances, so the "
            f"equations were fitted to {len(fitter.segments)} short stretches. "
            "Forecast only a short way."
        )


def _inseparable_terms(fitter: Fitter, best: Submodel) -> Iterator[str]:
    """A weighted sum of variables that stays constant, within the noise, makes terms stand in."""
    scaled, space = fitter.dynamics.scaled, fitter.dynamics.space
    means = np.vstack([means for _, means in scaled.curves])
    size = len(scaled.variables)
    has_constant = any(powers is not None and not any(powers) for powers in space.library.powers)
    if size < 2 or len(means) < size + 3 or not has_constant or not best.flows:
        return
    spreads = np.sqrt((flatness(means, fitter.segments.knees[best.shape]) ** -2).mean(axis=0))
    noise = noise_levels(fitter, best) * spreads
    changing = np.flatnonzero(means.std(axis=0) > 3 * noise)
    whitened = ((means - means.mean(axis=0)) / noise)[:, changing]
    if len(changing) < 2:
        return
    _, singular, axes = np.linalg.svd(whitened, full_matrices=False)
    if singular[-1] < 1.25 * np.sqrt(len(means)):
        shares = np.abs(axes[-1]) * whitened.std(axis=0)
        names = [scaled.variables[index] for index in changing[shares > 0.05 * shares.max()]]
        if len(names) > 1:
            members = listed(names)
            yield (
                f"The terms 1, {members} cannot be told apart in these data, because a weighted "
                f"sum of {members} stays constant: any one can be written in the others. The "
                "simplest form is shown. A run with another total would settle it."
            )
