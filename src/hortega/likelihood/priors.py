"""The priors of all shared parameters, evaluated together on lanes."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import numpy as np
from sympy import S

from hortega.core.arrays import Booleans, Floats
from hortega.engine.terms import Formula, Layout, Terms, argument, datum, differentiated, new_table
from hortega.model.distributions import PRIOR_FAMILIES
from hortega.model.priors import Prior, truncated_log_density
from hortega.model.tracing import Traced, expression_of

MOST_TERMS = 3 + max(len(family.arguments) for family in PRIOR_FAMILIES.values())


class Priors(Sequence[Prior]):
    """Independent priors. Methods take values as (parameter, sample)."""

    def __init__(self, priors: Sequence[Prior]) -> None:
        self._priors = tuple(priors)

    def __len__(self) -> int:
        return len(self._priors)

    def __getitem__(self, index: int) -> Prior:  # type: ignore[override]
        return self._priors[index]

    def __iter__(self) -> Iterator[Prior]:
        return iter(self._priors)

    @cached_property
    def of_logarithm(self) -> Booleans:
        """Which are stated for the logarithm of their parameter."""
        return np.array([prior.family.startswith("log") for prior in self], dtype=bool)

    @cached_property
    def widths(self) -> Floats:
        """Half of the range that holds 68% of each."""
        return np.array([(p.quantile(0.84) - p.quantile(0.16)) / 2 for p in self], dtype=float)

    def log_density(self, values: Floats) -> Floats:
        """The joint log density of each sample."""
        return self._evaluate(self._joint, values)[0, 0] if self else np.zeros(values.shape[1])

    def expansion(self, values: Floats) -> Floats:
        """Each log density with its first and second derivative, as (3, parameter, sample)."""
        return self._evaluate(self._expanded, values).swapaxes(0, 1)

    @cached_property
    def _joint(self) -> Terms:
        return self._terms(0, np.zeros(len(self), dtype=np.int64))

    @cached_property
    def _expanded(self) -> Terms:
        return self._terms(2, np.arange(len(self)))

    def _terms(self, derivatives: int, targets: np.ndarray) -> Terms:
        families, which = np.unique([prior.family for prior in self], return_inverse=True)
        data = np.array([(*prior.terms, 0.0)[:MOST_TERMS] for prior in self])
        places = np.arange(len(self) + 1)
        layout = Layout(np.column_stack([0 * which, which]), places, places[:-1], data)
        outer = [_formula(str(family), derivatives) for family in families]
        return Terms([Formula((argument(0),), (argument(0),))], outer, layout, targets)

    @staticmethod
    def _evaluate(terms: Terms, values: Floats) -> Floats:
        table = new_table(*values.shape)
        table[...] = values
        return terms(table)[0]


@cache
def _formula(family: str, derivatives: int) -> Formula:
    x, count = argument(0), 3 + len(PRIOR_FAMILIES[family].arguments)
    terms = (Traced(datum(place)) for place in range(count))
    found = [expression_of(truncated_log_density(family, Traced(x), *terms))]
    for _ in range(derivatives):
        found.append(differentiated([x], found[-1:], {}, [x]).slopes[0][0] or S.Zero)
    return Formula((x,), tuple(found))
