"""The experiment behind a table: which labels name its units, and how those nest."""

import re
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hortega.data.observations import Observations
from hortega.data.reader.headings import fold
from hortega.data.runs import SERIES, Factor, Runs, crossed

JOINT = "/"  # between the parts of a name such as drug/3
MANY_NAMES = 6  # levels of an unknown label, from which they are taken to name individuals


class Rank(IntEnum):
    """What a label's groups are, from the outside in. A trait, such as sex, is not a sample."""

    TRAIT = 0
    STUDY = 1
    CAGE = 2
    SUBJECT = 3
    OCCASION = 4


_WORDS = {
    Rank.TRAIT: r"sex|gender|strain|genotype|diet|dose|age|(body )?weight|wt|route|notes?"
    r"|comments?|remarks?|pmid|doi|citation",
    Rank.STUDY: r"study|lab|laboratory|site|cent(re|er)|hospital|experiment|exp|trial|cohort"
    r"|dataset|batch|block|plate",
    Rank.CAGE: r"cage|litter|pen|tank",
    Rank.SUBJECT: r"mouse|rat|animal|subject|patient|participant|donor|individual|(.* )?id",
    Rank.OCCASION: r"occ|occasion|period|visit|well|flask|dish|culture|replicate|rep|repeat|run"
    r"|sample|series|trajectory|slice|section",
}


class Unit(NamedTuple):
    """A label whose groups are a sample of those that might have been measured.

    Attributes:
        within: The labels in whose groups it uses the same names for others.
        followed: Whether its groups were measured at several times.
        repeated: Whether they have several values of one variable.
    """

    label: str
    rank: Rank
    within: tuple[str, ...]
    groups: Factor[int]
    followed: bool
    repeated: bool


def units_of(
    runs: Runs,
    *,
    sampled: Collection[str] = (),
    traits: Collection[str] = (),
    within: Mapping[str, Sequence[str]] | None = None,
    across: Mapping[str, Sequence[str]] | None = None,
) -> list[Unit]:
    """The units, from the outermost. What is known of the labels goes before their looks.

    Args:
        sampled, traits: Labels that are known to be the one or the other.
        within, across: For some labels, those that they are known to lie within, or not to.
    """
    ranks = {
        label: Rank.TRAIT if label in traits else _rank(label, factor.levels)
        for label, factor in runs.labels.items()
    }
    found: list[Unit] = []
    outer = ["condition"]
    for label in sorted(ranks, key=lambda label: (ranks[label], len(runs.labels[label].levels))):
        rank, crossing = ranks[label], (across or {}).get(label, ())
        if rank > Rank.TRAIT or label in sampled:
            rivals = {Rank.TRAIT: [], Rank.STUDY: [x for x in outer if x == "study"]}.get(
                rank, outer
            )
            nests = tuple((within or {}).get(label) or _reusing(runs, label, rivals, crossing))
            unit = _unit(runs, label, rank, nests)
            if label in sampled or _is_news(unit, runs, found):
                found.append(unit)
        outer.append(label)
    return found


def series_unit(runs: Runs, units: Sequence[Unit]) -> Unit | None:
    """The series, if they are single runs that no label names, such as each arm of each study."""
    unit, series = _unit(runs, SERIES, Rank.OCCASION, ()), runs.series
    single = len(crossed(series.codes, runs.variable.codes, runs.time_codes).levels)
    is_unit = unit.followed and single == len(runs.times) and SERIES not in runs.labels
    return unit if is_unit and _is_news(unit, runs, units) else None


def nested(data: Observations, within: Mapping[str, Sequence[str]]) -> Observations:
    """The table with a name of its own for each group, such as drug/3 for mouse 3 of an arm."""
    table, names = data.table, {}
    for label, outer in within.items():
        if label in table and (outer := [other for other in outer if other in table]):
            parts = [data.runs.factor(name) for name in (*outer, label)]
            groups = crossed(*(part.codes for part in parts))
            joined = [
                _joined([part.levels[part.codes[row]] for part in parts]) for row in groups.firsts
            ]
            names[label] = np.array(joined, dtype=object)[groups.codes]
    return data.with_table(table.assign(**names)) if names else data


def _joined(parts: Sequence[str]) -> str:
    """The rows of a fit have such names already, and may be fitted again."""
    *outer, own = map(str, parts)
    prefix = "".join(name.rpartition(JOINT)[2] + JOINT for name in outer)
    return own if own.startswith(prefix) else prefix + own


def _rank(label: str, levels: Sequence[str]) -> Rank:
    for rank, words in _WORDS.items():
        if re.fullmatch(rf"({words})( ?(id|no|nr|num|number))?", fold(label)):
            return rank
    if all(re.fullmatch(r"[-+.\de]+", str(level)) for level in levels):
        # Doses and weights are not counted off one by one.
        numbers = sorted(int(level) for level in map(str, levels) if level.isdecimal())
        is_serial = len(numbers) == len(levels) and numbers[-1] - numbers[0] < 2 * len(numbers)
    else:
        stems = {re.sub(r"\d+|\b[a-z]\b", "", fold(str(level))) for level in levels}
        is_serial = len(stems) == 1 or len(levels) >= MANY_NAMES
    return Rank.SUBJECT if is_serial and len(levels) > 2 else Rank.TRAIT


def _reusing(runs: Runs, label: str, outer: Sequence[str], across: Sequence[str]) -> list[str]:
    """The outer labels that tell apart groups of one name. A unit may pass from phase to phase.

    What changes only with the labels that it is `across`, as a dose with the arm, tells nothing.
    """
    groups, found = crossed(*(runs.factor(name).codes for name in (label, *across))), []
    for other in outer:
        parts = crossed(groups.codes, runs.factor(other).codes)
        is_phase = other not in ("condition", "study") and not _side_by_side(runs, groups, parts)
        if len(parts.levels) > len(groups.levels) and not is_phase:
            groups = parts
            found.append(other)
    return found


def _side_by_side(runs: Runs, groups: Factor[int], parts: Factor[int]) -> bool:
    """Whether the parts of most of the groups that have several were measured together."""
    moments = crossed(runs.variable.codes, runs.time_codes)
    visits = crossed(groups.codes, moments.codes)
    if len(visits.levels) >= 2 * len(moments.levels):
        # On a common schedule two animals would meet, unlike one animal's samples on two plates.
        met = np.bincount(visits.codes[crossed(parts.codes, moments.codes).firsts]) > 1
        several = np.bincount(groups.codes[parts.firsts]) > 1
        return bool(2 * len(np.unique(groups.codes[visits.firsts[met]])) > several.sum())
    first, last = np.full(len(parts.levels), np.inf), np.full(len(parts.levels), -np.inf)
    np.minimum.at(first, parts.codes, runs.times)
    np.maximum.at(last, parts.codes, runs.times)
    owners = groups.codes[parts.firsts]
    order = np.lexsort((first, owners))
    same = owners[order][1:] == owners[order][:-1]
    return bool(2 * (first[order][1:] <= last[order][:-1])[same].sum() > same.sum())


def _unit(runs: Runs, label: str, rank: Rank, within: tuple[str, ...]) -> Unit:
    groups = crossed(*(runs.factor(name).codes for name in (label, *within)))
    repeats = np.bincount(kinds := crossed(groups.codes, runs.variable.codes).codes)[kinds] > 1
    return Unit(label, rank, within, groups, runs.follows(groups), bool(repeats.mean() > 0.5))


def _is_news(unit: Unit, runs: Runs, known: Sequence[Unit]) -> bool:
    """Whether its groups are other than the conditions, and than those of a known unit."""

    def is_same(other: Unit) -> bool:
        return bool(unit.groups.of_levels(other.groups) and other.groups.of_levels(unit.groups))

    if unit.label == "study":
        return len(unit.groups.levels) > 1
    return not unit.groups.of_levels(runs.condition) and not any(map(is_same, known))
