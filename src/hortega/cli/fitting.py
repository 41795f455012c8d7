"""The commands that fit a model to data, or use a fit."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hortega as ht
from hortega.cli.options import (
    Computing,
    Ess,
    Names,
    Outputs,
    Reading,
    Times,
    Under,
    Until,
    parse_times,
    stated,
)
from hortega.cli.output import Saving, require_usable
from hortega.cli.sources import KINDS, Sources, check_times, times_ahead
from hortega.core.errors import InputError, require_known

OBJECTIVES = {"mle": "likelihood", "map": "posterior"}
SAMPLERS = ("default", "metropolis", "dram")

Files = Annotated[
    list[Path],
    Argument(metavar="FILES", help="A saved fit, a table and a model, or a PEtab problem."),
]
Group = Annotated[str | None, Option(metavar="NAME", help="A known study, or other group.")]


def fit(
    files: Annotated[
        list[Path],
        Argument(
            metavar="DATA MODEL",
            help="A table and a model, a PEtab problem, or a saved fit to continue.",
        ),
    ],
    reading: Reading,
    computing: Computing,
    saving: Saving,
    method: Annotated[
        str, Option(metavar="NAME", help="Or metropolis or dram; or mle or map for the best fit.")
    ] = "default",
    ess: Ess = None,
    effort: Annotated[
        float | None, Option(metavar="X", help="Try this many times longer before giving up.")
    ] = None,
    start: Annotated[
        Path | None, Option(metavar="FIT", help="Start from a similar saved fit.")
    ] = None,
    steps: Annotated[int | None, Option(metavar="N", help="metropolis, dram: the steps.")] = None,
    starts: Annotated[int | None, Option(metavar="N", help="mle, map: the searches.")] = None,
) -> None:
    """Estimate a model's parameters, with their uncertainty.

    \b
    Examples:
      hortega fit counts.csv model.ode --out fit.nc --out posterior.png
      hortega fit counts.csv model.ode --method mle --out fitted.ode
      hortega fit problem.yaml
      hortega fit unfinished.nc --out finished.nc
    """
    require_known(method, [*SAMPLERS, *OBJECTIVES], "method")
    options = stated(ess=ess, effort=effort, start=start, steps=steps, starts=starts)
    for name in options:
        if (name == "starts") != (method in OBJECTIVES):
            raise InputError(f"{name}= is not an option of the {method} method.")
    saving.check([*files, *filter(None, [start])], ".ode" if method in OBJECTIVES else ".nc")
    sources = Sources.of(files, reading)
    if (is_continued := len(sources.fits) == 1) and method != "default":
        raise InputError(f"Only the default method can continue a saved fit, and not {method}.")
    model, data = (ht.load(files[0]), None) if is_continued else sources.model_and_data()
    if start:
        options["start"] = ht.load(start)
    result: Any
    with computing.connected() as common:
        if method in OBJECTIVES:
            result = ht.optimise(model, data, objective=OBJECTIVES[method], **options, **common)
        else:
            result = ht.calibrate(model, data, method=method, **options, **common)
    saving.deliver(result)
    require_usable(result)


def forecast(
    files: Files,
    reading: Reading,
    computing: Computing,
    saving: Saving,
    until: Until = None,
    times: Times = None,
    kind: Annotated[
        str, Option(metavar="NAME", help="Or observation, or new_study: what it would measure.")
    ] = "curve",
    scenario: Annotated[
        Names, Option(metavar="LINE", help="Set an intervention beside the untreated curve.")
    ] = None,
    under: Under = None,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="Set --under beside this condition.")
    ] = None,
    group: Group = None,
    outputs: Outputs = None,
    level: Annotated[float | None, Option(metavar="P", help="Default: 0.95.")] = None,
    draws: Annotated[int | None, Option(metavar="N", help="Default: 4000.")] = None,
) -> None:
    """Forecast from a fit, with or without an intervention.

    Several fits or models are mixed, in the shares that predict best.

    \b
    Examples:
      hortega forecast fit.nc --until 50 --kind new_study --out forecast.png
      hortega forecast counts.csv model.ode --times 21,35
      hortega forecast fit.nc --scenario "at t = 3: k = k/2"
    """
    from hortega.prediction.sources import KINDS as FORECASTS

    require_known(kind := kind.replace("-", "_"), FORECASTS, "kind of forecast")
    if (contrast := scenario or baseline) and kind != "curve":
        raise InputError("A scenario compares curves, so it takes no --kind.")
    saving.check(files)
    asked, (sources, under) = check_times(times, until), _sources(files, reading, under)
    options = stated(condition=under, group=group, variables=outputs, level=level, draws=draws)
    result: Any
    with computing.connected() as common:
        fits = sources.fitted(common)
        source = ht.compare(fits, **common) if len(fits) > 1 else next(iter(fits.values()))
        ahead = times_ahead(list(fits.values()), until, 150) if asked is None else asked
        if contrast:
            lines = "\n".join(scenario) if scenario else None
            result = ht.scenario(source, ahead, lines, baseline=baseline, **options, **common)
        else:
            result = ht.forecast(source, ahead, kind, **options, **common)
        saving.deliver(result)
    require_usable(*fits.values())


def identify(
    files: Files,
    reading: Reading,
    computing: Computing,
    saving: Saving,
    quick: Annotated[bool, Option("--quick", help="Judge only the model's structure.")] = False,
) -> None:
    """Say which parameters the data can fix.

    \b
    Examples:
      hortega identify counts.csv model.ode --out profiles.png
      hortega identify fit.nc
    """
    saving.check(files)
    sources = Sources.of(files, reading)
    given = (ht.load(files[0]), None) if len(sources.fits) == 1 else sources.model_and_data()
    with computing.connected() as common:
        saving.deliver(ht.identify(*given, profiles=not quick, posterior=not quick, **common))


def compare(
    files: Annotated[
        list[Path], Argument(metavar="FILES", help="Saved fits, or a table and its models.")
    ],
    reading: Reading,
    computing: Computing,
    saving: Saving,
    method: Annotated[
        str | None, Option(metavar="NAME", help="Leave out: loo, study, last, rows or a label.")
    ] = None,
    last: Annotated[int | None, Option(metavar="N", help="How many last times.")] = None,
    refits: Annotated[int | None, Option(metavar="N", help="loo: the most refits.")] = None,
    ess: Ess = None,
) -> None:
    """Rank models by how well they predict values left out.

    \b
    Examples:
      hortega compare counts.csv logistic.ode gompertz.ode
      hortega compare a.nc b.nc --method study
    """
    saving.check(files)
    sources = Sources.of(files, reading)
    with computing.connected() as common:
        fits = sources.fitted(common | stated(ess=ess))
        saving.deliver(ht.compare(fits, method, last=last, refits=refits, **common))
    require_usable(*fits.values())


def design(
    files: Files,
    reading: Reading,
    computing: Computing,
    saving: Saving,
    until: Until = None,
    times: Times = None,
    budget: Annotated[int | None, Option(metavar="N", help="Animals to share out.")] = None,
    target: Annotated[
        Names, Option(metavar="NAME[=TIMES]", help="A parameter, or a variable at times, to learn.")
    ] = None,
    outputs: Annotated[Names, Option(metavar="NAME", help="What could be measured.")] = None,
    under: Under = None,
    group: Group = None,
) -> None:
    """Rank the measurements that could be made next.

    With several fits or models, the aim is to tell them apart.

    \b
    Examples:
      hortega design fit.nc --times 1:35 --budget 12
      hortega design fit.nc --until 21 --target x=35
    """
    saving.check(files)
    asked, (sources, under) = check_times(times, until), _sources(files, reading, under)
    goals = [text.partition("=") for text in target or ()]
    timed = {name.strip(): parse_times(text) for name, _, text in goals if text}
    if timed and not all(text for _, _, text in goals):
        raise InputError("--target takes parameters, or variables with times, but not both.")
    options = stated(
        budget=budget, target=timed or target, variables=outputs, condition=under, group=group
    )
    with computing.connected() as common:
        fits = sources.fitted(common)
        ahead = times_ahead(list(fits.values()), until, 50)[1:] if asked is None else asked
        source = fits if len(fits) > 1 else next(iter(fits.values()))
        saving.deliver(ht.design(source, ahead, **options, **common))
    require_usable(*fits.values())


def _sources(files: list[Path], reading: Reading, under: str | None) -> tuple[Sources, str | None]:
    """Where there is no table, --condition can only mean the condition to follow."""
    if reading.condition and not under and all(file.suffix.lower() in KINDS for file in files):
        under, reading = reading.condition[-1], replace(reading, condition=None)
    return Sources.of(files, reading), under
