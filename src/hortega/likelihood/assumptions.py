"""What is assumed where a model is silent, written as ordinary lines of model text."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hortega.core.arrays import Floats
from hortega.core.errors import DataError, ModelError, suggest
from hortega.core.names import unused_name
from hortega.data.observations import Observations
from hortega.data.runs import Runs
from hortega.likelihood.effects import correlation_names, is_positive
from hortega.model.functions import names_in, symbol
from hortega.model.model import Model, RandomEffect
from hortega.model.noise import FAMILIES
from hortega.model.printer import name_text
from hortega.model.priors import Prior, wide_prior

# Tails from as heavy as a finite variance allows to normal (Juárez and Steel 2010).
DEGREES_OF_FREEDOM = Prior("gamma", (2, 0.1), lower=3)
# From noise in proportion to the value (near 0), through that of counts (1/2), to additive (1).
POWER = Prior("uniform", (0.01, 1))
FEWEST_FOR_CORRELATION = 10  # groups
MOST_NOTES = 12


def complete(model: Model, runs: Runs, correlate: bool) -> tuple[Model, tuple[str, ...]]:
    """The model with every prior and `observe` line that a fit needs, and the lines added."""
    measured = {name: runs.values[rows] for name, rows in runs.variable.items()}
    # Without data, nothing would tell the size of an undefined scale.
    kept = {
        variable: noise
        for variable, noise in model.observations.items()
        if variable in measured or not _undefined(model, variable)
    }
    model = replace(model, observations=kept)
    lines = _wide_priors(model)
    estimating = model.with_lines("\n".join(lines)) if lines else model
    more = _scale_priors(model, measured)
    for effect in model.random_effects:
        more += _effect_priors(estimating, effect)
    for label in dict.fromkeys(effect.label for effect in model.random_effects):
        more += _correlations(estimating, label, len(runs.factor(label).levels) * correlate)
    more += _default_noise(model, runs, {v: y for v, y in measured.items() if v not in kept})
    more = list(dict.fromkeys(more))
    return (estimating.with_lines("\n".join(more)) if more else estimating), (*lines, *more)


def matching_rows(model: Model, data: Observations) -> tuple[list[str], tuple[str, ...]]:
    """The data variables that the model can predict, and a note on each of the others."""
    known = [*model.observations, *model.states, *model.expressions]
    variables = data.variables
    matched = [name for name in variables if name in known or name in model.parameters]
    strays = {name: suggest(name, known) for name in variables if name not in matched}
    if not matched:
        name, hint = next(iter(strays.items()))
        raise DataError(
            f"No variable of the data ({', '.join(variables[:12])}) matches a name in the model."
            f"{hint} Rename the columns, or add a line such as: "
            f"observe {name_text(name)} ~ normal({name_text(known[0]) if known else '...'}, sigma)"
        )
    return matched, tuple(
        f"The data variable '{name}' matches nothing in the model, and was left out.{hint}"
        for name, hint in strays.items()
    )


def check_design(model: Model, data: Observations) -> tuple[str, ...]:
    """Refuse data whose conditions or labels the model cannot tell apart, and note doubts."""
    conditions = data.conditions
    labels = [*data.labels, *["condition"] * bool(conditions)]
    for effect in model.random_effects:
        if effect.label not in (*labels, "variable"):
            raise DataError(
                f"'{effect.parameter}' varies by {effect.label}, but the data have no such label "
                f"column.{suggest(effect.label, labels)}"
            )
        replaced = (part.parameters for part in model.conditions.values())
        if any(effect.spread in names for names in (model.differing, *replaced)):
            raise ModelError(f"The spread '{effect.spread}' cannot differ by condition.")
        if effect.spread not in model.priors and model.parameters.get(effect.spread, 1) <= 0:
            raise ModelError(
                f"The spread '{effect.spread}' must be positive. To make the groups alike, "
                f"remove the line '{effect.parameter} varies by {effect.label}'."
            )
    if model.differing and not conditions:
        raise DataError(
            f"'{model.differing[0]}' differs by condition, but the data have no condition column."
        )
    unnamed = [name for name in conditions if name not in model.conditions]
    present = set(conditions)
    absent = [name for name in model.conditions if unnamed and name not in present]
    notes = tuple(
        f"The model names the condition '{name}', which is not in the data."
        f"{suggest(name, conditions)}"
        for name in absent[:MOST_NOTES]
    )
    by_condition = any(effect.label == "condition" for effect in model.random_effects)
    if len(unnamed) < 2 or model.differing or by_condition:
        return notes
    listed = ", ".join(unnamed[:12])
    if len(unnamed) < len(conditions):
        return (*notes, f"Nothing in the model differs between {listed}, so they share one curve.")
    name = name_text(next(iter(model.priors or model.parameters), "k"))
    raise ModelError(
        f"The data have the conditions {listed}, but nothing in the model differs between them. "
        f"{''.join(note + ' ' for note in notes)}Say what does, with a line such as one of:\n"
        f"    {name} differs by condition\n"
        f"    {name}[{name_text(unnamed[1])}] = 0.5\n"
        f"To pool them on purpose, write: conditions: {', '.join(map(name_text, unnamed[:12]))}"
    )


def _wide_priors(model: Model) -> list[str]:
    if model.priors or any(condition.priors for condition in model.conditions.values()):
        wanted = {n: model.parameters[n] for n in model.differing if n not in model.priors}
        return [
            f"{name_text(name)} ~ {wide_prior(value)}"
            for name, value in wanted.items()
            if np.isfinite(value)
        ]
    values = {name_text(name): value for name, value in model.parameters.items()}
    for label, condition in model.conditions.items():
        values |= {
            f"{name_text(k)}[{name_text(label)}]": v for k, v in condition.parameters.items()
        }
    return [f"{name} ~ {wide_prior(value)}" for name, value in values.items() if np.isfinite(value)]


def _undefined(model: Model, variable: str) -> set[str]:
    scale = model.observations[variable].scale
    return set() if scale is None else names_in(scale) - _names(model)


def _names(model: Model) -> set[str]:
    return {*model.states, *model.expressions, *model.parameters}


def _scale_priors(model: Model, measured: dict[str, Floats]) -> list[str]:
    """Density 1/scale, which favours no unit, between limits far beyond any likely noise."""
    ranges: dict[str, list[float]] = {}
    for variable, noise in model.observations.items():
        for name in sorted(_undefined(model, variable)):
            family, size = FAMILIES[noise.family], _size(measured[variable])
            absolute, relative = [1e-5 * size, 100 * size], [1e-5, 10.0]
            if family.support == "counts":
                limits = [0.01, 1e4]
            elif noise.scale != symbol(name):
                limits = absolute + relative
            else:
                limits = relative if family.support == "positive" else absolute
            ranges.setdefault(name, []).extend(limits)
    return [
        f"{name_text(name)} ~ {Prior('loguniform', (_round(min(ends)), _round(max(ends))))}"
        for name, ends in ranges.items()
    ]


def _effect_priors(model: Model, effect: RandomEffect) -> list[str]:
    name, lines = effect.parameter, []
    prior, positive = model.priors.get(name), is_positive(model, name)
    if positive:
        written = {name_text(name): prior} | {
            f"{name_text(name)}[{name_text(label)}]": condition.priors.get(name)
            for label, condition in model.conditions.items()
        }
        lines += [f"{k} ~ {replace(p, lower=0.0)}" for k, p in written.items() if p and p.cdf(0.0)]
    spread = model.priors.get(effect.spread)
    if spread and spread.support[0] < 0:
        lines.append(f"{name_text(effect.spread)} ~ {replace(spread, lower=0.0)}")
    elif effect.spread not in model.parameters:
        width = np.ptp(prior.quantile([0.16, 0.84])) / 2 if prior else abs(model.parameters[name])
        scale = 1.0 if positive else _round(width or 1.0)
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


def _default_noise(model: Model, runs: Runs, measured: dict[str, Floats]) -> list[str]:
    """Student noise whose growth with the value is estimated, and a factor for each study."""
    if not measured:
        return []
    taken = _names(model).union(*(_undefined(model, v) for v in model.observations))

    def new(name: str) -> str:
        taken.add(name := unused_name(name, taken))
        return name_text(name)

    signed = {variable: bool(values.min() < 0) for variable, values in measured.items()}
    df, power, cv = new("noise_df"), new("noise_power"), new("noise_cv")
    lines = [f"{df} ~ {DEGREES_OF_FREEDOM}"]
    if not all(signed.values()):
        lines.append(f"{power} ~ {POWER}")
    if any(signed.values()):
        lines.append(f"{cv} ~ {Prior('halfnormal', (0.3,))}")
    factor = shift = ""
    several = "study" in runs.labels and len(runs.labels["study"].levels) > 1
    if several and all(effect.label != "study" for effect in model.random_effects):
        if not all(signed.values()):
            # 1 + effect, bent near zero to stay positive. A log-normal factor would turn one study
            # that reports very little into a forecast that the next may report enormously much.
            effect, factor = new("study_effect"), new("study_factor")
            bent = f"(0.99 + {effect} + sqrt((0.99 + {effect})^2 + 0.04))/2"
            lines += [*_by_study(effect), f"{factor} = {bent}"]
        if any(signed.values()):
            lines += _by_study(shift := new("study_shift"))
    for variable, values in measured.items():
        name, sigma, size = name_text(variable), new(f"sigma_{variable}"), _size(values)
        if signed[variable]:
            centre = f"{name} + {_round(size)!r}*{shift}" if shift else name
            noise = f"student({centre}, sqrt({sigma}^2 + ({cv}*{name})^2), df={df})"
        else:
            # At the geometric mean, the scale is nearly independent of the power.
            level = _round(np.exp(np.log(values[values > 0]).mean())) if values.any() else 1.0
            size = min(size, level)
            centre = f"{factor}*{name}" if factor else name
            noise = f"boxcox({centre}, {sigma}, power={power}, level={level!r}, df={df})"
        scale = Prior("lognormal", (_round(size / 4), 2), lower=_round(size * 1e-4))
        lines += [f"{sigma} ~ {scale}", f"observe {name} ~ {noise}"]
    return lines


def _by_study(name: str) -> list[str]:
    spread = RandomEffect(name, "study").spread
    return [f"{name} = 0", f"{name} varies by study", f"{spread} ~ halfnormal(1)"]


def _size(values: Floats) -> float:
    """How much the values vary or, if they do not, how large they are."""
    largest = float(np.abs(values).max())
    spread = float(np.std(values / largest)) * largest if largest else 1.0
    return spread if spread > 1e-12 * largest else largest


def _round(value: float) -> float:
    return float(f"{value:.3g}")
