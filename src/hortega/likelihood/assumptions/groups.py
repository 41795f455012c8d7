"""How the units of an experiment are taken to differ, and the priors of all random effects."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hortega.core.arrays import rounded
from hortega.core.errors import ModelError
from hortega.data.design import Rank, Unit, series_unit, units_of
from hortega.data.runs import SERIES, Runs
from hortega.likelihood.effects import correlation_names, is_positive
from hortega.model.model import Condition, Fact, Model, RandomEffect
from hortega.model.printer import fact_text, label_text, name_text
from hortega.model.priors import Prior

# The root of the summed squares of a label's assumed spreads, at their prior means and on the log
# scale. The parameters share it, so that a forecast does not widen with their number. Exponential
# priors let each vanish (Simpson et al. 2017).
USUAL_SPREAD = 0.55
# Studies may have a factor to take half of that, or else have to fit their scales in too. And the
# arms of one study, or of one subject, differ less than two of those do.
BESIDE_FACTOR, WITHOUT_FACTOR, INNER_SERIES = 0.5**0.5, 1.5, 0.5
# With more parameters the spreads could not be told apart, and the noise stands in for them.
MOST_VARYING = 8
SERIES_DOUBT = 0.25  # the sd of the log of a spread that was worked out from reported sds
FEWEST_FOR_CORRELATION = 10  # groups
# Among more assumed effects some spreads can vanish instead, and correlations make ridges of them.
MOST_ASSUMED_CORRELATED = 2


class Grouping(NamedTuple):
    """What is assumed of the units.

    Attributes:
        lines: How they nest, and what varies between them.
        scaled: Those whose groups get a factor in the default noise.
        drifting: Whether the noise also has to hold how single series depart from their curve.
    """

    lines: list[str]
    scaled: list[Unit]
    drifting: bool


def grouping(model: Model, runs: Runs, series_spreads: Mapping[str, float]) -> Grouping:
    """Whatever is estimated may vary by each unit of which the model says nothing.

    Args:
        series_spreads: How far the parameters of a series of means may be from the typical ones.
    """
    written = {effect.label for effect in model.random_effects}
    within, ignored = model.said("within"), model.said("ignored")
    traits = [label for _, label in model.strata]
    units = units_of(
        runs, sampled=written, traits=traits, within=within, across=model.said("across")
    )
    if not (written or ignored) and (series := series_unit(runs, units)):
        units += [series] * (len(series.groups.levels) > len(runs.split(traits).run.levels))
    open_units = [unit for unit in units if unit.label not in {*written, *ignored}]
    varying = varying_parameters(model)
    is_many = len(varying) > MOST_VARYING
    scaled = [
        unit
        for unit in open_units
        if unit.label == "study"
        or (unit.repeated and (unit.rank == Rank.STUDY or is_many or not unit.followed))
    ]
    followed = [unit for unit in open_units if unit.followed]
    used = {*written, *(unit.label for unit in (*scaled, *followed))}
    lines = [
        fact_text(Fact(unit.label, "within", unit.within))
        for unit in units
        if unit.within and unit.label in used and unit.label not in within
    ]
    has_factor = not model.observations.keys() >= set(runs.variable.levels)
    for unit in [] if is_many else followed:
        spread = USUAL_SPREAD / np.sqrt(len(varying) or 1)
        if unit.rank == Rank.STUDY:
            spread *= BESIDE_FACTOR if has_factor else WITHOUT_FACTOR
        elif unit.label == SERIES and followed[1:]:
            spread *= INNER_SERIES
        for name in varying:
            rate = rounded(1 / (spread * _size(model, name)), 2)
            lines += _varying(model, RandomEffect(name, unit.label), Prior("exponential", (rate,)))
    for name, spread in series_spreads.items():
        prior = Prior("lognormal", (rounded(spread, 2), SERIES_DOUBT))
        lines += _varying(model, RandomEffect(name, SERIES), prior)
    return Grouping(lines, scaled, is_many and bool(followed))


def varying_parameters(model: Model) -> list[str]:
    """Those that are estimated and shape the curves, unless they are said to be shared."""
    estimated = {*model.priors, *(k for part in model.conditions.values() for k in part.priors)}
    estimated -= {*model.said("shared"), *(effect.spread for effect in model.random_effects)}
    noises = model.observations.values()
    of_noise = model.reach(*(x for noise in noises for x in noise.arguments.values()))
    of_noise -= model.predictive_parameters
    mentioned = model.predictive_parameters | model.reach(*model.expressions.values())
    return [name for name in model.parameters if name in (estimated & mentioned) - of_noise]


def effect_priors(model: Model, runs: Runs, correlate: bool, written: Collection[str]) -> list[str]:
    """The priors that the model's random effects lack. The user wrote those of some labels."""
    lines = [line for effect in model.random_effects for line in _spread_priors(model, effect)]
    for label, count in Counter(effect.label for effect in model.random_effects).items():
        is_open = correlate and (label in written or count <= MOST_ASSUMED_CORRELATED)
        lines += _correlations(model, label, len(runs.factor(label).levels) * is_open)
    return list(dict.fromkeys(lines))


def _varying(model: Model, effect: RandomEffect, prior: Prior) -> Iterator[str]:
    yield f"{name_text(effect.parameter)} varies by {name_text(effect.label)}"
    if effect.spread not in model.parameters:
        yield f"{name_text(effect.spread)} ~ {prior}"


def _size(model: Model, name: str) -> float:
    """A large deviation of a parameter, on the scale on which its groups are normal."""
    if is_positive(model, name):
        return 1.0
    parts: list[Model | Condition] = [model, *model.conditions.values()]
    values = [abs(part.parameters.get(name, 0.0)) for part in parts]
    return float(np.nanmax([0.0, *values])) or _width(model, name)


def _width(model: Model, name: str) -> float:
    prior = model.priors.get(name)
    width = np.ptp(prior.quantile([0.16, 0.84])) / 2 if prior else abs(model.parameters[name])
    return float(np.nan_to_num(width)) or 1.0


def _spread_priors(model: Model, effect: RandomEffect) -> Sequence[str]:
    name, lines = effect.parameter, []
    if positive := is_positive(model, name):
        written = {name_text(name): model.priors.get(name)} | {
            name_text(name) + label_text(label): condition.priors.get(name)
            for label, condition in model.conditions.items()
        }
        lines += [f"{k} ~ {replace(p, lower=0.0)}" for k, p in written.items() if p and p.cdf(0.0)]
    spread = model.priors.get(effect.spread)
    if spread and spread.support[0] < 0:
        lines.append(f"{name_text(effect.spread)} ~ {replace(spread, lower=0.0)}")
    elif effect.spread not in model.parameters:
        scale = 1.0 if positive else rounded(_width(model, name))
        lines.append(f"{name_text(effect.spread)} ~ {Prior('halfnormal', (scale,))}")
    return lines


def _correlations(model: Model, label: str, groups: int) -> list[str]:
    """Effects that move together would, if taken for independent, give far too wide a forecast."""
    names, lines = correlation_names(model, label).values(), []
    for name in names:
        if prior := model.priors.get(name):
            if prior.support[0] < -1 or prior.support[1] > 1:
                cut = replace(prior, lower=max(prior.lower, -1), upper=min(prior.upper, 1))
                lines.append(f"{name_text(name)} ~ {cut}")
        elif name in model.parameters:
            if not abs(model.parameters[name]) < 1:
                raise ModelError(f"The correlation '{name}' must lie between -1 and 1.")
        elif groups >= max(FEWEST_FOR_CORRELATION, 3 * len(names)):
            lines.append(f"{name_text(name)} ~ uniform(-1, 1)")
    return lines
