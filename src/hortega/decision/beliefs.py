"""What a fit expects of measurements that have not been made, as a normal distribution.

Each candidate measurement is put on an axis on which its noise is even. There its mean over the
animals of one time is taken as normal, with a part that all animals share and a part that averages
out. Information is then a ratio of determinants: exact for a linear model, and free of the
simulation noise that would blur a flat optimum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hortega.core.arrays import Booleans, Floats, Integers
from hortega.core.errors import SimulationError
from hortega.inference.fit import Fit
from hortega.prediction.forecasting import draw_paths
from hortega.prediction.posterior import Posterior
from hortega.prediction.sources import KINDS, Forecaster, Request
from hortega.prediction.summaries import quantiles

CLIPPED = 0.002  # of the draws at either end, so that a few wild ones do not set a variance
SOLVER_ERROR = 1e-6


@dataclass(frozen=True)
class Belief:
    """Candidates are (time, variable), flattened.

    Attributes:
        mean: The expected measurement.
        shared: The covariance of what all animals share.
        own: The covariance of what each has of its own. It links only candidates of one time.
    """

    mean: Floats
    shared: Floats
    own: Floats

    def covariance(self, chosen: Integers, counts: Floats) -> Floats:
        """For plans (plan, candidate): the covariance of each mean times the root of its count."""
        cells, root = (chosen[:, :, None], chosen[:, None, :]), np.sqrt(counts)
        made = counts[:, :, None] * counts[:, None, :] > 0
        own = np.where(made, self.own[cells], np.eye(chosen.shape[1]))
        return np.asarray(self.shared[cells] * root[:, :, None] * root[:, None, :] + own)


@dataclass(frozen=True)
class Learning:
    """The information about a target: how much narrower the belief would be if it were known."""

    before: Belief
    after: Belief

    def __call__(self, chosen: Integers, counts: Floats) -> Floats:
        wide, narrow = (_log_size(b.covariance(chosen, counts)) for b in (self.before, self.after))
        return np.maximum((wide - narrow) / 2, 0.0)


@dataclass(frozen=True)
class Telling:
    """A lower bound on the information about which rival is true (Kolchinsky and Tracey 2017)."""

    rivals: Sequence[Belief]

    def __call__(self, chosen: Integers, counts: Floats) -> Floats:
        covariances = [belief.covariance(chosen, counts) for belief in self.rivals]
        means = [belief.mean[chosen] * np.sqrt(counts) for belief in self.rivals]
        sizes = [_log_size(covariance) for covariance in covariances]
        overlaps = np.zeros((len(means), len(chosen)))
        for i, j in zip(*np.triu_indices(len(means), 1), strict=True):
            middle, gap = (covariances[i] + covariances[j]) / 2, means[i] - means[j]
            apart = (gap * np.linalg.solve(middle, gap[..., None])[..., 0]).sum(axis=1) / 8
            overlaps[[i, j]] += np.exp(-apart - _log_size(middle) / 2 + (sizes[i] + sizes[j]) / 4)
        # What is still unknown, with its sign changed: this keeps its digits close to certainty.
        return np.asarray(-np.log1p(overlaps).mean(axis=0))


def learning(fit: Fit, request: Request, target: Floats | None) -> tuple[Learning, int]:
    """How measurements would inform a target (sample, quantity), or all the parameters.

    Also returns how many draws could not be solved.
    """
    known, effects, count = (
        Posterior(fit).model_draws(request),
        fit.model.random_effects,
        request.draws,
    )
    fresh = known.in_new_groups(count, np.random.default_rng(request.seed))
    # All new animals are in one new study, and each is new under any other label.
    by_study = {effect.parameter for effect in effects if effect.label == "study"}
    shared = {name: x for name, x in fresh.parameters.items() if name in by_study}
    settings = [known, replace(known, parameters={**known.parameters, **shared}), fresh]
    asked = replace(request, kind="observation")
    solved = [draws.solve(asked) for draws in (settings if effects else settings[:1])]
    wanted, shape, curves, widths = solved[0], (count, len(request.times)), [], []
    for name in wanted:
        family, found = known.family(name), np.array([part[name]["prediction"] for part in solved])
        if family.support != "real":
            found = np.maximum(found, 1e-12 * np.nanmedian(np.abs(found).max(axis=2)) + 1e-300)
        with np.errstate(all="ignore"):
            given = known.like_rows(name, {**solved[-1][name], "prediction": found[-1]})
            widths.append(np.broadcast_to(family.width(given), shape))
        curves.append(found)
    stack = np.stack(curves, axis=-1).reshape(len(solved), count, -1)
    width = np.stack(widths, axis=-1).reshape(count, -1)
    usable = _usable(*stack, width, *(() if target is None else (target,)))
    stack, width = stack[:, usable], width[usable]
    width = np.maximum(width, SOLVER_ERROR * np.abs(stack[-1]).max(axis=0) + 1e-300)

    level = np.where(stack.min(axis=(0, 1)) > 0, np.median(stack[-1], axis=0), np.nan)
    logs = np.nan_to_num(np.log(stack[-1] / level))
    growth = _slope(logs, np.log(width)).clip(0, 1)
    noise = np.exp(np.mean(np.log(width) - growth * logs, axis=0))
    typical, *varied = _on_axis(stack, level, 1 - growth) / noise
    signal, own = _covariance(typical), np.eye(len(noise))
    nuisance = np.zeros_like(signal)
    if varied:
        nuisance = _covariance(varied[0] - typical)
        one_time = np.kron(np.eye(shape[1]), np.ones((len(wanted), len(wanted))))
        own = own + _covariance(varied[1] - varied[0]) * one_time
    left = np.zeros_like(signal) if target is None else _unexplained(typical, target[usable])
    before = Belief(np.zeros(len(noise)), signal + nuisance, own)
    return Learning(before, replace(before, shared=left + nuisance)), int(np.sum(~usable))


def telling(sources: Sequence[Forecaster], request: Request) -> tuple[Telling, int]:
    """How measurements would tell rival forecasters apart, and how many draws failed."""
    found = [_paths(source, request, None) for source in sources]
    stacks = _on_shared_axes([stack for stack, _ in found])
    beliefs = []
    for curve, measured, new in stacks:
        shared = _covariance(curve) + _covariance(new - measured)
        beliefs.append(Belief(_clipped(new).mean(axis=0), shared, _noise(curve, measured)))
    return Telling(beliefs), sum(request.draws - stack.shape[1] for stack in stacks)


def narrowing(source: Forecaster, request: Request, target: Floats | None) -> tuple[Learning, int]:
    """As `learning`, for a source of which only the paths are known."""
    stack, target = _paths(source, request, target)
    curve, measured, new = _on_shared_axes([stack])[0]
    nuisance = _covariance(new - measured)
    before = Belief(curve.mean(axis=0), _covariance(curve) + nuisance, _noise(curve, measured))
    left = 0.0 if target is None else _unexplained(curve, target)
    return Learning(before, replace(before, shared=left + nuisance)), request.draws - len(curve)


def _paths(
    source: Forecaster, request: Request, target: Floats | None
) -> tuple[Floats, Floats | None]:
    """Paired paths (kind, sample, time, variable) and the target, for the draws that are whole."""
    paths = [draw_paths(source, replace(request, kind=kind)) for kind in KINDS]
    stack = np.array([np.stack(list(part.values()), axis=-1) for part in paths])
    flat = stack.reshape(len(KINDS), request.draws, -1)
    usable = _usable(*flat, *(() if target is None else (target,)))
    return stack[:, usable], None if target is None else target[usable]


def _on_shared_axes(stacks: list[Floats]) -> list[Floats]:
    """Each stack as (kind, sample, candidate), on one axis for each variable, fitted to all."""
    count = stacks[0].shape[-1]
    curve, measured, _ = np.concatenate(stacks, axis=1).reshape(len(KINDS), -1, count)
    level, power = np.full((2, count), np.nan)
    for index, (x, y) in enumerate(zip(curve.T, measured.T, strict=True)):
        if y.min() >= 0 and (rows := (x > 0) & (x != y)).any():
            slope = _slope(np.log(x[rows, None]), np.log(np.abs(y - x)[rows, None]))[0]
            level[index], power[index] = np.median(x[rows]), np.clip(1 - slope, 0.1, 1)
    return [_on_axis(stack, level, power).reshape(*stack.shape[:2], -1) for stack in stacks]


def _noise(curve: Floats, measured: Floats) -> Floats:
    least = (SOLVER_ERROR * np.abs(curve).max()) ** 2 + 1e-300
    return np.diag(np.maximum(_clipped(measured - curve).var(axis=0), least))


def _usable(*arrays: Floats) -> Booleans:
    usable = np.all([np.isfinite(values).all(axis=1) for values in arrays], axis=0)
    if usable.mean() < 0.5:
        raise SimulationError(
            f"The model cannot be solved at these times for {np.sum(~usable):,} of "
            f"{len(usable):,} draws. Offer earlier times."
        )
    return np.asarray(usable)


def _slope(x: Floats, y: Floats) -> Floats:
    x = x - x.mean(axis=0)
    return np.asarray((x * (y - y.mean(axis=0))).sum(axis=0) / ((x * x).sum(axis=0) + 1e-300))


def _on_axis(values: Floats, level: Floats, power: Floats) -> Floats:
    """The Box-Cox transform with a slope of one at `level`, or none where that is NaN."""
    power = np.maximum(power, 1e-6)
    with np.errstate(all="ignore"):
        bent = level * np.expm1(power * np.log(np.maximum(values / level, 0.0))) / power
    return np.where(np.isnan(level), values, bent)


def _clipped(draws: Floats) -> Floats:
    return np.asarray(draws.clip(*quantiles(draws, [CLIPPED, 1 - CLIPPED])))


def _centred(draws: Floats) -> Floats:
    clipped = _clipped(draws)
    return np.asarray((clipped - clipped.mean(axis=0)) / np.sqrt(len(draws)))


def _covariance(draws: Floats) -> Floats:
    centred = _centred(draws)
    return centred.T @ centred


def _unexplained(draws: Floats, target: Floats) -> Floats:
    """The covariance that would be left if the target were known, by a cubic regression on it."""
    varying = target[:, np.ptp(target, axis=0) > 10 * SOLVER_ERROR * np.abs(target).max(axis=0)]
    x = _centred(varying)
    x = x / x.std(axis=0)
    if x.shape[1]:
        # Many times of one curve are a few quantities, and more terms would only fit noise.
        x, strengths, _ = np.linalg.svd(x, full_matrices=False)
        x = x[:, strengths > 1e-3 * strengths[0]][:, :20] * np.sqrt(len(x))
    terms, centred = np.column_stack([np.ones(len(x)), x, x**2, x**3]), _centred(draws)
    left = centred - terms @ np.linalg.lstsq(terms, centred)[0]
    return np.asarray(left.T @ left)


def _log_size(covariances: Floats) -> Floats:
    return np.asarray(np.linalg.slogdet(covariances)[1])
