import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.core.errors import quietly


@pytest.fixture(scope="session")
def table():
    def build(times, values, variable="x", **columns):
        return pd.DataFrame({"time": times, "variable": variable, "value": values, **columns})

    return build


@pytest.fixture(scope="session")
def fitted():
    """Calibrates model text, and insists that the fit converges."""

    def fit(text, data, **options):
        model = ht.parse_model(text) if isinstance(text, str) else text
        with quietly():
            found = ht.calibrate(model, data, **{"seed": 1, "workers": 1} | options)
        assert found.converged, found.warnings
        return found

    return fit


@pytest.fixture(scope="session")
def agrees():
    """Asserts a posterior mean and sd to five Monte Carlo errors, plus the truth's rounding."""

    def check(fit, name, mean, sd, rounding=0.0):
        row, draws = fit.table.loc[name], fit.sample()[:, fit.problem.space.names.index(name)]
        assert row["mean"] == pytest.approx(mean, abs=5 * sd / row.ess_bulk**0.5 + rounding)
        kurtosis = np.mean((draws - draws.mean()) ** 4) / draws.var() ** 2
        error = sd * ((kurtosis - 1) / (4 * min(row.ess_bulk, row.ess_tail))) ** 0.5
        assert row["sd"] == pytest.approx(sd, abs=5 * error + rounding)

    return check
