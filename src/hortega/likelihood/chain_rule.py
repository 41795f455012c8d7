"""The chain rule, from what the rows of the data read back to the coordinates."""

import numpy as np

from hortega.core.arrays import Floats, Integers, ranges
from hortega.engine.solver import Solution
from hortega.engine.task import Accuracy
from hortega.engine.terms import Links
from hortega.likelihood.sources import SourceTable
from hortega.likelihood.trajectories import Trajectories

# A residual magnifies the error of a state by the ratio of signal to noise, and nothing magnifies
# that of a tangent. So tangents are solved this much more loosely, which halves their steps.
SLACK, LOOSEST_RTOL = 30, 1e-3
JUST_ABOVE = 1e-30


class ChainRule:
    """Extends a table of `height` rows by the sources' slopes, their leeways and the tangents.

    Args:
        operands: The rows of the table that are read.
    """

    def __init__(
        self,
        sources: SourceTable,
        trajectories: Trajectories | None,
        operands: Integers,
        height: int,
    ) -> None:
        self._sources, self._trajectories, self._operands = sources, trajectories, operands
        self._source, self._coordinate, self._above, self._below = sources.slopes()
        self._least_sizes = sources.least_sizes()[:, None]
        self._first_slope = height
        self._first_leeway = height + len(self._source)
        self.height = self._first_tangent = self._first_leeway + sources.count
        self._tangents = None
        if trajectories and len(trajectories.directions[0]):
            self._tangents = trajectories.tangents(self._first_leeway)
            self.height += self._tangents.size

    def fill(self, table: Floats, accuracy: Accuracy) -> list[Solution]:
        """Work out the further rows, in a table that has the others."""
        table[self._first_slope : self._first_leeway] = table[self._above] / table[self._below]
        sizes = np.maximum(np.abs(table[: self._sources.count]), self._least_sizes)
        table[self._first_leeway : self._first_tangent] = np.where(sizes > 0, 1 / sizes, 0.0)
        if self._tangents is None:
            return []
        accuracy = accuracy._replace(
            rtol=max(accuracy.rtol, min(SLACK * accuracy.rtol, LOOSEST_RTOL))
        )
        # A lag of zero can only grow, so take its slope on the right, even for a row at the start.
        inputs, zeros = table[: self._first_tangent], table[self._source] == 0
        if zeros.any():
            inputs = inputs.copy()
            inputs[self._source] += JUST_ABOVE * zeros
        return [self._tangents.solve(inputs, table[self._first_tangent :], accuracy)]

    def links(self, channels: bool) -> Links:
        """To the coordinates or, with `channels`, with all groups of an effect taken as one."""
        sources, space = self._sources, self._sources.space
        # Each row leads to some sources, with the slope that is in some row.
        rows = np.arange(sources.count)
        through, slopes = rows, np.full(len(rows), sources.one)
        if self._trajectories and self._tangents:
            solved = np.unique(self._operands[self._operands >= sources.count])
            counts, places, moved = self._trajectories.tangents_of(solved - sources.count)
            rows, through = np.append(rows, solved.repeat(counts)), np.append(through, moved)
            slopes = np.append(slopes, self._first_tangent + places)
        each = np.bincount(self._source, minlength=sources.count)
        counts = each[through]
        chosen = ranges((np.cumsum(each) - each)[through], counts)
        coordinates = space.channels if channels else np.arange(len(space))
        entries = (
            coordinates[self._coordinate[chosen]],
            slopes.repeat(counts),
            self._first_slope + chosen,
        )
        firsts = np.searchsorted(rows.repeat(counts), np.arange(self._first_slope + 1))
        return Links(firsts, np.column_stack(entries), int(coordinates.max(initial=-1)) + 1)
