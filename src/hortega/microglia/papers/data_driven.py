"""The data-driven paper, computed again, and its claims."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

import hortega as ht
from hortega.core.workers import Workers
from hortega.microglia import recipes
from hortega.microglia.papers import measures
from hortega.microglia.papers.claims import Claim, near
from hortega.microglia.papers.measures import CELLS, Curves, largest_shift, posterior
from hortega.sensitivity.result import Sensitivity

# The coefficients and posterior means are known at second hand, and not from the paper's text.
COEFFICIENTS = (32.96499, -0.13765, 0.31567, 70.34152, -0.15695, 0.02174)
POSTERIOR_MEANS = {"theta_3": 0.3150, "theta_4": 78.513, "theta_5": -0.1550}
PROXIES = 2000
SIDE_STEPS = 50_000
FURTHER_TERMS = {
    "cubic": ("M1^3", "M1^2*M2", "M1*M2^2", "M2^3"),
    "trigonometric": ("sin(M1)", "cos(M1)", "sin(M2)", "cos(M2)"),
    # exp(M1) is beyond double precision on day 14.
    "exponential": ("exp(M2)",),
}


@dataclass(frozen=True)
class DataDriven:
    """Everything that is computed for the paper.

    Attributes:
        rescaled: The same regression, with the counts in hundreds.
        further: Each further term's coefficients, when it alone is added to the linear terms.
        fits: By method and data: "Metropolis", "DRAM", "authors' variance" and "without day 5".
        repeated: ESINDy + DBN over many proxy sets.
        bands: Model 5 under each kind of variance, and the repeated network.
    """

    equations: ht.Equations
    rescaled: ht.Equations
    further: pd.DataFrame
    solution: Curves
    indices: Sensitivity
    fits: Mapping[str, ht.Fit]
    forecasts: Mapping[bool, Curves]
    curves: ht.Observations
    proxy: ht.Observations
    ensemble: ht.Ensemble
    repeated: ht.Network
    model_5: ht.Network
    bands: Mapping[str, Curves]

    @property
    def distinct(self) -> pd.Series[int]:
        """For each proxy set, how many distinct models the six subsets of the library give."""
        return pd.Series([len({fit.tobytes() for fit in fits}) for fits in self._kept])

    @property
    def nonlinear(self) -> int:
        """In how many proxy sets some subset of the library keeps a nonlinear term."""
        return int(self._kept[..., 3:].any(axis=(1, 2, 3)).sum())

    @property
    def _kept(self) -> np.ndarray:
        return np.asarray(self.repeated.by_subset).astype(bool)


def compute(seed: int, workers: Workers) -> DataDriven:
    """Run SINDy + DE and ESINDy + DBN, and the checks of what the paper says in passing."""
    data, means = measures.counts(), measures.means(day_5=True)
    equations = recipes.sindy(data)
    indices = recipes.sensitivity(equations.model, seed, workers)
    model = recipes.with_top_three(equations.model, indices)
    authors = model.with_lines(recipes.AUTHORS_NOISE)
    fits = {
        "Metropolis": recipes.metropolis(model, means, seed),
        "DRAM": recipes.metropolis(model, means, seed, method="dram", steps=SIDE_STEPS),
        "authors' variance": recipes.metropolis(authors, means, seed, None, steps=SIDE_STEPS),
        "without day 5": recipes.metropolis(
            model, measures.means(day_5=False), seed, steps=2 * SIDE_STEPS
        ),
    }
    further = {
        (family, term): recipes.sindy(data, degree=1, terms=term).coefficients[:, -1]
        for family, terms in FURTHER_TERMS.items()
        for term in terms
    }
    proxy, repeated = (
        recipes.proxy(data, seed),
        recipes.esindy_dbn(data, seed, PROXIES, bounded=False),
    )
    model_5 = recipes.model_5(seed)
    return DataDriven(
        equations=equations,
        rescaled=recipes.sindy(ht.read_data(data.table.assign(value=data.table["value"] / 100))),
        further=pd.DataFrame(further, index=list(CELLS)).T.rename_axis(["family", "term"]),
        solution=Curves.solved(equations.model),
        indices=indices,
        fits=fits,
        forecasts={
            True: Curves.of(recipes.forecast(fits["Metropolis"], seed)),
            False: Curves.of(recipes.forecast(fits["without day 5"], seed)),
        },
        curves=recipes.proxy(data, seed, noise=0),
        proxy=proxy,
        ensemble=recipes.esindy(proxy, seed),
        repeated=repeated,
        model_5=model_5,
        bands={
            "error": Curves.exact(model_5),
            "propagated": Curves.exact(recipes.model_5(seed, "propagated")),
        },
    )


def claims(found: DataDriven) -> Iterator[Claim]:
    """In the order of the paper."""
    for group in (_regression, _estimates, _forecast, _ensemble, _network):
        yield from group(found)


def _regression(found: DataDriven) -> Iterator[Claim]:
    coefficients = found.equations.coefficients
    for number, (published, computed) in enumerate(
        zip(COEFFICIENTS, coefficients[:, :3].ravel(), strict=True), start=1
    ):
        yield near(f"SINDy coefficient theta_{number}", published, computed, abs(published) / 1000)
    yield near("Nonlinear terms that SINDy keeps", 0, int(np.count_nonzero(coefficients[:, 3:])), 0)
    yield near(
        "Only linear terms are needed (nonlinear terms kept with the counts in hundreds)",
        0,
        int(np.count_nonzero(found.rescaled.coefficients[:, 3:])),
        0,
        "The threshold acts on raw coefficients. With counts in the hundreds it drops quadratic "
        "terms for their scale alone, so their absence says little of interactions between cells.",
    )
    for family in FURTHER_TERMS:
        yield near(
            f"{family.capitalize()} terms are eliminated (coefficients kept, trying each alone)",
            0,
            int(np.count_nonzero(found.further.loc[family])),
            0,
            "A sine or cosine is at most 1, so its coefficient is about as large as the slopes, "
            "far above 0.01. The paper does not give the library that it tried, and six points "
            "cannot determine one of more than six terms.",
        )


def _estimates(found: DataDriven) -> Iterator[Claim]:
    top = set(found.indices.most_sensitive(3)) & POSTERIOR_MEANS.keys()
    yield near(
        "Of theta_3, theta_4 and theta_5, those among the three most sensitive", 3, len(top), 0
    )
    for key, label in (("Metropolis", "density 1/sd"), ("authors' variance", "authors' update")):
        draws = posterior(found.fits[key])
        for name, published in POSTERIOR_MEANS.items():
            yield near(
                f"Posterior mean of {name}, noise sampled with {label} (to half a posterior sd)",
                published,
                draws[name].mean(),
                draws[name].std() / 2,
            )
    yield Claim(
        "Metropolis and DRAM agree (largest shift in posterior sds)",
        "similar",
        largest_shift(found.fits["Metropolis"], found.fits["DRAM"]),
        high=0.2,
    )


def _forecast(found: DataDriven) -> Iterator[Claim]:
    curves = found.forecasts[True]
    yield near("SINDy + DE: about four days of M2 dominance", 4, curves.takeover, 1)
    claim = "SINDy + DE: the band holds M1 on day 35 (sds from the mean)"
    yield Claim(claim, "inside", curves.held_out("M1"), -2, 2)
    claim = "SINDy + DE: M2 on day 35 is below the band (sds from the mean)"
    yield Claim(claim, "outside", curves.held_out("M2"), high=-2)
    claim = "SINDy + DE: M1 far exceeds M2 from day 14 on (least gap between the bands)"
    yield Claim(claim, "more M1", curves.least_lead, low=0)
    for cell in CELLS:
        claim = f"SINDy + DE: {cell} falls and then rises again (cells regained)"
        yield Claim(claim, "rises", curves.trough(cell)[1], low=1)
    yield near(
        "SINDy + DE: the day on which M2 turns to rise",
        25,
        curves.trough("M2")[0],
        3,
        "The paper reads the day off a plot. M2 is rising on day 25, having turned earlier.",
    )
    claim = "SINDy + DE: M1 stays raised (day 50 over baseline)"
    yield Claim(claim, "elevated", curves.at("M1", 50) / curves.at("M1", 0), low=10)


def _ensemble(found: DataDriven) -> Iterator[Claim]:
    distinct = found.distinct
    yield near(
        "Distinct models from ESINDy",
        16,
        len(found.ensemble.frequencies),
        0,
        "Five of six terms can be chosen in six ways, and each way always gives the same fit, so "
        f"one proxy set gives at most 6 models. Over {len(distinct):,} proxy sets the commonest "
        f"count is {distinct.mode()[0]}, and the greatest {distinct.max()}.",
    )
    yield Claim(
        "No ESINDy model has a nonlinear term (share of proxy sets in which one does)",
        "none",
        found.nonlinear / len(distinct),
        high=0.05,
    )
    yield Claim(
        "Model 5's weights, to their last digit",
        "equations 3.6 and 3.7",
        math.nan,
        explanation="They come from one draw of proxy noise, which was not published.",
    )
    ranges = np.quantile(found.repeated.coefficients, [0.025, 0.5, 0.975], axis=0)
    for row, (child, weights) in enumerate(found.model_5.weights.iterrows()):
        for column, (term, published) in enumerate(weights.items()):
            low, median, high = ranges[:, row, column]
            # The median agrees just if the published weight is within the range.
            yield Claim(
                f"Model 5: weight of {term} in {child} (median of proxy sets, to their 95% range)",
                published,
                median,
                published - (high - median),
                published + (median - low),
            )


def _network(found: DataDriven) -> Iterator[Claim]:
    band = found.bands["error"]
    yield near("Model 5: about four days of M2 dominance", 4, band.takeover, 1)
    why = "The paper reads the day off a plot, on which the turn is slight."
    yield near("Model 5: the day on which M1 starts to fall", 14, band.peak_day("M1"), 3, why)
    yield near("Model 5: the day on which M1 turns to rise", 25, band.trough("M1")[0], 3, why)
    yield near("Model 5: the day on which M2 turns to rise", 20, band.trough("M2")[0], 3, why)
    held = measures.day_35().mean()["M1"].iloc[0]
    yield near(
        "Model 5: the mean of M1 meets the count on day 35", held, band.at("M1", 35), held / 20
    )
    claim = "Model 5: M2 on day 35 is below the band (sds from the mean)"
    yield Claim(claim, "outside", band.held_out("M2"), high=-1.96)
    claim = "Model 5: M1's band widens on day 14 (its sd over the greatest before)"
    yield Claim(claim, "widens", band.sd["M1"][14] / band.sd["M1"][:14].max(), low=2)
    yield Claim(
        "Model 5: M2's band keeps about one width (greatest over least sd, from day 2)",
        "the same width",
        band.sd["M2"][2:].max() / band.sd["M2"][2:].min(),
        high=2,
        explanation="The sd is the error on the latest measured day, as in the authors' script, "
        "so it jumps from day to day. The formula was not in the text that was available.",
    )
    claim = "Model 5: M1 far exceeds M2 from day 14 on (least gap between the bands)"
    yield Claim(claim, "more M1", band.least_lead, low=0)
