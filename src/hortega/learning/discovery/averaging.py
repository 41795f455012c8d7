"""Forecasts averaged over the candidate models, and over each one's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from sympy import Expr, S

from hortega.core.arrays import Floats, Integers
from hortega.core.errors import InputError, require_known
from hortega.core.names import unused_name
from hortega.core.workers import checkpoint
from hortega.learning.discovery.fitting import POOLING, Submodel, SubmodelBatch
from hortega.learning.discovery.translation import ModelWriter
from hortega.model import algebra as a
from hortega.model.functions import symbol
from hortega.model.model import Model, RandomEffect
from hortega.model.noise import Noise
from hortega.prediction.draws import ModelDraws
from hortega.prediction.sources import Request, stream

MOVES = 24
MOST_STEPS = 100_000
LEAST_DISTINCT, MOST_DISTINCT, MOST_VALUES = 200, 2000, 200_000


@dataclass(frozen=True, eq=False)
class Average:
    """Candidates, best first, with weights that sum to 1."""

    writer: ModelWriter
    candidates: Sequence[Submodel]
    weights: Floats

    def model_draws(self, request: Request) -> ModelDraws:
        """One model that holds the flows of every draw, from the start of the request's run."""
        if request.group is not None:
            raise InputError("To forecast one group, calibrate the discovered model and use that.")
        run = self._run(request.condition)
        draws, starts = _draw(self, request.draws, request.seed)
        parameters = {**draws.parameters, **{name: x[:, run] for name, x in starts.items()}}
        return replace(draws, parameters=parameters, condition=request.condition)

    def _run(self, condition: str | None) -> int:
        runs = [run for run in self.writer.fitter.dynamics.scaled.conditions if run is not None]
        if condition is not None:
            require_known(condition, runs, "condition")
            return runs.index(condition)
        if len(runs) > 1:
            raise InputError(f"Each condition has its own start. Name one, such as '{runs[0]}'.")
        return 0


# Drawing costs far more than solving, and figures, peaks and scores ask for the same draws often.
@lru_cache(maxsize=2)
def _draw(average: Average, wanted: int, seed: int) -> tuple[ModelDraws, dict[str, Floats]]:
    """Draws in a random order, and their starts (draw, run). They repeat if many are wanted."""
    writer, best, rng = average.writer, average.candidates[0], stream(seed, "parameters")
    dynamics, segments = writer.fitter.dynamics, writer.fitter.segments
    count = min(wanted, max(LEAST_DISTINCT, MOST_VALUES // len(segments.weight)), MOST_DISTINCT)
    edges = np.cumsum(average.weights)
    picks = np.searchsorted(edges / edges[-1], (np.arange(count) + rng.random()) / count)
    drawn, which = np.unique(picks, return_inverse=True)
    batch = SubmodelBatch.of(writer.fitter, [average.candidates[index] for index in drawn])
    with np.errstate(all="ignore"):
        points = _posterior_draws(batch, which, rng)
    values, constants, starts = batch.split(points)
    starts = writer.starts(batch.coefficients(points, which), constants, starts)

    # The best model's flows come first, so an intervention can name its parameters.
    space = dynamics.space
    others = sorted(set(batch.flows.ravel().tolist()) - {*best.flows, len(space)})
    flows = [*best.flows, *others]
    union = replace(best, flows=tuple(flows), values=np.r_[best.values, np.zeros(len(others))])
    every = np.zeros((count, len(space) + 1))
    np.put_along_axis(every, batch.flows[which], values, axis=1)
    rates = every[:, flows] * dynamics.sizes[flows] * np.where(union.values > 0, 1, -1)
    thetas, firsts, _ = writer.names(len(flows))
    columns = np.hstack([rates, space.constant_values(constants)])
    model, parameters = _with_noise(writer.model(union, "average"), batch, which, points, rng)
    parameters |= dict(zip([*thetas, *space.constants], columns.T, strict=True))

    # The prior gives no weight to a draw that blows up, any more than to a model that does.
    sound = batch.outlook(points, which)[0] & np.isfinite(starts).all(axis=(1, 2))
    kept = np.resize(rng.permutation(np.flatnonzero(sound | ~sound.any())), wanted)
    draws = ModelDraws(
        model=model,
        parameters={name: x[kept] for name, x in parameters.items() if name in model.parameters},
        accuracy={"max_steps": MOST_STEPS},
    )
    return draws, dict(zip(firsts, starts[kept].transpose(2, 0, 1), strict=True))


def _with_noise(
    model: Model, batch: SubmodelBatch, which: Integers, points: Floats, rng: np.random.Generator
) -> tuple[Model, dict[str, Floats]]:
    """The model with the search's noise and study offsets as ordinary lines, and their draws."""
    segments, shapes = batch.segments, batch.shapes[which]
    residuals, _ = segments.residuals(batch.predict(points, which), shapes)
    precisions, freedom = batch.noise(residuals, which)[1], (segments.counts + POOLING) / 2
    knees, ratios = segments.knees[shapes], segments.ratios[shapes]
    sds = (precisions * rng.gamma(freedom, 1 / freedom, precisions.shape)) ** -0.5
    sds /= np.hypot(1, knees)[:, None]  # onto the axis asinh(value/knee)
    space, scaled = batch.fitter.dynamics.space, batch.fitter.dynamics.scaled
    taken = {*model.states, *model.parameters, *space.constants}
    draws: dict[str, Floats] = {}
    observations, effects = {}, []
    for name, unit, sd in zip(model.states, scaled.units, sds.T, strict=True):
        sigma, knee, factor = (
            unused_name(f"{x}_{name}", taken) for x in ("sigma", "knee", "factor")
        )
        draws |= {sigma: sd * knees * unit, knee: knees * unit}
        centre = symbol(name)
        if ratios.any():
            effects.append(effect := RandomEffect(factor, "study"))
            draws[effect.spread] = sd * np.sqrt(ratios)
            centre = _offset(centre, symbol(knee), symbol(factor))
        observations[name] = Noise("arcsinh", centre, symbol(sigma), {"knee": symbol(knee)})
    nominal = dict.fromkeys([*draws, *(effect.parameter for effect in effects)], 1.0)
    model = replace(model, observations=observations, random_effects=tuple(effects))
    return replace(model, parameters={**model.parameters, **nominal}), draws


def _offset(x: Expr, knee: Expr, factor: Expr) -> Expr:
    """knee*sinh(asinh(x/knee) + log(factor)), in a form that takes only a square root."""
    size = a.power(a.total(a.product(x, x), a.product(knee, knee)), S.Half)
    inverse = a.quotient(S.One, factor)
    along, across = a.total(factor, inverse), a.difference(factor, inverse)
    return a.product(S.Half, a.total(a.product(x, along), a.product(size, across)))


def _posterior_draws(batch: SubmodelBatch, which: Integers, rng: np.random.Generator) -> Floats:
    """A point for each of the ascending `which`: Laplace's normal, mended by Metropolis moves."""
    everyone = np.arange(len(batch.points))
    curvatures = batch.precision(np.nan_to_num(batch.linearise(batch.points, everyone)[1]))
    scales, axes = np.linalg.eigh(batch.arrow.dense(curvatures))
    roots = axes / np.sqrt(np.maximum(scales, 1e-3))[:, None] * batch.free[..., None]
    modes, sizes = batch.points[which], batch.free.sum(axis=1)[which]

    def steps() -> Floats:
        normals = np.split(rng.standard_normal(modes.shape), np.cumsum(np.bincount(which))[:-1])
        return np.vstack([normal @ root.T for normal, root in zip(normals, roots, strict=True)])

    def cost(points: Floats) -> Floats:
        found = batch.cost(points, which)
        return np.where(np.isfinite(found) & (points >= batch.lower).all(axis=1), found, np.inf)

    # Along a curved ridge the normal overshoots, so a draw far too unlikely is pulled in.
    worst = batch.cost(batch.points, everyone)[which] + sizes / 2 + 3 * np.sqrt(sizes) + 3
    points, costs, offsets = modes.copy(), np.full(len(which), np.inf), steps()
    for share in (1.0, 0.7, 0.4, 0.15, 0.0):
        trials = modes + share * offsets
        trials = np.where(trials < batch.lower, -trials, trials)
        taken = (costs == np.inf) & ((found := cost(trials)) < worst)
        points[taken], costs[taken] = trials[taken], found[taken]
    for move in range(MOVES):
        checkpoint()
        trials = points + (2.4, 1.0, 0.4)[move % 3] / np.sqrt(sizes)[:, None] * steps()
        taken = (found := cost(trials)) < costs + rng.exponential(size=len(which))
        points[taken], costs[taken] = trials[taken], found[taken]
    return points
