"""A small neural network for each coordinate, which sees only the coordinates before it."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from hortega.core.workers import checkpoint
from hortega.sampling import tuning

Singles = NDArray[np.float32]
Batch = tuple[Singles, Callable[[Singles], Singles]]
"""Inputs, and the slope of a mean reward in the outputs that they lead to."""


class Networks:
    """Two hidden layers of rectifiers. Inputs are (coordinate, feature, sample).

    Attributes:
        layers: Each one's weights (network, output, input), with the biases as a last input.
    """

    def __init__(self, layers: list[Singles]) -> None:
        self.layers = layers

    @classmethod
    def constant(
        cls, size: int, features: int, outputs: Singles, rng: np.random.Generator
    ) -> Networks:
        """Networks that give these outputs until they are trained."""
        width = tuning.NETWORK_WIDTH
        first = rng.standard_normal((size, width, size * features + 1))
        first *= _seen(size, features) / np.sqrt(1 + features * np.arange(size))[:, None, None]
        second = rng.standard_normal((size, width, width + 1)) / math.sqrt(width)
        last = np.zeros((size, len(outputs), width + 1))
        last[..., -1] = outputs
        return cls([layer.astype(np.float32) for layer in (first, second, last)])

    def __call__(self, inputs: Singles, which: int | slice = slice(None)) -> Singles:
        """The outputs (network, output, sample), or those of one network."""
        return self._activations(inputs, which)[-1]

    def trained(self, batches: Iterator[Batch], steps: int, lasso: float) -> Networks:
        """After steps of Adam uphill (Kingma and Ba 2015), at a rate that falls to nothing.

        Args:
            lasso: How hard a group lasso presses each network to drop each of its inputs.
        """
        rates = np.minimum(np.arange(1, steps + 1) / 20, np.linspace(1, 0, steps))
        fitted = Networks([layer.copy() for layer in self.layers])
        moments = [np.zeros((2, *layer.shape), np.float32) for layer in self.layers]
        for step, rate in enumerate((tuning.LEARNING_RATE * rates).tolist(), 1):
            checkpoint()
            gradients = fitted.gradients(*next(batches))
            for layer, gradient, (mean, square) in zip(
                fitted.layers, gradients, moments, strict=True
            ):
                mean += (gradient - mean) * max(0.1, 1 / step)
                square += (gradient * gradient + 1e-14 - square) * max(0.01, 1 / step)
                layer += rate * mean / np.sqrt(square)
            first = fitted.layers[0][..., :-1]
            lengths = np.sqrt(np.einsum("nui,nui->ni", first, first) + 1e-12)
            first *= np.maximum(1 - rate * lasso / lengths, 1e-3)[:, None]
        return fitted

    def gradients(self, inputs: Singles, slope: Callable[[Singles], Singles]) -> list[Singles]:
        """Those of a reward in each layer, by backpropagation."""
        *below, outputs = self._activations(inputs, slice(None))
        slopes, found = slope(outputs), list[Singles]()
        for layer, given in zip(self.layers[::-1], below[::-1], strict=True):
            found.insert(0, slopes @ given.swapaxes(-1, -2))
            if given is not below[0]:
                slopes = layer[..., :-1].swapaxes(1, 2) @ slopes
                slopes *= given[:, :-1] > 0
        found[0] *= _seen(*inputs.shape[:2])
        return found

    def _activations(self, inputs: Singles, which: int | slice) -> list[Singles]:
        count = inputs.shape[-1]
        found = [np.concatenate([inputs.reshape(-1, count), np.ones((1, count), np.float32)])]
        for layer in self.layers[:-1]:
            weights = layer[which]
            units = np.empty((*weights.shape[:-2], weights.shape[-2] + 1, count), np.float32)
            units[..., -1, :] = 1
            np.matmul(weights, found[-1], out=units[..., :-1, :])
            found.append(np.maximum(units, 0, out=units))
        return [*found, self.layers[-1][which] @ found[-1]]


def _seen(size: int, features: int) -> NDArray[np.bool_]:
    """Which inputs each network may use."""
    owners = np.append(np.repeat(np.arange(size), features), -1)
    return np.asarray(owners < np.arange(size)[:, None, None])
