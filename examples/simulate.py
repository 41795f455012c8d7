"""Makes the gallery's simulated tables and its SBML file: python examples/simulate.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import hortega as ht

HERE = Path(__file__).parent


def dosing(rng: np.random.Generator) -> pd.DataFrame:
    model, times = ht.read_model(HERE / "dosing/drug.ode"), [0.5, 1, 2, 4, 8, 11, 14, 23, 26, 35]
    rows = []
    for condition, clearance in {"healthy": 6.0, "impaired": 2.0}.items():
        truth = {"absorption": 1.3, "volume": 45.0, "clearance": clearance}
        curve = ht.simulate(model, times, truth, outputs=["concentration"]).values[0, 0]
        values = (curve * rng.lognormal(0, 0.12, len(times))).round(2)
        rows += [(condition, time, value) for time, value in zip(times, values, strict=True)]
    return pd.DataFrame(rows, columns=["condition", "time (h)", "concentration (mg/L)"])


def epidemic(rng: np.random.Generator) -> pd.DataFrame:
    model, days = ht.read_model(HERE / "epidemic/sir.ode"), np.arange(1, 21)
    truth = {"beta": 0.45, "gamma": 0.2, "first": 4.0}
    mean = ht.simulate(model, days, truth, outputs=["beta*S*I/N"]).values[0, 0]
    return pd.DataFrame({"day": days, "cases": rng.negative_binomial(30, 30 / (30 + mean))})


def discovery(rng: np.random.Generator) -> pd.DataFrame:
    model = ht.parse_model(
        "prey' = 0.9*prey - 0.045*prey*predator\npredator' = 0.015*prey*predator - 0.6*predator\n"
        "prey(0) = 0\npredator(0) = 0"
    )
    starts = {"A": {"prey": 60, "predator": 8}, "B": {"prey": 25, "predator": 25}}
    runs = {name: ht.simulate(model, range(10), initial=x).table for name, x in starts.items()}
    table = pd.concat(runs, names=["condition", "week"])
    return (table * rng.lognormal(0, 0.05, table.shape)).round(1).reset_index()


def sbml(rng: np.random.Generator) -> pd.DataFrame:
    model, times = ht.read_model(HERE / "sbml/enzyme.ode"), [1, 2, 4, 6, 8, 10, 12, 15, 20, 25]
    curve = ht.simulate(model, times, {"k_off": 220.0, "k_cat": 4.0}, outputs=["P"]).values[0, 0]
    return pd.DataFrame({"time (min)": times, "P (µM)": rng.normal(curve, 0.15).round(2)})


TABLES = {
    "dosing/concentrations.csv": dosing,
    "epidemic/cases.csv": epidemic,
    "discovery/plankton.csv": discovery,
    "sbml/product.csv": sbml,
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, make in TABLES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        make(np.random.default_rng(1)).to_csv(folder / name, index=False, lineterminator="\n")
    ht.write_sbml(
        ht.read_model(HERE / "sbml/enzyme.ode"), folder / "sbml/enzyme.xml", overwrite=True
    )
