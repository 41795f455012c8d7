"""Sobol' analysis: how much of the variance of a model's outputs each parameter accounts for."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from hortega.core.arrays import Booleans, Floats, as_count, as_floats, choose_seed
from hortega.core.errors import AnalysisError, InputError, require_known, warn
from hortega.core.workers import Workers
from hortega.engine.simulation import choose_outputs, in_condition
from hortega.model.model import Model
from hortega.sensitivity.estimators import ESTIMATORS, jackknife
from hortega.sensitivity.ranges import Bounds, choose_ranges
from hortega.sensitivity.responses import Responses, choose_responses
from hortega.sensitivity.result import Sensitivity, Shares
from hortega.sensitivity.sampling import Experiment, require_enough

FEWEST_SAMPLES = 64
MOST_SAMPLES = 10**9
WIDE_INTERVAL = 0.1
# The solver's error may be this much of the error that plain Monte Carlo would have.
SOLVER_SHARE = 0.03


def sobol(
    model: Model,
    until: float | None = None,
    *,
    times: ArrayLike | None = None,
    over_time: bool = False,
    outputs: Sequence[str] | None = None,
    parameters: str | Iterable[str] | None = None,
    spread: float | None = None,
    bounds: Bounds | None = None,
    priors: bool = False,
    condition: str | None = None,
    samples: int = 8192,
    estimator: str = "jansen",
    rtol: float = 1e-4,
    seed: int | None = None,
    workers: Workers = None,
) -> Sensitivity:
    """First-order and total Sobol' indices, with 95% intervals.

    Args:
        model: The model to analyse.
        until: Analyse the integral of each output from the start to this time.
        times: Analyse the values of the outputs at these times instead.
        over_time: With `until`, analyse the values on a grid up to it.
        outputs: Names or expressions, such as "I / N". By default, every state.
        parameters: The parameters to vary. By default, all that act on the outputs.
        spread: Vary parameters evenly within this fraction of their values. The default is 0.2,
            but with `bounds` or `priors`, other parameters stay fixed unless a spread is given
            or `parameters` names them.
        bounds: The lowest and highest value of some parameters.
        priors: Draw the parameters that have a prior from it.
        condition: The experimental condition to analyse.
        samples: The least number of base samples. Each takes two runs and one per parameter.
        estimator: "jansen", or "uncentred" for the formulas of Amato and Arnold (2024), which
            lose accuracy when an output's mean is large beside its sd.
        rtol: The solver's loosest tolerance. It is tightened until its error does not matter.
        seed: Makes the result repeatable, for any `workers`.
        workers: A number of threads or a Dask client. By default, every core.
    """
    if not isinstance(model, Model):
        raise InputError("model must be a Model, from read_model or parse_model.")
    model, condition_notes = in_condition(model, condition, bounds or ())
    require_known(estimator, ESTIMATORS, "estimator")
    samples = as_count(samples, "samples", FEWEST_SAMPLES, MOST_SAMPLES)
    seed = choose_seed(seed)
    chosen = dict(zip(*choose_outputs(model, outputs), strict=True))
    responses = choose_responses(model, chosen, until=until, times=times, over_time=over_time)
    ranges, zeros = choose_ranges(
        model, chosen.values(), parameters=parameters, spread=spread, bounds=bounds, priors=priors
    )

    blur = SOLVER_SHARE / samples**0.5
    experiment = Experiment.prepare(responses, ranges, ESTIMATORS[estimator], rtol, blur)
    replicates, failures, drawn = experiment.run(samples, seed, workers)
    runs, kept = drawn * (len(ranges) + 2), int(replicates[:, 0, 0].sum())
    report = failures.describe(list(ranges), runs) if failures.runs else ""
    require_enough(replicates, report)
    variance = experiment.estimator.parts(replicates.sum(axis=0))[0]
    varying = _varying(experiment, replicates)
    if not varying.any():
        raise AnalysisError(f"There is no variance to share out in {_list(responses, ~varying)}.")
    shares = _shares(experiment, replicates, varying)

    notes = []
    if failures.runs:
        notes.append(
            f"{report} The indices rest on the {kept:,} of {drawn:,} base samples with no failed "
            "run, so they describe only the part of the ranges where the model can be solved."
        )
    if zeros:
        notes.append(
            f"Not varied, because a spread about 0 has no width: {', '.join(zeros)}. "
            "Give bounds along with the spread to vary them."
        )
    if not varying.all():
        notes.append(
            f"There is no variance in {_list(responses, ~varying)}: "
            "no indices there, and no weight in the generalized ones."
        )
    if model.process_noise:
        notes.append("Process noise is left out: the indices are those of the noise-free path.")
    if (widest := shares["all"].margin.max()) > WIDE_INTERVAL:
        notes.append(f"Some indices are known only to ±{widest:.2g}. Take more samples.")
    settings = {
        "until": None if until is None else float(until),
        "times": None if times is None else as_floats(times, "times").ravel().tolist(),
        "over_time": over_time,
        "outputs": list(chosen),
        "ranges": {name: str(prior) for name, prior in ranges.items()},
        "condition": condition,
        "samples": samples,
        "estimator": estimator,
        "rtol": experiment.solver.accuracy.rtol,
    }
    return Sensitivity(
        ranges=ranges,
        not_varied=tuple(zeros),
        outputs=responses.names,
        times=responses.times,
        integrated=responses.integrated,
        variances=np.where(varying, variance, 0).reshape(len(responses.names), -1),
        shares=shares,
        runs=runs,
        failed=failures.runs,
        seed=seed,
        settings=settings,
        warnings=condition_notes + warn(*notes),
    )


def _varying(experiment: Experiment, replicates: Floats) -> Booleans:
    """Which responses vary by clearly more than the error with which they are computed."""
    variance = experiment.estimator.parts(replicates.sum(axis=0))[0]
    floor = (10 * experiment.error) ** 2
    if not experiment.estimator.centred:
        # Squares that were not centred carry the rounding error of the squared mean.
        floor = floor + 1e-14 * experiment.centre**2
    return np.abs(variance) > floor


def _shares(experiment: Experiment, replicates: Floats, varying: Booleans) -> dict[str, Shares]:
    """The indices of each response, and of responses pooled by their variances (Gamboa 2013)."""
    grid = (len(experiment.responses.names), len(experiment.responses.times))

    def pooled(axes: tuple[int, ...]) -> Shares:
        def pool(numbers: Floats) -> Floats:
            weighed = np.where(varying, numbers, 0).reshape(*numbers.shape[:-1], *grid)
            total: Floats = weighed.sum(axis=axes, keepdims=True)
            return total

        def index(sums: Floats) -> Floats:
            variance, parts = experiment.estimator.parts(sums)
            return pool(parts) / pool(variance)

        variance = np.abs(experiment.estimator.parts(replicates.sum(axis=0))[0])
        with np.errstate(divide="ignore", invalid="ignore"):
            estimate, margin = jackknife(index, replicates)
            # Replicates share the solver's error, so their scatter does not show it.
            return Shares(
                estimate, margin + 2 * np.sqrt(pool(experiment.error**2) / pool(variance))
            )

    poolings = {"each": (), "output": (-1,), "time": (-2,), "all": (-2, -1)}
    return {name: pooled(axes) for name, axes in poolings.items()}


def _list(responses: Responses, which: Booleans) -> str:
    places = np.flatnonzero(which)
    more = f" and {len(places) - 5:,} more" if len(places) > 5 else ""
    return ", ".join(responses.describe(int(place)) for place in places[:5]) + more
