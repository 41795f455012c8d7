"""Each heuristic of the default sampler, switched off in turn.

`python -m benchmarks.studies.ablation plain` or `grouped`, and then any switches by their names,
or settings such as `KEPT=0.2`. A fit is wrong if it claims to have converged, and a median is
further than a quarter of the 80% interval from that of the default's fits, or that interval's
width is off by a quarter. Times and solves are geometric means, over the default's.
"""

import ast
import sys
import time
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd

import hortega as ht
from benchmarks.studies import groups
from hortega.sampling import tuning

SEEDS = {"plain": 6, "grouped": 2}
SWITCHES = {
    "plain": {
        "scouts from the nominal values": {"GUESSED_EVERY": 10**6},
        "bridging to missed summits": {"MOST_SUMMITS": 0},
        "several components": {"MOST_COMPONENTS": 1},
        "components at the ends": {"STRAIGHT_COMPONENTS": 10**6},
        "the guard component": {"GUARD_SHARE": 1e-9},
        "splitting between humps": {"TWO_HUMPS": 0},
        "Crank-Nicolson steps": {"FIRST_ODDS": (8, 0, 0, 0, 0, 1, 2, 1, 1, 1)},
        "difference steps": {"FIRST_ODDS": (8, 2, 2, 1, 1, 0, 0, 0, 0, 0)},
        "learning the steps' odds": {"TRUST": 0},
    },
    "grouped": {
        "particles": {"MOST_FOR_PARTICLES": 0},
        "short trajectories": {"SHORT_STEPS": 0},
        "the metric's ridge": {"RIDGE": 1e-6},
        "the metric's lean to the draws": {"JOINT_SHARE": 0.5},
        "skew": {"MOST_SKEW": 0},
        "groups' short steps": {"GROUP_SHORTEST": 0.999},
        "more repeats for slow values": {"JUMP": 0},
        "searching on a few groups": {"SEARCHED_LEAVES": 10**6},
    },
}


def _case(text, times, values, **labels):
    return ht.parse_model(text), ht.read_data(pd.DataFrame({"time": times, "x": values, **labels}))


def plain():
    noise, t = np.random.default_rng(5).normal(size=40), np.linspace(0.5, 12, 12)
    long, dosed = np.linspace(0.25, 10, 40), 15 * (np.exp(-0.3 * t) - np.exp(-1.2 * t))
    ringing = "x = a*exp(-k*t)*sin(w*t); a = 1; k = 0.1; w = 1"
    pulse, spread = 80 * t**2 * np.exp(-t), np.exp(0.1 * noise[:12])
    return [
        *(
            _case(ringing, long, 2 * np.exp(-0.15 * long) * np.sin(w * long) + 0.1 * noise)
            for w in (3, 4.5, 6)
        ),
        _case(
            "g' = -a*g; b' = a*g - e*b; g(0) = 100; b(0) = 0; x = b/V; a = 1; e = 0.5; V = 5",
            t,
            dosed * spread,
        ),
        _case(
            "x' = r*x*(1 - x/K); x(0) = x0; r = 1; K = 100; x0 = 1",
            t,
            5000 / (1 + 99 * np.exp(-0.5 * t)) * spread,
        ),
        _case(
            "x = a*exp(-k*t) + b*exp(-m*t); a = 5; b = 5; k = 1; m = 0.1",
            t,
            (8 * np.exp(-0.6 * t) + 3 * np.exp(-0.15 * t)) * spread,
        ),
        _case(
            "x = v*t/(k + t); v ~ halfcauchy(5); k ~ halfcauchy(5)", t, 10 * t / (25 + t) * spread
        ),
        _case(
            "s' = -b*s*x; x' = b*s*x - g*x; s(0) = n; x(0) = x0; b = 0.01; g = 1; n = 200; x0 = 5",
            t,
            pulse * spread,
        ),
    ]


def grouped():
    rng, t = np.random.default_rng(6), np.tile([0.5, 1, 2, 4, 6, 9], 20)
    lab, mouse = np.arange(120) // 30, np.arange(120) // 6
    k = 0.4 * np.exp(0.3 * rng.normal(size=4)[lab] + 0.15 * rng.normal(size=20)[mouse])
    x = 100 * np.exp(-k * t + 0.12 * rng.normal(size=120))
    decay, names = "x' = -k*x; x(0) = x0; k = 0.3; x0 = 80; ", np.char.add("m", mouse.astype(str))
    return [
        groups.mice(8),
        groups.patients(16),
        _case(decay + "k varies by mouse; x0 varies by mouse", t, x, mouse=names),
        _case(decay + "k varies by study", t, x, study=np.char.add("s", lab.astype(str))),
    ]


def run(cases, seeds):
    """For each case and seed: the seconds, the verdict, and the quantiles of the shared values."""
    found = []
    for model, data in cases:
        found.append(own := [])
        for seed in range(1, seeds + 1):
            start = time.process_time()
            fit = ht.calibrate(model, data, seed=seed, workers=1)
            seconds, shared = time.process_time() - start, fit.problem.space.shared
            quantiles = np.quantile(fit.sample()[:, :shared], [0.1, 0.5, 0.9], axis=0)
            own.append((seconds, fit.converged, quantiles, fit.solves))
    return found


def row(name, found, usual):
    wrong, unconverged, ratios = [], 0, []
    for own, default in zip(found, usual, strict=True):
        low, middle, high = np.median([fit[2] for fit in default], axis=0)
        seconds, converged, quantiles, solves = map(np.array, zip(*own, strict=True))
        moved = np.abs(quantiles[:, 1] - middle) / (high - low)
        widened = np.abs(np.log((quantiles[:, 2] - quantiles[:, 0]) / (high - low)))
        wrong.append(int(((np.maximum(moved, widened) > 0.25).any(axis=1) & converged).sum()))
        unconverged += (~converged).sum()
        ratios.append(
            [np.log(x / [y[i] for y in default]).mean() for i, x in ((0, seconds), (3, solves))]
        )
    slower, more = np.exp(np.mean(ratios, axis=0))
    print(f"| {name} | {slower:.2f} | {more:.2f} | {unconverged} | {sum(wrong)} |", flush=True)


def main(kind, *names):
    warnings.simplefilter("ignore", ht.HortegaWarning)
    cases, switches = {"plain": plain, "grouped": grouped}[kind](), SWITCHES[kind]
    for model, data in cases:
        ht.calibrate(model, data, seed=0, workers=1)
    print("| Without | Time | Solves | Not converged | Wrong |\n|---|--:|--:|--:|--:|")
    row("nothing", usual := run(cases, SEEDS[kind]), usual)
    for name in names or switches:
        pairs = (part.split("=") for part in name.split(";"))
        settings = switches.get(name) or {key: ast.literal_eval(value) for key, value in pairs}
        with patch.multiple(tuning, **settings):
            row(name, run(cases, SEEDS[kind]), usual)


if __name__ == "__main__":
    main(*sys.argv[1:])
