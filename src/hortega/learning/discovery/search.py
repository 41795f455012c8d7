"""Equation discovery for a few noisy points."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hortega.core.arrays import as_floats, choose_seed
from hortega.core.errors import AnalysisError, InputError, warn
from hortega.core.progress import progress
from hortega.core.workers import Workers, count_workers
from hortega.data.observations import as_names
from hortega.data.reader.reading import read_data
from hortega.learning.discovery.averaging import Average
from hortega.learning.discovery.caveats import caveats
from hortega.learning.discovery.dynamics import Dynamics
from hortega.learning.discovery.exploration import SHORT_ROUNDS, WHOLE_ROUNDS, WINDOW, Pool, explore
from hortega.learning.discovery.findings import Discovery
from hortega.learning.discovery.fitting import Submodel
from hortega.learning.discovery.knowledge import Terms, build_space
from hortega.learning.discovery.plausibility import RULED_OUT
from hortega.learning.discovery.scaling import ScaledRuns
from hortega.learning.discovery.translation import ModelWriter
from hortega.model.model import Model

USUAL_HORIZON, FARTHEST_HORIZON = 2.5, 100.0
POLISHED = 12


def discover(
    data: Any,
    *,
    degree: int | None = 2,
    terms: Iterable[str] = (),
    saturating: bool = False,
    known: Model | str | None = None,
    require: Terms = None,
    forbid: Terms = None,
    signs: Mapping[str, Mapping[str, Any]] | None = None,
    nonnegative: Iterable[str] = (),
    conserved: Iterable[str] = (),
    horizon: float | None = None,
    seed: int | None = None,
    workers: Workers = None,
) -> Discovery:
    """Find differential equations that explain the data, and say how sure they are.

    Candidate models are solved and fitted to the raw values, and weighed by their evidence.
    There is nothing to tune, and the answer does not depend on units. Each `condition` is a run
    of the same equations from its own start.

    Args:
        data: Anything that `read_data` takes.
        degree: The highest degree of the monomials on offer, or None for none.
        terms: Further terms, such as "x/(K + x)" or "sin(2*pi*t/24)". New names are fitted.
        saturating: Also offer x/(K + x), alone and times each other variable.
        known: Part of the equations, as model text or a Model. The search finds the remainder.
        require, forbid: Terms for each equation, as in {"x": ["x*y"]}, or a list for all.
        signs: The sign that a term must have if it appears, as in {"x": {"x*y": "-"}}.
        nonnegative: Variables that the equations must never take below zero.
        conserved: Totals that never change, such as "S + I + R".
        horizon: The time up to which a model must not blow up. By default that is 2.5 times the
            span of the data, from its first time.

    Returns:
        The ranked models. `.model` is the best, and `forecast` averages over all.
    """
    observations, seed = read_data(data), choose_seed(seed)
    count_workers(workers)
    scaled = ScaledRuns.of(observations.runs)
    knowledge: dict[str, Any] = {
        "degree": degree,
        "terms": as_names(terms or ()),
        "saturating": bool(saturating),
        "known": known,
        "require": require,
        "forbid": forbid,
        "signs": signs,
        "nonnegative": as_names(nonnegative or ()),
        "conserved": as_names(conserved or ()),
    }
    reach = _reach(horizon, scaled)
    dynamics = Dynamics(build_space(scaled, **knowledge), scaled)
    with progress("Searching for equations", SHORT_ROUNDS + WHOLE_ROUNDS) as advance:
        pool = explore(dynamics, reach, np.random.default_rng(seed), workers, advance)
        offered = _offered(pool)
    weights = np.exp(np.array([one.score for one in offered]) - offered[0].score)
    writer = ModelWriter.suiting(pool.fitter, offered[0])
    stated = {key: value for key, value in knowledge.items() if value or key == "degree"}
    stated |= {} if horizon is None else {"horizon": float(horizon)}
    return Discovery(
        data=observations,
        average=Average(writer, offered, weights / weights.sum()),
        fitted=len(pool.best),
        search=discover,
        seed=seed,
        settings=json.loads(json.dumps(stated, default=_plain)),
        warnings=warn(*caveats(pool, offered[0])),
    )


def _reach(horizon: float | None, scaled: ScaledRuns) -> float:
    """The horizon on the scaled clock."""
    if horizon is None:
        return USUAL_HORIZON
    value = as_floats(horizon, "horizon")
    if value.ndim or not 0 <= (reach := (value - scaled.origin) / scaled.span) <= FARTHEST_HORIZON:
        latest = scaled.clock(FARTHEST_HORIZON)
        raise InputError(
            f"horizon must be a time from {scaled.origin:g} to {latest:g}, not {horizon}."
        )
    return max(float(reach), 1.0)


def _offered(pool: Pool) -> list[Submodel]:
    """The models that stay bounded, obey the user's knowledge and carry any weight, best first."""

    def admissible() -> list[Submodel]:
        prior = pool.fitter.plausibility
        found = [one for one in pool.leaders() if one.bounded]
        flows = (np.array([one.flows], dtype=np.int64) for one in found)
        return [
            one
            for one, own in zip(found, flows, strict=True)
            if prior(own, one.values[None])[0] > RULED_OUT / 2
        ]

    polished = pool.fitter.fit(admissible()[:POLISHED], 40, pool.workers, absolute=1e-4)
    pool.best |= {one.flows: one for one in polished if one.bounded and one.score > -np.inf}
    if not (found := admissible()):
        raise AnalysisError(
            "No model was found that fits the data, obeys what was required of it and stays "
            "bounded up to the horizon. Check the known part, signs and required terms, or set an "
            "earlier horizon."
        )
    return [one for one in found if one.score > found[0].score - WINDOW]


def _plain(value: Any) -> Any:
    """What JSON lacks, in a form that `discover` takes back."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if isinstance(value, Iterable) else str(value)
