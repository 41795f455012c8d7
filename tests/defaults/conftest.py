import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.core.errors import quietly


@pytest.fixture(scope="session")
def fitted():
    """Calibrates model text, with few draws."""

    def fit(text, data, **options):
        with quietly():
            options = {"seed": 1, "workers": 1, "ess": 400} | options
            return ht.calibrate(ht.parse_model(text), data, **options)

    return fit


@pytest.fixture(scope="session")
def series():
    """A table from values (series, time), and a label for each series."""

    def build(times, values, name="x", **labels):
        values = np.atleast_2d(values)
        own = {k: np.repeat(np.resize(x, len(values)), len(times)) for k, x in labels.items()}
        return pd.DataFrame({"time": np.tile(times, len(values)), name: values.ravel(), **own})

    return build
