"""The combinations of a condition and of other labels for which parameters are estimated apart."""

from typing import NamedTuple

from hortega.data.design import JOINT
from hortega.data.runs import Factor, Runs, crossed
from hortega.model.model import Model


class Cell(NamedTuple):
    """A condition, and the level of each other label that some parameter differs by."""

    condition: str | None
    levels: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str | None:
        """Such as drug/male."""
        return self.part(True, [label for label, _ in self.levels])

    def part(self, with_condition: bool, labels: list[str]) -> str | None:
        """The name that it shares with the cells that agree in these respects."""
        own = [level for label, level in self.levels if label in labels]
        parts = [self.condition, *own] if with_condition and self.condition is not None else own
        return JOINT.join(parts) if parts else None


NOWHERE = Cell(None)


def cells_of(model: Model, runs: Runs) -> Factor[Cell]:
    """The cell of each row."""
    labels = {label: runs.factor(label) for _, label in model.strata}
    found = crossed(runs.condition.codes, *(factor.codes for factor in labels.values()))
    cells = (
        Cell(
            runs.condition.levels[runs.condition.codes[row]],
            tuple((label, own.levels[own.codes[row]]) for label, own in labels.items()),
        )
        for row in found.firsts
    )
    return Factor(tuple(cells), found.codes)
