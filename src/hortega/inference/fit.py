"""The outcome of a calibration: posterior draws, and how far they can be trusted."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hortega.core.arrays import Floats, as_count, choose_seed
from hortega.core.errors import warn
from hortega.core.results import Result
from hortega.core.storage import PathLike
from hortega.data.observations import Observations
from hortega.inference import saving
from hortega.inference.verdict import judging
from hortega.inference.verdict.judging import Judgement
from hortega.likelihood.preparation import on_other_rows
from hortega.likelihood.problem import Problem
from hortega.model.model import Model
from hortega.sampling.diagnostics import R_HAT_LIMIT, Diagnosis, diagnose, tail_ess
from hortega.sampling.modes import separate

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_CONTINUE = (
    "To go on from here, use `calibrate(fit)` or `hortega fit` on the saved "
    "fit, perhaps with more effort."
)
NOTABLE_FAILURES = 1e-3


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Fit(Result):
    """A posterior, from `calibrate` or `load`.

    Attributes:
        problem: The likelihood and the priors.
        draws: (chain, draw, parameter), in the order of `problem.space.names`.
        diagnosis: R-hat and the bulk ESS of each parameter.
        converged: Whether every R-hat is below 1.01 and every bulk ESS is as large as was asked.
            Answers that were sampled apart must also each pass, as must their shares.
        solves: How many parameter sets were tried, the warm-up included.
        failures: How many of them could not be solved, and so counted as impossible.
    """

    problem: Problem
    draws: Floats
    diagnosis: Diagnosis
    converged: bool
    solves: int = 0
    failures: int = 0

    @property
    def model(self) -> Model:
        """The model that was fitted, with every line that was assumed."""
        return self.problem.model

    @property
    def original(self) -> Model:
        """The model as it was given."""
        return self.problem.original

    @property
    def assumed(self) -> tuple[str, ...]:
        """The lines of model text that were assumed."""
        return self.problem.assumed

    @property
    def data(self) -> Observations:
        """The rows that were fitted."""
        return self.problem.data

    @cached_property
    def judgement(self) -> Judgement:
        """What `ok` and `verdict` are read from."""
        if self.converged:
            rng = np.random.default_rng(self.seed or 0)
            return judging.judge(self.problem, self.sample(judging.DRAWS), rng)
        names, worst = self.problem.space.names, int(self.diagnosis.r_hat.argmax())
        text = (
            f"NOT CONVERGED, so do not rely on this fit. The chains differ most in {names[worst]}."
        )
        return Judgement(False, False, f"{text} {_CONTINUE}")

    @property
    def ok(self) -> bool:
        """Whether the chains converged and the model describes the data."""
        return self.judgement.ok

    @property
    def verdict(self) -> str:
        """That in words, with the likely cause and the line to change if not."""
        return self.judgement.text

    @cached_property
    def posterior(self) -> xr.Dataset:
        """A (chain, draw) array per parameter. `a_by_study` holds the value in each study."""
        return saving.as_dataset(self.problem.space, self.draws)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By parameter: mean, sd, median, the central 95% interval and the diagnostics."""
        flat = self.sample()
        lower, median, upper = np.quantile(flat, [0.025, 0.5, 0.975], axis=0)
        columns = {
            "mean": flat.mean(axis=0),
            "sd": flat.std(axis=0, ddof=1),
            "lower": lower,
            "median": median,
            "upper": upper,
            "ess_bulk": self.diagnosis.ess,
            "ess_tail": [tail_ess(column) for column in np.moveaxis(self.draws, 2, 0)],
            "r_hat": self.diagnosis.r_hat,
        }
        return pd.DataFrame(columns, index=pd.Index(self.problem.space.names, name="parameter"))

    @cached_property
    def modes(self) -> pd.DataFrame:
        """By separate answer, from 1 on, and shared parameter: its share, median and 95% interval.

        Most posteriors have one answer. Where there are more, an interval in `table` spans them.
        """
        space = self.problem.space
        draws, parts = self.sample()[:, : space.shared], {}
        for number, members in enumerate(separate(space.shared_free(draws.T)), start=1):
            ends = np.quantile(draws[members], [0.025, 0.5, 0.975], axis=0)
            columns = dict(zip(("lower", "median", "upper"), ends, strict=True))
            share = len(members) / len(draws)
            parts[number] = pd.DataFrame({"share": share, **columns}, space.index[: space.shared])
        return pd.concat(parts, names=["answer"])

    @property
    def ambiguity(self) -> tuple[str, ...]:
        """If the data allow separate answers, lines that give each one's share and what differs."""
        modes = self.modes
        if not self.converged or (count := len(modes.index.unique("answer"))) < 2:
            return ()
        ends = modes.groupby("parameter", sort=False)
        apart = ends["lower"].max() > ends["upper"].min()
        lines = [
            f"The data and the priors allow {count} separate answers, and the overall intervals "
            "span them. To keep only one, narrow a prior."
        ]
        for number, own in modes.groupby("answer"):
            values = ", ".join(
                f"{name} {row.median:.3g} ({row.lower:.3g} to {row.upper:.3g})"
                for (_, name), row in zip(own.index, own.itertuples(), strict=True)
                if apart[name]
            )
            lines.append(
                f"    Answer {number}, with probability {own['share'].iloc[0]:.0%}: {values}"
            )
        return tuple(lines)

    def summary(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    @property
    def convergence(self) -> str:
        """The figures on which `converged` rests, in words."""
        chains, length, _ = self.draws.shape
        return (
            f"R-hat at most {self.diagnosis.r_hat.max():.4f} and bulk ESS at least "
            f"{math.floor(self.diagnosis.ess.min()):,}, from {chains} x {length:,} draws given "
            f"{len(self.data):,} values. {self.failures:,} of {self.solves:,} solves failed."
        )

    @property
    def headline(self) -> str:
        """The verdict, any separate answers, and what was left out or assumed."""
        lines = [
            self.verdict,
            self.convergence,
            *self.ambiguity,
            *self.problem.remarks,
        ]
        if self.assumed:
            lines += ["Assumed:", *(f"    {line}" for line in self.assumed)]
        return "\n".join(lines)

    def sample(self, count: int | None = None, rng: np.random.Generator | None = None) -> Floats:
        """Draws as (sample, parameter): all, or `count` spaced evenly, or chosen by `rng`."""
        flat = self.draws.reshape(-1, self.draws.shape[2])
        if count is None:
            return flat
        count = as_count(count, "draws")
        if rng is None:
            return flat[np.arange(count) * len(flat) // count]
        return flat[np.resize(rng.permutation(len(flat)), count)]

    def pointwise(self) -> Floats:
        """The log-likelihood of each row of `data`, (chain, draw, row)."""
        return self.problem.pointwise(self.sample()).reshape(*self.draws.shape[:2], -1)

    def log_predictive(self, data: Any, draws: int = 4000, seed: int | None = None) -> Floats:
        """The log predictive density of each row of other data, on its own.

        Groups that were not fitted are integrated over. A variable that was not fitted gets NaN.
        """
        other, values, _ = self._carried(data, draws, seed)
        density = np.full(len(other.used), np.nan)
        density[other.used] = np.logaddexp.reduce(other.pointwise(values)) - math.log(len(values))
        return density

    def predict(self, data: Any, draws: int = 4000, seed: int | None = None) -> Floats:
        """What the rows of other data might have been, noise included, as (sample, row)."""
        other, values, rng = self._carried(data, draws, seed)
        predicted = np.full((len(values), len(other.used)), np.nan)
        predicted[:, other.used] = other.replicate(values, rng)
        return predicted

    def plot(self) -> Figure:
        """The posterior of each shared parameter, over its prior."""
        from hortega.figures.distributions import draw_distributions

        space = self.problem.space
        priors = {n: prior.log_density for n, prior in zip(space.names, space.priors, strict=False)}
        return draw_distributions(self._shared(), priors)

    def plot_pairs(self) -> Figure:
        """The joint posterior of every two shared parameters."""
        from hortega.figures.distributions import draw_pairs

        return draw_pairs(self._shared())

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a NetCDF file that `load` and ArviZ open."""
        record = {
            "seed": self.seed,
            "settings": dict(self.settings),
            "warnings": self.warnings,
            "converged": self.converged,
            "solves": self.solves,
            "failures": self.failures,
        }
        saving.write(path, self.problem, self.draws, record, overwrite=overwrite)

    def _shared(self) -> dict[str, Floats]:
        space = self.problem.space
        return dict(zip(space.names[: space.shared], self.sample().T, strict=False))

    def _carried(
        self, data: Any, draws: int, seed: int | None
    ) -> tuple[Problem, Floats, np.random.Generator]:
        rng = np.random.default_rng(choose_seed(self.seed if seed is None else seed))
        other = on_other_rows(self.problem, data)
        return other, other.space.carry(self.problem.space, self.sample(draws), rng), rng


def conclude(
    problem: Problem,
    draws: Floats,
    *,
    ess: float,
    seed: int,
    settings: Mapping[str, Any],
    solves: int = 0,
    failures: int = 0,
    notes: tuple[str, ...] = (),
    diagnosis: Diagnosis | None = None,
    failure: str | None = None,
    doubt: str | None = None,
) -> Fit:
    """Judge any sampler's draws (chain, draw, parameter), and warn of what is wrong with them."""
    diagnosis = diagnosis or diagnose(draws)
    names, messages = problem.space.names, [*problem.notes, *notes]
    if failures > NOTABLE_FAILURES * solves:
        messages.append(
            f"{failures:,} of {solves:,} solves failed, and those parameter values were treated "
            "as impossible. That does no harm if they are far from the estimates."
            f"{f' For example: {failure}' if failure else ''}"
        )
    if not (converged := diagnosis.meets(ess)):
        worst, least = int(diagnosis.r_hat.argmax()), int(diagnosis.ess.argmin())
        messages.append(
            f"The chains have not converged, so do not rely on this fit. R-hat is "
            f"{diagnosis.r_hat[worst]:.3f} for {names[worst]} (wanted: below {R_HAT_LIMIT}), and "
            f"the bulk ESS is {math.floor(diagnosis.ess[least]):,} for {names[least]} (wanted: "
            f"{ess:,.0f}). {_CONTINUE} Or narrow the priors, or fix the parameters that "
            "`identify` says the data cannot tell."
        )
    elif doubt:
        converged = False
        messages.append(
            f"The chains have not converged, so do not rely on this fit. {doubt} {_CONTINUE}"
        )
    draws.flags.writeable = False
    return Fit(
        problem=problem,
        draws=draws,
        diagnosis=diagnosis,
        converged=converged,
        solves=solves,
        failures=failures,
        seed=seed,
        settings=settings,
        warnings=warn(*messages),
    )


def load(path: PathLike) -> Fit:
    """Read a fit that `Fit.save` wrote. Nothing in the file is run."""
    with saving.reading(path):
        problem, draws, record = saving.read(path)
        draws.flags.writeable = False
        diagnosis = diagnose(draws)
        record["warnings"] = tuple(record["warnings"])
        return Fit(problem=problem, draws=draws, diagnosis=diagnosis, **record)
