import numpy as np
import pytest


@pytest.fixture(scope="session")
def differences():
    """Slopes by central differences of the sixth order, for a function of (sample, coordinate)."""

    def slopes(function, point, steps):
        offsets = np.array([1, -1, 2, -2, 3, -3])
        weights = np.array([45, -45, -9, 9, 1, -1]) / 60
        moved = point + offsets[:, None, None] * np.diag(steps)
        found = np.asarray(function(moved.reshape(-1, len(point)))).reshape(6, len(point))
        return weights @ found / steps

    return slopes
