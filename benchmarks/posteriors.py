"""The calibration problems that the races and the studies share."""

import pandas as pd

import hortega as ht
from benchmarks.measure import suites
from hortega.microglia import study

LYNX_HARE = """
hare' = (alpha - beta*lynx)*hare
lynx' = (delta*hare - gamma)*lynx
hare(0) = hare0
lynx(0) = lynx0
alpha ~ normal(1, 0.5, lower=0)
beta ~ normal(0.05, 0.05, lower=0)
gamma ~ normal(1, 0.5, lower=0)
delta ~ normal(0.05, 0.05, lower=0)
hare0 ~ lognormal(10, 1)
lynx0 ~ lognormal(10, 1)
sigma_hare ~ lognormal(exp(-1), 1)
sigma_lynx ~ lognormal(exp(-1), 1)
observe hare ~ lognormal(hare, sigma_hare)
observe lynx ~ lognormal(lynx, sigma_lynx)
"""

GOMPERTZ = """
V' = (alpha - beta*log(V))*V
V(0) = 1
alpha ~ lognormal(0.5, 1)
beta ~ lognormal(0.07, 1)
alpha varies by mouse
beta varies by mouse
"""


def microglia_means():
    """The mechanistic paper's posterior: means, and one sigma with density 1/sigma."""
    noise = "observe M1 ~ normal(M1, sigma)\nobserve M2 ~ normal(M2, sigma)"
    return study.model().with_lines(noise), study.data().averaged()


def lynx_hare():
    pelts = pd.read_csv(suites() / "posteriors/lotka_volterra/data.csv")
    table = pelts.rename(columns={"species": "variable", "pelts_thousands": "value"})
    return ht.parse_model(LYNX_HARE), ht.read_data(table[["time", "variable", "value"]])


def tumours(kind):
    """Gompertz growth with two effects a mouse and the default noise; "breast" or "lung"."""
    volumes = pd.read_csv(suites() / f"data/tumour-growth-mice/{kind}_vol_data.txt", sep="\t")
    table = {"time": volumes["Time"], "variable": "V", "value": volumes["Observation"]}
    mice = [f"m{number}" for number in volumes["ID"]]
    return ht.parse_model(GOMPERTZ), ht.read_data(pd.DataFrame({**table, "mouse": mice}))
