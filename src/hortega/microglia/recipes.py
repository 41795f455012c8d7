"""The analyses of Amato and Arnold's two papers, as calls of Hortega's public functions.

The mechanistic paper is arXiv:2403.15284, and the data-driven one is arXiv:2404.10915.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import hortega as ht
from hortega.microglia import study

if TYPE_CHECKING:
    from hortega.core.workers import Workers
    from hortega.sensitivity.result import Sensitivity

VARIANT_FILE = Path(__file__).with_name("variant.ode")
OUTLYING_DAY = 5
STEPS, BURN_IN = 200_000, 10_000
THRESHOLD = 0.01
SLOPE_DEGREES = {"M1": 4, "M2": 2}
PROXY_NOISE = 0.2
PROXY_DEGREES = {"M1": 3, "M2": 2}

MODEL_5 = """
M1[t+1] = 31.9208 + 0.8605*M1 + 0.3745*M2
M2[t+1] = 75.2415 - 0.1089*M1 + 0.8910*M2
M1(0) = 5
M2(0) = 5
"""

NOISE = """
observe M1 ~ normal(M1, sigma)
observe M2 ~ normal(M2, sigma)
"""

# The authors' script samples the variance with N0 = 2, and counts the 12 values as 7. The chain
# then has the target that a prior density in proportion to sigma^2 gives.
AUTHORS_NOISE = NOISE + "sigma ~ gamma(3, 1e-7, upper=5000)"


def means(*, day_5: bool) -> ht.Observations:
    """The mean over the studies on each day, to which both papers fit."""
    data = study.data()
    return (data if day_5 else data.without(times=OUTLYING_DAY)).averaged()


def variant() -> ht.Model:
    """The mechanistic model with an activation to M1 that falls again."""
    return ht.parse_model(VARIANT_FILE.read_text(encoding="utf-8"), name=VARIANT_FILE.stem)


def sensitivity(
    model: ht.Model, seed: int, workers: Workers = None, estimator: str = "jansen"
) -> Sensitivity:
    """Sobol' indices of the integrals over 14 days, with each parameter at 80% to 120%."""
    return ht.sobol(
        model, until=14, spread=0.2, samples=25_000, estimator=estimator, seed=seed, workers=workers
    )


def metropolis(
    model: ht.Model,
    data: ht.Observations,
    seed: int,
    variance: float | str | None = "sampled",
    method: str = "metropolis",
    steps: int = STEPS,
) -> ht.Fit:
    """One chain from the nominal values, whose proposal has the variances of the priors.

    The mechanistic paper prints its likelihood with `variance=1`.
    """
    return ht.calibrate(
        model,
        data,
        method=method,
        variance=variance,
        proposal="prior",
        chains=1,
        steps=steps,
        burn_in=BURN_IN,
        ess=400,
        seed=seed,
    )


def forecast(source: Any, seed: int, until: int = 50, step: float = 0.1) -> ht.Forecast:
    """A thousand curves, whose `band("sd")` is the papers' mean ± 2 sd."""
    times = np.linspace(0, until, round(until / step) + 1)
    return ht.forecast(source, times, draws=1000, seed=seed, workers=1)


def sindy(data: ht.Observations, **changes: Any) -> ht.Equations:
    """SINDy on the means without day 5, with the slopes of polynomials through them."""
    options: dict[str, Any] = {"threshold": THRESHOLD, "polynomial_degree": SLOPE_DEGREES}
    return ht.sindy(data.averaged(), omit_times=OUTLYING_DAY, **options | changes)


def with_top_three(model: ht.Model, indices: Sensitivity) -> ht.Model:
    """The model with its three most sensitive parameters estimated, under priors of 20%."""
    values = {name: model.parameters[name] for name in indices.most_sensitive(3)}
    priors = (f"{name} ~ normal({x!r}, {0.2 * abs(x)!r})" for name, x in values.items())
    return model.estimating(values).with_lines("\n".join(priors))


def sindy_de(data: ht.Observations, seed: int) -> ht.Fit:
    """SINDy + DE, fitted to the raw values under the default noise so that it can be scored."""
    # A part of the data may have fewer days than the quadratic library has terms, and a
    # polynomial through every point would have wild slopes.
    days = len(data.mean().drop(OUTLYING_DAY, errors="ignore").dropna())
    degrees = {variable: min(degree, days - 2) for variable, degree in SLOPE_DEGREES.items()}
    model = sindy(data, degree=2 if days >= 6 else 1, polynomial_degree=degrees).model
    indices = ht.sobol(model, until=data.table["time"].max(), samples=2048, seed=seed, workers=1)
    shared = (f"{name} is shared" for name in indices.most_sensitive(3))  # as in the paper
    model = with_top_three(model, indices).with_lines("\n".join(shared))
    # Where a quadratic term survives, the posterior can be hopeless: say so early.
    return ht.calibrate(model, data, ess=1000, effort=0.05, seed=seed, workers=1)


def proxy(data: ht.Observations, seed: int, noise: float = PROXY_NOISE) -> ht.Observations:
    """A value for every day: polynomials through the means without day 5, plus noise."""
    return ht.proxy_data(data, PROXY_DEGREES, noise=noise, omit_times=OUTLYING_DAY, seed=seed)


def esindy(proxy: ht.Observations, seed: int) -> ht.Ensemble:
    """A thousand regressions in discrete time, each offered five of the six terms."""
    return ht.ensemble_sindy(
        proxy,
        method="library",
        members=1000,
        subset=5,
        threshold=THRESHOLD,
        discrete=True,
        seed=seed,
    )


def esindy_dbn(
    data: ht.Observations, seed: int, proxies: int = 200, bounded: bool = True
) -> ht.Network:
    """ESINDy + DBN, repeated over many proxy sets and with the variance propagated.

    Counts of cells cannot grow for ever, so by default the versions in which they do are left out.
    """
    return ht.dbn(
        data,
        degree=2,
        threshold=THRESHOLD,
        subset=5,
        proxies=proxies,
        bounded=bounded,
        proxy_degree=PROXY_DEGREES,
        proxy_noise=PROXY_NOISE,
        omit_times=OUTLYING_DAY,
        seed=seed,
    )


def model_5(seed: int, variance: str = "error") -> ht.Network:
    """The network that the data-driven paper prints, by default with its own error band."""
    model = ht.parse_model(MODEL_5, name="Model 5")
    return ht.dbn(model, means(day_5=False), variance=variance, seed=seed)
