"""Learning the transitions of a network from data: many versions, to show how far they differ."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from hortega.core.arrays import Booleans, Floats, as_count
from hortega.core.errors import AnalysisError, DataError, InputError, warn
from hortega.data.observations import Observations
from hortega.learning.assembly import build_model
from hortega.learning.dbn.proxy import fitted_curves, noisy_copies
from hortega.learning.dbn.transitions import Transitions
from hortega.learning.library import Library, build_library
from hortega.learning.sindy.ensemble import Ensemble, ensemble_sindy, most_members
from hortega.learning.sindy.equations import Equations, checked_threshold
from hortega.learning.sindy.regression import Regression
from hortega.learning.sindy.solutions import Solutions, Starts
from hortega.learning.trajectories import followed
from hortega.model.algebra import substitute
from hortega.model.functions import symbol
from hortega.model.model import Model

PROXIES = 200
RESAMPLES = 200
# What the noise of the proxies adds up to over their span, as a share of the curve's sd.
TOTAL_NOISE = 0.3
MOST_SUBSETS = 500
BATCH_CELLS = 2_000_000
# Data are used as they are if this share of their gaps is one step long.
STEPPED_SHARE = 0.8
# A bounded version stays within this many times the largest value, for as many spans of the data.
REACH = 10
MOST_CHECKED_STEPS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Learned:
    """Versions of one set of transitions, each as likely as another.

    Attributes:
        coefficients: (version, equation, term).
        sds: Of the process noise, (version, equation).
        by_subset: With subsets of the library, each one's fit: (version, subset, equation, term).
    """

    library: Library
    coefficients: Floats
    sds: Floats
    start_time: float
    starts: Starts
    by_subset: Floats | None = None
    notes: tuple[str, ...] = ()

    @property
    def typical(self) -> int:
        """The version nearest to the median of all, among those with the commonest terms."""
        flat = self.coefficients.reshape(len(self.coefficients), -1)
        _, groups = np.unique(flat != 0, axis=0, return_inverse=True)
        common = np.flatnonzero(groups.ravel() == np.bincount(groups.ravel()).argmax())
        gaps = (flat[common] - np.median(flat[common], axis=0)) / (
            flat[common].std(axis=0) + 1e-300
        )
        return int(common[(gaps**2).sum(axis=1).argmin()])

    def model(self, coefficients: Floats, sds: Floats) -> Model:
        """The ordinary model with these coefficients (equation, term) and this process noise."""
        return build_model(
            self.library,
            coefficients,
            self.starts,
            start_time=self.start_time,
            discrete=True,
            process_noise=sds,
            name="dbn",
        )

    def transitions(self) -> Transitions:
        """One model with every term that some version has, and each version's values for it."""
        used, noisy = self.coefficients.any(axis=0), self.sds.any(axis=0)
        model = self.model(used.astype(float), noisy.astype(float))
        # The typical version's weights come first, so that they keep their names in its model.
        order = np.argsort(self.coefficients[self.typical][used] == 0, kind="stable")
        names = list(map(symbol, model.parameters))
        renamed = {names[old]: names[new] for new, old in enumerate(order)}
        model = replace(
            model, equations={k: substitute(x, renamed) for k, x in model.equations.items()}
        )
        values = np.hstack([self.coefficients[:, used][:, order], self.sds[:, noisy]])
        return Transitions(model, dict(zip(model.parameters, values.T, strict=True)))


def from_regression(found: Equations | Ensemble, data: Observations | None = None) -> Learned:
    """A regression in discrete time, with its unexplained scatter as the process noise.

    It starts from the first of `data`, if they hold every variable: proxy values start at random.
    """
    equations = found.consensus if isinstance(found, Ensemble) else found
    if not equations.discrete:
        raise InputError("A network needs equations in discrete time: pass discrete=True.")
    # A member that was denied a term shows the worth of that term, and is no rival forecast.
    bagged = isinstance(found, Ensemble) and found.settings["method"] == "bagging"
    coefficients = found.coefficients if bagged else equations.coefficients[None]
    regression = equations.regression
    errors = (equations.residuals**2).sum(axis=0)
    errors *= errors > regression.negligible
    sds = _scatter(errors, len(regression.columns), equations.coefficients)
    started, notes = equations.solutions, found.warnings
    if data is not None and data.variables == equations.library.variables:
        started = _started(equations.library, equations.coefficients, data)
        notes += warn(*(doubt for doubt in started.doubts if doubt not in notes))
    return Learned(
        library=equations.library,
        coefficients=coefficients,
        sds=np.tile(sds, (len(coefficients), 1)),
        start_time=started.time,
        starts=started.starts,
        notes=notes,
    )


def from_data(
    data: Observations,
    seed: int,
    *,
    degree: int = 1,
    threshold: float | None = None,
    proxies: int | None = None,
    proxy_degree: int | Mapping[str, int] | None = None,
    proxy_noise: float | None = None,
    subset: int | None = None,
    omit_times: Sequence[float] | float = (),
    bounded: bool = False,
) -> Learned:
    """Versions from resampling data that come in steps of one, or else from many proxy sets."""
    library = build_library(data.variables, degree)
    if proxies is None and proxy_degree is None and subset is None:
        stepped = _at_steps(data, len(library), omit_times)
        if stepped is not None:
            options: dict[str, Any] = {"threshold": threshold, "omit_times": omit_times}
            learned = from_regression(
                ensemble_sindy(
                    stepped, degree, members=RESAMPLES, discrete=True, seed=seed, **options
                )
            )
            return _bounded(learned, data) if bounded else learned
    curves, notes = fitted_curves(data, proxy_degree, omit_times)
    rows, equations = sum(len(curve.times) - 1 for curve in curves), len(data.variables)
    if rows <= len(library):
        raise DataError(
            f"Too few points for the library: its {len(library)} terms need more steps than the "
            f"{rows} that the data span. Lower the degree, or express time in a smaller unit."
        )
    offered = _subsets(len(library), subset)
    most = most_members(equations * len(offered) + rows, len(library))
    count = as_count(PROXIES if proxies is None else proxies, "proxies", most=most)
    rng = np.random.default_rng(seed)
    if proxy_noise is None:
        # Noise in the parents shrinks every step towards the mean, so more steps must have less.
        proxy_noise = TOTAL_NOISE / math.sqrt(rows / len(curves))
    copies = [noisy_copies(curve, proxy_noise, count, rng) for curve in curves]
    columns = library.evaluate(np.concatenate([copy[:, :-1] for copy in copies], axis=1))
    targets = np.concatenate([copy[:, 1:] for copy in copies], axis=1)
    if threshold is None and degree == 1:
        # Made-up values are no evidence against a term, and a linear network needs no pruning.
        threshold = 0.0
    regression = Regression(columns[0], targets[0], checked_threshold(threshold))
    by_subset = np.stack([_fit_each(regression, columns, targets, terms) for terms in offered], 1)
    coefficients = by_subset[:, 0]
    if len(offered) > 1:
        agreed = 2 * (by_subset != 0).sum(axis=1) > offered.sum(axis=0)
        plain = replace(regression, threshold=0.0)
        refits = [_fit_each(plain, columns, targets, agreed[:, i])[:, i] for i in range(equations)]
        coefficients = np.stack(refits, axis=1)
    errors = ((targets - columns @ coefficients.mT) ** 2).sum(axis=1)
    started = _started(library, np.median(coefficients, axis=0), data, omit_times)
    notes += [
        *started.doubts,
        "The data do not come in steps of one, so the network was learned from proxy values: "
        "fitted polynomials plus noise. Its process noise reflects that added noise.",
    ]
    learned = Learned(
        library=library,
        coefficients=coefficients,
        sds=_scatter(errors, rows, coefficients),
        start_time=started.time,
        starts=started.starts,
        by_subset=None if subset is None else by_subset,
        notes=warn(*notes),
    )
    return _bounded(learned, data) if bounded else learned


def _started(
    library: Library, coefficients: Floats, data: Observations, omit_times: Any = ()
) -> Solutions:
    runs, _ = followed(data.runs, (), 1, omit_times)
    return Solutions.over(library, runs, discrete=True).started(coefficients)


def _bounded(learned: Learned, data: Observations) -> Learned:
    """The versions whose mean stays within reach of the data for long after them."""
    runs, library = data.runs, learned.library
    largest = {name: np.abs(runs.values[rows]).max() for name, rows in runs.variable.items()}
    count = len(learned.coefficients)
    values = np.repeat(np.array(list(learned.starts.values()))[:, None], count, axis=1)
    limits = REACH * np.array([largest[name] for name in library.variables])
    keep = np.ones(count, dtype=bool)
    for _ in range(min(MOST_CHECKED_STEPS, REACH * math.ceil(np.ptp(runs.times)))):
        values = np.einsum("svt,vet->sve", library.evaluate(values), learned.coefficients)
        keep &= (np.abs(values) <= limits).all(axis=(0, 2))
        values[:, ~keep] = 0
    if not keep.any():
        raise AnalysisError("Every version of the network grows without bound.")
    if keep.all():
        return learned
    note = f"{np.sum(~keep):,} of {count:,} versions grow without bound, and are left out."
    return replace(
        learned,
        coefficients=learned.coefficients[keep],
        sds=learned.sds[keep],
        by_subset=None if learned.by_subset is None else learned.by_subset[keep],
        notes=learned.notes + warn(note),
    )


def _at_steps(data: Observations, terms: int, omit_times: Any) -> Observations | None:
    """The values at whole steps from the first, if they hold enough consecutive pairs."""
    offsets = data.runs.times - data.runs.times.min()
    stepped = data.subset(np.abs(offsets - np.round(offsets)) < 1e-9)
    try:
        runs, _ = followed(stepped.runs, None, 2, omit_times)
    except DataError:
        return None
    single = np.concatenate([np.diff(run.times[run.complete]) < 1.5 for run in runs])
    return stepped if single.mean() >= STEPPED_SHARE and single.sum() > terms else None


def _subsets(terms: int, size: int | None) -> Booleans:
    """Every way to offer `size` of the terms, which is the limit of a large library ensemble."""
    size = terms if size is None else as_count(size, "subset", most=terms)
    if math.comb(terms, size) > MOST_SUBSETS:
        raise InputError(f"There are over {MOST_SUBSETS} ways to take {size} of {terms} terms.")
    return np.array([np.isin(range(terms), some) for some in combinations(range(terms), size)])


def _fit_each(regression: Regression, columns: Floats, targets: Floats, terms: Booleans) -> Floats:
    count, rows, width = columns.shape
    offered = np.broadcast_to(terms, (count, width))
    size = max(1, BATCH_CELLS // (width * (rows + width * targets.shape[2])))
    parts = [slice(start, start + size) for start in range(0, count, size)]
    return np.concatenate(
        [regression.fit_others(columns[p], targets[p], offered[p]) for p in parts]
    )


def _scatter(errors: Floats, rows: int, coefficients: Floats) -> Floats:
    sds: Floats = np.sqrt(errors / np.maximum(rows - np.count_nonzero(coefficients, axis=-1), 1))
    return sds
