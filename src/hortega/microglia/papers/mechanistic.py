"""The mechanistic paper, computed again, and its claims."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

import hortega as ht
from hortega.core.workers import Workers
from hortega.microglia import recipes, study
from hortega.microglia.papers import measures
from hortega.microglia.papers.claims import Claim, near
from hortega.microglia.papers.measures import CELLS, Curves, at_means, largest_shift, posterior
from hortega.sensitivity.result import Sensitivity

# Most of what follows comes in two versions, keyed by whether day 5 is among the data.
DAY_5 = {True: "with day 5", False: "without day 5"}
FIGURE_2 = {
    "M1": [5, 27.5, 122.5, 139.8, 325, 445, 816.67],
    "M2": [5, 78.33, 179.5, 126.4, 800, 319, 136.67],
}
TOP_FIVE = ("a", "L_M2", "t_M2", "s_21", "L_M1")
TABLE_4 = {
    True: dict(zip(TOP_FIVE, (513.18, 0.70, 2.89, 0.30, 0.14), strict=True)),
    False: dict(zip(TOP_FIVE, (479.61, 0.63, 2.75, 0.32, 0.16), strict=True)),
}
NOMINAL_SQUARES = {True: 260_700, False: 85_453}
FITTED_SQUARES = {True: 75_660, False: 18_326}
TAKEOVER = {True: 4.2, False: 3.9}
# The paper does not say which poorer nominal values it tried.
POORER = 0.7
SIDE_STEPS = 50_000


@dataclass(frozen=True)
class Mechanistic:
    """Everything that is computed for the paper.

    Attributes:
        indices: By estimator.
        printed: The chains under the likelihood as printed, with a variance of 1.
        fits: The chains with the noise estimated.
        poorer: Fits with day 5 from poorer nominal values: as the start, and as the priors too.
        variant: The suggested variant's fit, keyed by whether day 35 is among the data.
    """

    model: ht.Model
    nominal: Curves
    table_4: Mapping[bool, Curves]
    indices: Mapping[str, Sensitivity]
    printed: Mapping[bool, ht.Fit]
    fits: Mapping[bool, ht.Fit]
    fitted: Mapping[bool, Curves]
    forecasts: Mapping[bool, Curves]
    poorer: Mapping[str, ht.Fit]
    variant: Mapping[bool, ht.Fit]
    variant_forecasts: Mapping[bool, Curves]
    least_squares: Mapping[bool, float]

    @property
    def trusted(self) -> list[ht.Fit]:
        """The fits that claims rest on, all of which should have converged."""
        return [*self.fits.values(), *self.poorer.values(), *self.variant.values()]


def compute(seed: int, workers: Workers) -> Mechanistic:
    """Run the paper's analyses, and the checks of what it says in passing."""
    model, means = study.model(), {day_5: measures.means(day_5=day_5) for day_5 in DAY_5}
    fits = {day_5: recipes.metropolis(model, means[day_5], seed) for day_5 in DAY_5}
    values = {name: POORER * model.parameters[name] for name in TOP_FIVE}
    moved = (f"{n} ~ normal({x}, {model.priors[n].arguments[1]})" for n, x in values.items())
    poorer = {"start": model.with_values(values)}
    poorer["priors"] = poorer["start"].with_lines("\n".join(moved))
    late = ht.read_data(pd.concat([means[False].table, measures.day_35().averaged().table]))
    variant = {
        day_35: ht.calibrate(
            recipes.variant().with_lines(recipes.NOISE), data, seed=seed, workers=workers
        )
        for day_35, data in ((False, means[False]), (True, late))
    }
    return Mechanistic(
        model=model,
        nominal=Curves.solved(model),
        table_4={day_5: Curves.solved(model.with_values(TABLE_4[day_5])) for day_5 in DAY_5},
        indices={e: recipes.sensitivity(model, seed, workers, e) for e in ("jansen", "uncentred")},
        printed={day_5: recipes.metropolis(model, means[day_5], seed, 1.0) for day_5 in DAY_5},
        fits=fits,
        fitted={day_5: Curves.solved(at_means(fit)) for day_5, fit in fits.items()},
        forecasts={day_5: Curves.of(recipes.forecast(fit, seed)) for day_5, fit in fits.items()},
        poorer={
            key: recipes.metropolis(other, means[True], seed + 1, steps=SIDE_STEPS)
            for key, other in poorer.items()
        },
        variant=variant,
        variant_forecasts={
            day_35: Curves.of(recipes.forecast(fit, seed, until=100, step=0.5))
            for day_35, fit in variant.items()
        },
        least_squares={day_5: _least_squares(model, means[day_5], seed) for day_5 in DAY_5},
    )


def claims(found: Mechanistic) -> Iterator[Claim]:
    """In the order of the paper."""
    for group in (_data, _nominal, _sensitivity, _estimates, _posterior, _forecasts, _variant):
        yield from group(found)


def _least_squares(model: ht.Model, means: ht.Observations, seed: int) -> float:
    """The least sum of squares that the five parameters reach, whatever their priors say."""
    plain = model.with_lines(recipes.NOISE)
    best = ht.optimise(plain, means, objective="likelihood", starts=8, seed=seed, workers=1)
    return Curves.solved(best.model).sum_of_squares(means)


def _data(found: Mechanistic) -> Iterator[Claim]:
    data = measures.counts()
    table = data.table
    gap = (data.mean() - pd.DataFrame(FIGURE_2, index=data.mean().index)).abs().to_numpy().max()
    yield Claim("Figure 2 holds the means of Figure 1 (largest gap)", 0, gap, high=0.005)
    why = "The paper contradicts the table in its own Figure 1, whose means are those of Figure 2."
    by_day = table.groupby(["variable", "time"])["value"]
    yield near("Highest M2 count on day 2", 169, by_day.max()["M2", 2], 0, why)
    yield near("Lowest M1 count on day 3", 7, by_day.min()["M1", 3], 0, why)
    for name in ("Li 2018", "Li 2023"):
        last = table[table["study"] == name]["time"].max()
        yield near(f"Last day measured by {name}, as Table 1 gives it", 3, last, 0, why)
    yield Claim(
        "The counts at day 35 are from Suenaga et al. (2015)",
        "M1 550, M2 50",
        math.nan,
        explanation="They are taken from the authors' plot. That study has not been consulted.",
    )


def _nominal(found: Mechanistic) -> Iterator[Claim]:
    # The paper reads its times off a grid of 0.1 days.
    yield near("Days of M2 dominance, nominal values", 3.9, found.nominal.takeover, 0.1)
    for day_5, label in DAY_5.items():
        rounding = {"L_M2": 0.005, "t_M2": 0.005, "s_21": -0.005, "L_M1": -0.005}
        values = {name: x + rounding.get(name, 0) for name, x in TABLE_4[day_5].items()}
        latest = Curves.solved(found.model.with_values(values)).takeover
        yield near(
            f"Days of M2 dominance, Table 4's values {label}",
            TAKEOVER[day_5],
            found.table_4[day_5].takeover,
            0.1,
            f"Table 4 gives two decimals. Values that round to it give times up to {latest:.2f}.",
        )
    for day_5, label in DAY_5.items():
        means, least = measures.means(day_5=day_5), found.least_squares[day_5]
        for name, published, curves in (
            ("nominal values", NOMINAL_SQUARES[day_5], found.nominal),
            ("Table 4's values", FITTED_SQUARES[day_5], found.table_4[day_5]),
        ):
            why = (
                f"No values of the five parameters were found to give less than {least:,.0f}, "
                "so the published figure is beyond this model's reach."
                if published < least
                else "Equation 4.14, with the paper's own equations, values and means, gives the "
                "computed figure. Nothing random or fitted enters it."
            )
            squares = curves.sum_of_squares(means)
            yield near(f"Sum of squares, {name}, {label}", published, squares, published / 20, why)


def _sensitivity(found: Mechanistic) -> Iterator[Claim]:
    totals = {name: indices.table["total"] for name, indices in found.indices.items()}
    why = "L_M1 and mu_M1 are nearly tied, within the error of this estimate."
    for rank, name in enumerate(TOP_FIVE, start=1):
        computed = totals["jansen"].rank(ascending=False)[name]
        yield near(f"Rank of {name} by generalized total Sobol index", rank, computed, 0, why)
    same = sum(a == b for a, b in zip(totals["uncentred"].index, TOP_FIVE, strict=False))
    yield near("Top five ranks that equations 4.9-4.13 give as published", 5, same, 0, why)
    yield Claim(
        "Equations 4.9-4.13 estimate the total index (largest gap to Jansen's estimator)",
        "the same index",
        (totals["jansen"] - totals["uncentred"]).abs().max(),
        high=0.01,
        explanation="They are not centred, and lose accuracy when the mean is large beside the sd.",
    )


def _estimates(found: Mechanistic) -> Iterator[Claim]:
    for day_5, label in DAY_5.items():
        draws, chain = posterior(found.fits[day_5]), found.printed[day_5]
        for name, published in TABLE_4[day_5].items():
            yield near(
                f"Posterior mean of {name} {label}, noise estimated (to half a posterior sd)",
                published,
                draws[name].mean(),
                draws[name].std() / 2,
                "The printed likelihood does not give Table 4, and the one that did is not known. "
                "The data tell of a only through a*L_M1 and a*L_M2.",
            )
        yield near(
            f"Posterior mean of t_M2 {label}, unit variance as printed (to half a posterior sd)",
            TABLE_4[day_5]["t_M2"],
            posterior(chain)["t_M2"].mean(),
            draws["t_M2"].std() / 2,
            f"With a variance of 1 the chain accepts {chain.settings['accepted']} of "
            f"{recipes.STEPS:,} proposals, and heads for the least-squares values. Table 4 is near "
            "what an estimated noise gives, so that is probably what was run.",
        )
        yield near(
            f"Days of M2 dominance at the posterior means {label}, noise estimated",
            TAKEOVER[day_5],
            found.fitted[day_5].takeover,
            0.25,
            "The posterior means differ a little from those of Table 4.",
        )


def _posterior(found: Mechanistic) -> Iterator[Claim]:
    fit, model = found.fits[True], found.model
    draws = posterior(fit)
    for name in ("t_M2", "L_M1"):
        centre, sd = model.priors[name].arguments
        shift = abs(draws[name].mean() - centre) / sd
        yield Claim(f"{name} stays near its prior (shift in prior sds)", "similar", shift, high=0.5)
    correlations = np.corrcoef([draws[name] for name in TOP_FIVE]) - np.eye(len(TOP_FIVE))
    yield Claim(
        "No two parameters are strongly correlated (largest size of a correlation)",
        "none strong",
        np.abs(correlations).max(),
        high=0.7,
    )
    values = model.parameters
    traded = {"a": 2 * values["a"], "L_M1": values["L_M1"] / 2, "L_M2": values["L_M2"] / 2}
    other = Curves.solved(model.with_values(traded))
    yield Claim(
        "The fitted parameters are identifiable (cells by which twice a, with half of each L, "
        "changes a curve)",
        "identifiable",
        max(np.abs(other.mean[cell] - found.nominal.mean[cell]).max() for cell in CELLS),
        low=0.01,
        explanation="Only a*L_M1 and a*L_M2 enter the equations. The priors alone part the three.",
    )
    yield Claim(
        "Estimates are similar with and without day 5 (largest shift in posterior sds)",
        "similar",
        largest_shift(fit, found.fits[False]),
        high=1,
    )
    for key, use in (("start", "the chain's start"), ("priors", "the start and the priors' means")):
        yield Claim(
            f"Poorer nominal values ({POORER:.0%} of each) as {use} give similar estimates "
            "(largest shift in posterior sds)",
            "similar",
            largest_shift(fit, found.poorer[key]),
            high=1,
            explanation="The paper centres its priors on the nominal values, and 12 noisy means "
            "move the estimates little from there. It does not say which values it tried.",
        )


def _forecasts(found: Mechanistic) -> Iterator[Claim]:
    means, (kept, omitted) = (
        measures.counts().mean(),
        (found.forecasts[key] for key in (True, False)),
    )
    for day_5, label in DAY_5.items():
        distance = found.forecasts[day_5].distance("M2", 5, means["M2"][5])
        yield Claim(f"M2 on day 5 is above the band {label} (sds)", "outside", distance, low=2)
    days = (kept.times >= 2) & (kept.times <= 5)
    upper = [curves.mean["M2"] + 2 * curves.sd["M2"] for curves in (kept, omitted)]
    higher = (upper[0] - upper[1])[days].min()
    yield Claim("Day 5 raises M2's band on days 2 to 5 (least rise)", "higher", higher, low=0)
    errors = [abs(curves.at("M1", 14) - means["M1"][14]) for curves in (omitted, kept)]
    closer = errors[0] - errors[1]
    yield Claim("Day 5 brings M1 nearer to its mean on day 14 (cells)", "closer", closer, low=0)
    for cell in CELLS:
        yield Claim(
            f"The band holds {cell} on day 35 (sds from the mean)",
            "inside",
            omitted.held_out(cell),
            -2,
            2,
            "The value is near the edge of a band that is drawn from only 1,000 curves.",
        )
    claim = "M1 far exceeds M2 from day 14 on (least gap between the bands)"
    yield Claim(claim, "more M1", omitted.least_lead, low=0)
    change = max(abs(omitted.at(cell, 50) / omitted.at(cell, 14) - 1) for cell in CELLS)
    claim = "Counts are nearly constant from day 14 to 50 (largest relative change)"
    yield Claim(claim, "near constant", change, high=0.25)


def _variant(found: Mechanistic) -> Iterator[Claim]:
    curves = found.variant_forecasts[True]
    for cell in CELLS:
        yield Claim(
            f"A falling M1 activation can hold {cell} on day 35 (sds, with that day fitted)",
            "inside",
            curves.held_out(cell),
            -2,
            2,
            "The value is near the edge of a band that is drawn from only 1,000 curves.",
        )
    yield Claim(
        "With it, counts return towards baseline (largest share of the peak left on day 100)",
        "return",
        max(curves.at(cell, 100) / curves.mean[cell].max() for cell in CELLS),
        high=0.1,
    )
