import numpy as np
import pandas as pd
import pytest

import hortega as ht

STUDIES = ["<b>x</b>", "=1+1", "$a_b$", "W" * 90]
DECAY = """
x' = -k*x
x(0) = 10
k ~ lognormal(0.5, 1)
observe x ~ lognormal(x, 0.05)
"""
CONSTANT = """
x' = 0
x(0) = `<i>level`
`<i>level` ~ lognormal(3, 1)
observe x ~ lognormal(x, 1)
"""


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """Decay at the rate 0.3 in four awkwardly named studies, with a right and a wrong model."""
    folder = tmp_path_factory.mktemp("inputs")
    times = np.tile([1.0, 2, 4, 6, 8], 4)
    noise = np.repeat([0.06, -0.06, 0.02, -0.02], 5) * np.tile([1, -1, 1, -1, 0.5], 4)
    columns = {"study": np.repeat(STUDIES, 5), "Time (days)": times}
    table = pd.DataFrame(columns | {"x (mg)": 10 * np.exp(-0.3 * times + noise)})
    table.to_csv(folder / "data.csv", index=False)
    (folder / "decay.ode").write_text(DECAY)
    (folder / "constant.ode").write_text(CONSTANT)
    return folder


@pytest.fixture(scope="session")
def analysis(inputs, tmp_path_factory):
    return ht.run(
        inputs / "data.csv",
        [inputs / "constant.ode", inputs / "decay.ode"],
        tmp_path_factory.mktemp("results"),
        scenarios="at t = 2: k = 2*k",
        validation={"day": [10, 10], "x": [0.5, 5.0]},
        ess=400,
        seed=1,
    )
