"""Coordinates in which a hierarchical posterior is nearly a product.

Each leaf's likelihood is approximated by a Gaussian, whose centre follows the shared parameters
and whose width follows the noise. With the priors that makes a Gaussian tree, and a group's
coordinates are its standardised residuals from its conditional distribution there. They are the
centred parametrisation where its data are strong and the non-centred one where they are weak
(Papaspiliopoulos et al. 2007). The change of variables is exact: a poor approximation only slows
the chains.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np

from hortega.core.arrays import Floats
from hortega.engine.elementwise import apply, pull_back
from hortega.sampling import gaussians
from hortega.sampling.density import Hierarchy, Level
from hortega.sampling.mixture import StudentMixture
from hortega.sampling.plain.target import Target
from hortega.sampling.state import State, Tally

_NOTHING = np.zeros((0, 1, 1))
MOST_SLOPES = 2**19  # held at once, by chain, coordinate and direction

Inputs = list[Floats]
"""What the functions in `gaussians` take for one level, each as (row, group, chain)."""


class Residuals:
    """A posterior whose points hold the free shared coordinates, and then the groups' residuals.

    The `values` of its states are the hierarchy's coordinates, and it has a term for each leaf.

    Attributes:
        outer: The shared coordinates, and those of crossed labels, which are non-centred.
    """

    def __init__(self, density: Hierarchy) -> None:
        self.density, self.shared = density, density.shared
        crossed = (level.columns.ravel() for level in density.crossed)
        self.outer = np.concatenate([np.arange(self.shared), *crossed])
        self._region: tuple[StudentMixture, int] | None = None
        self._logged = np.flatnonzero(density.logged)
        size, leaves = density.nested[0].shape.size, density.leaves
        self._sites = np.zeros((size * (size + 3) // 2, leaves, 1))
        self._origin = np.zeros((len(self.outer), 1))
        self._coupling = np.zeros(((size + 1) * leaves, len(self.outer)))

    def within(self, regions: StudentMixture, own: int) -> Residuals:
        """The part in which one component of a mixture, over the locations, is the densest."""
        part = copy(self)
        part._region = regions, own
        return part

    def evaluate(self, points: Floats, tally: Tally) -> State:
        prior = self._prior(points)
        fits, failed = self.density.by_group(prior.values)
        values = self.density.natural(prior.values) if failed.any() else prior.values
        tally.count(self.density, values, failed & (prior.base > -np.inf))
        return _with_fits(prior, fits)

    def state_at(self, coordinates: Floats, tally: Tally) -> State:
        return self.evaluate(self.points_at(coordinates), tally)

    def restated(self, state: State, coordinates: Floats) -> State:
        """The state at other coordinates, which have the same likelihood."""
        fits = state.terms - self._prior(state.points).terms
        return _with_fits(self._prior(self.points_at(coordinates)), fits)

    def _prior(self, points: Floats) -> State:
        values, base = self.density.shared_values(points[: self.shared])
        coordinates, _, priors = self._unpack(values, points)
        crossed = len(self.density.crossed)
        terms = priors[-1]
        for level, prior in zip(self.density.nested[:-1], priors[crossed:], strict=False):
            # Any one of a group's leaves can carry its prior.
            terms[level.leaves.firsts] += prior
        base += sum(prior.sum(axis=0) for prior in priors[:crossed])
        if self._region:
            regions, own = self._region
            base[regions.densest(points[self.density.locations]) != own] = -np.inf
        return State(points, coordinates, base, terms)

    def points_at(self, coordinates: Floats) -> Floats:
        """The points that have these coordinates."""
        points = np.empty(coordinates.shape)
        points[: self.shared] = self.density.shared_points(coordinates[: self.shared])
        values = self.density.shared_values(points[: self.shared])[0]
        for level in self.density.crossed:
            inputs = *_unfelt(level, values), coordinates[level.columns]
            points[level.columns] = apply(gaussians.residuals, level.shape, *inputs)[0]
        totals = None
        for level, own in zip(self.density.nested, self._upward(values, coordinates), strict=True):
            parent = np.zeros((level.shape.size, 1, 1)) if totals is None else totals
            inputs = *own, parent, coordinates[level.columns]
            points[level.columns], totals = apply(gaussians.residuals, level.shape, *inputs)
            totals = _handed_down(level, totals)
        return points

    def gradient(self, points: Floats, tally: Tally) -> Floats:
        """The gradient of the log density, by going back through each step of `evaluate`."""
        density, shared, chains = self.density, self.shared, points.shape[1]
        values, stretch, prior = density.shared_slopes(points[:shared])
        coordinates, inputs, _ = self._unpack(values, points)
        slopes = density.slopes(coordinates)
        tally.count_slopes(density, chains)
        gradient, in_values = np.empty(points.shape), np.zeros(values.shape)

        def back(level: Level, own: Inputs, in_totals: Floats) -> list[Floats]:
            weights = slopes[level.columns], in_totals, np.ones((1, 1, 1))
            found = pull_back(gaussians.deviations, level.shape, own, weights)
            gradient[level.columns] = found[4]
            np.add.at(in_values, level.scatter, found[2][:, 0])
            return found

        nested = list(zip(density.nested, inputs[len(density.crossed) :], strict=True))
        in_messages: list[Floats] = []
        in_totals = np.zeros((density.nested[0].shape.size, 1, 1))
        for level, own in reversed(nested):
            if level.children:
                in_totals = level.children.sums(in_totals, axis=1)
            _, in_message, _, in_totals, _ = back(level, own, in_totals)
            in_messages.insert(0, in_message)
        for index, (level, own) in enumerate(nested[1:]):
            weights = _handed_down(nested[index][0], in_messages[index])
            _, more, in_scatter = pull_back(gaussians.message, level.shape, own[:3], [weights])
            in_messages[index + 1] += more
            np.add.at(in_values, level.scatter, in_scatter[:, 0])
        in_features = self._coupling.T @ in_messages[-1].reshape(-1, chains)
        in_features[self._logged] /= values[self._logged]
        slopes[self.outer] += in_features
        for level, own in zip(density.crossed, inputs, strict=False):
            back(level, own, np.zeros((level.shape.size, 1, 1)))
        gradient[:shared] = prior + stretch * (slopes[:shared] + in_values[:shared])
        return gradient

    def linearised(self, coordinates: Floats, tally: Tally) -> Residuals:
        """With each leaf's Gauss-Newton approximation, averaged over a population."""
        density, chains = self.density, coordinates.shape[1]
        parts = np.array_split(
            coordinates, min(chains, 1 + coordinates.size * len(self.outer) // MOST_SLOPES), axis=1
        )
        found = zip(*map(density.group_information, parts), strict=True)
        gradient, information, stretch = (np.concatenate(part, axis=-1) for part in found)
        tally.count_slopes(density, chains)
        size, features = len(gradient), self._features(coordinates, coordinates)
        per_feature = np.ones(features.shape)
        per_feature[self._logged] = coordinates[self._logged]
        information[:, :, size:] *= per_feature
        fitted = copy(self)
        fitted._origin = features.mean(axis=1, keepdims=True)
        sharpening = -2 * (stretch[:, size:] * per_feature).mean(axis=2)
        sharpness = np.exp(sharpening @ (features - fitted._origin))
        information = (information / sharpness[:, None]).mean(axis=3)
        totals = np.zeros(gradient.shape[:2])
        for level in density.nested:
            totals[[*level.shape.axes]] += coordinates[level.columns].mean(2)[:, level.leaves.codes]
        precision = information[..., :size].swapaxes(1, 2)
        pull = (gradient / sharpness).mean(axis=2) + (precision * totals).sum(axis=1)
        fitted._sites = np.concatenate([precision[np.tril_indices(size)], pull])[..., None]
        fitted._coupling = np.concatenate([*-information[..., size:], sharpening])
        return fitted

    def _features(self, values: Floats, coordinates: Floats) -> Floats:
        """What the leaves' approximations are linear in."""
        features = coordinates[self.outer]
        features[: self.shared] = values[: self.shared]
        features[self._logged] = np.log(values[self._logged])
        return np.asarray(features)

    def _upward(self, values: Floats, coordinates: Floats) -> list[Inputs]:
        """Each nested level's message from below, and its scatter."""
        moving = self._coupling @ (self._features(values, coordinates) - self._origin)
        message = [self._sites, moving.reshape(-1, self._sites.shape[1], moving.shape[1])]
        nested, inputs = self.density.nested, list[Inputs]()
        for index in reversed(range(len(nested))):
            inputs.insert(0, [*message, values[nested[index].scatter, None]])
            if index and (children := nested[index - 1].children):
                told = apply(gaussians.message, nested[index].shape, *inputs[0])[0]
                message = [_NOTHING, children.sums(told, axis=1)]
        return inputs

    def _unpack(self, values: Floats, points: Floats) -> tuple[Floats, list[Inputs], list[Floats]]:
        """The coordinates, and each level's inputs and log priors: the crossed levels first."""
        coordinates, inputs, priors = np.empty(points.shape), [], []
        coordinates[: self.shared] = values[: self.shared]

        def place(level: Level, *given: Floats) -> Floats:
            inputs.append(own := [*given, points[level.columns]])
            coordinates[level.columns], totals, prior = apply(
                gaussians.deviations, level.shape, *own
            )
            priors.append(prior[0])
            return totals

        for level in self.density.crossed:
            place(level, *_unfelt(level, values))
        totals = np.zeros((self.density.nested[0].shape.size, 1, 1))
        for level, own in zip(self.density.nested, self._upward(values, coordinates), strict=True):
            totals = _handed_down(level, place(level, *own, totals))
        return coordinates, inputs, priors


@dataclass(frozen=True, kw_only=True)
class Whole(Target):
    """The same points for moves that know nothing of groups, with natural values and one term."""

    residuals: Residuals

    def evaluate(self, points: Floats, tally: Tally) -> State:
        state = self.residuals.evaluate(points, tally)
        values = self.residuals.density.natural(state.values)
        return State(points, values, state.base, state.terms.sum(axis=0, keepdims=True))

    def state_at(self, values: Floats, tally: Tally) -> State:
        coordinates = self.residuals.density.coordinates(values)
        return self.evaluate(self.residuals.points_at(coordinates), tally)


def _with_fits(prior: State, fits: Floats) -> State:
    terms = prior.terms + fits
    return State(prior.points, prior.values, prior.base, np.where(terms < np.inf, terms, -np.inf))


def _unfelt(level: Level, values: Floats) -> Inputs:
    """The inputs of a level that is told nothing, and has no parent."""
    size = level.shape.size
    silence = np.zeros((size * (size + 3) // 2, 1, 1))
    return [_NOTHING, silence, values[level.scatter, None], np.zeros((size, 1, 1))]


def _handed_down(level: Level, array: Floats) -> Floats:
    """A level's array, with each group's entries for each of its children."""
    return array[:, level.children.codes] if level.children else array
