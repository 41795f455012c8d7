"""The commands that need only a table, or only a model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hortega as ht
from hortega.cli.console import remark
from hortega.cli.options import (
    Computing,
    Names,
    Outputs,
    Reading,
    Times,
    Until,
    number,
    pairs,
    split,
    stated,
)
from hortega.cli.output import Overwrite, Saving
from hortega.cli.sources import KINDS, Sources, check_times, model_in
from hortega.core.errors import InputError, require_known

TableFile = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, text or Excel file.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="An .ode or SBML file.")]
Condition = Annotated[
    str | None, Option("--condition", "--under", metavar="NAME", help="The condition to follow.")
]
Values = Annotated[Names, Option("--set", metavar="NAME=VALUE", help="Change a parameter.")]
Terms = Annotated[Names, Option(metavar="[STATE=]TERM", help="For one equation, or for all.")]

# The options of `discover` that each method takes, besides --degree.
METHODS = {
    "default": {"terms", "saturating", "known", "require", "forbid", "signs", "nonnegative"}
    | {"conserved", "horizon"},
    "sindy": {"terms", "threshold", "derivative", "polynomial_degree", "discrete", "omit_times"},
    "ensemble-dbn": {"threshold", "omit_times"},
}


def data(file: TableFile, reading: Reading, saving: Saving) -> None:
    """Print a table as it was understood, as long CSV.

    \b
    Examples:
      hortega data counts.xlsx --sheet "Figure 2" --out counts.png
      hortega data volumes.txt --labels ID --variables Observation=V
    """
    saving.check([file])
    observations = Sources.of([file], reading).observations()
    csv = observations.to_csv()
    saving.deliver(observations, csv=csv, text=csv)
    remark("\n".join([observations.headline, *observations.notes]))


def simulate(
    file: ModelFile,
    computing: Computing,
    saving: Saving,
    until: Until = None,
    times: Times = None,
    values: Values = None,
    initial: Annotated[Names, Option(metavar="STATE=VALUE", help="Change a start.")] = None,
    condition: Condition = None,
    outputs: Outputs = None,
    rtol: Annotated[float | None, Option(metavar="X", help="The solver's tolerance.")] = None,
) -> None:
    """Solve a model at given values.

    \b
    Examples:
      hortega simulate model.ode --until 14 --out curves.png
      hortega simulate model.xml --times 0:10:0.5 --set k=0.2 --initial x=8
    """
    from hortega.workflow.timing import check_horizon, round_times

    saving.check([file])
    asked: Any = check_times(times, until)
    model = model_in(file)
    if asked is None:
        if until is None:
            raise InputError("Say how far to simulate, with --until or --times.")
        start = model.start_time
        asked = round_times(start, check_horizon(start, until), discrete=model.discrete)
    parameters, starts = _numbers(values, "--set"), _numbers(initial, "--initial")
    options = stated(condition=condition, outputs=outputs, rtol=rtol)
    with computing.connected() as common:
        saving.deliver(ht.simulate(model, asked, parameters, starts, **options, **common))


def sensitivity(
    file: ModelFile,
    computing: Computing,
    saving: Saving,
    until: Annotated[
        float | None, Option(metavar="TIME", help="Analyse the integrals up to this time.")
    ] = None,
    times: Times = None,
    over_time: Annotated[bool, Option("--over-time", help="Follow the indices in time.")] = False,
    spread: Annotated[float | None, Option(metavar="X", help="Default: 0.2, or ±20%.")] = None,
    bounds: Annotated[Names, Option(metavar="NAME=LOW:HIGH", help="A parameter's range.")] = None,
    priors: Annotated[bool, Option("--priors", help="Draw from the model's priors.")] = False,
    parameters: Annotated[Names, Option(metavar="NAME", help="Vary only these.")] = None,
    outputs: Outputs = None,
    condition: Condition = None,
    samples: Annotated[int | None, Option(metavar="N", help="The base samples.")] = None,
) -> None:
    """Find which parameters matter, by Sobol indices.

    \b
    Examples:
      hortega sensitivity model.ode --until 14 --spread 0.2
      hortega sensitivity model.ode --times 1,7 --bounds k=0.1:2 --bounds d=0:1
    """
    saving.check([file])
    ranges = {
        name: [number(end, "--bounds") for end in text.split(":")]
        for name, text in pairs(bounds, "--bounds")
    }
    options = stated(
        times=check_times(times, until),
        spread=spread,
        bounds=ranges or None,
        parameters=split(parameters) or None,
        outputs=outputs,
        condition=condition,
        samples=samples,
    )
    model = model_in(file)
    with computing.connected() as common:
        result = ht.sobol(model, until, over_time=over_time, priors=priors, **options, **common)
    from hortega.data.export import csv_text

    saving.deliver(result, csv=csv_text(result.over_time) if over_time else None)


def discover(
    file: TableFile,
    reading: Reading,
    computing: Computing,
    saving: Saving,
    method: Annotated[str, Option(metavar="NAME", help="Or sindy, or ensemble-dbn.")] = "default",
    degree: Annotated[int | None, Option(metavar="N", help="The highest degree of a term.")] = None,
    terms: Annotated[Names, Option(metavar="TERM", help="Offer one such as x/(K + x).")] = None,
    saturating: Annotated[bool, Option("--saturating", help="Offer saturating terms.")] = False,
    known: Annotated[Path | None, Option(metavar="MODEL", help="The known part.")] = None,
    require: Terms = None,
    forbid: Terms = None,
    signs: Annotated[Names, Option(metavar="STATE=±TERM", help="Such as x=-x*y.")] = None,
    nonnegative: Annotated[Names, Option(metavar="STATE", help="It stays at or above 0.")] = None,
    conserved: Annotated[Names, Option(metavar="SUM", help="A total such as S + I + R.")] = None,
    horizon: Annotated[
        float | None, Option(metavar="TIME", help="No model may blow up before it.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="X", help="sindy, ensemble-dbn: the least coefficient.")
    ] = None,
    omit_times: Annotated[
        str | None, Option(metavar="LIST", help="sindy, ensemble-dbn: times to leave out.")
    ] = None,
    derivative: Annotated[
        str | None, Option(metavar="NAME", help="sindy: how to get slopes.")
    ] = None,
    polynomial_degree: Annotated[
        Names, Option(metavar="STATE=N", help="sindy: take slopes from a polynomial.")
    ] = None,
    discrete: Annotated[bool, Option("--discrete", help="sindy: step in time.")] = False,
) -> None:
    """Find equations in a table, and print them as a model.

    The default method is made for a few noisy points. sindy suits dense, clean series, and
    ensemble-dbn gives a dynamic Bayesian network.

    \b
    Examples:
      hortega discover counts.csv --out found.ode
      hortega discover counts.csv --require "x=x*y" --nonnegative x,y
      hortega discover counts.csv --method sindy --threshold 0.01
    """
    require_known(method, METHODS, "method")
    saving.check([file, *filter(None, [known])], ".ode")
    observations = Sources.of([file], reading).observations()
    options = stated(
        terms=terms,
        saturating=saturating or None,
        known=known and ht.read_model(known),
        require=_by_equation(require, observations.variables),
        forbid=_by_equation(forbid, observations.variables),
        signs=_signs(signs) or None,
        nonnegative=split(nonnegative) or None,
        conserved=conserved,
        horizon=horizon,
        threshold=threshold,
        omit_times=check_times(omit_times, None),
        derivative=derivative,
        polynomial_degree=_numbers(polynomial_degree, "--polynomial-degree") or None,
        discrete=discrete or None,
    )
    for name in options.keys() - METHODS[method]:
        raise InputError(f"{name}= is not an option of the {method} method.")
    options |= stated(degree=degree)
    result: Any
    with computing.connected() as common:
        if method == "sindy":
            result = ht.sindy(observations, **options)
        elif method == "ensemble-dbn":
            result = ht.dbn(observations, seed=computing.seed, **options)
        else:
            result = ht.discover(observations, **options, **common)
    comments = "".join(f"# {line}\n" for line in result.headline.splitlines())
    saving.deliver(result, text=f"{comments}\n{result.model}")


def export(
    files: Annotated[list[Path], Argument(metavar="[DATA] MODEL", help="What to convert.")],
    out: Annotated[
        Path, Option("--out", "-o", metavar="PATH", help="An .xml or .ode file, or a folder.")
    ],
    reading: Reading,
    under: Annotated[str | None, Option(metavar="NAME", help="The condition, for SBML.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Convert a model to SBML or text, or with its data to PEtab.

    \b
    Examples:
      hortega export model.ode --out model.xml
      hortega export model.xml --out model.ode
      hortega export counts.csv model.ode --out petab-folder
    """
    sources = Sources.of(files, reading)
    if any(out.resolve() == file.resolve() for file in files):
        raise InputError(f"{out} is an input of this command. Choose another name.")
    if KINDS.get(out.suffix.lower()) != "model":
        if out.suffix.lower() in KINDS or not (sources.data or sources.problem):
            raise InputError("--out takes an .xml or .ode file or, given data too, a folder.")
        model, table = sources.model_and_data()
        if sources.problem:
            model, table = model.model, model.data
        remark(f"Wrote {ht.write_petab(model, table, out, overwrite=overwrite)}")
        return
    if len(files) > 1:
        raise InputError(f"{out} can hold one model and no data. For PEtab, name a folder.")
    if out.suffix.lower() == ".ode":
        model_in(files[0]).save(out, overwrite=overwrite)
    else:
        ht.write_sbml(model_in(files[0]), out, condition=under, overwrite=overwrite)
    remark(f"Wrote {out}")


def _numbers(texts: Names, option: str) -> dict[str, float]:
    return {name: number(text, option) for name, text in pairs(texts, option)}


def _by_equation(texts: Names, states: tuple[str, ...]) -> dict[str, list[str]] | None:
    found: dict[str, list[str]] = {}
    for state, _, term in (text.rpartition("=") for text in texts or ()):
        for name in [state.strip()] if state else states:
            found.setdefault(name, []).append(term)
    return found or None


def _signs(texts: Names) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for state, text in pairs(texts, "--signs"):
        found.setdefault(state, {})[text.lstrip("+-")] = "-" if text.startswith("-") else "+"
    return found
