"""Everyday experiments, simulated from closed forms, with the truth and the model that knows it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

ARMS = ("vehicle", "drug")
EFFECT = 0.65  # the drug's factor on the rate, where it has one


@dataclass(frozen=True)
class Law:
    """An equation for `x`, its solution, and typical values. The drug acts on `r`."""

    equation: str
    solution: object
    values: dict
    span: float

    def curve(self, t, values):
        return self.solution(t, **values)


LAWS = {
    "logistic": Law(
        "r*x*(1 - x/K)",
        lambda t, r, K, x_0: K / (1 + (K / x_0 - 1) * np.exp(-r * t)),
        {"r": 0.5, "K": 2000.0, "x_0": 60.0},
        14,
    ),
    "decay": Law("-r*x", lambda t, r, x_0: x_0 * np.exp(-r * t), {"r": 0.3, "x_0": 1e6}, 9),
    "Gompertz": Law(
        "r*x*log(K/x)",
        lambda t, r, K, x_0: K * (x_0 / K) ** np.exp(-r * t),
        {"r": 0.12, "K": 1500.0, "x_0": 40.0},
        28,
    ),
    "plateau": Law(
        "r*(K - x)",
        lambda t, r, K, x_0: K + (x_0 - K) * np.exp(-r * t),
        {"r": 0.05, "K": 800.0, "x_0": 90.0},
        70,
    ),
    "growth": Law("r*x", lambda t, r, x_0: x_0 * np.exp(r * t), {"r": 0.35, "x_0": 120.0}, 8),
}
DEVELOPED_ON = ("logistic", "decay")


@dataclass
class Experiment:
    """What a user has, and what only the simulation knows.

    Attributes:
        typed: The equation and rough values, with `r differs by condition`.
        known: Further lines that give the true structure.
        raw: The table that those are fitted to, if it is not the user's.
        values: Each arm's true parameters.
        curves: Each arm's true curve at `times`.
        unseen: Values (group, time) of new groups in the first arm, if there are groups.
    """

    table: pd.DataFrame
    typed: str
    known: str
    times: np.ndarray
    values: dict
    curves: dict
    raw: pd.DataFrame | None = None
    unseen: np.ndarray | None = None


class Simulator:
    """Makes one experiment of each design. The drug has an effect if `real`."""

    def __init__(self, law, real, rng):
        self.law, self.rng = law, rng
        self.values = {arm: dict(law.values) for arm in ARMS}
        self.values["drug"]["r"] *= EFFECT if real else 1.0
        self.times = np.linspace(0, law.span, 8)
        self.guesses = {k: x * rng.lognormal(0, 0.4) for k, x in law.values.items()}

    def text(self, **changes):
        guesses = self.guesses | changes
        lines = [f"{name.replace('x_0', 'x(0)')} = {x:.4g}" for name, x in guesses.items()]
        return "\n".join([f"x' = {self.law.equation}", *lines, "r differs by condition"])

    def scatter(self, count, **spreads):
        """Factors (unit, 1) on some parameters."""
        return {
            name: self.rng.lognormal(0, spread, (count, 1))
            for name, spread in spreads.items()
            if name in (*self.law.values, "scale")
        }

    def measured(self, arm, *layers, noise=0.1):
        values, scale = dict(self.values[arm]), 1.0
        for layer in layers:
            scale = scale * layer.get("scale", 1.0)
            values = {name: x * layer.get(name, 1.0) for name, x in values.items()}
        curves = np.atleast_2d(scale * self.law.curve(self.times, values))
        return curves * self.rng.lognormal(0, noise, curves.shape)

    def rows(self, arm, values, **labels):
        count, length = values.shape
        columns = {name: np.repeat(np.resize(own, count), length) for name, own in labels.items()}
        times = np.tile(self.times, count)
        return pd.DataFrame({"time": times, "x": values.ravel(), "condition": arm, **columns})

    def experiment(self, parts, known, typed=None, **more):
        curves = {arm: self.law.curve(self.times, own) for arm, own in self.values.items()}
        table, rough = pd.concat(parts, ignore_index=True), self.text()
        known = f"{rough}\nx(0) ~ lognormal({self.guesses['x_0']:.4g}, 2.3)\n{known}"
        known += "".join(
            f"\n{name} ~ lognormal({x:.4g}, 2.3)"
            for name, x in self.guesses.items()
            if name != "x_0"
        )
        return Experiment(table, typed or rough, known, self.times, self.values, curves, **more)

    def effects(self, label, spreads):
        return "".join(f"{name} varies by {label}\n" for name in spreads if name in self.law.values)

    def followed(self, count, **spreads):
        """Mice that are numbered from 1 in each arm."""
        parts = [
            self.rows(
                arm, self.measured(arm, self.scatter(count, **spreads)), mouse=range(1, count + 1)
            )
            for arm in ARMS
        ]
        known = f"{self.effects('mouse', spreads)}observe x ~ lognormal(x, sigma)"
        unseen = self.measured(ARMS[0], self.scatter(200, **spreads))
        return self.experiment(parts, known, unseen=unseen)

    def triplicates(self, **typed):
        """A new animal for every value."""
        parts = [
            self.rows(x, self.measured(x, {"scale": np.ones((3, 1))}, noise=0.2)) for x in ARMS
        ]
        found = self.experiment(parts, "observe x ~ lognormal(x, sigma)", self.text(**typed))
        found.table["animal"] = np.arange(len(found.table)) + 1
        return found

    def placeholders(self):
        """Every value is 1, or else the rate is for seconds and the rest is a millionfold off."""
        if self.rng.random() < 0.5:
            return self.triplicates(**dict.fromkeys(self.guesses, 1.0))
        return self.triplicates(
            **{k: x / (86400 if k == "r" else 1e-6) for k, x in self.guesses.items()}
        )

    def typed_start(self):
        """One series an arm, and a start that is copied from its first row."""
        parts = [self.rows(arm, self.measured(arm, noise=0.15)) for arm in ARMS]
        typed = self.text(x_0=parts[0]["x"].iloc[0])
        return self.experiment(parts, "observe x ~ lognormal(x, sigma)", typed)

    def means(self, count, same):
        """The mean, sd and n of each arm. The truth is the curve of the population's mean."""
        spreads = {"r": 0.25, "x_0": 0.2} if same else {"scale": 0.4}
        raws, parts = [], []
        for arm in ARMS:
            values = self.measured(arm, self.scatter(count, **spreads))
            if not same:
                values = np.column_stack(
                    [self.measured(arm, self.scatter(count, **spreads))[:, i] for i in range(8)]
                )
            raws.append(self.rows(arm, values, mouse=range(1, count + 1)))
            columns = {"mean": values.mean(axis=0), "sd": values.std(axis=0, ddof=1), "n": count}
            parts.append(
                pd.DataFrame({"time": self.times, "variable": "x", **columns, "condition": arm})
            )
        known = self.effects("mouse", spreads) if same else "mouse is ignored\n"
        found = self.experiment(
            parts, f"{known}observe x ~ lognormal(x, sigma)", raw=pd.concat(raws)
        )
        many = self.scatter(20_000, **spreads)
        found.curves = {arm: self.measured(arm, many).mean(axis=0) for arm in ARMS}
        found.values = self.nearest(found.curves)
        return found

    def nearest(self, curves):
        """The parameters whose curves are nearest to some, with only the rate apart."""

        def by_arm(logs):
            shared = dict(zip(self.law.values, np.exp(logs), strict=False))
            return dict(zip(ARMS, (shared, shared | {"r": np.exp(logs[-1])}), strict=True))

        def gaps(logs):
            own = by_arm(logs)
            return np.hstack([np.log(self.law.curve(self.times, own[x]) / curves[x]) for x in ARMS])

        start = np.log([*self.values["vehicle"].values(), self.values["drug"]["r"]])
        return by_arm(least_squares(gaps, start).x)

    def studies(self, count, mice=0, **spreads):
        """Each study has both arms: one series of each, or several mice."""
        own, parts, names = self.scatter(count, **spreads), [], np.arange(count) + 1
        for arm in ARMS:
            for mouse in range(mice or 1):
                values = self.measured(arm, own, self.scatter(count, r=0.15 * bool(mice)))
                labels = {"mouse": mouse + 1} if mice else {}
                parts.append(self.rows(arm, values, study=[f"Lab {x}" for x in names], **labels))
        known = self.effects("study", spreads) + "r varies by mouse\n" * bool(mice)
        known += "f = exp(e); e = 0; e varies by study\n"
        known += f"e_sd_study ~ halfnormal({max(1, spreads['scale'])})"
        layers = self.scatter(200, **spreads), self.scatter(200, r=0.15 * bool(mice))
        unseen = self.measured(ARMS[0], *layers)
        return self.experiment(parts, f"{known}\nobserve x ~ lognormal(f*x, sigma)", unseen=unseen)

    def drifting(self):
        """Sixty readings of one well an arm, each correlated at 0.8 with the one before."""
        self.times, parts = np.linspace(0, self.law.span, 60), []
        root = np.linalg.cholesky(0.8 ** np.abs(np.subtract.outer(*[np.arange(60)] * 2)))
        for arm in ARMS:
            drift = np.exp(0.08 * root @ self.rng.standard_normal(60))
            parts.append(self.rows(arm, self.measured(arm, noise=0) * drift))
        memory = -self.times[1] / np.log(0.8)
        return self.experiment(parts, f"observe x ~ lognormal(x, sigma, memory={memory})")

    def cumulative(self):
        """Running totals of Poisson counts, on 25 days. Laws that fall have none."""
        self.times, parts = np.linspace(0, self.law.span, 25), []
        for arm in ARMS:
            increases = np.diff(self.measured(arm, noise=0), prepend=0)
            parts.append(self.rows(arm, self.rng.poisson(increases).cumsum(axis=1)))
        return self.experiment(parts, "observe x ~ cumulative(x, 0.001)")

    def occasions(self):
        """Four subjects an arm, each on occasions 1 and 2."""
        parts = []
        for place, arm in enumerate(ARMS):
            own, ids = self.scatter(4, r=0.2), 4 * place + np.arange(1, 5)
            for occasion in (1, 2):
                values = self.measured(arm, own, self.scatter(4, r=0.2))
                parts.append(self.rows(arm, values, id=ids, period=f"P{occasion}"))
        known = "r varies by id\nr varies by period\nobserve x ~ lognormal(x, sigma)"
        unseen = self.measured(ARMS[0], self.scatter(200, r=0.2), self.scatter(200, r=0.2))
        return self.experiment(parts, known, unseen=unseen)


ALL = {"r": 0.2, "K": 0.3, "x_0": 0.3}
DESIGNS = {
    "5 mice an arm, rates scatter": lambda s: s.followed(5, r=0.25),
    "3 mice an arm, all scatters": lambda s: s.followed(3, **ALL),
    "12 mice an arm, all scatters": lambda s: s.followed(12, **ALL),
    "One animal a value": Simulator.triplicates,
    "Placeholders and wrong units": Simulator.placeholders,
    "A start typed from a row": Simulator.typed_start,
    "Means of the same 8 mice": lambda s: s.means(8, same=True),
    "Means of 4 fresh mice": lambda s: s.means(4, same=False),
    "Drifting readings": Simulator.drifting,
    "Cumulative counts": Simulator.cumulative,
    "2 studies, twofold scales": lambda s: s.studies(2, scale=0.4),
    "5 studies, scales over decades": lambda s: s.studies(5, scale=3.0),
    "8 studies, speeds and scales": lambda s: s.studies(8, scale=0.4, r=0.3),
    "Mice in 3 studies": lambda s: s.studies(3, mice=3, scale=0.4, r=0.2),
    "Occasions in subjects": Simulator.occasions,
}
