"""A model and its data, settled into a likelihood and priors that take batches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hortega.core.arrays import Booleans, Floats
from hortega.core.errors import DataError, InputError, ModelError, require_known
from hortega.data.observations import Observations
from hortega.data.reader.reading import read_data
from hortega.data.units import read_beside
from hortega.likelihood.assumptions import check_design, complete, matching_rows
from hortega.likelihood.rows import Block, Rows, sampling
from hortega.likelihood.space import Space
from hortega.model.model import Model
from hortega.model.noise import FAMILIES, Arguments

Compute = Callable[[Block, Arguments], Any]

MOST_STEPS = 1_000_000
CHUNK = 2**16  # row values evaluated at once: few enough to stay in the cache


class Problem:
    """What is estimated, and how likely the data are for any values of it.

    Methods take `values` as (sample, parameter), in the order of `space.names`.

    Args:
        model: A model, or a PEtab problem in place of both model and data.
        as_given: Score every row that has an `observe` line, and neither check nor drop any.
        correlate: Estimate the correlations of random effects, where there are groups enough.

    Attributes:
        original: The model as it was given.
        model: The model with all that was assumed.
        assumed: The lines that were added to it.
        given: The data as they were given.
        data: The rows that are in the likelihood.
        used: Which of the given rows those are.
        notes: What the user should be warned of, such as a variable that was left out.
        remarks: What was done as a matter of course, but should be said.
    """

    def __init__(
        self,
        model: Any,
        data: Any = None,
        *,
        rtol: float = 1e-6,
        as_given: bool = False,
        correlate: bool = False,
    ) -> None:
        if data is None and hasattr(model, "model") and hasattr(model, "data"):
            model, data, as_given = model.model, model.data, True
        if not isinstance(model, Model) or data is None:
            raise InputError("Give a model, from read_model or parse_model, and then the data.")
        if model.process_noise:
            raise ModelError(
                f"'{next(iter(model.process_noise))}' has process noise, and fitting such a model "
                "is not supported. Write '=' in place of '~' to fit it without, or use dbn."
            )
        self.given = given = read_data(data)
        self.original, self.rtol, self.as_given = model, rtol, as_given
        self.remarks: tuple[str, ...] = ()
        if as_given:
            matched, self.notes = list(model.observations), tuple[str, ...]()
        else:
            matched, self.notes = matching_rows(model, given.table)
        self.used: Booleans = given.table["variable"].isin(matched).to_numpy(copy=True)
        self.data = given.subset(self.used)
        if not as_given:
            self.notes += check_design(model, self.data.table)
        self.model, self.assumed = complete(model, self.data.table, correlate)
        table = self.data.table
        self._refuse(
            table["time"] < model.start_time,
            f"it is before the start at t = {model.start_time:g}. "
            f"Add a line such as: start at t = {table['time'].min():g}",
        )
        self.space = Space(self.model, table)
        self.rows = Rows(self.space, table, rtol, MOST_STEPS)
        if not as_given:
            self._leave_out_starts()
            self._check_support()

    def on(self, data: Any) -> Problem:
        """The same model, assumed lines included, on other rows. See `Space.carry`."""
        other = read_beside(data, self.data)
        # Rows that name no group are taken to come from one that has not been seen.
        lacking = {e.label: "(new)" for e in self.space.effects if e.label not in other.table}
        if self.data.conditions and not other.conditions and len(self.data.conditions) == 1:
            lacking["condition"] = self.data.conditions[0]
        other = Observations(other.table.assign(**lacking), other.units, name=other.name)
        if not set(other.variables) & set(self.model.observations):
            require_known(other.variables[0], self.model.observations, "fitted variable")
        if self.model.differing and not other.conditions:
            check_design(self.model, other.table)
        return Problem(self.model, other, rtol=self.rtol, as_given=True)

    def pooled(self) -> Problem:
        """The same problem with every group at the typical value, and the same shared columns."""
        pooled = copy(self)
        pooled.model = replace(self.model, random_effects=())
        pooled.space = Space(pooled.model, self.data.table)
        return pooled.limited(MOST_STEPS)

    def limited(self, max_steps: int) -> Problem:
        """The same problem, with solves that take more steps than this counted as failed."""
        limited = copy(self)
        limited.rows = Rows(self.space, self.data.table, self.rtol, max_steps)
        return limited

    @cached_property
    def usual_steps(self) -> int | None:
        """About how many solver steps the nominal values take, or None if they fail."""
        steps = 16
        while self.limited(steps).evaluate(self.space.nominal)[1][0]:
            if steps == 16 and self.evaluate(self.space.nominal)[1][0]:
                return None
            steps = min(4 * steps, MOST_STEPS)
            if steps == MOST_STEPS:
                break
        return steps

    def evaluate(self, values: Floats) -> tuple[Floats, Booleans]:
        """The log-likelihood of each sample, and whether a solve failed for it."""
        total, failed = np.zeros(len(np.atleast_2d(values))), []
        with np.errstate(all="ignore"):
            for samples, blocks, failures in self._chunks(values):
                failed.append(failures)
                for block, given in blocks:
                    total[samples] += block.log_likelihood(given).sum(axis=0)
            return _possible(total), np.concatenate([np.zeros(0, dtype=bool), *failed])

    def log_likelihood(self, values: Floats) -> Floats:
        """The log-likelihood of each sample: minus infinity where the model cannot be solved."""
        return self.evaluate(values)[0]

    def log_posterior(self, free: Floats) -> Floats:
        """The unnormalised log posterior density of free points."""
        values, log_prior = self.space.unpack(free)
        return log_prior + self.log_likelihood(values)

    def pointwise(self, values: Floats) -> Floats:
        """The log-likelihood of each row, (sample, row)."""
        return _possible(self.evaluate_rows(values)[0]).T

    def evaluate_rows(self, values: Floats) -> tuple[Floats, Booleans]:
        """The log-likelihood (row, sample), possibly NaN, and the samples whose solve failed."""
        found, failed = self._computed(values, Block.log_likelihood)
        return found[0], failed

    def moments(self, values: Floats) -> Floats:
        """The log-likelihood, prediction and width from one solve, as (3, row, sample)."""
        return self._computed(values, Block.log_likelihood, Block.prediction, Block.width)[0]

    def predict(self, values: Floats) -> Floats:
        """The prediction for each row, (sample, row): NaN where the model cannot be solved."""
        return self._by_row(values, Block.prediction)

    def widths(self, values: Floats) -> Floats:
        """For each row, the sd of the normal noise that would tell as much, (sample, row)."""
        return self._by_row(values, Block.width)

    def cdf(self, values: Floats) -> Floats:
        """The probability of a measurement at or below each row's value, (sample, row)."""

        def below(block: Block, given: Arguments) -> Any:
            return np.exp(block.family.log_tail(block.values, block.of_means(given), upper=False))

        return self._by_row(values, below)

    def replicate(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Data like the rows, before any censoring, (sample, row)."""
        return self._by_row(values, lambda block, x: block.family.draw(block.of_means(x), rng))

    def like_rows(self, variable: str, given: Arguments) -> Arguments:
        """Solved `Noise.arguments`, for a mean of the median `n` and error of a variable's rows."""
        family = FAMILIES[self.model.observations[variable].family]
        own = (self.data.table["variable"] == variable).to_numpy()
        if not own.any():
            return given
        n, sem = (np.median(x[own]) for x in sampling(self.model, self.data.table))
        with np.errstate(all="ignore"):
            return family.of_mean(given, np.median(self.data.table["value"][own]), n, sem)

    def measure(self, variable: str, given: Arguments, rng: np.random.Generator) -> Floats:
        """Measurements like the variable's rows, given its solved `Noise.arguments`."""
        family = FAMILIES[self.model.observations[variable].family]
        with np.errstate(all="ignore"):
            return np.asarray(family.draw(self.like_rows(variable, given), rng), dtype=float)

    def describe_row(self, row: int) -> str:
        """A row of `data`, as a message names it."""
        table = self.data.table
        variable, value, time = (table[key].iloc[row] for key in ("variable", "value", "time"))
        return f"{self.data.name}, row {table.index[row]} ({variable} = {value:g} at time {time:g})"

    def _chunks(
        self, values: Floats
    ) -> Iterator[tuple[slice, list[tuple[Block, Arguments]], Booleans]]:
        columns = np.atleast_2d(values).T
        size = 16 * max(1, CHUNK // (16 * self.rows.count))
        for start in range(0, columns.shape[1], size):
            samples = slice(start, start + size)
            yield samples, *self.rows.arguments(columns[:, samples])

    def _computed(self, values: Floats, *computes: Compute) -> tuple[Floats, Booleans]:
        count = len(np.atleast_2d(values))
        found, failed = np.empty((len(computes), self.rows.count, count)), np.empty(count, bool)
        with np.errstate(all="ignore"):
            for samples, blocks, failed[samples] in self._chunks(values):
                for block, given in blocks:
                    for part, compute in zip(found, computes, strict=True):
                        part[block.rows, samples] = compute(block, given)
        return found, failed

    def _by_row(self, values: Floats, compute: Compute) -> Floats:
        return np.asarray(self._computed(values, compute)[0][0].T)

    def _refuse(self, rows: Any, reason: str) -> None:
        if (found := np.flatnonzero(rows)).size:
            more = f" ({found.size - 1:,} more rows are like it.)" if found.size > 1 else ""
            raise DataError(f"{self.describe_row(found[0])} cannot be used: {reason}{more}")

    def _probes(self, count: int) -> Floats:
        """The nominal values, and free points about them."""
        centre = np.clip(self.space.to_free(self.space.nominal), -1e300, 1e300)
        offsets = np.random.default_rng(0).standard_normal((count, len(self.space)))
        return np.asarray(centre + offsets * self.space.scales * np.linspace(0, 1, count)[:, None])

    def _leave_out_starts(self) -> None:
        """Drop the rows that a fixed start was read from: they would pass for perfect fits."""
        table = self.data.table
        first = (table["time"] == self.model.start_time).to_numpy()
        if "censoring" in table:
            first = first & (table["censoring"] == "").to_numpy()
        if not first.any() or not self.model.states or self.model.steady_start:
            return
        probes = self._probes(4)
        for effect in self.space.effects:
            if effect.parameter not in self.model.dynamic_parameters:
                probes[:, effect.columns] = 0.0
        starts = copy(self)
        starts.rows = Rows(self.space, table[first], self.rtol, MOST_STEPS)
        predicted = starts.predict(self.space.to_values(probes))
        source = np.zeros(len(table), dtype=bool)
        source[first] = np.isclose(predicted, table["value"][first], rtol=1e-9, atol=0).all(axis=0)
        if not source.any():
            return
        if source.all():
            raise DataError("The data hold nothing but the model's own starting values.")
        names = ", ".join(table["variable"][source].unique())
        self.remarks += (
            f"Left out of the likelihood, as the source of a fixed start: {source.sum():,} "
            f"{'value' if source.sum() == 1 else 'values'} of {names} at time "
            f"{self.model.start_time:g}.",
        )
        self.used[np.flatnonzero(self.used)[source]] = False
        self.data = self.data.subset(~source)
        self.space = Space(self.model, self.data.table)
        self.rows = Rows(self.space, self.data.table, self.rtol, MOST_STEPS)

    def _check_support(self) -> None:
        table = self.data.table
        y = table["value"].to_numpy()
        families = np.array([self.model.observations[name].family for name in table["variable"]])
        censored = (table["censoring"] != "").to_numpy() if "censoring" in table else y != y
        single = sampling(self.model, table)[0] == 1
        advice = "Use normal or student noise, or remove the observe line for the default noise."
        for name in dict.fromkeys(families):
            own, support = families == name, FAMILIES[name].support
            if support == "positive":
                self._refuse(own & (y <= 0), f"{name} noise needs positive values. {advice}")
                predicted = self.predict(self.space.to_values(self._probes(32)))
                never = (predicted <= 0).any(axis=0) & ~(predicted > 0).any(axis=0)
                reason = f"the model predicts zero or less there, and {name} noise needs more."
                self._refuse(own & never & ~censored, f"{reason} {advice}")
            elif support != "real":
                self._refuse(own & (y < 0), f"{name} noise has no negative values. {advice}")
            if support == "counts":
                broken = own & single & ~censored & (y != np.rint(y))
                self._refuse(broken, f"{name} noise needs whole numbers. {advice}")


def _possible(log_density: Floats) -> Floats:
    return np.where(log_density < np.inf, log_density, -np.inf)
