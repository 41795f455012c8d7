"""Fitting again in the way that a fit was made, as cross-validation must."""

from collections.abc import Mapping
from dataclasses import replace

from hortega.core.workers import Workers
from hortega.data.observations import Observations
from hortega.inference.calibration import calibrate
from hortega.inference.fit import Fit
from hortega.inference.pilot.piloting import piloted
from hortega.model.model import Fact, Model

REFIT_ESS = 400


def refit(
    fit: Fit,
    model: Model,
    data: Observations,
    seed: int,
    workers: Workers = 1,
    start: Fit | None = None,
) -> Fit:
    """Another posterior, with the settings of `fit` but only the draws that a score needs."""
    left = [x for x in fit.data.conditions if x in model.conditions and x not in data.conditions]
    unmeasured = tuple(Fact(name, "unmeasured") for name in left if data.conditions)
    model = replace(model, facts=(*model.facts, *unmeasured))
    like = {key: getattr(fit.problem, key) for key in ("rtol", "as_given", "design")}
    problem, settings = piloted(model, data, correlate=True, **like), dict(fit.settings)
    settings["ess"] = min(settings.get("ess", REFIT_ESS), REFIT_ESS)
    # The observe lines that this option stands for are in the fit's model already.
    settings.pop("variance", None)
    if isinstance(proposal := settings.get("proposal"), Mapping):
        # A group or a condition that was left out takes its parameters with it.
        names = problem.space.names
        settings["proposal"] = {name: sd for name, sd in proposal.items() if name in names}
    start = start if settings["method"] == "default" else None
    return calibrate(problem, **settings, seed=seed, workers=workers, start=start)
