"""Forecasts averaged over the candidate models, and over each one's parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.core.errors import InputError, require_known
from hortega.core.workers import checkpoint
from hortega.discovery.fitting import Batch, Candidate
from hortega.discovery.record import flatten, unflatten
from hortega.discovery.translation import Translator
from hortega.engine.solver import Solver
from hortega.prediction.sources import Paths, Request

MOVES = 24
LEAST_DISTINCT, MOST_DISTINCT, MOST_VALUES = 200, 2000, 200_000


@dataclass(frozen=True)
class Average:
    """Candidates, best first, with weights that sum to 1."""

    translator: Translator
    candidates: Sequence[Candidate]
    weights: Floats

    def sample_paths(self, request: Request) -> Paths:
        fitter = self.translator.fitter
        dynamics, record = fitter.dynamics, fitter.dynamics.record
        run = self._run(request)
        rng = np.random.default_rng(request.seed)
        affordable = np.clip(
            MOST_VALUES // len(fitter.pieces.weight), LEAST_DISTINCT, MOST_DISTINCT
        )
        count = min(request.draws, int(affordable))
        edges = np.cumsum(self.weights)
        picks = np.searchsorted(edges / edges[-1], (np.arange(count) + rng.random()) / count)
        drawn, which = np.unique(picks, return_inverse=True)
        batch = Batch(fitter, [self.candidates[index] for index in drawn])
        with np.errstate(all="ignore"):
            points = _posterior_draws(batch, which, rng)
        values, constants, starts = batch.split(points)
        starts = self.translator.starts(batch.coefficients(points, which), constants, starts)
        # The prior gives no weight to a draw that blows up, any more than to a model that does.
        sound = batch.outlook(points, which)[0] & np.isfinite(starts).all(axis=(1, 2))
        kept = np.resize(
            rng.permutation(np.flatnonzero(sound) if sound.any() else count), request.draws
        )

        # One model holds every flow drawn. The best model's come first, and keep their names.
        best = self.candidates[0]
        others = sorted(set(batch.flows.ravel().tolist()) - {*best.flows, len(dynamics.space)})
        flows = [*best.flows, *others]
        union = replace(best, flows=tuple(flows), values=np.r_[best.values, np.zeros(len(others))])
        model = self.translator.model(union, "average").under(record.runs[run])
        if request.intervention:
            model = model.with_lines(request.intervention)
        spread_out = np.zeros((count, len(dynamics.space) + 1))
        np.put_along_axis(spread_out, batch.flows[which], values, axis=1)
        rates = spread_out[:, flows] * dynamics.sizes[flows] * np.where(union.values > 0, 1, -1)
        thetas, firsts, _ = self.translator.names(len(flows))
        columns = np.hstack([rates, dynamics.space.constant_values(constants), starts[:, run]])
        named = zip([*thetas, *dynamics.space.constants, *firsts], columns[kept].T, strict=True)
        unchanged = self.translator.model(union, "average").under(record.runs[run]).parameters
        parameters = {
            k: x for k, x in named if k in unchanged and model.parameters.get(k) == unchanged[k]
        }
        if request.times[0] < model.start_time:
            raise InputError(
                f"The equations start at time {model.start_time:g}, so a forecast cannot begin earlier."
            )
        curves = (
            Solver(model, max_steps=100_000)
            .solve(request.times, parameters, workers=request.workers)
            .values
        )
        curves = curves[: len(record.variables)]
        if request.kind != "curve":
            curves = self._measure(curves, batch, points[kept], which[kept], request.kind, rng)
        paths = dict(zip(record.variables, curves, strict=True))
        return {name: paths[name] for name in request.variables or record.variables}

    def _run(self, request: Request) -> int:
        record = self.translator.fitter.dynamics.record
        if request.group is not None:
            raise InputError(
                "To forecast one group, calibrate the discovered model and use that fit."
            )
        for name in request.variables or ():
            require_known(name, record.variables, "variable")
        runs = [run for run in record.runs if run is not None]
        if request.condition is not None:
            require_known(request.condition, runs, "condition")
            return runs.index(request.condition)
        if len(runs) > 1:
            raise InputError(
                f"Each condition has its own start. Name one, such as condition='{runs[0]}'."
            )
        return 0

    def _measure(
        self,
        curves: Floats,
        batch: Batch,
        points: Floats,
        which: Integers,
        kind: str,
        rng: np.random.Generator,
    ) -> Floats:
        """Curves (variable, draw, time) with each draw's own noise, and a new study's offset."""
        pieces, record, shapes = batch.pieces, batch.pieces.record, batch.shapes[which]
        _, first, repeats = np.unique(points, axis=0, return_index=True, return_inverse=True)
        residuals, _ = pieces.residuals(batch.predict(points[first], which[first]), shapes[first])
        precisions = batch.noise(residuals, which[first])[1][repeats]
        precisions *= rng.gamma(pieces.counts / 2, 2 / pieces.counts, precisions.shape)
        noise = rng.standard_normal(curves.shape)
        if kind == "new_study":
            noise += np.sqrt(pieces.ratios[shapes, None]) * rng.standard_normal(
                (*curves.shape[:2], 1)
            )
        knees, units = pieces.knees[shapes, None], record.units[:, None, None]
        with np.errstate(over="ignore", invalid="ignore"):
            flat = flatten(curves / units, knees) + noise / np.sqrt(precisions.T[..., None])
            measured = unflatten(flat, knees) * units
        floors = np.where(record.lowest >= 0, 0.0, -np.inf)
        return np.asarray(np.maximum(measured, floors[:, None, None]))


def _posterior_draws(batch: Batch, which: Integers, rng: np.random.Generator) -> Floats:
    """A point for each entry of `which`: Laplace's normal, mended by Metropolis moves."""
    everyone = np.arange(len(batch.points))
    curvatures = batch.precision(np.nan_to_num(batch.linearise(batch.points, everyone)[1]))
    scales, axes = np.linalg.eigh(curvatures)
    roots = axes / np.sqrt(np.maximum(scales, 1e-3))[:, None] * batch.free[..., None]
    modes, sizes = batch.points[which], batch.free.sum(axis=1)[which]

    def steps() -> Floats:
        normal = rng.standard_normal(modes.shape)
        return np.vstack([normal[which == index] @ root.T for index, root in enumerate(roots)])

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
