"""Systems with known equations, noisy samples of them, and how an answer is scored."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import sympy
from scipy.integrate import odeint

from benchmarks.measure import suites

CHAOTIC = (55, 59, 61)  # Lorenz, Rössler and Chen-Lee: no unseen run of these can be predicted


@dataclass(frozen=True)
class System:
    """Polynomial equations in x, y, z and w. Three `starts`, or `ranges` to draw them from."""

    name: str
    rates: tuple[str, ...]
    span: float
    ranges: tuple[tuple[float, float], ...] = ()
    starts: tuple[tuple[float, ...], ...] = ()
    degree: int = 2
    chaotic: bool = False

    @property
    def variables(self) -> list[str]:
        return list("xyzwuv"[: len(self.rates)])

    @cached_property
    def coefficients(self) -> np.ndarray:
        """(variable, monomial), in the order of `powers`."""
        symbols = sympy.symbols(self.variables)
        polynomials = [sympy.Poly(rate, *symbols).as_dict() for rate in self.rates]
        return np.array([[float(p.get(tuple(k), 0)) for k in self.powers] for p in polynomials])

    @cached_property
    def powers(self) -> np.ndarray:
        """(monomial, variable), by degree, as both Hortega and PySINDy order them."""
        count = len(self.rates)
        return np.array(
            [
                [factors.count(i) for i in range(count)]
                for order in range(self.degree + 1)
                for factors in combinations_with_replacement(range(count), order)
            ]
        )

    def solve(self, start: np.ndarray, times: np.ndarray) -> np.ndarray:
        def rate(state, _):
            return self.coefficients @ np.prod(state**self.powers, axis=1)

        return odeint(rate, start, times, rtol=1e-9, atol=1e-11, mxstep=50_000)


def system(name: str, rates: str, span: float, *ranges: tuple[float, float]) -> System:
    return System(name, tuple(rates.split(";")), span, ranges)


BIOLOGY = [
    system("logistic growth", "0.5*x - 0.0005*x**2", 16, (10, 150)),
    system("protein turnover", "12 - 0.3*x", 12, (0, 15)),
    system("predator and prey", "x - 0.1*x*y; 0.075*x*y - 1.5*y", 8, (8, 30), (3, 8)),
    system("gene expression", "4 - 0.8*x; 3*x - 0.25*y", 14, (0, 12), (0, 20)),
    system("competition", "0.9*x - 0.009*x**2 - 0.006*x*y; 0.6*y - 0.004*x*y - 0.005*y**2",
           14, (3, 30), (3, 30)),
    system("oral dose", "-0.9*x; 0.9*x - 0.25*y", 10, (50, 150), (0, 10)),
    system("tumour and immune cells", "0.6*x - 0.02*x*y; 2 + 0.004*x*y - 0.3*y",
           20, (10, 60), (3, 15)),
    system("epidemic", "-0.0006*x*y; 0.0006*x*y - 0.15*y; 0.15*y",
           35, (700, 1000), (5, 40), (0, 50)),
    system("viral infection", "-0.002*x*z; 0.002*x*z - 0.6*y; 4*y - 1.5*z",
           10, (600, 1200), (1, 20), (10, 60)),
    system("receptor binding", "0.1*z - 0.05*x*y; 0.1*z - 0.05*x*y; 0.05*x*y - 0.1*z",
           6, (8, 20), (5, 14), (0, 2)),
]  # fmt: skip

# The search was developed without these, so they show what to expect of a new system.
HELD_OUT = [
    system("endemic infection", "0.45*x - 0.0009*x**2", 22, (3, 60)),
    system("dimer loss", "3 - 0.02*x**2", 8, (20, 60)),
    system("two compartments", "0.3*y - 0.7*x; 0.5*x - 0.3*y", 12, (40, 120), (0, 15)),
    system("grazing", "1.1*x - 0.011*x**2 - 0.05*x*y; 0.015*x*y - 0.45*y", 18, (10, 80), (2, 12)),
    system("glucose and insulin", "9 - 0.1*x - 0.004*x*y; 0.06*x - 0.35*y",
           20, (150, 320), (2, 15)),
    system("mutualism", "0.5*x - 0.02*x**2 + 0.004*x*y; 0.3*y + 0.006*x*y - 0.01*y**2",
           18, (1, 10), (2, 15)),
    system("maturation", "-0.5*x; 0.5*x - 0.3*y; 0.3*y - 0.08*z", 16, (60, 140), (0, 20), (0, 10)),
    system("waning immunity", "0.05*z - 0.8*x*y; 0.8*x*y - 0.25*y; 0.25*y - 0.05*z",
           40, (0.7, 1), (0.01, 0.08), (0, 0.2)),
]  # fmt: skip


def odebench() -> list[System]:
    """The polynomial systems of ODEBench. The unseen run starts midway between their two starts."""
    suite = json.loads((suites() / "odebench.json").read_text())
    found = []
    for entry in suite["systems"]:
        if entry["polynomial_degree_le_3"]:
            rates = tuple(
                " + ".join(
                    f"({term['coefficient']})"
                    + "".join(f"*{v}**{p}" for v, p in zip("xyzw", term["powers"], strict=False))
                    for term in terms
                )
                for terms in entry["terms"]
            )
            first, second = np.array(entry["initial_conditions"], dtype=float)
            found.append(
                System(
                    f"ODEBench {entry['id']}",
                    rates,
                    suite["time_span"][1],
                    starts=tuple(map(tuple, (first, second, (first + second) / 2))),
                    degree=max(2, entry["degree"]),
                    chaotic=entry["id"] in CHAOTIC,
                )
            )
    return found


@dataclass(frozen=True)
class Task:
    """Two runs at uneven times. A coin decides whether the noise is additive or multiplicative."""

    system: System
    points: int
    noise: float
    seed: int

    @property
    def key(self) -> str:
        return f"{self.system.name}|{self.points}|{self.noise}|{self.seed}"

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        """Times, values (run, time, variable), the three starts, and whether noise multiplies."""
        rng = np.random.default_rng(zlib.crc32(self.key.encode()))
        system = self.system
        starts = np.array(system.starts or [rng.uniform(*np.array(system.ranges).T) for _ in "123"])
        steps = np.arange(self.points) + np.r_[0, rng.uniform(-0.35, 0.35, self.points - 2), 0]
        times = steps * system.span / (self.points - 1)
        clean = np.array([system.solve(start, times) for start in starts[:2]])
        multiplies = bool(rng.random() < 0.5)
        size = np.abs(clean) if multiplies else clean.std(axis=(0, 1))
        values = clean + self.noise * size * rng.standard_normal(clean.shape)
        return times, values, starts, multiplies

    def table(self):
        import pandas as pd

        times, values, _, _ = self.sample
        runs = [pd.DataFrame(run, columns=self.system.variables) for run in values]
        return pd.concat(
            [run.assign(time=times, condition=f"run {i + 1}") for i, run in enumerate(runs)],
            ignore_index=True,
        )

    def succeeds(self, terms: np.ndarray, predict: Callable[..., np.ndarray]) -> bool:
        """R² above 0.9 for every variable of the unseen run; if chaotic, exactly the true terms."""
        if self.system.chaotic:
            return bool(np.array_equal(terms, self.system.coefficients != 0))
        start, times = self.sample[2][2], np.linspace(0, self.system.span, 100)
        truth = self.system.solve(start, times)
        with np.errstate(all="ignore"):
            errors = ((predict(start, times) - truth) ** 2).mean(axis=0)
        return bool(np.all(errors < 0.1 * truth.var(axis=0)))
