"""Forecasts averaged over the candidate models, and over each one's parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hortega.core.arrays import Floats, Integers
from hortega.core.errors import InputError, require_known
from hortega.core.workers import Workers, checkpoint
from hortega.data.observations import Observations
from hortega.engine.solver import Solver
from hortega.learning.discovery.fitting import POOLING, Submodel, SubmodelBatch
from hortega.learning.discovery.scaling import flatness, flatten, unflatten
from hortega.learning.discovery.translation import ModelWriter
from hortega.model.functions import symbol
from hortega.prediction.sources import Paths, Request

MOVES = 24
SCORING_DRAWS = 1000
LEAST_DISTINCT, MOST_DISTINCT, MOST_VALUES = 200, 2000, 200_000


class Draws(NamedTuple):
    """Models with parameters: `points` of the batch's candidates `which`, and their run starts."""

    batch: SubmodelBatch
    which: Integers
    points: Floats
    starts: Floats
    sds: Floats


@dataclass(frozen=True)
class Average:
    """Candidates, best first, with weights that sum to 1."""

    writer: ModelWriter
    candidates: Sequence[Submodel]
    weights: Floats

    def sample_paths(self, request: Request) -> Paths:
        scaled = self.writer.fitter.dynamics.scaled
        if request.group is not None:
            raise InputError("To forecast one group, calibrate the discovered model and use that.")
        for name in request.variables or ():
            require_known(name, scaled.variables, "variable")
        run, rng = self._run(request.condition), np.random.default_rng(request.seed)
        draws = self._draw(request.draws, rng)
        curves = self._curves(draws, run, request.times, request.intervention, request.workers)
        if request.kind != "curve":
            segments, shapes = draws.batch.segments, draws.batch.shapes[draws.which, None]
            noise = rng.standard_normal(curves.shape)
            if request.kind == "new_study":
                noise += np.sqrt(segments.ratios[shapes]) * rng.standard_normal(
                    (*curves.shape[:2], 1)
                )
            knees, units = segments.knees[shapes], scaled.units[:, None, None]
            with np.errstate(over="ignore", invalid="ignore"):
                flat = flatten(curves / units, knees) + noise * draws.sds.T[..., None]
                floors = np.where(scaled.lowest >= 0, 0.0, -np.inf)[:, None, None]
                curves = np.maximum(unflatten(flat, knees) * units, floors)
        paths = dict(zip(scaled.variables, curves, strict=True))
        return {name: paths[name] for name in request.variables or scaled.variables}

    def log_predictive(self, data: Observations, seed: int) -> Floats:
        """The log density of each row, or the log probability of a censored one."""
        from scipy.special import log_ndtr

        scaled, table = self.writer.fitter.dynamics.scaled, data.table
        for name in data.variables:
            require_known(name, scaled.variables, "variable")
        draws = self._draw(SCORING_DRAWS, np.random.default_rng(seed))
        segments, shapes = draws.batch.segments, draws.batch.shapes[draws.which, None]
        knees, found = segments.knees[shapes], np.empty(len(table))
        for condition in data.conditions or (None,):
            own = (table["condition"] == condition).to_numpy() if condition else slice(None)
            rows = table[own]
            times, moment = np.unique(rows["time"].to_numpy(float), return_inverse=True)
            variable = np.array([scaled.variables.index(name) for name in rows["variable"]])
            units = scaled.units[variable]
            curves = self._curves(draws, self._run(condition), times)[variable, :, moment].T / units
            values = rows["value"].to_numpy(float) / units
            sds = draws.sds[:, variable] * np.sqrt(1 + segments.ratios[shapes])
            misses = np.nan_to_num((flatten(values, knees) - flatten(curves, knees)) / sds, nan=1e9)
            logs = np.log(flatness(values, knees) / (sds * units * np.sqrt(2 * np.pi)))
            side = data.runs.censoring[own]
            logs = np.where(side == 0, logs - misses**2 / 2, log_ndtr(-side * misses))
            found[own] = np.logaddexp.reduce(logs, axis=0) - np.log(len(logs))
        return found

    def _run(self, condition: str | None) -> int:
        runs = [run for run in self.writer.fitter.dynamics.scaled.conditions if run is not None]
        if condition is not None:
            require_known(condition, runs, "condition")
            return runs.index(condition)
        if len(runs) > 1:
            raise InputError(f"Each condition has its own start. Name one, such as '{runs[0]}'.")
        return 0

    def _draw(self, wanted: int, rng: np.random.Generator) -> Draws:
        """Draws in a random order. They repeat if many are wanted from much data."""
        fitter = self.writer.fitter
        segments = fitter.segments
        count = min(wanted, max(LEAST_DISTINCT, MOST_VALUES // len(segments.weight)), MOST_DISTINCT)
        edges = np.cumsum(self.weights)
        picks = np.searchsorted(edges / edges[-1], (np.arange(count) + rng.random()) / count)
        drawn, which = np.unique(picks, return_inverse=True)
        batch = SubmodelBatch(fitter, [self.candidates[index] for index in drawn])
        with np.errstate(all="ignore"):
            points = _posterior_draws(batch, which, rng)
        _, constants, starts = batch.split(points)
        starts = self.writer.starts(batch.coefficients(points, which), constants, starts)
        residuals, _ = segments.residuals(batch.predict(points, which), batch.shapes[which])
        precisions = batch.noise(residuals, which)[1]
        freedom = (segments.counts + POOLING) / 2
        sds = (precisions * rng.gamma(freedom, 1 / freedom, precisions.shape)) ** -0.5
        # The prior gives no weight to a draw that blows up, any more than to a model that does.
        sound = batch.outlook(points, which)[0] & np.isfinite(starts).all(axis=(1, 2))
        kept = np.resize(rng.permutation(np.flatnonzero(sound | ~sound.any())), wanted)
        return Draws(batch, which[kept], points[kept], starts[kept], sds[kept])

    def _curves(
        self,
        draws: Draws,
        run: int,
        times: Floats,
        intervention: str | None = None,
        workers: Workers = 1,
    ) -> Floats:
        """(variable, draw, time), from one model that holds the flows of every draw."""
        dynamics, best = self.writer.fitter.dynamics, self.candidates[0]
        space = dynamics.space
        # The best model's flows come first, so an intervention can name its parameters.
        others = sorted(set(draws.batch.flows.ravel().tolist()) - {*best.flows, len(space)})
        flows = [*best.flows, *others]
        union = replace(best, flows=tuple(flows), values=np.r_[best.values, np.zeros(len(others))])
        usual = self.writer.model(union, "average").under(dynamics.scaled.conditions[run])
        model = usual.with_lines(intervention) if intervention else usual

        values, constants, _ = draws.batch.split(draws.points)
        every = np.zeros((len(values), len(space) + 1))
        np.put_along_axis(every, draws.batch.flows[draws.which], values, axis=1)
        rates = every[:, flows] * dynamics.sizes[flows] * np.where(union.values > 0, 1, -1)
        thetas, firsts, _ = self.writer.names(len(flows))
        columns = np.hstack([rates, space.constant_values(constants), draws.starts[:, run]])
        parameters = {
            name: column
            for name, column in zip([*thetas, *space.constants, *firsts], columns.T, strict=True)
            if name in usual.parameters and model.parameters.get(name) == usual.parameters[name]
        }
        solver = Solver(model, list(map(symbol, space.library.variables)), max_steps=100_000)
        curves = solver.solve(times, parameters, workers=workers).values
        return np.broadcast_to(curves, (len(curves), len(values), len(times))).copy()


def _posterior_draws(batch: SubmodelBatch, which: Integers, rng: np.random.Generator) -> Floats:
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
