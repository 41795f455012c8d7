"""Corrections, learnt from draws, to what a Gaussian approximation of each group leaves out."""

from __future__ import annotations

import numpy as np

from hortega.core.arrays import Floats


class Bends:
    """A triangular map from standardised residuals (effect, group, chain) to the raw ones.

    Each effect's residual is regressed on the later effects' (a curved ridge within the group),
    on the shared direction that pulls the group most (a curved ridge between the levels) and on
    the outer coordinates, which may also widen it.
    """

    def __init__(self, raw: Floats, outer: Floats, coupling: Floats, effective: float) -> None:
        self._origin, count = outer.mean(axis=1, keepdims=True), outer.shape[1]
        scales = outer.std(axis=1, keepdims=True) + 1e-300
        standard = (outer - self._origin) / scales
        variances, axes = np.linalg.eigh(standard @ standard.T / count)
        self._whiten = (axes / scales).T / np.sqrt(np.maximum(variances, 1e-9))[:, None]
        pulls = coupling @ (outer - self._origin)
        self._pulls = coupling / (pulls.std(axis=2, keepdims=True) + 1e-300)
        white, pulls = self._outer(outer)

        def shrunk(slopes: Floats, noise: Floats) -> Floats:
            # Over many groups, slopes (group, feature) that are mere chance would add up.
            chance = 2 * noise.var(axis=1).mean() / effective
            return np.asarray(slopes * (1 - chance / (slopes**2).mean(axis=0)).clip(0))

        self._parts = []
        for index, own in enumerate(raw):
            features = _features(raw, pulls, index).swapaxes(0, 1)
            normal = features @ features.swapaxes(1, 2) + 0.02 * count * np.eye(features.shape[1])
            bend = np.linalg.solve(normal, features @ own[..., None])
            by_pull = [1, 1 + len(raw) - index]
            bend[:, by_pull, 0] = shrunk(bend[:, by_pull, 0], own)
            left = own - (bend * features).sum(axis=1)
            bend[:, 0] += (offset := left.mean(axis=1, keepdims=True))
            shift = shrunk(left @ white.T / count, left)
            left -= offset + shift @ white
            squares = np.minimum((left / (left.std(axis=1, keepdims=True) + 0.01)) ** 2, 9.0)
            growth = shrunk(squares @ white.T / count, squares) / 2
            log_width = np.log((left * np.exp(-growth @ white)).std(axis=1, keepdims=True) + 0.01)
            parts = bend.swapaxes(0, 1), shift, growth, log_width
            self._parts.append([np.nan_to_num(part) for part in parts])

    def raw(self, standard: Floats, outer: Floats) -> tuple[Floats, Floats]:
        """The raw residuals, and the log of the map's Jacobian (group, chain)."""
        raw, known, stretch = standard.copy(), self._outer(outer), np.zeros(standard.shape[1:])
        for index in reversed(range(len(raw))):
            centre, log_width = self._given(raw, index, *known)
            raw[index] = centre + np.exp(log_width) * standard[index]
            stretch += log_width
        return raw, stretch

    def standardised(self, raw: Floats, outer: Floats) -> Floats:
        given = [self._given(raw, index, *self._outer(outer)) for index in range(len(raw))]
        centres, log_widths = np.array(given).swapaxes(0, 1)
        return np.asarray((raw - centres) * np.exp(-log_widths))

    def _outer(self, outer: Floats) -> tuple[Floats, Floats]:
        offsets = outer - self._origin
        return _within(self._whiten @ offsets), _within(self._pulls @ offsets)

    def _given(
        self, raw: Floats, index: int, white: Floats, pulls: Floats
    ) -> tuple[Floats, Floats]:
        bend, shift, growth, log_width = self._parts[index]
        centre = (bend * _features(raw, pulls, index)).sum(axis=0) + shift @ white
        return centre, log_width + growth @ white


def _features(raw: Floats, pulls: Floats, index: int) -> Floats:
    linear = np.concatenate([pulls[index : index + 1], raw[index + 1 :]])
    return np.concatenate([np.ones_like(raw[:1]), linear, linear * linear])


def _within(standardised: Floats) -> Floats:
    """Regressions are not trusted far beyond their data."""
    return np.asarray(np.minimum(np.maximum(standardised, -5.0), 5.0))
