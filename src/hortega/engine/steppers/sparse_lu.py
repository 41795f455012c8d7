"""Linear systems on lanes, solved along their sparsity.

Every lane shares one order of elimination, so there is no pivoting. None is needed: the matrix
is I/(gamma h) - J, and a bad pivot only rejects the step, after which the diagonal is larger.
"""

from collections.abc import Collection
from functools import partial
from itertools import accumulate

from hortega.engine.codegen.code import Code, Slots, Table
from hortega.engine.codegen.lanes import WHOLE

MOST_UNROLLED_OPERATIONS = 400
# A step solves eight times and factors once, and a solve is only as long as the factors.
MOST_UNROLLED_ENTRIES = 2000


class SparseLU:
    """A matrix with room for its factors. Row `r` is that of the unknown `order[r]`."""

    def __init__(self, code: Code, size: int, pattern: Collection[tuple[int, int]]) -> None:
        self.code, self.size = code, size
        order = _fewest_neighbours_first(size, pattern)
        rank = {unknown: r for r, unknown in enumerate(order)}
        rows = [{r} for r in range(size)]
        for i, j in pattern:
            rows[rank[i]].add(rank[j])
        uppers: list[set[int]] = []
        operations = 0
        for r, row in enumerate(rows):
            for k in range(min(row), r):
                if k in row:
                    row |= uppers[k]
                    operations += len(uppers[k]) + 1
            uppers.append({column for column in row if column > r})
        entries = [(order[r], order[c]) for r, row in enumerate(rows) for c in sorted(row)]
        self.place = {entry: place for place, entry in enumerate(entries)}
        self.entries = code.slots(len(entries))
        self._unroll = operations + len(entries) <= MOST_UNROLLED_OPERATIONS
        self._order = Table(code, order, WHOLE)
        self._rank = Table(code, [rank[j] for _, j in entries], WHOLE)
        self._column = Table(code, [j for _, j in entries], WHOLE)
        self._first = Table(code, [0, *accumulate(map(len, rows))], WHOLE)
        self._diagonal = Table(code, [self.place[i, i] for i in order], WHOLE)

    def factor(self, work: Slots) -> None:
        """Replace the entries by L and U, with the reciprocals of the pivots on the diagonal."""
        entries, column = self.entries, self._column
        loop = partial(self.code.range, unroll=self._unroll)
        for r in loop(0, self.size):
            first, diagonal, last = self._first[r], self._diagonal[r], self._first[r + 1]
            for e in loop(first, last):
                work[column[e]] = entries[e]
            for e in loop(first, diagonal):
                pivot = self._diagonal[self._rank[e]]
                entries[e] = multiple = work[column[e]] * entries[pivot]
                for u in loop(pivot + 1, self._first[self._rank[e] + 1]):
                    work[column[u]] -= multiple * entries[u]
            entries[diagonal] = 1.0 / work[self._order[r]]
            for e in loop(diagonal + 1, last):
                entries[e] = work[column[e]]

    def solve(self, x: Slots) -> None:
        """Replace a right-hand side by the solution."""
        entries, column = self.entries, self._column
        loop = partial(self.code.range, unroll=entries.count <= MOST_UNROLLED_ENTRIES)
        for r in loop(0, self.size):
            for e in loop(self._first[r], self._diagonal[r]):
                x[self._order[r]] -= entries[e] * x[column[e]]
        for back in loop(0, self.size):
            r = self.size - 1 - back
            for e in loop(self._diagonal[r] + 1, self._first[r + 1]):
                x[self._order[r]] -= entries[e] * x[column[e]]
            x[self._order[r]] *= entries[self._diagonal[r]]


def _fewest_neighbours_first(size: int, pattern: Collection[tuple[int, int]]) -> list[int]:
    """The minimum degree order, which keeps the factors nearly as sparse as the matrix."""
    neighbours = {i: {i} for i in range(size)}
    for i, j in pattern:
        neighbours[i].add(j)
        neighbours[j].add(i)
    order = []
    while neighbours:
        order.append(chosen := min(neighbours, key=lambda i: len(neighbours[i])))
        clique = neighbours.pop(chosen)
        for other in clique - {chosen}:
            neighbours[other] = (neighbours[other] | clique) - {chosen}
    return order
