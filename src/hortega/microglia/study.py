"""The bundled study: microglia counts from eight mouse experiments on stroke, and their model.

Amato and Arnold (2024, arXiv:2403.15284) compiled the counts. Where their prose and the table in
their Figure 1 differ, the files follow the table, whose means are those of their Figure 2.
"""

from pathlib import Path

import pandas as pd

from hortega.data.observations import Observations
from hortega.data.reader.reading import read_data
from hortega.model.model import Model
from hortega.model.parser import parse_model

DATA_FILE = Path(__file__).with_name("microglia.csv")
VALIDATION_FILE = Path(__file__).with_name("validation.csv")
STUDIES_FILE = Path(__file__).with_name("studies.csv")
MODEL_FILE = Path(__file__).with_name("microglia.ode")


def data() -> Observations:
    """The 39 counts of M1 and M2 cells over 14 days, each a study's mean over its mice.

    The number of mice is in `studies`, and is not given as `n`: one study reports only a range,
    and studies differ by far more than the size of a group explains, so weights would mislead.
    """
    return read_data(DATA_FILE)


def validation() -> Observations:
    """The two counts at day 35, kept out of every fit.

    Amato and Arnold attribute them to Suenaga et al. (2015); that paper has not been consulted.
    """
    return read_data(VALIDATION_FILE)


def studies() -> pd.DataFrame:
    """For each study: mice per group, length of the occlusion, cell markers and citation."""
    return pd.read_csv(STUDIES_FILE, index_col="study", dtype=str)


def model() -> Model:
    """The mechanistic model, with the paper's nominal values and priors."""
    return parse_model(MODEL_FILE.read_text(encoding="utf-8"), name=MODEL_FILE.stem)
